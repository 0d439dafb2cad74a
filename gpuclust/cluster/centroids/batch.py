"""Many K-means problems of one shape, side by side, so that they share each launch of a card."""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuclust.backend import jobs
from gpuclust.backend.arrays import Array, to_numpy, with_dlpack
from gpuclust.backend.dispatch import for_job, get_backend
from gpuclust.backend.portable import Backend
from gpuclust.backend.portable.centroids import MAX_TRIALS
from gpuclust.cluster.centroids.lloyd import Means, Step, lloyd, move_centers
from gpuclust.cluster.centroids.passes import Assignment
from gpuclust.data.checks import check_count, check_enough_rows, check_not_vanishing, generator, refuse_sparse
from gpuclust.data.inputs import in_memory
from gpuclust.data.pieces import on_host
from gpuclust.data.source import ArraySource
from gpuclust.measures.effort import require_euclidean_time
from gpuclust.progress import showing, task
from gpuclust_cpu import threads

#: k-means++ takes a float64 pass for each centre, so it runs on a sample: so many rows, or so many a centre.
_START_ROWS, _START_ROWS_A_CENTER = 1024, 4
#: Past so many rows × centres in a problem, the CPU's bounds save more than a step's calls cost.
_FEW_PAIRS = 20_000
#: About how many terms of Lloyd's iteration take the time of one plain operation.
_PRUNED = 30


def kmeans_batch(
    X: Any,
    n_clusters: int,
    *,
    init: Any = None,
    max_iter: int = 25,
    random_state: Any = None,
    backend: str | Backend = "auto",
    verbose: bool = False,
) -> tuple[Any, Any]:
    """K-means on each of many tables of one shape, such as the subspaces of product quantisation.

    From the same centres, each gets the result of `KMeans` with `tol=0`.

    Parameters
    ----------
    X : array of shape (problems, rows, features)
    n_clusters : int
    init : array of shape (problems, n_clusters, features), optional
        By default greedy k-means++, on a sample of 1,024 rows or of 4 for each centre.
    max_iter : int, default=25
    random_state : int, Generator or None
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Returns
    -------
    centers : float64 array of shape (problems, n_clusters, features)
        Where a table has too few distinct rows, some are no row's nearest.
    labels : int32 array of shape (problems, rows)

    Examples
    --------
    >>> from gpuclust import kmeans_batch
    >>> X = [[[0], [1], [9]], [[5], [20], [22]]]
    >>> centers, labels = kmeans_batch(X, 2, init=[[[0], [9]], [[0], [30]]])
    >>> centers[..., 0].tolist(), labels.tolist()
    ([[0.5, 9.0], [5.0, 21.0]], [[0, 0, 1], [0, 1, 1]])
    """
    k, max_iter = check_count("n_clusters", n_clusters), check_count("max_iter", max_iter)
    job = partial(jobs.nearest_centers, k=k, passes=max_iter)
    source, (count, n, d) = _stacked(X, for_job(backend, job), "X")
    check_not_vanishing(source.extent)
    check_enough_rows(n, k)
    what = f"K-means with {k:,} clusters on {count:,} × {n:,} rows"
    require_euclidean_time(source.backend, count * n * k / 4, d, what, "Fit a sample of the rows.")
    if init is None:
        start = _starts(source, count, k, generator(random_state))
    else:
        given, shape = _stacked(to_numpy(init), "cpu", "init")
        if shape != (count, k, d):
            raise ValueError(f"init must have the shape {(count, k, d)}, not {shape}.")
        start = given.rows.astype(np.float64)
    backend, xp = source.backend, source.backend.xp
    if on_host(backend) and n * k > _FEW_PAIRS:
        return _in_turn(source, start.reshape(count, k, d), max_iter, verbose)
    model = _Batch(source, count)
    with showing(verbose):
        centers = lloyd(model, backend.asarray(start), max_iter, 0.0).partition.centers
    labels = xp.reshape(model.labels % k, (count, n))
    return source.export(xp.reshape(centers, (count, k, d))), source.export(labels)


def _stacked(X: Any, backend: str | Backend, name: str) -> tuple[ArraySource, tuple[int, int, int]]:
    """The tables one under another, and their shape."""
    refuse_sparse(X, name)
    X = with_dlpack(X)
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has masked cells, but its tables must have equally many whole rows.")
    X = X if hasattr(X, "reshape") else to_numpy(X)
    if len(X.shape) != 3 or 0 in X.shape:
        raise ValueError(f"{name} must have the shape (problems, rows, features), not {tuple(X.shape)}.")
    count, n, d = X.shape
    source = in_memory(X.reshape(count * n, d), backend, name=f"{name}, stacked to {count * n:,} rows,")
    return source, (count, n, d)


def _starts(source: ArraySource, count: int, k: int, rng: np.random.Generator) -> np.ndarray:
    """They are drawn on the host, where a problem is a thread's work and needs no launch."""
    n, host = source.n_rows // count, get_backend("cpu")
    size = min(n, max(_START_ROWS, _START_ROWS_A_CENTER * k))
    rows = np.arange(count)[:, None] * n + np.sort(rng.choice(n, size, replace=False))
    samples = source.backend.to_host(source.take(rows.ravel())).reshape(count, size, -1)
    uniforms = rng.random((count, 1, k, min(2 + int(math.log(k)), MAX_TRIALS)))
    starts, weights = np.empty((count, k, source.n_features)), np.ones(size)

    def draw(_worker: int, first: int, last: int) -> None:
        for problem in range(first, last):
            chosen = host.plus_plus(samples[problem], weights, uniforms[problem])[0]
            starts[problem] = samples[problem, chosen]

    threads.run(draw, count, threads.grain_for(count, 8 * k * samples[0].size))
    return starts.reshape(count * k, -1)


def _one_table(source: ArraySource, count: int, problem: int) -> ArraySource:
    n = source.n_rows // count
    rows = source.rows[problem * n : (problem + 1) * n, :]
    return ArraySource(replace(source.block, rows=rows, memo={}), source.extent)


def _in_turn(
    source: ArraySource, starts: np.ndarray, max_iter: int, verbose: bool
) -> tuple[np.ndarray, np.ndarray]:
    """On the host each problem runs to its end, so that its rows and bounds stay in one core's cache."""
    count = len(starts)
    centers, labels = np.empty(starts.shape), np.empty((count, source.n_rows // count), np.int32)

    def solve(problem: int) -> None:
        table = _one_table(source, count, problem)
        found = lloyd(Means(table), starts[problem], max_iter, 0.0).partition
        centers[problem], labels[problem] = found.centers, found.labels(table.block)
        advance()

    with showing(verbose), task("Problems", count) as advance:
        threads.each_alone(solve, count, labels.shape[1] * starts[0].size * max_iter / _PRUNED)
    return centers, labels


class _Batch:
    """A `Model` whose state is the centres of all problems, one under another."""

    def __init__(self, source: ArraySource, count: int) -> None:
        self.source, self._count = source, count
        self._tables = source.backend.xp.reshape(source.rows, (count, -1, source.n_features))
        #: The problems that have a centre too many for their distinct rows.
        self._exhausted: set[int] = set()

    def step(self, state: Array, last: Step | None) -> Step:
        backend, k = self.source.backend, state.shape[0] // self._count
        #: Of the last step, counted through the centres of all problems.
        self.labels = backend.nearest_in_batch(self._tables, backend.xp.reshape(state, (self._count, k, -1)))
        sums = backend.sum_by_label(self.source.rows, self.labels, state.shape[0], None, self.source.grid)
        means, report = move_centers(self.source, sums, state)
        sizes, moves = backend.to_host(report)
        shift = float(moves.sum())
        for problem in set((np.flatnonzero(sizes == 0) // k).tolist()) - self._exhausted:
            own = slice(problem * k, (problem + 1) * k)
            alone = Means(_one_table(self.source, self._count, problem)).step(state[own, :], None)
            means[own, :] = alone.next
            shift += alone.shift
            if alone.shift == 0:
                self._exhausted.add(problem)
        return Step(Assignment(state), sizes, means, shift)
