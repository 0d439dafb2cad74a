"""ISODATA: K-means that splits, merges and drops clusters."""

import math
from functools import partial
from os import PathLike
from typing import Any, Self

import numpy as np

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.cluster.centroids.base import CentroidClusterer
from gpuclust.cluster.centroids.checkpoint import Checkpoint, checkpointed
from gpuclust.cluster.centroids.isodata_steps import Rules, isodata
from gpuclust.cluster.centroids.isodata_thresholds import default_min_size, default_thresholds
from gpuclust.cluster.centroids.lloyd import Fit
from gpuclust.cluster.centroids.passes import Assignment, costs_by_label, tally
from gpuclust.cluster.centroids.seeding import starts
from gpuclust.data.checks import check_count, check_enough_rows, check_flag, check_number
from gpuclust.data.source import Source
from gpuclust.progress import showing


class ISODATA(CentroidClusterer):
    """ISODATA (Ball and Hall, 1965): K-means that splits wide clusters, merges close ones, drops small ones.

    Parameters
    ----------
    target_clusters : int
        K, the number of clusters aimed at.
    min_clusters, max_clusters : int, optional
        Merges stop at the first (default ⌈K/2⌉) and splits at the second (default 2K).
    init : "k-means++", "random", "maxmin" or array of centres
    initial_clusters : int, optional
        How many centres a named start has; by default K, kept within the bounds above.
    min_size : int, optional
        θ_N: a cluster with fewer rows is dropped.
    max_std : float, optional
        θ_S: a cluster may split if a feature's standard deviation in it is larger.
    min_distance : float, optional
        θ_C: centres closer than this may merge. Each threshold that is None is taken from the data.
    max_merges : int
        L, the most pairs that merge in one iteration.
    split_factor : float
        The halves of a split lie this many standard deviations from the mean.
    max_iter : int
        I. Unless `tol` is 0, nothing splits or merges in the last fifth, so that the centres settle.
    tol : float
        Stop once under this share of the rows changes cluster, and splits and merges have ended or only
        cycle. 0 runs all `max_iter` iterations, to the letter of the book.
    warm_start : bool
        Go on from the fitted centres.
    checkpoint : path, optional
        Holds the latest iteration while the fit runs. The same fit, started again, goes on from it.
    random_state : int, numpy.random.Generator or None
    backend : "auto", "cuda", "cpu" or "portable"
    verbose : bool
        Show progress on standard error.

    Attributes
    ----------
    cluster_centers_ : float64 array of shape (n_clusters_, n_features)
    labels_ : int32 array; -1 for a masked row
    inertia_ : float
        The sum of squared distances to the centres.
    history_ : list of dict
        For each iteration: its number, `n_clusters` at its end, its `splits`, `merges` and `drops`, and the
        rows that `moved` (all of them at the start, and after a split or merge).
    min_size_, max_std_, min_distance_ : the thresholds used
    n_clusters_, n_iter_ : int
    backend_ : str

    Examples
    --------
    >>> from gpuclust import ISODATA
    >>> X = [[0], [1], [2], [10], [11], [12]]
    >>> model = ISODATA(2, initial_clusters=1, max_std=2, min_distance=3).fit(X)
    >>> model.cluster_centers_.tolist(), model.history_[0]["splits"]
    ([[11.0], [1.0]], 1)
    """

    def __init__(
        self,
        target_clusters: int = 8,
        *,
        min_clusters: int | None = None,
        max_clusters: int | None = None,
        init: Any = "k-means++",
        initial_clusters: int | None = None,
        min_size: int | None = None,
        max_std: float | None = None,
        min_distance: float | None = None,
        max_merges: int = 2,
        split_factor: float = 0.5,
        max_iter: int = 100,
        tol: float = 1e-3,
        warm_start: bool = False,
        checkpoint: str | PathLike[str] | None = None,
        random_state: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.target_clusters = target_clusters
        self.min_clusters = min_clusters
        self.max_clusters = max_clusters
        self.init = init
        self.initial_clusters = initial_clusters
        self.min_size = min_size
        self.max_std = max_std
        self.min_distance = min_distance
        self.max_merges = max_merges
        self.split_factor = split_factor
        self.max_iter = max_iter
        self.tol = tol
        self.warm_start = warm_start
        self.checkpoint = checkpoint
        self.random_state = random_state
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None) -> Self:
        """Cluster the rows of X."""
        self._check_parameters()
        warm = self.warm_start and self.__sklearn_is_fitted__()
        with showing(self.verbose):
            source = self._source(X, fitting=not warm)
            given = self._given_centers(self.cluster_centers_ if warm else self.init, source)
            count = self.n_clusters_ if warm else self._initial_count(source, given)
            with checkpointed(self, source, given) as checkpoint:
                rules = self._rules(source, checkpoint)
                if given is None:
                    given = to_numpy(
                        checkpoint.once(partial(self._start, source, count, checkpoint.generator(0)))
                    )
                final, self.history_ = isodata(source, given, rules, checkpoint.stage())
                sizes = to_numpy(tally(source, final).sums.values(source.backend))[:, -1]
                self._keep(source, Fit(final, sizes, len(self.history_)))
        self.min_size_, self.max_std_, self.min_distance_ = rules.min_size, rules.max_std, rules.min_distance
        self.backend_ = source.backend_name
        return self

    def _check_parameters(self) -> None:
        for name in ("target_clusters", "max_iter"):
            check_count(name, getattr(self, name))
        for name in ("min_clusters", "max_clusters", "initial_clusters", "min_size"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        for name in ("max_std", "min_distance"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name))
        check_count("max_merges", self.max_merges, 0)
        check_number("split_factor", self.split_factor, 0, 1e6, above=True)
        check_flag("warm_start", self.warm_start)
        check_number("tol", self.tol, 0, 1)
        if (self.min_clusters or 1) > (self.max_clusters or math.inf):
            raise ValueError(
                f"min_clusters={self.min_clusters} is more than max_clusters={self.max_clusters}."
            )

    def _bounds(self) -> tuple[int, int]:
        target = int(self.target_clusters)
        low = int(self.min_clusters or min(math.ceil(target / 2), self.max_clusters or target))
        return low, int(self.max_clusters or max(2 * target, low))

    def _initial_count(self, source: Source, given: np.ndarray | None) -> int:
        if given is not None:
            if self.initial_clusters not in (None, len(given)):
                raise ValueError(
                    f"init has {len(given)} centres, but initial_clusters={self.initial_clusters}."
                )
            return len(given)
        count = int(self.initial_clusters or np.clip(int(self.target_clusters), *self._bounds()))
        check_enough_rows(
            source.n_rows, count, "initial_clusters" if self.initial_clusters else "target_clusters"
        )
        return count

    def _start(self, source: Source, count: int, rng: np.random.Generator) -> Array:
        """k-means++ gets four tries, since a poor start sets off needless splits and merges."""
        found = source.backend.xp.unstack(
            starts(source, self.init, count, 4 if self.init == "k-means++" else 1, rng)
        )
        return min(found, key=lambda start: costs_by_label(source, Assignment(start).measure, count).sum())

    def _rules(self, source: Source, checkpoint: Checkpoint) -> Rules:
        target, thresholds = int(self.target_clusters), [self.max_std, self.min_distance]
        if None in thresholds:
            found = default_thresholds(source, target, checkpoint.generator(1))
            thresholds = [
                default if mine is None else mine for mine, default in zip(thresholds, found, strict=True)
            ]
        max_std, min_distance = np.array(thresholds, np.float64).tolist()
        min_size = int(self.min_size or default_min_size(source.n_rows, target))
        steps = int(self.max_merges), float(self.split_factor), int(self.max_iter), float(self.tol)
        return Rules(target, *self._bounds(), min_size, max_std, min_distance, *steps)
