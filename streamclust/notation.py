"""How numbers and tables are written, for the terminal and the report alike."""

import math
import statistics
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import NamedTuple

from streamclust.wording import printable

_LONGEST_CELL = 28
_PLAIN = (1e-4, 1e13)  # the sizes that are written without an exponent


class Grid(NamedTuple):
    """A table of text. Columns are aligned right, but for those at the places `left`."""

    headings: Sequence[str]
    rows: Sequence[Sequence[str]]
    left: Sequence[int] = ()
    title: str = ""
    remarks: Sequence[str] = ()  # they follow the table

    def as_text(self) -> str:
        cells = [list(map(printable, row)) for row in (self.headings, *self.rows)]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        forms = [f"{'<' if at in self.left else '>'}{width}" for at, width in enumerate(widths)]
        lines = ["  ".join(map(format, row, forms)).rstrip() for row in cells]
        return "\n".join([*lines, *map(printable, self.remarks)])


def number(value: float, digits: int = 4) -> str:
    is_long = 10 ** (digits - 1) <= abs(value) < _PLAIN[1]
    return f"{value:,.0f}" if is_long else f"{value:z,.{digits}g}"


def column_of(values: Iterable[float | None], digits: int = 4) -> list[str]:
    """The values with one number of decimals: enough to tell them apart, also far from zero."""
    listed = [None if value is None or not math.isfinite(value) else value for value in values]
    form = common_form([value for value in listed if value is not None], digits)
    return ["-" if value is None else format(value, form) for value in listed]


def common_form(values: Iterable[float], digits: int = 4) -> str:
    """The format that `column_of` uses."""
    known = sorted(set(map(float, values)))
    size = max(map(abs, known), default=0.0)
    if size < _PLAIN[1] and all(value.is_integer() for value in known):
        return "z,.0f"
    last_place = _place(size) - digits + 1
    if gaps := [high - low for low, high in pairwise(known) if high - low > 1e-12 * size]:
        # One huge value must not hide the others, nor a dense run of values add endless digits.
        typical, span = statistics.median(gaps), known[-1] - known[0]
        last_place = min(last_place, max(_place(typical), _place(span) - 8), _place(span) - 1)
    if _PLAIN[0] <= size < _PLAIN[1]:
        return f"z,.{max(0, -last_place)}f"
    return f"z.{_place(size) - last_place}e"


def shortened(text: str, longest: int = _LONGEST_CELL) -> str:
    return text if len(text) <= longest else text[: longest - 1] + "\u2026"


def share(part: float) -> str:
    return "<0.1%" if 0 < part < 0.0005 else f"{part:.1%}"


def _place(value: float) -> int:
    return math.floor(math.log10(value))
