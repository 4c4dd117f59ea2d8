"""The CF-tree: the one mutable structure. Rows go in, and a `Summary` comes out.

Each block of rows takes three steps. Entries absorb the groups of rows that fit them (`insert`).
The other groups are cut into new entries (`bisect`), and overfull nodes split (`nodes`). Over
budget, the tree is rebuilt from its own entries by merging neighbours (`condense`).
"""

import copy
import math
from dataclasses import dataclass

import numpy as np

from streamclust.arrays import Block, Floats, Ints
from streamclust.summary import Summary
from streamclust.tree.bisect import bisect, write_entries
from streamclust.tree.blocks import BlockBuffer, rows_per_block
from streamclust.tree.condense import NEIGHBOURHOOD, merge_cheapest, plan_merges
from streamclust.tree.insert import Misfits, insert
from streamclust.tree.nodes import Level, build_levels
from streamclust.tree.rule import AUTOMATIC, DIAMETER, RADIUS
from streamclust.tree.spread import Spread

import os

_TOLERANCE = float(
    os.environ.get("TOL", 2.0)
)  # a group may add this many times the mean entry's squared error
_FILL = float(os.environ.get("FILL", 0.8))  # of the budget, after a rebuild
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
        self.entries = Summary.empty(0, settings.width)
        self.levels: list[Level] = []
        self.spread = Spread.empty(0, settings.width)
        self.threshold = settings.threshold  # the budget may force it up
        block_rows = rows_per_block(settings.width, settings.max_entries)
        self.buffer = BlockBuffer(block_rows, settings.width)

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
            self._insert(block)

    def flush(self) -> None:
        """Insert the waiting rows now. Later blocks are then cut at other rows."""
        if self.buffer.count:
            self._insert(self.buffer.pending)
        self.buffer = BlockBuffer(self.buffer.block_rows, self.settings.width)

    def flushed(self) -> "CFTree":
        """A flushed copy, which leaves this tree to go on as if nobody had looked."""
        twin = copy.copy(self)
        twin.entries = Summary._make(array.copy() for array in self.entries)
        twin.flush()
        return twin

    def restore(self, entries: Summary, parents: list[Ints]) -> None:
        """Take these entries, under the nodes `parents`; with none, under a fresh index."""
        self.entries = entries
        branching = self.settings.branching_factor
        self.levels = build_levels(entries.weights, entries.means, parents, branching, self.scale)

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
        errors = self.entries.squared_errors(scale)
        return _TOLERANCE * float(errors.sum()) / max(1, len(errors))

    def _raise_threshold(self, strain: float) -> None:
        if self.threshold is not None and strain > self._limit(self.scale):
            self.threshold = math.sqrt(strain) / self._margin

    def _insert(self, block: Block) -> None:
        if self.settings.scaling != "none":
            self.spread = self.spread.joined(Spread.of_block(block))
        scale, budget = self.scale, self.settings.max_entries
        limit = self._limit(scale)
        parents = [level.parents for level in self.levels]
        if self.levels:
            misfits = insert(self.entries, self.levels, block, scale, self._rule, limit)
        else:
            n_rows = len(block.rows)
            misfits = Misfits(np.arange(n_rows), np.array([[0, n_rows]]), np.array([0]))
        if len(misfits.spans) == 0:
            self.restore(self.entries, parents)
            return

        room = min(len(block.rows), max(budget, len(misfits.spans) + budget // 2))
        pieces, worst = bisect(block, misfits, scale, self._rule, limit, room)
        self._raise_threshold(worst)
        born = Summary.empty(len(pieces.spans), self.settings.width)
        write_entries(block, pieces, scale, born)
        self.entries = Summary.concatenate([self.entries, born])
        del born
        if parents:
            parents[0] = np.concatenate([parents[0], pieces.leaves])
            # Copies of a row can reach different entries, and must not count against the budget.
            if limit == 0 and (distinct := self.entries.without_repeats()) is not self.entries:
                self.entries, parents = distinct, []
        if self.entries.size > budget:
            self._rebuild(parents, scale)
            parents = []
        self.restore(self.entries, parents)

    def _rebuild(self, parents: list[Ints], scale: Floats) -> None:
        budget = self.settings.max_entries
        target = max(self.settings.min_entries, int(_FILL * budget), 1)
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
            self.entries, parents = (
                merge_cheapest(self.entries, partners, strains, count, scale),
                [],
            )
            if self.threshold is not None:
                self._raise_threshold(float(np.sort(strains)[count - 1]))
