"""Exact Euclidean distances in float64, with a scale for each column."""

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, load, load_whole, total


def squared_distances_to(rows: Rows, centers: Floats, which: Ints, scale: Floats) -> Floats:
    """The squared distance from each of `rows` (n, d) to `centers[which[i]]`."""
    squared = np.empty(len(rows))

    def measure(start: int, stop: int) -> None:
        _measure(rows[start:stop], centers, which[start:stop], scale, squared[start:stop])

    run_split(measure, len(rows), 8 * rows.shape[1] + 100)
    return squared


@inline
def squared_distance(first: Rows, second: Rows, scale: Floats) -> float:
    """Between two 1-D rows. Subtracting comes first, so a far origin costs no precision."""
    sums, last = chunk_of(0.0), max(0, len(first) - 1) // CHUNK * CHUNK
    for column in range(0, last, CHUNK):
        gap = (load_whole(first, column) - load_whole(second, column)) * load_whole(scale, column)
        sums = sums + gap * gap  # an addition has half the latency of a multiply-add
    gap = (load(first, last) - load(second, last)) * load(scale, last)
    sums = sums + gap * gap
    squared: float = total(sums)
    return squared


@inline
def dot(first: Floats, second: Floats) -> float:
    sums = chunk_of(0.0)
    for column in range(0, len(first), CHUNK):
        sums = fma(load(first, column), load(second, column), sums)
    product: float = total(sums)
    return product


@kernel
def _measure(rows: Rows, centers: Floats, which: Ints, scale: Floats, squared: Floats) -> None:
    for row in range(len(rows)):
        squared[row] = squared_distance(rows[row], centers[which[row]], scale)
