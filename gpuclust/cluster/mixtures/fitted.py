"""What a fitted Gaussian mixture says of rows: their components, their density, and draws of new ones."""

import math
from functools import partial
from typing import Any

import numpy as np
from sklearn.base import DensityMixin
from sklearn.utils.validation import check_is_fitted

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable.memberships import Components
from gpuclust.cluster.base import Fencing
from gpuclust.cluster.incomplete import from_present_values
from gpuclust.cluster.mixtures.alternation import (
    labels_of,
    memberships_of,
    scores_of,
    shares_of,
    summed_scores,
)
from gpuclust.cluster.mixtures.gaussians import Gaussians, for_each_component, n_parameters
from gpuclust.data.checks import check_count, generator
from gpuclust.data.sampling import counting_rows, total_weight
from gpuclust.stats.means import Labeller


class MixtureDensity(DensityMixin, Fencing):
    """The methods of `GaussianMixture` that need only its fitted parameters."""

    covariance_type: str
    random_state: Any
    weights_: Any
    means_: Any
    covariances_: Any
    precisions_cholesky_: Any

    def predict_proba(self, X: Any, *, allow_missing: bool = False) -> Any:
        """The (n, k) probabilities of the components, float32 for float32 rows; NaN for a masked row.

        With `allow_missing`, those of a row that has NaN or masked cells come from its other values.
        """
        if allow_missing:
            return from_present_values(
                self, X, lambda features: partial(shares_of, self._marginal(features)), np.nan
            )
        return memberships_of(self._source(X, fitting=False), self._components())

    def score_samples(self, X: Any) -> Any:
        """The logarithm of the density at each row; NaN for a masked row."""
        return self._source(X, fitting=False).map(partial(scores_of, self._components()), np.nan)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """The mean log-likelihood of the rows."""
        log_likelihood, total = self._log_likelihood(X, sample_weight)
        return log_likelihood / total

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """−2 × the log-likelihood + the free parameters × ln n. Less is better."""
        log_likelihood, total = self._log_likelihood(X, sample_weight)
        return self._criterion(log_likelihood, self.n_clusters_, math.log(total))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """−2 × the log-likelihood + 2 × the free parameters. Less is better."""
        return self._criterion(self._log_likelihood(X, sample_weight)[0], self.n_clusters_, 2)

    def sample(self, n_samples: int = 1) -> tuple[np.ndarray, np.ndarray]:
        """So many rows drawn from the mixture, on the host, and the component of each."""
        model = self._components()
        rng = generator(self.random_state)
        counts = rng.multinomial(check_count("n_samples", n_samples), to_numpy(self.weights_))
        whiteners = model.whiteners if model.full else map(np.diag, model.whiteners)
        draws = (
            mean + np.linalg.solve(whitener.T, rng.normal(size=(len(mean), count))).T
            for mean, whitener, count in zip(model.means, whiteners, counts, strict=True)
        )
        return np.vstack(list(draws)), np.repeat(np.arange(len(counts)), counts)

    @property
    def cluster_centers_(self) -> Any:
        return self.means_

    @property
    def precisions_(self) -> Any:
        """On the host."""
        factors = to_numpy(self.precisions_cholesky_)
        return factors @ factors.mT if self.covariance_type in ("full", "tied") else factors**2

    def _labeller(self) -> Labeller:
        return partial(labels_of, self._components())

    def _restricted(self, features: np.ndarray) -> Labeller:
        return partial(labels_of, self._marginal(features))

    def _marginal(self, features: np.ndarray) -> Components:
        """The mixture that these features alone follow."""
        if len(features) == self.n_features_in_:
            return self._components()
        weights, means = map(to_numpy, (self.weights_, self.means_))
        covariances = for_each_component(to_numpy(self.covariances_), self.covariance_type, *means.shape)[
            :, features
        ]
        covariances = covariances[:, :, features] if covariances.ndim == 3 else covariances
        return Gaussians.of(
            weights, *map(np.ascontiguousarray, (means[:, features], covariances))
        ).components()

    def _components(self) -> Components:
        check_is_fitted(self)
        weights, means, factors = map(to_numpy, (self.weights_, self.means_, self.precisions_cholesky_))
        whiteners = for_each_component(factors, self.covariance_type, *means.shape)
        return Gaussians(weights, means, np.empty(0), whiteners).components()

    def _log_likelihood(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """And the rows' total weight."""
        source = counting_rows(self._source(X, sample_weight, fitting=False))
        return summed_scores(source, self._components()), total_weight(source)[0]

    def _criterion(self, log_likelihood: float, k: int, price: float) -> float:
        return -2 * log_likelihood + price * n_parameters(self.covariance_type, k, self.n_features_in_)
