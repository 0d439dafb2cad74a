"""The two sequential ways to merge, each written once for every kind of cluster.

A kind is a module with a state and the three steps `nearest`, `join` and `rank`. Pairs are ordered by (cost,
rank). Each kernel makes merges `start` to `stop`, writes them to `pairs` and `costs`, and can be called again
for the next.

See Müllner, "Modern hierarchical, agglomerative clustering algorithms", 2011.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import overload

from gpuclust_cpu.compiling import inline, lean_kernel
from gpuclust_cpu.sequential import links, means, representatives, triangle

State = triangle.Triangle | means.IndexedMeans | representatives.Represented | links.Linked
_KINDS = {
    triangle.Triangle: triangle,
    means.IndexedMeans: means,
    representatives.Represented: representatives,
    links.Linked: links,
}


def nearest(state: State, i: int) -> tuple[int, float]:
    """The cluster that is cheapest to merge with i, and the cost; inf if there is none."""
    raise TypeError("Only compiled code can call this.")


def join(state: State, i: int, j: int) -> float:
    """Merge j into i, which is lower, and return the cost."""
    raise TypeError("Only compiled code can call this.")


def rank(state: State, i: int, j: int) -> int:
    """What decides between pairs of equal cost, for i and the j that it found. The least goes first."""
    raise TypeError("Only compiled code can call this.")


@overload(nearest, jit_options={"_nrt": False}, strict=False)
def _nearest(state: Any, i: Any) -> Any:
    step = _KINDS[state.instance_class].nearest
    return lambda state, i: step(state, i)


@overload(join, jit_options={"_nrt": False}, strict=False)
def _join(state: Any, i: Any, j: Any) -> Any:
    step = _KINDS[state.instance_class].join
    return lambda state, i, j: step(state, i, j)


@overload(rank, jit_options={"_nrt": False}, strict=False)
def _rank(state: Any, i: Any, j: Any) -> Any:
    step = _KINDS[state.instance_class].rank
    return lambda state, i, j: step(state, i, j)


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
) -> int:
    """Walk to a pair of reciprocal nearest neighbours and merge it: at most three searches a merge.

    Valid only where a union is never nearer to a third cluster than both of its parts were.
    """
    below = chain.below
    top = chain.top[0]
    for step in range(start, stop):
        while True:
            near = nearest(state, top)[0]
            if below[near] >= 0:
                break
            below[near] = top
            top = near
        pairs[step, 0], pairs[step, 1] = min(top, near), max(top, near)
        costs[step] = join(state, pairs[step, 0], pairs[step, 1])
        while below[near] >= 0:  # It is the next one down, unless rounding has broken a tie the other way.
            leaving = top
            top = below[leaving]
            below[leaving] = -1
        below[0] = 0
    chain.top[0] = top
    return stop


class Queue(NamedTuple):
    """What each cluster found at its last search, and a tournament for the least of those pairs."""

    near: np.ndarray
    costs: np.ndarray
    ranks: np.ndarray
    #: The number of merges before a cluster's last search, and up to its last change.
    searched: np.ndarray
    changed: np.ndarray
    #: Node k holds the winner of nodes 2k and 2k + 1; cluster i enters at node m + i.
    winners: np.ndarray

    @classmethod
    def of(cls, near: np.ndarray, costs: np.ndarray) -> "Queue":
        """From each cluster's first search. One whose neighbour is -1 has yet to search."""
        m = len(near)
        ranks, searched, changed = np.zeros((3, m), np.int64)
        return cls(near.astype(np.int64), costs.copy(), ranks, searched, changed, np.arange(-m, m))


@lean_kernel
def merge_least(
    state: State, queue: Queue, start: int, stop: int, pairs: np.ndarray, costs: np.ndarray
) -> int:
    """Merge the least pair of all, again and again. Returns `stop`, or less once no pair can merge.

    A union searches when it is made. So of any two clusters, one has seen the other as it is now, and its
    entry is no greater than their pair. An entry whose neighbour has changed is renewed only once it wins.
    For the same reason a search may pass over all clusters that are newer than the one that searches.
    """
    if start == 0:
        _seed(state, queue)
    step = start
    while step < stop:
        i = queue.winners[1]
        j = queue.near[i]
        if queue.costs[i] == np.inf:
            break
        if queue.changed[j] <= queue.searched[i]:
            i, j = min(i, j), max(i, j)
            pairs[step, 0], pairs[step, 1] = i, j
            costs[step] = join(state, i, j)
            step += 1
            queue.changed[i] = queue.changed[j] = step
            queue.costs[j] = np.inf
            _replay(queue, j)
        queue.near[i], queue.costs[i] = nearest(state, i)
        queue.ranks[i] = rank(state, i, queue.near[i])
        queue.searched[i] = step
        _replay(queue, i)
    return step


@inline
def _seed(state: State, queue: Queue) -> None:
    """Complete the first entries, and play the whole tournament."""
    for i in range(len(queue.near)):
        if queue.near[i] < 0:
            queue.near[i], queue.costs[i] = nearest(state, i)
        queue.ranks[i] = rank(state, i, queue.near[i])
    for node in range(len(queue.near) - 1, 0, -1):
        _play(queue, node)


@inline
def _replay(queue: Queue, i: int) -> None:
    """Play the matches on the way from a changed entry to the top."""
    node = len(queue.near) + i
    while node > 1:
        node //= 2
        _play(queue, node)


@inline
def _play(queue: Queue, node: int) -> None:
    a = queue.winners[2 * node]
    b = queue.winners[2 * node + 1]
    first_wins = (queue.costs[a], queue.ranks[a]) < (queue.costs[b], queue.ranks[b])
    queue.winners[node] = a if first_wins else b
