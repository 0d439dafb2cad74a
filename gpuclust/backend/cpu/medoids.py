"""The CPU's medoids."""

from gpuclust.backend.portable.medoids import Medoids


class CpuMedoids(Medoids):
    """The CPU's medoids."""
