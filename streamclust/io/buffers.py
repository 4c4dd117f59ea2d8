"""Between NumPy and Arrow through raw buffers: pyarrow's own converters import pandas."""

import weakref
from collections import deque
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from streamclust.arrays import Flags

_MOST_SPARE = 4  # as many as a scan has under way


class Recycler:
    """Empty arrays whose memory is used again once nothing refers to them.

    malloc would fault the pages of each large array in anew, and Arrow's pool hoards them.
    """

    def __init__(self) -> None:
        self._spare: deque[pa.Buffer] = deque(maxlen=_MOST_SPARE)

    def empty(self, shape: tuple[int, int], dtype: DTypeLike) -> NDArray[Any]:
        size = shape[0] * shape[1] * np.dtype(dtype).itemsize
        if not self._spare or (memory := self._spare.pop()).size < size:
            memory = pa.allocate_buffer(size, pa.system_memory_pool())
        array: NDArray[Any] = np.ndarray(shape, dtype, buffer=memory)
        weakref.finalize(array, self._spare.append, memory)  # each view refers to `array`
        return array


def to_arrow(values: NDArray[Any], present: Flags | None = None) -> pa.Array:
    data = _bits(values) if values.dtype == bool else pa.py_buffer(np.ascontiguousarray(values))
    validity = None if present is None else _bits(present)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [validity, data])


def text_array(texts: Sequence[str]) -> pa.Array:
    encoded = [text.encode(errors="replace") for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(encoded))]
    return pa.Array.from_buffers(pa.string(), len(texts), buffers)


def to_flags(array: pa.Array) -> Flags:
    """A boolean array, in which null is False."""
    validity, data = array.buffers()
    flags = _unpack(data, array)
    return flags & _unpack(validity, array) if array.null_count else flags


def to_numpy(array: pa.Array) -> NDArray[Any]:
    """An integer or float array: a view, or a copy with NaN for each null."""
    kind = "f" if pa.types.is_floating(array.type) else "i"
    kind = "u" if pa.types.is_unsigned_integer(array.type) else kind
    dtype = np.dtype(f"{kind}{array.type.byte_width}")
    validity, data = array.buffers()
    if len(array) == 0:
        return np.empty(0, dtype)
    values = np.frombuffer(data, dtype, len(array), array.offset * dtype.itemsize)
    if array.null_count:
        return np.where(_unpack(validity, array), values, np.float32("nan"))
    return values


def _bits(flags: Flags) -> pa.Buffer:
    return pa.py_buffer(np.packbits(flags, bitorder="little"))


def _unpack(bits: pa.Buffer, array: pa.Array) -> Flags:
    if len(array) == 0:
        return np.empty(0, bool)
    byte, bit = divmod(array.offset, 8)
    packed = np.frombuffer(bits, np.uint8, offset=byte)
    return np.unpackbits(packed, count=bit + len(array), bitorder="little")[bit:].view(bool)
