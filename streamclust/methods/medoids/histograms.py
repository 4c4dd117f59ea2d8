"""Histograms of each cluster's rows in each column, for refining in one pass and bounded memory.

Bins narrow geometrically towards an origin near the cluster's median, and the origin has a bin of
its own. Each knows its weight, its mean and its two extreme values. That locates the median, and
bounds from above the sum of |x - c|^p for any c. Cost: d for each row.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.groups import group_by, pool
from streamclust.kernels.jit import kernel
from streamclust.kernels.threads import run_split
from streamclust.methods.medoids.medians import expected_gaps

_WEIGHT, _SUM, _LOW, _HIGH = range(4)  # what a bin holds; the sum is of gaps from the origin
_BYTES = 1 << 26  # bins get coarser to keep to this
_FEWEST_BINS, _MOST_BINS = 2, 128  # on each side of the origin
_OCTAVES, _TOP = 24, 16.0  # bins span that many halvings down from this many typical gaps
_BITS_OF_ONE = 1023 << 52


class Binning(NamedTuple):
    """What finds a value's bin."""

    origins: Floats  # (k, d)
    factors: Floats  # (k, d) they bring the gap at which the bins begin to 1
    octaves: int

    @classmethod
    def around(cls, origins: Floats, summary: Summary, space: Space, labels: Ints) -> "Binning":
        """The summary, clustered by `labels`, sets the widths of the bins."""
        gaps = expected_gaps(summary, space, origins, labels)
        typical = pool(summary.weights, gaps, group_by(labels, len(origins)))[1]
        octaves = min(_OCTAVES, _bins_per_side(origins.size))
        return cls(origins, 2.0**octaves / (_TOP * typical + 1e-290), octaves)


class Histograms:
    def __init__(self, binning: Binning) -> None:
        self.binning, self.origins = binning, binning.origins
        self.bins = np.empty((*self.origins.shape, 2 * _bins_per_side(self.origins.size) + 1, 4))
        self.bins[:] = 0.0, 0.0, np.inf, -np.inf

    def merge(self, other: "Histograms") -> None:
        """Take in the rows of histograms with the same binning."""
        for field, combine in enumerate([np.add, np.add, np.minimum, np.maximum]):
            combine(self.bins[..., field], other.bins[..., field], out=self.bins[..., field])

    def add(self, rows: Rows, labels: Ints, weights: Floats) -> None:
        def add_columns(start: int, stop: int) -> None:
            _add(rows, labels, weights, self.binning, start, stop, self.bins)

        run_split(add_columns, rows.shape[1], 100 * len(rows))

    def median_range(self) -> tuple[Floats, Floats]:
        """Two values of the rows (k, d each) between which all medians lie."""
        passed = self.bins[..., _WEIGHT].cumsum(axis=2)
        total = passed[..., -1:]
        first = (passed >= total * (0.5 - 1e-12)).argmax(axis=2)[..., None]
        last = (passed > total * (0.5 + 1e-12)).argmax(axis=2)[..., None]
        low = np.take_along_axis(self.bins[..., _LOW], first, 2)[..., 0]
        high = np.take_along_axis(self.bins[..., _HIGH], last, 2)[..., 0]
        seen = total[..., 0] > 0
        return np.where(seen, low, self.origins), np.where(seen, high, self.origins)

    def power_sums(self, centers: Floats, scales: Floats, p: float) -> Floats:
        """Upper bounds on the weighted sums of |(x - center) * scale|^p. All are (k, d).

        Where p is 1, they are exact for a centre that is not strictly inside a bin.
        """
        sums = np.zeros_like(centers)

        def sum_range(start: int, stop: int) -> None:
            part = slice(start, stop)
            _sum(self.bins[part], self.origins[part], centers[part], scales[part], p, sums[part])

        run_split(sum_range, len(sums), 16 * self.bins[0].size)
        return sums


def histogram_bytes(n_clusters: int, width: int) -> int:
    return n_clusters * width * (42 * (2 * _bins_per_side(n_clusters * width) + 1) + 128)


def _bins_per_side(n_histograms: int) -> int:
    return min(max(_BYTES // (64 * n_histograms), _FEWEST_BINS), _MOST_BINS)


@kernel
def _add(
    rows: Rows,
    labels: Ints,
    weights: Floats,
    binning: Binning,
    start: int,
    stop: int,
    bins: Floats,
) -> None:
    origins, factors, octaves = binning
    per_side = bins.shape[2] // 2
    bins_per_bit = per_side / octaves / 2.0**52
    for row in range(len(rows)):
        label, weight = np.uintp(labels[row]), weights[row]
        for column in range(np.uintp(start), np.uintp(stop)):
            value = np.float64(rows[row, column])
            gap = value - origins[label, column]
            # The bits of a float, read as an integer, rise almost evenly with its logarithm.
            bits = np.float64(abs(gap) * factors[label, column]).view(np.int64) - _BITS_OF_ONE
            step = min(max(int(bits * bins_per_bit), 0) + 1, per_side)
            index = np.uintp(per_side + step * (int(gap > 0) - int(gap < 0)))
            bins[label, column, index, _WEIGHT] += weight
            bins[label, column, index, _SUM] += weight * gap
            bins[label, column, index, _LOW] = min(bins[label, column, index, _LOW], value)
            bins[label, column, index, _HIGH] = max(bins[label, column, index, _HIGH], value)


@kernel
def _sum(
    bins: Floats, origins: Floats, centers: Floats, scales: Floats, p: float, sums: Floats
) -> None:
    """A convex function's sum is greatest with a bin's weight at its ends, about the same mean."""
    for cluster in range(len(bins)):
        for column in range(bins.shape[1]):
            own, center = bins[cluster, column], centers[cluster, column]
            for index in range(len(own)):
                weight, low, high = own[index, _WEIGHT], own[index, _LOW], own[index, _HIGH]
                if weight > 0:
                    above_low = own[index, _SUM] / weight - (low - origins[cluster, column])
                    share = min(max(above_low / (high - low), 0.0), 1.0) if high > low else 0.0
                    at_low = abs(low - center) * scales[cluster, column]
                    at_high = abs(high - center) * scales[cluster, column]
                    if p != 1:
                        at_low, at_high = at_low**p, at_high**p
                    sums[cluster, column] += weight * ((1 - share) * at_low + share * at_high)
