"""How numbers, values and tables are written, for the terminal, the report and JSON alike."""

import json
import math
import statistics
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

from streamclust.messages.wording import printable

_GAP = "  "  # between columns
_LONGEST_CELL = 28
_PLAIN = (1e-4, 1e13)  # the sizes that are written without an exponent


class Grid(NamedTuple):
    """A table of text. Columns are aligned right, but for those whose indices are in `left`."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = ()
    title: str = ""
    remarks: Sequence[str] = ()  # they follow the table

    @classmethod
    def of_columns(cls, columns: Iterable[Sequence[str]], **others: Any) -> Self:
        """Each column begins with its heading."""
        headings, *rows = zip(*columns, strict=True)
        return cls(headings, rows, **others)

    def lines(self) -> list[str]:
        """The table alone, as plain text."""
        padded = []
        for index, column in enumerate(zip(self.headings, *self.rows, strict=True)):
            width = max(map(_width, column))
            padded.append([_padded(cell, width, index in self.left) for cell in column])
        return [_GAP.join(row).rstrip() for row in zip(*padded, strict=True)]

    def as_text(self) -> str:
        return "\n".join([*self.lines(), *map(printable, self.remarks)])


def room_for(column: Sequence[str]) -> int:
    """What a column adds to the width of a table."""
    return len(_GAP) + max(map(_width, column))


def as_many_as_fit(columns: Iterable[list[str]], room: int) -> list[list[str]]:
    """The first columns, and at least one, that fit in `room` characters."""
    fitting: list[list[str]] = []
    for column in columns:
        room -= room_for(column)
        if room < 0 and fitting:
            break
        fitting.append(column)
    return fitting


def showing(what: str, advice: str = "") -> str:
    """The remark under a table that is cut short."""
    return f"\u2026 showing {what}{advice and '; '}{advice}."


def number(value: float, digits: int = 4) -> str:
    is_long = 10 ** (digits - 1) <= abs(value) < _PLAIN[1]
    return f"{value:,.0f}" if is_long else f"{value:z,.{digits}g}"


def column_of(values: Iterable[float | None], digits: int = 4) -> list[str]:
    """The values with one number of decimals: enough to tell them apart, also far from zero."""
    listed = [value if value is not None and math.isfinite(value) else None for value in values]
    form = common_form([value for value in listed if value is not None], digits)
    return ["-" if value is None else format(value, form) for value in listed]


def common_form(values: Iterable[float], digits: int = 4) -> str:
    """The format that `column_of` uses."""
    known = sorted(set(map(float, values)))
    size = max(map(abs, known), default=0.0)
    if size < _PLAIN[1] and all(value.is_integer() for value in known):
        return "z,.0f"
    last_digit = _exponent(size) - digits + 1
    if gaps := [high - low for low, high in pairwise(known) if high - low > 1e-12 * size]:
        # One huge value must not hide the others, nor a dense run of values add endless digits.
        typical, span = statistics.median(gaps), known[-1] - known[0]
        last_digit = min(
            last_digit, max(_exponent(typical), _exponent(span) - 8), _exponent(span) - 1
        )
    if _PLAIN[0] <= size < _PLAIN[1]:
        return f"z,.{max(0, -last_digit)}f"
    return f"z.{_exponent(size) - last_digit}e"


def shortened(text: str, longest: int = _LONGEST_CELL) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "\u2026"


def share(part: float) -> str:
    return "<0.1%" if 0 < part < 0.0005 else f"{part:.1%}"


def _width(cell: str) -> int:
    """On a screen, where a Chinese character is twice as wide."""
    from rich.cells import cell_len

    return cell_len(printable(cell))


def _padded(cell: str, width: int, is_left: bool) -> str:
    spaces = " " * (width - _width(cell))
    return printable(cell) + spaces if is_left else spaces + printable(cell)


def _exponent(value: float) -> int:
    return math.floor(math.log10(value))


def as_json_types(values: Any) -> Any:
    """The values as JSON can hold them: dates and the like as text, NaN and infinity as None."""
    return json.loads(json.dumps(values, default=str), parse_constant=lambda _: None)


def value_text(value: object) -> str:
    return "null" if value is None else shortened(str(value))
