"""A file, here or behind a URL, or a pipe; and what the readers of all formats share."""

import abc
import contextlib
import io
import lzma
import sys
from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

import numpy as np
import pyarrow as pa

from streamclust.errors import InputError
from streamclust.io.buffers import to_arrow
from streamclust.io.faults import reporting_faults
from streamclust.io.inputs import Chunk, Input, Request
from streamclust.options.table import FormatOptions

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4", ".xz": "xz"}
STANDARD_INPUT = "-"


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A lakehouse table as it is now."""

    name: str  # its full path, or its URL without secrets; the same for every version
    live_files: frozenset[str]  # of the whole table; named likewise, with links resolved


@dataclass(slots=True, eq=False)
class File:
    path: str
    name: str  # for messages, and with its extension; a URL's has no query
    size: int | None  # None if unknown, as for a pipe
    filesystem: Any = None  # pyarrow's; None for a local file
    # The values that the names of Hive folders give, each as an array of length 1.
    partitions: Mapping[str, pa.Array] = field(default_factory=dict)
    version: str | None = None  # a remote object's ETag or the like, which changes with its bytes
    can_seek: bool = True  # False for a download that must be read from its start
    table: Snapshot | None = None  # the lakehouse table that it is part of
    deletes: str | None = None  # a hash of which of its rows that table has deleted, if any
    _pipe: io.BufferedReader | None = None

    @property
    def codec(self) -> str | None:
        return CODECS.get(self.name[self.name.rfind(".") :].lower())

    @property
    def is_pipe(self) -> bool:
        return self.size is None and not self.is_remote

    @property
    def is_remote(self) -> bool:
        return self.filesystem is not None

    def first_bytes(self, count: int) -> bytes:
        if self.is_pipe:
            return self._opened_pipe().peek(count)[:count]
        with self.open_stream() as (stream, _):
            return bytes(stream.read(count))

    def open_seekable(self) -> pa.NativeFile:
        if self.is_pipe or self.codec:
            raise self.cannot_seek()
        return self.open_stored()

    def cannot_seek(self) -> InputError:
        return InputError(
            f"{self.name} is in a format that cannot be read from a pipe or through outer "
            "compression. Save it as a plain file."
        )

    def open_stored(self) -> pa.NativeFile:
        """The bytes as they lie, compressed or not. Not for a pipe."""
        return (
            self.filesystem.open_input_file(self.path) if self.is_remote else pa.OSFile(self.path)
        )

    @contextlib.contextmanager
    def open_stream(self) -> Iterator[tuple[Any, Any]]:
        """The decompressed bytes, and the stored ones, whose position tells the progress."""
        stored: Any = self._opened_pipe() if self.is_pipe else self.open_stored()
        with contextlib.nullcontext() if self.path == STANDARD_INPUT else stored:
            if self.codec == "xz":
                with lzma.open(stored) as stream:
                    yield stream, stored
            elif self.codec:
                yield pa.CompressedInputStream(stored, self.codec), stored
            else:
                yield stored, stored

    def share_read(self, stored: Any) -> float | None:
        return min(1.0, stored.tell() / self.size) if self.size else None

    def _opened_pipe(self) -> io.BufferedReader:
        if self._pipe is None:
            if self.path != STANDARD_INPUT:
                self._pipe = Path(self.path).open("rb")  # noqa: SIM115 (open_stream closes it)
            elif isinstance(sys.stdin.buffer, io.BufferedReader):
                self._pipe = sys.stdin.buffer
            else:
                self._pipe = io.BufferedReader(sys.stdin.buffer)  # type: ignore[arg-type]
        return self._pipe


class FileInput(Input):
    """Adds the partition columns, and turns a library's error into a line that names the file."""

    title: str  # the format's name in a sentence

    def __init__(self, file: File, options: FormatOptions) -> None:
        self.file, self.options = file, options
        self.name, self.size = file.name, file.size
        self.rescannable = self.any_thread = not file.is_pipe

    @property
    def n_rows(self) -> int | None:
        with self.reporting():
            return 0 if self.size == 0 else self._count_rows()

    def schema(self) -> pa.Schema:
        with self.reporting():
            schema = pa.schema([]) if self.size == 0 else self._stored_schema()
        for key, value in self.file.partitions.items():
            if key not in schema.names:
                schema = schema.append(pa.field(key, value.type))
        return schema

    def read(self, request: Request) -> Generator[Chunk]:
        if self.size == 0:
            return
        keys = [key for key in self.file.partitions if key in request.names]
        with self.reporting(), contextlib.closing(self._stored_chunks(request)) as chunks:
            for chunk in chunks:
                yield chunk._replace(data=self._with_keys(chunk.data, keys)) if keys else chunk

    def split(self, count: int) -> list[Self]:
        """Up to `count` consecutive parts of about equal size, if the format allows that."""
        return [self]

    @property
    def may_end_inside_a_row(self) -> bool:
        """Whether this is a part that cannot be relied on until `ends_between_rows` says so."""
        return False

    def ends_between_rows(self) -> bool:
        return True

    def reporting(self) -> contextlib.AbstractContextManager[None]:
        return reporting_faults(self.name, self.title, self.file.is_remote)

    def _with_keys(self, batch: pa.RecordBatch, keys: list[str]) -> pa.RecordBatch:
        zeros = to_arrow(np.zeros(len(batch), np.int32))
        for key in keys:
            if key not in batch.schema.names:
                batch = batch.append_column(key, self.file.partitions[key].take(zeros))
        return batch

    def _count_rows(self) -> int | None:
        return None

    @abc.abstractmethod
    def _stored_schema(self) -> pa.Schema: ...

    @abc.abstractmethod
    def _stored_chunks(self, request: Request) -> Generator[Chunk]: ...
