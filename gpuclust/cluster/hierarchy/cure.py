"""CURE (Guha, Rastogi and Shim, 1998): clusters that a few scattered points stand for."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gpuclust.backend.arrays import Array, free_host_memory, require_memory
from gpuclust.backend.metrics import SQEUCLIDEAN
from gpuclust.backend.portable import Backend
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.hierarchy.base import warn_of_fewer
from gpuclust.data.checks import check_count, check_enough_rows, check_number, generator
from gpuclust.data.far_groups import tame_rows
from gpuclust.data.source import Block, Source
from gpuclust.errors import Parameter
from gpuclust.graph.components import components
from gpuclust.graph.cuts import cut, normalized_cut
from gpuclust.graph.greedy import merge_greedily
from gpuclust.graph.of_means import weighted_ward
from gpuclust.measures.effort import require_euclidean_time
from gpuclust.progress import showing, task
from gpuclust.space import Space
from gpuclust.space.ranks import ranked
from gpuclust_cpu.sequential.merging import Queue
from gpuclust_cpu.sequential.representatives import Represented, describe

SAMPLE_SIZE = 5000
SAMPLE_PER_CLUSTER = 100
PARTITION_SIZE = 10_000
#: The paper's first outliers: when a third as many clusters as points are left, those of two points or one.
REDUCTION = 3
LONELY_SIZE = 2
#: Its second: when twice `n_clusters` are left, those under a twentieth of the mean size.
LAST_STAGE = 2
SMALL_SHARE = 0.05
#: The graph of so many nearest neighbours shows islands, which are its pieces, and judges the starts.
NEIGHBORS = 10
#: The other starts: Ward's clusters, so many for each that is asked for.
WARD_STARTS = (2, 8, 32)
#: The paper advises a shrink of 0.2 to 0.7 for shapes in a few features.
SHRINK = 0.3
#: With more features than this, Ward's starts are also merged under these shrinks; see `cure`.
FEW_FEATURES = 3
STRONGER_SHRINKS = (0.7, 1.0)


class Sample(NamedTuple):
    """Distinct float64 points, and how many rows each stands for."""

    points: np.ndarray
    weights: np.ndarray


class Outcome(NamedTuple):
    """The representatives, the cluster of each, the labels that they give the sample, and their shrink."""

    points: np.ndarray
    owners: np.ndarray
    labels: np.ndarray
    shrink: float


@dataclass(frozen=True)
class Merger:
    """CURE's hierarchy. A labelling of the points, with -1 for those left out, is all the state there is."""

    backend: Backend
    n_representatives: int
    shrink: float

    def describe(self, sample: Sample, labels: np.ndarray) -> Represented:
        return describe(*sample, labels, min(self.n_representatives, len(labels)), self.shrink)

    def merges(self, sample: Sample, labels: np.ndarray, count: int) -> np.ndarray:
        """The next `count` merges, each as the least label on either side."""
        backend = self.backend
        clusters = self.describe(sample, labels)
        points, owners = scattered(clusters)
        space = Space(backend, backend.asarray(points), SQEUCLIDEAN)
        near, gaps = map(backend.to_host, space.cheapest_other(owners))
        # Of each cluster's representatives, the one that is closest to another cluster.
        best = np.lexsort((gaps, owners))[np.cumsum(clusters.used) - clusters.used]
        queue = Queue.of(owners[near[best]], gaps[best])
        width = points.shape[1] * self.n_representatives
        with task("CURE: merging", count) as advance:
            return merge_greedily(lambda _left: clusters, queue, count, width, advance).pairs

    def down_to(self, sample: Sample, labels: np.ndarray, k: int) -> np.ndarray:
        """The labels once `k` clusters are left."""
        m = int(labels.max()) + 1
        if m <= k:
            return labels
        merged = components(self.merges(sample, labels, m - k), m)
        return np.append(merged, -1).astype(np.int64)[labels]

    def outcome(self, sample: Sample, labels: np.ndarray) -> Outcome:
        """Shrinking can leave a cluster nearest to no point. It goes, or it would be a gap in the labels."""
        backend = self.backend
        points, owners = scattered(self.describe(sample, labels))
        taken = backend.to_host(_label(points, owners, Block(backend, backend.asarray(sample.points))))
        kept = np.isin(np.arange(owners.max() + 1), taken)
        owners = keep_only(owners, kept).astype(np.int32)
        return Outcome(points[owners >= 0], owners[owners >= 0], keep_only(taken, kept), self.shrink)


def scattered(clusters: Represented) -> tuple[np.ndarray, np.ndarray]:
    """All representatives, and the cluster of each."""
    owners, numbers = np.nonzero(np.arange(clusters.representatives.shape[1]) < clusters.used[:, None])
    return clusters.representatives[owners, numbers], owners


def neighbors(backend: Backend, points: np.ndarray) -> np.ndarray:
    """Each point's nearest, itself included."""
    space = Space(backend, backend.asarray(points), SQEUCLIDEAN)
    return backend.to_host(space.nearest(k=min(NEIGHBORS + 1, len(points))).indices)


def find_islands(near: np.ndarray) -> np.ndarray:
    """The piece of the nearest-neighbour graph that each point is in."""
    m, count = near.shape
    return components(np.column_stack([np.repeat(np.arange(m), count), near.ravel()]), m)


def keep_only(labels: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The labels without gaps, once the clusters not `kept` are -1."""
    return np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1)[labels]


def cluster_sizes(sample: Sample, labels: np.ndarray) -> np.ndarray:
    return np.bincount(labels + 1, sample.weights)[1:]


def weed(labels: np.ndarray, sizes: np.ndarray, limit: float, k: int, islands: np.ndarray) -> np.ndarray:
    """Drop the clusters of `limit` rows or fewer, except for the `k` largest.

    An island that would lose over three quarters of its points loses none: it is a sparse or small group
    that stands apart, where outliers would have their nearest neighbours in the clusters around them.
    """
    held = labels >= 0
    kept = sizes > limit
    kept[np.argsort(-sizes, kind="stable")[:k]] = True
    sunk = 4 * np.bincount(islands, held & kept[labels]) < np.bincount(islands, held)
    kept[labels[held & sunk[islands]]] = True
    return keep_only(labels, kept)


def without_wild(sample: Sample, k: int) -> Sample:
    """The sample less its wild points, if `k` are left. A few with one fill value pass for a cluster."""
    tame = tame_rows(*sample)
    return Sample(sample.points[tame], sample.weights[tame]) if tame.sum() >= k else sample


def partition(m: int, count: int | None, k: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Random parts of `m` points. As the paper advises, each ends its stage with 3k clusters or more."""
    count = min(count or -(-m // PARTITION_SIZE), max(1, m // (3 * k * REDUCTION)))
    return [np.sort(rows) for rows in np.array_split(rng.permutation(m), count)]


def first_stage(merger: Merger, sample: Sample, partitions: list[np.ndarray], k: int) -> np.ndarray:
    """The labels once each partition has merged on its own."""
    labels = np.full(len(sample.points), -1)
    for rows in partitions:
        part = Sample(sample.points[rows], sample.weights[rows])
        left = max(len(rows) // REDUCTION, k)
        labels[rows] = merger.down_to(part, np.arange(len(rows)), left) + labels.max() + 1
    return labels


def cure(
    mergers: list[Merger], sample: Sample, first: np.ndarray, k: int, remove_outliers: bool, ward_starts: bool
) -> Outcome:
    """Merge on from the `first` stage, and from Ward's clusters. The outcome of least normalised cut wins.

    In many dimensions nearly all points lie on a shell, as far from each other as √2 times its radius. Shrunk
    representatives lie inside, nearer to every point, so the first cluster to grow swallows the rest; Ward's
    clusters grow evenly. And a scattered representative is mostly noise there, which only a stronger shrink
    takes out. So Ward's clusters are merged by each of the `mergers`, and the first stage by the first.
    """
    backend = mergers[0].backend
    near = neighbors(backend, sample.points)
    islands = find_islands(near)

    def finish(merger: Merger, labels: np.ndarray) -> Outcome:
        if remove_outliers:
            labels = merger.down_to(sample, labels, LAST_STAGE * k)
            sizes = cluster_sizes(sample, labels)
            labels = weed(labels, sizes, SMALL_SHARE * sizes.mean(), k, islands)
        return merger.outcome(sample, merger.down_to(sample, labels, k))

    if remove_outliers:
        lonely = LONELY_SIZE * float(np.median(sample.weights))
        first = weed(first, cluster_sizes(sample, first), lonely, k, islands)
    outcomes = [finish(mergers[0], first)]
    counts = [each * k for each in WARD_STARTS if 2 * each * k <= len(first)]
    if ward_starts and counts:
        tree = weighted_ward(*sample, backend)
        starts = [cut(tree, n_clusters=count).astype(np.int64) for count in counts]
        outcomes += [finish(merger, labels) for merger in mergers for labels in starts]
    return min(outcomes, key=lambda outcome: normalized_cut(near, sample.weights, outcome.labels, k))


def _label(points: np.ndarray, owners: np.ndarray, block: Block) -> Array:
    backend = block.backend
    return backend.xp.take(
        backend.asarray(owners), backend.nearest_center(block.rows, backend.asarray(points))
    )


class CURE(Clusterer):
    """Clusters of unequal size and of long or round shape, unmoved by outliers and thin chains.

    A cluster is represented by a few of its points, well scattered and then shrunk toward its mean. The two
    clusters with the closest representatives merge, again and again. That is done on a sample, and then
    every row takes the cluster of its nearest representative.

    Parameters
    ----------
    n_clusters : int, default=2
    n_representatives : int, default=10
        The paper's c.
    shrink : float in [0, 1], optional
        The paper's α: how far the representatives move toward the mean. 1 gives centroid linkage, and 0,
        with enough representatives, single linkage. By default 0.3; with over 3 features, Ward's starts also
        try 0.7 and 1.
    sample_size : int, optional
        By default 5,000 rows, or 100 for each cluster if that is more; all rows if they are fewer.
    n_partitions : int, optional
        The sample is split at random, and each part is merged on its own until a third as many clusters as
        points are left. By default a part has at most 10,000 points; none has under 9 for each cluster.
    remove_outliers : bool, default=True
        Drop the sample's wild rows, its clusters that have one or two points at that stage, and the very
        small ones near the end. Their rows are still labelled.
    ward_starts : bool, default=True
        Also merge from Ward's clusters of the sample, at three levels, and keep the result that parts the
        fewest nearest neighbours. False runs the paper's method alone.
    random_state : int or numpy.random.Generator, optional
        Draws the sample and its parts.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : int32 array of shape (n_samples,)
    n_clusters_ : int
    shrink_ : float
        That of the result which was kept.
    representatives_ : float64 array of shape (n_points, n_features)
        Those of all clusters, shrunk.
    representative_labels_ : int32 array of shape (n_points,)

    References
    ----------
    S. Guha, R. Rastogi and K. Shim, "CURE: an efficient clustering algorithm for large databases", 1998.

    Examples
    --------
    >>> from gpuclust import CURE
    >>> X = [[x, y] for y in (0, 5) for x in range(8)]
    >>> CURE(2).fit_predict(X).tolist()
    [0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1]
    """

    _streams = True

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        n_representatives: int = 10,
        shrink: float | None = None,
        sample_size: int | None = None,
        n_partitions: int | None = None,
        remove_outliers: bool = True,
        ward_starts: bool = True,
        random_state: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.n_representatives = n_representatives
        self.shrink = shrink
        self.sample_size = sample_size
        self.n_partitions = n_partitions
        self.remove_outliers = remove_outliers
        self.ward_starts = ward_starts
        self.random_state = random_state
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster a sample of X, and label all its rows. `y` is ignored."""
        k = check_count("n_clusters", self.n_clusters)
        c = check_count("n_representatives", self.n_representatives)
        shrinks = [SHRINK if self.shrink is None else check_number("shrink", self.shrink, 0, 1)]
        n_partitions = None if self.n_partitions is None else check_count("n_partitions", self.n_partitions)
        rng = generator(self.random_state)
        with showing(self.verbose):
            source = self._source(X, fitting=True)
            check_enough_rows(source.n_rows, k)
            sample = self._sample(source, k, c, rng)
            if self.remove_outliers:
                sample = without_wild(sample, k)
            if self.shrink is None and source.n_features > FEW_FEATURES:
                shrinks += STRONGER_SHRINKS
            mergers = [Merger(source.backend, c, shrink) for shrink in shrinks]
            m = len(sample.points)
            advice = "Lower ", Parameter("sample_size"), "."
            what = f"CURE on a sample of {m:,} rows"
            require_euclidean_time(source.backend, m * m, source.n_features, what, advice)
            first = first_stage(mergers[0], sample, partition(m, n_partitions, k, rng), k)
            best = cure(mergers, sample, first, k, self.remove_outliers, self.ward_starts)
            self.labels_ = source.map(partial(_label, best.points, best.owners))
        self.representatives_ = source.export(source.backend.asarray(best.points))
        self.representative_labels_ = source.export(source.backend.asarray(best.owners))
        self.shrink_ = best.shrink
        self.n_clusters_ = int(best.owners.max()) + 1
        cause = "The sample has too few distinct rows." if m < k else "Lower shrink."
        warn_of_fewer(self.n_clusters_, k, cause)
        return self

    def predict(self, X: Any) -> Any:
        """The cluster of each row's nearest representative."""
        with showing(self.verbose):
            source = self._source(X, fitting=False)
            return source.map(partial(_label, self.representatives_, self.representative_labels_))

    def _sample(self, source: Source, k: int, c: int, rng: np.random.Generator) -> Sample:
        size = max(SAMPLE_SIZE, SAMPLE_PER_CLUSTER * k) if self.sample_size is None else self.sample_size
        size = min(check_count("sample_size", size, k), source.n_rows)
        needed = 8 * size * source.n_features * (min(c, size) + 6)
        advice = "Lower ", Parameter("sample_size"), " or ", Parameter("n_representatives"), "."
        require_memory(needed, free_host_memory(), f"CURE on a sample of {size} rows", advice)
        drawn = np.sort(rng.choice(source.n_rows, size, replace=False))
        points, counts, _ = ranked(Space(source.backend, source.take(drawn)))
        return Sample(points.astype(np.float64), counts.astype(np.float64))
