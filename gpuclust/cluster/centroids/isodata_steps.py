"""The steps of ISODATA (Ball and Hall, 1965, as Tou and Gonzalez give them). Centres change on the host."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gpuclust.backend.portable import Backend
from gpuclust.cluster.centroids.checkpoint import Stage
from gpuclust.cluster.centroids.isodata_passes import means_and_weights, spread, tally_by_weight
from gpuclust.cluster.centroids.lloyd import rows_apart
from gpuclust.cluster.centroids.passes import Assignment, tally
from gpuclust.data.sampling import total_weight
from gpuclust.data.source import Source
from gpuclust.progress import task


class Rules(NamedTuple):
    """The parameters of `ISODATA`, with none left open."""

    target_clusters: int
    min_clusters: int
    max_clusters: int
    min_size: int
    max_std: float
    min_distance: float
    max_merges: int
    split_factor: float
    max_iter: int
    tol: float
    #: Whether the steps run to the letter. If not, they also split and merge to keep within the bounds.
    by_the_book: bool


class Events(NamedTuple):
    """What one iteration did."""

    n_clusters: int
    splits: int = 0
    merges: int = 0
    drops: int = 0


class Clusters(NamedTuple):
    """The clusters after steps 1 to 3."""

    assignment: Assignment
    means: np.ndarray
    sizes: np.ndarray
    drops: int
    moved: float


@dataclass
class Course:
    """What the iterations so far have done."""

    history: list[dict[str, int]] = field(default_factory=list)
    #: The sorted sizes of the clusters before each round of splits.
    before_splits: list[list[float]] = field(default_factory=list)
    #: Whether the thresholds have ceased to split and merge, so that the centres can settle.
    settling: bool = False

    def record(self, events: Events, moved: float) -> None:
        self.history.append({"iteration": len(self.history) + 1, **events._asdict(), "moved": round(moved)})

    def amend(self, events: Events) -> None:
        """Count these events as part of the last iteration."""
        last = self.history[-1]
        last["n_clusters"] = events.n_clusters
        for kind in ("splits", "merges", "drops"):
            last[kind] += getattr(events, kind)

    def unchanged(self, iterations: int) -> bool:
        """Whether nothing has split, merged or dropped in that many of the latest iterations."""
        latest = self.history[-iterations:]
        return len(latest) == iterations and not any(
            each["splits"] + each["merges"] + each["drops"] for each in latest
        )

    def has_split_from(self, sizes: np.ndarray, slack: float) -> bool:
        """Whether clusters of these sizes, give or take `slack` rows, were split before: a cycle."""
        return any(
            len(old) == len(sizes) and np.abs(np.sort(sizes) - old).sum() < 2 * slack
            for old in self.before_splits
        )


def isodata(
    source: Source, centers: np.ndarray, rules: Rules, course: Course, stage: Stage
) -> tuple[Assignment, Course]:
    """Measure the clusters and then split or merge them, until few rows move, or for `max_iter` iterations.

    It goes on with `course`. Returns the assignment to the final centres, not yet carried out.
    """
    backend = source.backend
    few_rows = rules.tol * total_weight(source)[0]
    last = None
    if stage.saved:
        centers = stage.saved["centers"]
        last = Assignment(backend.asarray(stage.saved["last"]))
        course = Course(**json.loads(str(stage.saved["course"])))
    with task("ISODATA", rules.max_iter) as advance:
        advance(len(course.history))
        for iteration in range(len(course.history) + 1, rules.max_iter + 1):
            clusters = measure(source, centers, last, rules)
            last = clusters.assignment
            done = iteration == rules.max_iter or _converged(clusters, course, few_rows)
            if rules.tol > 0 and iteration > rules.max_iter - rules.max_iter // 5:
                course.settling = True  # The last fifth of the iterations only moves the centres.
            centers = clusters.means if done else _split_or_merge(source, clusters, rules, iteration, course)
            course.record(_events(clusters, len(centers)), clusters.moved)
            advance()
            if done:
                break
            stage.save(centers=centers, last=last.centers, course=json.dumps(vars(course)))
    return clusters.assignment.then(backend.asarray(centers)), course


def _converged(clusters: Clusters, course: Course, few_rows: float) -> bool:
    """Splitting and merging take turns, so it takes two quiet iterations to rule out both."""
    quiet = not clusters.drops and course.unchanged(1 if course.settling else 2)
    return quiet and clusters.moved < few_rows


def _events(clusters: Clusters, count: int) -> Events:
    """What an iteration did that measured these clusters and left `count`. It never splits and merges."""
    change = count - len(clusters.means)
    return Events(count, splits=max(change, 0), merges=max(-change, 0), drops=clusters.drops)


def measure(source: Source, centers: np.ndarray, last: Assignment | None, rules: Rules) -> Clusters:
    """Steps 1 to 3: assign, drop the small clusters and reassign their rows, and take the means.

    After a split or a merge, every row counts as having changed cluster.
    """
    backend = source.backend
    assignment = last.then(backend.asarray(centers)) if last else Assignment(backend.asarray(centers))
    before = last if last is not None and last.centers.shape[0] == len(centers) else None
    sums, moved = tally_by_weight(source, assignment, before)
    means, sizes = means_and_weights(source, sums, centers)
    kept = sizes >= rules.min_size
    fewest = 1 if rules.by_the_book else rules.min_clusters
    kept[np.argsort(-sizes, kind="stable")[:fewest]] = True
    kept &= sizes > 0
    if not kept.all():
        assignment = assignment.then(backend.asarray(centers[kept]))
        means, sizes = means_and_weights(source, tally(source, assignment).sums, centers[kept])
    if before is None:
        moved = float(sizes.sum())
    return Clusters(assignment, means, sizes, drops=int((~kept).sum()), moved=moved)


def _split_or_merge(
    source: Source, clusters: Clusters, rules: Rules, iteration: int, course: Course
) -> np.ndarray:
    """Step 4, which chooses between steps 5 and 6. Beyond the book, a count out of bounds comes first."""
    count = len(clusters.means)
    if not rules.by_the_book and count > rules.max_clusters:
        return _merge_surplus(source.backend, clusters.means, clusters.sizes, count - rules.max_clusters)
    if not rules.by_the_book and count < rules.min_clusters:
        return _split_shortfall(source, clusters, rules)
    if course.settling:
        return clusters.means
    too_few = count <= rules.target_clusters / 2
    too_many = count >= 2 * rules.target_clusters
    if too_few or (iteration % 2 == 1 and not too_many):
        stds, distances = spread(source, clusters.assignment, clusters.means, clusters.sizes)
        centers = split(clusters, stds, distances, rules)
        if len(centers) > count:
            course.settling = course.has_split_from(clusters.sizes, rules.tol * clusters.sizes.sum())
            course.before_splits.append(np.sort(clusters.sizes).tolist())
            return clusters.means if course.settling else centers
    return merge(source.backend, clusters, rules)


def split(clusters: Clusters, stds: np.ndarray, distances: np.ndarray, rules: Rules) -> np.ndarray:
    """Step 5: split each cluster that is wider than `max_std`, if it is loose and large or there are too few.

    `distances` are the sums, by cluster, of the rows' distances to their mean.
    """
    sizes = clusters.sizes
    wide = stds.max(axis=1) > rules.max_std
    loose = distances / sizes > distances.sum() / sizes.sum()
    large = sizes > 2 * rules.min_size + 1
    too_few = len(sizes) <= rules.target_clusters / 2
    wanted = wide & ((loose & large) | too_few)
    return _split_widest(clusters.means, stds, wanted, rules.max_clusters, rules.split_factor)


def _split_shortfall(source: Source, clusters: Clusters, rules: Rules) -> np.ndarray:
    """Step 5; or, if that splits nothing, the widest clusters however narrow, up to `min_clusters`."""
    stds, distances = spread(source, clusters.assignment, clusters.means, clusters.sizes)
    centers = split(clusters, stds, distances, rules)
    if len(centers) > len(clusters.means):
        return centers
    return _split_widest(clusters.means, stds, stds.max(axis=1) > 0, rules.min_clusters, rules.split_factor)


def _split_widest(
    means: np.ndarray, stds: np.ndarray, wide: np.ndarray, count: int, factor: float
) -> np.ndarray:
    """Split the `wide` clusters, the largest σ first, until there are `count`."""
    candidates = np.flatnonzero(wide)
    by_width = candidates[np.argsort(-stds[candidates].max(axis=1), kind="stable")]
    chosen = np.sort(by_width[: max(count - len(means), 0)])
    return halves(means, chosen, stds[chosen], factor)


def halves(means: np.ndarray, chosen: np.ndarray, stds: np.ndarray, factor: float) -> np.ndarray:
    """Split the chosen centres, which have these `stds`, along their widest features.

    The half on the + side keeps the cluster's place, and the other goes to the end.
    """
    steps = np.zeros_like(means)
    steps[chosen, stds.argmax(axis=1)] = factor * stds.max(axis=1)
    return np.concatenate([means + steps, (means - steps)[chosen]])


def merge(backend: Backend, clusters: Clusters, rules: Rules) -> np.ndarray:
    """Step 6: merge the closest pairs of centres that are nearer than `min_distance`, each centre once."""
    closest = _closest_pairs(backend, clusters.means, rules.min_distance)[: rules.max_merges]
    pairs = disjoint_pairs(closest, len(clusters.means) - rules.min_clusters)
    return joined(clusters.means, clusters.sizes, pairs)


def _merge_surplus(backend: Backend, means: np.ndarray, sizes: np.ndarray, surplus: int) -> np.ndarray:
    """Merge the closest pairs however far apart they are: up to a third of the clusters, and `surplus`."""
    most = min(surplus, max(len(means) // 3, 1))
    return joined(means, sizes, disjoint_pairs(_closest_pairs(backend, means, math.inf), most))


def _closest_pairs(backend: Backend, means: np.ndarray, limit: float) -> np.ndarray:
    """The pairs of centres nearer than `limit`, from the closest on."""
    centers = backend.asarray(means)
    distances = backend.to_host(backend.xp.sqrt(backend.squared_distances(centers, centers)))
    pairs = np.argwhere(np.triu(distances < limit, 1))
    return pairs[np.argsort(distances[tuple(pairs.T)], kind="stable")]


def disjoint_pairs(pairs: Iterable[Sequence[int]], most: int) -> list[tuple[int, int]]:
    """The first `most` pairs that share no cluster with one taken before."""
    taken: list[tuple[int, int]] = []
    used: set[int] = set()
    for i, j in pairs:
        if len(taken) >= most:
            break
        if not used & {i, j}:
            taken.append((i, j))
            used |= {i, j}
    return taken


def joined(means: np.ndarray, sizes: np.ndarray, pairs: list[tuple[int, int]]) -> np.ndarray:
    """The centres with each pair at its mean weighted by size, in the place of its first."""
    means = means.copy()
    for i, j in pairs:
        if sizes[j]:
            means[i] = (sizes[i] * means[i] + sizes[j] * means[j]) / (sizes[i] + sizes[j])
    return np.delete(means, [j for _, j in pairs], axis=0)


def within_bounds(source: Source, final: Assignment, low: int, high: int, course: Course) -> Assignment:
    """The last assignment, carried out, with no empty cluster and a count from `low` to `high`.

    The iterations may have ended before they got there. The count stays lower only if no row differs from
    its centre.
    """
    backend = source.backend
    while True:
        centers = backend.to_host(final.centers)
        means, sizes = means_and_weights(source, tally(source, final).sums, centers)
        if not sizes.all():
            centers = centers[sizes > 0]
            events = Events(len(centers), drops=len(sizes) - len(centers))
        elif len(centers) > high:
            centers = _merge_surplus(backend, means, sizes, len(centers) - high)
            events = Events(len(centers), merges=len(sizes) - len(centers))
        elif len(centers) < low and len(rows := _furthest(source, final, low - len(centers))):
            # Each keeps at least itself, and the SSE falls, so this ends.
            centers = np.concatenate([centers, rows])
            events = Events(len(centers), splits=len(rows))
        else:
            return final
        course.amend(events)
        final = final.then(backend.asarray(centers))


def _furthest(source: Source, assignment: Assignment, most: int) -> np.ndarray:
    return np.unique(source.backend.to_host(rows_apart(source, assignment, most).rows), axis=0)
