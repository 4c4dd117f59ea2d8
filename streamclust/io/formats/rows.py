"""Cut CSV text into rows, and tell which are empty, ragged or joined by a stray quote.

Arrow's parser tells none of this. As there, a quote opens only at the start of a field, so 5" is
an inch.
"""

import numpy as np
from numpy.typing import NDArray

from streamclust.arrays import Ints
from streamclust.io.formats.dialect import Dialect
from streamclust.io.spelling import looks_like_number
from streamclust.io.values import CellError
from streamclust.kernels.jit import kernel
from streamclust.messages.message import Message
from streamclust.messages.wording import quote

# What a row's quotes are like. The last two are of a row with a quoted line break: text follows
# the closing quote, or each of its lines has the fields of a whole row.
_SOUND, UNCLOSED, _BADLY_CLOSED, _FULL_LINES = range(4)
_FIELDS = ("start", "stop", "fields", "letters", "quotes")
_QUOTE, _LINE_FEED, _RETURN, _SPACE = b'"\n\r '


def split_rows(data: bytes | memoryview, dialect: Dialect) -> NDArray[np.void]:
    """A record for each row but the blank lines. `letters` is 0 if all its fields are empty."""
    text, delimiter = np.frombuffer(data, np.uint8), ord(dialect.delimiter)
    rows = np.empty((len(text) // 2 + 2, len(_FIELDS)), np.int64)  # few of its pages are touched
    n_rows = _split(text, delimiter, dialect.quote != "none", len(dialect.names), rows)
    return rows[:n_rows].view([(name, np.int64) for name in _FIELDS])[:, 0]


def check_quotes(data: bytes | memoryview, rows: NDArray[np.void], dialect: Dialect) -> None:
    """Refuse a stray quote, which would join all rows up to the next quote into one."""
    advice = Message("If quotes are ordinary text in this file, give {--quote:none}.")
    faults = rows["quotes"]
    if dialect.quote == "double":
        faults = np.where(faults == _FULL_LINES, _SOUND, faults)
    for row in np.flatnonzero(faults).tolist():
        text = bytes(data[rows[row]["start"] : rows[row]["stop"]])
        lines = [line.decode(errors="replace") for line in text.splitlines()]
        template = "a quote in {line} seems stray: it joins {n:,} lines into one row. {advice}"
        if faults[row] == UNCLOSED:
            template = "a quote is never closed. Is it truncated? {advice}"
        elif faults[row] == _FULL_LINES:
            if not _hold_numbers(lines, dialect):
                continue
            template += " If it is meant, give {--quote:double}."
        raise CellError(row, Message(template, line=quote(lines[0]), n=len(lines), advice=advice))


def _hold_numbers(lines: list[str], dialect: Dialect) -> bool:
    """Prose may hold the right number of commas by chance, but hardly numbers between them."""
    rows = [
        zip(dialect.names, line.split(dialect.delimiter), strict=False) for line in lines if line
    ]
    numbers = ([cell.strip() for name, cell in row if name in dialect.numeric] for row in rows)
    return 2 * sum(any(map(looks_like_number, cells)) for cells in numbers) > len(rows)


@kernel
def _split(text: NDArray[np.uint8], delimiter: int, has_quotes: bool, width: int, out: Ints) -> int:
    # Delimiters are counted all along. Those in quotes or in earlier lines are taken off later.
    position = n_rows = start = line_start = delimiters = in_quotes = above = padding = fault = 0
    quoted = field_breaks = False
    may_open = lines_are_full = True
    while position <= len(text):
        while not field_breaks and position < len(text) and text[np.uint64(position)] > _QUOTE:
            is_delimiter = text[np.uint64(position)] == delimiter  # this loop takes most letters
            delimiters, may_open = delimiters + is_delimiter, quoted | is_delimiter
            position += 1
        letter = text[position] if position < len(text) else np.uint8(_LINE_FEED)
        if (letter == _QUOTE) & has_quotes & may_open:
            in_quotes += delimiters if quoted else -delimiters
            quoted, padding = not quoted, padding + 1  # `may_open` holds, so "" opens again
        elif (letter == _LINE_FEED) | (letter == _RETURN):
            lines_are_full &= (position == line_start) | (delimiters - above + 1 == width)
            if quoted and position < len(text):
                field_breaks, padding = True, padding + 1
            else:
                if fault == _SOUND and (quoted or (line_start > start and lines_are_full)):
                    fault = UNCLOSED if quoted else _FULL_LINES
                gaps = delimiters - in_quotes
                out[n_rows] = start, position, gaps + 1, position - start - gaps - padding, fault
                n_rows += position > start
                start, delimiters, in_quotes, padding, fault = position + 1, 0, 0, 0, _SOUND
                field_breaks, may_open, lines_are_full = False, True, True
            line_start, above = position + 1, delimiters
        elif letter == delimiter:
            delimiters, may_open, field_breaks = delimiters + 1, True, field_breaks & quoted
        else:
            may_open, padding = quoted, padding + int(letter <= _SPACE)
            if field_breaks and not quoted and letter != _SPACE:
                fault = _BADLY_CLOSED
        position += 1
    return n_rows
