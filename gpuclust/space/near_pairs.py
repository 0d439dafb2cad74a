"""Cosine, correlation and Mahalanobis distances between rows that are nearly equal.

These metrics transform each row and then take differences. The transform rounds a row by some 1e-16 of its
length, which is much of a small difference. So such pairs are measured again from the stored values, on the
host, where every backend gets the same bits.
"""

from typing import Any, Self

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.search import Pairs
from gpuclust.space.base import Selection, Space
from gpuclust_cpu.sequential import angles

#: The metrics that need this.
TRANSFORMING = ("cosine", "correlation", "mahalanobis")

#: Transformed rows further apart than this share of their length are within 1e-12 or so as they are.
_NEAR = 2.0**-12
#: The transform is taken to move a row by at most this share of that: 1e-11 of its length, which leaves room
#: for many features and for an ill-conditioned covariance.
_ROUNDING = 2.0**-24


class TransformedSpace(Space):
    """A space under one of these metrics. It keeps the `stored` rows beside the transformed ones."""

    def __init__(self, backend: Backend, rows: Array, metric: Metric, stored: Array) -> None:
        super().__init__(backend, rows, metric)
        self.stored = stored
        self._limits: Array | None = None

    def subset(self, rows: Selection) -> Self:
        some = super().subset(rows)
        if some is not rows:
            some.stored = self._pick(self.stored, rows)
            some._limits = None
        return some

    def precise_block(self, rows: Selection = None, others: Selection = None, dtype: Any = None) -> Array:
        left, right = self.subset(rows), self.subset(others)
        distances = super().precise_block(left, right, dtype)
        row_limits, column_limits = (
            self.backend.xp.astype(each.limits(), distances.dtype) for each in (left, right)
        )
        backend, xp = self.backend, self.backend.xp
        for piece in backend.pieces(*distances.shape):
            block = distances[piece, :]
            near = block < row_limits[piece][:, None]
            if self.metric.name == "mahalanobis":
                near |= block < column_limits
            places = backend.to_host(xp.nonzero(xp.reshape(near, (-1,)))[0])
            if len(places):
                lines, columns = np.divmod(places, block.shape[1])
                pairs = (
                    *_fetch(backend, left.stored[piece, :], lines),
                    *_fetch(backend, right.stored, columns),
                )
                block[near] = backend.asarray(_measure(backend, self.metric, *pairs), block.dtype)
                distances[piece, :] = block
        return distances

    def remeasured(self, queries: Self, pairs: Pairs) -> np.ndarray:
        """The distances of some pairs, on the host, as `precise_block` has them."""
        backend = self.backend
        query_limits, row_limits = (backend.to_host(each.limits()) for each in (queries, self))
        near = pairs.distances < np.maximum(query_limits[pairs.queries], row_limits[pairs.indices])
        if queries is self:
            near &= pairs.queries != pairs.indices  # Those are 0 as they are.
        distances = pairs.distances.copy()
        if near.any():
            left = _fetch(backend, queries.stored, pairs.queries[near])
            right = _fetch(backend, self.stored, pairs.indices[near])
            distances[near] = _measure(backend, self.metric, *left, *right)
        return distances

    def widened(self, radii: np.ndarray) -> np.ndarray:
        """For each row, a radius among transformed rows that takes in all which are truly within its own."""
        limits = self.backend.to_host(self.limits())
        if self.metric.root:
            wider = radii + _ROUNDING * limits
        else:
            wider = (np.sqrt(radii) + _ROUNDING * np.sqrt(limits)) ** 2
        return np.where(radii < 2 * limits, wider, radii)  # A near row's limit is less than twice one's own.

    def limits(self) -> Array:
        """For each row, the distance below which its pairs are measured again."""
        xp = self.backend.xp
        if self.metric.name != "mahalanobis":
            return self.backend.full(self.n, _NEAR**2 / 2, xp.float64)
        if self._limits is None:
            # This bounds a row's length. It takes no sum, and so is the same on every backend.
            peaks = xp.maximum(xp.max(self.rows, axis=1), -xp.min(self.rows, axis=1))
            self._limits = peaks * (_NEAR * self.rows.shape[1] ** 0.5)
        return self._limits


def _measure(
    backend: Backend, metric: Metric, X: np.ndarray, rows: np.ndarray, Y: np.ndarray, columns: np.ndarray
) -> np.ndarray:
    """The distance from each X[rows[i]] to Y[columns[i]]."""
    distances = np.zeros(len(rows))
    differ = np.flatnonzero(angles.differ(X, rows, Y, columns))  # Most near pairs are a row and itself.
    if metric.name == "mahalanobis":
        origin, whitener = backend.asarray(np.zeros(X.shape[1])), backend.asarray(metric.whitener)
        for piece in backend.pieces(len(differ), X.shape[1]):
            pairs = differ[piece]
            gaps = backend.asarray(X[rows[pairs]] - Y[columns[pairs]])
            whitened = backend.to_host(backend.project(gaps, origin, whitener))
            distances[pairs] = np.sqrt(np.square(whitened).sum(axis=1))
    elif len(differ):
        centred = metric.name == "correlation"
        left, right = _unit_rows(X, rows[differ], centred), _unit_rows(Y, columns[differ], centred)
        distances[differ] = angles.half_squares(*left, *right)
    return distances


def _fetch(backend: Backend, X: Array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of these rows once, as float64 on the host, and the place of each of `rows` among them."""
    wanted, places = _distinct(rows)
    return backend.to_host(backend.xp.take(X, backend.asarray(wanted), axis=0)).astype(np.float64), places


def _unit_rows(X: np.ndarray, rows: np.ndarray, centred: bool) -> tuple[np.ndarray, np.ndarray]:
    """As `_fetch`, for the rows at unit length."""
    wanted, places = _distinct(rows)
    exponents = np.frexp(np.abs(X[wanted]).max(axis=1, keepdims=True))[1]
    return angles.unit_rows(np.ldexp(X[wanted], -exponents), centred), places


def _distinct(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`numpy.unique` with its inverse, without the sort."""
    present = np.bincount(rows) > 0
    return np.flatnonzero(present), (np.cumsum(present) - 1)[rows]
