"""The primitives of sparse rows. Each adds in the order of a row's entries, so all backends agree in bits.

Between sparse rows, a *merge* of their entries gives the reference distance itself: the terms that it skips
are 0. It is slow, so matrices and searches start from the *expansion* |x|² + |y|² − 2x·y. With m entries in
the longer row, that lies within `expansion_error(m)` × (|x|² + |y|²) of the reference.
"""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gpuclust.backend.arrays import Array, Arrays
from gpuclust.backend.metrics import SQEUCLIDEAN, TERMS, Metric
from gpuclust.backend.portable.centroids import Centroids, squared_lengths
from gpuclust.backend.sums import Grid

#: Covers underflow in an expansion.
TINY = 1e-300


def expansion_error(n_entries: int) -> float:
    """The expansion's three sums err by 2m roundings in all, and the reference's by 4m at the most."""
    return (n_entries + 8) * 2.0**-50


@dataclass(frozen=True)
class SparseRows:
    """Rows as runs of entries, in arrays of a backend. Choosing some of the rows copies no entry."""

    #: int64: where each row's run begins and ends.
    starts: Array
    stops: Array
    #: int32, rising within a run; and float64. Both end in a spare entry, so that any start can be read.
    columns: Array
    values: Array
    n_features: int
    #: Each row's reference distance from the origin.
    squares: Array
    #: The type of the user's values, in the backend's namespace.
    dtype: Any

    @classmethod
    def of(cls, backend: "Sparse", matrix: csr_array, dtype: Any = None) -> "SparseRows":
        """From a host matrix whose entries are sorted and distinct."""
        xp, ends = backend.xp, matrix.indptr.astype(np.int64)
        columns = np.append(matrix.indices.astype(np.int32, copy=False), np.int32(0))
        arrays = ends[:-1], ends[1:], columns, np.append(matrix.data, np.float64(0))
        starts, stops, columns, values = map(backend.asarray, arrays)
        rows = cls(starts, stops, columns, values, matrix.shape[1], None, dtype or xp.float64)
        return rows.measured(backend)

    def measured(self, backend: "Sparse") -> "SparseRows":
        """With the `squares` of their values."""
        return replace(self, squares=backend.merged_totals(self, self.emptied, SQEUCLIDEAN))

    @property
    def emptied(self) -> "SparseRows":
        """As many rows of zeros, for a merge."""
        return replace(self, stops=self.starts)

    @property
    def shape(self) -> tuple[int, int]:
        return self.starts.shape[0], self.n_features

    @property
    def mean_entries(self) -> int:
        """Of a row of the whole matrix, for estimates of time."""
        return self.values.shape[0] // self.shape[0] + 1

    def __getitem__(self, key: tuple[slice, Any]) -> "SparseRows":
        """A run of whole rows."""
        some = key[0]
        return replace(self, starts=self.starts[some], stops=self.stops[some], squares=self.squares[some])

    def take(self, backend: Arrays, rows: Array) -> "SparseRows":
        starts, stops, squares = (
            backend.xp.take(each, rows) for each in (self.starts, self.stops, self.squares)
        )
        return replace(self, starts=starts, stops=stops, squares=squares)

    def to_host(self, backend: Arrays) -> csr_array:
        starts, stops = backend.to_host(self.starts), backend.to_host(self.stops)
        ends = np.append(0, np.cumsum(stops - starts))
        places = backend.asarray(np.arange(ends[-1]) + np.repeat(starts - ends[:-1], stops - starts))
        values, columns = (
            backend.to_host(backend.xp.take(each, places)) for each in (self.values, self.columns)
        )
        return csr_array((values, columns, ends), shape=self.shape)


class Sparse(Centroids):
    """Products, merges and sums of sparse rows, of which there is at least one."""

    def expansions(self, X: SparseRows, slots: Array, table: Array, squares: Array) -> Array:
        """The (n, m) expansions (|x|² + |y|²) − 2x·y, for m dense rows y that have these `squares`.

        Feature f of all of them is line `slots[f]` of the float64 `table`.
        """
        xp = self.xp
        products = self.zeros((X.shape[0], table.shape[1]), xp.float64)
        for position in range(self._longest(X)):
            columns, values = self._entries_at(X, X.starts + position)
            products += values[:, None] * xp.take(table, xp.take(slots, columns), axis=0)
        return (X.squares[:, None] + squares) - 2 * products

    def own_products(self, X: SparseRows, centers: Array, labels: Array) -> Array:
        """Each row's product with the dense centre that its label names."""
        xp = self.xp
        cells, firsts = xp.reshape(centers, (-1,)), xp.astype(labels, xp.int64) * X.n_features
        products = self.zeros(X.shape[0], xp.float64)
        for position in range(self._longest(X)):
            columns, values = self._entries_at(X, X.starts + position)
            products += values * xp.take(cells, firsts + xp.astype(columns, xp.int64))
        return products

    def merged_totals(self, X: SparseRows, Y: SparseRows, metric: Metric) -> Array:
        """For each row of X with the same row of Y: the total of the term, which is 0 for 0 and 0."""
        xp = self.xp
        here, there, totals = X.starts, Y.starts, self.zeros(X.shape[0], xp.float64)
        while xp.any((here < X.stops) | (there < Y.stops)):
            (own, x), (other, y) = self._entries_at(X, here), self._entries_at(Y, there)
            from_x = (here < X.stops) & ((own <= other) | (there >= Y.stops))
            from_y = (there < Y.stops) & ((other <= own) | (here >= X.stops))
            terms = TERMS[metric.term](xp, xp.where(from_x, x, 0.0), xp.where(from_y, y, 0.0))
            totals = xp.maximum(totals, terms) if metric.term == "peak" else totals + terms
            here = here + xp.astype(from_x, xp.int64)
            there = there + xp.astype(from_y, xp.int64)
        return totals

    def add_sparse(self, digits: Array, X: SparseRows, labels: Array, weights: Array, grid: Grid) -> None:
        """Add the weighted rows to digits as `sum_by_label` gives them.

        The opposite weights take them out.
        """
        (k, places, width), matrix = digits.shape, X.to_host(self)
        labels, weights, counts = self.to_host(labels), self.to_host(weights), np.diff(matrix.indptr)
        firsts = labels.astype(np.int32) * np.int32(width)
        cells = np.append(np.repeat(firsts, counts) + matrix.indices, firsts + (width - 1)).astype(np.int32)
        terms = np.append(matrix.data * np.repeat(weights, counts), weights)[:, None]
        sums = self._sum_digits(self.asarray(terms), self.asarray(cells), k * width, grid)
        digits += self.xp.permute_dims(self.xp.reshape(sums, (k, width, places)), (0, 2, 1))

    def sparse_nearest(self, X: SparseRows, centers: Array) -> Array:
        """As `nearest_center`. Where the expansions leave a doubt, merges decide."""
        xp, (k, d) = self.xp, centers.shape
        table, slots = self.asarray(centers.T), xp.astype(self.arange(d), xp.int32)
        squares, labels = squared_lengths(self, centers), np.empty(X.shape[0], np.int32)
        as_sparse = None
        for piece in self.pieces(X.shape[0], k):
            rows = X[piece, :]
            found = self.expansions(rows, slots, table, squares)
            slack = expansion_error(d) * (rows.squares[:, None] + squares) + TINY
            rivals = found - slack <= xp.min(found + slack, axis=1, keepdims=True)
            askers, chosen = xp.nonzero(rivals)
            if askers.shape[0] == rows.shape[0]:
                labels[piece] = self.to_host(chosen)
                continue
            as_sparse = as_sparse or SparseRows.of(self, csr_array(self.to_host(centers)))
            labels[piece] = self._decide(rows, as_sparse, self.to_host(askers), self.to_host(chosen))
        return self.asarray(labels)

    def _decide(self, X: SparseRows, centers: SparseRows, rows: np.ndarray, labels: np.ndarray) -> np.ndarray:
        """The nearest of the centres that are listed for each row. The lists are in order."""
        counts = np.bincount(rows)
        firsts, doubtful = np.cumsum(counts) - counts, counts[rows] > 1
        sides = X.take(self, self.asarray(rows[doubtful])), centers.take(self, self.asarray(labels[doubtful]))
        distances = np.zeros(len(rows))
        distances[doubtful] = self.to_host(self.merged_totals(*sides, SQEUCLIDEAN))
        is_least = distances == np.minimum.reduceat(distances, firsts)[rows]
        return np.minimum.reduceat(np.where(is_least, labels, math.inf), firsts)

    def _longest(self, X: SparseRows) -> int:
        return int(self.xp.max(X.stops - X.starts))

    def _entries_at(self, X: SparseRows, places: Array) -> tuple[Array, Array]:
        """The column and value at a place in each row's run. Past its end the value is 0."""
        xp = self.xp
        readable = xp.minimum(places, X.stops)
        return xp.take(X.columns, readable), xp.where(places < X.stops, xp.take(X.values, readable), 0.0)
