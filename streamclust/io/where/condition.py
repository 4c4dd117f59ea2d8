"""A parsed condition: a tree of columns, literals and calls of a few operations."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from streamclust.errors import InputError
from streamclust.messages.message import Message
from streamclust.messages.wording import quote


@dataclass(frozen=True)
class Column:
    name: str


@dataclass(frozen=True, eq=False)
class Literal:
    values: tuple[Any, ...]  # one, or those of a list after IN, which are of one type


@dataclass(frozen=True, eq=False)
class Call:
    operation: str
    operands: tuple["Expression", ...]
    settings: tuple[Any, ...] = ()  # arguments that must be literals, such as a pattern
    text: str = field(default="", compare=False)  # as SQL, for messages


Expression = Column | Literal | Call


@dataclass(frozen=True)
class Condition:
    """Two are equal if they differ only in spacing, quoting or the case of keywords."""

    text: str = field(compare=False)
    normal_text: str
    root: Expression = field(compare=False)

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(columns_in(self.root)))

    def renamed(self, names: Mapping[str, str]) -> "Condition":
        def rename(node: Expression) -> Expression:
            if isinstance(node, Call):
                return replace(node, operands=tuple(map(rename, node.operands)))
            return Column(names.get(node.name, node.name)) if isinstance(node, Column) else node

        return replace(self, root=rename(self.root))


def columns_in(node: Expression) -> Iterator[str]:
    if isinstance(node, Column):
        yield node.name
    for operand in node.operands if isinstance(node, Call) else ():
        yield from columns_in(operand)


def selects_nothing(text: str, name: str) -> InputError:
    template = "No row of {name} meets the condition of {--where}, {text}."
    return InputError(Message(template, name=name, text=quote(text)))
