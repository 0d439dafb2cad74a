"""Pictures of clusters, drawn with matplotlib.

Each function draws on `ax`, or on a new pyplot figure if none is given, and returns the axes. `palette`,
where it is taken, is an RGB row from 0 to 255 for each cluster; by default `colors` gives it.
"""

from gpuclust.plots.canvas import colors, natural_colors, save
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
    "natural_colors",
    "profiles",
    "save",
    "scene",
]
