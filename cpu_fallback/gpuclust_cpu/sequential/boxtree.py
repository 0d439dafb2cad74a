"""The one k-d tree. It is kept between searches, and can follow merges. `boxsearch` walks it.

A *record* is a row, then the softness and spread of its `Cost`, then its group. Records are sorted as in a
k-d tree and stored transposed, in leaves of four vectors. Above the leaves is a complete tree with one child
to a lane, so that one pass over the features bounds all the children of a node.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu import threads
from gpuclust_cpu.compiling import inline, kernel, lean_kernel
from gpuclust_cpu.simd import LANES64, aligned, at, greatest, least, load, maximum, minimum, put, splat

FAN = LANES64
LEAF = 4 * LANES64
#: The columns of a record that follow the row, counted from its end.
SOFTNESS, SPREAD, GROUP = -3, -2, -1
MARKS = 3
#: Cells of so many records stay in a core's cache, and are each sorted to the end in one go.
_CACHED_CELL = LEAF << 8
#: What reading a value from anywhere in memory costs, in the operations of `threads.grain_for`.
GATHER_COST = 30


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
    #: The lowest member under each node, by which a search passes over the losers of a tie.
    firsts: np.ndarray


def records_of(
    rows: np.ndarray,
    softness: np.ndarray | float = 0.5,
    spreads: np.ndarray | float = 0.0,
    groups: np.ndarray | float | None = None,
) -> np.ndarray:
    """The records of some rows. By default each is in a group of its own."""
    records = np.empty((len(rows), rows.shape[1] + MARKS))
    records[:, :-MARKS] = rows
    records[:, SOFTNESS] = softness
    records[:, SPREAD] = spreads
    records[:, GROUP] = np.arange(len(rows)) if groups is None else groups
    return records


def build(records: np.ndarray, members: np.ndarray) -> BoxTree:
    """A tree of the records that `members` names."""
    return _build(records, members, records.shape[1] - MARKS)


def of_rows(rows: np.ndarray) -> BoxTree:
    """A tree of all these float64 rows. A question that needs their other columns must `mark` them first."""
    return _build(rows, np.arange(len(rows)), rows.shape[1])


def _build(records: np.ndarray, members: np.ndarray, n_features: int) -> BoxTree:
    members = _sorted(records, members, n_features)
    columns = n_features + MARKS
    n_leaves = -(-len(members) // LEAF)
    n_inner = 1
    while n_inner * (FAN - 1) + 1 < n_leaves:
        n_inner = n_inner * FAN + 1
    low, high = aligned((2, n_inner, columns, FAN), np.float64)
    low[:] = np.inf
    high[:] = -np.inf
    leaves = aligned((n_leaves, columns, LEAF), np.float64)
    leaves[-1] = np.nan
    firsts = np.full(n_inner + n_leaves, len(records))
    tree = BoxTree(leaves, low, high, members, np.empty(len(records), np.int64), firsts)
    _note_members(tree)
    _write_columns(tree, records, 0)
    return tree


@kernel
def records_at(tree: BoxTree, places: np.ndarray) -> np.ndarray:
    """Copies of the records at some places in the leaves."""
    records = np.empty((len(places), tree.leaves.shape[1]))
    for line, place in enumerate(places):
        for column in range(records.shape[1]):
            records[line, column] = tree.leaves[place // LEAF, column, place % LEAF]
    return records


@inline
def read_row(tree: BoxTree, place: int, record: np.ndarray) -> None:
    """Copy the row at a place in the leaves to the start of a record."""
    first = place // LEAF * len(record) * LEAF + place % LEAF
    for feature in range(len(record) - MARKS):
        put(record, feature, at(tree.leaves, first + feature * LEAF))


def mark(tree: BoxTree, column: int, values: np.ndarray) -> None:
    """Give every record a new SOFTNESS, SPREAD or GROUP."""
    _write_columns(tree, values.reshape(-1, 1), tree.leaves.shape[1] + column)


@inline
def refresh(tree: BoxTree, records: np.ndarray, member: int) -> None:
    """Follow a change to a record. One that is all NaN has left."""
    place = tree.places[member]
    for column in range(records.shape[1]):
        tree.leaves[place // LEAF, column, place % LEAF] = records[member, column]
    node = len(tree.low) + place // LEAF
    while node:
        for column in range(records.shape[1]):
            _fit(tree, node, column)
        node = (node - 1) // FAN


def _write_columns(tree: BoxTree, values: np.ndarray, first: int) -> None:
    """Copy the members' values into the leaves, from column `first` on, and fit every box to them."""
    grain = threads.grain_for(len(tree.leaves), GATHER_COST * LEAF * values.shape[1])
    threads.run(
        lambda _, start, stop: _fill_leaves(tree, values, first, start, stop), len(tree.leaves), grain
    )
    _fit_inner_nodes(tree, first, first + values.shape[1])


@lean_kernel
def _fill_leaves(tree: BoxTree, values: np.ndarray, first: int, start: int, stop: int) -> None:
    width, columns = values.shape[1], tree.leaves.shape[1]
    for leaf in range(start, stop):
        for place in range(min(LEAF, len(tree.members) - leaf * LEAF)):
            member = at(tree.members, leaf * LEAF + place)
            for column in range(width):
                put(
                    tree.leaves,
                    (leaf * columns + first + column) * LEAF + place,
                    at(values, member * width + column),
                )
        for column in range(first, first + width):
            _fit(tree, len(tree.low) + leaf, column)


@lean_kernel
def _fit_inner_nodes(tree: BoxTree, first: int, stop: int) -> None:
    for node in range(len(tree.low) - 1, 0, -1):
        for column in range(first, stop):
            _fit(tree, node, column)


@lean_kernel
def _note_members(tree: BoxTree) -> None:
    for place, member in enumerate(tree.members):
        tree.places[member] = place
        node = len(tree.low) + place // LEAF
        tree.firsts[node] = min(tree.firsts[node], member)
    for node in range(len(tree.firsts) - 1, 0, -1):
        parent = (node - 1) // FAN
        tree.firsts[parent] = min(tree.firsts[parent], tree.firsts[node])


@inline
def _fit(tree: BoxTree, node: int, column: int) -> None:
    """Write a node's range of one column into its parent."""
    n_inner, columns = len(tree.low), tree.low.shape[1]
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


def _sorted(records: np.ndarray, members: np.ndarray, n_features: int) -> np.ndarray:
    """The members, ordered so that every aligned run of LEAF × 2^k is a cell of a k-d tree."""
    members = members.copy()
    cell = LEAF
    while cell < len(members):
        cell *= 2
    while cell > LEAF:
        final = cell // 2 if cell > _CACHED_CELL else LEAF

        def split(_worker: int, start: int, stop: int, cell: int = cell, final: int = final) -> None:
            _halve(records, n_features, members[start:stop], cell, final)

        threads.run(split, len(members), cell)
        cell = final
    return members


@kernel
def _halve(records: np.ndarray, n_features: int, members: np.ndarray, cell: int, final: int) -> None:
    """Cut one cell across its widest feature, and its halves likewise, down to cells of `final` records."""
    keys = np.empty(len(members))
    while cell > final:
        for start in range(0, len(members) - cell // 2, cell):
            stop = min(start + cell, len(members))
            feature = _widest(records, n_features, members, start, stop)
            for place in range(start, stop):
                put(keys, place, at(records, at(members, place) * records.shape[1] + feature))
            _select(keys, members, start, stop, start + cell // 2)
        cell //= 2


@inline
def _widest(records: np.ndarray, n_features: int, members: np.ndarray, start: int, stop: int) -> int:
    """The feature that varies most in a sample of the cell."""
    widest, width = 0, 0.0
    step = max((stop - start) // LEAF, 4)
    for feature in range(n_features):
        varies = 0.0
        for place in range(start, stop - step, step):
            varies += abs(records[members[place], feature] - records[members[place + step], feature])
        if varies > width:
            widest, width = feature, varies
    return widest


@inline
def _select(keys: np.ndarray, members: np.ndarray, start: int, stop: int, rank: int) -> None:
    """Quickselect: move the lesser keys before `rank`, and the greater from there on."""
    seed = rank
    while start < rank < stop:
        seed = (seed * 48271 + 11) % 2147483647  # Scattered pivots, since rows often come sorted.
        size = stop - start
        a = at(keys, start + seed % size)
        b = at(keys, start + (seed + size // 3) % size)
        c = at(keys, start + (seed + 2 * size // 3) % size)
        pivot = max(min(a, b), min(max(a, b), c))
        cut = _partition(keys, members, start, stop, pivot, False)
        if cut == start:  # The pivot is the least key. Take its copies off, or equal keys would never end.
            start = _partition(keys, members, start, stop, pivot, True)
        elif cut <= rank:
            start = cut
        else:
            stop = cut


@inline
def _partition(
    keys: np.ndarray, members: np.ndarray, start: int, stop: int, pivot: float, equal: bool
) -> int:
    """Move the keys below the pivot, and perhaps the equal ones, to the front. Returns where they end.

    Every key is swapped, wanted or not: a branch on it would be mispredicted half the time.
    """
    front = start
    for place in range(start, stop):
        key, member = at(keys, place), at(members, place)
        put(keys, place, at(keys, front))
        put(members, place, at(members, front))
        put(keys, front, key)
        put(members, front, member)
        front += key <= pivot if equal else key < pivot
    return front
