"""A CF-tree that widens as categories appear.

Rows wait for their block in short form, and become indicators only as it is inserted. So the tree
widens at the same rows for any chunk sizes. `settings.width` is the width that memory was planned
for, and `settings.column_weights` has a factor for each column of a coded row.
"""

import numpy as np

from streamclust.arrays import Block, Floats
from streamclust.core.categories import Categories, Legend, canonical
from streamclust.core.summary import Summary
from streamclust.tree.cftree import CFTree
from streamclust.tree.screening.screen import Screen
from streamclust.tree.screening.tree import ScreenedTree
from streamclust.tree.settings import TreeSettings
from streamclust.tree.spread import Spread


class CategoryTree(ScreenedTree):
    categories: Categories

    def __init__(
        self, settings: TreeSettings, categories: Categories, screen: Screen | None = None
    ) -> None:
        super().__init__(settings, screen)
        self.categories = categories
        self.entries = self._reserve = self.wild = Summary.empty(0, categories.width)
        self.spread = Spread.empty(0, len(categories.numbers) or 1)  # a file holds no width of 0
        self.fixed_scale = np.zeros(categories.width)
        no_rows = np.empty((0, categories.n_columns), np.float32)
        self.buffer.hold(self.buffer.pending._replace(rows=no_rows))

    @property
    def n_numbers(self) -> int:
        return len(self.categories.numbers)

    @property
    def running_scale(self) -> Floats:
        """Only numbers are scaled: a mismatch counts the same, however rare the values."""
        factors = np.array(self.settings.column_weights, np.float64)
        if len(self.spread.weights):
            factors[: len(self.categories.numbers)] *= self.spread.scale(
                self.settings.scaling, self.settings.circles
            )
        return factors[self.categories.owners[: self.entries.width]]

    def add(self, chunk: Block, legend: Legend = ()) -> None:
        """The categorical columns of `chunk`, which come last, hold positions in `legend`."""
        self.categories = self.categories.having_seen(chunk.rows, legend)
        super().add(chunk._replace(rows=self.categories.indexed(chunk.rows, legend)))

    def _new(self, screen: Screen | None) -> "CategoryTree":
        return CategoryTree(self.settings, self.categories, screen)

    def _entries_of(self, other: CFTree) -> Summary:
        """In this tree's dimensions, which widen to take the other's values."""
        entries, theirs = other.entries, other.categories
        assert theirs is not None
        totals = (entries.weights @ entries.means)[theirs.n_columns :]
        kinds = self.categories.kinds
        known = [(column, canonical(value, kinds[column])) for column, value in theirs.known]
        commonest_first = [known[dimension] for dimension in np.argsort(-totals, kind="stable")]
        ours = self.categories = self.categories.admitting(commonest_first)
        self._widen(ours.width)
        dimensions = [*range(ours.n_columns), *(ours.dimension_of(*value) for value in known)]
        means, exemplars = np.zeros((2, entries.size, ours.width))
        for source, target in enumerate(dimensions):  # values without room add up as "other"
            means[:, target] += entries.means[:, source]
            exemplars[:, target] += entries.exemplars[:, source]
        deviations, n_numbers = np.zeros_like(means), len(ours.numbers)
        shares = means[:, n_numbers:].clip(0, 1)
        deviations[:, :n_numbers] = entries.squared_deviations[:, :n_numbers]
        deviations[:, n_numbers:] = entries.weights[:, None] * shares * (1 - shares)
        return Summary(entries.weights, means, deviations, exemplars, entries.row_numbers)

    def _insert(self, block: Block, target: int) -> None:
        self._widen(int(block.rows[:, len(self.categories.numbers) :].max()) + 1)
        points = self.categories.one_hot(block.rows, self.entries.width)
        super()._insert(block._replace(rows=points), target)

    def _widen(self, width: int) -> None:
        if (added := width - self.entries.width) > 0:
            self.fixed_scale = np.pad(self.fixed_scale, (0, added))
            self.entries = self._reserve = _padded(self.entries, added)
            self.wild = _padded(self.wild, added)
            if self.levels:
                self._index(self.parents)


def _padded(entries: Summary, added: int) -> Summary:
    return Summary._make(
        np.pad(array, ((0, 0), (0, added))) if array.ndim == 2 else array.copy()
        for array in entries
    )
