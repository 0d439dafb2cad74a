"""Pictures of clusters, drawn with matplotlib.

Each function draws on `ax`, or on a new pyplot figure if none is given, and returns the axes. `palette`,
where it is taken, is an RGB row from 0 to 255 for each cluster; by default `colors` gives it.
"""

from gpuclust.plots.canvas import colors, natural_colors, save
from gpuclust.plots.curves import criteria, elbow, history, profiles
from gpuclust.plots.density import condensed_tree, k_distances, reachability, scores
from gpuclust.plots.images import anomaly_map, class_map, confusion, distances, scene
from gpuclust.plots.judging import heat_map, ordered_distances, silhouettes
from gpuclust.plots.models import bic, ellipses, map_colors, u_matrix
from gpuclust.plots.points import clusters, outliers
from gpuclust.plots.trees import dendrogram

__all__ = [
    "anomaly_map",
    "bic",
    "class_map",
    "clusters",
    "colors",
    "condensed_tree",
    "confusion",
    "criteria",
    "dendrogram",
    "distances",
    "elbow",
    "ellipses",
    "heat_map",
    "history",
    "k_distances",
    "map_colors",
    "natural_colors",
    "ordered_distances",
    "outliers",
    "profiles",
    "reachability",
    "save",
    "scene",
    "scores",
    "silhouettes",
    "u_matrix",
]
