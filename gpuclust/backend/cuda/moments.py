"""The card's covariances and Mahalanobis distances."""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cuda.distances import CudaDistances
from gpuclust.backend.portable.moments import Scatter, feature_pairs
from gpuclust.backend.sums import Grid, Sums


class CudaMoments(CudaDistances, Scatter):
    """Second moments by label, and distances under one covariance per class."""

    def scatter_by_label(
        self,
        X: Array,
        centers: Array,
        labels: Array,
        weights: Array | None,
        grid: Grid,
        diagonal: bool = False,
    ) -> Sums:
        n, (k, d) = X.shape[0], centers.shape
        pairs = self.asarray(np.column_stack(feature_pairs(d, diagonal)).astype(np.int32))
        columns = pairs.shape[0]
        return self._sum(
            "sum_scatter", (k, columns), grid, n, X, n, d, centers, labels, weights, pairs, columns
        )

    def squared_mahalanobis(self, X: Array, means: Array, whiteners: Array) -> Array:
        n, (k, d, r) = X.shape[0], whiteners.shape
        squares = self.empty((n, k), self.xp.float64)
        self.run("mahalanobis", n, X, n, d, means, whiteners, k, r, None, None, squares)
        return squares

    def nearest_mahalanobis(
        self, X: Array, means: Array, whiteners: Array, offsets: Array
    ) -> tuple[Array, Array]:
        n, (k, d, r) = X.shape[0], whiteners.shape
        labels, squares = self.empty(n, self.xp.int32), self.empty(n, self.xp.float64)
        self.run("mahalanobis", n, X, n, d, means, whiteners, k, r, offsets, labels, squares)
        return labels, squares
