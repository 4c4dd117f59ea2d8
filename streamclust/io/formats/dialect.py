"""How a CSV file is laid out, from its first lines.

The delimiter comes from the standard library's sniffer. DuckDB's takes the decimal commas of a
semicolon file for delimiters, and skips the rows that then do not fit. Neither knows about titles
that a spreadsheet has padded, so the header is found as the row that names the columns of numbers.
"""

import csv
import re
import sys
from collections import Counter
from typing import NamedTuple

from streamclust.errors import InputError
from streamclust.io.formats.text import MAX_LINE_BYTES
from streamclust.io.inputs import distinct_names
from streamclust.io.spelling import BLANKS, looks_like_number, marks_that_fit
from streamclust.options.table import FormatOptions
from streamclust.wording import counted, quote, wrong_encoding

_DELIMITERS = "\t;|,"  # a comma comes last, since it may be a decimal mark
_SAMPLE_LINES = 200
_SNIFFED_LINES = 20


class Dialect(NamedTuple):
    delimiter: str
    decimal: str  # empty if the first rows do not show it
    skip_rows: int
    has_header: bool
    names: list[str]
    first_row_offset: int  # in bytes
    spelled: frozenset[str]  # columns that Arrow cannot parse as numbers


class _Row(NamedTuple):
    cells: list[str]
    first_line: int
    next_line: int


def find_dialect(head: bytes, is_whole: bool, name: str, options: FormatOptions) -> Dialect:
    """`head` is the start of the file, as UTF-8. Whatever `options` states is taken as it is."""
    skipped = options.skip_rows or 0
    raw_lines = head.splitlines(keepends=True)[: None if is_whole else -1]
    raw_lines = raw_lines[: skipped + _SAMPLE_LINES]
    lines = [line.decode(errors="surrogateescape") for line in raw_lines]
    delimiter = options.delimiter or _sniff_delimiter("".join(lines[skipped:]))
    rows = _split(lines, skipped, delimiter)
    if not rows:
        return Dialect(delimiter, "", skipped, False, [], sum(map(len, raw_lines)), frozenset())
    width = Counter(len(row.cells) for row in rows[len(rows) // 3 :]).most_common(1)[0][0]
    if options.skip_rows is not None:
        width = len(rows[0].cells)
    full = [row for row in rows if len(row.cells) == width]
    numeric = [place for place in range(width) if _holds_numbers(full[1:] or full, place)]

    header = _find_header(full, numeric, name, options)
    if header is None and full[0] is not rows[0]:
        raise InputError(
            f"{name}: line {rows[0].first_line + 1} has {counted(len(rows[0].cells), 'field')} and "
            f"most lines have {width:,}. Say how it is laid out with --delimiter, --decimal, "
            "--skip-rows and --header."
        )
    data = [row.cells for row in full if header is None or row.first_line > header.first_line]
    if header is None:
        names, top, first_line = [f"x{place}" for place in range(width)], skipped, skipped
    else:
        names, top, first_line = _names(header.cells, name), header.first_line, header.next_line
    cells = [row[place] for row in data for place in numeric]
    decimal = options.decimal or _decimal_mark(cells, delimiter, name)
    plain = re.compile(rf"[-+]?[0-9]*{re.escape(decimal or '.')}?[0-9]*([eE][-+]?[0-9]+)?")
    spelled = frozenset(
        column
        for place, column in enumerate(names)
        if not all(row[place] in BLANKS or plain.fullmatch(row[place]) for row in data[:20])
    )
    offset = sum(map(len, raw_lines[:first_line]))
    return Dialect(delimiter, decimal, top, header is not None, names, offset, spelled)


def _sniff_delimiter(text: str) -> str:
    # Quoted text misleads the sniffer and can take it quadratic time. Titles are at the top.
    unquoted = re.sub(r'"[^"]*"|["\']', "x", text)
    lines = [line for line in re.split(r"[\r\n]", unquoted) if line.strip()]
    lines = lines[len(lines) // 3 :][-_SNIFFED_LINES:]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    try:
        return sniffer.sniff("\n".join(lines), _DELIMITERS).delimiter
    except csv.Error:  # one column, or ragged rows that parsing will point out
        return next((mark for mark in _DELIMITERS if lines and mark in lines[0]), ",")


def _split(lines: list[str], skipped: int, delimiter: str) -> list[_Row]:
    """The rows that hold anything."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    reader = csv.reader(lines[skipped:], delimiter=delimiter)
    rows, line = [], skipped
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            rows.append(_Row(stripped, line, skipped + reader.line_num))
        line = skipped + reader.line_num
    return rows


def _holds_numbers(rows: list[_Row], place: int) -> bool:
    cells = [row.cells[place] for row in rows[-_SNIFFED_LINES:] if row.cells[place] not in BLANKS]
    return 2 * sum(map(looks_like_number, cells)) >= max(1, len(cells))


def _find_header(
    rows: list[_Row], numeric: list[int], name: str, options: FormatOptions
) -> _Row | None:
    """Of the rows above the first one of plain data, that with most words over the numbers."""
    if options.header == "no":
        return None
    if options.header == "yes" and options.skip_rows is not None:
        return rows[0]
    best, best_score = None, (False, -1)
    for row in rows[:_SNIFFED_LINES]:
        cells = [row.cells[place] for place in numeric if row.cells[place] not in BLANKS]
        words = sum(not looks_like_number(cell) for cell in cells)
        is_filled = 2 * sum(map(bool, row.cells)) > len(row.cells)  # unlike a title
        if cells and not words and (is_filled or len(cells) > 1):
            break
        score = (is_filled, words)
        if score > best_score and (words or not numeric):
            best, best_score = row, score
        if options.skip_rows is not None:
            break
    if best is None and (options.header == "yes" or _numbers_the_columns(rows, numeric, name)):
        return rows[0]
    return best


def _numbers_the_columns(rows: list[_Row], numeric: list[int], name: str) -> bool:
    """Whether the first row reads 0, 1, 2, as pandas heads an array, or lists years."""
    places = [place for place in numeric if rows[0].cells[place]]
    cells = [rows[0].cells[place] for place in places]
    if len(cells) < 2 or not all(re.fullmatch("[0-9]{1,5}", cell) for cell in cells):
        return False
    numbers = list(map(int, cells))
    are_years = all(1900 <= year <= 2100 for year in numbers) and numbers == sorted(set(numbers))
    if not are_years and numbers != list(range(len(numbers))):
        return False
    if any(re.search("[0-9][.,]", row.cells[place]) for row in rows[1:] for place in places):
        return True
    raise InputError(
        f"{name}: the first row, {quote(', '.join(cells))}, may be names or data. "
        "Say which with --header yes or --header no."
    )


def _names(cells: list[str], name: str) -> list[str]:
    if not "".join(cells).isprintable() and re.search("[\0\udc80-\udcff]", "".join(cells)):
        raise wrong_encoding(name)
    given = (cell or f"Unnamed: {place}" for place, cell in enumerate(cells))
    return [sys.intern(column) for column in distinct_names(given)]  # shared by many files


def _decimal_mark(cells: list[str], delimiter: str, name: str) -> str:
    points, commas, either = marks_that_fit(cells)
    if points or commas:
        return "." if points >= commas else ","
    if doubtful := [cell for cell in either if "," in cell or delimiter == ";"]:
        raise InputError(
            f"{name}: {quote(doubtful[0])} may hold a decimal mark or a thousands separator. "
            "Name the decimal mark with --decimal . or --decimal ,"
        )
    return "." if either else ""
