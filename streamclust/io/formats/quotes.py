"""Where the quoted fields of CSV text lie, and whether one of them has swallowed rows.

As in Arrow's parser, a quote opens only at the start of a field, so 5" is an inch.
"""

import numpy as np
from numpy.typing import NDArray

from streamclust.io.formats.dialect import Dialect
from streamclust.io.spelling import looks_like_number
from streamclust.io.values import CellError
from streamclust.kernels.jit import kernel
from streamclust.messages.message import Message
from streamclust.messages.wording import quote

_QUOTE, _LINE_FEED, _RETURN, _SPACE = b'"\n\r '
_NONE, _UNCLOSED, _BADLY_CLOSED, _FULL_LINES = range(4)
_REMEDY = Message("If quotes are ordinary text in this file, give {--quote:none}.")


def last_row(data: memoryview, dialect: Dialect) -> tuple[int, bool]:
    """Where the last row starts, which may be at the end, and whether it ends inside quotes."""
    fault, _, start, _ = _scan(np.frombuffer(data, np.uint8), ord(dialect.delimiter), False, 0)
    return start, fault == _UNCLOSED


def check_quotes(data: memoryview, dialect: Dialect) -> None:
    """Refuse a stray quote, which would join all rows up to the next quote into one."""
    text = np.frombuffer(bytes(data) + b"\n", np.uint8)
    first_row = 0
    width = 0 if dialect.trusts_quotes or not dialect.numeric else len(dialect.names)
    while True:
        fault, row, start, stop = _scan(text, ord(dialect.delimiter), True, width)
        if fault == _NONE:
            return
        if fault == _UNCLOSED:
            problem = Message("a quote is never closed. Is it truncated? {advice}", advice=_REMEDY)
            raise CellError(first_row + row, problem)
        lines = [line.decode(errors="replace") for line in text[start:stop].tobytes().splitlines()]
        if fault == _BADLY_CLOSED or _are_rows(lines, dialect):
            problem = Message(
                "a quote in {line} seems stray: it joins {count:,} lines into one row. "
                "{advice}{more}",
                line=quote(lines[0]),
                count=len(lines),
                advice=_REMEDY,
                more=Message(
                    " If it is meant, give {--quote:double}." if fault == _FULL_LINES else ""
                ),
            )
            raise CellError(first_row + row, problem)
        text = text[stop:]
        first_row += row + 1


def without_padding(data: memoryview, has_quotes: bool) -> memoryview:
    """Aligned columns with one space between them, and none at the ends of a line."""
    text = np.frombuffer(data, np.uint8)
    is_gap = text == _SPACE
    if has_quotes:
        is_gap &= ~np.logical_xor.accumulate(text == _QUOTE)
    kept = ~is_gap | np.r_[False, text[:-1] > _SPACE]
    text, is_gap = text.compress(kept), is_gap.compress(kept)
    ends_a_line = is_gap & np.r_[text[1:] < _SPACE, True]
    return (text[~ends_a_line] if ends_a_line.any() else text).data


def _are_rows(lines: list[str], dialect: Dialect) -> bool:
    """Prose may hold the right number of commas by chance, but hardly numbers between them."""
    rows = [
        dict(zip(dialect.names, line.split(dialect.delimiter), strict=True))
        for line in lines
        if line
    ]
    with_numbers = sum(
        any(looks_like_number(row[name].strip()) for name in dialect.numeric) for row in rows
    )
    return 2 * with_numbers > len(rows)


@kernel
def _scan(
    text: NDArray[np.uint8], delimiter: int, checks: bool, width: int
) -> tuple[int, int, int, int]:
    """The first suspect row, or else the last: its fault, its number, its start and its stop.

    If it `checks`, a row with a quoted line break is suspect when text follows the closing quote,
    or when each of its lines has `width` fields.
    """
    row = row_start = line_start = delimiters = 0
    quoted = field_breaks = row_breaks = False
    may_open = lines_are_full = True
    for position in range(len(text)):
        letter = text[position]
        if (letter > _QUOTE) & (not field_breaks):  # most letters
            delimiters += letter == delimiter
            may_open = quoted | (letter == delimiter)
        elif letter == _QUOTE:
            quoted = may_open and not quoted  # may_open still holds, so a doubled one opens again
        elif (letter == _LINE_FEED) | (letter == _RETURN):
            lines_are_full &= (position == line_start) | (delimiters + 1 == width)
            line_start, delimiters = position + 1, 0
            if quoted:
                field_breaks = row_breaks = checks
            elif row_breaks and lines_are_full:
                return _FULL_LINES, row, row_start, position
            else:
                row, row_start = row + (position > row_start), position + 1
                field_breaks = row_breaks = False
                may_open = lines_are_full = True
        elif letter == delimiter:
            delimiters += 1
            may_open = True
            field_breaks &= quoted
        elif not quoted:
            if field_breaks and letter != _SPACE:
                return _BADLY_CLOSED, row, row_start, position
            may_open = False
    return _UNCLOSED if quoted else _NONE, row, row_start, len(text)
