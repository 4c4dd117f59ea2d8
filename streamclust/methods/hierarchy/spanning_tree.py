"""Minimum spanning trees by Prim's algorithm. Their edges are single linkage's merges.

See Gower and Ross (1969). Over reachability distances, the same walk gives HDBSCAN's tree and
OPTICS's order. Cost: m^2 d / 2 from points, m^2 from a matrix; memory for the points.
"""

from typing import Any, NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.vectors import CHUNK, chunk_of, if_less, load, sqrt, store
from streamclust.methods.hierarchy.dendrogram import Merges, record
from streamclust.methods.hierarchy.scans import (
    PANEL,
    as_panels,
    first_least,
    lesser,
    read_point,
    short_runs,
    sum_gaps,
    write_point,
)

_PAD, _CORE, _RANK = range(3)  # rows of the array that holds a `Reach`
_ROUNDING = 1 + 1e-15  # a core is some edge's length too, which may have been rounded otherwise


class Reach(NamedTuple):
    """An edge is shortened by the pads of both ends, but not under the core of the end in the tree.

    Cores make many lengths equal. Of equals, the point of the lowest rank joins first.
    """

    pads: Floats
    cores: Floats
    ranks: Ints | None
    is_mutual: bool  # nor under the core of the end that joins


def span_points(points: Floats, squaring: bool, reach: Reach | None = None) -> Merges:
    """The tree's edges, as they are added. Lengths are Euclidean if `squaring`, or else Manhattan.

    Without `reach`, Euclidean lengths are left squared.
    """
    count, width = points.shape
    edges, panels, ids = Merges.empty(count), as_panels(points), np.arange(count)
    gaps, sources = np.full(len(panels) * PANEL, np.inf), np.zeros(len(panels) * PANEL)
    traits, is_mutual = np.zeros((0, len(gaps))), reach is not None and reach.is_mutual
    if reach is not None:
        given = [own for own in reach[:3] if own is not None]
        traits = np.pad(np.array(given, np.float64), [(0, 0), (0, len(gaps) - count)])
    gaps[0 if reach is None or reach.ranks is None else reach.ranks.argmin()] = 0  # it joins first
    for start, stop in short_runs(count - 1, count * (width + 4)):
        _grow_from_points(
            panels, squaring, traits, is_mutual, ids, gaps, sources, edges, start, stop
        )
    return edges


def span_matrix(distances: Floats) -> Merges:
    """The tree's edges, for a read-only matrix of distances."""
    count = len(distances)
    edges, gaps, sources = Merges.empty(count), np.full(count, np.inf), np.zeros(count)
    barriers = np.zeros(count)
    for start, stop in short_runs(count - 1, 4 * count):
        _grow_from_matrix(distances, barriers, gaps, sources, edges, start, stop)
    return edges


@kernel
def _grow_from_points(
    panels: Floats,
    squaring: bool,
    traits: Floats,
    is_mutual: bool,
    ids: Ints,
    gaps: Floats,
    sources: Floats,
    edges: Merges,
    start: int,
    stop: int,
) -> None:
    """The points outside the tree fill the first places: the last one moves to a place set free."""
    width = panels.shape[1] // PANEL
    joining, last = np.empty(width), np.empty(width)
    offers, scratch = np.empty(len(gaps)), np.empty(2 * CHUNK)
    own = np.empty(len(traits))
    place = _next_to_join(gaps[: len(ids) - start], traits, scratch)
    for edge in range(start, stop):
        n_outside, joined = len(ids) - 1 - edge, ids[place]
        read_point(panels, place, joining)
        read_point(panels, n_outside, last)
        write_point(panels, place, last)
        ids[place], gaps[place], sources[place] = (
            ids[n_outside],
            gaps[n_outside],
            sources[n_outside],
        )
        for trait in range(len(traits)):
            own[trait], traits[trait, place] = traits[trait, place], traits[trait, n_outside]
        sum_gaps(joining, panels, squaring, offers[: -(-n_outside // PANEL) * PANEL])
        if len(traits):
            _offer_reach(
                offers[:n_outside], squaring, own, traits, is_mutual, joined, gaps, sources
            )
        else:
            for at in range(0, n_outside, CHUNK):
                _accept(load(offers, at), joined, gaps, sources, at)
        place = _next_to_join(gaps[:n_outside], traits, scratch)
        record(edges, edge, int(sources[place]), ids[place], gaps[place])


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
            _accept(load(distances[joined], at) + load(barriers, at), joined, gaps, sources, at)
        joined = first_least(gaps, scratch)
        record(edges, edge, int(sources[joined]), joined, gaps[joined])


@inline
def _offer_reach(
    sums: Floats,
    squaring: bool,
    own: Floats,
    traits: Floats,
    is_mutual: bool,
    joined: int,
    gaps: Floats,
    sources: Floats,
) -> None:
    pads, cores, pad, core = traits[_PAD], traits[_CORE], own[_PAD], own[_CORE]
    for at in range(0, len(sums), CHUNK):
        lengths = (sqrt(load(sums, at)) if squaring else load(sums, at)) - (load(pads, at) + pad)
        least = chunk_of(core)
        if is_mutual:
            least = if_less(least, load(cores, at), load(cores, at), least)
        _accept(if_less(lengths, least * _ROUNDING, least, lengths), joined, gaps, sources, at)


@inline
def _next_to_join(gaps: Floats, traits: Floats, scratch: Floats) -> int:
    place = first_least(gaps, scratch)
    if len(traits) <= _RANK:
        return place
    ranks, least = traits[_RANK], gaps[place]
    lowest, starts = chunk_of(np.inf), chunk_of(0.0)
    n_whole = len(gaps) - len(gaps) % CHUNK
    for at in range(place - place % CHUNK, n_whole, CHUNK):
        tied = if_less(chunk_of(least), load(gaps, at), np.inf, load(ranks, at))
        lowest, starts = lesser(tied, lowest), if_less(tied, lowest, at, starts)
    store(scratch, 0, starts)
    for index in range(CHUNK + len(gaps) - n_whole):  # each lane's best, and then the last few
        other = int(scratch[index]) + index if index < CHUNK else n_whole + index - CHUNK
        if other < len(gaps) and gaps[other] == least and ranks[other] < ranks[place]:
            place = other
    return place


@inline
def _accept(offers: Any, joined: int, gaps: Floats, sources: Floats, at: int) -> None:
    """Update a chunk of gaps to the tree, and the items of the tree that they are measured from."""
    held = load(gaps, at)
    store(sources, at, if_less(offers, held, joined, load(sources, at)))
    store(gaps, at, lesser(offers, held))
