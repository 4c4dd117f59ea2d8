"""What is known of each column's values so far, and which of them are wild.

A column without a gap is just its range, which a block's lowest and highest values keep up to date.
Only values past a gap are looked at one by one, so clean data costs next to nothing.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from streamclust.arrays import Block, Flags, Floats, Ints, Rows
from streamclust.core.fences import Fences
from streamclust.core.summary import Summary
from streamclust.tree.nodes import evenly
from streamclust.tree.screening.amounts import as_amounts, as_logarithms
from streamclust.tree.screening.bins import Bins
from streamclust.tree.screening.rule import BULK, CODE, GAP, GROUP, STRAY, Verdict, judge

_SAMPLE = 64  # rows that stand for a block


@dataclass(frozen=True)
class Screen:
    has_one_unit: bool  # then no gap counts that is narrower than the widest column
    log_units: Floats  # (d,) as in `as_amounts`
    lows: Floats  # (d,) of each column's bulk
    highs: Floats
    n_rows: int = 0
    weight: float = 0.0
    verdicts: Mapping[int, Verdict] = field(default_factory=dict)  # of columns that have a gap
    n_further_codes: int = 0  # in rows that hold more than one

    @classmethod
    def empty(cls, width: int, has_one_unit: bool, log_units: Floats | None = None) -> "Screen":
        units = np.zeros(width) if log_units is None else log_units
        return cls(has_one_unit, units, np.full(width, np.inf), np.full(width, -np.inf))

    @cached_property
    def fences(self) -> Fences:
        wild = {column: own for column, own in self.verdicts.items() if own.kinds.max() > GROUP}
        return Fences(tuple(self.code_counts), {column: own.ends for column, own in wild.items()})

    @cached_property
    def code_counts(self) -> dict[tuple[int, float], int]:
        """The rows that hold each code."""
        return {
            (column, float(bins.lows[at])): int(bins.counts[at])
            for column, (bins, kinds, _) in self.verdicts.items()
            for at in np.flatnonzero(kinds == CODE)
        }

    @property
    def stray_counts(self) -> dict[int, int]:
        """By column."""
        strays = {at: own.bins.counts[own.kinds == STRAY] for at, own in self.verdicts.items()}
        return {column: int(counts.sum()) for column, counts in strays.items() if len(counts)}

    @property
    def n_coded_rows(self) -> int:
        counts = self.code_counts.values()
        return max(sum(counts) - self.n_further_codes, *counts, 0)

    @property
    def is_all_bulk(self) -> bool:
        return all(own.kinds.max() == BULK for own in self.verdicts.values())

    def are_in_bulk(self, rows: Rows) -> Flags:
        inside = np.ones(len(rows), bool)
        for column, verdict in self.verdicts.items():
            if verdict.kinds.max() > BULK:
                values = rows[:, column]
                inside &= (values >= self.lows[column]) & (values <= self.highs[column])
        return inside

    def with_block(
        self,
        block: Block,
        lows: Floats,
        highs: Floats,
        sample: Sequence[Summary],
        circles: Sequence[int] = (),
    ) -> "Screen":
        """`lows` and `highs` are the block's, and `sample` is of the rows before it."""
        rows, weights, _ = block
        if not self.verdicts and (lows >= self.lows).all() and (highs <= self.highs).all():
            n_rows, weight = self.n_rows + len(rows), self.weight + float(weights.sum())
            return replace(self, n_rows=n_rows, weight=weight)  # as with most blocks of a long scan
        later = Screen(
            self.has_one_unit, self.log_units, lows, highs, len(rows), float(weights.sum())
        )
        limits = self._limits() if self.n_rows else self._first_limits(rows)
        floors, ceilings = (as_logarithms(limit, self.log_units) for limit in limits)
        floors[list(circles)], ceilings[list(circles)] = -np.inf, np.inf
        lows[list(circles)], highs[list(circles)] = -2, 2
        bins, are_far = {}, np.zeros(len(rows), bool)
        for column in np.flatnonzero((lows < floors) | (highs > ceilings)).tolist():
            values = rows[:, column].astype(np.float64)
            far = (values < floors[column]) | (values > ceilings[column]) | (self.n_rows == 0)
            bins[column] = Bins.of_values(values[far], weights[far])
            if not far.all():
                inner = values[~far]
                rest = later.weight - bins[column].weights.sum()
                bins[column] = bins[column].joined(
                    Bins.one(inner.min(), inner.max(), len(inner), max(rest, 0))
                )
            are_far |= far
        if bins or self.verdicts:
            # A few of the others stand for them all, in case the tree holds them coarsely.
            near = np.flatnonzero(~are_far)
            some = near[evenly(min(len(near), _SAMPLE), len(near))]
            sample = [*sample, _as_entries(block, np.flatnonzero(are_far), 1.0)]
            sample.append(_as_entries(block, some, len(near) / max(1, len(some))))
        return self._joined(later, bins, sample)

    def joined(self, later: "Screen", sample: Sequence[Summary]) -> "Screen":
        bins = {column: verdict.bins for column, verdict in later.verdicts.items()}
        return self._joined(later, bins, sample) if later.n_rows else self

    def overturns(self, earlier: "Screen") -> bool:
        """Whether any value that the earlier screen has seen is now of another kind."""
        for column in self.verdicts.keys() | earlier.verdicts.keys() if earlier.n_rows else ():
            was, now = earlier.verdicts.get(column), self.verdicts.get(column)
            kinds = now.kinds_of(earlier._bins(column).lows) if now else BULK
            if np.any(kinds != (was.kinds if was else BULK)):
                return True
        return False

    def faded(self, factor: float) -> "Screen":
        verdicts = {
            column: own._replace(bins=own.bins._replace(weights=own.bins.weights * factor))
            for column, own in self.verdicts.items()
        }
        return replace(self, weight=self.weight * factor, verdicts=verdicts)

    def reordered(self, order: Sequence[int]) -> "Screen":
        verdicts = {
            new: self.verdicts[old] for new, old in enumerate(order) if old in self.verdicts
        }
        return replace(
            self,
            log_units=self.log_units[order],
            lows=self.lows[order],
            highs=self.highs[order],
            verdicts=verdicts,
        )

    def _limits(self) -> tuple[Floats, Floats]:
        """Values between these are not past a gap."""
        lows, highs = self._amounts
        gaps = np.maximum(GAP * (highs - lows), (highs - lows).max() * self.has_one_unit)
        return lows - gaps, highs + gaps

    @property
    def _amounts(self) -> tuple[Floats, Floats]:
        return as_amounts(self.lows, self.log_units), as_amounts(self.highs, self.log_units)

    def _first_limits(self, rows: Rows) -> tuple[Floats, Floats]:
        """As `_limits`, from a few rows. Where those have a gap themselves, no value is within."""
        some = rows[evenly(min(len(rows), _SAMPLE), len(rows))]
        some, half = (
            np.sort(as_amounts(some.astype(np.float64), self.log_units), axis=0),
            len(some) // 2,
        )
        shortest = (some[half:] - some[: len(some) - half]).min(axis=0)
        gaps = GAP * np.maximum(shortest, shortest.max() * self.has_one_unit)
        has_gap = np.diff(some, axis=0).max(axis=0, initial=0) > gaps
        gaps = np.where(has_gap, -np.inf, np.maximum(gaps, GAP * (some[-1] - some[0])))
        return some[0] - gaps, some[-1] + gaps

    def _bins(self, column: int) -> Bins:
        if column in self.verdicts:
            return self.verdicts[column].bins
        return Bins.one(self.lows[column], self.highs[column], self.n_rows, self.weight)

    def _joined(
        self, later: "Screen", bins: Mapping[int, Bins], sample: Sequence[Summary]
    ) -> "Screen":
        lows, highs = np.minimum(self.lows, later.lows), np.maximum(self.highs, later.highs)
        judged = np.zeros(len(lows), bool)
        if self.n_rows:
            ours, theirs = self._amounts, later._amounts
            apart = np.maximum(theirs[0] - ours[1], ours[0] - theirs[1])
            judged = apart > GAP * np.minimum(ours[1] - ours[0], theirs[1] - theirs[0])
        judged[[*self.verdicts, *bins]] = True
        least_gap = (highs - lows)[~judged].max(initial=0) * self.has_one_unit
        verdicts = {}
        for column in np.flatnonzero(judged).tolist():
            own = bins.get(column) or later._bins(column)
            own = own.joined(self._bins(column)) if self.n_rows else own
            verdict = judge(own, column, sample, least_gap, self.log_units[column, None])
            lows[column], highs[column] = verdict.bulk
            if verdict.bins.size > 1:
                verdicts[column] = verdict
        sums = self.n_rows + later.n_rows, self.weight + later.weight
        n_further = self.n_further_codes + later.n_further_codes
        return Screen(self.has_one_unit, self.log_units, lows, highs, *sums, verdicts, n_further)


def _as_entries(block: Block, chosen: Ints, factor: float) -> Summary:
    points: Any = block.rows[chosen]  # which need not be widened to float64
    zeros = np.broadcast_to(0.0, points.shape)
    return Summary(factor * block.weights[chosen], points, zeros, points, block.numbers[chosen])
