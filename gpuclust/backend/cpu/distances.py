"""The CPU's distances."""

from gpuclust.backend.portable.distances import Distances


class CpuDistances(Distances):
    """The CPU's distances."""
