"""Cut a group of rows in two, across the direction in which a sample of them is widest."""

import numpy as np

from streamclust.arrays import Block, Floats, Ints, Rows
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.jit import inline
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, load, load_whole, store, total
from streamclust.tree.moments import ORIGIN, SQUARES, SUMS, measure, measure_alone, set_origin

_SAMPLE = 32  # rows from which the direction is estimated
_POWER_STEPS = 2  # a rough direction is enough, since each half may be cut again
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
            offset = _principal_plane(block, spare[:n_samples], scale, plane, spare[n_samples:])
        else:  # the sample held only copies of one row
            offset = _plane_before_farthest(block, ids, scale, plane)
        n_near = _partition(block.rows, ids, plane, offset, spare)
        if 0 < n_near < len(ids):
            return n_near
    return len(ids) // 2


@inline
def _partition(rows: Rows, ids: Ints, plane: Floats, offset: float, spare: Ints) -> int:
    """Put first the rows on the near side of a plane, and return their number."""
    n_near = n_far = 0
    for row in ids:
        is_beyond = _along(rows[np.uintp(row)], plane) > offset
        ids[np.uintp(n_near)] = spare[np.uintp(n_far)] = row
        n_near, n_far = n_near + 1 - is_beyond, n_far + is_beyond
    for index in range(n_far):
        ids[np.uintp(n_near + index)] = spare[index]
    return n_near


@inline
def _principal_plane(
    block: Block, sample: Ints, scale: Floats, plane: Floats, spare: Ints
) -> float:
    """The plane through the sample's mean, across its widest direction by power iteration."""
    weight = measure_alone(block, sample, plane)
    origin, sums = plane[ORIGIN], plane[SUMS]
    for column in range(0, len(scale), CHUNK):
        store(origin, column, fma(load(sums, column), 1 / weight, load(origin, column)))
    # The first guess points at the early half of the sample, which is right for sorted rows.
    beyond = sample[: len(sample) // 2]
    for step in range(_POWER_STEPS + 1):
        if step:  # only the side counts, as in 2-means, which also keeps the sums from overflowing
            beyond = sample[_partition(block.rows, sample, plane, 0.0, spare) :]
        if len(beyond):
            _set_normal(plane, 1 / measure(block, beyond, plane), scale)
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
    _set_normal(plane, 1.0, scale)
    return most / 2


@inline
def _set_normal(plane: Floats, share: float, scale: Floats) -> None:
    """Take the direction in the row of the sums; the scale is applied once for each factor."""
    for column in range(0, len(scale), CHUNK):
        factor = load(scale, column)
        store(plane[_NORMAL], column, load(plane[SUMS], column) * share * factor * factor)


@inline
def _along(row: Rows, plane: Floats) -> float:
    sums = chunk_of(0.0)
    for column in range(0, len(row), CHUNK):
        gap = load(row, column) - load_whole(plane[ORIGIN], column)
        sums = sums + gap * load_whole(plane[_NORMAL], column)
    projection: float = total(sums)
    return projection
