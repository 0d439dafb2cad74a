"""The minimum spanning tree of a complete graph, by Borůvka's rounds (1926).

In each round every component takes its lightest edge to another, which at least halves their number. The
largest component need not look: that saves the longest searches, and the others still reach it.

Edges are ordered by (weight, lower row, higher row). No two are equal in that order, so there is one tree.
"""

from typing import Protocol

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.graph.merges import Merges
from gpuclust.progress import task
from gpuclust_cpu.sequential import boruvka

#: A row looks this many times as far as it must, so that a search in vain leaves a bound that lasts some
#: rounds. On 500,000 rows in the plane, 4 to 32 take a fifth less time than either 1 or no limit.
REACH = 16.0


class Search(Protocol):
    """`Space.cheapest_other`, or the like for other weights. They are symmetric, and not negative."""

    def __call__(self, groups: Array, *, askers: Array, limits: Array) -> tuple[Array, Array]:
        """Each asker's lightest edge to another group: the row (the lowest in a tie), and the weight.

        If that is over the asker's limit, -1 and inf will do. Another choice in a tie gives another of the
        trees of least weight.
        """


def spanning_tree(backend: Backend, search: Search, n: int, bounds: np.ndarray | None = None) -> Merges:
    """The n − 1 edges of the tree, lightest first. No edge of a row is lighter than its `bounds`.

    Components only grow, so a row's last answer stays a lower bound. A row searches again only if its
    neighbour has joined its component, and that bound could still beat the component's lightest edge.
    """
    forest = boruvka.Forest.of(n)
    if bounds is not None:
        forest.weights[:] = bounds
    edges = Merges.empty(n - 1)

    def ask(most: np.ndarray, limits: np.ndarray) -> None:
        """Search from the rows whose bound is within their component's `most`, as far as its limit."""
        if len(askers := boruvka.unknown_up_to(forest, most)):
            limits = limits[forest.components[askers]]
            answers = search(groups, askers=backend.asarray(askers), limits=backend.asarray(limits))
            near, weights = map(backend.to_host, answers)
            forest.near[askers] = near
            forest.weights[askers] = np.where(near < 0, limits, weights)

    found = 0
    with task("Merges", n - 1) as advance:
        while (count := n - found) > 1:
            groups = backend.asarray(forest.components.astype(np.int64))
            # Each component first gets some edge, and only then knows which of its rows could do better.
            ask(boruvka.least_weights(forest, count, False), np.full(count, np.inf))
            lightest = boruvka.least_weights(forest, count, True)
            ask(lightest, lightest * REACH)
            lightest = boruvka.least_weights(forest, count, True)
            added = boruvka.join(forest, lightest, edges.pairs[found:], edges.heights[found:])
            found += added
            advance(added)
    order = edges.order()
    return Merges(edges.pairs.take(order, axis=0), edges.heights[order])
