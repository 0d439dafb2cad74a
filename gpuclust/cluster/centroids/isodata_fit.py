"""A whole fit of ISODATA: the far rows, the start, the iterations and the bounds, in that order."""

import math
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from gpuclust.cluster.centroids.checkpoint import Checkpoint
from gpuclust.cluster.centroids.isodata_cells import summarize
from gpuclust.cluster.centroids.isodata_far import far_classes
from gpuclust.cluster.centroids.isodata_groups import SAMPLE_ROWS, Goal, find_clusters
from gpuclust.cluster.centroids.isodata_search import Search
from gpuclust.cluster.centroids.isodata_steps import Course, Events, Rules, isodata, within_bounds
from gpuclust.cluster.centroids.isodata_thresholds import thresholds_of
from gpuclust.cluster.centroids.passes import Assignment
from gpuclust.cluster.centroids.seeding import starts
from gpuclust.data.sampling import even_sample
from gpuclust.data.source import Source
from gpuclust.data.wild import Fence, find_fence

#: L under a given threshold, unless `max_merges` says otherwise. Few, since a merge is never judged.
_BOOK_MERGES = 2


class Outcome(NamedTuple):
    """The last assignment, and how it came about."""

    final: Assignment
    course: Course
    rules: Rules
    #: A row in none of these balls is wild.
    fence: Fence | None = None


@dataclass(frozen=True)
class Plan:
    """The checked parameters of `ISODATA`. Those that may be None are as the user gave them."""

    goal: Goal
    target_clusters: int | None
    #: The centres of the start, or its name.
    init: np.ndarray | str
    initial_clusters: int | None
    max_std: float | None
    min_distance: float | None
    max_merges: int | None
    split_factor: float
    max_iter: int
    tol: float

    @property
    def by_the_book(self) -> bool:
        return not self.tol and None not in (self.max_std, self.min_distance)

    @property
    def by_sse(self) -> bool:
        """Whether splits and merges are judged by the SSE, for want of any threshold."""
        return self.max_std is None and self.min_distance is None


def fit_isodata(source: Source, plan: Plan, checkpoint: Checkpoint) -> Outcome:
    """Set the far rows aside, cluster the rest, add the far classes, and see to the bounds."""
    goal = plan.goal
    fence = None if plan.by_the_book else find_fence(source, by_reach=True)
    far = far_classes(source, fence, goal) if fence else None
    if fence is None or far is None:
        return _bounded(source, _iterate(source, plan, goal, checkpoint), goal)

    near = fence.inside(source)
    near_goal = goal.leaving(len(far.centers), far.counted)
    outcome = _bounded(near, _iterate(near, plan, near_goal, checkpoint), near_goal)
    if len(far.centers):
        centers = np.vstack([source.backend.to_host(outcome.final.centers), far.centers])
        outcome.course.amend(Events(len(centers), splits=len(far.centers)))
        outcome = outcome._replace(final=Assignment(source.backend.asarray(centers)))
        outcome = _bounded(far.balls.inside(source), outcome, goal)
    if outcome.final.centers.shape[0] >= goal.low:
        return outcome._replace(fence=far.balls)
    # Only with the wild rows may there be enough that differ.
    return _bounded(source, outcome._replace(final=Assignment(outcome.final.centers)), goal)


def _bounded(source: Source, outcome: Outcome, goal: Goal) -> Outcome:
    return outcome._replace(final=within_bounds(source, outcome.final, goal.low, goal.high, outcome.course))


def _iterate(source: Source, plan: Plan, goal: Goal, checkpoint: Checkpoint) -> Outcome:
    """The iterations: on the summary if no threshold is given, and then on all rows."""
    search = cache(partial(_search, source, plan, checkpoint))  # Given centres and thresholds need none.
    start = plan.init
    if isinstance(start, str):
        start = _named_start(start, search(), plan, goal, checkpoint.generator(0))
    course = Course(settling=plan.by_sse)
    max_std = plan.max_std
    min_distance = plan.min_distance
    if max_std is None or min_distance is None:
        sample = even_sample(source, SAMPLE_ROWS)
        layout = find_clusters(search(), start, sample, goal)
        found_std, found_distance = thresholds_of(layout.centers, sample)
        max_std = found_std if max_std is None else max_std
        min_distance = found_distance if min_distance is None else min_distance
        if plan.by_sse and len(layout.rounds) < plan.max_iter:  # max_iter=1 has no round to spare.
            start = layout.centers
            for events in layout.rounds:
                course.record(events, layout.sizes.sum())
    rules = Rules(
        target_clusters=plan.target_clusters or goal.target,
        min_clusters=goal.low,
        max_clusters=goal.high,
        min_size=goal.min_size,
        max_std=max_std,
        min_distance=min_distance,
        max_merges=_BOOK_MERGES if plan.max_merges is None else plan.max_merges,
        split_factor=plan.split_factor,
        max_iter=plan.max_iter,
        tol=plan.tol,
        by_the_book=plan.by_the_book,
    )
    final, course = isodata(source, start, rules, course, checkpoint.stage())
    return Outcome(final, course, rules)


def _search(source: Source, plan: Plan, checkpoint: Checkpoint) -> Search:
    # The summary for K clusters serves 2K groups and a start of 3K. No far class changes its size.
    n_clusters = max(plan.goal.target, plan.goal.most_groups // 2, (plan.initial_clusters or 0) // 3)
    cells = checkpoint.once(partial(summarize, source, n_clusters))
    return Search.on(
        cells,
        plan.split_factor,
        max_merges=len(cells) if plan.max_merges is None else plan.max_merges,
        max_rounds=plan.max_iter // 2,  # The other half is for all the rows to settle in.
    )


def _named_start(name: str, search: Search, plan: Plan, goal: Goal, rng: np.random.Generator) -> np.ndarray:
    """A start from the cells of the summary."""
    if name == "auto":
        # Growing takes a round for each doubling, and as many again to merge.
        can_grow = search.max_merges and search.max_rounds >= 2 * math.log2(2 * goal.most_groups)
        if plan.by_sse and plan.initial_clusters is None and can_grow:
            return search.cells.rows[:1]
        name = "k-means++"
    count = min(plan.initial_clusters or goal.target, search.cells.n_rows)
    return np.array(starts(search.cells, name, count, 1, rng)[0])
