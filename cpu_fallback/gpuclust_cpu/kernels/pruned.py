"""Lloyd's step, exact, with most distances never computed (Yinyang bounds; Ding and others, 2015).

Each row keeps an upper bound on the distance to its centre and, per group of centres, a lower bound on the
distance to the others in that group. Rows go by in chunks that fit the cache:

1. loosen the bounds by how far the centres have moved; a row whose lower bounds all exceed its upper is done;
2. for each group, queue the rows that it might win, and screen them eight at a time (see `codes`);
3. decide in float64 the rows whose bounds still overlap;
4. move the rows that changed centre from one exact sum to the other.

Bounds are float32 distances in the frame, and all of a row's are stored with its blur added, which leaves
their order alone. A bound skips work only when it is strict, so ties always reach step 3.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, lean_helper, lean_kernel
from gpuclust_cpu.kernels.codes import DOWN, ERROR, TILE_ROWS, UP, Codebook, encode, tile
from gpuclust_cpu.kernels.digits import move_row
from gpuclust_cpu.kernels.slots import FAR, TINY, Slots, exact_search
from gpuclust_cpu.simd import (
    LANES32,
    append_at_most,
    at,
    load,
    maximum,
    minimum,
    prefetch,
    put,
    splat,
    sqrt,
    store,
    where_less,
)


class Chunk(NamedTuple):
    """What one chunk of rows keeps between steps."""

    slot: np.ndarray  # int32 by row
    upper: np.ndarray  # float32 by row
    lower: np.ndarray  # float32 (groups, rows)
    blur: np.ndarray  # float32 by row
    terms: np.ndarray  # float32 (rows, 2): see `tile`
    words: np.ndarray  # int32 (rows, padded d / 2): the rows' codes


class Scratch(NamedTuple):
    """One worker's space. Arrays by row have a vector to spare."""

    words: np.ndarray  # One chunk's codes, if the rows do not keep theirs.
    open: np.ndarray  # int32: the rows that the bounds have not settled
    queue: np.ndarray  # int32
    before: np.ndarray  # int32 by row: its slot at the last step
    winner: np.ndarray  # int32 by row: the best slot screened
    nearest: np.ndarray  # float32 by row: the lower bound of that slot
    runner: np.ndarray  # float32 by row: that of the next in its group
    found: np.ndarray  # float32 (3, LANES32): one tile's results
    exact: np.ndarray  # float64: one block's reference distances


@inline
def _overlapping(chunk: Chunk, rows: np.ndarray, count: int) -> int:
    """List the rows that have a lower bound within their upper."""
    groups, size = chunk.lower.shape
    listed = 0
    for row in range(0, count, LANES32):
        nearest = load(chunk.lower, row)
        for group in range(1, groups):
            nearest = minimum(nearest, load(chunk.lower, group * size + row))
        listed = append_at_most(rows, listed, nearest, load(chunk.upper, row), row)
    return listed


@inline
def _group_of(book: Codebook, slot: int) -> int:
    block = slot // LANES32
    return block if book.group_blocks == 1 else block // book.group_blocks


@lean_helper
def _loosen(book: Codebook, chunk: Chunk, scratch: Scratch, count: int) -> int:
    """List the rows that are open after the centres' moves. Each will screen its own group at least."""
    groups, size = chunk.lower.shape
    for row in range(count):
        put(chunk.upper, row, (at(chunk.upper, row) + at(book.drift, at(chunk.slot, row))) * UP)
    for row in range(count, size):
        put(chunk.upper, row, np.nan)  # Padding compares false with everything.
    for group in range(groups):
        drift = splat(at(book.group_drift, group))
        for offset in range(group * size, group * size + count, LANES32):
            store(chunk.lower, offset, (load(chunk.lower, offset) - drift) * splat(DOWN))
    n_open = _overlapping(chunk, scratch.open, count)
    for i in range(n_open):
        row = at(scratch.open, i)
        put(scratch.before, row, at(chunk.slot, row))
        put(scratch.nearest, row, np.inf)
        put(chunk.lower, min(_group_of(book, at(chunk.slot, row)), groups - 1) * size + row, 0)
        prefetch(chunk.words, row * chunk.words.shape[1])
    return n_open


@lean_helper
def _encode(X: np.ndarray, start: int, slots: Slots, book: Codebook, chunk: Chunk, rows: np.ndarray) -> None:
    for row in rows:
        step, norm, miss = encode(X, start + row, slots, chunk.words, row * chunk.words.shape[1])
        chunk.terms[row, 0], chunk.terms[row, 1] = step, (1 - ERROR) * norm - TINY
        chunk.blur[row] = (miss + book.coarseness * (np.sqrt(norm) + miss) + np.sqrt(TINY)) * UP


@lean_helper
def _screen(book: Codebook, chunk: Chunk, scratch: Scratch, count: int) -> None:
    groups, size = chunk.lower.shape
    queue, found = scratch.queue, scratch.found
    zero, shrink = splat(np.float32(0)), splat(np.float32((1 - book.coarseness) * DOWN))
    for group in range(groups):
        queued = 0
        for row in range(0, count, LANES32):
            queued = append_at_most(
                queue, queued, load(chunk.lower, group * size + row), load(chunk.upper, row), row
            )
        store(queue, queued, splat(at(queue, 0)))
        blocks = range(group * book.group_blocks, min((group + 1) * book.group_blocks, len(book.pairs)))
        for first in range(0, queued, TILE_ROWS):
            best, second, slots = tile(chunk.words, chunk.terms, queue, first, book, blocks.start)
            slots += splat(np.float32(blocks.start * LANES32))
            for block in range(blocks.start + 1, blocks.stop):
                least, next_least, lanes = tile(chunk.words, chunk.terms, queue, first, book, block)
                slots = where_less(least, best, lanes + splat(np.float32(block * LANES32)), slots)
                second = minimum(minimum(second, next_least), maximum(best, least))
                best = minimum(best, least)
            store(found, 0, sqrt(maximum(best, zero)) * shrink)
            store(found, LANES32, sqrt(maximum(second, zero)) * shrink)
            store(found, 2 * LANES32, slots)
            for i in range(min(TILE_ROWS, queued - first)):
                row, distance = at(queue, first + i), at(found, i)
                put(chunk.lower, group * size + row, distance)
                # A loser writes to the spare place, since a branch here would be a coin toss.
                target = size + (row - size) * (distance < at(scratch.nearest, row))
                put(scratch.nearest, target, distance)
                put(scratch.runner, target, at(found, LANES32 + i))
                put(scratch.winner, target, at(found, 2 * LANES32 + i))


@lean_helper
def _settle(book: Codebook, chunk: Chunk, scratch: Scratch, count: int, n_open: int) -> int:
    """Give each screened row its best centre, and queue the rows that are still in doubt."""
    size, widen = chunk.lower.shape[1], np.float32(UP / (1 - book.coarseness))
    for i in range(n_open):
        row = at(scratch.open, i)
        score, slot, blur = at(scratch.nearest, row) * widen, at(scratch.winner, row), at(chunk.blur, row)
        margin = np.float32(6.01 * ERROR) * at(chunk.terms, 2 * row + 1) + np.float32(3 * TINY)
        put(chunk.slot, row, slot)
        put(chunk.upper, row, (np.sqrt(score * score + margin) + blur + blur) * widen)
        put(chunk.lower, _group_of(book, slot) * size + row, at(scratch.runner, row))
    return _overlapping(chunk, scratch.queue, count)


@lean_helper
def _decide(
    X: np.ndarray, start: int, row: int, slots: Slots, book: Codebook, chunk: Chunk, space: np.ndarray
) -> None:
    """Label one row by its reference distances to its own group, and to those that its bounds leave."""
    group_slots, n_slots = LANES32 * book.group_blocks, len(book.norm)
    upper, own, blur = chunk.upper[row], _group_of(book, chunk.slot[row]), chunk.blur[row]
    winner, best, runner, cap = n_slots, np.inf, np.inf, np.sqrt(FAR)
    for group in range(len(chunk.lower)):
        if group == own or chunk.lower[group, row] <= upper:
            first = group * group_slots
            slot, least, second = exact_search(
                X, start + row, slots, first, min(first + group_slots, n_slots), space
            )
            chunk.lower[group, row] = min(np.sqrt(least) * slots.scale + blur, cap) * DOWN
            if least < best or (least == best and slots.label[slot] < slots.label[winner]):
                winner, best, runner = slot, least, second
    chunk.slot[row], chunk.upper[row] = winner, (np.sqrt(best) * slots.scale + blur) * UP
    chunk.lower[_group_of(book, winner), row] = min(np.sqrt(runner) * slots.scale + blur, cap) * DOWN


@lean_kernel
def assign(
    X: np.ndarray,
    weights: np.ndarray,
    slots: Slots,
    book: Codebook,
    state: Chunk,
    new_frame: bool,
    scratch: Scratch,
    digits: np.ndarray,
    digit_scale: float,
    start: int,
    stop: int,
) -> int:
    """One step for the rows from `start`, a multiple of the chunk size. Returns how many changed slot.

    `state` has a first axis of chunks; its `words` may have none. In a new frame, every drift must be inf.
    """
    size, moved, kept = state.lower.shape[2], 0, len(state.words) > 0
    for first in range(start, stop, size):
        count, i = min(size, stop - first), first // size
        words = state.words[i] if kept else scratch.words
        chunk = Chunk(state.slot[i], state.upper[i], state.lower[i], state.blur[i], state.terms[i], words)
        n_open = _loosen(book, chunk, scratch, count)
        _encode(X, first, slots, book, chunk, scratch.open[: n_open if new_frame or not kept else 0])
        _screen(book, chunk, scratch, count)
        for i in range(_settle(book, chunk, scratch, count, n_open)):
            _decide(X, first, at(scratch.queue, i), slots, book, chunk, scratch.exact)
        for i in range(n_open):
            row = at(scratch.open, i)
            if at(scratch.before, row) != at(chunk.slot, row):
                moved += 1
                move_row(
                    digits, at(scratch.before, row), at(chunk.slot, row), X, first + row, weights, digit_scale
                )
    return moved
