"""Points in *panels*, the layout in which distances to many of them are summed side by side.

A panel is one row of an array, and holds `PANEL` points, column by column. A slot that holds no
point is infinitely far from all.
"""

from typing import Any

import numpy as np

from streamclust.arrays import Floats
from streamclust.kernels.jit import inline
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, if_less, load, store

PANEL = 4 * CHUNK


def as_panels(points: Floats) -> Floats:
    count, width = points.shape
    n_whole, n_over = divmod(count, PANEL)
    memory = np.empty((n_whole + (n_over > 0)) * width * PANEL + CHUNK)
    start = -memory.ctypes.data // 8 % CHUNK  # that of a cache line
    panels = memory[start : start - CHUNK].reshape(-1, width, PANEL)
    panels[:n_whole] = points[: n_whole * PANEL].reshape(n_whole, PANEL, width).mT
    panels[n_whole:] = np.inf
    panels[n_whole:, :, :n_over] = points[n_whole * PANEL :].T
    return panels.reshape(len(panels), -1)


@inline
def whole_panels(n_slots: int) -> int:
    """The slots in the fewest panels that hold so many."""
    return -(-n_slots // PANEL) * PANEL


@inline
def read_point(panels: Floats, slot: int, point: Floats) -> None:
    for column in range(len(point)):
        point[column] = panels[slot // PANEL, column * PANEL + slot % PANEL]


@inline
def write_point(panels: Floats, slot: int, point: Floats) -> None:
    for column in range(len(point)):
        panels[slot // PANEL, column * PANEL + slot % PANEL] = point[column]


@inline
def copy_point(panels: Floats, source: int, target: int) -> None:
    old, new = panels[source // PANEL][source % PANEL :], panels[target // PANEL][target % PANEL :]
    for at in range(0, panels.shape[1], PANEL):
        new[at] = old[at]


@inline
def erase_point(panels: Floats, slot: int) -> None:
    panels[slot // PANEL, slot % PANEL] = np.inf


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
def add_gap(sums: Any, gap: Any, squaring: bool) -> Any:
    """Add a chunk's squares, or else its absolute values."""
    return fma(gap, gap, sums) if squaring else sums + if_less(gap, 0.0, gap * -1.0, gap)
