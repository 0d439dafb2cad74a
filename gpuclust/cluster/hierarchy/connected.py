"""`AgglomerativeClustering`: `Agglomerative` with scikit-learn's arguments, and merges along a graph."""

import heapq
import warnings
from typing import Any, Self

import numpy as np
from scipy.sparse import coo_array, triu
from sklearn.utils import check_array

from gpuclust.backend import jobs
from gpuclust.backend.arrays import free_host_memory, require_memory
from gpuclust.backend.portable import Backend
from gpuclust.cluster.by_distance import MetricClusterer
from gpuclust.cluster.hierarchy.agglomerative import LINKAGES, grow
from gpuclust.data.checks import check_choice, check_count, check_enough_rows, check_number
from gpuclust.graph.components import components
from gpuclust.graph.cuts import coefficient, cut
from gpuclust.progress import showing, task
from gpuclust.space import Space
from gpuclust_cpu.sequential import adjacent

#: The edges that are measured at a time, as the diagonal of a block.
_EDGES = 64
_MERGES_A_CALL = 20_000
#: An edge is two int64 here, and takes eight more numbers while `adjacent.Graph` is built.
_EDGE_BYTES = 80


def edges_of(connectivity: Any, space: Space) -> tuple[np.ndarray, int]:
    """The (m, 2) pairs of rows that may merge, and into how many parts they fell before those were joined.

    As in scikit-learn, each two parts are then joined where they are closest.
    """
    graph = check_array(connectivity, accept_sparse=True, input_name="connectivity")
    n_given, kept = space.source.n_given, space.source.user_rows(np.arange(space.n))
    if graph.shape != (n_given, n_given):
        raise ValueError(f"connectivity must have the shape {(n_given, n_given)}, not {graph.shape}.")
    linked = coo_array(graph).tocsr()[kept][:, kept] != 0
    edges = np.column_stack(triu(linked + linked.T, 1).nonzero()).astype(np.int64)
    parts = components(edges, space.n)
    count = int(parts.max()) + 1
    if count > 1:
        needed = _EDGE_BYTES * (count * (count - 1) // 2)
        what = f"Joining each two of the {count:,} connected components of the connectivity matrix"
        require_memory(needed, free_host_memory(), what, "Link each row to more neighbours.")
        message = (
            f"The number of connected components of the connectivity matrix is {count}. "
            "They are joined where they are closest."
        )
        warnings.warn(message, stacklevel=4)
    return np.vstack([edges, *(_bridges(space, parts, part) for part in range(1, count))]), count


def _bridges(space: Space, parts: np.ndarray, part: int) -> np.ndarray:
    """The closest pair of rows between this part and each earlier one."""
    own, earlier = np.flatnonzero(parts == part), np.flatnonzero(parts < part)
    nearest, distances = (
        space.backend.to_host(each)[:, 0] for each in space.subset(own).nearest(space.subset(earlier))
    )
    order = np.lexsort((distances, parts[earlier]))
    closest = order[np.unique(parts[earlier][order], return_index=True)[1]]
    return np.column_stack([earlier[closest], own[nearest[closest]]])


def grow_along(space: Space, edges: np.ndarray, method: str) -> np.ndarray:
    """The linkage matrix, when only clusters that share an edge may merge. The host makes the merges."""
    kind = adjacent.KINDS.index(check_choice("With connectivity, linkage", method, adjacent.KINDS))
    backend, means = space.backend, np.empty((0, 0))
    if method != "ward":
        pieces = np.array_split(edges, -(-len(edges) // _EDGES)) if len(edges) else []
        costs = np.concatenate(
            [[], *(np.diagonal(backend.to_host(space.block(*piece.T))) for piece in pieces)]
        )
    elif space.metric.term == "square" and space.metric.root and space.metric.weights is None:
        means = backend.to_host(space.rows).astype(np.float64)
        costs = np.zeros(len(edges))
    else:
        raise ValueError(
            f"Ward linkage is defined by means, so it needs the euclidean metric, not {space.metric.name!r}."
        )
    graph, Z = adjacent.graph_of(kind, space.n, edges, costs, means), np.empty((space.n - 1, 4))
    with task("Merging", len(Z)) as advance:
        for start in range(0, len(Z), _MERGES_A_CALL):
            stop = min(start + _MERGES_A_CALL, len(Z))
            adjacent.merge(kind, graph, means, Z, start, stop)
            advance(stop - start)
    return Z


def numbered_by_heap(Z: np.ndarray, k: int) -> np.ndarray:
    """The labels of k clusters in scikit-learn's order: that of a heap of their nodes, the latest on top."""
    n = len(Z) + 1
    nodes = [-(2 * n - 2)]
    for _ in range(k - 1):
        left, right = Z[-nodes[0] - n, :2].astype(int).tolist()
        heapq.heappush(nodes, -left)
        heapq.heappushpop(nodes, -right)
    leaves = -np.array(nodes)
    while (inner := leaves >= n).any():
        leaves[inner] = Z[leaves[inner] - n, 0]
    labels, numbers = cut(Z, n_clusters=k), np.empty(k, np.int32)
    numbers[labels[leaves]] = np.arange(k)
    return numbers[labels]


class AgglomerativeClustering(MetricClusterer):
    """`Agglomerative` with the arguments, the attributes and the numbering of scikit-learn's class.

    Under single linkage the tree is the same, but the labels and the order of two children may differ.

    Parameters
    ----------
    n_clusters : int or None, default=2
        None with a `distance_threshold`.
    metric, metric_params, linkage, backend, verbose
        As for `Agglomerative`.
    connectivity : matrix of shape (n, n), or a function of X that makes one, optional
        Only clusters that it links may merge. Ward's linkage then measures between their means; single,
        complete and average linkage go by the lengths of the links.
    distance_threshold : float, optional
        Undo as many merges as are this high or higher.
    memory, compute_full_tree, compute_distances
        Ignored: the whole tree is always made, with its heights.

    Attributes
    ----------
    labels_ : array of shape (n,)
    children_ : array of shape (n − 1, 2)
    distances_ : array of shape (n − 1,)
    linkage_matrix_, coefficient_
        As for `Agglomerative`.
    n_clusters_, n_leaves_, n_connected_components_ : int

    Examples
    --------
    >>> from gpuclust import AgglomerativeClustering
    >>> chain = [[0, 1, 0], [1, 0, 1], [0, 1, 0]]
    >>> AgglomerativeClustering(connectivity=chain).fit([[0], [9], [1]]).children_.tolist()
    [[1, 2], [0, 3]]
    """

    def __init__(
        self,
        n_clusters: int | None = 2,
        *,
        metric: Any = "euclidean",
        memory: Any = None,
        connectivity: Any = None,
        compute_full_tree: str | bool = "auto",
        linkage: str = "ward",
        distance_threshold: float | None = None,
        compute_distances: bool = False,
        metric_params: dict[str, Any] | None = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.metric = metric
        self.memory = memory
        self.connectivity = connectivity
        self.compute_full_tree = compute_full_tree
        self.linkage = linkage
        self.distance_threshold = distance_threshold
        self.compute_distances = compute_distances
        self.metric_params = metric_params
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Grow the tree of X and cut it. `y` is ignored."""
        if (self.n_clusters is None) == (self.distance_threshold is None):
            raise ValueError(
                "Exactly one of n_clusters and distance_threshold must be given. Set the other to None."
            )
        k = 1 if self.n_clusters is None else check_count("n_clusters", self.n_clusters)
        check_number("distance_threshold", self.distance_threshold or 0)
        space = self._space(X)
        check_enough_rows(space.n, k)
        with showing(self.verbose):
            Z = self._grow(X, space)
        if self.distance_threshold is not None:
            k = int(np.count_nonzero(Z[:, 2] >= self.distance_threshold)) + 1
        export = space.source.export
        self.linkage_matrix_, self.coefficient_ = export(Z), coefficient(Z)
        self.children_, self.distances_ = export(Z[:, :2].astype(np.int64)), export(Z[:, 2].copy())
        self.labels_ = space.source.per_row(numbered_by_heap(Z, k))
        self.n_clusters_, self.n_leaves_ = k, space.n
        return self

    def _grow(self, X: Any, space: Space) -> np.ndarray:
        self.n_connected_components_ = 1
        if self.connectivity is None:
            return grow(space, check_choice("linkage", self.linkage, LINKAGES))
        graph = self.connectivity(X) if callable(self.connectivity) else self.connectivity
        edges, self.n_connected_components_ = edges_of(graph, space)
        return grow_along(space, edges, self.linkage)

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        return (
            jobs.linkage(rows, self.linkage, self.metric)
            if self.connectivity is None
            else jobs.one_pass(rows)
        )
