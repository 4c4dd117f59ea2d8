"""Score a tile of `LANES` rows against many centres, quickly and with a known error.

A score is |x|^2 + |c|^2 - 2 x.c, on float32 copies that are centred and scaled. A *tile* holds the
rows as (column, lane), and a *panel* holds the centres. Wide rows are rounded further, to 16-bit
integers, which x86 multiplies twice as fast. Each row gets a cutoff: a centre that scores above it
cannot be the nearest, even if the rounding errors of `n_terms` columns all add up.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.arrays import Floats, Ints, Rows
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.jit import inline
from streamclust.kernels.vectors import (
    CHUNK,
    LANES,
    as_floats,
    chunk_of,
    fma,
    if_less,
    lanes_of,
    load,
    load_lanes,
    load_whole,
    offset,
    prefetch,
    round_pairs,
    sqrt,
    store,
    store_whole,
    total,
    transpose,
)

PANEL = 6  # centres that are scored at once
_SQUARE, _UNIT, _ERROR_PER_NORM, _LEAST_ERROR = range(4)  # rows of `Scratch.terms`
_INTEGER_NORM = 32000.0  # rows and centres are scaled to this length before they are rounded
_FEW_COLUMNS = 3  # up to here, a transposition would move mostly padding
_LINE_BYTES = 64
_WHOLE = 1 << 16  # 1, in fixed point


class Scratch(NamedTuple):
    """What one search works in. Its m centres are padded to whole groups of `PANEL`."""

    frame: Floats  # (2, width) the origin, and each column's factor
    panel: Rows  # -2c, as (group, chunk, centre, column): six centres need only one pointer
    integers: NDArray[np.int16]  # the same in pairs of columns; empty unless rows are rounded
    terms: Rows  # (4, m)
    tile: Rows  # (width * LANES,)
    scores: Rows  # (m * LANES,)


@inline
def choose_frame(
    rows: Rows, ids: Ints, centers: Floats, center_ids: Ints, scale: Floats, frame: Floats
) -> None:
    """Set an origin among the rows, and factors that make them about 1.

    The centres would make a worse origin, since one far outlier among them would spoil it.
    """
    origin, factors = frame[0], frame[1]
    n_samples = min(8, len(ids))
    step = len(ids) // n_samples
    for column in range(0, len(origin), CHUNK):
        sums = chunk_of(0.0)
        for sample in range(n_samples):
            sums = sums + load(rows[ids[sample * step]], column)
        store(origin, column, sums * (1 / n_samples))
    # The samples may be copies of one row, and a centre may lie on it too.
    spread_squared = 1e-300
    for center in (center_ids[0], center_ids[-1]):
        spread_squared += 1e-12 * squared_distance(centers[center], origin, scale)
    for sample in range(n_samples):
        spread_squared += squared_distance(rows[ids[sample * step]], origin, scale)
    for column in range(0, len(factors), CHUNK):
        store(factors, column, load(scale, column) * (1 / np.sqrt(spread_squared)))


@inline
def pack_centers(centers: Floats, center_ids: Ints, scratch: Scratch) -> None:
    """Fill the panel and the centres' squared norms. Padding gets a score that never wins."""
    origin, factors, squares = scratch.frame[0], scratch.frame[1], scratch.terms[_SQUARE]
    for index in range(len(squares)):
        center, sums = centers[center_ids[min(index, len(center_ids) - 1)]], chunk_of(0.0)
        first = _first_term(index, len(origin))
        for column in range(0, len(origin), CHUNK):
            moved = (load(center, column) - load(origin, column)) * load(factors, column)
            store_whole(scratch.panel, first + column * PANEL, moved * -2.0)
            sums = sums + moved * moved
        squares[index] = total(sums) if index < len(center_ids) else np.inf


@inline
def round_centers(n_terms: float, scratch: Scratch) -> None:
    """Fill the integers, and the terms that turn a product into a score and its error."""
    # Rounding moves a vector by at most half a step in each column.
    rounding, relative = 0.52 * np.sqrt(n_terms) / _INTEGER_NORM, _float_error(n_terms)
    terms, width = scratch.terms, scratch.frame.shape[1]
    for index in range(terms.shape[1]):
        norm = np.sqrt(terms[_SQUARE, index] + 1e-36)
        source, target = _first_term(index, width), 2 * _first_term(index, paired(width))
        for column in range(0, width, CHUNK):
            values = load_whole(scratch.panel, source + column * PANEL) * (
                _INTEGER_NORM / (2 * norm)
            )
            half = column % (2 * CHUNK)
            store_whole(scratch.integers, target + (column - half) * PANEL + half, values)
        terms[_UNIT, index] = 2 * norm / _INTEGER_NORM**2
        terms[_ERROR_PER_NORM, index] = norm * (4 * rounding + 2 * relative)
        terms[_LEAST_ERROR, index] = terms[_SQUARE, index] * relative + 1e-30


@inline
def paired(width: int) -> int:
    """The pairs of columns in a row, in whole chunks."""
    return -(-width // (2 * CHUNK)) * CHUNK


@inline
def pack_rows(rows: Rows, ids: Ints, scratch: Scratch) -> Any:
    """Fill the tile, and return the rows' squared norms. Spare lanes repeat the last row."""
    frame, tile, squares = scratch.frame, scratch.tile, lanes_of(0.0)
    if rows.shape[1] <= _FEW_COLUMNS:
        for column in range(rows.shape[1]):
            shift, factor = frame[0, column], frame[1, column]
            for lane in range(LANES):
                value = rows[_in_lane(ids, lane), np.uintp(column)]
                tile[np.uintp(column * LANES + lane)] = (value - shift) * factor
            values = load_lanes(tile, column * LANES)
            squares = fma(values, values, squares)
        return squares
    for first in range(0, rows.shape[1], CHUNK):
        origin, factors = load(frame[0], first), load(frame[1], first)
        part = tile[first * LANES :][: CHUNK * LANES]
        for lane in range(LANES):
            moved = (load(rows[_in_lane(ids, lane)], first) - origin) * factors
            store_whole(part, lane * CHUNK, moved)
        transpose(part)
        sums = lanes_of(0.0)
        for column in range(CHUNK):
            values = load_lanes(part, column * LANES)
            sums = fma(values, values, sums)
        squares = squares + sums
    return squares


@inline
def score_floats(row_squares: Any, scratch: Scratch, rows: Rows, upcoming: Ints) -> None:
    tile, panel, squares = scratch.tile, scratch.panel, scratch.terms[_SQUARE]
    _multiply(tile, panel, rows.shape[1], row_squares, squares, scratch.scores, rows, upcoming)


@inline
def float_cutoff(best: Any, row_squares: Any, n_terms: float) -> Any:
    # A score errs by under g (|x| + |c|)^2, and |c| <= |x| + distance. So the margin between two
    # scores needs only this row's norm and best score, wherever the far centres are.
    return best + fma(row_squares, 8.0, best * 2.0) * (2 * _float_error(n_terms)) + 1e-30


@inline
def score_integers(
    row_squares: Any, n_terms: float, scratch: Scratch, rows: Rows, upcoming: Ints
) -> Any:
    """Set each score to the least that it can be, and return the cutoff."""
    tile, terms, scores = scratch.tile, scratch.terms, scratch.scores
    pairs, products = tile.view(np.int32), scores.view(np.int32)  # each replaces its float32 form
    row_norms, n_pairs = sqrt(row_squares + 1e-36), (rows.shape[1] + 1) // 2
    factor = lanes_of(_INTEGER_NORM) / row_norms
    for pair in range(n_pairs):
        even, odd = load_lanes(tile, 2 * pair * LANES), load_lanes(tile, (2 * pair + 1) * LANES)
        store_whole(pairs, pair * LANES, round_pairs(even * factor, odd * factor))
    panel, zero = scratch.integers.view(np.int32), lanes_of(np.int32(0))
    _multiply(pairs, panel, n_pairs, zero, terms[_SQUARE], products, rows, upcoming)

    cutoff = lanes_of(np.inf)
    for index in range(terms.shape[1]):
        product = as_floats(load_lanes(products, index * LANES)) * row_norms
        score = fma(product, terms[_UNIT, index], row_squares + terms[_SQUARE, index])
        error = fma(row_norms, terms[_ERROR_PER_NORM, index], terms[_LEAST_ERROR, index])
        store_whole(scores, index * LANES, score - error)
        cutoff = if_less(score + error, cutoff, score + error, cutoff)
    return fma(row_squares, _float_error(0.0), cutoff)


@inline
def _in_lane(ids: Ints, lane: int) -> Any:
    return np.uintp(ids[lane if len(ids) == LANES else min(lane, len(ids) - 1)])


@inline
def _first_term(index: int, n_terms: int) -> int:
    """Where a centre starts in a panel."""
    return index // PANEL * PANEL * n_terms + index % PANEL * CHUNK


@inline
def _float_error(n_terms: float) -> float:
    """g: a bound on the relative error of a float32 sum of products of rounded values."""
    return (n_terms + 12) * 1.1 * 2.0**-24


@inline
def _multiply(
    tile: NDArray[Any],
    panel: NDArray[Any],
    depth: int,
    start: Any,
    offsets: Rows,
    out: NDArray[Any],
    rows: Rows,
    upcoming: Ints,
) -> None:
    """out = start + offsets + panel x tile, six centres at a time in registers.

    Meanwhile `rows[upcoming]` are fetched at an even pace, so that memory never waits.
    """
    n_groups, span = len(offsets) // PANEL, (rows.shape[1] - 1) * rows.itemsize
    n_lines = 1 + -(-span // _LINE_BYTES)  # a row seldom starts where a cache line does
    spacing = np.uintp(span // max(1, n_lines - 1))
    pace = np.uintp(min(_WHOLE, _WHOLE * n_lines * LANES // (n_groups * depth)))
    lane_mask, cursor = np.uintp(LANES - 1 if len(upcoming) >= LANES else 0), np.uintp(0)
    stride = len(panel) // n_groups
    for group in range(n_groups):
        own = offsets[group * PANEL :]
        a, b, c = offset(start, own[0]), offset(start, own[1]), offset(start, own[2])
        d, e, f = offset(start, own[3]), offset(start, own[4]), offset(start, own[5])
        for step in range(np.uintp(depth)):
            row = upcoming[cursor // np.uintp(_WHOLE) & lane_mask]
            prefetch(rows[np.uintp(row)], cursor // np.uintp(_WHOLE * LANES) * spacing)
            cursor += pace
            values = load_lanes(tile, np.intp(step) * LANES)
            term = group * stride + np.intp(
                step + step // np.uintp(CHUNK) * np.uintp((PANEL - 1) * CHUNK)
            )
            a = fma(values, panel[np.uintp(term)], a)
            b = fma(values, panel[np.uintp(term + CHUNK)], b)
            c = fma(values, panel[np.uintp(term + 2 * CHUNK)], c)
            d = fma(values, panel[np.uintp(term + 3 * CHUNK)], d)
            e = fma(values, panel[np.uintp(term + 4 * CHUNK)], e)
            f = fma(values, panel[np.uintp(term + 5 * CHUNK)], f)
        first = group * PANEL * LANES
        store_whole(out, first + 0 * LANES, a)
        store_whole(out, first + 1 * LANES, b)
        store_whole(out, first + 2 * LANES, c)
        store_whole(out, first + 3 * LANES, d)
        store_whole(out, first + 4 * LANES, e)
        store_whole(out, first + 5 * LANES, f)
