"""Agglomeration in which only clusters that share an edge may merge.

A cluster lives in the *slot* of one of its rows, and has a linked list of the ends of its edges. Edge e has
the ends 2e and 2e + 1. A merge joins the two lists, and folds the edges that then lead to the same neighbour.
All living edges are in one heap, which knows their places, so a merge takes a step for each edge of its two
clusters.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import helper, kernel

KINDS = ("ward", "single", "complete", "average")
WARD, SINGLE, COMPLETE, AVERAGE = range(4)


class Graph(NamedTuple):
    #: By slot: its cluster's rows, its number in the tree, and the first end of its list (-1: none).
    sizes: np.ndarray
    nodes: np.ndarray
    heads: np.ndarray
    #: By end: the slot at which it lies, and the next of that list.
    slots: np.ndarray
    following: np.ndarray
    #: By edge: its cost, and its place in the heap (-1 once it is dead).
    costs: np.ndarray
    places: np.ndarray
    #: The heap, and then its length.
    heap: np.ndarray
    #: By slot: during a merge, the edge to it that has been met; else -1.
    met: np.ndarray


def graph_of(kind: int, n: int, edges: np.ndarray, costs: np.ndarray, means: np.ndarray) -> Graph:
    """Of distinct edges. Ward's costs are found from the `means`."""
    m = len(edges)
    by_slot = np.ones(n), np.arange(n), np.full(n, -1)
    graph = Graph(
        *by_slot,
        edges.flatten(),
        np.full(2 * m, -1),
        costs,
        np.arange(m),
        np.zeros(m + 1, int),
        np.full(n, -1),
    )
    _fill(kind, graph, means)
    return graph


@kernel
def _fill(kind: int, graph: Graph, means: np.ndarray) -> None:
    for end, slot in enumerate(graph.slots):
        graph.following[end] = graph.heads[slot]
        graph.heads[slot] = end
    for edge in range(len(graph.costs)):
        if kind == WARD:
            graph.costs[edge] = _ward(graph, means, edge)
        graph.heap[-1] += 1
        _settle(graph.heap, graph.places, graph.costs, edge, edge)


@helper
def _ward(graph: Graph, means: np.ndarray, edge: int) -> float:
    a, b, square = graph.slots[2 * edge], graph.slots[2 * edge + 1], 0.0
    for feature in range(means.shape[1]):
        square += (means[a, feature] - means[b, feature]) ** 2
    return np.sqrt(2 * square / (1 / graph.sizes[a] + 1 / graph.sizes[b]))


@helper
def _precedes(costs: np.ndarray, edge: int, other: int) -> bool:
    return costs[edge] < costs[other] or (costs[edge] == costs[other] and edge < other)


@helper
def _settle(heap: np.ndarray, places: np.ndarray, costs: np.ndarray, edge: int, place: int) -> None:
    """Put an edge at a place of the heap, and move it up or down to where it belongs."""
    while place and _precedes(costs, edge, heap[(place - 1) // 2]):
        heap[place] = heap[(place - 1) // 2]
        places[heap[place]] = place
        place = (place - 1) // 2
    while 2 * place + 1 < heap[-1]:
        child = 2 * place + 1
        if child + 1 < heap[-1] and _precedes(costs, heap[child + 1], heap[child]):
            child += 1
        if not _precedes(costs, heap[child], edge):
            break
        heap[place] = heap[child]
        places[heap[place]] = place
        place = child
    heap[place] = edge
    places[edge] = place


@helper
def _remove(heap: np.ndarray, places: np.ndarray, costs: np.ndarray, edge: int) -> None:
    heap[-1] -= 1
    if heap[heap[-1]] != edge:
        _settle(heap, places, costs, heap[heap[-1]], places[edge])
    places[edge] = -1


@kernel
def merge(kind: int, graph: Graph, means: np.ndarray, Z: np.ndarray, start: int, stop: int) -> None:
    """Make some rows of the linkage matrix. The graph is connected."""
    sizes, nodes, heads, slots, following, costs, places, heap, met = graph
    for step in range(start, stop):
        least = heap[0]
        a, b = slots[2 * least], slots[2 * least + 1]
        share = sizes[b] / (sizes[a] + sizes[b])
        sizes[a] += sizes[b]
        Z[step, 0], Z[step, 1] = min(nodes[a], nodes[b]), max(nodes[a], nodes[b])
        Z[step, 2], Z[step, 3] = costs[least], sizes[a]
        nodes[a] = len(sizes) + step
        _remove(heap, places, costs, least)
        for feature in range(means.shape[1]):
            means[a, feature] += (means[b, feature] - means[a, feature]) * share

        own, other = heads[a], heads[b]
        heads[a] = -1
        _gather(kind, graph, own, a, share)
        _gather(kind, graph, other, a, share)

        end = heads[a]
        while end >= 0:
            met[slots[end ^ 1]] = -1
            if kind == WARD:
                costs[end // 2] = _ward(graph, means, end // 2)
                _settle(heap, places, costs, end // 2, places[end // 2])
            end = following[end]


@helper
def _gather(kind: int, graph: Graph, end: int, slot: int, share: float) -> None:
    """Move the living ends of a list to that of a slot. An edge to a neighbour that was met is folded in."""
    _, _, heads, slots, following, costs, places, heap, met = graph
    while end >= 0:
        later = following[end]
        edge = end // 2
        twin = met[slots[end ^ 1]]
        if places[edge] >= 0 and twin < 0:
            met[slots[end ^ 1]] = edge
            slots[end] = slot
            following[end] = heads[slot]
            heads[slot] = end
        elif places[edge] >= 0:
            _remove(heap, places, costs, edge)
            costs[twin] = _folded(kind, costs[twin], costs[edge], share)
            _settle(heap, places, costs, twin, places[twin])
        end = later


@helper
def _folded(kind: int, cost: float, other: float, other_share: float) -> float:
    if kind == AVERAGE:
        return cost + (other - cost) * other_share
    return min(cost, other) if kind == SINGLE else max(cost, other)
