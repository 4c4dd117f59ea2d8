"""A Parquet file's footer. Parsed, one of many row groups can take more than all the rest."""

from typing import Any, NamedTuple

import pyarrow as pa
from pyarrow import parquet

from streamclust.io.files import File
from streamclust.machine.allocator import release_unused
from streamclust.machine.limits import MemoryLimits

_MAGIC = b"PAR1"
_SMALL_BYTES = 1 << 19  # a footer up to this size fits in the slack of any plan
_SCHEMA_BYTES = 8 << 20  # holds the schema of the widest table that is read
_PARSED_BYTES = 900  # for each column chunk, as measured
_STORED_BYTES = 100  # likewise. What a footer has beyond that is long text, which is copied.
_INDEX_BYTES = 1 << 20  # page indexes and bloom filters, which lie between the rows and the footer


class Footer(NamedTuple):
    metadata: Any
    held_bytes: int


_recent: dict[File, Footer] = {}


def recent_footer(file: File, limits: MemoryLimits) -> Footer:
    """A file is looked at several times before its scan, and a footer can take long to parse."""
    if (footer := _recent.get(file)) is None:
        forget_footer()
        with file.open_seekable() as stored:
            if held := _parsed_bytes(stored):
                limits.require_to_read(
                    held,
                    f"The footer of {file.name} takes {held / 1e6:.0f}MB to read; with fewer and "
                    "longer row groups it would take less.",
                )
            footer = _recent[file] = Footer(parquet.read_metadata(stored), held)
    return footer


def forget_footer() -> None:
    was_large = any(footer.held_bytes for footer in list(_recent.values()))
    _recent.clear()
    if was_large:
        release_unused()


def refuse_concatenated(file: File, metadata: Any) -> None:
    """The last file's footer would point into the first file, whose rows alone would be read."""
    if not metadata.num_row_groups or not metadata.num_columns:
        return
    last = metadata.row_group(metadata.num_row_groups - 1).column(metadata.num_columns - 1)
    rows_end = (last.dictionary_page_offset or last.data_page_offset) + last.total_compressed_size
    with file.open_seekable() as stored:
        # The earlier files add their length to what lies between the rows and the footer.
        if (gap := stored.size() - 8 - metadata.serialized_size - rows_end) > 0:
            start = max(0, gap - _INDEX_BYTES)
            if 2 * _MAGIC in stored.read_at(gap + len(_MAGIC) - start, start):
                raise ValueError("it holds several files, one after another; give them apart")


def _parsed_bytes(stored: pa.NativeFile) -> int:
    if (size := stored.size()) <= _SMALL_BYTES:
        return 0
    trailer = stored.read_at(8, size - 8)
    length = int.from_bytes(trailer[:4], "little")
    if trailer[4:] != _MAGIC or not _SMALL_BYTES < length < size - 8:
        return 0
    from streamclust.io.formats.thrift import count_column_chunks

    n_chunks = count_column_chunks(stored.read_at(min(length, _SCHEMA_BYTES), size - 8 - length))
    n_chunks = min(n_chunks, length)  # a garbled count is for pyarrow to refuse
    return _PARSED_BYTES * n_chunks + length + max(0, length - _STORED_BYTES * n_chunks)
