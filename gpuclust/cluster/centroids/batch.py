"""Many K-means problems of one shape, side by side, so that they share each launch of a card."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuclust.backend import jobs
from gpuclust.backend.arrays import Array, to_numpy, with_dlpack
from gpuclust.backend.dispatch import for_job, get_backend
from gpuclust.backend.jobs import Rows
from gpuclust.backend.portable import Backend
from gpuclust.cluster.centroids.lloyd import Means, Step, lloyd, move_centers
from gpuclust.cluster.centroids.passes import Assignment
from gpuclust.cluster.centroids.seeding import trials_for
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
    X = _tables(X, "X")
    count, n, d = X.shape
    check_enough_rows(n, k)
    job = partial(jobs.nearest_centers, k=k, passes=max_iter)
    chosen = get_backend(for_job(backend, job), X, Rows.of(X)._replace(n=count * n, d=d))
    what = f"K-means with {k:,} clusters on {count:,} × {n:,} rows"
    require_euclidean_time(chosen, count * n * k / 4, d, what, "Fit a sample of the rows.")
    starts = (
        _DrawnStarts(count, n, k, generator(random_state)) if init is None else _given(init, (count, k, d))
    )
    with showing(verbose):
        if on_host(chosen) and isinstance(X, np.ndarray) and n * k > _FEW_PAIRS:
            return _in_turn(X, k, starts, max_iter, chosen)
        return _side_by_side(_stacked(X, chosen, "X"), count, k, starts, max_iter)


def _tables(X: Any, name: str) -> Any:
    refuse_sparse(X, name)
    X = with_dlpack(X)
    if np.ma.is_masked(X):
        raise ValueError(f"{name} has masked cells, but its tables must have equally many whole rows.")
    X = X if hasattr(X, "reshape") else to_numpy(X)
    if len(X.shape) != 3 or 0 in X.shape:
        raise ValueError(f"{name} must have the shape (problems, rows, features), not {tuple(X.shape)}.")
    return X


def _stacked(X: Any, backend: str | Backend, name: str) -> ArraySource:
    """The tables one under another."""
    count, n, d = X.shape
    return in_memory(X.reshape(count * n, d), backend, name=f"{name}, stacked to {count * n:,} rows,")


def _given(init: Any, shape: tuple[int, int, int]) -> np.ndarray:
    centers = _tables(to_numpy(init), "init")
    if centers.shape != shape:
        raise ValueError(f"init must have the shape {shape}, not {centers.shape}.")
    return _stacked(centers, "cpu", "init").rows.astype(np.float64).reshape(shape)


class _DrawnStarts:
    """They are drawn on the host, where a problem is a thread's work and needs no launch."""

    def __init__(self, count: int, n: int, k: int, rng: np.random.Generator) -> None:
        size = min(n, max(_START_ROWS, _START_ROWS_A_CENTER * k))
        #: The rows of each table that are its sample.
        self.rows = np.sort(rng.choice(n, size, replace=False))
        self._uniforms = rng.random((count, 1, k, trials_for(k)))

    def of(self, problem: int, sample: np.ndarray) -> np.ndarray:
        chosen = get_backend("cpu").plus_plus(sample, np.ones(len(sample)), self._uniforms[problem])[0]
        return sample[chosen].astype(np.float64)

    def of_all(self, source: ArraySource) -> np.ndarray:
        count, _, k, _ = self._uniforms.shape
        rows = np.arange(count)[:, None] * (source.n_rows // count) + self.rows
        samples = source.backend.to_host(source.take(rows.ravel())).reshape(*rows.shape, -1)
        starts = np.empty((count, k, source.n_features))

        def draw(_worker: int, first: int, last: int) -> None:
            for problem in range(first, last):
                starts[problem] = self.of(problem, samples[problem])

        threads.run(draw, count, threads.grain_for(count, 8 * k * samples[0].size))
        return starts


def _in_turn(
    X: np.ndarray, k: int, starts: np.ndarray | _DrawnStarts, max_iter: int, backend: Backend
) -> tuple[np.ndarray, np.ndarray]:
    """On the host each problem runs to its end, so that its rows and bounds stay in one core's cache."""
    count, n, d = X.shape
    centers, labels = np.empty((count, k, d)), np.empty((count, n), np.int32)

    def solve(problem: int) -> None:
        table = in_memory(X[problem], backend, name=f"X[{problem}]")
        check_not_vanishing(table.extent)
        start = (
            starts[problem] if isinstance(starts, np.ndarray) else starts.of(problem, table.rows[starts.rows])
        )
        found = lloyd(Means(table), start, max_iter, 0.0).partition
        centers[problem], labels[problem] = found.centers, found.labels(table.block)
        advance()

    with task("Problems", count) as advance:
        threads.each_alone(solve, count, n * k * d * max_iter / _PRUNED)
    return centers, labels


def _side_by_side(
    source: ArraySource, count: int, k: int, starts: np.ndarray | _DrawnStarts, max_iter: int
) -> tuple[Any, Any]:
    check_not_vanishing(source.extent)
    backend, xp = source.backend, source.backend.xp
    start = starts if isinstance(starts, np.ndarray) else starts.of_all(source)
    model = _Batch(source, count)
    centers = lloyd(model, backend.asarray(start.reshape(count * k, -1)), max_iter, 0.0).partition.centers
    labels = xp.reshape(model.labels % k, (count, -1))
    return source.export(xp.reshape(centers, start.shape)), source.export(labels)


def _one_table(source: ArraySource, count: int, problem: int) -> ArraySource:
    n = source.n_rows // count
    rows = source.rows[problem * n : (problem + 1) * n, :]
    return ArraySource(replace(source.block, rows=rows, memo={}), source.extent)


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
