"""Exact nearest-centre search at low-precision speed: it serves routing, k-means and labelling.

Low precision only proposes (`tiles`). Where more than one centre scores within the rounding error
of the best, float64 decides among those. So the answer is the true nearest centre, the first of
equals, however the rows are tiled. Cost: one multiply-add for each row, centre and column.
"""

from typing import Any

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.tiles import (
    PANEL,
    choose_frame,
    float_cutoff,
    integer_cutoff,
    pack_centers,
    pack_rows,
    round_centers,
    score_floats,
    score_integers,
)
from streamclust.kernels.vectors import (
    HAS_PAIRED_MULTIPLY,
    LANES,
    fma,
    if_less,
    lanes_of,
    load_lanes,
    padded,
    store_whole,
)

# Narrower rows do not repay the rounding to integers, and wider ones leave too many close calls.
_INTEGER_WIDTHS = (32, 4096)
_NEAR_ENOUGH = 0.02  # of the squared distance, for a search that need not be exact
_WORK_PER_CALL = 1 << 32  # multiply-adds; Ctrl-C waits for a call to end
_IN_ORDER = np.arange(1 << 15)
EXACT = np.True_  # a kernel that passed a plain True would compile the search a second time
NONE_BARRED = np.empty(0, np.int64)


def nearest_centers(rows: Rows, centers: Floats, scale: Floats, barred: Ints = NONE_BARRED) -> Ints:
    """For each of `rows` (n, d), the index of the nearest of `centers` (k, d).

    Row i may not choose centre `barred[i]`. A row at no finite distance from any centre gets -1.
    """
    found = np.empty(len(rows), np.int64)
    center_ids = np.arange(len(centers))
    work_per_row = (len(centers) + 16) * (rows.shape[1] + 4)
    step = min(len(_IN_ORDER), max(256, _WORK_PER_CALL // work_per_row))

    def search(start: int, stop: int) -> None:
        for first in range(start, stop, step):
            part = slice(first, min(first + step, stop))
            ids = _IN_ORDER[: part.stop - first]
            find_nearest(
                rows[part], ids, centers, center_ids, scale, barred[part], found[part], True
            )

    run_split(search, len(rows), work_per_row / 2)
    return found


@kernel
def find_nearest(
    rows: Rows,
    ids: Ints,
    centers: Floats,
    center_ids: Ints,
    scale: Floats,
    barred: Ints,
    found: Ints,
    exact: bool | np.bool_,
) -> None:
    """Set `found[i]` to the place in `center_ids` of the centre nearest to `rows[ids[i]]`.

    If not `exact`, a centre within about 1% of the least distance will do, and rounding errors are
    taken to cancel as they usually do. Which one is found then depends on what else is in `ids`.
    """
    if len(ids) == 0:
        return
    n_columns, n_centers = rows.shape[1], len(center_ids)
    width, n_padded = padded(n_columns), -(-n_centers // PANEL) * PANEL
    frame = np.empty((2, width))
    panel, squares = np.empty((n_padded, width), np.float32), np.empty(n_padded, np.float32)
    choose_frame(rows, ids, centers[center_ids[0]], scale, frame)
    pack_centers(centers, center_ids, frame, panel, squares)

    n_terms = float(n_columns if exact else 1)
    rounded = HAS_PAIRED_MULTIPLY and _INTEGER_WIDTHS[0] <= n_columns <= _INTEGER_WIDTHS[1]
    rounded = rounded and n_centers > 2 * PANEL and len(barred) == 0
    terms = np.empty((3, n_padded), np.float32)
    integers = np.empty((n_padded if rounded else 0, width), np.int16)
    if rounded:
        round_centers(panel, squares, n_terms, integers, terms)
    paired_panel, zeros = integers.view(np.int32), np.zeros(n_padded, np.int32)

    scratch = np.empty((2 + n_padded + width + 1) * LANES, np.float32)
    verdicts = scratch[np.intp(-scratch.ctypes.data // 4) & 15 :]  # from a cache line's start
    scores = verdicts[2 * LANES :]
    tile = scores[n_padded * LANES :]
    products, pairs = scores.view(np.int32), tile.view(np.int32)  # each replaces its float32 form

    for first in range(0, len(ids), LANES):
        own, upcoming = ids[first : first + LANES], ids[first + LANES : first + 2 * LANES]
        bars = barred[first : first + LANES]
        row_squares = pack_rows(rows, own, frame, tile)
        if rounded:
            score_integers(tile, row_squares, pairs, paired_panel, zeros, products, rows, upcoming)
            best, cutoff = integer_cutoff(products, squares, terms, row_squares, scores)
        else:
            score_floats(tile, panel, squares, scores, rows, upcoming)
            for lane in range(len(bars)):
                scores[bars[lane] * LANES + lane] = np.inf
            best, cutoff = float_cutoff(scores, n_padded, row_squares, n_terms)
        if not exact:
            just_best = best + if_less(best, 0.0, best * -2e-7, best * 2e-7) + 1e-30
            cutoff = if_less(cutoff - best, (best + row_squares) * _NEAR_ENOUGH, just_best, cutoff)
        _vote(scores, n_padded, cutoff, row_squares, verdicts)
        _decide(
            rows, own, centers, center_ids, scale, bars, n_padded, verdicts, scores, found[first:]
        )


@inline
def _vote(scores: Rows, n_padded: int, cutoff: Any, row_squares: Any, verdicts: Rows) -> None:
    """Write two sets of lanes: the votes, and the cutoff.

    Each centre under the cutoff adds `n_padded` plus its place, so a lone one can be read off.
    """
    # Where float32 may have overflowed, NaN draws no vote and rules no centre out.
    cutoff = if_less(fma(cutoff, cutoff, row_squares * row_squares), 1e38, cutoff, np.nan)
    votes = lanes_of(0.0)
    for first in range(0, n_padded, PANEL):
        some, vote = lanes_of(0.0), lanes_of(n_padded + first)
        for place in range(PANEL):
            score = load_lanes(scores, (first + place) * LANES)
            some = if_less(score, cutoff, some + (vote + place), some)
        votes = votes + some
    store_whole(verdicts, 0, votes)
    store_whole(verdicts, LANES, cutoff)


@inline
def _decide(
    rows: Rows,
    ids: Ints,
    centers: Floats,
    center_ids: Ints,
    scale: Floats,
    barred: Ints,
    n_padded: int,
    verdicts: Rows,
    scores: Rows,
    found: Ints,
) -> None:
    for lane in range(len(ids)):
        choice = int(verdicts[lane]) - n_padded
        if not 0 <= choice < n_padded:
            choice, least, bar = -1, np.inf, barred[lane] if len(barred) else -1
            for place in range(len(center_ids)):
                if not scores[place * LANES + lane] > verdicts[LANES + lane] and place != bar:
                    squared = squared_distance(rows[ids[lane]], centers[center_ids[place]], scale)
                    if squared < least:
                        choice, least = place, squared
        found[lane] = choice
