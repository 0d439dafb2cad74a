"""The host side of `gpuclust_cpu.kernels.direct`."""

import math

import numpy as np

from gpuclust.backend.cpu.search import Moves, Search, frame_of, padded
from gpuclust.backend.portable.centroids import Allocate
from gpuclust_cpu.kernels import direct
from gpuclust_cpu.kernels.frame import UP
from gpuclust_cpu.kernels.products import TILE
from gpuclust_cpu.simd import LANES32, aligned


class DirectSearch(Search):
    """Keeps 8 bytes a row: a label and a deadline."""

    def __init__(self, X: np.ndarray, allocate: Allocate | None) -> None:
        super().__init__(X, allocate)
        self._labels = self._zeros((padded(len(X), LANES32),), np.int32)
        self._deadlines = self._zeros((padded(len(X), LANES32) if self._repeated else 0,), np.float32)
        self._deadlines[len(X) :] = np.nan
        self._clock = np.float32(0)

    def step(self, centers: np.ndarray) -> Moves:
        n, d = self._X.shape
        self._advance_clock(centers)
        table = np.empty((padded(len(centers), TILE), d + 1), np.float32)
        direct.pack(centers, self._frame, table)
        cost = table.size / 4 + 30
        shared = self._X, self._frame, centers, table, self._labels, self._deadlines, self._clock
        own = [(self._scratch(),) for _ in self._workers(cost)]
        size = min(padded(-(-n // (16 * len(own))), LANES32), direct.RUN)
        return self._run(direct.assign, cost, size, shared, own)

    def labels(self) -> np.ndarray:
        labels = self._labels[: len(self._X)]
        return labels.copy() if self._repeated else labels

    def _advance_clock(self, centers: np.ndarray) -> None:
        drift = self._drift(centers)
        gain = math.inf if drift is None else sum(sorted(drift.tolist())[-2:])
        if gain >= 1:  # Few leads are left, and a clock that has jumped would be too coarse for later steps.
            self._frame = frame_of(centers, self._X.dtype)
            self._clock = np.float32(0)
            self._deadlines[: len(self._X)] = 0
        elif gain > 0:
            self._clock = (self._clock + np.float32(gain)) * UP

    def _scratch(self) -> direct.Scratch:
        due, winner, listed, before = np.empty((4, direct.SPACE), np.int32)
        strips = aligned((direct.BATCH // LANES32, len(self._frame.shift), LANES32), np.float32)
        return direct.Scratch(strips, due, winner, np.empty(direct.SPACE, np.float32), listed, before)
