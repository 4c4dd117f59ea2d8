"""A column's values as a histogram whose bins end at real values, so that its gaps are exact."""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, Rows


class Bins(NamedTuple):
    """They are in rising order, and do not overlap."""

    lows: Floats
    highs: Floats
    counts: Floats  # of rows
    weights: Floats

    @classmethod
    def of_values(cls, values: Rows, weights: Floats) -> "Bins":
        """A bin for each distinct value."""
        distinct, counts = np.unique(values, return_counts=True)
        if np.ptp(weights) == 0:
            totals = counts * weights[0]
        else:
            totals = np.bincount(distinct.searchsorted(values), weights)
        ends = distinct.astype(np.float64)
        return cls(ends, ends, counts.astype(np.float64), totals)

    @classmethod
    def one(cls, low: float, high: float, count: float, weight: float) -> "Bins":
        return cls._make(np.array([[low], [high], [count], [weight]], np.float64))

    @property
    def size(self) -> int:
        return len(self.lows)

    @property
    def gaps(self) -> Floats:
        return self.lows[1:] - self.highs[:-1]

    def joined(self, other: "Bins") -> "Bins":
        both = np.concatenate([np.array(self), np.array(other)], axis=1)
        lows, highs, counts, weights = both[:, both[0].argsort(kind="stable")]
        overlapping = Bins(lows, np.maximum.accumulate(highs), counts, weights)
        return overlapping.merged(overlapping.gaps > 0)

    def merged(self, gaps_kept: Flags) -> "Bins":
        firsts = np.flatnonzero(np.append(True, gaps_kept))
        counts, weights = np.add.reduceat([self.counts, self.weights], firsts, axis=1)
        return Bins(self.lows[firsts], np.maximum.reduceat(self.highs, firsts), counts, weights)

    def shortest_half(self) -> tuple[int, int]:
        """The first and last bin of the shortest run that has most of the weight."""
        running = np.cumsum(self.weights)
        lasts = running.searchsorted(running - self.weights + running[-1] / 2, "right")
        lasts = lasts[lasts < self.size]
        first = int(np.argmin(self.highs[lasts] - self.lows[: len(lasts)]))
        return first, int(lasts[first])
