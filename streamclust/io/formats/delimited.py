"""CSV and TSV. Every column is text until a scan asks for it as numbers.

A number such as 1.234 reads two ways. Unless a file's first lines show its decimal mark, that is
settled when the first number needs it: by the file's first block, else by other files of its
source and of its model, else by default. Rows or files that contradict an assumed mark are an
error.
"""

import contextlib
import copy
import functools
from collections import deque
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from streamclust.errors import InputError
from streamclust.io.conventions import mark_found
from streamclust.io.formats.decimals import ambiguous_number, find_ambiguous, mark_in
from streamclust.io.formats.dialect import Dialect, find_dialect
from streamclust.io.formats.parsing import parse_block
from streamclust.io.formats.rows import UNCLOSED, check_quotes, split_rows
from streamclust.io.formats.text import Block, TextInput, with_numbers_read
from streamclust.io.formats.totals import ends_with_totals, find_label, without_notes
from streamclust.io.inputs import Chunk, Request
from streamclust.io.schemas import untyped_field
from streamclust.io.values import CellError
from streamclust.messages.message import Message

_HEAD_BYTES, _HEAD_LINES = 1 << 16, 30  # the dialect is found from at least so much
_FILLER_BYTES = 2 << 20  # of empty rows, that may follow a row of totals
_LEFT_OUT = "so it is not clustered. {--filler-rows:keep} reads it like the others."
_WARNINGS = {
    "units-row": "Row 0 of {file} holds units, " + _LEFT_OUT,
    "totals-row": "The last row of {file} holds totals, " + _LEFT_OUT,
    "row-named-total": "The last row of {file} is named like a sum, but its numbers are no sums, "
    "so it is clustered.",
}


class CsvInput(TextInput):
    format, title = "csv", "CSV"
    _has_totals: bool | None = None  # until a last row is named so

    @functools.cached_property
    def _dialect(self) -> Dialect:
        """As the first lines show it, until `_settled` replaces it."""
        head, is_whole = self.head(_HEAD_BYTES, _HEAD_LINES + (self.options.skip_rows or 0))
        try:
            dialect = find_dialect(head, is_whole, self.name, self.options)
            lines = head[: dialect.first_row_offset].splitlines(keepends=True)
            if b'"' in (top := b"".join(lines[self.options.skip_rows or 0 :])):
                check_quotes(top, split_rows(top, dialect), dialect)
        except CellError as error:
            raise error.at(self.name) from None
        return dialect

    @functools.cached_property
    def _shown_mark(self) -> str:
        """That of the file's first lines, or else of its first block."""
        # A scan reports any error, with its row, when the file's turn has come.
        with contextlib.suppress(InputError, CellError), self.reporting():
            if (own := self._dialect).decimal or not own.numeric:
                return own.decimal
            with contextlib.closing(self._blocks(peek=True)) as blocks:
                if (block := next(blocks, None)) and self._may_show_a_mark(block):
                    return mark_in(parse_block(block, own, own.numeric)[0], own.numeric)
        return ""

    @functools.cached_property
    def _settled(self) -> Dialect:
        if self._shown_mark:
            return self._dialect._replace(decimal=self._shown_mark, unclear="")
        own = self._dialect._replace(is_assumed=True)
        others = [item for item in self.conventions.sample if item._shown_mark]
        marks = {item._shown_mark for item in others if item._dialect.delimiter == own.delimiter}
        marks |= self.conventions.followed_marks(own.delimiter)
        if len(marks) == 1:
            return own._replace(decimal=marks.pop(), unclear="")
        return own if marks or own.delimiter == ";" else own._replace(decimal=".", unclear=",")

    def _may_show_a_mark(self, block: Block) -> bool:
        """One that is not the default anyway. Between commas, a decimal comma needs quotes."""
        signs = {",": b'"', ";": b".,"}.get(self._dialect.delimiter, b",")
        return any(map(block.holds, signs))

    def dialect(self) -> dict[str, str]:
        with self.reporting():
            found = self._settled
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
        return not (last and UNCLOSED in split_rows(last[0].data, self._dialect)["quotes"])

    def _stored_schema(self) -> pa.Schema:
        return pa.schema(map(untyped_field, self._dialect.names))

    def _first_row_offset(self) -> int:
        return self._dialect.first_row_offset

    def _end_of_rows(self, data: bytes) -> int:
        """The last row above any notes stays behind, so that the last block has it."""
        filler = f"{self._dialect.delimiter} \t\r\n".encode()
        tail = data[-_HEAD_BYTES:] if data[-_HEAD_BYTES:].rstrip(filler) else data[-_FILLER_BYTES:]
        stop = len(data) - len(tail) + len(without_notes(tail, self._dialect.delimiter)[0])
        if data.find(b'"', 0, stop) >= 0:
            return int(split_rows(memoryview(data)[:stop], self._dialect)["start"][-1])
        line_feed = data.rfind(b"\n", 0, stop)
        return max(line_feed, data.rfind(b"\r", line_feed + 1, stop)) + 1

    def _parser(self, request: Request) -> Callable[[Block], Chunk]:
        dialect, wanted = self._dialect, set(request.names)
        # Later, a pipe's first block is gone, and any other would be parsed twice.
        if not self.rescannable or wanted & dialect.ambiguous.keys():
            self._dialect = self._settled
        names = [name for name in dialect.names if name in wanted] or dialect.names[:1]
        return lambda block: self._with_filler_marked(self._parse(request, names, block), block)

    def _parse(self, request: Request, names: list[str], block: Block) -> Chunk:
        dialect, shown = self._dialect, ""
        if not names:
            return Chunk(pa.record_batch([]), block.done)
        # Until a mark is known, every column of numbers is watched for one.
        watched = dialect.numeric if dialect.unclear and self._may_show_a_mark(block) else ()
        numbers = {*request.numbers, *watched} - {*request.verbatim} - dialect.spelled
        table, blank = parse_block(block, dialect, [*dict.fromkeys([*names, *watched])], numbers)
        if dialect.unclear:
            needed = set(request.names if request.peek else request.numbers)
            shown = mark_in(table, watched if dialect.decimal else dialect.numeric)
            if shown or find_ambiguous(table, needed, dialect.unclear):
                dialect = self._dialect = self._settled
                if not shown and (error := find_ambiguous(table, needed, dialect.unclear)):
                    raise error
        if dialect.decimal == "," or dialect.delimiter == ";":
            for cell in (c for c in dialect.ambiguous.values() if dialect.decimal not in c):
                raise ambiguous_number(0, cell).at(self.name)
        marks = ((dialect.decimal, dialect.is_assumed), (shown, False))
        found = tuple(mark_found(m, dialect.delimiter, self.name, how) for m, how in marks if m)
        chunk = with_numbers_read(table.select(names), request, dialect.decimal or shown)
        return chunk._replace(done=block.done, blank=blank, findings=found)

    def _with_filler_marked(self, chunk: Chunk, block: Block) -> Chunk:
        """A row of units or of totals keeps its number, as an empty row does."""
        dialect, kinds = self._dialect, []
        if (blank := chunk.blank) is None or self.options.filler_rows == "keep":
            return chunk._replace(blank=None)
        if block.is_first and dialect.has_units:
            blank[0] = True
            kinds.append("units-row")
        from_end = find_label(block, dialect.delimiter) if block.is_last else 0
        if from_end and dialect.numeric and from_end <= (~blank).sum():
            row = int(np.flatnonzero(~blank)[-from_end])
            blank[row:] |= self._ends_with_totals(block, row)
            kinds.append("totals-row" if blank[row] else "row-named-total")
        warnings = (Message(_WARNINGS[kind], kind=kind, file=self.name) for kind in kinds)
        findings = (*chunk.findings, *warnings)
        return chunk._replace(blank=blank if blank.any() else None, findings=findings)

    def _ends_with_totals(self, last: Block, row: int) -> bool:
        """A file of several blocks is read once more for its sums, which few files need."""
        names, whole = self._dialect.numeric, copy.copy(self)
        whole._span = None
        if self._has_totals is None and (last.is_first or self.rescannable):
            blocks = [last] if last.is_first else whole._blocks(peek=False)
            parse = functools.partial(self._parse, Request(names), list(names))
            self._has_totals = ends_with_totals(map(parse, blocks), names)
        if self._has_totals is None:
            why = "its numbers are not all sums" if self.rescannable else "a pipe is read once"
            template = (
                "cannot tell whether it holds totals, since {why}. Remove it, or cluster it with "
                "{--filler-rows:keep}."
            )
            raise CellError(row, Message(template, why=why))
        return self._has_totals
