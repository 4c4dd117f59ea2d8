"""Which of a CSV file's first rows names its columns: the one with words over the numbers."""

import re
from itertools import pairwise
from typing import NamedTuple

from streamclust.errors import InputError
from streamclust.io.spelling import BLANKS, looks_like_number
from streamclust.options.table import ColumnOptions, FormatOptions
from streamclust.wording import quote

_TOP_ROWS = 20
_FRACTION = re.compile("[0-9][.,][0-9]")


class Row(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int

    def values(self, places: list[int]) -> list[str]:
        return [self.cells[place] for place in places if self.cells[place] not in BLANKS]

    def words(self, places: list[int]) -> list[str]:
        return [cell for cell in self.values(places) if not looks_like_number(cell)]

    @property
    def is_filled(self) -> bool:
        """Unlike a title that a spreadsheet has padded."""
        return 2 * sum(map(bool, self.cells)) > len(self.cells)


def find_header(
    rows: list[Row], numeric: list[int], name: str, options: FormatOptions
) -> Row | None:
    """`numeric` has the places of the columns of numbers. A doubtful case is refused."""
    if options.header == "no":
        return None
    candidates = []  # they lie above the first row of plain data
    for row in rows[: _TOP_ROWS if options.skip_rows is None else 1]:
        values, words = row.values(numeric), row.words(numeric)
        if values and not words and (row.is_filled or len(values) > 1):
            break
        if words or not numeric:
            candidates.append(row)
    header = max(
        candidates, key=lambda row: (row.is_filled, len(set(row.words(numeric)))), default=rows[0]
    )
    if options.skip_rows is None and numeric:
        _refuse_a_rival(header, rows[:_TOP_ROWS], numeric, name)
    if options.header == "yes" or not numeric:
        return header
    is_header = _holds_names(header, rows, numeric)
    if is_header is None:
        raise InputError(
            f"{name}: line {header.first_line + 1}, {quote(', '.join(header.cells))}, may be names "
            "or data. Say which with --header yes or --header no."
        )
    asked_for = options.columns if isinstance(options, ColumnOptions) else None
    if is_header and not (asked_for and set(asked_for) <= set(header.cells)):
        _refuse_a_title(header, rows, numeric, name)
    return header if is_header else None


def _refuse_a_title(header: Row, rows: list[Row], numeric: list[int], name: str) -> None:
    """Taken for names, a padded title would leave most columns unnamed, and so unused."""
    if header.is_filled or not header.cells[0] or all(header.cells[place] for place in numeric):
        return
    below = (row for row in rows if row.first_line > header.first_line and row.is_filled)
    if (data := next(below, None)) is not None:
        raise InputError(
            f"{name}: line {header.first_line + 1}, {quote(', '.join(header.cells))}, may be names "
            "or a title. Say which with --header yes, or with --header no "
            f"--skip-rows {data.first_line}."
        )


def _refuse_a_rival(header: Row, rows: list[Row], numeric: list[int], name: str) -> None:
    """A row of words under a header may be units. After a gap, or after that, it may be names."""
    rows = rows[rows.index(header) :]
    n_wordy = 0  # such rows, one after the other
    for before, row, after in zip(rows, rows[1:], rows[2:], strict=False):
        is_wordy = bool(row.words(numeric[:1])) and len(set(row.words(numeric))) == len(numeric)
        n_wordy = n_wordy + 1 if is_wordy and len(numeric) > 1 else 0
        opens_a_table = before.next_line < row.first_line and row.next_line == after.first_line
        if is_wordy and (opens_a_table or n_wordy > 1) and not after.words(numeric):
            raise InputError(
                f"{name}: the header may be line {header.first_line + 1} or line "
                f"{row.first_line + 1}, {quote(', '.join(row.cells))}. Say which with "
                f"--skip-rows {header.first_line} or --skip-rows {row.first_line}."
            )


def _holds_names(row: Row, rows: list[Row], numeric: list[int]) -> bool | None:
    """None if it cannot be told. Numbers are names too: years, wavelengths, or 0, 1, 2."""
    words = row.words(numeric)
    numbers = [cell for cell in row.values(numeric) if cell not in words]
    if words:
        is_wordy = len(words) > len(numbers) and not any(map(_FRACTION.search, numbers))
        return True if is_wordy or _are_years(numbers) or _is_series(numbers) else None
    if len(set(numbers)) < max(2, len(numbers)):
        return False
    below = [other.values(numeric) for other in rows if other.first_line > row.first_line]
    fractions = [bool(_FRACTION.search(cell)) for cells in below for cell in cells]
    if _are_years(numbers) or numbers == [str(place) for place in range(len(numbers))]:
        return True if any(fractions) else None
    is_series = _is_series(numbers) and not all(map(_is_series, below[:_TOP_ROWS]))
    stands_out = len(below) >= 5 and sum(fractions) > 0.8 * len(fractions)
    stands_out &= all(map(str.isdecimal, numbers))
    return is_series if is_series == stands_out else None


def _are_years(cells: list[str]) -> bool:
    is_year = re.compile("19[0-9]{2}|20[0-9]{2}|2100").fullmatch
    return all(map(is_year, cells)) and len(set(cells)) == len(cells)


def _is_series(cells: list[str]) -> bool:
    """Whether these are 0, 1, or three or more numbers in equal steps."""
    try:
        numbers = [float(cell.replace(",", ".")) for cell in cells]
    except ValueError:
        return False
    steps = {round(second - first, 6) for first, second in pairwise(numbers)}
    return cells == ["0", "1"] or (len(cells) > 2 and len(steps) == 1 and steps != {0})
