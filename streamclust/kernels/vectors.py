"""Explicit SIMD values for kernels, as portable LLVM vector operations.

There are two: a *chunk* is 8 neighbouring columns of one row in float64, and *lanes* are one
column of `LANES` rows in float32. Both support `+`, `-`, `*` and `/`, with a scalar on the
right too. LLVM maps them to the registers that the CPU has.
"""

from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from streamclust.kernels.jit import inline
from streamclust.kernels.llvm import (
    INT16,
    INT32,
    Vector,
    as_vectors,
    call_llvm,
    converted,
    fit_in,
    pointer_to,
    repeated,
    rounded_bits,
    shuffled,
)

_features = numba.config.CPU_FEATURES
if _features is None:
    _features = llvmlite.binding.get_host_cpu_features().flatten()

CHUNK = 8
TAGS = 128  # the numbers that `rank` can write into the last bits of a float32
# Six accumulators of this many lanes fill 12 registers of AVX-512 or AVX2, and 24 of Arm's 32.
LANES = 32 if "+avx512f" in _features else 16
HAS_PAIRED_MULTIPLY = "+avx2" in _features

Typed = tuple[Any, Callable[..., Any]]  # what an intrinsic returns: a signature and its code


_CHUNK, _LANES = Vector(types.float64, CHUNK), Vector(types.float32, LANES)
_PAIRS = Vector(types.int32, LANES)  # two 16-bit integers in each lane, or sums of their products


@inline
def padded(width: int) -> int:
    """A width in whole chunks. Scratch rows take it: a masked store stalls the load after it."""
    return -(-width // CHUNK) * CHUNK


@intrinsic
def load(_: Any, row: Any, start: Any) -> Typed:
    """The chunk of a 1-D array from `start`, widened to float64, with zeros past the end."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = pointer_to(context, builder, row, *args, CHUNK)
        stored = ir.VectorType(context.get_value_type(row.dtype), CHUNK)
        result = cgutils.alloca_once(builder, stored)
        whole, mask = fit_in(context, builder, row, *args, CHUNK)
        with builder.if_else(whole) as (inside, at_end):
            with inside:
                builder.store(builder.load(pointer, align=1), result)
            with at_end:
                operands = [pointer, INT32(1), mask, stored(None)]
                builder.store(call_llvm(builder, "masked.load", stored, operands, stored), result)
        return converted(builder, builder.load(result), ir.DoubleType())

    return _CHUNK(row, types.intp), code


@intrinsic
def load_whole(_: Any, row: Any, start: Any) -> Typed:
    """As `load`, where the whole chunk is known to exist."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        stored = builder.load(pointer_to(context, builder, row, *args, CHUNK), align=1)
        return converted(builder, stored, ir.DoubleType())

    return _CHUNK(row, types.intp), code


@intrinsic
def store(_: Any, row: Any, start: Any, values: Any) -> Typed:
    """Write a chunk or lanes to a 1-D array, in its type, dropping what is past the end."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = pointer_to(context, builder, row, *args[:2], values.length)
        stored = converted(builder, args[2], context.get_value_type(row.dtype))
        whole, mask = fit_in(context, builder, row, *args[:2], values.length)
        with builder.if_else(whole) as (inside, at_end):
            with inside:
                builder.store(stored, pointer, align=1)
            with at_end:
                operands = [stored, pointer, INT32(1), mask]
                call_llvm(builder, "masked.store", stored.type, operands, ir.VoidType())

    return types.void(row, types.intp, values), code


@intrinsic
def load_lanes(_: Any, array: Any, start: Any) -> Typed:
    """`LANES` values of a 1-D array, all of which must exist."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(pointer_to(context, builder, array, *args, LANES), align=1)

    return Vector(array.dtype, LANES)(array, types.intp), code


@intrinsic
def store_whole(_: Any, array: Any, start: Any, values: Any) -> Typed:
    """As `store`, where the whole vector is known to fit."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = converted(builder, args[2], context.get_value_type(array.dtype))
        builder.store(
            stored, pointer_to(context, builder, array, *args[:2], values.length), align=1
        )

    return types.void(array, types.intp, values), code


def _filled(vector: Vector, value: Any) -> Typed:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return as_vectors(context, builder, vector, signature, args)[0]

    return vector(value), code


@intrinsic
def chunk_of(_: Any, value: Any) -> Typed:
    return _filled(_CHUNK, value)


@intrinsic
def lanes_of(_: Any, value: Any) -> Typed:
    """Lanes of one value: in float32, unless it is an int32."""
    return _filled(_PAIRS if value == types.int32 else _LANES, value)


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Typed:
    """`left * right + addend` as one instruction. Pairs add the products of both their halves."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = as_vectors(context, builder, left, signature, args)
        if left != _PAIRS:
            return call_llvm(builder, "fmuladd", args[0].type, operands, args[0].type)
        narrow, wide = ir.VectorType(INT16, 2 * LANES), ir.VectorType(INT32, 2 * LANES)
        products = builder.mul(
            *(builder.sext(builder.bitcast(v, narrow), wide) for v in operands[:2])
        )
        halves = (shuffled(builder, products, products, range(at, 2 * LANES, 2)) for at in (0, 1))
        return builder.add(operands[2], builder.add(*halves))

    return left(left, right, addend), code


@intrinsic
def offset(_: Any, values: Any, amount: Any) -> Typed:
    """`values + amount`. Pairs are left as they are, since they count in other units."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if values == _PAIRS:
            return args[0]
        return builder.fadd(*as_vectors(context, builder, values, signature, args))

    return values(values, amount), code


@intrinsic
def rank(_: Any, least: Any, second: Any, values: Any, tag: Any) -> Typed:
    """The least and second least lanes, given more `values`, whose last bits are set to `tag`.

    Lanes are compared as integers, which is quicker. Negative ones come first, in any order.
    """

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(INT32, LANES)
        low, next_low, bits = (builder.bitcast(lanes, kind) for lanes in args[:3])
        tags = repeated(builder, builder.trunc(args[3], INT32), LANES)
        key = builder.or_(builder.and_(bits, kind([-TAGS] * LANES)), tags)
        loser = call_llvm(builder, "smax", kind, [low, key], kind)
        ranked = (
            call_llvm(builder, "smin", kind, pair, kind) for pair in ([low, key], [next_low, loser])
        )
        floats = [builder.bitcast(lanes, args[0].type) for lanes in ranked]
        return context.make_tuple(builder, signature.return_type, floats)

    return types.UniTuple(_LANES, 2)(least, second, values, types.intp), code


@intrinsic
def tags_of(_: Any, values: Any) -> Typed:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kind = ir.VectorType(INT32, LANES)
        tags = builder.and_(builder.bitcast(args[0], kind), kind([TAGS - 1] * LANES))
        return builder.sitofp(tags, args[0].type)

    return _LANES(values), code


@intrinsic
def round_pairs(_: Any, first: Any, second: Any) -> Typed:
    """Round two sets of lanes to 16-bit integers, side by side in each lane."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow = ir.VectorType(INT16, 2 * LANES)
        halves = (builder.bitcast(rounded_bits(builder, values), narrow) for values in args)
        indices = [lane + half for lane in range(0, 2 * LANES, 2) for half in (0, 2 * LANES)]
        return builder.bitcast(shuffled(builder, *halves, indices), ir.VectorType(INT32, LANES))

    return _PAIRS(first, second), code


@intrinsic
def as_floats(_: Any, sums: Any) -> Typed:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], ir.VectorType(ir.FloatType(), LANES))

    return _LANES(sums), code


@intrinsic
def sqrt(_: Any, values: Any) -> Typed:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return call_llvm(builder, "sqrt", args[0].type, list(args), args[0].type)

    return values(values), code


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Typed:
    """`then if left < right else otherwise` in each element; a NaN is never less."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second, *choices = as_vectors(context, builder, left, signature, args)
        return builder.select(builder.fcmp_ordered("<", first, second), *choices)

    return left(left, right, then, otherwise), code


@intrinsic
def total(_: Any, values: Any) -> Typed:
    """The sum of a vector, by halves, so in the same order on every CPU."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        while half := sums.type.count // 2:
            low, high = (shuffled(builder, sums, sums, range(at, at + half)) for at in (0, half))
            sums = builder.fadd(low, high)
        return builder.extract_element(sums, INT32(0))

    return values.element(values), code


@intrinsic
def transpose(_: Any, array: Any) -> Typed:
    """Turn the (LANES, CHUNK) float32 matrix in a 1-D array into (CHUNK, LANES), in place."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = pointer_to(context, builder, array, args[0], cgutils.intp_t(0), LANES)
        pointers = [builder.gep(first, [INT32(index)]) for index in range(CHUNK)]
        vectors = [builder.load(pointer, align=1) for pointer in pointers]
        # Separating even elements from odd ones moves one bit of the column number to the front.
        for _bit in range(CHUNK.bit_length() - 1):
            vectors = [
                shuffled(builder, *vectors[pair : pair + 2], range(parity, 2 * LANES, 2))
                for parity in (0, 1)
                for pair in range(0, CHUNK, 2)
            ]
        for vector, pointer in zip(vectors, pointers, strict=True):
            builder.store(vector, pointer, align=1)

    return types.void(array), code


@intrinsic
def prefetch(_: Any, row: Any, offset: Any) -> Typed:
    """Ask for the cache line that is `offset` bytes into a row, ahead of its use."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = context.make_array(row)(context, builder, args[0]).data
        pointer = builder.gep(builder.bitcast(first, cgutils.voidptr_t), [args[1]])
        operands = [pointer, INT32(0), INT32(2), INT32(1)]  # to read, into L2, as data
        call_llvm(builder, "prefetch", None, operands, ir.VoidType())

    return types.void(row, types.intp), code
