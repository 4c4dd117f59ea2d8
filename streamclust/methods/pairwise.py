"""Matrices of distances between two sets of points, in any `Space`.

Differences are taken before they are squared, in float64, so equal points are exactly zero apart
and a far origin costs no precision. A tile of 4 x 16 distances stays in registers. Cost: n m d.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamclust.arrays import Floats, Rows, read_only
from streamclust.core.space import Space
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_ranges, threads_for
from streamclust.kernels.vectors import CHUNK, chunk_of, load, store
from streamclust.methods.panels import PANEL, add_gap, as_panels

STRIP_VALUES = 1 << 18  # distances that are worked on at once, where not all need to be held
# Each call lays out the other points anew, so thinner strips can take 70% longer.
FEWEST_STRIP_ROWS = 128
_TILE_ROWS = 4  # their sums fill the registers
_STRIP_ROWS = 64  # the fewest rows in a kernel call
_CACHED_VALUES = 1 << 14  # of the other points, at a time
# From here on, copying half of a symmetric matrix beats computing it: by 20% at this width, and by
# 45% at 784 columns. At 2 columns it takes 40% longer.
_MIRRORED_WIDTH = 48
_ROOT_OF_SQUARES, _HALF_OF_SQUARES, _SQUARES, _GAPS = range(4)  # what a kernel call sums up
_FORMULAS = {"cosine": _HALF_OF_SQUARES, "matching": _HALF_OF_SQUARES, "haversine": _SQUARES}


def pairwise_distances(
    points: Rows, others: Rows | None, space: Space, dtype: DTypeLike = np.float64
) -> NDArray[Any]:
    """The (n, m) distances from `points` (n, d) to `others` (m, d), in the metric's own units.

    With `others=None` they are those among `points`, and exactly symmetric. Points must be finite.

    float32 results are rounded from float64, and so must lie between about 1e-38 and 1e38. A
    caller that cannot promise this multiplies `space.scale` by a power of two that brings the
    largest distance near 1, and divides its results by it. On the sphere there is no need.
    """
    formula = _FORMULAS.get(space.metric, _ROOT_OF_SQUARES) if space.p == 2 else _GAPS
    return _tabulate(points, others, space, formula, dtype)


def squared_distances_among(points: Rows, scale: Floats) -> Floats:
    """The (n, n) squared straight-line distances."""
    return _tabulate(points, None, Space(scale), _SQUARES, np.float64)


def _tabulate(
    points: Rows, others: Rows | None, space: Space, formula: int, dtype: DTypeLike
) -> NDArray[Any]:
    symmetric = others is None
    others = points if others is None else others
    distances = np.empty((len(points), len(others)), dtype)
    if distances.size == 0:
        return distances
    width, origin = points.shape[1], _origin_for(others, space.scale)
    targets = scaled(others, origin, space.scale)
    panels = as_panels(targets)
    needs_numpy = space.metric == "haversine" or space.p not in (1, 2)  # for SIMD arcsin and power
    mirrored = symmetric and (needs_numpy or width >= _MIRRORED_WIDTH)
    step = _STRIP_ROWS * max(1, STRIP_VALUES // (_STRIP_ROWS * (len(others) + width)))

    def fill_strip(start: int) -> None:
        rows = scaled(points[start : start + step], origin, space.scale)
        strip, first = distances[start : start + step], start if mirrored else 0
        own_panels = panels[first // PANEL :]
        if needs_numpy:
            sums = np.empty((len(rows), len(others) - first))
            _fill(rows, own_panels, formula, sums, 0)
            if space.p == 2:
                strip[:, first:] = space.from_squared(sums)
            else:
                strip[:, first:] = _minkowski(rows, targets[first:], sums, space.p)
        else:
            _fill(rows, own_panels, formula, strip, first)
        if mirrored:
            _mirror(distances, start, start + len(rows))

    n_threads = threads_for(distances.size * (width + 16) * (8 if needs_numpy else 1))

    def fill_share(thread: int, _: int) -> None:
        starts = np.arange(0, len(points), step)
        # Mirrored strips get ever shorter, so they are dealt out in turn.
        own = starts[thread::n_threads] if mirrored else np.array_split(starts, n_threads)[thread]
        for start in own.tolist():
            fill_strip(start)

    run_ranges(fill_share, range(n_threads + 1))
    return distances


def scratch_bytes(n_others: int, width: int, n_threads: int) -> int:
    """An upper bound on what `pairwise_distances` allocates besides its result."""
    strip = max(_STRIP_ROWS * (n_others + width), min(STRIP_VALUES, n_others * (n_others + width)))
    return 8 * (3 * (n_others + PANEL) * width + 5 * strip * n_threads)


def scaled_about_middle(points: Rows, scale: Floats) -> Floats:
    return scaled(points, _origin_for(points, scale), scale)


def _origin_for(points: Rows, scale: Floats) -> Floats | None:
    """A point about which scaling loses no precision. None if there is nothing to scale."""
    return None if (scale == 1).all() else middle_of(points)


def middle_of(points: Rows) -> Floats:
    """A point amid the points, which a few outliers do not move."""
    sample = np.sort(points[:: 1 + len(points) // 15], axis=0)
    return np.array(sample[len(sample) // 2], np.float64)


def scaled(points: Rows, origin: Floats | None, scale: Floats) -> Floats:
    """Points whose plain differences are the scaled ones."""
    moved = points if origin is None else (points - origin) * scale
    return read_only(np.require(moved, np.float64, ["C", "A", "E"]))


def _minkowski(rows: Floats, others: Floats, manhattan: Floats, p: float) -> Floats:
    """Powers are taken of gaps as shares of their sum, which cannot overflow."""
    powers, divisors = np.zeros_like(manhattan), np.where(manhattan > 0, manhattan, 1)
    shares = np.empty_like(manhattan)
    for own, other in zip(rows.T, others.T, strict=True):
        np.abs(np.subtract(own[:, None], other.copy(), shares), shares)
        powers += np.power(np.divide(shares, divisors, shares), p, shares)
    distances: Floats = manhattan * powers ** (1 / p)
    return distances


@kernel
def _fill(rows: Floats, panels: Floats, formula: int, out: Rows, first: int) -> None:
    """Set `out[:, first:]`, whose columns are the points of `panels`."""
    n_cached = min(len(panels), max(1, min(16, _CACHED_VALUES // panels.shape[1])))
    sums = np.empty((_TILE_ROWS, n_cached * PANEL))
    for start in range(0, len(panels), n_cached):
        cached = panels[start : start + n_cached]
        for top in range(0, len(rows), _TILE_ROWS):
            _fill_band(rows[top:], cached, formula, sums, out[top:], first + start * PANEL)


@inline
def _fill_band(
    rows: Floats, panels: Floats, formula: int, sums: Floats, out: Rows, first: int
) -> None:
    n_slots = min(len(panels) * PANEL, out.shape[1] - first)
    for slot in range(0, n_slots, 2 * CHUNK):
        half = panels[slot // PANEL][slot % PANEL :]
        _sum_tile(rows, half, formula != _GAPS, sums, slot)
    factor = 0.5 if formula == _HALF_OF_SQUARES else 1.0
    for row in range(min(_TILE_ROWS, len(rows))):
        source, target = sums[row], out[row][first : first + n_slots]
        for slot in range(len(target)):
            value = source[slot]
            target[slot] = np.sqrt(value) if formula == _ROOT_OF_SQUARES else value * factor


@inline
def _sum_tile(rows: Floats, panel: Floats, squaring: bool, sums: Floats, slot: int) -> None:
    """Sum the gaps from the first four rows to half a panel. Missing rows repeat the last."""
    last = len(rows) - 1
    first, second = rows[0], rows[min(1, last)]
    third, fourth = rows[min(2, last)], rows[min(3, last)]
    a = b = c = d = e = f = g = h = chunk_of(0.0)
    for column in range(rows.shape[1]):
        low, high = load(panel, column * PANEL), load(panel, column * PANEL + CHUNK)
        a = add_gap(a, low - first[column], squaring)
        b = add_gap(b, high - first[column], squaring)
        c = add_gap(c, low - second[column], squaring)
        d = add_gap(d, high - second[column], squaring)
        e = add_gap(e, low - third[column], squaring)
        f = add_gap(f, high - third[column], squaring)
        g = add_gap(g, low - fourth[column], squaring)
        h = add_gap(h, high - fourth[column], squaring)
    _store_pair(sums[0], slot, a, b)
    _store_pair(sums[1], slot, c, d)
    _store_pair(sums[2], slot, e, f)
    _store_pair(sums[3], slot, g, h)


@inline
def _store_pair(row: Floats, slot: int, low: Any, high: Any) -> None:
    store(row, slot, low)
    store(row, slot + CHUNK, high)


@kernel
def _mirror(matrix: Rows, start: int, stop: int) -> None:
    """Copy the rows from `start` to `stop`, right of their diagonal block, to their columns."""
    for other in range(stop, len(matrix)):
        for row in range(start, stop):
            matrix[np.uintp(other), np.uintp(row)] = matrix[np.uintp(row), np.uintp(other)]
