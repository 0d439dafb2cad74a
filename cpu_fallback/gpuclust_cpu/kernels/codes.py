"""Integer codes of rows and centres. A processor multiplies 2 int16 or 4 int8 in the time of one float32.

A vector v, in the frame, is stored as ṽ = step × code, with a step of its own. Its codes are no longer than
√2³¹, so every dot product is exact in int32. Its *miss* is at least |v - ṽ|, as measured. The *score*

    (1 - E)(|x̃|² + |c̃|²) - 2 x̃·c̃ - 2·TINY,    E = 16u,  u = 2⁻²⁴,

and a comparison with it take float32 roundings that err by under 14u (|x̃|² + |c̃|²). With D̃ = |x̃ - c̃| and
|c̃|² ≤ 2|x̃|² + 2D̃²,

    score ≤ D̃² ≤ (score + 6E|x̃|² + 3·TINY) / (1 - 4E),

and the true distance is within the two misses of D̃. Nothing depends on other rows or centres, so an outlier
blurs only itself.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuclust_cpu.compiling import lean_helper, lean_kernel
from gpuclust_cpu.kernels.frame import DISTANT, FAR, TINY, Frame, stage
from gpuclust_cpu.kernels.products import BYTE_OFFSET
from gpuclust_cpu.simd import (
    I32,
    LANES32,
    Vector,
    as_float32,
    at,
    fma,
    load,
    maximum,
    put,
    splat,
    sqrt,
    store,
    where_less,
)

ERROR = 2.0**-20
#: Where a strip's terms lie: each row's step, its (1 - E)|ṽ|² - TINY, and its miss (inf if it is distant).
STEP, NORM, MISS, TERMS = (i * LANES32 for i in range(4))
_LONGEST_CODE = 46339  # Under √2³¹.


class Codes(NamedTuple):
    """Strips of rows as codes."""

    words: np.ndarray  # (strips, words, LANES32), of the type by which `products` knows the codes' width
    terms: np.ndarray  # float32 (strips, TERMS)


class Codebook(NamedTuple):
    """The centres as codes."""

    table: np.ndarray  # int32 (centres, words + 1): see `products.tile`
    terms: np.ndarray  # float32 (centres, 4): -2 × step, (1 - E)|c̃|², the miss, and nothing


def _bits(words: Any) -> int:
    return 8 if words.dtype == types.uint32 else 16


@intrinsic
def _codes_per_word(typer: Any, words: Any) -> Any:
    return types.intp(words), lambda c, b, s, a: c.get_constant(types.intp, 32 // _bits(words))


@intrinsic
def _push(typer: Any, words: Any, word: Any, norms: Any, codes: Any) -> Any:
    """Shift codes, as whole floats, into the top of a word of `words`. Add their squares to `norms`."""
    result, bits = types.UniTuple(Vector(types.int32), 2), _bits(words)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(I32, LANES32)
        whole = builder.fptosi(args[3], kind)
        stored = builder.add(whole, kind([BYTE_OFFSET if bits == 8 else 0] * LANES32))
        top = builder.shl(stored, kind([32 - bits] * LANES32))
        shifted = builder.or_(builder.lshr(args[1], kind([bits] * LANES32)), top)
        return context.make_tuple(builder, result, [shifted, builder.add(args[2], builder.mul(whole, whole))])

    return result(words, word, norms, codes), emit


@lean_helper
def encode(values: np.ndarray, d: int, words: np.ndarray, terms: np.ndarray) -> None:
    """Turn a staged strip into its words and terms. A distant vector gets codes of 0."""
    per_word, zero = _codes_per_word(words), splat(np.float32(0))
    peaks = squares = zero
    for feature in range(d):
        value = load(values, feature * LANES32)
        peaks = maximum(abs(value), peaks)
        squares = fma(value, value, squares)
    roomy = np.exp((d + 8) * 2.0**-24)  # Covers the rounding of a sum of d squares.
    length = sqrt(squares + splat(np.float32(TINY * d))) * splat(np.float32(roomy))
    by_peak = peaks * splat(np.float32(1 / (127 if per_word == 4 else 32767)))
    step = maximum(by_peak, length * splat(np.float32(1 / (_LONGEST_CODE - np.sqrt(d)))))
    inverse, rounder = splat(np.float32(1)) / step, splat(np.float32(1.5 * 2**23))
    misses = zero
    word = norms = splat(np.int32(0))
    for place in range(len(words)):
        for feature in range(place * per_word, place * per_word + per_word):
            steps = where_less(squares, splat(DISTANT), load(values, feature * LANES32) * inverse, zero)
            code = steps + rounder - rounder
            misses = fma(steps - code, steps - code, misses)
            word, norms = _push(words, word, norms, code)
        store(words, place * LANES32, word)
    # A value has been rounded to float32, and again by the inverse and by the product.
    miss = sqrt(misses) * step * splat(np.float32(roomy)) + length * splat(np.float32(2.0**-22))
    step = where_less(squares, splat(DISTANT), step, zero)
    store(terms, STEP, step)
    store(terms, NORM, as_float32(norms) * step * step * splat(np.float32(1 - ERROR)) - splat(TINY))
    store(terms, MISS, where_less(squares, splat(DISTANT), miss, splat(np.float32(np.inf))))


@lean_kernel
def pack(
    centers: np.ndarray,
    frame: Frame,
    book: Codebook,
    space: Codes,
    values: np.ndarray,
    numbers: np.ndarray,
    start: int,
    stop: int,
) -> None:
    """Encode some centres, a strip at a time: `numbers`, `values` and `space` have room for one."""
    words, terms = space.words[0], space.terms[0]
    offset = BYTE_OFFSET if _codes_per_word(words) == 4 else 0
    for first in range(start, stop, LANES32):
        for i in range(LANES32):
            put(numbers, i, min(first + i, stop - 1))
        stage(centers, numbers, 0, frame, values)
        encode(values, centers.shape[1], words, terms)
        for i in range(min(LANES32, stop - first)):
            packed, summed = book.table[first + i], np.int64(0)
            for place in range(len(words)):
                word = np.int64(at(words, place * LANES32 + i))
                put(packed, place, word ^ (offset * 0x01010101))
                halves = (word & 0x00FF00FF) + (word >> 8 & 0x00FF00FF)
                summed += (halves & 0xFFFF) + (halves >> 16) - 4 * offset
            # The rows' offset adds that many times the sum of this centre's codes to each product.
            packed[len(words)] = -offset * summed
            distant = at(terms, MISS + i) == np.inf
            book.terms[first + i, 0] = -2 * at(terms, STEP + i)
            book.terms[first + i, 1] = FAR if distant else at(terms, NORM + i)
            book.terms[first + i, 2] = 0 if distant else at(terms, MISS + i)
