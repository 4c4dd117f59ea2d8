"""Measure a group of rows, and add it to an entry.

Sums are taken about a point near the group, in float64, so that a far origin loses no digits.
"""

import numpy as np

from streamclust.arrays import Block, Floats, Ints
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.jit import inline
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, if_less, load, store, total
from streamclust.summary import Summary, scaled_sum

# Rows of the scratch array that holds a group's moments.
ORIGIN, SUMS, SQUARES = range(3)


@inline
def measure(block: Block, ids: Ints, moments: Floats) -> float:
    """Sum w (x - origin) and w (x - origin)^2 over the rows `ids`, and return their weight."""
    origin, sums, squares = moments[ORIGIN], moments[SUMS], moments[SQUARES]
    width, weight = block.rows.shape[1], 0.0
    for column in range(0, width, CHUNK):
        store(sums, column, chunk_of(0.0))
        store(squares, column, chunk_of(0.0))
    # A few rows at a time keep the sums in registers, and their cache lines in reach.
    for first in range(0, len(ids), 8):
        some = ids[first : first + 8]
        for column in range(0, width, CHUNK):
            shift, linear, square = load(origin, column), load(sums, column), load(squares, column)
            for row in some:
                gap = load(block.rows[np.uintp(row)], column) - shift
                weighted = gap * block.weights[np.uintp(row)]
                linear, square = linear + weighted, fma(weighted, gap, square)
            store(sums, column, linear)
            store(squares, column, square)
        for row in some:
            weight += block.weights[np.uintp(row)]
    return weight


@inline
def set_origin(moments: Floats, point: Floats) -> None:
    for column in range(0, len(point), CHUNK):
        store(moments[ORIGIN], column, load(point, column))


@inline
def measure_alone(block: Block, ids: Ints, moments: Floats) -> float:
    """Measure rows that have no entry yet, about one of them: copies then give exact zeros."""
    heaviest = ids[0]
    for row in ids:
        if block.weights[row] > block.weights[heaviest]:
            heaviest = row
    set_origin(moments, block.rows[heaviest])
    return measure(block, ids, moments)


@inline
def added_error(moments: Floats, joint_weight: float, scale: Floats) -> float:
    """The squared error that the measured rows add to an entry whose mean is their origin."""
    shifts = chunk_of(0.0)
    for column in range(0, len(scale), CHUNK):
        shift = load(moments[SUMS], column) * load(scale, column)
        shifts = fma(shift * (1 / joint_weight), shift, shifts)
    error: float = scaled_sum(moments[SQUARES], scale) - total(shifts)
    return max(error, 0.0)


@inline
def commit(entries: Summary, entry: int, moments: Floats, joint_weight: float) -> None:
    """Add the measured rows to an entry whose mean is their origin."""
    entries.weights[entry] = joint_weight
    mean, deviations = entries.means[entry], entries.squared_deviations[entry]
    for column in range(0, len(mean), CHUNK):
        sums = load(moments[SUMS], column)
        shift = sums * (1 / joint_weight)
        added = load(moments[SQUARES], column) - shift * sums
        store(deviations, column, load(deviations, column) + if_less(added, 0.0, 0.0, added))
        store(mean, column, load(moments[ORIGIN], column) + shift)


@inline
def renew_exemplar(
    entries: Summary, entry: int, block: Block, ids: Ints, scale: Floats, least: float
) -> None:
    """Keep the row of `ids` nearest the entry's mean, if its squared distance is under `least`."""
    chosen = -1
    for row in ids:
        squared = squared_distance(block.rows[np.uintp(row)], entries.means[entry], scale)
        if squared < least:
            chosen, least = row, squared
    if chosen >= 0:
        entries.row_numbers[entry] = block.numbers[chosen]
        for column in range(0, len(scale), CHUNK):
            store(entries.exemplars[entry], column, load(block.rows[chosen], column))
