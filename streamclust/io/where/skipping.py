"""Rule out groups of rows, such as row groups or partitions, by what is known of their columns.

For each part of the condition we ask whether it may be true in a group, and whether it may be
false; NOT swaps the two. Whatever is not known may be either, so a doubt only costs a read.
"""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.arrays import Flags
from streamclust.errors import InputError
from streamclust.io.buffers import to_flags
from streamclust.io.inputs import Bounds
from streamclust.io.values import TEXT
from streamclust.io.where.condition import Call, Column, Condition, Expression, Literal, columns_in
from streamclust.io.where.evaluation import evaluated, result_of, truth
from streamclust.io.where.operands import Operand

_MIRRORED = {"=": "=", "<>": "<>", "<": ">", "<=": ">=", ">": "<", ">=": "<="}
_RISING = ("year", "date", "timestamp")  # functions that keep the order of dates and times


class _Outcomes(NamedTuple):
    may_be_true: Flags
    may_be_false: Flags

    @property
    def negated(self) -> "_Outcomes":
        return _Outcomes(self.may_be_false, self.may_be_true)

    def either(self, other: "_Outcomes") -> "_Outcomes":
        return _Outcomes(self[0] | other[0], self[1] & other[1])

    def both(self, other: "_Outcomes") -> "_Outcomes":
        return _Outcomes(self[0] & other[0], self[1] | other[1])


def key_bounds(value: pa.Array, n_groups: int) -> Bounds:
    """Of a partition key, which is given as an array of length 1."""
    cells = pa.repeat(value[0], n_groups)
    is_null = np.full(n_groups, _operand(value).cells.null_count > 0)
    return Bounds(cells, cells, is_null, ~is_null)


def may_match(condition: Condition, bounds: Mapping[str, Bounds], n_groups: int) -> Flags:
    """False for the groups in which no row can meet the condition."""
    return np.broadcast_to(_outcomes(condition.root, bounds).may_be_true, n_groups)


def _outcomes(node: Expression, bounds: Mapping[str, Bounds]) -> _Outcomes:
    if isinstance(node, Call) and node.operation == "not":
        return _outcomes(node.operands[0], bounds).negated
    if isinstance(node, Call) and node.operation in ("and", "or"):
        found, *others = (_outcomes(operand, bounds) for operand in node.operands)
        for other in others:
            found = found.both(other) if node.operation == "and" else found.either(other)
        return found
    found = _Outcomes(np.ones(1, bool), np.ones(1, bool))
    if (names := set(columns_in(node))) <= bounds.keys():
        # The scan reports an error, if it meets it in a row.
        with contextlib.suppress(InputError):
            found = _by_ranges(node, bounds) or found
        with contextlib.suppress(InputError):
            found = _where_constant(node, {name: bounds[name] for name in names}, found)
    return found


def _where_constant(node: Expression, bounds: Mapping[str, Bounds], others: _Outcomes) -> _Outcomes:
    """In a group where each column has one value, any test has one result."""
    is_exact, columns = np.ones(1, bool), {}
    for name, own in bounds.items():
        low, high = _operand(own.lows), _operand(own.highs)
        columns[name] = low
        is_exact = is_exact & ~own.may_lack & _holds("=", low, high, if_unknown=False)
    if not is_exact.any():
        return others
    result = truth(node, columns)
    is_exact = is_exact & to_flags(result.is_valid())  # unreadable text is for the scan to report
    is_true = to_flags(result)
    return _Outcomes(
        np.where(is_exact, is_true, others[0]), np.where(is_exact, ~is_true, others[1])
    )


def _by_ranges(node: Expression, bounds: Mapping[str, Bounds]) -> _Outcomes | None:
    """For a column that is compared with a constant, or tested for null."""
    if not isinstance(node, Call):
        return None
    operation, (subject, *rest) = node.operation, node.operands
    if operation == "is null" and isinstance(subject, Column):
        return _Outcomes(bounds[subject.name].may_lack, bounds[subject.name].may_have)
    if operation not in (*_MIRRORED, "in"):
        return None
    [other] = rest
    if set(columns_in(other)):
        operation, subject, other = _MIRRORED[operation], other, subject
    column = subject
    if isinstance(subject, Call) and subject.operation in _RISING:
        column = subject.operands[0]
    if set(columns_in(other)) or not isinstance(column, Column):
        return None
    own = bounds[column.name]
    low, high = (evaluated(subject, {column.name: _operand(ends)}) for ends in own[:2])
    # Text that is read as numbers has another order.
    if _operand(own.lows).kind == TEXT and not (low.kind == evaluated(other, {}).kind == TEXT):
        return _Outcomes(own.may_have, own.may_have)
    if operation == "in" and isinstance(other, Literal):
        found, *others = (_compared("=", low, high, Operand.of_literals([v])) for v in other.values)
        for each in others:
            found = found.either(each)
    else:
        found = _compared(operation, low, high, evaluated(other, {}))
    return _Outcomes(found[0] & own.may_have, found[1] & own.may_have)


def _compared(operation: str, low: Operand, high: Operand, constant: Operand) -> _Outcomes:
    match operation:
        case "<":
            return _Outcomes(_holds("<", low, constant), _holds(">=", high, constant))
        case ">":
            return _Outcomes(_holds(">", high, constant), _holds("<=", low, constant))
        case "<=" | ">=":
            return _compared(">" if operation == "<=" else "<", low, high, constant).negated
    is_within = _holds("<=", low, constant) & _holds(">=", high, constant)
    equal = _Outcomes(is_within, _holds("<", low, constant) | _holds(">", high, constant))
    return equal if operation == "=" else equal.negated


def _holds(operation: str, left: Operand, right: Operand, if_unknown: bool = True) -> Flags:
    result = result_of(Call(operation, ()), [left, right]).cells
    return to_flags(result) | (to_flags(result.is_null()) & if_unknown)


def _operand(cells: pa.Array) -> Operand:
    return Operand.of_column(cells, pa.field("", cells.type), False, [])
