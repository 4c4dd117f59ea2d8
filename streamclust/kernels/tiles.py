"""Score a tile of `LANES` rows against many centres, quickly and with a known error.

A score is |c|^2 - 2 x.c, on float32 copies that are centred and scaled. A *tile* holds the rows as
(column, lane), and a *panel* holds the centres. Wide rows are rounded further, to 16-bit integers,
which x86 multiplies twice as fast. Scoring ends with a cutoff for each row: a centre that scores
above it cannot be the nearest, even if the rounding errors of `n_terms` columns all add up.
"""

from typing import Any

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
    prefetch,
    round_pairs,
    sqrt,
    store,
    store_whole,
    total,
    transpose,
)

PANEL = 6  # centres that are scored at once
_UNIT, _ERROR_PER_NORM, _LEAST_ERROR = range(3)  # rows of the `terms` of rounded centres
_INTEGER_NORM = 32000.0  # rows and centres are scaled to this length before they are rounded


@inline
def choose_frame(rows: Rows, ids: Ints, any_center: Floats, scale: Floats, frame: Floats) -> None:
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
    spread_squared = 1e-12 * squared_distance(any_center, origin, scale) + 1e-300
    for sample in range(n_samples):
        spread_squared += squared_distance(rows[ids[sample * step]], origin, scale)
    for column in range(0, len(factors), CHUNK):
        store(factors, column, load(scale, column) * (1 / np.sqrt(spread_squared)))


@inline
def pack_centers(
    centers: Floats, center_ids: Ints, frame: Floats, panel: Rows, squares: Rows
) -> None:
    """Fill `panel` with -2c and `squares` with |c|^2. Padding gets an infinite score."""
    for place in range(len(panel)):
        center, sums = centers[center_ids[min(place, len(center_ids) - 1)]], chunk_of(0.0)
        for column in range(0, len(center), CHUNK):
            moved = (load(center, column) - load(frame[0], column)) * load(frame[1], column)
            store(panel[place], column, moved * -2.0)
            sums = sums + moved * moved
        squares[place] = total(sums) if place < len(center_ids) else np.inf


@inline
def round_centers(
    panel: Rows, squares: Rows, n_terms: float, integers: NDArray[np.int16], terms: Rows
) -> None:
    """Fill `integers`, and `terms` with what turns a product into a score and its error."""
    # Rounding moves a vector by at most half a step in each column.
    rounding, relative = 0.52 * np.sqrt(n_terms) / _INTEGER_NORM, _float_error(n_terms)
    for place in range(len(panel)):
        norm = np.sqrt(squares[place] + 1e-36)
        for column in range(0, panel.shape[1], CHUNK):
            store(
                integers[place], column, load(panel[place], column) * (_INTEGER_NORM / (2 * norm))
            )
        terms[_UNIT, place] = 2 * norm / _INTEGER_NORM**2
        terms[_ERROR_PER_NORM, place] = norm * (4 * rounding + 2 * relative)
        terms[_LEAST_ERROR, place] = squares[place] * relative + 1e-30


@inline
def pack_rows(rows: Rows, ids: Ints, frame: Floats, tile: Rows) -> Any:
    """Fill `tile`, and return the rows' squared norms. Spare lanes repeat the last row."""
    squares = lanes_of(0.0)
    for first in range(0, rows.shape[1], CHUNK):
        origin, factors = load(frame[0], first), load(frame[1], first)
        part = tile[first * LANES :][: CHUNK * LANES]
        for lane in range(LANES):
            row = rows[np.uintp(ids[lane if len(ids) == LANES else min(lane, len(ids) - 1)])]
            store_whole(part, lane * CHUNK, (load(row, first) - origin) * factors)
        transpose(part)
        sums = lanes_of(0.0)
        for column in range(CHUNK):
            values = load_lanes(part, column * LANES)
            sums = fma(values, values, sums)
        squares = squares + sums
    return squares


@inline
def score_floats(
    tile: Rows, panel: Rows, squares: Rows, scores: Rows, rows: Rows, upcoming: Ints
) -> None:
    _multiply(tile, panel, rows.shape[1], squares, scores, rows, upcoming)


@inline
def float_cutoff(scores: Rows, n_padded: int, row_squares: Any, n_terms: float) -> tuple[Any, Any]:
    """The best score and the cutoff."""
    best = lanes_of(np.inf)
    for first in range(0, n_padded, PANEL):
        least = lanes_of(np.inf)  # short chains of minima run side by side
        for place in range(PANEL):
            score = load_lanes(scores, (first + place) * LANES)
            least = if_less(score, least, score, least)
        best = if_less(least, best, least, best)
    # A score errs by under g (|x| + |c|)^2, and |c| <= |x| + distance. So the margin between two
    # scores needs only this row's norm and best score, wherever the far centres are.
    return best, best + fma(row_squares, 10.0, best * 2.0) * (2 * _float_error(n_terms)) + 1e-30


@inline
def score_integers(
    tile: Rows,
    row_squares: Any,
    pairs: NDArray[np.int32],
    panel: NDArray[np.int32],
    zeros: NDArray[np.int32],
    products: NDArray[np.int32],
    rows: Rows,
    upcoming: Ints,
) -> None:
    factor, n_pairs = lanes_of(_INTEGER_NORM) / sqrt(row_squares + 1e-36), (rows.shape[1] + 1) // 2
    for pair in range(n_pairs):
        even, odd = load_lanes(tile, 2 * pair * LANES), load_lanes(tile, (2 * pair + 1) * LANES)
        store_whole(pairs, pair * LANES, round_pairs(even * factor, odd * factor))
    _multiply(pairs, panel, n_pairs, zeros, products, rows, upcoming)


@inline
def integer_cutoff(
    products: NDArray[np.int32], squares: Rows, terms: Rows, row_squares: Any, scores: Rows
) -> tuple[Any, Any]:
    """Turn products into the least that each score can be. Return the best, and the cutoff."""
    row_norms, best, cutoff = sqrt(row_squares + 1e-36), lanes_of(np.inf), lanes_of(np.inf)
    for place in range(len(squares)):
        product = as_floats(load_lanes(products, place * LANES)) * row_norms
        score = fma(product, terms[_UNIT, place], squares[place])
        error = fma(row_norms, terms[_ERROR_PER_NORM, place], terms[_LEAST_ERROR, place])
        store_whole(scores, place * LANES, score - error)
        cutoff = if_less(score + error, cutoff, score + error, cutoff)
        best = if_less(score - error, best, score - error, best)
    return best, cutoff


@inline
def _float_error(n_terms: float) -> float:
    """g: a bound on the relative error of a float32 sum of products of rounded values."""
    return (n_terms + 12) * 1.1 * 2.0**-24


@inline
def _multiply(
    tile: NDArray[Any],
    panel: NDArray[Any],
    depth: int,
    offsets: NDArray[Any],
    out: NDArray[Any],
    rows: Rows,
    upcoming: Ints,
) -> None:
    """out = offsets + panel x tile, six centres at a time in registers.

    Meanwhile `rows[upcoming]` are fetched, a cache line at a time, so that memory never waits.
    """
    share = -(-LANES * PANEL // len(panel))
    columns_per_line = 64 // rows.itemsize
    steps_per_line = columns_per_line if depth == rows.shape[1] else columns_per_line // 2
    for group in range(len(panel) // PANEL):
        six, starts = panel[group * PANEL :], offsets[group * PANEL :]
        fetched = upcoming[group * share : (group + 1) * share]
        a, b, c = lanes_of(starts[0]), lanes_of(starts[1]), lanes_of(starts[2])
        d, e, f = lanes_of(starts[3]), lanes_of(starts[4]), lanes_of(starts[5])
        for row in fetched:  # a row seldom starts where a cache line does, so it ends in one more
            prefetch(rows[np.uintp(row)], rows.shape[1] - 1)
        first = column = 0
        while first < depth:
            for row in fetched:
                prefetch(rows[np.uintp(row)], column)
            for step in range(np.uintp(first), np.uintp(min(first + steps_per_line, depth))):
                values = load_lanes(tile, np.intp(step) * LANES)
                a = fma(values, six[0, step], a)
                b = fma(values, six[1, step], b)
                c = fma(values, six[2, step], c)
                d = fma(values, six[3, step], d)
                e = fma(values, six[4, step], e)
                f = fma(values, six[5, step], f)
            first, column = first + steps_per_line, column + columns_per_line
        place = group * PANEL * LANES
        store_whole(out, place + 0 * LANES, a)
        store_whole(out, place + 1 * LANES, b)
        store_whole(out, place + 2 * LANES, c)
        store_whole(out, place + 3 * LANES, d)
        store_whole(out, place + 4 * LANES, e)
        store_whole(out, place + 5 * LANES, f)
