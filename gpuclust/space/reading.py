"""From what a user passes to a `Space`: a table, a matrix of distances, series or text."""

from dataclasses import replace
from typing import Any

from gpuclust.backend.arrays import with_dlpack
from gpuclust.backend.metrics import Metric
from gpuclust.backend.portable import Backend
from gpuclust.backend.sparse import SparseBackend
from gpuclust.data.checks import is_sparse, refuse_sparse
from gpuclust.data.inputs import in_memory, require_room
from gpuclust.data.names import check_parameter_names
from gpuclust.data.source import ArraySource
from gpuclust.space.base import Space
from gpuclust.space.categories import as_numbers, check_not_rounded, encode, needs_words
from gpuclust.space.gower import check_comparable, gower_queries, gower_space
from gpuclust.space.matrix import MatrixSpace
from gpuclust.space.metrics import check_metric, fit_metric, prepare
from gpuclust.space.near_pairs import TRANSFORMING, TransformedSpace
from gpuclust.space.precomputed import looks_precomputed, read_matrix
from gpuclust.space.series import is_table, pack_series
from gpuclust.space.sparse import sparse_queries, sparse_space


def as_space(
    X: Any,
    metric: Any = "euclidean",
    params: Any = None,
    backend: str | Backend = "auto",
    sparse: bool = False,
) -> Space:
    """As `read_space`, for a job that also takes a matrix, and so must not mistake one for rows.

    Parameters
    ----------
    X : array-like
        Rows, series, text or a distance matrix, as `metric` requires. Masked rows are left out.
    metric : str
        A metric of `cdist`, or "precomputed".
    params : dict, optional
        The metric's parameters.
    backend : {"auto", "cuda", "cpu", "portable"}
    sparse : bool
        Whether the job can work on sparse rows.

    Returns
    -------
    Space
        Its `source` leads back to the user's rows.
    """
    if metric == "russellrao":
        raise ValueError(
            "Under russellrao a row is not at 0 from itself, so only cdist and pdist take it. "
            "Give what pdist makes of it as metric='precomputed'."
        )
    if not sparse:
        refuse_sparse(X)
    space = read_space(X, metric, params, backend)
    if metric == "euclidean" and not is_sparse(X) and looks_precomputed(space.backend, space.source.rows):
        raise ValueError(
            "The data looks like a matrix of distances: it is square and symmetric, with 0 on its diagonal. "
            "If it is one, pass metric='precomputed'. If these are rows of features, pass "
            "metric='minkowski', which gives the Euclidean distances between them."
        )
    return space


def read_space(X: Any, metric: Any, params: Any, backend: str | Backend, among: bool = True) -> Space:
    """X, checked and on the backend, under the metric of this name fitted to it.

    `among` says that its rows will be measured against each other.
    """
    if is_sparse(X):
        return sparse_space(X, metric, params, backend)
    X = with_dlpack(X)
    unfitted = check_metric(metric, params)
    check_parameter_names(X, params)
    if metric == "precomputed":
        source, matrix = read_matrix(X, backend)
        return _of_input(MatrixSpace(source.backend, matrix, source.n_rows), source)
    if metric == "gower":
        space = gower_space(X, unfitted, params or {}, backend)
        if among:
            check_comparable(space)
        return space
    if metric == "dtw" and not is_table(X):
        source, channels, float32 = pack_series(X, backend)
        space = Space(source.backend, source.rows, replace(unfitted, channels=channels))
        return _of_input(space, source, float32)
    X, words = (X, None) if is_plain(X, metric) else encode(X)
    source = in_memory(X, backend)
    if unfitted.term == "unequal":
        check_not_rounded(X, source)
    return _table(source, replace(fit_metric(metric, params, source), words=words), "X")


def is_plain(X: Any, metric: Any) -> bool:
    """Whether under this metric X is a table of numbers, and not a matrix, a collection of series or text."""
    if metric in ("hamming", "hamming_count"):
        return not needs_words(X)
    return is_table(X) if metric == "dtw" else metric not in ("precomputed", "gower")


def as_queries(
    X: Any, metric: Metric, backend: str | Backend, n_features: int | None, name: str = "X"
) -> Space:
    """New rows or series under a metric that was fitted to others, which had `n_features` columns."""
    if isinstance(backend, SparseBackend):
        return sparse_queries(X, metric, backend, n_features, name)
    X = with_dlpack(X)
    if metric.name == "gower":
        return gower_queries(X, metric, backend, name)
    if metric.name == "dtw" and not is_table(X):
        source, channels, float32 = pack_series(X, backend, name)
        space = _of_input(Space(source.backend, source.rows, metric), source, float32)
    else:
        if metric.words is not None:
            X = encode(X, metric.words, name)[0]
        elif metric.term == "unequal" and needs_words(X):
            X = as_numbers(X)
        source, channels = in_memory(X, backend, name=name), 1
        if metric.name != "dtw" and source.n_features != n_features:
            raise ValueError(
                f"{name} has {source.n_features} features, but is measured against {n_features}."
            )
        space = _table(source, metric, name)
    if channels != metric.channels:
        raise ValueError(
            f"The series of {name} have {channels} channels, but are measured against {metric.channels}."
        )
    return space


def _table(source: ArraySource, metric: Metric, name: str) -> Space:
    backend = source.backend
    if metric.name in (*TRANSFORMING, "dtw"):  # These make a float64 copy, and a temporary as large.
        require_room(source.backend, source.rows.shape, 16, name)
    rows = prepare(metric, source.block, name)
    if metric.name in TRANSFORMING and metric.scales is None:
        space: Space = TransformedSpace(backend, rows, metric, source.rows)
    else:
        space = Space(backend, rows, metric)
    return _of_input(space, source, source.rows.dtype == backend.xp.float32)


def _of_input(space: Space, source: ArraySource, float32: bool = False) -> Space:
    space.source = source
    space.float32 = float32
    return space
