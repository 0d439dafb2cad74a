"""The primitives of linkages and DIANA."""

from gpuclust.backend.portable.distances import Distances


class Hierarchy(Distances):
    """The primitives of linkages and DIANA."""
