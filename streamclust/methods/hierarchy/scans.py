"""The two steps that fill a hierarchy's time: one point's distances, and the least of them.

Points lie in *panels*: rows that each hold `PANEL` points, column by column. A place that holds no
point is infinitely far from all.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamclust.arrays import Floats
from streamclust.kernels.jit import inline
from streamclust.kernels.vectors import CHUNK, chunk_of, if_less, load, store
from streamclust.methods.pairwise import add_gap

PANEL = 4 * CHUNK
_WORK_PER_CALL = 1 << 29  # values read; Ctrl-C waits for a call to end


def as_panels(points: Floats) -> Floats:
    count, width = points.shape
    n_panels = -(-count // PANEL)
    memory = np.full(n_panels * width * PANEL + CHUNK, np.inf)
    start = -memory.ctypes.data // 8 % CHUNK  # that of a cache line
    panels = memory[start : start - CHUNK].reshape(n_panels, width, PANEL)
    places = np.arange(count)
    panels[places // PANEL, :, places % PANEL] = points
    return panels.reshape(n_panels, -1)


def short_runs(n_steps: int, work_per_step: int) -> Iterator[tuple[int, int]]:
    """The start and stop of each kernel call, for a job of `n_steps` steps."""
    length = max(1, _WORK_PER_CALL // work_per_step)
    return ((start, min(start + length, n_steps)) for start in range(0, n_steps, length))


@inline
def read_point(panels: Floats, place: int, point: Floats) -> None:
    for column in range(len(point)):
        point[column] = panels[place // PANEL, column * PANEL + place % PANEL]


@inline
def write_point(panels: Floats, place: int, point: Floats) -> None:
    for column in range(len(point)):
        panels[place // PANEL, column * PANEL + place % PANEL] = point[column]


@inline
def erase_point(panels: Floats, place: int) -> None:
    panels[place // PANEL, place % PANEL] = np.inf


@inline
def sum_gaps(point: Floats, panels: Floats, squaring: bool, sums: Floats) -> None:
    """Squared Euclidean distances, or else Manhattan ones, to the whole panels that fit `sums`."""
    for start in range(0, len(sums), PANEL):
        panel = panels[start // PANEL]
        a = b = c = d = chunk_of(0.0)
        for column in range(len(point)):
            at, value = column * PANEL, point[column]
            a = add_gap(a, load(panel, at) - value, squaring)
            b = add_gap(b, load(panel, at + CHUNK) - value, squaring)
            c = add_gap(c, load(panel, at + 2 * CHUNK) - value, squaring)
            d = add_gap(d, load(panel, at + 3 * CHUNK) - value, squaring)
        store(sums, start, a)
        store(sums, start + CHUNK, b)
        store(sums, start + 2 * CHUNK, c)
        store(sums, start + 3 * CHUNK, d)


@inline
def first_least(values: Floats, scratch: Floats) -> int:
    """Where the least of `values` first occurs. `scratch` has room for two chunks."""
    n_whole = len(values) - len(values) % PANEL
    least, starts = chunk_of(np.inf), chunk_of(0.0)
    for start in range(0, n_whole, PANEL):
        low = lesser(load(values, start), load(values, start + CHUNK))
        high = lesser(load(values, start + 2 * CHUNK), load(values, start + 3 * CHUNK))
        own = lesser(low, high)
        least, starts = lesser(own, least), if_less(own, least, start, starts)
    store(scratch, 0, least)
    store(scratch, CHUNK, starts)
    value, place = np.inf, 0
    for lane in range(CHUNK):
        start = int(scratch[CHUNK + lane])
        if scratch[lane] < value or (scratch[lane] == value and start < place):
            value, place = scratch[lane], start
    for start in range(n_whole, len(values)):
        if values[start] < value:
            value, place = values[start], start
    while values[place] > value:
        place += 1
    return place


@inline
def lesser(first: Any, second: Any) -> Any:
    return if_less(first, second, first, second)
