"""Tells the real groups beyond a fence from the wild rows there."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from gpuclust.data.sampling import even_sample, on_host, total_weight
from gpuclust.data.source import Source
from gpuclust.data.wild import Fence, find_fence

#: The far rows that are searched for groups. Their distances to each other take 8 MB.
_FAR_ROWS = 1_000
#: A far group lies within this share of its distance from the middle, and so well clear of the other rows.
#: Two groups may spoil each other's halo at the first share, and then do not at the second. The third is for
#: many features, where any two rows of a group are further apart than the group is wide.
_COMPACT = (1 / 4, 1 / 10, 1 / 2)
#: A few scattered rows fit the third by luck, so it takes this many of the sample.
_LOOSE_ROWS = 10
#: And out to twice as far lies at most this share more. An even scatter has as much again, or more.
_HALO = 0.25
#: Two far rows may be one slip made twice, so a far group has this many however small the table.
LEAST_ROWS = 3
#: By default it also has one row in 400, but never needs over 10: a small class that stands apart is one.
_USUAL_SHARE, _USUAL_ROWS = 1 / 400, 10
#: Over this share of the rows are not a few, but a part of the data. Even a fill value is then a group.
MANY = 0.05
#: Far rows with up to this many different extreme values are slips or codes, whatever their share.
_CODES = 10


class FarGroup(NamedTuple):
    """A compact group that stands alone beyond the fence."""

    #: Its rows in the sample of far rows.
    rows: np.ndarray
    #: A ball that holds it.
    ball: Fence
    #: Of the weight of all rows.
    share: float
    #: Whether its rows have one and the same far value, as a fill value or a saturated sensor gives.
    fill: bool


def wild_fence(source: Source) -> Fence | None:
    """Balls that hold all rows but the wild ones, real far groups included; None if no row is wild."""
    fence = find_fence(source)
    if fence is None:
        return None
    groups = far_groups(source, fence, min(_USUAL_SHARE * total_weight(source)[0], _USUAL_ROWS))
    if groups is None:
        return None
    balls = fence.plus(*(group.ball for group in groups))
    return balls if not groups or total_weight(balls.inside(source))[1] < total_weight(source)[1] else None


def tame_rows(rows: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Which rows of a table on the host are not wild."""
    source = on_host(rows, weights)
    fence = wild_fence(source)
    return np.ones(len(rows), bool) if fence is None else fence.holds(source.block)


def far_groups(source: Source, fence: Fence, min_size: float, most: int = _FAR_ROWS) -> list[FarGroup] | None:
    """Up to `most` groups of `min_size` beyond the fence, the largest first. A rare fill value is none.

    None means that the far rows in no group are too many to be wild.
    """
    outside = fence.outside(source)
    far_weight, weight = total_weight(outside)[0], total_weight(source)[0]
    sample, middle = even_sample(outside, _FAR_ROWS), fence.centers[0]
    each = far_weight / len(sample)
    groups, scattered = list[FarGroup](), np.ones(len(sample), bool)
    for own, ball in _compact_sets(sample, middle, max(min_size, LEAST_ROWS) / each):
        fill = not np.ptp(sample[own, np.abs(ball.centers[0] - middle).argmax()])
        share = np.count_nonzero(own) * each / weight
        if len(groups) < most and (share > MANY or not fill):
            groups.append(FarGroup(sample[own], ball, share, fill))
            scattered &= ~own
    extremes = np.abs(sample[scattered] - middle).max(axis=1)
    if len(extremes) * each > MANY * weight and len(np.unique(extremes)) > _CODES:
        return None
    return groups


def _compact_sets(sample: np.ndarray, middle: np.ndarray, min_rows: float) -> list[tuple[np.ndarray, Fence]]:
    """The sets of `min_rows` that lie together and alone, the largest first: a mask and a ball for each."""
    from_middle, distances = cdist(sample, middle[None])[:, 0], cdist(sample, sample)
    taken, found = np.zeros(len(sample), bool), []
    for share in _COMPACT:
        radii = share * from_middle
        least = max(min_rows, _LOOSE_ROWS) if share == _COMPACT[-1] else min_rows
        near, untried = distances <= radii[:, None], ~taken
        while (counts := (near & untried).sum(axis=1) * untried).max() >= least:
            seed = counts.argmax()
            center = sample[near[seed] & untried].mean(axis=0, keepdims=True)
            around = cdist(sample, center)[:, 0] <= 2 * radii[seed]
            if np.count_nonzero(around) <= (1 + _HALO) * counts[seed]:
                found.append((around & ~taken, Fence(center, 2 * radii[seed : seed + 1])))
                taken |= around
            untried &= ~(around | near[seed])
    return sorted(found, key=lambda each: -np.count_nonzero(each[0]))
