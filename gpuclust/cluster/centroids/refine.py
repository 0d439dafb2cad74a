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
    best = fit
    costs = fit.costs(source)
    least = costs.sum()
    depth = min(_FIRST_BREATH, len(costs), source.n_rows - len(costs))
    with task("Refining") as advance:
        while depth > 0 and least > 0:
            crowded = run(_breathe_in(source.backend, fit, costs, depth, rng))
            fit = run(_breathe_out(source, crowded.partition.centers, depth))
            costs = fit.costs(source)
            sse = costs.sum()
            if not sse < least * (1 - _LEAST_GAIN):
                depth -= 1
            if sse < least:
                best = fit
                least = sse
            advance()
    return best


def _breathe_in(backend: Backend, fit: Fit, costs: np.ndarray, count: int, rng: np.random.Generator) -> Array:
    """The centres, and a new one close beside each of the `count` that have the largest SSE."""
    centers = backend.to_host(fit.partition.centers)
    worst = centers[np.argsort(-costs, kind="stable")[:count]]
    usual_error = np.sqrt(costs.sum() / fit.sizes.sum())
    nudges = 0.01 * usual_error * rng.uniform(-0.5, 0.5, worst.shape)
    return backend.asarray(np.concatenate([centers, worst + nudges]))


def _breathe_out(source: Source, centers: Array, count: int) -> Array:
    """The centres without the `count` of least use."""
    backend = source.backend
    kept = _most_needed(backend, centers, _utilities(source, centers), count)
    return backend.xp.take(centers, backend.asarray(kept), axis=0)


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
    nearest_other = backend.index(centers, SQEUCLIDEAN).nearest(centers, 1, (own, own))
    neighbors = backend.to_host(nearest_other.indices)[:, 0]
    removed: list[int] = []
    protected: set[int] = set()
    for center in np.argsort(utilities, kind="stable"):
        if len(removed) < surplus and center not in protected:
            removed.append(center)
            if len(protected) + surplus < len(utilities):
                protected.add(neighbors[center])
    return np.delete(np.arange(len(utilities)), removed)
