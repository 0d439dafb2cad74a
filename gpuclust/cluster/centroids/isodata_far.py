"""What ISODATA does with the rows beyond the fence: a class for each real group of them, and -1 for the rest.

The rows inside the fence are clustered as if those beyond were absent.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.cluster.centroids.isodata_cells import means_and_weights, summarize
from gpuclust.cluster.centroids.isodata_groups import Goal, distinct_groups
from gpuclust.cluster.centroids.isodata_search import Search, on_host
from gpuclust.cluster.centroids.passes import Assignment, tally
from gpuclust.data.sampling import even_sample, reweighted, total_weight
from gpuclust.data.source import Block, Source
from gpuclust.data.wild import Fence

#: The far rows that are searched for groups. Their distances to each other take 8 MB.
_FAR_ROWS = 1_000
#: A far group lies within this share of its distance from the middle, and so well clear of the fence's core.
_COMPACT = 0.25
#: And out to twice as far lies at most this share more. An even scatter has as much again, or more.
_HALO = 0.25
#: Two far rows may be one slip made twice, so a far class has this many however small the table.
_LEAST_ROWS = 3
#: Over this share of the rows are not a few: a fill value gets a class, and a real group counts toward K.
_MANY = 0.05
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
    """A `Partition` that gives a row outside all the balls the label -1, and no cost."""

    assignment: Assignment
    balls: Fence

    @property
    def centers(self) -> Array:
        return self.assignment.centers

    def labels(self, block: Block) -> Array:
        xp, labels = block.backend.xp, self.assignment.labels(block)
        return xp.where(self.balls.holds(block), labels, xp.full_like(labels, -1))

    def measure(self, block: Block) -> tuple[Array, Array]:
        labels, costs = self.assignment.measure(block)
        return labels, costs * _ones_where(block, self.balls.holds(block))


class _Group(NamedTuple):
    rows: np.ndarray
    center: np.ndarray
    radius: float


def inside(source: Source, fence: Fence) -> Source:
    """The source with no weight on the rows beyond the fence."""
    return reweighted(source, lambda block: _ones_where(block, fence.holds(block)))


def _ones_where(block: Block, chosen: Array) -> Array:
    return block.backend.xp.astype(chosen, block.backend.xp.float64)


def far_classes(source: Source, fence: Fence, goal: Goal) -> FarClasses | None:
    """The classes among the far rows; None if too many would have none, and so are a part of the data."""
    outside = reweighted(source, lambda block: _ones_where(block, ~fence.holds(block)))
    far_weight = total_weight(outside)[0]
    sample = even_sample(outside, _FAR_ROWS)
    many = _MANY * total_weight(source)[0]
    min_size = max(goal.min_size, _LEAST_ROWS)
    room = goal.high // 2  # The default bounds then still leave K for the rest.
    balls, centers, counted, left = [fence], list[np.ndarray](), 0, far_weight
    for group in _far_groups(sample, fence, min_size * len(sample) / far_weight):
        weight = far_weight * len(group.rows) / len(sample)
        # A fill value or a saturated sensor gives the very same number again and again.
        fill = not np.ptp(group.rows[:, np.abs(group.center - fence.centers[0]).argmax()])
        if len(centers) == room or (fill and weight <= many):
            continue
        parts = group.center[None] if fill else _parts(group, room - len(centers), min_size)
        centers.extend(parts)
        balls.append(Fence(group.center[None], np.array([2 * group.radius])))
        counted += len(parts) if weight > many and not fill else 0
        left -= weight
    if left > max(many, _LEAST_ROWS) and _is_population(sample, fence):
        return None
    every_ball = Fence(*map(np.concatenate, zip(*balls, strict=True)))
    if not centers:
        return FarClasses(np.empty((0, source.n_features)), every_ball, 0)
    classed = inside(outside, every_ball)
    sums = tally(classed, Assignment(source.backend.asarray(np.array(centers)))).sums
    means, weights = means_and_weights(classed, sums, np.array(centers))
    return FarClasses(means[weights > 0], every_ball, counted)


def _is_population(sample: np.ndarray, fence: Fence) -> bool:
    """Whether the far rows are too many to be slips: over 10 that differ in how far out they lie."""
    return len(np.unique(np.abs(sample - fence.centers[0]).max(axis=1))) > 10


def _far_groups(sample: np.ndarray, fence: Fence, min_rows: float) -> list[_Group]:
    """The compact groups that stand alone among the far rows, the largest first."""
    backend = on_host(sample).backend
    radii = _COMPACT * np.sqrt(backend.squared_distances(sample, fence.centers)[:, 0])
    distances = np.sqrt(backend.squared_distances(sample, sample))
    near = distances <= radii[:, None]
    free, groups = np.ones(len(sample), bool), []
    while (counts := (near & free).sum(axis=1) * free).max() >= min_rows:
        seed = counts.argmax()
        center = sample[near[seed] & free].mean(axis=0)
        from_center = np.sqrt(backend.squared_distances(sample, center[None])[:, 0])
        own = free & (from_center <= 2 * radii[seed])
        if np.count_nonzero(from_center <= 2 * radii[seed]) <= (1 + _HALO) * counts[seed]:
            groups.append(_Group(sample[own], center, float(radii[seed])))
        free &= ~(own | near[seed])
    return groups


def _parts(group: _Group, most: int, min_size: int) -> np.ndarray:
    """The centres of the distinct groups in a far ball, which may be only one."""
    cells = summarize(on_host(group.rows), most)
    search = Search(on_host(cells[:, :-1], cells[:, -1].copy()), 0.5, most, _ROUNDS)
    found = distinct_groups(
        search, search.begin(group.center[None]), group.rows, Goal(most, 2, most, min_size)
    )
    return group.center[None] if found is None else found.centers
