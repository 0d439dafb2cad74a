"""The int16 screen of the pruned kernel. A processor multiplies twice as many of these as of float32.

A row or centre v, in the frame, is stored as step × code, with a step of its own and int16 codes whose
length is under √2³¹, so that every dot product is exact in int32. Write ṽ for step × code. Then

    score = (1 - E)(|x̃|² + |c̃|²) - 2 x̃·c̃ - TINY,    E = 8u,  u = 2⁻²⁴,

takes six float32 roundings, which err by under 6u(|x̃|² + |c̃|²). With D̃ = |x̃ - c̃| and |c̃|² ≤ 2|x̃|² + 2D̃²,

    score ≤ D̃² ≤ (score + 6E|x̃|² + 2·TINY) / (1 - 4E).

Rounding to codes moves a centre by at most ρ|c| ≤ ρ(|x| + D), where ρ is `coarseness`. With the row's
*blur*, b = |x - x̃| + ρ|x|, the true distance D therefore obeys

    (1 - ρ) D̃ - b ≤ D ≤ (D̃ + b) / (1 - ρ).

Nothing here depends on other rows or centres, so an outlier blurs only itself.

The tile takes 8 rows against one block, so 8 independent products share each load of centres. A block of
768 features is 24 KB, and stays in the L1 cache while a queue of rows goes by.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuclust_cpu.compiling import inline, lean_helper, lean_kernel
from gpuclust_cpu.kernels.slots import FAR, TINY, WILD, Slots, seat
from gpuclust_cpu.simd import (
    I32,
    LANES32,
    LANES64,
    Vector,
    at,
    emit_address,
    emit_call,
    emit_shuffle,
    emit_splat,
    fma,
    greatest,
    load,
    load64,
    maximum,
    put,
    splat,
    total,
)

TILE_ROWS = 8
ERROR = 2.0**-21
#: Bounds are pushed outward by this much at each use. It covers the rounding of that step, the lane number
#: in a score (2⁻¹⁹ of the square) and the rounding of the float64 reference.
DOWN, UP = np.float32(1 - 2.0**-19), np.float32(1 + 2.0**-16)
_NEGLIGIBLE = 2.0**-50  # A vector this short gets a step of 0.


class Codebook(NamedTuple):
    """The centres as codes. `group_blocks` blocks make a *group*."""

    group_blocks: int
    coarseness: float
    pairs: np.ndarray  # int32 (blocks, ⌈d / 2⌉, LANES32): two features' codes in each word
    factor: np.ndarray  # float32 by slot: -2 × step
    norm: np.ndarray  # float32 by slot: (1 - E)|c̃|²
    drift: np.ndarray  # float32 by slot, and inf for no slot: how far the centre has just moved, at most
    group_drift: np.ndarray  # float32 by group: the most of its occupied slots
    spare: np.ndarray  # int32: room for one centre's codes


def coarseness(d: int) -> float:
    """ρ: half a step in every feature, over the least length that codes can have."""
    return 0.501 * d**0.5 / min(32767, 46339 - d**0.5)


@intrinsic
def _store_codes(typer: Any, words: Any, offset: Any, codes: Any) -> Any:
    """Write a float64 vector of whole numbers as int16, two to a word."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        narrow = builder.fptosi(args[2], ir.VectorType(ir.IntType(16), LANES64))
        address = emit_address(context, builder, signature, args, LANES64 // 2)
        builder.store(builder.bitcast(narrow, ir.VectorType(I32, LANES64 // 2)), address, align=1)

    return types.void(words, offset, codes), emit


@lean_helper
def encode(
    X: np.ndarray, row: int, slots: Slots, words: np.ndarray, offset: int
) -> tuple[float, float, float]:
    """Write a row's codes, padded with zeros to whole vectors. Returns the step, |ṽ|² and |v - ṽ|.

    A wild row gets a step of 0 and an infinite error.
    """
    d, scale = X.shape[1], splat(slots.scale)
    peaks = squares = splat(0.0)
    for feature in range(0, d, LANES64):
        value = (load64(X, row * d + feature, d - feature) - load(slots.shift, feature)) * scale
        peaks, squares = maximum(abs(value), peaks), fma(value, value, squares)
    length = np.sqrt(total(squares))
    if not _NEGLIGIBLE < length < np.sqrt(WILD):
        return 0.0, 0.0, _NEGLIGIBLE if length < 1 else np.inf
    step = np.float64(np.float32(max(greatest(peaks) / 32767, length / (46339 - np.sqrt(d)))))
    inverse, rounder = splat(1 / step), splat(1.5 * 2.0**52)
    squares = misses = splat(0.0)
    for feature in range(0, d, LANES64):
        value = (load64(X, row * d + feature, d - feature) - load(slots.shift, feature)) * scale * inverse
        code = value + rounder - rounder
        _store_codes(words, offset + feature // 2, code)
        squares, misses = fma(code, code, squares), fma(value - code, value - code, misses)
    return step, total(squares) * step * step, np.sqrt(total(misses)) * step


@lean_kernel
def pack(centers: np.ndarray, slots: Slots, book: Codebook) -> float:
    """Seat and encode the centres, and note how far each has moved. Returns the largest |c|², about."""
    n_pairs, largest = book.pairs.shape[1], 0.0
    for group in range(len(book.group_drift)):
        book.group_drift[group] = 0
    for slot in range(len(book.norm)):
        book.drift[slot] = seat(centers, slots, slot) * UP + TINY
        if slots.label[slot] < 0:
            book.factor[slot], book.norm[slot] = 0, FAR
            continue
        step, norm, miss = encode(centers, np.int64(slots.label[slot]), slots, book.spare, 0)
        for pair in range(n_pairs):
            put(
                book.pairs,
                (slot & -LANES32) * n_pairs + pair * LANES32 + (slot & (LANES32 - 1)),
                at(book.spare, pair),
            )
        book.factor[slot], book.norm[slot] = -2 * step, (1 - ERROR) * norm
        group = slot // (LANES32 * book.group_blocks)
        book.group_drift[group] = max(book.group_drift[group], book.drift[slot])
        largest = max(largest, norm + miss)
    return largest


@intrinsic
def _add_products(typer: Any, sums: Any, pairs: Any, word: Any) -> Any:
    """To each lane add the dot product of its two codes with the two in `word`: one VNNI instruction."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES32) for bits in (16, 32))
        a, b = (
            builder.sext(builder.bitcast(v, narrow), wide)
            for v in (args[1], emit_splat(builder, args[2], LANES32))
        )
        products = builder.mul(a, b)
        even, odd = (emit_shuffle(builder, products, products, range(i, 2 * LANES32, 2)) for i in (0, 1))
        return builder.add(args[0], builder.add(even, odd))

    return sums(sums, pairs, word), emit


@intrinsic
def _as_float(typer: Any, whole: Any) -> Any:
    return Vector(types.float32)(whole), lambda c, b, s, a: b.sitofp(
        a[0], ir.VectorType(ir.FloatType(), LANES32)
    )


@intrinsic
def _two_least(typer: Any, scores: Any) -> Any:
    """Of each of 8 vectors, its least lane, the next, and the number of the least; row i in lane i.

    Lane numbers ride in the low 4 bits, and floats are compared as integers. That misorders only two
    negative scores, which both count as 0. Vectors are folded in pairs, so every shuffle serves two rows.
    """
    result = types.UniTuple(scores.dtype, 3)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        floats, whole = args[0].type.element, ir.VectorType(I32, LANES32)

        def tagged(vector: Any) -> Any:
            bits = builder.and_(builder.bitcast(vector, whole), whole([-16] * LANES32))
            return builder.or_(bits, whole(list(range(LANES32))))

        def fold(a: Any, b: Any, width: int) -> Any:
            halves = [
                [i for i in range(2 * LANES32) if (i % width < width // 2) == low] for low in (True, False)
            ]
            low, high = (emit_shuffle(builder, a[0], b[0], half) for half in halves)
            second = emit_call(builder, "smax", whole, low, high)
            for half in halves if a[1] is not None else []:
                second = emit_call(builder, "smin", whole, second, emit_shuffle(builder, a[1], b[1], half))
            return emit_call(builder, "smin", whole, low, high), second

        pairs = [(tagged(builder.extract_value(args[0], row)), None) for row in range(TILE_ROWS)]
        width = LANES32
        while width > 1:
            pairs = [fold(a, b, width) for a, b in zip(pairs[::2], pairs[1::2] or pairs, strict=True)]
            width //= 2
        lanes = builder.sitofp(builder.and_(pairs[0][0], whole([15] * LANES32)), floats)
        return context.make_tuple(
            builder, result, [*(builder.bitcast(each, floats) for each in pairs[0]), lanes]
        )

    return result(scores), emit


@inline
def _score(dots: Any, terms: np.ndarray, row: int, factors: Any, norms: Any) -> Any:
    return fma(_as_float(dots) * splat(at(terms, 2 * row)), factors, norms) + splat(at(terms, 2 * row + 1))


@inline
def tile(
    words: np.ndarray, terms: np.ndarray, queue: np.ndarray, first: int, book: Codebook, block: int
) -> Any:
    """`_two_least` of the scores of the rows queue[first:first + 8] against one block.

    A row's `terms` are its step and (1 - E)|x̃|² - TINY.
    """
    n_pairs, width = book.pairs.shape[1], words.shape[1]
    r0, r1, r2, r3 = at(queue, first), at(queue, first + 1), at(queue, first + 2), at(queue, first + 3)
    r4, r5, r6, r7 = at(queue, first + 4), at(queue, first + 5), at(queue, first + 6), at(queue, first + 7)
    a0 = a1 = a2 = a3 = a4 = a5 = a6 = a7 = splat(np.int32(0))
    for pair in range(n_pairs):
        centers = load(book.pairs, (block * n_pairs + pair) * LANES32)
        a0 = _add_products(a0, centers, at(words, r0 * width + pair))
        a1 = _add_products(a1, centers, at(words, r1 * width + pair))
        a2 = _add_products(a2, centers, at(words, r2 * width + pair))
        a3 = _add_products(a3, centers, at(words, r3 * width + pair))
        a4 = _add_products(a4, centers, at(words, r4 * width + pair))
        a5 = _add_products(a5, centers, at(words, r5 * width + pair))
        a6 = _add_products(a6, centers, at(words, r6 * width + pair))
        a7 = _add_products(a7, centers, at(words, r7 * width + pair))
    factors, norms = load(book.factor, block * LANES32), load(book.norm, block * LANES32)
    return _two_least(
        (
            _score(a0, terms, at(queue, first), factors, norms),
            _score(a1, terms, at(queue, first + 1), factors, norms),
            _score(a2, terms, at(queue, first + 2), factors, norms),
            _score(a3, terms, at(queue, first + 3), factors, norms),
            _score(a4, terms, at(queue, first + 4), factors, norms),
            _score(a5, terms, at(queue, first + 5), factors, norms),
            _score(a6, terms, at(queue, first + 6), factors, norms),
            _score(a7, terms, at(queue, first + 7), factors, norms),
        )
    )
