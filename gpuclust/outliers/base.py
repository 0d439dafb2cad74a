"""What the detectors share: scores that grow as a row is more outlying, in scikit-learn's conventions too."""

from typing import Any

import numpy as np
from array_api_compat import array_namespace
from sklearn.base import OutlierMixin

from gpuclust.cluster.base import Estimator
from gpuclust.data.checks import check_number
from gpuclust.data.source import ArraySource


class Detector(OutlierMixin, Estimator):
    """A fitted one has `scores_`, `threshold_` and `outliers_`."""

    contamination: float | str
    scores_: Any
    threshold_: float
    outliers_: Any

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "threshold_")

    def fit(self, X: Any, y: Any = None) -> Any:
        raise NotImplementedError

    def outlier_scores(self, X: Any) -> Any:
        """The score of each new row; NaN for a masked one. A row that equals a fitted one gets its score."""
        raise NotImplementedError

    def fit_predict(self, X: Any, y: Any = None) -> Any:
        """Fit, and give -1 for each outlier, 1 for each other row, and 0 for a masked one."""
        return self.fit(X)._flags(self.scores_)

    def predict(self, X: Any) -> Any:
        """As `fit_predict`, for new rows."""
        return self._flags(self.outlier_scores(X))

    def score_samples(self, X: Any) -> Any:
        """Minus the scores, as in scikit-learn, where lower is more outlying."""
        return -self.outlier_scores(X)

    def decision_function(self, X: Any) -> Any:
        """The threshold less each score, which is negative for an outlier."""
        scores = self.outlier_scores(X)
        return self.threshold_ - scores

    @property
    def offset_(self) -> float:
        """scikit-learn's name for minus the threshold."""
        return -self.threshold_

    def _flags(self, scores: Any) -> Any:
        xp = array_namespace(scores)
        return xp.astype(scores <= self.threshold_, xp.int32) - xp.astype(scores > self.threshold_, xp.int32)

    def _share(self) -> float | None:
        """The share of the rows that are to be outliers, if the user gave one."""
        if isinstance(self.contamination, str) and self.contamination == "auto":
            return None
        return check_number("contamination", self.contamination, 0, 0.5, above=True)

    def _keep_scores(self, source: ArraySource, scores: np.ndarray, usual_threshold: float) -> None:
        share = self._share()
        self.threshold_ = usual_threshold if share is None else float(np.quantile(scores, 1 - share))
        self.scores_ = source.per_row(scores, np.nan)
        self.outliers_ = source.per_row(scores > self.threshold_, False)
