"""DIANA's splits, on a condensed matrix.

The book adds up all distances in a cluster, and finds its diameter, before each split: cubic time when
rows leave one by one. Here the sums are handed down to the parts. And since no split depends on a diameter,
each records only the greatest distance between its parts, so that every pair is looked at once.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import helper, inline, kernel
from gpuclust_cpu.sequential.triangle import AHEAD, entry, row_base
from gpuclust_cpu.simd import at, prefetch, put

#: A sum that subtraction has brought below this share of its first value is added up again.
WORN = 1 / 16
#: The distances that one call reads, so that Ctrl-C gets through.
EFFORT = 50_000_000


class Parts(NamedTuple):
    """The clusters so far. Each is an ascending run of `order`."""

    order: np.ndarray
    #: Where the run that starts here ends.
    ends: np.ndarray
    #: Per row, its summed distance to its cluster, and what that was when it was last added up.
    sums: np.ndarray
    fresh: np.ndarray

    @classmethod
    def of(cls, n: int) -> "Parts":
        return cls(np.arange(n), np.full(n, n), np.zeros(n), np.zeros(n))


@kernel
def add_rows(triangle: np.ndarray, parts: Parts, start: int, stop: int) -> None:
    """Add these rows of the triangle to the sums of the undivided cluster."""
    sums = parts.sums
    n = len(parts.sums)
    for row in range(start, stop):
        base = row_base(row, n)
        total = sums[row]
        for column in range(row + 1, n):
            total += at(triangle, base + column)
            put(sums, column, at(sums, column) + at(triangle, base + column))
        sums[row] = total


@kernel
def split_runs(triangle: np.ndarray, parts: Parts, step: int, pairs: np.ndarray, widths: np.ndarray) -> int:
    """Make splits from number `step` on, until about `EFFORT` is spent. Returns the next number.

    A split records the first rows of its parts, the lower first, and the greatest distance between them.
    """
    start = spent = 0
    while step < len(pairs) and spent < EFFORT:
        while parts.ends[start] == start + 1:
            start += 1
        pairs[step, 0], stop = parts.order[start], parts.ends[start]
        middle = _split(triangle, parts, start, stop)
        splinter = parts.order[start:middle]
        rest = parts.order[middle:stop]
        n = len(parts.order)
        pairs[step, 1] = max(splinter[0], rest[0])
        widths[step] = max(_widest(triangle, n, splinter, rest), _widest(triangle, n, rest, splinter))
        step += 1
        spent += (stop - start) * (middle - start)
    return step


@helper
def _split(triangle: np.ndarray, parts: Parts, start: int, stop: int) -> int:
    """Split a run into its splinter group and then the rest, and return where the rest starts."""
    n = len(parts.order)
    members = parts.order[start:stop].copy()
    moved = np.zeros(len(members), np.bool_)
    near = np.zeros(len(members))
    middle = start + _splinter(triangle, members, parts.sums, moved, near)
    front, back = start, middle
    for place, row in enumerate(members):
        if moved[place]:
            parts.order[front] = row
            front += 1
            parts.sums[row] = parts.fresh[row] = near[place]
        else:
            parts.order[back] = row
            back += 1
            parts.fresh[row] = max(parts.fresh[row], parts.sums[row])
            parts.sums[row] -= near[place]
    parts.ends[start], parts.ends[middle] = middle, stop
    rest = parts.order[middle:stop]
    for row in rest:
        if parts.sums[row] < WORN * parts.fresh[row]:
            total = 0.0
            for other in rest:
                total += at(triangle, entry(row, other, n)) if other != row else 0.0
            parts.sums[row] = parts.fresh[row] = total
    return middle


@inline
def _splinter(
    triangle: np.ndarray, members: np.ndarray, sums: np.ndarray, moved: np.ndarray, near: np.ndarray
) -> int:
    """Mark and count the splinter group. `near` gets each member's summed distance to it."""
    n, m = len(sums), len(members)
    chosen = count = 0
    for place in range(m):
        if sums[members[place]] > sums[members[chosen]]:
            chosen = place
    while chosen >= 0:
        row = members[chosen]
        moved[chosen] = True
        count += 1
        chosen, best = -1, 0.0
        for place in range(m):
            other = at(members, place)
            if other < row:
                prefetch(triangle, row_base(at(members, min(place + AHEAD, m - 1)), n) + row)
            if other != row:
                put(near, place, at(near, place) + at(triangle, entry(row, other, n)))
            # The mean distance to the rest less that to the splinter, times both counts: exact for integers.
            gain = (at(sums, other) - at(near, place)) * count - at(near, place) * (m - count - 1)
            if gain > best and not moved[place] and count < m - 1:
                chosen, best = place, gain
    return count


@inline
def _widest(triangle: np.ndarray, n: int, rows: np.ndarray, columns: np.ndarray) -> float:
    """The greatest distance from one of `rows` to a later one of `columns`."""
    widest, first = 0.0, 0
    for row in rows:
        while first < len(columns) and columns[first] < row:
            first += 1
        for place in range(first, len(columns)):
            widest = max(widest, at(triangle, row_base(row, n) + at(columns, place)))
    return widest
