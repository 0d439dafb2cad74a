"""ISODATA: K-means that splits, merges and drops clusters."""

import math
from os import PathLike
from typing import Any, Self

import numpy as np

from gpuclust.backend.portable import Backend
from gpuclust.cluster.base import Fencing
from gpuclust.cluster.centroids.base import CentroidClusterer
from gpuclust.cluster.centroids.checkpoint import checkpointed
from gpuclust.cluster.centroids.isodata_far import Fenced
from gpuclust.cluster.centroids.isodata_fit import Plan, fit_isodata
from gpuclust.cluster.centroids.isodata_groups import Goal
from gpuclust.cluster.centroids.isodata_thresholds import default_min_size
from gpuclust.cluster.centroids.lloyd import Fit, Partition
from gpuclust.cluster.centroids.passes import Assignment
from gpuclust.cluster.centroids.seeding import STARTS
from gpuclust.data.checks import check_choice, check_count, check_enough_rows, check_flag, check_number
from gpuclust.data.sampling import counting_rows, total_weight
from gpuclust.data.source import Source
from gpuclust.errors import InputError, Parameter
from gpuclust.progress import showing
from gpuclust.stats.means import Labeller

_USUAL_TARGET = 8


class ISODATA(Fencing, CentroidClusterer):
    """ISODATA (Ball and Hall, 1965): K-means that splits wide clusters, merges close ones, drops small ones.

    By default it ends with the distinct groups of the data if it has any, and else with K clusters of low
    SSE. A few rows far beyond all others are *wild*: they move no centre, and join the nearest.

    Parameters
    ----------
    target_clusters : int, optional
        K, the number of clusters aimed at. By default the geometric mean of the bounds if both are given
        (10 for 5 to 20), and else 8.
    min_clusters, max_clusters : int, optional
        The result has this many clusters at least (default ⌈K/2⌉), if so many rows differ, and at most (2K).
    init : "auto", "k-means++", "random", "maxmin" or array of centres
        "auto" starts from one cluster and draws nothing by chance; if `initial_clusters` or a threshold is
        given, it is "k-means++".
    initial_clusters : int, optional
        How many centres a named start has; by default K, kept within the bounds above.
    min_size : int, optional
        θ_N: a cluster with fewer rows is dropped. By default a hundredth of an even share, from 1 to 10.
    max_std : float, optional
        θ_S: a cluster may split if a feature's standard deviation in it is larger.
    min_distance : float, optional
        θ_C: centres closer than this may merge. With neither threshold, splits and merges are judged by the
        SSE that they save and cost. With one, the other comes from the data.
    max_merges : int, optional
        L, the most pairs that merge in one iteration: by default 2 under a given threshold, else any number.
    split_factor : float
        The halves of a split lie this many standard deviations from the mean.
    max_iter : int
        I. Unless `tol` is 0, nothing splits or merges in the last fifth, so that the centres settle.
    tol : float
        Stop once under this share of the rows changes cluster, and splits and merges have ended or only
        cycle. 0 runs all `max_iter` iterations: with both thresholds given, to the letter of the book,
        which knows no wild rows. A count out of bounds is then mended after the last.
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
        The sum of squared distances to the centres, weighted, without the wild rows.
    history_ : list of dict
        For each iteration: its number, `n_clusters` at its end, its `splits`, `merges` and `drops`, and the
        rows that `moved` (all of them at the start, and after a split or merge).
    min_size_, max_std_, min_distance_ : numbers
        The thresholds. Those not given are such as leave the data's own clusters alone.
    fence_centers_, fence_radii_ : arrays of shape (n_balls, n_features) and (n_balls,), or None
        A row in none of these balls is wild. None if the fit met no far row; then no row is ever wild.
    fence_reach_ : float
        The first ball holds no row that has a feature further than this from its centre.
    target_clusters_, n_clusters_, n_iter_ : int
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
        target_clusters: int | None = None,
        *,
        min_clusters: int | None = None,
        max_clusters: int | None = None,
        init: Any = "auto",
        initial_clusters: int | None = None,
        min_size: int | None = None,
        max_std: float | None = None,
        min_distance: float | None = None,
        max_merges: int | None = None,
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

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, each counted `sample_weight` times."""
        self._check_parameters()
        warm = self.warm_start and self.__sklearn_is_fitted__()
        with showing(self.verbose):
            source = self._source(X, sample_weight, fitting=not warm)
            init = self.cluster_centers_ if warm else self.init
            given = None if isinstance(init, str) else self._given_centers(init, source)
            rows = counting_rows(source)
            plan = self._plan(rows, given)
            if not warm:
                self._check_start(source, given, plan.goal)
            with checkpointed(self, source, given) as checkpoint:
                final, course, rules, fence = fit_isodata(rows, plan, checkpoint)
                none_empty = np.ones(final.centers.shape[0])
                partition = Fenced(final, fence) if fence else final
                self._keep(source, Fit(partition, none_empty, len(course.history)))
        self.history_ = course.history
        self._keep_fence(fence)
        self.target_clusters_ = plan.goal.target
        self.min_size_ = rules.min_size
        self.max_std_ = rules.max_std
        self.min_distance_ = rules.min_distance
        self.backend_ = source.backend_name
        return self

    def _partition(self) -> Partition:
        assignment = Assignment(self.cluster_centers_)
        return Fenced(assignment, fence) if (fence := self._fence) else assignment

    def _labeller(self) -> Labeller:
        return Assignment(self.cluster_centers_).labels

    def _check_parameters(self) -> None:
        check_count("max_iter", self.max_iter)
        if isinstance(self.init, str):
            check_choice("init, if not an array of centres,", self.init, ("auto", *STARTS))
        for name in ("target_clusters", "min_clusters", "max_clusters", "initial_clusters", "min_size"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        for name in ("max_std", "min_distance"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name))
        if self.max_merges is not None:
            check_count("max_merges", self.max_merges, 0)
        check_number("split_factor", self.split_factor, 0, 1e6, above=True)
        check_flag("warm_start", self.warm_start)
        check_number("tol", self.tol, 0, 1)
        if (self.min_clusters or 1) > (self.max_clusters or math.inf):
            raise InputError(
                Parameter("min_clusters", self.min_clusters),
                " is more than ",
                Parameter("max_clusters", self.max_clusters),
                ".",
            )

    def _check_start(self, source: Source, given: np.ndarray | None, goal: Goal) -> None:
        if given is None and self.initial_clusters:
            check_enough_rows(source.n_rows, int(self.initial_clusters), "initial_clusters")
        elif given is None:
            name = "min_clusters" if goal.target == self.min_clusters else "target_clusters"
            check_enough_rows(source.n_rows, goal.target, name)
        elif self.initial_clusters not in (None, len(given)):
            raise ValueError(f"init has {len(given)} centres, but initial_clusters={self.initial_clusters}.")

    def _goal(self, source: Source) -> Goal:
        low = int(self.min_clusters or 0)
        high = int(self.max_clusters or 0)
        if self.target_clusters:
            target = int(self.target_clusters)
        elif low and high:  # As the default bounds lie on either side of K.
            target = min(round(math.sqrt(low * high)), source.n_rows)
        else:
            target = _USUAL_TARGET
        low = low or min(math.ceil(target / 2), high or target)
        high = high or max(2 * target, low)
        target = min(max(target, low), high)
        min_size = self.min_size or default_min_size(total_weight(source)[0], target)
        return Goal(target, low, high, int(min_size))

    def _plan(self, source: Source, given: np.ndarray | None) -> Plan:
        """The parameters as plain Python numbers, which do not wrap around."""

        def optional(kind: type, name: str) -> Any:
            return None if getattr(self, name) is None else kind(getattr(self, name))

        return Plan(
            goal=self._goal(source),
            target_clusters=optional(int, "target_clusters"),
            init=self.init if given is None else given,
            initial_clusters=optional(int, "initial_clusters"),
            max_std=optional(float, "max_std"),
            min_distance=optional(float, "min_distance"),
            max_merges=optional(int, "max_merges"),
            split_factor=float(self.split_factor),
            max_iter=int(self.max_iter),
            tol=float(self.tol),
        )
