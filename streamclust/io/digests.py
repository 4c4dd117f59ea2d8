"""Hash a file's whole content, after unpacking, while it is being read.

The content is cut into blocks. Each is hashed with its number as the seed, and the hashes are
added up, so that threads and dask workers can each hash some blocks. Saved models hold these
hashes, so what goes into them must stay as it is.
"""

import contextlib
import io
import math
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import xxhash

from streamclust.io.background import ordered_map

BLOCK_BYTES = 1 << 18  # so that a block is hashed from the processor's own cache
BLOCKS_PER_STEP = 64  # worth handing to another thread
_BLOCKS_PER_REQUEST, _LARGE_REQUESTS = 16, 4  # at once, since each remote read has a delay


@dataclass(frozen=True, slots=True)
class Digest:
    """Of some blocks of a file."""

    head: int = 0  # the hash of the file's first block, if it is among them
    total: int = 0
    length: int = 0
    is_whole: bool = True  # False if only the first block was asked for, and there are more

    @classmethod
    def of_block(cls, number: int, data: Any) -> "Digest":
        value = xxhash.xxh3_128_intdigest(data, seed=number) if len(data) else 0
        return cls(value if number == 0 else 0, value, len(data))

    @property
    def content(self) -> str:
        """The total, as a model stores it."""
        return f"{self.total:032x}"

    def __add__(self, other: "Digest") -> "Digest":
        total = (self.total + other.total) % (1 << 128)
        length, is_whole = self.length + other.length, self.is_whole and other.is_whole
        return Digest(self.head | other.head, total, length, is_whole)


class HashingReader(io.RawIOBase):
    """Passes a stream on, and calls `finished` with its digest once it has ended."""

    def __init__(self, stream: Any, finished: Callable[[Digest], None]) -> None:
        self._stream, self._finished = stream, finished
        self._digest = Digest()
        self._block = bytearray()

    def readable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._digest.length + len(self._block)

    def readinto(self, buffer: Any) -> int:
        """Fills the buffer, unless the stream ends. A download's own reads can fall short."""
        view, filled = memoryview(buffer).cast("B"), 0
        while filled < len(view):
            data = self._stream.read(min(len(view) - filled, BLOCK_BYTES - len(self._block)))
            if not data:
                self._finished(self._with_block())
                break
            view[filled : filled + len(data)] = data
            filled += len(data)
            self._block += data
            if len(self._block) == BLOCK_BYTES:
                self._digest, self._block = self._with_block(), bytearray()
        return filled

    def _with_block(self) -> Digest:
        return self._digest + Digest.of_block(self._digest.length // BLOCK_BYTES, self._block)


def blocks_of(size: int) -> range:
    return range(math.ceil(size / BLOCK_BYTES))


def hash_stream(stream: Any, whole: bool) -> Digest:
    """Of all of a stream, or of its first block."""
    digest = Digest()
    with io.BufferedReader(stream) as reader:
        for number, data in enumerate(iter(lambda: reader.read(BLOCK_BYTES), b"")):
            digest += Digest.of_block(number, data)
            if not whole and len(data) == BLOCK_BYTES:
                return replace(digest, is_whole=False)
    return digest


def hash_prefixes(stream: Any, lengths: Iterable[int]) -> Generator[str]:
    """What a digest's `content` would be if the stream ended at each of these rising lengths."""
    position, before, block = 0, Digest(), xxhash.xxh3_128(seed=0)
    for length in lengths:
        while position < length:
            number, offset = divmod(position, BLOCK_BYTES)
            if number and not offset:
                before += Digest(total=block.intdigest())
                block = xxhash.xxh3_128(seed=number)
            if not (data := stream.read(min(length - position, BLOCK_BYTES - offset))):
                return
            block.update(data)
            position += len(data)
        yield (before + Digest(total=block.intdigest())).content


def hash_blocks(stored: pa.NativeFile, blocks: range, is_remote: bool) -> Generator[Digest]:
    """The digest of ever more of the blocks, step by step, and last of all of them."""
    digest = Digest()
    with contextlib.closing((_requested if is_remote else _read)(stored, blocks)) as contents:
        for number, data in zip(blocks, contents, strict=False):
            if number % BLOCKS_PER_STEP == 0:
                yield digest
            digest += Digest.of_block(number, data)
    yield digest


def _read(stored: pa.NativeFile, blocks: range) -> Generator[memoryview]:
    buffer = memoryview(bytearray(BLOCK_BYTES))
    stored.seek(blocks.start * BLOCK_BYTES)
    for _ in blocks:
        yield buffer[: stored.readinto(buffer)]


def _requested(stored: pa.NativeFile, blocks: range) -> Generator[memoryview]:
    def request(first: int) -> memoryview:
        count = min(_BLOCKS_PER_REQUEST, blocks.stop - first)
        return memoryview(stored.read_at(count * BLOCK_BYTES, first * BLOCK_BYTES))

    firsts = blocks[::_BLOCKS_PER_REQUEST]
    for run in ordered_map(request, firsts, _LARGE_REQUESTS, _LARGE_REQUESTS):
        yield from (run[start : start + BLOCK_BYTES] for start in range(0, len(run), BLOCK_BYTES))
