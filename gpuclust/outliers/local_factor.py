"""The local outlier factor (Breunig, Kriegel, Ng and Sander, 2000)."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend.portable import Backend
from gpuclust.cluster.density.minkowski import WithPower
from gpuclust.data.checks import check_flag
from gpuclust.outliers.base import Detector
from gpuclust.outliers.fitted_neighbors import SearchingDetector
from gpuclust.outliers.neighborhoods import Neighborhoods
from gpuclust.space import Space

#: scikit-learn's, from the paper's examples.
_USUAL_THRESHOLD = 1.5
#: scikit-learn's names for the Minkowski metric at these powers.
_NAMED_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}


def _sparsities(near: Neighborhoods, radii: np.ndarray) -> np.ndarray:
    """1 / density: the mean, over the neighbours, of max(their k-distance, the distance)."""
    return near.means(lambda indices, distances: np.maximum(radii[indices], distances))


def _factors(near: Neighborhoods, own: np.ndarray, sparsities: np.ndarray) -> np.ndarray:
    """The neighbours' mean density over each query's own."""
    if not sparsities.all():  # All fitted rows are equal, and any other row is infinitely less dense.
        return np.where(own > 0, np.inf, 1.0)
    return own * near.means(lambda indices, _: 1 / sparsities[indices])


def _new_factors(
    k: int, counts: np.ndarray, radii: np.ndarray, sparsities: np.ndarray, fitted: Space, queries: Space
) -> np.ndarray:
    near = Neighborhoods(fitted, counts, queries, k)
    near.skip_copies()
    return _factors(near, _sparsities(near, radii), sparsities)


def _keeps_rows(model: "LocalOutlierFactor") -> bool:
    if not model.novelty:
        raise AttributeError(
            "To score new rows, fit with novelty=True. For the fitted ones, use fit_predict."
        )
    return True


class LocalOutlierFactor(WithPower, SearchingDetector):
    """Rows that lie much less densely than their neighbours do. The score is that ratio, about 1 as a rule.

    As in the paper and in R, all rows that tie with the k-th neighbour are neighbours too. A row with k or
    more copies reaches to the k-th nearest row that differs from it, so no density is infinite.

    Parameters
    ----------
    n_neighbors : int, default=20
        k. A group of fewer rows can be outlying as a whole. It is cut to n − 1.
    contamination : "auto" or float, default="auto"
        The share of the rows to flag, up to 0.5. By default, those with a factor above 1.5.
    novelty : bool, default=False
        Let `predict` and `score_samples` take new rows. Only then does a model file hold the fitted ones.
    metric : str, default="euclidean"
        Any metric of `cdist`, or "precomputed" for a square or condensed matrix.
    metric_params : dict, optional
    p : float, optional
        The power of the Minkowski metric, which then replaces "euclidean".
    algorithm, leaf_size, n_jobs
        Ignored, as the search and its threads are automatic. Code for scikit-learn may pass them.
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"

    Attributes
    ----------
    scores_ : array of shape (n,)
        The factors; NaN for a masked row.
    negative_outlier_factor_ : array of shape (n,)
        Minus those, as in scikit-learn.
    threshold_ : float
    outliers_ : bool array of shape (n,)
        Whether each score is above the threshold.
    n_samples_fit_ : int
        n, with any masked rows.
    effective_metric_ : str
    effective_metric_params_ : dict
        The metric once `p` has been applied.

    Examples
    --------
    >>> from gpuclust import LocalOutlierFactor
    >>> model = LocalOutlierFactor(2)
    >>> model.fit_predict([[0], [1], [2], [3], [9]]).tolist(), model.scores_.round(2).tolist()
    ([1, 1, 1, 1, -1], [1.0, 1.0, 1.0, 1.0, 4.33])
    """

    def __init__(
        self,
        n_neighbors: int = 20,
        *,
        contamination: float | str = "auto",
        novelty: bool = False,
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        p: float | None = None,
        algorithm: str = "auto",
        leaf_size: int = 30,
        n_jobs: int | None = None,
        backend: str | Backend = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.contamination = contamination
        self.novelty = novelty
        self.metric = metric
        self.metric_params = metric_params
        self.p = p
        self.algorithm = algorithm
        self.leaf_size = leaf_size
        self.n_jobs = n_jobs
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the rows of X. `y` is ignored."""
        check_flag("novelty", self.novelty)
        rows = self._read(X)
        near = Neighborhoods(rows.space, rows.counts, rows.space, self.n_neighbors_)
        near.skip_copies()
        sparsities = _sparsities(near, near.radii)
        self._keep_for_searches(rows, for_files=self.novelty)
        if self.novelty:
            self.row_radii_, self.row_sparsities_ = near.radii, sparsities
        factors = _factors(near, sparsities, sparsities)
        self._keep_scores(rows.space.source, factors[rows.inverse], _USUAL_THRESHOLD)
        return self

    @property
    def negative_outlier_factor_(self) -> Any:
        return -self.scores_

    @property
    def effective_metric_(self) -> str:
        return self._effective_metric()[0]

    @property
    def effective_metric_params_(self) -> dict[str, Any]:
        return self._effective_metric()[1]

    def _effective_metric(self) -> tuple[str, dict[str, Any]]:
        check_is_fitted(self)
        with_power = self._power_params()
        params = with_power or dict(self.metric_params or {})
        if with_power is None and self.metric != "minkowski":
            return self.metric, params
        name = _NAMED_POWERS.get(params.setdefault("p", 2))
        return (name, {}) if name and params.get("w") is None else ("minkowski", params)

    @available_if(_keeps_rows)
    def outlier_scores(self, X: Any) -> Any:
        """The factor of each new row among the fitted ones. A copy of a fitted row gets its factor."""
        check_is_fitted(self)
        given = self.n_neighbors_, self.row_counts_, self.row_radii_, self.row_sparsities_
        return self._for_each(X, partial(_new_factors, *given), self.prepared_centers_, np.nan)

    predict = available_if(_keeps_rows)(Detector.predict)
    score_samples = available_if(_keeps_rows)(Detector.score_samples)
    decision_function = available_if(_keeps_rows)(Detector.decision_function)
