"""A file, here or behind a URL, or a pipe; and what the readers of all formats share."""

import abc
import contextlib
import copy
import functools
import io
import itertools
import lzma
import sys
from collections import deque
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, TypeGuard

import numpy as np
import pyarrow as pa
import xxhash

from streamclust.errors import InputError
from streamclust.io.background import read_ahead
from streamclust.io.buffers import to_arrow
from streamclust.io.digests import (
    BLOCK_BYTES,
    BLOCKS_PER_STEP,
    Digest,
    HashingReader,
    blocks_of,
    hash_blocks,
    hash_stream,
)
from streamclust.io.faults import reporting_faults
from streamclust.io.inputs import Chunk, Input, Request
from streamclust.options import option_names
from streamclust.options.table import FormatOptions

CODECS = {
    **dict.fromkeys([".gz", ".gzip"], "gzip"),
    **dict.fromkeys([".zst", ".zstd"], "zstd"),
    **dict.fromkeys([".br", ".brotli"], "brotli"),
    ".bz2": "bz2",
    ".lz4": "lz4",
    ".snappy": "snappy",
    ".xz": "xz",
}
_PACKED_INSIDE = (b"PAR1", b"ARROW1")
STANDARD_INPUT = "-"
_FORMAT_OPTIONS = option_names(FormatOptions)
_serials = itertools.count()


@dataclass(frozen=True, eq=False)
class Snapshot:
    """One version of a lakehouse table. A model stores it."""

    id: str  # from its metadata; the same for every version, and wherever it is moved
    name: str  # its full path, or its URL without secrets
    live_files: frozenset[str] = frozenset()  # the `key` of each file of the whole table

    def member(self, name: str) -> str:
        """A file's path within the table, or its full name if it lies outside."""
        return name.removeprefix(f"{self.name}/")

    @staticmethod
    def key(member: str, deletes: str | None) -> str:
        """A hash, since a path may hold the values of partitions that a model does not use."""
        return xxhash.xxh3_64_hexdigest(ascii((member, deletes)).encode())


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
    on_digest: Callable[[Digest], None] | None = None  # hears of a stream that was read to its end
    # Unique within the process that listed the file. Its copies, parts and pickles keep it.
    serial: int = field(default_factory=_serials.__next__)
    _pipe: io.BufferedReader | None = None
    _is_packed: bool | None = None

    @property
    def codec(self) -> str | None:
        """The outer compression. In pandas' `a.parquet.gzip`, only the pages are packed."""
        codec = CODECS.get(self.name[self.name.rfind(".") :].lower())
        if codec and self._is_packed is None and self.can_seek and not self.is_pipe:
            with (
                reporting_faults(self.name, is_remote=self.is_remote),
                self.open_stored() as stored,
            ):
                self._is_packed = not stored.read(6).startswith(_PACKED_INSIDE)
        return None if self._is_packed is False else codec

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
        with contextlib.ExitStack() as stack:
            if self.path != STANDARD_INPUT:
                stack.enter_context(stored)
            if self.codec == "xz":
                stream = stack.enter_context(lzma.open(stored))
            else:
                stream = pa.CompressedInputStream(stored, self.codec) if self.codec else stored
            yield HashingReader(stream, self.on_digest) if self.on_digest else stream, stored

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
    wants_digest = False  # whether the next whole scan is to set `digest`
    digest: Digest | None = None
    blocks: range | None = None  # of a part: its share of the file's blocks, for hashing

    def __init__(self, file: File, options: FormatOptions) -> None:
        self.file, self.options = file, options
        self.name, self.size = file.name, file.size
        self.rescannable = self.any_thread = not file.is_pipe

    @property
    def n_rows(self) -> int | None:
        with self.reporting():
            return 0 if self.size == 0 else self._count_rows()

    @property
    def partition_keys(self) -> Collection[str]:
        return self.file.partitions.keys()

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
        chunks = self._stored_chunks(request)
        if self.wants_digest and self.digest is None and not request.peek:
            chunks = self._hashing(chunks, request.threads)
        with self.reporting(), contextlib.closing(chunks):
            for chunk in chunks:
                yield chunk._replace(data=self._with_keys(chunk.data, keys)) if keys else chunk

    @property
    def is_hashed_in_passing(self) -> bool:
        """Whether the scan's own stream is hashed, since a second one would be costly."""
        is_streamed = self.file.is_remote and self.format != "parquet" and self.blocks is None
        return is_streamed or bool(self.file.codec)

    def hashed(self, whole: bool = True) -> Digest:
        """The digest that a scan has found, or else that of a read for this alone."""
        if self.digest is not None:
            return self.digest
        if self.blocks is not None and not whole and 0 not in self.blocks:
            return Digest(is_whole=False)
        with self.reporting(), self.file.open_stream() as (stream, stored):
            if self.blocks is not None and whole:
                digest = _last(hash_blocks(stored, self.blocks, self.file.is_remote))
            else:
                digest = hash_stream(stream, whole)
        self.digest = digest if digest.is_whole else None
        return digest

    def split(self, count: int) -> list[Self]:
        """Up to `count` consecutive parts of about equal size, if the format allows that."""
        return [self]

    def portable(self) -> Self:
        """A copy for another process: with a full path, and no options but those of its format."""
        item, file = copy.copy(self), self.file
        item.options = _format_options(*(getattr(self.options, name) for name in _FORMAT_OPTIONS))
        path = file.path if file.is_remote else str(Path(file.path).absolute())
        table = file.table and replace(file.table, live_files=frozenset())  # which can be many
        item.file = replace(file, path=path, table=table, on_digest=None)
        return item

    @property
    def may_end_inside_a_row(self) -> bool:
        """Whether this is a part that cannot be relied on until `ends_between_rows` says so."""
        return False

    def ends_between_rows(self) -> bool:
        return True

    def reporting(self) -> contextlib.AbstractContextManager[None]:
        return reporting_faults(self.name, self.title, self.file.is_remote)

    def _hashing(self, chunks: Generator[Chunk], threads: int) -> Generator[Chunk]:
        with contextlib.closing(chunks), contextlib.ExitStack() as stack:
            if self.is_hashed_in_passing:
                self.file.on_digest = functools.partial(setattr, self, "digest")
                stack.callback(setattr, self.file, "on_digest", None)
                yield from chunks
                return
            blocks = blocks_of(self.size or 0) if self.blocks is None else self.blocks
            stored = stack.enter_context(self.file.open_stored())
            # On its own thread, since the one that decodes sets the pace.
            ahead = 2 if threads > 1 and len(blocks) > BLOCKS_PER_STEP else 0
            digests = read_ahead(hash_blocks(stored, blocks, self.file.is_remote), ahead)
            digest = next(stack.enter_context(contextlib.closing(digests)))
            for chunk in chunks:
                yield chunk
                # In step with the scan, so that the disk is read once.
                due = (chunk.done or 0) * len(blocks) * BLOCK_BYTES
                while digest.length < due and (further := next(digests, None)):
                    digest = further
            self.digest = _last(itertools.chain([digest], digests))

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


def is_file(item: Input) -> TypeGuard[FileInput]:
    """Whether it can be opened again, here or elsewhere, unlike a pipe or an object in memory."""
    return isinstance(item, FileInput) and item.rescannable


@functools.lru_cache
def _format_options(*values: Any) -> FormatOptions:
    """One object for many files, so that it is checked and pickled once."""
    return FormatOptions(**dict(zip(_FORMAT_OPTIONS, values, strict=True)))


def _last(digests: Iterable[Digest]) -> Digest:
    return deque(digests, maxlen=1)[0]
