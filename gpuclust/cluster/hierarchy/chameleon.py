"""CHAMELEON (Karypis, Han and Kumar, 1999): cut a neighbour graph into small parts, and merge those."""

import math
from itertools import pairwise
from types import ModuleType
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csr_array

from gpuclust.backend import jobs
from gpuclust.backend.arrays import free_host_memory, require_memory
from gpuclust.backend.metrics import EUCLIDEAN
from gpuclust.backend.portable import Backend
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.hierarchy.agglomerative import linkage
from gpuclust.cluster.hierarchy.base import warn_of_fewer
from gpuclust.cluster.hierarchy.distinct import Distinct, distinct_rows
from gpuclust.data.checks import check_count, check_enough_rows, check_number
from gpuclust.data.far_groups import tame_rows
from gpuclust.extras import require
from gpuclust.graph.components import components
from gpuclust.measures.effort import require_search_time
from gpuclust.progress import showing, task
from gpuclust.space import Space
from gpuclust_cpu.sequential.parts import Bond, merge_parts, pieces, settle

#: What an edge counts for if only one end has the other among its nearest. Those of noise are mostly such.
ONE_WAY = 0.1
#: The default part is this share of the rows, or of the mean cluster if that is smaller.
PART_OF_ALL = 1 / 300
PART_OF_CLUSTER = 1 / 6
#: A cluster under this share of the mean size is a stray, which the cut leaves attached if it can.
STRAY_SHARE = 0.1
#: METIS may give one side of a bisection 1.2 times its half, and so follow a gap that is off centre.
_IMBALANCE = 200
_SWEEPS = 10
_BYTES_PER_NEIGHBOR = 200


class Graph(NamedTuple):
    """Symmetric matrices over the distinct rows, with the same edges in the same order."""

    #: How much each edge counts, and that times its closeness.
    edges: csr_array
    closeness: csr_array
    #: The closeness of a row to itself, which gives a part of one row something to compare with.
    loops: np.ndarray


def without_wild(backend: Backend, distinct: Distinct, k: int) -> Distinct:
    """The rows that are not wild, if `k` are left. A wild row goes with its nearest, and adds no weight.

    Rows that share a fill value are each other's neighbours, and would be a cluster.
    """
    tame = tame_rows(distinct.rows, distinct.counts.astype(np.float64))
    if tame.all() or tame.sum() < k:
        return distinct
    rows, wild = distinct.rows[tame], distinct.rows[~tame]
    stands_for = np.cumsum(tame) - 1
    nearest = backend.nearest_center(backend.asarray(wild), backend.asarray(rows.astype(np.float64)))
    stands_for[~tame] = backend.to_host(nearest)
    return Distinct(rows, distinct.counts[tame], stands_for[distinct.inverse])


def neighbor_graph(backend: Backend, distinct: Distinct, k: int) -> Graph:
    """Join each row to its k nearest.

    Closeness is a density, rows over a squared length: the edge's own, plus the mean distance to the
    neighbours at its sparser end. So neither a chance pair of close rows nor a row of noise binds much.
    """
    n, rows, own = len(distinct.rows), backend.asarray(distinct.rows), backend.arange(len(distinct.rows))
    with task("CHAMELEON: neighbours", 1) as advance:
        near, lengths = map(backend.to_host, backend.index(rows, EUCLIDEAN).nearest(rows, k, (own, own)))
        advance()
    lengths = np.clip(lengths / (np.median(lengths) or 1.0), 1e-60, 1e60)  # No units, and no overflow.
    reach, counts = lengths.mean(axis=1), distinct.counts / np.median(distinct.counts)
    spans = lengths + np.maximum(reach[:, None], reach[near])
    values = np.minimum(counts[:, None], counts[near]) / spans**2
    directed = csr_array((values.ravel(), near.ravel(), np.arange(0, n * k + 1, k)), (n, n))
    directed.sort_indices()
    closeness, edges = directed.maximum(directed.T), directed.sign() + directed.T.sign()
    edges.data = np.where(edges.data > 1, 1.0, ONE_WAY)
    closeness.data *= edges.data
    closeness.indptr, closeness.indices = (each.astype(np.int64) for each in (edges.indptr, edges.indices))
    return Graph(edges, closeness, counts / (2 * reach) ** 2)


def partition(metis: ModuleType, graph: csr_array, size: int, alone: np.ndarray) -> np.ndarray:
    """Phase 1: bisect until each part is connected and has at most `size` rows. Some rows stay `alone`."""
    n, options = graph.shape[0], metis.Options(ufactor=_IMBALANCE, seed=0)
    parts, count = np.empty(n, np.int64), 0
    stack = [
        (np.arange(n), pieces(graph.indptr, graph.indices, np.log(graph.data), np.cumsum(alone) * alone))
    ]
    with task("CHAMELEON: parts", n) as advance:
        while stack:
            rows, found = stack.pop()
            for first, last in pairwise(found.edges):
                members, starts = rows[found.vertices[first:last]], found.starts[first : last + 1]
                if len(members) <= size:
                    parts[members], count = count, count + 1
                    advance(len(members))
                    continue
                edges, starts = slice(starts[0], starts[-1]), starts - starts[0]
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
    ties, parts = graph.closeness, parts.astype(np.int64)
    for _ in range(_SWEEPS):
        if not settle(ties.indptr, ties.indices, ties.data, graph.loops, parts):
            break
    return parts


def bonds_between(graph: Graph, parts: np.ndarray) -> list[dict[int, Bond]]:
    members = csr_array((np.ones(len(parts)), parts, np.arange(len(parts) + 1)))
    loops = zip(np.bincount(parts).tolist(), np.bincount(parts, graph.loops).tolist(), strict=True)
    bonds = [{part: Bond(*loop)} for part, loop in enumerate(loops)]
    edges, closeness = ((members.T @ matrix @ members).sorted_indices().tocoo() for matrix in graph[:2])
    for i, j, *bond in zip(
        *(each.tolist() for each in (*edges.coords, edges.data, closeness.data)), strict=True
    ):
        bonds[i][j] = Bond(*bond).plus(bonds[i].get(j, Bond(0.0, 0.0)))
    return bonds


def bridges(backend: Backend, rows: np.ndarray, parts: np.ndarray) -> list[tuple[int, int]]:
    """Merges that join all parts by single linkage of their means, for a graph in too many pieces."""
    members = csr_array((1 / np.bincount(parts)[parts], parts, np.arange(len(parts) + 1)))
    leaves, merges = list(range(members.shape[1])), []
    for a, b in linkage(members.T @ rows, "single", backend=backend)[:, :2].astype(int).tolist():
        merges.append((leaves[a], leaves[b]))
        leaves.append(leaves[a])
    return merges


def cut_merges(
    merges: list[tuple[int, int]], bridging: list[tuple[int, int]], sizes: np.ndarray, k: int
) -> np.ndarray:
    """The cluster of each part, once the last merges are undone.

    Bridges go first. Among them, and then among the merges, those that attach a stray go last.
    """
    joined, rows, done, ranks = DisjointSet(range(len(sizes))), sizes.tolist(), [], []
    stray = STRAY_SHARE * sizes.sum() / k
    for step, (i, j) in enumerate(merges + bridging):
        a, b = rows[joined[i]], rows[joined[j]]
        if joined.merge(i, j):
            rows[joined[i]] = a + b
            done.append((i, j))
            ranks.append(2 * (step >= len(merges)) + (min(a, b) >= stray))
    kept = np.argsort(ranks, kind="stable")[: max(len(sizes) - k, 0)]
    return components(np.array(done, np.int64).reshape(-1, 2)[kept], len(sizes))


class Chameleon(Clusterer):
    """Clusters of any shape and density, in noise. It needs the `chameleon` extra, for METIS.

    The graph of nearest neighbours is cut into many small parts. Then the two clusters with the highest
    relative interconnectivity × relative closeness ** `alpha` merge, again and again. As in Chameleon 2,
    a part that falls apart is split, and a cluster's own interconnectivity and closeness come from all its
    edges, not from one more bisection. After each phase, rows on a border go where they are tied most
    strongly. The result does not depend on the order of the rows. Noise joins a cluster.

    Parameters
    ----------
    n_clusters : int, default=2
    n_neighbors : int, optional
        By default 2 ln n, for n distinct rows, but at most half of the mean cluster.
    alpha : float, default=2.0
        Above 1, closeness matters more than interconnectivity.
    partition_size : int, optional
        The most distinct rows in a part. By default n / 300, or a sixth of the mean cluster if that is
        less, but no fewer than the default `n_neighbors`.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : int32 array of shape (n_samples,)
    n_clusters_ : int
    n_neighbors_ : int
    n_parts_ : int
        How many parts the first phase made.

    References
    ----------
    G. Karypis, E.-H. Han and V. Kumar, "CHAMELEON: hierarchical clustering using dynamic modeling", 1999.
    T. Barton, T. Bruna and P. Kordik, "Chameleon 2: an improved graph-based clustering algorithm", 2019.

    Examples
    --------
    >>> from sklearn.datasets import make_moons
    >>> from sklearn.metrics import adjusted_rand_score
    >>> from gpuclust import Chameleon
    >>> X, moon = make_moons(1000, noise=0.06, random_state=0)
    >>> adjusted_rand_score(moon, Chameleon(2).fit_predict(X))
    1.0
    """

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        n_neighbors: int | None = None,
        alpha: float = 2.0,
        partition_size: int | None = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters, self.n_neighbors, self.alpha = n_clusters, n_neighbors, alpha
        self.partition_size, self.backend, self.verbose = partition_size, backend, verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        k, alpha = check_count("n_clusters", self.n_clusters), check_number("alpha", self.alpha, 0, 1000)
        metis = require("pymetis", "chameleon", "CHAMELEON")
        source = self._in_memory(X, fitting=True)
        check_enough_rows(source.n_rows, k)
        backend = source.backend
        distinct = without_wild(backend, distinct_rows(backend.to_host(source.rows)), k)
        require_search_time(
            Space(backend, backend.asarray(distinct.rows)),
            f"CHAMELEON on {len(distinct.rows):,} distinct rows",
            "Cluster a sample, or use Birch or CURE.",
        )
        self.n_neighbors_, size = self._scales(len(distinct.rows), k)
        labels = parts = np.arange(len(distinct.rows))
        if len(parts) > k:
            with showing(self.verbose):
                graph = neighbor_graph(backend, distinct, self.n_neighbors_)
                heavy = distinct.counts >= size * np.median(distinct.counts)  # Each outweighs a usual part.
                parts = settled(graph, partition(metis, graph.closeness, size, heavy))
                merges, sizes = (
                    merge_parts(bonds_between(graph, parts), alpha),
                    np.bincount(parts, distinct.counts),
                )
                bridging = bridges(backend, distinct.rows, parts) if len(sizes) - len(merges) > k else []
                labels = settled(graph, cut_merges(merges, bridging, sizes, k)[parts])
        self.labels_ = source.per_row(labels[distinct.inverse].astype(np.int32))
        self.n_parts_, self.n_clusters_ = int(parts.max()) + 1, int(labels.max()) + 1
        warn_of_fewer(self.n_clusters_, k, "X has too few distinct rows.")
        return self

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        return jobs.neighbor_searches(rows)

    def _scales(self, n: int, k: int) -> tuple[int, int]:
        """The neighbours of a row, and the size of a part: small enough to give `k` parts or more."""
        usual = max(1, min(int(2 * math.log(n)), n // (2 * k)))
        size = max(usual, int(n * min(PART_OF_ALL, PART_OF_CLUSTER / k)))
        if self.partition_size is not None:
            size = min(check_count("partition_size", self.partition_size), max(1, n // k))
        neighbors = min(
            usual if self.n_neighbors is None else check_count("n_neighbors", self.n_neighbors), n - 1
        )
        what = f"CHAMELEON with {neighbors} neighbours for each of {n} rows"
        advice = "Lower n_neighbors, or use CURE or Birch."
        require_memory(_BYTES_PER_NEIGHBOR * n * neighbors, free_host_memory(), what, advice)
        return neighbors, size
