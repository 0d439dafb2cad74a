"""What scikit-learn's covariance estimators offer beside the estimate itself."""

import math
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend.arrays import to_numpy
from gpuclust.data.checks import check_choice
from gpuclust.outliers.base import Detector
from gpuclust.stats.whitening import one_blas_thread


class CovarianceDetector(Detector):
    """A detector whose scores are Mahalanobis distances."""

    store_precision: bool
    covariance_: Any
    #: It gives the rows a variance of 1 in each direction but the flat ones, which it takes for very thin.
    whitener_: np.ndarray

    @property
    def dist_(self) -> Any:
        return self.scores_**2

    @property
    def precision_(self) -> np.ndarray | None:
        check_is_fitted(self)
        return self.get_precision() if self.store_precision else None

    def mahalanobis(self, X: Any) -> Any:
        """The squares of `outlier_scores`, as in scikit-learn."""
        return self.outlier_scores(X) ** 2

    def get_precision(self) -> np.ndarray:
        """The inverse of `covariance_`, on the host; the pseudo-inverse if that is singular."""
        check_is_fitted(self)
        whitener = self.whitener_
        with one_blas_thread():
            variances = np.sum(whitener * (to_numpy(self.covariance_) @ whitener), axis=0)
            is_flat = variances < 0.5
            flat = np.linalg.qr(whitener[:, is_flat])[0]
            factor = whitener[:, ~is_flat]
            factor = factor - flat @ (flat.T @ factor)
            return factor @ factor.T

    def score(self, X: Any, y: Any = None) -> float:
        """The mean log-likelihood of the rows under the fitted normal distribution. `y` is ignored."""
        squares = to_numpy(self.mahalanobis(X))
        squares = squares[~np.isnan(squares)]
        log_peak = np.linalg.slogdet(self.whitener_ / math.sqrt(2 * math.pi))[1]
        return float(log_peak - math.fsum(squares) / len(squares) / 2)

    def error_norm(
        self, comp_cov: Any, norm: str = "frobenius", scaling: bool = True, squared: bool = True
    ) -> float:
        """The size of the difference between `covariance_` and another covariance.

        Parameters
        ----------
        comp_cov : array of shape (d, d)
        norm : {"frobenius", "spectral"}, default="frobenius"
        scaling : bool, default=True
            Divide the norm's square by d.
        squared : bool, default=True
            Give that square, and not its root.

        Returns
        -------
        float
        """
        check_is_fitted(self)
        check_choice("norm", norm, ("frobenius", "spectral"))
        own = to_numpy(self.covariance_)
        other = to_numpy(comp_cov)
        if other.shape != own.shape:
            raise ValueError(f"comp_cov must have the shape {own.shape}, not {other.shape}.")
        size = float(np.linalg.norm(other - own, 2 if norm == "spectral" else None))
        if scaling:
            size /= math.sqrt(len(own))
        return size**2 if squared else size
