"""The minimum spanning tree of a complete graph, by Borůvka's rounds (1926).

In each round every component takes its lightest edge to another, which at least halves their number. The
largest component need not look: that saves the longest searches, and the others still reach it.

Edges are ordered by (weight, lower row, higher row). No two are equal in that order, so there is one tree.
"""

from collections.abc import Callable

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.graph.merges import Merges
from gpuclust.progress import task
from gpuclust_cpu.sequential import boruvka

#: `search(queries, components)`: for each query, the row of another component to which its edge is
#: lightest (the lowest in a tie), and that weight. Weights are symmetric and not negative.
Search = Callable[[Array, Array], tuple[Array, Array]]


def spanning_tree(backend: Backend, search: Search, n: int) -> Merges:
    """The n − 1 edges of the tree, lightest first.

    Components only grow, so a row's last answer stays a lower bound. A row searches again only if its
    neighbour has joined its component, and that bound could still beat the component's lightest edge.
    """
    forest = boruvka.Forest.of(n)
    edges = Merges.empty(n - 1)
    found = 0
    with task("Merges", n - 1) as advance:
        while found < n - 1:
            components = backend.asarray(forest.components)
            # Each component first gets some edge, and only then knows which of its rows could do better.
            for choose in (boruvka.scouts, boruvka.rivals):
                if len(queries := choose(forest, n - found)):
                    near, weights = search(backend.asarray(queries), components)
                    forest.near[queries] = backend.to_host(near)
                    forest.weights[queries] = backend.to_host(weights)
            added = boruvka.join(forest, n - found, edges.pairs[found:], edges.heights[found:])
            found += added
            advance(added)
    order = edges.order()
    return Merges(edges.pairs[order], edges.heights[order])
