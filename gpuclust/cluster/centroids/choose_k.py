"""Choosing the number of clusters from the bend of the SSE."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.backend import jobs
from gpuclust.backend.dispatch import for_job
from gpuclust.backend.portable import Backend
from gpuclust.cluster.centroids.kmeans import KMeans
from gpuclust.data.checks import check_count, check_enough_rows, generator
from gpuclust.data.far_groups import wild_fence
from gpuclust.data.inputs import in_memory
from gpuclust.data.source import ArraySource, Block
from gpuclust.measures.scores import silhouette
from gpuclust.progress import showing, task

#: A bend is where the SSE falls this many times more slowly than just before.
_SHARP = 2.0
#: About how many passes a refined K-means takes, for the choice of backend.
_PASSES = 100


@dataclass(frozen=True)
class Choice:
    """The result of `choose_k`."""

    #: The K at the bend, or None if the curve has none.
    k: int | None
    ks: np.ndarray
    sse: np.ndarray
    #: NaN for one cluster.
    silhouette: np.ndarray
    #: How many rows the silhouettes were taken over.
    silhouette_rows: int
    backend: str
    #: How many rows were left out as wild.
    n_wild: int = 0


def choose_k(
    X: Any,
    ks: Iterable[int] = range(1, 13),
    *,
    silhouette_rows: int | None = 20_000,
    random_state: Any = 0,
    backend: str | Backend = "auto",
    verbose: bool = False,
) -> Choice:
    """Run a refined K-means for each K, and find the bend of log SSE against K.

    The SSE is that of all rows but the wild ones, the few far beyond all others, each of which would add a
    cluster or hide the bend.

    Parameters
    ----------
    X : array-like of shape (n, d)
    ks : iterable of int, default=range(1, 13)
        The numbers of clusters to try.
    silhouette_rows : int or None, default=20_000
        The silhouette costs the square of the rows, so past this many it is taken over so many random ones
        (None: never). It plays no part in the choice.
    random_state : int or numpy.random.Generator, default=0
    backend : {"auto", "cuda", "cpu", "portable"}, default="auto"
    verbose : bool, default=False
        Show progress on standard error.

    Returns
    -------
    Choice
        `k` is the K at the bend, or None if the curve has none. `ks`, `sse` and `silhouette` are the curves.

    Examples
    --------
    >>> from gpuclust import choose_k
    >>> choose_k([[x + dx] for x in (0, 10, 20) for dx in (0, 0.1, 0.2, 0.3)], range(1, 6)).k
    3
    """
    if not isinstance(ks, Iterable):
        raise ValueError(f"ks must list the numbers of clusters to try, such as range(1, 13), not {ks!r}.")
    tried = np.unique([check_count("Each of ks", k) for k in ks])
    if len(tried) < 3:
        raise ValueError(f"A bend takes three different ks or more, not {tried.tolist()}.")
    rng = generator(random_state)
    job = partial(jobs.nearest_centers, k=int(tried.mean()), passes=_PASSES * len(tried))
    data = in_memory(X, for_job(backend, job))
    check_enough_rows(data.n_rows, int(tried[-1]), "max(ks)")
    source = _without_wild(data, int(tried[-1]))
    size = min(
        source.n_rows,
        source.n_rows if silhouette_rows is None else check_count("silhouette_rows", silhouette_rows, 3),
    )
    chosen = np.sort(rng.choice(source.n_rows, size, replace=False))
    sample = ArraySource(Block(source.backend, source.take(chosen)))
    xp = source.backend.xp
    errors = []
    scores = []
    with showing(verbose), task("Choosing K", len(tried)) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Too few distinct rows show as an SSE of 0.
        for k in tried.tolist():
            model = KMeans(k, refine=True, random_state=rng).fit(source)
            labels = source.backend.to_host(xp.take(model.labels_, source.backend.asarray(chosen)))
            errors.append(model.inertia_)
            scores.append(
                silhouette(sample, labels, "minkowski") if 1 < len(np.unique(labels)) < size else np.nan
            )
            advance()
    sse = np.array(errors)
    k = bend(tried, sse, source.n_rows)
    n_wild = data.n_rows - source.n_rows
    return Choice(k, tried, sse, np.array(scores), size, source.backend.name, n_wild)


def _without_wild(data: ArraySource, least_rows: int) -> ArraySource:
    """The rows that are not wild, if enough are left, in a source whose labels stay on the backend."""
    fence = wild_fence(data)
    if fence is not None:
        tame = np.flatnonzero(data.backend.to_host(fence.holds(data.block)))
        if len(tame) >= least_rows:
            return ArraySource(Block(data.backend, data.take(tame)), native=True)
    return ArraySource(data.block, data.extent, native=True)


def bend(ks: np.ndarray, sse: np.ndarray, n_rows: int) -> int | None:
    """The K at which log SSE turns most, if it turns sharply anywhere.

    Without clusters the SSE falls as a power of K, so slopes are taken against log K, where that is a line.
    """
    exact = sse <= 1e-24 * sse[0]
    # With nearly a cluster for each row, the SSE of any data is 0.
    if exact.any() and ks[exact][0] <= n_rows / 2:
        return int(ks[exact][0])
    ks, sse = ks[~exact], sse[~exact]
    slopes = -np.diff(np.log(sse)) / np.diff(np.log(ks))
    before = slopes[:-1]
    # One flat step is no bend: the SSE must go on falling slowly.
    after = np.array([slopes[i : i + 3].mean() for i in range(1, len(slopes))])
    turns = np.where(before >= _SHARP * np.maximum(after, slopes[1:]), before - slopes[1:], 0)
    return int(ks[1 + turns.argmax()]) if turns.any() else None
