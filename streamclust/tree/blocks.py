"""Cut a stream of chunks into blocks of a fixed row count, so that chunking changes nothing."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np

from streamclust.arrays import Block, read_only

_MOST_ROWS = 1 << 16
_FIRST_BLOCK_VALUES = 3 << 20  # so wide rows start with a smaller block, and take a third less time
_MOST_ROWS_PER_ENTRY = 64  # in the first block, so that a small tree can adapt early


def block_sizes(width: int, max_entries: int) -> tuple[int, int]:
    """The rows in the first block and in the largest. Both are powers of two.

    Each block visits every entry, so it should bring each of them a few rows. Wide rows start
    with a smaller block: in many dimensions, rows that find their nearest entry are summarised
    far better than rows that are divided by planes.
    """
    narrow = min(_FIRST_BLOCK_VALUES // width, _MOST_ROWS_PER_ENTRY * max_entries)
    first = min(_MOST_ROWS, max(narrow, 2 * max_entries))
    largest = max(min(_MOST_ROWS, max(2 * narrow, 4 * max_entries)), max_entries)
    return 1 << (first.bit_length() - 1), 1 << (largest.bit_length() - 1)


class BlockBuffer:
    """Holds the rows that do not fill a block yet. Blocks double until they are largest."""

    def __init__(self, width: int, max_entries: int) -> None:
        self.first_rows, self.most_rows = block_sizes(width, max_entries)
        self.rows_passed = self.count = 0
        self.hold(Block(np.empty((0, width), np.float32), np.empty(0), np.empty(0, np.int64)))

    @property
    def block_rows(self) -> int:
        return min(self.most_rows, max(self.first_rows, self.rows_passed))

    @property
    def pending(self) -> Block:
        return _part(self._held, 0, self.count)

    def blocks(self, chunk: Block) -> Iterator[Block]:
        """The blocks that `chunk` completes. Each is valid until the next is asked for."""
        start = 0
        while start < len(chunk.rows):
            part = _part(chunk, start, start + self.block_rows - self.count)
            start += len(part.rows)
            if len(part.rows) < self.block_rows:
                self._append(part)
                part = self.pending
            if len(part.rows) == self.block_rows:
                self.rows_passed, self.count = self.rows_passed + len(part.rows), 0
                yield part

    def drain(self) -> Block:
        """Hand over the waiting rows, and let go of their memory."""
        rest = self.pending
        self.rows_passed += self.count
        self.hold(_part(rest, 0, 0))
        return rest

    def hold(self, rows: Block) -> None:
        """Let a copy of `rows` be the waiting ones."""
        self._held, self.count = Block._make(map(np.array, rows)), len(rows.rows)

    def copy(self) -> "BlockBuffer":
        return copy.copy(self)  # by way of `__getstate__`, which copies the rows

    def _append(self, part: Block) -> None:
        start, stop = self.count, self.count + len(part.rows)
        held = self._held
        if stop > len(held.rows) or part.rows.itemsize > held.rows.itemsize:
            # Pages that are never written take no memory, so a whole block is reserved at once.
            shape = (self.most_rows, held.rows.shape[1])
            kind = np.result_type(held.rows, part.rows)
            grown = Block(np.empty(shape, kind), np.empty(shape[0]), np.empty(shape[0], np.int64))
            for target, source in zip(grown, held, strict=True):
                target[:start] = source[:start]
            self._held = grown
        for target, source in zip(self._held, part, strict=True):
            target[start:stop] = source
        self.count = stop

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_held": self.pending}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.hold(self._held)


def _part(block: Block, start: int, stop: int) -> Block:
    part = slice(start, stop)
    return Block(read_only(block.rows[part]), block.weights[part], block.numbers[part])
