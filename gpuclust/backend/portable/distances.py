"""Distances under any metric. A tuned backend returns the same bits; `gpuclust.backend.metrics` says how.

X and Y are prepared rows: C-contiguous, at least one each, of any two types in `STORED_TYPES`. Under DTW a
prepared row is float64: the series' length, then its steps (each of `metric.channels` values), then padding,
so that X and Y may differ in width.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import CHEBYSHEV, EUCLIDEAN, TERMS, Metric, finish, power, ratio
from gpuclust.backend.portable.arcs import ArcIndex, arcs
from gpuclust.backend.portable.centroids import Centroids
from gpuclust.backend.portable.search import Index, Measure


class Distances(Centroids):
    """Blocks of the distance matrix, and nearest rows."""

    def pairwise(self, X: Array, Y: Array, metric: Metric, dtype: Any = None) -> Array:
        """The (n, m) float64 distances.

        With `dtype=xp.float32` they need only be within 1e-5 of those, relatively, and backends may differ.
        """
        xp = self.xp
        measures = {"dtw": self._warp, "arc": self._arcs, "yule": self._yule, "function": self._call}
        measure = self._ratio if metric.over else measures.get(metric.term, self._reduce)
        Y = xp.astype(Y, xp.float64, copy=False)
        out = self.zeros((X.shape[0], Y.shape[0]), xp.float64 if dtype is None else dtype)
        for piece in self.pieces(X.shape[0], Y.shape[0] * (Y.shape[1] if metric.term == "dtw" else 1)):
            out[piece, :] = xp.astype(measure(xp.astype(X[piece, :], xp.float64), Y, metric), out.dtype)
        return out

    def fill_triangle(self, X: Array, metric: Metric, out: Any) -> bool:
        """Write the condensed matrix into `out` and return True, if that beats copying it from blocks."""
        return False

    def index(self, rows: Array, metric: Metric, measure: Measure | None = None) -> Index:
        """These rows, ready to be searched by the distances of `pairwise`, or else by those of `measure`."""
        if metric.term == "arc":
            return ArcIndex(self.index(rows, EUCLIDEAN), metric)
        return Index(self, rows, metric, measure)

    def distance_sums(self, X: Array, labels: Array, k: int, Y: Array, metric: Metric) -> Array:
        """The (k, m) sums of the distances from the rows of X with each int32 label to each row of Y.

        No decision rests on these, so a backend may add in any fixed order.
        """
        return self.sums_in(lambda piece: self.pairwise(X, Y[piece, :], metric), labels, k, Y.shape[0])

    def sums_in(self, block: Callable[[slice], Array], labels: Array, k: int, m: int) -> Array:
        """As `distance_sums`, in a float64 matrix of which `block(columns)` gives some columns."""
        sums = self.zeros((k, m), self.xp.float64)
        for piece in self.column_pieces(labels.shape[0], m):
            sums[:, piece] = self.sum_exactly(block(piece), labels, k).values(self)[:, :-1]
        return sums

    def column_pieces(self, n: int, m: int) -> Iterator[slice]:
        """Cut the columns of an (n, m) matrix into blocks that are wide enough to fill the vectors."""
        width = max(self.block_elements // n // 16, 1) * 16
        return (slice(start, min(start + width, m)) for start in range(0, m, width))

    def project(self, X: Array, origin: Array, matrix: Array) -> Array:
        """(X − origin) @ matrix in float64, the products added in the order of the features."""
        xp = self.xp
        out = self.zeros((X.shape[0], matrix.shape[1]), xp.float64)
        for piece in self.pieces(*out.shape):
            gaps = xp.astype(X[piece, :], xp.float64) - origin
            for feature in range(X.shape[1]):
                out[piece, :] += gaps[:, feature : feature + 1] * matrix[feature, :]
        return out

    def _arcs(self, X: Array, Y: Array, metric: Metric) -> Array:
        return arcs(self.xp, metric, self.pairwise(X, Y, EUCLIDEAN))

    def _ratio(self, X: Array, Y: Array, metric: Metric) -> Array:
        totals = (
            self.pairwise(X, Y, Metric("", term, weights=metric.weights))
            for term in (metric.term, metric.over)
            if term
        )
        return finish(self.xp, ratio(self.xp, *totals), metric)

    def _yule(self, X: Array, Y: Array, metric: Metric) -> Array:
        """From the counts of the features that both rows have, that neither has, and that only each has."""
        count = partial(self.pairwise, metric=Metric("", "product", weights=metric.weights))
        unlike = count(X, 1 - Y)
        unlike *= count(1 - X, Y)
        total = count(X, Y)
        total *= count(1 - X, 1 - Y)
        total += unlike + 1e-300  # Two constant rows are at 0.
        unlike /= total
        return 2 * unlike

    def _call(self, X: Array, Y: Array, metric: Metric) -> Array:
        """It gets copies, so that it cannot change the rows."""
        rows, others = (np.array(self.to_host(each)) for each in (X, Y))
        function: Any = metric.function
        found = np.array([[float(function(row, other)) for other in others] for row in rows])
        if len(wrong := np.argwhere(~((found >= -1e-12) & (found < math.inf)))):
            row, other = wrong[0]
            raise ValueError(
                f"The metric gave {found[row, other]} for {rows[row]} and {others[other]}. "
                "A distance is a finite number from 0 up."
            )
        return self.asarray(np.maximum(found, 0))

    def _reduce(self, X: Array, Y: Array, metric: Metric) -> Array:
        xp = self.xp
        total = self.zeros((X.shape[0], Y.shape[0]), xp.float64)
        if metric.term == "power":
            peak = self._reduce(X, Y, CHEBYSHEV)
            peak = xp.where(peak > 0, peak, 1.0)
        for feature in range(X.shape[1]):
            term = TERMS[metric.term](xp, X[:, feature : feature + 1], Y[:, feature][None, :])
            if metric.term == "power":
                term = power(xp, term / peak, metric.p)
            if metric.weights is not None:
                term = term * float(metric.weights[feature])
            total = xp.maximum(total, term) if metric.term == "peak" else total + term
        return peak * power(xp, total, 1 / metric.p) if metric.term == "power" else finish(xp, total, metric)

    def _warp(self, X: Array, Y: Array, metric: Metric) -> Array:
        """DTW. A cell is its squared differences, added in channel order, plus the least cell before it.

        For lengths a and b, cell (i, j) is in the band if −radius − max(a − b, 0) ≤ j − i ≤ radius +
        max(b − a, 0). Cells are taken an anti-diagonal at a time, as arrays indexed by j + 1.
        """
        xp, channels = self.xp, metric.channels
        a, b = X[:, :1, None], Y[:, :1][None, :, :]
        steps = [xp.reshape(each[:, 1:], (each.shape[0], -1, channels)) for each in (X, Y)]
        longest, j = steps[0].shape[1], self.arange(steps[1].shape[1])
        edge = self.full((X.shape[0], Y.shape[0], 1), math.inf, xp.float64)
        last = xp.tile(edge, (1, 1, j.shape[0] + 1))
        before = xp.concat([xp.zeros_like(edge), last[..., 1:]], axis=2)
        total, position = xp.zeros_like(edge), xp.astype(j, xp.float64)
        for diagonal in range(longest + j.shape[0] - 1):
            x = xp.take(steps[0], xp.clip(diagonal - j, 0, longest - 1), axis=1)
            cost = xp.zeros_like(last[..., 1:])
            for channel in range(channels):
                gap = x[:, None, :, channel] - steps[1][None, :, :, channel]
                cost += gap * gap
            cells = cost + xp.minimum(xp.minimum(last[..., 1:], last[..., :-1]), before[..., :-1])
            if metric.radius >= 0:
                lead = 2 * position - diagonal
                slack = xp.abs(2 * lead - (b - a)) - xp.abs(b - a)
                cells = xp.where(slack <= 2 * metric.radius, cells, math.inf)
            corner = (position == b - 1) & (a + b - 2 == diagonal)
            total += xp.sum(xp.where(corner, cells, 0.0), axis=2, keepdims=True)
            before, last = last, xp.concat([edge, cells], axis=2)
        return xp.sqrt(total[..., 0])
