"""Sums of Jensen-Shannon terms, with the steps and the bits of `gpuclust.backend.divergence`."""

from typing import Any

import numpy as np

from gpuclust_cpu.compiling import inline, kernel
from gpuclust_cpu.kernels.pairwise import doubles, run_blocks
from gpuclust_cpu.metric_tiles import PANEL, pack
from gpuclust_cpu.simd import LANES64, aligned, at, load, maximum, minimum, splat, store, where_less

_LN_2 = 0.6931471805599453
_NEAR_SERIES = tuple(1 / (2 * k * (2 * k - 1)) for k in range(9, 0, -1))
_LOG_SERIES = tuple(2 / (2 * k + 1) for k in range(15, -1, -1))
_SHIFTS = tuple((float(shift), 2.0**shift) for shift in (32, 16, 8, 4, 2, 1))


def divergences(X: np.ndarray, Y: np.ndarray) -> np.ndarray:
    """The (n, m) totals."""
    (n, d), m = X.shape, len(Y)
    out = np.empty((n, m))

    def fill(rows: slice, columns: slice) -> None:
        some, others = doubles(X[rows]), doubles(Y[columns])
        totals = np.empty((len(some), -(-len(others) // PANEL) * PANEL))
        _fill(some, others, aligned(d * PANEL, np.float64), totals)
        out[rows, columns] = totals[:, : len(others)]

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
                low = low + _term(x, load(panel, feature * PANEL))
                high = high + _term(x, load(panel, feature * PANEL + LANES64))
            store(totals, row * totals.shape[1] + first, low)
            store(totals, row * totals.shape[1] + first + LANES64, high)


@inline
def _term(x: Any, y: Any) -> Any:
    both, one = x + y, splat(1.0)
    share = one / where_less(splat(1e-300), both, both, one)
    t = abs(x - y) * share
    near = halvings = splat(0.0)
    for coefficient in _NEAR_SERIES:
        near = (near + splat(coefficient)) * (t * t)
    greater = maximum(x, y) * share
    scaled = lesser = minimum(x, y) * share
    for shift, factor in _SHIFTS:
        halvings = where_less(splat(1 / factor), scaled, halvings, halvings + splat(shift))
        scaled = where_less(splat(1 / factor), scaled, scaled, scaled * splat(factor))
    far = splat(_LN_2) + greater * _log(greater) + lesser * (_log(scaled) - halvings * splat(_LN_2))
    return both * where_less(t, splat(0.125), near, far)


@inline
def _log(value: Any) -> Any:
    z = (value - splat(1.0)) / (value + splat(1.0))
    total = splat(0.0)
    for coefficient in _LOG_SERIES:
        total = total * (z * z) + splat(coefficient)
    return total * z
