"""The lengths and sizes of an Arrow IPC file's batches, which pyarrow tells only by unpacking them.

They lie in the FlatBuffers tables that the format's File.fbs and Message.fbs describe.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from streamclust.io.values import stored_children

_TRAILER = struct.Struct("<i6s")  # the footer's length, and ARROW1
_BLOCK = struct.Struct("<qi4xq")  # a message's offset, and the lengths of its header and body
_BUFFER = struct.Struct("<qq")  # its offset in the body, and its length
# The places of fields in their tables.
_FOOTER_BATCHES, _MESSAGE_HEADER = 3, 2
_BATCH_LENGTH, _BATCH_BUFFERS, _BATCH_COMPRESSION = 0, 2, 3


class BatchHeader(NamedTuple):
    n_rows: int
    is_compressed: bool
    body_offset: int
    body_bytes: int
    buffers: bytes


def batch_headers(stored: pa.NativeFile) -> Iterator[BatchHeader]:
    end = stored.size() - _TRAILER.size
    try:
        length, _ = _TRAILER.unpack(stored.read_at(_TRAILER.size, end))
        footer = _Table(stored.read_at(length, end - length), 0)
        blocks = footer.structs(_FOOTER_BATCHES, _BLOCK)
        for offset, header_bytes, body_bytes in _BLOCK.iter_unpack(blocks):
            message = stored.read_at(header_bytes, offset)
            prefix = 8 if message.startswith(b"\xff" * 4) else 4  # 4 in files from before 2019
            batch = _Table(message, _Table(message, prefix).field(_MESSAGE_HEADER))
            yield BatchHeader(
                n_rows=batch.long(_BATCH_LENGTH),
                is_compressed=bool(batch.field(_BATCH_COMPRESSION)),
                body_offset=offset + header_bytes,
                body_bytes=body_bytes,
                buffers=batch.structs(_BATCH_BUFFERS, _BUFFER),
            )
    except struct.error as error:
        raise ValueError("its list of batches is cut short") from error


def unpacking_bytes(
    stored: pa.NativeFile, header: BatchHeader, schema: pa.Schema, fields: list[int]
) -> int:
    """The size of these fields of a compressed batch, packed and unpacked together."""
    buffers = list(_BUFFER.iter_unpack(header.buffers))
    owners = [place for place, kind in enumerate(schema.types) for _ in range(_n_buffers(kind))]
    if len(owners) == len(buffers):  # else a type has a varying number, so count them all
        wanted = set(fields)
        buffers = [buffer for buffer, owner in zip(buffers, owners, strict=True) if owner in wanted]
    packed_copies = 1 if len(fields) == len(schema) else 2  # pyarrow copies a choice
    total = 0
    for offset, length in buffers:
        if length:  # it opens with its unpacked length, or -1 if it was not worth packing
            opening = stored.read_at(8, header.body_offset + offset)
            total += packed_copies * length + max(0, int.from_bytes(opening, "little", signed=True))
    return total


def _n_buffers(kind: pa.DataType) -> int:
    kind = getattr(kind, "storage_type", kind)
    children = sum(map(_n_buffers, stored_children(kind)))
    return 0 if pa.types.is_null(kind) else int(kind.num_buffers + children)


def _number(layout: str, data: bytes, at: int) -> int:
    return int(struct.unpack_from(layout, data, at)[0])


class _Table:
    """It opens with the distance back to its index, which has its own length and then offsets."""

    def __init__(self, data: bytes, pointer: int) -> None:
        self._data = data
        self._start = pointer + _number("<I", data, pointer)
        self._index = self._start - _number("<i", data, self._start)

    def field(self, place: int) -> int:
        """Where its value lies, or 0 if it has none."""
        entry = 4 + 2 * place
        if entry >= _number("<H", self._data, self._index):
            return 0
        offset = _number("<H", self._data, self._index + entry)
        return self._start + offset if offset else 0

    def long(self, place: int) -> int:
        at = self.field(place)
        return _number("<q", self._data, at) if at else 0

    def structs(self, place: int, layout: struct.Struct) -> bytes:
        if not (pointer := self.field(place)):
            return b""
        start = pointer + _number("<I", self._data, pointer)
        return self._data[start + 4 : start + 4 + layout.size * _number("<I", self._data, start)]
