"""CSV and TSV. Every column is text until a scan asks for it as numbers.

A number such as 1.234 reads two ways. The decimal mark is settled before any is read: by the file's
first rows, or else by the other files of its source. Later rows that disagree are an error.
"""

import contextlib
import copy
import functools
import re
from collections import deque
from collections.abc import Callable

import numpy as np
import pyarrow as pa

from streamclust.errors import InputError
from streamclust.io.conventions import Conventions, Notation
from streamclust.io.formats.decimals import (
    NAME_THE_MARK,
    ambiguous_number,
    mark_in,
    refuse_ambiguous,
)
from streamclust.io.formats.dialect import Dialect, find_dialect
from streamclust.io.formats.parsing import parse_block
from streamclust.io.formats.quotes import check_quotes, last_row
from streamclust.io.formats.text import Block, TextInput, with_numbers_read
from streamclust.io.formats.totals import ends_with_a_label, ends_with_totals
from streamclust.io.inputs import Chunk, Request
from streamclust.io.schemas import untyped_field
from streamclust.io.values import CellError
from streamclust.messages.message import Message

_HEAD_BYTES = 1 << 16
_HEAD_LINES = 30
_FILLER_BYTES = 2 << 20  # of empty rows, that may follow a row of totals
_THREE_DECIMALS = re.compile(rb"\.[0-9]{3}(?![0-9])")
_LEFT_OUT = Message("so it is not clustered. {--filler-rows:keep} reads it like the others.")


class CsvInput(TextInput):
    format, title = "csv", "CSV"
    _has_totals: bool | None = None  # until a last row is named so

    @functools.cached_property
    def _own_dialect(self) -> Dialect:
        head, is_whole = self.head(_HEAD_BYTES, _HEAD_LINES + (self.options.skip_rows or 0))
        dialect = find_dialect(head, is_whole, self.name, self.options)
        if dialect.has_quotes and b'"' in (top := head[: dialect.first_row_offset]):
            stated = top.splitlines(keepends=True)[self.options.skip_rows or 0 :]
            try:
                check_quotes(memoryview(b"".join(stated)), dialect)
            except CellError as error:
                raise error.at(f"{self.name}, at its header") from None
        return dialect

    def notation(self) -> Notation:
        """With the decimal mark that the file's first lines show, or else its first block."""
        with self.reporting(), contextlib.closing(self._blocks(peek=True)) as blocks:
            own = self._own_dialect
            mark, block = own.decimal, None if own.decimal else next(blocks, None)
            if block and own.numeric and self._may_show_a_mark(block):
                with contextlib.suppress(CellError):  # the scan reports it, with its row
                    mark = mark_in(parse_block(block, own, own.numeric)[0], own.numeric)
        return Notation(own.delimiter, mark)

    @functools.cached_property
    def _settled(self) -> tuple[Dialect, bool]:
        """The dialect with the source's decimal mark, and whether a point is assumed without."""
        own, shared = self._own_dialect, self.conventions or Conventions([self])
        is_known = self.options.decimal or (own.decimal and shared.samples_every_file)
        shown = {Notation(own.delimiter, own.decimal)} if is_known else shared.notations()
        alike = {found.decimal for found in shown if found.delimiter == own.delimiter}
        assumes_point = own.delimiter != ";" and all(found.decimal == "." for found in shown)
        if own.decimal and own.decimal not in (alike or ("." if assumes_point else ".,")):
            raise InputError(
                Message(
                    "{file} has the decimal mark {mark!r}, but other files of its source are read "
                    "with the other one. Give {--decimal} if all have it, or read them apart.",
                    file=self.name,
                    mark=own.decimal,
                )
            )
        mark = own.decimal or (alike.pop() if len(alike) == 1 else "")
        for cell in own.ambiguous:
            if mark not in cell and not assumes_point:
                raise CellError(0, ambiguous_number(cell)).at(self.name)
        return own._replace(decimal=mark), assumes_point

    def _may_show_a_mark(self, block: Block) -> bool:
        """One that is not assumed anyway. Between commas, a decimal comma needs quotes."""
        clues = {",": b'"', ";": b".,"}.get(self._own_dialect.delimiter, b",")
        return any(block.holds(bytes([clue])) for clue in clues)

    def dialect(self) -> dict[str, str]:
        with self.reporting():
            found = self._settled[0]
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
        dialect = self._own_dialect
        return not (last and dialect.has_quotes and last_row(last[0].data, dialect)[1])

    def _stored_schema(self) -> pa.Schema:
        return pa.schema(map(untyped_field, self._own_dialect.names))

    def _first_row_offset(self) -> int:
        return self._own_dialect.first_row_offset

    def _end_of_rows(self, data: bytes) -> int:
        """The last row that holds anything stays behind, so that the last block has it."""
        dialect = self._own_dialect
        filler = f"{dialect.delimiter} \t\r\n".encode()
        tail = data[-_HEAD_BYTES:]
        if not tail.rstrip(filler):
            tail = data[-_FILLER_BYTES:]
        stop = len(data) - len(tail) + len(tail.rstrip(filler))
        if dialect.has_quotes and data.find(b'"', 0, stop) >= 0:
            return last_row(memoryview(data)[:stop], dialect)[0]
        line_feed = data.rfind(b"\n", 0, stop)
        return max(line_feed, data.rfind(b"\r", line_feed + 1, stop)) + 1

    def _parser(self, request: Request) -> Callable[[Block], Chunk]:
        known, wanted = self._settled[0].names, set(request.names)
        names = [name for name in known if name in wanted] or known[:1]
        parse = functools.partial(self._parse, request, names)
        if self.options.filler_rows == "keep":
            return lambda block: parse(block)._replace(blank=None)
        return lambda block: self._with_filler_marked(parse(block), block)

    def _parse(self, request: Request, names: list[str], block: Block) -> Chunk:
        dialect, assumes_point = self._settled
        if not names:
            return Chunk(pa.record_batch([]), block.done)
        mark, numbers = dialect.decimal, {*request.numbers}
        # Until a mark is known, every column of numbers is watched for one.
        watched = () if mark or not self._may_show_a_mark(block) else dialect.numeric
        numbers = numbers.union(watched) - {*request.verbatim} - dialect.spelled
        if not (mark or assumes_point) and block.holds(b".") and _THREE_DECIMALS.search(block.data):
            numbers = set()
        table, blank = parse_block(block, dialect, [*dict.fromkeys([*names, *watched])], numbers)
        needed = request.names if request.peek else request.numbers
        if not mark and not (mark := mark_in(table, watched)):
            refuse_ambiguous(table, {*names} & {*needed}, "," if assumes_point else ".,")
        if mark == "," and not dialect.decimal and assumes_point:
            problem = "this or a later row has a decimal comma, which the first rows do not show"
            raise CellError(0, Message.join(". ", [problem, NAME_THE_MARK]))
        table = table.select(names)
        fields = [untyped_field(f.name, mark) if f.type == pa.string() else f for f in table.schema]
        chunk = with_numbers_read(table, fields, request)
        return chunk._replace(done=block.done, blank=blank if blank.any() else None)

    def _with_filler_marked(self, chunk: Chunk, block: Block) -> Chunk:
        """A row of units or of totals keeps its number, as an empty row does."""
        dialect, warnings = self._own_dialect, []
        blank = np.zeros(len(chunk.data), bool) if chunk.blank is None else chunk.blank
        if block.is_first and dialect.has_units:
            blank[0] = True
            template = "Row 0 of {file} holds units, {so}"
            warnings.append(Message(template, kind="units-row", file=self.name, so=_LEFT_OUT))
        is_labelled = block.is_last and ends_with_a_label(block, dialect.delimiter)
        if is_labelled and dialect.numeric and not blank.all():
            row = int(np.flatnonzero(~blank)[-1])
            blank[row] = is_sum = self._ends_with_totals(block, row)
            kind, template = "totals-row", "The last row of {file} holds totals, {so}"
            if not is_sum:
                kind = "row-named-total"
                template = (
                    "The last row of {file} is named like a sum, but its numbers are no sums, so "
                    "it is clustered."
                )
            warnings.append(Message(template, kind=kind, file=self.name, so=_LEFT_OUT))
        return chunk._replace(blank=blank if blank.any() else None, warnings=tuple(warnings))

    def _ends_with_totals(self, last: Block, row: int) -> bool:
        """A file of several blocks is read once more for its sums, which few files need."""
        names, whole = self._own_dialect.numeric, copy.copy(self)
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
