"""The CPU's graphs."""

from gpuclust.backend.portable.graphs import Graphs


class CpuGraphs(Graphs):
    """The CPU's graphs."""
