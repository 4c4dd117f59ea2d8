"""Expressions as sqlglot's trees. A user's text enters only as an identifier or a literal."""

import sys
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

import sqlglot
from sqlglot import exp

from streamclust.errors import OptionError
from streamclust.export.dialects import DIALECTS
from streamclust.export.expressions import Expression
from streamclust.export.lookups import Lookup
from streamclust.messages.wording import quote

Tree = Any  # sqlglot's base class for expressions differs between its versions
ROW = "streamclust_row"  # what a query calls the user's table

# Each with how tightly it binds.
_INFIX = {
    "either": (exp.Or, 0),
    "both": (exp.And, 1),
    "less": (exp.LT, 2),
    "at_most": (exp.LTE, 2),
    "equal": (exp.EQ, 2),
    "add": (exp.Add, 3),
    "sub": (exp.Sub, 3),
    "mul": (exp.Mul, 4),
    "div": (exp.Div, 4),
}
_BINDING = dict(_INFIX.values())


class Speller:
    def __init__(self, dialect: str) -> None:
        self.name, self.dialect = dialect, DIALECTS[dialect]
        self._rules = sqlglot.Dialect.get_or_raise(dialect)

    def is_column(self, node: Expression) -> bool:
        """Whether a step of the query computes it, once, for the later ones."""
        if node.operation == "flushed" and self.dialect.refuses_underflow:
            node = node.operands[0]  # what is made of a column alone is one too
        return node.operation == "named"

    def spell(self, node: Expression, known: Callable[[Expression], Tree]) -> Tree:
        """`known` gives the trees of columns, of parameters and of the best cluster."""
        is_known = self.is_column(node) or node.operation in ("parameter", "best")
        return known(node) if is_known else self.define(node, known)

    def define(self, node: Expression, known: Callable[[Expression], Tree]) -> Tree:
        """As `spell`, but a column is written out."""
        operation, data = node.operation, node.data
        operands = [self.spell(operand, known) for operand in node.operands]
        match operation:
            case "named":
                return operands[0]
            case "constant":
                return literal(data)
            case "number" | "text" | "clock" | "instant":
                return self._filled(getattr(self.dialect, operation), self._column(data))
            case "vector":
                template = self.dialect.vector.format(length=data[1])
                return self._filled(template, self._column(data[0]))
            case "element":
                template = self.dialect.element.format(position=data, ordinal=data + 1)
                return self._filled(template, operands[0])
            case "category":
                return self._category(*data)
            case "case":
                return self._case(operands)
            case "present":
                is_null = exp.Is(this=_closed(operands[0]), expression=exp.Null())
                return exp.Paren(this=exp.Not(this=is_null))
            case "flushed":
                if not self.dialect.refuses_underflow:
                    return operands[0]
                is_tiny = self._infix("less", call("abs", operands[0].copy()), literal(data))
                return self._case([is_tiny, literal(0), operands[0]])
            case "square":
                # A product is quicker, but has its operand twice.
                if node.operands[0].operation == "add" or self.dialect.form == "columns":
                    return call("power", operands[0], literal(2))
                return self._infix("mul", operands[0], operands[0].copy())
            case "stored":
                return self._filled(self.dialect.without_nan, *[self._column(data)] * 2)
            case "written":
                column = self._column(data)
                number = self._filled(self.dialect.written or self.dialect.number, column)
                return self._filled(self.dialect.without_nan, column, number)
            case "number_in" | "clock_in":
                template = getattr(self.dialect, operation.removesuffix("_in"))
                return self._filled(template, operands[0])
            case "bytewise" | "remainder":
                return self._filled(getattr(self.dialect, operation), *map(_closed, operands))
            case "string":
                return self.string(data)
            case "double":
                return self.double(operands[0])
            case "not":
                return exp.Paren(this=exp.Not(this=_closed(operands[0])))
            case "in":
                return exp.Paren(this=exp.In(this=_closed(operands[0]), expressions=operands[1:]))
            case "like":
                pattern = "".join(self.dialect.pattern.get(part, part[-1]) for part in data)
                return self._filled(self.dialect.like, operands[0], self.string(pattern))
        if operation in _INFIX:
            return self._infix(operation, *operands)
        return call("substr" if operation == "substring" else operation, *operands)

    def identifier(self, name: str) -> Tree:
        return self._checked(exp.to_identifier(name, quoted=True), name)

    def string(self, text: str) -> Tree:
        return self._checked(exp.Literal.string(text), text)

    def on_one_line(self, tree: Tree) -> Tree:
        """Pretty printing would give each term of a sum several lines."""
        text = tree.sql(self.name, copy=False)
        return tree if "\n" in text else exp.Var(this=text)  # a user's line must not be indented

    def double(self, tree: Tree) -> Tree:
        return exp.Cast(this=tree, to=exp.DataType.build(self.dialect.double, dialect=self.name))

    def _checked(self, tree: Tree, text: str) -> Tree:
        """Text that would not be read back as the one token that it is has no place in a query."""
        try:
            tokens = [
                token.text for token in self._rules.tokenize(tree.sql(self.name, pretty=True))
            ]
        except sqlglot.errors.TokenError:
            tokens = []
        # Spark replaces variables before it parses, and others end a query at a zero byte.
        if tokens != [text] or "\0" in text or (self.name == "spark" and "${" in text):
            raise OptionError(
                f"{quote(text)} cannot be written in {self.name}'s SQL. Export another format or "
                "dialect, or change it in the data."
            )
        return tree

    def _column(self, name: str) -> Tree:
        return exp.Column(this=self.identifier(name), table=exp.to_identifier(ROW))

    def _filled(self, template: str, x: Tree, y: Tree = None) -> Tree:
        tree = _parsed(template, self.name).copy()
        holder = exp.Paren(this=tree)
        for column in list(holder.find_all(exp.Column)):
            column.replace({"x": x, "y": y}[column.name].copy())
        return _closed(holder.this)

    def _infix(self, operation: str, left: Tree, right: Tree) -> Tree:
        kind, binding = _INFIX[operation]
        if _BINDING.get(type(left), binding) < binding:
            left = exp.Paren(this=left)
        if _BINDING.get(type(right), binding + 1) <= binding:
            right = exp.Paren(this=right)
        tree = kind(this=left, expression=right)
        if kind is exp.Div:  # the left is a float already, so the engine's own division will do
            tree.set("typed", self._rules.TYPED_DIVISION)
            tree.set("safe", self._rules.SAFE_DIVISION)
        return tree

    def _case(self, parts: list[Tree]) -> Tree:
        *branches, otherwise = parts
        # Plain digits may be decimals to the engine, whose sums are slow and round otherwise.
        results = [
            self.double(own)
            if isinstance(own, exp.Literal) and own.is_number and not own.is_int
            else own
            for own in (*branches[1::2], otherwise)
        ]
        ifs = [exp.If(this=c, true=r) for c, r in zip(branches[::2], results, strict=False)]
        return exp.Case(ifs=ifs, default=None if isinstance(otherwise, exp.Null) else results[-1])

    def _category(self, name: str, lookup: Lookup) -> Tree:
        text = self._filled(self.dialect.text, self._column(name))
        word = call("lower", call("trim", text.copy()))
        number = self._filled(self.dialect.number, self._column(name))
        tables: list[tuple[Tree, Mapping[Any, int], Callable[[Any], Tree]]] = [
            (call("coalesce", text, self.string("")), lookup.texts, self.string),
            (word, lookup.words, self.string),
            (number, lookup.numbers, literal),
        ]
        found = literal(-1)
        for key, table, spelled in reversed(tables):
            if ifs := [exp.If(this=spelled(own), true=literal(at)) for own, at in table.items()]:
                found = exp.Case(this=key, ifs=ifs, default=found)
        return found


def literal(value: float | None) -> Tree:
    """The shortest digits that give the same float64. An exponent keeps it from being a decimal."""
    if value is None:
        return exp.Null()
    value = max(-sys.float_info.max, min(value, sys.float_info.max))  # SQL has no literal infinity
    if isinstance(value, int) or (value.is_integer() and abs(value) < 2**53):
        text = str(int(value))
    else:
        text = repr(float(value))
        text += "" if "e" in text else "e0"
    return exp.Literal(this=text, is_string=False)


def _closed(tree: Tree) -> Tree:
    return exp.Paren(this=tree) if isinstance(tree, exp.Binary) else tree


def call(function: str, *arguments: Tree) -> Tree:
    return exp.Anonymous(this=function, expressions=list(arguments))


@cache
def _parsed(template: str, dialect: str) -> Tree:
    return sqlglot.parse_one(template, dialect=dialect)
