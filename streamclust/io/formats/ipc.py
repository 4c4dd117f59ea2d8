"""Arrow IPC, as a file (Feather) or a stream."""

import contextlib
import math
import mmap
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamclust.errors import OptionError
from streamclust.io.files import File, FileInput
from streamclust.io.formats.footer import batch_headers, unpacking_bytes
from streamclust.io.inputs import (
    CHUNK_BYTES,
    Chunk,
    Replay,
    Request,
    bytes_per_row,
    distinct_names,
    in_chunks,
    table_schema,
)
from streamclust.io.objects import slices
from streamclust.options.engine import ProcessCap, RunOptions
from streamclust.options.table import FormatOptions

_LARGE_BATCH_BYTES = 8 * CHUNK_BYTES
# What the rest of a process takes: at the least, and as much as any usual job needs.
_LEAST_OTHER_BYTES, _AMPLE_OTHER_BYTES = 300 * 10**6, 800 * 10**6

# A batch, and the shares of the file that come before its start and its end.
Stored = tuple[pa.RecordBatch, float | None, float | None]


class IpcInput(FileInput):
    format, title = "arrow", "Arrow IPC"

    def __init__(self, file: File, options: FormatOptions) -> None:
        super().__init__(file, options)
        self._piped = Replay(self._piped_batches(), self.name) if file.is_pipe else None
        self._piped_schema: pa.Schema | None = None
        memory = options.memory if isinstance(options, RunOptions) else None
        self._cap = memory if isinstance(memory, ProcessCap) else math.inf

    def buffer_bytes(self, request: Request) -> int:
        if self.size and self._has_footer():
            with self.reporting(), self._open() as (stored, _):
                if (held := self._unpacking(stored, request)[0]) > _LARGE_BATCH_BYTES:
                    return held
        return super().buffer_bytes(request)

    def _count_rows(self) -> int | None:
        if not self._has_footer():
            return None
        with self._open() as (stored, _):
            self._reader(stored)  # which checks the footer
            return sum(header.n_rows for header in batch_headers(stored))

    def _stored_schema(self) -> pa.Schema:
        if self._piped is not None:
            if self._piped_schema is None:
                next(self._piped.read(peek=True), None)
            return table_schema(self._piped_schema)
        with self._open() as (stored, _):
            return table_schema(self._reader(stored).schema)

    def _stored_chunks(self, request: Request) -> Generator[Chunk]:
        with contextlib.ExitStack() as stack:
            if self._piped is not None:
                batches, release = self._piped.read(request.peek), None
            else:
                stored, release = stack.enter_context(self._open())
                batches = self._batches(stored, request)
            for batch, before, after in batches:
                for rows, share in slices(len(batch), _chunk_rows(batch, request)):
                    part = batch[rows]
                    part.validate(full=True)  # the format has no checks, and kernels trust it
                    done = None if after is None else after - (after - (before or 0)) * (1 - share)
                    yield Chunk(part, done)
                    if release:
                        release()
                batch = part = None  # so that it is freed before the next is unpacked

    def _batches(self, stored: Any, request: Request) -> Generator[Stored]:
        from pyarrow import ipc

        names, fields = distinct_names(self._stored_schema().names), self._fields(request)
        names = [names[place] for place in fields]
        held, is_whole = self._unpacking(stored, request) if self._has_footer() else (0, False)
        if held > max(_LARGE_BATCH_BYTES, self._cap - _LEAST_OTHER_BYTES):
            raise OptionError(
                f"--memory is too little for {self.name}: a compressed batch of it takes "
                f"{held / 1e6:.0f}MB to unpack. Write it in shorter batches or uncompressed, or "
                f"give --memory {math.ceil((held + _AMPLE_OTHER_BYTES) / 1e6)}MB."
            )
        options = ipc.IpcReadOptions(included_fields=[] if is_whole else fields, use_threads=False)
        reader, is_large = self._reader(stored, options), held > _LARGE_BATCH_BYTES
        if isinstance(reader, ipc.RecordBatchFileReader):
            count = reader.num_record_batches
            for index in range(count):
                if is_large:
                    pa.default_memory_pool().release_unused()  # or it hoards the one before
                batch = reader.get_batch(index)
                batch = (batch.select(fields) if is_whole else batch).rename_columns(names)
                done = 0
                for part in in_chunks(batch, len(batch)) if is_large and len(batch) else [batch]:
                    shares = [
                        (index + n / max(1, len(batch))) / count for n in (done, done + len(part))
                    ]
                    yield part, shares[0], shares[1]
                    done += len(part)
                del batch, part
            return
        before: float | None = 0.0
        for batch in reader:
            after = None if self.file.codec else self.file.share_read(stored)
            yield batch.rename_columns(names), before, after
            before = after

    def _fields(self, request: Request) -> list[int]:
        names, wanted = distinct_names(self._stored_schema().names), set(request.names)
        return [place for place, name in enumerate(names) if name in wanted] or [0]

    def _unpacking(self, stored: Any, request: Request) -> tuple[int, bool]:
        """What the longest batch of a file with a footer takes, and whether to read all fields.

        Asked for some fields, pyarrow copies them, so it may take less to read them all.
        """
        schema, headers = self._reader(stored).schema, batch_headers(stored)
        if (first := next(headers, None)) is None or not first.is_compressed:
            return 0, isinstance(stored, pa.BufferReader)  # then batches are views of the file
        longest = max([first, *headers], key=lambda header: (header.n_rows, header.body_bytes))
        some = unpacking_bytes(stored, longest, schema, self._fields(request))
        if some <= _LARGE_BATCH_BYTES:
            return some, False
        whole = unpacking_bytes(stored, longest, schema, list(range(len(schema))))
        return min(some, whole), whole <= some

    def _piped_batches(self) -> Iterator[Stored]:
        from pyarrow import ipc

        if self._starts_like_a_file():
            self.file.open_seekable()  # raises, and says why
        with self.file.open_stream() as (stream, _):
            reader = ipc.open_stream(stream)
            self._piped_schema = reader.schema
            for batch in reader:
                yield batch.rename_columns(distinct_names(batch.schema.names)), None, None

    def _starts_like_a_file(self) -> bool:
        return self.file.first_bytes(6) == b"ARROW1"

    def _has_footer(self) -> bool:
        return not self.file.is_pipe and self._starts_like_a_file()

    def _reader(self, stored: Any, options: Any = None) -> Any:
        from pyarrow import ipc

        return (ipc.open_file if self._has_footer() else ipc.open_stream)(stored, options=options)

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[Any, Callable[[], None] | None]]:
        """The bytes, and a way to give back the pages read, which count as our memory."""
        if self.file.filesystem is None and not self.file.codec and hasattr(mmap, "MADV_DONTNEED"):
            with Path(self.file.path).open("rb") as handle:
                mapped = mmap.mmap(handle.fileno(), 0, access=mmap.ACCESS_READ)
            yield pa.BufferReader(pa.py_buffer(mapped)), lambda: mapped.madvise(mmap.MADV_DONTNEED)
        elif self._has_footer():
            with self.file.open_seekable() as stored:
                yield stored, None
        else:
            with self.file.open_stream() as (stream, _):
                yield stream, None


def _chunk_rows(batch: pa.RecordBatch, request: Request) -> int:
    """Fewer than were asked for if the kept values are long, since checking them reads them."""
    names = batch.schema.names
    kept = [] if request.peek else [name for name in request.verbatim if name in names]
    row_bytes = bytes_per_row(batch.select(kept))
    return max(1, min(request.rows, int(CHUNK_BYTES / row_bytes)))
