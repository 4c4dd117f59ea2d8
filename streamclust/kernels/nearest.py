"""Exact nearest-centre search at low-precision speed: it serves routing, k-means and labelling.

Low precision only proposes (`tiles`). Where more than one centre scores within the rounding error
of the best, float64 decides among those. So the answer is the true nearest centre, the first of
equals, however the rows are tiled. Cost: one multiply-add for each row, centre and column.
"""

from typing import Any

import numpy as np

from streamclust.arrays import Floats, Ints, Rows, read_only
from streamclust.kernels.distances import squared_distance, squared_distances_to
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.tiles import (
    PANEL,
    Scratch,
    choose_frame,
    float_cutoff,
    pack_centers,
    pack_rows,
    paired,
    round_centers,
    score_floats,
    score_integers,
)
from streamclust.kernels.vectors import (
    HAS_PAIRED_MULTIPLY,
    LANES,
    TAGS,
    fma,
    if_less,
    lanes_of,
    load_lanes,
    padded,
    rank,
    store,
    store_whole,
    tags_of,
    total,
)

# Narrower rows do not repay the rounding to integers, and wider ones leave too many close calls.
_INTEGER_WIDTHS = (32, 4096)
_NEAR_ENOUGH = 0.02  # of the squared distance, for a search that need not be exact
_TAG_ERROR = TAGS * 2.0**-22  # relative
_WORK_PER_CALL = 1 << 32  # multiply-adds; Ctrl-C waits for a call to end
_IN_ORDER = np.arange(1 << 15)  # the row indices of the longest call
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


def nearest_and_squared(
    rows: Rows, centers: Floats, scale: Floats, barred: Ints = NONE_BARRED
) -> tuple[Ints, Floats]:
    """Each row's nearest centre, 0 if there is none, and the squared distance to it."""
    found = np.maximum(nearest_centers(rows, centers, scale, barred), 0)
    return found, squared_distances_to(rows, centers, found, scale)


def nearest_other(centers: Floats, scale: Floats) -> tuple[Ints, Floats]:
    """For each centre, the nearest other one and the squared distance to it."""
    return nearest_and_squared(read_only(centers), centers, scale, np.arange(len(centers)))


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
    """Set `found[i]` to the index in `center_ids` of the centre nearest to `rows[ids[i]]`.

    If not `exact`, a centre within about 1% of the least distance will do, and rounding errors are
    taken to cancel as they usually do. Which one is found then depends on what else is in `ids`.
    """
    if len(ids) == 0:
        return
    width, n_padded = padded(rows.shape[1]), -(-len(center_ids) // PANEL) * PANEL
    rounded = HAS_PAIRED_MULTIPLY and _INTEGER_WIDTHS[0] <= rows.shape[1] <= _INTEGER_WIDTHS[1]
    rounded = rounded and len(center_ids) > 2 * PANEL and len(barred) == 0
    lanes = np.empty((width + n_padded + 1) * LANES, np.float32)
    lanes = lanes[np.intp(-lanes.ctypes.data // 4) & 15 :]  # from a cache line's start
    scratch = Scratch(
        np.empty((2, width)),
        np.empty(n_padded * width, np.float32),
        np.empty(n_padded * 2 * paired(width) if rounded else 0, np.int16),
        np.empty((4, n_padded), np.float32),
        lanes[: width * LANES],
        lanes[width * LANES : (width + n_padded) * LANES],
    )
    _search(rows, ids, centers, center_ids, scale, barred, found[: len(ids)], exact, scratch)


@inline
def _search(
    rows: Rows,
    ids: Ints,
    centers: Floats,
    center_ids: Ints,
    scale: Floats,
    barred: Ints,
    found: Ints,
    exact: bool | np.bool_,
    scratch: Scratch,
) -> None:
    n_terms, rounded = float(rows.shape[1] if exact else 1), len(scratch.integers) > 0
    choose_frame(rows, ids, centers, center_ids, scale, scratch.frame)
    pack_centers(centers, center_ids, scratch)
    if rounded:
        round_centers(n_terms, scratch)
    for first in range(0, len(ids), LANES):
        own, bars = ids[first : first + LANES], barred[first : first + LANES]
        upcoming = ids[max(0, min(first + LANES, len(ids) - LANES)) :]
        row_squares = cutoff = pack_rows(rows, own, scratch)
        if rounded:
            cutoff = score_integers(row_squares, n_terms, scratch, rows, upcoming)
        else:
            score_floats(row_squares, scratch, rows, upcoming)
        for lane in range(len(bars)):
            scratch.scores[bars[lane] * LANES + lane] = np.inf
        choices, best, second = _two_best(scratch.scores[: len(center_ids) * LANES])
        if not rounded:
            cutoff = float_cutoff(if_less(best, 0.0, 0.0, best), row_squares, n_terms)
        # Where float32 may have overflowed, NaN rules no centre out.
        magnitude = fma(best, best, row_squares * row_squares)
        cutoff = if_less(magnitude, 1e38, cutoff * (1 + _TAG_ERROR), np.nan)
        sure = if_less(cutoff, second, choices, -1.0)
        if not exact:
            sure = if_less(cutoff, best * (1 + _NEAR_ENOUGH), choices, sure)
        store(found, first, sure)
        if total(if_less(sure, 0.0, 1.0, 0.0)) > 0:
            store_whole(scratch.tile, 0, cutoff)
            _decide(rows, own, centers, center_ids, scale, bars, scratch, found[first:])


@inline
def _two_best(scores: Rows) -> tuple[Any, Any, Any]:
    """For each lane, the index of the least score, that score and the next."""
    best = second = lanes_of(3e38)
    base, n_centers = lanes_of(0.0), len(scores) // LANES
    for first in range(0, n_centers, TAGS):
        before = best
        for tag in range(min(TAGS, n_centers - first)):
            best, second = rank(best, second, load_lanes(scores, (first + tag) * LANES), tag)
        base = if_less(best, before, first, if_less(before, best, first, base))
    return base + tags_of(best), best, second


@inline
def _decide(
    rows: Rows,
    ids: Ints,
    centers: Floats,
    center_ids: Ints,
    scale: Floats,
    barred: Ints,
    scratch: Scratch,
    found: Ints,
) -> None:
    """Decide the near ties in float64, among the centres under the cutoffs in the tile."""
    for lane in range(len(ids)):
        if found[lane] < 0:
            least, bar = np.inf, barred[lane] if len(barred) else -1
            for index in range(len(center_ids)):
                if not scratch.scores[index * LANES + lane] > scratch.tile[lane] and index != bar:
                    squared = squared_distance(rows[ids[lane]], centers[center_ids[index]], scale)
                    if squared < least:
                        found[lane], least = index, squared
