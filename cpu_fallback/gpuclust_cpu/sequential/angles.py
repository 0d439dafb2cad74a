"""Angles between nearly parallel rows, from unit rows of about 32 digits.

A *double* is two float64 whose sum is the number (T. J. Dekker, A floating-point technique for extending the
available precision, Numerische Mathematik 18, 1971).
"""

import math

import numpy as np

from gpuclust_cpu.compiling import inline, kernel

Double = tuple[float, float]


@kernel
def differ(X: np.ndarray, rows: np.ndarray, Y: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Whether each X[rows[i]] differs from Y[columns[i]]."""
    found = np.empty(len(rows), np.bool_)
    for pair in range(len(rows)):
        row, column, count = rows[pair], columns[pair], 0
        for feature in range(X.shape[1]):
            count += X[row, feature] != Y[column, feature]
        found[pair] = count > 0
    return found


@kernel
def half_squares(X: np.ndarray, rows: np.ndarray, Y: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """‖u − v‖² / 2 for each u = X[rows[i]] and v = Y[columns[i]], which are rows from `unit_rows`."""
    found = np.empty(len(rows))
    for pair in range(len(rows)):
        row, column, total = rows[pair], columns[pair], 0.0
        for feature in range(X.shape[1]):
            gap = X[row, feature, 0] - Y[column, feature, 0]
            gap += X[row, feature, 1] - Y[column, feature, 1]
            total += gap * gap
        found[pair] = total / 2
    return found


@kernel
def unit_rows(X: np.ndarray, centred: bool) -> np.ndarray:
    """The rows at unit length, each less its mean first if `centred`, as (n, d, 2) doubles.

    A row's largest value must be near 1, so that no product vanishes.
    """
    n, d = X.shape
    units = np.empty((n, d, 2))
    for row in range(n):
        unit, first, peak = units[row], X[row, 0] if centred else 0.0, 0.0
        for feature in range(d):
            peak = max(peak, abs(X[row, feature] - first))
        total = 0.0, 0.0
        for feature in range(d):  # Over its peak a row is the same as its multiples, which thus end at 0.
            value = _divide(_exact_sum(X[row, feature], -first), (peak, 0.0))
            unit[feature, 0], unit[feature, 1] = value
            total = _add(total, value)
        shift = _divide(total, (-float(d), 0.0)) if centred else (0.0, 0.0)
        squares = 0.0, 0.0
        for feature in range(d):
            value = _add((unit[feature, 0], unit[feature, 1]), shift)
            unit[feature, 0], unit[feature, 1] = value
            squares = _add(squares, _multiply(value, value))
        length = _root(squares)
        for feature in range(d):
            unit[feature, 0], unit[feature, 1] = _divide((unit[feature, 0], unit[feature, 1]), length)
    return units


@inline
def _exact_sum(a: float, b: float) -> Double:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


@inline
def _exact_product(a: float, b: float) -> Double:
    (a_high, a_low), (b_high, b_low) = _halves(a), _halves(b)
    product = a * b
    return product, ((a_high * b_high - product) + a_high * b_low + a_low * b_high) + a_low * b_low


@inline
def _halves(a: float) -> Double:
    """Two parts of 26 bits each, whose products are exact."""
    spread = a * (2.0**27 + 1)
    high = spread - (spread - a)
    return high, a - high


@inline
def _add(a: Double, b: Double) -> Double:
    high, low = _exact_sum(a[0], b[0])
    return _exact_sum(high, low + (a[1] + b[1]))


@inline
def _multiply(a: Double, b: Double) -> Double:
    high, low = _exact_product(a[0], b[0])
    return _exact_sum(high, low + (a[0] * b[1] + a[1] * b[0]))


@inline
def _divide(a: Double, b: Double) -> Double:
    quotient = a[0] / b[0]
    high, low = _exact_product(quotient, b[0])
    remainder = (a[0] - high) - low + (a[1] - quotient * b[1])
    return _exact_sum(quotient, remainder / b[0])


@inline
def _root(a: Double) -> Double:
    """One step of Newton's from the float64 root."""
    root = math.sqrt(a[0])
    high, low = _exact_product(root, root)
    return _exact_sum(root, ((a[0] - high) - low + a[1]) / (2 * root))
