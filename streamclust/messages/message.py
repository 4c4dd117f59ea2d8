"""A message as a value, which names each option as its reader would write it.

A template is that of `str.format`, in which a field may also be a flag:

    Message("Row {row:,} lacks a value. Use {--missing:skip}, or {--exclude}.", row=7)

A command shows `--missing skip` and `--exclude` there, and Python `missing="skip"` and `exclude`.
Users' text goes into fields and never into a template, so it cannot be taken for an option.
"""

import contextlib
import json
import re
import string
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from itertools import groupby
from typing import Any, NamedTuple, Self

from streamclust.messages.redaction import redact

_KEYWORDS = {"-k": "n_clusters", "-m": "model", "-o": "labels", "--seed": "random_state"}
_FLAGS = {keyword: flag for flag, keyword in _KEYWORDS.items()} | {"n": "-n"}
_LITERAL = re.compile(r"True|False|-?[0-9]+(\.[0-9]+)?(e[-+]?[0-9]+)?")

_uses_flags: ContextVar[bool] = ContextVar("uses_flags", default=False)


@contextlib.contextmanager
def naming_flags() -> Iterator[None]:
    """Inside the block, messages are written for the command line."""
    token = _uses_flags.set(True)
    try:
        yield
    finally:
        _uses_flags.reset(token)


class Option(NamedTuple):
    """An option in a message, perhaps with a value as it is typed."""

    keyword: str
    value: str = ""

    @property
    def as_flag(self) -> str:
        flag = _FLAGS.get(self.keyword) or "--" + self.keyword.replace("_", "-")
        return flag if self.value in ("", "True") else f"{flag} {self.value}"

    @property
    def as_keyword(self) -> str:
        is_literal = _LITERAL.fullmatch(self.value)
        value = self.value if is_literal else json.dumps(self.value, ensure_ascii=False)
        return f"{self.keyword}={value}" if self.value else f"`{self.keyword}`"


Part = str | Option


class Message:
    """`kind` tells a program what a note or warning is about. An error has its class for that."""

    __slots__ = ("fields", "kind", "parts")

    def __init__(self, template: str, /, *, kind: str = "", **fields: Any) -> None:
        self.kind = kind
        self.fields = {name: redact(v) if isinstance(v, str) else v for name, v in fields.items()}
        self.parts = _joined(_parts_of(template, self.fields))

    @classmethod
    def of(cls, parts: "Message | str | Iterable[Part]", kind: str = "") -> Self:
        """From plain text or finished parts, in which nothing is filled in."""
        if isinstance(parts, cls):
            return parts
        assert not isinstance(parts, Message)
        made = cls("", kind=kind)
        made.parts = _joined([parts] if isinstance(parts, str) else parts)
        return made

    @classmethod
    def join(cls, separator: str, items: Iterable["Message | Part"]) -> Self:
        parts = [part for item in items for part in (separator, *_flattened(item, ""))]
        return cls.of(parts[1:])

    def text(self, with_flags: bool) -> str:
        return "".join(
            part if isinstance(part, str) else part.as_flag if with_flags else part.as_keyword
            for part in self.parts
        )

    def __str__(self) -> str:
        return self.text(_uses_flags.get())

    def __repr__(self) -> str:
        return f"<Message {self.kind!r}: {self}>"

    def __bool__(self) -> bool:
        return bool(self.parts)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Message) and self.parts == other.parts

    def __hash__(self) -> int:
        return hash(self.parts)


def _parts_of(template: str, fields: dict[str, Any]) -> Iterator[Part]:
    for text, name, form, conversion in string.Formatter().parse(template):
        yield text
        form = (form or "").format(**fields)
        if name is not None and name.startswith("-"):
            keyword = _KEYWORDS.get(name) or name.lstrip("-").replace("-", "_")
            yield Option(keyword, form)
        elif name is not None:
            yield from _flattened(repr(fields[name]) if conversion else fields[name], form)


def _flattened(value: Any, form: str) -> Iterable[Part]:
    if isinstance(value, Message):
        return value.parts
    return [value if isinstance(value, Option) else format(value, form)]


def _joined(parts: Iterable[Part]) -> tuple[Part, ...]:
    """With each run of text as one, and without the secrets of any URL in it."""
    found: list[Part] = []
    for is_text, group in groupby(parts, lambda part: isinstance(part, str)):
        run = list(group)
        found += [redact("".join(map(str, run)))] if is_text else run
    return tuple(filter(None, found))
