"""Counts, means and spreads by label, which add up over blocks."""

from dataclasses import dataclass

import numpy as np

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import DIGIT_BITS, ONES, Extent, Grid, Sums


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
        counts = backend.to_host(sums.values(backend))[:, -1].astype(np.int64)
        means = exact_means(sums)
        squares = squares_about(backend, rows, labels, means, extent)
        return cls(counts, means, backend.to_host(squares.values(backend)))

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


def exact_means(sums: Sums) -> np.ndarray:
    """The (k, d) means in `sum_by_label`'s sums, on the host; 0 for a label with no row.

    They are rounded only once, so the mean of equal rows is that row. One last digit of a fill value would
    outweigh all other rows.
    """
    totals = as_integers(sums)[0]
    return (totals[:, :-1] / np.maximum(totals[:, -1:], 1)).astype(np.float64)


def as_integers(sums: Sums) -> tuple[np.ndarray, int]:
    """Exact sums as an array of Python's unbounded integers, and the integer that stands for 1."""
    digits = to_numpy(sums.digits)
    total = np.zeros(digits[:, 0].shape, object)
    for place in range(sums.grid.places):
        total = (total << DIGIT_BITS) + digits[:, place].astype(object)
    numerator, denominator = sums.grid.scale.as_integer_ratio()
    return total * denominator, numerator << DIGIT_BITS * (sums.grid.places - 1)
