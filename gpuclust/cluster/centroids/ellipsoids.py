"""K-means with one covariance per cluster (Diday and Govaert's adaptive distances, 1977).

Each covariance is scaled to determinant 1. Under that constraint the cluster's own scatter gives the least
summed distance, so no step raises the objective. A cluster too flat or too small to have a covariance keeps
the one it had. Directions in which the data as a whole does not vary take no part.
"""

import math
from dataclasses import dataclass, field
from uuid import uuid4

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.sums import Sums
from gpuclust.cluster.centroids.lloyd import Step, means_of, rows_apart
from gpuclust.cluster.centroids.passes import one_cluster
from gpuclust.cluster.centroids.seeding import starts
from gpuclust.data.source import Block, Source
from gpuclust.measures.covariances import moments, scatter_grid, unpack, whiten


@dataclass(frozen=True)
class Shapes:
    """A `Partition` by Mahalanobis distance. Whiteners W are (k, d, d), with W Wᵀ the inverse covariance."""

    centers: Array
    whiteners: Array
    run: str = field(default_factory=lambda: uuid4().hex)

    def labels(self, block: Block) -> Array:
        run, _, labels = block.memo.get("centroids", (None, None, None))
        if run != self.run:
            labels = block.keep(self.measure(block)[0])
            block.memo["centroids"] = self.run, None, labels
        return labels

    def measure(self, block: Block) -> tuple[Array, Array]:
        backend = block.backend
        offsets = backend.zeros(self.centers.shape[0], backend.xp.float64)
        return backend.nearest_mahalanobis(
            block.rows, backend.asarray(self.centers), backend.asarray(self.whiteners), offsets
        )


class Ellipsoids:
    """A `Model` whose state is (k, 1 + d, d): each cluster's mean, and under it its whitener."""

    def __init__(self, source: Source) -> None:
        self.source = source
        whole = moments(source, one_cluster, 1)
        factors = whiten(whole.covariances, "The covariance of X", whole.noise)
        self._mean, self._variance = whole.means[0], float(np.trace(whole.covariances[0])) / source.n_features
        self._rank = int(factors.ranks[0])
        volume = math.exp(factors.log_determinants[0] / source.n_features)
        self._whitener, self._covariance = (
            factors.whiteners[0] * math.sqrt(volume),
            whole.covariances[0] / volume,
        )

    def state(self, centers: Array, whitener: np.ndarray | None = None) -> Array:
        """Clusters at these centres, all of one shape: round, unless `whitener` says otherwise."""
        backend, (k, d) = self.source.backend, centers.shape
        shapes = backend.asarray(np.tile(np.eye(d) if whitener is None else whitener, (k, 1, 1)))
        return backend.xp.concat([centers[:, None, :], shapes], axis=1)

    def whitened_start(self, init: str, k: int, rng: np.random.Generator) -> Array:
        """A start chosen under the covariance of all rows. It finds long, parallel clusters, which a
        Euclidean start cuts across.
        """
        mean, whitener, backend = self._mean, self._whitener, self.source.backend
        white = self.source.transformed(
            lambda block: block.backend.project(
                block.rows, block.backend.asarray(mean), block.backend.asarray(whitener)
            )
        )
        found = backend.to_host(starts(white, init, k, 1, rng))[0]
        return self.state(backend.asarray(found @ whitener.T @ self._covariance + mean), whitener)

    def step(self, state: Array, last: Step | None) -> Step:
        source, backend, k = self.source, self.source.backend, state.shape[0]
        shapes, grid, square_grid = Shapes(state[:, 0, :], state[:, 1:, :]), source.grid, scatter_grid(source)

        def add_up(block: Block) -> Sums:
            return block.backend.sum_by_label(block.rows, shapes.labels(block), k, block.weights, grid)

        def scatter(block: Block) -> Sums:
            about = block.backend.asarray(means)
            return block.backend.scatter_by_label(
                block.rows, about, shapes.labels(block), block.weights, square_grid
            )

        totals = source.reduce(add_up).values(backend)
        means = means_of(backend, totals, shapes.centers)
        scatters = unpack(backend.to_host(source.reduce(scatter).values(backend)), source.n_features)
        sizes, old = backend.to_host(totals[:, -1]), backend.to_host(state)
        new = np.concatenate([backend.to_host(means)[:, None], self._reshaped(scatters, old[:, 1:])], axis=1)
        shift = self._shift(old, new)
        if len(empty := np.flatnonzero(sizes == 0)):
            rows = backend.to_host(rows_apart(source, shapes, len(empty)).rows)
            new[empty[: len(rows)], 0], shift = rows, math.inf if len(rows) else shift
        return Step(shapes, sizes, backend.asarray(new), shift)

    def _reshaped(self, scatters: np.ndarray, old: np.ndarray) -> np.ndarray:
        if not self._rank:
            return old
        basis = self._whitener[:, : self._rank]
        values, vectors = np.linalg.eigh(basis.T @ scatters @ basis)
        full = values[:, 0] > 1e-12 * values[:, -1]
        logs = np.log(values[full])
        new = old.copy()
        new[full] = 0
        new[full, :, : self._rank] = (
            basis @ vectors[full] * np.exp((logs.mean(axis=1, keepdims=True) - logs) / 2)[:, None]
        )
        return new

    def _shift(self, old: np.ndarray, new: np.ndarray) -> float:
        """The centres' squared moves, plus the shapes' relative change times the data's variance."""
        before, after = (state[:, 1:] @ state[:, 1:].transpose(0, 2, 1) for state in (old, new))
        change = ((after - before) ** 2).sum(axis=(1, 2)) / np.maximum((before**2).sum(axis=(1, 2)), 1e-300)
        return float(((new[:, 0] - old[:, 0]) ** 2).sum() + self._variance * change.sum())
