"""HDBSCAN (Campello, Moulavi and Sander, 2013): DBSCAN at every radius, and the clusters that last."""

from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable import Backend
from gpuclust.cluster.density.base import default_min_samples, is_of_numbers
from gpuclust.cluster.density.centers import Members
from gpuclust.cluster.density.mutual import LISTED, robust_tree, with_copies
from gpuclust.cluster.density.stable import AttachingClusterer, Selection, by_default, default_size
from gpuclust.data.checks import check_choice, check_count, check_enough_rows, check_flag, check_number
from gpuclust.data.source import unmasked
from gpuclust.errors import InputError, Parameter
from gpuclust.graph.components import numbered
from gpuclust.graph.condensed import CondensedTree
from gpuclust.graph.cuts import cut
from gpuclust.progress import showing, task
from gpuclust.space.density import Cores, find_cores, grid_step
from gpuclust.space.ranks import Collapsed


def no_finer_than(tree: CondensedTree, chosen: np.ndarray, distance: float, root: bool) -> np.ndarray:
    """A chosen cluster that is born under the distance gives way to an ancestor (Malzer and Baum, 2020).

    `root` says whether that may be the root.
    """
    clusters = np.flatnonzero(chosen)
    may_rise = (tree.births < distance) & (root | (tree.parents > 0))
    while (rising := may_rise[clusters]).any():
        clusters = np.unique(np.where(rising, tree.parents[clusters], clusters))
    return np.bincount(clusters, minlength=len(chosen)) > 0


def single_cluster(tree: CondensedTree, distance: float) -> Selection:
    """The root as the one cluster. It has the rows that last to this distance or, given 0, to its own end."""
    levels_of_children = np.append(tree.levels[tree.owners == 0], tree.births[1:][tree.parents[1:] == 0])
    births = tree.births.copy()
    births[0] = np.nextafter(distance or levels_of_children.min(), np.inf)
    return Selection(tree._replace(births=births), np.zeros(len(births), np.int64))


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
    max_cluster_size : int, optional
        Under "eom", a larger cluster gives way to those within it.
    allow_single_cluster : bool, default=False
        Let the root be the one cluster. Its rows are those that last to its end, or to
        `cluster_selection_epsilon`. With any of these three, no small clusters are added.
    alpha : float, default=1
        Distances are divided by this, and core distances are not.
    store_centers : {"centroid", "medoid", "both"}, optional
        Find these centres. A medoid takes all distances within its cluster.
    algorithm, leaf_size, n_jobs, copy
        Ignored, as the search is automatic and X is never changed. Code for scikit-learn may pass them.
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
    centroids_, medoids_ : arrays of shape (n_clusters_, d)
        With `store_centers`: each cluster's mean, and its row of least summed distance to the others. In
        both, a row counts by its probability.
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
        min_samples: int | None = None,
        cluster_selection_epsilon: float = 0.0,
        max_cluster_size: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        alpha: float = 1.0,
        algorithm: str = "auto",
        leaf_size: int = 40,
        n_jobs: int | None = None,
        cluster_selection_method: str = "eom",
        allow_single_cluster: bool = False,
        store_centers: str | None = None,
        copy: bool = True,
        *,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.min_cluster_size = min_cluster_size
        self.min_samples = min_samples
        self.cluster_selection_epsilon = cluster_selection_epsilon
        self.max_cluster_size = max_cluster_size
        self.metric = metric
        self.metric_params = metric_params
        self.alpha = alpha
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.cluster_selection_method = cluster_selection_method
        self.allow_single_cluster = allow_single_cluster
        self.store_centers = store_centers
        self.copy = copy
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster X. `y` is ignored."""
        size = self.min_cluster_size
        if size is not None:
            size = check_count("min_cluster_size", size, 2)
        min_samples = None if self.min_samples is None else check_count("min_samples", self.min_samples)
        self._check_options()
        space = self._space(X)
        if self.store_centers and not is_of_numbers(space):
            raise InputError(
                Parameter("store_centers"), " needs a table of numbers, not distances, series or text."
            )
        self.min_samples_ = min_samples or size or default_min_samples(space.n)
        self.min_cluster_size_ = size or default_size(space.n, self.min_samples_)
        check_enough_rows(space.n, self.min_samples_, "min_samples" if min_samples else "min_cluster_size")
        rows = self._collapse(space)
        with showing(self.verbose):
            with task("Core distances"):
                cores = find_cores(rows.space, rows.counts, rows.space, self.min_samples_, LISTED)
            if size is None:
                np.maximum(cores.distances, grid_step(rows.space, cores.lists), out=cores.distances)
            Z = with_copies(robust_tree(rows.space, cores, self.alpha), cores.distances, rows.counts)
        selection = self._select(Z, cores, rows.counts)
        labels = self._keep_selection(rows, selection, cores.distances)
        self._keep_trees(rows, Z, selection.tree)
        hint = f"The rows do not part into two groups of {self.min_cluster_size_} or more, and may be one."
        self._keep_labels(rows, labels, f"{hint} To look for smaller groups, lower min_cluster_size.")
        return self

    def dbscan_clustering(self, cut_distance: float, min_cluster_size: int = 5) -> Any:
        """Cut the fitted tree at one radius. That is DBSCAN, but with the border rows as noise.

        Parameters
        ----------
        cut_distance : float
            Rows are joined by the edges that are shorter than this, as in scikit-learn.
        min_cluster_size : int, default=5
            Smaller pieces are noise.

        Returns
        -------
        array of shape (n,)
            Numbered as `labels_` is.
        """
        check_is_fitted(self)
        cut_distance = check_number("cut_distance", cut_distance)
        least = check_count("min_cluster_size", min_cluster_size)
        Z = to_numpy(self.linkage_matrix_)
        pieces = cut(Z, n_clusters=1 + int(np.count_nonzero(Z[:, 2] >= cut_distance)))
        labels = np.where(np.bincount(pieces)[pieces] >= least, pieces, np.int32(-1))
        by_rank = to_numpy(self.condensed_tree_)[: len(labels), 1].astype(np.int64)
        labels[by_rank] = numbered(labels[by_rank])
        kept = ~np.isnan(to_numpy(self.core_distances_))
        return get_backend("portable", self.linkage_matrix_).asarray(unmasked(labels, kept, -1))

    @property
    def _distance_divisor(self) -> float:
        return self.alpha

    def _check_options(self) -> None:
        check_choice("cluster_selection_method", self.cluster_selection_method, ("eom", "leaf"))
        check_number("cluster_selection_epsilon", self.cluster_selection_epsilon)
        check_number("alpha", self.alpha, 1e-30, 1e30)  # So that no scaled distance overflows or vanishes.
        check_flag("allow_single_cluster", self.allow_single_cluster)
        if self.max_cluster_size is not None:
            check_count("max_cluster_size", self.max_cluster_size)
        if self.store_centers is not None:
            check_choice("store_centers", self.store_centers, ("centroid", "medoid", "both"))

    def _select(self, Z: np.ndarray, cores: Cores, counts: np.ndarray) -> Selection:
        method, size = self.cluster_selection_method, self.min_cluster_size_
        epsilon = self.cluster_selection_epsilon
        single = bool(self.allow_single_cluster) and len(Z) + 1 >= size
        most = self.max_cluster_size if method == "eom" else None
        if not (self.min_cluster_size or epsilon or single or most):
            return by_default(Z, size, method, cores, counts)
        tree = CondensedTree.of(Z, size)
        if method == "eom":
            chosen = tree.most_stable(tree.sizes <= (most or np.inf), single)
        else:
            chosen = tree.leaves()
            chosen[0] = single and len(chosen) == 1
        chosen = no_finer_than(tree, chosen, epsilon, single)
        if chosen[0]:
            return single_cluster(tree, epsilon)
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
        self._keep_centers(Members(rows, labels, strengths))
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

    def _keep_centers(self, members: Members) -> None:
        export = members.rows.space.source.export
        self.__dict__.pop("centroids_", None)  # They may be an earlier fit's.
        self.__dict__.pop("medoids_", None)
        if self.store_centers in ("centroid", "both"):
            self.centroids_ = export(members.centroids())
        if self.store_centers in ("medoid", "both"):
            self.medoids_ = export(members.medoids())
