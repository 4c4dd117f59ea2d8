"""Wide Parquet, a few columns at a time.

Reading page by page holds some pages of every column at once, which for thousands of columns is
more than the rows themselves. Here a window of rows is filled one slab of columns after another.
pyarrow cannot seek within a row group, so each further window decodes the earlier ones again.
"""

import functools
import math
from collections.abc import Generator
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from streamclust.io.background import ordered_map
from streamclust.io.formats.selection import Selection, shares

_PAGE_BYTES = 1 << 20  # as the common writers cut them
_WINDOW_BYTES = 96 << 20  # of decoded rows. A smaller window has more decoded again.
_MOST_WINDOWS = 8  # in a row group, which bounds the decoding that is done again
_SLAB_BYTES = 8 << 20  # of the neighbouring columns, a slab, that one thread decodes at a time
_WINDOW_WASTE = 1.25  # resident bytes for each decoded one


class Footprint(NamedTuple):
    """The memory that some columns of a row group take, judged by its metadata."""

    n_rows: int
    decoded_bytes: int
    page_bytes: int  # held while they are read page by page
    n_leaves: int

    @property
    def window_rows(self) -> int:
        count = min(_MOST_WINDOWS, self.decoded_bytes // _WINDOW_BYTES + 1)
        return math.ceil(self.n_rows / count)

    @property
    def slab_leaves(self) -> int:
        return max(1, _SLAB_BYTES * self.n_leaves // self._slab_total)

    def window_bytes(self, threads: int) -> int:
        slab_bytes = self._slab_total * self.slab_leaves // self.n_leaves
        return int(_WINDOW_WASTE * self._one_window) + 2 * threads * slab_bytes

    @property
    def _one_window(self) -> int:
        return self.decoded_bytes * self.window_rows // self.n_rows

    @property
    def _slab_total(self) -> int:
        return max(1, self.page_bytes + self._one_window)


def footprint(wanted: Selection, buffer_bytes: int) -> Footprint:
    """Of the longest row group."""
    group = max(map(wanted.footer.row_group, wanted.groups), key=lambda group: group.num_rows)
    decoded = pages = 0
    for column in map(group.column, wanted.leaves(wanted.names)):
        stored = column.total_uncompressed_size
        value_bytes = 4 if column.physical_type in ("FLOAT", "INT32", "BOOLEAN") else 8
        is_text = column.physical_type == "BYTE_ARRAY"
        decoded += value_bytes * column.num_values + is_text * stored
        copies = 2 + column.has_dictionary_page  # packed, unpacked, and the decoded dictionary
        pages += min(buffer_bytes, column.total_compressed_size) + copies * min(stored, _PAGE_BYTES)
    return Footprint(group.num_rows, decoded, pages, wanted.n_leaves)


def read_windows(
    readers: list[Any], wanted: Selection, slab_columns: int, rows: int
) -> Generator[pa.RecordBatch]:
    """Up to `rows` at a time. Each reader serves a thread, and decodes a share of the slabs."""
    slabs = [
        wanted.leaves(wanted.names[first : first + slab_columns])
        for first in range(0, len(wanted.names), slab_columns)
    ]
    threads = len(readers)
    slabs_by_thread = shares(slabs, threads)

    def decode_share(group: int, window: int, thread: int) -> list[pa.RecordBatch]:
        decoded = []
        for leaves in slabs_by_thread[thread]:
            batches = readers[thread].iter_batches(rows, [group], leaves, use_threads=False)
            if (batch := next(islice(batches, window, None), None)) is None:
                raise ValueError("a row group holds fewer rows than it promises")
            decoded.append(batch)
        return decoded

    for group in wanted.groups:
        for window in range(math.ceil(wanted.footer.row_group(group).num_rows / rows)):
            decode = functools.partial(decode_share, group, window)
            decoded = ordered_map(decode, range(threads), threads, threads - 1)
            yield wanted.side_by_side([batch for share in decoded for batch in share])
