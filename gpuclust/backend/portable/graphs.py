"""Neighbour graphs and links."""

from gpuclust.backend.portable.distances import Distances


class Graphs(Distances):
    """Neighbour graphs and links."""
