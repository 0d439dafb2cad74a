"""k-medoids and the silhouette."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import gpuclust
from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.bench.workload import Job, Workload

Run = Callable[[], Any]


def _mixture(n: int, d: int, k: int, dtype: type) -> tuple[np.ndarray, np.ndarray]:
    """Standard-normal centres plus standard-normal noise, and each row's centre."""
    rng = np.random.default_rng(0)
    labels = rng.integers(k, size=n, dtype=np.int32)
    X = rng.standard_normal((n, d), dtype)
    X += rng.standard_normal((k, d), dtype)[labels]
    return X, labels


def _medoids(estimator: Any, X: np.ndarray, k: int) -> Callable[[Backend], Run]:
    def ours(backend: Backend) -> Run:
        rows = backend.asarray(X)
        return lambda: estimator(k, random_state=0, backend=backend).fit(rows).medoid_indices_

    return ours


def _cost(X: np.ndarray, medoids: Any) -> dict[str, float]:
    from scipy.spatial.distance import cdist

    centers, step = X[to_numpy(medoids).astype(np.int64)], 100_000
    return {
        "cost": sum(
            float(cdist(X[at : at + step], centers).min(axis=1).sum()) for at in range(0, len(X), step)
        )
    }


def pam(size: float) -> Job:
    """FasterPAM from points, the distances included."""
    n, d, k = max(int(10_000 * size), 200), 16, 50
    X = _mixture(n, d, k, np.float64)[0]

    def peer() -> Run:
        import kmedoids
        from sklearn.metrics import pairwise_distances

        # The package is several times faster on a matrix in Fortran order.
        return lambda: kmedoids.fasterpam(pairwise_distances(X).T, k, random_state=0).medoids

    return Job(
        f"{n:,} × {d}, k={k}",
        _medoids(gpuclust.PAM, X, k),
        {"scikit-learn + kmedoids": peer},
        partial(_cost, X),
    )


def clara(size: float) -> Job:
    """No peer fits this many rows."""
    n, d, k = max(int(10_000_000 * size), 2000), 8, 10
    X = _mixture(n, d, k, np.float32)[0]
    return Job(f"{n:,} × {d}, float32, k={k}", _medoids(gpuclust.CLARA, X, k), {}, partial(_cost, X))


def silhouette(size: float) -> Job:
    n, d, k = max(int(20_000 * size), 200), 16, 10
    X, labels = _mixture(n, d, k, np.float64)

    def sklearn() -> Run:
        from sklearn.metrics import silhouette_score

        return partial(silhouette_score, X, labels)

    return Job(
        shape=f"{n:,} × {d}, k={k}",
        ours=lambda backend: partial(gpuclust.silhouette, backend.asarray(X), labels, backend=backend),
        peers={"scikit-learn": sklearn},
        check=lambda width: {"silhouette": float(width)},
        operations=3.0 * n * n * d,
    )


WORKLOADS = [
    Workload("pam", pam),
    Workload("clara", clara, repeated=False),
    Workload("silhouette", silhouette),
]
