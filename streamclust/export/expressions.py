"""Expressions over a row, which each writer spells in its own language.

Numbers are float64. A missing one makes every number missing that is computed from it, and no
comparison with it holds. The operations, with their operands and their `data`, are:

    number          column            a column as a number
    vector          column, length    a column of vectors; missing where the length is another
    element         vector; position  one of its numbers
    clock           column            a time in seconds since 1970, as it is written
    instant         column            the same in UTC; missing for a time that has no zone
    category        column, lookup    the position that a `Lookup` gives the value, or -1
    constant        value             a number, or None for a missing one
    parameter       values            a number for each cluster
    named           x; name           x, which is worth computing only once
    case            condition, result, ..., otherwise
    flushed         x; floor          x; where an underflow is an error, zero if x is that small
    best            score; ids        the id of the first cluster with the least score
    add sub mul div power less at_most equal both either present
    abs sign floor square ln cos sin

Only conditions use these, and so only SQL spells them:

    text            column            a column as text
    stored          column            as it is, but NaN is missing
    written         column            the same as a number, where a float32 0.1 is 0.1
    string          text              a literal
    like            x; pattern        a wildcard, or a backslash and a letter, for each part
    in              x, literals
    bytewise        x                 text that is ordered by its bytes
    number_in clock_in                of text, as `number` and `clock` are of a column
    not double remainder ceil sqrt lower upper trim length substring
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from typing import Any, TypeAlias

from streamclust.kernels.vectors import CHUNK

Operand: TypeAlias = "Expression | float | None"

MOST_IN_ORDER = 1024  # terms. Longer sums are halved, since engines limit the depth of a tree.


class Expression:
    __slots__ = ("by_cluster", "data", "operands", "operation")

    def __init__(self, operation: str, *operands: Operand, data: Any = None) -> None:
        self.operation, self.data = operation, data
        self.operands: list[Expression] = [
            own if isinstance(own, Expression) else Expression("constant", data=own)
            for own in operands
        ]
        # Whether it has a value for each cluster.
        self.by_cluster: bool = operation == "parameter" or (
            operation != "best" and any(own.by_cluster for own in self.operands)
        )

    def __add__(self, other: Operand) -> "Expression":
        return self if other == 0 else Expression("add", self, other)

    def __sub__(self, other: Operand) -> "Expression":
        return self if other == 0 else Expression("sub", self, other)

    def __mul__(self, other: Operand) -> "Expression":
        return self if other == 1 else Expression("mul", self, other)

    def __truediv__(self, other: Operand) -> "Expression":
        return self if other == 1 else Expression("div", self, other)

    def __floordiv__(self, other: float) -> "Expression":
        return (self / other).apply("floor")

    def __mod__(self, other: float) -> "Expression":
        """From 0 up to `other`."""
        value = self.named("turn")
        return value - value // other * other

    def __pow__(self, other: float) -> "Expression":
        return Expression("power", self, other)

    def __abs__(self) -> "Expression":
        return Expression("abs", self)

    def __lt__(self, other: Operand) -> "Expression":
        return Expression("less", self, other)

    def __le__(self, other: Operand) -> "Expression":
        return Expression("at_most", self, other)

    def __ge__(self, other: Operand) -> "Expression":
        return Expression("at_most", other, self)

    def apply(self, operation: str, data: Any = None) -> "Expression":
        return Expression(operation, self, data=data)

    def named(self, name: str) -> "Expression":
        return self if self.operation == "named" else self.apply("named", name)


def parameter(values: Iterable[float]) -> Expression | float:
    """A number for each cluster, or the one that they all have."""
    numbers = [float(value) for value in values]
    return Expression("parameter", data=numbers) if len(set(numbers)) > 1 else numbers[0]


def case(*branches: tuple[Expression, Operand], otherwise: Operand = None) -> Expression:
    """The result of the first condition that holds."""
    if not branches and isinstance(otherwise, Expression):
        return otherwise
    return Expression("case", *(part for branch in branches for part in branch), otherwise)


def joined(operation: str, parts: Sequence[Expression]) -> Expression:
    """In the order in which the distance kernels add, so that near ties fall the same way."""

    def pair(first: Expression, second: Expression) -> Expression:
        return Expression(operation, first, second)

    if len(parts) > MOST_IN_ORDER:
        half = len(parts) // 2
        return pair(joined(operation, parts[:half]), joined(operation, parts[half:]))
    lanes = [reduce(pair, parts[lane::CHUNK]) for lane in range(min(CHUNK, len(parts)))]
    half = CHUNK
    while half := half // 2:
        lanes = [reduce(pair, lanes[lane::half]) for lane in range(min(half, len(lanes)))]
    return lanes[0]


def in_order(*roots: Expression) -> Iterator[Expression]:
    """Each part of the expressions once, after its operands."""
    seen: set[Expression] = set()
    stack = [(root, False) for root in reversed(roots)]
    while stack:
        node, is_ready = stack.pop()
        if is_ready:
            yield node
        elif node not in seen:
            seen.add(node)
            stack += [(node, True), *((own, False) for own in reversed(node.operands))]
