"""Mean shift with a flat kernel (Fukunaga and Hostetler, 1975; Comaniciu and Meer, 2002)."""

import math
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend import jobs
from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.metrics import EUCLIDEAN
from gpuclust.backend.portable import Backend
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.density.dbscan import core_distance_curve
from gpuclust.cluster.threshold.leader import lead
from gpuclust.data.checks import check_count, check_flag, check_number
from gpuclust.data.inputs import in_memory
from gpuclust.data.source import Block
from gpuclust.data.wild import wild_beyond
from gpuclust.errors import InputError, Parameter
from gpuclust.measures.effort import require_search_time
from gpuclust.progress import showing, task
from gpuclust.space import Space
from gpuclust.space.density import nearest_on_host
from gpuclust.space.ranks import Collapsed, collapse, ranked

#: The rows whose neighbours choose the bandwidth, which puts it within about 2% of what all would choose.
_BANDWIDTH_ROWS = 2000
#: Seeds take at least about so many steps before they meet or stop.
_FEWEST_STEPS = 5
#: By default, a mode with under this share of the usual rows around it climbs on, up to so many times.
_WEAK, _WIDENINGS = 0.5, 3
#: Whole numbers of steps are kept modulo 2 to this power, which int64's own wrapping respects.
_BITS = 62


class Lattice(NamedTuple):
    """Values as whole numbers of a fine step, so that their sums are exact and need no order.

    Only the lowest 62 bits are kept. A ball's rows are near its centre, so the sum of their offsets from that
    fits, and a far fill value costs no precision.
    """

    step: float

    @classmethod
    def within(cls, reach: float, n_rows: int) -> "Lattice":
        """The finest on which so many offsets of up to `reach` add up to under 2⁶⁰."""
        return cls(math.ldexp(1.0, max(math.frexp(reach)[1] + n_rows.bit_length() - 60, -1000)))

    def whole(self, values: np.ndarray) -> np.ndarray:
        return (np.fmod(values, self.step * 2.0**_BITS) / self.step).astype(np.int64)

    def means(self, centers: np.ndarray, sums: np.ndarray, counts: np.ndarray) -> np.ndarray:
        """From the sums of `whole` rows near these centres. Equal sets of rows give the very same mean."""
        offsets = (sums - counts * self.whole(centers)) << (64 - _BITS) >> (64 - _BITS)
        steps = (2 * offsets + counts) // (2 * counts)
        return centers - np.fmod(centers, self.step) + steps * self.step


def climb(
    rows: Collapsed, seeds: np.ndarray, bandwidth: float, max_iter: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """Move each seed to the mean of the rows within the bandwidth, until it stays. Seeds that meet are one.

    Returns where they end, how many rows each had around it, and the most steps that one took.
    """
    space, backend = rows.space, rows.space.backend
    points = backend.to_host(space.rows).astype(np.float64)
    reach = min(bandwidth, 2 * max(np.abs(points).max(), np.abs(seeds).max()))
    lattice = Lattice.within(reach, len(rows.inverse))
    values = backend.asarray(np.column_stack([rows.counts, lattice.whole(points) * rows.counts[:, None]]))
    modes, supports = [], []
    with task("Mean shift", len(seeds)) as advance:
        for n_iter in range(1, max_iter + 1):
            before = len(seeds)
            sums = backend.to_host(
                space.sum_within(Space(backend, backend.asarray(seeds)), bandwidth, values)
            )
            seeds, sums = seeds[sums[:, 0] > 0], sums[sums[:, 0] > 0]
            means = lattice.means(seeds, sums[:, 1:], sums[:, :1])
            stays = (means == seeds).all(axis=1) | (n_iter == max_iter)
            modes.append(means[stays])
            supports.append(sums[stays, 0])
            if stays.all():
                break
            seeds = _distinct(means[~stays])
            advance(before - len(seeds))
    return np.concatenate(modes), np.concatenate(supports), n_iter


def _distinct(points: np.ndarray) -> np.ndarray:
    return points[_on_host(points).distinct().firsts]


def _on_host(points: np.ndarray) -> Space:
    return Space(get_backend("cpu"), points)


def by_support(modes: np.ndarray, supports: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct modes and their supports, by falling support and then by rank."""
    points, _, inverse = ranked(_on_host(modes))
    most = np.zeros(len(points), np.int64)
    np.maximum.at(most, inverse, supports)
    order = np.argsort(-most, kind="stable")
    return points[order], most[order]


def apart(backend: Backend, modes: np.ndarray, bandwidth: float) -> np.ndarray:
    """The numbers of the modes that have no earlier one of those within the bandwidth."""
    return lead(Space(backend, backend.asarray(modes)), bandwidth, default=False)[0]


def widened(
    rows: Collapsed, modes: np.ndarray, supports: np.ndarray, bandwidth: float, max_iter: int
) -> np.ndarray:
    """The modes, once those with few rows around them have climbed on under wider bandwidths.

    A bandwidth that suits the dense groups leaves a mode on every stray row, and many in a thin group.
    """
    least = _WEAK * _default_neighbors(len(rows.inverse))
    for _ in range(_WIDENINGS):
        strong, weak = modes[supports >= least], modes[supports < least]
        if not len(weak):
            break
        bandwidth *= 2
        weak, weak_supports = by_support(*climb(rows, weak, bandwidth, max_iter)[:2])
        if len(strong):
            found = nearest_on_host(_on_host(strong), _on_host(weak), 1)
            free = found.distances[:, 0] > bandwidth
            weak, weak_supports = weak[free], weak_supports[free]
        kept = apart(rows.space.backend, weak, bandwidth) if len(weak) else slice(0)
        modes = np.concatenate([strong, weak[kept]])
        supports = np.concatenate([supports[supports >= least], weak_supports[kept]])
    return modes


def default_bandwidth(rows: Collapsed) -> float:
    """The mean distance to the 1.5√n-th nearest row, wild ones aside. On a grid, two steps or more."""
    k = _default_neighbors(len(rows.inverse))
    curve, step = core_distance_curve(rows.space, rows.counts, k, _BANDWIDTH_ROWS)
    tame = curve[(curve > 0) & (curve <= wild_beyond(curve))]
    return max(float(tame.mean()) if len(tame) else 0.0, 2 * step)


def _default_neighbors(n_rows: int) -> int:
    """2√n joins a third of a3's 50 groups to others, and √n splits s1's. No ball holds over a third."""
    return min(round(1.5 * math.sqrt(n_rows)), -(-n_rows // 3) + 1, n_rows)


class MeanShift(Clusterer):
    """Clusters around the peaks of the density, as many as there are.

    A seed at every row moves to the mean of the rows within `bandwidth` until it stops. Of modes within
    `bandwidth` of each other the one with the most rows around it is kept, and each row takes the nearest.

    Parameters
    ----------
    bandwidth : float, optional
        By default the mean distance from a row to its 1.5√n-th nearest. Modes with few rows around them
        then climb on, under up to 8 times that, so that stray rows make no clusters.
    seeds : array of shape (m, d), optional
        Start from these, not from the rows.
    bin_seeding : bool, default=False
        Start from the rows rounded to multiples of the bandwidth. That is much faster, and may miss a mode.
    cluster_all : bool, default=True
        If False, a row with no mode within the bandwidth is noise.
    max_iter : int, default=300
        The most steps of a seed.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : array of shape (n,)
        From 0, the mode with the most rows around it first; -1 for noise and for a masked row.
    n_clusters_ : int
    cluster_centers_ : array of shape (n_clusters_, d)
    bandwidth_ : float
    n_iter_ : int
        The most steps that a seed took.

    Examples
    --------
    >>> from gpuclust import MeanShift
    >>> model = MeanShift(3).fit([[0], [1], [10], [11], [12]])
    >>> model.cluster_centers_.tolist(), model.labels_.tolist()
    ([[11.0], [0.5]], [1, 1, 0, 0, 0])
    """

    def __init__(
        self,
        bandwidth: float | None = None,
        *,
        seeds: Any = None,
        bin_seeding: bool = False,
        cluster_all: bool = True,
        max_iter: int = 300,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.cluster_all = cluster_all
        self.max_iter = max_iter
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the modes of X. `y` is ignored."""
        bandwidth = None if self.bandwidth is None else check_number("bandwidth", self.bandwidth, above=True)
        check_flag("bin_seeding", self.bin_seeding)
        check_flag("cluster_all", self.cluster_all)
        max_iter = check_count("max_iter", self.max_iter)
        source = self._in_memory(X, fitting=True)
        backend = source.backend
        rows = collapse(Space(backend, source.rows))
        self.bandwidth_ = bandwidth or default_bandwidth(rows)
        seeds = self._seeds(rows.space)
        advice = "Use fewer rows, or ", Parameter("bin_seeding"), "."
        require_search_time(
            rows.space, f"Mean shift from {len(seeds):,} seeds", advice, _FEWEST_STEPS * len(seeds)
        )
        with showing(self.verbose):
            modes, supports, self.n_iter_ = climb(rows, seeds, self.bandwidth_, max_iter)
        if not len(modes):
            raise InputError("No seed has a row within ", Parameter("bandwidth", self.bandwidth_), ".")
        modes, supports = by_support(modes, supports)
        kept = apart(backend, modes, self.bandwidth_)
        centers = (
            modes[kept]
            if bandwidth
            else widened(rows, modes[kept], supports[kept], self.bandwidth_, max_iter)
        )
        labels = backend.to_host(_nearest_mode(centers, self._reach, Block(backend, rows.space.rows)))
        used = np.bincount(labels + 1, minlength=len(centers) + 1)[1:] > 0
        labels = np.append(np.cumsum(used) - 1, -1).astype(np.int32)[labels]
        self.cluster_centers_ = source.export(centers[used])
        self.labels_, self.n_clusters_ = source.per_row(labels[rows.inverse]), int(used.sum())
        return self

    def predict(self, X: Any) -> Any:
        """The label of each row's nearest mode, the lowest in a tie; -1 for noise and for a masked row."""
        check_is_fitted(self)
        label = partial(_nearest_mode, to_numpy(self.cluster_centers_), self._reach)
        return self._source(X, fitting=False).map(label)

    @property
    def _reach(self) -> float:
        return math.inf if self.cluster_all else self.bandwidth_

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        if not fitting:
            return jobs.distances(rows, self.n_clusters_)
        return jobs.mode_seeking(rows, _FEWEST_STEPS)

    def _seeds(self, space: Space) -> np.ndarray:
        if self.seeds is not None:
            given = in_memory(self.seeds, "cpu", name="seeds")
            if given.n_features != self.n_features_in_:
                raise ValueError(f"seeds has {given.n_features} features, but X has {self.n_features_in_}.")
            return given.rows.astype(np.float64)
        points = space.backend.to_host(space.rows).astype(np.float64)
        if not self.bin_seeding or not 0 < self.bandwidth_ < math.inf:
            return points
        seeds = _distinct(np.round(points / self.bandwidth_) * self.bandwidth_)
        # With many features a rounded row may have no row within the bandwidth, and nothing is saved anyway.
        return seeds if len(seeds) < len(points) else points


def _nearest_mode(centers: np.ndarray, reach: float, block: Block) -> Array:
    backend, xp = block.backend, block.backend.xp
    indices, distances = backend.index(backend.asarray(centers), EUCLIDEAN).nearest(block.rows)
    return xp.astype(xp.where(distances[:, 0] <= reach, indices[:, 0], -1), xp.int32)
