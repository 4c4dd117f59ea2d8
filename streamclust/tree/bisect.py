"""Turn the rows that no entry absorbed into new entries, by cutting their groups in two.

The most strained pieces are cut first, so that limited room goes where it removes most error. A
cut crosses the principal axis of a sample, and costs two passes over the piece's rows.
"""

import numpy as np

from streamclust.arrays import Block, Floats, Ints
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_ranges, run_split, threads_for
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, load, store, total
from streamclust.summary import Summary
from streamclust.tree.insert import Misfits
from streamclust.tree.moments import (
    ORIGIN,
    SQUARES,
    SUMS,
    added_error,
    commit,
    measure_alone,
    padded,
    renew_exemplar,
    set_origin,
)
from streamclust.tree.rule import strain

_SAMPLE = 32
_POWER_STEPS = 2
_BAND = 2.0  # pieces within this factor of the worst are cut together


def bisect(
    block: Block, misfits: Misfits, scale: Floats, rule: int, limit: float, most_pieces: int
) -> tuple[Misfits, float]:
    """Cut until no piece's strain passes `limit`, or until there are `most_pieces`.

    Returns the pieces and the worst strain left.
    """
    order, count = misfits.order, len(misfits.spans)
    spans, leaves = (
        np.resize(misfits.spans, (most_pieces, 2)),
        np.resize(misfits.leaves, most_pieces),
    )
    strains = np.empty(most_pieces)

    def cut_and_assess(pieces: Ints, halves: Ints) -> None:
        def step(start: int, stop: int) -> None:
            own = slice(start, stop)
            _cut_and_assess(block, order, spans, pieces[own], halves[own], scale, rule, strains)

        work = np.cumsum(spans[pieces, 1] - spans[pieces, 0] + 16)
        n_threads = min(len(pieces), threads_for(work[-1] * 30 * (len(scale) + 16)))
        cuts = np.searchsorted(work, work[-1] * np.arange(1, n_threads) / n_threads)
        run_ranges(step, [0, *np.maximum(cuts, 1).tolist(), len(pieces)])

    cut_and_assess(np.arange(count), np.arange(0))
    while (worst := float(strains[:count].max())) > limit and count < most_pieces:
        pieces = np.flatnonzero((strains[:count] > limit) & (strains[:count] >= worst / _BAND))
        if len(pieces) > most_pieces - count:
            pieces = pieces[np.argsort(-strains[pieces], kind="stable")[: most_pieces - count]]
        halves = np.arange(count, count + len(pieces))
        leaves[halves] = leaves[pieces]
        cut_and_assess(pieces, halves)
        count += len(pieces)
    in_space_order = np.argsort(spans[:count, 0])
    return Misfits(order, spans[in_space_order], leaves[in_space_order]), worst


def write_entries(block: Block, pieces: Misfits, scale: Floats, out: Summary) -> None:
    """Make each piece an entry of `out`."""

    def write(start: int, stop: int) -> None:
        _write(block, pieces.order, pieces.spans[start:stop], scale, out.take(slice(start, stop)))

    run_split(write, out.size, 200 * (len(scale) + 16))


@kernel
def _cut_and_assess(
    block: Block,
    order: Ints,
    spans: Ints,
    pieces: Ints,
    halves: Ints,
    scale: Floats,
    rule: int,
    strains: Floats,
) -> None:
    """Cut each of `pieces` that has a place in `halves` for its second half, and set strains."""
    moments = np.empty((3, padded(len(scale))))
    spare = np.empty(len(order), np.int64)
    for place in range(len(pieces)):
        piece = pieces[place]
        if len(halves):
            start, stop = spans[piece, 0], spans[piece, 1]
            middle = start + _cut(block, order[start:stop], scale, moments, spare)
            spans[piece, 1], spans[halves[place], 0], spans[halves[place], 1] = middle, middle, stop
        for _ in range(2 if len(halves) else 1):
            weight = measure_alone(block, order[spans[piece, 0] : spans[piece, 1]], moments)
            error = added_error(moments, weight, scale)
            strains[piece] = strain(rule, weight, error, error)
            piece = halves[place] if len(halves) else piece


@inline
def _cut(block: Block, ids: Ints, scale: Floats, plane: Floats, spare: Ints) -> int:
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


# A plane is kept in a moments array: a point, and the normal in the row of the squares.
_NORMAL = SQUARES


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
def _along(row: Floats, plane: Floats) -> float:
    sums = chunk_of(0.0)
    for column in range(0, len(row), CHUNK):
        gap = load(row, column) - load(plane[ORIGIN], column)
        sums = fma(gap, load(plane[_NORMAL], column), sums)
    reach: float = total(sums)
    return reach


@kernel
def _write(block: Block, order: Ints, spans: Ints, scale: Floats, out: Summary) -> None:
    moments = np.empty((3, padded(len(scale))))
    for entry in range(len(spans)):
        ids = order[spans[entry, 0] : spans[entry, 1]]
        out.squared_deviations[entry, :] = 0.0
        commit(out, entry, moments, measure_alone(block, ids, moments))
        renew_exemplar(out, entry, block, ids, scale, np.inf)
