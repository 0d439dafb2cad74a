"""Intersections of bit sets.

The second operand comes in tiles of 32 sets, word by word, so one word of a query meets a whole tile in a
few vector instructions. A query's empty words are skipped, which makes wide, sparse baskets cheap. A tile
stays in cache while a batch of queries passes over it.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuclust_cpu import simd
from gpuclust_cpu.compiling import helper, inline, kernel

TILE = 32
_BATCH = 32
_COUNTS = simd.Vector(types.int32, TILE)
_COUNTS_IR = ir.VectorType(simd.I32, TILE)


def tiled(sets: np.ndarray) -> np.ndarray:
    """(m, words) sets as (tiles, words, TILE), filled up with empty sets."""
    padded = np.pad(sets, ((0, -len(sets) % TILE), (0, 0)))
    tiles = simd.aligned((len(padded) // TILE, sets.shape[1], TILE), np.uint32)
    tiles[...] = padded.reshape(-1, TILE, sets.shape[1]).transpose(0, 2, 1)
    return tiles


@intrinsic
def _no_counts(typer: Any) -> Any:
    return _COUNTS(), lambda *_: ir.Constant(_COUNTS_IR, None)


@intrinsic
def _count_shared(typer: Any, tiles: Any, offset: Any, word: Any, counts: Any) -> Any:
    """`counts`, plus the bits that `word` shares with each of TILE words."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words = builder.load(simd.emit_address(context, builder, signature, args, TILE), align=1)
        shared = builder.and_(words, simd.emit_splat(builder, args[2], TILE))
        return builder.add(args[3], simd.emit_call(builder, "ctpop", _COUNTS_IR, shared))

    return _COUNTS(tiles, offset, types.uint32, counts), emit


@intrinsic
def _enough(typer: Any, needs: Any, offset: Any, own_need: Any, worth: Any, counts: Any) -> Any:
    """A bit for each lane in which worth × count ≥ own_need + need."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        theirs = builder.load(simd.emit_address(context, builder, signature, args, TILE), align=1)
        own, factor = (simd.emit_splat(builder, arg, TILE) for arg in args[2:4])
        passed = builder.icmp_signed(">=", builder.mul(args[4], factor), builder.add(own, theirs))
        return builder.bitcast(passed, simd.I32)

    return types.uint32(needs, offset, types.int32, types.int32, counts), emit


@helper
def _filled_words(A: np.ndarray, start: int, stop: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The non-empty words of some sets: where each set's begin, their offsets in a tile, and their bits."""
    room = (stop - start) * A.shape[1]
    edges, offsets, words = (
        np.zeros(_BATCH + 1, np.int64),
        np.empty(room, np.int64),
        np.empty(room, np.uint32),
    )
    found = 0
    for row in range(start, stop):
        for word in range(A.shape[1]):
            offsets[found], words[found] = word * TILE, A[row, word]
            found += A[row, word] != 0
        edges[row - start + 1] = found
    return edges, offsets, words


@inline
def _shared(tiles: np.ndarray, tile: int, filled: Any, query: int) -> Any:
    edges, offsets, words = filled
    counts, base = _no_counts(), tile * tiles.shape[1] * TILE
    for index in range(simd.at(edges, query), simd.at(edges, query + 1)):
        counts = _count_shared(tiles, base + simd.at(offsets, index), simd.at(words, index), counts)
    return counts


@kernel
def overlaps(A: np.ndarray, tiles: np.ndarray, out: np.ndarray) -> None:
    m, last = out.shape[1], np.empty(TILE, np.int32)
    for start in range(0, len(A), _BATCH):
        stop = min(start + _BATCH, len(A))
        filled = _filled_words(A, start, stop)
        for tile in range(len(tiles)):
            for row in range(start, stop):
                counts = _shared(tiles, tile, filled, row - start)
                if (tile + 1) * TILE <= m:
                    simd.store(out, row * m + tile * TILE, counts)
                    continue
                simd.store(last, 0, counts)
                for lane in range(m % TILE):
                    simd.put(out, row * m + tile * TILE + lane, simd.at(last, lane))


@kernel
def similar(
    A: np.ndarray, tiles: np.ndarray, a_needs: np.ndarray, b_needs: np.ndarray, worth: int, out: np.ndarray
) -> None:
    """`b_needs` fills whole tiles. The caller clears the spare bits."""
    for start in range(0, len(A), _BATCH):
        stop = min(start + _BATCH, len(A))
        filled = _filled_words(A, start, stop)
        for tile in range(len(tiles)):
            for row in range(start, stop):
                counts = _shared(tiles, tile, filled, row - start)
                passed = _enough(b_needs, tile * TILE, simd.at(a_needs, row), worth, counts)
                simd.put(out, row * len(tiles) + tile, passed)
