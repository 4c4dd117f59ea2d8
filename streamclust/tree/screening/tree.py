"""A CF-tree that holds rows with wild values apart from its entries, and out of its scale.

No row is dropped, since later rows can overturn a verdict: the first rows of a new group look like
strays, and a file that holds only a code looks ordinary. Entries then move from one side to the
other. BIRCH's outlier disk works much like this.
"""

import copy
from dataclasses import replace

import numpy as np

from streamclust.arrays import Block, Flags, Floats, as_rows, select
from streamclust.core.fences import NO_FENCES, Fences
from streamclust.core.summary import Summary
from streamclust.tree.cftree import CFTree
from streamclust.tree.condense import condense
from streamclust.tree.fading import fade_rows
from streamclust.tree.screening.screen import Screen
from streamclust.tree.settings import TreeSettings
from streamclust.tree.spread import Spread

_WILD_ENTRIES = 256


class ScreenedTree(CFTree):
    """Without a screen, it takes every row as it is."""

    def __init__(self, settings: TreeSettings, screen: Screen | None = None) -> None:
        super().__init__(settings)
        self.screen = screen
        self.wild = Summary.empty(0, settings.width)  # never written to, so copies may share it

    @property
    def n_numbers(self) -> int:
        """The first dimensions, which are scaled and screened."""
        return self.settings.width

    @property
    def fences(self) -> Fences:
        return self.screen.fences if self.screen else NO_FENCES

    @property
    def strays(self) -> Summary:
        """The entries that are noise. The other wild ones lack a value."""
        return self.wild.take(self.fences.are_strays(self.wild.exemplars))

    @property
    def _sample(self) -> list[Summary]:
        return [
            Summary._make(
                array[:, : self.n_numbers] if array.ndim == 2 else array for array in part
            )
            for part in (self.entries, self.wild)
        ]

    def emptied(self) -> "ScreenedTree":
        empty = self._new(
            self.screen
            and Screen.empty(self.n_numbers, self.screen.has_one_unit, self.screen.log_units)
        )
        empty.fixed_scale[: len(self.fixed_scale)] = self.fixed_scale
        return empty

    def absorb(self, other: CFTree, first_row: int) -> None:
        assert isinstance(other, ScreenedTree)
        if self.screen or other.screen:
            ours, theirs = self._screen_or_ranges(other), other._screen_or_ranges(self)
            self.screen = ours.joined(theirs, [*self._sample, *other._sample])
            if not all(screen.is_all_bulk for screen in (ours, theirs, self.screen)):
                whole = copy.copy(other)
                whole.entries = Summary.concatenate([other.entries, other.wild])
                entries = self._entries_of(whole)
                self.threshold = self.threshold and max(self.threshold, other.threshold or 0)
                self._sort_out(entries._replace(row_numbers=entries.row_numbers + first_row))
                self._finish()
                return
        super().absorb(other, first_row)

    def advance_clock(self, now: int) -> None:
        now = max(now, self.clock)  # a block's last rows may have been wild
        if self.screen and self.settings.half_life:
            factor = max(float(np.exp2((self.clock - now) / self.settings.half_life)), 1e-30)
            self.screen = self.screen.faded(factor)
            weights = np.maximum(self.wild.weights * factor, 1e-300)
            deviations = self.wild.squared_deviations * factor
            self.wild = self.wild._replace(weights=weights, squared_deviations=deviations)
        super().advance_clock(now)

    def _new(self, screen: Screen | None) -> "ScreenedTree":
        return ScreenedTree(self.settings, screen)

    def _insert(self, block: Block, target: int) -> None:
        if (earlier := self.screen) is None:
            super()._insert(block, target)
            return
        spread, faded = self._spread_of(block), block
        if self.settings.half_life is not None:
            self.advance_clock(int(block.numbers[-1]))
            earlier, faded = (
                self.screen or earlier,
                fade_rows(block, self.clock, self.settings.half_life),
            )
        lows, highs = spread.lows.min(axis=0), spread.highs.max(axis=0)
        self.screen = earlier.with_block(
            self._numbers_of(block), lows, highs, self._sample, self.settings.circles
        )
        if self.screen.overturns(earlier):
            self._sort_out()
        if self.screen.is_all_bulk:
            self._add_spread(spread)
            super()._insert(block, target)
            return
        are_wild = self.fences.are_wild(block.rows)
        ordinary = select(block, ~are_wild)
        self._add_spread(self._spread_of(select(ordinary, self.screen.are_in_bulk(ordinary.rows))))
        if len(ordinary.rows):
            super()._insert(ordinary, target)
        self._hold_apart(select(faded, are_wild[len(block.rows) - len(faded.rows) :]))

    def _measure(self, block: Block) -> None:
        if self.screen is None and self.n_numbers:  # or else `_insert` has measured the bulk
            self._add_spread(self._spread_of(block))

    def _spread_of(self, block: Block) -> Spread:
        return Spread.of_block(self._numbers_of(block))

    def _numbers_of(self, block: Block) -> Block:
        return block._replace(rows=as_rows(block.rows[:, : self.n_numbers]))

    def _add_spread(self, parts: Spread) -> None:
        if self.settings.scaling != "none" and len(parts.weights):
            self.spread = self.spread.joined(parts)

    def _hold_apart(self, block: Block) -> None:
        if len(block.rows):
            assert self.screen is not None
            further = np.maximum(self.fences.count_codes(block.rows) - 1, 0).sum()
            n_further = self.screen.n_further_codes + int(further)
            self.screen = replace(self.screen, n_further_codes=n_further)
            factors = tuple(self._wild_scale.tolist())
            tree = CFTree(TreeSettings(self.wild.width, _WILD_ENTRIES, column_weights=factors))
            tree.restore(self.wild, [])
            tree.add(block)
            tree.flush()
            self.wild = Summary._make(array.copy() for array in tree.entries)

    @property
    def _wild_scale(self) -> Floats:
        return np.where(self.scale > 0, self.scale, 1.0)

    def _set_wild(self, *parts: Summary) -> None:
        self.wild = condense(Summary.concatenate(parts), _WILD_ENTRIES, self._wild_scale)

    def _sort_out(self, *more: Summary) -> None:
        """Put each entry on its side of the fences, and measure the bulk anew."""
        assert self.screen is not None
        every = Summary.concatenate([self.entries, self.wild, *more])
        are_wild = self.fences.are_wild(every.exemplars) | self._straddle(every)
        bulk = every.take(~are_wild & self.screen.are_in_bulk(every.exemplars))
        means, deviations = (part[:, : self.n_numbers] for part in bulk[1:3])
        ends = (np.broadcast_to(end, means.shape) for end in (self.screen.lows, self.screen.highs))
        self.spread = Spread.empty(0, self.n_numbers)
        self._add_spread(Spread(bulk.weights, means, deviations, *ends))
        self._set_wild(every.take(are_wild))
        self.restore(every.take(~are_wild), [])
        if self.entries.size:
            self._rebalance([], self.settings.max_entries)

    def _straddle(self, entries: Summary) -> Flags:
        """For lack of room, one entry may hold rows that are wild in different columns."""
        deviations = np.sqrt(entries.squared_deviations / entries.weights[:, None])
        below, above = entries.means - deviations, entries.means + deviations
        return self.fences.are_outside(below) | self.fences.are_outside(above)

    def _screen_or_ranges(self, other: "ScreenedTree") -> Screen:
        """In a tree that was not screened, all values count as the bulk."""
        if self.screen is not None:
            return self.screen
        rows = self.entries.exemplars[:, : self.n_numbers]
        ends = rows.min(axis=0, initial=np.inf), rows.max(axis=0, initial=-np.inf)
        sums = self.buffer.rows_passed, float(self.entries.weights.sum())
        assert other.screen is not None
        return Screen(other.screen.has_one_unit, other.screen.log_units, *ends, *sums)
