"""Mean shift with no bandwidth given: which one to take, and which of its modes are peaks of the data.

A bandwidth that parts the dense groups leaves several modes on a broad one, many in a thin one, and one on
every stray row.
"""

import math

import numpy as np

from gpuclust.cluster.density.climbing import Modes, climb, on_host, sums_around
from gpuclust.cluster.density.dbscan import core_distance_curve
from gpuclust.data.wild import wild_beyond
from gpuclust.space.density import grid_step
from gpuclust.space.ranks import Collapsed

#: The rows whose neighbours choose the bandwidth, which puts it within about 2% of what all would choose.
_BANDWIDTH_ROWS = 2000
#: A mode with under this share of the usual rows around it climbs on, up to so many times.
_WEAK, _WIDENINGS = 0.5, 3
#: Within a share of the bandwidth, a valley has at most a share of its peak's rows. The smaller ball finds
#: the narrow valleys between groups that the bandwidth nearly spans.
_VALLEYS = (1.0, 0.7), (0.5, 0.5)
#: The two counts also differ by so many standard errors.
_ERRORS = 2.5
#: The nearest modes among which a stronger one is looked for, and the points at which a way is sounded.
_RIVALS = 8
_SOUNDINGS = np.linspace(0, 1, 9)[:-1]


def default_bandwidth(rows: Collapsed) -> float:
    """The mean distance to the 1.5√n-th nearest row, wild ones aside. On a grid, two steps or more."""
    k = _usual_support(len(rows.inverse))
    curve, lists = core_distance_curve(rows.space, rows.counts, k, _BANDWIDTH_ROWS)
    tame = curve[(curve > 0) & (curve <= wild_beyond(curve))]
    return max(float(tame.mean()) if len(tame) else 0.0, 2 * grid_step(rows.space, lists))


def _usual_support(n_rows: int) -> int:
    """2√n would join a third of a3's 50 groups to others. No ball holds much over a third of the rows."""
    return min(round(1.5 * math.sqrt(n_rows)), -(-n_rows // 3) + 1, n_rows)


def peaks(rows: Collapsed, modes: Modes, bandwidth: float, max_iter: int) -> np.ndarray:
    """The modes that a valley parts from stronger ones. Weak ones first climb on at twice the bandwidth."""
    least, kept = _WEAK * _usual_support(len(rows.inverse)), modes.points[:0]
    for _ in range(_WIDENINGS):
        strong = modes.supports >= least
        kept = _with_parted(rows, kept, modes.points[strong], bandwidth)
        if strong.all():
            return kept
        bandwidth *= 2
        modes = climb(rows, modes.points[~strong], bandwidth, max_iter)[0]
        if len(kept):
            modes = modes.some(on_host(kept).nearest(on_host(modes.points)).distances[:, 0] > bandwidth)
    strong = modes.supports >= least
    return np.concatenate([_with_parted(rows, kept, modes.points[strong], bandwidth), modes.points[~strong]])


def _with_parted(rows: Collapsed, kept: np.ndarray, new: np.ndarray, bandwidth: float) -> np.ndarray:
    """The kept points, and those new ones with a valley on the straight way to the nearest earlier point."""
    while True:
        points = np.concatenate([kept, new])
        if len(points) < 2 or not len(new):
            return points
        near = on_host(points).nearest(on_host(new), min(_RIVALS, len(points))).indices
        earlier = near < np.arange(len(kept), len(points))[:, None]
        rivals = points[near[np.arange(len(near)), earlier.argmax(axis=1)]]
        ways = (new[:, None] + _SOUNDINGS[:, None] * (rivals - new)[:, None]).reshape(-1, new.shape[1])
        parted = ~earlier.any(axis=1)
        for share, depth in _VALLEYS:
            counts = sums_around(rows, ways, share * bandwidth, rows.counts[:, None]).reshape(len(new), -1)
            tops, floors = counts[:, 0], counts[:, 1:].min(axis=1)
            is_deep = floors <= depth * tops
            is_sure = tops - floors >= _ERRORS * np.sqrt(tops + floors)
            parted |= is_deep & is_sure & (tops > 0)
            parted |= (floors == 0) & (share == 1)
        if parted.all():
            return points
        new = new[parted]
