"""Starts for K-means and ISODATA. Which start is used depends on the data's size, never on where it lives."""

import math
from dataclasses import dataclass, field
from typing import Any
from uuid import uuid4

import numpy as np

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.portable.centroids import MAX_TRIALS
from gpuclust.backend.sums import Sums
from gpuclust.cluster.centroids.lloyd import Means, lloyd, means_of
from gpuclust.cluster.centroids.passes import furthest_rows, one_cluster, pick_rows
from gpuclust.data.checks import check_choice
from gpuclust.data.inputs import in_memory
from gpuclust.data.source import ArraySource, Block, Source
from gpuclust.progress import task

STARTS = ("k-means++", "random", "maxmin")
#: With more rows than this, and than 20 for each cluster, k-means++ runs on a summary of them.
PLUS_PLUS_ROWS = 20_000
_ROUNDS = 5


def given_centers(init: Any, source: Source, names: np.ndarray | None = None) -> np.ndarray | None:
    """The centres in an `init` parameter, checked; None if it names a start. X's columns have `names`."""
    if isinstance(init, str) or (not hasattr(init, "__len__") and not hasattr(init, "__dlpack__")):
        check_choice("init, if not an array of centres,", init, STARTS)
        return None
    titles = list(getattr(init, "columns", []))
    if names is not None and any(isinstance(title, str) for title in titles) and titles != list(names):
        raise ValueError(f"init has the columns {titles}, but X has {list(names)}.")
    if np.ma.isMaskedArray(init) and np.ma.is_masked(init):
        raise ValueError("init has masked cells; each centre needs every feature.")
    if (table := to_numpy(init)).ndim != 2:
        raise ValueError(f"init must be a 2D array with a row for each centre, not of shape {table.shape}.")
    centers = in_memory(table, "portable", name="init").rows.astype(np.float64)
    if centers.shape[1] != source.n_features:
        raise ValueError(f"init has {centers.shape[1]} features, but X has {source.n_features}.")
    return centers


def starts(source: Source, init: str, k: int, count: int, rng: np.random.Generator) -> Array:
    """`count` starts of k centres, as (count, k, d)."""
    xp = source.backend.xp
    if init == "random":
        return _random_rows(source, k, count, rng)
    if init == "maxmin":
        return xp.stack([_max_min(source, k, rng) for _ in range(count)])
    if source.n_rows <= max(PLUS_PLUS_ROWS, 20 * k):
        return _plus_plus(in_memory(source, source.backend), k, count, rng)
    summary = _summarize(source, k, rng)
    found = _plus_plus(summary, k, count, rng)
    return xp.stack([lloyd(Means(summary), start, 10, 0.0).partition.centers for start in xp.unstack(found)])


def _random_rows(source: Source, k: int, count: int, rng: np.random.Generator) -> Array:
    """Different rows, with chances that follow their weights."""
    xp = source.backend.xp
    if source.weight_extent is None:
        rows = np.concatenate([rng.choice(source.n_rows, k, replace=False) for _ in range(count)])
        return xp.reshape(xp.astype(source.take(rows), xp.float64), (count, k, source.n_features))
    draws = [_draw(source, None, k, rng) for _ in range(count)]
    return xp.stack([xp.take(rows, source.backend.arange(k) % rows.shape[0], axis=0) for rows in draws])


def _plus_plus(source: ArraySource, k: int, count: int, rng: np.random.Generator) -> Array:
    """Greedy k-means++, for a batch of restarts at a time."""
    backend, xp, n = source.backend, source.backend.xp, source.n_rows
    weights = np.ones(n) if source.block.weights is None else backend.to_host(source.block.weights)
    weights = backend.asarray(weights / weights.max())
    uniforms = rng.random((count, k, min(2 + int(math.log(k)), MAX_TRIALS)))
    chosen = []
    with task("k-means++", count) as advance:
        for batch in backend.pieces(count, n * MAX_TRIALS):
            chosen.append(
                backend.to_host(backend.plus_plus(source.rows, weights, backend.asarray(uniforms[batch])))
            )
            advance(batch.stop - batch.start)
    rows = source.take(np.concatenate(chosen).ravel())
    return xp.reshape(xp.astype(rows, xp.float64), (count, k, source.n_features))


@dataclass(frozen=True)
class _Cover:
    """A set of centres that only grows, so that a block need only look at the new ones."""

    centers: Array
    run: str = field(default_factory=lambda: uuid4().hex)

    def measure(self, block: Block) -> tuple[Array, Array]:
        backend, xp, k = block.backend, block.backend.xp, self.centers.shape[0]
        run, seen, state = block.memo.pop("centroids", (None, 0, None))
        if run != self.run or seen > k:
            seen, state = 0, None
        if seen < k:
            new = backend.asarray(self.centers[seen:, :])
            labels = backend.nearest_center(block.rows, new) if k - seen > 1 else one_cluster(block)
            errors = backend.squared_errors(block.rows, new, labels)
            if state is None:
                state = block.keep(labels), block.keep(errors)
            else:  # In place, and by arithmetic, which is faster than a choice that cannot be predicted.
                labels += seen - state[0]
                state[0][...] += labels * xp.astype(errors < state[1], xp.int32)
                state[1][...] = xp.minimum(errors, state[1])
        block.memo["centroids"] = self.run, k, state
        return state

    def plus(self, source: Source, rows: Array) -> "_Cover":
        return _Cover(source.backend.xp.concat([self.centers, rows]), self.run)


def _draw(source: Source, cover: _Cover | None, most: int, rng: np.random.Generator) -> Array:
    """Up to `most` rows, with chances that follow weight × squared distance to the cover."""
    seed = int(rng.integers(2**63))

    def choose(block: Block) -> tuple[Array, Array, Array]:
        labels, stakes = cover.measure(block) if cover else (one_cluster(block), block.weights)
        if cover and block.weights is not None:
            stakes = stakes * block.weights
        return *block.backend.lottery(stakes, block.start, seed, most), labels

    return pick_rows(source, choose, most).rows


def _max_min(source: Source, k: int, rng: np.random.Generator) -> Array:
    """A random row, and then each time the row furthest from the centres so far (Gonzalez, 1985)."""
    cover = _Cover(_random_rows(source, 1, 1, rng)[0, ...])
    with task("max-min", k - 1) as advance:
        for _ in range(k - 1):
            rows = furthest_rows(source, cover.measure, 1).rows
            cover = cover.plus(source, rows if rows.shape[0] else cover.centers[:1, :])
            advance()
    return cover.centers


def _summarize(source: Source, k: int, rng: np.random.Generator) -> ArraySource:
    """k-means|| (Bahmani and others, 2012): draw a few rows, and keep the mean and weight of each one's cell.

    Every row is measured in every round, and a far one is all but sure to be drawn, however small its group.
    """
    cover = _Cover(_random_rows(source, 1, 1, rng)[0, ...])
    with task("k-means||", _ROUNDS + 1) as advance:
        for _ in range(_ROUNDS):
            cover = cover.plus(source, _draw(source, cover, max(k, 32), rng))
            advance()
        size, grid = cover.centers.shape[0], source.grid

        def add_up(block: Block) -> Sums:
            return block.backend.sum_by_label(block.rows, cover.measure(block)[0], size, block.weights, grid)

        totals = source.reduce(add_up).values(source.backend)
    means = means_of(source.backend, totals, cover.centers)
    return ArraySource(Block(source.backend, means, source.backend.asarray(totals[:, -1])))
