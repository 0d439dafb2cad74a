"""Explicit vectors for Numba kernels, as wide as the processor's registers.

A vector is a value inside compiled code. It has `+ - * /`, `abs` and the functions below, all lane by
lane and rounded as IEEE says. Memory is addressed by flat offsets into C-contiguous arrays, unchecked.
"""

import ctypes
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


def has_feature(name: str) -> bool:
    """Whether the code is compiled for a processor with this extension, as LLVM names it."""
    return f"+{name}" in _FEATURES.split(",")


#: AVX-512 has registers of 64 bytes and AVX2 of 32. NEON has twice as many of 16, used in pairs.
REGISTER_BYTES = 64 if has_feature("avx512f") else 32
LANES32 = REGISTER_BYTES // 4
LANES64 = REGISTER_BYTES // 8
I32 = ir.IntType(32)
#: Numba has no floats of two bytes, so a kernel gets them as records whose one field is named for the type.
#: `at` and `load64` read those as float32. An x86 processor from before 2012 cannot convert float16.
HALVES = {name: np.dtype([(name, np.uint16)]) for name in ("float16", "bfloat16")}
if not has_feature("f16c") and not binding.get_process_triple().startswith(("aarch64", "arm64")):
    del HALVES["float16"]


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
    skip = -ctypes.addressof(ctypes.c_char.from_buffer(raw.data)) % 64  # A fifth of `raw.ctypes.data`'s time.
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


def emit_evens_and_odds(builder: Any, vectors: list[Any]) -> tuple[list[Any], list[Any]]:
    """The even lanes of each two vectors in turn, and their odd lanes."""
    pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
    lanes = 2 * vectors[0].type.count
    evens = [emit_shuffle(builder, a, b, range(0, lanes, 2)) for a, b in pairs]
    return evens, [emit_shuffle(builder, a, b, range(1, lanes, 2)) for a, b in pairs]


def emit_transpose(builder: Any, vectors: list[Any]) -> list[Any]:
    """Of m vectors that hold rows of m values, one after another: a vector for each of the m columns."""
    for _ in range(len(vectors).bit_length() - 1):
        evens, odds = emit_evens_and_odds(builder, vectors)
        vectors = evens + odds
    return vectors


def emit_splat(builder: Any, value: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, lanes), None), value, I32(0))
    return emit_shuffle(builder, single, single, [0] * lanes)


def emit_address(context: Any, builder: Any, signature: Any, args: Any, lanes: int = 0) -> Any:
    """The address of `args[0].flat[args[1]]`, as that of a vector if `lanes` is given."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    address = builder.gep(data, [context.cast(builder, args[1], signature.args[1], types.intp)])
    element = stored_element(context, signature.args[0].dtype)
    return builder.bitcast(address, (ir.VectorType(element, lanes) if lanes else element).as_pointer())


def stored_element(context: Any, dtype: Any) -> Any:
    return ir.IntType(16) if isinstance(dtype, types.Record) else context.get_data_type(dtype)


def _emit_widen(builder: Any, bits: Any, record: Any) -> Any:
    """One of the `HALVES`, or a vector of them, as float32."""

    def like(element: Any) -> Any:
        return ir.VectorType(element, bits.type.count) if isinstance(bits.type, ir.VectorType) else element

    if "float16" in record.fields:
        return builder.fpext(builder.bitcast(bits, like(ir.HalfType())), like(ir.FloatType()))
    upper = builder.shl(builder.zext(bits, like(I32)), like(I32)(16))
    return builder.bitcast(upper, like(ir.FloatType()))


def emit_partial_load(builder: Any, address: Any, count: Any) -> Any:
    """The vector at `address`. Lanes from the int32 `count` on are 0, and are not read."""
    kind = address.type.pointee
    limit = emit_splat(builder, count, kind.count)
    mask = builder.icmp_signed("<", ir.Constant(limit.type, list(range(kind.count))), limit)
    return emit_call(builder, "masked.load", kind, address, I32(1), mask, ir.Constant(kind, None))


def emit_convert(context: Any, builder: Any, value: Any, source: Any, target: Any) -> Any:
    if isinstance(source, types.Record):
        value, source = _emit_widen(builder, value, source), types.float32
    if context.get_value_type(source) == context.get_value_type(target):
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
    if isinstance(array.dtype, types.Record):
        return types.float32(array, offset), lambda c, b, s, a: _emit_widen(
            b, b.load(emit_address(c, b, s, a)), array.dtype
        )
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
def load_some(typer: Any, array: Any, offset: Any, count: Any) -> Any:
    """As `load`, but lanes from `count` on are 0, and are not read."""
    vector = Vector(array.dtype)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = emit_address(context, builder, signature, args, vector.lanes)
        return emit_partial_load(builder, address, context.cast(builder, args[2], count, types.int32))

    return vector(array, offset, count), emit


@intrinsic
def load64(typer: Any, array: Any, offset: Any, count: Any) -> Any:
    """Up to `LANES64` elements of any type, as float64. Lanes from `count` on are 0, and are not read."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        address = emit_address(context, builder, signature, args, LANES64)
        stored = emit_partial_load(builder, address, context.cast(builder, args[2], count, types.int32))
        return emit_convert(context, builder, stored, array.dtype, types.float64)

    return Vector(types.float64)(array, offset, count), emit


@intrinsic
def store(typer: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Write every lane, converted to the array's type."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        value = emit_convert(context, builder, args[2], vector.dtype, array.dtype)
        builder.store(value, emit_address(context, builder, signature, args, vector.lanes), align=1)

    return types.void(array, offset, vector), emit


@intrinsic
def add_whole(typer: Any, array: Any, offset: Any, vector: Any) -> Any:
    """Add floats under 2³¹ in size, cut toward zero, to an int64 array."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> None:
        address = emit_address(context, builder, signature, args, vector.lanes)
        before = builder.load(address, align=1)
        if has_feature("avx2") and not has_feature("avx512dq"):  # It converts to nothing wider.
            whole = builder.sext(
                emit_convert(context, builder, args[2], vector.dtype, types.int32), before.type
            )
        else:
            whole = builder.fptosi(args[2], before.type)
        builder.store(builder.add(before, whole), address, align=1)

    return types.void(array, offset, vector), emit


@intrinsic
def lanes_at_most(typer: Any, a: Any, b: Any) -> Any:
    """A whole number whose bit i is set if a ≤ b in lane i."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.fcmp_ordered("<=", *args), ir.IntType(a.lanes))
        return builder.zext(mask, cgutils.intp_t)

    return types.intp(a, b), emit


@intrinsic
def lanes_unequal(typer: Any, a: Any, b: Any) -> Any:
    """As `lanes_at_most`, for the lanes in which two vectors of integers differ."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = builder.bitcast(builder.icmp_signed("!=", *args), ir.IntType(a.lanes))
        return builder.zext(mask, cgutils.intp_t)

    return types.intp(a, b), emit


@intrinsic
def lowest_lane(typer: Any, lanes: Any) -> Any:
    """The first of `lanes_at_most`; `lanes &= lanes - 1` then removes it."""
    return lanes(lanes), lambda c, b, s, a: b.cttz(a[0], cgutils.true_bit)


def _emit_mask(builder: Any, lanes: Any) -> Any:
    return builder.bitcast(builder.trunc(lanes, ir.IntType(LANES32)), ir.VectorType(ir.IntType(1), LANES32))


def _emit_lookup(builder: Any, lanes: Any, answer: Callable[[int], list[int]]) -> Any:
    """`answer(the low 8 bits)` from a table, for the processors that cannot pack and unpack lanes."""
    packed = ir.VectorType(ir.IntType(8), 8)
    answers = ir.ArrayType(packed, 256)([packed(answer(bits)) for bits in range(256)])
    table = cgutils.global_constant(builder, "lanes", answers)
    found = builder.load(builder.gep(table, [I32(0), builder.and_(lanes, lanes.type(255))]))
    return builder.zext(found, ir.VectorType(I32, 8))


def _emit_set_lanes(builder: Any, lanes: Any) -> Any:
    """A vector of int32 that begins with the numbers of the bits that are set among the low LANES32."""
    if not has_feature("avx512f"):
        return _emit_lookup(builder, lanes, lambda bits: sorted(range(8), key=lambda i: ~bits >> i & 1))
    kind = ir.VectorType(I32, LANES32)
    numbers = kind(list(range(LANES32)))
    return emit_call(
        builder, "x86.avx512.mask.compress", kind, numbers, kind(None), _emit_mask(builder, lanes)
    )


@intrinsic
def spread_lanes(typer: Any, packed: Any, lanes: Any, otherwise: Any) -> Any:
    """`otherwise`, with the first lanes of `packed` in the set `lanes`, in order."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        mask = _emit_mask(builder, args[1])
        if has_feature("avx512f"):
            return emit_call(builder, "x86.avx512.mask.expand", args[0].type, args[0], args[2], mask)
        places = _emit_lookup(
            builder, args[1], lambda bits: [(bits % (1 << i)).bit_count() for i in range(8)]
        )
        spread = args[0]
        for i in map(I32, range(8)):
            value = builder.extract_element(args[0], builder.extract_element(places, i))
            spread = builder.insert_element(spread, value, i)
        return builder.select(mask, spread, args[2])

    return packed(packed, types.intp, packed), emit


@intrinsic
def count_lanes(typer: Any, lanes: Any) -> Any:
    return lanes(lanes), lambda c, b, s, a: b.ctpop(a[0])


@intrinsic
def append_lanes(typer: Any, array: Any, offset: Any, lanes: Any, first: Any) -> Any:
    """Write `first + lane` for each of the low LANES32 of `lanes_at_most` to an int32 array.

    Returns the next offset. The array needs room for a whole vector past `offset`.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        start = emit_splat(builder, builder.trunc(args[3], I32), LANES32)
        address = emit_address(context, builder, signature, args, LANES32)
        builder.store(builder.add(start, _emit_set_lanes(builder, args[2])), address, align=1)
        low = builder.and_(args[2], args[2].type((1 << LANES32) - 1))
        return builder.add(args[1], builder.ctpop(low))

    return types.intp(array, types.intp, types.intp, types.intp), emit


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


@intrinsic
def as_float32(typer: Any, whole: Any) -> Any:
    vector = Vector(types.float32)
    return vector(whole), lambda c, b, s, a: emit_convert(c, b, a[0], whole.dtype, types.float32)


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
