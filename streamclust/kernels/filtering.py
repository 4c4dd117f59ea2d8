"""Exact nearest-centre search among thousands of centres, in few dimensions.

The rows' bounding box is halved again and again, and each half keeps only the centres that can be
nearest to some place in it (Kanungo et al., 2002). `find_nearest` does the rest. Nothing is built
in advance, and the cost for a row hardly grows with the number of centres.
"""

import numpy as np

from streamclust.arrays import LARGEST_VALUE, Floats, Ints, Rows
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.nearest import find_nearest, nearest_centers
from streamclust.kernels.threads import run_split

_MOST_COLUMNS = 4  # in more, a box keeps most of the centres
_FEW_ROWS, _FEW_CENTERS = 96, 160  # a box with no more of either is not halved
_SLICE = 1 << 15
_DEEPEST = 64


def nearest_of_many(rows: Rows, centers: Floats, scale: Floats) -> Ints:
    """The same as `nearest_centers`."""
    if rows.shape[1] > _MOST_COLUMNS or len(centers) < 4 * _FEW_CENTERS or len(rows) < 1024:
        return nearest_centers(rows, centers, scale)
    found = np.empty(len(rows), np.int64)

    def search(start: int, stop: int) -> None:
        choices = np.empty(8 * len(centers), np.int64)
        for first in range(start, stop, _SLICE):
            part = slice(first, min(first + _SLICE, stop))
            _search(rows[part], centers, scale, choices, found[part])

    run_split(search, len(rows), 1000)
    return found


@kernel
def _search(rows: Rows, centers: Floats, scale: Floats, choices: Ints, found: Ints) -> None:
    """A box is a span of `ids`, and a span of `choices` that holds its parent's centres."""
    ids, places = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
    boxes, sides = np.empty((_DEEPEST, 4), np.int64), np.empty((2, rows.shape[1]))
    for row in range(len(rows)):
        ids[row] = row
    for center in range(len(centers)):
        choices[center] = center
    _push(boxes, 0, 0, len(rows), 0, len(centers))
    n_waiting = 1
    while n_waiting:
        n_waiting -= 1
        start, stop, end = boxes[n_waiting, 0], boxes[n_waiting, 1], boxes[n_waiting, 3]
        own, offered = ids[start:stop], choices[boxes[n_waiting, 2] : end]
        widest = _bound(rows, own, scale, sides)
        kept = choices[end : end + _sift(centers, offered, sides, scale, choices[end:])]
        has_room = n_waiting + 2 <= _DEEPEST and end + 2 * len(kept) <= len(choices)
        n_low = 0
        if has_room and len(own) > _FEW_ROWS and len(kept) > _FEW_CENTERS:
            n_low = _part(rows, own, widest, (sides[0, widest] + sides[1, widest]) / 2)
        if 0 < n_low < len(own):
            _push(boxes, n_waiting, start, start + n_low, end, end + len(kept))
            _push(boxes, n_waiting + 1, start + n_low, stop, end, end + len(kept))
            n_waiting += 2
        else:
            find_nearest(rows, own, centers, kept, scale, places[:0], places, True)
            for index in range(len(own)):
                found[own[index]] = kept[places[index]] if places[index] >= 0 else -1


@inline
def _push(boxes: Ints, place: int, start: int, stop: int, first: int, end: int) -> None:
    boxes[place, 0], boxes[place, 1], boxes[place, 2], boxes[place, 3] = start, stop, first, end


@inline
def _bound(rows: Rows, ids: Ints, scale: Floats, sides: Floats) -> int:
    """Set `sides` to the lows and highs of the usable values, and return the widest column."""
    widest, most = 0, 0.0
    for column in range(rows.shape[1]):
        low, high = LARGEST_VALUE, -LARGEST_VALUE
        for row in ids:
            value = np.float64(rows[np.uintp(row), column])
            if abs(value) <= LARGEST_VALUE:
                low, high = min(low, value), max(high, value)
        sides[0, column], sides[1, column] = low, high
        if (high - low) * scale[column] > most:
            widest, most = column, (high - low) * scale[column]
    return widest


@inline
def _sift(centers: Floats, offered: Ints, sides: Floats, scale: Floats, kept: Ints) -> int:
    """Keep, in order, the centres that the one nearest the middle does not beat everywhere."""
    best, least = offered[0], np.inf
    for center in offered:
        squared = 0.0
        for column in range(len(scale)):
            gap = centers[np.uintp(center), column] - (sides[0, column] + sides[1, column]) / 2
            squared += (gap * scale[column]) ** 2
        if squared < least:
            best, least = center, squared
    count, rival = 0, centers[best]
    for center in offered:
        own = other = 0.0  # squared distances to the corner that favours `center` most
        for column in range(len(scale)):
            value = centers[np.uintp(center), column]
            corner = sides[np.uintp(value > rival[column]), column]
            own += ((value - corner) * scale[column]) ** 2
            other += ((rival[column] - corner) * scale[column]) ** 2
        kept[np.uintp(count)] = center
        count += own <= other * (1 + 1e-12)
    return count


@inline
def _part(rows: Rows, ids: Ints, column: int, middle: float) -> int:
    """Put first the rows under `middle`, and return their number."""
    n_low = 0
    for place in range(len(ids)):
        row = ids[place]
        ids[place], ids[np.uintp(n_low)] = ids[np.uintp(n_low)], row
        n_low += rows[np.uintp(row), column] < middle
    return n_low
