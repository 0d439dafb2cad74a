"""Gaussian components, and their estimates from moments under the four kinds of covariance."""

import math
from typing import NamedTuple

import numpy as np

from gpuclust.backend.portable.memberships import Components
from gpuclust.errors import InputError, Parameter
from gpuclust.stats.moments import Moments
from gpuclust.stats.whitening import one_blas_thread

KINDS = ("full", "tied", "diag", "spherical")
#: The default ridge, as a share of a feature's usual variance within a cluster.
_RIDGE = 1e-6
#: The weight of a component that has lost all its rows.
_LEAST_WEIGHT = 1e-300
#: A feature with so many values or more may be on a grid. One with fewer, but over one, is a *flag*.
_GRID_VALUES = 5
#: A flag has so many rows for each value. In a tiny table, any rounded feature has few values.
_FLAG_ROWS = 10


class Gaussians(NamedTuple):
    weights: np.ndarray
    means: np.ndarray
    #: (k, d, d), or (k, d) for "diag" and "spherical". A tied or spherical value is repeated.
    covariances: np.ndarray
    #: Upper triangles W with W Wᵀ the inverse covariance, or their diagonals.
    whiteners: np.ndarray

    @classmethod
    def of(cls, weights: np.ndarray, means: np.ndarray, covariances: np.ndarray) -> "Gaussians":
        """Raises LinAlgError unless every covariance is positive definite."""
        if covariances.ndim == 2:
            if not (covariances > 0).all():
                raise np.linalg.LinAlgError
            return cls(weights, means, covariances, covariances**-0.5)
        with one_blas_thread():
            whiteners = np.triu(np.linalg.inv(np.linalg.cholesky(covariances).mT))
        return cls(weights, means, covariances, whiteners)

    def components(self) -> Components:
        """A row's score under these is its log-likelihood."""
        diagonals = (
            self.whiteners if self.whiteners.ndim == 2 else np.diagonal(self.whiteners, axis1=1, axis2=2)
        )
        log_peaks = np.log(diagonals / math.sqrt(2 * math.pi)).sum(axis=1)
        log_weights = np.log(np.maximum(self.weights, _LEAST_WEIGHT))
        return Components(self.means, self.whiteners, -2 * (log_weights + log_peaks))


class Family(NamedTuple):
    """A kind of covariance, and what keeps it from collapsing. Both arrays are by feature."""

    kind: str
    ridge: np.ndarray
    #: No variance is less, in any direction. It is 0 for a feature that is not on a grid, and no flag.
    floor: np.ndarray

    @classmethod
    def of(cls, kind: str, reg_covar: float | None, sample: np.ndarray, start: Moments) -> "Family":
        """From a sample of the rows, and the first clusters."""
        d = sample.shape[1]
        if reg_covar is not None:
            return cls(kind, np.full(d, reg_covar), np.zeros(d))
        ridge = _RIDGE * _usual_variances(start, kind == "spherical")
        # Rounding alone has this variance. A narrower component would be fitting that.
        rounding = _grid_steps(sample) ** 2 / 12
        # Under a fair coin's variance, a cluster gains nothing by falling apart into a flag's two values.
        coin = flag_steps(sample) ** 2 / 4
        return cls(kind, ridge, rounding + coin * _cuts_across(start))

    def estimate(self, moments: Moments) -> Gaussians:
        """The M-step."""
        counts = moments.counts
        scatter = moments.scatter
        if self.kind == "tied":
            covariances = scatter.sum(axis=0, keepdims=True) / counts.sum()
        else:
            covariances = (scatter.T / np.where(counts > 0, counts, 1)).T
        # Rounding can leave a matrix that is far wider than its ridge a little short of definite.
        for slack in (0.0, 1e-13, 1e-10, 1e-7) if self.ridge.any() else (0.0,):
            try:
                found = Gaussians.of(counts / counts.sum(), moments.means, self._regular(covariances, slack))
            except np.linalg.LinAlgError:
                continue
            return found._replace(
                covariances=np.broadcast_to(found.covariances, scatter.shape).copy(),
                whiteners=np.broadcast_to(found.whiteners, scatter.shape).copy(),
            )
        raise InputError(
            "A component has collapsed onto too few distinct rows to have a covariance. Leave ",
            Parameter("reg_covar"),
            " out, or use fewer components.",
        )

    def _regular(self, covariances: np.ndarray, slack: float) -> np.ndarray:
        if covariances.ndim == 2:
            variances = np.maximum(np.maximum(covariances, 0) + self.ridge, self.floor)
            return variances if self.kind == "diag" else variances.mean(axis=1, keepdims=True)
        own = np.arange(len(self.ridge))
        result = covariances.copy()
        result[:, own, own] = np.maximum(result[:, own, own], 0) * (1 + slack) + self.ridge
        floored = np.flatnonzero(self.floor)
        if len(floored):
            # In units of the floor, add what each principal axis lacks of a variance of 1.
            block = np.ix_(np.arange(len(result)), floored, floored)
            units = np.sqrt(self.floor[floored])
            with one_blas_thread():
                variances, axes = np.linalg.eigh(result[block] / np.outer(units, units))
                lacking = np.clip(1 - variances, 0, 1)
                roots = axes * units[:, None] * np.sqrt(lacking)[:, None, :]
                result[block] += roots @ roots.mT
        return result


def for_each_component(values: np.ndarray, kind: str, k: int, d: int) -> np.ndarray:
    """Covariances or their like, from scikit-learn's shape for this kind to that of `Gaussians`."""
    shape = (k, d, d) if kind in ("full", "tied") else (k, d)
    return np.broadcast_to(values[:, None] if kind == "spherical" else values, shape).copy()


def n_parameters(kind: str, k: int, d: int) -> int:
    triangle = d * (d + 1) // 2
    return k - 1 + k * d + {"full": k * triangle, "tied": triangle, "diag": k * d, "spherical": k}[kind]


def _usual_variances(start: Moments, pooled: bool) -> np.ndarray:
    """Each feature's median variance within the clusters. That of all rows would be a far group's distance.

    A feature that varies within none takes the least gap between their means, or else any value.
    """
    usual = np.zeros(start.means.shape[1])
    for feature, variances in enumerate(start.deviations.T**2):
        varies = variances > 0
        gaps = np.diff(np.unique(start.means[start.counts > 0, feature]))
        if varies.any():
            usual[feature] = np.quantile(
                variances[varies], 0.5, weights=start.counts[varies], method="inverted_cdf"
            )
        elif len(gaps) and not (pooled and start.squares.any()):
            usual[feature] = gaps.min() ** 2
    return np.where(usual > 0, usual, usual[usual > 0].min() if usual.any() else 1.0)


def _cuts_across(start: Moments) -> np.ndarray:
    """Whether most of each feature's variance lies within the clusters. One cluster cannot tell."""
    if len(start.counts) == 1:
        return np.zeros(start.means.shape[1], bool)
    mean = np.average(start.means, axis=0, weights=start.counts)
    between = start.counts @ (start.means - mean) ** 2
    return start.squares.sum(axis=0) > between


def flag_steps(sample: np.ndarray) -> np.ndarray:
    """The least gap between the values of each flag; 0 for any other feature."""
    steps = np.zeros(sample.shape[1])
    for feature, column in enumerate(sample.T):
        values = np.unique(column)
        if 1 < len(values) < _GRID_VALUES and len(column) >= _FLAG_ROWS * len(values):
            steps[feature] = np.diff(values).min()
    return steps


def _grid_steps(sample: np.ndarray) -> np.ndarray:
    """The step to which each feature has been rounded, such as 1 for pixels; 0 if it shows none."""
    steps = np.zeros(sample.shape[1])
    for feature, values in enumerate(sample.T):
        gaps = np.diff(np.unique(values))
        if _GRID_VALUES <= len(gaps) + 1 <= len(values) / 2:
            multiples = gaps / gaps.min()
            on_grid = np.abs(multiples - np.round(multiples)) <= 0.01 * multiples
            steps[feature] = gaps.min() if on_grid.all() and np.median(multiples) < 1.5 else 0
    return steps
