"""Choosing the number of clusters from the bend of the SSE."""

import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from gpuclust.backend.portable import Backend
from gpuclust.cluster.centroids.kmeans import KMeans
from gpuclust.data.checks import check_count, check_enough_rows, generator
from gpuclust.data.inputs import in_memory
from gpuclust.data.source import ArraySource, Block
from gpuclust.measures.scores import silhouette
from gpuclust.progress import showing, task

#: A bend is where the SSE falls this many times more slowly than just before.
_SHARP = 2.0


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

    The SSE is always that of all rows. The silhouette costs the square of the rows, so past
    `silhouette_rows` it is taken over that many random ones (None: never); it plays no part in the choice.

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
    rng, data = generator(random_state), in_memory(X, backend)
    source = ArraySource(data.block, data.extent, native=True)  # Labels stay on the backend.
    check_enough_rows(source.n_rows, int(tried[-1]), "max(ks)")
    size = min(
        source.n_rows,
        source.n_rows if silhouette_rows is None else check_count("silhouette_rows", silhouette_rows, 3),
    )
    chosen = np.sort(rng.choice(source.n_rows, size, replace=False))
    sample, xp = ArraySource(Block(source.backend, source.take(chosen))), source.backend.xp
    errors, scores = [], []
    with showing(verbose), task("Choosing K", len(tried)) as advance, warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # Too few distinct rows show as an SSE of 0.
        for k in tried.tolist():
            model = KMeans(k, refine=True, random_state=rng).fit(source)
            labels = source.backend.to_host(xp.take(model.labels_, source.backend.asarray(chosen)))
            errors.append(model.inertia_)
            scores.append(silhouette(sample, labels) if 1 < len(np.unique(labels)) < size else np.nan)
            advance()
    sse = np.array(errors)
    return Choice(bend(tried, sse, source.n_rows), tried, sse, np.array(scores), size, source.backend.name)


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
