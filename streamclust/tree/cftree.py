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

from streamclust.arrays import Block, Floats, Ints
from streamclust.summary import Summary, merge_in_place
from streamclust.tree.blocks import BlockBuffer
from streamclust.tree.condense import NEIGHBOURHOOD, merge_cheapest, plan_merges
from streamclust.tree.divide import Division
from streamclust.tree.insert import Misfits, insert
from streamclust.tree.nodes import Level, build_levels
from streamclust.tree.rule import AUTOMATIC, DIAMETER, RADIUS
from streamclust.tree.spread import Spread

_FILL = 0.8  # of the budget, after a rebuild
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


class CFTree:
    def __init__(self, settings: TreeSettings) -> None:
        self.settings = settings
        self.entries = self._reserve = Summary.empty(0, settings.width)
        self.levels: list[Level] = []
        self.spread = Spread.empty(0, settings.width)
        self.threshold = settings.threshold  # the budget may force it up
        self.buffer = BlockBuffer(settings.width, settings.max_entries)

    @property
    def scale(self) -> Floats:
        """The factor for each column in distances, exact for the rows inserted so far."""
        stretch = np.array(self.settings.stretch or np.ones(self.settings.width), np.float64)
        if len(self.spread.weights) == 0:
            return stretch
        return stretch * self.spread.scale(self.settings.scaling)

    def add(self, chunk: Block) -> None:
        """Learn from some rows. Those that do not fill a block wait for more, or for `flush`."""
        for block in self.buffer.blocks(chunk):
            self._insert(block, _FILL)

    def flush(self) -> None:
        """Insert the waiting rows now, keeping as many entries as the budget allows."""
        if len((rest := self.buffer.drain()).rows):
            self._insert(rest, fill=1.0)

    def flushed(self) -> "CFTree":
        """A flushed copy, which leaves this tree to go on as if nobody had looked."""
        twin = copy.copy(self)
        if self.buffer.count:
            twin._insert(self.buffer.pending, fill=1.0)
        twin.buffer = BlockBuffer(self.settings.width, self.settings.max_entries)
        return twin

    def restore(self, entries: Summary, parents: list[Ints]) -> None:
        """Take a copy of these entries, under the nodes `parents`."""
        self.entries, self._reserve = entries, Summary.empty(0, self.settings.width)
        self._extend(0)
        self._index([np.array(level) for level in parents])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_reserve": None, "levels": self.parents}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.spread = Spread._make(map(np.array, self.spread))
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

    @property
    def _rule(self) -> int:
        if self.threshold is None:
            return AUTOMATIC
        return DIAMETER if self.settings.criterion == "diameter" else RADIUS

    @property
    def _margin(self) -> float:
        return 1 - 1e-9 if self.settings.scaling == "none" else _SCALE_MARGIN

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
        scale, budget, parents = self.scale, self.settings.max_entries, self.parents
        limit, n_rows = self._limit(scale), len(block.rows)
        if self.levels:
            misfits = insert(self.entries, self.levels, block, scale, self._rule, limit)
        else:
            misfits = Misfits(np.arange(n_rows), np.array([[0, n_rows]]), np.array([0]))

        if n_groups := len(misfits.spans):
            room = min(n_rows, max(budget, n_groups + budget // 2 + 1))
            division = Division(block, misfits, scale, self._rule, room)
            self._raise_threshold(division.divide(limit))
            leaves = division.write(self._extend(division.count))
            if parents:
                parents[0] = np.concatenate([parents[0], leaves])
        # Copies of a row can reach different entries, and must not count against the budget.
        if n_groups and limit == 0 and parents and self.entries.is_exact:
            labels = self.entries.label_repeats()
            if labels.max() + 1 < len(labels):
                self.entries, parents = merge_in_place(self.entries, labels, scale), []
        if self.entries.size > budget:
            self._rebuild(parents, max(self.settings.min_entries, int(fill * budget)))
            parents = []
        self._index(parents)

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
