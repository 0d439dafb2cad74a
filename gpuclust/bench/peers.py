"""Other libraries' K-means. Each function imports and prepares one, and returns its run."""

from collections.abc import Callable
from typing import Any

import numpy as np

Run = Callable[[], tuple[Any, Any]]  # Gives centres and labels.


def fit(estimator: Any, X: Any) -> Run:
    return lambda: (estimator.fit(X).cluster_centers_, estimator.labels_)


def faiss(X: np.ndarray, k: int, iterations: int, start: np.ndarray | None = None) -> Run:
    """With no start, from random rows."""
    from faiss import Kmeans

    def run() -> tuple[Any, Any]:
        model = Kmeans(
            X.shape[1], k, niter=iterations, max_points_per_centroid=len(X), min_points_per_centroid=1
        )
        model.train(X, init_centroids=start)
        return model.centroids, model.assign(X)[1]

    return run


def faiss_search(X: np.ndarray, centers: np.ndarray) -> Run:
    from faiss import IndexFlatL2

    index = IndexFlatL2(X.shape[1])
    index.add(centers.astype(np.float32))
    return lambda: (centers, index.search(X, 1)[1])


def numpy_search(X: np.ndarray, centers: np.ndarray) -> Run:
    """A float32 matrix product, in pieces that stay in the cache."""
    single = centers.astype(np.float32)
    halves, step = (single**2).sum(axis=1) / 2, max(1, 2**21 // len(centers))

    def nearest(rows: np.ndarray) -> np.ndarray:
        scores = rows @ single.T
        scores -= halves
        return scores.argmax(axis=1)

    return lambda: (centers, np.concatenate([nearest(X[s : s + step]) for s in range(0, len(X), step)]))


def superkmeans(X: np.ndarray, k: int, iterations: int) -> Run:
    from superkmeans import SuperKMeans

    def run() -> tuple[Any, Any]:
        options = {"sampling_fraction": 1.0, "max_points_per_cluster": len(X), "early_termination": False}
        model = SuperKMeans(k, X.shape[1], hierarchical=False, iters=iterations, **options)
        centers = model.train(X)
        return centers, model.assign(X, centers)

    return run


def flash(X: np.ndarray, start: np.ndarray, iterations: int) -> Run:
    import torch
    from flash_kmeans import batch_kmeans_Euclid

    rows, first = (torch.as_tensor(each[None]).to("cuda", torch.float16) for each in (X, start))

    def run() -> tuple[Any, Any]:
        labels, centers, _ = batch_kmeans_Euclid(
            rows, len(start), max_iters=iterations, tol=0.0, init_centroids=first.clone()
        )
        return centers[0].float(), labels[0]

    return run


def cuml(X: np.ndarray, start: np.ndarray, iterations: int) -> Run:
    import cuml
    import cupy

    return fit(
        cuml.KMeans(n_clusters=len(start), init=start, n_init=1, max_iter=iterations, tol=1e-30),
        cupy.asarray(X),
    )


def plain_cupy(X: np.ndarray, start: np.ndarray, iterations: int) -> Run:
    import cupy

    rows, step = cupy.asarray(X), max(1, 2**27 // len(start))

    def nearest(centers: Any) -> Any:
        halves = (centers**2).sum(axis=1) / 2
        return cupy.concatenate(
            [(halves - rows[s : s + step] @ centers.T).argmin(axis=1) for s in range(0, len(rows), step)]
        )

    def run() -> tuple[Any, Any]:
        centers = cupy.asarray(start)
        for _ in range(iterations):
            labels, sums = nearest(centers), cupy.zeros_like(centers)
            cupy.add.at(sums, labels, rows)
            sizes = cupy.bincount(labels, minlength=len(start)).astype(sums.dtype)[:, None]
            centers = cupy.where(sizes > 0, sums / sizes, centers)
        return centers, nearest(centers)

    return run
