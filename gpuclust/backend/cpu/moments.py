"""The CPU's moments."""

from gpuclust.backend.portable.moments import Moments


class CpuMoments(Moments):
    """The CPU's moments."""
