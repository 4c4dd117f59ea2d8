"""CSV and TSV. Every column is text until a scan asks for it as numbers."""

import functools
import re
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.arrays import Flags
from streamclust.errors import InputError
from streamclust.io.buffers import to_arrow, to_flags
from streamclust.io.formats.dialect import Dialect, find_dialect
from streamclust.io.formats.quotes import (
    check_quotes,
    end_of_quoted_rows,
    ends_inside_quotes,
    without_padding,
)
from streamclust.io.formats.text import Block, TextInput, as_chunk, untyped_field
from streamclust.io.inputs import Chunk, Request
from streamclust.io.spelling import BLANKS, DoubtfulMarkError, find_mark
from streamclust.io.values import CellError
from streamclust.options.table import FormatOptions
from streamclust.wording import counted, quote

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 30
_FILLER_BYTES = 2 << 20  # of empty rows, that may follow a row of totals
_MARKED_CELLS = 200  # of a column, in which a late decimal mark is looked for
_THREE_DECIMALS = re.compile(rb"\.[0-9]{3}(?![0-9])")
_TOTALS = rb"(?i:(?:grand )?totals?|sum):?"


class CsvInput(TextInput):
    format, title = "csv", "CSV"

    @functools.cached_property
    def _dialect(self) -> Dialect:
        head, is_whole = self.head(_HEAD_BYTES, _HEAD_LINES + (self.options.skip_rows or 0))
        dialect = find_dialect(head, is_whole, self.name, self.options)
        if dialect.has_quotes and b'"' in (top := head[: dialect.first_row_offset]):
            stated = top.splitlines(keepends=True)[self.options.skip_rows or 0 :]
            try:
                check_quotes(memoryview(b"".join(stated)), dialect)
            except CellError as error:
                raise InputError(f"{self.name}, at its header: {error.problem}") from None
        return dialect

    def dialect(self) -> dict[str, str]:
        with self.reporting():
            found = self._dialect
        return {
            "delimiter": "tab" if found.delimiter == "\t" else repr(found.delimiter),
            "decimal": repr(found.decimal or "."),
            "header": "yes" if found.has_header else "no",
            "skip_rows": str(found.skip_rows),
        }

    @property
    def may_end_inside_a_row(self) -> bool:
        return not self._ends_the_file

    def ends_between_rows(self) -> bool:
        """Its last line feed may lie in a quoted field. It is taken to start with a row."""
        with self.reporting():
            try:
                last = deque(self._blocks(peek=False), maxlen=1)
            except InputError:  # a quote that seems to go on for ever
                return False
        return not last or not ends_inside_quotes(bytes(last[0].data), self._dialect)

    def _stored_schema(self) -> pa.Schema:
        return pa.schema(untyped_field(name, self._dialect.decimal) for name in self._dialect.names)

    def _first_row_offset(self) -> int:
        return self._dialect.first_row_offset

    def _end_of_rows(self, data: bytes) -> int:
        """The last row that holds anything stays behind, so that the last block has it."""
        filler, tail = f"{self._dialect.delimiter} \t\r\n".encode(), data[-_HEAD_BYTES:]
        tail = tail if tail.rstrip(filler) else data[-_FILLER_BYTES:]
        stop = len(data) - len(tail) + len(tail.rstrip(filler))
        if self._dialect.has_quotes and data.find(b'"', 0, stop) >= 0:
            return end_of_quoted_rows(data, stop, self._dialect)
        line_feed = data.rfind(b"\n", 0, stop)
        return max(line_feed, data.rfind(b"\r", line_feed + 1, stop)) + 1

    def _parser(self, request: Request) -> Callable[[Block], Chunk]:
        return _Parser(self.name, self._dialect, request, self.options).parse


class _Parser:
    """Arrow parses a block straight into numbers. If it cannot, the block is read as text."""

    def __init__(
        self, name: str, dialect: Dialect, request: Request, options: FormatOptions
    ) -> None:
        self._name, self._dialect, self._request = name, dialect, request
        self._options, self._drop_filler = options, options.filler_rows == "drop"
        self._filler = f'{dialect.delimiter} \t"'.encode()
        self._filler_row = re.compile(b"[\r\n][%s]+[\r\n]" % re.escape(self._filler))
        wanted = set(request.names)
        self._names = [name for name in dialect.names if name in wanted] or dialect.names[:1]
        self._direct = set(request.numbers) - set(request.verbatim) - dialect.spelled

    def parse(self, block: Block) -> Chunk:
        data, warning = block.data, None
        if not self._names:
            return Chunk(pa.record_batch([]), block.done)
        if self._dialect.is_aligned:
            data = without_padding(data, self._dialect)
        if block.is_last and self._drop_filler:
            data, warning = self._without_totals(data)
        try:
            table = self._read(
                data, self._names, set() if self._is_doubtful(data) else self._direct
            )
            is_clean = not self._may_hold_filler(table, data)
        except pa.ArrowInvalid:
            is_clean = False
        if self._has_quotes(data) and (block.is_last or not is_clean or _lines(data) > len(table)):
            check_quotes(data, self._dialect)
        table, dropped = (table, 0) if is_clean else self._read_with_care(data)
        fields = [
            untyped_field(f.name, self._mark(table, f.name)) if f.type == pa.string() else f
            for f in table.schema
        ]
        chunk = as_chunk(table, fields, self._request, self._options)
        return Chunk(chunk.data, block.done, dropped, warning or chunk.warning)

    def _has_quotes(self, data: memoryview) -> bool:
        text = data.obj  # the block is its start, and a view cannot be searched as quickly
        return self._dialect.has_quotes and isinstance(text, bytes) and b'"' in text

    def _is_doubtful(self, data: memoryview) -> bool:
        """Whether Arrow might take 1.234 for a fraction, where nothing has shown that it is."""
        is_open = not self._dialect.decimal and self._dialect.delimiter == ";"
        return is_open and _THREE_DECIMALS.search(data) is not None

    def _mark(self, table: pa.Table, name: str) -> str:
        """If the file's first rows hold no decimal mark, each block of a column shows its own."""
        is_needed = name in self._request.numbers
        if self._dialect.decimal or not (is_needed or self._request.peek) or not len(table):
            return self._dialect.decimal
        cells = table[name].combine_chunks()
        if not any(mark in bytes(cells.buffers()[2] or b"") for mark in b".,"):
            return ""
        import pyarrow.compute as pc

        rows = np.flatnonzero(to_flags(pc.match_substring_regex(cells, "[.,]")))
        rows = rows[:: len(rows) // _MARKED_CELLS + 1]
        sample = cells.take(to_arrow(rows)).view(pa.binary()).to_pylist()
        texts = [cell.decode(errors="replace") for cell in sample]
        try:
            return find_mark([texts], self._dialect.delimiter)
        except DoubtfulMarkError as error:
            if is_needed:
                raise CellError(int(rows[texts.index(error.cell)]), str(error)) from None
            return ""

    def _read(
        self,
        data: memoryview,
        names: list[str],
        numbers: set[str],
        on_ragged_row: Callable[[Any], str] | None = None,
    ) -> pa.Table:
        from pyarrow import csv

        dialect = self._dialect
        types = {name: pa.float64() if name in numbers else pa.string() for name in names}
        if not data:
            return pa.Table.from_batches([], pa.schema(types))
        return csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(
                use_threads=False, block_size=len(data) + 1, column_names=dialect.names
            ),
            csv.ParseOptions(
                delimiter=dialect.delimiter,
                quote_char='"' if dialect.has_quotes else False,
                ignore_empty_lines=len(dialect.names) > 1,  # else such a line is a missing value
                invalid_row_handler=on_ragged_row,
            ),
            csv.ConvertOptions(
                column_types=types,
                include_columns=names,
                null_values=BLANKS,
                decimal_point=dialect.decimal or ".",
                check_utf8=False,
            ),
        )

    def _may_hold_filler(self, table: pa.Table, data: memoryview) -> bool:
        if not self._drop_filler:
            return False
        if any(cells.type == pa.float64() and not cells.null_count for cells in table.columns):
            return False
        return len(self._dialect.names) == 1 or bool(
            self._filler_row.search(b"".join([b"\n", data, b"\n"]))
        )

    def _read_with_care(self, data: memoryview) -> tuple[pa.Table, int]:
        """The wanted columns as text, and how many rows were dropped for holding nothing."""
        try:
            table = self._read(data, self._dialect.names, set())
        except pa.ArrowInvalid:
            table = self._read_ragged(data)
        wanted = table.select(self._names)
        if not self._drop_filler or not (empty := _empty_rows(table)).any():
            return wanted, 0
        return wanted.filter(to_arrow(~empty)), int(empty.sum())

    def _read_ragged(self, data: memoryview) -> pa.Table:
        """A line of spaces is passed over. Any other row of the wrong length is an error."""
        ragged: list[Any] = []

        def on_ragged_row(row: Any) -> str:
            ragged.append(row)
            return "error" if row.text.encode().strip(self._filler) else "skip"

        try:
            readable = memoryview(str(data, errors="replace").encode())  # Arrow decodes such a row
            self._read(readable, self._names[:1], set(), on_ragged_row)
        except pa.ArrowInvalid:
            if not ragged:
                raise
            row = ragged[-1]
            flags = "--delimiter and --quote" if '"' in row.text else "--delimiter"
            raise CellError(
                row.number - len(ragged),
                f"{quote(row.text)} has {counted(row.actual_columns, 'field')}; expected "
                f"{row.expected_columns:,}. Correct the row, or check {flags}.",
            ) from None
        return self._read(data, self._dialect.names, set(), lambda _: "skip")

    def _without_totals(self, data: memoryview) -> tuple[memoryview, str | None]:
        """A last row that opens with "Total" would otherwise become a cluster of its own."""
        text, filler = bytes(data).rstrip(self._filler + b"\r\n"), re.escape(self._filler)
        start = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        delimiter = re.escape(self._dialect.delimiter.encode())
        opening = b'[%s]*%s[ "]*%s' % (filler, _TOTALS, delimiter)
        if not re.match(opening, text[start:]) or re.search(
            b"[\r\n]" + opening, b"\n" + text[:start]
        ):
            return data, None
        row = quote(text[start:].decode(errors="replace"))
        return data[:start], (
            f"Ignored the last row of {self._name}, which holds totals: {row}. "
            "--filler-rows keep reads it."
        )


def _lines(data: memoryview) -> int:
    text = np.frombuffer(data, np.uint8)[:-2]  # without the last line's end
    return 1 + int(np.count_nonzero(text == ord("\n")) or np.count_nonzero(text == ord("\r")))


def _empty_rows(table: pa.Table) -> Flags:
    import pyarrow.compute as pc

    empty = np.ones(len(table), bool)
    for cells in table.columns:
        if empty.any():
            empty &= to_flags(pc.match_substring_regex(cells.combine_chunks(), r"^\s*$"))
    return empty
