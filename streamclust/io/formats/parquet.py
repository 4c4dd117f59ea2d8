"""Parquet, page by page, so that memory does not depend on the size of a file or row group.

Threads share out the columns: unlike row groups, those can be decoded side by side without
holding more rows. A table too wide for that is read in windows.
"""

import contextlib
import copy
from collections.abc import Generator, Iterator
from itertools import accumulate, groupby
from typing import Any, Self

import pyarrow as pa

from streamclust.io.background import read_ahead
from streamclust.io.files import File, FileInput
from streamclust.io.formats.windows import Footprint, footprint, read_windows
from streamclust.io.inputs import (
    CHUNK_BYTES,
    CHUNKS_IN_FLIGHT,
    Chunk,
    Input,
    Request,
    distinct_names,
    in_chunks,
    table_schema,
)
from streamclust.options.engine import RunOptions
from streamclust.options.table import FormatOptions

_QUICK_CODECS = ("UNCOMPRESSED", "SNAPPY", "LZ4", "LZ4_RAW")
_READ_BUFFER_BYTES = 1 << 16  # for each column; a larger page bypasses it
_REQUEST_BYTES = 2 << 20  # the same over a network, where each read has a delay
_COLUMN_CHUNK_BYTES = 32 << 10  # with less, a wide table spends its time in Python
_WIDE = 64  # stored columns. The pages of fewer are measured, since some writers make huge ones.
_PAGES_BYTES, _PAGES_SHARE = 300 << 20, 0.3  # pages may take this much, or this share of --memory
_MOST_WINDOW_THREADS = 4  # each holds the pages of a slab
_PROBED_ROWS = 64

Leaves = dict[str, list[int]]  # the stored columns under each name


class ParquetInput(FileInput):
    format, title = "parquet", "Parquet"

    _row_groups: range | None = None  # of a part
    _n_rows: int | None = None

    def __init__(self, file: File, options: FormatOptions) -> None:
        super().__init__(file, options)
        memory = options.memory if isinstance(options, RunOptions) else 0
        self._most_page_bytes = max(_PAGES_BYTES, _PAGES_SHARE * memory)

    def buffer_bytes(self, request: Request) -> int:
        if self.n_rows:
            with self.reporting(), self._open() as reader:
                size = self._footprint(reader, _leaves(reader, request))
            if size and self._needs_windows(size, request):
                return size.window_bytes(min(request.threads, _MOST_WINDOW_THREADS))
            if size:
                return self._paged_bytes(size)
        return super().buffer_bytes(request)

    def parts(self) -> list[Input]:
        return [*self.split(self.size)] if self.size else []

    def split(self, count: int) -> list[Self]:
        """Whole row groups. Their sizes are judged by their lengths."""
        with self.reporting(), self._open() as reader:
            groups = self._groups(reader)
            lengths = [reader.metadata.row_group(group).num_rows for group in groups]
        starts, parts = [0, *accumulate(lengths)], []
        n_rows = max(1, starts[-1])
        for _, members in groupby(
            range(len(groups)), lambda at: (starts[at] + lengths[at] // 2) * count // n_rows
        ):
            own, part = list(members), copy.copy(self)
            part._row_groups = range(groups[own[0]], groups[own[-1]] + 1)
            part._n_rows = starts[own[-1] + 1] - starts[own[0]]
            part.first_row = self.first_row + starts[own[0]]
            part.size = max(1, (self.size or 0) * part._n_rows // n_rows)
            parts.append(part)
        return parts or [self]

    def _count_rows(self) -> int:
        if self._n_rows is None:
            with self._open() as reader:
                self._n_rows = self._rows_in(reader)
        return self._n_rows

    def _stored_schema(self) -> pa.Schema:
        with self._open() as reader:
            return table_schema(reader.schema_arrow)

    def _stored_chunks(self, request: Request) -> Generator[Chunk]:
        with self._open() as reader:
            n_rows = self._n_rows = self._rows_in(reader)
            if n_rows == 0:
                return
            groups, passed_over = self._groups(reader), 0
            for group in groups[:-1]:
                length = reader.metadata.row_group(group).num_rows
                if passed_over + length > request.skippable:
                    break
                groups, passed_over = groups[1:], passed_over + length
            leaves, rows_done = _leaves(reader, request), passed_over
            size = self._footprint(reader, leaves)
            if size and self._needs_windows(size, request):
                batches = self._by_windows(reader, groups, leaves, request, size)
            else:
                batches = self._by_pages(reader, groups, leaves, request)
            with contextlib.closing(batches):
                for batch in batches:
                    rows_done += len(batch)
                    yield Chunk(batch, rows_done / n_rows, passed_over=passed_over)
                    passed_over = 0
            if rows_done != n_rows:
                raise ValueError(f"it promises {n_rows:,} rows and holds {rows_done:,}")

    def _by_pages(
        self, reader: Any, groups: list[int], leaves: Leaves, request: Request
    ) -> Generator[pa.RecordBatch]:
        names, rows = list(leaves), self._chunk_rows(reader, leaves, request)
        # Under a quick codec, whoever takes the rows has more use for half of the cores.
        first = reader.metadata.row_group(groups[0])
        is_quick = first.num_columns == 0 or first.column(0).compression in _QUICK_CODECS
        threads = request.threads // 2 if is_quick else request.threads
        is_shared = threads > 1 and self._count_rows() > rows
        teams, streams = max(1, min(threads, len(names))) if is_shared else 1, []
        with contextlib.ExitStack() as stack:
            for team in range(teams):
                share = names[len(names) * team // teams : len(names) * (team + 1) // teams]
                own = stack.enter_context(self._open(reader.metadata)) if team else reader
                batches = _decode(own, groups, [leaf for n in share for leaf in leaves[n]], rows)
                ahead = read_ahead(batches, int(is_shared))
                streams.append(stack.enter_context(contextlib.closing(ahead)))
            for shares in zip(*streams, strict=True):
                yield _side_by_side(shares, names)

    def _by_windows(
        self, reader: Any, groups: list[int], leaves: Leaves, request: Request, size: Footprint
    ) -> Generator[pa.RecordBatch]:
        rows = min(size.window_rows, request.rows) if request.peek else size.window_rows
        chunk_rows = self._chunk_rows(reader, leaves, request)
        teams = min(request.threads, _MOST_WINDOW_THREADS)
        with contextlib.ExitStack() as stack:
            others = (self._open(reader.metadata) for _ in range(teams - 1))
            readers = [reader, *map(stack.enter_context, others)]
            for arrays in read_windows(readers, groups, list(leaves.values()), size, rows):
                window = pa.RecordBatch.from_arrays(arrays, list(leaves))
                is_short = request.peek or len(window) <= chunk_rows // 4
                yield from [window] if is_short else in_chunks(window, chunk_rows)
                del arrays, window

    def _footprint(self, reader: Any, leaves: Leaves) -> Footprint | None:
        """Of the largest row group, if the request is wide."""
        stored = [leaf for found in leaves.values() for leaf in found]
        if len(stored) <= _WIDE:
            return None
        groups = map(reader.metadata.row_group, self._groups(reader))
        largest = max(groups, key=lambda group: group.num_rows)
        return footprint(largest, stored, self._buffer_bytes)

    def _needs_windows(self, size: Footprint, request: Request) -> bool:
        if request.peek:  # it comes before the memory is planned, and one short window serves it
            return size.page_bytes > 8 * CHUNK_BYTES
        return self._paged_bytes(size) > max(self._most_page_bytes, size.window_bytes(1))

    def _paged_bytes(self, size: Footprint) -> int:
        all_rows = size.decoded_bytes * self._count_rows() // size.n_rows
        return size.page_bytes + min(all_rows, CHUNKS_IN_FLIGHT * _chunk_bytes(size.n_leaves))

    @property
    def _buffer_bytes(self) -> int:
        return _READ_BUFFER_BYTES if self.file.filesystem is None else _REQUEST_BYTES

    @contextlib.contextmanager
    def _open(self, metadata: Any = None) -> Iterator[Any]:
        from pyarrow.parquet import ParquetReader

        with self.file.open_seekable() as stored:
            reader = ParquetReader()
            reader.open(
                stored,
                metadata=metadata,
                pre_buffer=False,  # or it holds all of the file that it has read
                buffer_size=self._buffer_bytes,
                page_checksum_verification=True,
            )
            yield reader

    def _groups(self, reader: Any) -> list[int]:
        return list(self._row_groups or range(reader.num_row_groups))

    def _rows_in(self, reader: Any) -> int:
        # Some writers leave the file's own count at 0.
        return sum(reader.metadata.row_group(group).num_rows for group in self._groups(reader))

    def _chunk_rows(self, reader: Any, leaves: Leaves, request: Request) -> int:
        """Halve the requested length until a chunk is small enough, so that batches stay whole."""
        first = next(g for g in self._groups(reader) if reader.metadata.row_group(g).num_rows)
        group, row_bytes, kept = reader.metadata.row_group(first), 0.0, set(request.verbatim)
        for name, found in leaves.items():
            columns = list(map(group.column, found))
            stored = sum(column.total_uncompressed_size for column in columns) * (name in kept)
            is_text = name in kept and any(c.physical_type == "BYTE_ARRAY" for c in columns)
            if is_text and any(column.has_dictionary_page for column in columns):
                probe = next(_decode(reader, [first], found, _PROBED_ROWS))  # it is stored once
                stored = max(stored, probe.nbytes * group.num_rows / len(probe))
            values = sum(column.num_values for column in columns)
            row_bytes += max(8 * values, stored) / group.num_rows
        rows, most_bytes = request.rows, _chunk_bytes(len(leaves))
        while rows > 1 and rows * row_bytes > most_bytes:
            rows = (rows + 1) // 2
        return rows


def _chunk_bytes(n_columns: int) -> int:
    return max(CHUNK_BYTES, _COLUMN_CHUNK_BYTES * n_columns)


def _decode(
    reader: Any, groups: list[int], leaves: list[int], rows: int
) -> Generator[pa.RecordBatch]:
    yield from reader.iter_batches(rows, groups, leaves, use_threads=False)


def _leaves(reader: Any, request: Request) -> Leaves:
    """The stored columns under each requested one. Names cannot tell: they may hold dots."""
    schema, wanted = reader.schema_arrow, set(request.names)
    found, first = {}, 0
    for name, kind in zip(distinct_names(schema.names), schema.types, strict=True):
        count = _count_leaves(kind)
        if name in wanted:
            found[name] = list(range(first, first + count))
        first += count
    return found


def _count_leaves(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    if kind.num_fields == 0:
        return 1
    return sum(_count_leaves(kind.field(child).type) for child in range(kind.num_fields))


def _side_by_side(batches: tuple[pa.RecordBatch, ...], names: list[str]) -> pa.RecordBatch:
    if len(batches) == 1 and batches[0].schema.names == names:
        return batches[0]
    return pa.RecordBatch.from_arrays([column for b in batches for column in b.columns], names)
