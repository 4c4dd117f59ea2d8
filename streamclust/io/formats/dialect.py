"""How a CSV file is laid out, from its first lines.

The delimiter comes from the standard library's sniffer. DuckDB's takes the decimal commas of a
semicolon file for delimiters, and skips the rows that then do not fit.
"""

import contextlib
import csv
import re
import sys
from collections import Counter
from typing import NamedTuple

from streamclust.errors import InputError
from streamclust.io.formats.header import Row, find_header
from streamclust.io.formats.text import MAX_LINE_BYTES
from streamclust.io.schemas import distinct_names, numbered_names
from streamclust.io.spelling import (
    BLANKS,
    DoubtfulMarkError,
    find_mark,
    is_plain,
    looks_like_number,
)
from streamclust.options.table import FormatOptions
from streamclust.wording import counted, quote, wrong_encoding

_DELIMITERS = "\t;|,"  # a comma comes last, since it may be a decimal mark
_SAMPLE_LINES = 200
_SNIFFED_LINES = 20
_UNDECODED = re.compile("[\udc80-\udcff]")


class Dialect(NamedTuple):
    delimiter: str
    skip_rows: int
    first_row_offset: int  # in bytes
    names: list[str]
    has_header: bool = False
    decimal: str = ""  # empty if the first rows do not show it
    numeric: tuple[int, ...] = ()  # the places of the columns that start with numbers
    spelled: frozenset[str] = frozenset()  # columns that Arrow cannot parse as numbers
    has_quotes: bool = True
    trusts_quotes: bool = False  # even round lines that look like rows
    is_aligned: bool = False  # runs of spaces part the fields


class _Table(NamedTuple):
    rows: list[Row]  # that hold anything
    full: list[Row]  # of the usual length
    numeric: list[int]  # the places of the columns of numbers
    delimiter: str
    is_aligned: bool


def find_dialect(head: bytes, is_whole: bool, name: str, options: FormatOptions) -> Dialect:
    """`head` is the start of the file, as UTF-8. Whatever `options` states is taken as it is."""
    skipped = options.skip_rows or 0
    raw_lines = head.splitlines(keepends=True)[: None if is_whole else -1]
    raw_lines = raw_lines[: skipped + _SAMPLE_LINES]
    lines = [line.decode(errors="surrogateescape") for line in raw_lines]
    rows, full, numeric, delimiter, is_aligned = _best_split(lines, options)
    if not rows:
        return Dialect(delimiter, skipped, sum(map(len, raw_lines)), [])

    header = find_header(full, numeric, name, options)
    if header is None and full[0] is not rows[0]:
        raise InputError(
            f"{name}: line {rows[0].first_line + 1} has {counted(len(rows[0].cells), 'field')} and "
            f"most lines have {len(full[0].cells):,}. Say how it is laid out with --delimiter, "
            "--decimal, --skip-rows, --header and --quote."
        )
    data = [row for row in full if header is None or row.first_line > header.first_line]
    names = _names(header.cells, name) if header else numbered_names(len(full[0].cells))
    if len(names) == 1 and not options.delimiter:
        _refuse_spaces(data, name)
    columns = [[row.cells[place] for row in data] for place in numeric]
    if not options.encoding and any(map(_has_undecoded_number, columns)):
        raise wrong_encoding(name)
    try:
        decimal = options.decimal or find_mark(columns, delimiter)
    except DoubtfulMarkError as error:
        raise InputError(f"{name}: {error}") from None
    spelled = frozenset(
        column
        for place, column in enumerate(names)
        if not all(is_plain(row.cells[place], decimal) for row in data[:_SNIFFED_LINES])
    )
    always_quotes = len(data) > 2 and all('"' in lines[row.first_line] for row in data)
    return Dialect(
        delimiter=delimiter,
        skip_rows=header.first_line if header else skipped,
        first_row_offset=sum(map(len, raw_lines[: header.next_line if header else skipped])),
        names=names,
        has_header=header is not None,
        decimal=decimal,
        numeric=tuple(numeric),
        spelled=spelled,
        has_quotes=options.quote != "none",
        trusts_quotes=options.quote == "double" or always_quotes,
        is_aligned=is_aligned,
    )


def _best_split(lines: list[str], options: FormatOptions) -> _Table:
    below_titles = "".join(lines[options.skip_rows :])
    table = _split(lines, options.delimiter or _sniff_delimiter(below_titles, options), options)
    if table.delimiter == " " and re.search(r"(?m)^ |  | \r?$", "".join(lines)):
        aligned = _split(lines, " ", options, is_aligned=True)
        return aligned if len(aligned.full) >= len(table.full) else table
    if table.numeric or options.delimiter:
        return table
    by_comma = _split(lines, ",", options)  # the sniffer's choice may be part of a text
    return by_comma if by_comma.numeric else table


def _sniff_delimiter(text: str, options: FormatOptions) -> str:
    # Quoted text misleads the sniffer and can take it quadratic time.
    unquoted = re.sub("[\"']" if options.quote == "none" else r'"[^"]*"|["\']', "x", text)
    lines = [line for line in re.split(r"[\r\n]", unquoted) if line.strip()]
    body = lines[len(lines) // 3 :][-_SNIFFED_LINES:]
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_DELIMITERS)
    for sample in (lines[:5] + lines[5:][-5:], body):  # with the header, then without any titles
        with contextlib.suppress(csv.Error):
            return sniffer.sniff("\n".join(sample), _DELIMITERS).delimiter
    # One column, or ragged rows that parsing will point out.
    return next((mark for mark in _DELIMITERS if body and mark in body[0]), ",")


def _split(
    lines: list[str], delimiter: str, options: FormatOptions, is_aligned: bool = False
) -> _Table:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_LINE_BYTES))
    line = skipped = options.skip_rows or 0
    reader = csv.reader(
        map(str.strip, lines[skipped:]) if is_aligned else lines[skipped:],
        delimiter=delimiter,
        quoting=csv.QUOTE_NONE if options.quote == "none" else csv.QUOTE_MINIMAL,
        skipinitialspace=is_aligned,
    )
    rows = []
    for cells in reader:
        if any(stripped := [cell.strip() for cell in cells]):
            rows.append(Row(stripped, line, skipped + reader.line_num))
        line = skipped + reader.line_num
    if not rows:
        return _Table([], [], [], delimiter, is_aligned)
    typical = rows[len(rows) // 3 :] if options.skip_rows is None else rows[:1]
    width = Counter(len(row.cells) for row in typical).most_common(1)[0][0]
    full = [row for row in rows if len(row.cells) == width]
    last = (full[1:] or full)[-_SNIFFED_LINES:]
    numeric = [place for place in range(width) if _holds_numbers(last, place)]
    return _Table(rows, full, numeric, delimiter, is_aligned)


def _holds_numbers(rows: list[Row], place: int) -> bool:
    cells = [row.cells[place] for row in rows if row.cells[place] not in BLANKS]
    decoded = (cell if cell.isascii() else _UNDECODED.sub("", cell) for cell in cells)
    return 2 * sum(map(looks_like_number, decoded)) >= max(1, len(cells))


def _has_undecoded_number(cells: list[str]) -> bool:
    """Such as £5 in cp1252. Text that is not clustered may be in any encoding."""
    odd = [] if "".join(cells).isascii() else filter(_UNDECODED.search, cells)
    return any(looks_like_number(_UNDECODED.sub("", cell)) for cell in odd)


def _refuse_spaces(rows: list[Row], name: str) -> None:
    for row in rows:
        if len(parts := row.cells[0].split(" ")) > 1 and sum(map(looks_like_number, parts)) > 1:
            raise InputError(
                f"{name}: {quote(row.cells[0])} may be several columns. If so, give "
                "--delimiter space; if it is one value, give --delimiter ';'"
            )


def _names(cells: list[str], name: str) -> list[str]:
    if "\0" in "".join(cells) or _UNDECODED.search("".join(cells)):
        raise wrong_encoding(name)
    given = (cell or f"Unnamed: {place}" for place, cell in enumerate(cells))
    return [sys.intern(column) for column in distinct_names(given)]  # shared by many files
