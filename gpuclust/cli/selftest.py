"""A backend's kernels against the portable forms, which define them. The results must have the same bits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gpuclust.backend.metrics import EUCLIDEAN
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import ONES, Grid

_K = 7


def _step(backend: Backend, X: Any, centers: Any) -> list[Any]:
    assigner = backend.assigner(X, None, Grid.covering(backend.extent(X).union(ONES)))
    assigner.step(centers + 1)  # So that the second step starts from bounds.
    return [assigner.step(centers).sums.values(backend), assigner.labels()]


_TESTS: dict[str, Callable[[Backend, Any, Any], list[Any]]] = {
    "Nearest centre": lambda backend, X, centers: [backend.nearest_center(X, centers)],
    "K-means step": _step,
    "Distances": lambda backend, X, centers: [backend.pairwise(X, X[:_K, :], EUCLIDEAN)],
}


def self_test(backend: Backend) -> dict[str, bool]:
    """Whether each test passes. The rows are float32 far from the origin, where shortcuts go wrong."""
    rows = (np.random.default_rng(0).normal(size=(1003, 5)) * 20 + 5e5).astype(np.float32)

    def results(on: Backend, test: Callable[[Backend, Any, Any], list[Any]]) -> list[np.ndarray]:
        return [
            on.to_host(each) for each in test(on, on.asarray(rows), on.asarray(rows[:_K].astype(np.float64)))
        ]

    return {
        name: all(map(np.array_equal, results(backend, test), results(Backend(), test)))
        for name, test in _TESTS.items()
    }
