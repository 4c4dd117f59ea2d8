"""Cut a stream of chunks into blocks of a fixed row count, so that chunking changes nothing."""

from collections.abc import Iterator

import numpy as np

from streamclust.arrays import Block, read_only

_MOST_ROWS = 1 << 16
_MOST_VALUES = 3 << 22


def rows_per_block(width: int, max_entries: int) -> int:
    """A power of two. Each block visits every entry, so it should bring each of them a few rows."""
    rows = max(min(_MOST_ROWS, _MOST_VALUES // width, 64 * max_entries), max_entries)
    return 1 << (rows.bit_length() - 1)


class BlockBuffer:
    """Holds the rows that do not fill a block yet."""

    def __init__(self, block_rows: int, width: int) -> None:
        self.block_rows = block_rows
        self.count = 0
        self._held = Block(np.empty((0, width), np.float32), np.empty(0), np.empty(0, np.int64))

    @property
    def pending(self) -> Block:
        return _part(self._held, 0, self.count)

    def blocks(self, chunk: Block) -> Iterator[Block]:
        """The blocks that `chunk` completes. Each is valid until the next is asked for."""
        start = 0
        while start < len(chunk.rows):
            part = _part(chunk, start, start + self.block_rows - self.count)
            start += len(part.rows)
            if len(part.rows) == self.block_rows:
                yield part
                continue
            self._append(part)
            if self.count == self.block_rows:
                full, self.count = self.pending, 0
                yield full

    def _append(self, part: Block) -> None:
        start, stop = self.count, self.count + len(part.rows)
        held = self._held
        if stop > len(held.rows) or part.rows.itemsize > held.rows.itemsize:
            # Pages that are never written take no memory, so a whole block is reserved at once.
            shape, kind = (
                (self.block_rows, held.rows.shape[1]),
                np.result_type(held.rows, part.rows),
            )
            grown = Block(np.empty(shape, kind), np.empty(shape[0]), np.empty(shape[0], np.int64))
            for target, source in zip(grown, held, strict=True):
                target[:start] = source[:start]
            self._held = grown
        for target, source in zip(self._held, part, strict=True):
            target[start:stop] = source
        self.count = stop

    def __getstate__(self) -> tuple[int, Block]:
        return self.block_rows, self.pending

    def __setstate__(self, state: tuple[int, Block]) -> None:
        self.block_rows, pending = state
        self._held, self.count = Block._make(map(np.array, pending)), len(pending.rows)


def _part(block: Block, start: int, stop: int) -> Block:
    rows, weights, numbers = (array[start:stop] for array in block)
    return Block(read_only(rows), weights, numbers)
