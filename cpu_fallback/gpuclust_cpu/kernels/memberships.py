"""Soft memberships, and the sums that they weigh: both halves of an EM step, for a run of rows at a time.

While memberships are found, a lane is a row. While they are added up, a lane is a feature, so the rows in
which a component has no share can be passed over. See `gpuclust.backend.portable.memberships`.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, lean_helper, lean_kernel
from gpuclust_cpu.elementary import exp, log
from gpuclust_cpu.simd import LANES64, aligned, at, fma, load, minimum, put, splat, store, where_less

RUN = 256
#: A tile is so many rows by so many whitened features, or lines of a scatter matrix.
_STRIP, TILE = 2 * LANES64, 4
#: A Gaussian's share of a row adds nothing to any sum below this.
_NEGLIGIBLE = 1e-20
_FURTHEST = 1e300


class Components(NamedTuple):
    means: np.ndarray
    #: (k, d padded to tiles, d): the transposed whiteners. Or (k, 1, d): their diagonals.
    factors: np.ndarray
    offsets: np.ndarray
    fuzziness: float


class Scratch(NamedTuple):
    """One worker's space. `width` is d + 1, padded to whole vectors."""

    #: (RUN, width): each row after a 1. And the same by feature: (d, RUN).
    rows: np.ndarray
    columns: np.ndarray
    #: (k, RUN): first the squared distances, then the shares.
    shares: np.ndarray
    #: By row.
    scores: np.ndarray
    labels: np.ndarray
    listed: np.ndarray
    weights: np.ndarray
    #: (RUN, width): the listed rows less an origin.
    gaps: np.ndarray

    @classmethod
    def of(cls, k: int, d: int, width: int) -> "Scratch":
        rows, gaps = aligned((2, RUN, width), np.float64)
        rows[:, 0] = 1
        scores, labels, weights = aligned((3, RUN), np.float64)
        by_feature = aligned((d, RUN), np.float64), aligned((k, RUN), np.float64)
        return cls(rows, *by_feature, scores, labels, np.zeros(RUN + 1, np.int64), weights, gaps)


@lean_kernel
def add_up(
    X: np.ndarray,
    weights: np.ndarray,
    model: Components,
    origins: np.ndarray,
    sums: np.ndarray,
    scratch: Scratch,
) -> float:
    """Add to (k, lines, width) sums, and return the weighted sum of the scores. `origins` is (k, width).

    With g = (1, row) − origin, there are two lines for Σ g and Σ g², or one for each row of Σ g gᵀ, which is
    filled up to its diagonal.
    """
    total = 0.0
    for start in range(0, len(X), RUN):
        count = _stage(X, start, scratch)
        _share(model, count, True, scratch)
        for row in range(count):
            total += at(scratch.scores, row) * at(weights, start + row)
        for label in range(len(origins)):
            listed = _list(label, count, 0.0 if model.fuzziness else _NEGLIGIBLE, weights[start:], scratch)
            if sums.shape[1] == 2:
                _add_diagonal(origins[label], listed, sums[label], scratch)
            elif listed:
                _add_full(origins[label], listed, X.shape[1], sums[label], scratch)
    return total


@lean_kernel
def describe(
    X: np.ndarray,
    model: Components,
    labels: np.ndarray,
    scores: np.ndarray,
    shares: np.ndarray,
    scratch: Scratch,
) -> None:
    """Write each row's label, its score and, for as many components as `shares` has columns, its shares."""
    for start in range(0, len(X), RUN):
        count = _stage(X, start, scratch)
        _share(model, count, False, scratch)
        for row in range(count):
            labels[start + row], scores[start + row] = scratch.labels[row], scratch.scores[row]
            for label in range(shares.shape[1]):
                shares[start + row, label] = scratch.shares[label, row]


@inline
def _stage(X: np.ndarray, start: int, scratch: Scratch) -> int:
    count, d, width = min(RUN, len(X) - start), X.shape[1], scratch.rows.shape[1]
    for row in range(count):
        for feature in range(d):
            value = at(X, (start + row) * d + feature)
            put(scratch.rows, row * width + 1 + feature, value)
            put(scratch.columns, feature * RUN + row, value)
    return count


@lean_helper
def _share(model: Components, count: int, as_weights: bool, scratch: Scratch) -> None:
    """Fill `shares`, `scores` and `labels`. Fuzzy memberships are weights once raised to the fuzziness."""
    for first in range(0, count, _STRIP):
        for label in range(len(model.means)):
            if model.factors.shape[1] == 1:
                low, high = _scaled_squares(model, label, first, scratch.columns)
            else:
                low, high = _whitened_squares(model, label, first, scratch)
            store(scratch.shares, label * RUN + first, minimum(low, splat(_FURTHEST)))
            store(scratch.shares, label * RUN + first + LANES64, minimum(high, splat(_FURTHEST)))
    for first in range(0, count, LANES64):
        least, best = splat(np.inf), splat(0.0)
        for label in range(len(model.means)):
            cost = load(scratch.shares, label * RUN + first) + splat(at(model.offsets, label))
            store(scratch.shares, label * RUN + first, cost)
            least, best = minimum(cost, least), where_less(cost, least, splat(float(label)), best)
        store(scratch.labels, first, best)
        if model.fuzziness:
            store(scratch.scores, first, _fuzzy(scratch.shares, first, least, model.fuzziness, as_weights))
        else:
            store(scratch.scores, first, _gaussian(scratch.shares, first, least))


@inline
def _scaled_squares(model: Components, label: int, first: int, columns: np.ndarray) -> tuple[Any, Any]:
    d = len(columns)
    low = high = splat(0.0)
    for feature in range(d):
        mean, factor = (
            splat(at(model.means, label * d + feature)),
            splat(at(model.factors, label * d + feature)),
        )
        a = (load(columns, feature * RUN + first) - mean) * factor
        b = (load(columns, feature * RUN + first + LANES64) - mean) * factor
        low, high = fma(a, a, low), fma(b, b, high)
    return low, high


@inline
def _whitened_squares(model: Components, label: int, first: int, scratch: Scratch) -> tuple[Any, Any]:
    d, gaps, factors = len(scratch.columns), scratch.gaps, model.factors
    for feature in range(d):
        mean = splat(at(model.means, label * d + feature))
        for half in range(0, _STRIP, LANES64):
            store(gaps, feature * _STRIP + half, load(scratch.columns, feature * RUN + first + half) - mean)
    low = high = splat(0.0)
    for line in range(0, d, TILE):
        place = (label * factors.shape[1] + line) * d
        a = b = c = e = splat(0.0), splat(0.0)
        for feature in range(min(line + TILE, d)):  # The factors are triangular.
            pair = load(gaps, feature * _STRIP), load(gaps, feature * _STRIP + LANES64)
            a = _add_multiple(a, at(factors, place + feature), pair)
            b = _add_multiple(b, at(factors, place + d + feature), pair)
            c = _add_multiple(c, at(factors, place + 2 * d + feature), pair)
            e = _add_multiple(e, at(factors, place + 3 * d + feature), pair)
        for white in (a, b, c, e):
            low, high = fma(white[0], white[0], low), fma(white[1], white[1], high)
    return low, high


@inline
def _add_multiple(totals: Any, factor: float, pair: Any) -> Any:
    return fma(splat(factor), pair[0], totals[0]), fma(splat(factor), pair[1], totals[1])


@inline
def _gaussian(shares: np.ndarray, first: int, least: Any) -> Any:
    total = splat(0.0)
    for place in range(first, shares.size, RUN):
        ratio = exp((least - load(shares, place)) * splat(0.5))
        store(shares, place, ratio)
        total += ratio
    inverse = splat(1.0) / total
    for place in range(first, shares.size, RUN):
        store(shares, place, load(shares, place) * inverse)
    return log(total) - least * splat(0.5)


@inline
def _fuzzy(shares: np.ndarray, first: int, least: Any, m: float, as_weights: bool) -> Any:
    """With q = least / square and r = q^(1 / (m − 1)), a membership is r / Σr and a weight q r / (Σr)^m."""
    total, zero, one = splat(0.0), splat(0.0), splat(1.0)
    for place in range(first, shares.size, RUN):
        squares = load(shares, place)
        nearness = ratio = where_less(least, squares, least / squares, one)
        if m != 2:
            ratio = where_less(zero, nearness, exp(log(nearness) * splat(1 / (m - 1))), zero)
        store(shares, place, ratio * nearness if as_weights else ratio)
        total += ratio
    inverse = one / total
    inverse_power = inverse * inverse if m == 2 else exp(log(inverse) * splat(m))
    for place in range(first, shares.size, RUN):
        store(shares, place, load(shares, place) * (inverse_power if as_weights else inverse))
    return least * total * inverse_power


@inline
def _list(label: int, count: int, least: float, weights: np.ndarray, scratch: Scratch) -> int:
    """List the rows in which a component has a share, with that share of their weights. Returns how many."""
    listed = 0
    for row in range(count):
        share = at(scratch.shares, label * RUN + row)
        put(scratch.listed, listed, row)  # Kept only if it counts, which spares a branch.
        put(scratch.weights, listed, share * at(weights, row))
        listed += share > least
    return listed


@inline
def _add_diagonal(origin: np.ndarray, listed: int, sums: np.ndarray, scratch: Scratch) -> None:
    width = len(origin)
    for part in range(0, width, LANES64):
        shift, firsts, seconds = load(origin, part), splat(0.0), splat(0.0)
        for place in range(listed):
            gaps = load(scratch.rows, at(scratch.listed, place) * width + part) - shift
            weighted = gaps * splat(at(scratch.weights, place))
            firsts, seconds = firsts + weighted, fma(weighted, gaps, seconds)
        _add(sums, part, firsts)
        _add(sums, width + part, seconds)


@inline
def _add_full(origin: np.ndarray, listed: int, d: int, sums: np.ndarray, scratch: Scratch) -> None:
    width, gaps = len(origin), scratch.gaps
    for place in range(listed):
        for part in range(0, width, LANES64):
            row = load(scratch.rows, at(scratch.listed, place) * width + part)
            store(gaps, place * width + part, row - load(origin, part))
    for line in range(0, d + 1, TILE):
        for part in range(0, line + TILE, LANES64):
            a = b = c = e = splat(0.0)
            for place in range(listed):
                weighted = load(gaps, place * width + part) * splat(at(scratch.weights, place))
                first = place * width + line
                a, b = fma(splat(at(gaps, first)), weighted, a), fma(splat(at(gaps, first + 1)), weighted, b)
                c, e = (
                    fma(splat(at(gaps, first + 2)), weighted, c),
                    fma(splat(at(gaps, first + 3)), weighted, e),
                )
            _add(sums, line * width + part, a)
            _add(sums, (line + 1) * width + part, b)
            _add(sums, (line + 2) * width + part, c)
            _add(sums, (line + 3) * width + part, e)


@inline
def _add(sums: np.ndarray, place: int, values: Any) -> None:
    store(sums, place, load(sums, place) + values)
