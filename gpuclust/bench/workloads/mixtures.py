"""Gaussian mixtures, fuzzy c-means, self-organising maps and WaveCluster."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn.mixture

import gpuclust
from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.bench.mixtures import noisy_groups
from gpuclust.bench.workload import Job, Workload
from gpuclust.bench.workloads.scaling import scene

Run = Callable[[], Any]

STEPS, K = 20, 16
_MAP_SIDE = 32
_FEWEST_ROWS = 2000


def _rows(n: int, d: int, size: float) -> np.ndarray:
    return noisy_groups(max(round(n * size), _FEWEST_ROWS), d)


def _ours(
    name: str, params: dict[str, Any], X: np.ndarray, result: Callable[[Any], Any], backend: Backend
) -> Run:
    model, rows = getattr(gpuclust, name)(**params, backend=backend), backend.asarray(X)
    return lambda: result(model.fit(rows))


def _mixture(n: int, d: int, size: float) -> Job:
    X = _rows(n, d, size)
    start = {
        "means_init": X[:K],
        "weights_init": np.full(K, 1 / K),
        "precisions_init": np.tile(np.eye(d) / 100, (K, 1, 1)),
    }
    params = {"n_components": K, "max_iter": STEPS, "tol": 0, "reg_covar": 1e-6, **start}

    def scikit_learn() -> Run:
        model = sklearn.mixture.GaussianMixture(**params, init_params="random_from_data", random_state=0)
        return lambda: model.fit(X)

    return Job(
        f"{len(X):,} × {d}, {K} full covariances, {STEPS} steps",
        partial(_ours, "GaussianMixture", params, X, lambda model: model),
        {"scikit-learn": scikit_learn},
        lambda model: {"log-likelihood of a row": model.score(X)},
        blas={"scikit-learn": "numpy"},
    )


def _scikit_fuzzy(X: np.ndarray, start: np.ndarray) -> Run:
    from skfuzzy.cluster import cmeans

    ratios = 1 / gpuclust.cdist(start, X, "sqeuclidean", backend="cpu")
    return lambda: cmeans(X.T, K, 2, 0, STEPS, init=ratios / ratios.sum(axis=0))[0]


def _fuzzy(size: float) -> Job:
    X = _rows(200_000, 6, size)
    start = X[:K] + 0.5

    def objective(centers: Any) -> dict[str, float]:
        squares = gpuclust.cdist(X, to_numpy(centers), "sqeuclidean", backend="cpu")
        return {"objective": (1 / (1 / squares).sum(axis=1)).sum()}

    params = {"n_clusters": K, "init": start, "tol": 0, "max_iter": STEPS}
    return Job(
        f"{len(X):,} × 6, k={K}, m=2, {STEPS} steps",
        partial(_ours, "FuzzyCMeans", params, X, lambda model: model.cluster_centers_),
        {"scikit-fuzzy": partial(_scikit_fuzzy, X, start)},
        objective,
        blas={"scikit-fuzzy": "numpy"},
    )


def _xpysom(X: np.ndarray) -> Run:
    from xpysom import XPySom

    def run() -> np.ndarray:
        model = XPySom(_MAP_SIDE, _MAP_SIDE, X.shape[1], random_seed=0, xp=np)
        model.train(X, STEPS)
        return model.get_weights().reshape(-1, X.shape[1])

    return run


def _fastersom(X: np.ndarray) -> Run:
    from fastersom import SOM

    return lambda: SOM(_MAP_SIDE, _MAP_SIDE, n_epochs=STEPS, device="cpu").fit(X).weights_


def _som(size: float) -> Job:
    """Here each has its own start and its own course of the radius, so the errors differ."""
    X = _rows(50_000, 32, size).astype(np.float32)

    def error(nodes: Any) -> dict[str, float]:
        return {
            "mean distance to a node": gpuclust.neighbors(
                to_numpy(nodes).reshape(-1, 32), 1, X, backend="cpu"
            )[0].mean()
        }

    params = {"shape": (_MAP_SIDE, _MAP_SIDE), "max_iter": STEPS}
    return Job(
        f"{len(X):,} × 32, {_MAP_SIDE} × {_MAP_SIDE} nodes, {STEPS} epochs",
        partial(_ours, "SOM", params, X, lambda model: model.cluster_centers_),
        {"xpysom": partial(_xpysom, X), "fastersom": partial(_fastersom, X)},
        error,
        blas={"xpysom": "numpy"},
    )


def _wave_cluster(size: float) -> Job:
    """No library has it. The yardstick is our own K-means."""
    X = _rows(10_000_000, 2, size)
    kmeans = gpuclust.KMeans(K, init=X[:K], max_iter=10, tol=0, backend="cpu")
    return Job(
        f"{len(X):,} × 2",
        partial(_ours, "WaveCluster", {}, X, lambda model: model.n_clusters_),
        {f"our K-means, k={K}, 10 iterations": lambda: lambda: kmeans.fit(X).n_clusters_},
        lambda count: {"clusters": count},
    )


WORKLOADS = [
    *(
        Workload(f"mixture-{d}", partial(_mixture, n, d), repeated=False)
        for n, d in ((150_000, 3), (80_000, 12), (20_000, 50))
    ),
    Workload("fuzzy", _fuzzy),
    Workload("som", _som, repeated=False),
    Workload("wavecluster", _wave_cluster),
    Workload("mixture-scene", partial(scene, command="mixture", iterations=10), repeated=False),
]
