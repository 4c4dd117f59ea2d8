"""The part of a Parquet file that a request asks for, and the length of its chunks.

A column is stored as one or more leaves: a list has one, and a struct has one for each field.
"""

import functools
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice, pairwise
from typing import Any, NamedTuple, TypeVar

import pyarrow as pa

from streamclust.io.files import File
from streamclust.io.inputs import CHUNK_BYTES, Request
from streamclust.io.schemas import distinct_names
from streamclust.io.values import stored_children

Item = TypeVar("Item")

_COLUMN_CHUNK_BYTES = 32 << 10  # with less, a wide table spends its time in Python
_QUICK_CODECS = ("UNCOMPRESSED", "SNAPPY", "LZ4", "LZ4_RAW")
# Metadata tells only the mean length of text, so few rows are decoded at a time.
_TEXT_ROWS = 1024
_LARGE_TEXT_BYTES = 4 * CHUNK_BYTES  # the pages of a larger column chunk are looked at
_REMOTE_PAGES = 3  # but only so many over a network


class TextSize(NamedTuple):
    """Of text columns, where they are longest."""

    row_bytes: float = 0
    page_bytes: int = 0  # what the pages of large column chunks hold while they are decoded


class Selection:
    """The requested columns, in those of some row groups that hold rows. There must be one."""

    def __init__(self, file: File, reader: Any, groups: Sequence[int], request: Request) -> None:
        self._file, self._reader, self._request = file, reader, request
        self.footer = reader.metadata
        self.groups = [group for group in groups if self.footer.row_group(group).num_rows]
        self._leaves = _find_leaves(reader.schema_arrow, set(request.names))
        self.names = list(self._leaves)
        self.n_leaves = sum(map(len, self._leaves.values()))

    @property
    def decodes_quickly(self) -> bool:
        """Lists do not, under any codec: each element's position in them is decoded too."""
        first = self.footer.row_group(self.groups[0])
        return all(
            leaf.compression in _QUICK_CODECS and leaf.num_values <= first.num_rows
            for leaf in map(first.column, self.leaves(self.names))
        )

    @functools.cached_property
    def texts(self) -> list[str]:
        """The columns whose rows may differ much in size: text, and kept nested values."""
        # Not from the footer's `schema`, which refers back to it and so would keep it in memory.
        kept, first = set(self._request.verbatim), self.footer.row_group(self.groups[0])
        return [
            name
            for name, leaves in self._leaves.items()
            if any(
                leaf.physical_type == "BYTE_ARRAY" or (name in kept and leaf.path_in_schema != name)
                for leaf in map(first.column, leaves)
            )
        ]

    @functools.cached_property
    def text_sizes(self) -> dict[str, TextSize]:
        return {name: self._text_size(name) for name in self.texts}

    @functools.cached_property
    def chunk_rows(self) -> int:
        """Halve the requested length until a chunk is small enough, so that batches stay whole."""
        first = self.footer.row_group(self.groups[0])
        leaves = map(first.column, self.leaves(self.names))
        row_bytes = sum(max(8, self._value_bytes(leaf)) * leaf.num_values for leaf in leaves)
        return self._halved(self._request.rows, row_bytes / first.num_rows)

    def only(self, names: Sequence[str]) -> "Selection":
        request = replace(self._request, numbers=(), verbatim=tuple(names))
        return Selection(self._file, self._reader, self.groups, request)

    def leaves(self, names: Iterable[str]) -> list[int]:
        return [leaf for name in names for leaf in self._leaves[name]]

    def decode(self, reader: Any, names: list[str]) -> Generator[pa.RecordBatch]:
        """Some of the columns, in chunks. A reader serves one such call at a time."""
        sizes = [self.text_sizes[name].row_bytes for name in names if name in self.text_sizes]
        step = min(self.chunk_rows, _TEXT_ROWS) if sizes else self.chunk_rows
        step = self._halved(step, sum(sizes))
        batches = reader.iter_batches(step, self.groups, self.leaves(names), use_threads=False)
        for batch in self._gathered(batches) if step < self.chunk_rows else batches:
            yield batch if batch.schema.names == names else batch.rename_columns(names)

    def side_by_side(self, batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
        """All of the columns, from batches that hold a share each, in order."""
        if len(batches) == 1 and batches[0].schema.names == self.names:
            return batches[0]
        columns = [column for batch in batches for column in batch.columns]
        return pa.RecordBatch.from_arrays(columns, self.names)

    def zipped(self, streams: Sequence[Iterator[pa.RecordBatch]]) -> Generator[pa.RecordBatch]:
        """All of the columns, from streams that hold a share each and cut their rows apart."""
        rests: list[pa.RecordBatch | None] = [None] * len(streams)
        while True:
            pairs = zip(rests, streams, strict=True)
            heads: list[Any] = [
                next(stream, None) if rest is None else rest for rest, stream in pairs
            ]
            if any(head is None for head in heads):
                return
            count = min(map(len, heads))
            rests = [head[count:] if len(head) > count else None for head in heads]
            columns = {
                name: column
                for head in heads
                for name, column in zip(head.schema.names, head[:count].columns, strict=True)
            }
            del heads
            yield pa.RecordBatch.from_arrays([columns.pop(name) for name in self.names], self.names)

    def _gathered(self, steps: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Join short batches up to the end of a chunk, or to its size."""
        waiting, n_rows, n_bytes, room = [], 0, 0, chunk_bytes(len(self.names))
        for batch in steps:
            waiting.append(batch)
            n_rows += len(batch)
            n_bytes += batch.get_total_buffer_size()
            if n_rows >= self.chunk_rows or n_bytes >= room:
                yield pa.concat_batches(waiting) if len(waiting) > 1 else batch
                waiting, n_rows, n_bytes = [], n_rows % self.chunk_rows, 0
        if waiting:
            yield pa.concat_batches(waiting)

    def _halved(self, rows: int, row_bytes: float) -> int:
        while rows > 1 and rows * row_bytes > chunk_bytes(len(self.names)):
            rows = (rows + 1) // 2
        return rows

    @staticmethod
    def _value_bytes(leaf: Any) -> float:
        is_fixed = leaf.physical_type == "FIXED_LEN_BYTE_ARRAY"
        return float(leaf.total_uncompressed_size / max(1, leaf.num_values)) if is_fixed else 0

    def _text_size(self, name: str) -> TextSize:
        groups = [self.footer.row_group(group) for group in self.groups]
        row_bytes, page_bytes = 0.0, 0
        for index in self._leaves[name]:
            leaves = [group.column(index) for group in groups]
            pairs = zip(leaves, groups, strict=True)
            means = [leaf.total_uncompressed_size / group.num_rows for leaf, group in pairs]
            largest = max(leaves, key=lambda leaf: leaf.total_uncompressed_size)
            # A dictionary stores a text once, however many rows have it.
            found = self._pages(max(leaves, key=_dictionary_bytes), 1)
            if largest.total_uncompressed_size > _LARGE_TEXT_BYTES:
                own = self._pages(largest, _REMOTE_PAGES if self._file.is_remote else None)
                page_bytes += sum(page.unpacked_bytes for page in own if page.is_dictionary)
                page_bytes += max((p.packed_bytes + p.unpacked_bytes for p in own), default=0)
                found += own
            row_bytes += max(means + [p.unpacked_bytes / p.n_values for p in found if p.n_values])
        return TextSize(row_bytes, page_bytes)

    def _pages(self, leaf: Any, most: int | None) -> list[Any]:
        if leaf.total_uncompressed_size * _TEXT_ROWS <= CHUNK_BYTES:  # too small to matter
            return []
        from streamclust.io.formats.thrift import pages

        with self._file.open_seekable() as stored:
            return list(islice(pages(stored, leaf), most))


def chunk_bytes(n_columns: int) -> int:
    return max(CHUNK_BYTES, _COLUMN_CHUNK_BYTES * n_columns)


def shares(items: list[Item], count: int) -> list[list[Item]]:
    """`count` runs of about equal length."""
    bounds = (len(items) * share // count for share in range(count + 1))
    return [items[start:stop] for start, stop in pairwise(bounds)]


def _dictionary_bytes(leaf: Any) -> int:
    return int(leaf.data_page_offset - (leaf.dictionary_page_offset or leaf.data_page_offset))


def _find_leaves(schema: pa.Schema, wanted: set[str]) -> dict[str, range]:
    """By counting. Their paths cannot tell, since a name may hold dots."""
    found, first = {}, 0
    for name, kind in zip(distinct_names(schema.names), schema.types, strict=True):
        count = _count_leaves(kind)
        if name in wanted:
            found[name] = range(first, first + count)
        first += count
    return found


def _count_leaves(kind: pa.DataType) -> int:
    return sum(map(_count_leaves, stored_children(kind))) or 1
