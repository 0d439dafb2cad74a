"""The CPU's moments."""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.cpu.summing import add_in_copies, empty_digits
from gpuclust.backend.portable.moments import Scatter
from gpuclust.backend.sums import Grid, Sums
from gpuclust_cpu.compiling import read_only
from gpuclust_cpu.kernels import digits, moments


class CpuMoments(Scatter):
    """Covariances and Mahalanobis distances, vectorised across the rows."""

    def scatter_by_label(
        self,
        X: Array,
        centers: Array,
        labels: Array,
        weights: Array | None,
        grid: Grid,
        diagonal: bool = False,
    ) -> Sums:
        if not diagonal:
            return Sums(grid, moments.scatter(X, centers, labels, weights, grid.scale, grid.places))
        if weights is not None:
            return super().scatter_by_label(X, centers, labels, weights, grid, diagonal)
        squares = empty_digits(len(centers), X.shape[1], grid)
        inputs = map(read_only, (X, centers, labels.astype(np.int32, copy=False)))
        add_in_copies(squares, digits.sum_squared_gaps, len(X), *inputs, grid.scale)
        return Sums(grid, squares[..., : X.shape[1]])

    def squared_mahalanobis(self, X: Array, means: Array, whiteners: Array) -> Array:
        return moments.mahalanobis(X, means, whiteners, None)[1]

    def nearest_mahalanobis(
        self, X: Array, means: Array, whiteners: Array, offsets: Array
    ) -> tuple[Array, Array]:
        labels, squares = moments.mahalanobis(X, means, whiteners, offsets)
        return labels, squares[:, 0]
