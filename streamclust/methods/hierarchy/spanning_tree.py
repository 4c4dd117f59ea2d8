"""Minimum spanning trees by Prim's algorithm. Their edges are single linkage's merges.

See Gower and Ross (1969). Cost: m^2 d / 2 from points, m^2 from a matrix; memory for the points.
"""

from typing import Any

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.vectors import CHUNK, if_less, load, store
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


def span_points(points: Floats, squaring: bool) -> Merges:
    """The tree's edges, with squared Euclidean lengths or else with Manhattan ones."""
    count, width = points.shape
    edges, panels, ids = Merges.empty(count), as_panels(points), np.arange(count)
    gaps, sources = np.full(len(panels) * PANEL, np.inf), np.zeros(len(panels) * PANEL)
    gaps[0] = 0  # the first point joins first
    for start, stop in short_runs(count - 1, count * (width + 4)):
        _grow_from_points(panels, squaring, ids, gaps, sources, edges, start, stop)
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
    place = first_least(gaps[: len(ids) - start], scratch)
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
        sum_gaps(joining, panels, squaring, offers[: -(-n_outside // PANEL) * PANEL])
        for at in range(0, n_outside, CHUNK):
            _accept(load(offers, at), joined, gaps, sources, at)
        place = first_least(gaps[:n_outside], scratch)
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
def _accept(offers: Any, joined: int, gaps: Floats, sources: Floats, at: int) -> None:
    """Update a chunk of gaps to the tree, and the items of the tree that they are measured from."""
    held = load(gaps, at)
    store(sources, at, if_less(offers, held, joined, load(sources, at)))
    store(gaps, at, lesser(offers, held))
