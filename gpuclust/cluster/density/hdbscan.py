"""HDBSCAN (Campello, Moulavi and Sander, 2013): DBSCAN at every radius, and the clusters that last."""

from typing import Any, Self

import numpy as np

from gpuclust.backend.portable import Backend
from gpuclust.cluster.density.base import default_min_samples
from gpuclust.cluster.density.stable import AttachingClusterer, Selection, by_default, choose, default_size
from gpuclust.data.checks import check_choice, check_count, check_enough_rows, check_number
from gpuclust.graph.components import numbered
from gpuclust.graph.condensed import CondensedTree
from gpuclust.graph.merges import Merges
from gpuclust.graph.spanning import spanning_tree
from gpuclust.progress import showing, task
from gpuclust.space import Space
from gpuclust.space.density import Cores, find_cores, grid_step, most_reachable
from gpuclust.space.ranks import Collapsed
from gpuclust_cpu import threads
from gpuclust_cpu.sequential.reaching import Lists, lightest_listed

#: The neighbours that are kept for each row. Most edges of the tree are among them.
_LISTED = 12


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

        threads.run(look, len(askers), threads.grain_for(len(askers), 30 * _LISTED))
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


def no_finer_than(tree: CondensedTree, chosen: np.ndarray, distance: float) -> np.ndarray:
    """A chosen cluster that is born under the distance gives way to an ancestor (Malzer and Baum, 2020)."""
    clusters = np.flatnonzero(chosen)
    while (rising := (tree.births[clusters] < distance) & (tree.parents[clusters] > 0)).any():
        clusters = np.unique(np.where(rising, tree.parents[clusters], clusters))
    return np.bincount(clusters, minlength=len(chosen)) > 0


def nearness(levels: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """The density at each level as a share of that at `ends`, and at most 1."""
    return np.divide(ends, levels, out=np.ones(len(levels)), where=levels > ends)


class HDBSCAN(AttachingClusterer):
    """Clusters of any shape and of unlike densities, with noise set apart.

    A row's core distance reaches its `min_samples`-th nearest row, itself included. Two rows are as far apart
    as the greatest of their distance and their core distances. The single-linkage tree of that is cut from
    the top, equal heights together, and the clusters that last longest are kept.

    Parameters
    ----------
    min_cluster_size : int, optional
        Smaller pieces are noise. By default √n, but a smaller group that stands clear of all other rows is
        a cluster too.
    min_samples : int, optional
        `min_cluster_size` if that is given, as in scikit-learn. Otherwise 10, or √n if that is less.
    metric : str, default="euclidean"
        Any metric of `cdist`, or "precomputed" for a square or condensed matrix.
    metric_params : dict, optional
    cluster_selection_method : {"eom", "leaf"}, default="eom"
        Keep the most stable clusters ("excess of mass"), or the finest.
    cluster_selection_epsilon : float, default=0
        Do not part clusters that are nearer to each other than this.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : array of shape (n,)
        From 0, in the order of the clusters' least rows; -1 for noise and for a masked row.
    n_clusters_ : int
    probabilities_ : array of shape (n,)
        How firmly each row belongs to its cluster: 1 if it stays to the cluster's end, 0 for noise.
    outlier_scores_ : array of shape (n,)
        GLOSH: from 0 for a row as dense as the densest of the cluster it falls out of, toward 1.
    core_distances_ : array of shape (n,)
        These three are NaN for a masked row.
    linkage_matrix_ : array of shape (n − 1, 4)
        The tree of the rows that are not masked, as `linkage` gives it.
    condensed_tree_ : array of shape (n + clusters − 1, 4)
        Parent, child, distance and size, which `plots.condensed_tree` draws. Clusters are numbered from n.
    min_cluster_size_, min_samples_ : int
        The values that were used.

    Examples
    --------
    >>> from gpuclust import HDBSCAN
    >>> model = HDBSCAN(3).fit([[0], [1], [2], [20], [22], [24], [90]])
    >>> model.labels_.tolist(), model.predict([[23], [60]]).tolist()
    ([0, 0, 0, 1, 1, 1, -1], [1, -1])
    """

    _mutual = True

    def __init__(
        self,
        min_cluster_size: int | None = None,
        *,
        min_samples: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        cluster_selection_method: str = "eom",
        cluster_selection_epsilon: float = 0.0,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.cluster_selection_method = cluster_selection_method
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster X. `y` is ignored."""
        size = self.min_cluster_size
        if size is not None:
            size = check_count("min_cluster_size", size, 2)
        min_samples = None if self.min_samples is None else check_count("min_samples", self.min_samples)
        check_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf"))
        check_number("cluster_selection_epsilon", self.cluster_selection_epsilon)
        space = self._space(X)
        self.min_samples_ = min_samples or size or default_min_samples(space.n)
        self.min_cluster_size_ = size or default_size(space.n, self.min_samples_)
        check_enough_rows(space.n, self.min_samples_, "min_samples" if min_samples else "min_cluster_size")
        rows = self._collapse(space)
        with showing(self.verbose):
            with task("Core distances"):
                cores = find_cores(rows.space, rows.counts, rows.space, self.min_samples_, _LISTED)
            if size is None:
                np.maximum(cores.distances, grid_step(rows.space, cores.lists), out=cores.distances)
            Z = with_copies(mutual_reachability_tree(rows.space, cores), cores.distances, rows.counts)
        selection = self._select(Z, cores, rows.counts)
        labels = self._keep_selection(rows, selection, cores.distances)
        self._keep_trees(rows, Z, selection.tree)
        hint = f"The rows do not part into two groups of {self.min_cluster_size_} or more, and may be one."
        self._keep_labels(rows, labels, f"{hint} To look for smaller groups, lower min_cluster_size.")
        return self

    def _select(self, Z: np.ndarray, cores: Cores, counts: np.ndarray) -> Selection:
        method, size = self.cluster_selection_method, self.min_cluster_size_
        if self.min_cluster_size is None and not self.cluster_selection_epsilon:
            return by_default(Z, size, method, cores, counts)
        tree = CondensedTree.of(Z, size)
        chosen = no_finer_than(tree, choose(tree, method), self.cluster_selection_epsilon)
        return Selection(tree, tree.holders(chosen))

    def _keep_selection(self, rows: Collapsed, selection: Selection, cores: np.ndarray) -> np.ndarray:
        """Returns the labels of the distinct rows."""
        tree = selection.tree
        firsts = np.cumsum(rows.counts) - rows.counts  # The rank of each distinct row's first copy.
        clusters = selection.clusters[firsts]
        levels = tree.levels[firsts]
        labels = numbered(clusters)
        strengths = np.where(labels < 0, 0.0, nearness(levels, tree.ends()[clusters]))
        scores = 1 - nearness(levels, tree.ends(of_descendants=True)[tree.owners[firsts]])
        per_row = rows.space.source.per_row
        self.probabilities_ = per_row(strengths[rows.inverse], np.nan)
        self.outlier_scores_ = per_row(scores[rows.inverse], np.nan)
        self.core_distances_ = per_row(cores[rows.inverse], np.nan)
        self.row_cores_, self.row_counts_ = cores, rows.counts
        self._keep_levels(labels, clusters, selection.levels)
        return labels

    def _keep_trees(self, rows: Collapsed, Z: np.ndarray, tree: CondensedTree) -> None:
        """With the rows numbered as the user has them."""
        by_rank = rows.rows_by_rank()
        names = np.append(by_rank, len(by_rank) + np.arange(len(Z)))
        left, right = names[Z[:, 0].astype(np.int64)], names[Z[:, 1].astype(np.int64)]
        Z[:, 0], Z[:, 1] = np.minimum(left, right), np.maximum(left, right)
        table = tree.table()
        table[: len(by_rank), 1] = by_rank
        self.linkage_matrix_, self.condensed_tree_ = map(rows.space.source.export, (Z, table))
