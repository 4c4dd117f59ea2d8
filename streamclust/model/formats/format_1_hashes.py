"""The hashes by which a ledger of format 1 knows a file: of its size, its bytes and its end."""

import contextlib
import io
from collections.abc import Collection
from pathlib import Path
from typing import Any

import xxhash

from streamclust.errors import InputError
from streamclust.io.digests import hash_stream
from streamclust.io.faults import reporting_faults
from streamclust.io.files import File, FileInput
from streamclust.model.records import Record, size_and_stamp

_SAMPLES = 256
_SAMPLE_BYTES = 1 << 16  # and as many at the end
_READ_BYTES = 1 << 20


def comparable_hashes(
    item: FileInput, sizes: Collection[int | None]
) -> tuple[str | None, str | None]:
    """A file's `sample` and `digest`, if it has one of these sizes as it is stored or unpacked."""
    with item.reporting():
        if item.size is not None and item.size in sizes:
            with item.file.open_stored() as stored:
                return hashes_of(stored, item.size)
        if sizes and (item.file.codec or item.size is None) and item.hashed().length in sizes:
            with item.file.open_stream() as (stream, _):
                return hashes_of(stream, item.hashed().length)
    return None, None


def rehashed(record: Record) -> Record:
    """A record of format 1 gains today's hashes, if its file is still there unchanged.

    That format hashed a packed file as it was stored, which matches no other packing.
    """
    if record.head or not (record.sample and record.stamp):
        return record
    with contextlib.suppress(InputError), reporting_faults(record.name):
        if size_and_stamp(Path(record.name)) == (record.size, record.stamp):
            with File(record.name, record.name, record.size).open_stream() as (stream, _):
                return record.with_digest(hash_stream(stream, whole=True))
    return record


def is_sampled_whole(size: int) -> bool:
    return size // _SAMPLES <= _SAMPLE_BYTES


def hashes_of(stream: Any, size: int) -> tuple[str, str]:
    """The `sample` and the `digest`, in one pass over a stream of `size` bytes."""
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
    return (whole if is_sampled_whole(size) else sample).hexdigest(), whole.hexdigest()
