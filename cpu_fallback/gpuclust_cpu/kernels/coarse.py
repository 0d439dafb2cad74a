"""A Euclidean distance matrix in 16 bits a pair, and the medoid swaps that it cannot rule out.

Each distance is found in float32, lowered by all that rounding may have added, and cut to a *code*: 6 bits
of exponent and 10 of fraction. A swap gains no less by these than by the true distances, so a candidate with
no gain here has none. The matrix lies in panels of `WIDTH` candidates, a candidate to a lane.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuclust_cpu import threads
from gpuclust_cpu.compiling import inline, kernel, read_only
from gpuclust_cpu.kernels.swaps import Ranks
from gpuclust_cpu.simd import (
    LANES32,
    Vector,
    aligned,
    at,
    emit_address,
    fma,
    load,
    maximum,
    minimum,
    prefetch,
    put,
    splat,
    sqrt,
    store,
)

WIDTH = 2 * LANES32
#: The rows of a tile: eight totals hide the latency of an FMA.
_ROWS = 4
#: float32's rounding.
_U = 2.0**-24
#: A code is bits 13 to 28 of a float32 below 2^-63. A typical distance is put at 2^-103, which leaves 23
#: powers of two below it and 40 above, for outliers.
_SHIFT = 13
_TYPICAL = np.float32(2.0**-103)
_GREATEST = np.float32(2.0**-63 * (1 - 2.0**-11))
#: Scaled coordinates are clipped here, so that no total overflows. That only shortens a distance.
_CLIP = 2.0**48
#: How many codes ahead a panel is fetched.
_AHEAD = 2048


class Coarse(NamedTuple):
    """Lower bounds on the distances from n rows to some of them."""

    #: (panels, n rounded up to `_ROWS`, `WIDTH`) uint16.
    codes: np.ndarray
    #: What a true distance is multiplied by, to compare with a code's value.
    unit: float


def encode(rows: np.ndarray, candidates: np.ndarray, divisor: float, root: bool) -> Coarse:
    """The matrix from the rows to those with these numbers: ‖x − y‖² / `divisor`, or with `root` its root."""
    points, scale = _near_one(rows)
    d = points.shape[1]
    # Rounding to float32 moves a point by `_U` of its length; the last term covers squares that underflow.
    slack = (2 * _U * np.linalg.norm(points, axis=1) + 2.0**-60).astype(np.float32)
    # A distance takes under d + 8 roundings, and its square twice that.
    shrink = np.float32(max(1 - 2 * (d + 8) * _U, 0))
    padded = np.resize(np.arange(len(rows)), -(-len(rows) // _ROWS) * _ROWS)
    points, slack = points.astype(np.float32)[padded], slack[padded]
    panels = np.resize(candidates, (-(-len(candidates) // WIDTH), WIDTH))
    codes = aligned((len(panels), len(points), WIDTH), np.uint16)

    def work(_worker: int, start: int, stop: int) -> None:
        packed = aligned((d + 1, WIDTH), np.float32)
        _fill(points, slack, panels[start:stop], shrink, root, packed, codes[start:stop])

    threads.run(work, len(panels), threads.grain_for(len(panels), len(points) * WIDTH * (d + 4)))
    unit = scale * math.sqrt(divisor) if root else scale * scale * divisor
    return Coarse(codes, unit * float(_TYPICAL))


def _near_one(rows: np.ndarray) -> tuple[np.ndarray, float]:
    """The rows about their median, times a power of two that brings typical gaps near 1; and that power."""
    sample = rows[:: len(rows) // 256 + 1].astype(np.float64)
    origin = np.quantile(sample, 0.5, axis=0, method="lower")
    # Between rows and not from the origin, and a low quantile: half of the rows may be fill values.
    gaps = np.abs(sample - np.roll(sample, len(sample) // 3, axis=0)).max(axis=1)
    typical = np.quantile(gaps[gaps > 0], 0.1) if gaps.any() else 1.0
    scale = 2.0 ** -max(math.frexp(typical)[1], -400)
    return np.clip((rows - origin) * scale, -_CLIP, _CLIP), scale


@kernel
def _fill(
    points: np.ndarray,
    slack: np.ndarray,
    panels: np.ndarray,
    shrink: float,
    root: bool,
    packed: np.ndarray,
    codes: np.ndarray,
) -> None:
    n, d = points.shape
    for panel in range(len(panels)):
        for lane in range(WIDTH):
            candidate = at(panels, panel * WIDTH + lane)
            for feature in range(d):
                put(packed, feature * WIDTH + lane, at(points, candidate * d + feature))
            put(packed, d * WIDTH + lane, at(slack, candidate))
        rule = load(packed, d * WIDTH), load(packed, d * WIDTH + LANES32), splat(shrink), root
        for row in range(0, n, _ROWS):
            zero = splat(np.float32(0))
            first = second = third = fourth = zero, zero
            for feature in range(d):
                others = load(packed, feature * WIDTH), load(packed, feature * WIDTH + LANES32)
                first = _add_square(first, at(points, row * d + feature), others)
                second = _add_square(second, at(points, (row + 1) * d + feature), others)
                third = _add_square(third, at(points, (row + 2) * d + feature), others)
                fourth = _add_square(fourth, at(points, (row + 3) * d + feature), others)
            place = (panel * n + row) * WIDTH
            _keep(codes, place, first, at(slack, row), rule)
            _keep(codes, place + WIDTH, second, at(slack, row + 1), rule)
            _keep(codes, place + 2 * WIDTH, third, at(slack, row + 2), rule)
            _keep(codes, place + 3 * WIDTH, fourth, at(slack, row + 3), rule)


@inline
def _add_square(totals: Any, value: float, others: Any) -> Any:
    low, high = splat(value) - others[0], splat(value) - others[1]
    return fma(low, low, totals[0]), fma(high, high, totals[1])


@inline
def _keep(codes: np.ndarray, place: int, totals: Any, slack: float, rule: Any) -> None:
    low_slack, high_slack, shrink, root = rule
    _store_codes(codes, place, _lowered(totals[0], low_slack + splat(slack), shrink, root))
    _store_codes(codes, place + LANES32, _lowered(totals[1], high_slack + splat(slack), shrink, root))


@inline
def _lowered(total: Any, slack: Any, shrink: Any, root: bool) -> Any:
    distance = maximum(sqrt(total) * shrink - slack, splat(np.float32(0)))
    return minimum((distance if root else distance * distance) * splat(_TYPICAL), splat(_GREATEST))


def promising(
    coarse: Coarse, start: int, stop: int, ranks: Ranks, k: int, scale: float
) -> tuple[list[int], int]:
    """Those of the candidates from `start` on that may gain a tick at this scale, and where the look ended.

    It ends with the first panel that has any, or at `stop`.
    """
    n = len(ranks[0])
    # A sum of n float32 terms, each rounded once more, is within this share of its value.
    error = 2 * (n + 2) * _U
    # Cutting distances to ticks, or to float32's least step, can add one of those for each row.
    allowance = n * (coarse.unit / scale + 2.0**-147)
    ranks = read_only(ranks[0]), read_only(ranks[1]), read_only(ranks[2])
    found = np.empty(WIDTH, np.int64)
    lost = aligned((k + 1, WIDTH), np.float32)
    count, end = _scan(*coarse, start, stop, ranks, error, allowance, lost, found)
    return found[:count].tolist(), end


@kernel
def _scan(
    codes: np.ndarray,
    unit: float,
    start: int,
    stop: int,
    ranks: Ranks,
    error: float,
    allowance: float,
    lost: np.ndarray,
    found: np.ndarray,
) -> tuple[int, int]:
    """As in `swaps`, a swap gains what all rows save less what the leaving medoid's rows lose."""
    labels, nearest, second = ranks
    n, k = len(labels), len(lost) - 1
    near, far = np.empty(n, np.float32), np.empty(n, np.float32)
    for row in range(n):  # Each is rounded to the side on which a swap gains more.
        put(near, row, min(at(nearest, row) * unit * (1 + 2 * _U), 1.0))
        put(far, row, max(min(at(second, row) * unit * (1 - 2 * _U), 1.0), at(near, row)))
    for panel in range(start // WIDTH, -(-stop // WIDTH)):
        lost[:] = 0
        low = high = splat(np.float32(0))
        for row in range(n):
            place, line = (panel * codes.shape[1] + row) * WIDTH, at(labels, row) * WIDTH
            prefetch(codes, place + _AHEAD)
            limits = splat(at(near, row)), splat(at(far, row))
            low = low + _weigh(_load_codes(codes, place), limits, lost, line)
            high = high + _weigh(_load_codes(codes, place + LANES32), limits, lost, line + LANES32)
        store(lost, k * WIDTH, low)
        store(lost, k * WIDTH + LANES32, high)
        count, end = 0, min((panel + 1) * WIDTH, stop)
        for candidate in range(max(start, panel * WIDTH), end):
            lane = candidate - panel * WIDTH
            least = np.inf
            for slot in range(k):
                least = min(least, at(lost, slot * WIDTH + lane))
            if at(lost, k * WIDTH + lane) * (1 + error) + allowance > least * (1 - error):
                found[count] = candidate
                count += 1
        if count:
            return count, end
    return 0, stop


@inline
def _weigh(offered: Any, limits: Any, lost: np.ndarray, place: int) -> Any:
    """Add what a row loses to its medoid's line, and return what it saves."""
    near, far = limits
    kept = minimum(offered, near)
    store(lost, place, load(lost, place) + (minimum(offered, far) - kept))
    return near - kept


def _lanes_of(bits: int, value: int | None = None) -> Any:
    kind = ir.VectorType(ir.IntType(bits), LANES32)
    return kind if value is None else ir.Constant(kind, [value] * LANES32)


@intrinsic
def _store_codes(typer: Any, codes: Any, offset: Any, values: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        shifted = builder.lshr(builder.bitcast(args[2], _lanes_of(32)), _lanes_of(32, _SHIFT))
        address = emit_address(context, builder, signature, args, LANES32)
        builder.store(builder.trunc(shifted, _lanes_of(16)), address, align=2)

    return types.void(codes, offset, values), emit


@intrinsic
def _load_codes(typer: Any, codes: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = builder.load(emit_address(context, builder, signature, args, LANES32), align=2)
        shifted = builder.shl(builder.zext(stored, _lanes_of(32)), _lanes_of(32, _SHIFT))
        return builder.bitcast(shifted, ir.VectorType(ir.FloatType(), LANES32))

    return Vector(types.float32)(codes, offset), emit
