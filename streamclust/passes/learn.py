"""Learning: the pass that puts rows into a CF-tree.

Each shard routes its rows by its own scale. A merge joins the columns' spreads and shifts the row
numbers, so both are exact in the end.
"""

from streamclust.core.passes import Aggregation, ShardContext
from streamclust.encoding.batches import EncodedBatch
from streamclust.tree.cftree import CFTree


class Learn(Aggregation[EncodedBatch, CFTree]):
    """Each shard grows a new tree, with the settings, scale and categories of `pattern`."""

    def __init__(self, pattern: CFTree) -> None:
        self._empty = pattern.emptied()

    def start(self, shard: ShardContext | None = None) -> CFTree:
        return self._empty.emptied()

    def update(self, state: CFTree, batch: EncodedBatch) -> CFTree:
        state.add(batch.block, batch.raw.legend)
        return state

    def close(self, state: CFTree) -> CFTree:
        state.flush()
        return state

    def merge(self, first: CFTree, later: CFTree, n_rows: int) -> CFTree:
        if later.entries.size:
            if first.settings.half_life is not None:
                first.advance_clock(n_rows + later.clock)
            first.absorb(later, n_rows)
            first.buffer.rows_passed += later.buffer.rows_passed
        return first
