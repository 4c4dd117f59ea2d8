"""From SQL text to a `Condition`. Whatever is not listed here is refused, down to a modifier."""

import contextlib
import logging
import re
from collections.abc import Iterator, Sequence
from datetime import timedelta
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError

from streamclust.errors import OptionError
from streamclust.io.where.condition import Call, Column, Condition, Expression, Literal
from streamclust.messages.message import Message
from streamclust.messages.wording import quote

DIALECT = "duckdb"

_BINARY = {
    **{exp.EQ: "=", exp.NEQ: "<>", exp.LT: "<", exp.LTE: "<=", exp.GT: ">", exp.GTE: ">="},
    **{exp.Add: "+", exp.Sub: "-", exp.Mul: "*", exp.Div: "/", exp.Mod: "%", exp.Pow: "power"},
}
_UNARY: dict[type, str] = {
    **{exp.Not: "not", exp.Abs: "abs", exp.Floor: "floor", exp.Ceil: "ceil", exp.Sqrt: "sqrt"},
    **{exp.Ln: "ln", exp.Lower: "lower", exp.Upper: "upper", exp.Trim: "trim"},
    **{exp.Length: "length", exp.Date: "date", exp.Year: "year", exp.Quarter: "quarter"},
    **{exp.Month: "month", exp.Day: "day", exp.Hour: "hour", exp.Minute: "minute"},
    exp.DayOfWeekIso: "isodow",
}
_SEARCHES = {exp.StartsWith: "{}.*", exp.EndsWith: ".*{}", exp.Contains: ".*{}.*"}
_PARTS = ("year", "quarter", "month", "day", "hour", "minute", "isodow")
_CASTS = {
    **{"DATE": "date", "TIME": "time", "DOUBLE": "double"},
    **dict.fromkeys(["TIMESTAMP", "TIMESTAMPNTZ", "TIMESTAMPTZ", "DATETIME"], "timestamp"),
}
_UNITS = ("second", "minute", "hour", "day", "week")  # months and years vary in length
_NULL, _FALSE, _TRUE = (Literal((value,)) for value in (None, False, True))
_MOST_DEPTH = 100  # Python's stack must hold a few frames for each level


def parsed(text: str) -> Condition:
    try:
        with _silenced():
            statements = [found for found in sqlglot.parse(text, read=DIALECT) if found]
        if len(statements) != 1:
            raise _refused("expected one condition, such as \"dest <> 'HNL' and distance > 100\"")
        root = _expression(statements[0])
        if _depth(root) > _MOST_DEPTH:
            raise RecursionError
        return Condition(
            text, statements[0].unnest().sql(DIALECT, identify=True, comments=False), root
        )
    except SqlglotError as error:
        [found, *_] = getattr(error, "errors", None) or [{}]
        near = f" near {quote(found['highlight'])}" if found.get("highlight") else ""
        raise _refused(
            f"{quote(text)} cannot be read as SQL{near}. Text goes in single quotes, and a name "
            "with spaces or signs in double quotes"
        ) from None
    except RecursionError:
        raise _refused("the condition is nested too deeply") from None


@contextlib.contextmanager
def _silenced() -> Iterator[None]:
    """sqlglot logs a warning about a statement that it does not know, which is refused anyway."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    logging.getLogger("sqlglot").addFilter(drop)
    try:
        yield
    finally:
        logging.getLogger("sqlglot").removeFilter(drop)


def _depth(node: Expression) -> int:
    return 1 + max(map(_depth, node.operands)) if isinstance(node, Call) else 0


def _expression(node: Any) -> Expression:
    def call(operation: str, *operands: Expression, settings: Sequence[Any] = ()) -> Call:
        return Call(operation, operands, tuple(settings), node.sql(DIALECT))

    def is_present(value: Expression) -> Call:
        return call("not", call("is null", value))

    def is_true(value: Expression) -> Call:
        return call("if", value, _TRUE, _FALSE)

    def operands(*keys: str) -> list[Expression]:
        return list(map(_expression, _arguments(node, *keys)))

    kind = type(node)
    if kind in _BINARY:
        return call(_BINARY[kind], *operands("this", "expression"))
    if kind in _UNARY:
        return call(_UNARY[kind], *operands("this"))
    if kind in _SEARCHES:
        value, text = _arguments(node, "this", "expression")
        pattern = _SEARCHES[kind].format(_escaped(_constant(text, str)))
        return call("matches", _expression(value), settings=[pattern, False])
    match node:
        case exp.Paren():
            return operands("this")[0]
        case exp.Column() if isinstance(node.this, exp.Identifier) and not node.table:
            return Column(node.name)
        case exp.Null():
            return _NULL
        case exp.Boolean():
            return _TRUE if node.this else _FALSE
        case exp.Literal():
            return Literal((node.this if node.is_string else _number(node),))
        case exp.Neg() if isinstance(node.this, exp.Literal) and not node.this.is_string:
            return Literal((_number(node.this, "-"),))
        case exp.Neg():
            return call("-", Literal((0,)), *operands("this"))
        case exp.Interval():
            return Literal((_interval(node),))
        case exp.And() | exp.Or():
            return call(node.key, *map(_expression, node.flatten(unnest=False)))
        case exp.Between():
            value, low, high = operands("this", "low", "high")
            return call("and", call(">=", value, low), call("<=", value, high))
        case exp.In():
            value, listed = _arguments(node, "this", "expressions")
            own, (lists, others) = _expression(value), _by_type(listed)
            tests = [call("in", own, each) for each in lists]
            return call("or", *tests, *(call("=", own, each) for each in others))
        case exp.Is() if isinstance(node.expression, exp.Null | exp.Boolean):
            value, what = map(_expression, _arguments(node, "this", "expression", may="negate"))
            if what is _NULL:
                test = call("is null", value)
            else:
                test = is_true(value if what is _TRUE else call("not", value))
            return call("not", test) if node.args.get("negate") else test
        case exp.NullSafeEQ() | exp.NullSafeNEQ():
            pair = operands("this", "expression")
            are_null = call("and", *(call("is null", each) for each in pair))
            test = call("or", is_true(call("=", *pair)), are_null)
            return test if kind is exp.NullSafeEQ else call("not", test)
        case exp.Like() | exp.ILike() | exp.Escape(this=exp.Like() | exp.ILike()):
            like, escape = node, ""
            if kind is exp.Escape:
                like, escape = node.this, _constant(node.expression, str)
            value, text = _arguments(like, "this", "expression", may="negate")
            settings = [_like_pattern(_constant(text, str), escape), type(like) is exp.ILike]
            test = call("matches", _expression(value), settings=settings)
            return call("not", test) if like.args.get("negate") else test
        case exp.Coalesce():
            first, rest = _arguments(node, "this", "expressions", may="is_nvl")
            *values, last = map(_expression, [first, *rest])
            return call("if", *(own for v in values for own in (is_present(v), v)), last)
        case exp.Nullif():
            value, other = operands("this", "expression")
            return call("if", call("=", value, other), _NULL, value)
        case exp.Case() | exp.If():
            subject, branches = (
                (node.this, node.args["ifs"]) if kind is exp.Case else (None, [node])
            )
            parts = []
            for branch in branches:
                when = _expression(branch.this)
                parts.append(call("=", _expression(subject), when) if subject else when)
                parts.append(_expression(branch.args["true"]))
            otherwise = node.args.get("default") or node.args.get("false")
            return call("if", *parts, _expression(otherwise) if otherwise else _NULL)
        case exp.Round():
            [value], digits = _arguments(node, "this", may="decimals"), node.args.get("decimals")
            settings = [_constant(digits, int) if digits else 0]
            return call("round", _expression(value), settings=settings)
        case exp.Substring():
            value, start = _arguments(node, "this", "start", may="length")
            bounds = [_constant(own, int) for own in filter(None, [start, node.args.get("length")])]
            if bounds[0] >= 1 and bounds[-1] >= 0:
                return call("substring", _expression(value), settings=bounds)
        case exp.DayOfWeek():
            [value] = _arguments(node, "this", may="zero_based")
            return call("dow", _expression(value))
        case exp.Extract() if (part := node.name.lower()) in (*_PARTS, "dow"):
            return call(part, _expression(node.expression))
        case exp.Cast() if kind is exp.Cast and node.to.this.name in _CASTS:
            value, target = _arguments(node, "this", "to")
            if not target.expressions:
                return call(_CASTS[target.this.name], _expression(value))
    raise _unsupported(node)


def _arguments(node: Any, *keys: str, may: str = "") -> list[Any]:
    """Those by these `keys`. It `may` have one more, and must have no other."""
    given = {key for key, value in node.args.items() if value}
    if given - {may} != set(keys):
        raise _unsupported(node)
    return [node.args[key] for key in keys]


def _by_type(nodes: Sequence[Any]) -> tuple[list[Literal], list[Expression]]:
    """A list for each type of literal, which is searched at once, and all other expressions."""
    lists: dict[type, list[Any]] = {}
    others = []
    for found in map(_expression, nodes):
        if isinstance(found, Literal) and isinstance(value := found.values[0], int | float | str):
            lists.setdefault(type(value), []).append(value)
        else:
            others.append(found)
    return [Literal(tuple(values)) for values in lists.values()], others


def _constant(node: Any, kind: type) -> Any:
    value: Any = found.values[0] if isinstance(found := _expression(node), Literal) else None
    is_huge = isinstance(value, int) and abs(value) >= 1 << 31
    if type(value) is kind and not is_huge:
        return value
    expected = "text in single quotes" if kind is str else "a small whole number"
    raise _refused(f"expected {expected} in place of {quote(node.sql(DIALECT))}")


def _number(node: Any, sign: str = "") -> int | float:
    text = sign + node.this
    with contextlib.suppress(ValueError):
        if -(1 << 63) <= int(text) < 1 << 64:
            return int(text)
    try:
        return float(text)
    except ValueError:
        raise _unsupported(node) from None


def _interval(node: Any) -> timedelta:
    count, unit = _arguments(node, "this", "unit")
    name = unit.name.lower().removesuffix("s")
    if not (isinstance(count, exp.Literal) and re.fullmatch("-?[0-9]{1,6}", count.name)):
        raise _unsupported(node)
    if name not in _UNITS:
        raise _refused("an interval counts seconds, minutes, hours, days or weeks")
    return timedelta(**{f"{name}s": int(count.name)})


def _like_pattern(text: str, escape: str) -> str:
    """As a regular expression. Arrow's own LIKE always takes a backslash for an escape."""
    letters, parts = iter(text), []
    for letter in letters:
        if len(escape) > 1 or (letter == escape and not (following := next(letters, ""))):
            raise _refused("the ESCAPE of LIKE is one character, which must not end the pattern")
        wildcard = {"%": ".*", "_": "."}.get(letter)
        parts.append(_escaped(following) if letter == escape else wildcard or _escaped(letter))
    return "".join(parts)


def _escaped(text: str) -> str:
    return "".join(f"\\x{{{ord(letter):x}}}" for letter in text)


def _unsupported(node: Any) -> OptionError:
    text = quote(node.sql(DIALECT, unsupported_level=sqlglot.ErrorLevel.IGNORE))
    if isinstance(node, exp.CurrentDate | exp.CurrentTimestamp):
        return _refused(f"a model keeps its condition, so write out the date in place of {text}")
    if isinstance(node, exp.Column):
        return _refused(f"{text} is no column's name. One with a dot goes in double quotes")
    return _refused(
        f"{text} is not supported. A condition has comparisons, AND, OR, NOT, IN, BETWEEN, "
        "IS NULL, LIKE, CASE, arithmetic, and common functions such as lower, abs and year"
    )


def _refused(problem: str) -> OptionError:
    return OptionError(Message("{--where}: {problem}.", problem=problem))
