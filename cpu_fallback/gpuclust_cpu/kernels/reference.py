"""Reference distances: float64 squared differences, added in the order of the features, with no FMA.

Vectors run across centres, never along the features, so each lane adds in that order. Four rows share a
pass, which hides the latency of the additions. A *panel* is LANES64 centres, feature by feature.
"""

from functools import reduce
from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpuclust_cpu.compiling import inline, kernel, lean_kernel
from gpuclust_cpu.simd import (
    I32,
    LANES64,
    aligned,
    at,
    emit_address,
    emit_transpose,
    lane,
    load,
    load64,
    prefetch,
    put,
    splat,
    store,
)


def as_panels(centers: np.ndarray) -> np.ndarray:
    """(..., k, d) centres as (..., panels, d, LANES64). Padding is infinitely far from every row."""
    *sets, k, d = centers.shape
    padded = np.full((*sets, -(-k // LANES64) * LANES64, d), np.inf)
    padded[..., :k, :] = centers
    panels = aligned((*sets, padded.shape[-2] // LANES64, d, LANES64), np.float64)
    panels[...] = padded.reshape(*sets, -1, LANES64, d).swapaxes(-1, -2)
    return panels


@inline
def _add_square(total: Any, X: np.ndarray, offset: int, centers: Any) -> Any:
    gap = splat(np.float64(at(X, offset))) - centers
    return total + gap * gap


@inline
def four_rows(
    X: np.ndarray, row: int, last: int, panels: np.ndarray, panel: int
) -> tuple[Any, Any, Any, Any]:
    """Distances to one panel from four rows; those past `last` repeat it."""
    d = X.shape[1]
    x0, x1, x2, x3 = row * d, min(row + 1, last) * d, min(row + 2, last) * d, min(row + 3, last) * d
    a0 = a1 = a2 = a3 = splat(0.0)
    for feature in range(d):
        centers = load(panels, (panel * d + feature) * LANES64)
        a0 = _add_square(a0, X, x0 + feature, centers)
        a1 = _add_square(a1, X, x1 + feature, centers)
        a2 = _add_square(a2, X, x2 + feature, centers)
        a3 = _add_square(a3, X, x3 + feature, centers)
    return a0, a1, a2, a3


@lean_kernel
def distance_matrix(X: np.ndarray, panels: np.ndarray, out: np.ndarray, start: int, stop: int) -> None:
    """`out` has a column for every lane of the panels."""
    for row in range(start, stop, 4):
        for panel in range(len(panels)):
            for i, distances in enumerate(four_rows(X, row, stop - 1, panels, panel)):
                store(out, min(row + i, stop - 1) * out.shape[1] + panel * LANES64, distances)


@intrinsic
def _add_in_order(typer: Any, sums: Any, squares: Any) -> Any:
    """To lane i of `sums` add the lanes of vector i of `squares`, one after another."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first = emit_address(context, builder, types.void(squares, types.int32), [args[1], I32(0)], LANES64)
        rows = [builder.load(builder.gep(first, [I32(i)]), align=1) for i in range(LANES64)]
        return reduce(builder.fadd, emit_transpose(builder, rows), args[0])

    return sums(sums, squares), emit


@kernel
def own_distances(
    X: np.ndarray, centers: np.ndarray, labels: np.ndarray, out: np.ndarray, start: int, stop: int
) -> None:
    """The distance of each row to the centre of its label."""
    d, squares = X.shape[1], np.empty(LANES64 * LANES64)
    for first in range(start, stop, LANES64):
        sums = splat(0.0)
        for feature in range(0, d, LANES64):
            for i in range(LANES64):
                row = min(first + i, stop - 1)
                prefetch(X, (row + LANES64) * d + feature)
                center = load64(centers, at(labels, row) * d + feature, d - feature)
                gap = load64(X, row * d + feature, d - feature) - center
                store(squares, i * LANES64, gap * gap)
            sums = _add_in_order(sums, squares)
        if first + LANES64 <= stop:
            store(out, first, sums)
        else:
            for row in range(first, stop):
                put(out, row, lane(sums, row - first))


@lean_kernel
def lottery_keys(
    stakes: np.ndarray, first_row: int, seed: np.uint64, keys: np.ndarray, start: int, stop: int
) -> None:
    """Each stake over a uniform number that SplitMix64 makes of the row's number."""
    for row in range(start, stop):
        bits = np.uint64(first_row + row) * np.uint64(0x9E3779B97F4A7C15) + seed
        bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        put(keys, row, at(stakes, row) / ((np.int32(bits >> np.uint64(40)) + 1) * 2.0**-24))
