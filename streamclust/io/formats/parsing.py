"""One block of CSV text as a table. Arrow parses it straight into numbers, or else as text."""

import re
from collections.abc import Sequence, Set

import numpy as np
import pyarrow as pa
from pyarrow import csv

from streamclust.arrays import Flags
from streamclust.io.buffers import to_arrow
from streamclust.io.formats.dialect import Dialect
from streamclust.io.formats.rows import check_quotes, split_rows
from streamclust.io.formats.text import Block
from streamclust.io.spelling import BLANKS
from streamclust.io.values import CellError
from streamclust.messages.message import Message
from streamclust.messages.wording import counted, quote


def parse_block(
    block: Block, dialect: Dialect, names: Sequence[str], numbers: Set[str] = frozenset()
) -> tuple[pa.Table, Flags]:
    """The columns in `names`, and which rows have every field empty.

    Those in `numbers` come as numbers, if all their cells are plain ones. As in pandas, a line of
    spaces is no row, and a line of too few delimiters is an empty one.
    """
    has_quotes = dialect.quote != "none" and block.holds(ord('"'))
    data = _without_padding(block.data, has_quotes) if dialect.is_aligned else block.data
    table = _read(data, dialect, names, numbers)
    may_join_lines = has_quotes and (block.is_last or table is None or _lines(data) > len(table))
    if table is not None and not may_join_lines and not _may_hold_empty_rows(table, data, dialect):
        return table, np.zeros(len(table), bool)
    check_quotes(data, rows := split_rows(data, dialect), dialect)
    is_full, is_empty = rows["fields"] == len(dialect.names), rows["letters"] == 0
    if is_full.all():
        return table, is_empty
    texts = [bytes(data[start:stop]) for start, stop in rows[["start", "stop"]].tolist()]
    is_row = is_full | (rows["fields"] > 1) | [bool(text.strip()) for text in texts]
    for row in np.flatnonzero(~is_full & ~is_empty):
        problem = Message(
            "{row} has {fields}; expected {n:,}. Correct the row, or check {--delimiter}{quote}.",
            row=quote(texts[row].decode(errors="replace")),
            fields=counted(rows[row]["fields"], "field"),
            n=len(dialect.names),
            quote=Message(" and {--quote}") if b'"' in texts[row] else "",
        )
        raise CellError(int(is_row[:row].sum()), problem)
    table = _read(b"\n".join(texts[row] for row in np.flatnonzero(is_full)), dialect, names)
    return table.take(to_arrow((is_full.cumsum() - 1)[is_row], is_full[is_row])), is_empty[is_row]


def _read(
    data: bytes | memoryview,
    dialect: Dialect,
    names: Sequence[str],
    numbers: Set[str] = frozenset(),
) -> pa.Table:
    """None if a row has the wrong length."""
    size, quote_char = len(data) + 1, dialect.quote != "none" and '"'
    reading = csv.ReadOptions(use_threads=False, block_size=size, column_names=dialect.names)
    parsing = csv.ParseOptions(delimiter=dialect.delimiter, quote_char=quote_char)
    converting = csv.ConvertOptions(
        column_types={name: pa.float64() if name in numbers else pa.string() for name in names},
        include_columns=names,
        null_values=BLANKS,
        decimal_point=dialect.decimal or "\x01",  # until it is known, only whole numbers are plain
        check_utf8=False,
    )
    try:
        return csv.read_csv(pa.BufferReader(data or b"\n"), reading, parsing, converting)
    except pa.ArrowInvalid:
        return _read(data, dialect, names) if numbers else None


def _may_hold_empty_rows(table: pa.Table, data: bytes | memoryview, dialect: Dialect) -> bool:
    if any(cells.type == pa.float64() and not cells.null_count for cells in table.columns):
        return False
    line = b'[\r\n][%s \t"]+[\r\n]' % re.escape(dialect.delimiter.encode())
    return re.search(line, b"".join([b"\n", data, b"\n"])) is not None


def _lines(data: bytes | memoryview) -> int:
    text = np.frombuffer(data, np.uint8)[:-2]  # without the last line's end
    return 1 + int(np.count_nonzero(text == ord("\n")) or np.count_nonzero(text == ord("\r")))


def _without_padding(data: memoryview, has_quotes: bool) -> memoryview:
    """Aligned columns with one space between them, and none at the ends of a line."""
    text, space = np.frombuffer(data, np.uint8), ord(" ")
    is_gap = text == space
    if has_quotes:
        is_gap &= ~np.logical_xor.accumulate(text == ord('"'))
    kept = ~is_gap | np.r_[False, text[:-1] > space]
    text, is_gap = text.compress(kept), is_gap.compress(kept)
    return memoryview(text[~(is_gap & np.r_[text[1:] < space, True])])
