"""The frame in which the screens work, and the strips in which they hold rows.

A row or centre v becomes (v - shift) × scale, rounded once to float32. The origin lies amid the centres, and
the scale is a power of two that makes their usual distance from it about 1.

A *strip* is LANES32 rows, feature by feature, so that a vector holds one feature of all of them.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gpuclust_cpu.compiling import inline, lean_kernel
from gpuclust_cpu.simd import (
    I32,
    LANES32,
    LANES64,
    Vector,
    at,
    emit_address,
    emit_convert,
    emit_partial_load,
    emit_shuffle,
    emit_transpose,
    fma,
    load,
    load64,
    put,
    splat,
    store,
    stored_element,
    total,
)

#: Covers underflow in a squared distance.
TINY = np.float32(2.0**-100)
#: A row whose |x|² is not below this, such as a fill value, is left to float64.
WILD = np.float32(2.0**100)
#: A centre whose |c|² is not below this gets the score FAR, which is less than its squared distance from
#: any row that is not wild.
DISTANT, FAR = np.float32(2.0**112), np.float32(2.0**110)
#: A bound is pushed outward by these at each use. That covers the few float32 roundings of the step, and
#: leaves a gap that the roundings of the float64 reference cannot close.
DOWN, UP = np.float32(1 - 2.0**-19), np.float32(1 + 2.0**-19)


class Frame(NamedTuple):
    shift: np.ndarray  # float64, padded with zeros to whole vectors
    scale: float


@intrinsic
def _transposed(typer: Any, X: Any, rows: Any, first: Any, feature: Any, shift: Any, scale: Any) -> Any:
    """LANES64 features of the rows X[rows[first:first + LANES32]], in the frame: a vector for each.

    Only float64 rows need float64 arithmetic. The others, and their frame, are exact in float32.
    """
    result = types.UniTuple(Vector(types.float32), LANES64)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        table = context.make_array(X)(context, builder, args[0])
        d = builder.extract_value(table.shape, 1)
        count = context.cast(builder, builder.sub(d, args[3]), types.intp, types.int32)
        numbers = emit_address(context, builder, types.void(rows, first), args[1:3])

        def features(i: int) -> Any:
            row = context.cast(builder, builder.load(builder.gep(numbers, [I32(i)])), rows.dtype, types.intp)
            address = builder.gep(table.data, [builder.add(builder.mul(row, d), args[3])])
            kind = ir.VectorType(stored_element(context, X.dtype), LANES64)
            values = emit_partial_load(builder, builder.bitcast(address, kind.as_pointer()), count)
            if X.dtype == types.float64:
                values = builder.fmul(builder.fsub(values, args[4]), args[5])
            return values

        def two_rows(i: int) -> Any:
            values = emit_shuffle(builder, features(i), features(i + 1), range(LANES32))
            values = emit_convert(context, builder, values, X.dtype, types.float32)
            if X.dtype == types.float64:
                return values
            twice = (emit_shuffle(builder, each, each, range(LANES32)) for each in args[4:])
            origin, factor = (builder.fptrunc(each, values.type) for each in twice)
            return builder.fmul(builder.fsub(values, origin), factor)

        vectors = emit_transpose(builder, [two_rows(i) for i in range(0, LANES32, 2)])
        return context.make_tuple(builder, result, vectors)

    return result(X, rows, first, types.intp, shift, scale), emit


@inline
def stage(X: np.ndarray, rows: np.ndarray, first: int, frame: Frame, strip: np.ndarray) -> None:
    """Write the rows X[rows[first:first + LANES32]] to a float32 strip, padded as the frame's shift is."""
    for feature in range(0, X.shape[1], LANES64):
        vectors = _transposed(X, rows, first, feature, load(frame.shift, feature), splat(frame.scale))
        for i in range(LANES64):
            store(strip, (feature + i) * LANES32, vectors[i])


@lean_kernel
def follow(centers: np.ndarray, before: np.ndarray, scale: float, drift: np.ndarray) -> None:
    """drift[j] is at least how far centre j has moved, in the frame, and 0 only if it has not moved.

    `before` then becomes the centres.
    """
    d = centers.shape[1]
    for label in range(len(centers)):
        squares = sizes = splat(0.0)
        for offset in range(label * d, label * d + d, LANES64):
            count = label * d + d - offset
            step = load64(centers, offset, count) - load64(before, offset, count)
            sizes += abs(step)
            step *= splat(scale)
            squares = fma(step, step, squares)
        drift[label] = np.sqrt(total(squares) + TINY) * UP if total(sizes) else 0.0
        for offset in range(label * d, label * d + d if drift[label] else 0):
            put(before, offset, at(centers, offset))
