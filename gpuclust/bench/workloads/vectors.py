"""Sparse text, product quantisation, and rows that are seen once."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster
from scipy.sparse import csr_array
from sklearn.feature_extraction.text import TfidfTransformer

import gpuclust
from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.bench import peers
from gpuclust.bench.tables import embeddings, mixture
from gpuclust.bench.workload import Job, Workload

Run = Callable[[], Any]

_TERMS, _TOPICS, _WORDS = 50_000, 100, 150
_CODEBOOKS, _CODES, _PQ_ITERATIONS = 32, 256, 25
_BATCH = 4096


def documents(n: int) -> csr_array:
    """TF-IDF. Words follow Zipf's law: half in the order of the language, and half in that of a topic."""
    rng = np.random.default_rng(0)
    chances = 1 / (np.arange(_TERMS) + 10.0)
    owners = np.repeat(np.arange(n), np.ceil(rng.lognormal(np.log(_WORDS), 0.5, n)).astype(int))
    ranks = rng.choice(_TERMS, len(owners), p=chances / chances.sum())
    orders = np.array([rng.permutation(_TERMS) for _ in range(_TOPICS + 1)], np.int32)
    topics = np.where(rng.random(len(owners)) < 0.5, rng.integers(_TOPICS, size=n)[owners], _TOPICS)
    counts = csr_array((np.ones(len(owners)), (owners.astype(np.int32), orders[topics, ranks])), (n, _TERMS))
    return csr_array(TfidfTransformer().fit_transform(counts))


def sparse_kmeans(default: bool, size: float) -> Job:
    X = documents(max(int(100_000 * size), 2 * _TOPICS))
    start = X[np.random.default_rng(1).choice(X.shape[0], _TOPICS, replace=False)].toarray()
    options = {"random_state": 0} if default else {"init": start, "n_init": 1, "max_iter": 20, "tol": 0}

    def check(found: Any) -> dict[str, float]:
        return {"SSE": gpuclust.sse(X, to_numpy(found[1]))}

    return Job(
        f"{X.shape[0]:,} × {_TERMS:,} with {X.nnz:,} entries, k={_TOPICS}, "
        f"{'default fit' if default else 'up to 20 iterations'}",
        lambda backend: peers.fit(gpuclust.KMeans(_TOPICS, backend=backend, **options), X),
        {"scikit-learn": lambda: peers.fit(sklearn.cluster.KMeans(_TOPICS, **options), X)},
        check,
    )


def sparse_neighbors(size: float) -> Job:
    X = documents(max(int(20_000 * size), 100))

    def scikit_learn() -> Run:
        from sklearn.neighbors import NearestNeighbors

        return NearestNeighbors(n_neighbors=10, metric="cosine", n_jobs=-1).fit(X).kneighbors

    return Job(
        f"10 nearest by cosine of {X.shape[0]:,} documents",
        lambda backend: partial(gpuclust.neighbors, X, 10, metric="cosine", backend=backend),
        {"scikit-learn": scikit_learn},
        lambda found: {"mean distance": float(to_numpy(found[0]).mean())},
    )


def product_quantizer(size: float) -> Job:
    """Each contestant starts in its own way, from the whole vectors. Ours also labels the rows."""
    n, d = max(int(65_536 * size), 2 * _CODES), 256
    X = np.ascontiguousarray(embeddings(n)[:, :d])
    tables = X.reshape(n, _CODEBOOKS, -1).transpose(1, 0, 2)

    def ours(backend: Backend) -> Run:
        rows = backend.xp.permute_dims(backend.xp.reshape(backend.asarray(X), (n, _CODEBOOKS, -1)), (1, 0, 2))
        options: dict[str, Any] = {"max_iter": _PQ_ITERATIONS, "random_state": 0, "backend": backend}
        return lambda: gpuclust.kmeans_batch(rows, _CODES, **options)[0]

    def faiss() -> Run:
        from faiss import ProductQuantizer, vector_to_array

        def train() -> np.ndarray:
            quantizer = ProductQuantizer(d, _CODEBOOKS, 8)
            quantizer.cp.niter, quantizer.cp.min_points_per_centroid = _PQ_ITERATIONS, 1
            quantizer.cp.max_points_per_centroid = n
            quantizer.train(X)
            return vector_to_array(quantizer.centroids).reshape(_CODEBOOKS, _CODES, -1)

        return train

    return Job(
        f"{_CODEBOOKS} codebooks of {_CODES} from {n:,} × {d}, {_PQ_ITERATIONS} iterations",
        ours,
        {"faiss": faiss},
        lambda found: {"SSE": sum(map(_sse, tables, to_numpy(found)))},
        blas={"faiss": "faiss"},
    )


def seen_once(make: Callable[[int], np.ndarray], usual_rows: int, size: float) -> Job:
    """The result is the centres. Their SSE is that of all rows."""
    X, k = make(max(int(usual_rows * size), _BATCH)), 256

    def feed(new_model: Callable[[], Any], rows: Any) -> Any:
        model = new_model()
        for start in range(0, len(X), _BATCH):
            model.partial_fit(rows[start : start + _BATCH, :])
        return model.cluster_centers_

    def ours(backend: Backend) -> Run:
        return partial(feed, partial(gpuclust.KMeans, k, random_state=0, backend=backend), backend.asarray(X))

    return Job(
        f"{len(X):,} × {X.shape[1]} in batches of {_BATCH:,}, k={k}",
        ours,
        {
            "scikit-learn": lambda: partial(
                feed, partial(sklearn.cluster.MiniBatchKMeans, k, random_state=0), X
            )
        },
        lambda found: {"SSE": _sse(X, to_numpy(found))},
        blas={"scikit-learn": "scipy"},
    )


def _sse(X: np.ndarray, centers: np.ndarray) -> float:
    return float(gpuclust.neighbors(centers, 1, X, metric="sqeuclidean", backend="cpu")[0].sum())


WORKLOADS = [
    Workload("sparse", partial(sparse_kmeans, False), repeated=False),
    Workload("sparse-default", partial(sparse_kmeans, True), repeated=False),
    Workload("sparse-neighbors", sparse_neighbors, repeated=False),
    Workload("codebooks", product_quantizer, repeated=False),
    Workload("partial-fit", partial(seen_once, partial(mixture, d=32, components=128), 500_000)),
    Workload("partial-fit-768", partial(seen_once, embeddings, 100_000)),
]
