"""The term of the Jensen-Shannon divergence, by arithmetic alone: no two libraries round `log` alike.

With s = x + y, p = x / s and q = y / s, the term is s (ln 2 + p ln p + q ln q). For nearly equal x and y that
cancels, so there it is s Σ t^2k / (2k (2k − 1)), with t = |p − q|. Either is within 1e-13 of itself.
"""

from typing import Any

from gpuclust.backend.arrays import Array

LN_2 = 0.6931471805599453
#: Below this t the series is used. So many of its terms, and of the logarithm's, leave out under 1e-16.
NEAR, NEAR_TERMS, LOG_TERMS = 0.125, 9, 16


def divergence(xp: Any, x: Array, y: Array) -> Array:
    both = x + y
    share = 1 / xp.where(both > 1e-300, both, 1.0)
    t = xp.abs(x - y) * share
    near = xp.zeros_like(t)
    for k in range(NEAR_TERMS, 0, -1):
        near = (near + 1 / (2 * k * (2 * k - 1))) * (t * t)
    greater, lesser = xp.maximum(x, y) * share, xp.minimum(x, y) * share
    scaled, halvings = lesser, xp.zeros_like(t)
    for shift in (32, 16, 8, 4, 2, 1):  # Into (1/2, 1]. What is under 2^-64 adds nothing in any case.
        small = scaled <= 2.0**-shift
        scaled = xp.where(small, scaled * 2.0**shift, scaled)
        halvings = xp.where(small, halvings + shift, halvings)
    far = LN_2 + greater * _log(xp, greater) + lesser * (_log(xp, scaled) - halvings * LN_2)
    return both * xp.where(t < NEAR, near, far)


def _log(xp: Any, value: Array) -> Array:
    """From 1/2 to 1, as 2 atanh z."""
    z = (value - 1) / (value + 1)
    total = xp.zeros_like(z)
    for k in range(LOG_TERMS - 1, -1, -1):
        total = total * (z * z) + 2 / (2 * k + 1)
    return total * z
