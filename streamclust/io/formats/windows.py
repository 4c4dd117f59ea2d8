"""Wide Parquet, a few columns at a time.

Reading page by page holds some pages of every column at once, which for thousands of columns is
more than the rows themselves. Here a window of rows is filled one slab of columns after another.
pyarrow cannot seek within a row group, so each further window decodes the earlier ones again.
"""

from collections.abc import Generator
from itertools import islice
from typing import Any, NamedTuple

import pyarrow as pa

from streamclust.io.background import ordered_map

_PAGE_BYTES = 1 << 20  # as the common writers cut them
_WINDOW_BYTES = 96 << 20
_MOST_WINDOWS = 8  # in a row group, which bounds the decoding that is done again
_SLAB_BYTES = 8 << 20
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
        return max(1, -(-self.n_rows // count))

    @property
    def slab_leaves(self) -> int:
        return max(1, _SLAB_BYTES * self.n_leaves // self._slab_total)

    def window_bytes(self, threads: int) -> int:
        slab_bytes = self._slab_total * self.slab_leaves // self.n_leaves
        return int(_WINDOW_WASTE * self._one_window) + 2 * threads * slab_bytes

    @property
    def _one_window(self) -> int:
        return self.decoded_bytes * self.window_rows // max(1, self.n_rows)

    @property
    def _slab_total(self) -> int:
        return max(1, self.page_bytes + self._one_window)


def footprint(group: Any, leaves: list[int], buffer_bytes: int) -> Footprint:
    decoded = pages = 0
    for column in map(group.column, leaves):
        stored = column.total_uncompressed_size
        value_bytes = 4 if column.physical_type in ("FLOAT", "INT32", "BOOLEAN") else 8
        is_text = column.physical_type == "BYTE_ARRAY"
        decoded += value_bytes * column.num_values + is_text * stored
        copies = 2 + column.has_dictionary_page  # packed, unpacked, and the decoded dictionary
        pages += min(buffer_bytes, column.total_compressed_size) + copies * min(stored, _PAGE_BYTES)
    return Footprint(group.num_rows, decoded, pages, len(leaves))


def read_windows(
    readers: list[Any], groups: list[int], columns: list[list[int]], size: Footprint, rows: int
) -> Generator[list[pa.Array]]:
    """The columns, each given by its leaves, up to `rows` at a time. A reader serves a thread."""
    step = size.slab_leaves
    slabs = [
        [leaf for leaves in columns[first : first + step] for leaf in leaves]
        for first in range(0, len(columns), step)
    ]

    def decode(job: tuple[int, int, int]) -> list[pa.Array]:
        team, group, window = job
        arrays = []
        for slab in slabs[len(slabs) * team // teams : len(slabs) * (team + 1) // teams]:
            batches = readers[team].iter_batches(rows, [group], slab, use_threads=False)
            if (batch := next(islice(batches, window, None), None)) is None:
                raise ValueError("a row group holds fewer rows than it promises")
            arrays += batch.columns
        return arrays

    teams = len(readers)
    for group in groups:
        for window in range(-(-readers[0].metadata.row_group(group).num_rows // rows)):
            jobs = [(team, group, window) for team in range(teams)]
            yield [a for share in ordered_map(decode, jobs, teams, teams - 1) for a in share]
