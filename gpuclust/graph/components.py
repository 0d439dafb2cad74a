"""Connected components."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components


def components(edges: np.ndarray, n: int) -> np.ndarray:
    """The int32 component of n nodes under (m, 2) edges: from 0, in the order of their first nodes."""
    graph = coo_array((np.ones(len(edges), bool), edges.T), (n, n))
    return connected_components(graph, directed=False)[1]
