"""The CPU's centroids."""

from gpuclust.backend.portable.centroids import Centroids


class CpuCentroids(Centroids):
    """The CPU's centroids."""
