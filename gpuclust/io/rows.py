"""A dataset's rows as a `Source`: in memory, or streamed through temporary files."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from gpuclust.backend.arrays import free_host_memory, require_memory
from gpuclust.data import pieces
from gpuclust.data.inputs import in_memory, stream
from gpuclust.data.source import ArraySource, Source
from gpuclust.data.stream_source import StreamSource
from gpuclust.io.dataset import Dataset, present
from gpuclust.progress import task

#: Rows that would take more than this, with an algorithm's state for each, are streamed if it can do that.
MEMORY_BYTES = 512 << 20
_STATE_BYTES = 32


def read_rows(dataset: Dataset, backend: str, streams: bool, copied: bool = False) -> Source:
    """`streams`: the algorithm can work block by block. `copied`: it will get a float64 copy of the rows."""
    row_bytes = len(dataset.chosen) * (dataset.dtype.itemsize + 8 * copied) + _STATE_BYTES
    needed = dataset.n_rows * row_bytes
    if streams and needed > MEMORY_BYTES:
        return stream(_in_whole_lines(dataset), backend)
    require_memory(
        needed, free_host_memory(), f"Holding {dataset.name}", "Pass --sample to fit on fewer rows."
    )
    return _gather(dataset, backend)


def blocks_of(dataset: Dataset) -> Iterator[Any]:
    """With a bar of progress. After the last, it refuses a dataset that has no whole row."""
    found = False
    with task("Reading", dataset.n_rows) as advance:
        for block in dataset.blocks():
            found = found or len(present(block)[0]) > 0
            advance(len(block))
            yield block
            del block  # Or it would stay while the next is read.
    if not found:
        raise ValueError(dataset.why_empty())


def _in_whole_lines(dataset: Dataset) -> Iterator[Any]:
    """Blocks that a stream has no need to cut."""
    width = _line_length(dataset)
    step = max(pieces.rows_per_piece(len(dataset.chosen), pieces.HOST) // width, 1) * width
    for block in blocks_of(dataset):
        yield from (block[start : start + step] for start in range(0, len(block), step))
        del block


def _line_length(dataset: Dataset) -> int:
    return dataset.shape[1] if len(dataset.shape) == 2 else 1


def held_blocks(dataset: Dataset, rows: Any) -> list[tuple[np.ndarray, np.ndarray | None]] | None:
    """The whole rows of each block and which they are, if `read_rows` has streamed them.

    That saves a reading.
    """
    if not isinstance(rows, StreamSource) or any(
        piece.span.start % _line_length(dataset) for piece in rows.pieces
    ):
        return None
    return [(piece.rows, piece.kept) for piece in rows.pieces]


def _gather(dataset: Dataset, backend: str) -> ArraySource:
    rows = np.empty((dataset.n_rows, len(dataset.chosen)), dataset.dtype)
    kept = np.empty(dataset.n_rows, bool)
    start = count = 0
    for whole, flags in map(present, blocks_of(dataset)):
        rows[count : count + len(whole)] = whole
        kept[start : start + len(flags)] = flags
        start += len(flags)
        count += len(whole)
    source = in_memory(rows[:count], backend)
    return source if count == len(kept) else ArraySource(source.block, source.extent, kept)
