"""Minimum spanning trees by Prim's algorithm. Their edges are single linkage's merges.

See Gower and Ross (1969). Over reachability distances, the same walk gives HDBSCAN's tree and
OPTICS's order. The points outside the tree wait in `Cells`. A cell is measured against the tree's
newer points only once it might hold the next to join, and only against those that come near its
box. Cost: m^2 d / 2 at most, and about m^1.5 in few dimensions; m^2 from a matrix.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.vectors import CHUNK, chunk_of, if_less, load, sqrt, store, total
from streamclust.methods.hierarchy.cells import Cells, box_gap, box_gaps, remove, review
from streamclust.methods.hierarchy.dendrogram import Merges, record
from streamclust.methods.hierarchy.scans import first_least, greater, lesser, short_runs
from streamclust.methods.panels import PANEL, sum_gaps, whole_panels

_ROUNDING = 1 + 1e-15  # a core is some edge's length too, which may have been rounded otherwise
_MARGIN = 1 - 1e-12  # covers the rounding in the distance to a box
_LONGEST = 1e308  # an infinite gap marks a vacant slot
NOT_HELD = read_only(np.empty((0, 0)))
NO_OFFSETS = np.empty(0)


class Reach(NamedTuple):
    """An edge is shortened by both ends' pads, but not under the core of the end in the tree."""

    pads: Floats
    cores: Floats
    is_mutual: bool = False  # nor under the core of the end that joins
    longest: float = np.inf  # a longer edge gets this length, and leads anywhere
    distances: Floats = NOT_HELD  # (m, m) read-only, if they are known already
    squared_offsets: Floats = NO_OFFSETS  # both ends' are added to the shortened edge's square


def span_points(points: Floats, squaring: bool) -> Merges:
    """The tree's edges, as they are added: squared Euclidean lengths, or else Manhattan ones."""
    zeros = np.zeros(len(points))
    return _span(points, squaring, np.arange(len(points)), Reach(zeros, zeros), is_plain=True)


def span_reach(points: Floats, squaring: bool, members: Ints, reach: Reach) -> Merges:
    """The edges of a tree over some points, as they are added, in Euclidean or Manhattan lengths.

    It grows from the first of `members`. Of equally near ones, the earlier joins first.
    """
    return _span(points, squaring, members, reach, is_plain=False)


def span_matrix(distances: Floats) -> Merges:
    """The tree's edges, for a read-only matrix of distances."""
    count = len(distances)
    edges, gaps, sources = Merges.empty(count), np.full(count, np.inf), np.zeros(count)
    barriers = np.zeros(count)
    for start, stop in short_runs(count - 1, 4 * count):
        _grow_from_matrix(distances, barriers, gaps, sources, edges, start, stop)
    return edges


class _Walk(NamedTuple):
    """A point's *turn* is its position in the order of joining."""

    points: Floats
    squaring: bool
    is_plain: bool  # `reach` plays no part, and Euclidean lengths are left squared
    reach: Reach
    order: Ints  # by turn: the id
    # By cell:
    unseen: Ints  # the first turn that it may yet have to be measured against
    hopes: Floats  # a lower bound on the gaps that those turns would leave; infinite if none
    hopefuls: Ints  # the turn that set that bound
    offers: Floats  # scratch, by slot in a cell
    scratch: Floats  # two chunks


def _span(points: Floats, squaring: bool, members: Ints, reach: Reach, is_plain: bool) -> Merges:
    if len(reach.distances):
        points = np.zeros((len(points), 1))  # at one point, so that no cell is passed over
    cells = Cells.of(points, members, reach.pads, reach.cores, min(reach.longest, _LONGEST))
    count, n_cells = len(members), len(cells.counts)
    walk = _Walk(
        points=read_only(points),
        squaring=squaring,
        is_plain=is_plain,
        reach=reach,
        order=np.empty(count, np.int64),
        unseen=np.zeros(n_cells, np.int64),
        hopes=np.full(n_cells, np.inf),
        hopefuls=np.zeros(n_cells, np.int64),
        offers=np.empty(cells.room),
        scratch=np.empty(2 * CHUNK),
    )
    edges, slot = Merges.empty(count), int(cells.ranks[:count].argmin())
    for start, stop in short_runs(count - 1, count * (points.shape[1] + 4)):
        slot = _grow_from_points(walk, cells, slot, edges, start, stop)
    return edges


@kernel
def _grow_from_points(
    walk: _Walk, cells: Cells, slot: int, edges: Merges, start: int, stop: int
) -> int:
    """`slot` is that of the next point to join, and so is the result."""
    to_boxes = np.empty(len(cells.counts))
    for turn in range(start, stop):
        walk.order[turn] = cells.ids[slot]
        remove(cells, slot)
        review(cells, slot // cells.room, walk.scratch)
        _raise_hopes(walk, cells, turn, to_boxes)
        slot = _next_to_join(walk, cells, turn)
        source = walk.order[int(cells.sources[slot])]
        record(edges, turn, source, cells.ids[slot], cells.gaps[slot])
    return slot


@inline
def _raise_hopes(walk: _Walk, cells: Cells, turn: int, to_boxes: Floats) -> None:
    joined = walk.order[turn]
    box_gaps(cells, walk.points[joined], walk.squaring, to_boxes)
    for cell in range(len(to_boxes)):
        hope = _shortest_edge(walk, joined, to_boxes[cell], cells.largest_pads[cell])
        if hope < min(walk.hopes[cell], cells.widest_gaps[cell]):
            if walk.hopes[cell] == np.inf:
                walk.unseen[cell] = turn
            walk.hopes[cell], walk.hopefuls[cell] = hope, turn


@inline
def _shortest_edge(walk: _Walk, joined: int, to_box: float, largest_pad: float) -> float:
    """A lower bound on the edges from a point to those in a box."""
    if walk.is_plain:
        return to_box * _MARGIN
    length = (np.sqrt(to_box) if walk.squaring else to_box) * _MARGIN
    shortest: float = max(
        length - (largest_pad + walk.reach.pads[joined]), walk.reach.cores[joined]
    )
    return shortest


@inline
def _next_to_join(walk: _Walk, cells: Cells, turn: int) -> int:
    """The slot with the least gap, or of equals the one with the lowest rank."""
    least = cells.least_gaps[first_least(cells.least_gaps, walk.scratch)]
    slot = -1
    for cell in range(len(cells.counts)):
        if walk.hopes[cell] <= least:
            _catch_up(walk, cells, cell, turn)
        gap, own = cells.least_gaps[cell], cells.nearest[cell]
        if gap <= least and (gap < least or slot < 0 or cells.ranks[own] < cells.ranks[slot]):
            slot, least = own, gap
    return slot


@inline
def _catch_up(walk: _Walk, cells: Cells, cell: int, last_turn: int) -> None:
    """The most hopeful turn goes first, since that rules out most of the others."""
    hopeful, first_turn = walk.hopefuls[cell], walk.unseen[cell]
    first, offers = cell * cells.room, walk.offers[: whole_panels(cells.extents[cell])]
    for step in range(first_turn - 1, last_turn + 1):
        turn = hopeful if step < first_turn else step
        joined = walk.order[turn]
        if step < first_turn or (step != hopeful and _may_shorten(walk, cells, cell, joined)):
            _measure(walk, cells, first, joined, offers)
            if _accept(offers, turn, cells.gaps[first:], cells.sources[first:]):
                review(cells, cell, walk.scratch)
    walk.hopes[cell] = np.inf


@inline
def _may_shorten(walk: _Walk, cells: Cells, cell: int, joined: int) -> bool:
    to_box = box_gap(cells, cell, walk.points[joined], walk.squaring)
    shortest = _shortest_edge(walk, joined, to_box, cells.largest_pads[cell])
    return bool(shortest <= cells.widest_gaps[cell])


@inline
def _measure(walk: _Walk, cells: Cells, first: int, joined: int, offers: Floats) -> None:
    """The edges from a point to the slots from `first` on."""
    reach = walk.reach
    sum_gaps(walk.points[joined], cells.panels[first // PANEL :], walk.squaring, offers)
    if len(reach.distances):  # the sums are then zero, or infinite for a vacant slot
        for slot in range(len(offers)):
            offers[slot] += reach.distances[joined, np.uintp(cells.ids[first + slot])]
    if walk.is_plain:
        return
    is_squared = walk.squaring and not len(reach.distances)
    pad, core = reach.pads[joined], chunk_of(reach.cores[joined])
    for at in range(0, len(offers), CHUNK):
        lengths = sqrt(load(offers, at)) if is_squared else load(offers, at)
        lengths = lengths - (load(cells.pads, first + at) + pad)
        if len(reach.squared_offsets):
            for lane in range(CHUNK):
                walk.scratch[lane] = reach.squared_offsets[np.uintp(cells.ids[first + at + lane])]
            along, aside = greater(lengths, chunk_of(0.0)), load(walk.scratch, 0)
            lengths = sqrt(along * along + (aside + reach.squared_offsets[joined]))
        least = greater(load(cells.cores, first + at), core) if reach.is_mutual else core
        store(offers, at, if_less(lengths, least * _ROUNDING, least, lengths))


@inline
def _accept(offers: Floats, turn: int, gaps: Floats, sources: Floats) -> bool:
    """Return whether a gap shrank. Of equal offers, that of the earlier turn holds."""
    shrunk = chunk_of(0.0)
    for at in range(0, len(offers), CHUNK):
        own, held, source = load(offers, at), load(gaps, at), load(sources, at)
        source = if_less(held, own, source, lesser(source, chunk_of(turn)))
        store(sources, at, if_less(own, held, turn, source))
        store(gaps, at, lesser(own, held))
        shrunk = if_less(own, held, 1.0, shrunk)
    return bool(total(shrunk) > 0)


@kernel
def _grow_from_matrix(
    distances: Floats,
    barriers: Floats,
    gaps: Floats,
    sources: Floats,
    edges: Merges,
    start: int,
    stop: int,
) -> None:
    """An item's barrier is infinite once it is in the tree, and zero before."""
    scratch = np.empty(2 * CHUNK)
    joined = first_least(gaps, scratch)
    for edge in range(start, stop):
        barriers[joined] = gaps[joined] = np.inf
        for at in range(0, len(gaps), CHUNK):
            offers, held = load(distances[joined], at) + load(barriers, at), load(gaps, at)
            store(sources, at, if_less(offers, held, joined, load(sources, at)))
            store(gaps, at, lesser(offers, held))
        joined = first_least(gaps, scratch)
        record(edges, edge, int(sources[joined]), joined, gaps[joined])
