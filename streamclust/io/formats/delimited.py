"""CSV and TSV. Every column is text until a scan asks for it as numbers."""

import functools
import re
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.arrays import Flags
from streamclust.errors import InputError
from streamclust.io.buffers import to_arrow, to_flags
from streamclust.io.formats.dialect import Dialect, find_dialect
from streamclust.io.formats.text import Block, TextInput, as_batch, untyped_field
from streamclust.io.inputs import Chunk, Request
from streamclust.io.spelling import BLANKS
from streamclust.io.values import CellError
from streamclust.kernels.jit import kernel
from streamclust.wording import counted, quote

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 30
_QUOTE, _LINE_FEED, _RETURN = b'"\n\r'
_TOTALS = rb"(?i:(?:grand )?totals?|sum):?"


class CsvInput(TextInput):
    format, title = "csv", "CSV"

    @functools.cached_property
    def _dialect(self) -> Dialect:
        head, is_whole = self.head(_HEAD_BYTES, _HEAD_LINES + (self.options.skip_rows or 0))
        return find_dialect(head, is_whole, self.name, self.options)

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
        return not last or not _ends_inside_quotes(bytes(last[0].data), self._dialect)

    def _stored_schema(self) -> pa.Schema:
        return pa.schema(untyped_field(name, self._dialect.decimal) for name in self._dialect.names)

    def _first_row_offset(self) -> int:
        return self._dialect.first_row_offset

    def _end_of_rows(self, data: bytes) -> int:
        """The last row that holds anything stays behind, so that the last block has it."""
        delimiter, tail = self._dialect.delimiter, data[-_HEAD_BYTES:]
        stop = len(data) - len(tail) + len(tail.rstrip(f"{delimiter} \t\r\n".encode()))
        if data.find(b'"', 0, stop) >= 0:
            return _scan_quotes(np.frombuffer(data, np.uint8, stop), ord(delimiter), False)
        line_feed = data.rfind(b"\n", 0, stop)
        return max(line_feed, data.rfind(b"\r", line_feed + 1, stop)) + 1

    def _parser(self, request: Request) -> Callable[[Block], Chunk]:
        return _Parser(self.name, self._dialect, request, self.options.filler_rows == "drop").parse


class _Parser:
    """Arrow parses a block straight into numbers. If it cannot, the block is read as text."""

    def __init__(self, name: str, dialect: Dialect, request: Request, drop_filler: bool) -> None:
        self._name, self._dialect, self._request = name, dialect, request
        self._drop_filler = drop_filler
        self._filler = f'{dialect.delimiter} \t"'.encode()
        self._filler_row = re.compile(b"[\r\n][%s]+[\r\n]" % re.escape(self._filler))
        wanted = set(request.names)
        self._names = [name for name in dialect.names if name in wanted] or dialect.names[:1]
        self._direct = set(request.numbers) - set(request.verbatim) - dialect.spelled

    def parse(self, block: Block) -> Chunk:
        data, warning = block.data, None
        if not self._names:
            return Chunk(pa.record_batch([]), block.done)
        if block.is_last and self._drop_filler:
            data, warning = self._without_totals(data)
        try:
            table = self._read(data, self._names, self._direct)
            is_clean = not self._may_hold_filler(table, data)
        except pa.ArrowInvalid:
            is_clean = False
        table, dropped = (table, 0) if is_clean else self._read_with_care(data)
        if block.is_last and _ends_inside_quotes(bytes(data), self._dialect):
            raise CellError(max(0, len(table) - 1), "a quote is never closed. Is it truncated?")
        fields = [
            untyped_field(f.name, self._dialect.decimal) if f.type == pa.string() else f
            for f in table.schema
        ]
        return Chunk(as_batch(table, fields, self._request), block.done, dropped, warning)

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
            raise CellError(
                row.number - len(ragged),
                f"{quote(row.text)} has {counted(row.actual_columns, 'field')}; expected "
                f"{row.expected_columns:,}. Correct the row, or check --delimiter.",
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


def _ends_inside_quotes(data: bytes, dialect: Dialect) -> bool:
    delimiter = ord(dialect.delimiter)
    return b'"' in data and _scan_quotes(np.frombuffer(data, np.uint8), delimiter, True) < 0


def _empty_rows(table: pa.Table) -> Flags:
    import pyarrow.compute as pc

    empty = np.ones(len(table), bool)
    for cells in table.columns:
        if empty.any():
            empty &= to_flags(pc.match_substring_regex(cells.combine_chunks(), r"^\s*$"))
    return empty


@kernel
def _scan_quotes(text: NDArray[np.uint8], delimiter: int, is_whole: bool) -> int:
    """The position after the last line end outside quotes; -1 if a whole text ends inside them.

    As in Arrow's parser, a quote opens only at the start of a field, so 5" is an inch.
    """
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
