"""Manhattan and other Minkowski distances in float64, with a scale for each column."""

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, chunk_of, if_less, load, total


def nearest_by_minkowski(rows: Rows, centers: Floats, scale: Floats, p: float) -> Ints:
    """The nearest centre of each row; -1 for a row at no finite distance from any."""
    found = np.empty(len(rows), np.int64)

    def search(start: int, stop: int) -> None:
        _search(rows[start:stop], centers, scale, p, found[start:stop])

    run_split(search, len(rows), 8 * len(centers) * (rows.shape[1] + 8))
    return found


def minkowski_distances_to(
    rows: Rows, centers: Floats, which: Ints, scale: Floats, p: float
) -> Floats:
    """The distance from each row to `centers[which[i]]`."""
    distances = np.empty(len(rows))

    def measure(start: int, stop: int) -> None:
        _measure(rows[start:stop], centers, which[start:stop], scale, p, distances[start:stop])

    run_split(measure, len(rows), 8 * rows.shape[1] + 100)
    return distances


@inline
def minkowski_distance(first: Rows, second: Rows, scale: Floats, p: float) -> float:
    sums = chunk_of(0.0)
    for column in range(0, len(first), CHUNK):
        gap = (load(first, column) - load(second, column)) * load(scale, column)
        sums = sums + if_less(gap, 0.0, gap * -1.0, gap)
    manhattan: float = total(sums)
    if p == 1 or not 0 < manhattan < np.inf:
        return manhattan
    powers = 0.0  # of gaps as shares of their sum, which cannot overflow
    for column in range(len(first)):
        powers += (abs(np.float64(first[column]) - second[column]) * scale[column] / manhattan) ** p
    return manhattan * float(powers ** (1 / p))


@kernel
def _search(rows: Rows, centers: Floats, scale: Floats, p: float, found: Ints) -> None:
    for row in range(len(rows)):
        found[row] = _nearest(rows[row], centers, scale, p)


@inline
def _nearest(row: Rows, centers: Floats, scale: Floats, p: float) -> int:
    nearest, least = -1, np.inf
    for center in range(len(centers)):
        distance = minkowski_distance(row, centers[center], scale, p)
        if distance < least:
            nearest, least = center, distance
    return nearest


@kernel
def _measure(
    rows: Rows, centers: Floats, which: Ints, scale: Floats, p: float, out: Floats
) -> None:
    for row in range(len(rows)):
        out[row] = minkowski_distance(rows[row], centers[which[row]], scale, p)
