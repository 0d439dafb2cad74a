"""Fuzzy c-means (Dunn, 1973; Bezdek, 1981)."""

import warnings
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.backend import jobs
from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.memberships import Components
from gpuclust.cluster.base import Fencing
from gpuclust.cluster.centroids.base import CentroidClusterer
from gpuclust.cluster.centroids.isodata_far import Fenced
from gpuclust.cluster.centroids.lloyd import Fit
from gpuclust.cluster.centroids.passes import Assignment
from gpuclust.cluster.mixtures.alternation import alternate, memberships_of, summed_scores
from gpuclust.cluster.mixtures.starting import fence_of_few, kmeans_centers
from gpuclust.data.checks import check_choice, check_count, check_enough_rows, check_number, generator
from gpuclust.data.sampling import counting_rows
from gpuclust.data.source import Source
from gpuclust.measures.effort import require_euclidean_time
from gpuclust.progress import showing
from gpuclust.space import Space
from gpuclust.stats.means import Labeller

_FEWEST_ITERATIONS = 20
#: Centres have run together if most are this much nearer to another than they were at the start.
_MERGED = 0.1


class FuzzyCMeans(Fencing, CentroidClusterer):
    """K-means in which each row belongs a little to every cluster.

    A membership is in proportion to distance^(−2 / (m − 1)), and a centre is the mean of all rows, weighted
    by their memberships to the power m. A row that lies on centres is shared equally among those.

    Parameters
    ----------
    n_clusters : int, default=8
    m : float, default=2
        The fuzziness, above 1. Near 1 it is K-means. With many features, 2 draws the centres together.
    init : "k-means" or array of shape (n_clusters, d), default="k-means"
        With K-means, a few wild rows have no part in the fit.
    tol : float, default=1e-9
        Stop once the objective falls by at most this share.
    max_iter : int, default=500
    random_state : int, Generator or None
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Attributes
    ----------
    cluster_centers_ : array of shape (n_clusters_, d)
    labels_ : array of shape (n,)
        The nearest centre, in which a row has its greatest membership; -1 for a masked row.
    objective_ : float
        The sum of membership^m × squared distance, over all rows and centres.
    inertia_ : float
        The sum of the squared distances to the nearest centre.
    n_clusters_, n_iter_ : int
    fence_centers_, fence_radii_, fence_reach_
        As in `ISODATA`, if wild rows had no part in the fit.

    Examples
    --------
    >>> from gpuclust import FuzzyCMeans
    >>> model = FuzzyCMeans(2, init=[[0], [9]]).fit([[0], [0], [10], [10]])
    >>> model.predict_proba([[5], [2.5]]).round(2).tolist()
    [[0.5, 0.5], [0.9, 0.1]]
    """

    def __init__(
        self,
        n_clusters: int = 8,
        *,
        m: float = 2.0,
        init: Any = "k-means",
        tol: float = 1e-9,
        max_iter: int = 500,
        random_state: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
    ) -> None:
        self.n_clusters = n_clusters
        self.m = m
        self.init = init
        self.tol = tol
        self.max_iter = max_iter
        self.random_state = random_state
        self.backend = backend
        self.verbose = verbose

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, each counted `sample_weight` times."""
        k = check_count("n_clusters", self.n_clusters)
        max_iter = check_count("max_iter", self.max_iter)
        check_number("m", self.m, 1, 50, above=True)
        tol = check_number("tol", self.tol)
        with showing(self.verbose):
            source = whole = self._source(X, sample_weight, fitting=True)
            check_enough_rows(source.n_rows, k)
            what = f"Fuzzy c-means of {source.n_rows:,} rows"
            pairs = min(max_iter, _FEWEST_ITERATIONS) * k * source.n_rows
            require_euclidean_time(source.backend, pairs, source.n_features, what, "Fit a sample.")
            fence = None
            if isinstance(self.init, str):
                check_choice("init", self.init, ["k-means"])
                fence = fence_of_few(counting_rows(whole), fills_count=True)
                source = fence.inside(whole) if fence else whole
                start = kmeans_centers(source, k, generator(self.random_state))
            else:
                start = self._given_start(source, k)
            run = alternate(
                source,
                start,
                self._components,
                lambda moments: moments.means,
                lambda before, after: before - after <= tol * before,
                max_iter,
            )
            partition = Fenced(Assignment(run.model), fence) if fence else Assignment(run.model)
            self._keep(whole, Fit(partition, np.ones(len(start)), run.n_iter))
            self._keep_fence(fence)
        self.objective_ = run.score
        if tol and not run.converged:
            message = f"The centres have not settled after max_iter={max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        if len(start) > 1 and np.median(_gaps(run.model)) < _MERGED * np.median(_gaps(start)):
            message = "The centres have run together, as they do with many features. Lower m toward 1."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict_proba(self, X: Any) -> Any:
        """The (n, k) memberships, float32 for float32 rows; NaN for a masked row."""
        source = self._source(X, fitting=False)
        return memberships_of(source, self._components(to_numpy(self.cluster_centers_)))

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the objective of these rows under the fitted centres, so that higher is better."""
        source = self._source(X, sample_weight, fitting=False)
        return -summed_scores(source, self._components(to_numpy(self.cluster_centers_)))

    def _labeller(self) -> Labeller:
        return Assignment(self.cluster_centers_).labels

    def _components(self, centers: np.ndarray) -> Components:
        return Components(centers, np.ones_like(centers), np.zeros(len(centers)), float(self.m))

    def _given_start(self, source: Source, k: int) -> np.ndarray:
        centers = np.asarray(self._given_centers(self.init, source))
        if len(centers) != k:
            raise ValueError(f"init has {len(centers)} centres, but n_clusters={k}.")
        return centers

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        if not fitting:
            return super()._job(rows, fitting)
        return jobs.memberships(rows, self._expected("n_clusters", default=8), False, 3 * _FEWEST_ITERATIONS)


def _gaps(centers: np.ndarray) -> np.ndarray:
    """From each centre to the nearest other."""
    return Space(get_backend("cpu"), np.ascontiguousarray(centers)).nearest(skip_self=True).distances
