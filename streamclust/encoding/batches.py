"""A batch of rows as points, and the count of what became of the rows."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Block, Flags, select
from streamclust.io.batches import Batch

NO_DIRECTION = "(all zeros)"  # counted among the missing, under the cosine metric


@dataclass(frozen=True, slots=True)
class Counts:
    rows_read: int = 0
    rows_skipped: int = 0
    missing: dict[str, int] = field(default_factory=dict)  # by column: rows that lack a value
    rows_filtered: int = 0  # those that do not meet the condition. They are not among the skipped.

    @property
    def rows_selected(self) -> int:
        return self.rows_read - self.rows_filtered

    @property
    def rows_used(self) -> int:
        return self.rows_selected - self.rows_skipped

    def __add__(self, later: "Counts") -> "Counts":
        missing = self.missing
        if later.missing:
            missing = dict(Counter(missing) + Counter(later.missing))
        rows_read = self.rows_read + later.rows_read
        skipped = self.rows_skipped + later.rows_skipped
        return Counts(rows_read, skipped, missing, self.rows_filtered + later.rows_filtered)


class EncodedBatch(NamedTuple):
    raw: Batch  # every row, as it was read
    usable: Block  # the rows that have all their values, as points; a weight may be zero
    counts: Counts
    first_number: int  # what `usable.numbers` calls the batch's first row
    strays: Flags | None = None  # the usable rows that are noise for a wild value

    @property
    def selected(self) -> "EncodedBatch":
        """For a pass that takes only values and weights from `raw`: without the rows left out."""
        raw = self.raw
        if raw.left_out is None:
            return self
        kept = np.flatnonzero(~raw.left_out)
        weights = None if raw.weights is None else raw.weights[kept]
        return self._replace(raw=replace(raw, rows=raw.rows[kept], weights=weights))

    @property
    def block(self) -> Block:
        """The points that have influence."""
        block = self.usable if self.strays is None else select(self.usable, ~self.strays)
        return block if self.raw.weights is None else select(block, block.weights > 0)
