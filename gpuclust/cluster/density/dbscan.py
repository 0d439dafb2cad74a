"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996), with no neighbourhood ever stored."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend import jobs
from gpuclust.backend.portable import Backend
from gpuclust.cluster.density.base import DensityClusterer, default_min_samples, is_of_numbers
from gpuclust.cluster.density.minkowski import WithPower
from gpuclust.data.checks import check_count, check_number
from gpuclust.data.sampling import even_rows
from gpuclust.data.wild import wild_beyond
from gpuclust.graph.components import components_within, numbered
from gpuclust.progress import showing, task
from gpuclust.space import Neighbors, Space
from gpuclust.space.density import find_cores, grid_step, nearest_on_host
from gpuclust.space.ranks import Collapsed

#: The rows whose core distances choose `eps`; and, if that is given, those that are enough to draw the curve.
_CURVE_ROWS, _DRAWN_ROWS = 20_000, 500
#: Fewer distinct rows, each with many copies, are taken for the clusters themselves.
_MANY_PLACES = 100


def dbscan(space: Space, weights: np.ndarray, eps: float, needed: int) -> tuple[np.ndarray, np.ndarray]:
    """The labels of distinct rows, and which are core rows: those with the `needed` weight within eps."""
    with task("DBSCAN", 3) as advance:
        near_weights = space.backend.to_host(space.sum_within(None, eps, weights[:, None], needed))
        is_core = near_weights[:, 0] >= needed
        advance()
        labels = np.full(space.n, -1)
        if not is_core.any():
            return numbered(labels), is_core
        labels[is_core] = components_within(space, eps, is_core)
        advance()
        if len(others := np.flatnonzero(~is_core)):
            limits = np.full(len(others), eps)
            nearest_cores, _ = space.cheapest_other(is_core, askers=others, limits=limits)
            nearest_cores = space.backend.to_host(nearest_cores)
            labels[others] = np.where(nearest_cores >= 0, labels[nearest_cores], -1)
        advance()
    if weights.all():
        return numbered(labels), is_core
    weighty = labels[weights > 0]  # The clusters get the numbers that they would have without the other rows.
    return numbered(np.append(weighty, labels))[len(weighty) :], is_core


def by_nearest_core(labels: np.ndarray, eps: float, cores: Space, queries: Space) -> np.ndarray:
    """The label of each query's nearest core row, the first in a tie; -1 if none is within eps."""
    if not cores.n:
        return np.full(queries.n, -1, labels.dtype)
    indices, distances = nearest_on_host(cores, queries, 1)
    return np.where(distances[:, 0] <= eps, labels[indices[:, 0]], -1)


def whole_weights(rows: Collapsed, weights: np.ndarray | None, min_samples: int) -> tuple[np.ndarray, int]:
    """The distinct rows' weights as whole numbers, whose sums have no order; and `min_samples` in that unit.

    The unit is as small as int64 allows, and weights are rounded up to it. So ten times 0.1 makes 1.
    """
    if weights is None:
        return rows.counts, min(min_samples, len(rows.inverse) + 1)
    exponent = 62 - min_samples.bit_length() - len(weights).bit_length()
    units = np.ceil(np.ldexp(np.minimum(weights, min_samples), exponent)).astype(np.int64)
    sums = np.zeros(len(rows.counts), np.int64)
    np.add.at(sums, rows.inverse, units)
    return sums, int(np.ceil(np.ldexp(min_samples, exponent)))


def core_distance_curve(
    space: Space, weights: np.ndarray, min_samples: int, most: int
) -> tuple[np.ndarray, Neighbors]:
    """The sorted core distances of up to `most` rows, evenly spaced by rank; and those rows' two nearest.

    A row is drawn as if it had `min_samples` copies at the most, or a fill value could be the whole curve.
    """
    drawn, repeats = np.unique(even_rows(np.minimum(weights, min_samples), most), return_counts=True)
    queries = space if len(drawn) == space.n else space.subset(drawn)
    distances, lists = find_cores(space, weights, queries, min_samples, listed=2)
    return np.sort(np.repeat(distances, repeats)), lists


def default_eps(space: Space, weights: np.ndarray, min_samples: int) -> tuple[float, np.ndarray]:
    """The knee of the core distances, or the grid's step if that is more; and their curve."""
    curve, lists = core_distance_curve(space, weights, min_samples, _CURVE_ROWS)
    eps = max(knee(curve), grid_step(space, lists))
    if eps == 0 and np.count_nonzero(weights) >= _MANY_PLACES:
        # Most rows are core rows by their own weight, and each would be a cluster. So each counts once.
        once = (weights > 0).astype(np.int64)
        eps = knee(core_distance_curve(space, once, default_min_samples(once.sum()), _CURVE_ROWS)[0])
    return eps, curve


def knee(curve: np.ndarray) -> float:
    """The value of a rising curve that lies furthest below its chord. Wild values would tilt that chord."""
    curve = curve[curve < np.inf]
    curve = curve[curve <= wild_beyond(curve)]
    if not len(curve):
        return 0.0
    below = np.linspace(curve[0], curve[-1], len(curve)) - curve
    return float(curve[len(curve) - 1 - np.argmax(below[::-1])])


class DBSCAN(WithPower, DensityClusterer):
    """Clusters of any shape, as regions of at least one density. Other rows are noise.

    A *core* row has `min_samples` rows within `eps`, itself included. Core rows within `eps` of each other
    share a cluster. Any other row joins its nearest core row within `eps`, or is noise.

    Parameters
    ----------
    eps : float, optional
        The radius, which includes its boundary. By default the knee of the sorted core distances.
    min_samples : int, optional
        5 if `eps` is given, as in scikit-learn. Otherwise 10, or √n if that is less.
    metric : str, default="euclidean"
        Any metric of `cdist`, or "precomputed" for a square or condensed matrix.
    metric_params : dict, optional
    p : float, optional
        The power of `metric="minkowski"`; 2 by default.
    algorithm, leaf_size, n_jobs
        Ignored, as the search and its threads are automatic. Code for scikit-learn may pass them.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    labels_ : array of shape (n,)
        From 0, in the order of the clusters' least rows; -1 for noise and for a masked row.
    n_clusters_ : int
    core_sample_indices_ : array
        The core rows.
    components_ : array of shape (core rows, d)
        Their values, on the host. Only a table of numbers has them.
    eps_ : float
    min_samples_ : int
        The values that were used.
    k_distances_ : array
        The sorted core distances of a sample of the rows, which `plots.k_distances` draws.

    Examples
    --------
    >>> from gpuclust import DBSCAN
    >>> model = DBSCAN(1.5, min_samples=2).fit([[0], [1], [2], [10], [11], [30]])
    >>> model.labels_.tolist(), model.predict([[12], [20]]).tolist()
    ([0, 0, 0, 1, 1, -1], [1, -1])
    """

    _p_suffices = False
    #: Behind `components_`: which of `prepared_centers_` each core row is, or else the rows themselves.
    core_places_: np.ndarray | None = None
    core_rows_: np.ndarray | None = None

    def __init__(
        self,
        eps: float | None = None,
        *,
        min_samples: int | None = None,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        p: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        n_jobs: int | None = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.metric_params = metric_params
        self.p = p
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster X. A row of weight w counts as w rows toward `min_samples`. `y` is ignored."""
        eps = None if self.eps is None else check_number("eps", self.eps)
        min_samples = None if self.min_samples is None else check_count("min_samples", self.min_samples)
        space = self._space(X)
        weights = None
        if sample_weight is not None:
            weights = space.backend.to_host(space.source.weighted(sample_weight).block.weights)
        total = space.n if weights is None else math.fsum(weights)
        self.min_samples_ = min_samples or (default_min_samples(total) if eps is None else 5)
        rows = self._collapse(space)
        units, needed = whole_weights(rows, weights, self.min_samples_)
        counts = units if weights is None else units * (self.min_samples_ / needed)
        if eps is None:
            self.eps_, self.k_distances_ = default_eps(rows.space, counts, self.min_samples_)
        else:
            self.eps_ = eps
            self.k_distances_ = core_distance_curve(rows.space, counts, self.min_samples_, _DRAWN_ROWS)[0]
        with showing(self.verbose):
            labels, is_core = dbscan(rows.space, units, self.eps_, needed)
        self._keep_cores(space, rows, is_core)
        self._keep_labels(rows, labels, self._hint(), is_core)
        return self

    def predict(self, X: Any) -> Any:
        """The label of each row's nearest core row within `eps_`, or -1. A fitted row gets its own.

        Under "precomputed", X holds the distances from the new items to all the fitted ones.
        """
        check_is_fitted(self)
        return self._for_each(
            X, partial(by_nearest_core, self.row_labels_, self.eps_), self.prepared_centers_
        )

    @property
    def components_(self) -> np.ndarray:
        if self.core_places_ is not None:
            return self.prepared_centers_[self.core_places_]
        if self.core_rows_ is None:
            raise AttributeError("components_ needs a fit to a table of numbers, and --save leaves it out.")
        return self.core_rows_

    def _keep_cores(self, space: Space, rows: Collapsed, is_core: np.ndarray) -> None:
        """The core rows are kept a second time only if the metric has changed those that `predict` needs."""
        source = space.source
        cores = np.flatnonzero(is_core[rows.inverse])
        self.core_sample_indices_ = source.export(source.user_rows(cores))
        self.core_places_ = self.core_rows_ = None
        if not is_of_numbers(space):
            return
        if space.rows is source.rows:
            self.core_places_ = (np.cumsum(is_core) - 1)[rows.inverse[cores]]
        else:
            self.core_rows_ = space.backend.to_host(source.take(cores))

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        return jobs.neighbor_searches(rows, self.metric) if fitting else super()._job(rows, fitting)

    def _hint(self) -> str:
        usual = np.median(self.k_distances_)
        if usual == np.inf:
            return f"There are fewer rows than min_samples={self.min_samples_}."
        return (
            f"A typical row needs eps={usual:.3g} to have {self.min_samples_} rows within it, not "
            f"{self.eps_:g}. Leave eps out to have it chosen from the data."
        )
