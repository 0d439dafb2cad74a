"""The CPU's moments."""

from gpuclust.backend.arrays import Array
from gpuclust.backend.portable.moments import Moments
from gpuclust.backend.sums import Grid, Sums
from gpuclust_cpu.kernels import moments


class CpuMoments(Moments):
    """Covariances and Mahalanobis distances, vectorised across the rows."""

    def scatter_by_label(
        self, X: Array, centers: Array, labels: Array, weights: Array | None, grid: Grid
    ) -> Sums:
        return Sums(grid, moments.scatter(X, centers, labels, weights, grid.scale, grid.places))

    def squared_mahalanobis(self, X: Array, means: Array, whiteners: Array) -> Array:
        return moments.mahalanobis(X, means, whiteners, None)[1]

    def nearest_mahalanobis(
        self, X: Array, means: Array, whiteners: Array, offsets: Array
    ) -> tuple[Array, Array]:
        labels, squares = moments.mahalanobis(X, means, whiteners, offsets)
        return labels, squares[:, 0]
