"""How users' names and values appear in a message: short, on one line, with no control codes."""

import ast
import os
from collections.abc import Sequence

from streamclust.messages.message import Option
from streamclust.messages.redaction import redact, redact_quoted

_LONGEST_QUOTE = 60


class ShellOption(Option):
    """An option whose value may be quoted by `repr`, as in `--delimiter ';'`."""

    __slots__ = ()

    @property
    def as_keyword(self) -> str:
        is_quoted = self.value.startswith(("'", '"'))
        value = ast.literal_eval(self.value) if is_quoted else self.value
        return Option(self.keyword, value).as_keyword


def quote(text: str) -> str:
    text = redact(text)  # first, since a URL that is cut short no longer shows what is a password
    return repr(text if len(text) <= _LONGEST_QUOTE else text[:_LONGEST_QUOTE] + "...")


def printable(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in text)


def listing(names: Sequence[str], most: int = 8) -> str:
    shown = ", ".join(map(quote, names[:most]))
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def reason(error: BaseException) -> str:
    """A library's complaint as a clause."""
    if isinstance(error, OSError) and error.errno and error.errno > 0:
        return os.strerror(error.errno).lower()
    text = redact_quoted(" ".join(str(error).split()))
    return printable(text[:200].rstrip(".")) or type(error).__name__
