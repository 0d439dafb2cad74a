"""n items under a metric: all that an algorithm which needs only distances has to know of its input."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array, free_host_memory, require_memory, with_dlpack
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.distances import Neighbors
from gpuclust.data.inputs import in_memory, require_room
from gpuclust.data.source import ArraySource
from gpuclust.measures.categories import as_numbers, check_not_rounded, encode, needs_words
from gpuclust.measures.effort import require_time
from gpuclust.measures.metrics import check_metric, fit_metric, prepare
from gpuclust.measures.names import check_parameter_names
from gpuclust.measures.near_pairs import TRANSFORMING, remeasure
from gpuclust.measures.precomputed import copy_block, looks_precomputed, read_matrix, square_block
from gpuclust.measures.series import is_table, pack_series
from gpuclust.progress import task

#: Some of the items: a slice with no step, their numbers (on the host or the backend), a `subset`, or None
#: for all.
Index = slice | Array | None


@dataclass(frozen=True)
class Items:
    """Rows, series, or the items of a precomputed matrix. They are numbered from 0, without masked ones."""

    #: The user's input; `per_row`, `user_rows` and `export` lead back to it.
    source: ArraySource
    metric: Metric
    #: One prepared row per item. Under "precomputed" that is the item's number in `matrix`.
    rows: Array
    #: A precomputed matrix, square or condensed, of `source.n_rows` items.
    matrix: Array | None = None
    #: Whether the user's values were float32.
    single: bool = False
    #: False for a subset.
    in_order: bool = True
    #: The rows before they were prepared, under a metric whose near pairs are measured again from those.
    stored: Array | None = None

    @property
    def backend(self) -> Backend:
        return self.source.backend

    @property
    def n(self) -> int:
        return self.rows.shape[0]

    def take(self, index: Index) -> Array:
        """The prepared rows of some items."""
        if isinstance(index, Items):
            return index.rows
        return self._pick(self.rows, index)

    def subset(self, index: Index) -> "Items":
        """Some of the items, numbered anew, under the same fitted metric and with the same `source`."""
        if isinstance(index, Items):
            return index
        stored = None if self.stored is None else self._pick(self.stored, index)
        return replace(self, rows=self.take(index), stored=stored, in_order=False)

    def to(self, others: "Items", dtype: Any = None) -> Array:
        """The distances to other items as users get them: as in `block`, but precise for near pairs too."""
        distances = self.backend.pairwise(self.rows, others.rows, self.metric, dtype)
        if self.stored is not None:
            remeasure(
                self.backend, self.metric, distances, (self.rows, others.rows), (self.stored, others.stored)
            )
        return distances

    def block(self, rows: Index = None, columns: Index = None) -> Array:
        """A new float64 block of the distance matrix, on the backend. Neither side may be empty."""
        backend, matrix = self.backend, self.matrix
        if matrix is not None and matrix.ndim == 2 and self.in_order:  # Its rows are read in runs.
            if isinstance(rows, slice | None) and isinstance(columns, slice | None):
                return copy_block(backend, matrix, rows, columns)
            if rows is None or columns is None:
                some = self.take(columns if rows is None else rows)[:, 0]
                lines = backend.xp.take(matrix, some, axis=0)
                return backend.asarray(lines.T if rows is None else lines, backend.xp.float64)
        return self._between(self.take(rows), self.take(columns))

    def nearest(
        self, rows: Index = None, among: Index = None, k: int = 1, groups: tuple[Array, Array] | None = None
    ) -> Neighbors:
        """As `Backend.nearest`. The indices count within `among`, and `groups` match `rows` and `among`."""
        X, Y = self.take(rows), self.take(among)
        if self.matrix is None:
            return self.backend.nearest(X, Y, self.metric, k, groups)
        return self.backend.nearest_in(
            lambda piece: self._between(X[piece, :], Y), X.shape[0], Y.shape[0], k, groups
        )

    def condensed(self, advice: str = "Use fewer rows.", out: Any = None) -> Any:
        """The upper triangle by rows, in a new host array or in `out`. `advice` ends a refusal."""
        size, at = self.n * (self.n - 1) // 2, 0
        what = f"The distance matrix of {self.n:,} rows"
        require_time(self, size, what, advice)
        if out is None:
            require_memory(8 * size, free_host_memory(), what, advice)
            out = np.empty(size)
        if self.matrix is not None and self.matrix.ndim == 1 and self.in_order:
            out[...] = (
                self.backend.to_host(self.matrix)
                if isinstance(out, np.ndarray)
                else self.backend.asarray(self.matrix, out.dtype)
            )
            return out
        for _, distances in self.upper_rows(isinstance(out, np.ndarray), out.dtype):
            out[at : at + distances.shape[0]] = distances
            at += distances.shape[0]
        return out

    def upper_rows(self, on_host: bool, dtype: Any = None) -> Iterator[tuple[int, Array]]:
        """Each item but the last, and its distances to the later ones: on the host, or else in `dtype`."""
        backend, n, start = self.backend, self.n, 0
        with task("Distances", n - 1) as advance:
            while start < n - 1:
                # What a block has below the diagonal is wasted, so it is kept low.
                stop = min(start + max(16, min(backend.block_elements // (n - start), n // 24)), n - 1)
                rows, later = slice(start, stop), slice(start + 1, n)
                given = self.matrix is not None
                block = self.block(rows, later) if given else self.subset(rows).to(self.subset(later))
                block = backend.to_host(block) if on_host else backend.asarray(block, dtype)
                for row in range(stop - start):
                    yield start + row, block[row, row:]
                advance(stop - start)
                start = stop

    def sums(self, labels: Array, k: int, columns: Index = None) -> Array:
        """The (k, b) sums of the distances from the items with each int32 label to some items."""
        some = self.subset(columns)
        if self.matrix is None:
            return self.backend.distance_sums(self.rows, labels, k, some.rows, self.metric)
        return self.backend.sums_in(lambda piece: self.block(None, some.subset(piece)), labels, k, some.n)

    def _pick(self, rows: Array, index: Index) -> Array:
        if index is None or isinstance(index, slice):
            return rows if index is None else rows[slice(*index.indices(self.n)), :]
        return self.backend.xp.take(rows, self.backend.asarray(index), axis=0)

    def _between(self, X: Array, Y: Array) -> Array:
        if self.matrix is None:
            return self.backend.pairwise(X, Y, self.metric)
        return square_block(self.backend, self.matrix, self.source.n_rows, X[:, 0], Y[:, 0])


def as_items(X: Any, metric: Any = "euclidean", params: Any = None, backend: str | Backend = "auto") -> Items:
    """As `fitted_items`, for a job that also takes a matrix, and so must not mistake one for rows."""
    items = fitted_items(X, metric, params, backend)
    if metric == "euclidean" and looks_precomputed(items.backend, items.source.rows):
        raise ValueError(
            "The data looks like a matrix of distances: it is square and symmetric, with 0 on its diagonal. "
            "If it is one, pass metric='precomputed'. If these are rows of features, pass "
            "metric='minkowski', which gives the Euclidean distances between them."
        )
    return items


def fitted_items(X: Any, metric: Any, params: Any, backend: str | Backend) -> Items:
    """X, checked and on the backend, under the metric of this name fitted to it."""
    X = with_dlpack(X)
    unfitted = check_metric(metric, params)
    check_parameter_names(X, params)
    if metric == "precomputed":
        source, matrix = read_matrix(X, backend)
        return Items(source, unfitted, source.backend.arange(source.n_rows)[:, None], matrix)
    if metric == "dtw" and not is_table(X):
        source, channels, single = pack_series(X, backend)
        return Items(source, replace(unfitted, channels=channels), source.rows, single=single)
    X, words = (X, None) if is_plain(X, metric) else encode(X)
    source = in_memory(X, backend)
    if unfitted.term == "unequal":
        check_not_rounded(X, source)
    return _table(source, replace(fit_metric(metric, params, source), words=words), "X")


def is_plain(X: Any, metric: Any) -> bool:
    """Whether under this metric X is a table of numbers, and not a matrix, a collection of series or text."""
    if metric in ("hamming", "hamming_count"):
        return not needs_words(X)
    return is_table(X) if metric == "dtw" else metric != "precomputed"


def queries(X: Any, metric: Metric, backend: str | Backend, n_features: int | None, name: str = "X") -> Items:
    """New rows or series under a metric that was fitted to others, which had `n_features` columns."""
    X = with_dlpack(X)
    if metric.name == "dtw" and not is_table(X):
        source, channels, single = pack_series(X, backend, name)
        items = Items(source, metric, source.rows, single=single)
    else:
        if metric.words is not None:
            X = encode(X, metric.words, name)[0]
        elif metric.term == "unequal" and needs_words(X):
            X = as_numbers(X)
        source, channels = in_memory(X, backend, name=name), 1
        if metric.name != "dtw" and source.n_features != n_features:
            raise ValueError(
                f"{name} has {source.n_features} features, but is measured against {n_features}."
            )
        items = _table(source, metric, name)
    if channels != metric.channels:
        raise ValueError(
            f"The series of {name} have {channels} channels, but are measured against {metric.channels}."
        )
    return items


def _table(source: ArraySource, metric: Metric, name: str) -> Items:
    single = source.rows.dtype == source.backend.xp.float32
    if metric.name in (*TRANSFORMING, "dtw"):  # These make a float64 copy, and a temporary as large.
        require_room(source.backend, source.rows.shape, 16, name)
    stored = source.rows if metric.name in TRANSFORMING else None
    return Items(source, metric, prepare(metric, source.block, name), single=single, stored=stored)
