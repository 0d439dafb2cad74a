"""What the CPU's two nearest-centre searches share: their frame, the centres' moves, and their threads."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend.portable.centroids import Allocate
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels.frame import Frame, follow
from gpuclust_cpu.kernels.pieces import Queue
from gpuclust_cpu.simd import LANES64, aligned
from gpuclust_cpu.threads import LONGEST_CALL, grain_for, run, workers_for

_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


class Moves(NamedTuple):
    """The rows to which a step gave another label."""

    total: int
    #: uint32 (total, 3): each row, its old label and its new one. None if they are over a third of the rows;
    #: it is then about as quick to add up all rows anew.
    listed: np.ndarray | None


def padded(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def frame_of(centers: np.ndarray, dtype: np.dtype) -> Frame:
    """For rows of this type. It takes medians, so that a few far centres decide neither origin nor scale."""
    sample = centers[:: -(-len(centers) // 63)]
    origin = np.sort(sample, axis=0)[len(sample) // 2]
    offsets = sample - origin
    squares = np.sort(np.einsum("ij,ij->i", offsets, offsets))
    squares = squares[squares > 0]
    usual = math.sqrt(squares[(len(squares) - 1) // 2]) if len(squares) else 1.0
    # At a larger scale, TINY would not cover the underflow of the reference distance.
    exponent = min(-math.frexp(usual)[1], 400)
    if dtype != np.float64:  # These rows are moved into the frame in float32.
        origin = origin.clip(-_LARGEST_FLOAT32, _LARGEST_FLOAT32).astype(np.float32)
        exponent = max(min(exponent, 126), -126)
    shift = np.zeros(padded(len(origin), LANES64))
    shift[: len(origin)] = origin
    return Frame(shift, math.ldexp(1.0, exponent))


class Search(ABC):
    """Finds each row's nearest centre.

    With `allocate` it keeps bounds from step to step, in arrays from that. Without, it takes one step only.
    """

    _frame: Frame

    def __init__(self, X: np.ndarray, allocate: Allocate | None) -> None:
        self._X = read_only(X)
        self._repeated = allocate is not None
        self._allocate = allocate or aligned
        self._last_centers = np.empty((0, X.shape[1]))

    @abstractmethod
    def step(self, centers: np.ndarray) -> Moves:
        """Label the rows by these read-only centres. Before the first step, all labels are 0."""

    @abstractmethod
    def labels(self) -> np.ndarray:
        """The labels of the last step. Later steps leave the array alone."""

    def _zeros(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        return np.asarray(self._allocate(shape, dtype))

    def _drift(self, centers: np.ndarray) -> np.ndarray | None:
        """How far each centre has moved since the last step, in the frame; None if their number is new."""
        if len(centers) == len(self._last_centers):
            drift = np.empty(len(centers), np.float32)
            follow(centers, self._last_centers, self._frame.scale, drift)
            return drift
        if self._repeated:
            self._last_centers = self._zeros(centers.shape, np.float64)
            self._last_centers[...] = centers
        return None

    def _workers(self, cost: float) -> range:
        """For rows that take so many operations each."""
        return workers_for(len(self._X), grain_for(len(self._X), cost))

    def _run(
        self,
        kernel: Callable[..., int],
        cost: float,
        size: int,
        shared: tuple[Any, ...],
        own: list[tuple[Any, ...]],
    ) -> Moves:
        """Call `kernel(*shared, *own[worker], moves, queue)` until it has taken all pieces of `size` rows."""
        n = len(self._X)
        queue = Queue(np.zeros(1, np.int64), size, math.ceil(LONGEST_CALL / (cost * size)))
        room = n // (3 * max(len(own) // 2, 1)) if self._repeated else 0
        spaces = [np.empty((room + 1, 3), np.uint32) for _ in own]
        counts: list[int] = []
        lists: list[np.ndarray] = []

        def work(worker: int, *_: int) -> None:
            count = kernel(*shared, *own[worker], spaces[worker], queue)
            counts.append(count)
            if count <= room and 3 * sum(counts) <= n:
                lists.append(spaces[worker][:count].copy())

        run(work, max(len(own), math.ceil(n / (size * queue.quota))), 1, len(own))
        return Moves(sum(counts), np.concatenate(lists) if len(lists) == len(counts) else None)
