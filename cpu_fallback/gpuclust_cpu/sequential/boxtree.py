"""An index that finds the cheapest cluster to merge with, and that follows merges.

A cluster is a *record*: its mean, then its softness, spread and group. Merging two costs
(squared distance of the means) / (sum of the softnesses) + (sum of the spreads).

Records are sorted as in a k-d tree and stored transposed in leaves of four vectors. Above them is a
complete tree with one child per lane, so one pass over the features bounds all children of a node. A
bound is the cost's own formula on the ends of a box. Rounding is monotone, so it needs no slack, and the
answer is that of a full scan, bit for bit. Where boxes prune nothing, they add a tenth to that scan.
"""

import sys
from typing import Any, NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, kernel
from gpuclust_cpu.simd import (
    LANES64,
    aligned,
    at,
    greatest,
    least,
    load,
    maximum,
    minimum,
    put,
    splat,
    store,
    where_less,
)

FAN = LANES64
LEAF = 4 * LANES64
#: The columns of a record that follow the mean, counted from its end.
SOFTNESS, SPREAD, GROUP = -3, -2, -1
#: Where a search starts: above every cost, and below the infinity that marks what does not count.
NO_COST = sys.float_info.max


class BoxTree(NamedTuple):
    """Node k has the children FAN × k + 1 to FAN × k + FAN. The leaves are numbered after the inner nodes."""

    #: (leaves, columns, LEAF). An empty place is NaN, which fails every comparison.
    leaves: np.ndarray
    #: (inner nodes, columns, FAN): the range of each column in each child.
    low: np.ndarray
    high: np.ndarray
    #: The record at each place in the leaves, and the place of each record.
    members: np.ndarray
    places: np.ndarray


def records_of(means: np.ndarray, softness: np.ndarray, spreads: np.ndarray) -> np.ndarray:
    """The records of clusters that are each in a group of their own."""
    return np.ascontiguousarray(np.column_stack([means, softness, spreads, np.arange(len(means))]))


def build(records: np.ndarray, members: np.ndarray) -> BoxTree:
    """A tree of the records that `members` names."""
    members, columns = members.copy(), records.shape[1]
    _sort(records, members)
    n_leaves, n_inner = -(-len(members) // LEAF), 1
    while n_inner * (FAN - 1) + 1 < n_leaves:
        n_inner = n_inner * FAN + 1
    low, high = aligned((2, n_inner, columns, FAN), np.float64)
    leaves = aligned((n_leaves, columns, LEAF), np.float64)
    low[:], high[:], leaves[-1] = np.inf, -np.inf, np.nan
    tree = BoxTree(leaves, low, high, members, np.empty(len(records), np.int64))
    fill(tree, records)
    return tree


def scratch() -> np.ndarray:
    """Work space for `search`: a leaf's costs, then a stack of (node, bound) for a tree of any depth."""
    return aligned(LEAF + 2 * 32 * FAN, np.float64)


@kernel
def fill(tree: BoxTree, records: np.ndarray) -> None:
    """Copy the members' records into the leaves, and fit every box."""
    for place, member in enumerate(tree.members):
        tree.places[member] = place
        for column in range(records.shape[1]):
            tree.leaves[place // LEAF, column, place % LEAF] = records[member, column]
    for node in range(len(tree.low) + len(tree.leaves) - 1, 0, -1):
        _fit(tree, node)


@inline
def refresh(tree: BoxTree, records: np.ndarray, member: int) -> None:
    """Follow a change to a record. One that is all NaN has left."""
    place = tree.places[member]
    for column in range(records.shape[1]):
        tree.leaves[place // LEAF, column, place % LEAF] = records[member, column]
    node = len(tree.low) + place // LEAF
    while node:
        _fit(tree, node)
        node = (node - 1) // FAN


@inline
def search(
    tree: BoxTree, root: int, records: np.ndarray, query: int, found: int, cost: float, work: np.ndarray
) -> tuple[int, float]:
    """Improve on `found` and its cost with the records under `root` that are not of the query's group."""
    columns, n_inner = records.shape[1], len(tree.low)
    put(work, LEAF, root)
    put(work, LEAF + 1, 0.0)
    top = LEAF + 2
    while top > LEAF:
        top -= 2
        node = int(at(work, top))
        if at(work, top + 1) > cost:
            continue
        if node < n_inner:
            top = _push(work, top, node, _bounds(tree, node, records, query * columns), cost)
            continue
        lowest = _scan(tree, node - n_inner, records, query * columns, work)
        if lowest <= cost:
            for place in range(LEAF):
                if at(work, place) == lowest:
                    member = at(tree.members, (node - n_inner) * LEAF + place)
                    if lowest < cost or member < found:
                        found, cost = member, lowest
    return found, cost


@inline
def _push(work: np.ndarray, top: int, node: int, bounds: Any, cost: float) -> int:
    """Stack the children that could match `cost`, the nearest last. Returns the new top."""
    store(work, 0, bounds)
    lowest, nearest = least(bounds), 0
    for child in range(FAN):
        if at(work, child) == lowest:
            nearest = child
    for step in range(FAN):
        child = (nearest + 1 + step) % FAN
        put(work, top, node * FAN + 1 + child)
        put(work, top + 1, at(work, child))
        top += 2 * (at(work, child) <= cost)
    return top


@inline
def _bounds(tree: BoxTree, node: int, records: np.ndarray, own: int) -> Any:
    """The least that a record in each child can cost; infinity if none counts."""
    d = records.shape[1] - 3
    box, zero, never = node * (d + 3) * FAN, splat(0.0), splat(np.inf)
    squares = zero
    for feature in range(d):
        value = splat(at(records, own + feature))
        gap = maximum(minimum(value, load(tree.high, box)), load(tree.low, box)) - value
        squares += gap * gap
        box += FAN
    bounds = squares / (splat(at(records, own + d)) + load(tree.high, box))
    bounds += splat(at(records, own + d + 1)) + load(tree.low, box + FAN)
    group = splat(at(records, own + d + 2))
    mixed = abs(load(tree.low, box + 2 * FAN) - group) + abs(load(tree.high, box + 2 * FAN) - group)
    return where_less(zero, mixed, minimum(bounds, never), never)


@inline
def _scan(tree: BoxTree, leaf: int, records: np.ndarray, own: int, costs: np.ndarray) -> float:
    """Write the costs of a leaf's records, and return the least."""
    d, leaves = records.shape[1] - 3, tree.leaves
    place = leaf * (d + 3) * LEAF
    a = b = c = e = splat(0.0)
    for feature in range(d):
        value = splat(at(records, own + feature))
        a += _square(load(leaves, place) - value)
        b += _square(load(leaves, place + FAN) - value)
        c += _square(load(leaves, place + 2 * FAN) - value)
        e += _square(load(leaves, place + 3 * FAN) - value)
        place += LEAF
    softness, spread = splat(at(records, own + d)), splat(at(records, own + d + 1))
    group, never = splat(at(records, own + d + 2)), splat(np.inf)
    lowest, part = never, 0
    for squares in (a, b, c, e):
        cost = squares / (softness + load(leaves, place + part)) + (
            spread + load(leaves, place + LEAF + part)
        )
        cost = where_less(splat(0.0), abs(load(leaves, place + 2 * LEAF + part) - group), cost, never)
        store(costs, part, cost)
        lowest, part = minimum(cost, lowest), part + FAN
    return least(lowest)


@inline
def _square(x: Any) -> Any:
    return x * x


@inline
def _fit(tree: BoxTree, node: int) -> None:
    """Write a node's box into its parent."""
    n_inner, columns = len(tree.low), tree.low.shape[1]
    for column in range(columns):
        if node < n_inner:
            low = load(tree.low, (node * columns + column) * FAN)
            high = load(tree.high, (node * columns + column) * FAN)
        else:
            low, high = splat(np.inf), splat(-np.inf)
            for part in range(0, LEAF, FAN):
                values = load(tree.leaves, ((node - n_inner) * columns + column) * LEAF + part)
                low, high = minimum(values, low), maximum(values, high)
        place = ((node - 1) // FAN * columns + column) * FAN + (node - 1) % FAN
        put(tree.low, place, least(low))
        put(tree.high, place, greatest(high))


@kernel
def _sort(records: np.ndarray, members: np.ndarray) -> None:
    """Order the members so that every aligned run of LEAF × 2^k is a cell of a k-d tree."""
    keys = np.empty(len(members))
    span = LEAF
    while 2 * span < len(members):
        span *= 2
    while span >= LEAF:
        for start in range(0, len(members) - span, 2 * span):
            stop = min(start + 2 * span, len(members))
            feature = _widest(records, members, start, stop)
            for place in range(start, stop):
                keys[place] = records[members[place], feature]
            _select(keys, members, start, stop - 1, start + span)
        span //= 2


@inline
def _widest(records: np.ndarray, members: np.ndarray, start: int, stop: int) -> int:
    """The feature that varies most in a sample of the cell."""
    widest, width, step = 0, 0.0, (stop - start) // LEAF
    for feature in range(records.shape[1] - 3):
        varies = 0.0
        for place in range(start, stop - step, step):
            varies += _square(records[members[place], feature] - records[members[place + step], feature])
        if varies > width:
            widest, width = feature, varies
    return widest


@inline
def _select(keys: np.ndarray, members: np.ndarray, first: int, last: int, rank: int) -> None:
    """Hoare's selection: move the lesser keys before `rank`, and the greater from there on."""
    seed = rank
    while first < last:
        seed = (seed * 48271 + 11) % 2147483647  # Scattered pivots, since rows often come sorted.
        pivot, left, right = at(keys, first + seed % (last - first + 1)), first, last
        while left <= right:
            while at(keys, left) < pivot:
                left += 1
            while at(keys, right) > pivot:
                right -= 1
            if left <= right:
                keys[left], keys[right] = keys[right], keys[left]
                members[left], members[right] = members[right], members[left]
                left, right = left + 1, right - 1
        if rank <= right:
            last = right
        elif rank >= left:
            first = left
        else:
            return
