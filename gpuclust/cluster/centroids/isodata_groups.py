"""How many clusters ISODATA ends with when no threshold is given: the distinct groups if any, or else K."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.cluster.centroids.isodata_search import Layout, Search
from gpuclust.data.sampling import on_host

#: Rows for judging gaps: 1% of them are still 200, which shows a density to within 7%.
SAMPLE_ROWS = 20_000
#: Each cluster is compared with this many of its nearest. The pieces of one group are among them.
_NEIGHBORS = 3
#: Two clusters are apart if the rows between their means are at most this share as dense as at either. Two
#: equal bell-shaped groups are, from 3.5 standard deviations on.
_VALLEY = 0.5
#: And if so thin a place is this many standard errors from luck.
_SIGNIFICANT = 2.5
#: That takes so many rows at each mean.
_ENOUGH_ROWS = 7
#: Counts are noisy, so they are apart too if their means lie this many times their summed deviations apart.
#: The halves of a bell have 1.32, and those of an even spread 1.73, or by luck up to 2/√n more for n rows.
_NARROW = 1.8
_LUCK = 2.0
#: Clusters of too few rows for either test are apart at this many times their summed radii.
_CLEAR = 3.0
#: With more features than rows, any halves of one group show a gap. But their means are then only about one
#: standard error apart, and not this many.
_MEANS_APART = 2.0
#: Fewer groups than this share of K must be decisive, or a scene would end as land and water.
_NEAR_TARGET = 0.7
#: k groups are decisive if a usual merge costs this many times, over k, what the best split saves. Data with
#: no groups has up to 11, iris's two have 14, and three bells 6 deviations apart have 84.
_DECISIVE = 20.0
#: The way to K through too many clusters is taken if it saves this share of the SSE. The direct way keeps
#: more of the start, and a choice between near equals would turn on single rows.
_CLEARLY_BETTER = 0.005
#: A small class stands apart if all other cells are this many usual cluster radii from it, and this share of
#: its distance to its centre. On scenes, the cells of a thin tail get to one of these, and not to both.
_ALOOF_RADII = 4.0
_ALOOF_SHARE = 0.6


class Goal(NamedTuple):
    """The number of clusters to aim at, its bounds, and the least weight of one."""

    target: int
    low: int
    high: int
    min_size: int

    @property
    def most_groups(self) -> int:
        """How many groups are looked for. A far higher bound is meant as none, and would cost much."""
        return min(self.high, max(4 * self.target, 128))

    def leaving(self, far: int, counted: int) -> "Goal":
        """The goal beside so many far classes, of which some count toward the target."""
        high = self.high - far
        low = min(max(self.low - counted, 1), high)
        return Goal(min(max(self.target - counted, low), high), low, high, self.min_size)


def find_clusters(search: Search, start: np.ndarray, sample: np.ndarray, goal: Goal) -> Layout:
    """Split and merge from `start` to the distinct groups, or else to the target count."""
    first = search.begin(start)
    crowded = too_many(search, first, len(sample), goal)
    layout = distinct_groups(search, crowded, sample, goal)
    if layout is None:
        room = int(search.weights.sum() // goal.min_size)
        count = max(min(goal.target, room), goal.low)
        layout = search.reach(first, count)
        roundabout = search.reach(crowded, count)
        if roundabout.k == count and roundabout.sse < (1 - _CLEARLY_BETTER) * layout.sse:
            layout = roundabout
        layout = search.polish(layout)
    return _with_small_classes(search, layout, sample, goal)


def too_many(search: Search, layout: Layout, n_rows: int, goal: Goal) -> Layout:
    """A quarter more clusters than there may be groups, so that none holds two; but two rows for each."""
    return search.reach(layout, max(min(math.ceil(1.25 * goal.most_groups), n_rows // 2), 1))


def distinct_groups(search: Search, layout: Layout, sample: np.ndarray, goal: Goal) -> Layout | None:
    """From too many clusters, merge those that touch. None if that gives no count near the bounds."""
    at_first = layout.k
    while layout.k >= max(goal.low, 2):
        touching = _touching(layout, sample, goal.min_size)
        if not touching.any():
            if layout.k > goal.high:  # With no merge at all, the groups may be any number.
                return search.reach(layout, goal.high) if layout.k < at_first else None
            return layout if layout.k >= _NEAR_TARGET * goal.target or _decisive(search, layout) else None
        # Only the cheapest few at a time: the facing pieces of two groups may touch, where the wholes do not.
        n_touching = touching.any(axis=1).sum()
        after = search.merge(layout, math.ceil(n_touching / 4), touching)
        if after is layout or not search.can_go_on(layout):
            break
        layout = after
    return None


def members_of(centers: np.ndarray, sample: np.ndarray) -> list[np.ndarray]:
    """The rows of the sample that are nearest to each centre."""
    labels = on_host(centers).backend.nearest_center(sample, centers)
    ends = np.cumsum(np.bincount(labels, minlength=len(centers)))
    return np.split(sample[np.argsort(labels, kind="stable")], ends[:-1])


def _radii(offsets: list[np.ndarray]) -> np.ndarray:
    """Each cluster's root mean square radius. One row of the usual radius is added, for those of few rows."""
    counts = np.array([len(rows) for rows in offsets])
    squares = np.array([np.einsum("ij,ij->", rows, rows) for rows in offsets])
    usual = squares.sum() / max(counts.sum() - np.count_nonzero(counts), 1)
    return np.sqrt((squares + usual) / np.maximum(counts, 1))


def _touching(layout: Layout, sample: np.ndarray, min_size: int) -> np.ndarray:
    """The (k, k) pairs of near clusters that no gap parts. One under `min_size` touches its nearest."""
    centers = layout.centers
    offsets = [rows - center for rows, center in zip(members_of(centers, sample), centers, strict=True)]
    radii = _radii(offsets)
    mean_errors = radii / np.sqrt(np.maximum(layout.sizes, 1))
    distances = np.sqrt(on_host(centers).backend.squared_distances(centers, centers))
    nearest = np.argsort(distances, axis=1, kind="stable")[:, 1 : 1 + _NEIGHBORS]
    touching = np.zeros(distances.shape, bool)
    near_pairs = {(min(i, j), max(i, j)) for i, others in enumerate(nearest.tolist()) for j in others}
    for i, j in near_pairs:
        if distances[i, j] <= _MEANS_APART * math.hypot(mean_errors[i], mean_errors[j]):
            touching[i, j] = True
        elif distances[i, j] <= _CLEAR * (radii[i] + radii[j]):
            # Project both clusters onto the line through their means, which then lie at 0 and 1.
            axis = (centers[j] - centers[i]) / distances[i, j] / distances[i, j]
            first = np.einsum("ij,j->i", offsets[i], axis)
            second = 1 + np.einsum("ij,j->i", offsets[j], axis)
            apart = _are_narrow(first, second) or _has_valley(np.concatenate([first, second]))
            touching[i, j] = not apart
    small = np.flatnonzero(layout.sizes < min_size)
    touching[small, nearest[small, 0]] = True
    return touching | touching.T


def _has_valley(places: np.ndarray) -> bool:
    """Whether rows on a line thin out between two means, which lie at 0 and 1."""
    first, between, second = (np.count_nonzero(np.abs(places - place) < 1 / 6) for place in (0, 0.5, 1))
    peak = min(first, second)
    return bool(between <= _VALLEY * peak and peak - between > _SIGNIFICANT * math.sqrt(peak + between))


def _are_narrow(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two clusters on a line are narrow beside the distance of their means, which is 1."""
    n = min(len(first), len(second))
    return n >= _ENOUGH_ROWS and bool((first.std() + second.std()) * (_NARROW + _LUCK / math.sqrt(n)) < 1)


def _decisive(search: Search, layout: Layout) -> bool:
    """Whether the usual group costs far more to merge with its nearest than any saves by a split."""
    squares = search.cells.backend.squared_distances(layout.centers, layout.centers)
    np.fill_diagonal(squares, math.inf)
    costs = search.merge_costs(layout)[np.arange(layout.k), squares.argmin(axis=1)]
    usual = np.quantile(costs, 0.5, method="higher")
    saving = layout.sse - search.split(layout, 1).sse
    return bool(usual * layout.k >= _DECISIVE * saving)


def _with_small_classes(search: Search, layout: Layout, sample: np.ndarray, goal: Goal) -> Layout:
    """Split off the small classes that stand apart. They hold too little of the SSE to win a trade."""
    for _ in range(goal.high - layout.k):
        center = _small_class(search, layout, sample, goal.min_size)
        if center is None or not search.can_go_on(layout):
            break
        layout = search.grown(layout, np.vstack([layout.centers, center]))
    return layout


def _small_class(search: Search, layout: Layout, sample: np.ndarray, min_size: int) -> np.ndarray | None:
    """The mean of some cells that lie together, far from their centre and from all other cells."""
    backend = search.cells.backend
    cells = search.cells.rows
    weights = search.weights
    members = members_of(layout.centers, sample)
    lengths = [
        np.linalg.norm(rows - center, axis=1) for rows, center in zip(members, layout.centers, strict=True)
    ]
    # Medians, since the rows of the small class are among them. Saturated pixels make a cluster of no radius.
    radii = np.array([np.median(each) if len(each) else math.inf for each in lengths])
    usual_radius = np.median(np.concatenate(lengths))
    least_gaps = _ALOOF_RADII * np.maximum(radii, usual_radius)[layout.labels]
    from_center = np.sqrt(backend.squared_errors(cells, layout.centers, layout.labels))
    for cell in np.flatnonzero(from_center > least_gaps):
        distances = np.sqrt(backend.squared_distances(cells, cells[cell : cell + 1])[:, 0])
        gap = max(least_gaps[cell], _ALOOF_SHARE * from_center[cell])
        own = distances <= gap / 2
        if weights[own].sum() >= max(min_size, _ENOUGH_ROWS) and (distances[~own] > gap).all():
            return np.average(cells[own], axis=0, weights=weights[own])
    return None
