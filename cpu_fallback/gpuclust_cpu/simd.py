"""Explicit vectors for Numba kernels, as wide as the processor's registers.

A vector is a value inside compiled code. It has `+ - * /`, `abs` and the functions below, all lane by
lane and rounded as IEEE says. Memory is addressed by flat offsets into C-contiguous arrays, unchecked.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = numba.config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()

#: AVX-512 has registers of 64 bytes and AVX2 of 32. NEON has twice as many of 16, used in pairs.
REGISTER_BYTES = 64 if "+avx512f" in _FEATURES else 32
LANES32 = REGISTER_BYTES // 4
LANES64 = REGISTER_BYTES // 8
I32 = ir.IntType(32)


class Vector(types.Type):
    """Numba's type for `lanes` numbers of one kind."""

    def __init__(self, dtype: Any, lanes: int | None = None) -> None:
        self.dtype = dtype
        self.lanes = lanes or REGISTER_BYTES * 8 // dtype.bitwidth
        super().__init__(f"Vector({dtype}x{self.lanes})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


def aligned(shape: int | tuple[int, ...], dtype: Any) -> np.ndarray:
    """An array of zeros that starts on a cache line, so that no whole vector straddles two."""
    size = math.prod(shape if isinstance(shape, tuple) else [shape]) * np.dtype(dtype).itemsize
    raw = np.zeros(size + 64, np.uint8)
    skip = -raw.ctypes.data % 64
    return raw[skip : skip + size].view(dtype).reshape(shape)


# Builders of LLVM code, for the intrinsics here and in the kernels.


def emit_call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    """Call an LLVM intrinsic whose name ends in the type of its first vector."""
    vector = next(kind for kind in (result, *(arg.type for arg in args)) if isinstance(kind, ir.VectorType))
    full = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    signature = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, full), args)


def emit_shuffle(builder: Any, a: Any, b: Any, picks: Any) -> Any:
    picks = list(picks)
    return builder.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(picks)), picks))


def emit_splat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, I32(0))
    return emit_shuffle(builder, single, single, [0] * lanes)


def emit_address(context: Any, builder: Any, signature: Any, args: Any, lanes: int = 0) -> Any:
    """The address of `args[0].flat[args[1]]`, as that of a vector if `lanes` is given."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    address = builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.intp)])
    element = context.get_data_type(signature.args[0].dtype)
    return builder.bitcast(address, ir.VectorType(element, lanes).as_pointer()) if lanes else address


def _emit_convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if source == target:
        return value
    kind = ir.VectorType(context.get_value_type(target), value.type.count)
    if isinstance(source, types.Integer):
        return (builder.sitofp if source.signed else builder.uitofp)(value, kind)
    if isinstance(target, types.Integer):
        return builder.fptosi(value, kind)
    return (builder.fpext if target.bitwidth > source.bitwidth else builder.fptrunc)(value, kind)


# Memory.


@intrinsic
def at(typer: Any, array: Any, offset: Any) -> Any:
    """One element, without the test for a negative index."""
    return array.dtype(array, offset), lambda c, b, s, a: b.load(emit_address(c, b, s, a))


@intrinsic
def put(typer: Any, array: Any, offset: Any, value: Any) -> Any:
    """Write one element, without the test for a negative index."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        cast = context.cast(builder, args[2], value, array.dtype)
        builder.store(cast, emit_address(context, builder, signature, args))

    return types.void(array, offset, value), emit


@intrinsic
def prefetch(typer: Any, array: Any, offset: Any) -> Any:
    """Start fetching an element's cache line. The offset may lie outside the array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = builder.bitcast(emit_address(context, builder, signature, args), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [address.type, I32, I32, I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, I32(0), I32(3), I32(1)])

    return types.void(array, offset), emit


@intrinsic
def load(typer: Any, array: Any, offset: Any) -> Any:
    """A full register of the array's own type."""
    vector = Vector(array.dtype)
    return vector(array, offset), lambda c, b, s, a: b.load(emit_address(c, b, s, a, vector.lanes), align=1)


@intrinsic
def load64(typer: Any, array: Any, offset: Any, count: Any) -> Any:
    """Up to `LANES64` elements of any type, as float64. Lanes from `count` on are 0, and are not read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = emit_address(context, builder, signature, args, LANES64)
        kind = ir.VectorType(context.get_data_type(array.dtype), LANES64)
        limit = emit_splat(builder, context.cast(builder, args[2], count, types.int32), LANES64)
        mask = builder.icmp_signed("<", ir.Constant(limit.type, list(range(LANES64))), limit)
        stored = emit_call(builder, "masked.load", kind, address, I32(1), mask, ir.Constant(kind, None))
        return _emit_convert(context, builder, stored, array.dtype, types.float64)

    return Vector(types.float64)(array, offset, count), emit


@intrinsic
def store(typer: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write every lane, converted to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = _emit_convert(context, builder, args[2], vector.dtype, array.dtype)
        builder.store(value, emit_address(context, builder, signature, args, vector.lanes), align=1)

    return types.void(array, offset, vector), emit


@intrinsic
def add_whole(typer: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add floats that are whole numbers of at most 31 bits to an int64 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = emit_address(context, builder, signature, args, vector.lanes)
        whole = _emit_convert(context, builder, args[2], vector.dtype, types.int32)  # AVX2 has no wider one.
        before = builder.load(address, align=1)
        builder.store(builder.add(before, builder.sext(whole, before.type)), address, align=1)

    return types.void(array, offset, vector), emit


@intrinsic
def append_at_most(typer: Any, array: Any, offset: Any, a: Any, b: Any, first: Any) -> Any:
    """Write `first + lane` for each lane where a ≤ b to an int32 array, and return the next offset.

    The array needs room for a whole vector past `offset`.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.fcmp_ordered("<=", args[2], args[3])
        start = emit_splat(builder, context.cast(builder, args[4], first, types.int32), a.lanes)
        numbers = builder.add(start, ir.Constant(start.type, list(range(a.lanes))))
        address = emit_address(context, builder, signature, args)
        emit_call(builder, "masked.compressstore", ir.VoidType(), numbers, address, mask)
        count = builder.zext(builder.ctpop(builder.bitcast(mask, ir.IntType(a.lanes))), cgutils.intp_t)
        return builder.add(context.cast(builder, args[1], offset, types.intp), count)

    return types.intp(array, offset, a, b, first), emit


# Arithmetic.


@intrinsic
def splat(typer: Any, value: Any) -> Any:
    """A full register of one number, in that number's type."""
    vector = Vector(value)
    return vector(value), lambda c, b, s, a: emit_splat(b, a[0], vector.lanes)


@intrinsic
def lane(typer: Any, vector: Any, index: Any) -> Any:
    return vector.dtype(vector, index), lambda c, b, s, a: b.extract_element(a[0], a[1])


@intrinsic
def fma(typer: Any, x: Any, y: Any, z: Any) -> Any:
    """x·y + z, in one rounding where the processor can and in two elsewhere."""
    return x(x, x, x), lambda c, b, s, a: emit_call(b, "fmuladd", a[0].type, *a)


@intrinsic
def sqrt(typer: Any, x: Any) -> Any:
    return x(x), lambda c, b, s, a: emit_call(b, "sqrt", a[0].type, *a)


@intrinsic
def trunc(typer: Any, x: Any) -> Any:
    return x(x), lambda c, b, s, a: emit_call(b, "trunc", a[0].type, *a)


@intrinsic
def minimum(typer: Any, x: Any, y: Any) -> Any:
    """The lesser; y where either is NaN."""
    return x(x, x), lambda c, b, s, a: b.select(b.fcmp_ordered("<", *a), *a)


@intrinsic
def maximum(typer: Any, x: Any, y: Any) -> Any:
    """The greater; y where either is NaN."""
    return x(x, x), lambda c, b, s, a: b.select(b.fcmp_ordered(">", *a), *a)


@intrinsic
def where_less(typer: Any, x: Any, y: Any, then: Any, otherwise: Any) -> Any:
    """`then` where x < y, else `otherwise`."""
    return then(x, x, then, then), lambda c, b, s, a: b.select(b.fcmp_ordered("<", *a[:2]), *a[2:])


def _fold(combine: Callable[[Any, Any, Any], Any]) -> Any:
    """An intrinsic that folds a vector to one number, by halves."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        value = args[0]
        while (half := value.type.count // 2) > 0:
            low, high = (emit_shuffle(builder, value, value, range(s, s + half)) for s in (0, half))
            value = combine(builder, low, high)
        return builder.extract_element(value, I32(0))

    return intrinsic(lambda typer, vector: (vector.dtype(vector), emit))


total = _fold(lambda builder, a, b: builder.fadd(a, b))
least = _fold(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
greatest = _fold(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda context: lambda a, b: a if isinstance(a, Vector) and a == b else None)
    lower_builtin(operation, Vector, Vector)(lambda c, b, s, a: getattr(b, instruction)(*a))


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define(getattr(operator, _name), _instruction)
    _define(getattr(operator, f"i{_name}"), _instruction)
type_callable(abs)(lambda context: lambda a: a if isinstance(a, Vector) else None)
lower_builtin(abs, Vector)(lambda c, b, s, a: emit_call(b, "fabs", a[0].type, *a))
