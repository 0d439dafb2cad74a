"""Pictures of clusters, drawn with matplotlib.

Each function draws on `ax`, or on a new pyplot figure if none is given, and returns the axes. A cluster has
the same colour in every picture and in a class map.
"""

from gpuclust.plots.canvas import colors, save
from gpuclust.plots.curves import elbow, history, profiles
from gpuclust.plots.images import class_map, distances, scene
from gpuclust.plots.points import clusters
from gpuclust.plots.trees import dendrogram

__all__ = [
    "class_map",
    "clusters",
    "colors",
    "dendrogram",
    "distances",
    "elbow",
    "history",
    "profiles",
    "save",
    "scene",
]
