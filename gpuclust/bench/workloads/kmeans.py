"""K-means workloads."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster
from sklearn.datasets import load_iris, load_sample_image
from sklearn.feature_extraction.image import extract_patches_2d

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.bench.workload import Job, Workload
from gpuclust.cluster.centroids.kmeans import KMeans

ITERATIONS = 30
_CHECKED_ROWS = 100_000

Run = Callable[[], tuple[Any, Any]]  # Gives centres and labels.


def mixture(n: int, d: int, components: int) -> np.ndarray:
    """Standard-normal centres plus standard-normal noise."""
    rng = np.random.default_rng(0)
    rows = rng.standard_normal((components, d), np.float32)[rng.integers(components, size=n)]
    rows += rng.standard_normal((n, d), np.float32)
    return rows


def patches(n: int) -> np.ndarray:
    photo = load_sample_image("china.jpg")
    every = extract_patches_2d(photo, (6, 6)).reshape(-1, 108)
    return (
        every[np.random.default_rng(0).choice(len(every), n, replace=n > len(every))].astype(np.float32) / 255
    )


def embeddings(n: int) -> np.ndarray:
    rng = np.random.default_rng(1)
    rows = mixture(n, 48, 100) @ rng.standard_normal((48, 768), np.float32)
    rows += 3 * rng.standard_normal((n, 768), np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


#: name: (rows, k, maker)
DATA: dict[str, tuple[int, int, Callable[[int], np.ndarray]]] = {
    "pixels": (2_000_000, 16, partial(mixture, d=6, components=10)),
    "table": (500_000, 256, partial(mixture, d=32, components=128)),
    "patches": (100_000, 1024, patches),
    "embeddings": (50_000, 256, embeddings),
    "uniform": (200_000, 256, lambda n: np.random.default_rng(0).random((n, 32), np.float32)),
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


def _fit(estimator: Any, X: Any) -> Run:
    return lambda: (estimator.fit(X).cluster_centers_, estimator.labels_)


def _ours(X: np.ndarray, k: int, options: dict[str, Any], backend: Backend, transfer: bool = False) -> Run:
    return _fit(KMeans(k, backend=backend, **options), X if transfer else backend.asarray(X))


def _faiss(X: np.ndarray, start: np.ndarray) -> Run:
    import faiss

    def run() -> tuple[Any, Any]:
        model = faiss.Kmeans(
            X.shape[1],
            len(start),
            niter=ITERATIONS,
            max_points_per_centroid=len(X),
            min_points_per_centroid=1,
        )
        model.train(X, init_centroids=start)
        return model.centroids, model.assign(X)[1]

    return run


def _superkmeans(X: np.ndarray, k: int) -> Run:
    from superkmeans import SuperKMeans

    def run() -> tuple[Any, Any]:
        options = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X), "early_termination": False}
        model = SuperKMeans(k, X.shape[1], hierarchical=False, iters=ITERATIONS, **options)
        centers = model.train(X)
        return centers, model.assign(X, centers)

    return run


def _flash(X: np.ndarray, start: np.ndarray) -> Run:
    import torch
    from flash_kmeans import batch_kmeans_Euclid

    rows, first = (torch.as_tensor(each[None]).to("cuda", torch.float16) for each in (X, start))

    def run() -> tuple[Any, Any]:
        labels, centers, _ = batch_kmeans_Euclid(
            rows, len(start), max_iters=ITERATIONS, tol=0.0, init_centroids=first.clone()
        )
        return centers[0].float(), labels[0]

    return run


def _cuml(X: np.ndarray, start: np.ndarray) -> Run:
    import cuml
    import cupy

    return _fit(
        cuml.KMeans(n_clusters=len(start), init=start, n_init=1, max_iter=ITERATIONS, tol=1e-30),
        cupy.asarray(X),
    )


def _plain_cupy(X: np.ndarray, start: np.ndarray) -> Run:
    import cupy

    rows, step = cupy.asarray(X), max(1, 2**27 // len(start))

    def nearest(centers: Any) -> Any:
        halves = (centers**2).sum(axis=1) / 2
        return cupy.concatenate(
            [(halves - rows[s : s + step] @ centers.T).argmin(axis=1) for s in range(0, len(rows), step)]
        )

    def run() -> tuple[Any, Any]:
        centers = cupy.asarray(start)
        for _ in range(ITERATIONS):
            labels, sums = nearest(centers), cupy.zeros_like(centers)
            cupy.add.at(sums, labels, rows)
            sizes = cupy.bincount(labels, minlength=len(start)).astype(sums.dtype)[:, None]
            centers = cupy.where(sizes > 0, sums / sizes, centers)
        return centers, nearest(centers)

    return run


def fixed_job(X: np.ndarray, k: int) -> Job:
    """30 iterations from the same random rows, labels included."""
    single = X.astype(np.float32, copy=False)  # All that most peers take.
    start = single[np.random.default_rng(1).choice(len(X), k, replace=False)]
    options = {"init": start, "n_init": 1, "max_iter": ITERATIONS, "tol": 0}
    peers: dict[str, Callable[[], Run]] = {
        "scikit-learn": lambda: _fit(sklearn.cluster.KMeans(k, **options), X),
        "faiss": partial(_faiss, single, start),
        "SuperKMeans": partial(_superkmeans, single, k),
    }
    on_card = {"flash-kmeans fp16": _flash, "cuML": _cuml, "plain CuPy": _plain_cupy}
    return Job(
        f"{len(X):,} × {X.shape[1]}, k={k}, {ITERATIONS} iterations",
        partial(_ours, X, k, options),
        peers,
        partial(check, X),
        card_peers={name: partial(peer, single, start) for name, peer in on_card.items()},
        with_transfer=partial(_ours, X, k, options, transfer=True),
        traffic=(ITERATIONS + 1) * X.nbytes,
        operations=(ITERATIONS + 1) * 2 * X.size * k,
    )


def default_job(X: np.ndarray, k: int, note: str = "default fit", **options: Any) -> Job:
    """A fit as a user would call it, start included."""
    options["random_state"] = 0
    peers: dict[str, Callable[[], Run]] = {
        "scikit-learn": lambda: _fit(sklearn.cluster.KMeans(k, **options), X)
    }
    return Job(
        f"{len(X):,} × {X.shape[1]}, k={k}, {note}", partial(_ours, X, k, options), peers, partial(check, X)
    )


def _sized(name: str, job: Callable[[np.ndarray, int], Job], size: float) -> Job:
    n, k, make = DATA[name]
    return job(make(max(round(n * size), 2 * k)), k)


def _restarts(size: float) -> Job:
    """Four groups in the plane, the size and shape of Ruspini's table."""
    rng, n = np.random.default_rng(0), max(round(75 * size), 8)
    X = np.array([[20, 65], [44, 146], [98, 115], [69, 19]])[np.arange(n) % 4] + 10 * rng.normal(size=(n, 2))
    return default_job(X.round(), 4, "1,000 restarts", n_init=1000)


WORKLOADS = [
    *(Workload(name, partial(_sized, name, fixed_job)) for name in DATA),
    *(Workload(f"{name}-default", partial(_sized, name, default_job), repeated=False) for name in DATA),
    Workload("iris", lambda size: default_job(load_iris().data, 3)),
    Workload("restarts", _restarts),
]
