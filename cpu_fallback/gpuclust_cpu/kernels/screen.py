"""The float32 screen for the nearest centre: its tile, and the layout of the centres that it reads.

Rows and centres are shifted and scaled in float64 (x → (x - shift) × scale), then rounded to float32.
The *score* of a row x and a centre c is

    (1 - E)|c|² - 2 x·c + (1 - E)|x|² - TINY,    E = exp((2d + 32) u) - 1,  u = 2⁻²⁴.

Its d multiply-adds err by at most d·u·(|c|² + 2|x||c|) ≤ d·u·(|x|² + 2|c|²). The computed |x|² errs by
d·u·|x|², and the roundings of x, of c and of the remaining operations by under 32u·(|x|² + |c|²). TINY
covers underflow, and rows too large to square never enter the screen. So the true squared distance lies
between the score and the score + 2E(|x|² + |c|²) + 2·TINY. The bound is per pair: one far centre does not
blur the others.

The tile takes 8 rows against one *block* of LANES32 centres, so 8 independent multiply-adds share each
load of centres. A block of 768 features is 48 KB, and stays in cache while a queue of rows goes by.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuclust_cpu.compiling import inline, lean_helper, lean_kernel
from gpuclust_cpu.kernels.reference import one_row
from gpuclust_cpu.simd import I32, LANES32, LANES64, at, emit_shuffle, fma, load, splat, store, least, minimum

TILE_ROWS = 8
TINY = np.float32(2.0**-100)
#: A row whose scaled |x|² is not below this skips the screen.
WILD = np.float32(2.0**120)
#: The score of an empty slot. It is finite, because lane numbers in the low bits would make inf a NaN.
FAR = np.float32(2.0**126)
#: Bounds are pushed outward by this much at each use. It covers the rounding of that step, the lane number
#: in a score (2⁻¹⁹ of the square) and the rounding of the float64 reference.
DOWN, UP = np.float32(1 - 2.0**-19), np.float32(1 + 2.0**-17)


class Layout(NamedTuple):
    """The centres, each in a *slot*. LANES32 slots are a block, and `group_blocks` blocks a group.

    Arrays by slot have one more entry, for the rows that have no centre yet.
    """

    shift: np.ndarray  # float64, padded with zeros to whole float32 vectors
    scale: float
    error: np.float32  # E
    group_blocks: int
    label: np.ndarray  # int32 by slot; -1 if empty
    blocks: np.ndarray  # float32 (blocks, d + 1, LANES32): -2c, then (1 - E)|c|²
    panels: np.ndarray  # float64 (2 × blocks, d, LANES64): the centres as given; inf if empty
    scaled: np.ndarray  # float32 (slots + 1, padded d)
    norm: np.ndarray  # float32 by slot: |c|²; inf if empty
    drift: np.ndarray  # float32 by slot: how far the centre has just moved, at most
    group_drift: np.ndarray  # float32 by group: the most of its slots


@lean_kernel
def place_centers(centers: np.ndarray, layout: Layout) -> float:
    """Write the centres to their slots and note how far each has moved. Returns the largest |c|²."""
    d, largest = centers.shape[1], 0.0
    for group in range(len(layout.group_drift)):
        layout.group_drift[group] = 0
    for slot in range(len(layout.label) - 1):
        block, panel = layout.blocks[slot // LANES32], layout.panels[slot // LANES64]
        lane32, lane64 = slot % LANES32, slot % LANES64
        if layout.label[slot] < 0:
            for feature in range(d):
                block[feature, lane32], panel[feature, lane64] = 0, np.inf
            block[d, lane32], layout.norm[slot], layout.drift[slot] = FAR, np.inf, np.inf
            continue
        center, scaled = centers[layout.label[slot]], layout.scaled[slot]
        norm = moved = 0.0
        for feature in range(d):
            value = (center[feature] - layout.shift[feature]) * layout.scale
            step = (center[feature] - panel[feature, lane64]) * layout.scale
            norm += value * value
            moved += step * step
            panel[feature, lane64], scaled[feature], block[feature, lane32] = (
                center[feature],
                value,
                -2 * value,
            )
        drift = np.float32(np.sqrt(moved) * UP + TINY)
        block[d, lane32], layout.norm[slot], layout.drift[slot] = (1 - layout.error) * norm, norm, drift
        group = slot // (LANES32 * layout.group_blocks)
        layout.group_drift[group] = max(layout.group_drift[group], drift)
        largest = max(largest, norm)
    return largest


@lean_helper
def exact_search(X: np.ndarray, row: int, layout: Layout, start: int, stop: int, space: np.ndarray) -> tuple[int, float, float]:
    """Among these slots: the one of least reference distance (the lowest label in a tie), that, and the next."""
    winner, best, second = start, np.inf, np.inf
    for first in range(start, stop, LANES32):
        low, high = one_row(X, row, layout.panels, first // LANES64)
        if least(minimum(low, high)) > second:
            continue
        store(space, 0, low)
        store(space, LANES64, high)
        for lane in range(LANES32):
            distance = at(space, lane)
            second = min(second, max(best, distance))
            if distance < best or (distance == best and layout.label[first + lane] < layout.label[winner]):
                winner, best = first + lane, distance
    return winner, best, second


@intrinsic
def _two_least(typer: Any, scores: Any) -> Any:
    """For each of 8 vectors: its least lane, the next, and the number of the least. Row i comes out in lane i.

    Lane numbers ride in the low 4 bits. Vectors are folded in pairs, so that every shuffle serves two rows.
    """
    result = types.UniTuple(scores.dtype, 3)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, whole = args[0].type.element, ir.VectorType(I32, LANES32)

        def pick(order: str, a: Any, b: Any) -> Any:
            return builder.select(builder.fcmp_ordered(order, a, b), a, b)

        def tagged(vector: Any) -> Any:
            bits = builder.and_(builder.bitcast(vector, whole), whole([-16] * LANES32))
            return builder.bitcast(builder.or_(bits, whole(list(range(LANES32)))), floats)

        def fold(a: Any, b: Any, width: int) -> Any:
            halves = [
                [i for i in range(2 * LANES32) if (i % width < width // 2) == low] for low in (True, False)
            ]
            low, high = (emit_shuffle(builder, a[0], b[0], half) for half in halves)
            second = pick(">", low, high)
            for half in halves if a[1] is not None else []:
                second = pick("<", second, emit_shuffle(builder, a[1], b[1], half))
            return pick("<", low, high), second

        pairs = [(tagged(builder.extract_value(args[0], row)), None) for row in range(TILE_ROWS)]
        width = LANES32
        while width > 1:
            pairs = [fold(a, b, width) for a, b in zip(pairs[::2], pairs[1::2] or pairs, strict=True)]
            width //= 2
        first, second = pairs[0]
        lanes = builder.sitofp(builder.and_(builder.bitcast(first, whole), whole([15] * LANES32)), floats)
        return context.make_tuple(builder, result, [first, second, lanes])

    return result(scores), emit


@inline
def tile(staged: np.ndarray, queue: np.ndarray, first: int, blocks: np.ndarray, block: int) -> Any:
    """`_two_least` of the scores of the rows queue[first:first + 8] against one block.

    A staged row is its scaled features and, in its last place, (1 - E)|x|² - TINY.
    """
    d, width = blocks.shape[1] - 1, staged.shape[1]
    x0, x1 = at(queue, first) * width, at(queue, first + 1) * width
    x2, x3 = at(queue, first + 2) * width, at(queue, first + 3) * width
    x4, x5 = at(queue, first + 4) * width, at(queue, first + 5) * width
    x6, x7 = at(queue, first + 6) * width, at(queue, first + 7) * width
    base = block * (d + 1) * LANES32
    a0 = a1 = a2 = a3 = a4 = a5 = a6 = a7 = load(blocks, base + d * LANES32)
    for feature in range(d):
        centers = load(blocks, base + feature * LANES32)
        a0 = fma(splat(at(staged, x0 + feature)), centers, a0)
        a1 = fma(splat(at(staged, x1 + feature)), centers, a1)
        a2 = fma(splat(at(staged, x2 + feature)), centers, a2)
        a3 = fma(splat(at(staged, x3 + feature)), centers, a3)
        a4 = fma(splat(at(staged, x4 + feature)), centers, a4)
        a5 = fma(splat(at(staged, x5 + feature)), centers, a5)
        a6 = fma(splat(at(staged, x6 + feature)), centers, a6)
        a7 = fma(splat(at(staged, x7 + feature)), centers, a7)
    last = width - 1
    return _two_least(
        (
            a0 + splat(at(staged, x0 + last)),
            a1 + splat(at(staged, x1 + last)),
            a2 + splat(at(staged, x2 + last)),
            a3 + splat(at(staged, x3 + last)),
            a4 + splat(at(staged, x4 + last)),
            a5 + splat(at(staged, x5 + last)),
            a6 + splat(at(staged, x6 + last)),
            a7 + splat(at(staged, x7 + last)),
        )
    )
