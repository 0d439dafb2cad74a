"""The two sequential ways to merge, each written once for clusters in a triangle and clusters of means.

Pairs are ordered by (cost, lower number, higher number). Each kernel makes merges `start` to `stop`,
writes them to `pairs` and `costs`, and can be called again for the next.

See Müllner, "Modern hierarchical, agglomerative clustering algorithms", 2011.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from gpuclust_cpu.compiling import inline, lean_kernel
from gpuclust_cpu.sequential import means, triangle

State = means.IndexedMeans | triangle.Triangle


def nearest(state: State, i: int) -> tuple[int, float]:
    """The cluster that is cheapest to merge with i (the lowest in a tie), and the cost."""
    raise TypeError("Only compiled code can call this.")


def join(state: State, i: int, j: int) -> float:
    """Merge j into i, which is lower, and return the cost."""
    raise TypeError("Only compiled code can call this.")


@overload(nearest, jit_options={"_nrt": False}, strict=False)
def _nearest(state: Any, i: Any) -> Any:
    chosen = triangle.nearest if state.instance_class is triangle.Triangle else means.nearest
    return lambda state, i: chosen(state, i)


@overload(join, jit_options={"_nrt": False}, strict=False)
def _join(state: Any, i: Any, j: Any) -> Any:
    chosen = triangle.join if state.instance_class is triangle.Triangle else means.join
    return lambda state, i, j: chosen(state, i, j)


class Chain(NamedTuple):
    """A path from cluster 0, on which each cluster is the nearest of the one below it."""

    #: -1 for a cluster that is not on the path.
    below: np.ndarray
    top: np.ndarray

    @classmethod
    def of(cls, m: int) -> "Chain":
        return cls(np.where(np.arange(m) == 0, 0, -1), np.zeros(1, np.int64))


@lean_kernel
def follow_chain(
    state: State, chain: Chain, start: int, stop: int, pairs: np.ndarray, costs: np.ndarray
) -> None:
    """Walk to a pair of reciprocal nearest neighbours and merge it: at most three searches a merge.

    Valid only where a union is never nearer to a third cluster than both of its parts were.
    """
    below, top = chain.below, chain.top[0]
    for step in range(start, stop):
        while True:
            near = nearest(state, top)[0]
            if below[near] >= 0:
                break
            below[near], top = top, near
        i, j = min(top, near), max(top, near)
        pairs[step, 0], pairs[step, 1], costs[step] = i, j, join(state, i, j)
        while below[near] >= 0:  # It is the next one down, unless rounding has broken a tie the other way.
            leaving, top = top, below[top]
            below[leaving] = -1
        below[0] = 0
    chain.top[0] = top


class Queue(NamedTuple):
    """What each cluster found at its last search, and a tournament for the least of those pairs."""

    near: np.ndarray
    costs: np.ndarray
    #: The number of merges before a cluster's last search, and up to its last change.
    searched: np.ndarray
    changed: np.ndarray
    #: Node k holds the winner of nodes 2k and 2k + 1; cluster i enters at node m + i.
    winners: np.ndarray

    @classmethod
    def of(cls, near: np.ndarray, costs: np.ndarray) -> "Queue":
        m = len(near)
        return cls(near.copy(), costs.copy(), np.zeros(m, np.int64), np.zeros(m, np.int64), np.arange(-m, m))


@lean_kernel
def merge_least(
    state: State, queue: Queue, start: int, stop: int, pairs: np.ndarray, costs: np.ndarray
) -> None:
    """Merge the least pair of all, again and again. Valid for any linkage.

    A union searches when it is made. So of any two clusters, one has seen the other as it is now, and its
    entry is no greater than their pair. An entry whose neighbour has changed is renewed only once it wins.
    """
    if start == 0:
        for node in range(len(queue.near) - 1, 0, -1):
            _play(queue, node)
    step, i = start, queue.winners[1]
    while step < stop:
        j = queue.near[i]
        if queue.changed[j] <= queue.searched[i]:
            i, j = min(i, j), max(i, j)
            pairs[step, 0], pairs[step, 1], costs[step] = i, j, join(state, i, j)
            step += 1
            queue.changed[i] = queue.changed[j] = step
            _enter(queue, j, j, np.inf)
        near, cost = nearest(state, i)
        queue.searched[i] = step
        _enter(queue, i, near, cost)
        i = queue.winners[1]


@inline
def _enter(queue: Queue, i: int, near: int, cost: float) -> None:
    queue.near[i], queue.costs[i] = near, cost
    node = len(queue.near) + i
    while node > 1:
        node //= 2
        _play(queue, node)


@inline
def _play(queue: Queue, node: int) -> None:
    near, costs, winners = queue.near, queue.costs, queue.winners
    a, b = winners[2 * node], winners[2 * node + 1]
    first = (costs[a], min(a, near[a]), max(a, near[a]))
    winners[node] = a if first < (costs[b], min(b, near[b]), max(b, near[b])) else b
