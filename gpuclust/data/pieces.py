"""Cuts tables into *pieces*: blocks that wait on the host, and that may have no row left once masked."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from gpuclust.backend.arrays import to_numpy
from gpuclust.backend.portable import Backend
from gpuclust.data.checks import host_rows, native_rows
from gpuclust.data.source import Block
from gpuclust.data.spill import Spill, map_behind
from gpuclust.data.vectors import spread_vectors

#: The most rows and values in a piece. A pass makes a few float64 temporaries a row, or one a value.
PIECE_ROWS = 1 << 21
PIECE_VALUES = 1 << 24
#: Each map holds a file descriptor, so blocks from any further files are copied.
_MOST_MAPS = 64

HOST = Backend()


def working_bytes(n_features: int, itemsize: int, host: bool) -> int:
    """What a fit needs for a row, beside the row: the CPU's bounds or a card's codes of the row, and a
    label and a pass's temporaries.
    """
    return (n_features * itemsize * 7 // 4 if host else 2 * n_features) + 64


def padding_bytes(n_features: int) -> int:
    """What a card keeps for any block. Past 16 features, its screen pads 16 regions by 6 KB each."""
    return 1 << 17 if n_features > 16 else 0


def widest_row_bytes(n_features: int) -> int:
    """The most that a row takes on a card: transformed to float64, with a temporary as large."""
    return 24 * n_features + working_bytes(n_features, 8, host=False)


def is_foreign(X: Any) -> bool:
    """Whether X is an array of another library than NumPy."""
    return hasattr(X, "__dlpack__") and not isinstance(X, np.ndarray | np.generic)


def on_host(backend: Backend) -> bool:
    """Whether the backend reads host arrays where they lie."""
    return backend.xp is np and backend.name != "cuda"


def rows_per_piece(n_features: int, backend: Backend) -> int:
    """A card takes larger pieces, to outweigh its launches, but keeps room for eight of them at work."""
    rows = min(PIECE_ROWS, PIECE_VALUES // max(n_features, 1))
    if not on_host(backend):
        rows = min(8 * rows, backend.free_memory() // (8 * widest_row_bytes(n_features)))
    return max(rows, 1)


def even_slices(n: int, most: int) -> Iterator[slice]:
    """The fewest slices of at most `most` rows, all about as long."""
    count = max(-(-n // most), 1)
    return (slice(*ends) for ends in pairwise(n * part // count for part in range(count + 1)))


def cut(table: Any, backend: Backend, spill: Spill | None, borrow: bool = True) -> Iterator[Block]:
    """The pieces of a table that can be sliced. Rows that need no change stay where they are if `borrow`."""
    for part in even_slices(table.shape[0], rows_per_piece(table.shape[1], backend)):
        rows, kept = host_rows(getattr(table, "iloc", table)[part])
        if spill is not None:
            if not (borrow and isinstance(table, np.ndarray) and np.may_share_memory(rows, table)):
                rows = spill.store(rows)
            kept = None if kept is None else spill.store(kept)
        yield Block(HOST, rows, kept=kept)


def cut_in_place(table: Any, backend: Backend, spill: Spill) -> Iterator[Block]:
    """The pieces of a table on the card. If they need a change, the changed ones wait on the host."""
    table = backend.xp.from_dlpack(table)
    stays = None
    for part in even_slices(table.shape[0], rows_per_piece(table.shape[1], backend)):
        view = table[part, :]
        rows = native_rows(view, backend)
        stays = rows is view if stays is None else stays
        yield Block(backend, rows) if stays else Block(HOST, spill.store(backend.to_host(rows)))


def read(blocks: Iterable[Any], backend: Backend, spill: Spill) -> Iterator[Block]:
    """The pieces of many tables. A reader may reuse its buffer, so only read-only maps are borrowed."""
    maps: set[object] = set()
    for table in _joined(map(as_table, blocks), backend):
        if borrow := (found := map_behind(table)) is not None and not table.flags.writeable:
            borrow = found in maps or len(maps) < _MOST_MAPS
        if borrow:
            maps.add(found)
        yield from cut(table, backend, spill, borrow)


def as_table(block: Any) -> Any:
    """A DataFrame, or else a 2-d NumPy array."""
    block = spread_vectors(block)
    table = block if hasattr(block, "iloc") or isinstance(block, np.ndarray) else to_numpy(block)
    if table.ndim != 2:
        raise ValueError(f"Each block of X must be a 2D table of rows, not of shape {table.shape}.")
    return table


def _joined(tables: Iterator[Any], backend: Backend) -> Iterator[Any]:
    """The tables that have rows, with runs of small ones made one: each piece costs a call in every pass."""
    waiting: list[np.ndarray] = []
    count, first, names = 0, None, None
    for number, table in enumerate(tables):
        if not len(table):
            continue
        first = first or (layout(table), rows_per_piece(table.shape[1], backend) // 16)
        check_alike(first[0], layout(table), number)
        if hasattr(table, "columns"):
            own = f"the columns {list(table.columns)}"
            check_alike(names := names or own, own, number)
        if small := len(table) < first[1]:
            waiting.append((table if np.ma.isMaskedArray(table) else host_rows(table)[0]).copy())
            count += len(table)
        if waiting and (count >= first[1] or not small):
            yield join(waiting, axis=0)
            waiting, count = [], 0
        if not small:
            yield table
    if waiting:
        yield join(waiting, axis=0)


def join(tables: list[Any], axis: int) -> Any:
    if len(tables) == 1:
        return tables[0]
    return (np.ma.concatenate if any(map(np.ma.isMaskedArray, tables)) else np.concatenate)(tables, axis=axis)


def layout(table: Any) -> str:
    """What the blocks of one X must have in common, in words."""
    rows, _ = host_rows(getattr(table, "iloc", table)[:1])
    return f"{rows.shape[1]} features of {rows.dtype}"


def check_alike(first: str, other: str, number: int) -> None:
    if other != first:
        raise ValueError(f"Block {number} of X has {other}, but the blocks before it have {first}.")


def numbered(pieces: Iterable[Block], start: int = 0, skipped: int = 0) -> list[Block]:
    """The pieces one after another, from row `start` and after `skipped` masked rows."""
    found = []
    for piece in pieces:
        found.append(piece := replace(piece, start=start, skipped=skipped, memo={}))
        start += piece.rows.shape[0]
        skipped = piece.span.stop - start
    return found


def split(block: Block, most: int) -> Iterator[Block]:
    """A block in parts that each span at most `most` of the user's rows."""
    if (size := block.span.stop - block.span.start) <= most:
        yield block
        return
    done = 0
    for part in even_slices(size, most):
        kept = None if block.kept is None else block.kept[part]
        own = slice(done, done + (part.stop - part.start if kept is None else int(np.count_nonzero(kept))))
        yield replace(
            sliced(block, own), kept=kept, start=block.start + done, skipped=block.skipped + part.start - done
        )
        done = own.stop


def sliced(block: Block, part: slice) -> Block:
    """Some of a block's rows, with their weights and labels, and no memo. The caller sets their place."""
    weights, labels = (None if each is None else each[part] for each in (block.weights, block.labels))
    return replace(block, rows=block.rows[part, :], weights=weights, labels=labels, memo={})
