"""Lloyd's step, exact, with most distances never computed (Yinyang bounds; Ding and others, 2015).

Each row keeps an upper bound on the distance to its centre and, per group of centres, a lower bound on the
distance to the others in that group. Rows go by in chunks that fit the cache:

1. loosen the bounds by how far the centres have moved; a row whose lower bounds all exceed its upper is done;
2. stage the other rows in float32, and tighten their upper bounds;
3. for each group, queue the rows that it might win, and screen them eight at a time;
4. decide in float64 the rows whose bounds still overlap;
5. move the rows that changed centre from one exact sum to the other.

Bounds are float32 distances in the layout's scale. A bound skips work only when it is strict, so ties
always reach step 4.
"""

from typing import NamedTuple

import numpy as np

from gpuclust_cpu.compiling import inline, lean_helper, lean_kernel
from gpuclust_cpu.kernels.digits import move_row
from gpuclust_cpu.kernels.screen import DOWN, FAR, TILE_ROWS, TINY, UP, WILD, Layout, exact_search, tile
from gpuclust_cpu.simd import (
    LANES32,
    LANES64,
    append_at_most,
    at,
    fma,
    load,
    load64,
    maximum,
    minimum,
    prefetch,
    put,
    splat,
    sqrt,
    store,
    total,
    where_less,
)

ZERO, INF, NEVER = np.float32(0), np.float32(np.inf), np.float32(-np.inf)


class Chunk(NamedTuple):
    """What one chunk of rows keeps between steps."""

    slot: np.ndarray  # int32 by row
    upper: np.ndarray  # float32 by row
    lower: np.ndarray  # float32 (groups, rows)


class Scratch(NamedTuple):
    """One worker's space. Arrays by row have a vector to spare."""

    staged: np.ndarray  # float32 (rows, padded d + LANES32)
    open: np.ndarray  # int32: the rows that the bounds have not settled
    queue: np.ndarray  # int32
    before: np.ndarray  # int32 by row: its slot at the last step
    norm: np.ndarray  # float32 by row: |x|²
    nearest: np.ndarray  # float32 by row: the least of its lower bounds, then the best distance screened
    runner: np.ndarray  # float32 by row: the second distance in the group of the best
    winner: np.ndarray  # int32 by row: the slot of the best
    found: np.ndarray  # float32 (3, LANES32): one tile's results
    exact: np.ndarray  # float64: one block's reference distances


@inline
def _overlapping(chunk: Chunk, scratch: Scratch, rows: np.ndarray, count: int) -> int:
    """List the rows that have a lower bound within their upper."""
    groups, size = chunk.lower.shape
    listed = 0
    for row in range(0, count, LANES32):
        nearest = load(chunk.lower, row)
        for group in range(1, groups):
            nearest = minimum(nearest, load(chunk.lower, group * size + row))
        store(scratch.nearest, row, nearest)
        listed = append_at_most(rows, listed, nearest, load(chunk.upper, row), row)
    return listed


@lean_helper
def _loosen(layout: Layout, chunk: Chunk, scratch: Scratch, count: int) -> int:
    groups, size = chunk.lower.shape
    for row in range(count):
        put(chunk.upper, row, (at(chunk.upper, row) + at(layout.drift, at(chunk.slot, row))) * UP)
    for row in range(count, size):
        put(chunk.upper, row, np.nan)  # Padding compares false with everything.
    for group in range(groups):
        drift = splat(at(layout.group_drift, group))
        for offset in range(group * size, group * size + count, LANES32):
            store(chunk.lower, offset, (load(chunk.lower, offset) - drift) * splat(DOWN))
    return _overlapping(chunk, scratch, scratch.open, count)


@lean_helper
def _stage(X: np.ndarray, start: int, layout: Layout, scratch: Scratch, n_open: int) -> None:
    d, width, scale = X.shape[1], scratch.staged.shape[1], splat(layout.scale)
    whole = d & -LANES64
    for i in range(n_open):
        row = at(scratch.open, i)
        source, ahead = (start + row) * d, (start + at(scratch.open, min(i + 6, n_open - 1))) * d
        for feature in range(0, whole, LANES64):
            prefetch(X, ahead + feature)
            value = load64(X, source + feature, LANES64) - load(layout.shift, feature)
            store(scratch.staged, row * width + feature, value * scale)
        if whole < d:
            prefetch(X, ahead + d - 1)
            value = load64(X, source + whole, d - whole) - load(layout.shift, whole)
            store(scratch.staged, row * width + whole, value * scale)


@lean_helper
def _tighten(layout: Layout, chunk: Chunk, scratch: Scratch, n_open: int) -> int:
    """Measure each open row against its own centre. Those that stay open will screen their own group."""
    staged, size, padded = scratch.staged, chunk.lower.shape[1], layout.scaled.shape[1]
    group_slots, last_group = np.uint32(LANES32 * layout.group_blocks), len(chunk.lower) - 1
    kept = 0
    for i in range(n_open):
        row = at(scratch.open, i)
        slot, offset = at(chunk.slot, row), row * staged.shape[1]
        norms = squares = splat(ZERO)
        for feature in range(0, padded, LANES32):
            value = load(staged, offset + feature)
            gap = value - load(layout.scaled, slot * padded + feature)
            norms, squares = fma(value, value, norms), fma(gap, gap, squares)
        norm = total(norms)
        own = np.sqrt(total(squares) + layout.error * (norm + at(layout.norm, slot)) + TINY) * UP
        upper = min(at(chunk.upper, row), own)
        if not norm < WILD:  # No group will queue this row, and `_settle` sends it to float64.
            upper = np.float32(np.nan)
        put(chunk.upper, row, upper)
        put(scratch.norm, row, norm)
        put(staged, offset + staged.shape[1] - 1, norm - layout.error * norm - TINY)
        put(scratch.open, kept, row)
        kept += not at(scratch.nearest, row) > upper
    for i in range(kept):
        row = at(scratch.open, i)
        slot = at(chunk.slot, row)
        put(scratch.before, row, slot)
        put(scratch.nearest, row, INF)
        put(chunk.lower, min(np.int64(np.uint32(slot) // group_slots), last_group) * size + row, NEVER)
    return kept


@lean_helper
def _screen(layout: Layout, chunk: Chunk, scratch: Scratch, count: int) -> None:
    groups, size = chunk.lower.shape
    queue, found = scratch.queue, scratch.found
    for group in range(groups):
        queued = 0
        for row in range(0, count, LANES32):
            queued = append_at_most(
                queue, queued, load(chunk.lower, group * size + row), load(chunk.upper, row), row
            )
        for spare in range(TILE_ROWS):
            put(queue, queued + spare, at(queue, 0))
        blocks = range(
            group * layout.group_blocks, min((group + 1) * layout.group_blocks, len(layout.blocks))
        )
        for first in range(0, queued, TILE_ROWS):
            best = second = splat(FAR)
            slots = splat(np.float32(blocks.start * LANES32))
            for block in blocks:
                least, next_least, lanes = tile(scratch.staged, queue, first, layout.blocks, block)
                slots = where_less(least, best, lanes + splat(np.float32(block * LANES32)), slots)
                second = minimum(minimum(second, next_least), maximum(best, least))
                best = minimum(best, least)
            store(found, 0, sqrt(maximum(best, splat(ZERO))) * splat(DOWN))
            store(found, LANES32, sqrt(maximum(second, splat(ZERO))) * splat(DOWN))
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
def _settle(layout: Layout, chunk: Chunk, scratch: Scratch, count: int, n_open: int) -> int:
    """Give each screened row its best centre, and queue the rows that are still in doubt."""
    size, group_slots = chunk.lower.shape[1], np.uint32(LANES32 * layout.group_blocks)
    for i in range(n_open):
        row = at(scratch.open, i)
        norm, best, slot = at(scratch.norm, row), at(scratch.nearest, row), at(scratch.winner, row)
        if norm < WILD:
            margin = layout.error * (norm + at(layout.norm, slot)) + TINY
            put(chunk.slot, row, slot)
            put(chunk.upper, row, np.sqrt(best * best + margin + margin) * UP)
            put(chunk.lower, np.int64(np.uint32(slot) // group_slots) * size + row, at(scratch.runner, row))
        else:
            put(chunk.upper, row, INF)
    return _overlapping(chunk, scratch, scratch.queue, count)


@lean_helper
def _decide(X: np.ndarray, start: int, row: int, layout: Layout, chunk: Chunk, exact: np.ndarray) -> None:
    """Label one row by its reference distances to its own group, and to those that its bounds leave."""
    group_slots, n_slots = LANES32 * layout.group_blocks, len(layout.label) - 1
    upper, own = chunk.upper[row], chunk.slot[row] // group_slots
    winner, best, runner = n_slots, np.inf, np.inf
    for group in range(len(chunk.lower)):
        if group == own or not chunk.lower[group, row] > upper:
            first = group * group_slots
            slot, least, second = exact_search(X, start + row, layout, first, min(first + group_slots, n_slots), exact)
            chunk.lower[group, row] = min(np.sqrt(least) * layout.scale, np.sqrt(FAR)) * DOWN - TINY
            if least < best or (least == best and layout.label[slot] < layout.label[winner]):
                winner, best, runner = slot, least, second
    chunk.slot[row], chunk.upper[row] = winner, np.sqrt(best) * layout.scale * UP + TINY
    chunk.lower[winner // group_slots, row] = min(np.sqrt(runner) * layout.scale, np.sqrt(FAR)) * DOWN - TINY


@lean_kernel
def assign(
    X: np.ndarray,
    weights: np.ndarray,
    layout: Layout,
    state: Chunk,
    scratch: Scratch,
    digits: np.ndarray,
    digit_scale: float,
    start: int,
    stop: int,
) -> int:
    """One step for the rows from `start`, a multiple of the chunk size. Returns how many changed slot.

    `state` has a first axis of chunks.
    """
    size, moved = state.lower.shape[2], 0
    for first in range(start, stop, size):
        count, number = min(size, stop - first), first // size
        chunk = Chunk(state.slot[number], state.upper[number], state.lower[number])
        n_open = _loosen(layout, chunk, scratch, count)
        _stage(X, first, layout, scratch, n_open)
        n_open = _tighten(layout, chunk, scratch, n_open)
        _screen(layout, chunk, scratch, count)
        for i in range(_settle(layout, chunk, scratch, count, n_open)):
            _decide(X, first, at(scratch.queue, i), layout, chunk, scratch.exact)
        for i in range(n_open):
            row = at(scratch.open, i)
            if at(scratch.before, row) != at(chunk.slot, row):
                moved += 1
                move_row(digits, at(scratch.before, row), at(chunk.slot, row), X, first + row, weights, digit_scale)
    return moved
