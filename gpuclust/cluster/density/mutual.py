"""The single-linkage tree of mutual reachability, from which HDBSCAN chooses its clusters."""

import numpy as np

from gpuclust.backend.portable import Backend
from gpuclust.graph.merges import Merges
from gpuclust.graph.spanning import spanning_tree
from gpuclust.space import Space
from gpuclust.space.density import Cores, most_reachable
from gpuclust_cpu import threads
from gpuclust_cpu.sequential.reaching import Lists, lightest_listed

#: The neighbours that are kept for each row. Most edges of the tree are among them.
LISTED = 12


def mutual_reachability_tree(space: Space, cores: Cores) -> Merges:
    """A minimum spanning tree in which an edge weighs max(distance, either end's core distance)."""
    lists = Lists(*cores.lists, cores.distances)
    floors = np.maximum(lists.distances[:, -1], lists.cores)  # No edge that is off a row's list is lighter.

    def search(
        groups: np.ndarray, *, askers: np.ndarray, limits: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """An asker looks in its list; then for the nearest row; and only then for the most reachable."""
        near, weights = np.empty(len(askers), np.int64), np.empty(len(askers))

        def look(_worker: int, start: int, stop: int) -> None:
            lightest_listed(lists, groups, askers[start:stop], near[start:stop], weights[start:stop])

        threads.run(look, len(askers), threads.grain_for(len(askers), 30 * LISTED))
        bars = np.minimum(weights, limits)

        def offer(some: np.ndarray, others: np.ndarray, reachabilities: np.ndarray) -> None:
            offered = np.maximum(reachabilities, lists.cores[askers[some]])
            better = offered < weights[some]
            near[some[better]], weights[some[better]] = others[better], offered[better]

        some = np.flatnonzero((weights > floors[askers]) & (limits >= floors[askers]))
        if len(some):
            found = space.cheapest_other(groups, askers=askers[some], limits=bars[some])
            others, distances = map(space.backend.to_host, found)
            offer(some, others, np.maximum(distances, lists.cores[others]))
            unsure = (others >= 0) & (weights[some] > np.maximum(distances, floors[askers[some]]))
            some = some[unsure]
        if len(some):
            rows = askers[some]
            given = {"groups": (groups[rows], groups), "enough": floors[rows], "limits": bars[some]}
            offer(some, *most_reachable(space, lists.cores, space.subset(rows), **given, k=8))
        return np.where(weights <= limits, near, -1), weights

    return spanning_tree(Backend(), search, space.n, lists.cores)


def robust_tree(space: Space, cores: Cores, alpha: float) -> Merges:
    """The same, with every distance but the core distances divided by alpha (Chaudhuri and Dasgupta, 2010).

    Multiplying the core distances instead gives the same edges.
    """
    if alpha == 1:
        return mutual_reachability_tree(space, cores)
    pairs, scaled = mutual_reachability_tree(space, cores._replace(distances=cores.distances * alpha))
    # An edge that a core distance decides gets that very value back, so that it still ties with its copies.
    floors = cores.distances[pairs].max(axis=1)
    heights = np.where(scaled > floors * alpha, np.maximum(scaled / alpha, floors), floors)
    order = np.argsort(heights, kind="stable")
    return Merges(pairs[order], heights[order])


def with_copies(edges: Merges, cores: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """The linkage matrix of all rows by rank. Copies of a row are joined at its core distance."""
    if counts.max() == 1:
        return edges.matrix()
    firsts = np.cumsum(counts) - counts
    later = np.delete(np.arange(counts.sum()), firsts)
    copies = Merges(np.column_stack([later - 1, later]), np.repeat(cores, counts - 1))
    pairs, heights = Merges.chained(copies, edges.renamed(firsts))
    order = np.argsort(heights, kind="stable")
    return Merges(pairs[order], heights[order]).matrix()
