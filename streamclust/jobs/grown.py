"""Join trees that were grown apart, on runs of rows that follow each other."""

from typing import NamedTuple

from streamclust.core.summary import Summary
from streamclust.engine.scan import Counts
from streamclust.tree.cftree import CFTree
from streamclust.tree.spread import Spread


class Grown(NamedTuple):
    """A flushed tree, and the rows that it was offered. It numbers them from 0."""

    tree: CFTree
    counts: Counts

    def followed_by(self, later: "Grown") -> "Grown":
        return Grown(later.after(self.tree, self.counts.rows_read), self.counts + later.counts)

    def after(self, tree: CFTree, n_rows: int) -> CFTree:
        """`tree`, a flushed one of the `n_rows` rows before these, having taken these in."""
        own = self.tree
        if own.entries.size:
            if tree.settings.half_life is not None:
                tree.advance_clock(n_rows + own.clock)
            append_entries(tree, own.entries, own.spread, threshold=own.threshold, first_row=n_rows)
            tree.buffer.rows_passed += own.buffer.rows_passed
        return tree


def append_entries(
    tree: CFTree, entries: Summary, spread: Spread, *, threshold: float | None, first_row: int
) -> None:
    """Let `tree` take in another's entries, whose rows now count from `first_row`."""
    if tree.threshold is not None:
        tree.threshold = max(tree.threshold, threshold or 0)
    tree.absorb(entries._replace(row_numbers=entries.row_numbers + first_row), spread)
