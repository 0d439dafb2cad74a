"""The one tile that serves every metric.

One operand is packed into *panels* of `PANEL` rows, feature by feature, so that a vector holds one feature
of many rows; the other's values are broadcast. Each lane thus adds its terms in the order of the features,
in float64 and without FMA, and has the bits of the portable definition. A tile is `ROWS` rows by one
panel: eight independent totals, which hide the latency of an addition.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuclust_cpu.compiling import inline, lean_helper
from gpuclust_cpu.simd import LANES64, at, load, maximum, minimum, put, splat, sqrt, store, trunc, where_less

PANEL = 2 * LANES64
ROWS = 4

#: As `gpuclust.backend.metrics` defines them. "product" also makes the tile a matrix product.
TERMS = (
    *("square", "absolute", "peak", "power", "unequal", "jaccard", "chi2", "product"),
    *("fraction", "sum", "mixed", "mixed_square", "comparable"),
    *("not_both", "either", "either_and_gap", "one_and_gap"),
)
# NumPy's integers, as Numba would compile a callee again for each plain one.
SQUARE, ABSOLUTE, PEAK, POWER, UNEQUAL, JACCARD, CHI2, PRODUCT = np.arange(8)
FRACTION, SUM, MIXED, MIXED_SQUARE, COMPARABLE = np.arange(8, 13)
NOT_BOTH, EITHER, EITHER_AND_GAP, ONE_AND_GAP = np.arange(13, 17)
#: What MIXED comes to where no value is missing and no two measures differ by more than 1.
CAPPED = np.int64(len(TERMS))
_CATEGORY, _MISSING = 2.0**410, 2.0**460
_NO = np.False_
_UNION = 2.0**26


class Rule(NamedTuple):
    """A metric as the kernels take it."""

    term: int
    #: Empty for none.
    weights: np.ndarray
    p: float = 0.0
    divisor: float = 1.0
    root: bool = False
    #: The term by whose total this one's is divided; -1 for none.
    over: int = -1

    def cost(self, d: int) -> float:
        """About how many arithmetic operations one distance takes. A square root counts as 15."""
        if self.term != POWER:
            return 4.0 + d
        return 800 + d * (10.0 + 15 * math.log2(self.p.as_integer_ratio()[1]))


@intrinsic
def any_less(typer: Any, x: Any, y: Any) -> Any:
    """Whether x < y in any lane."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<", *args), ir.IntType(x.lanes))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(x, x), emit


@lean_helper
def pack(rows: np.ndarray, start: int, stop: int, panels: np.ndarray) -> None:
    """Lay out some rows as panels. The last row fills the spare lanes."""
    d = rows.shape[1]
    for first in range(start, stop, PANEL):
        for lane in range(PANEL):
            source, target = min(first + lane, stop - 1) * d, (first - start) * d + lane
            for feature in range(d):
                put(panels, target + feature * PANEL, at(rows, source + feature))


@inline
def accumulate(term: int, total: Any, x: Any, y: Any, weight: float) -> Any:
    """A total with one more feature in it. A gap of NaN makes a square, absolute or peak total NaN."""
    gap, zero, one = x - y, splat(0.0), splat(1.0)
    if term == SQUARE:
        value = gap * gap
    elif term == UNEQUAL:
        value = where_less(zero, abs(gap), splat(1.0), zero)
    elif term == JACCARD:
        value = abs(gap) + maximum(x, y) * splat(_UNION)
    elif term == CHI2:
        value = gap * gap / where_less(zero, x + y, x + y, splat(1.0))
    elif term == PRODUCT:
        value = x * y
    elif term == FRACTION:
        value = abs(gap) / where_less(zero, abs(x) + abs(y), abs(x) + abs(y), one)
    elif term == SUM:
        value = abs(x + y)
    elif term == MIXED:
        value = _mixed(abs(gap))
    elif term == CAPPED:
        value = minimum(abs(gap), one)
    elif term == MIXED_SQUARE:
        value = _mixed(abs(gap)) * _mixed(abs(gap))
    elif term == COMPARABLE:
        greater = maximum(x, y)
        value = where_less(splat(-_CATEGORY), greater, where_less(greater, splat(_MISSING), one, zero), zero)
    elif term == NOT_BOTH:
        value = one - x * y
    elif term == EITHER:
        value = maximum(x, y)
    elif term == EITHER_AND_GAP:
        value = maximum(x, y) + abs(gap)
    elif term == ONE_AND_GAP:
        value = one + abs(gap)
    else:
        value = abs(gap)
    return maximum(total, value) if term == PEAK else total + value * splat(weight)


@inline
def _mixed(gap: Any) -> Any:
    return where_less(
        gap, splat(_CATEGORY), gap, where_less(gap, splat(_MISSING / 2), splat(1.0), splat(0.0))
    )


@inline
def finish(rule: Rule, total: Any) -> Any:
    """Distances from the totals of `tiles`. A greater total never gives a lesser distance."""
    if rule.divisor != 1:
        total = total / splat(rule.divisor)
    return sqrt(total) if rule.root else total


@lean_helper
def tiles(
    rule: Rule, rows: np.ndarray, start: int, stop: int, panels: np.ndarray, first: int, totals: np.ndarray
) -> None:
    """Write the totals of some rows with the panel at offset `first`: `PANEL` numbers a row.

    `totals` needs room for a multiple of `ROWS` rows. Each call of `_sweep` with a constant term is
    compiled to a loop of its own; the last call serves any other term, and weights.
    """
    work, term = (rows, start, stop, panels, first, totals), rule.term
    plain = rule.weights.size == 0 and rule.over < 0
    if plain and term == SQUARE:
        _sweep(SQUARE, _NO, rule.weights, work, _NO)
    elif plain and term == ABSOLUTE:
        _sweep(ABSOLUTE, _NO, rule.weights, work, _NO)
    elif plain and term == CAPPED:
        _sweep(CAPPED, _NO, rule.weights, work, _NO)
    elif term in (PEAK, POWER):
        _sweep(PEAK, _NO, rule.weights, work, _NO)
    else:
        for turn in range(2 if rule.over >= 0 else 1):
            _sweep(rule.over if turn else term, rule.weights.size > 0, rule.weights, work, turn > 0)
    if term == POWER:
        for row in range(start, stop):
            _minkowski(rule, rows, row, panels, first, totals, (row - start) * PANEL)
    if term == JACCARD:
        for place in range(0, (stop - start) * PANEL, LANES64):
            total = load(totals, place)
            union = trunc(total * splat(1 / _UNION))
            store(totals, place, (total - union * splat(_UNION)) / maximum(union, splat(1.0)))


@inline
def products(rows: np.ndarray, start: int, stop: int, panel: np.ndarray, totals: np.ndarray) -> None:
    """As `tiles`, with dot products for totals."""
    _sweep(PRODUCT, _NO, panel, (rows, start, stop, panel, 0, totals), _NO)  # The weights are not read.


@inline
def _sweep(term: int, weighted: bool, weights: np.ndarray, work: Any, divides: bool) -> None:
    """With `divides`, the totals that are there are divided by these."""
    rows, start, stop, panels, first, totals = work
    d, last = rows.shape[1], stop - 1
    for row in range(start, stop, ROWS):
        a, b, c, e = row * d, min(row + 1, last) * d, min(row + 2, last) * d, min(row + 3, last) * d
        a0 = a1 = b0 = b1 = c0 = c1 = e0 = e1 = splat(0.0)
        for feature in range(d):
            y0, y1 = load(panels, first + feature * PANEL), load(panels, first + feature * PANEL + LANES64)
            weight = at(weights, feature) if weighted else 1.0
            x = splat(at(rows, a + feature))
            a0, a1 = accumulate(term, a0, x, y0, weight), accumulate(term, a1, x, y1, weight)
            x = splat(at(rows, b + feature))
            b0, b1 = accumulate(term, b0, x, y0, weight), accumulate(term, b1, x, y1, weight)
            x = splat(at(rows, c + feature))
            c0, c1 = accumulate(term, c0, x, y0, weight), accumulate(term, c1, x, y1, weight)
            x = splat(at(rows, e + feature))
            e0, e1 = accumulate(term, e0, x, y0, weight), accumulate(term, e1, x, y1, weight)
        place = (row - start) * PANEL
        if divides:
            a0, a1 = _ratios(totals, place, a0, a1)
            b0, b1 = _ratios(totals, place + PANEL, b0, b1)
            c0, c1 = _ratios(totals, place + 2 * PANEL, c0, c1)
            e0, e1 = _ratios(totals, place + 3 * PANEL, e0, e1)
        _keep(totals, place, a0, a1)
        _keep(totals, place + PANEL, b0, b1)
        _keep(totals, place + 2 * PANEL, c0, c1)
        _keep(totals, place + 3 * PANEL, e0, e1)


@inline
def _ratios(totals: np.ndarray, place: int, low: Any, high: Any) -> Any:
    zero, first, second = splat(0.0), load(totals, place), load(totals, place + LANES64)
    return where_less(zero, first, first / low, zero), where_less(zero, second, second / high, zero)


@inline
def _keep(totals: np.ndarray, place: int, low: Any, high: Any) -> None:
    store(totals, place, low)
    store(totals, place + LANES64, high)


@inline
def _minkowski(
    rule: Rule, rows: np.ndarray, row: int, panels: np.ndarray, first: int, totals: np.ndarray, place: int
) -> None:
    """Replace a row's line of largest differences with its distances."""
    d, zero, one = rows.shape[1], splat(0.0), splat(1.0)
    peak0, peak1 = load(totals, place), load(totals, place + LANES64)
    peak0, peak1 = where_less(zero, peak0, peak0, one), where_less(zero, peak1, peak1, one)
    total0 = total1 = zero
    for feature in range(d):
        x, y = splat(at(rows, row * d + feature)), first + feature * PANEL
        weight = splat(at(rule.weights, feature) if rule.weights.size else 1.0)
        term0, term1 = _powers(
            abs(x - load(panels, y)) / peak0, abs(x - load(panels, y + LANES64)) / peak1, rule.p
        )
        total0, total1 = total0 + term0 * weight, total1 + term1 * weight
    root0, root1 = _powers(total0, total1, 1 / rule.p)
    _keep(totals, place, peak0 * root0, peak1 * root1)


@inline
def _powers(base0: Any, base1: Any, exponent: float) -> Any:
    """The portable `power` of two vectors at once, as each square root waits for the one before."""
    result0 = result1 = splat(1.0)
    factor0, factor1, whole = base0, base1, math.floor(exponent)
    fraction = exponent - whole
    while whole:
        if whole & 1:
            result0, result1 = result0 * factor0, result1 * factor1
        factor0, factor1, whole = factor0 * factor0, factor1 * factor1, whole >> 1
    while fraction:
        base0, base1, fraction = sqrt(base0), sqrt(base1), fraction * 2
        if fraction >= 1:
            result0, result1, fraction = result0 * base0, result1 * base1, fraction - 1
    return result0, result1
