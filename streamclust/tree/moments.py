"""Measure a group of rows, and add it to an entry.

Sums are taken about a point near the group, in float64, so that a far origin loses no digits.
"""

import numpy as np

from streamclust.arrays import Block, Floats, Ints
from streamclust.core.summary import Summary, scaled_sum
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.jit import inline
from streamclust.kernels.vectors import (
    CHUNK,
    chunk_of,
    fma,
    if_less,
    load,
    load_whole,
    store,
    store_whole,
    total,
)

# Rows of the scratch array that holds a group's moments.
ORIGIN, SUMS, SQUARES = range(3)


def without_unit_weights(block: Block) -> Block:
    """The block for `weight_of`: fetching a weight costs as much as fetching a narrow row."""
    return block._replace(weights=block.weights[:0]) if (block.weights == 1).all() else block


@inline
def weight_of(block: Block, row: int) -> float:
    return block.weights[np.uintp(row)] if len(block.weights) else 1.0


@inline
def measure(block: Block, ids: Ints, moments: Floats) -> float:
    """Sum w (x - origin) and w (x - origin)^2 over the rows `ids`, and return their weight."""
    origin, sums, squares = moments[ORIGIN], moments[SUMS], moments[SQUARES]
    width, weight = block.rows.shape[1], 0.0
    # A few rows at a time keep the sums in registers, and their cache lines in reach.
    first, step = 0, 128 if width <= 32 else 8
    while first < len(ids):
        some = ids[first : first + step]
        for column in range(0, width, CHUNK):
            shift, added = load_whole(origin, column), weight
            linear = square = chunk_of(0.0)
            if first:
                linear, square = load_whole(sums, column), load_whole(squares, column)
            for row in some:
                own = weight_of(block, row)
                gap = load(block.rows[np.uintp(row)], column) - shift
                weighted = gap * own
                linear, square, added = linear + weighted, fma(weighted, gap, square), added + own
            store_whole(sums, column, linear)
            store_whole(squares, column, square)
        first, weight = first + step, added
    return weight


@inline
def set_origin(moments: Floats, point: Floats) -> None:
    for column in range(0, len(point), CHUNK):
        store(moments[ORIGIN], column, load(point, column))


@inline
def measure_alone(block: Block, ids: Ints, moments: Floats) -> float:
    """Measure rows that have no entry yet, about one of them: copies then give exact zeros."""
    heaviest = ids[0]
    for row in ids if len(block.weights) else ids[:0]:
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
