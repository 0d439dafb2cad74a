"""Turns what a user passes as X into a `Source`."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from gpuclust.backend.arrays import free_host_memory, is_on_card, require_memory, to_numpy, with_dlpack
from gpuclust.backend.choice import may_pay
from gpuclust.backend.dispatch import Auto, for_job, get_backend
from gpuclust.backend.jobs import Rows
from gpuclust.backend.portable import Backend
from gpuclust.data import pieces
from gpuclust.data.checks import check_values, host_rows, native_rows, refuse_sparse, stored_type
from gpuclust.data.source import ArraySource, Block, Source, opened
from gpuclust.data.spill import Spill, map_behind
from gpuclust.data.stream_source import StreamSource, checked
from gpuclust.data.vectors import spread_vectors, with_feature_names

#: Up to this many values are taken to fit: asking for the free memory would be a real share of their time.
FEW_VALUES = 1 << 16
#: The same on the host, where asking is slower, and a few megabytes are always to be had.
_FEW_ON_HOST = 1 << 20

_ADVICE = "KMeans, ISODATA, Birch, CURE, CLARA and the mixtures work block by block; else give a sample."


def as_source(X: Any, backend: str | Backend = "auto", sample_weight: Any = None) -> Source:
    """X, checked, for an algorithm that can work block by block. A plain "auto" means a job of one pass."""
    X = _as_table(X, "X")
    backend = for_job(backend)
    source: Source
    if isinstance(X, Source):
        source = _moved(X, backend)
    elif is_dask(X):
        from gpuclust.data.dask_source import from_collection

        source = from_collection(X, _for_workers(X, backend))
    elif _streams(X, chosen := get_backend(backend, X, streamed=map_behind(X) is not None)):
        source = _in_pieces(X, chosen)
    else:
        source = in_memory(X, chosen)
    return source if sample_weight is None else source.weighted(sample_weight)


def in_memory(
    X: Any, backend: str | Backend = "auto", sample_weight: Any = None, name: str = "X"
) -> ArraySource:
    """All of X, checked, as one block on the backend."""
    X = _as_table(X, name)
    backend = for_job(backend)
    if isinstance(X, ArraySource):
        source = _moved(X, backend)
    elif isinstance(X, Source) or is_dask(X):
        blocks = X if isinstance(X, Source) else as_source(X, backend)
        source = _gather(blocks, get_backend(backend, rows=_rows_of(blocks)), name)
    else:
        source = _one_block(X, get_backend(backend, X), name)
    return source if sample_weight is None else source.weighted(sample_weight)


def gathered(source: Source, row_bytes: int) -> ArraySource:
    """A few rows as one block, with `row_bytes` to spare for each: on the CPU if a card lacks the room."""
    rows = _rows_of(source)
    held = 0 if isinstance(source, ArraySource) else rows.nbytes
    if pieces.on_host(source.backend) or held + rows.n * row_bytes <= source.backend.free_memory() // 2:
        return in_memory(source, source.backend)
    return _gather(source, get_backend("cpu"), "X")


def stream(blocks: Iterable[Any], backend: str | Backend = "auto") -> Source:
    """Rows that come in blocks, as an X for any estimator. They need not fit in memory.

    Parameters
    ----------
    blocks : iterable of 2-d arrays, masked arrays or DataFrames
        Read once, and kept in their own type in temporary files (in TMPDIR) until the result is dropped.
    backend : "auto", "cuda", "cpu" or "portable"
        Where the passes over these rows run, for an estimator whose own `backend` is "auto". If both are
        "auto", each job chooses.

    Returns
    -------
    Source
        It can be given to any number of fits.

    Examples
    --------
    >>> from gpuclust import KMeans, stream
    >>> rows = stream([[i], [i + 1]] for i in (0, 10))
    >>> KMeans(2, init=[[0], [1]]).fit(rows).labels_.tolist()
    [0, 0, 1, 1]
    """
    chosen, headers = get_backend(for_job(backend)), list[Any]()

    def noted(block: Any) -> Any:
        if not headers and hasattr(block, "iloc") and len(block):
            headers.append(block.iloc[:0].copy())
        return block

    source = StreamSource(pieces.numbered(pieces.read(map(noted, blocks), chosen, Spill())), chosen)
    source.header = headers[0] if headers else None
    return checked(source)


def is_dask(X: Any) -> bool:
    return hasattr(type(X), "__dask_graph__") and hasattr(type(X), "to_delayed")


def header(X: Any) -> Any:
    """What scikit-learn can read the names of X's columns from."""
    X = opened(X)
    if isinstance(X, StreamSource) and X.header is not None:
        return X.header
    return X._meta if is_dask(X) else with_feature_names(X)


def _as_table(X: Any, name: str) -> Any:
    """X with a shape from which the size of the job can be read."""
    refuse_sparse(X, name)
    return spread_vectors(with_dlpack(opened(X)), name)


def _rows_of(source: Source) -> Rows:
    if isinstance(source, StreamSource):
        return Rows.of(source.pieces[0].rows)._replace(n=source.n_rows)
    return Rows.of(source.rows) if isinstance(source, ArraySource) else Rows(source.n_rows, source.n_features)


def _moved(source: Any, backend: str | Backend) -> Any:
    """A source where this job is to run. It stays where someone chose to put it, but for a stream."""
    streamed = isinstance(source, StreamSource)
    unplaced = source.backend.by_default and not source.native
    if unplaced or (streamed and backend != "auto"):
        return source.on(get_backend(backend, rows=_rows_of(source), streamed=streamed))
    return source


def _for_workers(X: Any, backend: str | Backend) -> str | Backend:
    """Each worker sees only its chunks, so it is decided here whether the whole job is worth their cards."""
    if not isinstance(backend, Auto):
        return backend
    has_known_shape = not hasattr(X, "columns") and not math.isnan(X.size)
    is_small = has_known_shape and not may_pay(backend.estimate(Rows.of(X)))
    return for_job("auto") if is_small else "auto"


def _streams(X: Any, backend: Backend) -> bool:
    """Whether X is a table that is too large to work on at once, or on disk and of several pieces."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    if len(shape) != 2 or math.prod(shape) <= FEW_VALUES:
        return False
    if _is_native(X, backend):
        return is_on_card(X) and shape[0] * pieces.widest_row_bytes(shape[1]) > backend.free_memory()
    if not hasattr(X, "__array__"):
        return False
    array, host = isinstance(X, np.ndarray), pieces.on_host(backend)
    stored = stored_type(X.dtype if array else np.float64)
    ready = array and X.flags.c_contiguous and X.dtype == stored and not np.ma.isMaskedArray(X)
    # A map that a card can take as it is, and hold whole, is fastest as one block.
    if map_behind(X) is not None and (host or not ready):
        return shape[0] > pieces.rows_per_piece(shape[1], backend)
    if host and math.prod(shape) <= _FEW_ON_HOST:
        return False
    own = pieces.working_bytes(shape[1], stored.itemsize, host) + (0 if ready else shape[1] * stored.itemsize)
    return shape[0] * (own if host else pieces.widest_row_bytes(shape[1])) > backend.free_memory()


def _is_native(X: Any, backend: Backend) -> bool:
    return pieces.is_foreign(X) and backend.owns(X)


def _in_pieces(X: Any, backend: Backend) -> StreamSource:
    if native := _is_native(X, backend):
        found = pieces.cut_in_place(X, backend, Spill())
    else:
        found = pieces.cut(to_numpy(X) if pieces.is_foreign(X) else X, backend, Spill())
    return checked(StreamSource(pieces.numbered(found), backend, native=native))


def require_room(backend: Backend, shape: tuple[int, ...], item_bytes: int, name: str = "X") -> None:
    """Refuse rows if a card has no room for `item_bytes` more for each value, and for the work on them."""
    if math.prod(shape) > FEW_VALUES and not pieces.on_host(backend):
        n, d = shape
        needed = n * (d * item_bytes + pieces.working_bytes(d, item_bytes, host=False))
        advice = f'{_ADVICE} Or use backend="cpu".'
        require_memory(needed, backend.free_memory(), f"Holding all rows of {name}", advice)


def _one_block(X: Any, backend: Backend, name: str) -> ArraySource:
    if native := _is_native(X, backend):
        rows, kept = native_rows(X, backend, name), None
        require_room(backend, rows.shape, 0, name)
    else:
        rows, kept = host_rows(to_numpy(X) if pieces.is_foreign(X) else X, name)
        if not len(rows):
            raise ValueError(f"Every row of {name} has a masked cell, so there is nothing to work on.")
        require_room(backend, rows.shape, rows.itemsize, name)
        rows = backend.asarray(rows)
    return ArraySource(Block(backend, rows), check_values(rows, backend, kept, name=name), kept, native)


def _gather(source: Source, backend: Backend, name: str) -> ArraySource:
    """The blocks of a source as one, if they fit."""
    first = source.backend.to_host(source.take(np.zeros(1, np.int64)))
    free = min(backend.free_memory(), free_host_memory())
    require_memory(source.n_rows * first.nbytes, free, f"Holding all rows of {name}", _ADVICE)
    rows, kept = np.empty((source.n_rows, source.n_features), first.dtype), np.zeros(source.n_given, bool)
    weights = None if source.weight_extent is None else np.empty(source.n_rows)
    for block in source.blocks():
        place = slice(block.start, block.start + block.rows.shape[0])
        rows[place], kept[block.span] = (
            block.backend.to_host(block.rows),
            True if block.kept is None else block.kept,
        )
        if weights is not None:
            weights[place] = block.backend.to_host(block.weights)
    block = Block(backend, backend.asarray(rows), None if weights is None else backend.asarray(weights))
    native = source.native and backend.name == source.backend.name
    return ArraySource(block, source.extent, None if source.n_rows == source.n_given else kept, native)
