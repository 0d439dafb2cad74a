"""Starts for K-means and ISODATA. Which start is used depends on the data's size, never on where it lives."""

import math
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.portable.centroids import MAX_TRIALS
from gpuclust.cluster.centroids.cover import Cover, draw, summarize
from gpuclust.cluster.centroids.lloyd import Means, lloyd
from gpuclust.cluster.centroids.merging import merge_cells
from gpuclust.cluster.centroids.passes import Assignment, furthest_rows
from gpuclust.data.checks import check_choice
from gpuclust.data.inputs import gathered, in_memory
from gpuclust.data.sampling import even_sample, on_host, total_weight
from gpuclust.data.source import ArraySource, Block, Source
from gpuclust.data.sparse import SparseSource
from gpuclust.progress import task

STARTS = ("k-means++", "random", "maxmin")
#: With more rows than this, k-means++ runs on a summary of them.
PLUS_PLUS_ROWS = 20_000
#: k-means++ takes a float64 pass for each centre. Past this many, merging a summary is quicker and gives a
#: lower SSE, unless the rows are so few that its dozen rounds of calls cost more than those passes.
_MANY_CENTERS = 32
_FEW_ROWS = 1000
#: With more rows than this, the start is drawn from a sketch of them: one pass, where k-means|| takes six.
SKETCHED_ROWS = 1 << 22
#: The most rows and values of its sample, and the fewest rows for each centre.
_SKETCH_ROWS, _SKETCH_VALUES, _SKETCH_ROWS_A_CENTER = 1 << 18, 1 << 22, 500
#: The furthest rows that it looks at. Of 100 million rows, a group that the sample misses has under 2,000.
_SKETCH_FAR_ROWS = 4096
#: Each trial of k-means++ has a float64 distance for each row, and two temporaries.
_TRIAL_BYTES = 24
_FOLDED_FEATURES = 128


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


def starts(
    source: Source, init: str, k: int, count: int, rng: np.random.Generator, more_rows: bool = False
) -> Array:
    """`count` starts of k centres, as (count, k, d).

    `more_rows` says that these are only the first. Merging a few rows a centre leaves tiny clusters that fit
    them well, and that later rows never join. So k-means++ itself is then used, up to its limit.
    """
    backend = source.backend
    if init == "random":
        return _random_rows(source, k, count, rng)
    if init == "maxmin":
        return backend.xp.stack([_max_min(source, k, rng) for _ in range(count)])
    if isinstance(source, SparseSource):  # A summary would be dense.
        return _plus_plus(source, k, count, rng)
    size = min(_SKETCH_ROWS, _SKETCH_VALUES // source.n_features)
    if source.n_rows > SKETCHED_ROWS and size >= _SKETCH_ROWS_A_CENTER * k:
        return backend.asarray(starts(_sketch(source, size, k, rng), init, k, count, rng))
    if k > _MANY_CENTERS and source.n_rows > (PLUS_PLUS_ROWS if more_rows else _FEW_ROWS):
        return backend.asarray(np.stack([_merged(source, k, rng) for _ in range(count)]))
    if source.n_rows > PLUS_PLUS_ROWS:
        return _plus_plus_on_summary(source, k, count, rng)
    whole = gathered(source, row_bytes=_TRIAL_BYTES * MAX_TRIALS)
    is_costly = k > _MANY_CENTERS and whole.n_rows > _FEW_ROWS and whole.n_features > 2 * _FOLDED_FEATURES
    return _plus_plus(whole, k, count, rng, judged_by=_folded(whole, rng) if is_costly else None)


def _folded(source: ArraySource, rng: np.random.Generator) -> Array:
    """The rows in a few features, each a sum of theirs with random signs (Weinberger and others, 2009).

    That changes a distance by about 6%, which matters little to a start that is drawn by chance.
    """
    rows = source.backend.to_host(source.rows)
    signs = rng.choice([-1.0, 1.0], source.n_features)
    folded = np.zeros((source.n_rows, _FOLDED_FEATURES))
    for first in range(0, source.n_features, _FOLDED_FEATURES):
        features = slice(first, first + _FOLDED_FEATURES)
        part = rows[:, features].astype(np.float64)
        part *= signs[features]
        folded[:, : part.shape[1]] += part
    return source.backend.asarray(folded)


def _sketch(source: Source, size: int, k: int, rng: np.random.Generator) -> ArraySource:
    """An even sample, and the rows that lie further from its centres than any of its own; with weights.

    So a small, far group is there although the sample has missed it.
    """
    rows = even_sample(source, size)
    sample = on_host(rows)
    rough = Assignment(starts(sample, "k-means++", min(k, 16), 1, rng)[0])
    far = furthest_rows(source, rough.measure, min(_SKETCH_FAR_ROWS, size))
    distances, far_rows, far_weights, _ = map(source.backend.to_host, far)
    missed = distances > rough.measure(sample.block)[1].max()
    weights = np.full(len(rows), total_weight(source)[0] / len(rows))
    return on_host(np.vstack([rows, far_rows[missed]]), np.append(weights, far_weights[missed]))


def _plus_plus_on_summary(source: Source, k: int, count: int, rng: np.random.Generator) -> Array:
    """Run k-means++, and then a few of Lloyd's steps, on the weighted means of a summary of the rows."""
    backend = source.backend
    means, weights = summarize(source, _random_row(source, rng), rounds=5, per_round=_MANY_CENTERS, rng=rng)
    summary = ArraySource(Block(backend, backend.asarray(means), backend.asarray(weights)))
    seeds = backend.xp.unstack(_plus_plus(summary, k, count, rng))
    fits = [lloyd(Means(summary), start, max_iter=10, tolerance=0.0) for start in seeds]
    return backend.xp.stack([fit.partition.centers for fit in fits])


def _merged(source: Source, k: int, rng: np.random.Generator) -> np.ndarray:
    """Summarise the rows in four cells for each centre, and merge those down to k.

    With three, the SSE of uniform rows would be a little above what k-means++ gives. But three are enough
    where a centre has under 15 rows, since k-means++ does worse there.
    """
    per_round = min(max(source.n_rows // 20, math.ceil(0.75 * k)), k)
    means, weights = summarize(source, _random_row(source, rng), rounds=4, per_round=per_round, rng=rng)
    filled = weights > 0
    centers = merge_cells(source.backend, means[filled], weights[filled], k, rng).astype(np.float64)
    return centers[np.arange(k) % len(centers)]  # With too few distinct rows, some centres stay empty.


def _random_row(source: Source, rng: np.random.Generator) -> Array:
    return _random_rows(source, 1, 1, rng)[0, ...]


def _random_rows(source: Source, k: int, count: int, rng: np.random.Generator) -> Array:
    """Different rows, with chances that follow their weights."""
    xp = source.backend.xp
    if source.weight_extent is None:
        rows = np.concatenate([rng.choice(source.n_rows, k, replace=False) for _ in range(count)])
        return xp.reshape(xp.astype(source.take(rows), xp.float64), (count, k, source.n_features))
    found = []
    for _ in range(count):
        rows = draw(source, None, k, rng)
        in_turn = np.arange(k) % rows.shape[0]  # Fewer than k rows may have any weight.
        found.append(xp.take(rows, source.backend.asarray(in_turn), axis=0))
    return xp.stack(found)


def trials_for(k: int) -> int:
    """The rows that greedy k-means++ tries for each centre: as many as scikit-learn, up to the limit."""
    return min(2 + int(math.log(k)), MAX_TRIALS)


def _plus_plus(
    source: ArraySource, k: int, count: int, rng: np.random.Generator, judged_by: Array | None = None
) -> Array:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007), for a batch of restarts at a time.

    Each centre is the best of a few trials: rows drawn with chances that follow weight × squared distance to
    the centres so far. The random numbers are all drawn first, so the size of a batch does not matter.
    The distances are those of the rows `judged_by`, if given.
    """
    backend = source.backend
    n = source.n_rows
    rows = source.rows if judged_by is None else judged_by
    weights = np.ones(n) if source.block.weights is None else backend.to_host(source.block.weights)
    weights = backend.asarray(weights / weights.max())
    n_trials = trials_for(k)
    uniforms = rng.random((count, k, n_trials))
    chosen = np.empty((count, k), np.int64)
    with task("k-means++", count) as advance:
        for batch in backend.pieces(count, n * MAX_TRIALS):
            found = source.block.backend.plus_plus(rows, weights, backend.asarray(uniforms[batch]))
            chosen[batch] = backend.to_host(found)
            advance(batch.stop - batch.start)
    centers = backend.to_host(source.take(chosen.ravel())).astype(np.float64)
    return backend.asarray(centers.reshape(count, k, source.n_features))


def _max_min(source: Source, k: int, rng: np.random.Generator) -> Array:
    """A random row, and then each time the row furthest from the centres so far (Gonzalez, 1985)."""
    cover = Cover.of(source, _random_row(source, rng))
    with task("max-min", k - 1) as advance:
        for _ in range(k - 1):
            rows = furthest_rows(source, cover.measure, 1).rows
            if not rows.shape[0]:  # Every row is on a centre. A repeat stays empty.
                rows = cover.centers[:1, :]
            cover = cover.plus(source, rows)
            advance()
    return source.backend.asarray(cover.centers.astype(np.float64))
