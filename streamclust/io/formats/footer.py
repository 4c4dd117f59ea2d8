"""The lengths and sizes of Arrow IPC batches, which pyarrow tells only by unpacking them.

They lie in the FlatBuffers tables that the format's File.fbs and Message.fbs describe.
"""

import struct
from collections.abc import Callable, Iterator
from typing import NamedTuple

import pyarrow as pa

from streamclust.io.values import stored_children

CONTINUATION = b"\xff" * 4  # opens each message since 2019

_TRAILER = struct.Struct("<i6s")  # the footer's length, and ARROW1
_BLOCK = struct.Struct("<qi4xq")  # a message's offset, and the lengths of its header and body
_BUFFER = struct.Struct("<qq")  # its offset in the body, and its length
# The indices of fields in their tables.
_FOOTER_DICTIONARIES, _FOOTER_BATCHES = 2, 3
_MESSAGE_KIND, _MESSAGE_HEADER, _MESSAGE_BODY = 1, 2, 3
_BATCH_LENGTH, _BATCH_BUFFERS, _BATCH_COMPRESSION = 0, 2, 3
_DICTIONARY_DATA = 1
_DICTIONARY, _BATCH = 2, 3  # kinds of message
_PADDING_BYTES = 128  # more than a writer leaves before the footer, and less than any whole file


class Header(NamedTuple):
    """Of a message: a batch of rows, a dictionary or a schema."""

    body_bytes: int
    n_rows: int = 0
    is_compressed: bool = False
    is_dictionary: bool = False
    buffers: bytes = b""
    body_offset: int = 0  # in a file


def message_header(metadata: bytes, start: int = 0) -> Header:
    try:
        message = _Table(metadata, start)
        kind = metadata[message.field(_MESSAGE_KIND)]
        if kind not in (_DICTIONARY, _BATCH):
            return Header(message.long(_MESSAGE_BODY))
        batch = _Table(metadata, message.field(_MESSAGE_HEADER))
        if kind == _DICTIONARY:
            batch = _Table(metadata, batch.field(_DICTIONARY_DATA))
        return Header(
            body_bytes=message.long(_MESSAGE_BODY),
            n_rows=batch.long(_BATCH_LENGTH),
            is_compressed=bool(batch.field(_BATCH_COMPRESSION)),
            is_dictionary=kind == _DICTIONARY,
            buffers=batch.structs(_BATCH_BUFFERS, _BUFFER),
        )
    except (struct.error, IndexError) as error:
        raise ValueError("the header of a message is garbled") from error


def file_headers(stored: pa.NativeFile) -> Iterator[Header]:
    """Those of a file's dictionaries, and then of its batches."""
    for offset, header_bytes, _ in _blocks(stored):
        message = stored.read_at(header_bytes, offset)
        header = message_header(message, 8 if message.startswith(CONTINUATION) else 4)
        yield header._replace(body_offset=offset + header_bytes)


def unpacking_bytes(
    stored: pa.NativeFile, header: Header, schema: pa.Schema, fields: list[int]
) -> int:
    """The size of these fields of a file's batch, packed and unpacked together."""
    buffers = list(_BUFFER.iter_unpack(header.buffers))
    owners = [index for index, kind in enumerate(schema.types) for _ in range(_n_buffers(kind))]
    if len(owners) == len(buffers) and not header.is_dictionary:  # else count them all
        wanted = set(fields)
        buffers = [buffer for buffer, owner in zip(buffers, owners, strict=True) if owner in wanted]
    packed_copies = 1 if len(fields) == len(schema) else 2  # pyarrow copies a choice
    chosen = b"".join(_BUFFER.pack(*buffer) for buffer in buffers)
    unpacked = unpacked_bytes(header, chosen, lambda at: stored.read_at(8, header.body_offset + at))
    return packed_copies * sum(length for _, length in buffers) + unpacked


def unpacked_bytes(header: Header, buffers: bytes, opening_at: Callable[[int], bytes]) -> int:
    """A compressed buffer opens with its unpacked length, or -1 if it was not worth packing."""
    if not header.is_compressed:
        return 0
    openings = (opening_at(offset) for offset, length in _BUFFER.iter_unpack(buffers) if length)
    return sum(max(0, int.from_bytes(opening, "little", signed=True)) for opening in openings)


def _blocks(stored: pa.NativeFile) -> list[tuple[int, int, int]]:
    end = stored.size() - _TRAILER.size
    try:
        length, magic = _TRAILER.unpack(stored.read_at(_TRAILER.size, max(0, end)))
        if magic != b"ARROW1" or not 0 < length < end:
            raise ValueError("its footer is missing, or other bytes follow it")
        footer = _Table(stored.read_at(length, end - length), 0)
        listed = (footer.structs(kind, _BLOCK) for kind in (_FOOTER_DICTIONARIES, _FOOTER_BATCHES))
        blocks = list(_BLOCK.iter_unpack(b"".join(listed)))
    except struct.error as error:
        raise ValueError("its list of batches is cut short") from error
    # The last file's footer would point into the first file, whose rows alone would be read.
    # Without batches, a file holds only its schema, which the footer repeats.
    if end - length - max(map(sum, blocks), default=length) > _PADDING_BYTES:
        raise ValueError("it holds several files, one after another; give them apart")
    return blocks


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

    def field(self, index: int) -> int:
        """Where its value lies, or 0 if it has none."""
        entry = 4 + 2 * index
        if entry >= _number("<H", self._data, self._index):
            return 0
        offset = _number("<H", self._data, self._index + entry)
        return self._start + offset if offset else 0

    def long(self, index: int) -> int:
        at = self.field(index)
        return _number("<q", self._data, at) if at else 0

    def structs(self, index: int, layout: struct.Struct) -> bytes:
        if not (pointer := self.field(index)):
            return b""
        start = pointer + _number("<I", self._data, pointer)
        return self._data[start + 4 : start + 4 + layout.size * _number("<I", self._data, start)]
