"""Arrow IPC, as a file (Feather) or a stream."""

import contextlib
import functools
import mmap
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import ipc

from streamclust.io.files import File, FileInput
from streamclust.io.formats.footer import file_headers, unpacking_bytes
from streamclust.io.formats.messages import Messages
from streamclust.io.inputs import CHUNK_BYTES, Chunk, Replay, Request
from streamclust.io.schemas import distinct_names, table_schema
from streamclust.io.sizes import rows_to_fill, running_bytes
from streamclust.io.values import TEXT, kind_of
from streamclust.machine.allocator import release_unused
from streamclust.machine.limits import MemoryLimits
from streamclust.options.table import FormatOptions

_LARGE_BATCH_BYTES = 8 * CHUNK_BYTES  # a smaller batch fits in the slack of any plan


class _Stored(NamedTuple):
    """A record batch of any length."""

    batch: pa.RecordBatch
    span: tuple[float, float] | None = None  # the share of the file read before it and with it
    is_large: bool = False  # so that two must not be held at once


class _Unpacking(NamedTuple):
    """How the batches of a file are best read."""

    held_bytes: int = 0  # for the largest, with the dictionaries
    takes_all_fields: bool = False  # asked for some, pyarrow copies them, which may take more


class IpcInput(FileInput):
    format, title = "arrow", "Arrow IPC"

    def __init__(self, file: File, options: FormatOptions) -> None:
        super().__init__(file, options)
        self._piped = Replay(self._piped_batches(), self.name) if file.is_pipe else None
        self._stream_schema: pa.Schema | None = None
        self._limits = MemoryLimits.of(options)
        self._replayed_bytes = 0  # the batches of a pipe that are kept for its scan
        self._largest_seen = 0
        self._unpackings: dict[tuple[int, ...], _Unpacking] = {}

    def buffer_bytes(self, request: Request) -> int:
        with self.reporting():
            held = self._largest_batch_bytes(request) if self.size else 0
        if held > _LARGE_BATCH_BYTES:
            return held
        measured = super().buffer_bytes(request)
        if (seen := max(self._largest_seen, self._replayed_bytes)) > _LARGE_BATCH_BYTES:
            return seen
        return measured

    def _largest_batch_bytes(self, request: Request) -> int:
        """0 for a stream that would have to be read to tell."""
        if self._has_footer:
            return self._unpacking(self._fields(request)).held_bytes
        if not self._is_mapped:
            return 0
        largest = 0
        with self._open() as (stored, release_pages):
            for size in Messages(stored, self._require).sizes():
                largest = max(largest, size)
                release_pages()
        return largest

    def _count_rows(self) -> int | None:
        if not self._has_footer:
            return None
        with self.file.open_seekable() as stored:
            n_rows = sum(head.n_rows for head in file_headers(stored) if not head.is_dictionary)
            ipc.open_file(stored)  # which checks the footer
        return n_rows

    def _stored_schema(self) -> pa.Schema:
        if self._piped is not None:
            if self._stream_schema is None:
                next(self._piped.read(peek=True), None)
            return table_schema(self._stream_schema)
        with self._open() as (stored, _):
            if self._has_footer:
                next(file_headers(stored), None)  # which names the causes that pyarrow does not
            reader = ipc.open_file(stored) if self._has_footer else ipc.open_stream(stored)
            return table_schema(reader.schema)

    def _stored_chunks(self, request: Request) -> Generator[Chunk]:
        if self._piped is not None:
            yield from _chunks(self._piped.read(request.peek), request)
            return
        read = self._file_batches if self._has_footer else self._stream_batches
        with self._open() as (stored, release_pages):
            for chunk in _chunks(read(stored, self._fields(request)), request):
                yield chunk
                release_pages()

    def _fields(self, request: Request) -> dict[int, str]:
        """The wanted columns' names, by index. Some column is needed to count the rows."""
        names, wanted = self._stored_schema().names, set(request.names)
        found = {index: name for index, name in enumerate(names) if name in wanted}
        return found or dict(enumerate(names[:1]))

    def _file_batches(self, stored: Any, fields: dict[int, str]) -> Iterator[_Stored]:
        held, takes_all_fields = self._unpacking(fields)
        self._require(held)
        reader = ipc.open_file(stored, options=_including([] if takes_all_fields else [*fields]))
        count, is_large = reader.num_record_batches, held > _LARGE_BATCH_BYTES

        def read(index: int) -> pa.RecordBatch:
            batch = reader.get_batch(index)
            batch = batch.select([*fields]) if takes_all_fields else batch
            return batch.rename_columns([*fields.values()])

        for index in range(count):
            if is_large:
                release_unused()  # or the one before is hoarded
            yield _Stored(read(index), (index / count, (index + 1) / count), is_large)

    def _stream_batches(self, stream: Any, fields: dict[int, str]) -> Iterator[_Stored]:
        before = 0.0
        for stored in self._batches_of_streams(stream, [*fields]):
            after = None if self.file.codec else self.file.share_read(stream)
            span = None if after is None else (before, after)
            yield _Stored(stored.batch.rename_columns([*fields.values()]), span, stored.is_large)
            before = after or 0.0
            del stored

    def _piped_batches(self) -> Iterator[_Stored]:
        if self._starts_like_a_file():
            raise self.file.cannot_seek()
        with self.file.open_stream() as (stream, _):
            for stored in self._batches_of_streams(stream, []):
                assert self._piped is not None
                kept = self._replayed_bytes + stored.batch.get_total_buffer_size()
                self._replayed_bytes = 0 if self._piped.consumed else kept
                names = distinct_names(stored.batch.schema.names)
                yield stored._replace(batch=stored.batch.rename_columns(names))
                del stored

    def _batches_of_streams(self, stream: Any, indices: list[int]) -> Iterator[_Stored]:
        """Streams that follow one another, as `cat` leaves them, are one table."""
        messages = Messages(stream, self._require)
        source, first = pa.PythonFile(messages, "r"), None
        while first is None or messages.has_another_stream():
            reader = ipc.open_stream(source, options=_including(indices))
            first = self._stream_schema = reader.schema if first is None else first
            if not reader.schema.equals(first):
                raise ValueError("it holds several streams, whose columns differ; give them apart")
            for batch in reader:
                is_large = messages.held_bytes > _LARGE_BATCH_BYTES
                yield _Stored(batch, is_large=is_large)
                del batch
                if is_large:
                    release_unused()

    def _require(self, held: int) -> None:
        self._largest_seen = max(self._largest_seen, held)
        if (held := held + self._replayed_bytes) > _LARGE_BATCH_BYTES:
            self._limits.require_to_read(
                held,
                f"Reading {self.name} takes {held / 1e6:.0f}MB at once; as a file of shorter "
                "batches, or an uncompressed one, it would take less.",
            )

    def _unpacking(self, fields: dict[int, str]) -> _Unpacking:
        if (key := tuple(fields)) not in self._unpackings:
            with self.file.open_seekable() as stored:
                self._unpackings[key] = self._best_unpacking(stored, [*fields])
        return self._unpackings[key]

    def _best_unpacking(self, stored: Any, fields: list[int]) -> _Unpacking:
        headers = list(file_headers(stored))
        if self._is_mapped and not any(header.is_compressed for header in headers):
            return _Unpacking(takes_all_fields=True)  # the batches are views of the file
        schema = ipc.open_file(stored).schema
        dictionaries = [header for header in headers if header.is_dictionary]
        batches = headers[len(dictionaries) :]
        if self.file.is_remote and batches:  # where each look at a buffer has a delay
            batches = [max(batches), max(batches, key=lambda header: header.n_rows)]

        def held(indices: list[int]) -> int:
            size = functools.partial(unpacking_bytes, stored, schema=schema, fields=indices)
            return sum(map(size, dictionaries)) + max(map(size, batches), default=0)

        if (some := held(fields)) <= _LARGE_BATCH_BYTES:
            return _Unpacking(some)
        whole = held(list(range(len(schema))))
        return _Unpacking(min(some, whole), takes_all_fields=whole <= some)

    def _starts_like_a_file(self) -> bool:
        return self.file.first_bytes(6) == b"ARROW1"

    @functools.cached_property
    def _has_footer(self) -> bool:
        return not self.file.is_pipe and self._starts_like_a_file()

    @property
    def _is_mapped(self) -> bool:
        file = self.file
        return not (file.is_pipe or file.is_remote or file.codec) and hasattr(mmap, "MADV_DONTNEED")

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[Any, Callable[[], None]]]:
        """The bytes, and a way to give back the mapped pages, which count as our memory."""
        if self._is_mapped:
            with Path(self.file.path).open("rb") as handle:
                mapped = mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ)
            yield pa.BufferReader(pa.py_buffer(mapped)), lambda: mapped.madvise(mmap.MADV_DONTNEED)
        elif self._has_footer:
            with self.file.open_seekable() as stored:
                yield stored, lambda: None
        else:
            with self.file.open_stream() as (stream, _):
                yield stream, lambda: None


def _including(indices: list[int]) -> ipc.IpcReadOptions:
    """An empty list stands for all fields."""
    return ipc.IpcReadOptions(included_fields=indices, use_threads=False)


def _chunks(batches: Iterator[_Stored], request: Request) -> Iterator[Chunk]:
    for stored in batches:
        yield from _cut(stored, request)
        del stored  # so that it is freed before the next is unpacked


def _cut(stored: _Stored, request: Request) -> Iterator[Chunk]:
    """Fewer rows than were asked for where text is long, since checking it reads it."""
    batch, span, is_large = stored
    batch.validate()  # that the buffers are as long as the lengths say
    kept, wanted = set(request.verbatim), set(request.names)
    uneven = [
        field.name
        for field in batch.schema
        if field.name in wanted and (field.name in kept or kind_of(field.type) == TEXT)
    ]
    done = 0
    for first in range(0, len(batch), request.rows):
        rows = batch[first : first + request.rows]
        running, stop = running_bytes(rows.select(uneven)) if uneven else None, first + len(rows)
        while done < stop:
            start = done - first
            count = len(rows) if running is None else rows_to_fill(running, start, CHUNK_BYTES)
            part = rows[start : start + count]
            part.validate(full=True)  # the format has no checks, and kernels trust it
            done += count
            share = span and span[1] - (span[1] - span[0]) * (1 - done / len(batch))
            # A view would keep a large batch alive while the next is unpacked.
            yield Chunk(pa.concat_batches([part]) if is_large else part, share)
