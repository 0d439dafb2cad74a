"""BIRCH (Zhang, Ramakrishnan and Livny, 1996): sum the rows up in a small tree, and cluster that."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin, clone

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import Sums
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.centroids.lloyd import Means, lloyd
from gpuclust.cluster.centroids.passes import Assignment
from gpuclust.cluster.hierarchy.base import warn_of_fewer
from gpuclust.data.checks import LARGEST_VALUE, check_count, check_enough_rows, check_number
from gpuclust.data.far_groups import wild_fence
from gpuclust.data.sampling import on_host
from gpuclust.data.source import ArraySource, Block, Source
from gpuclust.data.wide import map_distances
from gpuclust.data.wild import Fence
from gpuclust.graph.cuts import cut
from gpuclust.graph.of_means import weighted_ward
from gpuclust.progress import showing, task
from gpuclust.stats.means import Labeller, exact_means, given, means_by_label, weights_in
from gpuclust_cpu.sequential import cftree
from gpuclust_cpu.sequential.cftree import Entries, Tree

MAX_SUBCLUSTERS = 2048
SUBCLUSTERS_PER_CLUSTER = 20
#: The paper's outliers: a subcluster with under a quarter of the mean count, and a row further from its
#: centre than twice the cluster's radius.
SPARSE_SHARE = 0.25
OUTLIER_RADII = 2.0
_POLISHING_STEPS = 10


@dataclass(frozen=True)
class Balls:
    """Clusters as host arrays: their centres, and how far they reach, squared (None: without limit)."""

    centers: np.ndarray
    reach: np.ndarray | None = None

    def labels(self, block: Block) -> Array:
        if self.reach is None:
            return Assignment(self.centers).labels(block)
        return self.measure(block)[0]

    def measure(self, block: Block) -> tuple[Array, Array]:
        """The labels, with -1 for a row out of reach, and the squared distances to the nearest centres."""
        xp = block.backend.xp
        labels, errors = Assignment(self.centers).measure(block)
        return xp.where(errors <= xp.take(block.backend.asarray(self.reach), labels), labels, -1), errors

    def sums(self, block: Block) -> tuple[Sums, Sums]:
        """Per cluster, and last for the outliers: the sums of the rows, and of their squared distances."""
        backend = block.backend
        k = len(self.centers)
        labels, errors = self.measure(block)
        labels = backend.xp.where(labels < 0, k, labels)
        totals = backend.sum_exactly(block.rows, labels, k + 1)
        return totals, backend.sum_exactly(errors[:, None], labels, k + 1)


def grow(tree: Tree, source: Source, most: int) -> Tree:
    """Phases 1 and 2: the only pass that needs the rows in order."""
    backend = source.backend
    with task("BIRCH: CF-tree", source.n_rows) as advance:
        for block in source.blocks():
            for piece in backend.pieces(*block.rows.shape):
                tree = cftree.add_rows(tree, backend.to_host(block.rows[piece, :]), most)
                advance(piece.stop - piece.start)
    return tree


def without_sparse(entries: Entries, k: int) -> Entries:
    """The subclusters that are not outliers; at least the `k` largest."""
    least = min(SPARSE_SHARE * entries.counts.mean(), np.sort(entries.counts)[-min(k, len(entries.counts))])
    return Entries(*(column[entries.counts >= least] for column in entries))


def without_wild(entries: Entries, k: int) -> tuple[Entries, Fence | None]:
    """The subclusters that are not wild, if `k` are left, and the fence around them."""
    means = on_host(entries.means, entries.counts)
    fence = wild_fence(means)
    if fence is None or np.count_nonzero(tame := fence.holds(means.block)) < k:
        return entries, None
    return Entries(*(column[tame] for column in entries)), fence


def unite(entries: Entries, labels: np.ndarray) -> Entries:
    """The unions of the subclusters with each label that occurs."""
    names, labels = np.unique(labels, return_inverse=True)
    counts, means = means_by_label(on_host(entries.means, entries.counts), given(labels), len(names))
    apart = entries.counts * ((entries.means - means[labels]) ** 2).sum(axis=1)
    return Entries(means, counts, np.bincount(labels, entries.deviations + apart))


def cluster_with(clusterer: Any, entries: Entries) -> tuple[np.ndarray, Balls]:
    """Phase 3 by the user's clusterer: the subclusters' labels, from 0 and -1 for noise, and the clusters."""
    found = to_numpy(clone(clusterer).fit_predict(entries.means))
    named = found >= 0
    labels = np.full(len(found), -1, np.int32)
    if not named.any():
        return labels, Balls(entries.means[:0])
    labels[named] = np.unique(found[named], return_inverse=True)[1]
    members = Entries(*(column[named] for column in entries))
    return labels, Balls(unite(members, labels[named]).means)


def cluster_globally(entries: Entries, k: int, backend: Backend) -> Entries:
    """Phase 3: Ward's method on the subclusters, then a few K-means steps, both weighted by counts."""
    if k >= len(entries.counts):
        return entries
    start = unite(entries, cut(weighted_ward(entries.means, entries.counts, backend), n_clusters=k)).means
    block = Block(backend, backend.asarray(entries.means), backend.asarray(entries.counts))
    fit = lloyd(Means(ArraySource(block)), backend.asarray(start), _POLISHING_STEPS, 0.0)
    return unite(entries, backend.to_host(fit.partition.labels(block)))


def refine(source: Source, balls: Balls, n_passes: int) -> Balls:
    """Phase 4: move the centres to the means of their rows, outliers aside. Clusters left empty go."""
    backend = source.backend
    if balls.reach is None:
        fit = lloyd(Means(source), backend.asarray(balls.centers), n_passes, 0.0)
        return Balls(backend.to_host(fit.partition.centers)[fit.sizes > 0])
    centers, reach = balls.centers, balls.reach
    with task("BIRCH: refining", n_passes + 1) as advance:
        for passes_left in reversed(range(n_passes + 1)):
            sums, squares = source.reduce(Balls(centers, reach).sums)
            counts = weights_in(sums)
            held = np.flatnonzero(counts[:-1])
            if passes_left:
                centers = exact_means(sums)[held]
                reach = OUTLIER_RADII**2 * backend.to_host(squares.values(backend))[held, 0] / counts[held]
            advance()
    return Balls(centers[held], reach[held])  # The last pass only finds the empty ones.


class Birch(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Clusterer):
    """Clusters of any number of rows, from a summary of bounded size.

    One pass puts the rows into subclusters, held in a CF-tree. Whenever there are too many, the tree is
    rebuilt under a larger threshold. The subclusters are then clustered by Ward's method and K-means, both
    weighted by their counts, and a few more passes over the rows refine the centres. A few rows far
    beyond all others take no cluster and move no centre.

    Parameters
    ----------
    n_clusters : int, clusterer or None, default=3
        None makes each subcluster a cluster, unrefined. A clusterer is fitted to the subclusters' centres,
        and a row then takes the label of its nearest subcluster.
    threshold : float, optional
        The radius (the root mean squared distance to the mean) up to which a subcluster absorbs rows at
        the start; 0 by default. It grows as `max_subclusters` requires.
    max_subclusters : int, optional
        The bound on the tree: by default 2,048, or 20 for each cluster if that is more.
    branching_factor : int, default=50
        The most entries in a node; 4 or more.
    n_passes : int, default=3
        How many times `fit` moves the centres to the means of their rows.
    remove_outliers : bool, default=False
        Leave subclusters with under a quarter of the mean count out of the global clustering, and label a
        row -1 if it lies further from its centre than twice the cluster's radius.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.
    compute_labels : bool, default=True
        Ignored. Code for scikit-learn may pass it.

    Attributes
    ----------
    labels_ : int32 array of shape (n_samples,)
        After `partial_fit`, those of its rows alone.
    cluster_centers_ : float64 array of shape (n_clusters_, n_features)
    n_clusters_ : int
    threshold_ : float
        The threshold at the end.
    subcluster_centers_, subcluster_counts_, subcluster_radii_, subcluster_labels_ : arrays
    squared_reach_ : array of shape (n_clusters_,) or None
        The squared distance past which a row is an outlier.
    tree_ : dict
        The CF-tree, from which `partial_fit` goes on.

    References
    ----------
    T. Zhang, R. Ramakrishnan and M. Livny, "BIRCH: an efficient data clustering method for very large
    databases", 1996. A. Lang and E. Schubert, "BETULA: numerically stable CF-trees for BIRCH", 2020.

    Examples
    --------
    >>> from gpuclust import Birch
    >>> model = Birch(2).partial_fit([[0.0], [1.0], [10.0]]).partial_fit([[2.0], [12.0]])
    >>> model.cluster_centers_.tolist(), model.predict([[3], [9]]).tolist()
    ([[1.0], [11.0]], [0, 1])
    """

    _streams = True

    def __init__(
        self,
        n_clusters: Any = 3,
        *,
        threshold: float | None = None,
        max_subclusters: int | None = None,
        branching_factor: int = 50,
        n_passes: int = 3,
        remove_outliers: bool = False,
        backend: str | Backend = "auto",
        verbose: bool = False,
        compute_labels: bool = True,
    ) -> None:
        self.n_clusters = n_clusters
        self.threshold = threshold
        self.max_subclusters = max_subclusters
        self.branching_factor = branching_factor
        self.n_passes = n_passes
        self.remove_outliers = remove_outliers
        self.backend = backend
        self.verbose = verbose
        self.compute_labels = compute_labels

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X, in a new tree. `y` is ignored."""
        most = self._check_parameters()
        with showing(self.verbose):
            source = self._source(X, fitting=True)
            check_enough_rows(source.n_rows, self._count or 1)
            tree = grow(self._new_tree(source), source, most)
            n_passes = 0 if self._count is None else self.n_passes
            balls, fence = self._cluster(tree, source.backend)
            # Wild rows are out of any reach, but without one they would pull a centre away.
            tame = fence.inside(source) if fence and balls.reach is None else source
            self._keep(source, tree, refine(tame, balls, n_passes))
        cause = "Lower threshold or raise max_subclusters." if tree.limit else "X has too few distinct rows."
        warn_of_fewer(self.n_clusters_, self._count or 0, cause)
        return self

    def partial_fit(self, X: Any = None, y: Any = None) -> Self:
        """Add rows to the tree, and cluster it anew. Earlier rows are gone, so nothing is refined.

        Without X, the tree is only clustered anew, as for another `n_clusters`.
        """
        most = self._check_parameters()
        started = hasattr(self, "tree_")
        if X is None and started:
            tree, means = Tree(**self.tree_), on_host(self.subcluster_centers_)
            self._keep(means, tree, self._cluster(tree, means.backend)[0])
            del self.labels_  # The rows that they were of are gone.
            return self
        with showing(self.verbose):
            source = self._source(X, fitting=not started)
            tree = cftree.copy(Tree(**self.tree_)) if started else self._new_tree(source)
            tree = grow(tree, source, most)
            self._keep(source, tree, self._cluster(tree, source.backend)[0])
        return self

    def predict(self, X: Any) -> Any:
        """The nearest centre of each row; with `remove_outliers`, -1 if that is too far."""
        with showing(self.verbose):
            source = self._source(X, fitting=False)
            return source.map(self._labeller())

    def transform(self, X: Any) -> Any:
        """The distances to the subclusters' centres, float32 for float32 rows; NaN for a masked row."""
        source, centers = self._source(X, fitting=False), self.subcluster_centers_

        def distances(block: Block) -> Array:
            return block.backend.xp.sqrt(
                block.backend.squared_distances(block.rows, block.backend.asarray(centers))
            )

        return map_distances(source, distances, len(centers), "Transform fewer rows at a time.")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return len(self.subcluster_centers_)

    @property
    def _count(self) -> Any:
        """`n_clusters`, unless that is a clusterer."""
        return None if hasattr(self.n_clusters, "fit_predict") else self.n_clusters

    def _labeller(self) -> Labeller:
        if self.n_clusters is self._count:
            return Balls(to_numpy(self.cluster_centers_), self.squared_reach_).labels
        nearest, labels = Assignment(self.subcluster_centers_), self.subcluster_labels_
        return lambda block: block.backend.xp.take(block.backend.asarray(labels), nearest.labels(block))

    def _check_parameters(self) -> int:
        """Returns the bound on the subclusters."""
        k = 1 if self._count is None else check_count("n_clusters", self._count)
        check_count("branching_factor", self.branching_factor, 4)
        check_count("n_passes", self.n_passes, 0)
        if self.threshold is not None:
            check_number("threshold", self.threshold, 0, LARGEST_VALUE)
        if self.max_subclusters is None:
            return max(MAX_SUBCLUSTERS, SUBCLUSTERS_PER_CLUSTER * k)
        return check_count("max_subclusters", self.max_subclusters, k)

    def _new_tree(self, source: Source) -> Tree:
        branching = min(int(self.branching_factor), self._check_parameters() + 4)  # No node gets fuller.
        return cftree.empty(source.n_features, branching, float(self.threshold or 0) ** 2)

    def _cluster(self, tree: Tree, backend: Backend) -> tuple[Balls, Fence | None]:
        """The clusters of the tree, and the fence if wild subclusters were left out of them."""
        entries = cftree.subclusters(tree)
        fence = None
        if self._count is not None:
            entries, fence = without_wild(entries, self._count)
        if self.remove_outliers:
            entries = without_sparse(entries, self._count or 1)
        clusters = cluster_globally(entries, self._count or len(entries.counts), backend)
        reach = OUTLIER_RADII**2 * clusters.deviations / clusters.counts
        return Balls(clusters.means, reach if self.remove_outliers else None), fence

    def _keep(self, source: Source, tree: Tree, balls: Balls) -> None:
        entries = cftree.subclusters(tree)
        self.tree_: dict[str, Any] = cftree.copy(tree)._asdict()
        self.threshold_ = tree.limit**0.5
        self.subcluster_centers_ = entries.means
        self.subcluster_counts_ = entries.counts.astype(np.int64)
        self.subcluster_radii_ = np.sqrt(entries.deviations / entries.counts)
        if self.n_clusters is self._count:
            self.subcluster_labels_ = balls.labels(on_host(entries.means).block)
        else:
            self.subcluster_labels_, balls = cluster_with(self.n_clusters, entries)
        self.cluster_centers_ = source.export(source.backend.asarray(balls.centers))
        self.squared_reach_ = balls.reach
        self.n_clusters_ = len(balls.centers)
        self.labels_ = source.map(self._labeller())
