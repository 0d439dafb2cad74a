"""The primitives of k-medoids."""

from gpuclust.backend.portable.distances import Distances


class Medoids(Distances):
    """The primitives of k-medoids."""
