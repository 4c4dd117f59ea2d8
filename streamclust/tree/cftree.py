"""The CF-tree: the one mutable structure. Rows go in, and a `Summary` comes out.

Each block of rows takes three steps. Entries absorb the groups of rows that fit them (`insert`).
The other groups are cut into new entries (`divide`), and overfull nodes split (`nodes`). Over
budget, the tree is rebuilt from its own entries by merging neighbours (`condense`).
If a block brings groups that the tree has not met, they get entries first (`novel`).
"""

import copy
import math
from typing import Any, Self

import numpy as np

from streamclust.arrays import Block, Floats, Ints, Rows
from streamclust.core.categories import Categories, Legend
from streamclust.core.summary import Summary, merge_in_place, row_keys
from streamclust.errors import InputError
from streamclust.tree.blocks import BlockBuffer
from streamclust.tree.condense import NEIGHBOURHOOD, merge_cheapest, plan_merges
from streamclust.tree.divide import Division
from streamclust.tree.fading import fade_entries, fade_rows
from streamclust.tree.insert import RejectedGroups, Workspace, insert
from streamclust.tree.nodes import Level, build_levels, refreshed
from streamclust.tree.novel import fit_better, has_novel_rows
from streamclust.tree.ranges import check_range, check_weights
from streamclust.tree.settings import TreeSettings
from streamclust.tree.spread import Spread

_FEW_FLUSHES = 8  # a flush of this fraction of all rows so far is probably among the last
_FAR_OVER_LIMIT = 16


class CFTree:
    categories: Categories | None = None  # only a `CategoryTree` has them

    def __init__(self, settings: TreeSettings) -> None:
        self.settings = settings
        self.entries = self._reserve = Summary.empty(0, settings.width)
        self.levels: list[Level] = []  # leaves first; after a rebuild, none until they are needed
        self.spread = Spread.empty(0, settings.width)
        self.fixed_scale = np.zeros(settings.width)  # where positive, it overrides the spread
        self.clock = 0  # the row number at which the entries' weights hold
        self.threshold = settings.threshold  # the budget may force it up
        self.buffer = BlockBuffer(settings.width, settings.max_entries)
        self._workspace = Workspace.for_rows(0)
        self._is_broken = False

    @property
    def scale(self) -> Floats:
        """The factor for each column in distances."""
        return np.where(self.fixed_scale > 0, self.fixed_scale, self.running_scale)

    @property
    def running_scale(self) -> Floats:
        """The scale that the rows so far would give, had it never been fixed."""
        factors = np.array(self.settings.column_weights or np.ones(self.settings.width), np.float64)
        if len(self.spread.weights):
            factors *= self.spread.scale(self.settings.scaling, self.settings.circles)
        return factors

    def fix_scale(self) -> None:
        """Keep the present scale from now on. A column that has been constant stays free."""
        self.fixed_scale = self.scale

    def add(self, chunk: Block, legend: Legend = ()) -> None:
        """Learn from some rows. Those that do not fill a block wait for more, or for `flush`."""
        self._refuse_if_broken()
        self._is_broken = True  # and it stays so, if Ctrl-C or an error strikes halfway
        for block in self.buffer.blocks(chunk):
            self._insert(block, self.settings.entries_with_room)
        self._is_broken = False

    def flush(self) -> None:
        """Insert the waiting rows now, so that `entries` is the summary of all rows."""
        rest = self.buffer.drain()
        if len(rest.rows):
            # A rebuild leaves room to grow only if many more flushes are likely.
            is_large = _FEW_FLUSHES * len(rest.rows) >= self.buffer.rows_passed
            self._insert(
                rest, self.settings.max_entries if is_large else self.settings.entries_with_room
            )
        self._finish()

    def flushed(self) -> Self:
        """A flushed copy, which leaves this tree to go on as if nobody had looked."""
        duplicate = copy.copy(self)
        duplicate.flush()
        return duplicate

    def emptied(self) -> "CFTree":
        """A new tree with this one's settings and fixed scale."""
        empty = CFTree(self.settings)
        empty.fixed_scale = self.fixed_scale
        return empty

    def absorb(self, other: "CFTree", first_row: int) -> None:
        """Take in another tree, whose rows now count from `first_row`. Both must be flushed."""
        entries = self._entries_of(other)
        entries = entries._replace(row_numbers=entries.row_numbers + first_row)
        if self.threshold is not None:
            self.threshold = max(self.threshold, other.threshold or 0)
        if len(other.spread.weights):
            self.spread = self.spread.joined(other.spread)
        for target, source in zip(self._extend(entries.size), entries, strict=True):
            target[:] = source
        self._rebalance([], self.settings.max_entries)
        self._finish()

    def advance_clock(self, now: int) -> None:
        """Let the entries fade until row number `now`. Those that have faded away are dropped."""
        if self.settings.half_life is not None and self.entries.size:
            alive = fade_entries(self.entries, self.clock, now, self.settings.half_life)
            if len(alive) < self.entries.size:
                self._keep(alive)
        self.clock = now

    def restore(self, entries: Summary, parents: list[Ints]) -> None:
        """Take a copy of these entries, under the nodes `parents`."""
        self.entries, self._reserve = entries, Summary.empty(0, entries.width)
        self._extend(0)
        self.levels = []
        if parents:
            self._index([np.array(level) for level in parents])

    def __deepcopy__(self, _: object) -> "CFTree":
        return copy.copy(self)  # which shares no array that either will write to

    def __getstate__(self) -> dict[str, Any]:
        self._refuse_if_broken()
        unshared = {"_reserve": None, "_workspace": Workspace.for_rows(0)}
        return {**vars(self), **unshared, "levels": self.parents}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.spread, self.buffer = Spread._make(map(np.array, self.spread)), self.buffer.copy()
        self.restore(state["entries"], state["levels"])

    @property
    def parents(self) -> list[Ints]:
        """The shape of the tree: each entry's leaf, then each leaf's parent, up to the root."""
        return [level.parents for level in self.levels]

    def extents(self) -> Floats:
        """Each entry's radius or diameter, whichever the threshold bounds."""
        measure = Summary.diameters if self.settings.criterion == "diameter" else Summary.radii
        return measure(self.entries, self.scale)

    def check(self) -> None:
        """Assert the invariants."""
        assert self.entries.size <= self.settings.max_entries
        assert (self.entries.weights > 0).all()
        assert (self.entries.squared_deviations >= 0).all()
        weights, means = self.entries.weights, self.entries.means
        branching = self.settings.branching_factor
        fresh = build_levels(weights, means, [], branching, self.scale) if len(means) else []
        for level in self.levels or fresh:
            sizes = np.bincount(level.parents)
            assert len(level.parents) == len(weights)
            assert 1 <= sizes.min() <= sizes.max() <= branching
            sums = np.zeros_like(level.means)
            np.add.at(
                sums, level.parents, (weights / level.weights[level.parents])[:, None] * means
            )
            assert np.allclose(np.bincount(level.parents, weights), level.weights, atol=0)
            assert np.allclose(sums, level.means, atol=1e-9 * np.abs(means).max())
            weights, means = level.weights, level.means
        assert len(weights) <= 1

    def _entries_of(self, other: "CFTree") -> Summary:
        return other.entries

    def _refuse_if_broken(self) -> None:
        if self._is_broken:
            raise InputError(
                "Learning was broken off in the middle of a batch. Fit again from the start."
            )

    def _limit(self, scale: Floats) -> float:
        """The greatest cost allowed. It is zero until the distinct rows outgrow the budget."""
        if self.threshold is not None:
            return (self.threshold * self.settings.threshold_margin) ** 2
        error = float(self.entries.squared_errors(scale).sum())
        return self.settings.tolerance * error / max(1, self.entries.size)

    def _raise_threshold(self, cost: float) -> None:
        if self.threshold is not None and cost > self._limit(self.scale):
            self.threshold = math.sqrt(cost) / self.settings.threshold_margin

    def _insert(self, block: Block, target: int) -> None:
        """`target` is the number of entries to leave, if the budget is passed."""
        if self.entries.size == 0:
            check_weights(block.weights)
        if self.settings.scaling != "none":
            self._measure(block)
        if self.settings.half_life is not None:
            now = int(block.numbers[-1])
            self.advance_clock(now)
            block = fade_rows(block, now, self.settings.half_life)
        if self.entries.size == 0:
            self._start(block, target)
            return
        if len(self._workspace.every_row) < len(block.rows):
            self._workspace = Workspace.for_rows(len(block.rows))
        if self.threshold is None and has_novel_rows(
            self.entries, self._indexed(), block.rows, self.scale
        ):
            rest = self._add_novel(block, target)
        else:
            rest = self._workspace.every_row[: len(block.rows)]
        if len(rest):
            self._add_to_nearest(block, rest, target)

    def _add_novel(self, block: Block, target: int) -> Ints:
        """Make entries of the parts of a block that fit no old entry, and return the other rows."""
        scale, old, n_rows = self.scale, self.entries.size, len(block.rows)
        whole, room = RejectedGroups.whole(n_rows), min(n_rows, self.settings.max_entries)
        division = Division(block, whole, scale, self.settings.rule, room)
        division.divide(self._limit(scale))
        # The parts are written beyond the entries, and count as entries only once they are chosen.
        division.write(parts := self._extend(division.count))
        self.entries, sizes = self.entries.take(slice(old)), division.sizes
        is_novel = fit_better(parts, whole.order, sizes, block, self.entries, self.levels, scale)
        if is_novel.any():
            for array, source in zip(self._extend(int(is_novel.sum())), parts, strict=True):
                array[:] = source[is_novel]
            self._rebalance([], target)
        return np.sort(whole.order[np.repeat(~is_novel, sizes)])

    def _add_to_nearest(self, block: Block, ids: Ints, target: int) -> None:
        levels, scale, budget = self._indexed(), self.scale, self.settings.max_entries
        rule, limit, parents = self.settings.rule, self._limit(scale), self.parents
        rejected = insert(self.entries, levels, block, ids, scale, rule, limit, self._workspace)
        if (n_groups := len(rejected.spans)) == 0:
            self.levels = refreshed(self.levels, self.entries.weights, self.entries.means)
            return
        room, old = max(budget, n_groups + budget // 2 + 1), self.entries.size
        leaves = self._divide(block, rejected, limit, room)
        parents[0] = np.concatenate([parents[0], leaves])
        if self.threshold is None and len(leaves) < 2 * n_groups and len(leaves) == room:
            # Each group may hold two kinds of row, as when a constant column starts to vary. With
            # no room to cut them all, one cut through all their rows parts the kinds.
            worst = self.entries.take(slice(old, None)).squared_errors(scale).max()
            if worst > _FAR_OVER_LIMIT * limit > 0:
                self.entries, parents = self.entries.take(slice(old)), []
                self._divide(block, rejected.pooled(), limit, room)
        self._rebalance(parents, target)

    def _measure(self, block: Block) -> None:
        self.spread = self.spread.joined(Spread.of_block(block))

    def _start(self, block: Block, target: int) -> None:
        n_rows, budget, limit = len(block.rows), self.settings.max_entries, self._limit(self.scale)
        if limit == 0 and n_rows <= budget:
            new = self._extend(n_rows)
            new.means[:] = new.exemplars[:] = block.rows
            new.weights[:], new.row_numbers[:] = block.weights, block.numbers
            new.squared_deviations[:] = 0
            self._rebalance([], target)
            return
        # Filling the budget would only force a rebuild, unless that keeps the summary exact.
        stops_early = self.threshold is None and _has_more_distinct(block.rows, budget, self.scale)
        self._divide(block, RejectedGroups.whole(n_rows), limit, target if stops_early else budget)

    def _divide(self, block: Block, rejected: RejectedGroups, limit: float, room: int) -> Ints:
        """Make at most `room` entries of rejected rows, and return the leaves that they join."""
        room = min(room, len(block.rows))
        division = Division(block, rejected, self.scale, self.settings.rule, room)
        self._raise_threshold(division.divide(limit, is_first=self.entries.size == 0))
        return division.write(self._extend(division.count))

    def _rebalance(self, parents: list[Ints], target: int) -> None:
        """Bring the tree back within its budget and its branching factor, after it has grown."""
        # Copies of a row can reach different entries, and must not count against the budget.
        if self.entries.is_exact and (labels := self.entries.label_repeats()) is not None:
            self.entries, parents = merge_in_place(self.entries, labels, self.scale), []
        if self.entries.size > self.settings.max_entries:
            self._rebuild(parents, target)
            parents = []
        self.levels = []
        if parents:
            self._index(parents)

    def _finish(self) -> None:
        self._workspace = Workspace.for_rows(0)
        if self.entries.size == 0:
            return
        check_range(self.entries, self.spread, self.scale)
        if self.threshold is not None:  # the scale may have moved by more than its margin
            self.threshold = max(self.threshold, float(self.extents().max()))
        if self.entries.is_exact:
            self._keep(self.entries.standard_order(self.scale))

    def _keep(self, which: Ints) -> None:
        """Keep these entries, in this order."""
        for array in self.entries:
            array[: len(which)] = array.take(which, axis=0)
        self.entries, self.levels = self.entries.take(slice(len(which))), []

    def _extend(self, count: int) -> Summary:
        """Append `count` entries, and return them to be written."""
        size = self.entries.size
        if size + count > self._reserve.size:
            # Pages that are never written take no memory, and fresh ones are slow to come by.
            capacity = min(4 * (size + count), 5 * self.settings.max_entries // 2 + 1)
            self._reserve = Summary.empty(max(capacity, size + count), self.entries.width)
            for target, source in zip(self._reserve, self.entries, strict=True):
                target[:size] = source
        self.entries = self._reserve.take(slice(size + count))
        return self._reserve.take(slice(size, size + count))

    def _indexed(self) -> list[Level]:
        if not self.levels:
            self._index([])
        return self.levels

    def _index(self, parents: list[Ints]) -> None:
        """Refresh the nodes `parents` and split the overfull ones; with none, start afresh."""
        weights, means, branching = *self.entries[:2], self.settings.branching_factor
        self.levels = build_levels(weights, means, parents, branching, self.scale)

    def _rebuild(self, parents: list[Ints], target: int) -> None:
        scale, budget = self.scale, self.settings.max_entries
        while (size := self.entries.size) > budget:
            # Leaves serve as neighbourhoods, unless they are too small to offer much choice.
            use_leaves = parents and self.settings.branching_factor >= NEIGHBOURHOOD // 4
            regions = parents[0] if use_leaves else np.zeros(size, np.int64)
            partners, costs = plan_merges(self.entries, regions, scale, self.settings.rule)
            count = min(size - target, int(np.isfinite(costs).sum()))
            if self.threshold is not None:
                within_threshold = int((costs <= self._limit(scale)).sum())
                if within_threshold >= size - budget:
                    count = min(count, within_threshold)
                self._raise_threshold(float(np.sort(costs)[count - 1]))
            self.entries = merge_cheapest(self.entries, partners, costs, count, scale)
            parents = []


def _has_more_distinct(rows: Rows, count: int, scale: Floats) -> bool:
    """Whether the distinct rows are surely more than `count`."""
    return len(np.unique(row_keys(rows[: 2 * count], scale))) > count
