"""CURE (Guha, Rastogi and Shim, 1998): clusters that a few scattered points stand for."""

from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from gpuclust.backend.arrays import Array, free_host_memory, require_memory
from gpuclust.backend.metrics import SQEUCLIDEAN
from gpuclust.backend.portable import Backend
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.hierarchy.agglomerative import weighted_ward
from gpuclust.cluster.hierarchy.base import warn_of_fewer
from gpuclust.cluster.hierarchy.distinct import distinct_rows
from gpuclust.data.checks import check_count, check_enough_rows, check_number, generator
from gpuclust.data.far_groups import tame_rows
from gpuclust.data.source import Block, Source
from gpuclust.graph.components import components
from gpuclust.graph.cuts import cut
from gpuclust.measures.effort import require_euclidean_time
from gpuclust.progress import showing, task
from gpuclust_cpu.sequential import representatives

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
_WORK_PER_CALL = 5e8  # At worst; Ctrl-C waits for a call to end.


class Sample(NamedTuple):
    """Distinct float64 points, and how many rows each stands for."""

    points: np.ndarray
    weights: np.ndarray


class Outcome(NamedTuple):
    """The representatives, the cluster of each, and the labels that they give the sample's points."""

    points: np.ndarray
    owners: np.ndarray
    labels: np.ndarray


@dataclass(frozen=True)
class Merger:
    """CURE's hierarchy. A labelling of the points, with -1 for those left out, is all the state there is."""

    backend: Backend
    n_representatives: int
    shrink: float

    def describe(self, sample: Sample, labels: np.ndarray) -> representatives.Clusters:
        return representatives.describe(
            *sample, labels, min(self.n_representatives, len(labels)), self.shrink
        )

    def merges(self, sample: Sample, labels: np.ndarray, count: int) -> np.ndarray:
        """The next `count` merges, each as the least label on either side."""
        backend, clusters = self.backend, self.describe(sample, labels)
        points, owners = scattered(clusters)
        on_backend, groups = backend.asarray(points), backend.asarray(owners)
        near, gaps = map(
            backend.to_host, backend.index(on_backend, SQEUCLIDEAN).nearest(on_backend, 1, (groups, groups))
        )
        best = np.lexsort((gaps[:, 0], owners))[np.cumsum(clusters.used) - clusters.used]
        clusters.gap[:] = gaps[best, 0]
        clusters.partner[:] = clusters.partner_born[:] = owners[near[best, 0]]
        merges = np.empty((count, 2), np.int64)
        step = max(1, int(_WORK_PER_CALL / (sample.points.size * self.n_representatives)))
        with task("CURE: merging", count) as advance:
            for start in range(0, count, step):
                representatives.merge(clusters, merges, start, min(start + step, count))
                advance(min(step, count - start))
        return merges

    def down_to(self, sample: Sample, labels: np.ndarray, k: int) -> np.ndarray:
        m = int(labels.max()) + 1
        if m <= k:
            return labels
        return np.append(components(self.merges(sample, labels, m - k), m), -1).astype(np.int64)[labels]

    def outcome(self, sample: Sample, labels: np.ndarray) -> Outcome:
        """Shrinking can leave a cluster nearest to no point. It goes, or it would be a gap in the labels."""
        backend, (points, owners) = self.backend, scattered(self.describe(sample, labels))
        taken = backend.to_host(_label(points, owners, Block(backend, backend.asarray(sample.points))))
        kept = np.isin(np.arange(owners.max() + 1), taken)
        owners = keep_only(owners, kept).astype(np.int32)
        return Outcome(points[owners >= 0], owners[owners >= 0], keep_only(taken, kept))


def scattered(clusters: representatives.Clusters) -> tuple[np.ndarray, np.ndarray]:
    """All representatives, and the cluster of each."""
    owners, numbers = np.nonzero(np.arange(clusters.representatives.shape[1]) < clusters.used[:, None])
    return clusters.representatives[owners, numbers], owners


def neighbors(backend: Backend, points: np.ndarray) -> np.ndarray:
    """Each point's nearest, itself included."""
    on_backend, count = backend.asarray(points), min(NEIGHBORS + 1, len(points))
    return backend.to_host(backend.index(on_backend, SQEUCLIDEAN).nearest(on_backend, count).indices)


def find_islands(near: np.ndarray) -> np.ndarray:
    """The piece of the nearest-neighbour graph that each point is in."""
    m, count = near.shape
    return components(np.column_stack([np.repeat(np.arange(m), count), near.ravel()]), m)


def leakage(near: np.ndarray, weights: np.ndarray, labels: np.ndarray, k: int) -> float:
    """The normalised cut: the share of a cluster's neighbours outside it, summed. A lost cluster counts 1."""
    inside = (labels[near] == labels[:, None]).mean(axis=1)
    return k - float((np.bincount(labels, weights * inside) / np.bincount(labels, weights)).sum())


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
    kept, held = sizes > limit, labels >= 0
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
        part, left = Sample(sample.points[rows], sample.weights[rows]), max(len(rows) // REDUCTION, k)
        labels[rows] = merger.down_to(part, np.arange(len(rows)), left) + labels.max() + 1
    return labels


def cure(
    merger: Merger, sample: Sample, first: np.ndarray, k: int, remove_outliers: bool, ward_starts: bool
) -> Outcome:
    """Merge on from the `first` stage, and from the other starts. The outcome that leaks least wins.

    A cluster's shrunk representatives are nearer to most points than those are to each other, so in many
    dimensions the first to grow swallows the rest. Ward's clusters grow evenly.
    """
    near, starts = neighbors(merger.backend, sample.points), [first]
    islands = find_islands(near)
    if remove_outliers:
        lonely = LONELY_SIZE * float(np.median(sample.weights))
        starts = [weed(first, cluster_sizes(sample, first), lonely, k, islands)]
    if ward_starts and (counts := [each * k for each in WARD_STARTS if 2 * each * k <= len(first)]):
        tree = weighted_ward(*sample, merger.backend)
        starts += [cut(tree, n_clusters=count).astype(np.int64) for count in counts]
    outcomes = []
    for labels in starts:
        if remove_outliers:
            labels = merger.down_to(sample, labels, LAST_STAGE * k)
            sizes = cluster_sizes(sample, labels)
            labels = weed(labels, sizes, SMALL_SHARE * sizes.mean(), k, islands)
        outcomes.append(merger.outcome(sample, merger.down_to(sample, labels, k)))
    return min(outcomes, key=lambda outcome: leakage(near, sample.weights, outcome.labels, k))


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
    shrink : float in [0, 1], default=0.3
        The paper's α: how far the representatives move toward the mean. 1 gives centroid linkage, and 0,
        with enough representatives, single linkage.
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

    def __init__(
        self,
        n_clusters: int = 2,
        *,
        n_representatives: int = 10,
        shrink: float = 0.3,
        sample_size: int | None = None,
        n_partitions: int | None = None,
        remove_outliers: bool = True,
        ward_starts: bool = True,
        random_state: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters, self.n_representatives, self.shrink = n_clusters, n_representatives, shrink
        self.sample_size, self.n_partitions, self.remove_outliers = sample_size, n_partitions, remove_outliers
        self.ward_starts, self.random_state = ward_starts, random_state
        self.backend, self.verbose = backend, verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster a sample of X, and label all its rows. `y` is ignored."""
        k, rng = check_count("n_clusters", self.n_clusters), generator(self.random_state)
        c, shrink = (
            check_count("n_representatives", self.n_representatives),
            check_number("shrink", self.shrink, 0, 1),
        )
        n_partitions = None if self.n_partitions is None else check_count("n_partitions", self.n_partitions)
        with showing(self.verbose):
            source = self._source(X, fitting=True)
            check_enough_rows(source.n_rows, k)
            backend, sample = source.backend, self._sample(source, k, c, rng)
            if self.remove_outliers:
                sample = without_wild(sample, k)
            m, merger = len(sample.points), Merger(backend, c, shrink)
            what = f"CURE on a sample of {m:,} rows"
            require_euclidean_time(backend, m * m, source.n_features, what, "Lower sample_size.")
            first = first_stage(merger, sample, partition(m, n_partitions, k, rng), k)
            points, owners, _ = cure(merger, sample, first, k, self.remove_outliers, self.ward_starts)
            self.labels_ = source.map(partial(_label, points, owners))
        self.representatives_ = source.export(backend.asarray(points))
        self.representative_labels_ = source.export(backend.asarray(owners))
        self.n_clusters_ = int(owners.max()) + 1
        warn_of_fewer(
            self.n_clusters_, k, "The sample has too few distinct rows." if m < k else "Lower shrink."
        )
        return self

    def predict(self, X: Any) -> Any:
        """The cluster of each row's nearest representative."""
        with showing(self.verbose):
            source = self._source(X, fitting=False)
            return source.map(partial(_label, self.representatives_, self.representative_labels_))

    def _sample(self, source: Source, k: int, c: int, rng: np.random.Generator) -> Sample:
        size = max(SAMPLE_SIZE, SAMPLE_PER_CLUSTER * k) if self.sample_size is None else self.sample_size
        size = min(check_count("sample_size", size, k), source.n_rows)
        needed, advice = (
            8 * size * source.n_features * (min(c, size) + 6),
            "Lower sample_size or n_representatives.",
        )
        require_memory(needed, free_host_memory(), f"CURE on a sample of {size} rows", advice)
        rows = source.backend.to_host(source.take(np.sort(rng.choice(source.n_rows, size, replace=False))))
        points, counts, _ = distinct_rows(rows)
        return Sample(points.astype(np.float64), counts.astype(np.float64))
