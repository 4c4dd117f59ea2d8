"""Cut a group of rows in two, across the direction in which a sample of them is widest."""

import numpy as np

from streamclust.arrays import Block, Floats, Ints, Rows
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.jit import inline
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, load, store, total
from streamclust.tree.moments import ORIGIN, SQUARES, SUMS, measure_alone, set_origin

_SAMPLE = 32
_POWER_STEPS = 2
# A plane is kept in a moments array: its origin, and its normal in the row of the squares.
_NORMAL = SQUARES


@inline
def cut(block: Block, ids: Ints, scale: Floats, plane: Floats, spare: Ints) -> int:
    """Reorder `ids` into two sides, neither empty, and return the size of the first."""
    step = -(-len(ids) // _SAMPLE)
    n_samples = len(ids) // step
    for sample in range(n_samples):
        spare[sample] = ids[sample * step + step // 2]
    for attempt in range(2):
        if attempt == 0:
            offset = _principal_plane(block, spare[:n_samples], scale, plane)
        else:  # the sample held only copies of one row
            offset = _plane_before_farthest(block, ids, scale, plane)
        n_near = n_far = 0
        for row in ids:
            beyond = _along(block.rows[np.uintp(row)], plane) > offset
            ids[np.uintp(n_near)] = spare[np.uintp(n_far)] = row
            n_near, n_far = n_near + 1 - beyond, n_far + beyond
        for place in range(n_far):
            ids[n_near + place] = spare[place]
        if n_near and n_far:
            return n_near
    return len(ids) // 2


@inline
def _principal_plane(block: Block, sample: Ints, scale: Floats, plane: Floats) -> float:
    """The plane through the sample's mean, across its widest direction by power iteration."""
    weight = measure_alone(block, sample, plane)
    origin, pull = plane[ORIGIN], plane[SUMS]
    for column in range(0, len(scale), CHUNK):
        store(origin, column, fma(load(pull, column), 1 / weight, load(origin, column)))
    for step in range(_POWER_STEPS + 1):
        for column in range(0, len(scale), CHUNK):
            store(pull, column, chunk_of(0.0))
        # The first guess points at the early half of the sample, which is right for sorted rows.
        for row in sample if step else sample[: len(sample) // 2]:
            # Only the side counts, as in 2-means, which also keeps the sums from overflowing.
            if step == 0 or _along(block.rows[row], plane) > 0:
                share = block.weights[row] / weight
                for column in range(0, len(scale), CHUNK):
                    gap = load(block.rows[row], column) - load(origin, column)
                    store(pull, column, fma(gap, share, load(pull, column)))
        _set_normal(plane, scale)
    return 0.0


@inline
def _plane_before_farthest(block: Block, ids: Ints, scale: Floats, plane: Floats) -> float:
    """The plane halfway from the first row to the one farthest from it."""
    set_origin(plane, block.rows[ids[0]])
    farthest, most = ids[0], 0.0
    for row in ids:
        squared = squared_distance(block.rows[row], plane[ORIGIN], scale)
        if squared > most:
            farthest, most = row, squared
    for column in range(0, len(scale), CHUNK):
        store(plane[SUMS], column, load(block.rows[farthest], column) - load(plane[ORIGIN], column))
    _set_normal(plane, scale)
    return most / 2


@inline
def _set_normal(plane: Floats, scale: Floats) -> None:
    """Take the direction in the row of the sums; the scale is applied once for each factor."""
    for column in range(0, len(scale), CHUNK):
        factor = load(scale, column)
        store(plane[_NORMAL], column, load(plane[SUMS], column) * factor * factor)


@inline
def _along(row: Rows, plane: Floats) -> float:
    sums = chunk_of(0.0)
    for column in range(0, len(row), CHUNK):
        gap = load(row, column) - load(plane[ORIGIN], column)
        sums = sums + gap * load(plane[_NORMAL], column)
    reach: float = total(sums)
    return reach
