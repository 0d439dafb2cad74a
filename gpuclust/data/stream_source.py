"""Rows that wait on the host or on disk, and pass through the backend a block at a time."""

import functools
import math
import numbers
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from gpuclust.backend.arrays import Array, require_memory, to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.backend.sums import MAX_ROWS, Extent
from gpuclust.data.checks import LARGEST_WEIGHT, check_values, unmasked_weights
from gpuclust.data.pieces import (
    HOST,
    is_foreign,
    on_host,
    padding_bytes,
    rows_per_piece,
    sliced,
    split,
    widest_row_bytes,
    working_bytes,
)
from gpuclust.data.source import Block, Source, T, add, check_one_per_row, unmasked
from gpuclust.data.spill import Spill

#: A result of `map` up to this size is an ordinary array.
HEAP_RESULT_BYTES = 32 << 20

#: The card's memory that each live source has set aside for the work on its resident blocks.
_promised: "weakref.WeakKeyDictionary[StreamSource, int]" = weakref.WeakKeyDictionary()
_placing = threading.Lock()


class StreamSource(Source):
    """Numbered pieces, as blocks of `backend`. Making one checks their values, which takes a pass.

    The CPU reads them in place. A card keeps as many as fit, and the rest are uploaded in each pass.
    Pieces may also lie on the card, where there is no room to work on all at once.
    With `spills`, what is kept for each row on the host goes to temporary files.
    """

    #: A DataFrame of no rows, if the user's blocks were DataFrames.
    header: Any = None

    def __init__(
        self,
        pieces: list[Block],
        backend: Backend,
        spills: bool = True,
        extent: Extent | None = None,
        native: bool = False,
    ) -> None:
        self.pieces, self.backend, self._spills = pieces, backend, spills
        self.native = native
        self._filled = [piece for piece in pieces if piece.rows.shape[0]]
        self.n_rows = sum(piece.rows.shape[0] for piece in pieces)
        self.n_given = sum(piece.span.stop - piece.span.start for piece in pieces)
        self.n_features = self._filled[0].rows.shape[1] if self._filled else 0
        self._allocate = Spill().zeros if spills and on_host(backend) else None
        self.extent = extent or whole_extent(
            check_values(block.rows, backend, block.kept, block.span.start) for block in self.blocks()
        )
        if weights := [piece.weights for piece in self._filled if piece.weights is not None]:
            self.weight_extent = whole_extent(HOST.extent(each[:, None]) for each in weights)

    def on(self, backend: Backend) -> "StreamSource":
        """The same rows on that backend."""
        if (backend.name, backend.xp) == (self.backend.name, self.backend.xp):
            return self
        most = rows_per_piece(self.n_features, backend)
        pieces = [part for piece in self.pieces for part in split(piece, most)]
        return StreamSource(pieces, backend, self._spills, self.extent)

    def _with(self, pieces: list[Block], extent: Extent | None) -> "StreamSource":
        return StreamSource(pieces, self.backend, self._spills, extent, self.native)

    def blocks(self) -> Iterator[Block]:
        yield from self._resident
        if visitors := self._filled[len(self._resident) :]:
            # An uploaded block is gone when the next comes, and its memo with it.
            uploads: Iterator[Array] = (piece.rows for piece in visitors)
            if not is_foreign(visitors[0].rows):
                uploads = self.backend.upload(uploads)
            yield from (self._block(piece, rows) for piece, rows in zip(visitors, uploads, strict=True))

    @functools.cached_property
    def _resident(self) -> list[Block]:
        """The first blocks, which stay on the backend with their memos."""
        if not self._filled or on_host(self.backend):
            return [self._block(piece, piece.rows) for piece in self._filled]
        sizes = np.array([piece.rows.shape[0] for piece in self._filled])
        first = self._filled[0].rows
        uploaded = 0 if is_foreign(first) else first[0].nbytes
        work = sizes * working_bytes(self.n_features, 8, host=False) + padding_bytes(self.n_features)
        with _placing:
            # Leave room for one visitor at work and the next on its way, and an eighth for kernels' scratch.
            spare = 2 * sizes.max() * widest_row_bytes(self.n_features) + sum(_promised.values())
            fit = (sizes * uploaded + work).cumsum() <= self.backend.free_memory() * 7 // 8 - spare
            _promised[self] = int(work[fit].sum())
            return [self._block(each, self.backend.asarray(each.rows)) for each in self._filled[: fit.sum()]]

    def _give_way(self) -> None:
        """Leave the card to a source made from this one."""
        if self in _promised:
            with _placing:
                del _promised[self]
                vars(self).pop("_resident", None)

    def _block(self, piece: Block, rows: Array) -> Block:
        return replace(piece.on(self.backend, rows), allocate=self._allocate)

    def reduce(self, fn: Callable[[Block], T], combine: Callable[[T, T], T] = add) -> T:
        return functools.reduce(combine, map(fn, self.blocks()))

    def map(self, fn: Callable[[Block], Array], fill: float = -1) -> Any:
        like = self.probe(fn)
        return self._map_natively(like, fn) if self.native else self.map_like(like, fn, fill)

    def _map_natively(self, like: np.ndarray, fn: Callable[[Block], Array]) -> Array:
        """`map` into an array of the backend. Such rows have no mask."""
        width = math.prod(like.shape[1:])
        needed = self.n_rows * width * like.itemsize
        if needed > self.backend.free_memory() // 2:
            self._give_way()
        require_memory(needed, self.backend.free_memory(), "The result", "Give X as a NumPy array.")
        out = self.backend.zeros((self.n_rows, *like.shape[1:]), getattr(self.backend.xp, like.dtype.name))
        for block in self.blocks():
            for part in split(block, rows_per_piece(width, self.backend) if width > 1 else MAX_ROWS):
                out[part.span, ...] = fn(part)
        return out

    def probe(self, fn: Callable[[Block], Array]) -> np.ndarray:
        """An array of no rows, with the type and width of what `fn` gives."""
        piece = self._filled[0]
        skipped = int(piece.user_rows(0)) - piece.start
        first = replace(sliced(piece, slice(0, 1)), kept=None, skipped=skipped)
        return self.backend.to_host(fn(self._block(first, self.backend.asarray(first.rows))))[:0]

    def map_like(self, like: np.ndarray, fn: Callable[[Block], Array], fill: float) -> np.ndarray:
        """`map`, given the result of `probe`."""
        shape, width = (self.n_given, *like.shape[1:]), math.prod(like.shape[1:])
        large = self._spills and self.n_given * width * like.itemsize > HEAP_RESULT_BYTES
        out = (Spill().zeros if large else np.empty)(shape, like.dtype)
        first = self.pieces[0].span.start if self.pieces else 0
        # A wide result, such as the distances to many centres, is made in parts.
        most = rows_per_piece(width, self.backend) if width > 1 else MAX_ROWS
        done = 0
        for block in self.blocks():
            for part in split(block, most):
                if part.rows.shape[0]:
                    begin, end = part.span.start - first, part.span.stop - first
                    if done < begin:
                        out[done:begin] = fill
                    out[begin:end], done = unmasked(self.backend.to_host(fn(part)), part.kept, fill), end
        if done < len(out):
            out[done:] = fill
        return out

    def transformed(self, fn: Callable[[Block], Array]) -> "StreamSource":
        return self._with(self.transformed_pieces(fn), None)

    def transformed_pieces(self, fn: Callable[[Block], Array]) -> list[Block]:
        """`fn` runs once and its rows are stored, so that later passes cost no more than on plain rows."""
        store, blocks = self._store(), self.blocks()
        pieces = [
            replace(piece, backend=HOST, rows=store(self.backend.to_host(fn(next(blocks)))))
            if piece.rows.shape[0]
            else piece
            for piece in self.pieces
        ]
        self._give_way()
        return pieces

    def weighted(self, sample_weight: Any) -> "StreamSource":
        pieces = self.weighted_pieces(sample_weight)
        return checked(self._with(pieces, self.extent))

    def weighted_pieces(self, sample_weight: Any) -> list[Block]:
        if isinstance(sample_weight, numbers.Real):
            sample_weight = np.broadcast_to(float(sample_weight), self.n_given)
        pieces = []
        for piece, weights in self._shares("sample_weight", unmasked_weights(sample_weight), np.float64):
            if len(wrong := np.flatnonzero(~((weights >= 0) & (weights <= LARGEST_WEIGHT)))):
                raise ValueError(
                    f"sample_weight must be from 0 to {LARGEST_WEIGHT:g}, "
                    f"but row {piece.user_rows(wrong[0])} has {weights[wrong[0]]}."
                )
            pieces.append(replace(piece, weights=weights))
        return pieces

    def labelled(self, labels: Any) -> "StreamSource":
        return self._with(self.labelled_pieces(labels), self.extent)

    def labelled_pieces(self, labels: Any) -> list[Block]:
        return [replace(piece, labels=own) for piece, own in self._shares("labels", labels, None)]

    def _shares(self, name: str, values: Any, dtype: Any) -> Iterator[tuple[Block, np.ndarray]]:
        """Each piece with the values of its kept rows, from one for each of the user's rows."""
        values, store = to_numpy(values), self._store()
        check_one_per_row(name, values.shape, self.n_given)
        self._give_way()
        for piece in self.pieces:
            own, values = np.split(values, [piece.span.stop - piece.span.start])
            share = np.ascontiguousarray(own if piece.kept is None else own[piece.kept], dtype)
            yield piece, share if np.may_share_memory(share, own) else store(share)

    def _store(self) -> Callable[[np.ndarray], np.ndarray]:
        return Spill().store if self._spills else functools.partial(np.array, order="C")

    def take(self, rows: np.ndarray) -> Array:
        first = self._filled[0].rows
        out = np.empty((len(rows), self.n_features), self.backend.to_host(first[:1, :]).dtype)
        for piece, places, indices in self._locate(rows):
            on = piece.backend
            out[places] = on.to_host(on.xp.take(piece.rows, on.asarray(indices), axis=0))
        return self.backend.asarray(out)

    def user_rows(self, rows: np.ndarray) -> np.ndarray:
        out = np.empty(np.size(rows), np.int64)
        for piece, places, indices in self._locate(np.ravel(rows)):
            out[places] = piece.user_rows(indices)
        return out.reshape(np.shape(rows))

    def _locate(self, rows: np.ndarray) -> Iterator[tuple[Block, np.ndarray, np.ndarray]]:
        """Each piece that holds some of `rows`, their places in `rows`, and their indices in the piece."""
        order = np.argsort(rows)
        edges = np.searchsorted(rows[order], [piece.start for piece in self._filled[1:]])
        for piece, places in zip(self._filled, np.split(order, edges), strict=True):
            if len(places):
                yield piece, places, rows[places] - piece.start


def whole_extent(extents: Iterable[Extent]) -> Extent:
    """The extent that the blocks would have as one. A block of zeros says nothing about the unit."""
    return functools.reduce(Extent.union, [each for each in extents if each.peak] or [Extent(0.0, 1.0)])


def checked(source: Source) -> Any:
    """The source, once it passes the checks that no single block can make."""
    if not source.n_rows:
        fault = "Every row of X has a masked cell" if source.n_given else "X has no rows"
        raise ValueError(f"{fault}, so there is nothing to work on.")
    if source.n_rows > MAX_ROWS:
        raise ValueError(f"X has {source.n_rows:,} rows; sums are exact up to {MAX_ROWS:,}. Give a sample.")
    if source.weight_extent is not None and not source.weight_extent.peak:
        raise ValueError("sample_weight is zero for every row; at least one weight must be above zero.")
    return source
