"""Parquet, page by page, so that memory does not depend on the size of a file or row group.

Threads share out the columns: unlike row groups, those can be decoded side by side without
holding more rows.
"""

import contextlib
import copy
from collections.abc import Generator, Iterator
from itertools import accumulate, groupby
from typing import Any, Self

import pyarrow as pa

from streamclust.io.background import read_ahead
from streamclust.io.files import FileInput
from streamclust.io.inputs import (
    CHUNK_BYTES,
    Chunk,
    Input,
    Request,
    distinct_names,
    table_schema,
)

_READ_BUFFER_BYTES = 1 << 16  # for each column; a larger page bypasses it
_REQUEST_BYTES = 2 << 20  # the same over a network, where each read has a delay
_COLUMN_CHUNK_BYTES = 32 << 10  # with less, a wide table spends its time in Python


class ParquetInput(FileInput):
    format, title = "parquet", "Parquet"

    _row_groups: range | None = None  # of a part
    _n_rows: int | None = None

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
        with self._open() as reader, contextlib.ExitStack() as stack:
            n_rows = self._n_rows = self._rows_in(reader)
            if n_rows == 0:
                return
            leaves = _leaves(reader, request)
            names, rows = list(leaves), self._chunk_rows(reader, leaves, request)
            teams = max(1, min(request.threads, len(names))) if n_rows > rows else 1
            groups, passed_over, streams = self._groups(reader), 0, []
            for group in groups[:-1]:
                if (
                    passed_over + (length := reader.metadata.row_group(group).num_rows)
                    > request.skippable
                ):
                    break
                groups, passed_over = groups[1:], passed_over + length
            for team in range(teams):
                share = names[len(names) * team // teams : len(names) * (team + 1) // teams]
                own = stack.enter_context(self._open(reader.metadata)) if team else reader
                batches = _decode(own, groups, [leaf for n in share for leaf in leaves[n]], rows)
                ahead = int(request.threads > 1 and n_rows > rows)
                streams.append(stack.enter_context(contextlib.closing(read_ahead(batches, ahead))))
            rows_done = passed_over
            for shares in zip(*streams, strict=True):
                rows_done += len(shares[0])
                yield Chunk(
                    _side_by_side(shares, names), rows_done / n_rows, passed_over=passed_over
                )
                passed_over = 0
            if rows_done != n_rows:
                raise ValueError(f"it promises {n_rows:,} rows and holds {rows_done:,}")

    @contextlib.contextmanager
    def _open(self, metadata: Any = None) -> Iterator[Any]:
        from pyarrow.parquet import ParquetReader

        is_local = self.file.filesystem is None
        with self.file.open_seekable() as stored:
            reader = ParquetReader()
            reader.open(
                stored,
                metadata=metadata,
                pre_buffer=False,  # or it holds all of the file that it has read
                buffer_size=_READ_BUFFER_BYTES if is_local else _REQUEST_BYTES,
                page_checksum_verification=True,
            )
            yield reader

    def _groups(self, reader: Any) -> list[int]:
        return list(self._row_groups or range(reader.num_row_groups))

    def _rows_in(self, reader: Any) -> int:
        # Some writers leave the file's own count at 0.
        return sum(reader.metadata.row_group(group).num_rows for group in self._groups(reader))

    def _chunk_rows(self, reader: Any, leaves: dict[str, list[int]], request: Request) -> int:
        """Halve the requested length until a chunk is small enough, so that batches stay whole."""
        groups = map(reader.metadata.row_group, self._groups(reader))
        group = next(group for group in groups if group.num_rows)
        row_bytes = 0.0
        for name, found in leaves.items():
            for column in map(group.column, found):
                stored = column.total_uncompressed_size if name in request.verbatim else 0
                row_bytes += max(8 * column.num_values, stored) / group.num_rows
        rows, most_bytes = request.rows, max(CHUNK_BYTES, _COLUMN_CHUNK_BYTES * len(leaves))
        while rows > 1 and rows * row_bytes > most_bytes:
            rows = (rows + 1) // 2
        return rows


def _decode(
    reader: Any, groups: list[int], leaves: list[int], rows: int
) -> Generator[pa.RecordBatch]:
    yield from reader.iter_batches(rows, groups, leaves, use_threads=False)


def _leaves(reader: Any, request: Request) -> dict[str, list[int]]:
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
