"""CSV and TSV. Every column is text until a scan asks for it as numbers."""

import functools
from collections import deque
from collections.abc import Callable

import pyarrow as pa

from streamclust.errors import InputError
from streamclust.io.formats.dialect import Dialect, find_dialect
from streamclust.io.formats.parsing import BlockParser
from streamclust.io.formats.quotes import check_quotes, end_of_quoted_rows, ends_inside_quotes
from streamclust.io.formats.text import Block, TextInput
from streamclust.io.inputs import Chunk, Request
from streamclust.io.schemas import untyped_field
from streamclust.io.values import CellError

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 30
_FILLER_BYTES = 2 << 20  # of empty rows, that may follow a row of totals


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
        filler = f"{self._dialect.delimiter} \t\r\n".encode()
        tail = data[-_HEAD_BYTES:]
        if not tail.rstrip(filler):
            tail = data[-_FILLER_BYTES:]
        stop = len(data) - len(tail) + len(tail.rstrip(filler))
        if self._dialect.has_quotes and data.find(b'"', 0, stop) >= 0:
            return end_of_quoted_rows(data, stop, self._dialect)
        line_feed = data.rfind(b"\n", 0, stop)
        return max(line_feed, data.rfind(b"\r", line_feed + 1, stop)) + 1

    def _parser(self, request: Request) -> Callable[[Block], Chunk]:
        return BlockParser(self.name, self._dialect, request, self.options).parse
