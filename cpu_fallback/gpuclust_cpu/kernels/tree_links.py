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
from gpuclust_cpu.sequential.boxtree import FAN, LEAF, MARKS, BoxTree
from gpuclust_cpu.simd import at, emit_address, lanes_at_most, load, lowest_lane, maximum, put, splat


class Links(NamedTuple):
    #: int64, by place.
    parents: np.ndarray
    #: int64, by node: the first place under it if it is solid, and otherwise -1.
    solid: np.ndarray

    @classmethod
    def of(cls, tree: BoxTree) -> "Links":
        return cls(np.empty(len(tree.members), np.int64), np.full(len(tree.firsts), -1))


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
        unseen = (1 << min(LEAF, len(tree.members) - first)) - 1
        while unseen:
            leader = lowest_lane(unseen)
            frontier = 1 << leader
            unseen ^= frontier
            while frontier:
                place = lowest_lane(frontier)
                frontier &= frontier - 1
                put(links.parents, first + place, first + leader)
                if unseen:
                    _read(tree, first + place, work.record)
                    scan(tree, leaf, question, work.record, work.totals)
                    found = places_within(work.totals, reach) & unseen
                    frontier |= found
                    unseen ^= found


@lean_kernel
def find_solid(tree: BoxTree, links: Links) -> None:
    """Bring `links.solid` up to date. No thread may be linking."""
    n_inner, n = len(tree.low), len(tree.members)
    for node in range(len(links.solid) - 1, -1, -1):
        if links.solid[node] >= 0:
            continue
        if node >= n_inner:
            first = (node - n_inner) * LEAF
            place, end = first + 1, min(first + LEAF, n)
            while place < end and _joined(links.parents, place, first):
                place += 1
            links.solid[node] = first if place == end else -1
        elif not _is_empty(tree, node):
            first = links.solid[node * FAN + 1]
            for child in range(node * FAN + 2, node * FAN + FAN + 1):
                if first >= 0 and not _is_empty(tree, child) and not _is_with(links, child, first):
                    first = -1
            links.solid[node] = first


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
    for place in range(leaf * LEAF, min((leaf + 1) * LEAF, len(tree.members))):
        if not near:
            return
        _read(tree, place, work.record)
        lanes = near & lanes_at_most(bounds_of_children(tree, node, question, work.record), splat(reach))
        while lanes:
            lane = lowest_lane(lanes)
            lanes &= lanes - 1
            child = node * FAN + 1 + lane
            if not _is_with(links, child, place):
                scan(tree, child - n_inner, question, work.record, work.totals)
                others = places_within(work.totals, reach)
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
def _read(tree: BoxTree, place: int, record: np.ndarray) -> None:
    first = place // LEAF * len(record) * LEAF + place % LEAF
    for feature in range(len(record) - MARKS):
        put(record, feature, at(tree.leaves, first + feature * LEAF))


@inline
def _is_empty(tree: BoxTree, node: int) -> bool:
    return node >= len(tree.firsts) or at(tree.firsts, node) == len(tree.places)


@inline
def _is_with(links: Links, node: int, place: int) -> bool:
    """Whether all rows under a node are known to be connected with the row at a place, if that is not -1."""
    first = at(links.solid, node)
    return first >= 0 and place >= 0 and _joined(links.parents, first, place)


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
