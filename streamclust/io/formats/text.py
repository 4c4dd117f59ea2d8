"""What CSV and JSON Lines share: UTF-8 text, cut between rows into blocks parsed side by side.

Arrow's streaming readers parse on one core and fix each column's type by the first block. Blocks
of our own use every core, and an odd one can be parsed again with more care.
"""

import abc
import codecs
import contextlib
import copy
import io
import itertools
import json
from collections.abc import Callable, Generator, Iterator
from typing import NamedTuple, Self, cast

import pyarrow as pa

from streamclust.errors import InputError
from streamclust.io.background import ordered_map
from streamclust.io.buffers import to_arrow
from streamclust.io.faults import wrong_encoding
from streamclust.io.files import File, FileInput
from streamclust.io.inputs import Chunk, Replay, Request
from streamclust.io.schemas import untyped_field
from streamclust.io.spelling import read_spelled
from streamclust.io.values import CellError
from streamclust.messages.message import Message
from streamclust.options.table import FormatOptions

BLOCK_BYTES = 2 << 20  # so long that the Python around its parsing takes little of the time
MAX_LINE_BYTES = 16 << 20  # or a quote that is never closed would gather the whole file
_MOST_BLOCKS_AHEAD = 16  # bounds the memory on a machine of many cores
_PARSING_BYTES = 8 * BLOCK_BYTES  # the text, Arrow's copy, its offsets, and the columns
_TOO_LONG = (
    "{file} has a row longer than the limit of {limit} MB. Look for a quote that is never closed "
    "({--quote:none}), or name the right format with {--format}."
)
_NOT_TEXT = {
    b"PK\x03\x04": "a zip archive or a workbook. Unpack it, or save the sheet as CSV",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the sheet as CSV",
    b"\x1f\x8b": "compressed. Give it the extension .gz, or pipe it through zcat",
    b"BZh91AY&SY": "compressed. Give it the extension .bz2, or pipe it through bzcat",
    b"\x28\xb5\x2f\xfd": "compressed. Give it the extension .zst, or pipe it through zstdcat",
    b"\x04\x22\x4d\x18": "compressed. Give it the extension .lz4, or pipe it through lz4cat",
    b"\xfd7zXZ": "compressed. Give it the extension .xz, or pipe it through xzcat",
    b"PAR1\x15": "Parquet. Give {--format:parquet}",
    b"ARROW1\0": "Arrow IPC. Give {--format:arrow}",
    b"\x93NUMPY": "a NumPy array. Give {--format:npy}",
}


class Text(NamedTuple):
    """UTF-8, cut anywhere."""

    data: bytes
    done: float | None
    is_last: bool


class Block(NamedTuple):
    """Whole rows."""

    data: memoryview
    done: float | None
    is_first: bool  # in the file
    is_last: bool

    def holds(self, letter: int) -> bool:
        """A view has no quick search, but it is the start of the bytes that it is of."""
        return cast(bytes, self.data.obj).find(letter, 0, len(self.data)) >= 0


class TextInput(FileInput):
    _span: range | None = None  # of a part: it holds the lines that start among these bytes

    def __init__(self, file: File, options: FormatOptions) -> None:
        super().__init__(file, options)
        self._piped = Replay(self._decoded(BLOCK_BYTES), self.name) if file.is_pipe else None
        self.bad_numbers = options.bad_numbers

    def buffer_bytes(self, request: Request) -> int:
        return (_blocks_ahead(request) + 1) * _PARSING_BYTES

    def split(self, count: int) -> list[Self]:
        """Ranges of bytes, if the text is stored as plain UTF-8 with line feeds."""
        with self.reporting():
            start = self.file.first_bytes(BLOCK_BYTES)
            is_plain = not self.file.codec and "utf-8" in self._encoding(start) and b"\n" in start
            if not is_plain or not self.size or self._first_row_offset() >= self.size // count:
                return [self]
        self.schema()  # so that each part takes along what the start of the file tells
        parts = []
        for index in range(count):
            first, stop = self.size * index // count, self.size * (index + 1) // count
            part = copy.copy(self)
            part._span = range(first, stop)
            part.size = stop - first
            part.name = f"{self.name} from byte {first:,}" if first else self.name
            parts.append(part)
        return parts

    @property
    def _ends_the_file(self) -> bool:
        return self._span is None or self._span.stop == self.file.size

    def head(self, least_bytes: int, least_lines: int) -> tuple[bytes, bool]:
        """The start of the text, and whether that is all of it."""
        head, lines = bytearray(), 0
        with contextlib.closing(self._texts(least_bytes, peek=True)) as texts:
            for text in texts:
                head += text.data
                lines += max(text.data.count(b"\n"), text.data.count(b"\r"))
                if text.is_last or lines >= least_lines or len(head) > MAX_LINE_BYTES:
                    return bytes(head), text.is_last
        return bytes(head), True

    def _stored_chunks(self, request: Request) -> Generator[Chunk]:
        rows_done = 0
        ahead = 0 if self.size and self.size < BLOCK_BYTES else _blocks_ahead(request)
        blocks = self._blocks(request.peek)
        chunks = ordered_map(self._parser(request), blocks, request.threads, ahead)
        with contextlib.closing(blocks), contextlib.closing(chunks):
            try:
                for chunk in chunks:
                    yield chunk
                    rows_done += len(chunk.data)
            except CellError as error:
                raise error.at(f"{self.name}, row {rows_done + error.row:,}") from None

    def _blocks(self, peek: bool) -> Generator[Block]:
        is_first = self._span is None or self._span.start == 0
        to_skip = self._first_row_offset() if is_first else 0
        data = b""
        with contextlib.closing(self._texts(BLOCK_BYTES, peek)) as texts:
            for text in texts:
                data += text.data[to_skip:]
                to_skip = max(0, to_skip - len(text.data))
                end = len(data) if text.is_last else self._end_of_rows(data)
                if len(data) - end > MAX_LINE_BYTES:
                    raise InputError(Message(_TOO_LONG, file=self.name, limit=MAX_LINE_BYTES >> 20))
                if end:
                    rows, data = memoryview(data)[:end], data[end:]
                    yield Block(rows, text.done, is_first, text.is_last and self._ends_the_file)
                    is_first = False

    def _texts(self, step: int, peek: bool) -> Generator[Text]:
        yield from self._decoded(step) if self._piped is None else self._piped.read(peek)

    def _encoding(self, start: bytes) -> str:
        return self.options.encoding or json.detect_encoding(start)  # by byte-order mark

    def _decoded(self, step: int) -> Iterator[Text]:
        with self.file.open_stream() as (stream, stored):
            if (span := self._span) is not None:
                first, stop = _line_start(stored, span.start), _line_start(stored, span.stop)
                stream = stored.get_stream(first, stop - first)
            data = stream.read(step)
            for what in (what for start, what in _NOT_TEXT.items() if data.startswith(start)):
                raise InputError(Message("{file} is {what}.", file=self.name, what=Message(what)))
            encoding = self._encoding(data)
            decoder = None if "utf-8" in encoding else codecs.getincrementaldecoder(encoding)()
            data = data.removeprefix(codecs.BOM_UTF8)
            for n_read in itertools.count(step, step):
                done = min(1.0, n_read / len(span)) if span else self.file.share_read(stored)
                following = stream.read(step)
                try:
                    text = decoder.decode(data, not following).encode() if decoder else data
                except UnicodeError:
                    raise wrong_encoding(self.name, encoding) from None
                yield Text(text, done, is_last=not following)
                if not (data := following):
                    return

    def _first_row_offset(self) -> int:
        return 0

    @abc.abstractmethod
    def _end_of_rows(self, data: bytes) -> int:
        """Where a block may end, in text that starts with a row. 0 if nowhere."""

    @abc.abstractmethod
    def _parser(self, request: Request) -> Callable[[Block], Chunk]:
        """A function for any thread to call."""


def with_numbers_read(table: pa.Table, request: Request, mark: str = "") -> Chunk:
    """Parse the text that is wanted as numbers here, on a worker, unless it needs a message."""
    as_numbers = set(request.numbers) - set(request.verbatim)
    columns, fields, currencies = [], [], []
    for name, chunks in zip(table.column_names, table.columns, strict=True):
        column = chunks.chunk(0) if chunks.num_chunks == 1 else chunks.combine_chunks()
        if column.type == pa.string() and name in as_numbers and column.null_count < len(column):
            numbers, words, garbled, symbols = read_spelled(column, mark)
            # A currency may be that of rows which a condition leaves out.
            if not (words.any() or garbled.any() or (symbols and request.where)):
                column = to_arrow(numbers)
                currencies += [(name, symbol) for symbol in symbols]
        columns.append(column)
        is_text = column.type == pa.string()
        fields.append(untyped_field(name, mark) if is_text else pa.field(name, column.type))
    batch = pa.RecordBatch.from_arrays(columns, schema=pa.schema(fields))
    return Chunk(batch, currencies=tuple(currencies))


def _line_start(stored: pa.NativeFile, offset: int) -> int:
    """Where the first line at or after `offset` starts, or else the end of the file."""
    rest = io.BufferedReader(stored.get_stream(max(0, offset - 1), stored.size()))
    return offset and offset - 1 + len(rest.readline())


def _blocks_ahead(request: Request) -> int:
    return 0 if request.threads == 1 else min(request.threads + 1, _MOST_BLOCKS_AHEAD)
