"""Lloyd's step with no bounds: every row against every centre, with a vector of rows at a time.

With few features and centres this costs less than keeping bounds would, and it needs no memory but the
labels. It also serves any search that is made only once.

Rows and centres are rounded to float32 in the frame. The *score* of a row x and a centre c is

    (1 - E)|c|² - 2 x·c + (1 - E)|x|² - TINY,    E = exp((2d + 32) u) - 1,  u = 2⁻²⁴.

Its d multiply-adds err by at most d·u·(|c|² + 2|x||c|) ≤ d·u·(|x|² + 2|c|²). The computed |x|² errs by
d·u·|x|², and the roundings of x, of c and of the remaining operations by under 32u·(|x|² + |c|²). So, since
|c|² ≤ 2|x|² + 2D², the true distance D obeys

    score ≤ D² ≤ (score + 6E|x|² + 2·TINY) / (1 - 4E).

A row whose second score is not above that bound for its best is decided in float64.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpuclust_cpu.compiling import inline, lean_helper, lean_kernel
from gpuclust_cpu.kernels.digits import move_row
from gpuclust_cpu.kernels.slots import FAR, TINY, WILD, Slots, exact_search, seat
from gpuclust_cpu.simd import (
    LANES32,
    LANES64,
    append_at_most,
    at,
    emit_address,
    emit_shuffle,
    fma,
    load,
    load64,
    maximum,
    minimum,
    prefetch,
    put,
    splat,
    store,
    where_less,
)

#: Rows at a time.
RUN = 128


class Scratch(NamedTuple):
    """One worker's space."""

    strip: np.ndarray  # float32 (RUN, LANES64): a few features of each row
    columns: np.ndarray  # float32 (RUN / LANES32, padded d, LANES32)
    winner: np.ndarray  # int32 by row
    listed: np.ndarray  # int32, with a vector to spare
    exact: np.ndarray  # float64: one block's reference distances


@inline
def _error(d: int) -> np.float32:
    return np.float32(np.expm1((2 * d + 32) * 2.0**-24))


@lean_kernel
def pack(centers: np.ndarray, slots: Slots, blocks: np.ndarray) -> float:
    """Seat the centres, and fill `blocks` (blocks, d + 1, LANES32) with -2c and then (1 - E)|c|².

    Returns the largest |c|².
    """
    d, largest = centers.shape[1], 0.0
    for slot in range(len(slots.label) - 1):
        seat(centers, slots, slot)
        label, norm = slots.label[slot], 0.0
        for feature in range(d):
            value = (centers[label, feature] - slots.shift[feature]) * slots.scale if label >= 0 else 0.0
            blocks[slot // LANES32, feature, slot % LANES32] = -2 * value
            norm += value * value
        blocks[slot // LANES32, d, slot % LANES32] = (1 - _error(d)) * norm if label >= 0 else FAR
        largest = max(largest, norm)
    return largest


@intrinsic
def _transpose(typer: Any, source: Any, start: Any, target: Any, offset: Any) -> Any:
    """Turn LANES32 rows of LANES64 features into LANES64 vectors of rows, by parting evens from odds."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = emit_address(context, builder, signature, args, LANES32)
        into = emit_address(context, builder, types.void(target, offset), args[2:], LANES32)
        vectors = [builder.load(builder.gep(first, [args[1].type(i)]), align=1) for i in range(LANES64)]
        for _ in range(LANES64.bit_length() - 1):
            pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
            vectors = [
                emit_shuffle(builder, a, b, range(odd, 2 * LANES32, 2)) for odd in (0, 1) for a, b in pairs
            ]
        for i, vector in enumerate(vectors):
            builder.store(vector, builder.gep(into, [args[1].type(i)]), align=1)

    return types.void(source, start, target, offset), emit


@lean_helper
def _stage(X: np.ndarray, start: int, count: int, slots: Slots, scratch: Scratch) -> None:
    d, padded, scale = X.shape[1], scratch.columns.shape[1], splat(slots.scale)
    for feature in range(0, d, LANES64):
        shift = load(slots.shift, feature)
        for row in range(count):
            store(
                scratch.strip,
                row * LANES64,
                (load64(X, (start + row) * d + feature, d - feature) - shift) * scale,
            )
        for row in range(0, count, LANES32):
            _transpose(scratch.strip, row * LANES64, scratch.columns, row * padded + feature * LANES32)


@inline
def _rank(ranking: tuple[Any, Any, Any], score: Any, slot: int) -> tuple[Any, Any, Any]:
    best, second, slots = ranking
    slots = where_less(score, best, splat(np.float32(slot)), slots)
    return minimum(best, score), minimum(second, maximum(best, score)), slots


@inline
def _eight_centers(ranking: Any, columns: np.ndarray, first: int, blocks: np.ndarray, slot: int) -> Any:
    d = blocks.shape[1] - 1
    base = (slot & -LANES32) * (d + 1) + (slot & (LANES32 - 1))
    c = base + d * LANES32
    a0, a1, a2, a3 = (
        splat(at(blocks, c)),
        splat(at(blocks, c + 1)),
        splat(at(blocks, c + 2)),
        splat(at(blocks, c + 3)),
    )
    a4, a5, a6, a7 = (
        splat(at(blocks, c + 4)),
        splat(at(blocks, c + 5)),
        splat(at(blocks, c + 6)),
        splat(at(blocks, c + 7)),
    )
    for feature in range(d):
        rows, c = load(columns, first + feature * LANES32), base + feature * LANES32
        a0, a1 = fma(rows, splat(at(blocks, c)), a0), fma(rows, splat(at(blocks, c + 1)), a1)
        a2, a3 = fma(rows, splat(at(blocks, c + 2)), a2), fma(rows, splat(at(blocks, c + 3)), a3)
        a4, a5 = fma(rows, splat(at(blocks, c + 4)), a4), fma(rows, splat(at(blocks, c + 5)), a5)
        a6, a7 = fma(rows, splat(at(blocks, c + 6)), a6), fma(rows, splat(at(blocks, c + 7)), a7)
    ranking = _rank(_rank(_rank(_rank(ranking, a0, slot), a1, slot + 1), a2, slot + 2), a3, slot + 3)
    return _rank(_rank(_rank(_rank(ranking, a4, slot + 4), a5, slot + 5), a6, slot + 6), a7, slot + 7)


@lean_helper
def _screen(
    blocks: np.ndarray, used: int, error: np.float32, scratch: Scratch, count: int, X: np.ndarray, ahead: int
) -> int:
    """Find each row's best slot below `used`, list the rows in doubt, and fetch X from row `ahead`."""
    d, padded = blocks.shape[1] - 1, scratch.columns.shape[1]
    zero, far, widen = (
        splat(np.float32(0)),
        splat(FAR),
        splat(np.float32(1 / max(1 - 5 * np.float64(error), 1e-9))),
    )
    listed = 0
    for row in range(0, count, LANES32):
        norms, ranking = zero, (far, far, zero)
        for feature in range(d):
            values = load(scratch.columns, row * padded + feature * LANES32)
            norms = fma(values, values, norms)
            prefetch(X, (ahead + row) * d + feature * LANES32)
        for slot in range(0, used, 8):
            ranking = _eight_centers(ranking, scratch.columns, row * padded, blocks, slot)
        best, second, slots = ranking
        own = norms - splat(error) * norms - splat(TINY)
        upper = (best + own + splat(np.float32(7 * error)) * norms + splat(np.float32(3 * TINY))) * widen
        lower = where_less(norms, splat(WILD), second + own, zero - far)
        store(scratch.winner, row, slots)
        listed = append_at_most(scratch.listed, listed, lower, minimum(upper, far), row)
    return listed


@lean_kernel
def assign(
    X: np.ndarray,
    weights: np.ndarray,
    slots: Slots,
    blocks: np.ndarray,
    chosen: np.ndarray,
    scratch: Scratch,
    digits: np.ndarray,
    digit_scale: float,
    start: int,
    stop: int,
) -> int:
    """One step for these rows. Returns how many changed slot; with no `digits`, it only writes `chosen`."""
    used, error, moved = len(slots.label) - 1, _error(X.shape[1]), 0
    while slots.label[used - 1] < 0:
        used -= 1
    for first in range(start, stop, RUN):
        count = min(RUN, stop - first)
        _stage(X, first, count, slots, scratch)
        for i in range(_screen(blocks, used, error, scratch, count, X, first + RUN)):
            row = at(scratch.listed, i)
            if row < count:
                put(scratch.winner, row, exact_search(X, first + row, slots, 0, used, scratch.exact)[0])
        changed = 0
        for row in range(count):
            put(scratch.listed, changed, row)
            changed += at(scratch.winner, row) != at(chosen, first + row)
        for i in range(changed):
            row = at(scratch.listed, i)
            if len(digits):
                move_row(
                    digits,
                    at(chosen, first + row),
                    at(scratch.winner, row),
                    X,
                    first + row,
                    weights,
                    digit_scale,
                )
            put(chosen, first + row, at(scratch.winner, row))
        moved += changed
    return moved
