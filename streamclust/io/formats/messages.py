"""Hand pyarrow the messages of Arrow IPC streams, once it is known that each one fits in memory."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import pyarrow as pa

from streamclust.io.formats.footer import CONTINUATION, Header, message_header, unpacked_bytes

_END = CONTINUATION + bytes(4)


class Messages:
    """One stream after another, as a file that pyarrow reads.

    `require` is told what a batch is about to take, with the dictionaries before it.
    """

    closed = False

    def __init__(self, stream: Any, require: Callable[[int], None]) -> None:
        self._stream, self._require = stream, require
        self._is_mapped = isinstance(stream, pa.BufferReader)
        self._waiting: deque[Any] = deque()
        self._opening = b""  # of a further stream
        self._dictionaries = self.held_bytes = 0

    def read(self, count: int) -> Any:
        """pyarrow asks for just the parts that `_next_parts` cuts, except for empty ones."""
        if count == 0:
            return b""
        if not self._waiting:
            self._waiting += filter(len, self._next_parts())
        return self._waiting.popleft()

    read_buffer = read

    def has_another_stream(self) -> bool:
        self._waiting.clear()
        self._opening = bytes(self._stream.read(4))
        if self._opening not in (b"", CONTINUATION):
            raise ValueError("other bytes follow the end of its stream")
        return bool(self._opening)

    def sizes(self) -> Iterator[int]:
        """Pass over all messages, without unpacking them."""
        while self._next_parts()[-1] != bytes(4) or self.has_another_stream():
            yield self.held_bytes

    def _next_parts(self) -> list[Any]:
        opening, self._opening = self._opening or bytes(self._stream.read(4)), b""
        if not opening:  # a stream need not mark its end
            return [_END[:4], _END[4:]]
        # Streams from before 2019 have no continuation mark.
        parts = [opening, self._exactly(4)] if opening == CONTINUATION else [opening]
        if not (length := int.from_bytes(parts[-1], "little", signed=True)):
            return [bytes(part) for part in parts]
        metadata = bytes(self._exactly(length))
        header = message_header(metadata)
        held = self._dictionaries + (0 if self._is_mapped else header.body_bytes)
        self._require(held)
        body = self._exactly(header.body_bytes)
        self.held_bytes = held + _unpacked_bytes(header, body)
        self._require(self.held_bytes)
        if header.is_dictionary:
            self._dictionaries = self.held_bytes
        return [*parts, metadata, pa.py_buffer(body)]

    def _exactly(self, count: int) -> Any:
        read = self._stream.read_buffer if self._is_mapped else self._stream.read
        if count < 0 or len(data := read(count)) < count:
            raise EOFError("it ends in the middle of a message")
        return data


def _unpacked_bytes(header: Header, body: Any) -> int:
    view = memoryview(body)
    return unpacked_bytes(header, header.buffers, lambda offset: bytes(view[offset : offset + 8]))
