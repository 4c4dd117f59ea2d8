"""The points that are still outside a spanning tree, in cells of neighbours with a box round each.

A cell has `room` consecutive slots. Its points keep their order of rank, which settles ties.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from streamclust.arrays import Floats, Ints
from streamclust.kernels.jit import inline
from streamclust.kernels.vectors import CHUNK, chunk_of, if_less, load, store
from streamclust.methods.hierarchy.scans import first_least, greater
from streamclust.methods.panels import (
    PANEL,
    add_gap,
    as_panels,
    copy_point,
    erase_point,
    whole_panels,
)

_FEWEST_PANELS = 8  # in a cell, so that its box is cheap to test beside its points
_SAMPLE = 64  # points that choose the column by which a box is halved


class Cells(NamedTuple):
    room: int
    # By slot:
    panels: Floats
    ids: Ints
    ranks: Ints
    pads: Floats
    cores: Floats
    gaps: Floats  # to the tree; infinite for a vacant slot
    sources: Floats  # the turn at which the other end of the gap joined
    # By cell:
    lows: Floats  # (d, cells)
    highs: Floats  # (d, cells)
    largest_pads: Floats
    counts: Ints  # of its points
    extents: Ints  # the slots in use, some of them vacant
    nearest: Ints  # the first slot with the least gap
    least_gaps: Floats
    widest_gaps: Floats

    @classmethod
    def of(cls, points: Floats, members: Ints, pads: Floats, cores: Floats, gap: float) -> "Cells":
        """`members` are ids, in order of rank. All have the same finite `gap` at first."""
        count = len(members)
        room = PANEL * max(_FEWEST_PANELS, math.isqrt(count) // PANEL)
        ranks = np.concatenate(_halved(points, members, np.arange(count), room))
        ids, starts = members[ranks], np.arange(0, count, room)
        own, counts = points[ids], np.minimum(count - starts, room)

        def by_slot(values: NDArray[Any], filling: float = 0) -> NDArray[Any]:
            return np.concatenate([values, np.full(-count % PANEL, filling, values.dtype)])

        return cls(
            room=room,
            panels=as_panels(own),
            ids=by_slot(ids),
            ranks=by_slot(ranks),
            pads=by_slot(pads[ids]),
            cores=by_slot(cores[ids]),
            gaps=by_slot(np.full(count, gap), np.inf),
            sources=by_slot(np.zeros(count)),
            lows=np.column_stack([own[start : start + room].min(axis=0) for start in starts]),
            highs=np.column_stack([own[start : start + room].max(axis=0) for start in starts]),
            largest_pads=np.maximum.reduceat(pads[ids], starts),
            counts=counts,
            extents=counts.copy(),
            nearest=starts,
            least_gaps=np.full(len(starts), gap),
            widest_gaps=np.full(len(starts), gap),
        )


def _halved(points: Floats, members: Ints, ranks: Ints, room: int) -> list[Ints]:
    """The ranks in each cell. All cells but the last are full."""
    if len(ranks) <= room:
        return [np.sort(ranks)]
    ids, n_low = members[ranks], room * (math.ceil(len(ranks) / room) // 2)
    column = np.ptp(points[ids[:: len(ids) // _SAMPLE]], axis=0).argmax()
    low, high = np.split(ranks[np.argpartition(points[ids, column], n_low)], [n_low])
    return _halved(points, members, low, room) + _halved(points, members, high, room)


@inline
def review(cells: Cells, cell: int, scratch: Floats) -> None:
    """Find a cell's least and widest gaps anew. `scratch` has room for two chunks."""
    first = cell * cells.room
    gaps = cells.gaps[first : first + whole_panels(cells.extents[cell])]
    widest = chunk_of(-np.inf)
    for at in range(0, len(gaps), CHUNK):
        own = load(gaps, at)
        widest = greater(if_less(own, np.inf, own, -np.inf), widest)
    store(scratch, 0, widest)
    cells.least_gaps[cell], cells.widest_gaps[cell] = np.inf, -np.inf
    for lane in range(CHUNK):
        cells.widest_gaps[cell] = max(cells.widest_gaps[cell], scratch[lane])
    if len(gaps):
        cells.nearest[cell] = first + first_least(gaps, scratch)
        cells.least_gaps[cell] = cells.gaps[cells.nearest[cell]]


@inline
def box_gap(cells: Cells, cell: int, point: Floats, squaring: bool) -> float:
    """The squared Euclidean distance, or else the Manhattan one, to a cell's box."""
    total = 0.0
    for column in range(len(point)):
        value = point[column]
        gap = max(cells.lows[column, cell] - value, value - cells.highs[column, cell], 0.0)
        total += gap * gap if squaring else gap
    return total


@inline
def box_gaps(cells: Cells, point: Floats, squaring: bool, sums: Floats) -> None:
    """`box_gap` for every cell."""
    for cell in range(len(sums)):
        sums[cell] = 0.0
    for column in range(len(point)):
        value, lows, highs = point[column], cells.lows[column], cells.highs[column]
        for at in range(0, len(sums), CHUNK):
            gap = greater(load(lows, at) - value, chunk_of(value) - load(highs, at))
            store(sums, at, add_gap(load(sums, at), greater(gap, chunk_of(0.0)), squaring))


@inline
def remove(cells: Cells, slot: int) -> None:
    """Once a panel's worth of slots is vacant, the cell's points move up over them."""
    cell = slot // cells.room
    erase_point(cells.panels, slot)
    cells.gaps[slot] = np.inf
    cells.counts[cell] -= 1
    if cells.counts[cell] % PANEL:
        return
    target = cell * cells.room
    for source in range(target, target + cells.extents[cell]):
        if cells.gaps[source] < np.inf:
            copy_point(cells.panels, source, target)
            cells.ids[target], cells.ranks[target] = cells.ids[source], cells.ranks[source]
            cells.pads[target], cells.cores[target] = cells.pads[source], cells.cores[source]
            cells.gaps[target], cells.sources[target] = cells.gaps[source], cells.sources[source]
            target += 1
    cells.extents[cell] = cells.counts[cell]
