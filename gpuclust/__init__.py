"""Exact, fast clustering on CUDA cards and CPUs.

Names are imported on first use, so that the command line starts at once.
"""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

_HOMES = {
    "KMeans": "cluster.centroids.kmeans",
    "ISODATA": "cluster.centroids.isodata",
    "choose_k": "cluster.centroids.choose_k",
    "Leader": "cluster.threshold.leader",
    "MaxMin": "cluster.threshold.maxmin",
    "PAM": "cluster.medoids.pam",
    "CLARA": "cluster.medoids.clara",
    "CLARANS": "cluster.medoids.clarans",
    "Agglomerative": "cluster.hierarchy.agglomerative",
    "linkage": "cluster.hierarchy.agglomerative",
    "cut": "cluster.hierarchy.tree",
    "DIANA": "cluster.hierarchy.diana",
    "Birch": "cluster.hierarchy.birch",
    "CURE": "cluster.hierarchy.cure",
    "ROCK": "cluster.hierarchy.rock",
    "Chameleon": "cluster.hierarchy.chameleon",
    "cdist": "measures.distances",
    "pdist": "measures.distances",
    "mahalanobis": "measures.mahalanobis",
    "Signatures": "measures.signatures",
    "sse": "measures.scores",
    "silhouette": "measures.scores",
    "stream": "data.inputs",
    "save": "io.models",
    "load": "io.models",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")
    return getattr(import_module(f"gpuclust.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
