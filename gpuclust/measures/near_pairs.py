"""Cosine, correlation and Mahalanobis distances between rows that are nearly equal.

These metrics transform each row and then take differences. The transform rounds a row by some 1e-16 of its
length, which is much of a small difference. So such pairs are measured again from the stored values, on the
host, where every backend gets the same bits.

A *double* here is two float64 arrays whose sum holds about 32 digits (T. J. Dekker, A floating-point
technique for extending the available precision, Numerische Mathematik 18, 1971).
"""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable import Backend

#: The metrics that need this.
TRANSFORMING = ("cosine", "correlation", "mahalanobis")

#: Transformed rows further apart than this share of their length are within 1e-12 or so as they are.
_NEAR = 2.0**-12

Double = tuple[np.ndarray, np.ndarray]


def remeasure(
    backend: Backend, metric: Metric, distances: Array, prepared: Array, X: Array, Y: Array
) -> None:
    """Correct the near pairs in the distances from stored rows X to Y. `prepared` is X transformed."""
    xp = backend.xp
    for piece in backend.pieces(*distances.shape):
        block = distances[piece, :]
        if metric.name == "mahalanobis":
            peaks = xp.max(xp.abs(prepared[piece, :]), axis=1, keepdims=True)
            near = block < xp.astype(peaks * (_NEAR * prepared.shape[1] ** 0.5), block.dtype)
        else:
            near = block < _NEAR**2 / 2
        places = backend.to_host(xp.nonzero(xp.reshape(near, (-1,)))[0])
        rows, columns = np.divmod(places, block.shape[1])
        exact = np.zeros(len(places))
        for pairs in backend.pieces(len(places), X.shape[1]):
            exact[pairs] = _measure(backend, metric, X[piece, :], rows[pairs], Y, columns[pairs])
        if len(places):
            block[near] = backend.asarray(exact, block.dtype)
            distances[piece, :] = block


def _measure(
    backend: Backend, metric: Metric, X: Array, rows: np.ndarray, Y: Array, columns: np.ndarray
) -> np.ndarray:
    """The distance from each X[rows[i]] to Y[columns[i]]."""
    left, rows = _fetch(backend, X, rows)
    right, columns = _fetch(backend, Y, columns)
    gaps = left[rows] - right[columns]
    distances = np.zeros(len(gaps))
    differ = gaps.any(axis=1)  # Most near pairs are a row and itself.
    if not differ.any():
        return distances
    if metric.name == "mahalanobis":
        origin, whitener = backend.asarray(np.zeros(X.shape[1])), backend.asarray(metric.whitener)
        whitened = backend.to_host(backend.project(backend.asarray(gaps[differ]), origin, whitener))
        distances[differ] = np.sqrt(np.square(whitened).sum(axis=1))
    else:
        centred = metric.name == "correlation"
        high, low = _unit_rows(left, rows[differ], centred)
        other_high, other_low = _unit_rows(right, columns[differ], centred)
        distances[differ] = np.square((high - other_high) + (low - other_low)).sum(axis=1) / 2
    return distances


def _fetch(backend: Backend, X: Array, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each of these rows once, as float64 on the host, and the place of each of `rows` among them."""
    wanted, places = np.unique(rows, return_inverse=True)
    return backend.to_host(backend.xp.take(X, backend.asarray(wanted), axis=0)).astype(np.float64), places


def _unit_rows(X: np.ndarray, rows: np.ndarray, centred: bool) -> Double:
    """X[rows] at unit length, each less its mean first if `centred`."""
    wanted, places = np.unique(rows, return_inverse=True)
    X = X[wanted]
    X = np.ldexp(X, -np.frexp(np.abs(X).max(axis=1, keepdims=True))[1])  # So that no product vanishes.
    unit = _exact_sum(X, -X[:, :1]) if centred else (X, np.zeros_like(X))
    # Over its largest value a row is the same as its multiples, so these end at exactly 0.
    peaks = np.abs(unit[0]).max(axis=1, keepdims=True)
    unit = _divide(unit, (peaks, np.zeros_like(peaks)))
    if centred:
        unit = _add(unit, _divide(_row_sums(unit), (np.array(-float(X.shape[1])), np.array(0.0))))
    high, low = _divide(unit, _root(_row_sums(_multiply(unit, unit))))
    return high[places], low[places]


def _exact_sum(a: np.ndarray, b: np.ndarray) -> Double:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def _exact_product(a: np.ndarray, b: np.ndarray) -> Double:
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


def _halves(a: np.ndarray) -> Double:
    """Two parts of 26 bits each, whose products are exact."""
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


def _add(a: Double, b: Double) -> Double:
    high, low = _exact_sum(a[0], b[0])
    return _exact_sum(high, low + (a[1] + b[1]))


def _multiply(a: Double, b: Double) -> Double:
    high, low = _exact_product(a[0], b[0])
    return _exact_sum(high, low + (a[0] * b[1] + a[1] * b[0]))


def _divide(a: Double, b: Double) -> Double:
    quotient = a[0] / b[0]
    high, low = _exact_product(quotient, b[0])
    remainder = (a[0] - high) - low + (a[1] - quotient * b[1])
    return _exact_sum(quotient, remainder / b[0])


def _root(a: Double) -> Double:
    """One step of Newton's from the float64 root."""
    root = np.sqrt(a[0])
    high, low = _exact_product(root, root)
    return _exact_sum(root, ((a[0] - high) - low + a[1]) / (2 * root))


def _row_sums(a: Double) -> Double:
    """By halves, as a column."""
    while a[0].shape[1] > 1:
        high, low = (np.pad(part, ((0, 0), (0, part.shape[1] % 2))) for part in a)
        a = _add((high[:, ::2], low[:, ::2]), (high[:, 1::2], low[:, 1::2]))
    return a
