"""What ISODATA does with the rows beyond the fence: a class for each real group; the rest are wild.

The rows inside the fence are clustered as if those beyond were absent.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.cluster.centroids.isodata_cells import summarize
from gpuclust.cluster.centroids.isodata_groups import Goal, distinct_groups, too_many
from gpuclust.cluster.centroids.isodata_passes import means_and_weights
from gpuclust.cluster.centroids.isodata_search import Search
from gpuclust.cluster.centroids.passes import Assignment, tally
from gpuclust.data.far_groups import LEAST_ROWS, MANY, FarGroup, far_groups
from gpuclust.data.sampling import on_host
from gpuclust.data.source import Block, Source
from gpuclust.data.wild import Fence

#: Rounds for telling the groups in one far ball apart: enough to double up to a million, and to halve again.
_ROUNDS = 40


class FarClasses(NamedTuple):
    """The classes beyond the fence."""

    centers: np.ndarray
    #: The first ball is the fence. A row in none of them is wild.
    balls: Fence
    #: How many of the classes count toward K.
    counted: int


@dataclass(frozen=True)
class Fenced:
    """A `Partition` that gives a row outside all the balls no cost."""

    assignment: Assignment
    balls: Fence

    @property
    def centers(self) -> Array:
        return self.assignment.centers

    def labels(self, block: Block) -> Array:
        return self.assignment.labels(block)

    def measure(self, block: Block) -> tuple[Array, Array]:
        labels, costs = self.assignment.measure(block)
        xp = block.backend.xp
        return labels, costs * xp.astype(self.balls.holds(block), xp.float64)


def far_classes(source: Source, fence: Fence, goal: Goal) -> FarClasses | None:
    """The classes among the far rows; None if too many would have none, and so are a part of the data."""
    room = goal.high // 2  # The default bounds then still leave K for the rest.
    groups = far_groups(source, fence, goal.min_size, room)
    if groups is None:
        return None
    if not groups:
        return FarClasses(np.empty((0, source.n_features)), fence, 0)
    parts: list[np.ndarray] = []
    counted = 0
    for number, group in enumerate(groups, 1):
        later_groups = len(groups) - number  # Each needs room for one class.
        spare = room - sum(map(len, parts)) - later_groups
        parts.append(group.ball.centers if group.fill else _parts(group, spare, goal.min_size))
        if group.share > MANY and not group.fill:
            counted += len(parts[-1])
    centers = np.vstack(parts)
    balls = fence.plus(*(group.ball for group in groups))
    classed = balls.inside(fence.outside(source))
    sums = tally(classed, Assignment(source.backend.asarray(centers))).sums
    means, weights = means_and_weights(classed, sums, centers)
    return FarClasses(means[weights > 0], balls, counted)


def _parts(group: FarGroup, most: int, min_size: int) -> np.ndarray:
    """The centres of the distinct groups in a far ball, which may be only one."""
    cells = summarize(on_host(group.rows), most)
    search = Search.on(cells, split_factor=0.5, max_merges=most, max_rounds=_ROUNDS)
    goal = Goal(target=most, low=2, high=most, min_size=max(min_size, LEAST_ROWS))
    crowded = too_many(search, search.begin(group.ball.centers), len(group.rows), goal)
    found = distinct_groups(search, crowded, group.rows, goal)
    return group.ball.centers if found is None else found.centers[:most]
