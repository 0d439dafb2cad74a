"""Mahalanobis distances to many classes at once."""

from typing import Any

import numpy as np

from gpuclust.backend import jobs
from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.dispatch import for_job
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import LARGEST_VALUE
from gpuclust.data.inputs import as_source
from gpuclust.data.names import check_parameter_names
from gpuclust.data.source import Block
from gpuclust.data.wide import map_distances
from gpuclust.stats.whitening import whiten


def mahalanobis(
    X: Any, means: Any, covariances: Any, *, squared: bool = False, backend: str | Backend = "auto"
) -> Any:
    """The Mahalanobis distance from each row to each class: √((x − mean)ᵀ C⁻¹ (x − mean)).

    A singular C is replaced by its pseudo-inverse, its rank judged on the correlation scale. The distance
    is then the one within the span of the class.

    Parameters
    ----------
    X : array-like of shape (n, d)
    means : array-like of shape (k, d), or (d,) for one class
    covariances : array-like of shape (k, d, d), or (d, d) for one that all classes share
    squared : bool
        Leave out the square root.
    backend : {"auto", "cuda", "cpu", "portable"}

    Returns
    -------
    array of shape (n, k)
        float32 if X is, else float64. A masked row's distances are NaN.

    Examples
    --------
    >>> from gpuclust import mahalanobis
    >>> mahalanobis([[4, 0]], [[0, 0], [4, 3]], [[[4, 0], [0, 1]], [[1, 0], [0, 1]]]).tolist()
    [[2.0, 3.0]]
    """
    check_parameter_names(X, {"means": means, "covariances": covariances})
    means, covariances = check_classes(means, covariances)
    factors = whiten(covariances, "The covariance of class {}")
    if not factors.ranks.all():
        raise ValueError(
            f"The covariance of class {np.argmin(factors.ranks)} is all zeros, so it gives no distances."
        )
    source = as_source(X, for_job(backend, lambda rows: jobs.likelihoods(rows, len(means))))
    if source.n_features != means.shape[1]:
        raise ValueError(f"X has {source.n_features} features, but the means have {means.shape[1]}.")

    def measure(block: Block) -> Array:
        chosen, xp = block.backend, block.backend.xp
        values = chosen.squared_mahalanobis(
            block.rows, chosen.asarray(means), chosen.asarray(factors.whiteners)
        )
        return values if squared else xp.sqrt(values)

    return map_distances(source, measure, len(means), "Signatures.classify does not hold it.")


def check_classes(means: Any, covariances: Any) -> tuple[np.ndarray, np.ndarray]:
    """Host copies: float64 means of shape (k, d), and covariances of shape (k, d, d)."""
    means, covariances = np.array(to_numpy(means), np.float64, ndmin=2), to_numpy(covariances)
    if means.ndim != 2 or not means.size:
        raise ValueError(f"means must have shape (classes, features), not {means.shape}.")
    k, d = means.shape
    if covariances.shape not in ((k, d, d), (d, d)):
        raise ValueError(
            f"covariances must have shape {k, d, d} or {d, d} to match the means, not {covariances.shape}."
        )
    fine = (np.abs(means) <= LARGEST_VALUE).all(axis=1)
    if not fine.all():
        raise ValueError(
            f"The mean of class {np.argmin(fine)} holds NaN or a value beyond ±{LARGEST_VALUE:g}."
        )
    # The type tells `whiten` its precision.
    dtype = np.float32 if covariances.dtype == np.float32 else np.float64
    return means, np.array(np.broadcast_to(covariances, (k, d, d)), dtype, order="C")
