"""CHAMELEON (Karypis, Han and Kumar, 1999): cut a neighbour graph into small parts, and merge those."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

import numpy as np
from scipy.cluster.hierarchy import DisjointSet
from scipy.sparse import csr_array

from gpuclust.backend import jobs
from gpuclust.backend.arrays import free_host_memory, require_memory
from gpuclust.backend.portable import Backend
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.hierarchy.agglomerative import grow
from gpuclust.cluster.hierarchy.base import warn_of_fewer
from gpuclust.cluster.hierarchy.chameleon_parts import Graph, neighbor_graph, partition, settled
from gpuclust.data.checks import check_count, check_enough_rows, check_number
from gpuclust.data.far_groups import tame_rows
from gpuclust.data.sampling import on_host
from gpuclust.errors import Parameter
from gpuclust.extras import require
from gpuclust.graph.components import components
from gpuclust.graph.cuts import normalized_cut
from gpuclust.measures.effort import require_search_time
from gpuclust.progress import showing
from gpuclust.space import Space
from gpuclust.space.ranks import Ranked, ranked
from gpuclust.stats.means import given, means_by_label
from gpuclust_cpu.sequential.parts import Bond, merge_parts

#: The default part is this share of the rows, or of the mean cluster if that is smaller.
PART_OF_ALL = 1 / 300
PART_OF_CLUSTER = 1 / 6
#: A cluster under this share of the mean size is a stray, which the cut leaves attached if it can.
STRAY_SHARE = 0.1
#: A graph with hubs is also tried with this many times the neighbours.
WIDER = 3
_BYTES_PER_NEIGHBOR = 200


class Outcome(NamedTuple):
    labels: np.ndarray
    n_parts: int
    n_neighbors: int


def without_wild(backend: Backend, distinct: Ranked, k: int) -> Ranked:
    """The rows that are not wild, if `k` are left. A wild row goes with its nearest, and adds no weight.

    Rows that share a fill value are each other's neighbours, and would be a cluster.
    """
    tame = tame_rows(distinct.rows, distinct.counts.astype(np.float64))
    if tame.all() or tame.sum() < k:
        return distinct
    rows = distinct.rows[tame]
    wild = distinct.rows[~tame]
    stands_for = np.cumsum(tame) - 1
    nearest = backend.nearest_center(backend.asarray(wild), backend.asarray(rows.astype(np.float64)))
    stands_for[~tame] = backend.to_host(nearest)
    return Ranked(rows, distinct.counts[tame], stands_for[distinct.inverse])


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
    count = int(parts.max()) + 1
    _, means = means_by_label(on_host(rows), given(parts), count)
    leaves = list(range(count))  # A part of each cluster of the tree.
    merges = []
    for a, b in grow(Space(backend, backend.asarray(means)), "single")[:, :2].astype(int).tolist():
        merges.append((leaves[a], leaves[b]))
        leaves.append(leaves[a])
    return merges


def cut_merges(
    merges: list[tuple[int, int]], bridging: list[tuple[int, int]], sizes: np.ndarray, k: int
) -> np.ndarray:
    """The cluster of each part, once the last merges are undone.

    Bridges go first. Among them, and then among the merges, those that attach a stray go last.
    """
    joined = DisjointSet(range(len(sizes)))
    rows = sizes.tolist()
    done, ranks = [], []
    stray = STRAY_SHARE * sizes.sum() / k
    for step, (i, j) in enumerate(merges + bridging):
        a, b = rows[joined[i]], rows[joined[j]]
        if joined.merge(i, j):
            rows[joined[i]] = a + b
            done.append((i, j))
            ranks.append(2 * (step >= len(merges)) + (min(a, b) >= stray))
    kept = np.argsort(ranks, kind="stable")[: max(len(sizes) - k, 0)]
    return components(np.array(done, np.int64).reshape(-1, 2)[kept], len(sizes))


def outcomes(
    backend: Backend, distinct: Ranked, graph: Graph, parts: np.ndarray, k: int, alpha: float, hubs: bool
) -> Iterator[Outcome]:
    """Phase 2: merge the parts, and undo the last merges. With `hubs`, that is done in two ways."""
    sizes = np.bincount(parts, distinct.counts)
    for even in (False, True) if hubs else (False,):
        merges = merge_parts(bonds_between(graph, parts), alpha, even)
        bridging = bridges(backend, distinct.rows, parts) if len(sizes) - len(merges) > k else []
        labels = settled(graph, cut_merges(merges, bridging, sizes, k)[parts])
        yield Outcome(labels, len(sizes), graph.near.shape[1])


def _require_room(n: int, neighbors: int) -> None:
    what = f"CHAMELEON with {neighbors} neighbours for each of {n} rows"
    advice = "Lower ", Parameter("n_neighbors"), ", or use CURE or Birch."
    require_memory(_BYTES_PER_NEIGHBOR * n * neighbors, free_host_memory(), what, advice)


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
        By default 2 ln n, for n distinct rows, but at most half of the mean cluster. In many dimensions,
        three times as many are also tried.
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
        That of the result which was kept.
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
        self.n_clusters = n_clusters
        self.n_neighbors = n_neighbors
        self.alpha = alpha
        self.partition_size = partition_size
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X. `y` is ignored."""
        k = check_count("n_clusters", self.n_clusters)
        alpha = check_number("alpha", self.alpha, 0, 1000)
        metis = require("pymetis", "chameleon", "CHAMELEON")
        source = self._in_memory(X, fitting=True)
        check_enough_rows(source.n_rows, k)
        backend = source.backend
        distinct = without_wild(backend, ranked(Space(backend, source.rows)), k)
        space = Space(backend, backend.asarray(distinct.rows))
        advice = "Cluster a sample, or use Birch or CURE."
        require_search_time(space, f"CHAMELEON on {space.n:,} distinct rows", advice)
        n_neighbors, size = self._scales(space.n, k)
        best = Outcome(np.arange(space.n), space.n, n_neighbors)
        if space.n > k:
            with showing(self.verbose):
                graphs = [neighbor_graph(space, distinct.counts, n_neighbors)]
                hubs = graphs[0].has_hubs
                wider = min(WIDER * n_neighbors, space.n // (2 * k))
                if hubs and self.n_neighbors is None and wider > n_neighbors:
                    _require_room(space.n, n_neighbors + wider)
                    graphs.append(neighbor_graph(space, distinct.counts, wider))
                heavy = distinct.counts >= size * np.median(distinct.counts)  # Each outweighs a usual part.
                found: list[Outcome] = []
                for graph in graphs:
                    parts = settled(graph, partition(metis, graph.closeness, size, heavy))
                    found += outcomes(backend, distinct, graph, parts, k, alpha, hubs)
            best = min(found, key=lambda each: normalized_cut(graph.near, distinct.counts, each.labels, k))
        self.labels_ = source.per_row(best.labels[distinct.inverse].astype(np.int32))
        self.n_neighbors_ = best.n_neighbors
        self.n_parts_ = best.n_parts
        self.n_clusters_ = int(best.labels.max()) + 1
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
        _require_room(n, neighbors)
        return neighbors, size
