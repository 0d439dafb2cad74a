"""Exact neighbours: the k nearest rows, and all pairs within a radius."""

from typing import Any

import numpy as np

from gpuclust.backend import jobs
from gpuclust.backend.arrays import with_dlpack
from gpuclust.backend.dispatch import for_job
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import check_count, check_number
from gpuclust.data.names import check_names, column_names
from gpuclust.data.source import unmasked
from gpuclust.data.sparse import like
from gpuclust.measures.searches import close_pairs, nearest_rows
from gpuclust.space import Space, as_space
from gpuclust.space.gower import check_comparable
from gpuclust.space.reading import as_queries, read_space


def neighbors(
    X: Any,
    k: int,
    Y: Any = None,
    *,
    metric: str = "euclidean",
    metric_params: dict[str, Any] | None = None,
    backend: str | Backend = "auto",
) -> tuple[Any, Any]:
    """The k rows of X that are nearest to each row of Y; without Y, to each row of X, itself left out.

    The search is exact. Of equally near rows, the one with the lowest index comes first.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Or series, text or a distance matrix, as `metric` requires. A masked row is nobody's neighbour.
    k : int
    Y : array-like of shape (m, d), optional
    metric : str
        A metric of `cdist`; or, without Y, "precomputed".
    metric_params : dict, optional
    backend : {"auto", "cuda", "cpu", "portable"}

    Returns
    -------
    distances : float64 array of shape (m, k)
        The nearest first. NaN for a masked row of Y.
    indices : int64 array of shape (m, k)
        Rows of X. -1 for a masked row of Y.

    Examples
    --------
    >>> from gpuclust import neighbors
    >>> distances, indices = neighbors([[0], [1], [5], [7]], 2)
    >>> indices.tolist()
    [[1, 2], [0, 2], [3, 1], [2, 1]]
    >>> neighbors([[0], [1], [5], [7]], 1, [[4.5]])[0].tolist()
    [[0.5]]
    """
    k = check_count("k", k)
    space, queries = _read(X, Y, metric, metric_params, backend)
    indices, distances = nearest_rows(space, queries, k)
    if space.source.kept is not None:
        indices = space.source.user_rows(indices)
    kept = (queries or space).source.kept
    export = space.source.export
    return export(unmasked(distances, kept, np.nan)), export(unmasked(indices, kept, -1))


def pairs_within(
    X: Any,
    radius: float,
    Y: Any = None,
    *,
    metric: str = "euclidean",
    metric_params: dict[str, Any] | None = None,
    backend: str | Backend = "auto",
) -> tuple[Any, Any, Any]:
    """Every pair of a row of X and a row of Y that are no further apart than the radius.

    Without Y, every such pair of rows of X, once. A radius whose pairs would not fit in memory is refused.

    Parameters
    ----------
    X : array-like of shape (n, d)
        Or series, text or a distance matrix, as `metric` requires. Masked rows are in no pair.
    radius : float
        In the units of the metric. 0 gives the duplicates.
    Y : array-like of shape (m, d), optional
    metric : str
        A metric of `cdist`; or, without Y, "precomputed".
    metric_params : dict, optional
    backend : {"auto", "cuda", "cpu", "portable"}

    Returns
    -------
    i, j : int64 arrays
        Rows of X and of Y, sorted by i and then by j. Without Y, both are rows of X, and i < j.
    distances : float64 array

    Examples
    --------
    >>> from gpuclust import pairs_within
    >>> i, j, distances = pairs_within([[0], [1], [5], [7]], 2)
    >>> i.tolist(), j.tolist(), distances.tolist()
    ([0, 2], [1, 3], [1.0, 2.0])
    """
    radius = check_number("radius", radius)
    space, queries = _read(X, Y, metric, metric_params, backend)
    others = queries or space
    first, second, distances = close_pairs(space, queries, radius)
    i, j = (first, second) if queries is None else (second, first)
    order = np.argsort(i * others.n + j)
    export = space.source.export
    return (
        export(space.source.user_rows(i[order])),
        export(others.source.user_rows(j[order])),
        export(distances[order]),
    )


def _read(X: Any, Y: Any, metric: str, params: Any, backend: str | Backend) -> tuple[Space, Space | None]:
    """The rows to search, with the metric fitted to them; and the queries, if there are any."""
    X = like(with_dlpack(X), Y)
    if Y is None:
        backend = for_job(backend, lambda rows: jobs.neighbor_searches(rows, metric))
        return as_space(X, metric, params, backend, sparse=True), None
    if metric == "precomputed":
        raise ValueError("metric='precomputed' takes no Y: the matrix holds only the distances within X.")
    Y = with_dlpack(Y)
    n_queries = jobs.Rows.of(Y).n
    backend = for_job(backend, lambda rows: jobs.distances(rows, n_queries, metric), beside=Y)
    space = read_space(X, metric, params, backend, among=False)
    check_names(Y, None if metric == "dtw" else column_names(X), "Y")  # The steps of series need not match.
    queries = as_queries(Y, space.metric, space.backend, space.source.n_features, "Y")
    check_comparable(space, queries, "Y")
    return space, queries
