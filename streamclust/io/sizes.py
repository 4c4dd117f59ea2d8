"""The size of each row once it is decoded. A mean would hide text that is long in places."""

import numpy as np
import pyarrow as pa
from pyarrow import types

from streamclust.arrays import Ints
from streamclust.io.values import plain

_OFFSET_BYTES = 4


def running_bytes(batch: pa.RecordBatch) -> Ints:
    """(n + 1,): the size of the rows before each row. The batch need not be validated in full."""
    total = np.zeros(len(batch) + 1, np.int64)
    for cells in batch.columns:
        total += _running(cells)
    return total


def rows_to_fill(running: Ints, start: int, room: int) -> int:
    """How many rows from `start` on fill `room`, the last one perhaps exceeding it."""
    stop = int(running.searchsorted(running[start] + room))
    return max(1, min(stop, len(running) - 1) - start)


def _running(cells: pa.Array) -> Ints:
    kind, indices = cells.type, np.arange(len(cells) + 1)
    if len(cells) == 0:
        return indices
    if types.is_string(kind) or types.is_binary(kind):
        return _offsets(cells, np.int32) + _OFFSET_BYTES * indices
    if types.is_large_string(kind) or types.is_large_binary(kind):
        return _offsets(cells, np.int64) + _OFFSET_BYTES * indices
    if types.is_list(kind) or types.is_large_list(kind):
        offsets = _offsets(cells, np.int32 if types.is_list(kind) else np.int64)
        elements = _running(cells.values.slice(cells.offsets[0].as_py(), max(0, offsets[-1])))
        return elements.take(offsets, mode="clip") + _OFFSET_BYTES * indices
    if types.is_struct(kind):
        return sum((_running(cells.field(index)) for index in range(kind.num_fields)), 0 * indices)
    if types.is_string_view(kind) or types.is_binary_view(kind):
        lengths = _stored(cells, np.int32, 4 * len(cells), 4 * cells.offset)[::4]
        return _summed(lengths) + _OFFSET_BYTES * indices
    if types.is_dictionary(kind) and len(cells.dictionary):
        codes = _stored(cells, f"i{kind.index_type.byte_width}", len(cells), cells.offset)
        codes = codes.view(str(kind.index_type)).astype(np.int64)
        return _summed(np.diff(_running(cells.dictionary)).take(codes, mode="clip"))
    sample = plain(cells[:1]) if types.is_run_end_encoded(kind) else cells
    return indices * max(1, int(sample.nbytes) // len(sample))


def _offsets(cells: pa.Array, dtype: type) -> Ints:
    offsets = _stored(cells, dtype, len(cells) + 1, cells.offset).astype(np.int64)
    return offsets - int(offsets[0])


def _stored(cells: pa.Array, dtype: type | str, count: int, first: int) -> Ints:
    return np.frombuffer(cells.buffers()[1], dtype, count, first * np.dtype(dtype).itemsize)


def _summed(sizes: Ints) -> Ints:
    return np.concatenate([[0], sizes.cumsum(dtype=np.int64)])
