"""Connected components."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from gpuclust.space import Space

#: Links to so many nearest rows leave few components, and take about as long to find as one.
_FIRST_LINKS = 8


def components(edges: np.ndarray, n: int) -> np.ndarray:
    """The int32 component of n nodes under (m, 2) edges: from 0, in the order of their first nodes."""
    graph = coo_array((np.ones(len(edges), bool), edges.T), (n, n))
    return connected_components(graph, directed=False)[1]


def components_within(space: Space, radius: float, among: np.ndarray) -> np.ndarray:
    """For each row that `among` marks, a number for its component: rows within the radius are linked.

    The links are never listed. Each row is linked to its nearest few. Then, in rounds, each links to its
    nearest in another component, until it has none in reach. The largest component need not look.
    """
    backend = space.backend
    if (found := space.index.components_within(radius, among)) is not None:
        return found
    if not among.all():
        space = space.subset(np.flatnonzero(among))
    indices, distances = map(backend.to_host, space.nearest(k=min(_FIRST_LINKS, space.n)))
    rows, places = np.nonzero(distances <= radius)
    groups = components(np.column_stack([rows, indices[rows, places]]), space.n)
    may_link = distances[:, -1] <= radius
    while len(askers := np.flatnonzero(may_link & (groups != np.bincount(groups).argmax()))):
        limits = np.full(len(askers), radius)
        near = backend.to_host(space.cheapest_other(groups, askers=askers, limits=limits)[0])
        may_link[askers] = linked = near >= 0
        links = np.column_stack([groups[askers[linked]], groups[near[linked]]])
        groups = components(links, int(groups.max()) + 1)[groups]
    return groups


def numbered(labels: np.ndarray) -> np.ndarray:
    """The same clusters as int32, from 0 in the order of their first rows. -1 stays."""
    firsts = np.full(labels.max(initial=-1) + 2, len(labels))
    np.minimum.at(firsts, labels, np.arange(len(labels)))
    used = np.flatnonzero(firsts[:-1] < len(labels))
    numbers = np.full(len(firsts), -1, np.int32)
    numbers[used[np.argsort(firsts[used])]] = np.arange(len(used))
    return numbers[labels]
