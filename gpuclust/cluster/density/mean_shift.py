"""Mean shift with a flat kernel (Fukunaga and Hostetler, 1975; Comaniciu and Meer, 2002)."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend import jobs
from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.metrics import EUCLIDEAN
from gpuclust.backend.portable import Backend
from gpuclust.cluster.base import Clusterer
from gpuclust.cluster.density.climbing import climb, on_host
from gpuclust.cluster.density.peaks import default_bandwidth, peaks
from gpuclust.data.checks import check_count, check_flag, check_number
from gpuclust.data.inputs import in_memory
from gpuclust.data.source import Block
from gpuclust.errors import InputError, Parameter
from gpuclust.measures.effort import require_search_time
from gpuclust.progress import showing
from gpuclust.space import Space
from gpuclust.space.ranks import Collapsed, collapse

#: Seeds take at least about so many steps before they meet or stop.
_FEWEST_STEPS = 5


class MeanShift(Clusterer):
    """Clusters around the peaks of the density, as many as there are.

    A seed at every row moves to the mean of the rows within `bandwidth` until it stops. Of modes within
    `bandwidth` of each other the one with the most rows around it is kept, and each row takes the nearest.

    Parameters
    ----------
    bandwidth : float, optional
        By default the mean distance from a row to its 1.5√n-th nearest. Modes with few rows around them
        then climb on, under up to 8 times that, and each needs a valley between it and a stronger one.
    seeds : array of shape (m, d), optional
        Start from these, not from the rows.
    bin_seeding : bool, default=False
        Start from the rows rounded to multiples of the bandwidth. That is much faster, and may miss a mode.
    min_bin_freq : int, default=1
        With `bin_seeding`, a cell needs so many rows to get a seed.
    cluster_all : bool, default=True
        If False, a row with no mode within the bandwidth is noise.
    max_iter : int, default=300
        The most steps of a seed after its first, as in scikit-learn.
    n_jobs
        Ignored, as the threads are automatic. Code for scikit-learn may pass it.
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
        The most steps that a seed took after its first.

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
        min_bin_freq: int = 1,
        cluster_all: bool = True,
        max_iter: int = 300,
        n_jobs: int | None = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.bandwidth = bandwidth
        self.seeds = seeds
        self.bin_seeding = bin_seeding
        self.min_bin_freq = min_bin_freq
        self.cluster_all = cluster_all
        self.max_iter = max_iter
        self.n_jobs = n_jobs
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the modes of X. `y` is ignored."""
        bandwidth = None if self.bandwidth is None else check_number("bandwidth", self.bandwidth, above=True)
        check_flag("bin_seeding", self.bin_seeding)
        check_flag("cluster_all", self.cluster_all)
        check_count("min_bin_freq", self.min_bin_freq)
        most_steps = check_count("max_iter", self.max_iter, 0) + 1
        source = self._in_memory(X, fitting=True)
        backend = source.backend
        rows = collapse(Space(backend, source.rows))
        self.bandwidth_ = bandwidth or default_bandwidth(rows)
        seeds = self._seeds(rows)
        advice = "Use fewer rows, or ", Parameter("bin_seeding"), "."
        require_search_time(
            rows.space, f"Mean shift from {len(seeds):,} seeds", advice, _FEWEST_STEPS * len(seeds)
        )
        with showing(self.verbose):
            modes, n_steps = climb(rows, seeds, self.bandwidth_, most_steps)
            self.n_iter_ = n_steps - 1
            if not len(modes.points):
                raise InputError("No seed has a row within ", Parameter("bandwidth", self.bandwidth_), ".")
            centers = modes.points if bandwidth else peaks(rows, modes, self.bandwidth_, most_steps)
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

    def _seeds(self, rows: Collapsed) -> np.ndarray:
        if self.seeds is not None:
            given = in_memory(self.seeds, "cpu", name="seeds")
            if given.n_features != self.n_features_in_:
                raise ValueError(f"seeds has {given.n_features} features, but X has {self.n_features_in_}.")
            return given.rows.astype(np.float64)
        points = rows.space.backend.to_host(rows.space.rows).astype(np.float64)
        if not self.bin_seeding or not 0 < self.bandwidth_ < math.inf:
            return points
        return _binned(points, rows.counts, self.bandwidth_, self.min_bin_freq)


def _binned(points: np.ndarray, counts: np.ndarray, bandwidth: float, least: int) -> np.ndarray:
    """A seed for each cell of a grid that has at least so many rows: its middle."""
    middles = np.round(points / bandwidth) * bandwidth
    cells = on_host(middles).distinct()
    firsts = cells.firsts[np.bincount(cells.inverse, counts) >= least]
    if not len(firsts):
        raise InputError("No cell of the grid has ", Parameter("min_bin_freq", least), " rows.")
    if len(firsts) == len(points):
        return points
    seeds = middles[firsts]
    # From 5 features up, a middle may have no row within the bandwidth. The cell's first row stands in.
    stranded = on_host(points).nearest(on_host(seeds)).distances[:, 0] > bandwidth
    seeds[stranded] = points[firsts[stranded]]
    return seeds


def _nearest_mode(centers: np.ndarray, reach: float, block: Block) -> Array:
    backend, xp = block.backend, block.backend.xp
    indices, distances = backend.index(backend.asarray(centers), EUCLIDEAN).nearest(block.rows)
    return xp.astype(xp.where(distances[:, 0] <= reach, indices[:, 0], -1), xp.int32)
