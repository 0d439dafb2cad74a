"""Counts, means and spreads by label, which add up over blocks."""

from dataclasses import dataclass

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import ONES, Extent, Grid, Sums


@dataclass(frozen=True)
class Spreads:
    """On the host, per label: (k,) counts, and (k, d) means and summed squared differences from them."""

    counts: np.ndarray
    means: np.ndarray
    squares: np.ndarray

    @classmethod
    def none(cls, k: int, d: int) -> "Spreads":
        return cls(np.zeros(k, np.int64), np.zeros((k, d)), np.zeros((k, d)))

    @classmethod
    def of(cls, backend: Backend, rows: Array, labels: Array, k: int) -> "Spreads":
        """Of one block. The sums are exact, so every backend gives the same bits."""
        extent = backend.extent(rows)
        sums = backend.sum_by_label(rows, labels, k, None, Grid.covering(extent.union(ONES)))
        totals = backend.to_host(sums.values(backend))
        means = totals[:, :-1] / np.maximum(totals[:, -1:], 1)
        squares = squares_about(backend, rows, labels, means, extent)
        return cls(totals[:, -1].astype(np.int64), means, backend.to_host(squares.values(backend)))

    def __add__(self, other: "Spreads") -> "Spreads":
        """Chan's update, which does not cancel far from the origin."""
        counts, gaps = self.counts + other.counts, other.means - self.means
        share = (other.counts / np.maximum(counts, 1))[:, None]
        squares = self.squares + other.squares + gaps**2 * share * self.counts[:, None]
        return Spreads(counts, self.means + gaps * share, squares)

    @property
    def deviations(self) -> np.ndarray:
        """Standard deviations, with the count as the divisor."""
        return np.sqrt(self.squares / np.maximum(self.counts, 1)[:, None])


def squares_about(backend: Backend, rows: Array, labels: Array, means: np.ndarray, extent: Extent) -> Sums:
    """Per label and feature, the summed squared differences from `means`, which lie within `extent`."""
    gaps = extent.gaps()
    grid, roots = Grid.covering(gaps.times(gaps)), Grid.covering(Extent(gaps.peak * rows.shape[1], gaps.peak))
    return backend.spread_by_label(rows, backend.asarray(means), labels, grid, roots)[0]
