"""The primitives of k-medoids. A tuned backend returns the same bits.

Costs are counted in *ticks*: a distance is min(trunc(distance × scale), LIMIT) ticks, a whole float64. The
caller picks a power of two for `scale` that keeps the present cost under LIMIT / 2. A sum of ticks is then
exact in any order while it is below LIMIT, and one that is not below LIMIT is no gain in any order.
"""

import math
from typing import NamedTuple, Protocol

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable.distances import Distances

LIMIT = 2.0**53


class Ranks(NamedTuple):
    """Per row: its nearest medoid (int32, the lowest in a tie), and its two least float64 distances."""

    labels: Array
    nearest: Array
    #: inf if there is one medoid.
    second: Array


class SwapScreen(Protocol):
    """Rules out most candidates for a swap at less cost than `swap_gains`, and never one that gains."""

    def __call__(self, start: int, stop: int, ranks: Ranks, k: int, scale: float) -> tuple[list[int], int]:
        """An `end` of its choice up to `stop`, after the places from `start` to `end` that are left."""


class Medoids(Distances):
    """The gains of swaps, and the state that they need."""

    def swap_gains(self, block: Array, ranks: Ranks, k: int, scale: float) -> Array:
        """The (k, b) ticks saved by swapping each medoid for each candidate; 0 where none are.

        `block` is the C-contiguous (n, b) float64 distances from all rows to the candidates. With t, near
        and second in ticks, a swap saves Σ (near − min(t, near)) over all rows, less
        Σ (min(t, second) − min(t, near)) over the rows of the medoid that leaves.
        """
        xp = self.xp

        def ticks(distances: Array) -> Array:
            return xp.clip(xp.trunc(distances * scale), max=LIMIT)

        saved, lost = self.zeros(block.shape[1], xp.float64), self.zeros((k, block.shape[1]), xp.float64)
        medoids = xp.astype(self.arange(k), xp.int32)[:, None]
        for piece in self.pieces(block.shape[0], max(block.shape[1], k)):
            offered, near = ticks(block[piece, :]), ticks(ranks.nearest[piece])[:, None]
            kept = xp.minimum(offered, near)
            saved += xp.sum(near - kept, axis=0)
            members = xp.astype(medoids == ranks.labels[piece], xp.float64)
            lost += members @ (xp.minimum(offered, ticks(ranks.second[piece])[:, None]) - kept)
        return xp.clip(saved - lost, min=0.0)

    def swap_screen(self, X: Array, candidates: np.ndarray, metric: Metric, room: int) -> SwapScreen | None:
        """A screen for these of the prepared rows X, if the backend has one that fits in `room` bytes."""
        return None

    def rank_medoids(
        self, distances: Array, before: Ranks | None = None, old: Array = None, slot: int = 0
    ) -> Ranks:
        """The ranks in a (k, n) float64 matrix of distances from the medoids.

        Work may be saved where `before` holds the ranks from when row `slot` of the matrix was `old`.
        """
        xp = self.xp
        labels = xp.argmin(distances, axis=0)
        others = xp.where(self.arange(distances.shape[0])[:, None] == labels, math.inf, distances)
        return Ranks(xp.astype(labels, xp.int32), xp.min(distances, axis=0), xp.min(others, axis=0))
