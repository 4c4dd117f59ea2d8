"""The pass that draws an even sample of each column's values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats
from streamclust.core.passes import Pass, ShardContext
from streamclust.encoding.batches import EncodedBatch
from streamclust.encoding.transforms import Samples

_MOST_ROWS, _MOST_VALUES = 1 << 16, 1 << 21
_GOLDEN = (5**0.5 - 1) / 2  # its multiples spread evenly, and keep step with no cycle in the rows


class _Drawn(NamedTuple):
    """The rows whose key, from 0 to 1, is under `share`."""

    share: float
    table: Floats  # each one's key, its weight and its values


class SampleColumns(Pass[EncodedBatch, _Drawn, Samples]):
    def __init__(self, names: Sequence[str]) -> None:
        self._names, self._most_rows = names, min(_MOST_ROWS, _MOST_VALUES // len(names))

    def start(self, shard: ShardContext) -> _Drawn:
        return _Drawn(1.0, np.empty((0, 2 + len(self._names))))

    def update(self, state: _Drawn, batch: EncodedBatch) -> _Drawn:
        rows, weights = batch.raw.rows, batch.raw.weights
        keys = np.arange(batch.first_number, batch.first_number + len(rows)) * _GOLDEN
        keys -= np.floor(keys)
        own = np.flatnonzero(keys < state.share)
        table = np.column_stack(
            [keys[own], np.ones(len(own)) if weights is None else weights[own], rows[own]]
        )
        return self.merge(state, _Drawn(state.share, table), 0)

    def merge(self, first: _Drawn, later: _Drawn, n_rows: int) -> _Drawn:
        share, table = min(first.share, later.share), np.concatenate([first.table, later.table])
        while np.count_nonzero(is_kept := table[:, 0] < share) > self._most_rows:
            share /= 2
        return _Drawn(share, table if is_kept.all() else table[is_kept])

    def finish(self, state: _Drawn) -> Samples:
        _, weights, *columns = state.table.T
        named = zip(self._names, columns, np.isfinite(columns), strict=True)
        return {name: (values[present], weights[present]) for name, values, present in named}
