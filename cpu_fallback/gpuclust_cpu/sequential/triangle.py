"""Clusters known by their distances, in SciPy's condensed order, and merged one pair at a time."""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline
from gpuclust_cpu.simd import at, prefetch, put

#: A column's entries lie on a cache line each, so each is asked for this many steps early.
AHEAD = 24


class Rule(NamedTuple):
    """How a linkage finds the distances of a union from those of its two parts."""

    #: The greater of the two, and not a mean.
    greatest: bool = False
    #: The parts count alike, whatever their sizes.
    halves: bool = False
    #: The distances are squares.
    squared: bool = False
    #: They are between the clusters' centres, and not between their rows.
    centered: bool = False
    #: A merge costs its distance times 2 / (1/n + 1/m), for sizes n and m.
    ward: bool = False


class Triangle(NamedTuple):
    """A union takes the number of its lower part."""

    values: np.ndarray
    sizes: np.ndarray
    softness: np.ndarray
    #: The clusters that are left, in order; `left[0]` counts them.
    live: np.ndarray
    left: np.ndarray
    rule: Rule


@inline
def row_base(row: int, m: int) -> int:
    """What to add to a later column, for its place in this row: `backend.condensed`, for kernels."""
    return (row * (2 * m - 3 - row) >> 1) - 1


@inline
def entry(i: int, j: int, m: int) -> int:
    return row_base(min(i, j), m) + max(i, j)


@inline
def combine(x: float, y: float, share: float, shift: float, greatest: bool) -> float:
    """Lance and Williams's update, in a form that leaves equal distances equal."""
    return max(x, y) if greatest else (x + (y - x) * share) - shift


@inline
def rank(state: Any, i: int, j: int) -> int:
    """A linkage's rule for ties: by the lower cluster, then by the higher."""
    return min(i, j) << 32 | max(i, j)


@inline
def nearest(state: Triangle, i: int) -> tuple[int, float]:
    values = state.values
    softness = state.softness
    live = state.live
    m = len(state.sizes)
    own = softness[i]
    found, lowest = -1, np.inf
    for place in range(state.left[0]):
        other = at(live, place)
        if other < i:
            prefetch(values, row_base(at(live, min(place + AHEAD, m - 1)), m) + i)
        if other != i:
            cost = at(values, entry(i, other, m)) / (own + at(softness, other))
            if cost < lowest:
                found, lowest = other, cost
    return found, lowest


@inline
def join(state: Triangle, i: int, j: int) -> float:
    values, sizes, softness, live, left, rule = state
    m = len(sizes)
    between = values[entry(i, j, m)]
    share = 0.5 if rule.halves else sizes[j] / (sizes[i] + sizes[j])
    shift = share * (1 - share) * between if rule.centered else 0.0
    kept = 0
    for place in range(left[0]):
        other = at(live, place)
        if other < j:
            early = row_base(at(live, min(place + AHEAD, m - 1)), m)
            prefetch(values, early + j)
            prefetch(values, early + (i if other < i else j))
        if other != i and other != j:
            x, y = at(values, entry(i, other, m)), at(values, entry(j, other, m))
            put(values, entry(i, other, m), combine(x, y, share, shift, rule.greatest))
        put(live, kept, other)
        kept += other != j
    cost = between / (softness[i] + softness[j])
    left[0] = kept
    sizes[i] += sizes[j]
    softness[i] = 0.5 / sizes[i] if rule.ward else 0.5
    return cost
