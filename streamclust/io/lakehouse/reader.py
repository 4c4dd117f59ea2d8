"""One Parquet file of a table: without its deleted rows, and with the table's columns."""

import contextlib
import copy
import dataclasses
import functools
from collections.abc import Generator, Mapping, Sequence
from typing import Self, cast

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import parquet

from streamclust.arrays import Flags
from streamclust.errors import InputError
from streamclust.io.buffers import to_arrow
from streamclust.io.files import File, FileInput
from streamclust.io.formats.parquet import ParquetInput
from streamclust.io.inputs import CHUNK_BYTES, Bounds, Chunk, Input, Judge, Request
from streamclust.io.lakehouse import columns
from streamclust.io.schemas import distinct_names
from streamclust.options.table import FormatOptions


def as_bits(is_deleted: NDArray[np.bool_]) -> bytes:
    """A bit for each row up to the last deleted one, so that the same deletes give the same."""
    return np.packbits(is_deleted, bitorder="little").tobytes().rstrip(b"\0")


class TableFileInput(FileInput):
    """Its rows are the live ones, and are numbered as such."""

    format, title = "parquet", "Parquet"

    def __init__(
        self, file: File, options: FormatOptions, schema: pa.Schema, deleted: bytes
    ) -> None:
        super().__init__(file, options)
        self._schema, self._deleted = schema, deleted
        self._whole = ParquetInput(dataclasses.replace(file, partitions={}), options)

    def buffer_bytes(self, request: Request) -> int:
        copied = CHUNK_BYTES if self._deleted else 0
        return self._whole.buffer_bytes(self._stored_request(request)) + copied

    def split(self, count: int) -> list[Self]:
        return self._parts(self._whole.split(count))

    def runs(self, names: Sequence[str], judge: Judge) -> list[tuple[Input, bool]]:
        """By the statistics of those columns that the file stores in the table's own type."""
        schema, stored = self._whole.schema(), self._stored_names
        known = {
            stored[name]: name
            for name in names
            if name in stored and name not in self.file.partitions
            if schema.field(stored[name]).type == self._schema.field(name).type
        }

        def judge_renamed(bounds: Mapping[str, Bounds], n_groups: int) -> Flags:
            return judge({known[name]: own for name, own in bounds.items()}, n_groups)

        runs = self._whole.runs(list(known), judge_renamed)
        parts = self._parts([cast(ParquetInput, whole) for whole, _ in runs])
        return [(part, verdict) for part, (_, verdict) in zip(parts, runs, strict=True)]

    def _parts(self, wholes: Sequence[ParquetInput]) -> list[Self]:
        parts, first_row = [], self.first_row
        for whole in wholes:
            part = copy.copy(self)
            part._whole, part.size, part.first_row = whole, whole.size, first_row
            first_row += part._count_rows()
            parts.append(part)
        return parts

    def _count_rows(self) -> int:
        n_rows = self._whole.n_rows or 0
        return n_rows - int(self._is_deleted(self._whole.first_row, n_rows).sum())

    def _stored_schema(self) -> pa.Schema:
        return pa.schema(map(columns.unmarked, self._schema))

    def _stored_chunks(self, request: Request) -> Generator[Chunk]:
        fields = list(map(self._schema.field, filter(self._is_column, request.names)))
        row = self._whole.first_row
        with contextlib.closing(self._whole.read(self._stored_request(request))) as chunks:
            for chunk in chunks:
                batch, row = chunk.data, row + chunk.passed_over
                is_deleted = self._is_deleted(row, len(batch))
                row += len(batch)
                if not fields:
                    batch = batch.select([])[int(is_deleted.sum()) :]
                else:
                    cells = [self._cells(batch, field) for field in fields]
                    batch = pa.RecordBatch.from_arrays(cells, [field.name for field in fields])
                    batch = batch.filter(to_arrow(~is_deleted)) if is_deleted.any() else batch
                yield chunk._replace(data=batch)

    def _is_column(self, name: str) -> bool:
        return bool(self._schema.get_field_index(name) >= 0)

    def _cells(self, batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
        if field.name in self.file.partitions:
            return pa.repeat(self.file.partitions[field.name][0], len(batch))
        if field.name in self._stored_names:
            return columns.conformed(batch.column(self._stored_names[field.name]), field)
        return columns.absent(field, len(batch))

    def _stored_request(self, request: Request) -> Request:
        stored = self._stored_names
        numbers = tuple(stored[name] for name in request.numbers if name in stored)
        verbatim = tuple(stored[name] for name in request.verbatim if name in stored)
        if not numbers + verbatim:  # some column has to give the chunks their lengths
            verbatim = (self._whole.schema().names[0],)
        skippable = 0 if self._deleted else request.skippable
        return dataclasses.replace(request, numbers=numbers, verbatim=verbatim, skippable=skippable)

    @functools.cached_property
    def _stored_names(self) -> dict[str, str]:
        """What the file calls each of the table's columns that it has."""
        with self.reporting(), self.file.open_seekable() as stored:
            schema = parquet.ParquetFile(stored).schema_arrow
        names = distinct_names(schema.names)
        indices = zip(self._schema.names, columns.indices(self._schema, list(schema)), strict=True)
        found = {name: names[index] for name, index in indices if index is not None}
        if not found and not any(field.metadata for field in schema):
            raise InputError(
                f"{self.name} has no field ids, and no column under a name that its table knows. "
                "Rewrite it with the table's own library."
            )
        return found

    def _is_deleted(self, start: int, count: int) -> NDArray[np.bool_]:
        first, skipped = divmod(start, 8)
        n_bytes = (skipped + count + 7) // 8
        bits = np.frombuffer(self._deleted[first : first + n_bytes].ljust(n_bytes, b"\0"), np.uint8)
        return np.unpackbits(bits, bitorder="little")[skipped : skipped + count].view(np.bool_)
