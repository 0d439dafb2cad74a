"""Breathing k-means (Fritzke, 2020): leave a local minimum by adding centres and removing as many."""

from collections.abc import Callable

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.metrics import SQEUCLIDEAN
from gpuclust.backend.portable import Backend
from gpuclust.cluster.centroids.lloyd import Fit
from gpuclust.cluster.centroids.passes import costs_by_label
from gpuclust.data.source import Block, Source
from gpuclust.progress import task

_FIRST_BREATH = 5
_LEAST_GAIN = 1e-4


def breathe(source: Source, fit: Fit, run: Callable[[Array], Fit], rng: np.random.Generator) -> Fit:
    """The best fit found from this one. `run` takes centres to their local minimum.

    Breaths get one centre shallower each time that one fails to lower the SSE.
    """
    backend, best, costs = source.backend, fit, fit.costs(source)
    least, depth = costs.sum(), min(_FIRST_BREATH, len(costs), source.n_rows - len(costs))
    with task("Refining") as advance:
        while depth > 0 and least > 0:
            centers = backend.to_host(fit.partition.centers)
            worst = np.argsort(-costs, kind="stable")[:depth]
            nudges = (
                0.01 * np.sqrt(costs.sum() / fit.sizes.sum()) * rng.uniform(-0.5, 0.5, centers[worst].shape)
            )
            crowded = run(
                backend.asarray(np.concatenate([centers, centers[worst] + nudges]))
            ).partition.centers
            kept = _most_needed(backend, crowded, _utilities(source, crowded), depth)
            fit = run(backend.xp.take(crowded, backend.asarray(kept), axis=0))
            costs = fit.costs(source)
            depth -= not costs.sum() < least * (1 - _LEAST_GAIN)
            if costs.sum() < least:
                best, least = fit, costs.sum()
            advance()
    return best


def _utilities(source: Source, centers: Array) -> np.ndarray:
    """By how much the SSE would rise without each centre, if no other moved."""

    def loss(block: Block) -> tuple[Array, Array]:
        backend = block.backend
        two = backend.index(backend.asarray(centers), SQEUCLIDEAN).nearest(block.rows, 2)
        labels = backend.xp.astype(two.indices[:, 0], backend.xp.int32)
        return labels, two.distances[:, 1] - two.distances[:, 0]

    return costs_by_label(source, loss, centers.shape[0])


def _most_needed(backend: Backend, centers: Array, utilities: np.ndarray, surplus: int) -> np.ndarray:
    """All but `surplus` centres. Of two close ones each seems idle, so one that goes spares the other."""
    own = backend.arange(len(utilities))
    neighbors = backend.to_host(backend.index(centers, SQEUCLIDEAN).nearest(centers, 1, (own, own)).indices)[
        :, 0
    ]
    removed: list[int] = []
    protected: set[int] = set()
    for center in np.argsort(utilities, kind="stable"):
        if len(removed) < surplus and center not in protected:
            removed.append(center)
            if len(protected) + surplus < len(utilities):
                protected.add(neighbors[center])
    return np.delete(np.arange(len(utilities)), removed)
