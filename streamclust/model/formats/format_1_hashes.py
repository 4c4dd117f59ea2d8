"""Hash a file's stored bytes: its size, runs from regular places, and its end.

Saved models hold these hashes, so what goes into them must stay as it is.
"""

import contextlib
import io
from collections.abc import Generator

import xxhash

from streamclust.io.background import ordered_map
from streamclust.io.files import File
from streamclust.io.formats.readers import format_by_name

_SAMPLES = 256
_SAMPLE_BYTES = 1 << 16  # and as many at the end, where Parquet describes itself
_READ_BYTES = 1 << 20
_REQUESTS_AT_ONCE = 8  # to an object store, where each read waits for an answer


def is_sampled_whole(size: int) -> bool:
    return size // _SAMPLES <= _SAMPLE_BYTES


def hash_whole(file: File, size: int) -> str:
    return _hash(file, size, every=_READ_BYTES, length=_READ_BYTES)


def hash_sample(file: File, size: int) -> str:
    if is_sampled_whole(size):
        return hash_whole(file, size)
    return _hash(file, size, every=size // _SAMPLES, length=_SAMPLE_BYTES)


def _hash(file: File, size: int, every: int, length: int) -> str:
    is_web = file.name.startswith(("http://", "https://"))
    is_download = is_web and format_by_name(file.name) in ("csv", "jsonl")  # which cannot seek
    read_runs = _read_through if is_download else _read_at_places
    state = xxhash.xxh3_128(str(size).encode())
    with contextlib.closing(read_runs(file, size, every, length)) as runs:
        for run in runs:
            state.update(run)
    return state.hexdigest()


def _read_at_places(file: File, size: int, every: int, length: int) -> Generator[bytes]:
    starts = [*range(0, size, every), max(0, size - _SAMPLE_BYTES)]
    # fsspec serves one read at a time, and reads ahead by itself.
    is_object = file.is_remote and not file.filesystem.type_name.startswith("py::")
    ahead = _REQUESTS_AT_ONCE if is_object else 0
    with file.open_stored() as stored:

        def read(start: int) -> bytes:
            run: bytes = stored.read_at(min(length, size - start), start)
            return run

        yield from ordered_map(read, starts, _REQUESTS_AT_ONCE, ahead)


def _read_through(file: File, size: int, every: int, length: int) -> Generator[bytes]:
    """The same runs, in one pass from front to back."""
    end = b""
    with io.BufferedReader(file.open_stored()) as stored:  # a download's reads can fall short
        for start in range(0, size, every):
            stop = min(start + every, size)
            for place in range(start, stop, length):
                piece = stored.read(min(length, stop - place))
                if place == start:
                    yield piece
                end = (end + piece)[-_SAMPLE_BYTES:]
    yield end
