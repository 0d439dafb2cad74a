"""Covariances and Mahalanobis distances."""

from gpuclust.backend.portable.centroids import Centroids


class Moments(Centroids):
    """Covariances and Mahalanobis distances."""
