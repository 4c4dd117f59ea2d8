"""Exact nearest-centre search at float32 speed: it serves routing, k-means and labelling.

float32 only proposes. A tile of `LANES` rows is scored against six centres at a time by
|c|^2 - 2 x.c, on copies that are centred and scaled. Where more than one score lies within the
rounding error of the best, float64 decides among those. So the answer is the true nearest centre,
the first of equals, however the rows are tiled. Cost: one multiply-add per row, centre and column.
"""

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import (
    CHUNK,
    LANES,
    chunk_of,
    fma,
    if_less,
    lanes_of,
    load,
    load_lanes,
    prefetch,
    store,
    total,
    transpose,
)

_PANEL = 6  # centres scored at once
_WORK_PER_CALL = 1 << 32  # multiply-adds; Ctrl-C waits for a call to end
_IN_ORDER = np.arange(1 << 15)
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
            find_nearest(rows[part], ids, centers, center_ids, scale, barred[part], found[part])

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
) -> None:
    """Set `found[i]` to the place in `center_ids` of the centre nearest to `rows[ids[i]]`."""
    if len(ids) == 0:
        return
    width = -(-rows.shape[1] // CHUNK) * CHUNK
    n_padded = -(-len(center_ids) // _PANEL) * _PANEL
    origin, factor = np.empty(width), np.empty(width)
    panel = np.empty((n_padded, width + CHUNK), np.float32)
    scratch = np.empty((width + n_padded + 4) * LANES, np.float32)
    scratch = scratch[np.intp(-scratch.ctypes.data // 4) & 15 :]  # from a cache line's start

    _choose_frame(rows, ids, centers[center_ids[0]], scale, origin, factor)
    _pack_centers(centers, center_ids, origin, factor, panel)
    tile, scores = scratch[: width * LANES], scratch[width * LANES :]
    _search(
        rows, ids, centers, center_ids, scale, barred, found, origin, factor, panel, tile, scores
    )


@inline
def _choose_frame(
    rows: Rows, ids: Ints, any_center: Floats, scale: Floats, origin: Floats, factor: Floats
) -> None:
    """Centre on a few of the rows and scale them to about 1. A poor frame only costs time.

    The centres would make a worse origin, since one far outlier among them would spoil it.
    """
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
    for column in range(0, len(factor), CHUNK):
        store(factor, column, load(scale, column) * (1 / np.sqrt(spread_squared)))


@inline
def _pack_centers(
    centers: Floats, center_ids: Ints, origin: Floats, factor: Floats, panel: Rows
) -> None:
    """Fill each row of `panel` with -2c, and its last place with |c|^2. Padding repeats a centre."""
    for place in range(len(panel)):
        center = centers[center_ids[min(place, len(center_ids) - 1)]]
        squares = chunk_of(0.0)
        for column in range(0, len(center), CHUNK):
            moved = (load(center, column) - load(origin, column)) * load(factor, column)
            store(panel[place], column, moved * -2.0)
            squares = fma(moved, moved, squares)
        panel[place, -1] = total(squares)


@inline
def _search(
    rows: Rows,
    ids: Ints,
    centers: Floats,
    center_ids: Ints,
    scale: Floats,
    barred: Ints,
    found: Ints,
    origin: Floats,
    factor: Floats,
    panel: Rows,
    tile: Rows,
    scores: Rows,
) -> None:
    n_centers, n_columns = len(center_ids), rows.shape[1]
    verdicts = scores[len(panel) * LANES :]
    for first in range(0, len(ids), LANES):
        tile_ids = ids[first : first + LANES]
        _pack_rows(rows, tile_ids, origin, factor, tile)
        next_ids = ids[first + LANES : first + 2 * LANES]
        share = -(-LANES * _PANEL // len(panel))
        for group in range(len(panel) // _PANEL):
            # Memory delivers the next tile while this one is scored.
            for row in next_ids[group * share : (group + 1) * share]:
                for column in range(0, n_columns, 64 // rows.itemsize):
                    prefetch(rows[row], column)
            _score(tile, n_columns, panel[group * _PANEL :], scores[group * _PANEL * LANES :])
        if len(barred):
            for lane in range(len(tile_ids)):
                scores[barred[first + lane] * LANES + lane] = np.inf
        _vote(tile, n_columns, scores, n_centers, verdicts)

        for lane in range(len(tile_ids)):
            choice = np.intp(verdicts[lane]) - n_centers
            if not 0 <= choice < n_centers:
                cutoff, least = verdicts[LANES + lane], np.inf
                bar = barred[first + lane] if len(barred) else -1
                choice = -1
                for place in range(n_centers):
                    if not scores[place * LANES + lane] > cutoff and place != bar:
                        center = centers[center_ids[place]]
                        squared = squared_distance(rows[tile_ids[lane]], center, scale)
                        if squared < least:
                            choice, least = place, squared
            found[first + lane] = choice


@inline
def _pack_rows(rows: Rows, ids: Ints, origin: Floats, factor: Floats, tile: Rows) -> None:
    """Fill `tile` with the rows as (column, lane). Spare lanes repeat the last row."""
    for column in range(0, rows.shape[1], CHUNK):
        shift, stretch = load(origin, column), load(factor, column)
        part = tile[column * LANES :][: CHUNK * LANES]
        for lane in range(LANES):
            row = rows[np.uintp(ids[min(lane, len(ids) - 1)])]
            store(part, lane * CHUNK, (load(row, column) - shift) * stretch)
    for column in range(0, rows.shape[1], CHUNK):
        transpose(tile, column * LANES)


@inline
def _score(tile: Rows, n_columns: int, panel: Rows, scores: Rows) -> None:
    """Score the tile against the first six centres of `panel`, all in registers."""
    a, b, c = lanes_of(panel[0, -1]), lanes_of(panel[1, -1]), lanes_of(panel[2, -1])
    d, e, f = lanes_of(panel[3, -1]), lanes_of(panel[4, -1]), lanes_of(panel[5, -1])
    for column in range(n_columns):
        values = load_lanes(tile, column * LANES)
        a = fma(values, panel[0, column], a)
        b = fma(values, panel[1, column], b)
        c = fma(values, panel[2, column], c)
        d = fma(values, panel[3, column], d)
        e = fma(values, panel[4, column], e)
        f = fma(values, panel[5, column], f)
    store(scores, 0 * LANES, a)
    store(scores, 1 * LANES, b)
    store(scores, 2 * LANES, c)
    store(scores, 3 * LANES, d)
    store(scores, 4 * LANES, e)
    store(scores, 5 * LANES, f)


@inline
def _vote(tile: Rows, n_columns: int, scores: Rows, n_centers: int, verdicts: Rows) -> None:
    """Write two sets of lanes: the votes, and the cutoff above which no centre can be nearest.

    Each centre under the cutoff adds `n_centers` plus its place, so a lone one can be read off.
    """
    norm_squared, best = lanes_of(0.0), lanes_of(np.inf)
    for column in range(n_columns):
        values = load_lanes(tile, column * LANES)
        norm_squared = fma(values, values, norm_squared)
    for place in range(n_centers):
        score = load_lanes(scores, place * LANES)
        best = if_less(score, best, score, best)

    # A score errs by under (d + 8) 2^-24 (|x| + |c|)^2, and |c| <= |x| + distance. So the margin
    # between two scores needs only this row's norm and best score, whatever the far centres are.
    margin = fma(norm_squared, 10.0, best * 2.0) * ((n_columns + 8) * 1.1 * 2.0**-23) + 1e-30
    # Where float32 may have overflowed, NaN draws no vote and rules no centre out.
    cutoff = if_less(margin * margin, 1e36, best + margin, np.nan)
    votes, vote = lanes_of(0.0), lanes_of(n_centers)
    for place in range(n_centers):
        votes = if_less(load_lanes(scores, place * LANES), cutoff, votes + vote, votes)
        vote = vote + 1.0
    store(verdicts, 0, votes)
    store(verdicts, LANES, cutoff)
