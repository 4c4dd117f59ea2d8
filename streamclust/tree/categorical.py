"""A CF-tree that widens as categories appear, and gives its dimensions to the commonest.

Rows wait for their block in short form, and become indicators only as it is inserted. So the tree
widens at the same rows for any chunk sizes. `settings.width` is the width that memory was planned
for, and `settings.column_weights` has a factor for each column of a coded row.
"""

from typing import Any

import numpy as np

from streamclust.arrays import Block, Floats, Ints
from streamclust.core.categories import Categories, Legend, canonical
from streamclust.core.overflow import Key, Overflow
from streamclust.core.summary import Summary
from streamclust.tree.cftree import CFTree
from streamclust.tree.screening.screen import Screen
from streamclust.tree.screening.tree import ScreenedTree
from streamclust.tree.settings import TreeSettings
from streamclust.tree.spread import Spread


class CategoryTree(ScreenedTree):
    categories: Categories

    def __init__(
        self,
        settings: TreeSettings,
        categories: Categories,
        screen: Screen | None = None,
        overflow: Overflow | None = None,
    ) -> None:
        super().__init__(settings, screen)
        self.categories, self.overflow = categories, overflow or Overflow()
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
        self._refuse_if_broken()
        self._is_broken, start = True, 0
        while start < len(chunk.rows):  # a block at a time, since each may exchange dimensions
            stop = start + self.buffer.block_rows - self.buffer.count
            part, start = Block._make(array[start:stop] for array in chunk), stop
            self.categories = self.categories.having_seen(part.rows, legend)
            rows = self.overflow.indexed(self.categories, part.rows, legend)
            for block in self.buffer.blocks(part._replace(rows=rows)):
                self._insert(block, self.settings.entries_with_room)
        self._is_broken = False

    def advance_clock(self, now: int) -> None:
        if self.settings.half_life and now > self.clock:
            self.overflow.fade(0.5 ** ((now - self.clock) / self.settings.half_life))
        super().advance_clock(now)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self.overflow = self.overflow.copy()

    def _new(self, screen: Screen | None) -> "CategoryTree":
        return CategoryTree(self.settings, self.categories, screen)

    def _entries_of(self, other: CFTree) -> Summary:
        """In this tree's dimensions, which widen to take the other's values."""
        assert isinstance(other, CategoryTree)
        entries, theirs, kinds = other.entries, other.categories, self.categories.kinds
        known = [(column, canonical(value, kinds[column])) for column, value in theirs.known]
        totals = (entries.weights @ entries.means)[theirs.n_columns :]
        commonest_first = [known[at] for at in np.argsort(-totals, kind="stable")]
        self.categories = self.categories.admitting(commonest_first)
        self._widen(self.categories.width)
        held, arriving = self._held(), dict[Key, float]()
        for key, total in zip(known, totals.tolist(), strict=True):
            if (dimension := self.categories.dimension_of(*key)) >= theirs.n_columns:
                held[dimension] += total
            else:
                arriving[key] = arriving.get(key, 0) + total
        self.overflow.add(
            ((column, canonical(value, kinds[column])), weight)
            for (column, value), weight in other.overflow.missed.items()
        )
        self._exchange(*self.overflow.exchange(self.categories, held, arriving))
        ours = self.categories
        targets = [*range(ours.n_columns), *(ours.dimension_of(*key) for key in known)]
        return self._moved(entries, np.array(targets))

    def _insert(self, block: Block, target: int) -> None:
        self._widen(self.categories.width)
        rows = block.rows
        if self.overflow.waiting:
            categories, vacated, rows = self.overflow.settle(self.categories, self._held(), block)
            self._exchange(categories, vacated)
        points = self.categories.one_hot(rows, self.entries.width)
        super()._insert(block._replace(rows=points), target)

    def _held(self) -> Floats:
        """The weight of the rows that have each dimension's value."""
        held: Floats = np.einsum("e,ed->d", self.entries.weights, self.entries.means)
        return held

    def _exchange(self, categories: Categories, vacated: Ints) -> None:
        """The rows of the values that had these dimensions count as "other" from now on."""
        if len(vacated):
            targets = np.arange(categories.width)
            targets[vacated] = self.categories.owners[vacated]
            self.categories = categories
            self.fixed_scale = np.where(targets == np.arange(len(targets)), self.fixed_scale, 0)
            self.entries = self._reserve = self._moved(self.entries, targets)
            self.wild = self._moved(self.wild, targets)
            if self.levels:
                self._index(self.parents)

    def _moved(self, entries: Summary, targets: Ints) -> Summary:
        """With each dimension added to its target."""
        means, exemplars = np.zeros((2, entries.size, self.categories.width))
        for source, target in enumerate(targets.tolist()):
            means[:, target] += entries.means[:, source]
            exemplars[:, target] += entries.exemplars[:, source]
        deviations, n_numbers = np.zeros_like(means), self.n_numbers
        shares = means[:, n_numbers:].clip(0, 1)
        deviations[:, :n_numbers] = entries.squared_deviations[:, :n_numbers]
        deviations[:, n_numbers:] = entries.weights[:, None] * shares * (1 - shares)
        return Summary(
            entries.weights.copy(), means, deviations, exemplars, entries.row_numbers.copy()
        )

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
