"""How a CSV file is laid out, from its first lines.

Each delimiter is tried, and judged by the columns of numbers that it gives. The sniffers of Python
and DuckDB only count separators, so decimal commas and punctuation mislead them.
"""

import csv
import re
import sys
from collections import Counter
from collections.abc import Mapping
from itertools import chain, islice
from typing import NamedTuple

from streamclust.io.faults import wrong_encoding
from streamclust.io.formats.decimals import find_mark, is_ambiguous
from streamclust.io.formats.header import TOP_ROWS, Row, find_header, holds_units
from streamclust.io.formats.text import MAX_LINE_BYTES
from streamclust.io.schemas import distinct_names, numbered_names
from streamclust.io.spelling import BLANKS, looks_like_number
from streamclust.io.values import CellError
from streamclust.messages.message import Message
from streamclust.messages.wording import ShellOption, counted, quote
from streamclust.options.table import FormatOptions

_DELIMITERS = "\t;|,"  # the first wins a tie, and a comma may be a decimal mark
_SAMPLE_LINES = 200  # enough to outnumber the titles, and quick to split in Python


class Dialect(NamedTuple):
    delimiter: str
    skip_rows: int
    first_row_offset: int  # in bytes
    names: list[str]
    has_header: bool = False
    has_units: bool = False  # in the first row
    decimal: str = ""  # empty while it is unknown
    is_assumed: bool = False  # whether that mark comes from other files, or is the default
    unclear: str = ""  # the separators with which a number such as 1.234 cannot be read
    ambiguous: Mapping[str, str] = {}  # from `_ambiguous_columns`
    numeric: tuple[str, ...] = ()  # the columns that start with numbers or blanks
    spelled: frozenset[str] = frozenset()  # columns that Arrow cannot parse as numbers
    quote: str | None = None  # as the option; "double" trusts quotes even round lines like rows
    is_aligned: bool = False  # runs of spaces part the fields


class _Table(NamedTuple):
    rows: list[Row]  # that hold anything
    full: list[Row]  # of the usual length
    numeric: list[int]  # the indices of the columns of numbers
    delimiter: str
    is_aligned: bool

    def score(self) -> tuple[bool, bool, int]:
        is_divided = bool(self.full) and len(self.full[0].cells) > 1
        return is_divided and bool(self.numeric), is_divided, len(self.full)


def find_dialect(head: bytes, is_whole: bool, name: str, options: FormatOptions) -> Dialect:
    """`head` is the start of the file, as UTF-8. Whatever `options` states is taken as it is."""
    skipped = options.skip_rows or 0
    raw_lines = head.splitlines(keepends=True)[: None if is_whole else -1]
    raw_lines = raw_lines[: skipped + _SAMPLE_LINES]
    lines = [line.decode(errors="surrogateescape") for line in raw_lines]
    text = "".join(lines[skipped:])
    delimiters = options.delimiter or [mark for mark in _DELIMITERS if mark in text] or ","
    tables = [_split(lines, delimiter, options) for delimiter in delimiters]
    if delimiters == " " and re.search(r"(?m)^ |  | \r?$", text):
        tables.insert(0, _split(lines, " ", options, is_aligned=True))
    rows, full, numeric, delimiter, is_aligned = max(tables, key=_Table.score)
    if not rows:
        return Dialect(delimiter, skipped, sum(map(len, raw_lines)), [])

    header = find_header(full, numeric, options)
    if header is None and full[0] is not rows[0]:
        template = (
            "line {line} has {fields} and most lines have {usual:,}. Say how it is laid out with "
            "{--delimiter}, {--decimal}, {--skip-rows}, {--header} and {--quote}."
        )
        line, fields = rows[0].first_line + 1, counted(len(rows[0].cells), "field")
        raise CellError(0, Message(template, line=line, fields=fields, usual=len(full[0].cells)))
    names = _names(header.cells, name) if header else numbered_names(len(full[0].cells))
    start = header.next_line if header else skipped
    data = [row for row in full if row.first_line >= start]
    has_units = bool(header and data and data[0].first_line == start)
    has_units = has_units and holds_units(data[0], numeric)
    columns = {n: [row.cells[i] for row in data[has_units:]] for i, n in enumerate(names)}
    if len(names) == 1 and not options.delimiter:
        for cell in (c for c in columns[names[0]] if sum(map(looks_like_number, c.split(" "))) > 1):
            template = (
                "{cell} may be several columns. If so, give {--delimiter:space}; if it is one "
                "value, give {other}"
            )
            other = ShellOption("delimiter", "';'")
            raise CellError(0, Message(template, cell=quote(cell), other=other))
    numbers = {names[index]: columns[names[index]] for index in numeric}
    decimal = options.decimal or find_mark(chain(*numbers.values()))
    is_plain = re.compile(f"[-+]?[0-9{decimal or '.'}]+(?:[eE][-+]?[0-9]+)?").fullmatch
    plain = {n for n in names if all(c in BLANKS or is_plain(c) for c in columns[n][:TOP_ROWS])}
    always_quotes = len(data) > 2 and all('"' in lines[row.first_line] for row in data)
    return Dialect(
        delimiter=delimiter,
        skip_rows=header.first_line if header else skipped,
        first_row_offset=sum(map(len, raw_lines[:start])),
        names=names,
        has_header=header is not None,
        has_units=has_units,
        decimal=decimal,
        unclear="" if decimal else ".,",
        ambiguous={} if options.decimal else _ambiguous_columns(numbers),
        numeric=tuple(column for column in names if column in numbers or column in plain),
        spelled=frozenset(names) - plain,
        quote=options.quote or ("double" if always_quotes else None),
        is_aligned=is_aligned,
    )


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
    typical = rows[len(rows) // 3 :] if options.skip_rows is None else rows[:1]
    widths = Counter(len(row.cells) for row in typical)
    width = max(widths, key=widths.__getitem__, default=0)
    full = [row for row in rows if len(row.cells) == width]
    last = (full[1:] or full)[-TOP_ROWS:]
    numeric = [index for index in range(width) if _holds_numbers(last, index)]
    return _Table(rows, full, numeric, delimiter, is_aligned)


def _ambiguous_columns(columns: dict[str, list[str]]) -> dict[str, str]:
    """Each that reads like 49.735 throughout, with such a cell. Beside decimal commas, it may come
    from a program that writes points, unless a cell such as 1.234,5 shows otherwise."""
    uniform = (n for n in columns if all(c in BLANKS or is_ambiguous(c) for c in columns[n]))
    found = {n: cell for n in uniform for cell in islice(filter(is_ambiguous, columns[n]), 1)}
    return {} if found and any("." in c and "," in c for c in chain(*columns.values())) else found


def _holds_numbers(rows: list[Row], index: int) -> bool:
    cells = [row.cells[index] for row in rows if row.cells[index] not in BLANKS]
    return 2 * sum(map(looks_like_number, cells)) >= max(1, len(cells))


def _names(cells: list[str], name: str) -> list[str]:
    if re.search("[\0\udc80-\udcff]", "".join(cells)):
        raise wrong_encoding(name)
    given = (cell or f"Unnamed: {index}" for index, cell in enumerate(cells))
    return [sys.intern(column) for column in distinct_names(given)]  # shared by many files
