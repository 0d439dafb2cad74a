"""Sums of whole numbers over the rows within a radius, from a `BoxTree`.

Each node holds the sums of its rows, so a box that lies wholly inside the ball costs one addition. Only the
leaves on the ball's surface are scanned. A radius comes as its *reach*: the greatest total that is within it.
"""

from typing import Any, NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, lean_kernel
from gpuclust_cpu.sequential.boxsearch import Question, add_term, bounds_of_children, scan
from gpuclust_cpu.sequential.boxtree import FAN, LEAF, MARKS, BoxTree
from gpuclust_cpu.simd import at, lanes_at_most, load, lowest_lane, maximum, put, splat


class Summed(NamedTuple):
    """Some int64 values of each row, laid out as the tree is."""

    #: (leaves, columns, LEAF), with 0 in the empty places.
    leaves: np.ndarray
    #: (nodes, columns): the sums under each node.
    nodes: np.ndarray


def summed(tree: BoxTree, values: np.ndarray) -> Summed:
    n_inner, n_leaves, columns = len(tree.low), len(tree.leaves), values.shape[1]
    leaves = np.zeros((n_leaves, columns, LEAF), np.int64)
    result = Summed(leaves, np.zeros((n_inner + n_leaves, columns), np.int64))
    _fill(tree.members, values, result)
    return result


@lean_kernel
def _fill(members: np.ndarray, values: np.ndarray, summed: Summed) -> None:
    n_inner = len(summed.nodes) - len(summed.leaves)
    for place, member in enumerate(members):
        for column in range(values.shape[1]):
            summed.leaves[place // LEAF, column, place % LEAF] = values[member, column]
            summed.nodes[n_inner + place // LEAF, column] += values[member, column]
    for node in range(len(summed.nodes) - 1, 0, -1):
        for column in range(values.shape[1]):
            summed.nodes[(node - 1) // FAN, column] += summed.nodes[node, column]


@lean_kernel
def sum_within(
    tree: BoxTree,
    summed: Summed,
    question: Question,
    reach: float,
    enough: int,
    queries: np.ndarray,
    homes: np.ndarray,
    lines: np.ndarray,
    sums: np.ndarray,
    work: np.ndarray,
    stack: np.ndarray,
) -> None:
    """Add to the line of `sums` that each query has. With a positive `enough`, stop at that first sum."""
    for number in range(len(queries)):
        query, line, home = queries[number], sums[lines[number]], homes[number]
        _add_leaf(tree, summed, home, question, query, reach, line, work)  # In a crowd, this is enough.
        stack[0], waiting = 0, 1
        while waiting and not 0 < enough <= at(line, 0):
            waiting -= 1
            node = at(stack, waiting)
            if node >= len(tree.low):
                if node - len(tree.low) != home:
                    _add_leaf(tree, summed, node - len(tree.low), question, query, reach, line, work)
                continue
            touched = lanes_at_most(bounds_of_children(tree, node, question, query), splat(reach))
            inside = lanes_at_most(_furthest(tree, node, question, query), splat(reach))
            while touched:
                lane = lowest_lane(touched)
                touched &= touched - 1
                child = node * FAN + 1 + lane
                if inside >> lane & 1 and not _is_over(child, len(tree.low) + home):
                    for column in range(len(line)):
                        put(line, column, at(line, column) + at(summed.nodes, child * len(line) + column))
                else:
                    put(stack, waiting, child)
                    waiting += 1


@inline
def _is_over(node: int, leaf_node: int) -> bool:
    while leaf_node > node:
        leaf_node = (leaf_node - 1) // FAN
    return leaf_node == node


@inline
def _add_leaf(
    tree: BoxTree,
    summed: Summed,
    leaf: int,
    question: Question,
    query: np.ndarray,
    reach: float,
    line: np.ndarray,
    work: np.ndarray,
) -> None:
    scan(tree, leaf, question, query, work)
    for column in range(len(line)):
        first, total = (leaf * len(line) + column) * LEAF, 0
        for place in range(LEAF):
            value = at(summed.leaves, first + place)
            total += value if at(work, place) <= reach else 0
        put(line, column, at(line, column) + total)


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
