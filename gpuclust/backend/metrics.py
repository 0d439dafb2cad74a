"""What a metric is to a kernel: prepare, term, reduce, finish.

Rows are *prepared* once (see `gpuclust.space.metrics`). For each pair of prepared rows a kernel then
takes a *term* of each feature in float64, multiplies it by that feature's weight if there are weights,
and *reduces* the terms in the order of the features, from 0, each operation rounded on its own. Last it
*finishes* the total. So a distance has the same bits on every backend, and in either order of its rows.

To add a metric, name it in `gpuclust.space.metrics`. If it needs a new term, add that to `TERMS` here
and to each tuned backend's terms.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.divergence import divergence

#: Jaccard's one total holds two counts: the features that differ, and this times those in either row.
UNION = 2.0**26
#: In a row of mixed columns a measure is under 2^400 in size, a category is its number times `CATEGORY`, an
#: asymmetric trait that a row lacks is `ABSENT`, and a missing value `MISSING`. So a gap's size tells its
#: kind.
CATEGORY, ABSENT, MISSING = 2.0**410, -(2.0**410), 2.0**460


@dataclass(frozen=True, eq=False)
class Metric:
    """A metric, fitted to its data. `Metric(**vars(metric))` copies it, and a model file can hold that."""

    #: The user's name for it, which decides how rows are prepared.
    name: str
    #: A key of `TERMS`, or one of `COMPOSED`, or "dtw" or "precomputed".
    term: str
    #: The total is divided by `divisor`, and then with `root` its square root is taken.
    divisor: float = 1.0
    root: bool = False
    #: Positive float64 weights of the prepared features, on the host.
    weights: np.ndarray | None = None
    #: The exponent of the "power" term.
    p: float = 0.0
    #: DTW's band (-1 for none) and the channels of a series.
    radius: int = -1
    channels: int = 1
    #: Preparation, which kernels ignore: the features kept, and the map (x − origin) @ whitener.
    columns: np.ndarray | None = None
    origin: np.ndarray | None = None
    whitener: np.ndarray | None = None
    #: The texts that the fitted rows held, which a Hamming metric reads as their places here.
    words: np.ndarray | None = None
    #: Whether latitudes and longitudes are in degrees.
    degrees: bool = False
    #: A key of `TERMS`: the total is first divided by that of this term. 0 over 0 is 0.
    over: str | None = None
    #: Preparation: what weighted cosines multiply each feature by, and what Gower divides it by.
    scales: np.ndarray | None = None
    #: Gower's `Columns`.
    kinds: list[str] | None = None
    levels: list[Any] | None = None
    #: The user's own metric, of two rows on the host.
    function: Callable[[np.ndarray, np.ndarray], float] | None = None

    @property
    def prunable(self) -> bool:
        """Whether a tree may skip boxes: no row in one is nearer, even as rounded, than its nearest point."""
        return self.term in ("square", "absolute", "peak", "arc") and self.over is None


EUCLIDEAN = Metric("euclidean", "square", root=True)
SQEUCLIDEAN = Metric("sqeuclidean", "square")
CHEBYSHEV = Metric("chebyshev", "peak")


def _chi2(xp: Any, x: Array, y: Array) -> Array:
    gap, both = x - y, x + y
    return gap * gap / xp.where(both > 0, both, xp.ones_like(both))


def _fraction(xp: Any, x: Array, y: Array) -> Array:
    both = xp.abs(x) + xp.abs(y)
    return xp.abs(x - y) / xp.where(both > 0, both, 1.0)


def _mixed(xp: Any, x: Array, y: Array) -> Array:
    """The gap of two measures, 1 for other categories, and 0 beside a missing value."""
    gap = xp.abs(x - y)
    return xp.where(gap < CATEGORY, gap, xp.astype(gap < MISSING / 2, xp.float64))


def _comparable(xp: Any, x: Array, y: Array) -> Array:
    greater = xp.maximum(x, y)
    return xp.astype((greater > ABSENT) & (greater < MISSING), xp.float64)


#: Distances that the portable `pairwise` makes of others, or on the host. Searches under them use blocks.
COMPOSED = ("arc", "yule", "function")

#: Each term, as `term(xp, x, y)`. All are reduced by adding, except "peak", by the maximum. "power" is
#: Minkowski's: with g the pair's largest |x − y| (1 if that is 0), its term is power(|x − y| / g, p) and
#: its finish g × power(total, 1 / p), which neither overflows nor vanishes. "jaccard" reads rows of 0 and 1.
TERMS: dict[str, Callable[[Any, Array, Array], Array]] = {
    "square": lambda xp, x, y: (x - y) * (x - y),
    "absolute": lambda xp, x, y: xp.abs(x - y),
    "peak": lambda xp, x, y: xp.abs(x - y),
    "power": lambda xp, x, y: xp.abs(x - y),
    "unequal": lambda xp, x, y: xp.astype(x != y, xp.float64),
    "jaccard": lambda xp, x, y: xp.abs(x - y) + xp.maximum(x, y) * UNION,
    "chi2": _chi2,
    "product": lambda xp, x, y: x * y,
    "fraction": _fraction,
    "sum": lambda xp, x, y: xp.abs(x + y),
    "mixed": _mixed,
    "mixed_square": lambda xp, x, y: xp.square(_mixed(xp, x, y)),
    "comparable": _comparable,
    # For rows of 0 and 1.
    "not_both": lambda xp, x, y: 1 - x * y,
    "either": lambda xp, x, y: xp.maximum(x, y),
    "either_and_gap": lambda xp, x, y: xp.maximum(x, y) + xp.abs(x - y),
    "one_and_gap": lambda xp, x, y: 1 + xp.abs(x - y),
    "divergence": divergence,
}


def finish(xp: Any, total: Array, metric: Metric) -> Array:
    """Distances from totals."""
    if metric.term == "jaccard":
        union = xp.trunc(total * (1 / UNION))
        return (total - union * UNION) / xp.maximum(union, xp.ones_like(union))
    if metric.divisor != 1:
        total = total / metric.divisor
    return xp.sqrt(total) if metric.root else total


def ratio(xp: Any, totals: Array, others: Array) -> Array:
    """0 where a total is 0, and else inf over 0."""
    return xp.where(
        others > 0, totals / xp.where(others > 0, others, 1.0), xp.where(totals > 0, math.inf, totals)
    )


def greatest_within(rising: Callable[[np.ndarray], np.ndarray], limits: np.ndarray) -> np.ndarray:
    """For each limit, the greatest finite float64 at which a function that never falls is no more than that.

    It settles one bit at a time, since floats that are not negative are ordered as their bits are.
    """
    bits, greatest = np.zeros(len(limits), np.int64), np.array(np.finfo(np.float64).max).view(np.int64)
    with np.errstate(over="ignore"):
        for bit in range(62, -1, -1):
            tried = np.minimum(bits | 1 << bit, greatest)
            bits = np.where(rising(tried.view(np.float64)) <= limits, tried, bits)
    return bits.view(np.float64)


def power(xp: Any, base: Array, exponent: float) -> Array:
    """base^exponent by squares and square roots, one per binary digit: no two libraries round `pow` alike."""
    result, whole = xp.ones_like(base), math.floor(exponent)
    factor, fraction = base, exponent - whole
    while whole:
        if whole % 2:
            result = result * factor
        whole //= 2
        if whole:
            factor = factor * factor
    while fraction:
        base, fraction = xp.sqrt(base), fraction * 2
        if fraction >= 1:
            result, fraction = result * base, fraction - 1
    return result
