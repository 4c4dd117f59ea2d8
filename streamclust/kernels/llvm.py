"""The vector type, and the LLVM instructions from which `vectors` builds its operations."""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

INT16, INT32 = ir.IntType(16), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, element: Any, length: int) -> None:
        self.element, self.length = element, length
        super().__init__(f"Vector({element}, {length})")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        element = manager.lookup(vector.element).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.length))


def _define_operator(function: Callable[..., Any], instruction: str) -> None:
    @type_callable(function)
    def result_type(context: Any) -> Callable[[Any, Any], Any]:
        return lambda left, right: left if isinstance(left, Vector) else None

    @lower_builtin(function, Vector, Vector)
    @lower_builtin(function, Vector, types.Number)
    def code(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands = as_vectors(context, builder, signature.return_type, signature, args)
        return getattr(builder, instruction)(*operands)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def as_vectors(context: Any, builder: Any, vector: Vector, signature: Any, args: Any) -> list[Any]:
    """The arguments as values of type `vector`, with a scalar repeated in every element."""
    return [
        value
        if kind == vector
        else repeated(builder, context.cast(builder, value, kind, vector.element), vector.length)
        for value, kind in zip(args, signature.args, strict=True)
    ]


def repeated(builder: Any, scalar: Any, length: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, INT32(0))
    return shuffled(builder, single, single, [0] * length)


def pointer_to(context: Any, builder: Any, kind: Any, value: Any, start: Any, length: int) -> Any:
    if (kind.ndim, kind.layout) != (1, "C"):
        raise TypeError(f"vectors need a contiguous 1-D array, not {kind}")
    array = context.make_array(kind)(context, builder, value)
    checked = context.enable_boundscheck
    first = cgutils.get_item_pointer(context, builder, kind, array, [start], boundscheck=checked)
    vector = ir.VectorType(context.get_value_type(kind.dtype), length)
    return builder.bitcast(first, vector.as_pointer())


def fit_in(
    context: Any, builder: Any, kind: Any, value: Any, start: Any, length: int
) -> tuple[Any, Any]:
    """Whether a whole vector fits in the array from `start`, and a mask of the elements that do.

    Whole vectors avoid the mask, which Arm has no instruction for.
    """
    size = builder.extract_value(context.make_array(kind)(context, builder, value).shape, 0)
    left = repeated(builder, builder.trunc(builder.sub(size, start), INT32), length)
    mask = builder.icmp_signed("<", left.type(list(range(length))), left)
    return builder.icmp_signed("<=", builder.add(start, start.type(length)), size), mask


def converted(builder: Any, values: Any, element: Any) -> Any:
    if element == values.type.element:
        return values
    if element == INT16:
        rounded = rounded_bits(builder, converted(builder, values, ir.FloatType()))
        return builder.trunc(rounded, ir.VectorType(element, values.type.count))
    if isinstance(element, ir.IntType):
        return builder.fptosi(values, ir.VectorType(element, values.type.count))
    resize = builder.fpext if element == ir.DoubleType() else builder.fptrunc
    return resize(values, ir.VectorType(element, values.type.count))


def rounded_bits(builder: Any, values: Any) -> Any:
    """32-bit integers whose low halves hold the float32 `values`, rounded to the nearest."""
    count = values.type.count
    no_room_for_fractions = values.type([1.5 * 2**23] * count)
    shifted = builder.fadd(values, no_room_for_fractions)
    return builder.bitcast(shifted, ir.VectorType(INT32, count))


def shuffled(builder: Any, first: Any, second: Any, indices: Any) -> Any:
    return builder.shuffle_vector(first, second, ir.VectorType(INT32, len(indices))(list(indices)))


def call_llvm(builder: Any, name: str, vector: Any, operands: list[Any], returns: Any) -> Any:
    suffix = f".v{vector.count}{vector.element.intrinsic_name}" if vector else ""
    if any(isinstance(operand.type, ir.PointerType) for operand in operands):
        suffix += ".p0"
    kind = ir.FunctionType(returns, [operand.type for operand in operands])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}{suffix}")
    return builder.call(function, operands)
