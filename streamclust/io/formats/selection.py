"""The part of a Parquet file that a request asks for, and the length of its chunks.

A column is stored as one or more leaves: a list has one, and a struct has one for each field.
"""

import functools
from collections.abc import Generator, Iterable, Sequence
from itertools import pairwise
from typing import Any, TypeVar

import pyarrow as pa

from streamclust.io.inputs import CHUNK_BYTES, Request
from streamclust.io.schemas import distinct_names
from streamclust.io.values import stored_children

Item = TypeVar("Item")

_COLUMN_CHUNK_BYTES = 32 << 10  # with less, a wide table spends its time in Python
_PROBED_ROWS = 64
_QUICK_CODECS = ("UNCOMPRESSED", "SNAPPY", "LZ4", "LZ4_RAW")


class Selection:
    """The requested columns, in those of some row groups that hold rows. There must be one."""

    def __init__(self, reader: Any, groups: range, request: Request) -> None:
        self._reader, self._request = reader, request
        self.footer = reader.metadata
        self.groups = [group for group in groups if self.footer.row_group(group).num_rows]
        self._leaves = _find_leaves(reader.schema_arrow, set(request.names))
        self.names = list(self._leaves)
        self.n_leaves = sum(map(len, self._leaves.values()))

    @property
    def decodes_quickly(self) -> bool:
        """Lists do not, under any codec: each element's place in them is decoded too."""
        first = self.footer.row_group(self.groups[0])
        return all(
            leaf.compression in _QUICK_CODECS and leaf.num_values <= first.num_rows
            for leaf in map(first.column, self.leaves(self.names))
        )

    @functools.cached_property
    def chunk_rows(self) -> int:
        """Halve the requested length until a chunk is small enough, so that batches stay whole."""
        kept = set(self._request.verbatim)
        row_bytes = sum(self._row_bytes(name, name in kept) for name in self.names)
        rows = self._request.rows
        while rows > 1 and rows * row_bytes > chunk_bytes(len(self.names)):
            rows = (rows + 1) // 2
        return rows

    def leaves(self, names: Iterable[str]) -> list[int]:
        return [leaf for name in names for leaf in self._leaves[name]]

    def decode(self, reader: Any, names: list[str]) -> Generator[pa.RecordBatch]:
        """Some of the columns, in chunks. A reader serves one thread."""
        leaves = self.leaves(names)
        for batch in reader.iter_batches(self.chunk_rows, self.groups, leaves, use_threads=False):
            yield batch if batch.schema.names == names else batch.rename_columns(names)

    def side_by_side(self, batches: Sequence[pa.RecordBatch]) -> pa.RecordBatch:
        """All of the columns, from batches that hold a share each."""
        if len(batches) == 1 and batches[0].schema.names == self.names:
            return batches[0]
        columns = [column for batch in batches for column in batch.columns]
        return pa.RecordBatch.from_arrays(columns, self.names)

    def _row_bytes(self, name: str, is_kept: bool) -> float:
        """Once decoded, judged by the first row group."""
        group, leaves = self.footer.row_group(self.groups[0]), self._leaves[name]
        stored = list(map(group.column, leaves))
        sizes = [8 * sum(leaf.num_values for leaf in stored) / group.num_rows]
        if is_kept:
            sizes.append(sum(leaf.total_uncompressed_size for leaf in stored) / group.num_rows)
            if any(_may_repeat_text(leaf) for leaf in stored):
                start = self._reader.iter_batches(
                    _PROBED_ROWS, self.groups[:1], leaves, use_threads=False
                )
                probe = next(start)
                sizes.append(probe.nbytes / len(probe))
        return float(max(sizes))


def chunk_bytes(n_columns: int) -> int:
    return max(CHUNK_BYTES, _COLUMN_CHUNK_BYTES * n_columns)


def shares(items: list[Item], count: int) -> list[list[Item]]:
    """`count` runs of about equal length."""
    bounds = (len(items) * share // count for share in range(count + 1))
    return [items[start:stop] for start, stop in pairwise(bounds)]


def _may_repeat_text(leaf: Any) -> bool:
    """A dictionary stores a text once, however many rows have it."""
    return bool(leaf.physical_type == "BYTE_ARRAY" and leaf.has_dictionary_page)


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
