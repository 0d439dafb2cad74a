"""Outliers by the k-th neighbour (Ramaswamy and others, 2000) or DB(p, D) (Knorr and Ng, 1998)."""

import math
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend.portable import Backend
from gpuclust.cluster.by_distance import Answer
from gpuclust.data.checks import check_choice, check_number
from gpuclust.errors import InputError, Parameter
from gpuclust.outliers.neighborhoods import NeighborDetector, Neighborhoods
from gpuclust.space import Space


def _distances(k: int, method: str, counts: np.ndarray, fitted: Space, queries: Space) -> np.ndarray:
    near = Neighborhoods(fitted, counts, queries, k)
    return near.radii if method == "kth" else near.mean_distances()


def _shares_beyond(radius: float, counts: np.ndarray, fitted: Space, queries: Space) -> np.ndarray:
    near = fitted.backend.to_host(fitted.sum_within(queries, radius, counts[:, None]))[:, 0]
    return (counts.sum() - near) / counts.sum()


def far_out(scores: np.ndarray) -> float:
    """Tukey's outer fence on the logarithms, since distances to neighbours have a long tail by nature."""
    positive = scores[scores > 0]
    if not len(positive):
        return 0.0
    low, high = np.quantile(positive, [0.25, 0.75], method="inverted_cdf")
    fence = high * max((high / low) ** 1.5, 2.0)  # On a grid the quartiles may be equal.
    return float(fence) if 100 * len(positive) > len(scores) else 0.0


class NeighborDistance(NeighborDetector):
    """Rows that lie far from their nearest neighbours. The score is that distance.

    Parameters
    ----------
    n_neighbors : int, default=5
        k, the row itself left out. A group of up to k rows can be outlying as a whole. It is cut to n − 1.
    method : {"kth", "mean"}, default="kth"
        The distance to the k-th nearest row, or the mean distance to the k nearest.
    radius : float, optional
        The threshold. With "kth", an outlier then has fewer than k other rows within the radius.
    p : float, optional
        With `radius`, this gives DB(p, D) in place of k: the score is the share of all rows that lie beyond
        the radius, and an outlier's is p or more.
    contamination : "auto" or float, default="auto"
        Without `radius`, the share of the rows to flag, up to 0.5. By default, those that are far out: beyond
        Q3 × (Q3 / Q1)^1.5 and beyond 2 × Q3, for the quartiles of the scores.
    metric : str, default="euclidean"
        Any metric of `cdist`, or "precomputed" for a square or condensed matrix.
    metric_params : dict, optional
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"

    Attributes
    ----------
    scores_ : array of shape (n,)
        NaN for a masked row.
    threshold_ : float
    outliers_ : bool array of shape (n,)
        Whether each score is above the threshold.

    Examples
    --------
    >>> from gpuclust import NeighborDistance
    >>> X = [[0], [1], [2], [3], [9]]
    >>> NeighborDistance(2).fit(X).scores_.tolist()
    [2.0, 1.0, 1.0, 2.0, 7.0]
    >>> NeighborDistance(radius=3, p=0.8).fit_predict(X).tolist()
    [1, 1, 1, 1, -1]
    """

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        method: str = "kth",
        radius: float | None = None,
        p: float | None = None,
        contamination: float | str = "auto",
        metric: str = "euclidean",
        metric_params: dict[str, Any] | None = None,
        backend: str | Backend = "auto",
    ) -> None:
        self.n_neighbors = n_neighbors
        self.method = method
        self.radius = radius
        self.p = p
        self.contamination = contamination
        self.metric = metric
        self.metric_params = metric_params
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the rows of X. `y` is ignored."""
        threshold = self._given_threshold()
        rows = self._read(X)
        self._keep_rows(rows)
        scores = self._rule()(rows.space, rows.space)[rows.inverse]
        self._keep_scores(rows.space.source, scores, far_out(scores) if threshold is None else threshold)
        return self

    def outlier_scores(self, X: Any) -> Any:
        """The score of each new row among the fitted ones. A row that equals a fitted one gets its score."""
        check_is_fitted(self)
        return self._for_each(X, self._rule(), self.prepared_centers_, np.nan)

    def _rule(self) -> Answer:
        if self.p is not None and self.radius is not None:
            return partial(_shares_beyond, float(self.radius), self.row_counts_)
        return partial(_distances, self.n_neighbors_, self.method, self.row_counts_)

    def _given_threshold(self) -> float | None:
        check_choice("method", self.method, ("kth", "mean"))
        if self.radius is None:
            if self.p is not None:
                raise InputError(Parameter("p"), " needs a ", Parameter("radius"), ".")
            return None
        if self._share() is not None:
            raise InputError(
                "Give either ", Parameter("radius"), " or ", Parameter("contamination"), ", not both."
            )
        radius = check_number("radius", self.radius)
        return radius if self.p is None else math.nextafter(check_number("p", self.p, 0, 1, above=True), 0)
