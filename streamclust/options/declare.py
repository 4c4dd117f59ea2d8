"""How an option is declared, and how its value is read from a keyword or a flag's text."""

import dataclasses
import math
import numbers
from collections.abc import Callable, Iterable
from typing import Any

from streamclust.errors import OptionError
from streamclust.messages.message import Message, Option

# Takes a Python value or command-line text. Raises ValueError with what it expected.
Parser = Callable[[Any], Any]


def option(default: Any, parse: Parser, metavar: str, text: str, *aliases: str) -> Any:
    """Declare a dataclass field that is both a keyword and a flag."""
    about = {"parse": parse, "metavar": metavar, "help": text, "aliases": aliases}
    return dataclasses.field(default=default, metadata=about)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def parsed(name: str, given: Any, parse: Parser, default: Any = None) -> Any:
    """The value of the keyword `name`. None stands for `default`."""
    try:
        return default if given is None else parse(given)
    except (TypeError, ValueError) as expected:
        template = "{option} is {given!r}; expected {expected}."
        raise OptionError(
            Message(template, option=Option(name), given=given, expected=expected)
        ) from None


@dataclasses.dataclass(frozen=True, kw_only=True)
class OptionGroup:
    """Options that are checked and normalised on construction. None stands for the default."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if (given := getattr(self, field.name)) is not field.default:
                value = parsed(field.name, given, field.metadata["parse"], field.default)
                object.__setattr__(self, field.name, value)


def one_of(*choices: str) -> Parser:
    def parse(value: Any) -> str:
        if not isinstance(value, str) or value not in choices:
            raise ValueError("one of " + ", ".join(choices))
        return value

    return parse


def whole_number(least: int, most: int | None = None) -> Parser:
    def parse(value: Any) -> int:
        if isinstance(value, str) and value.removeprefix("-").isdecimal():
            value = int(value)
        if not isinstance(value, numbers.Integral) or isinstance(value, bool):
            raise ValueError("a whole number")
        if int(value) < least:
            raise ValueError(f"at least {least:,}")
        if most is not None and int(value) > most:
            raise ValueError(f"at most {most:,}")
        return int(value)

    return parse


def real_number(least: float, most: float = 1e145) -> Parser:
    def parse(value: Any) -> float:
        try:
            number = float(value)
        except (TypeError, ValueError):
            number = math.nan
        if not least <= number <= most:
            raise ValueError(f"a number from {least:g} to {most:g}")
        return number

    return parse


def text(value: Any) -> str:
    if not isinstance(value, str):
        raise ValueError("text")
    return value


def names(value: Any) -> tuple[str, ...]:
    """Column names: a list, or one comma-separated string."""
    listed = value.split(",") if isinstance(value, str) else value
    found = tuple(listed) if isinstance(listed, Iterable) else (listed,)
    if not all(isinstance(name, str) for name in found):
        raise ValueError("column names")
    return found


def yes_or_no(value: Any) -> bool:
    answers = {"yes": True, "true": True, "no": False, "false": False}
    if str(value).lower() not in answers:
        raise ValueError("yes or no")
    return answers[str(value).lower()]
