"""Which of a CSV file's first rows names its columns: the one with words over the numbers."""

import re
from itertools import pairwise, takewhile
from typing import NamedTuple

from streamclust.io.spelling import BLANKS, looks_like_number
from streamclust.io.values import CellError
from streamclust.messages.message import Message
from streamclust.messages.wording import quote
from streamclust.options.table import ColumnOptions, FormatOptions

TOP_ROWS = 20  # enough to show what a column holds; the header is among the first so many
_MOSTLY, _FEWEST_ROWS = 0.8, 5  # so many fractions, in so many rows, make whole numbers stand out
_FRACTION = re.compile("[0-9][.,][0-9]")
_YEAR = re.compile("19[0-9]{2}|20[0-9]{2}|2100")


class Row(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int

    def numbers(self, indices: list[int]) -> list[str]:
        return [self.cells[index] for index in indices if looks_like_number(self.cells[index])]

    def words(self, indices: list[int]) -> set[str]:
        return {self.cells[index] for index in indices} - {*BLANKS, *self.numbers(indices)}

    @property
    def is_filled(self) -> bool:
        """Unlike a title that a spreadsheet has padded."""
        return 2 * sum(map(bool, self.cells)) > len(self.cells)


def find_header(rows: list[Row], numeric: list[int], options: FormatOptions) -> Row | None:
    """`numeric` has the indices of the columns of numbers. An ambiguous case is refused."""
    if options.header == "no":
        return None

    def is_above_data(row: Row) -> bool:
        return bool(row.words(numeric)) or len(row.numbers(numeric)) + row.is_filled < 2

    top = list(takewhile(is_above_data, rows[: TOP_ROWS if options.skip_rows is None else 1]))
    wordy = [row for row in top if row.words(numeric) or not numeric]
    header = max(wordy, key=lambda row: (row.is_filled, len(row.words(numeric))), default=rows[0])
    below = rows[rows.index(header) + 1 :]

    def ambiguous(other: str, advice: str, row: Row = header) -> CellError:
        options = Message(advice, header=header.first_line, row=row.first_line)
        line = f"line {header.first_line + 1}, {quote(', '.join(header.cells))}"
        template = "{line}, may be names or {other}. Say which with {options}."
        return CellError(0, Message(template, line=line, other=other, options=options))

    # One row of words right under the header is its units. Any other may be the true header.
    for row in wordy:
        if row.first_line > header.next_line and len(row.words(numeric)) == len(numeric) > 1:
            raise ambiguous("a title", "{--skip-rows:{header}} or {--skip-rows:{row}}", row)
    if options.header == "yes":
        return header
    if (holds_names := _holds_names(header, below, numeric)) is None:
        raise ambiguous("data", "{--header:yes} or {--header:no}")
    asked_for = options.columns if isinstance(options, ColumnOptions) else None
    is_vouched_for = header.is_filled or (asked_for and set(asked_for) <= set(header.cells))
    looks_padded = header.cells[0] and not all(header.cells[index] for index in numeric)
    if holds_names and looks_padded and not is_vouched_for:
        for row in (row for row in below if row.is_filled):
            raise ambiguous("a title", "{--header:yes}, or {--header:no} {--skip-rows:{row}}", row)
    return header if holds_names else None


def holds_units(row: Row, numeric: list[int]) -> bool:
    """Of the row under the header: it has words in place of all numbers, and is no record."""
    texts = {cell for index, cell in enumerate(row.cells) if index not in numeric} - set(BLANKS)
    return not row.numbers(numeric) and len(row.words(numeric)) > bool(texts)


def _holds_names(row: Row, below: list[Row], numeric: list[int]) -> bool | None:
    """None if it cannot be told. Numbers are names too: years, wavelengths, or 0, 1, 2."""
    words, numbers = row.words(numeric), row.numbers(numeric)
    if not numbers:
        return _words_are_names(row, below, numeric)
    are_whole = all(map(str.isdecimal, numbers))
    are_years = all(map(_YEAR.fullmatch, numbers))
    are_labels = are_whole and (
        are_years or [*filter(None, row.cells)] == ["0", "1"] or _is_series(numbers)
    )
    if words:
        is_wordy = len(words) > len(numbers) and not any(map(_FRACTION.search, numbers))
        return True if is_wordy or are_labels or _is_series(numbers) else None
    if len(set(numbers)) < max(2, len(numbers)):
        return False
    named = [index for index in numeric if row.cells[index]]
    values = [other.numbers(named) for other in below[:TOP_ROWS]]
    cells = [cell for own in values for cell in own]
    fractions = sum(bool(_FRACTION.search(cell)) for cell in cells)
    stands_out = are_whole and fractions > _MOSTLY * len(cells)
    own, others = _floats(numbers), _floats(cells)
    low, high = min(others, default=0), max(others, default=0)
    gap = min((max(low - number, number - high) for number in own), default=0)
    counts = numbers == [str(index) for index in range(len(numbers))]  # as pandas names columns
    if are_labels and ((stands_out and (counts or gap > 0)) or (are_years and fractions)):
        return None if any(map(_YEAR.fullmatch, cells)) else True
    is_like_others = all(map(_is_series, values)) and not stands_out and gap <= high - low
    is_odd = (are_labels or _is_series(numbers)) and bool(cells) and not is_like_others
    is_odd |= stands_out and len(below) >= _FEWEST_ROWS
    return None if is_odd or (counts and numbers == row.cells) else False


def _words_are_names(row: Row, below: list[Row], numeric: list[int]) -> bool | None:
    """A name does not come again among its column's values, unless the whole header does."""
    columns = list(zip(*(other.cells for other in below if other.cells != row.cells), strict=True))
    named = [(cell, column) for cell, column in zip(row.cells, columns, strict=False) if cell]
    n_again = sum(cell in column for cell, column in named)
    if row.words(numeric) or not numeric:
        return None if 2 * n_again > len(named) else True
    if 2 * n_again > len(named) or not columns or any(row.cells[index] for index in numeric):
        return False
    # Either the numbers are an index, which pandas and R leave unnamed, or this row lacks them.
    index = columns[numeric[0]]
    is_index = all(map(str.isdecimal, index)) and len(set(index)) == len(index)
    is_rising = is_index and sorted(index, key=int) == list(index)
    if not n_again and (is_rising or any(2 * len(set(own)) <= len(own) for _, own in named)):
        return True
    return None if is_index else False


def _is_series(cells: list[str]) -> bool:
    """Whether these are three or more numbers in equal steps."""
    steps = {round(second - first, 6) for first, second in pairwise(_floats(cells))}
    return len(cells) > 2 and len(steps) == 1 and steps != {0}


def _floats(cells: list[str]) -> list[float]:
    try:
        return [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return []
