"""Single linkage, as the minimum spanning tree that Borůvka's rounds find on the backend.

Links are ordered by (distance, lower row, higher row). No two are equal in that order, so there is one tree.
"""

from collections.abc import Callable

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.cluster.hierarchy.tree import Merges, components
from gpuclust.progress import task

#: `search(queries, groups)`: for each query, the nearest row of another group and the distance.
Search = Callable[[Array, Array], tuple[Array, Array]]


def spanning_tree(backend: Backend, search: Search, n: int) -> Merges:
    """The tree's links, in order. In each round, every group but the largest takes its least link.

    Groups only grow, so a row's last distance to another group stays a lower bound. A row searches again
    only if its neighbour has joined its group, and that bound could still beat the group's best link.
    """
    groups, near, bounds = np.arange(n), np.arange(n), np.zeros(n)
    count, links = n, []

    def least(rows: np.ndarray, values: np.ndarray, most: float = np.inf) -> np.ndarray:
        """For each row, the least value that one of `rows` in its group has."""
        lowest = np.full(count, most)
        np.minimum.at(lowest, groups[rows], values)
        return lowest[groups]

    def renew(wanted: np.ndarray) -> None:
        if len(queries := np.flatnonzero(wanted)):
            found = search(backend.asarray(queries), backend.asarray(groups))
            near[queries], bounds[queries] = map(backend.to_host, found)
            known[queries] = True

    with task("Merges", n - 1) as advance:
        while count > 1:
            asking = groups != np.bincount(groups).argmax()
            known = asking & (groups[near] != groups)
            renew(asking & ~known & (bounds == least(asking, bounds[asking])))  # So that each has a best.
            renew(asking & ~known & (bounds <= least(known, bounds[known])))
            rows = np.flatnonzero(known & (bounds == least(known, bounds[known])))
            keys = np.minimum(rows, near[rows]) * n + np.maximum(rows, near[rows])
            best = keys == least(rows, keys, n * n)[rows]
            keys, once = np.unique(keys[best], return_index=True)
            links.append(Merges(np.column_stack(np.divmod(keys, n)), bounds[rows[best][once]]))
            count, joined = components(groups[links[-1].pairs], count)
            groups = joined[groups].astype(np.int64)
            advance(len(keys))
    tree = Merges.chained(*links)
    order = tree.order()
    return Merges(tree.pairs[order], tree.heights[order])
