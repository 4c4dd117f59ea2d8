"""Each column's spread over all rows so far, from which its scale follows at no extra scan."""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Block, Floats
from streamclust.kernels.jit import kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, if_less, load, padded, store
from streamclust.tree.moments import ORIGIN, SQUARES, SUMS, measure_alone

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

    def scale(self, scaling: str) -> Floats:
        """One over the standard deviation ("zscore") or the range; zero for a constant column."""
        if scaling == "zscore":
            extent = np.sqrt(self.squared_deviations[0] / self.weights[0])
        else:
            extent = self.highs[0] - self.lows[0]
        scale: Floats = np.divide(1, extent, out=np.zeros_like(extent), where=extent > 1e-300)
        return scale


@kernel
def _measure_slices(block: Block, start: int, stop: int, out: Spread) -> None:
    moments = np.empty((3, padded(block.rows.shape[1])))
    all_ids = np.empty(_SLICE, np.int64)
    for part in range(start, stop):
        ids = all_ids[: min(_SLICE, len(block.rows) - part * _SLICE)]
        for place in range(len(ids)):
            ids[place] = part * _SLICE + place
        out.weights[part] = measure_alone(block, ids, moments)
        for column in range(0, block.rows.shape[1], CHUNK):
            sums = load(moments[SUMS], column)
            shift = sums * (1 / out.weights[part])
            deviations = load(moments[SQUARES], column) - shift * sums
            store(out.squared_deviations[part], column, if_less(deviations, 0.0, 0.0, deviations))
            store(out.means[part], column, load(moments[ORIGIN], column) + shift)
            low = high = load(moments[ORIGIN], column)
            for row in ids:
                values = load(block.rows[np.uintp(row)], column)
                low, high = if_less(values, low, values, low), if_less(high, values, values, high)
            store(out.lows[part], column, low)
            store(out.highs[part], column, high)
