"""Where the quoted fields of CSV text lie, and whether one of them has swallowed rows.

As in Arrow's parser, a quote opens only at the start of a field, so 5" is an inch.
"""

import numpy as np
from numpy.typing import NDArray

from streamclust.io.formats.dialect import Dialect
from streamclust.io.spelling import looks_like_number
from streamclust.io.values import CellError
from streamclust.kernels.jit import kernel
from streamclust.wording import quote

_QUOTE, _LINE_FEED, _RETURN, _SPACE = b'"\n\r '
_NONE, _UNCLOSED, _BADLY_CLOSED, _FULL_LINES = range(4)
_REMEDY = "If quotes are ordinary text in this file, give --quote none."


def end_of_quoted_rows(data: bytes, stop: int, dialect: Dialect) -> int:
    """The position after the last line end before `stop` that lies outside quotes."""
    return _scan_quotes(np.frombuffer(data, np.uint8, stop), ord(dialect.delimiter), False)


def ends_inside_quotes(data: bytes, dialect: Dialect) -> bool:
    if not dialect.has_quotes or b'"' not in data:
        return False
    return _scan_quotes(np.frombuffer(data, np.uint8), ord(dialect.delimiter), True) < 0


def check_quotes(data: memoryview, dialect: Dialect) -> None:
    """Refuse a stray quote, which would join all rows up to the next quote into one."""
    text = np.frombuffer(data, np.uint8)
    first_row = 0
    width = len(dialect.names) if dialect.numeric and not dialect.trusts_quotes else 0
    while True:
        fault, row, start, stop = _find_stray_quote(text, ord(dialect.delimiter), width)
        if fault == _NONE:
            return
        lines = [line.decode(errors="replace") for line in text[start:stop].tobytes().splitlines()]
        if fault == _UNCLOSED:
            raise CellError(first_row + row, f"a quote is never closed. Is it truncated? {_REMEDY}")
        if fault == _BADLY_CLOSED or _are_rows(lines, dialect):
            other_remedy = " If it is meant, give --quote double." if fault == _FULL_LINES else ""
            raise CellError(
                first_row + row,
                f"a quote in {quote(lines[0])} seems stray: it joins {len(lines):,} lines into one "
                f"row. {_REMEDY}{other_remedy}",
            )
        text = text[stop:]
        first_row += row + 1


def without_padding(data: memoryview, dialect: Dialect) -> memoryview:
    """Aligned columns with one space between them, and none at the ends of a line."""
    squeezed = np.empty(len(data), np.uint8)
    length = _squeeze(np.frombuffer(data, np.uint8), dialect.has_quotes, squeezed)
    return memoryview(squeezed[:length].tobytes())


def _are_rows(lines: list[str], dialect: Dialect) -> bool:
    """Prose may hold the right number of commas by chance, but hardly numbers between them."""
    rows = [line.split(dialect.delimiter) for line in lines if line]
    with_numbers = sum(
        any(looks_like_number(cells[place].strip()) for place in dialect.numeric) for cells in rows
    )
    return 2 * with_numbers > len(rows)


@kernel
def _scan_quotes(text: NDArray[np.uint8], delimiter: int, is_whole: bool) -> int:
    """The position after the last line end outside quotes; -1 if a whole text ends inside them."""
    end, quoted, may_open = 0, False, True
    for position in range(len(text)):
        letter = text[position]
        if quoted:
            quoted = letter != _QUOTE  # may_open still holds, so a doubled quote opens again
        elif letter == _QUOTE:
            quoted = may_open
        else:
            is_line_end = (letter == _LINE_FEED) | (letter == _RETURN)
            may_open = is_line_end | (letter == delimiter)
            end = position + 1 if is_line_end else end
    return -1 if quoted and is_whole else end


@kernel
def _find_stray_quote(
    text: NDArray[np.uint8], delimiter: int, width: int
) -> tuple[int, int, int, int]:
    """The first suspect row: its fault, its number, and where it starts and stops.

    It has a quoted line break, and either text after the closing quote or `width` fields on each
    of its lines.
    """
    row = row_start = line_start = delimiters = 0
    quoted = field_breaks = row_breaks = False
    may_open = lines_are_full = True
    for position in range(len(text) + 1):
        letter = text[position] if position < len(text) else _LINE_FEED
        if (letter > _QUOTE) & (letter != delimiter) & (not field_breaks):  # most letters
            may_open = quoted
        elif letter == _QUOTE:
            quoted = may_open and not quoted
        elif (letter == _LINE_FEED) | (letter == _RETURN):
            lines_are_full &= (position == line_start) | (delimiters + 1 == width)
            line_start, delimiters = position + 1, 0
            if quoted:
                field_breaks = row_breaks = True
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


@kernel
def _squeeze(text: NDArray[np.uint8], has_quotes: bool, squeezed: NDArray[np.uint8]) -> int:
    length = 0
    quoted = after_gap = in_line = False
    may_open = True
    for letter in text:
        if quoted:
            quoted = letter != _QUOTE
        elif letter == _SPACE:
            may_open = after_gap = True
            continue
        else:
            is_line_end = (letter == _LINE_FEED) | (letter == _RETURN)
            if after_gap and in_line and not is_line_end:
                squeezed[length] = _SPACE
                length += 1
            quoted = has_quotes and may_open and letter == _QUOTE
            may_open = quoted or is_line_end
            after_gap = False
            in_line = not is_line_end
        squeezed[length] = letter
        length += 1
    return length
