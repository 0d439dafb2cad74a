"""The CPU's kernels for rounds of merges. The portable backend defines what they compute."""

import numpy as np

from gpuclust_cpu.compiling import inline, kernel
from gpuclust_cpu.sequential.triangle import AHEAD, combine, entry, row_base
from gpuclust_cpu.simd import (
    LANES64,
    at,
    least,
    load,
    load64,
    minimum,
    prefetch,
    put,
    splat,
    store,
    where_less,
)


@kernel
def closest_in_rows(
    triangle: np.ndarray,
    m: int,
    softness: np.ndarray,
    groups: np.ndarray,
    start: int,
    stop: int,
    found: np.ndarray,
    costs: np.ndarray,
) -> None:
    """Let each entry of these rows improve the best of its row and of its column, in one pass.

    Rows come in ascending order, so a strict comparison keeps the lowest index. All arrays are float64,
    and those of the clusters are padded by a vector, with a softness of NaN.
    """
    never, lanes = splat(np.inf), load(np.arange(float(LANES64)), 0)
    for row in range(start, stop):
        base, own, group = row_base(row, m), splat(softness[row]), splat(groups[row])
        best, where, column = never, never, row + 1
        while column < m:
            prefetch(triangle, base + column + 256)
            cost = load64(triangle, base + column, m - column) / (own + load(softness, column))
            cost = where_less(splat(0.0), abs(load(groups, column) - group), cost, never)
            before = load(costs, column)
            store(found, column, where_less(cost, before, splat(float(row)), load(found, column)))
            store(costs, column, minimum(cost, before))
            best, where = minimum(cost, best), where_less(cost, best, splat(float(column)), where)
            column = (column + LANES64) & -LANES64  # Aligned from here on; an entry seen twice does no harm.
        lowest = least(best)
        if lowest < costs[row]:
            found[row], costs[row] = least(where_less(splat(lowest), best, never, where + lanes)), lowest


@kernel
def merged_rows(
    triangle: np.ndarray,
    m: int,
    unions: tuple[np.ndarray, ...],
    merged: np.ndarray,
    greatest: bool,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Write rows `start` to `stop` of the new triangle to `out`. `merged` lists the unions of two."""
    first, second, shares, shifts = unions
    k = len(first)
    base, other = -start - 1, np.empty(k)
    for a in range(start, stop):
        _across(triangle, m, first[a], unions, a + 1, merged, greatest, out, base)
        if first[a] != second[a]:
            _across(triangle, m, second[a], unions, a + 1, merged, greatest, other, 0)
            share, shift = shares[a], shifts[a]
            for b in range(a + 1, k):
                put(out, base + b, combine(at(out, base + b), at(other, b), share, shift, greatest))
        base += k - a - 2


@inline
def _across(
    triangle: np.ndarray,
    m: int,
    row: int,
    unions: tuple[np.ndarray, ...],
    start: int,
    merged: np.ndarray,
    greatest: bool,
    out: np.ndarray,
    base: int,
) -> None:
    """Write the distance from an old cluster to each new cluster b, from `start` on, to `out[base + b]`."""
    first, second, shares, shifts = unions
    k, turn, source = len(first), start, row_base(row, m)
    while turn < k and at(first, turn) < row:  # Down the column, and then along the row.
        prefetch(triangle, row_base(at(first, min(turn + AHEAD, k - 1)), m) + row)
        put(out, base + turn, at(triangle, row_base(at(first, turn), m) + row))
        turn += 1
    for b in range(turn, k):
        put(out, base + b, at(triangle, source + at(first, b)))
    for place in range(len(merged) - 1, -1, -1):
        b = at(merged, place)
        if b < start:
            break
        y = at(triangle, entry(row, at(second, b), m))
        put(out, base + b, combine(at(out, base + b), y, at(shares, b), at(shifts, b), greatest))
