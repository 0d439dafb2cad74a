"""One query's walk through a `BoxTree`: depth first, and of a node's children the nearest first.

Boxes and rows are compared by their *totals*, which are distances before the root. A box's bound is the
total to its nearest point, by the same operations as a row's. Rounding is monotone, so no row in the box has
less, and the answer is that of a full scan, bit for bit. Where boxes prune nothing, they add a tenth to it.
"""

import math
import sys
from typing import Any, NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline
from gpuclust_cpu.metric_tiles import ABSOLUTE, SQUARE, Rule, accumulate, finish
from gpuclust_cpu.sequential.boxtree import FAN, LEAF, MARKS, BoxTree
from gpuclust_cpu.sequential.heaps import before, replace_worst
from gpuclust_cpu.simd import (
    aligned,
    at,
    count_lanes,
    lanes_at_most,
    least,
    load,
    lowest_lane,
    maximum,
    minimum,
    put,
    splat,
    store,
    where_less,
)

#: Above every total, and below the infinity that marks what does not count.
_MOST = sys.float_info.max
#: Totals further apart than this share, or than the tiny amount, have different distances. Finishing rounds
#: twice, each time by 2⁻⁵³ unless it underflows.
_SLACK = 2.0**-48
_TINY = 1e-300
#: The work space holds a leaf's totals, its distances and their order, one candidate, and the bounds of the
#: children at each depth.
_DISTANCES, _RANKED, _CANDIDATE = LEAF, 2 * LEAF, 3 * LEAF
_FRAMES = _CANDIDATE + FAN
_DEEPEST = 32


class Question(NamedTuple):
    """How a query's record is compared with those of the tree."""

    #: Its term is SQUARE, ABSOLUTE or PEAK.
    rule: Rule
    #: Whether softness and spreads turn the distance into the cost of a merge.
    costed: bool
    #: Whether records of the query's own group are left out.
    grouped: bool


class Bar(NamedTuple):
    """The (distance, member) that a record has to come before."""

    distance: float
    member: float
    #: A greater total gives a greater distance.
    reach: float


def scratch() -> np.ndarray:
    """Work space for one walk at a time."""
    return aligned(_FRAMES + _DEEPEST * FAN, np.float64)


def stack() -> np.ndarray:
    """Room for the nodes that a walk in no particular order has yet to visit."""
    return np.empty(_DEEPEST * FAN, np.int64)


@inline
def cheapest_merge(tree: BoxTree, records: np.ndarray, query: int, work: np.ndarray) -> tuple[int, float]:
    """The member of another group that one of the tree's records merges with most cheaply, and the cost."""
    question = Question(_plain(SQUARE, work), True, True)
    best = work[_CANDIDATE : _CANDIDATE + 2]
    best[:] = np.inf
    improve(tree, 0, question, records[query], best, work)
    return int(best[1]) if best[1] < np.inf else -1, best[0]


@inline
def improve(
    tree: BoxTree, root: int, question: Question, query: np.ndarray, heap: np.ndarray, work: np.ndarray
) -> None:
    """Offer the records under `root` to a heap of the best (distance, member) pairs, the worst on top."""
    rule = question.rule
    bar = _bar(rule, at(heap, 0), at(heap, 1))
    node, depth = _start(root, work)
    while True:
        leaf, node, depth = _next_leaf(tree, question, query, bar, node, depth, work)
        if leaf < 0:
            return
        lowest = scan(tree, leaf, question, query, work)
        if _seed(tree, leaf, rule, heap, work):
            bar = _bar(rule, at(heap, 0), at(heap, 1))
            continue
        reach = bar.reach
        if len(heap) == 2:  # Only the leaf's best can win.
            reach = min(reach, least(lowest) * (1 + _SLACK) + _TINY)
        places = places_within(work, reach)
        while places:
            place = lowest_lane(places)
            places &= places - 1
            distance = _finish(rule, at(work, place))
            member = float(at(tree.members, leaf * LEAF + place))
            if before(distance, member, bar.distance, bar.member):
                replace_worst(heap, distance, member)
                bar = _bar(rule, at(heap, 0), at(heap, 1))


@inline
def _seed(tree: BoxTree, leaf: int, rule: Rule, heap: np.ndarray, work: np.ndarray) -> bool:
    """Fill an empty heap from a scanned leaf by counting each record's rank, which takes no branches.

    It gives up, and returns False, if two distances tie or a record does not count.
    """
    k = len(heap) // 2
    if not 2 < k <= LEAF or at(heap, 2 * k - 2) < np.inf or places_within(work, _MOST) != (1 << LEAF) - 1:
        return False
    for part in range(0, LEAF, FAN):
        store(work, _DISTANCES + part, finish(rule, load(work, part)))
    taken = 0
    for place in range(LEAF):
        distance, no_nearer = splat(at(work, _DISTANCES + place)), 0
        for part in range(0, LEAF, FAN):
            no_nearer += count_lanes(lanes_at_most(distance, load(work, _DISTANCES + part)))
        put(work, _RANKED + LEAF - no_nearer, float(place))
        taken |= 1 << LEAF - no_nearer
    if taken != (1 << LEAF) - 1:
        return False
    for rank in range(k):  # A short heap is kept in falling order.
        place = int(at(work, _RANKED + rank))
        put(heap, 2 * (k - 1 - rank), at(work, _DISTANCES + place))
        put(heap, 2 * (k - 1 - rank) + 1, float(at(tree.members, leaf * LEAF + place)))
    return True


@inline
def collect(
    tree: BoxTree,
    root: int,
    question: Question,
    query: np.ndarray,
    radius: float,
    found: tuple[np.ndarray, np.ndarray],
    count: int,
    work: np.ndarray,
) -> int:
    """Go on counting with the records under `root` that lie within the radius.

    While `found` has room, each such member and its distance are written to it.
    """
    members, distances = found
    bar = _bar(question.rule, radius, np.inf)
    node, depth = _start(root, work)
    while True:
        leaf, node, depth = _next_leaf(tree, question, query, bar, node, depth, work)
        if leaf < 0:
            return count
        scan(tree, leaf, question, query, work)
        places = places_within(work, bar.reach)
        while places:
            place = lowest_lane(places)
            places &= places - 1
            distance = _finish(question.rule, at(work, place))
            if distance <= radius:
                if count < len(members):
                    put(members, count, at(tree.members, leaf * LEAF + place))
                    put(distances, count, distance)
                count += 1


@inline
def home_leaf(tree: BoxTree, question: Question, query: np.ndarray, work: np.ndarray) -> int:
    """The leaf at which a query's walk begins."""
    node, depth = _start(0, work)
    return _next_leaf(tree, question, query, Bar(np.inf, np.inf, _MOST), node, depth, work)[0]


@inline
def _plain(term: Any, array: np.ndarray) -> Rule:
    """A rule without weights, divisor or root. Lean code cannot allocate, so it borrows an empty slice."""
    return Rule(term, array[:0], 0.0, 1.0, False)


@inline
def _bar(rule: Rule, distance: float, member: float) -> Bar:
    total = (distance * distance if rule.root else distance) * rule.divisor
    return Bar(distance, member, min(total * (1 + _SLACK) + _TINY, _MOST))


@inline
def _finish(rule: Rule, total: float) -> float:
    if rule.divisor != 1:
        total /= rule.divisor
    return math.sqrt(total) if rule.root else total


@inline
def _start(root: int, work: np.ndarray) -> tuple[int, int]:
    """Begin at the root's parent, with the root as the only child that is left to visit."""
    store(work, _FRAMES, splat(np.inf))
    put(work, _FRAMES + (root - 1) % FAN, 0.0)
    return (root - 1) // FAN, 0


@inline
def _next_leaf(
    tree: BoxTree, question: Question, query: np.ndarray, bar: Bar, node: int, depth: int, work: np.ndarray
) -> tuple[int, int, int]:
    """Walk on to a leaf that could pass the bar, or -1. Returns it, and the node and depth to go on from."""
    while depth >= 0:
        frame = _FRAMES + depth * FAN
        bounds = load(work, frame)
        if not lanes_at_most(bounds, splat(bar.reach)):
            node = (node - 1) // FAN
            depth -= 1
            continue
        bound = least(minimum(bounds, splat(np.inf)))
        child = _lowest_child(tree, node, lanes_at_most(bounds, splat(bound)))
        put(work, frame + (child - 1) % FAN, np.inf)
        if bound >= bar.reach * (1 - 4 * _SLACK) - 2 * _TINY:  # So near the bar that it may be a tie.
            first = float(at(tree.firsts, child))
            if not before(_finish(question.rule, bound), first, bar.distance, bar.member):
                continue
        if child >= len(tree.low):
            return child - len(tree.low), node, depth
        node = child
        depth += 1
        store(work, frame + FAN, bounds_of_children(tree, node, question, query))
    return -1, node, depth


@inline
def _lowest_child(tree: BoxTree, node: int, lanes: int) -> int:
    """Of the children in these lanes, the one with the lowest member. Among equal rows, that one wins."""
    lowest = node * FAN + 1 + lowest_lane(lanes)
    others = lanes & (lanes - 1)
    while others:
        child = node * FAN + 1 + lowest_lane(others)
        others &= others - 1
        if at(tree.firsts, child) < at(tree.firsts, lowest):
            lowest = child
    return lowest


@inline
def places_within(work: np.ndarray, reach: float) -> int:
    """A bit for each place of the scanned leaf whose total is at most `reach`."""
    places = 0
    for part in range(0, LEAF, FAN):
        places |= lanes_at_most(load(work, part), splat(reach)) << part
    return places


@inline
def bounds_of_children(tree: BoxTree, node: int, question: Question, query: np.ndarray) -> Any:
    """The least total that a record in each child can have; inf or NaN if none counts."""
    rule, d = question.rule, len(query) - MARKS
    box = node * len(query) * FAN
    totals = splat(0.0)
    for feature in range(d):
        value = splat(at(query, feature))
        closest = maximum(minimum(value, load(tree.high, box)), load(tree.low, box))
        if rule.term == SQUARE and not len(rule.weights):
            totals = accumulate(SQUARE, totals, value, closest, 1.0)
        else:
            totals = add_term(rule, totals, value, closest, feature)
        box += FAN
    if question.costed:
        totals = _cost(totals, query, load(tree.high, box), load(tree.low, box + FAN))
    if question.grouped:
        group = splat(at(query, d + 2))
        apart = abs(load(tree.low, box + 2 * FAN) - group) + abs(load(tree.high, box + 2 * FAN) - group)
        totals = where_less(splat(0.0), apart, totals, splat(np.inf))
    return totals


@inline
def scan(tree: BoxTree, leaf: int, question: Question, query: np.ndarray, work: np.ndarray) -> Any:
    """Write the totals of a leaf's records to the work space, and return each lane's least."""
    rule, leaves, d = question.rule, tree.leaves, len(query) - MARKS
    start = leaf * len(query) * LEAF
    # Each of these calls is compiled to a loop of its own.
    if rule.term == SQUARE and not len(rule.weights):
        parts = _totals(_plain(SQUARE, query), leaves, start, query)
    elif rule.term == ABSOLUTE and not len(rule.weights):
        parts = _totals(_plain(ABSOLUTE, query), leaves, start, query)
    else:
        parts = _totals(rule, leaves, start, query)
    lowest, part = splat(np.inf), 0
    for totals in parts:
        marks = start + d * LEAF + part
        if question.costed:
            totals = _cost(totals, query, load(leaves, marks), load(leaves, marks + LEAF))
        if question.grouped:
            apart = abs(load(leaves, marks + 2 * LEAF) - splat(at(query, d + 2)))
            totals = where_less(splat(0.0), apart, totals, splat(np.inf))
        store(work, part, totals)
        lowest = minimum(totals, lowest)
        part += FAN
    return lowest


@inline
def _totals(rule: Rule, leaves: np.ndarray, place: int, query: np.ndarray) -> Any:
    """Four vectors of totals at once, which hides the latency of an addition."""
    a = b = c = e = splat(0.0)
    for feature in range(len(query) - MARKS):
        value = splat(at(query, feature))
        a = add_term(rule, a, value, load(leaves, place), feature)
        b = add_term(rule, b, value, load(leaves, place + FAN), feature)
        c = add_term(rule, c, value, load(leaves, place + 2 * FAN), feature)
        e = add_term(rule, e, value, load(leaves, place + 3 * FAN), feature)
        place += LEAF
    return a, b, c, e


@inline
def add_term(rule: Rule, totals: Any, value: Any, others: Any, feature: int) -> Any:
    weight = at(rule.weights, feature) if len(rule.weights) else 1.0
    return accumulate(rule.term, totals, value, others, weight)


@inline
def _cost(squares: Any, query: np.ndarray, softness: Any, spreads: Any) -> Any:
    d = len(query) - MARKS
    return squares / (splat(at(query, d)) + softness) + (splat(at(query, d + 1)) + spreads)
