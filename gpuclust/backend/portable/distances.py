"""Distances under any metric."""

from gpuclust.backend.portable.centroids import Centroids


class Distances(Centroids):
    """Distances under any metric."""
