"""Lets threads take small pieces of the rows from inside a kernel.

Between pieces that `threads.run` hands out, Python and the unpacking of a search's arguments take about 70 µs
on a cold cache. Pieces large enough to hide that leave one thread idle while the other ends its last.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from gpuclust_cpu.simd import emit_address


class Queue(NamedTuple):
    cursor: np.ndarray  # int64 (1), shared by the threads: the first row that none has taken
    size: int  # The rows in a piece.
    quota: int  # The most pieces in one call, so that Ctrl-C gets through.


@intrinsic
def take(typer: Any, cursor: Any, size: Any) -> Any:
    """The first row of the next piece, which may lie past the last row."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = emit_address(context, builder, types.void(cursor, types.intp), [args[0], args[1].type(0)])
        return builder.atomic_rmw("add", address, args[1], "monotonic")

    return types.int64(cursor, types.int64), emit
