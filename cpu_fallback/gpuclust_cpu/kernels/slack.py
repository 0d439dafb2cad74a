"""The bounds of the strip search, as uint16 counts of a small *tick*, so that a vector holds twice as many.

A band's slack for a centre is a lower bound on how far that centre lies beyond each row's reach, as of the
rows' last screen (Elkan's bounds, 2003, shared by the rows). A centre's move comes off its slack. The moves
of the rows' own centres are only *owed*: with many features a centre moves almost across its rows' line of
sight, so the next screen finds that their reaches have grown by far less, and only that growth is *paid*.

Slacks are rounded down, and all else up. A slack skips work only if it exceeds what is owed, so a tie is
never skipped.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust_cpu.compiling import inline
from gpuclust_cpu.simd import LANES32, append_lanes, at, emit_call, load, splat, store

LANES16 = 2 * LANES32
MOST_TICKS = 65535


@intrinsic
def _less(typer: Any, ticks: Any, taken: Any) -> Any:
    """The differences, or 0 where they would be negative."""
    return ticks(ticks, ticks), lambda c, b, s, a: emit_call(b, "usub.sat", a[0].type, *a)


@intrinsic
def _zero_lanes(typer: Any, ticks: Any) -> Any:
    """As `simd.lanes_at_most`."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        zeros = builder.icmp_unsigned("==", args[0], args[0].type(None))
        return builder.zext(builder.bitcast(zeros, ir.IntType(LANES16)), cgutils.intp_t)

    return types.intp(ticks), emit


@inline
def loosen(slack: np.ndarray, drift: np.ndarray, paid: int, owed: int, k: int, listed: np.ndarray) -> int:
    """Take the moves of the k centres, and what is `paid`, from a band's slacks.

    Lists the centres whose slack has run out, and returns their number. That is 0 if no label can change:
    if there is only one such centre, or none of them has moved.
    """
    count = stirred = 0
    for first in range(0, k, LANES16):
        moves = load(drift, first)
        left = _less(_less(load(slack, first), moves), splat(np.uint16(paid)))
        store(slack, first, left)
        spent = _zero_lanes(_less(left, splat(np.uint16(owed)))) & ((1 << min(k - first, LANES16)) - 1)
        stirred |= spent & ~_zero_lanes(moves)
        count = append_lanes(listed, count, spent, first)
        count = append_lanes(listed, count, spent >> LANES32, first + LANES32)
    return count if stirred and count > 1 else 0


@inline
def largest_drift(drift: np.ndarray, labels: np.ndarray, start: int, stop: int) -> np.uint16:
    """Among the centres that labels[start:stop] name, which are whole vectors."""
    largest = np.uint16(0)
    for first in range(start, stop, LANES32):
        for row in range(first, first + LANES32):
            largest = max(largest, at(drift, at(labels, row)))
    return largest
