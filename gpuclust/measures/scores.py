"""How good a labelling is."""

import math
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from gpuclust.backend import jobs
from gpuclust.backend.arrays import Array, to_numpy
from gpuclust.backend.dispatch import for_job
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import Sums
from gpuclust.data.checks import check_count, is_sparse
from gpuclust.data.inputs import as_source
from gpuclust.data.source import Block
from gpuclust.data.sparse import SparseSource, sparse_source
from gpuclust.measures.effort import require_time
from gpuclust.measures.labels import labels_for, read_labels, tame_labels
from gpuclust.progress import showing, task
from gpuclust.space import Space, as_space
from gpuclust.stats.means import means_by_label


def exact_sum(backend: Backend, values: Array) -> Sums:
    """The sum of some float64 values. Those of blocks add up, and `as_number` reads the result."""
    return backend.sum_exactly(values[:, None], backend.zeros(values.shape[0], backend.xp.int32), 1)


def as_number(backend: Backend, total: Sums) -> float:
    return float(total.values(backend)[0, 0])


def sse(X: Any, labels: Any, *, backend: str | Backend = "auto") -> float:
    """J, the sum of the squared distances from the rows to the means of their clusters.

    Parameters
    ----------
    X : array-like of shape (n, d)
    labels : array-like of shape (n,), or a fitted model
        Rows with a negative, masked or missing label are left out.
    backend : {"auto", "cuda", "cpu", "portable"}

    Returns
    -------
    float

    Examples
    --------
    >>> from gpuclust import sse
    >>> sse([[0], [2], [10], [14]], [0, 0, 1, 1])
    10.0
    """
    source = sparse_source(X, backend) if is_sparse(X) else as_source(X, backend)
    source, classes, labeller = read_labels(source, labels_for(X, labels))
    k = len(classes)
    if isinstance(source, SparseSource):
        source.require_room_for(k)
    _, means = means_by_label(source, labeller, k + 1)

    def errors(block: Block) -> Sums:
        chosen, codes = block.backend, labeller(block)
        squares = chosen.squared_errors(block.rows, chosen.asarray(means), codes)
        return exact_sum(chosen, chosen.xp.where(codes < k, squares, 0.0))

    return as_number(source.backend, source.reduce(errors))


def silhouette(
    X: Any,
    labels: Any,
    metric: str = "euclidean",
    *,
    metric_params: dict[str, Any] | None = None,
    per_row: bool = False,
    sample_size: int | None = None,
    random_state: Any = None,
    backend: str | Backend = "auto",
    verbose: bool = False,
) -> Any:
    """The mean silhouette width, from every pair of rows, without holding the distance matrix.

    A row's width is (b − a) / max(a, b): a is its mean distance to the others of its cluster, and b its
    least mean distance to another cluster. A row alone in its cluster has the width 0.

    Parameters
    ----------
    X : array-like
        Rows, series or a distance matrix, as `metric` requires.
    labels : array-like of shape (n,), or a fitted model
        Rows with a negative, masked or missing label are left out.
    metric : str
        A metric of `cdist`, or "precomputed". With a model of a mixed table, the default is "gower".
    metric_params : dict, optional
    per_row : bool
        Return each row's width, NaN for those left out.
    sample_size : int, optional
        Score so many random rows among themselves.
    random_state : int, RandomState, Generator or None
        A number draws the rows that it draws in scikit-learn.
    backend : {"auto", "cuda", "cpu", "portable"}
    verbose : bool

    Returns
    -------
    float, or with `per_row` an array of shape (n,)
        From −1 to 1; higher is better.

    References
    ----------
    P. J. Rousseeuw, Silhouettes, Journal of Computational and Applied Mathematics 20, 1987.

    Examples
    --------
    >>> from gpuclust import silhouette
    >>> silhouette([[0], [1], [4], [9]], [0, 0, 1, -1], per_row=True).round(2).tolist()
    [0.75, 0.67, 0.0, nan]
    """
    if metric == "euclidean" and getattr(labels, "metric", None) == "gower":
        metric, metric_params = "gower", labels.metric_params
    elif metric == "euclidean" and getattr(labels, "_reads_mixed", False):
        metric, metric_params = "gower", {"nominal": labels.nominal, "ordinal": labels.ordinal}
    backend = for_job(backend, lambda rows: jobs.distances(rows, rows.n, metric))
    with showing(verbose):
        space = as_space(X, metric, metric_params, backend, sparse=True)
        if hasattr(labels, "predict"):  # It needs X itself: `space` may hold codes, or padded series.
            labels = tame_labels(labels, X)
        source, classes, labeller = read_labels(space.source, labels)
        codes = space.backend.to_host(source.reduce(labeller))
        if sample_size is not None:
            rng = (
                random_state
                if isinstance(random_state, np.random.Generator)
                else check_random_state(random_state)
            )
            codes = codes.copy()
            codes[rng.permutation(space.n)[check_count("sample_size", sample_size) :]] = len(classes)
        named = np.flatnonzero(codes < len(classes))
        used = np.unique(codes[named])
        if len(used) < 2:
            raise ValueError(f"A silhouette needs 2 clusters or more, but the labels name {len(used)}.")
        what = f"The silhouette of {len(named):,} rows"
        require_time(
            space, len(named) ** 2, what, "Score a random sample of them: sample_size=20_000 is plenty."
        )
        widths = widths_of(space, np.where(codes < len(classes), codes, -1))
    return space.source.per_row(widths, np.nan) if per_row else math.fsum(widths[named]) / len(named)


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **params: Any,
) -> float:
    """`silhouette`, as scikit-learn calls it. As there, a negative label is a cluster like any other.

    Parameters
    ----------
    X, labels, metric, sample_size, random_state
        As for `silhouette`.
    **params
        The metric's, and `backend` and `verbose`. scikit-learn's `n_jobs` and `working_memory` are ignored.

    Returns
    -------
    float

    Examples
    --------
    >>> from gpuclust import silhouette_score
    >>> silhouette_score([[0], [0], [4], [4]], [-1, -1, 1, 1])
    1.0
    """
    options = _options_in(params)
    return silhouette(
        X, _all_named(labels), metric, sample_size=sample_size, random_state=random_state, **options
    )


def silhouette_samples(X: Any, labels: Any, *, metric: Any = "euclidean", **params: Any) -> Any:
    """Each row's part of `silhouette_score`.

    Parameters
    ----------
    X, labels, metric, **params
        As for `silhouette_score`.

    Returns
    -------
    array of shape (n,)

    Examples
    --------
    >>> from gpuclust import silhouette_samples
    >>> silhouette_samples([[0], [1], [4]], [0, 0, 1]).round(2).tolist()
    [0.75, 0.67, 0.0]
    """
    return silhouette(X, _all_named(labels), metric, per_row=True, **_options_in(params))


def _options_in(params: dict[str, Any]) -> dict[str, Any]:
    """The arguments of `silhouette`, from keywords that mix the metric's with those of how to run."""
    options = {name: value for name, value in params.items() if name in ("backend", "verbose")}
    not_the_metrics = (*options, "n_jobs", "working_memory")
    options["metric_params"] = {name: value for name, value in params.items() if name not in not_the_metrics}
    return options


def _all_named(labels: Any) -> np.ndarray:
    return np.unique(to_numpy(labels), return_inverse=True)[1]


def widths_of(space: Space, labels: np.ndarray) -> np.ndarray:
    """Each row's silhouette width, among two clusters or more; NaN for a negative label."""
    named = np.flatnonzero(labels >= 0)
    used, codes = np.unique(labels[named], return_inverse=True)
    widths = np.full(space.n, np.nan)
    widths[named] = _widths(space if len(named) == space.n else space.subset(named), codes, len(used))
    return widths


def dispersion(space: Space, labels: np.ndarray) -> float:
    """Each cluster's distances over twice its size, summed.

    Of squared Euclidean distances that is the SSE.
    """
    backend, total = space.backend, 0.0
    for label in np.unique(labels[labels >= 0]):
        members = space.subset(np.flatnonzero(labels == label))
        total += backend.to_host(members.sums(backend.zeros(members.n, backend.xp.int32), 1)).sum() / (
            2 * members.n
        )
    return total


def _widths(space: Space, codes: np.ndarray, k: int) -> np.ndarray:
    """Each row's width, from the sums of its distances to each cluster, for a run of rows at a time."""
    backend, xp = space.backend, space.backend.xp
    labels = backend.asarray(codes, xp.int32)
    clusters = xp.astype(backend.arange(k), xp.int32)[:, None]
    sizes = np.bincount(codes).astype(np.float64)
    divisors = backend.asarray(sizes)[:, None]
    own_sums = backend.zeros(space.n, xp.float64)
    least_means = backend.zeros(space.n, xp.float64)
    with task("Silhouette", space.n) as advance:
        for piece in backend.column_pieces(max(k, space.n // 64), space.n):
            sums = space.sums(labels, k, piece)
            inside = clusters == labels[piece]
            own_sums[piece] = xp.sum(xp.where(inside, sums, 0.0), axis=0)
            least_means[piece] = xp.min(xp.where(inside, math.inf, sums / divisors), axis=0)
            advance(piece.stop - piece.start)
    companions = sizes[codes] - 1
    a = backend.to_host(own_sums) / np.maximum(companions, 1)
    b = backend.to_host(least_means)
    return np.divide(b - a, np.maximum(a, b), out=np.zeros(space.n), where=(companions > 0) & (a != b))
