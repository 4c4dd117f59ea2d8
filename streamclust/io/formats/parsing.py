"""One block of CSV text as a table. Arrow parses it straight into numbers, or else as text."""

import contextlib
import re
from collections.abc import Callable, Iterable, Sequence, Set
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from streamclust.arrays import Flags
from streamclust.io.buffers import to_arrow, to_flags
from streamclust.io.formats.dialect import Dialect
from streamclust.io.formats.quotes import check_quotes, without_padding
from streamclust.io.formats.text import Block
from streamclust.io.spelling import BLANKS
from streamclust.io.values import CellError
from streamclust.messages.message import Message
from streamclust.messages.wording import counted, quote


def parse_block(
    block: Block, dialect: Dialect, names: Sequence[str], numbers: Set[str] = frozenset()
) -> tuple[pa.Table, Flags]:
    """At least the columns in `names`, and which rows have every field empty.

    Those in `numbers` come as numbers, if all their cells are plain ones.
    """
    has_quotes = dialect.has_quotes and block.holds(b'"')
    data = without_padding(block.data, has_quotes) if dialect.is_aligned else block.data
    table = None
    with contextlib.suppress(pa.ArrowInvalid):
        table = _read(data, dialect, names, numbers)
    if has_quotes and (block.is_last or table is None or _lines(data) > len(table)):
        check_quotes(data, dialect)
    if table is not None and not _may_hold_empty_rows(table, data, dialect):
        return table, np.zeros(len(table), bool)
    table = _read_ragged(data, dialect)
    return table, _are_empty(table.columns, len(table))


def _read(
    data: memoryview,
    dialect: Dialect,
    names: Sequence[str],
    numbers: Set[str] = frozenset(),
    on_ragged_row: Callable[[Any], str] | None = None,
) -> pa.Table:
    return csv.read_csv(
        pa.BufferReader(data or b"\n"),
        csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=dialect.names),
        csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char='"' if dialect.has_quotes else False,
            invalid_row_handler=on_ragged_row,
        ),
        csv.ConvertOptions(
            column_types={name: pa.float64() if name in numbers else pa.string() for name in names},
            include_columns=names,
            null_values=BLANKS,
            decimal_point=dialect.decimal or ".",
            check_utf8=False,
        ),
    )


def _read_ragged(data: memoryview, dialect: Dialect) -> pa.Table:
    """All columns as text. As in pandas, a line of spaces is no row, and a line of too few
    delimiters is an empty one. Any other row of the wrong length is an error."""
    with contextlib.suppress(pa.ArrowInvalid):
        return _read(data, dialect, dialect.names)
    ragged: list[tuple[int, Any]] = []  # each with the number of sound rows above it

    def on_ragged_row(row: Any) -> str:
        ragged.append((row.number - 1 - len(ragged), row))
        return "skip"

    readable = memoryview(str(data, errors="replace").encode())  # Arrow decodes such a row
    _read(readable, dialect, dialect.names[:1], on_ragged_row=on_ragged_row)
    empty: list[int] = []
    for above, row in ragged:
        if row.text.strip(f'{dialect.delimiter} \t"'):
            problem = Message(
                "{row} has {fields}; expected {expected:,}. Correct the row, or check "
                "{--delimiter}{quote}.",
                row=quote(row.text),
                fields=counted(row.actual_columns, "field"),
                expected=row.expected_columns,
                quote=Message(" and {--quote}") if '"' in row.text else "",
            )
            raise CellError(above + len(empty), problem)
        if row.actual_columns > 1 or row.text.strip():
            empty.append(above)
    table = _read(data, dialect, dialect.names, on_ragged_row=lambda _: "skip")
    rows = np.insert(np.arange(len(table)), empty, -1)
    return table.take(to_arrow(rows, rows >= 0))


def _may_hold_empty_rows(table: pa.Table, data: memoryview, dialect: Dialect) -> bool:
    if any(cells.type == pa.float64() and not cells.null_count for cells in table.columns):
        return False
    line = b'[\r\n][%s \t"]+[\r\n]' % re.escape(dialect.delimiter.encode())
    return re.search(line, b"".join([b"\n", data, b"\n"])) is not None


def _are_empty(columns: Iterable[pa.ChunkedArray], n_rows: int) -> Flags:
    import pyarrow.compute as pc

    empty = np.ones(n_rows, bool)
    for cells in columns:
        if empty.any():
            empty &= ~to_flags(pc.match_substring_regex(cells.combine_chunks(), r"\S"))
    return empty


def _lines(data: memoryview) -> int:
    text = np.frombuffer(data, np.uint8)[:-2]  # without the last line's end
    return 1 + int(np.count_nonzero(text == ord("\n")) or np.count_nonzero(text == ord("\r")))
