"""One block of CSV text as a chunk, without its empty rows and its row of totals."""

import re
from collections.abc import Callable, Set
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from streamclust.arrays import Flags
from streamclust.io.buffers import to_arrow, to_flags
from streamclust.io.formats.dialect import Dialect
from streamclust.io.formats.quotes import check_quotes, without_padding
from streamclust.io.formats.text import Block, with_numbers_read
from streamclust.io.inputs import Caveat, Chunk, Request
from streamclust.io.schemas import untyped_field
from streamclust.io.spelling import BLANKS, DoubtfulMarkError, find_mark
from streamclust.io.values import CellError
from streamclust.options.table import FormatOptions
from streamclust.wording import counted, quote

_MARKED_CELLS = 200  # of a column, in which a late decimal mark is looked for
_THREE_DECIMALS = re.compile(rb"\.[0-9]{3}(?![0-9])")
_TOTALS = rb"(?i:(?:grand )?totals?|sum):?"


class BlockParser:
    """Arrow parses a block straight into numbers. If it cannot, the block is read as text."""

    def __init__(
        self, name: str, dialect: Dialect, request: Request, options: FormatOptions
    ) -> None:
        self._name = name
        self._dialect = dialect
        self._request = request
        self._options = options
        self._drop_filler = options.filler_rows == "drop"
        self._filler = f'{dialect.delimiter} \t"'.encode()
        self._filler_row = re.compile(b"[\r\n][%s]+[\r\n]" % re.escape(self._filler))
        wanted = set(request.names)
        self._names = [name for name in dialect.names if name in wanted] or dialect.names[:1]
        self._plain_numbers = set(request.numbers) - set(request.verbatim) - dialect.spelled

    def parse(self, block: Block) -> Chunk:
        if not self._names:
            return Chunk(pa.record_batch([]), block.done)
        data = (
            without_padding(block.data, self._dialect) if self._dialect.is_aligned else block.data
        )
        totals: tuple[Caveat, ...] = ()
        if block.is_last and self._drop_filler:
            data, totals = self._without_totals(data)
        table = self._read_quickly(data)
        if self._has_quotes(data) and (block.is_last or table is None or _lines(data) > len(table)):
            check_quotes(data, self._dialect)
        empty_rows = 0
        if table is None:
            table, empty_rows = self._read_with_care(data)
        fields = [
            untyped_field(f.name, self._mark(table, f.name)) if f.type == pa.string() else f
            for f in table.schema
        ]
        batch, caveats = with_numbers_read(table, fields, self._request, self._options)
        return Chunk(batch, block.done, empty_rows, totals + caveats)

    def _read_quickly(self, data: memoryview) -> pa.Table | None:
        """The wanted columns, or None if the block needs care."""
        numbers = set() if self._is_doubtful(data) else self._plain_numbers
        try:
            table = self._read(data, self._names, numbers)
        except pa.ArrowInvalid:
            return None
        return None if self._may_hold_filler(table, data) else table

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
        numbers: Set[str] = frozenset(),
        on_ragged_row: Callable[[Any], str] | None = None,
    ) -> pa.Table:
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
        if len(self._dialect.names) == 1:
            return True
        return self._filler_row.search(b"".join([b"\n", data, b"\n"])) is not None

    def _read_with_care(self, data: memoryview) -> tuple[pa.Table, int]:
        """The wanted columns as text, and how many rows were dropped for holding nothing."""
        try:
            table = self._read(data, self._dialect.names)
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
            self._read(readable, self._names[:1], on_ragged_row=on_ragged_row)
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
        return self._read(data, self._dialect.names, on_ragged_row=lambda _: "skip")

    def _without_totals(self, data: memoryview) -> tuple[memoryview, tuple[Caveat, ...]]:
        """A last row that opens with "Total" would otherwise become a cluster of its own."""
        text = bytes(data).rstrip(self._filler + b"\r\n")
        start = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        delimiter = re.escape(self._dialect.delimiter.encode())
        opening = b'[%s]*%s[ "]*%s' % (re.escape(self._filler), _TOTALS, delimiter)
        if not re.match(opening, text[start:]):
            return data, ()
        if re.search(b"[\r\n]" + opening, b"\n" + text[:start]):  # so it is a value like others
            return data, ()
        row = quote(text[start:].decode(errors="replace"))
        message = (
            f"Ignored the last row of {self._name}, which holds totals: {row}. "
            "--filler-rows keep reads it."
        )
        return data[:start], (Caveat("totals", message),)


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
