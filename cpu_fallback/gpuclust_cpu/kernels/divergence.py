"""Sums of Jensen-Shannon terms, with the steps and the bits of `gpuclust.backend.divergence`."""

from typing import Any

import numpy as np

from gpuclust_cpu.compiling import inline, kernel
from gpuclust_cpu.kernels.pairwise import doubles, run_blocks
from gpuclust_cpu.metric_tiles import PANEL, pack
from gpuclust_cpu.simd import LANES64, aligned, at, load, maximum, minimum, splat, store, where_less

_LN_2 = 0.6931471805599453
_NEAR_SERIES = np.array([1 / (2 * k * (2 * k - 1)) for k in range(9, 0, -1)])
_LOG_SERIES = np.array([2 / (2 * k + 1) for k in range(15, -1, -1)])
_SHIFTS = np.array([32.0, 16, 8, 4, 2, 1])
_FACTORS = 2.0**_SHIFTS


def distances(X: np.ndarray, Y: np.ndarray, divisor: float) -> np.ndarray:
    """The (n, m) roots of the totals over `divisor`."""
    (n, d), m = X.shape, len(Y)
    out = np.empty((n, m))

    def fill(rows: slice, columns: slice) -> None:
        some, others = doubles(X[rows]), doubles(Y[columns])
        totals = np.empty((len(some), -(-len(others) // PANEL) * PANEL))
        _fill(some, others, aligned(d * PANEL, np.float64), totals)
        out[rows, columns] = np.sqrt(totals[:, : len(others)] / divisor)

    run_blocks(fill, n, m, d, 50.0 * d)
    return out


@kernel
def _fill(X: np.ndarray, Y: np.ndarray, panel: np.ndarray, totals: np.ndarray) -> None:
    n, d = X.shape
    for first in range(0, len(Y), PANEL):
        pack(Y, first, min(first + PANEL, len(Y)), panel)
        for row in range(n):
            low = high = splat(0.0)
            for feature in range(d):
                x = splat(at(X, row * d + feature))
                terms = _terms(x, load(panel, feature * PANEL), load(panel, feature * PANEL + LANES64))
                low, high = low + terms[0], high + terms[1]
            store(totals, row * totals.shape[1] + first, low)
            store(totals, row * totals.shape[1] + first + LANES64, high)


@inline
def _terms(x: Any, y0: Any, y1: Any) -> Any:
    """Of two vectors. Each step of a series waits for the one before, so six of them run side by side."""
    a, b, one = _parts(x, y0), _parts(x, y1), splat(1.0)
    near0 = near1 = splat(0.0)
    for k in range(9):
        near0 = (near0 + splat(_NEAR_SERIES[k])) * (a[1] * a[1])
        near1 = (near1 + splat(_NEAR_SERIES[k])) * (b[1] * b[1])
    z0, z1 = (a[2] - one) / (a[2] + one), (a[4] - one) / (a[4] + one)
    z2, z3 = (b[2] - one) / (b[2] + one), (b[4] - one) / (b[4] + one)
    log0 = log1 = log2 = log3 = splat(0.0)
    for k in range(16):
        coefficient = splat(_LOG_SERIES[k])
        log0, log1 = log0 * (z0 * z0) + coefficient, log1 * (z1 * z1) + coefficient
        log2, log3 = log2 * (z2 * z2) + coefficient, log3 * (z3 * z3) + coefficient
    return _term(a, near0, log0 * z0, log1 * z1), _term(b, near1, log2 * z2, log3 * z3)


@inline
def _parts(x: Any, y: Any) -> Any:
    """The sum, t, the greater share, the lesser, and that as a number in (1/2, 1] and its halvings."""
    both, one = x + y, splat(1.0)
    share = one / where_less(splat(1e-300), both, both, one)
    scaled = lesser = minimum(x, y) * share
    halvings = splat(0.0)
    for k in range(6):
        bar = splat(1 / _FACTORS[k])
        halvings = where_less(bar, scaled, halvings, halvings + splat(_SHIFTS[k]))
        scaled = where_less(bar, scaled, scaled, scaled * splat(_FACTORS[k]))
    return both, abs(x - y) * share, maximum(x, y) * share, lesser, scaled, halvings


@inline
def _term(parts: Any, near: Any, log_greater: Any, log_scaled: Any) -> Any:
    both, t, greater, lesser, _, halvings = parts
    far = splat(_LN_2) + greater * log_greater + lesser * (log_scaled - halvings * splat(_LN_2))
    return both * where_less(t, splat(0.125), near, far)
