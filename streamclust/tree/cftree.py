"""The CF-tree: the one mutable structure. Rows go in, and a `Summary` comes out.

Each block of rows takes three steps. Entries absorb the groups of rows that fit them (`insert`).
The other groups are cut into new entries (`divide`), and overfull nodes split (`nodes`). Over
budget, the tree is rebuilt from its own entries by merging neighbours (`condense`).
"""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamclust.arrays import Block, Floats, Ints, Rows
from streamclust.errors import InputError
from streamclust.kernels.distances import squared_distances_to
from streamclust.summary import Summary, merge_in_place
from streamclust.tree.blocks import BlockBuffer
from streamclust.tree.condense import NEIGHBOURHOOD, merge_cheapest, plan_merges
from streamclust.tree.divide import Division
from streamclust.tree.fading import fade_entries, fade_rows
from streamclust.tree.insert import Misfits, insert
from streamclust.tree.nodes import Level, build_levels
from streamclust.tree.ranges import check_range
from streamclust.tree.rule import AUTOMATIC, DIAMETER, RADIUS
from streamclust.tree.spread import Spread

_SCALE_MARGIN = 0.9  # of the threshold, while the scale that it is measured in still moves


@dataclass(frozen=True)
class TreeSettings:
    width: int
    max_entries: int
    min_entries: int = 1  # a rebuild leaves at least this many, so that k clusters can be formed
    branching_factor: int = 128
    threshold: float | None = None
    criterion: str = "radius"
    scaling: str = "none"  # or "zscore", "minmax"
    stretch: tuple[float, ...] | None = None  # a further factor for each column
    half_life: float | None = None  # in rows


class CFTree:
    def __init__(self, settings: TreeSettings) -> None:
        self.settings = settings
        self.entries = self._reserve = Summary.empty(0, settings.width)
        self.levels: list[Level] = []
        self.spread = Spread.empty(0, settings.width)
        self.fixed_scale = np.zeros(settings.width)  # where positive, it overrides the spread
        self.clock = 0  # the row number at which the entries' weights hold
        self.threshold = settings.threshold  # the budget may force it up
        self.buffer = BlockBuffer(settings.width, settings.max_entries)
        self._is_broken = False

    @property
    def scale(self) -> Floats:
        """The factor for each column in distances."""
        return np.where(self.fixed_scale > 0, self.fixed_scale, self.running_scale)

    @property
    def running_scale(self) -> Floats:
        """The scale that the rows so far would give, had it never been fixed."""
        stretch = np.array(self.settings.stretch or np.ones(self.settings.width), np.float64)
        return (
            stretch * self.spread.scale(self.settings.scaling)
            if len(self.spread.weights)
            else stretch
        )

    def fix_scale(self) -> None:
        """Keep the present scale from now on. A column that has been constant stays free."""
        self.fixed_scale = self.scale

    def add(self, chunk: Block) -> None:
        """Learn from some rows. Those that do not fill a block wait for more, or for `flush`."""
        self._refuse_if_broken()
        self._is_broken = True  # and it stays so, if Ctrl-C or an error strikes halfway
        for block in self.buffer.blocks(chunk):
            self._insert(block, self._fill)
        self._is_broken = False

    def flush(self) -> None:
        """Insert the waiting rows now, so that `entries` is the summary of all rows."""
        rest = self.buffer.drain()
        if len(rest.rows):
            # Room to grow is needed only if many more such flushes are likely.
            self._insert(rest, 1.0 if 8 * len(rest.rows) >= self.buffer.rows_passed else self._fill)
        self._finish()

    def flushed(self) -> "CFTree":
        """A flushed copy, which leaves this tree to go on as if nobody had looked."""
        twin = copy.copy(self)
        twin.flush()
        return twin

    def absorb(self, entries: Summary, spread: Spread) -> None:
        """Take in what another tree has learnt. Both must be flushed."""
        if len(spread.weights):
            self.spread = self.spread.joined(spread)
        for target, source in zip(self._extend(entries.size), entries, strict=True):
            target[:] = source
        self._settle([], 1.0)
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
        self.entries, self._reserve = entries, Summary.empty(0, self.settings.width)
        self._extend(0)
        self._index([np.array(level) for level in parents])

    def __getstate__(self) -> dict[str, Any]:
        self._refuse_if_broken()
        return {**vars(self), "_reserve": None, "levels": self.parents}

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
        for level in self.levels:
            sizes = np.bincount(level.parents)
            assert len(level.parents) == len(weights)
            assert 1 <= sizes.min() <= sizes.max() <= self.settings.branching_factor
            sums = np.zeros_like(level.means)
            np.add.at(
                sums, level.parents, (weights / level.weights[level.parents])[:, None] * means
            )
            assert np.allclose(np.bincount(level.parents, weights), level.weights, atol=0)
            assert np.allclose(sums, level.means, atol=1e-9 * np.abs(means).max())
            weights, means = level.weights, level.means
        assert len(weights) <= 1

    def _refuse_if_broken(self) -> None:
        if self._is_broken:
            raise InputError(
                "Learning was broken off in the middle of a batch. Fit again from the start."
            )

    @property
    def _rule(self) -> int:
        if self.threshold is None:
            return AUTOMATIC
        return DIAMETER if self.settings.criterion == "diameter" else RADIUS

    @property
    def _fill(self) -> float:
        """The share of the budget in use after a rebuild. Wide entries cost much for little."""
        return 0.8 if self.settings.width < 100 else 0.6

    @property
    def _margin(self) -> float:
        return 1 - 1e-9 if self.settings.scaling == "none" else _SCALE_MARGIN

    def _target(self, fill: float) -> int:
        return max(self.settings.min_entries, int(fill * self.settings.max_entries))

    def _limit(self, scale: Floats) -> float:
        """The greatest strain allowed. It is zero until the distinct rows outgrow the budget."""
        if self.threshold is not None:
            return (self.threshold * self._margin) ** 2
        # A group may add a few times the mean entry's error: more in many dimensions, where
        # dividing it would remove little.
        tolerance = min(8.0, max(2.0, math.log2(self.settings.width)))
        return (
            tolerance * float(self.entries.squared_errors(scale).sum()) / max(1, self.entries.size)
        )

    def _raise_threshold(self, strain: float) -> None:
        if self.threshold is not None and strain > self._limit(self.scale):
            self.threshold = math.sqrt(strain) / self._margin

    def _insert(self, block: Block, fill: float) -> None:
        if self.settings.scaling != "none":
            self.spread = self.spread.joined(Spread.of_block(block))
        if self.settings.half_life is not None:
            now = int(block.numbers[-1])
            self.advance_clock(now)
            block = fade_rows(block, now, self.settings.half_life)
        scale, budget, parents = self.scale, self.settings.max_entries, self.parents
        limit, n_rows = self._limit(scale), len(block.rows)
        if self.levels:
            misfits = insert(self.entries, self.levels, block, scale, self._rule, limit)
        else:
            misfits = Misfits(np.arange(n_rows), np.array([[0, n_rows]]), np.array([0]))

        if n_groups := len(misfits.spans):
            room = min(n_rows, max(budget, n_groups + budget // 2 + 1))
            if self.threshold is None and not self.levels and _outnumber(block.rows, budget, scale):
                room = self._target(fill)  # or the next block would at once force a rebuild
            division = Division(block, misfits, scale, self._rule, room)
            self._raise_threshold(division.divide(limit))
            leaves = division.write(self._extend(division.count))
            if parents:
                parents[0] = np.concatenate([parents[0], leaves])
            self._settle(parents, fill)
        else:
            self._index(parents)

    def _settle(self, parents: list[Ints], fill: float) -> None:
        """Bring the tree back within its budget and its branching factor, after it has grown."""
        budget = self.settings.max_entries
        # Copies of a row can reach different entries, and must not count against the budget.
        if self.levels and self.entries.is_exact:
            labels = self.entries.label_repeats()
            if labels.max() + 1 < len(labels):
                self.entries, parents = merge_in_place(self.entries, labels, self.scale), []
        if self.entries.size > budget:
            self._rebuild(parents, self._target(fill))
            parents = []
        self._index(parents)

    def _finish(self) -> None:
        if self.entries.size == 0:
            return
        check_range(self.entries, self.spread, self.scale)
        if self.threshold is not None:  # the scale may have moved by more than its margin
            self.threshold = max(self.threshold, float(self.extents().max()))
        if self.entries.is_exact:
            # An order that the rows' order cannot change, so that a weight acts just as copies do.
            direction = self.scale * np.random.default_rng(0).uniform(1, 2, self.settings.width)
            self._keep(
                np.argsort(np.einsum("ij,j->i", self.entries.means, direction), kind="stable")
            )

    def _keep(self, which: Ints) -> None:
        """Keep these entries, in this order, under a fresh index."""
        for array in self.entries:
            array[: len(which)] = array[which]
        self.entries = self.entries.take(slice(len(which)))
        self._index([])

    def _extend(self, count: int) -> Summary:
        """Append `count` entries, and return them to be written."""
        size = self.entries.size
        if size + count > self._reserve.size:
            # Pages that are never written take no memory, and fresh ones are slow to come by.
            capacity = min(4 * (size + count), 5 * self.settings.max_entries // 2 + 1)
            self._reserve = Summary.empty(max(capacity, size + count), self.settings.width)
            for target, source in zip(self._reserve, self.entries, strict=True):
                target[:size] = source
        self.entries = self._reserve.take(slice(size + count))
        return self._reserve.take(slice(size, size + count))

    def _index(self, parents: list[Ints]) -> None:
        """Refresh the nodes `parents` and split the overfull ones; with none, start afresh."""
        weights, means, branching = *self.entries[:2], self.settings.branching_factor
        self.levels = (
            build_levels(weights, means, parents, branching, self.scale) if len(means) else []
        )

    def _rebuild(self, parents: list[Ints], target: int) -> None:
        scale, budget = self.scale, self.settings.max_entries
        while (size := self.entries.size) > budget:
            # Leaves serve as neighbourhoods, unless they are too small to offer much choice.
            roomy = parents and self.settings.branching_factor >= NEIGHBOURHOOD // 4
            regions = parents[0] if roomy else np.zeros(size, np.int64)
            partners, strains = plan_merges(self.entries, regions, scale, self._rule)
            count = min(size - target, int(np.isfinite(strains).sum()))
            if self.threshold is not None:
                within_threshold = int((strains <= self._limit(scale)).sum())
                if within_threshold >= size - budget:
                    count = min(count, within_threshold)
                self._raise_threshold(float(np.sort(strains)[count - 1]))
            self.entries, parents = (
                merge_cheapest(self.entries, partners, strains, count, scale),
                [],
            )


def _outnumber(rows: Rows, count: int, scale: Floats) -> bool:
    """Whether the distinct rows are surely more than `count`: equal rows have equal distances."""
    some = rows[: 2 * count]
    uneven = scale * np.random.default_rng(0).uniform(1, 2, len(scale))
    squared = squared_distances_to(
        some, some[:1].astype(np.float64), np.zeros(len(some), np.int64), uneven
    )
    return len(np.unique(squared)) > count
