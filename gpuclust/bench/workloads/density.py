"""The density methods and the outlier detectors, on 30 normal groups with 5% of uniform noise."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import sklearn.cluster
import sklearn.covariance
import sklearn.neighbors

import gpuclust
from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.bench.mixtures import noisy_groups, normal_groups
from gpuclust.bench.workload import Job, Workload

Run = Callable[[], Any]
Peers = dict[str, Callable[[], Run]]

MIN_SAMPLES = 10
_FEWEST_ROWS = 200


def _rows(n: int, d: int, size: float) -> np.ndarray:
    return noisy_groups(max(round(n * size), _FEWEST_ROWS), d)


def _fit(model: Any, X: Any, result: str) -> Run:
    return lambda: getattr(model.fit(X), result)


def _job(X: np.ndarray, name: str, params: dict[str, Any], peers: Peers, result: str = "labels_") -> Job:
    def ours(backend: Backend, transfer: bool = False) -> Run:
        model = getattr(gpuclust, name)(**params, backend=backend)
        return _fit(model, X if transfer else backend.asarray(X), result)

    given = "".join(f", {key}={value:.3g}" for key, value in params.items())
    return Job(
        f"{name} of {len(X):,} × {X.shape[1]}{given}",
        ours,
        peers,
        _count_clusters
        if result == "labels_"
        else lambda values: {f"mean {result}": to_numpy(values).mean()},
        with_transfer=partial(ours, transfer=True),
        # With many features, scikit-learn's searches are matrix products.
        blas={"scikit-learn": "scipy"} if X.shape[1] > 15 and "scikit-learn" in peers else None,
    )


def _count_clusters(labels: Any) -> dict[str, float]:
    labels = to_numpy(labels)
    return {"clusters": len(np.unique(labels[labels >= 0])), "noise": int(np.count_nonzero(labels < 0))}


def _grid_dbscan(X: np.ndarray, eps: float, min_samples: int) -> Run:
    from dbscan import DBSCAN

    return lambda: DBSCAN(X, eps, min_samples)[0]


def _dbscan(n: int, d: int, size: float) -> Job:
    """At the eps that we would choose, which is not timed."""
    X = _rows(n, d, size)
    params: dict[str, Any] = {"eps": gpuclust.DBSCAN(backend="cpu").fit(X).eps_, "min_samples": MIN_SAMPLES}
    if d == 2:  # Here scikit-learn would store some 20 GB of neighbourhoods.
        return _job(X, "DBSCAN", params, {"dbscan": partial(_grid_dbscan, X, **params)})
    peer = sklearn.cluster.DBSCAN(**params, n_jobs=-1)
    return _job(X, "DBSCAN", params, {"scikit-learn": partial(_fit, peer, X, "labels_")})


def _wide_dbscan(size: float) -> Job:
    """A radius that holds most of the rows."""
    X, params = _rows(1_000_000, 2, size), {"eps": 70.0, "min_samples": MIN_SAMPLES}
    return _job(X, "DBSCAN", params, {"dbscan": partial(_grid_dbscan, X, 70.0, MIN_SAMPLES)})


def _hdbscan_rs(X: np.ndarray, params: dict[str, Any]) -> Run:
    from hdbscan_rs import HDBSCAN

    return partial(HDBSCAN(**params).fit_predict, X)


def _hdbscan(n: int, d: int, size: float) -> Job:
    X = _rows(n, d, size)
    params = {"min_cluster_size": round(len(X) ** 0.5), "min_samples": MIN_SAMPLES}
    return _job(X, "HDBSCAN", params, {"hdbscan-rs": partial(_hdbscan_rs, X, params)})


def _optics(n: int, d: int, size: float) -> Job:
    X, params = _rows(n, d, size), {"min_samples": MIN_SAMPLES, "xi": 0.05}
    peer = sklearn.cluster.OPTICS(**params)
    return _job(X, "OPTICS", params, {"scikit-learn": partial(_fit, peer, X, "labels_")})


def _mean_shift(size: float) -> Job:
    """From every row, at a bandwidth of 1.5 standard deviations."""
    X = _rows(10_000, 2, size)
    peer = sklearn.cluster.MeanShift(bandwidth=3.0, n_jobs=-1)
    return _job(X, "MeanShift", {"bandwidth": 3.0}, {"scikit-learn": partial(_fit, peer, X, "labels_")})


def _lof(size: float) -> Job:
    X, result = _rows(25_000, 48, size), "negative_outlier_factor_"
    peer = sklearn.neighbors.LocalOutlierFactor(20, n_jobs=-1)
    return _job(
        X, "LocalOutlierFactor", {"n_neighbors": 20}, {"scikit-learn": partial(_fit, peer, X, result)}, result
    )


def _min_cov_det(size: float) -> Job:
    """One normal group, with a tenth of the rows moved away."""
    X = normal_groups(max(round(20_000 * size), _FEWEST_ROWS), 10, 1).rows
    X[::10] += 5
    peer = sklearn.covariance.MinCovDet(random_state=0)
    return _job(X, "MinCovDet", {}, {"scikit-learn": partial(_fit, peer, X, "location_")}, "location_")


WORKLOADS = [
    Workload("dbscan-2", partial(_dbscan, 2_000_000, 2)),
    Workload("dbscan-48", partial(_dbscan, 25_000, 48)),
    Workload("lof-48", _lof),
    *(
        Workload(f"hdbscan-{d}", partial(_hdbscan, n, d))
        for n, d in ((500_000, 2), (60_000, 8), (16_000, 48))
    ),
    Workload("dbscan-wide", _wide_dbscan),
    Workload("optics", partial(_optics, 20_000, 2), repeated=False),
    Workload("mean-shift", _mean_shift, repeated=False),
    Workload("min-cov-det", _min_cov_det),
]
