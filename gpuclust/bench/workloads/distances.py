"""Distance matrices, DTW and class signatures."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

import gpuclust
from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.bench.workload import Job, Workload
from gpuclust.space.metrics import BOOLEAN

Run = Callable[[], Any]

#: The Minkowski exponent of each metric that torch.cdist has.
_TORCH = {"euclidean": 2.0, "manhattan": 1.0, "chebyshev": np.inf}


def _error(found: Any, expected: np.ndarray) -> dict[str, float]:
    gaps = np.abs(to_numpy(found) - expected) / np.where(expected > 0, expected, 1)
    return {"relative error": float(gaps.max())}


def matrix(metric: str, dtype: str, size: float) -> Job:
    """Two tables of normal rows. The result is checked on 50 rows against SciPy in float64."""
    from scipy.spatial import distance

    n, d = max(int(4000 * size), 200), 64
    X, Y = np.random.default_rng(0).standard_normal((2, n, d)).astype(dtype)
    if metric in BOOLEAN:
        X, Y = X > 0.5, Y > 0.5
    elif metric in ("braycurtis", "jensenshannon"):
        X, Y = np.abs(X), np.abs(Y)
    name = "cityblock" if metric == "manhattan" else metric
    # SciPy's own default would pool X and Y.
    params = {"VI": np.linalg.inv(np.cov(X.T))} if metric == "mahalanobis" else {}
    params |= {"V": X.var(axis=0, ddof=1)} if metric == "seuclidean" else {}

    def ours(backend: Backend) -> Run:
        return partial(gpuclust.cdist, backend.asarray(X), backend.asarray(Y), metric, backend=backend)

    def sklearn() -> Run:
        from sklearn.metrics import pairwise_distances

        return partial(pairwise_distances, X, Y, metric)

    def torch() -> Run:
        import torch

        return partial(torch.cdist, torch.from_numpy(X).cuda(), torch.from_numpy(Y).cuda(), _TORCH[metric])

    peers = {"scipy": lambda: partial(distance.cdist, X, Y, name, **params)}
    return Job(
        shape=f"{n:,} × {n:,} × {d}, {X.dtype}",
        ours=ours,
        peers={**peers, "scikit-learn": sklearn} if metric in ("euclidean", "manhattan") else {**peers},
        card_peers={"torch.cdist": torch} if metric in _TORCH else None,
        with_transfer=lambda backend: partial(gpuclust.cdist, X, Y, metric, backend=backend),
        check=lambda found: _error(found[:50], distance.cdist(X[:50], Y, name, **params)),
        traffic=n * n * X.itemsize,
        operations=3.0 * n * n * d,
    )


def gower(share_missing: float, size: float) -> Job:
    """Six numbers and six categories. The peer's two calls are a floor: they neither add up nor mind gaps."""
    from scipy.spatial import distance

    rng, n = np.random.default_rng(0), max(int(8000 * size), 200)
    numbers, codes = rng.random((n, 6)), rng.integers(5, size=(n, 6))
    frame = pd.DataFrame(np.hstack([numbers, codes]).astype(object)).infer_objects()
    frame[list(range(6, 12))] = np.array(list("abcde"))[codes]
    gaps = rng.random(frame.shape) < share_missing
    frame = frame.mask(gaps)

    def first_row(found: Any) -> dict[str, float]:
        if isinstance(found, tuple):
            return {}
        kept = np.where(gaps[:, :6], np.nan, numbers)
        terms = np.hstack(
            [
                np.abs(numbers[1:] - numbers[0]) / (np.nanmax(kept, 0) - np.nanmin(kept, 0)),
                codes[1:] != codes[0],
            ]
        )
        return _error(found[: n - 1], terms.mean(axis=1, where=~(gaps[1:] | gaps[0])))

    return Job(
        f"All pairs of {n:,} × 12 mixed columns, {share_missing:.0%} missing",
        lambda backend: partial(gpuclust.pdist, frame, "gower", backend=backend),
        {
            "SciPy's cityblock and hamming": lambda: (
                lambda: (distance.pdist(numbers, "cityblock"), distance.pdist(codes, "hamming"))
            )
        },
        first_row,
    )


def dtw(size: float) -> Job:
    """All pairs of some random walks, with no band. Those of the first series are checked by the book."""
    n, length = max(int(400 * size), 8), 128
    series = np.random.default_rng(0).standard_normal((n, length)).cumsum(axis=1)

    def dtaidistance() -> Run:
        from dtaidistance import dtw

        return partial(dtw.distance_matrix_fast, series, compact=True, use_pruning=False)

    def check(found: Any) -> dict[str, float]:
        table = np.full((length + 1, length + 1, n - 1), np.inf)
        table[0, 0] = 0
        for i, j in np.ndindex(length, length):
            before = np.minimum(np.minimum(table[i, j], table[i, j + 1]), table[i + 1, j])
            table[i + 1, j + 1] = (series[0, i] - series[1:, j]) ** 2 + before
        return _error(found[: n - 1], np.sqrt(table[-1, -1]))

    return Job(
        shape=f"{n:,} series of {length}",
        ours=lambda backend: partial(gpuclust.pdist, backend.asarray(series), "dtw", backend=backend),
        peers={"dtaidistance": dtaidistance},
        check=check,
        operations=5.0 * n * (n - 1) / 2 * length**2,
    )


def likelihood(size: float) -> Job:
    """Signatures of labelled 8-bit pixels, and then the class of greatest likelihood for each."""
    n, d, k = max(int(2_000_000 * size), 2000), 6, 16
    rng = np.random.default_rng(0)
    labels = rng.integers(k, size=n, dtype=np.int32)
    spreads = rng.uniform(4, 14, (k, d))[labels]
    X = (
        (rng.uniform(70, 180, (k, d))[labels] + spreads * rng.standard_normal((n, d)))
        .clip(0, 255)
        .astype(np.uint8)
    )

    def ours(backend: Backend) -> Run:
        rows, known = backend.asarray(X), backend.asarray(labels)
        return lambda: gpuclust.Signatures.from_labels(rows, known, backend=backend).classify(
            rows, backend=backend
        )

    def sklearn() -> Run:
        from sklearn.discriminant_analysis import QuadraticDiscriminantAnalysis

        return lambda: QuadraticDiscriminantAnalysis(priors=np.full(k, 1 / k)).fit(X, labels).predict(X)

    return Job(
        shape=f"{n:,} × {d}, uint8, {k} classes",
        ours=ours,
        peers={"scikit-learn": sklearn},
        check=lambda found: {"share right": float(np.mean(to_numpy(found) == labels))},
        traffic=2.0 * X.size,
        operations=2.0 * n * k * d * d,
    )


WORKLOADS = [
    Workload("euclidean", partial(matrix, "euclidean", "float64")),
    Workload("euclidean32", partial(matrix, "euclidean", "float32")),
    Workload("manhattan", partial(matrix, "manhattan", "float64")),
    Workload("chebyshev", partial(matrix, "chebyshev", "float64")),
    Workload("mahalanobis", partial(matrix, "mahalanobis", "float64")),
    *(
        Workload(name, partial(matrix, name, "float64"), repeated=False)
        for name in ("seuclidean", "canberra", "braycurtis", "jensenshannon", *BOOLEAN[1:])
    ),
    Workload("gower", partial(gower, 0)),
    Workload("gower-gaps", partial(gower, 0.05)),
    Workload("dtw", dtw),
    Workload("likelihood", likelihood),
]
