"""What runs where a Dask collection's chunks lie: each chunk of rows becomes a `Part`."""

import pickle
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.dispatch import get_backend
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import Sums
from gpuclust.data.checks import native_rows
from gpuclust.data.pieces import as_table, cut, is_foreign, join, layout, numbered, working_bytes
from gpuclust.data.source import Block
from gpuclust.data.spill import Spill
from gpuclust.data.stream_source import StreamSource


class Place(NamedTuple):
    """A part's rows that are not masked and that are, and as many before it."""

    start: int
    skipped: int
    n_rows: int
    n_masked: int


class Part:
    """The pieces of one chunk. Their source and its memos are a cache, lost if Dask moves or spills them."""

    def __init__(self, pieces: list[Block], choice: str | Backend, spills: bool = False) -> None:
        self.pieces, self.choice, self.spills = numbered(pieces), choice, spills
        self._source: StreamSource | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Part, (self.pieces, self.choice, self.spills)

    def __sizeof__(self) -> int:
        """For Dask's account of a worker's memory, with the room that the memos will take."""
        rows = [piece.rows for piece in self.pieces if isinstance(piece.rows, np.ndarray)]
        return sum(
            each.nbytes + len(each) * working_bytes(each.shape[1], each.itemsize, True) // 2 for each in rows
        )

    @property
    def counts(self) -> tuple[int, int]:
        """The rows that are not masked, and those that are."""
        n_rows = sum(piece.rows.shape[0] for piece in self.pieces)
        return n_rows, self.pieces[-1].span.stop - n_rows if self.pieces else 0

    def opened(self, place: Place) -> StreamSource:
        if self._source is None:
            if self.counts != (place.n_rows, place.n_masked):
                raise ValueError(
                    f"A chunk of X had {place.n_rows:,} rows, and has {self.counts[0]:,} now that Dask has "
                    "made it again. X must give the same rows each time that it is computed."
                )
            backend = get_backend(self.choice, self.pieces[0].rows if self.pieces else None)
            self._source = StreamSource(
                numbered(self.pieces, place.start, place.skipped), backend, self.spills
            )
        return self._source


def load(columns: list[Any], choice: str | Backend) -> Part:
    """The part of chunks that lie side by side. Chunks that are on the worker's card stay there."""
    if not columns[0].shape[0]:
        return Part([], choice)
    backend = get_backend(choice, columns[0])
    if is_foreign(columns[0]) and backend.owns(columns[0]):
        rows = native_rows(backend.xp.concat(columns, axis=1) if len(columns) > 1 else columns[0], backend)
        return Part([Block(backend, rows)], choice)
    return Part(list(cut(join([as_table(each) for each in columns], axis=1), backend, None)), choice)


def read(reader: Callable[[], Any], choice: str | Backend) -> Part:
    return load([as_table(reader())], choice)


def spilled(part: Part, spill: Spill) -> Part:
    """The part, moved to this machine's temporary files."""

    def stored(piece: Block) -> Block:
        arrays = {name: getattr(piece, name) for name in ("rows", "weights", "kept", "labels")}
        moved = {name: spill.store(each) for name, each in arrays.items() if isinstance(each, np.ndarray)}
        return replace(piece, **moved)  # type: ignore[arg-type]

    return Part([stored(piece) for piece in part.pieces], part.choice, spills=True)


def describe(part: Part) -> tuple[int, int, str | None]:
    rows = next((piece.rows for piece in part.pieces if piece.rows.shape[0]), None)
    return *part.counts, None if rows is None else layout(to_numpy(rows[:1, :]))


def derive(part: Part, place: Place, frozen: bytes, *values: Any) -> Part:
    """The part whose pieces a pickled function makes from this one's source and from its share of values."""
    return Part(pickle.loads(frozen)(part.opened(place), *values), part.choice)


def evaluate(place: Place, part: Part, frozen: bytes) -> np.ndarray:
    return pickle.loads(frozen)(part.opened(place))


def on_the_host(result: Any, backend: Backend) -> Any:
    """A block's result in NumPy arrays, which a machine with another backend can read."""
    if isinstance(result, Sums):
        return Sums(result.grid, backend.to_host(result.digits))
    if isinstance(result, tuple):
        items = [on_the_host(item, backend) for item in result]
        return result._make(items) if hasattr(result, "_make") else tuple(items)
    return backend.to_host(result) if is_foreign(result) else result


def adds_in_any_order(result: Any) -> bool:
    if isinstance(result, tuple):
        return all(map(adds_in_any_order, result))
    if isinstance(result, np.ndarray | np.generic):
        return result.dtype.kind in "iu"
    return isinstance(result, Sums | int)
