"""Spaces whose distances no kernel computes from their rows, such as those looked up in a matrix."""

from functools import partial
from typing import Any, Self

from gpuclust.backend.arrays import Array
from gpuclust.backend.condensed import place
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.search import Index, Measure
from gpuclust.space.base import Selection, Space

PRECOMPUTED = Metric("precomputed", "precomputed")


class MeasuredSpace(Space):
    """Rows whose distances a function gives."""

    def __init__(self, backend: Backend, rows: Array, metric: Metric, measure: Measure) -> None:
        super().__init__(backend, rows, metric)
        self._measure = measure

    def block(self, rows: Selection = None, others: Selection = None) -> Array:
        return self._measure(self.take(rows), self.take(others))

    def precise_block(self, rows: Selection = None, others: Selection = None, dtype: Any = None) -> Array:
        return self.backend.asarray(self.block(rows, others), dtype)

    def sums(self, labels: Array, k: int, others: Selection = None) -> Array:
        some = self.subset(others)
        return self.backend.sums_in(lambda piece: self.block(None, some.subset(piece)), labels, k, some.n)

    def index_of(self, rows: Array) -> Index:
        return self.backend.index(rows, self.metric, self._measure)


class MatrixSpace(MeasuredSpace):
    """The n items of a square or condensed `matrix`. An item's row holds its number in the matrix."""

    def __init__(self, backend: Backend, matrix: Array, n: int) -> None:
        super().__init__(
            backend, backend.arange(n)[:, None], PRECOMPUTED, partial(_look_up, backend, matrix, n)
        )
        self.matrix = matrix
        #: Whether the space has all of the matrix's items, in its order.
        self.whole = True

    def subset(self, rows: Selection) -> Self:
        some = super().subset(rows)
        if some is not rows:
            some.whole = False
        return some

    def block(self, rows: Selection = None, others: Selection = None) -> Array:
        backend, xp = self.backend, self.backend.xp
        if self.whole and self.matrix.ndim == 2:  # Reading runs of a line is far faster than gathering cells.
            if isinstance(rows, slice | None) and isinstance(others, slice | None):
                columns = slice(*(others or slice(None)).indices(self.n))
                return backend.asarray(xp.astype(self._pick(self.matrix, rows)[:, columns], xp.float64))
            if others is None:
                return backend.asarray(xp.take(self.matrix, self.take(rows)[:, 0], axis=0), xp.float64)
            if rows is None:
                return backend.asarray(xp.take(self.matrix, self.take(others)[:, 0], axis=0).T, xp.float64)
        return super().block(rows, others)


def _look_up(backend: Backend, matrix: Array, n: int, rows: Array, others: Array) -> Array:
    """The float64 distances between the items that two columns of numbers name."""
    xp = backend.xp
    cells = xp.reshape(matrix, (-1,))
    columns = others[:, 0]
    out = backend.zeros((rows.shape[0], columns.shape[0]), xp.float64)

    for piece in backend.pieces(*out.shape):
        here = rows[piece, :]
        if matrix.ndim == 2:
            places = here * n + columns
        else:
            places = place(xp.minimum(here, columns), xp.maximum(here, columns), n)
        values = xp.reshape(xp.take(cells, xp.reshape(places, (-1,))), places.shape)
        values = backend.asarray(values, xp.float64)
        out[piece, :] = values if matrix.ndim == 2 else xp.where(here == columns, 0.0, values)
    return out
