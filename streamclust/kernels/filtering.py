"""Exact nearest-centre search among thousands of centres, in few dimensions.

The rows' bounding box is halved again and again, and each half keeps only the centres that can be
nearest to some point in it (Kanungo et al., 2002). `find_nearest` does the rest. Nothing is built
in advance, and the cost for a row hardly grows with the number of centres.
"""

import numpy as np

from streamclust.arrays import LARGEST_VALUE, Floats, Ints, Rows
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.nearest import find_nearest, nearest_centers
from streamclust.kernels.threads import run_split

_MOST_COLUMNS = 4  # in more, a box keeps most of the centres
_FEWEST_ROWS, _FEWEST_CENTERS = 1024, 640  # with fewer, the plain search is faster
_FEW_ROWS, _FEW_CENTERS = 96, 160  # a box with no more of either is not halved
_SLICE = 1 << 15  # rows in one call, so that their indices stay in the cache
_DEEPEST = 64  # boxes that can wait on the stack
_CHOICES_PER_CENTER = 8  # room on the stack for the boxes' lists of centres


def nearest_of_many(rows: Rows, centers: Floats, scale: Floats) -> Ints:
    """The same as `nearest_centers`."""
    is_small = len(centers) < _FEWEST_CENTERS or len(rows) < _FEWEST_ROWS
    if is_small or rows.shape[1] > _MOST_COLUMNS:
        return nearest_centers(rows, centers, scale)
    found = np.empty(len(rows), np.int64)

    def search(start: int, stop: int) -> None:
        choices = np.empty(_CHOICES_PER_CENTER * len(centers), np.int64)
        for first in range(start, stop, _SLICE):
            part = slice(first, min(first + _SLICE, stop))
            _search(rows[part], centers, scale, choices, found[part])

    run_split(search, len(rows), 1000)
    return found


@kernel
def _search(rows: Rows, centers: Floats, scale: Floats, choices: Ints, found: Ints) -> None:
    """A box is a span of `ids`, and a span of `choices` that holds its parent's centres."""
    ids, nearest = np.empty(len(rows), np.int64), np.empty(len(rows), np.int64)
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
        widest = _bounding_box(rows, own, scale, sides)
        kept = choices[end : end + _prune(centers, offered, sides, scale, choices[end:])]
        has_room = n_waiting + 2 <= _DEEPEST and end + 2 * len(kept) <= len(choices)
        n_low = 0
        if has_room and len(own) > _FEW_ROWS and len(kept) > _FEW_CENTERS:
            n_low = _partition(rows, own, widest, (sides[0, widest] + sides[1, widest]) / 2)
        if 0 < n_low < len(own):
            _push(boxes, n_waiting, start, start + n_low, end, end + len(kept))
            _push(boxes, n_waiting + 1, start + n_low, stop, end, end + len(kept))
            n_waiting += 2
        else:
            find_nearest(rows, own, centers, kept, scale, nearest[:0], nearest, True)
            for index in range(len(own)):
                found[own[index]] = kept[nearest[index]] if nearest[index] >= 0 else -1


@inline
def _push(boxes: Ints, slot: int, start: int, stop: int, first: int, end: int) -> None:
    boxes[slot, 0], boxes[slot, 1], boxes[slot, 2], boxes[slot, 3] = start, stop, first, end


@inline
def _bounding_box(rows: Rows, ids: Ints, scale: Floats, sides: Floats) -> int:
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
def _prune(centers: Floats, offered: Ints, sides: Floats, scale: Floats, kept: Ints) -> int:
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
def _partition(rows: Rows, ids: Ints, column: int, middle: float) -> int:
    """Put first the rows under `middle`, and return their number."""
    n_low = 0
    for index in range(len(ids)):
        row = ids[index]
        ids[index], ids[np.uintp(n_low)] = ids[np.uintp(n_low)], row
        n_low += rows[np.uintp(row), column] < middle
    return n_low
