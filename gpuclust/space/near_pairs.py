"""Cosine, correlation and Mahalanobis distances between rows that are nearly equal.

These metrics transform each row and then take differences. The transform rounds a row by some 1e-16 of its
length, which is much of a small difference. So such pairs are measured again from the stored values, on the
host, where every backend gets the same bits.
"""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable import Backend
from gpuclust.space.base import Selection, Space
from gpuclust_cpu.sequential import angles

#: The metrics that need this.
TRANSFORMING = ("cosine", "correlation", "mahalanobis")

#: Transformed rows further apart than this share of their length are within 1e-12 or so as they are.
_NEAR = 2.0**-12


class TransformedSpace(Space):
    """A space under one of these metrics. It keeps the `stored` rows beside the transformed ones."""

    def __init__(self, backend: Backend, rows: Array, metric: Metric, stored: Array) -> None:
        super().__init__(backend, rows, metric)
        self.stored = stored

    def subset(self, rows: Selection) -> Self:
        some = super().subset(rows)
        if some is not rows:
            some.stored = self._pick(self.stored, rows)
        return some

    def precise_block(self, rows: Selection = None, others: Selection = None, dtype: Any = None) -> Array:
        left, right = self.subset(rows), self.subset(others)
        distances = super().precise_block(left, right, dtype)
        remeasure(self.backend, self.metric, distances, (left.rows, right.rows), (left.stored, right.stored))
        return distances


def remeasure(
    backend: Backend, metric: Metric, distances: Array, prepared: Sequence[Array], stored: Sequence[Array]
) -> None:
    """Correct the near pairs in the distances between two tables, given as transformed and as stored."""
    xp = backend.xp
    if metric.name == "mahalanobis":
        row_limits, column_limits = (xp.astype(_limits(xp, rows), distances.dtype) for rows in prepared)
    for piece in backend.pieces(*distances.shape):
        block = distances[piece, :]
        if metric.name == "mahalanobis":
            near = (block < row_limits[piece][:, None]) | (block < column_limits)
        else:
            near = block < _NEAR**2 / 2
        places = backend.to_host(xp.nonzero(xp.reshape(near, (-1,)))[0])
        if len(places):
            rows, columns = np.divmod(places, block.shape[1])
            pairs = *_fetch(backend, stored[0][piece, :], rows), *_fetch(backend, stored[1], columns)
            block[near] = backend.asarray(_measure(backend, metric, *pairs), block.dtype)
            distances[piece, :] = block


def _limits(xp: Any, rows: Array) -> Array:
    """`_NEAR` times a bound on each row's length, which takes no sum and so is the same on every backend."""
    peaks = xp.maximum(xp.max(rows, axis=1), -xp.min(rows, axis=1))
    return peaks * (_NEAR * rows.shape[1] ** 0.5)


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
