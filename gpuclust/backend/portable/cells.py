"""The cells of a grid in which rows lie, and how many lie in each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gpuclust.backend.arrays import Array, Arrays


class Axis(NamedTuple):
    """One feature, cut into cells along some stretches that do not overlap."""

    feature: int
    #: (stretches, 5) float64, on the host: low, high, the width of a cell, and its first and last cell. A
    #: value from low to high lies in cell first + ⌊(value − low) / width⌋, or else in the last.
    stretches: np.ndarray

    @property
    def size(self) -> int:
        return int(self.stretches[-1, 4]) + 1


def packed(axes: Sequence[Axis]) -> tuple[np.ndarray, np.ndarray]:
    """For kernels: each axis' feature, its number of stretches and its size; and all stretches in turn."""
    layout = np.array([(axis.feature, len(axis.stretches), axis.size) for axis in axes], np.int32)
    return layout, np.concatenate([axis.stretches for axis in axes])


class Cells(Arrays):
    """Integer counts, which are the same in any order and on every backend."""

    def cell_keys(self, X: Array, axes: Sequence[Axis]) -> Array:
        """Each row's int32 place in a C-ordered grid of under 2³¹ cells; -1 if it lies outside that."""
        xp = self.xp
        keys = self.zeros(X.shape[0], xp.int32)
        for piece in self.pieces(X.shape[0], 1):
            places = self.zeros(piece.stop - piece.start, xp.float64)
            for axis in axes:
                values = xp.astype(X[piece, axis.feature], xp.float64)
                cells = xp.full_like(values, xp.nan)
                for low, high, width, first, last in axis.stretches.tolist():
                    steps = xp.floor((xp.clip(values, low, high) - low) / width)
                    cells = xp.where(
                        (low <= values) & (values <= high), xp.clip(first + steps, max=last), cells
                    )
                places = places * axis.size + cells
            keys[piece] = xp.astype(xp.where(xp.isnan(places), -1.0, places), xp.int32)
        return keys

    def histogram(self, keys: Array, size: int) -> np.ndarray:
        """On the host, how often each of `size` keys occurs. -1 is left out."""
        values, counts = map(self.to_host, self.xp.unique_counts(keys))
        result = np.zeros(size + 1, np.int64)
        result[values] = counts
        return result[:-1]
