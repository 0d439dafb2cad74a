"""The steps of ISODATA (Ball and Hall, 1965, as Tou and Gonzalez give them). Centres change on the host."""

import json
from dataclasses import asdict, dataclass, field
from typing import NamedTuple

import numpy as np

from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import Extent, Grid, Sums
from gpuclust.cluster.centroids.checkpoint import Stage
from gpuclust.cluster.centroids.lloyd import means_of
from gpuclust.cluster.centroids.passes import Assignment, tally
from gpuclust.data.source import Block, Source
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


class Clusters(NamedTuple):
    """The clusters after steps 1 to 3."""

    assignment: Assignment
    means: np.ndarray
    sizes: np.ndarray
    drops: int
    moved: int


@dataclass
class Course:
    """What the iterations so far have done."""

    history: list[dict[str, int]] = field(default_factory=list)
    #: The sorted sizes of the clusters before each round of splits.
    before_splits: list[list[float]] = field(default_factory=list)
    #: Whether splits and merges have ended, so that the centres can settle.
    settling: bool = False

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
    source: Source, centers: np.ndarray, rules: Rules, stage: Stage
) -> tuple[Assignment, list[dict[str, int]]]:
    """The assignment to the final centres, not yet carried out, and the history."""
    on, slack, last = source.backend.asarray, rules.tol * source.n_rows, None
    course = Course()
    if stage.saved:
        centers, last = stage.saved["centers"], Assignment(on(stage.saved["last"]))
        course = Course(**json.loads(str(stage.saved["course"])))
    with task("ISODATA", rules.max_iter) as advance:
        advance(len(course.history))
        for iteration in range(len(course.history) + 1, rules.max_iter + 1):
            clusters = measure(source, centers, last, rules.min_size)
            centers, last = clusters.means, clusters.assignment
            # Splitting and merging take turns, so it takes two quiet iterations to rule out both.
            done = (
                not clusters.drops
                and clusters.moved < slack
                and course.unchanged(1 if course.settling else 2)
            )
            course.settling |= rules.tol > 0 and iteration > rules.max_iter - rules.max_iter // 5
            if iteration < rules.max_iter and not done and not course.settling:
                centers = _split_or_merge(source, clusters, rules, iteration, course)
            change = len(centers) - len(clusters.means)
            events = {"splits": max(change, 0), "merges": max(-change, 0), "drops": clusters.drops}
            course.history.append(
                {"iteration": iteration, "n_clusters": len(centers), **events, "moved": clusters.moved}
            )
            advance()
            if done or iteration == rules.max_iter:
                break
            stage.save(centers=centers, last=last.centers, course=json.dumps(asdict(course)))
    return clusters.assignment.then(on(centers)), course.history


def measure(source: Source, centers: np.ndarray, last: Assignment | None, min_size: int) -> Clusters:
    """Steps 1 to 3: assign, drop the small clusters and reassign their rows, and take the means.

    After a split or a merge, every row counts as having changed cluster.
    """
    backend = source.backend
    assignment = last.then(backend.asarray(centers)) if last else Assignment(backend.asarray(centers))
    comparable = last is not None and last.centers.shape[0] == len(centers)
    sums, moved = tally(source, assignment, last if comparable else None)
    totals = sums.values(backend)
    sizes = backend.to_host(totals[:, -1])
    kept = sizes >= min_size
    kept[sizes.argmax()] = True
    if not kept.all():
        assignment = assignment.then(backend.asarray(centers[kept]))
        totals = tally(source, assignment).sums.values(backend)
        sizes = backend.to_host(totals[:, -1])
    means = backend.to_host(means_of(backend, totals, assignment.centers))
    return Clusters(assignment, means, sizes, int((~kept).sum()), int(moved) if comparable else source.n_rows)


def _split_or_merge(
    source: Source, clusters: Clusters, rules: Rules, iteration: int, course: Course
) -> np.ndarray:
    """Step 4, which chooses between steps 5 and 6."""
    count = len(clusters.means)
    if count <= rules.target_clusters / 2 or (iteration % 2 == 1 and count < 2 * rules.target_clusters):
        centers = split(clusters, *spread(source, clusters), rules)
        if len(centers) > count:
            course.settling = course.has_split_from(clusters.sizes, rules.tol * source.n_rows)
            course.before_splits.append(np.sort(clusters.sizes).tolist())
            return clusters.means if course.settling else centers
    return merge(source.backend, clusters, rules)


def spread(source: Source, clusters: Clusters) -> tuple[np.ndarray, np.ndarray]:
    """Per cluster: each feature's standard deviation, and the rows' summed distance to the mean."""
    assignment, means, gaps = clusters.assignment, clusters.means, source.extent.gaps()
    roots = Extent(gaps.peak * source.n_features, gaps.unit * 2.0**-16)
    grids = Grid.covering(gaps.times(gaps)), Grid.covering(roots)

    def add_up(block: Block) -> tuple[Sums, Sums]:
        return block.backend.spread_by_label(
            block.rows, block.backend.asarray(means), assignment.labels(block), *grids
        )

    squares, distances = (
        source.backend.to_host(sums.values(source.backend)) for sums in source.reduce(add_up)
    )
    return np.sqrt(squares / clusters.sizes[:, None]), distances[:, 0]


def split(clusters: Clusters, stds: np.ndarray, distances: np.ndarray, rules: Rules) -> np.ndarray:
    """Step 5. The half on the + side keeps the cluster's place, and the other goes to the end."""
    means, sizes, widest = clusters.means, clusters.sizes, stds.max(axis=1)
    loose = (distances / sizes > distances.sum() / sizes.sum()) & (sizes > 2 * rules.min_size + 1)
    wide = np.flatnonzero((widest > rules.max_std) & (loose | (len(means) <= rules.target_clusters / 2)))
    chosen = np.sort(
        wide[np.argsort(-widest[wide], kind="stable")][: max(rules.max_clusters - len(means), 0)]
    )
    steps = np.zeros_like(means)
    steps[chosen, stds[chosen].argmax(axis=1)] = rules.split_factor * widest[chosen]
    return np.concatenate([means + steps, (means - steps)[chosen]])


def merge(backend: Backend, clusters: Clusters, rules: Rules) -> np.ndarray:
    """Step 6. A merged pair takes the place of its first centre."""
    means, sizes, on = clusters.means.copy(), clusters.sizes, backend.asarray(clusters.means)
    distances = backend.to_host(backend.xp.sqrt(backend.squared_distances(on, on)))
    pairs = np.argwhere(np.triu(distances < rules.min_distance, 1))
    used: set[int] = set()
    gone: list[int] = []
    for i, j in pairs[np.argsort(distances[tuple(pairs.T)], kind="stable")[: rules.max_merges]]:
        if len(means) - len(gone) > rules.min_clusters and not used & {i, j}:
            means[i] = (sizes[i] * means[i] + sizes[j] * means[j]) / (sizes[i] + sizes[j])
            used |= {i, j}
            gone.append(j)
    return np.delete(means, gone, axis=0)
