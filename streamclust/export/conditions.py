"""A model's condition on rows as an expression, for SQL. It follows `io/where/evaluation.py`.

The condition's own text would mean different things to different engines: in some, 1 / 2 is 0,
LIKE ignores case, NaN is a large number and dates are text. The table's types are unknown here, so
a column is read as whatever it meets. Times become seconds, and flags 0 or 1.
"""

import re
import sys
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from streamclust.core.transforms import DAY
from streamclust.export.expressions import Expression, case, joined
from streamclust.export.recipe import Recipe
from streamclust.export.times import EPOCH_WEEKDAY, date_of, local_seconds
from streamclust.io.values import EMPTY, NUMBER, TEXT, TIME
from streamclust.io.where import condition as parsed
from streamclust.io.where import condition_of
from streamclust.io.where.evaluation import COMPARISONS, evaluated
from streamclust.io.where.operands import FLAG, INTERVAL, TIME_OF_DAY, Operand

_STORED = "as stored"  # the kind of a column that meets nothing which tells its type
_INSTANT = "times in UTC"
# Of the kinds that meet, the first in this list is the one that all are read as.
_PRECEDENCE = (_INSTANT, TIME, TIME_OF_DAY, INTERVAL, NUMBER, FLAG, TEXT, _STORED)
_KINDS = {
    **dict.fromkeys([*COMPARISONS, "and", "or", "not", "is null", "in", "matches"], FLAG),
    **dict.fromkeys(["lower", "upper", "trim", "substring"], TEXT),
    **{"date": TIME, "timestamp": TIME, "time": TIME_OF_DAY},
}
_ARITHMETIC = {"+": "add", "-": "sub", "*": "mul"}


def admitted(recipe: Recipe) -> Expression | None:
    """Whether a row meets the condition, if there is one."""
    condition = condition_of(recipe.where)
    return None if condition is None else _Translator(recipe).read(condition.root, FLAG)


class _Translator:
    def __init__(self, recipe: Recipe) -> None:
        times = {own.column: own.time for own in recipe.dimensions if own.time}
        self._zones = {name: time["zone"] for name, time in times.items() if not time["ticks"]}
        self._zones |= recipe.zones
        self._known = {own.column: NUMBER for own in recipe.dimensions if own.element is None}
        self._known |= dict.fromkeys(self._zones, TIME)
        self._columns: dict[tuple[str, str], Expression] = {}

    def read(self, node: parsed.Expression, kind: str) -> Expression:
        if kind == FLAG:
            if isinstance(node, parsed.Call) and _KINDS.get(node.operation) == FLAG:
                return self._test(node)
            return _equal(self.read(node, NUMBER), 0).apply("not")
        if constant := _constant(node):
            return _literals(constant, kind)[0]
        if isinstance(node, parsed.Column):
            if (key := (node.name, kind)) not in self._columns:
                self._columns[key] = self._column(*key).named("operand")
            return self._columns[key]
        assert isinstance(node, parsed.Call)
        if node.operation == "if":
            *parts, last = node.operands
            pairs = zip(parts[::2], parts[1::2], strict=True)
            branches = [(self.read(when, FLAG), self.read(value, kind)) for when, value in pairs]
            return case(*branches, otherwise=self.read(last, kind))
        if self._kind(node) == FLAG:
            test = self._test(node).named("operand")
            return case((test, 1), (test.apply("not"), 0))
        value = self._value(node, kind)
        if self._kind(node) != TEXT or kind in (TEXT, _STORED):
            return value
        return value.apply("number_in" if kind == NUMBER else "clock_in")

    def _kind(self, node: parsed.Expression) -> str:
        if constant := _constant(node):
            return _kind_of(constant)
        if isinstance(node, parsed.Column):
            return self._known.get(node.name, _STORED)
        assert isinstance(node, parsed.Call)
        if node.operation == "if":
            return self._common([*node.operands[1::2], node.operands[-1]])
        is_shifted = node.operation in ("+", "-") and self._kind(node.operands[1]) == INTERVAL
        return TIME if is_shifted else _KINDS.get(node.operation, NUMBER)

    def _common(self, nodes: Sequence[parsed.Expression]) -> str:
        kind = min(map(self._kind, nodes), key=_PRECEDENCE.index)
        is_long = any(
            isinstance(value, int) and abs(value) >= 2**53
            for node in nodes
            for value in getattr(node, "values", ())
        )
        return _STORED if is_long else NUMBER if kind == FLAG else kind  # a float would round a key

    def _column(self, name: str, kind: str) -> Expression:
        if kind == TEXT:
            return Expression("text", data=name)
        if kind in (NUMBER, _STORED):
            return Expression("written" if kind == NUMBER else "stored", data=name)
        if kind == _INSTANT:
            return local_seconds(name, "UTC")
        seconds = local_seconds(name, self._zones.get(name))
        return seconds % DAY if kind == TIME_OF_DAY else seconds

    def _test(self, call: parsed.Call) -> Expression:
        operation, first = call.operation, call.operands[0]
        if operation in ("and", "or"):
            parts = [self.read(own, FLAG) for own in call.operands]
            return joined("both" if operation == "and" else "either", parts)
        if operation == "not":
            return self.read(first, FLAG).apply("not")
        if operation == "matches":
            pattern, ignores_case = call.settings
            text, like = self.read(first, TEXT), _pattern(pattern, ignores_case)
            return (text.apply("lower") if ignores_case else text).apply("like", like)
        kind = self._common(call.operands)
        left = self.read(first, kind)
        if operation == "is null":
            return left.apply("present").apply("not")
        if operation == "in":
            return Expression("in", left, *_literals(evaluated(call.operands[1], {}), kind))
        right = self.read(call.operands[1], kind)
        if operation in ("=", "<>"):
            return _equal(left, right) if operation == "=" else _equal(left, right).apply("not")
        left = left.apply("bytewise") if kind == TEXT else left
        pair = (left, right) if operation.startswith("<") else (right, left)
        return Expression("at_most" if operation.endswith("=") else "less", *pair)

    def _value(self, call: parsed.Call, kind: str) -> Expression:
        operation, first = call.operation, call.operands[0]
        if operation == "length" or _KINDS.get(operation) == TEXT:
            return Expression(operation, self.read(first, TEXT), *call.settings)
        if operation == "timestamp":
            return self.read(first, _INSTANT if kind == _INSTANT else TIME)
        if operation in ("time", "hour", "minute"):
            clock = self.read(first, TIME) % DAY
            return {"time": clock, "hour": clock // 3600, "minute": clock // 60 % 60}[operation]
        if operation in ("date", "year", "quarter", "month", "day", "dow", "isodow"):
            return _of_days(operation, self.read(first, TIME) // DAY)
        if self._kind(call) == TIME:
            time = self.read(first, _INSTANT if kind == _INSTANT else TIME)
            return Expression(_ARITHMETIC[operation], time, self.read(call.operands[1], INTERVAL))
        numbers = [self.read(own, NUMBER).apply("double") for own in call.operands]
        if operation == "%":  # a long key has no exact float
            is_column = isinstance(first, parsed.Column)
            whole = self.read(first, _STORED) if is_column else numbers[0]
            return Expression("remainder", whole, self.read(call.operands[1], NUMBER))
        return _of_numbers(operation, numbers, call.settings)


def _of_days(operation: str, days: Expression) -> Expression:
    date = date_of(days)
    others = {
        "date": days * DAY,
        "quarter": (date.month + 2) // 3,
        "dow": (days + EPOCH_WEEKDAY + 1) % 7,
        "isodow": (days + EPOCH_WEEKDAY) % 7 + 1,
    }
    parts: dict[str, Expression] = date._asdict() | others
    return parts[operation]


def _of_numbers(operation: str, numbers: Sequence[Expression], settings: Any) -> Expression:
    """What has no result is null, where an engine might stop the query."""
    if operation in _ARITHMETIC:
        return Expression(_ARITHMETIC[operation], *numbers)
    x, y = numbers[0].named("operand"), numbers[-1].named("operand")
    match operation:
        case "/":
            return x / case((_equal(y, 0).apply("not"), y))
        case "power":
            is_real = joined("either", [x >= 0, _equal(y, y.apply("floor"))])
            is_pole = joined("both", [_equal(x, 0), y < 0])
            return case((is_pole, sys.float_info.max), (is_real, Expression("power", x, y)))
        case "sqrt":
            return case((x >= 0, x.apply("sqrt")))
        case "ln":
            return case((_equal(x, 0), -sys.float_info.max), (x >= 0, x.apply("ln")))
        case "round":  # halves go away from zero, where some engines prefer even digits
            factor: float = 10.0 ** settings[0]
            return x.apply("sign") * (abs(x) * factor + 0.5).apply("floor") / factor
        case "double":
            return x
    return x.apply(operation)


def _equal(left: Expression, right: Expression | float) -> Expression:
    return Expression("equal", left, right)


def _constant(node: parsed.Expression) -> Operand | None:
    return None if any(True for _ in parsed.columns_in(node)) else evaluated(node, {})


def _kind_of(constant: Operand) -> str:
    """Text that spells a time is one. Other text that an engine can convert is left to it."""
    kind = constant.kind
    if kind == TEXT:
        kind = next((own for own in (TIME, TIME_OF_DAY, NUMBER) if constant.spells(own)), TEXT)
        kind = _STORED if kind == NUMBER else kind
    return _INSTANT if kind == TIME and constant.is_instant else _STORED if kind == EMPTY else kind


def _literals(constant: Operand, kind: str) -> list[Expression]:
    if kind in (TEXT, _STORED):
        values = constant.cells.to_pylist()
    elif kind == NUMBER:
        values = constant.read_as(NUMBER).to_pylist()
    else:
        times = constant.read_as(TIME if kind == _INSTANT else kind, kind == _INSTANT)
        values = [own and own / 1e6 for own in times.view(pa.int64()).to_pylist()]
    return [
        Expression("string" if isinstance(own, str) else "constant", data=own) for own in values
    ]


def _pattern(regex: str, lower: bool) -> list[str]:
    """Each letter after a backslash, and the wildcards of LIKE. The parser escapes all letters."""
    parts = []
    for code, wildcard in re.findall(r"\\x\{(\w+)\}|(\.\*?)", regex):
        letter = chr(int(code or "0", 16))
        parts.append(
            {".": "_", ".*": "%"}.get(wildcard, "\\" + (letter.lower() if lower else letter))
        )
    return parts
