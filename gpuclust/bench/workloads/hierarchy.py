"""Linkages and DIANA, on a mixture of 50 normal clusters in 16 dimensions unless the name says otherwise."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.bench.mixtures import normal_groups
from gpuclust.bench.workload import Job, Workload
from gpuclust.cluster.hierarchy.agglomerative import LINKAGES, linkage
from gpuclust.cluster.hierarchy.diana import DIANA

#: The linkages for which fastcluster has a routine that needs no matrix. It is its faster one here.
VECTOR_METHODS = ("single", "ward", "centroid", "median")


def _fastcluster(X: np.ndarray, method: str) -> Callable[[], np.ndarray]:
    import fastcluster

    def rms_average() -> np.ndarray:
        Z = fastcluster.linkage(X, "average", "sqeuclidean")
        Z[:, 2] = np.sqrt(Z[:, 2])
        return Z

    routine = fastcluster.linkage_vector if method in VECTOR_METHODS else fastcluster.linkage
    return rms_average if method == "rms_average" else partial(routine, X, method)


def _scipy(X: np.ndarray, method: str) -> Callable[[], np.ndarray]:
    from scipy.cluster import hierarchy

    return partial(hierarchy.linkage, X, method)


def _heights(Z: Any) -> dict[str, float]:
    """Equal trees have equal sums."""
    return {"sum of heights": float(to_numpy(Z)[:, 2].sum())}


def _linkage(method: str, rows: int, d: int, peers: bool, size: float) -> Job:
    X = normal_groups(max(int(rows * size), 2), d, 50).rows

    def ours(backend: Backend) -> Callable[[], Any]:
        return partial(linkage, backend.asarray(X), method, backend=backend)

    others = {"fastcluster": partial(_fastcluster, X, method)} if peers else {}
    return Job(f"{len(X):,} × {d}, {method} linkage", ours, dict(others), _heights)


def _diana(size: float) -> Job:
    X = normal_groups(max(int(5000 * size), 2), 16, 50).rows

    def ours(backend: Backend) -> Callable[[], Any]:
        rows = backend.asarray(X)
        return lambda: DIANA(backend=backend).fit(rows).linkage_matrix_

    # No Python library has DIANA. The yardstick is another tree of the same matrix.
    peers: dict[str, Any] = {"SciPy's average linkage": partial(_scipy, X, "average")}
    return Job(f"{len(X):,} × 16", ours, peers, lambda Z: {"top height": float(to_numpy(Z)[-1, 2])})


WORKLOADS = [
    *(Workload(f"linkage-{method}", partial(_linkage, method, 20_000, 16, True)) for method in LINKAGES),
    *(
        Workload(f"linkage-{method}-{name}", partial(_linkage, method, rows, d, False), repeated=False)
        for name, rows, d in (("large", 200_000, 16), ("plane", 500_000, 2))
        for method in ("single", "ward")
    ),
    Workload("diana", _diana),
]
