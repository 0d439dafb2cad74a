"""The CPU's hierarchy."""

from gpuclust.backend.portable.hierarchy import Hierarchy


class CpuHierarchy(Hierarchy):
    """The CPU's hierarchy."""
