"""Draws of rows that are far from the centres so far, and a summary of all rows by such draws."""

from dataclasses import dataclass, field
from functools import partial
from uuid import uuid4

import numpy as np

from gpuclust.backend.arrays import Array
from gpuclust.backend.sums import Grid, Sums
from gpuclust.cluster.centroids.passes import pick_rows
from gpuclust.data.source import Block, Source
from gpuclust.progress import task
from gpuclust.stats.means import one_cluster

#: Exact sums take 24 bytes or more for each cell and feature. Past this, and past a byte for each value of
#: the rows, they are taken a few features at a time.
_SUM_BYTES = 1 << 23


@dataclass(frozen=True)
class Cover:
    """A set of centres that only grows, so that a block need only look at the new ones."""

    #: Rows of the source, on the host. They are float32 unless that would round them.
    centers: np.ndarray
    run: str = field(default_factory=lambda: uuid4().hex)

    @classmethod
    def of(cls, source: Source, first: Array) -> "Cover":
        precise = source.take(np.zeros(1, np.int64)).dtype == source.backend.xp.float64
        return cls(source.backend.to_host(first).astype(np.float64 if precise else np.float32))

    def measure(self, block: Block) -> tuple[Array, Array]:
        """Each row's nearest centre and its squared distance. The memo has them for the first `seen`."""
        backend = block.backend
        k = self.centers.shape[0]
        run, seen, nearest = block.memo.pop("centroids", (None, 0, None))
        if run != self.run or seen > k:
            seen = 0
            nearest = None
        if seen < k:
            new = backend.asarray(self.centers[seen:].astype(np.float64, copy=False))
            labels = backend.nearest_center(block.rows, new) if k - seen > 1 else one_cluster(block)
            errors = backend.squared_errors(block.rows, new, labels)
            if nearest is None:
                nearest = block.keep(labels), block.keep(errors)
            else:
                backend.keep_nearer(nearest, labels, errors, seen)
        block.memo["centroids"] = self.run, k, nearest
        return nearest

    def plus(self, source: Source, rows: Array) -> "Cover":
        new = _distinct(source.backend.to_host(rows))
        return Cover(np.concatenate([self.centers, new], dtype=self.centers.dtype), self.run)


def _distinct(rows: np.ndarray) -> np.ndarray:
    """The first of equal rows. The others would get no cell, but tie with it for every row of its cell."""
    if len(np.unique(rows.sum(axis=1))) == len(rows):  # The usual case, with no copies.
        return rows
    as_bytes = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}")
    return rows[np.sort(np.unique(as_bytes, return_index=True)[1])]


def draw(source: Source, cover: Cover | None, most: int, rng: np.random.Generator) -> Array:
    """Up to `most` rows, with chances that follow weight × squared distance to the cover."""
    seed = int(rng.integers(2**63))

    def choose(block: Block) -> tuple[Array, Array, Array]:
        if cover is None:
            labels = one_cluster(block)
            chances = block.weights
        else:
            labels, errors = cover.measure(block)
            chances = errors if block.weights is None else errors * block.weights
        indices, keys = block.backend.lottery(chances, block.start, seed, most)
        return indices, keys, labels

    return pick_rows(source, choose, most).rows


def summarize(
    source: Source, first: Array, rounds: int, per_round: int, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """k-means|| (Bahmani and others, 2012): draw rows in rounds, and give each one's cell's mean and weight.

    Every row is measured in every round, and a far one is all but sure to be drawn, however small its group.
    The means are on the host, and as precise as the rows: float64 or float32.
    """
    cover = Cover.of(source, first)
    with task("k-means||", rounds + 1) as advance:
        for _ in range(rounds):
            cover = cover.plus(source, draw(source, cover, per_round, rng))
            advance()
        return _cell_means(source, cover)


def _cell_means(source: Source, cover: Cover) -> tuple[np.ndarray, np.ndarray]:
    """The mean and weight of the rows nearest to each centre, for as many features at a time as fit."""
    backend = source.backend
    means = cover.centers.copy()
    room = max(_SUM_BYTES, source.n_rows * source.n_features)
    feature_bytes = 8 * source.grid.places * len(means)
    width = max(room // feature_bytes, 16)
    for start in range(0, source.n_features, width):
        columns = slice(start, min(start + width, source.n_features))
        sums = source.reduce(partial(_sum_cells, cover, columns, source.grid))
        centers = backend.asarray(means[:, columns].astype(np.float64))
        found, report = backend.move_centers(sums, centers)
        means[:, columns] = backend.to_host(found)
    return means, backend.to_host(report)[0]


def _sum_cells(cover: Cover, columns: slice, grid: Grid, block: Block) -> Sums:
    rows = block.backend.asarray(block.rows[:, columns])
    labels, _ = cover.measure(block)
    return block.backend.sum_by_label(rows, labels, len(cover.centers), block.weights, grid)
