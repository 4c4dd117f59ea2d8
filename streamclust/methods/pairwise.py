"""Matrices of distances between two sets of points, in any `Space`.

Differences are taken before they are squared, in float64, so equal points are exactly zero apart
and a far origin costs no precision. A tile of 4 x 16 distances stays in registers. Cost: n m d.
"""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from streamclust.arrays import Floats, Rows, read_only
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_ranges, threads_for
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, if_less, load, store
from streamclust.space import Space

_TILE_ROWS, _PANEL = 4, 2 * CHUNK
_STRIP_ROWS = 64  # the fewest rows in a kernel call
_STRIP_VALUES = 1 << 18  # what a call reads and writes, where that allows more rows
_CACHED_VALUES = 1 << 14  # of the other points, at a time
_MIRRORED_WIDTH = 48  # from here on, copying half of a symmetric matrix beats computing it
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
    width, origin = points.shape[1], origin_for(others, space.scale)
    targets = scaled(others, origin, space.scale)
    panels = _as_panels(targets)
    needs_numpy = space.metric == "haversine" or space.p not in (1, 2)  # for SIMD arcsin and power
    mirrored = symmetric and (needs_numpy or width >= _MIRRORED_WIDTH)
    step = _STRIP_ROWS * max(1, _STRIP_VALUES // (_STRIP_ROWS * (len(others) + width)))

    def fill_strip(start: int) -> None:
        rows = scaled(points[start : start + step], origin, space.scale)
        strip, first = distances[start : start + step], start if mirrored else 0
        if needs_numpy:
            sums = np.empty((len(rows), len(others) - first))
            _fill(rows, panels[first // _PANEL :], formula, sums, 0)
            strip[:, first:] = (
                space.from_squared(sums)
                if space.p == 2
                else _minkowski(rows, targets[first:], sums, space.p)
            )
        else:
            _fill(rows, panels[first // _PANEL :], formula, strip, first)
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
    strip = max(_STRIP_ROWS * (n_others + width), min(_STRIP_VALUES, n_others * (n_others + width)))
    return 8 * (3 * (n_others + _PANEL) * width + 5 * strip * n_threads)


def origin_for(points: Rows, scale: Floats) -> Floats | None:
    """A place about which scaling loses no precision. None if there is nothing to scale."""
    return None if (scale == 1).all() else middle_of(points)


def middle_of(points: Rows) -> Floats:
    """A place amid the points, which a few outliers do not move."""
    sample = np.sort(points[:: 1 + len(points) // 15], axis=0)
    return np.array(sample[len(sample) // 2], np.float64)


def scaled(points: Rows, origin: Floats | None, scale: Floats) -> Floats:
    """Points whose plain differences are the scaled ones."""
    moved = points if origin is None else (points - origin) * scale
    return read_only(np.require(moved, np.float64, ["C", "A", "E"]))


def _as_panels(points: Floats) -> Floats:
    """Each row holds `_PANEL` points, column by column. The last point fills up the last row."""
    padded = np.pad(points, [(0, -len(points) % _PANEL), (0, 0)], "edge")
    by_column = padded.reshape(-1, _PANEL, points.shape[1]).transpose(0, 2, 1)
    return np.ascontiguousarray(by_column).reshape(len(by_column), -1)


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
    n_cached = min(len(panels), max(1, min(32, _CACHED_VALUES // panels.shape[1])))
    sums = np.empty((_TILE_ROWS, n_cached * _PANEL))
    for start in range(0, len(panels), n_cached):
        cached = panels[start : start + n_cached]
        for top in range(0, len(rows), _TILE_ROWS):
            _fill_band(rows[top:], cached, formula, sums, out[top:], first + start * _PANEL)


@inline
def _fill_band(
    rows: Floats, panels: Floats, formula: int, sums: Floats, out: Rows, first: int
) -> None:
    for panel in range(len(panels)):
        _sum_tile(rows, panels[panel], formula != _GAPS, sums, panel * _PANEL)
    factor = 0.5 if formula == _HALF_OF_SQUARES else 1.0
    for row in range(min(_TILE_ROWS, len(rows))):
        source, target = sums[row], out[row][first : first + len(panels) * _PANEL]
        for place in range(len(target)):
            value = source[place]
            target[place] = np.sqrt(value) if formula == _ROOT_OF_SQUARES else value * factor


@inline
def _sum_tile(rows: Floats, panel: Floats, squaring: bool, sums: Floats, place: int) -> None:
    """Sum the gaps from the first four rows to a panel's points. Missing rows repeat the last."""
    last = len(rows) - 1
    first, second, third, fourth = (
        rows[0],
        rows[min(1, last)],
        rows[min(2, last)],
        rows[min(3, last)],
    )
    a = b = c = d = e = f = g = h = chunk_of(0.0)
    for column in range(rows.shape[1]):
        low, high = load(panel, column * _PANEL), load(panel, column * _PANEL + CHUNK)
        a, b = add_gap(a, low - first[column], squaring), add_gap(b, high - first[column], squaring)
        c = add_gap(c, low - second[column], squaring)
        d = add_gap(d, high - second[column], squaring)
        e, f = add_gap(e, low - third[column], squaring), add_gap(f, high - third[column], squaring)
        g = add_gap(g, low - fourth[column], squaring)
        h = add_gap(h, high - fourth[column], squaring)
    _store_pair(sums[0], place, a, b)
    _store_pair(sums[1], place, c, d)
    _store_pair(sums[2], place, e, f)
    _store_pair(sums[3], place, g, h)


@inline
def add_gap(sums: Any, gap: Any, squaring: bool) -> Any:
    """Add a chunk's squares, or else its absolute values."""
    return fma(gap, gap, sums) if squaring else sums + if_less(gap, 0.0, gap * -1.0, gap)


@inline
def _store_pair(row: Floats, place: int, low: Any, high: Any) -> None:
    store(row, place, low)
    store(row, place + CHUNK, high)


@kernel
def _mirror(matrix: Rows, start: int, stop: int) -> None:
    """Copy the rows from `start` to `stop`, right of their diagonal block, to their columns."""
    for other in range(stop, len(matrix)):
        for row in range(start, stop):
            matrix[np.uintp(other), np.uintp(row)] = matrix[np.uintp(row), np.uintp(other)]
