"""The metrics by name: their parameters, what they learn from the data, and how they prepare rows."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.metrics import CHEBYSHEV, EUCLIDEAN, SQEUCLIDEAN, Metric
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import (
    LARGEST_WEIGHT,
    check_choice,
    check_count,
    check_flag,
    check_number,
    unmasked_weights,
)
from gpuclust.data.source import Block, Source
from gpuclust.errors import InputError, Row, RowCount
from gpuclust.space.precomputed import without_negatives
from gpuclust.stats.means import one_cluster
from gpuclust.stats.moments import Moments
from gpuclust.stats.whitening import whiten

_CITYBLOCK = Metric("cityblock", "absolute")

#: Each metric before it has met data, and the parameters that it takes.
METRICS: dict[str, tuple[Metric, tuple[str, ...]]] = {
    "euclidean": (EUCLIDEAN, ("w",)),
    "sqeuclidean": (SQEUCLIDEAN, ("w",)),
    "cityblock": (_CITYBLOCK, ("w",)),
    "manhattan": (_CITYBLOCK, ("w",)),
    "chebyshev": (CHEBYSHEV, ("w",)),
    "minkowski": (Metric("minkowski", "power"), ("p", "w")),
    "mahalanobis": (Metric("mahalanobis", "square", root=True), ("cov", "VI")),
    "hamming": (Metric("hamming", "unequal"), ("w",)),
    "hamming_count": (Metric("hamming_count", "unequal"), ("w",)),
    "jaccard": (Metric("jaccard", "jaccard"), ("w",)),
    "dice": (Metric("dice", "absolute", over="sum"), ("w",)),
    "rogerstanimoto": (Metric("rogerstanimoto", "absolute", divisor=0.5, over="one_and_gap"), ("w",)),
    "sokalsneath": (Metric("sokalsneath", "absolute", divisor=0.5, over="either_and_gap"), ("w",)),
    "russellrao": (Metric("russellrao", "not_both"), ("w",)),
    "yule": (Metric("yule", "yule"), ("w",)),
    "seuclidean": (Metric("seuclidean", "square", root=True), ("V",)),
    "canberra": (Metric("canberra", "fraction"), ("w",)),
    "braycurtis": (Metric("braycurtis", "absolute", over="sum"), ("w",)),
    "jensenshannon": (Metric("jensenshannon", "divergence", divisor=2.0, root=True), ("base",)),
    "gower": (Metric("gower", "mixed", over="comparable"), ("w", "nominal", "ordinal", "asymmetric")),
    # For unit rows 1 − cos = ‖u − v‖² / 2, which does not cancel at small angles.
    "cosine": (Metric("cosine", "square", divisor=2.0), ("w",)),
    "correlation": (Metric("correlation", "square", divisor=2.0), ("w",)),
    "chi2": (Metric("chi2", "chi2"), ()),
    "haversine": (Metric("haversine", "arc"), ("degrees", "sphere_radius")),
    "dtw": (Metric("dtw", "dtw"), ("radius",)),
    "precomputed": (Metric("precomputed", "precomputed"), ()),
}

#: What scikit-learn also calls them.
_OTHER_NAMES = {"l1": "cityblock", "l2": "euclidean"}

#: Those that take each value for absent, if it is 0, or else for present.
BOOLEAN = ("jaccard", "dice", "rogerstanimoto", "sokalsneath", "russellrao", "yule")


def check_metric(name: Any, params: Any = None) -> Metric:
    """The metric of this name, with the parameters that need no data."""
    if not isinstance(params, dict | None):
        raise ValueError(f"metric_params must be a dict or None, not {params!r}.")
    params = params or {}
    if callable(name):
        return Metric("function", "function", function=partial(name, **params))
    name = _OTHER_NAMES.get(name, name) if isinstance(name, str) else name
    metric, allowed = METRICS[check_choice("metric", name, METRICS)]
    for key in params:
        if key not in allowed:
            takes = " and ".join(allowed) or "no parameters"
            raise ValueError(f"The {name} metric takes {takes}, not {key!r}.")
    if name == "minkowski":
        p = check_number("p", params.get("p", 2), 0.1)
        p = math.inf if p > 2**60 else p  # Nothing else is left of it in float64.
        return {1: _CITYBLOCK, 2: EUCLIDEAN, math.inf: CHEBYSHEV}.get(p, replace(metric, p=p))
    if name == "haversine":
        check_flag("degrees", degrees := params.get("degrees", False))
        radius = check_number("sphere_radius", params.get("sphere_radius", 1), 1e-100, 1e100)
        return replace(metric, degrees=bool(degrees), divisor=1 / radius)
    if params.get("base") is not None:
        return replace(
            metric, divisor=2 * math.log(check_number("base", params["base"], 1, 1e100, above=True))
        )
    if params.get("radius") is not None:
        return replace(metric, radius=min(check_count("radius", params["radius"], 0), 2**30))
    return metric


def fit_metric(name: Any, params: Any, source: Source, whole: bool = True) -> Metric:
    """The metric of this name for these rows. Under DTW each row is a series of one channel.

    Without `whole`, the rows need not fit in memory.
    """
    metric, params = check_metric(name, params), params or {}
    if metric.function:
        return metric
    if params.get("w") is not None:
        metric = _weighted(metric, checked_weights(params["w"], source.n_features))
    if name == "seuclidean":
        return _weighted(metric, _inverse_variances(params.get("V"), source))
    if name in ("hamming", "russellrao"):
        return replace(
            metric, divisor=float(source.n_features if metric.weights is None else metric.weights.sum())
        )
    if name == "mahalanobis":
        metric = _mahalanobis(metric, params.get("cov"), params.get("VI"), source)
        return replace(metric, origin=_middle(source, whole))
    return metric


def checked_weights(w: Any, d: int) -> np.ndarray:
    weights = to_numpy(unmasked_weights(w)).astype(np.float64)
    if weights.shape != (d,):
        raise ValueError(f"w must have shape ({d},), one weight for each feature, not {weights.shape}.")
    if not (np.all((weights >= 0) & (weights <= LARGEST_WEIGHT)) and weights.any()):
        raise ValueError(f"w must hold numbers from 0 to {LARGEST_WEIGHT:g}, and not only 0.")
    return weights


def _weighted(metric: Metric, weights: np.ndarray) -> Metric:
    columns = np.flatnonzero(weights)
    metric = replace(metric, columns=None if len(columns) == len(weights) else columns)
    if metric.name in ("cosine", "correlation"):
        return replace(metric, scales=np.sqrt(weights[columns]))
    if metric.name == "jaccard":  # Its one total holds only whole counts.
        metric = replace(metric, term="absolute", over="either")
    return metric if metric.term == "peak" else replace(metric, weights=weights[columns])


def _inverse_variances(V: Any, source: Source) -> np.ndarray:
    """A constant feature has no part."""
    if V is None:
        variances = Moments.of(source, one_cluster, 1, diagonal=True).squares[0] / max(source.n_rows - 1, 1)
        return 1 / np.where(variances > 0, variances, np.inf if variances.any() else 1)
    variances = to_numpy(V).astype(np.float64)
    if variances.shape != (source.n_features,) or not ((variances >= 1e-250) & (variances < np.inf)).all():
        raise ValueError(f"V must hold a variance above 0 for each of the {source.n_features} features.")
    return 1 / variances


def _mahalanobis(metric: Metric, cov: Any, inverse: Any, source: Source) -> Metric:
    d, noise = source.n_features, None
    if cov is not None and inverse is not None:
        raise ValueError("Give the mahalanobis metric cov or VI, not both.")
    if cov is None and inverse is None:
        if source.n_rows < 2:
            raise InputError(
                "A covariance cannot be estimated from one row (", RowCount(1), "). Give cov or VI."
            )
        whole = Moments.unweighted(source, one_cluster, 1)
        cov, noise = whole.covariances[0], whole.noise
    name, matrix = ("cov", cov) if inverse is None else ("VI", inverse)
    matrix = np.atleast_2d(to_numpy(matrix))
    if matrix.shape != (d, d):
        raise ValueError(
            f"{name} must have shape ({d}, {d}), as the rows have {d} features, not {matrix.shape}."
        )
    factors = whiten(matrix[None], name, noise, inverse=inverse is not None)
    return replace(metric, whitener=factors.whiteners[0, :, : max(factors.ranks[0], 1)].copy())


def _middle(source: Source, whole: bool) -> np.ndarray:
    """Each feature's median. Any origin gives the same distances; one among the rows keeps their digits.

    That of all rows does not change with their order. That of a few does not change with their blocks.
    """
    places = np.linspace(0, source.n_rows - 1, source.n_rows if whole else min(101, source.n_rows))
    rows = source.backend.to_host(source.take(places.round().astype(np.int64)))
    return np.array([np.median(column.astype(np.float64)) for column in rows.T])


def prepare(metric: Metric, block: Block, name: str = "X") -> Array:
    """A block's rows as the kernels of `metric` read them. An error calls the table `name`."""
    backend, rows, xp = block.backend, block.rows, block.backend.xp

    def refuse(bad: Array, fault: str) -> None:
        if xp.any(bad):
            row = block.user_rows(int(xp.argmax(xp.astype(bad, xp.uint8))))
            raise InputError(Row(int(row), name), f" {fault}.")

    if metric.columns is not None:
        rows = backend.asarray(xp.take(rows, backend.asarray(metric.columns), axis=1))
    if metric.whitener is not None:
        return backend.project(rows, backend.asarray(metric.origin), backend.asarray(metric.whitener))
    if metric.name in BOOLEAN:
        return xp.astype(rows != 0, xp.uint8)
    if metric.name == "dtw":
        lengths = backend.full((rows.shape[0], 1), rows.shape[1] // metric.channels, xp.float64)
        return xp.concat([lengths, xp.astype(rows, xp.float64)], axis=1)
    if metric.name == "precomputed":
        return without_negatives(backend, rows, name, block.span.start)
    if metric.name == "haversine":
        return _on_sphere(block, metric.degrees, refuse)
    if metric.name in ("chi2", "jensenshannon"):
        refuse(
            xp.any(rows < 0, axis=1), f"holds a negative value, which metric={metric.name!r} does not take"
        )
    if metric.name == "jensenshannon":
        sums = backend.pairwise(rows, backend.zeros((1, rows.shape[1]), xp.float64), _CITYBLOCK)
        refuse(sums[:, 0] == 0, "is all zeros, so it is no distribution. Drop or mask it")
        return xp.astype(rows, xp.float64) / sums
    if metric.name in ("cosine", "correlation"):
        rows = (
            xp.astype(rows, xp.float64) if metric.name == "cosine" else _centred(rows, backend, metric.scales)
        )
        if metric.scales is not None:
            rows *= backend.asarray(metric.scales)
        zero = backend.zeros((1, rows.shape[1]), xp.float64)
        peaks = backend.pairwise(rows, zero, CHEBYSHEV)
        kind = "all zeros" if metric.name == "cosine" else "constant"
        refuse(peaks[:, 0] == 0, f"is {kind}, so it has no {metric.name} distance. Drop or mask it")
        rows /= peaks
        rows /= backend.pairwise(rows, zero, EUCLIDEAN)
    return rows


def _on_sphere(block: Block, degrees: bool, refuse: Callable[[Array, str], None]) -> Array:
    """The unit vectors of latitudes and longitudes. The host makes them, as each library has its own sine."""
    backend, d = block.backend, block.rows.shape[1]
    if d != 2:
        raise ValueError(f"The haversine metric takes two columns, latitude and longitude, not {d}.")
    angles = backend.to_host(block.rows).astype(np.float64)
    latitudes, longitudes = (np.radians(angles) if degrees else angles).T
    unit, pole, turn = ("degrees", "90", "360") if degrees else ("radians", "π/2", "2π")
    hint = f"The haversine metric takes latitude and then longitude, in {unit}"
    slack = 1 + 1e-6  # float32 rounds π upward.
    refuse(backend.asarray(abs(latitudes) > np.pi / 2 * slack), f"has a latitude beyond ±{pole}. {hint}")
    refuse(backend.asarray(abs(longitudes) > 2 * np.pi * slack), f"has a longitude beyond ±{turn}. {hint}")
    across = np.cos(latitudes)
    vectors = across * np.cos(longitudes), across * np.sin(longitudes), np.sin(latitudes)
    return backend.asarray(np.column_stack(vectors))


def _centred(rows: Array, backend: Backend, scales: np.ndarray | None) -> Array:
    """Each row less its weighted mean.

    Less its first value before that, a constant row comes to exactly 0.
    """
    xp, d = backend.xp, rows.shape[1]
    rows = xp.astype(rows, xp.float64) - xp.astype(rows[:, :1], xp.float64)
    weights = np.ones(d) if scales is None else scales**2
    rows -= backend.project(rows, backend.zeros(d, xp.float64), backend.asarray(weights[:, None])) / float(
        weights.sum()
    )
    return rows
