"""The inner loop of both screens: the dot products of a strip of rows with TILE centres.

A strip and a centre are runs of 32-bit *words*, and the strip's type says what a word holds:

    float32   one feature
    int32     two int16 codes
    uint32    four int8 codes, a row's with BYTE_OFFSET added to each

One instruction multiplies a vector of the rows' words by one word of a centre. The TILE sums are independent,
which hides its latency, and they share each load of the rows.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuclust_cpu.simd import (
    I32,
    LANES32,
    Vector,
    emit_address,
    emit_call,
    emit_shuffle,
    emit_splat,
    has_feature,
)

TILE = 8
_VNNI = has_feature("avx512vnni") if LANES32 == 16 else has_feature("avxvnni")
#: Whether the processor has an instruction for dot products of bytes: VNNI, or NEON's.
MULTIPLIES_BYTES = _VNNI or has_feature("dotprod")
#: VNNI takes one side unsigned.
BYTE_OFFSET = 128 if _VNNI else 0


def _call(builder: Any, name: str, sums: Any, *factors: Any) -> Any:
    kind = ir.FunctionType(sums.type, [each.type for each in (sums, *factors)])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), [sums, *factors])


def _add_bytes(builder: Any, sums: Any, rows: Any, center: Any) -> Any:
    if _VNNI:  # Newer LLVMs take bytes here, and upgrade a call with words.
        return _call(builder, f"llvm.x86.avx512.vpdpbusd.{32 * LANES32}", sums, rows, center)

    def add_half(lanes: range) -> Any:
        before, *words = (emit_shuffle(builder, each, each, lanes) for each in (sums, rows, center))
        factors = (builder.bitcast(each, ir.VectorType(ir.IntType(8), 16)) for each in words)
        return _call(builder, "llvm.aarch64.neon.sdot.v4i32.v16i8", before, *factors)

    return emit_shuffle(builder, add_half(range(4)), add_half(range(4, 8)), range(8))


def _add_shorts(builder: Any, sums: Any, rows: Any, center: Any) -> Any:
    """LLVM knows this pattern as one instruction, or two without VNNI."""
    narrow, wide = (ir.VectorType(ir.IntType(bits), 2 * LANES32) for bits in (16, 32))
    products = builder.mul(*(builder.sext(builder.bitcast(each, narrow), wide) for each in (rows, center)))
    even, odd = (emit_shuffle(builder, products, products, range(i, 2 * LANES32, 2)) for i in (0, 1))
    return builder.add(sums, builder.add(even, odd))


def _add_floats(builder: Any, sums: Any, rows: Any, center: Any) -> Any:
    return emit_call(builder, "fmuladd", sums.type, rows, center, sums)


_ADD_PRODUCTS = {types.float32: _add_floats, types.int32: _add_shorts, types.uint32: _add_bytes}


def _forbid_unrolling(builder: Any) -> None:
    """Of the loop that has just ended. For a few words, the tests around an unrolled loop cost most."""
    module = builder.module
    node = ir.values.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = node, module.add_metadata([ir.MetaDataString(module, "llvm.loop.unroll.disable")])
    body = next(block for block in reversed(builder.function.blocks) if block.name.startswith("for.body"))
    body.terminator.set_metadata("llvm.loop", node)


def tile_of(n_strips: int) -> Any:
    """A function that gives the sums of so many strips, from `offset` on, with listed[first:first + TILE].

    They come strip by strip. If `listed` is None, the centres are those from `first` on.
    A centre's row of `table` is its words and, last, the value from which its sums start.
    """

    def typed(typer: Any, strips: Any, offset: Any, table: Any, listed: Any, first: Any) -> Any:
        result = types.UniTuple(Vector(table.dtype), n_strips * TILE)
        add_products = _ADD_PRODUCTS[strips.dtype]

        def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            words = context.make_array(table)(context, builder, args[2])
            width = builder.extract_value(words.shape, 1)
            last = builder.sub(width, width.type(1))
            starts = [emit_address(context, builder, signature, args, LANES32)]
            starts += [builder.gep(starts[0], [builder.mul(last, last.type(i))]) for i in range(1, n_strips)]
            labels = [builder.add(args[4], width.type(i)) for i in range(TILE)]
            if listed != types.none:
                places = emit_address(context, builder, types.void(listed, types.intp), args[3:])
                labels = [
                    builder.sext(builder.load(builder.gep(places, [I32(i)])), width.type) for i in range(TILE)
                ]
            centers = [builder.gep(words.data, [builder.mul(label, width)]) for label in labels]

            def word(center: Any, place: Any) -> Any:
                return emit_splat(builder, builder.load(builder.gep(center, [place])), LANES32)

            sums = [cgutils.alloca_once_value(builder, word(center, last)) for center in centers * n_strips]
            with cgutils.for_range(builder, last) as loop:
                vectors = [builder.load(builder.gep(start, [loop.index]), align=1) for start in starts]
                for i, center in enumerate(centers):
                    factor = word(center, loop.index)
                    for rows, each in zip(vectors, sums[i::TILE], strict=True):
                        builder.store(add_products(builder, builder.load(each), rows, factor), each)
            _forbid_unrolling(builder)
            return context.make_tuple(builder, result, [builder.load(each) for each in sums])

        return result(strips, offset, table, listed, types.intp), emit

    return intrinsic(typed)


tile = tile_of(1)
