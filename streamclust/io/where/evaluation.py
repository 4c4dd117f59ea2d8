"""Work out a condition for many rows at once. Null is SQL's unknown, as in Arrow's Kleene logic."""

import contextlib
import functools
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamclust.errors import InputError
from streamclust.io.buffers import to_arrow, to_flags, to_numpy
from streamclust.io.values import EMPTY, NUMBER, TEXT, TIME
from streamclust.io.where.condition import Call, Column, Expression, Literal
from streamclust.io.where.operands import (
    FLAG,
    INTERVAL,
    TIME_OF_DAY,
    KindError,
    Operand,
    alike,
    applied,
    common_kind,
    in_one_type,
    only,
    widened,
)
from streamclust.messages.message import Message
from streamclust.messages.wording import quote, reason

COMPARISONS = {
    **{"=": pc.equal, "<>": pc.not_equal, "<": pc.less, "<=": pc.less_equal},
    **{">": pc.greater, ">=": pc.greater_equal},
}
_CONNECTIVES = {"and": pc.and_kleene, "or": pc.or_kleene}
_EXACT = {"+": pc.add_checked, "-": pc.subtract_checked, "*": pc.multiply_checked}
_OF_FLOATS = {"sqrt": pc.sqrt, "ln": pc.ln, "power": pc.power, "double": lambda numbers: numbers}
_OF_NUMBERS = {
    **{"abs": pc.abs, "floor": pc.floor, "ceil": pc.ceil},
    "round": lambda numbers, digits: pc.round(numbers, digits, "half_towards_infinity"),
}
_OF_TEXT: dict[str, Callable[..., pa.Array]] = {
    **{"lower": pc.utf8_lower, "upper": pc.utf8_upper, "length": pc.utf8_length},
    "trim": lambda texts: pc.utf8_trim(texts, " "),
    "substring": lambda texts, first, length=1 << 31: pc.utf8_slice_codeunits(
        texts, first - 1, first - 1 + length
    ),
    "matches": lambda texts, pattern, ignore_case: pc.match_substring_regex(
        texts, f"(?s)^{pattern}$", ignore_case=ignore_case
    ),
}
_OF_TIMES = {
    **{"year": pc.year, "quarter": pc.quarter, "month": pc.month, "day": pc.day},
    **{"hour": pc.hour, "minute": pc.minute},
    "dow": lambda times: pc.day_of_week(times, week_start=7),
    "isodow": lambda times: pc.day_of_week(times, count_from_zero=False),
    "date": lambda times: pc.floor_temporal(times, unit="day"),
}


def truth(node: Expression, columns: Mapping[str, Operand]) -> pa.Array:
    """For each row, or once for all: true, false, or null for unknown."""
    return evaluated(Call("and", (node,), text=getattr(node, "text", "")), columns).cells


def evaluated(node: Expression, columns: Mapping[str, Operand]) -> Operand:
    if isinstance(node, Column):
        return columns[node.name]
    if isinstance(node, Literal):
        return Operand.of_literals(node.values)
    return result_of(node, [evaluated(operand, columns) for operand in node.operands])


def result_of(call: Call, operands: list[Operand]) -> Operand:
    try:
        cells = _cells(call.operation, operands, call.settings)
    except (KindError, pa.ArrowException) as error:
        place = f" in {quote(call.text)}" if call.text else ""
        text = "{--where}{place}: {problem}."
        raise InputError(Message(text, place=place, problem=reason(error))) from None
    if not (varying := [own for own in operands if not own.is_constant]):
        return Operand(cells, is_constant=True)
    # Text that is made of a text file's own still has no type.
    texts = [own for own in varying if own.kind == TEXT]
    origin = (texts or varying)[0].with_cells(cells)
    return origin if origin.kind == TEXT else Operand(cells, unreadable=origin.unreadable)


def _cells(operation: str, operands: list[Operand], settings: tuple[Any, ...]) -> pa.Array:
    first = operands[0]
    if operation in COMPARISONS:
        return _compared(COMPARISONS[operation], *operands)
    if operation in _CONNECTIVES:
        join = functools.partial(applied, _CONNECTIVES[operation])
        return functools.reduce(join, (own.read_as(FLAG) for own in operands))
    if operation in _OF_TEXT:
        return _OF_TEXT[operation](first.read_as(TEXT), *settings)
    if operation in _OF_TIMES:
        is_clock = first.kind == TIME_OF_DAY and operation in ("hour", "minute")
        return _OF_TIMES[operation](first.read_as(TIME_OF_DAY if is_clock else TIME))
    if operation in _OF_NUMBERS:
        numbers = first.read_as(NUMBER)
        is_whole = operation != "abs" and pa.types.is_integer(numbers.type)
        if is_whole and min(settings, default=0) >= 0:
            return numbers
        return _OF_NUMBERS[operation](_floats(numbers), *settings)
    if operation in _OF_FLOATS:
        floats = (_floats(own.read_as(NUMBER)) for own in operands)
        return widened(applied(_OF_FLOATS[operation], *floats))
    match operation:
        case "not":
            return pc.invert(first.read_as(FLAG))
        case "is null":
            return first.is_null
        case "in":
            return _is_in(*operands)
        case "if":
            return _chosen(operands)
        case "timestamp":
            cells = first.read_as(TIME, is_instant := first.is_constant and first.is_instant)
            return cells.cast(pa.timestamp("us", "UTC")) if is_instant else cells
        case "time" if first.kind == TIME or not (first.is_constant or first.kind != TEXT):
            return _clock(first)
        case "time":
            return first.read_as(TIME_OF_DAY)
    return _calculated(operation, *operands)


def _compared(function: Callable[..., Any], left: Operand, right: Operand) -> pa.Array:
    found = applied(function, *alike([left, right]))
    if not (kinds := _spelled_kinds(left, right)):
        return found
    for own in (left, right):
        found = found if own.is_constant else only(found, ~own.is_blank)
    for kind in kinds:
        read = [own.with_cells(own.tried_as(kind)) for own in (left, right)]
        if kind == TIME and any(own.is_instant for own in (left, right)):
            read = [own.with_cells(own.tried_as(kind, in_utc=True)) for own in (left, right)]
        found = applied(pc.coalesce, applied(function, *alike(read)), found)
    return found


def _spelled_kinds(left: Operand, right: Operand) -> list[str]:
    """What two texts are compared as where both spell it, if they come from a text file.

    A literal in quotes is never taken for a number, since '007' is not '7'.
    """
    pair = left, right
    if any(own.kind != TEXT for own in pair) or all(own.mark is None for own in pair):
        return []
    if literal := next((own for own in pair if own.is_constant), None):
        return [kind for kind in (TIME, TIME_OF_DAY) if literal.spells(kind)]
    return [TIME, NUMBER]


def _is_in(value: Operand, listed: Operand) -> pa.Array:
    if _spelled_kinds(value, listed) or listed.is_instant:
        each = (listed.with_cells(listed.cells[at : at + 1]) for at in range(len(listed.cells)))
        return functools.reduce(pc.or_kleene, (_compared(pc.equal, value, own) for own in each))
    cells, values = alike([value, listed])
    if pa.types.is_floating(cells.type):  # -0.0 is 0.0, though its bits differ
        zero = to_arrow(np.zeros(1)).cast(cells.type)[0]
        cells, values = pc.add(cells, zero), pc.add(values, zero)
    return only(pc.is_in(cells, values), to_flags(cells.is_valid()))


def _chosen(operands: list[Operand]) -> pa.Array:
    """Of conditions and values in turn, and a last value for all other rows."""
    values = [*operands[1::2], operands[-1]]
    if common_kind(values) == EMPTY:
        return pa.nulls(max(len(own.cells) for own in operands))
    *arrays, found = alike(values)
    for when, cells in reversed([*zip(operands[:-1:2], arrays, strict=True)]):
        found = applied(pc.if_else, to_arrow(to_flags(when.read_as(FLAG))), cells, found)
    return found


def _clock(times: Operand) -> pa.Array:
    if times.kind == TIME:
        return times.read_as(TIME).cast(pa.time64("us"))
    return pc.coalesce(times.tried_as(TIME).cast(pa.time64("us")), times.read_as(TIME_OF_DAY))


def _calculated(operation: str, left: Operand, right: Operand) -> pa.Array:
    if right.kind == INTERVAL and operation in ("+", "-"):
        in_utc = left.is_constant and left.is_instant
        times = applied(_EXACT[operation], left.read_as(TIME, in_utc), right.read_as(INTERVAL))
        return times.cast(pa.timestamp("us", "UTC")) if in_utc else times
    first, second = in_one_type([left.read_as(NUMBER), right.read_as(NUMBER)])
    if operation in _EXACT:
        with contextlib.suppress(pa.ArrowInvalid):  # whole numbers that overflow
            return widened(applied(_EXACT[operation], first, second))
        return applied(_EXACT[operation], _floats(first), _floats(second))
    second = only(second, to_numpy(second) != 0)
    if operation == "/":
        return widened(applied(pc.divide, _floats(first), _floats(second)))
    return widened(_remainders(first, second))


def _remainders(first: pa.Array, second: pa.Array) -> pa.Array:
    """They have the sign of `first`, as in SQL."""
    if pa.types.is_integer(first.type):
        return applied(
            pc.subtract, first, applied(pc.multiply, applied(pc.divide, first, second), second)
        )
    with np.errstate(invalid="ignore"):
        return to_arrow(np.fmod(to_numpy(first), to_numpy(second)))


def _floats(numbers: pa.Array) -> pa.Array:
    return numbers.cast(pa.float64(), safe=False)
