"""Arrow IPC, as a file (Feather) or a stream."""

import contextlib
import mmap
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamclust.io.files import File, FileInput
from streamclust.io.inputs import Chunk, Replay, Request, distinct_names, table_schema
from streamclust.io.objects import slices
from streamclust.options.table import FormatOptions

# A batch, and the shares of the file that come before its start and its end.
Stored = tuple[pa.RecordBatch, float | None, float | None]


class IpcInput(FileInput):
    format, title = "arrow", "Arrow IPC"

    def __init__(self, file: File, options: FormatOptions) -> None:
        super().__init__(file, options)
        self._piped = Replay(self._piped_batches(), self.name) if file.is_pipe else None
        self._piped_schema: pa.Schema | None = None
        self._mappable: bool | None = None

    def _count_rows(self) -> int | None:
        if not self._has_footer():
            return None
        with self._open() as (stored, _):
            return sum(len(batch) for batch, *_ in self._batches(stored, Request()))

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
                for rows, share in slices(len(batch), request.rows):
                    part = batch[rows]
                    part.validate(full=True)  # the format has no checks, and kernels trust it
                    done = None if after is None else after - (after - (before or 0)) * (1 - share)
                    yield Chunk(part, done)
                    if release:
                        release()

    def _batches(self, stored: Any, request: Request) -> Generator[Stored]:
        from pyarrow import ipc

        names, wanted = distinct_names(self._stored_schema().names), set(request.names)
        fields = [place for place, name in enumerate(names) if name in wanted] or [0]
        names = [names[place] for place in fields]
        # Asked for some fields, the file reader copies them. It is better only if it must unpack.
        is_mapped = self._has_footer() and self._is_mappable(stored)
        options = ipc.IpcReadOptions(included_fields=[] if is_mapped else fields, use_threads=False)
        reader = self._reader(stored, options)
        if isinstance(reader, ipc.RecordBatchFileReader):
            count = reader.num_record_batches
            for index in range(count):
                batch = reader.get_batch(index)
                batch = batch.select(fields) if is_mapped else batch
                yield batch.rename_columns(names), index / count, (index + 1) / count
            return
        before: float | None = 0.0
        for batch in reader:
            after = None if self.file.codec else self.file.share_read(stored)
            yield batch.rename_columns(names), before, after
            before = after

    def _is_mappable(self, stored: Any) -> bool:
        """Whether batches are views of the file. pyarrow does not say if they are compressed."""
        if self._mappable is None:
            self._mappable = False
            if isinstance(stored, pa.BufferReader):
                stored.seek(0)
                whole, reader = stored.read_buffer(), self._reader(stored)
                columns = reader.get_batch(0).columns if reader.num_record_batches else []
                buffers = [buffer for column in columns for buffer in column.buffers() if buffer]
                self._mappable = all(0 <= b.address - whole.address < whole.size for b in buffers)
        return self._mappable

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
