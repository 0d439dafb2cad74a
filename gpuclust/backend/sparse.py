"""Any backend, as K-means and the searches see it when their rows are sparse."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import SQEUCLIDEAN, Metric, finish, ratio
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.centroids import Allocate, Assigner, Tally, squared_lengths
from gpuclust.backend.portable.search import Groups, Index, Measure, Neighbors, Pairs
from gpuclust.backend.portable.sparse import TINY, SparseRows, expansion_error
from gpuclust.backend.sums import Extent, Grid, Sums

#: An expansion under this share of |y|² has lost 8 bits or more, and is measured again by a merge.
_CANCELLED = 2.0**-8
#: The rows that are made dense at a time, in only the columns that they have: for documents, an L2 cache.
_TABLE_ROWS = 32


class SparseBackend(Backend):
    """Its primitives take `SparseRows` for X. The work, and any on dense rows, goes to `inner`."""

    def __init__(self, inner: Backend) -> None:
        super().__init__(inner.xp, inner.device)
        self.inner, self.name, self.block_elements = inner, inner.name, inner.block_elements

    def owns(self, array: Any) -> bool:
        return self.inner.owns(array)

    def asarray(self, values: Any, dtype: Any = None) -> Array:
        return values if isinstance(values, SparseRows) else self.inner.asarray(values, dtype)

    def to_host(self, array: Array) -> np.ndarray:
        return self.inner.to_host(array)

    def free_memory(self) -> int:
        return self.inner.free_memory()

    def take(self, X: Array, rows: Array) -> Array:
        return X.take(self, rows) if isinstance(X, SparseRows) else self.inner.take(X, rows)

    def take_dense(self, X: Array, rows: Array) -> Array:
        return self.asarray(X.take(self, rows).to_host(self).toarray())

    def largest(self, keys: Array, count: int) -> tuple[Array, Array]:
        return self.inner.largest(keys, count)

    def extent(self, values: Array) -> Extent:
        return self.inner.extent(values.values[:, None] if isinstance(values, SparseRows) else values)

    def nearest_center(self, X: Array, centers: Array) -> Array:
        return self.inner.sparse_nearest(X, centers)

    def squared_errors(self, X: Array, centers: Array, labels: Array) -> Array:
        """Within 1e-10 of the reference distances, as are those of the next two methods."""
        if not isinstance(X, SparseRows):
            return self.inner.squared_errors(X, centers, labels)
        squares = self.xp.take(squared_lengths(self.inner, centers), labels)
        errors = (X.squares + squares) - 2 * self.inner.own_products(X, centers, labels)
        cancelled = errors < _CANCELLED * squares
        if self.xp.any(cancelled):
            used, places = np.unique(self.to_host(labels[cancelled]), return_inverse=True)
            others = self._as_sparse(self.take(centers, self.asarray(used)))
            errors[cancelled] = self.totals(X, others, self.xp.nonzero(cancelled)[0], self.asarray(places))
        return errors

    def squared_distances(self, X: Array, centers: Array) -> Array:
        return self.pairwise(X, self._as_sparse(centers), SQEUCLIDEAN)

    def pairwise(self, X: Array, Y: Array, metric: Metric, dtype: Any = None) -> Array:
        (n, _), m, xp = X.shape, Y.shape[0], self.xp
        if n < m:
            return self.asarray(self.pairwise(Y, X, metric, dtype).T)
        out = self.zeros((n, m), dtype or xp.float64)
        for piece in self.table_pieces(m):
            some = Y[piece, :]
            if metric.term == "square":
                block = self.expanded(X, some)
                cancelled = block < _CANCELLED * some.squares
                if xp.any(cancelled):
                    block[cancelled] = self.totals(X, some, *xp.nonzero(cancelled))
                out[:, piece] = xp.astype(finish(xp, block, metric), out.dtype, copy=False)
                continue
            width = some.shape[0]
            for rows in self.pieces(n, 8 * width):
                pairs = self.arange(rows.start * width, rows.stop * width)
                found = self.between(X, some, pairs // width, pairs % width, metric)
                out[rows, piece] = xp.astype(xp.reshape(found, (-1, width)), out.dtype, copy=False)
        return out

    def column_pieces(self, n: int, m: int) -> Iterator[slice]:
        return self.table_pieces(m)

    def table_pieces(self, m: int) -> Iterator[slice]:
        return (slice(start, min(start + _TABLE_ROWS, m)) for start in range(0, m, _TABLE_ROWS))

    def expanded(self, X: SparseRows, Y: SparseRows) -> Array:
        """The expansions of the rows of X with a few rows Y."""
        few = Y.to_host(self)
        columns, lines = np.unique(few.indices, return_inverse=True)
        slots = np.zeros(Y.n_features, np.int32)  # Line 0 is of zeros, for the columns that Y lacks.
        slots[columns] = np.arange(1, len(columns) + 1)
        table = np.zeros((len(columns) + 1, Y.shape[0]))
        table[lines + 1, np.repeat(np.arange(Y.shape[0]), np.diff(few.indptr))] = few.data
        return self.inner.expansions(X, self.asarray(slots), self.asarray(table), Y.squares)

    def totals(self, X: SparseRows, Y: SparseRows, rows: Array, others: Array, term: str = "square") -> Array:
        """By merges, for the listed pairs."""
        return self.inner.merged_totals(X.take(self, rows), Y.take(self, others), Metric("", term))

    def between(self, X: SparseRows, Y: SparseRows, rows: Array, others: Array, metric: Metric) -> Array:
        """The distances of the listed pairs, with the bits that dense rows would give."""
        totals = self.totals(X, Y, rows, others, metric.term)
        if metric.over:
            totals = ratio(self.xp, totals, self.totals(X, Y, rows, others, metric.over))
        return finish(self.xp, totals, metric)

    def index(self, rows: Array, metric: Metric, measure: Measure | None = None) -> Index:
        return SparseIndex(self, rows if isinstance(rows, SparseRows) else self._as_sparse(rows), metric)

    def sum_by_label(self, X: Array, labels: Array, n_labels: int, weights: Array | None, grid: Grid) -> Sums:
        if not isinstance(X, SparseRows):
            return self.inner.sum_by_label(X, labels, n_labels, weights, grid)
        digits = self.zeros((n_labels, grid.places, X.n_features + 1), self.xp.int64)
        weights = self.full(X.shape[0], 1.0, self.xp.float64) if weights is None else weights
        self.inner.add_sparse(digits, X, labels, weights, grid)
        return Sums(grid, digits)

    def assigner(
        self, X: Array, weights: Array | None, grid: Grid, allocate: Allocate | None = None
    ) -> Assigner:
        weights = self.full(X.shape[0], 1.0, self.xp.float64) if weights is None else weights
        return SparseAssigner(self, X, weights, grid)

    def _to_own_rows(self, X: Array, rows: Array) -> Array:
        return self.pairwise(X, X.take(self, rows), SQEUCLIDEAN)

    def _as_sparse(self, dense: Array) -> SparseRows:
        return SparseRows.of(self.inner, csr_array(self.to_host(dense)))


class SparseAssigner:
    """An `Assigner` whose sums follow the rows that move."""

    def __init__(self, backend: SparseBackend, X: SparseRows, weights: Array, grid: Grid) -> None:
        self._backend, self._X, self._weights, self._grid = backend, X, weights, grid
        self._labels = backend.full(X.shape[0], -1, backend.xp.int32)
        self._sums: Sums | None = None

    def step(self, centers: Array) -> Tally:
        backend, xp, k = self._backend, self._backend.xp, centers.shape[0]
        before, self._labels = self._labels, backend.nearest_center(self._X, centers)
        moved = xp.nonzero(before != self._labels)[0]
        if self._sums is None or self._sums.digits.shape[0] != k:
            self._sums = backend.sum_by_label(self._X, self._labels, k, self._weights, self._grid)
        elif moved.shape[0]:
            rows, weights = self._X.take(backend, moved), xp.take(self._weights, moved)
            for labels, signed in (before, -weights), (self._labels, weights):
                backend.inner.add_sparse(self._sums.digits, rows, xp.take(labels, moved), signed, self._grid)
        return Tally(self._sums, moved.shape[0])

    def labels(self) -> Array:
        return self._labels


class SparseIndex(Index):
    """Expansions screen the pairs, and merges measure those that are left. It takes no groups."""

    backend: SparseBackend

    def nearest(self, queries: Array, k: int = 1, groups: Groups | None = None) -> Neighbors:
        backend = self.backend
        indices, distances = np.empty((queries.shape[0], k), np.int64), np.empty((queries.shape[0], k))
        for piece, block in self._screens(queries):
            pairs = self._measured(queries[piece, :], block, self._above_kth(block, k))
            askers, rows, found = map(backend.to_host, pairs)
            order = np.lexsort((rows, found, askers))
            best = order[np.searchsorted(askers[order], np.arange(block.shape[1]))[:, None] + np.arange(k)]
            indices[piece], distances[piece] = rows[best], found[best]
        return Neighbors(backend.asarray(indices), backend.asarray(distances))

    def within(self, queries: Array, radii: Array) -> Iterator[Pairs]:
        xp, metric = self.backend.xp, self.metric
        limits = (radii * radii if metric.root else radii) * metric.divisor if self._expands else radii
        for piece, block in self._screens(queries):
            askers, rows, found = self._measured(queries[piece, :], block, limits[piece])
            near = found <= xp.take(radii[piece], askers)
            yield Pairs(askers[near] + piece.start, rows[near], found[near])

    def count_within(self, queries: Array, radii: Array) -> Array:
        backend, n = self.backend, queries.shape[0]
        batches = self.within(queries, radii)
        return backend.asarray(
            sum(np.bincount(backend.to_host(each.queries), minlength=n) for each in batches)
        )

    @property
    def _expands(self) -> bool:
        return self.metric.term == "square"

    def _screens(self, queries: SparseRows) -> Iterator[tuple[slice, Array]]:
        """For a few queries at a time: (rows, queries) expansions or, under other terms, distances."""
        backend = self.backend
        for piece in backend.table_pieces(queries.shape[0]):
            sides = self.rows, queries[piece, :]
            yield piece, backend.expanded(*sides) if self._expands else backend.pairwise(*sides, self.metric)

    def _above_kth(self, block: Array, k: int) -> Array:
        """For each column, a little more than its k-th least: the k-th of the minima of some sets of rows."""
        xp, (n, m) = self.backend.xp, block.shape
        sets = min(n, 32 * k)
        minima = xp.min(xp.reshape(block[: n - n % sets, :], (-1, sets, m)), axis=0)
        return xp.sort(minima, axis=0)[k - 1, :]

    def _measured(self, queries: SparseRows, block: Array, limits: Array) -> Pairs:
        """The pairs that may be no further than the limits, or than a pair that the block puts there.

        Since |x|² ≤ 2|y|² + 2D², an expansion errs by under E(3|y|² + 2D²), whatever the row x.
        """
        xp = self.backend.xp
        if self._expands:
            error = 8 * expansion_error(queries.n_features)
            limits = limits + error * (xp.abs(limits) + queries.squares) + TINY
        near = xp.reshape(block <= limits, (-1,))
        places = xp.astype(xp.nonzero(near)[0], xp.int64)
        rows, askers = places // block.shape[1], places % block.shape[1]
        if not (self._expands and places.shape[0]):
            return Pairs(askers, rows, xp.take(xp.reshape(block, (-1,)), places))
        return Pairs(askers, rows, self.backend.between(self.rows, queries, rows, askers, self.metric))
