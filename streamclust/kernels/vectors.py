"""Explicit SIMD values for kernels, as portable LLVM vector operations.

There are two: a *chunk* is 8 neighbouring columns of one row in float64, and *lanes* are one
column of `LANES` rows in float32. Both support `+`, `-`, `*` and `/`, with a scalar on the
right too. LLVM maps them to the registers that the CPU has.
"""

import operator
from collections.abc import Callable
from typing import Any

import llvmlite.binding
import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from streamclust.kernels.jit import inline

_features = numba.config.CPU_FEATURES
if _features is None:
    _features = llvmlite.binding.get_host_cpu_features().flatten()

CHUNK = 8
# Six accumulators of this many lanes fill 12 registers of AVX-512 or AVX2, and 24 of Arm's 32.
LANES = 32 if "+avx512f" in _features else 16
HAS_PAIRED_MULTIPLY = "+avx2" in _features

_INT16, _INT32 = ir.IntType(16), ir.IntType(32)
Typed = tuple[Any, Callable[..., Any]]  # what an intrinsic returns: a signature and its code


class Vector(types.Type):
    def __init__(self, element: Any, length: int) -> None:
        self.element, self.length = element, length
        super().__init__(f"Vector({element}, {length})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.length))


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
        pointer = _pointer(context, builder, row, *args, CHUNK)
        stored = ir.VectorType(context.get_value_type(row.dtype), CHUNK)
        result = cgutils.alloca_once(builder, stored)
        whole, mask = _within(context, builder, row, *args)
        with builder.if_else(whole) as (inside, at_end):
            with inside:
                builder.store(builder.load(pointer, align=1), result)
            with at_end:
                operands = [pointer, _INT32(1), mask, stored(None)]
                builder.store(_call(builder, "masked.load", stored, operands, stored), result)
        return _convert(builder, builder.load(result), ir.DoubleType())

    return _CHUNK(row, types.intp), code


@intrinsic
def store(_: Any, row: Any, start: Any, values: Any) -> Typed:
    """Write a chunk or lanes to a 1-D array, in its type, dropping what is past the end."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _pointer(context, builder, row, *args[:2], values.length)
        stored = _convert(builder, args[2], context.get_value_type(row.dtype))
        whole, mask = _within(context, builder, row, *args[:2], values.length)
        with builder.if_else(whole) as (inside, at_end):
            with inside:
                builder.store(stored, pointer, align=1)
            with at_end:
                operands = [stored, pointer, _INT32(1), mask]
                _call(builder, "masked.store", stored.type, operands, ir.VoidType())

    return types.void(row, types.intp, values), code


@intrinsic
def load_lanes(_: Any, array: Any, start: Any) -> Typed:
    """`LANES` values of a 1-D array, all of which must exist."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_pointer(context, builder, array, *args, LANES), align=1)

    return Vector(array.dtype, LANES)(array, types.intp), code


@intrinsic
def store_whole(_: Any, array: Any, start: Any, values: Any) -> Typed:
    """As `store`, where the whole vector is known to fit."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        stored = _convert(builder, args[2], context.get_value_type(array.dtype))
        builder.store(stored, _pointer(context, builder, array, *args[:2], values.length), align=1)

    return types.void(array, types.intp, values), code


def _filled(vector: Vector, value: Any) -> Typed:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _operands(context, builder, vector, signature, args)[0]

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
        operands = _operands(context, builder, left, signature, args)
        if left != _PAIRS:
            return _call(builder, "fmuladd", args[0].type, operands, args[0].type)
        narrow, wide = ir.VectorType(_INT16, 2 * LANES), ir.VectorType(_INT32, 2 * LANES)
        products = builder.mul(
            *(builder.sext(builder.bitcast(v, narrow), wide) for v in operands[:2])
        )
        halves = (_shuffle(builder, products, products, range(at, 2 * LANES, 2)) for at in (0, 1))
        return builder.add(operands[2], builder.add(*halves))

    return left(left, right, addend), code


@intrinsic
def round_pairs(_: Any, first: Any, second: Any) -> Typed:
    """Round two sets of lanes to 16-bit integers, side by side in each lane."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        narrow = ir.VectorType(_INT16, 2 * LANES)
        halves = (builder.bitcast(_rounded(builder, values), narrow) for values in args)
        places = [lane + half for lane in range(0, 2 * LANES, 2) for half in (0, 2 * LANES)]
        return builder.bitcast(_shuffle(builder, *halves, places), ir.VectorType(_INT32, LANES))

    return _PAIRS(first, second), code


@intrinsic
def as_floats(_: Any, sums: Any) -> Typed:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sitofp(args[0], ir.VectorType(ir.FloatType(), LANES))

    return _LANES(sums), code


@intrinsic
def sqrt(_: Any, values: Any) -> Typed:
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, "sqrt", args[0].type, list(args), args[0].type)

    return values(values), code


@intrinsic
def if_less(_: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Typed:
    """`then if left < right else otherwise` in each place; a NaN is never less."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second, *choices = _operands(context, builder, left, signature, args)
        return builder.select(builder.fcmp_ordered("<", first, second), *choices)

    return left(left, right, then, otherwise), code


@intrinsic
def total(_: Any, values: Any) -> Typed:
    """The sum of a vector, by halves, so in the same order on every CPU."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        sums = args[0]
        while half := sums.type.count // 2:
            low, high = (_shuffle(builder, sums, sums, range(at, at + half)) for at in (0, half))
            sums = builder.fadd(low, high)
        return builder.extract_element(sums, _INT32(0))

    return values.element(values), code


@intrinsic
def transpose(_: Any, array: Any) -> Typed:
    """Turn the (LANES, CHUNK) float32 matrix in a 1-D array into (CHUNK, LANES), in place."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        first = _pointer(context, builder, array, args[0], cgutils.intp_t(0), LANES)
        places = [builder.gep(first, [_INT32(index)]) for index in range(CHUNK)]
        vectors = [builder.load(place, align=1) for place in places]
        # Parting even places from odd ones moves one bit of the column number to the front.
        for _bit in range(CHUNK.bit_length() - 1):
            vectors = [
                _shuffle(builder, *vectors[pair : pair + 2], range(parity, 2 * LANES, 2))
                for parity in (0, 1)
                for pair in range(0, CHUNK, 2)
            ]
        for vector, place in zip(vectors, places, strict=True):
            builder.store(vector, place, align=1)

    return types.void(array), code


@intrinsic
def prefetch(_: Any, row: Any, start: Any) -> Typed:
    """Ask for the cache line of `row[start]` ahead of its use."""

    def code(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = builder.bitcast(_pointer(context, builder, row, *args, 1), cgutils.voidptr_t)
        operands = [pointer, _INT32(0), _INT32(2), _INT32(1)]  # to read, into L2, as data
        _call(builder, "prefetch", None, operands, ir.VoidType())

    return types.void(row, types.intp), code


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def result_type(context: Any) -> Callable[[Any, Any], Any]:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = _operands(context, builder, signature.return_type, signature, args)
        return getattr(builder, instruction)(*operands)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _operands(context: Any, builder: Any, vector: Vector, signature: Any, args: Any) -> list[Any]:
    """The arguments as values of type `vector`, with a scalar repeated in every place."""

    def repeated(scalar: Any, kind: Any) -> Any:
        scalar = context.cast(builder, scalar, kind, vector.element)
        single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT32(0))
        return _shuffle(builder, single, single, [0] * vector.length)

    pairs = zip(args, signature.args, strict=True)
    return [value if kind == vector else repeated(value, kind) for value, kind in pairs]


def _pointer(context: Any, builder: Any, kind: Any, value: Any, start: Any, length: int) -> Any:
    if (kind.ndim, kind.layout) != (1, "C"):
        raise TypeError(f"vectors need a contiguous 1-D array, not {kind}")
    array = context.make_array(kind)(context, builder, value)
    checked = context.enable_boundscheck
    first = cgutils.get_item_pointer(context, builder, kind, array, [start], boundscheck=checked)
    vector = ir.VectorType(context.get_value_type(kind.dtype), length)
    return builder.bitcast(first, vector.as_pointer())


def _within(
    context: Any, builder: Any, kind: Any, value: Any, start: Any, length: int = CHUNK
) -> tuple[Any, Any]:
    """Whether a whole vector fits in the array from `start`, and a mask of the places that do.

    Whole vectors avoid the mask, which Arm has no instruction for.
    """
    size = builder.extract_value(context.make_array(kind)(context, builder, value).shape, 0)
    places = ir.VectorType(_INT32, length)
    left = builder.insert_element(
        places(None), builder.trunc(builder.sub(size, start), _INT32), _INT32(0)
    )
    mask = builder.icmp_signed(
        "<", places(list(range(length))), _shuffle(builder, left, left, [0] * length)
    )
    return builder.icmp_signed("<=", builder.add(start, start.type(length)), size), mask


def _convert(builder: Any, values: Any, element: Any) -> Any:
    if element == values.type.element:
        return values
    if element == _INT16:
        rounded = _rounded(builder, _convert(builder, values, ir.FloatType()))
        return builder.trunc(rounded, ir.VectorType(element, values.type.count))
    resize = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return resize(values, ir.VectorType(element, values.type.count))


def _rounded(builder: Any, values: Any) -> Any:
    """32-bit integers whose low halves hold the float32 `values`, rounded to the nearest."""
    count = values.type.count
    shifted = builder.fadd(
        values, values.type([1.5 * 2**23] * count)
    )  # leaves no bits for fractions
    return builder.bitcast(shifted, ir.VectorType(_INT32, count))


def _shuffle(builder: Any, first: Any, second: Any, places: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(_INT32, len(places))(list(places)))


def _call(builder: Any, name: str, vector: Any, operands: list[Any], returns: Any) -> Any:
    suffix = f".v{vector.count}{vector.element.intrinsic_name}" if vector else ""
    if any(isinstance(operand.type, ir.PointerType) for operand in operands):
        suffix += ".p0"
    kind = ir.FunctionType(returns, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}{suffix}")
    return builder.call(function, operands)
