"""Gaussian mixtures, by expectation-maximisation (Dempster, Laird and Rubin, 1977)."""

import math
import numbers
import warnings
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.backend import jobs
from gpuclust.backend.arrays import free_host_memory, require_memory
from gpuclust.backend.portable import Backend
from gpuclust.cluster.mixtures.alternation import (
    Run,
    alternate,
    labels_of,
)
from gpuclust.cluster.mixtures.choice import Candidate, comparable, least_bic, warn_of_flags
from gpuclust.cluster.mixtures.first_clusters import STARTS, first_clusters, nearest_clusters
from gpuclust.cluster.mixtures.fitted import MixtureDensity
from gpuclust.cluster.mixtures.gaussians import KINDS, Family, Gaussians
from gpuclust.cluster.mixtures.given import fitted_parameters, given_parameters
from gpuclust.cluster.mixtures.starting import fence_of_few, kmeans_centers
from gpuclust.data.checks import (
    check_choice,
    check_count,
    check_enough_rows,
    check_flag,
    check_number,
    generator,
)
from gpuclust.data.sampling import counting_rows, even_sample, total_weight
from gpuclust.data.source import Source
from gpuclust.errors import InputError, Parameter
from gpuclust.measures.effort import require_euclidean_time
from gpuclust.progress import showing
from gpuclust.stats.moments import Moments

#: Few fits settle in fewer iterations.
_FEWEST_ITERATIONS = 20
#: The rows that show which features are on a grid.
_SAMPLE_ROWS = 2000


class GaussianMixture(MixtureDensity):
    """The rows as draws from a few normal distributions, which gives each a probability for every cluster.

    Parameters
    ----------
    n_components : int or sequence of int, default=1
        Of several, such as `range(1, 10)`, each is fitted and the one of least BIC is kept.
    covariance_type : {"full", "tied", "diag", "spherical"}, default="full"
        Each component has its own covariance; all share one; each has its own variances; or one variance.
    reg_covar : float, optional
        Added to every variance. By default a millionth of the feature's usual variance within a cluster, and
        no component is narrower than the rounding of values on a grid, such as pixels.
    tol : float, optional
        Stop once the log-likelihood of a row changes by less: by default 1e-6, and 1e-7 under 10,000 rows.
    max_iter : int, default=500
    n_init : int, default=1
        Keep the likeliest of so many starts.
    init : "k-means" or array of shape (n,), default="k-means"
        Start from K-means' clusters, or from these labels. With K-means, a few wild rows have no part.
    init_params : {"kmeans", "k-means++", "random_from_data", "random"}, default="kmeans"
        In place of K-means' clusters: those around its seeds, those around random rows, or random labels.
    means_init, weights_init, precisions_init : arrays, optional
        These replace what the start gives, in the shapes of the attributes.
    warm_start : bool, default=False
        Each `fit` after the first goes on from the last one's parameters, with no other start.
    random_state : int, Generator or None
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.
    verbose_interval
        Ignored, as progress is a bar. Code for scikit-learn may pass it.

    Attributes
    ----------
    weights_ : array of shape (k,)
    means_ : array of shape (k, d)
    covariances_, precisions_, precisions_cholesky_ : arrays
        Of shape (k, d, d), (d, d), (k, d) or (k,), by `covariance_type`.
    labels_ : array of shape (n,)
        The likeliest component of each row; -1 for a masked row. A component may be no row's likeliest.
    n_clusters_ : int
        k.
    log_likelihood_, bic_ : float
        Of the fitted rows. `lower_bound_` is the log-likelihood for one row.
    lower_bounds_ : array of shape (n_iter_,)
        That after each iteration.
    ks_, bics_ : arrays
        Each number of components that was compared, and its BIC. One with too few rows for a component's
        covariance is passed over.
    n_iter_ : int
    converged_ : bool
    fence_centers_, fence_radii_, fence_reach_
        As in `ISODATA`, if wild rows had no part in the fit.

    Examples
    --------
    >>> from gpuclust import GaussianMixture
    >>> model = GaussianMixture(2, init=[0, 0, 1, 1]).fit([[0], [2], [20], [24]])
    >>> model.means_.tolist(), model.predict_proba([[8]]).round(2).tolist()
    ([[1.0], [22.0]], [[0.67, 0.33]])
    """

    _streams = True

    def __init__(
        self,
        n_components: Any = 1,
        *,
        covariance_type: str = "full",
        reg_covar: float | None = None,
        tol: float | None = None,
        max_iter: int = 500,
        n_init: int = 1,
        init: Any = "k-means",
        init_params: str = "kmeans",
        means_init: Any = None,
        weights_init: Any = None,
        precisions_init: Any = None,
        warm_start: bool = False,
        random_state: Any = None,
        backend: str | Backend = "auto",
        verbose: bool = False,
        verbose_interval: int = 10,
    ) -> None:
        self.n_components = n_components
        self.covariance_type = covariance_type
        self.reg_covar = reg_covar
        self.tol = tol
        self.max_iter = max_iter
        self.n_init = n_init
        self.init = init
        self.init_params = init_params
        self.means_init = means_init
        self.weights_init = weights_init
        self.precisions_init = precisions_init
        self.warm_start = warm_start
        self.random_state = random_state
        self.backend = backend
        self.verbose = verbose
        self.verbose_interval = verbose_interval

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Fit the mixture to the rows of X, each counted `sample_weight` times."""
        ks = self._check_parameters()
        rng = generator(self.random_state)
        with showing(self.verbose):
            whole = counting_rows(self._source(X, sample_weight, fitting=True))
            check_enough_rows(whole.n_rows, ks[0], "n_components")
            self._require_time(whole, sum(k for k in ks if k <= whole.n_rows))
            fence = fence_of_few(whole, fills_count=True) if self._draws_start else None
            source = fence.inside(whole) if fence else whole
            total, n_counted = total_weight(source)
            if self.warm_start and self.__sklearn_is_fitted__():
                candidates = [self._continued(source, total, ks)]
            else:
                candidates = self._started(source, total, [k for k in ks if k <= n_counted] or ks[:1], rng)
            candidates = comparable(candidates, self.covariance_type, source, total)
            best, self.bic_ = least_bic(candidates)
            self.ks_ = np.array([each.k for each in candidates])
            self.bics_ = np.array([each.bic for each in candidates])
            self._keep(whole, best, total)
            self._keep_fence(fence)
            self.labels_ = whole.map(partial(labels_of, best.model.components()))
        if self.tol != 0 and self.max_iter and not best.converged:
            message = f"The mixture has not settled after max_iter={self.max_iter} iterations."
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    @property
    def _draws_start(self) -> bool:
        return isinstance(self.init, str) and self.means_init is None

    def _job(self, rows: jobs.Rows, fitting: bool) -> jobs.Job:
        k = self._expected("n_components", default=8) if fitting else self.n_clusters_
        passes = 3 * _FEWEST_ITERATIONS if fitting else 1
        return jobs.memberships(rows, k, self.covariance_type in ("full", "tied"), passes)

    def _check_parameters(self) -> list[int]:
        """Returns the numbers of components to try, rising."""
        check_choice("covariance_type", self.covariance_type, KINDS)
        if self.tol is not None:
            check_number("tol", self.tol)
        check_count("max_iter", self.max_iter, 0)
        check_count("n_init", self.n_init)
        if self.reg_covar is not None:
            check_number("reg_covar", self.reg_covar)
        if isinstance(self.init, str):
            check_choice("init", self.init, ["k-means"])
        check_choice("init_params", self.init_params, STARTS)
        if self.init_params != "kmeans" and not isinstance(self.init, str):
            raise InputError(
                "Give labels as ", Parameter("init"), " or ", Parameter("init_params"), ", not both."
            )
        check_flag("warm_start", self.warm_start)
        several = np.iterable(self.n_components) and not isinstance(self.n_components, str | numbers.Number)
        ks = [check_count("n_components", k) for k in (self.n_components if several else [self.n_components])]
        if not ks or (len(ks) > 1 and not self._draws_start):
            raise ValueError("n_components must be one number, or with no start given one or more.")
        return sorted(set(ks))

    def _require_time(self, source: Source, k: int) -> None:
        d = source.n_features
        what = f"A mixture of {k:,} components on {source.n_rows:,} rows"
        full = self.covariance_type in ("full", "tied")
        pairs = min(self.max_iter + 1, _FEWEST_ITERATIONS) * self.n_init * k * source.n_rows
        advice = "Fit a sample, or use fewer components or diagonal covariances."
        require_euclidean_time(source.backend, pairs, d * d // 2 if full else d, what, advice)
        if full:  # The model, its factors, its sums, and a few copies of those.
            what = f"A mixture of {k:,} covariances of {d:,} × {d:,}"
            require_memory(80 * k * d * d, free_host_memory(), what, advice)

    def _started(
        self, source: Source, total: float, ks: list[int], rng: np.random.Generator
    ) -> list[Candidate]:
        """The likeliest fit for each k."""
        kind = self.covariance_type
        starts = first_clusters(self, source, ks, self.n_init if self._draws_start else 1, rng)
        sample = even_sample(source, _SAMPLE_ROWS)
        # BICs compare only under one ridge. The most clusters show best what varies within one.
        clusters = starts[-1][0]
        if self.init_params == "random" and self.reg_covar is None:  # Random labels do not show it at all.
            clusters = nearest_clusters(source, kind, kmeans_centers(source, len(clusters.counts), rng))
        family = Family.of(kind, self.reg_covar, sample, clusters)
        if len(starts) > 1 and self.reg_covar is None:
            warn_of_flags(family, sample)
        candidates = []
        for each in starts:
            given = given_parameters(self, len(each[0].counts), source.n_features)
            candidates.append(self._likeliest(source, total, family, each, given))
        return candidates

    def _continued(self, source: Source, total: float, ks: list[int]) -> Candidate:
        """The fit that goes on from the last. Its clusters serve only to set the default ridge."""
        given = fitted_parameters(self, ks, source.n_features)
        clusters = nearest_clusters(source, self.covariance_type, given["means"])
        family = Family.of(self.covariance_type, self.reg_covar, even_sample(source, _SAMPLE_ROWS), clusters)
        return self._likeliest(source, total, family, [clusters], given)

    def _likeliest(
        self,
        source: Source,
        total: float,
        family: Family,
        starts: list[Moments],
        given: dict[str, np.ndarray],
    ) -> Candidate:
        k = len(starts[0].counts)
        tol = _default_tol(total) if self.tol is None else self.tol

        def run(moments: Moments) -> Run[Gaussians]:
            return alternate(
                source,
                _overridden(family, moments, given),
                Gaussians.components,
                family.estimate,
                lambda before, after: abs(after - before) < tol * total,
                self.max_iter,
            )

        best = max(map(run, starts), key=lambda each: each.score)
        return Candidate(best, self._criterion(best.score, k, math.log(total)))

    def _keep(self, source: Source, run: Run[Gaussians], total: float) -> None:
        model = run.model
        own: Any = {"tied": np.s_[0], "spherical": np.s_[:, 0]}.get(self.covariance_type, np.s_[:])
        self.weights_ = source.export(model.weights)
        self.means_ = source.export(model.means)
        self.covariances_ = source.export(model.covariances[own].copy())
        self.precisions_cholesky_ = source.export(model.whiteners[own].copy())
        self.log_likelihood_ = run.score
        self.lower_bound_ = run.score / total
        self.lower_bounds_ = np.array(run.scores) / total
        self.n_clusters_ = len(model.means)
        self.n_iter_ = run.n_iter
        self.converged_ = run.converged


def _default_tol(n_rows: float) -> float:
    """Few rows make plateaus: on USArrests, 1e-6 stops 0.8 short of the top. Their iterations cost little."""
    return 1e-7 if n_rows < 10_000 else 1e-6


def _overridden(family: Family, moments: Moments, given: dict[str, Any]) -> Gaussians:
    """The estimate from the first clusters, with what the user gave in its place."""
    if "covariances" not in given:
        return family.estimate(moments)._replace(**given)
    estimated = {"weights": moments.counts / moments.counts.sum(), "means": moments.means}
    return Gaussians.of(**estimated | given)
