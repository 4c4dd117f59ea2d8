"""NumPy's .npy. It is read, not mapped: mapped pages would count as the process's memory."""

import contextlib
from collections.abc import Generator, Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.lib import format as npy
from numpy.typing import NDArray

from streamclust.io.buffers import Recycler
from streamclust.io.files import File, FileInput
from streamclust.io.inputs import Chunk, Replay, Request, slices
from streamclust.io.opening.objects import check_array
from streamclust.io.schemas import array_schema
from streamclust.options.table import FormatOptions

_PIPED_BYTES = 1 << 20  # read at a time from a pipe, which may be slow to fill


class _Header(NamedTuple):
    n_rows: int
    width: int
    by_column: bool
    dtype: np.dtype[Any]


class NpyInput(FileInput):
    format, title = "npy", "a NumPy array"

    def __init__(self, file: File, options: FormatOptions) -> None:
        super().__init__(file, options)
        self.file.partitions = {}  # a bare array has no room for named columns
        self._header: _Header | None = None
        self._piped = Replay(self._chunks(None), self.name) if file.is_pipe else None

    def _known_header(self) -> _Header:
        if self._header is None and self._piped is not None:
            next(self._piped.read(peek=True), None)
        if self._header is None:
            with self._open() as (_, header):
                return header
        return self._header

    def _count_rows(self) -> int:
        return self._known_header().n_rows

    def _stored_schema(self) -> pa.Schema:
        header = self._known_header()
        return array_schema(header.width, header.dtype)

    def _stored_chunks(self, request: Request) -> Generator[Chunk]:
        yield from self._piped.read(request.peek) if self._piped else self._chunks(request.rows)

    def _chunks(self, step: int | None) -> Iterator[Chunk]:
        """`step` rows at a time. A pipe serves several requests, so it chooses its own."""
        with self._open() as (stream, header):
            step = step or 1 + _PIPED_BYTES // max(1, header.width * header.dtype.itemsize)
            if header.by_column:
                with self.file.open_seekable() as stored:
                    yield from _column_by_column(stored, stream.tell(), header, step)
            else:
                yield from _row_by_row(stream, header, step)
                _refuse_more(bool(stream.read(1)))

    @contextlib.contextmanager
    def _open(self) -> Iterator[tuple[Any, _Header]]:
        with self.file.open_stream() as (stream, _):
            is_first_version = npy.read_magic(stream) == (1, 0)
            read = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
            shape, by_column, dtype = read(stream)
            shape = (*shape, 1) if len(shape) == 1 else shape
            check_array(shape, dtype, self.name)
            if self.size and not self.file.codec:  # then the size tells, before any row is read
                end = stream.tell() + shape[0] * shape[1] * dtype.itemsize
                _refuse_more(self.size > end)
            elif shape[0] == 0:
                _refuse_more(bool(stream.read(1)))
            self._header = _Header(shape[0], shape[1], by_column, dtype)
            yield stream, self._header


def _row_by_row(stream: Any, header: _Header, step: int) -> Iterator[Chunk]:
    arrays = Recycler()
    for rows, done in slices(header.n_rows, step):
        array = arrays.empty((rows.stop - rows.start, header.width), header.dtype)
        _fill(array, stream)
        yield Chunk(array, done)


def _column_by_column(stored: Any, offset: int, header: _Header, step: int) -> Iterator[Chunk]:
    arrays = Recycler()
    for rows, done in slices(header.n_rows, step):
        columns = arrays.empty((header.width, rows.stop - rows.start), header.dtype)
        for index, column in enumerate(columns):
            stored.seek(offset + (index * header.n_rows + rows.start) * header.dtype.itemsize)
            _fill(column, stored)
        yield Chunk(columns.T, done)


def _refuse_more(has_more: bool) -> None:
    if has_more:
        raise ValueError(
            "further arrays or other bytes follow its first array; save each to a file of its own"
        )


def _fill(array: NDArray[Any], stream: Any) -> None:
    if stream.readinto(array.reshape(-1).view(np.uint8)) < array.nbytes:
        raise EOFError("it ends before its last row")
