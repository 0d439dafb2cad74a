"""Covariances and Mahalanobis distances. A tuned backend returns the same bits.

Rows are as in `gpuclust.backend.portable.centroids`. A class's *whitener* W, of shape (d, r), has
W Wᵀ = C⁻¹; `gpuclust.stats.whitening.whiten` makes them.
"""

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import SQEUCLIDEAN
from gpuclust.backend.portable.distances import Distances
from gpuclust.backend.sums import Grid, Sums


def feature_pairs(d: int, diagonal: bool) -> tuple[np.ndarray, ...]:
    """The two features of each column of `scatter_by_label`."""
    return np.diag_indices(d) if diagonal else np.tril_indices(d)


class Scatter(Distances):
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
        """Per label, the sums of (gap_i × gap_j) × weight, where gap = row − its label's centre, in float64.

        The columns are the lower triangle by rows: (0, 0), (1, 0), (1, 1), (2, 0) and so on. With `diagonal`
        they are (0, 0), (1, 1) and so on. The grid must reach as high as every term; lower digits go.
        """
        xp, (k, d) = self.xp, centers.shape
        first, second = map(self.asarray, feature_pairs(d, diagonal))
        digits = self.zeros((k, grid.places, first.shape[0]), xp.int64)
        for piece in self.pieces(X.shape[0], first.shape[0]):
            gaps = xp.astype(X[piece, :], xp.float64) - xp.take(centers, labels[piece], axis=0)
            terms = xp.take(gaps, first, axis=1) * xp.take(gaps, second, axis=1)
            if weights is not None:
                terms = terms * weights[piece][:, None]
            digits += self._sum_digits(terms, labels[piece], k, grid)
        return Sums(grid, digits)

    def squared_mahalanobis(self, X: Array, means: Array, whiteners: Array) -> Array:
        """The (n, k) float64 squared lengths of `project(X, mean, whitener)`, the squares added in order.

        `means` is (k, d) and `whiteners` (k, d, r), both float64.
        """
        xp, (k, _, r) = self.xp, whiteners.shape
        out = self.zeros((X.shape[0], k), xp.float64)
        zero = self.zeros((1, r), xp.float64)
        for piece in self.pieces(X.shape[0], r):
            for label in range(k):
                white = self.project(X[piece, :], means[label, :], whiteners[label, ...])
                out[piece, label] = self.pairwise(white, zero, SQEUCLIDEAN)[:, 0]
        return out

    def nearest_mahalanobis(
        self, X: Array, means: Array, whiteners: Array, offsets: Array
    ) -> tuple[Array, Array]:
        """Per row, the first class of least squared distance + offset (int32), and that squared distance."""
        xp = self.xp
        n = X.shape[0]
        labels, squares = self.zeros(n, xp.int32), self.zeros(n, xp.float64)
        for piece in self.pieces(n, means.shape[0]):
            block = self.squared_mahalanobis(X[piece, :], means, whiteners)
            best = xp.argmin(block + offsets, axis=1, keepdims=True)
            labels[piece] = xp.astype(best[:, 0], xp.int32)
            squares[piece] = xp.take_along_axis(block, best, axis=1)[:, 0]
        return labels, squares
