"""Principal components, as a transformer that a model file can hold."""

from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import check_count
from gpuclust.data.far_groups import wild_fence
from gpuclust.data.source import Block
from gpuclust.errors import InputError, Parameter
from gpuclust.stats.moments import Moments
from gpuclust.stats.scaling import Step, outside_of
from gpuclust.stats.whitening import one_blas_thread


class PrincipalComponents(Step):
    """Rows on their first principal axes, from one or two passes of exact sums. Wild rows have no part.

    Attributes
    ----------
    mean_ : (d,) array
    components_ : (n_components, d) array
        Of length 1, with the greatest entry positive. A row x becomes (x − mean) componentsᵀ.
    explained_variance_ratio_ : (n_components,) array
    """

    def __init__(self, n_components: int = 2, *, backend: str | Backend = "auto") -> None:
        self.n_components = n_components
        self.backend = backend

    def fit(self, X: Any, y: Any = None) -> "PrincipalComponents":
        count = check_count("n_components", self.n_components)
        source = self._fitting(X)
        if count > source.n_features:
            raise InputError(
                Parameter("n_components", count), f" is more than the {source.n_features} features."
            )
        tame = Moments.unweighted(source, outside_of(wild_fence(source)), 2)
        with one_blas_thread():
            variances, axes = np.linalg.eigh(tame.covariances[0])
        axes = axes.T[::-1][:count]
        greatest = np.take_along_axis(axes, np.abs(axes).argmax(axis=1)[:, None], axis=1)
        self.mean_ = tame.means[0]
        self.components_ = axes * np.sign(greatest)
        self.explained_variance_ratio_ = np.maximum(variances[::-1][:count], 0) / (variances.sum() or 1)
        return self

    def inverse_transform(self, X: Any) -> np.ndarray:
        """On the host: the rows, as far as the components hold them."""
        return np.asarray(X) @ self.components_ + self.mean_

    def _apply(self, block: Block) -> Array:
        backend = block.backend
        axes = backend.asarray(self.components_.T.copy())
        return backend.project(block.rows, backend.asarray(self.mean_), axes)
