"""The components that links of up to some length make of a `BoxTree`'s rows, without listing the links.

Rows are first joined within each leaf, then within each node above the leaves, and so on up to the root. A
node is *solid* once all its rows are known to be connected. Two solid nodes of one component have nothing
more to tell, so a radius that holds most of the rows costs no more than a small one.

Rows are numbered by their places in the tree. Threads share one union-find forest, in which a root is only
ever hung under a lower one, by an atomic exchange. The length comes as a *reach*, as in `tree_sums`.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpuclust_cpu.compiling import inline, lean_kernel
from gpuclust_cpu.sequential.boxsearch import Question, add_term, bounds_of_children, places_within, scan
from gpuclust_cpu.sequential.boxtree import FAN, LEAF, MARKS, BoxTree, read_row
from gpuclust_cpu.simd import at, emit_address, lanes_at_most, load, lowest_lane, maximum, put, splat

#: In `Links.solid`: a node that is not known to be solid, and one under which no row takes part.
_OPEN, _VOID = -1, -2


class Links(NamedTuple):
    #: By leaf: a bit for each of its rows that takes part.
    present: np.ndarray
    #: By place.
    parents: np.ndarray
    #: By node of the complete tree: the place of a row under it if it is solid, or else _OPEN or _VOID.
    solid: np.ndarray

    @classmethod
    def of(cls, tree: BoxTree, among: np.ndarray) -> "Links":
        """For the rows that are marked in `among`."""
        marks = np.zeros(len(tree.leaves) * LEAF, bool)
        marks[: len(tree.members)] = among[tree.members]
        present = np.packbits(marks, bitorder="little").view(f"<u{LEAF // 8}").astype(np.int64)
        n_inner = len(tree.low)
        solid = np.full(n_inner * FAN + 1, _OPEN)
        solid[n_inner:] = _VOID
        solid[n_inner + np.flatnonzero(present)] = _OPEN
        return cls(present, np.arange(len(tree.members)), solid)


class Work(NamedTuple):
    """One thread's space."""

    totals: np.ndarray
    stack: np.ndarray
    record: np.ndarray


@lean_kernel
def link_inside_leaves(
    tree: BoxTree, question: Question, reach: float, links: Links, start: int, stop: int, work: Work
) -> None:
    """A breadth-first search in each leaf, with a bit for each row."""
    for leaf in range(start, stop):
        first = leaf * LEAF
        unseen = at(links.present, leaf)
        while unseen:
            leader = lowest_lane(unseen)
            frontier = 1 << leader
            unseen ^= frontier
            while frontier:
                place = lowest_lane(frontier)
                frontier &= frontier - 1
                put(links.parents, first + place, first + leader)
                if unseen:
                    read_row(tree, first + place, work.record)
                    scan(tree, leaf, question, work.record, work.totals)
                    found = places_within(work.totals, reach) & unseen
                    frontier |= found
                    unseen ^= found


@lean_kernel
def find_solid(tree: BoxTree, links: Links) -> None:
    """Bring `links.solid` up to date. No thread may be linking."""
    n_inner = len(tree.low)
    for node in range(len(tree.firsts) - 1, -1, -1):
        if links.solid[node] != _OPEN:
            continue
        if node >= n_inner:
            first, rows = (node - n_inner) * LEAF, links.present[node - n_inner]
            leader = first + lowest_lane(rows)
            while rows and _joined(links.parents, first + lowest_lane(rows), leader):
                rows &= rows - 1
            links.solid[node] = _OPEN if rows else leader
            continue
        leader = _VOID
        for child in range(node * FAN + 1, node * FAN + FAN + 1):
            if leader == _VOID:
                leader = links.solid[child]
            elif not _is_with(links, child, leader):
                leader = _OPEN
        links.solid[node] = leader


@lean_kernel
def link_across(
    tree: BoxTree,
    question: Question,
    reach: float,
    links: Links,
    height: int,
    start: int,
    stop: int,
    work: Work,
) -> None:
    """Link some leaves with the later ones whose lowest common ancestor with them is so many levels up."""
    n_inner, stack = len(tree.low), work.stack
    for leaf in range(start, stop):
        own = branch = n_inner + leaf
        if at(links.solid, own) == _VOID:
            continue
        for _ in range(height - 1):
            branch = (branch - 1) // FAN
        wanted = -2 << (branch - 1) % FAN
        stack[0], waiting = (branch - 1) // FAN, 1
        while waiting:
            waiting -= 1
            node = at(stack, waiting)
            if _is_with(links, node, at(links.solid, own)):
                continue
            near = lanes_at_most(_gaps(tree, node, question, own), splat(reach)) & wanted
            wanted = -1
            if node * FAN + 1 >= n_inner:
                _link_rows(tree, question, reach, links, leaf, node, near, work)
                continue
            while near:
                put(stack, waiting, node * FAN + 1 + lowest_lane(near))
                waiting += 1
                near &= near - 1


@lean_kernel
def name_components(tree: BoxTree, links: Links, components: np.ndarray) -> None:
    """Give each row the place of its root."""
    for place, member in enumerate(tree.members):
        links.parents[place] = links.parents[links.parents[place]]  # A parent comes earlier, so it is done.
        components[member] = links.parents[place]


@inline
def _link_rows(
    tree: BoxTree, question: Question, reach: float, links: Links, leaf: int, node: int, near: int, work: Work
) -> None:
    """Link a leaf's rows with those of the leaves in the lanes `near` under a node."""
    n_inner = len(tree.low)
    own_is_solid = at(links.solid, n_inner + leaf) >= 0
    rows = at(links.present, leaf)
    while rows and near:
        place = leaf * LEAF + lowest_lane(rows)
        rows &= rows - 1
        read_row(tree, place, work.record)
        lanes = near & lanes_at_most(bounds_of_children(tree, node, question, work.record), splat(reach))
        while lanes:
            lane = lowest_lane(lanes)
            lanes &= lanes - 1
            child = node * FAN + 1 + lane
            if not _is_with(links, child, place):
                scan(tree, child - n_inner, question, work.record, work.totals)
                others = places_within(work.totals, reach) & at(links.present, child - n_inner)
                while others:
                    _unite(links.parents, place, (child - n_inner) * LEAF + lowest_lane(others))
                    others = 0 if at(links.solid, child) >= 0 else others & (others - 1)
            elif own_is_solid:
                near ^= 1 << lane


@inline
def _gaps(tree: BoxTree, node: int, question: Question, own: int) -> Any:
    """The least total between a record under the node `own` and one in each child of `node`."""
    columns = tree.low.shape[1]
    box, own_box = node * columns * FAN, (own - 1) // FAN * columns * FAN + (own - 1) % FAN
    totals = zero = splat(0.0)
    for feature in range(columns - MARKS):
        above = load(tree.low, box + feature * FAN) - splat(at(tree.high, own_box + feature * FAN))
        below = splat(at(tree.low, own_box + feature * FAN)) - load(tree.high, box + feature * FAN)
        totals = add_term(question.rule, totals, maximum(maximum(above, below), zero), zero, feature)
    return totals


@inline
def _is_with(links: Links, node: int, place: int) -> bool:
    """Whether all rows under a node are known to be connected with the row at a place, which may be _OPEN."""
    leader = at(links.solid, node)
    return leader == _VOID or (leader >= 0 and place >= 0 and _joined(links.parents, leader, place))


@inline
def _joined(parents: np.ndarray, a: int, b: int) -> bool:
    return _root(parents, a) == _root(parents, b)


@inline
def _root(parents: np.ndarray, place: int) -> int:
    """As `trees.root`, but each entry is read once and no root is written to, which is safe among threads."""
    parent = at(parents, place)
    above = at(parents, parent)
    while above != parent:
        put(parents, place, above)
        place, parent = parent, above
        above = at(parents, parent)
    return parent


@inline
def _unite(parents: np.ndarray, a: int, b: int) -> None:
    while True:
        a, b = _root(parents, a), _root(parents, b)
        if a == b or _hang(parents, max(a, b), min(a, b)):
            return


@intrinsic
def _hang(typer: Any, parents: Any, root: Any, parent: Any) -> Any:
    """Give a root a parent. False if another thread has done so first."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = emit_address(context, builder, signature, args)
        return builder.extract_value(builder.cmpxchg(address, args[1], args[2], "seq_cst"), 1)

    return types.boolean(parents, types.int64, types.int64), emit
