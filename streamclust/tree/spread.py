"""Each column's spread over all rows so far, from which its scale follows at no extra scan."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Block, Floats, Rows
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, chunk_of, if_less, load, prefetch, store
from streamclust.tree.moments import without_unit_weights

_SLICE = 1024  # rows; fixed, so that the sums do not depend on the threads


class Spread(NamedTuple):
    """A stack of s parts of the data: `weights` is (s,), and the other arrays are (s, d)."""

    weights: Floats
    means: Floats
    squared_deviations: Floats
    lows: Floats
    highs: Floats

    @classmethod
    def empty(cls, size: int, width: int) -> "Spread":
        return cls(np.empty(size), *np.empty((4, size, width)))

    @classmethod
    def of_block(cls, block: Block) -> "Spread":
        block = without_unit_weights(block)
        n_rows, width = block.rows.shape
        parts = cls.empty(-(-n_rows // _SLICE), width)

        def measure(start: int, stop: int) -> None:
            _measure_slices(block, start, stop, parts)

        run_split(measure, len(parts.weights), _SLICE * 16 * (width + 8))
        return parts

    def joined(self, other: "Spread") -> "Spread":
        """All parts of both, as one. A constant column keeps a spread of exactly zero."""
        weights, means, deviations, lows, highs = map(np.concatenate, zip(self, other, strict=True))
        anchor = means[weights.argmax()]
        mean = anchor + (weights[:, None] / weights.sum() * (means - anchor)).sum(axis=0)
        deviation = (deviations + weights[:, None] * (means - mean) ** 2).sum(axis=0)
        columns = np.array([mean, deviation, lows.min(axis=0), highs.max(axis=0)])
        return Spread(weights.sum(keepdims=True), *columns[:, None])

    def scale(self, scaling: str, circles: Sequence[int]) -> Floats:
        """One over the standard deviation ("zscore") or the range; zero for a constant column."""
        if scaling == "zscore":
            extent = np.sqrt(self.squared_deviations[0] / self.weights[0])
        else:
            extent = self.highs[0] - self.lows[0]
        scale: Floats = np.divide(1, extent, out=np.zeros_like(extent), where=extent > 1e-300)
        scale[list(circles)] = 1  # an even spread around a circle has a variance of 1 in all
        return scale


@kernel
def _measure_slices(block: Block, start: int, stop: int, out: Spread) -> None:
    for part in range(start, stop):
        own = slice(part * _SLICE, (part + 1) * _SLICE)
        _measure(block.rows[own], block.weights[own], out, part)


@inline
def _measure(rows: Rows, weights: Floats, out: Spread, part: int) -> None:
    """Sums are taken about the heaviest row, so that a far origin loses no digits."""
    heaviest, most, weight = 0, 0.0, 0.0 if len(weights) else float(len(rows))
    for row in range(len(weights)):
        weight += weights[row]
        if weights[row] > most:
            heaviest, most = row, weights[row]
    out.weights[part] = weight
    for column in range(0, rows.shape[1], CHUNK):
        origin = low = high = load(rows[heaviest], column)
        sums = squares = chunk_of(0.0)
        for row in range(len(rows)):
            prefetch(rows[row], (rows.size + column) * rows.itemsize)  # from the next slice
            values = load(rows[row], column)
            weighted = (values - origin) * (weights[row] if len(weights) else 1.0)
            sums, squares = sums + weighted, squares + weighted * (values - origin)
            low, high = if_less(values, low, values, low), if_less(high, values, values, high)
        shift = sums * (1 / weight)
        deviations = squares - shift * sums
        store(out.squared_deviations[part], column, if_less(deviations, 0.0, 0.0, deviations))
        store(out.means[part], column, origin + shift)
        store(out.lows[part], column, low)
        store(out.highs[part], column, high)
