"""K-means with one covariance per cluster (Diday and Govaert's adaptive distances, 1977).

Each covariance is scaled to determinant 1. Under that constraint the cluster's own scatter gives the least
summed distance, so no step raises the objective. A cluster too flat or too small to have a covariance keeps
the one it had. Only the *free* columns take part: not one that is constant, or that follows from others.
"""

import math
from dataclasses import dataclass, field
from uuid import uuid4

import numpy as np
import scipy.linalg

from gpuclust.backend.arrays import Array
from gpuclust.cluster.centroids.lloyd import Step, rows_apart
from gpuclust.cluster.centroids.passes import Assignment
from gpuclust.cluster.centroids.seeding import starts
from gpuclust.data.source import Block, Source
from gpuclust.stats.means import means_by_label
from gpuclust.stats.moments import Moments, scatter_about
from gpuclust.stats.whitening import Whitening, whiten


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

    def __init__(self, source: Source, k: int, rng: np.random.Generator) -> None:
        self.source = source
        self._k = k
        self._rng = rng
        d = source.n_features
        covariance, factors = _pooled(source, source.backend.zeros((1, d), source.backend.xp.float64))
        if factors.ranks[0] < d:  # Beside a far group, such as fill values, the rest looks flat as a whole.
            cell_covariance, cell_factors = _pooled(source, starts(source, "k-means++", k, 1, rng)[0, ...])
            if cell_factors.ranks[0] > factors.ranks[0]:
                covariance = cell_covariance
                factors = cell_factors
        rank = int(factors.ranks[0])
        variances = np.diagonal(covariance)
        # QR with pivoting puts first the columns that follow least from the others.
        axes = factors.whiteners[0, :, :rank] * np.sqrt(variances)[:, None]
        _, pivots = scipy.linalg.qr(axes.T, mode="r", pivoting=True)
        self._free = np.sort(pivots[:rank])
        self._variance = float(variances.mean())
        self._round = np.diag(np.isin(np.arange(d), self._free) * 1.0)
        self._whitener = self._reshaped(covariance[None], np.zeros((1, d)), self._round[None])[0]

    def state(self, centers: Array, whitener: np.ndarray | None = None) -> Array:
        """Clusters at these centres, all of one shape: round, unless `whitener` says otherwise."""
        backend = self.source.backend
        shapes = backend.asarray(np.tile(self._round if whitener is None else whitener, (self._k, 1, 1)))
        return backend.xp.concat([centers[:, None, :], shapes], axis=1)

    def whitened_start(self, init: str) -> Array:
        """A start chosen under the covariance of all rows. It finds long, parallel clusters, which a
        Euclidean start cuts across.
        """
        backend = self.source.backend
        whitener = self._whitener
        origin = np.zeros(self.source.n_features)
        white = self.source.transformed(
            lambda block: block.backend.project(block.rows, *map(block.backend.asarray, (origin, whitener)))
        )
        found = backend.to_host(starts(white, init, self._k, 1, self._rng))[0]
        return self.state(backend.asarray(np.einsum("ki,ij->kj", found, _inverses(whitener))), whitener)

    def step(self, state: Array, last: Step | None) -> Step:
        """Assign each row to its nearest cluster, and give each cluster its rows' mean and shape."""
        source = self.source
        backend = source.backend
        shapes = Shapes(state[:, 0, :], state[:, 1:, :])
        old = backend.to_host(state)
        sizes, means = means_by_label(source, shapes.labels, state.shape[0])
        centers = np.where(sizes[:, None] > 0, means, old[:, 0])
        scatters = scatter_about(source, shapes.labels, centers)
        shaped = self._reshaped(scatters, sizes[:, None] * (2.0**-50 * centers) ** 2, old[:, 1:])
        new = np.concatenate([centers[:, None], shaped], axis=1)
        shift = self._shift(old, new)
        if len(empty := np.flatnonzero(sizes == 0)):
            rows = backend.to_host(rows_apart(source, shapes, len(empty)).rows)
            new[empty[: len(rows)], 0] = rows
            if len(rows):
                shift = math.inf
        return Step(shapes, sizes, backend.asarray(new), shift)

    def _reshaped(self, scatters: np.ndarray, noise: np.ndarray, old: np.ndarray) -> np.ndarray:
        """Whiteners of determinant 1. `noise` is what the means' rounding may add to the diagonals."""
        free = self._free
        new = old.copy()
        if not len(free):
            return new
        scatters = scatters[:, free[:, None], free]
        noise = noise[:, free]
        diagonals = np.diagonal(scatters, axis1=1, axis2=2)
        wide = np.asarray((diagonals > noise).all(axis=1))
        factors = whiten(scatters * wide[:, None, None], "The scatter of cluster {}")
        # In every direction, a cluster must be wider than rounding could make it.
        blur = factors.whiteners * np.sqrt(noise + 1e-12 * diagonals)[:, :, None]
        full = (factors.ranks == len(free)) & ((blur**2).sum(axis=(1, 2)) < 1)
        volumes = np.exp(factors.log_determinants[full] / (2 * len(free)))
        new[np.ix_(full, free, free)] = factors.whiteners[full] * volumes[:, None, None]
        return new

    def _shift(self, old: np.ndarray, new: np.ndarray) -> float:
        """The centres' squared moves, plus the shapes' relative change times the data's variance."""
        before, after = (state[:, 1:] @ state[:, 1:].transpose(0, 2, 1) for state in (old, new))
        change = ((after - before) ** 2).sum(axis=(1, 2)) / np.maximum((before**2).sum(axis=(1, 2)), 1e-300)
        return float(((new[:, 0] - old[:, 0]) ** 2).sum() + self._variance * change.sum())


def _pooled(source: Source, centers: Array) -> tuple[np.ndarray, Whitening]:
    """The covariance within these centres' cells, of the rows that have some weight, and its factors."""
    k = centers.shape[0]

    def cells(block: Block) -> Array:
        xp = block.backend.xp
        labels = Assignment(centers).labels(block)
        if block.weights is None:
            return labels
        return xp.where(block.weights > 0, labels, xp.full_like(labels, k))

    found = Moments.unweighted(source, cells, k + 1)[:k]
    covariance = np.average(found.covariances, 0, found.counts)
    noise = np.average(found.noise, 0, found.counts)
    return covariance, whiten(covariance[None], "The covariance of X", noise[None])


def _inverses(whiteners: np.ndarray) -> np.ndarray:
    """Each row is scaled to length 1 first, so that the features' units cost no digits."""
    lengths = np.linalg.norm(whiteners, axis=-1, keepdims=True)
    scales = np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 0)
    return np.linalg.pinv(whiteners * scales) * scales.mT


def covariances_of(whiteners: np.ndarray) -> np.ndarray:
    """The covariances of (k, d, d) whiteners, with zeros for the columns that are not free."""
    inverses = _inverses(whiteners)
    return np.einsum("kif,kig->kfg", inverses, inverses)
