"""K-means workloads."""

from collections.abc import Callable
from copy import copy
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster
from sklearn.datasets import load_iris

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.bench import peers
from gpuclust.bench.peers import Run
from gpuclust.bench.tables import DISTILGPT2, MINILM, embeddings, mixture, patches, tokens, uniform
from gpuclust.bench.workload import Job, Workload
from gpuclust.cluster.centroids.kmeans import KMeans

ITERATIONS = 30
_FEW_ITERATIONS = 10
_CHECKED_ROWS = 100_000
#: The package that brings each peer's BLAS.
_BLAS = {"scikit-learn": "scipy", "faiss": "faiss", "SuperKMeans": "superkmeans", "NumPy": "numpy"}

#: The usual rows, k, and a function that makes so many rows.
Table = tuple[int, int, Callable[[int], np.ndarray]]

DATA: dict[str, Table] = {
    "pixels": (2_000_000, 16, partial(mixture, d=6, components=10)),
    "table": (500_000, 256, partial(mixture, d=32, components=128)),
    "patches": (100_000, 1024, patches),
    "embeddings": (50_000, 256, embeddings),
    "uniform": (200_000, 256, partial(uniform, d=32)),
    "tokens": (50_257, 512, partial(tokens, DISTILGPT2)),
}
_WORDS: Table = (30_522, 1500, partial(tokens, MINILM))
_MANY_CENTERS: dict[str, Table] = {
    "large-k-1000": (100_000, 1000, patches),
    "large-k-1500": _WORDS,
    "large-k-4096": (50_257, 4096, partial(tokens, DISTILGPT2)),
}


def check(X: np.ndarray, result: tuple[Any, Any]) -> dict[str, float]:
    """The float64 SSE of all rows, and the labels that are not a nearest centre among evenly spaced rows."""
    centers, labels = to_numpy(result[0]).astype(np.float64), to_numpy(result[1]).ravel().astype(np.int64)
    sse = sum(
        float(((X[s : s + 4096] - centers[labels[s : s + 4096]]) ** 2).sum()) for s in range(0, len(X), 4096)
    )
    stride, wrong, origin = -(-len(X) // _CHECKED_ROWS), 0, centers.mean(axis=0)
    rows, given, moved = X[::stride], labels[::stride], centers - origin
    for start in range(0, len(rows), 4096):
        block, mine = rows[start : start + 4096], given[start : start + 4096]
        rivals = ((moved**2).sum(axis=1) - 2 * (block - origin) @ moved.T).argmin(axis=1)
        ours, theirs = (((block - centers[choice]) ** 2).sum(axis=1) for choice in (mine, rivals))
        wrong += int(np.count_nonzero(theirs < ours * (1 - 1e-14)))
    return {"SSE": sse, "wrong labels": wrong, "labels checked": len(rows)}


def _ours(X: np.ndarray, k: int, options: dict[str, Any], backend: Backend, transfer: bool = False) -> Run:
    return peers.fit(KMeans(k, backend=backend, **options), X if transfer else backend.asarray(X))


def _scikit_learn(X: np.ndarray, k: int, options: dict[str, Any]) -> Run:
    return peers.fit(sklearn.cluster.KMeans(k, **options), X)


def _cpu_peers(
    X: np.ndarray, k: int, iterations: int, start: np.ndarray | None
) -> dict[str, Callable[[], Run]]:
    """With no start, each takes random rows. SuperKMeans always does."""
    single = X.astype(np.float32, copy=False)  # All that most peers take.
    init = "random" if start is None else start
    options = {"init": init, "n_init": 1, "max_iter": iterations, "tol": 0, "random_state": 0}
    return {
        "scikit-learn": partial(_scikit_learn, X, k, options),
        "faiss": partial(peers.faiss, single, k, iterations, start),
        "SuperKMeans": partial(peers.superkmeans, single, k, iterations),
    }


def fixed_job(X: np.ndarray, k: int) -> Job:
    """30 iterations from the same random rows, labels included."""
    single = X.astype(np.float32, copy=False)
    start = single[np.random.default_rng(1).choice(len(X), k, replace=False)]
    options = {"init": start, "n_init": 1, "max_iter": ITERATIONS, "tol": 0}
    on_card = {"flash-kmeans fp16": peers.flash, "cuML": peers.cuml, "plain CuPy": peers.plain_cupy}
    return Job(
        f"{len(X):,} × {X.shape[1]}, k={k}, {ITERATIONS} iterations",
        partial(_ours, X, k, options),
        _cpu_peers(X, k, ITERATIONS, start),
        partial(check, X),
        card_peers={name: partial(peer, single, start, ITERATIONS) for name, peer in on_card.items()},
        with_transfer=partial(_ours, X, k, options, transfer=True),
        blas=_BLAS,
        traffic=(ITERATIONS + 1) * X.nbytes,
        operations=(ITERATIONS + 1) * 2 * X.size * k,
    )


def default_job(X: np.ndarray, k: int, note: str = "default fit", **options: Any) -> Job:
    """A fit as a user would call it, start included."""
    options["random_state"] = 0
    return Job(
        f"{len(X):,} × {X.shape[1]}, k={k}, {note}",
        partial(_ours, X, k, options),
        {"scikit-learn": partial(_scikit_learn, X, k, options)},
        partial(check, X),
        blas=_BLAS,
    )


def _many_centers_job(X: np.ndarray, k: int) -> Job:
    """Our default start against the peers' random rows, which cost them nothing."""
    job = default_job(X, k, f"a start and {_FEW_ITERATIONS} iterations", max_iter=_FEW_ITERATIONS)
    return replace(job, peers=_cpu_peers(X, k, _FEW_ITERATIONS, None))


def _predict_job(n: int | None, X: np.ndarray, k: int) -> Job:
    """Labels for the first n rows, or for all, from a fitted model."""
    model = KMeans(k, init="random", n_init=1, max_iter=_FEW_ITERATIONS, random_state=0, backend="cpu").fit(X)
    rows, centers = X[:n], model.cluster_centers_

    def ours(backend: Backend) -> Run:
        placed, there = copy(model).set_params(backend=backend), backend.asarray(rows)
        return lambda: (centers, placed.predict(there))

    searches = {"faiss": peers.faiss_search} | ({} if n else {"NumPy": peers.numpy_search})
    return Job(
        f"predict of {len(rows):,} × {X.shape[1]}, k={k}",
        ours,
        {name: partial(search, rows, centers) for name, search in searches.items()},
        partial(check, rows),
        blas=_BLAS,
    )


def _sized(table: Table, job: Callable[[np.ndarray, int], Job], size: float) -> Job:
    n, k, make = table
    return job(make(max(round(n * size), 2 * k)), k)


def _restarts(size: float) -> Job:
    """Four groups in the plane, the size and shape of Ruspini's table."""
    rng, n = np.random.default_rng(0), max(round(75 * size), 8)
    X = np.array([[20, 65], [44, 146], [98, 115], [69, 19]])[np.arange(n) % 4] + 10 * rng.normal(size=(n, 2))
    return default_job(X.round(), 4, "1,000 restarts", n_init=1000)


WORKLOADS = [
    *(Workload(name, partial(_sized, table, fixed_job)) for name, table in DATA.items()),
    *(
        Workload(f"{name}-default", partial(_sized, table, default_job), repeated=False)
        for name, table in DATA.items()
    ),
    *(
        Workload(name, partial(_sized, table, _many_centers_job), repeated=False)
        for name, table in _MANY_CENTERS.items()
    ),
    Workload("predict", partial(_sized, _WORDS, partial(_predict_job, None))),
    Workload("predict-one", partial(_sized, _WORDS, partial(_predict_job, 1))),
    Workload("iris", lambda size: default_job(load_iris().data, 3)),
    Workload("restarts", _restarts),
    # flash-kmeans's published case, 1M × 128, at the 20 times the rows that a card gets.
    Workload("flash", partial(_sized, (50_000, 1024, partial(mixture, d=128, components=1024)), fixed_job)),
]
