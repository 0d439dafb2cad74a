"""Sums of whole numbers over the rows within a radius, from a `BoxTree`.

Each node holds the sums of its rows, so a box that lies wholly inside the ball costs one addition. Only the
leaves on the ball's surface are scanned.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_cpu import threads
from gpuclust_cpu.compiling import inline, lean_kernel
from gpuclust_cpu.sequential.boxsearch import Question, add_term, bounds_of_children, scan
from gpuclust_cpu.sequential.boxtree import FAN, GATHER_COST, LEAF, MARKS, BoxTree, read_row
from gpuclust_cpu.simd import at, lanes_at_most, load, lowest_lane, maximum, put, splat


class Summed(NamedTuple):
    """Some int64 values of each row, laid out as the tree is."""

    #: (leaves, columns, LEAF), with 0 in the empty places.
    leaves: np.ndarray
    #: (nodes, columns): the sums under each node.
    nodes: np.ndarray


class Ball(NamedTuple):
    """Which rows count for a query."""

    question: Question
    #: The greatest total that is within the radius.
    reach: float
    #: If it is positive, there is one column, and a sum may stop at this or anywhere above.
    enough: int


class Work(NamedTuple):
    """One thread's space."""

    totals: np.ndarray
    stack: np.ndarray
    record: np.ndarray
    #: The sums of the query in hand.
    sums: np.ndarray


def summed(tree: BoxTree, values: np.ndarray) -> Summed:
    n_inner, n_leaves, columns = len(tree.low), len(tree.leaves), values.shape[1]
    leaves = np.zeros((n_leaves, columns, LEAF), np.int64)
    result = Summed(leaves, np.zeros((n_inner + n_leaves, columns), np.int64))
    grain = threads.grain_for(n_leaves, GATHER_COST * LEAF * columns)
    threads.run(lambda _, start, stop: _fill_leaves(tree, values, result, start, stop), n_leaves, grain)
    _fill_inner_nodes(result.nodes)
    return result


@lean_kernel
def _fill_leaves(tree: BoxTree, values: np.ndarray, summed: Summed, start: int, stop: int) -> None:
    for leaf in range(start, stop):
        for column in range(values.shape[1]):
            total = 0
            for place in range(min(LEAF, len(tree.members) - leaf * LEAF)):
                value = values[tree.members[leaf * LEAF + place], column]
                summed.leaves[leaf, column, place] = value
                total += value
            summed.nodes[len(tree.low) + leaf, column] = total


@lean_kernel
def _fill_inner_nodes(nodes: np.ndarray) -> None:
    for node in range(len(nodes) - 1, 0, -1):
        for column in range(nodes.shape[1]):
            nodes[(node - 1) // FAN, column] += nodes[node, column]


@lean_kernel
def around_queries(
    tree: BoxTree,
    summed: Summed,
    ball: Ball,
    queries: np.ndarray,
    homes: np.ndarray,
    lines: np.ndarray,
    sums: np.ndarray,
    work: Work,
) -> None:
    """Write each query's sums to its line of `sums`."""
    for number in range(len(queries)):
        _walk(tree, summed, ball, queries[number], homes[number], work)
        _write(work.sums, sums, lines[number])


@lean_kernel
def around_own(
    tree: BoxTree, summed: Summed, ball: Ball, start: int, stop: int, sums: np.ndarray, work: Work
) -> None:
    """Write the sums around the rows of some leaves, each to the line of its member."""
    for leaf in range(start, stop):
        crowded = _is_crowded(tree, summed, ball, len(tree.low) + leaf)
        for place in range(leaf * LEAF, min(leaf * LEAF + LEAF, len(tree.members))):
            if crowded:
                put(sums, at(tree.members, place), ball.enough)
                continue
            read_row(tree, place, work.record)
            _walk(tree, summed, ball, work.record, leaf, work)
            _write(work.sums, sums, at(tree.members, place))


@inline
def _is_crowded(tree: BoxTree, summed: Summed, ball: Ball, node: int) -> bool:
    """Whether a node's rows add up to enough, and are all within reach of each other."""
    if not 0 < ball.enough <= at(summed.nodes, node):
        return False
    parent, lane = divmod(node - 1, FAN)
    columns, diagonals = tree.low.shape[1], splat(0.0)
    for feature in range(columns - MARKS):
        box = (parent * columns + feature) * FAN
        high, low = load(tree.high, box), load(tree.low, box)
        diagonals = add_term(ball.question.rule, diagonals, high, low, feature)
    return bool(lanes_at_most(diagonals, splat(ball.reach)) >> lane & 1)


@inline
def _walk(tree: BoxTree, summed: Summed, ball: Ball, query: np.ndarray, home: int, work: Work) -> None:
    """Sum the home leaf, then its siblings, then its parent's, and so on: the near rows are often enough."""
    for column in range(len(work.sums)):
        put(work.sums, column, 0)
    _add_leaf(tree, summed, ball, query, home, work)
    done = len(tree.low) + home
    while done and not _has_enough(ball, work):
        parent, lane = divmod(done - 1, FAN)
        waiting = _open(tree, summed, ball, query, parent, ~(1 << lane), 0, work)
        while waiting and not _has_enough(ball, work):
            waiting -= 1
            node = at(work.stack, waiting)
            if node >= len(tree.low):
                _add_leaf(tree, summed, ball, query, node - len(tree.low), work)
            else:
                waiting = _open(tree, summed, ball, query, node, -1, waiting, work)
        done = parent


@inline
def _has_enough(ball: Ball, work: Work) -> bool:
    return 0 < ball.enough <= at(work.sums, 0)


@inline
def _open(
    tree: BoxTree,
    summed: Summed,
    ball: Ball,
    query: np.ndarray,
    node: int,
    lanes: int,
    waiting: int,
    work: Work,
) -> int:
    """Of the children in these lanes, add those inside the ball, and stack those on its surface.

    Returns how many nodes are then waiting on the stack.
    """
    reach, columns = splat(ball.reach), len(work.sums)
    touched = lanes & lanes_at_most(bounds_of_children(tree, node, ball.question, query), reach)
    inside = lanes_at_most(_furthest(tree, node, ball.question, query), reach) if touched else 0
    while touched:
        lane = lowest_lane(touched)
        touched &= touched - 1
        child = node * FAN + 1 + lane
        if inside >> lane & 1:
            for column in range(columns):
                put(work.sums, column, at(work.sums, column) + at(summed.nodes, child * columns + column))
        else:
            put(work.stack, waiting, child)
            waiting += 1
    return waiting


@inline
def _add_leaf(tree: BoxTree, summed: Summed, ball: Ball, query: np.ndarray, leaf: int, work: Work) -> None:
    scan(tree, leaf, ball.question, query, work.totals)
    columns = len(work.sums)
    for column in range(columns):
        first, total = (leaf * columns + column) * LEAF, 0
        for place in range(LEAF):
            value = at(summed.leaves, first + place)
            total += value if at(work.totals, place) <= ball.reach else 0
        put(work.sums, column, at(work.sums, column) + total)


@inline
def _write(found: np.ndarray, sums: np.ndarray, line: int) -> None:
    for column in range(len(found)):
        put(sums, line * len(found) + column, at(found, column))


@inline
def _furthest(tree: BoxTree, node: int, question: Question, query: np.ndarray) -> Any:
    """The greatest total that a record in each child can have, as rounding is monotone."""
    box, totals = node * len(query) * FAN, splat(0.0)
    for feature in range(len(query) - MARKS):
        value = splat(at(query, feature))
        gaps = maximum(abs(value - load(tree.low, box)), abs(value - load(tree.high, box)))
        totals = add_term(question.rule, totals, gaps, splat(0.0), feature)
        box += FAN
    return totals
