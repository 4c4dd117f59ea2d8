"""Lines around the densest part of some weighted points, whatever its shape."""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats

_CELLS = 72  # along each side of the picture
_NARROWEST, _WIDEST = 0.012, 0.06  # the kernel's standard deviation, as a share of a side
_Crossing = tuple[tuple[int, int], tuple[int, int]]  # a node inside, and its neighbour outside


class Core(NamedTuple):
    peak: Floats  # (2,) the point with most weight around it. A ring's mean would lie in its hole.
    outlines: list[Floats]  # closed paths


def core_of(points: Floats, weights: Floats, part: float) -> Core:
    """The least area that holds about this `part` of the weight. All is in the unit square."""
    nodes = np.linspace(0, 1, _CELLS)
    shares = weights / weights.sum()
    spreads = np.sqrt(shares @ (points - shares @ points) ** 2)
    widths = (spreads * (shares**2).sum() ** (1 / 6)).clip(_NARROWEST, _WIDEST)  # Scott's rule
    x, y = (np.exp(-(((nodes[:, None] - points[:, a]) / widths[a]) ** 2) / 2) for a in (0, 1))
    density = (x * shares) @ y.T
    at_points = density[tuple((points * (_CELLS - 1)).round().astype(int).T)]
    level = np.quantile(at_points, 1 - part, weights=shares, method="inverted_cdf")
    # A little lower, so that even a single point is enclosed. The border closes every path.
    loops = _contours(np.pad(density, 1) - 0.97 * level)
    paths = [((loop - 1) / (_CELLS - 1)).clip(0, 1) for loop in loops]
    return Core(points[at_points.argmax()], paths)


def _contours(heights: Floats) -> list[Floats]:
    """Where the heights cross zero, by marching squares. They are negative along the border."""
    inside = heights > 0
    corners = inside[:-1, :-1].astype(int) + inside[1:, :-1] + inside[1:, 1:] + inside[:-1, 1:]
    following: dict[_Crossing, _Crossing] = {}
    for x, y in np.argwhere(corners % 4).tolist():
        ring = [(x, y), (x + 1, y), (x + 1, y + 1), (x, y + 1)]
        for turn in range(4):  # from each side that leads inside to the next that leads out
            if inside[ring[turn]] and not inside[ring[turn - 1]]:
                out = next(at for at in range(turn, turn + 4) if not inside[ring[at % 4]])
                following[ring[turn], ring[turn - 1]] = ring[(out - 1) % 4], ring[out % 4]
    loops = []
    while following:
        loop = [next(iter(following))]
        while loop[-1] in following:
            loop.append(following.pop(loop[-1]))
        inner, outer = np.array(loop).transpose(1, 0, 2)
        above, below = heights[tuple(inner.T)], heights[tuple(outer.T)]
        loops.append(inner + (outer - inner) * (above / (above - below))[:, None])
    return loops
