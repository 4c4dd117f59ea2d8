"""Learning: the pass that puts rows into a CF-tree.

Each shard routes its rows by its own scale. A merge joins the columns' spreads and shifts the row
numbers, so both are exact in the end.
"""

from streamclust.core.passes import Aggregation, ShardContext
from streamclust.encoding.batches import EncodedBatch
from streamclust.tree.screening.tree import ScreenedTree


class Learn(Aggregation[EncodedBatch, ScreenedTree]):
    """Each shard grows a new tree, with the settings, scale and categories of `pattern`."""

    def __init__(self, pattern: ScreenedTree) -> None:
        self._empty = pattern.emptied()

    def start(self, shard: ShardContext | None = None) -> ScreenedTree:
        return self._empty.emptied()

    def update(self, state: ScreenedTree, batch: EncodedBatch) -> ScreenedTree:
        state.add(batch.block, batch.raw.legend)
        return state

    def close(self, state: ScreenedTree) -> ScreenedTree:
        state.flush()
        return state

    def merge(self, first: ScreenedTree, later: ScreenedTree, n_rows: int) -> ScreenedTree:
        if later.buffer.rows_passed:
            if first.settings.half_life is not None:
                first.advance_clock(n_rows + later.clock)
            first.absorb(later, n_rows)
            first.buffer.rows_passed += later.buffer.rows_passed
        return first
