"""Arrow IPC, as a file (Feather) or a stream."""

import contextlib
import functools
import math
import mmap
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import ipc

from streamclust.errors import OptionError
from streamclust.io.files import File, FileInput
from streamclust.io.formats.footer import batch_headers, unpacking_bytes
from streamclust.io.inputs import CHUNK_BYTES, Chunk, Replay, Request, bytes_per_row, in_chunks
from streamclust.io.schemas import distinct_names, table_schema
from streamclust.options.engine import ProcessCap, RunOptions
from streamclust.options.table import FormatOptions

_LARGE_BATCH_BYTES = 8 * CHUNK_BYTES
# What the rest of a process takes: at the least, and as much as any usual job needs.
_LEAST_OTHER_BYTES, _AMPLE_OTHER_BYTES = 300 * 10**6, 800 * 10**6


class _Stored(NamedTuple):
    """A record batch of any length."""

    batch: pa.RecordBatch
    span: tuple[float, float] | None = None  # the share of the file read before it and with it
    is_large: bool = False  # so that two must not be held at once


class _Unpacking(NamedTuple):
    """How the batches of a file are best read."""

    held_bytes: int = 0  # for the longest, if they are compressed
    takes_all_fields: bool = False  # asked for some, pyarrow copies them, which may take more


class IpcInput(FileInput):
    format, title = "arrow", "Arrow IPC"

    def __init__(self, file: File, options: FormatOptions) -> None:
        super().__init__(file, options)
        self._piped = Replay(self._piped_batches(), self.name) if file.is_pipe else None
        self._piped_schema: pa.Schema | None = None
        memory = options.memory if isinstance(options, RunOptions) else None
        self._cap = memory if isinstance(memory, ProcessCap) else math.inf

    def buffer_bytes(self, request: Request) -> int:
        with self.reporting():
            if self.size and self._has_footer:
                with self._open() as (stored, _):
                    held = self._unpacking(stored, self._fields(request)).held_bytes
                if held > _LARGE_BATCH_BYTES:
                    return held
        return super().buffer_bytes(request)

    def _count_rows(self) -> int | None:
        if not self._has_footer:
            return None
        with self._open() as (stored, _):
            ipc.open_file(stored)  # which checks the footer
            return sum(header.n_rows for header in batch_headers(stored))

    def _stored_schema(self) -> pa.Schema:
        if self._piped is not None:
            if self._piped_schema is None:
                next(self._piped.read(peek=True), None)
            return table_schema(self._piped_schema)
        with self._open() as (stored, _):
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
        """The wanted columns' names, by place. Some column is needed to count the rows."""
        names, wanted = self._stored_schema().names, set(request.names)
        found = {place: name for place, name in enumerate(names) if name in wanted}
        return found or dict(enumerate(names[:1]))

    def _file_batches(self, stored: Any, fields: dict[int, str]) -> Iterator[_Stored]:
        held, takes_all_fields = self._unpacking(stored, fields)
        if held > max(_LARGE_BATCH_BYTES, self._cap - _LEAST_OTHER_BYTES):
            raise OptionError(
                f"--memory is too little for {self.name}: a compressed batch of it takes "
                f"{held / 1e6:.0f}MB to unpack. Write it in shorter batches or uncompressed, or "
                f"give --memory {math.ceil((held + _AMPLE_OTHER_BYTES) / 1e6)}MB."
            )
        reader = ipc.open_file(stored, options=_including([] if takes_all_fields else [*fields]))
        count, is_large = reader.num_record_batches, held > _LARGE_BATCH_BYTES

        def read(index: int) -> pa.RecordBatch:
            batch = reader.get_batch(index)
            batch = batch.select([*fields]) if takes_all_fields else batch
            return batch.rename_columns([*fields.values()])

        for index in range(count):
            if is_large:
                pa.default_memory_pool().release_unused()  # or it hoards the one before
            yield _Stored(read(index), (index / count, (index + 1) / count), is_large)

    def _stream_batches(self, stream: Any, fields: dict[int, str]) -> Iterator[_Stored]:
        before = 0.0
        for batch in ipc.open_stream(stream, options=_including([*fields])):
            after = None if self.file.codec else self.file.share_read(stream)
            span = None if after is None else (before, after)
            yield _Stored(batch.rename_columns([*fields.values()]), span)
            before = after or 0.0

    def _piped_batches(self) -> Iterator[_Stored]:
        if self._starts_like_a_file():
            raise self.file.cannot_seek()
        with self.file.open_stream() as (stream, _):
            reader = ipc.open_stream(stream)
            self._piped_schema = reader.schema
            for batch in reader:
                yield _Stored(batch.rename_columns(distinct_names(batch.schema.names)))

    def _unpacking(self, stored: Any, fields: dict[int, str]) -> _Unpacking:
        schema, headers = ipc.open_file(stored).schema, batch_headers(stored)
        if (first := next(headers, None)) is None or not first.is_compressed:
            is_mapped = isinstance(stored, pa.BufferReader)  # then batches are views of the file
            return _Unpacking(takes_all_fields=is_mapped)
        longest = max([first, *headers], key=lambda header: (header.n_rows, header.body_bytes))
        some = unpacking_bytes(stored, longest, schema, [*fields])
        if some <= _LARGE_BATCH_BYTES:
            return _Unpacking(some)
        whole = unpacking_bytes(stored, longest, schema, list(range(len(schema))))
        return _Unpacking(min(some, whole), takes_all_fields=whole <= some)

    def _starts_like_a_file(self) -> bool:
        return self.file.first_bytes(6) == b"ARROW1"

    @functools.cached_property
    def _has_footer(self) -> bool:
        return not self.file.is_pipe and self._starts_like_a_file()

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[Any, Callable[[], None]]]:
        """The bytes, and a way to give back the mapped pages, which count as our memory."""
        if not self.file.is_remote and not self.file.codec and hasattr(mmap, "MADV_DONTNEED"):
            with Path(self.file.path).open("rb") as handle:
                mapped = mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ)
            yield pa.BufferReader(pa.py_buffer(mapped)), lambda: mapped.madvise(mmap.MADV_DONTNEED)
        elif self._has_footer:
            with self.file.open_seekable() as stored:
                yield stored, lambda: None
        else:
            with self.file.open_stream() as (stream, _):
                yield stream, lambda: None


def _including(places: list[int]) -> ipc.IpcReadOptions:
    """No places stand for all fields."""
    return ipc.IpcReadOptions(included_fields=places, use_threads=False)


def _chunks(batches: Iterator[_Stored], request: Request) -> Iterator[Chunk]:
    for stored in batches:
        if len(stored.batch):
            yield from _cut(stored, _chunk_rows(stored.batch, request))
        del stored  # so that it is freed before the next is unpacked


def _cut(stored: _Stored, step: int) -> Iterator[Chunk]:
    batch, span, is_large = stored
    views = (batch[start : start + step] for start in range(0, len(batch), step))
    rows_left = len(batch)
    for part in in_chunks(batch, step) if is_large else views:
        part.validate(full=True)  # the format has no checks, and kernels trust it
        rows_left -= len(part)
        yield Chunk(part, span and span[1] - (span[1] - span[0]) * rows_left / len(batch))


def _chunk_rows(batch: pa.RecordBatch, request: Request) -> int:
    """Fewer than were asked for if the kept values are long, since checking them reads them."""
    names = batch.schema.names
    kept = [] if request.peek else [name for name in request.verbatim if name in names]
    row_bytes = bytes_per_row(batch.select(kept))
    return max(1, min(request.rows, int(CHUNK_BYTES / row_bytes)))
