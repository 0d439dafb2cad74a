"""One screen of a strip of coded rows against a list of centres (see `codes`).

Whichever centres are listed, every product fills a vector. Write D̃ for a distance between codes.

1. Score every pair, and keep each row's least score. The centres that have one are the rows' *winners*.
2. A row's *reach* is the most that its true distance to its winner can be: the greatest possible D̃, plus
   both misses.
3. Give each centre a *gap*, by which it is beyond the reach of every row. Let g be the least by which its
   scores exceed the rows' best, less the largest rounding error of those, and R the largest D̃ to a winner.
   Its D̃ then exceeds the winner's by at least √(g + R²) - R in every row; the misses come off that.

A centre with no gap is *contested*: it is some row's winner, or may be nearer than that.
"""

from typing import Any, NamedTuple

import numpy as np
from numba.extending import intrinsic

from gpuclust_cpu.compiling import inline
from gpuclust_cpu.kernels.codes import ERROR, MISS, NORM, STEP, Codebook
from gpuclust_cpu.kernels.frame import DOWN, TINY, UP, WILD
from gpuclust_cpu.kernels.products import TILE, tile
from gpuclust_cpu.simd import (
    I32,
    LANES32,
    append_lanes,
    as_float32,
    at,
    emit_address,
    emit_shuffle,
    fma,
    greatest,
    lanes_at_most,
    load,
    lowest_lane,
    maximum,
    minimum,
    put,
    splat,
    sqrt,
    store,
    where_less,
)


class Sheet(NamedTuple):
    """What a screen writes. Arrays are by place in the list, with a vector to spare."""

    scores: np.ndarray  # float32 (places, LANES32), without the rows' own terms
    misses: np.ndarray  # float32
    gaps: np.ndarray  # float32
    contested: np.ndarray  # int32: places


@intrinsic
def _least_excesses(typer: Any, scores: Any, offset: Any, best: Any) -> Any:
    """Lane i is the least lane of (vector i of `scores`) - `best`. Each shuffle serves two vectors."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = emit_address(context, builder, signature, args, LANES32)
        vectors = [builder.load(builder.gep(first, [I32(i)]), align=1) for i in range(LANES32)]
        vectors = [builder.fsub(vector, args[2]) for vector in vectors]
        while half := len(vectors) // 2:
            # Lanes with this bit clear go on with the first of two vectors, and the others with the second.
            own = [lane + LANES32 * bool(lane & half) for lane in range(LANES32)]
            across = [pick ^ half for pick in own]
            pairs = [
                (emit_shuffle(builder, a, b, own), emit_shuffle(builder, a, b, across))
                for a, b in zip(vectors[:half], vectors[half:], strict=True)
            ]
            vectors = [builder.select(builder.fcmp_ordered("<", *pair), *pair) for pair in pairs]
        return vectors[0]

    return best(scores, offset, best), emit


@inline
def _score(
    words: np.ndarray, steps: Any, book: Codebook, listed: np.ndarray, count: int, sheet: Sheet
) -> Any:
    """Returns each row's least score."""
    best = splat(np.float32(np.inf))
    store(listed, count, splat(at(listed, 0)))
    for first in range(0, count, TILE):
        products = tile(words, 0, book.table, listed, first)
        for i in range(TILE):
            terms = 4 * at(listed, first + i)
            factor, norm = splat(at(book.terms, terms)), splat(at(book.terms, terms + 1))
            score = fma(as_float32(products[i]) * steps, factor, norm)
            store(sheet.scores, (first + i) * LANES32, score)
            put(sheet.misses, first + i, at(book.terms, terms + 2))
            best = minimum(score, best)
    return best


@inline
def _winners(best: Any, listed: np.ndarray, count: int, sheet: Sheet) -> tuple[Any, Any]:
    """Each row's winner, and that centre's miss. Leaves each centre's least excess in the gaps."""
    zero = splat(np.float32(0))
    winners, misses = splat(np.int32(0)), zero
    for first in range(0, count, LANES32):
        excesses = _least_excesses(sheet.scores, first * LANES32, best)
        store(sheet.gaps, first, excesses)
        winning = lanes_at_most(excesses, zero) & ((1 << min(count - first, LANES32)) - 1)
        while winning:
            place = first + lowest_lane(winning)
            winning &= winning - 1
            scores = load(sheet.scores, place * LANES32)
            winners = where_less(best, scores, winners, splat(at(listed, place)))
            misses = where_less(best, scores, misses, splat(at(sheet.misses, place)))
    return winners, misses


@inline
def screen(
    words: np.ndarray, terms: np.ndarray, book: Codebook, listed: np.ndarray, count: int, sheet: Sheet
) -> tuple[Any, Any, int]:
    """The rows' winners and reaches, and how many centres are contested.

    The reach is inf for a wild row, and for one whose centres are all distant.
    """
    zero, norms = splat(np.float32(0)), load(terms, NORM)
    best = _score(words, load(terms, STEP), book, listed, count, sheet)
    winners, misses = _winners(best, listed, count, sheet)
    lower = best + norms
    error = splat(np.float32(6.01 * ERROR)) * (norms + abs(lower)) + splat(np.float32(10 * TINY))
    coded = sqrt(maximum(lower + error, splat(TINY))) * splat(UP)
    reach = (coded + load(terms, MISS) + misses) * splat(UP)
    reach = where_less(maximum(norms, best), splat(WILD), reach, splat(np.float32(np.inf)))
    blur = reach - coded + load(terms, MISS)
    furthest, most_error, most_blur = splat(greatest(coded)), splat(greatest(error)), splat(greatest(blur))
    contested = 0
    for first in range(0, count, LANES32):
        excess = maximum(load(sheet.gaps, first) * splat(DOWN) - most_error, zero)
        gaps = excess / (sqrt(fma(furthest, furthest, excess)) + furthest) * splat(DOWN)
        gaps -= (most_blur + load(sheet.misses, first)) * splat(UP)
        store(sheet.gaps, first, gaps)
        contested = append_lanes(sheet.contested, contested, lanes_at_most(gaps, zero), first)
    while at(sheet.contested, contested - 1) >= count:
        contested -= 1
    return winners, reach, contested


@inline
def within_reach(place: int, reach: Any, terms: np.ndarray, sheet: Sheet) -> int:
    """The rows to which the centre at this place may be nearest, as `lanes_at_most` gives them."""
    limits = reach + load(terms, MISS) + splat(at(sheet.misses, place))
    return lanes_at_most(load(sheet.scores, place * LANES32) + load(terms, NORM), limits * limits * splat(UP))
