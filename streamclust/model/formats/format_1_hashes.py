"""The hashes by which a ledger of format 1 knows a file: of its size, its bytes and its end."""

import io
from typing import Any, NamedTuple

import xxhash

_SAMPLES = 256
_SAMPLE_BYTES = 1 << 16  # and as many at the end
_READ_BYTES = 1 << 20


class Hashes(NamedTuple):
    sample: str
    digest: str


def is_sampled_whole(size: int) -> bool:
    return size // _SAMPLES <= _SAMPLE_BYTES


def hashes_of(stream: Any, size: int) -> Hashes:
    """In one pass over a stream of `size` bytes."""
    sample, whole = (xxhash.xxh3_128(str(size).encode()) for _ in range(2))
    every = _READ_BYTES if is_sampled_whole(size) else size // _SAMPLES
    reader, end = io.BufferedReader(stream), b""  # a download's own reads can fall short
    for start in range(0, size, every):
        stop = min(start + every, size)
        for offset in range(start, stop, _READ_BYTES):
            data = reader.read(min(_READ_BYTES, stop - offset))
            whole.update(data)
            if offset == start:
                sample.update(data[:_SAMPLE_BYTES])
            end = (end + data[-_SAMPLE_BYTES:])[-_SAMPLE_BYTES:]
    reader.detach()
    sample.update(end)
    whole.update(end)
    return Hashes((whole if is_sampled_whole(size) else sample).hexdigest(), whole.hexdigest())
