"""Distance matrices, in SciPy's shapes and under its names."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.backend import jobs
from gpuclust.backend.arrays import Array, free_host_memory, require_memory, with_dlpack
from gpuclust.backend.condensed import place
from gpuclust.backend.dispatch import for_job
from gpuclust.backend.portable import Backend
from gpuclust.data.names import check_names, column_names
from gpuclust.data.sparse import like
from gpuclust.measures.effort import require_time
from gpuclust.progress import is_showing, showing, task
from gpuclust.space import MatrixSpace, Space
from gpuclust.space.gower import check_comparable
from gpuclust.space.reading import as_queries, read_space

_ADVICE = "Give out= a memory map, such as numpy.lib.format.open_memmap makes."
_FEWER = "Use fewer rows."


def cdist(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    out: Any = None,
    backend: str | Backend = "auto",
    verbose: bool = False,
    **params: Any,
) -> Any:
    """The distance from each row of X to each row of Y.

    Parameters
    ----------
    X, Y : array-like of shape (n, d) and (m, d)
        Y defaults to X. Under "dtw" each may also be a list of series of any lengths, or an array of
        shape (n, steps, channels). "gower" and the Hamming metrics also take text. Either may be sparse.
    metric : str or function
        "euclidean", "sqeuclidean", "seuclidean", "cityblock" or "manhattan", "chebyshev", "minkowski",
        "mahalanobis", "canberra", "braycurtis", "cosine", "correlation", "chi2", "jensenshannon", "hamming",
        "hamming_count", "jaccard", "dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule",
        "haversine", "gower" or "dtw"; or a function of two rows.
    out : float array of shape (n, m), optional
        Filled block by block and returned. It may be a memory map larger than the memory.
    backend : {"auto", "cuda", "cpu", "portable"}
    verbose : bool
        Show a progress bar.
    **params
        `p` for "minkowski"; `w`, weights of the features, as in SciPy; `V` for "seuclidean", and `cov` or its
        inverse `VI` for "mahalanobis" (default: those of X alone); `radius` for "dtw"; `base` for
        "jensenshannon"; `nominal`, `ordinal` and `asymmetric`, which name columns, for "gower".

    Returns
    -------
    array of shape (n, m)
        float32 if X and Y both are, else float64. A masked row's distances are NaN.

    Examples
    --------
    >>> from gpuclust import cdist
    >>> cdist([[0, 0], [3, 4]], [[0, 0]]).tolist()
    [[0.0], [5.0]]
    >>> cdist([[0, 1, 2]], [[0, 0, 1, 1, 4]], "dtw").tolist()
    [[2.0]]
    """
    Y = None if Y is X else with_dlpack(Y)
    X = like(with_dlpack(X), Y)
    width = jobs.Rows.of(X if Y is None else Y).n
    backend = for_job(backend, lambda rows: jobs.distances(rows, width, metric, returned=True), beside=Y)
    with showing(verbose):
        rows = columns = _read(X, metric, params, backend, among=Y is None)
        if Y is not None:
            check_names(Y, None if metric == "dtw" else column_names(X), "Y")  # Steps need not match.
            columns = as_queries(Y, rows.metric, rows.backend, rows.source.n_features, "Y")
            check_comparable(rows, columns, "Y")
        chosen = rows.backend
        shape = rows.source.n_given, columns.source.n_given
        dtype = "float32" if rows.float32 and columns.float32 else "float64"
        in_one_block = out is None and shape == (rows.n, columns.n)
        stays = in_one_block and rows.source.native  # The result is an array of the backend, as X was.
        if out is None:
            _require_room(shape, dtype, chosen.free_memory() if stays else free_host_memory())
        what = f"Measuring {rows.n:,} × {columns.n:,} distances"
        require_time(rows, rows.n * columns.n, what, _FEWER, columns)
        if stays or (in_one_block and chosen.xp is np and not verbose):
            return rows.precise_block(None, columns, getattr(chosen.xp, dtype))
        out = np.empty(shape, dtype) if out is None else _check_out(out, shape, rows, columns)
        _fill(out, rows, columns)
        return out


def pdist(
    X: Any,
    metric: Any = "euclidean",
    *,
    out: Any = None,
    backend: str | Backend = "auto",
    verbose: bool = False,
    **params: Any,
) -> Any:
    """The n(n − 1)/2 distances between the rows of X: those above the diagonal of `cdist(X)`, by rows.

    Parameters
    ----------
    X, metric, out, backend, verbose, **params
        As for `cdist`.

    Returns
    -------
    array of shape (n(n − 1)/2,)
        float32 if X is, else float64. A masked row's distances are NaN.

    Examples
    --------
    >>> from gpuclust import pdist
    >>> pdist([[0, 0], [1, 2], [4, 2]], "manhattan").tolist()
    [3.0, 6.0, 3.0]
    """
    backend = for_job(backend, lambda rows: jobs.distances(rows, rows.n / 2, metric, returned=True))
    with showing(verbose):
        space = _read(X, metric, params, backend)
        chosen, n, native = space.backend, space.source.n_given, space.source.native
        shape = (n * (n - 1) // 2,)
        dtype = "float32" if space.float32 else "float64"
        if out is not None:
            _check_out(out, shape, space)
        else:
            _require_room(shape, dtype, chosen.free_memory() if native else free_host_memory())
            out = chosen.zeros(shape, getattr(chosen.xp, dtype)) if native else np.empty(shape, dtype)
        if n == space.n:
            return condensed(space, _FEWER, out)
        require_time(space, space.n**2 / 2, f"The distance matrix of {space.n:,} rows", _FEWER)
        out[...] = np.nan
        kept = space.source.user_rows(np.arange(space.n))
        for row, distances in _upper_rows(space, on_host=True):
            out[place(kept[row], kept[row + 1 :], n)] = distances
        return out


def condensed(space: Space, advice: str = _FEWER, out: Any = None) -> Any:
    """The upper triangle by rows, in a new host array or in `out`. `advice` ends a refusal."""
    size = space.n * (space.n - 1) // 2
    what = f"The distance matrix of {space.n:,} rows"
    require_time(space, size, what, advice)
    if out is None:
        require_memory(8 * size, free_host_memory(), what, advice)
        out = np.empty(size)
    on_host = isinstance(out, np.ndarray)
    if isinstance(space, MatrixSpace) and space.whole and space.matrix.ndim == 1:
        backend = space.backend
        out[...] = backend.to_host(space.matrix) if on_host else backend.asarray(space.matrix, out.dtype)
        return out
    if (
        type(space) is Space
        and not is_showing()
        and space.backend.fill_triangle(space.rows, space.metric, out)
    ):
        return out
    filled = 0
    for _, distances in _upper_rows(space, on_host, out.dtype):
        out[filled : filled + distances.shape[0]] = distances
        filled += distances.shape[0]
    return out


def _upper_rows(space: Space, on_host: bool, dtype: Any = None) -> Iterator[tuple[int, Array]]:
    """Each row but the last, and its distances to the later ones: on the host, or else in `dtype`."""
    backend, n = space.backend, space.n
    start = 0
    with task("Distances", n - 1) as advance:
        while start < n - 1:
            # What a block has below the diagonal is wasted, so it is kept low.
            height = max(16, min(backend.block_elements // (n - start), n // 24))
            stop = min(start + height, n - 1)
            block = space.precise_block(slice(start, stop), slice(start + 1, n))
            block = backend.to_host(block) if on_host else backend.asarray(block, dtype)
            for row in range(stop - start):
                yield start + row, block[row, row:]
            advance(stop - start)
            start = stop


def _read(X: Any, metric: str, params: dict[str, Any], backend: str | Backend, among: bool = True) -> Space:
    if metric == "precomputed":
        raise ValueError("metric='precomputed' is for estimators: there are no distances left to compute.")
    return read_space(X, metric, params, backend, among)


def _require_room(shape: tuple[int, ...], dtype: str, free: int) -> None:
    what = f"A matrix of {' × '.join(f'{side:,}' for side in shape)} distances"
    require_memory(np.prod(shape, dtype=object) * np.dtype(dtype).itemsize, free, what, _ADVICE)


def _check_out(out: Any, shape: tuple[int, ...], *inputs: Space) -> np.ndarray:
    if not (isinstance(out, np.ndarray) and out.dtype.kind == "f" and out.flags.writeable):
        raise ValueError("out must be a writeable NumPy array or memory map of floats.")
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}.")
    if any(
        isinstance(each.rows, np.ndarray) and np.may_share_memory(out, each.source.rows) for each in inputs
    ):
        raise ValueError("out must not overlap the input.")
    return out


def _fill(out: np.ndarray, rows: Space, columns: Space) -> None:
    backend, masked = rows.backend, out.shape != (rows.n, columns.n)
    dtype = backend.xp.float32 if out.dtype == np.float32 else None
    if masked:
        out[...] = np.nan
        kept_rows, kept_columns = (each.source.user_rows(np.arange(each.n)) for each in (rows, columns))
    with task("Distances", rows.n) as advance:
        for piece in backend.pieces(rows.n, columns.n // 4):
            block = backend.to_host(rows.precise_block(piece, columns, dtype))
            out[np.ix_(kept_rows[piece], kept_columns) if masked else piece] = block
            advance(len(block))
