"""CHAMELEON's first phase: the graph of nearest neighbours, cut into small parts."""

from itertools import pairwise
from types import ModuleType
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from gpuclust.progress import task
from gpuclust.space import Space
from gpuclust_cpu.sequential.parts import pieces, settle

#: What an edge counts for if only one end has the other among its nearest. Those of noise are mostly such.
ONE_WAY = 0.1
#: A graph has hubs if under this share of a row's neighbours have that row among theirs. Normal groups give
#: 0.8 in 2 features, 0.55 in 8, 0.45 in 32 and 0.35 in 128.
MUTUAL_SHARE = 0.5
#: METIS may give one side of a bisection 1.2 times its half, and so follow a gap that is off centre.
_IMBALANCE = 200
_SWEEPS = 10


class Graph(NamedTuple):
    """Symmetric matrices over the distinct rows, with the same edges in the same order."""

    #: How much each edge counts, and that times its closeness.
    edges: csr_array
    closeness: csr_array
    #: The closeness of a row to itself, which gives a part of one row something to compare with.
    loops: np.ndarray
    #: (n, k): each row's nearest.
    near: np.ndarray

    @property
    def has_hubs(self) -> bool:
        """Whether a few central rows are the neighbours of most others, as happens in many dimensions."""
        return bool(np.count_nonzero(self.edges.data == 1) < MUTUAL_SHARE * self.near.size)


def neighbor_graph(space: Space, counts: np.ndarray, k: int) -> Graph:
    """Join each row, which stands for `counts` equal ones, to its k nearest.

    Closeness is a density, rows over a squared length: the edge's own, plus the mean distance to the
    neighbours at its sparser end. So neither a chance pair of close rows nor a row of noise binds much.
    """
    n = space.n
    with task("CHAMELEON: neighbours", 1) as advance:
        near, lengths = map(space.backend.to_host, space.nearest(k=k, skip_self=True))
        advance()
    lengths = np.clip(lengths / (np.median(lengths) or 1.0), 1e-60, 1e60)  # No units, and no overflow.
    counts = counts / np.median(counts)
    reach = lengths.mean(axis=1)
    spans = lengths + np.maximum(reach[:, None], reach[near])
    densities = np.minimum(counts[:, None], counts[near]) / spans**2
    directed = csr_array((densities.ravel(), near.ravel(), np.arange(0, n * k + 1, k)), (n, n))
    directed.sort_indices()
    edges = directed.sign() + directed.T.sign()
    edges.data = np.where(edges.data > 1, 1.0, ONE_WAY)
    closeness = directed.maximum(directed.T)
    closeness.data *= edges.data
    closeness.indptr = edges.indptr.astype(np.int64)
    closeness.indices = edges.indices.astype(np.int64)
    return Graph(edges, closeness, counts / (2 * reach) ** 2, near)


def partition(metis: ModuleType, graph: csr_array, size: int, alone: np.ndarray) -> np.ndarray:
    """Phase 1: bisect until each part is connected and has at most `size` rows. Some rows stay `alone`."""
    n = graph.shape[0]
    options = metis.Options(ufactor=_IMBALANCE, seed=0)
    parts = np.empty(n, np.int64)
    count = 0
    stack = [
        (np.arange(n), pieces(graph.indptr, graph.indices, np.log(graph.data), np.cumsum(alone) * alone))
    ]
    with task("CHAMELEON: parts", n) as advance:
        while stack:
            rows, found = stack.pop()
            for first, last in pairwise(found.edges):
                members = rows[found.vertices[first:last]]
                if len(members) <= size:
                    parts[members] = count
                    count += 1
                    advance(len(members))
                    continue
                edges = slice(found.starts[first], found.starts[last])
                starts = found.starts[first : last + 1] - edges.start
                adjacency = metis.CSRAdjacency(starts, found.neighbors[edges])
                sides = np.array(
                    metis.part_graph(2, adjacency, eweights=found.ticks[edges], options=options)[1], np.int64
                )
                if sides.min() == sides.max():  # METIS may leave a side of a tiny graph empty.
                    sides[len(sides) // 2 :] ^= 1
                stack.append((members, pieces(starts, found.neighbors[edges], found.logs[edges], sides)))
    return parts


def settled(graph: Graph, parts: np.ndarray) -> np.ndarray:
    """The parts, once rows have moved to where they are tied most strongly.

    Bisections must balance, so a part may hold the rims of two clusters, and would then bridge them.
    """
    ties = graph.closeness
    parts = parts.astype(np.int64)
    for _ in range(_SWEEPS):
        if not settle(ties.indptr, ties.indices, ties.data, graph.loops, parts):
            break
    return parts
