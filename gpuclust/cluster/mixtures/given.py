"""A start that the user gives a mixture: labels, or some of its parameters."""

from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.cluster.mixtures.gaussians import for_each_component
from gpuclust.data.checks import LARGEST_VALUE
from gpuclust.data.source import Source
from gpuclust.stats.means import Labeller


def given_labels(source: Source, init: Any, k: int) -> tuple[Source, Labeller]:
    """The source with these labels, and what reads them from it. A masked row's label may be anything."""
    labels = to_numpy(init)
    if labels.shape != (source.n_given,):
        raise ValueError(f'init must be "k-means" or a label for each row, not of shape {labels.shape}.')
    used = labels if source.n_rows == source.n_given else labels[source.user_rows(np.arange(source.n_rows))]
    if labels.dtype.kind not in "iuf" or not np.array_equal(np.unique(used), np.arange(k)):
        raise ValueError(f"init must hold each of the labels 0 to {k - 1}, and no others.")
    return source.labelled(labels.astype(np.int32)), lambda block: block.labels


def given_parameters(model: Any, k: int, d: int) -> dict[str, np.ndarray]:
    """Those fields of `Gaussians` that a `GaussianMixture`'s parameters give."""
    kind = model.covariance_type
    given = {}
    if model.means_init is not None:
        given["means"] = _array("means_init", model.means_init, (k, d))
    if model.weights_init is not None:
        given["weights"] = weights = _array("weights_init", model.weights_init, (k,))
        if weights.min() < 0 or abs(weights.sum() - 1) > 1e-6:
            raise ValueError("weights_init must not be negative, and must add up to 1.")
    if model.precisions_init is not None:
        shape = _shape(kind, k, d)
        precisions = for_each_component(_array("precisions_init", model.precisions_init, shape), kind, k, d)
        full = precisions.ndim == 3
        if full and not _is_symmetric(precisions):
            raise ValueError("precisions_init must be symmetric.")
        if (np.linalg.eigvalsh(precisions) if full else precisions).min() <= 0:
            raise ValueError("precisions_init must be positive definite.")
        given["covariances"] = np.linalg.inv(precisions) if full else 1 / precisions
    return given


def fitted_parameters(model: Any, ks: list[int], d: int) -> dict[str, np.ndarray]:
    """The same from its last fit, for a warm start."""
    kind = model.covariance_type
    weights, means, covariances = map(to_numpy, (model.weights_, model.means_, model.covariances_))
    k = len(means)
    if k not in ks or means.shape[1] != d or covariances.shape != _shape(kind, k, d):
        raise ValueError("warm_start needs the n_components, covariance_type and features of the last fit.")
    return {"weights": weights, "means": means, "covariances": for_each_component(covariances, kind, k, d)}


def _shape(kind: str, k: int, d: int) -> tuple[int, ...]:
    return {"full": (k, d, d), "tied": (d, d), "diag": (k, d), "spherical": (k,)}[kind]


def _is_symmetric(matrices: np.ndarray) -> bool:
    """But for the rounding of an inverse, which may have been taken in float32."""
    roots = np.sqrt(np.abs(np.diagonal(matrices, axis1=1, axis2=2)))
    return bool((np.abs(matrices - matrices.mT) <= 1e-3 * roots[:, :, None] * roots[:, None, :]).all())


def _array(name: str, value: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = to_numpy(value).astype(np.float64)
    if array.shape != shape or not (np.abs(array) <= LARGEST_VALUE**2).all():
        raise ValueError(
            f"{name} must hold finite numbers in the shape {shape}; it has the shape {array.shape}."
        )
    return array
