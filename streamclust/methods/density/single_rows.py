"""With the default sizes, neither a heavy row nor a common value passes for a dense group.

All of its weight lies at one point, which makes it infinitely dense. So copies fill the cell that
they have been rounded from, and a row that is far heavier than its neighbours counts for less.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats
from streamclust.core.summary import Summary
from streamclust.methods.density.bubbles import Bubbles
from streamclust.methods.density.neighbours import search_among
from streamclust.methods.density.settings import LEAST_ROWS
from streamclust.methods.pairwise import STRIP_VALUES

_FEW_VALUES = 20  # distinct rows, each of which may be a cluster
_NEIGHBOURS = 20  # entries, whose median is the usual weight among them
_HEAVIEST = 2.0  # times that usual weight
_SCATTERED = 10  # rows of a weighted entry that count as filling its cell, however tight it looks
_SMOOTH = 0.5  # in the logarithm of a weight: the scatter of counts of a few rows
_FEW_STEPS = 5  # a column with fewer has levels of its own, and was not rounded
_CELL_DIMENSIONS = 5  # the most in which rounded rows fill their cells
_WIDEST_CELL = 0.7  # of the distance to the next entry: rows with that radius are that far apart


class Spread(NamedTuple):
    bubbles: Bubbles
    least_extents: Floats | float = 0.0  # (m,) for its density, an entry is at least this wide
    row_weight: float = 1.0  # less on a grid, where the weights are probably counts of rows


def spread_out(bubbles: Bubbles, summary: Summary, scale: Floats) -> Spread:
    weights, radii, row_weight = bubbles.weights, bubbles.radii, 1.0
    growth = np.ones(summary.size)
    is_weighted = has_uneven_rows(summary)
    fills = (radii == 0) & (is_weighted | (weights >= LEAST_ROWS))
    if summary.size <= _FEW_VALUES or not (is_weighted or fills.any()):
        return Spread(bubbles)
    spacings, usual_weights = _surroundings(bubbles)
    step, shares = _widest_step(summary.exemplars, scale), fills * 1.0  # of a cell, by variance
    is_grid = summary.is_exact and np.median(spacings) <= 1.01 * step
    if is_weighted and is_grid and _are_smooth(weights, usual_weights):
        row_weight = min(1.0, float(np.quantile(weights, 0.25)))
    elif is_weighted:
        # The excess is taken for one row at the entry's mean, so the squared deviations stay.
        capped = np.minimum(weights, _HEAVIEST * usual_weights)
        growth, weights = weights / capped, capped * (weights.sum() / capped.sum())
        shares = np.where(radii > 0, np.minimum(1, _SCATTERED / weights), weights >= LEAST_ROWS)
    # A far value with many copies is a group of its own, and no cell.
    sides = np.maximum(np.minimum(spacings, 4 * np.median(spacings)), step)
    full = sides * min(np.sqrt(bubbles.n_dimensions / 12), _WIDEST_CELL)
    cells = np.maximum(full * np.sqrt(shares), np.minimum(radii * np.sqrt(growth), full))
    # In many dimensions, a wide cell would move a row away from all others. It only bounds density.
    shrinkage = np.where(radii == 0, min(1.0, _CELL_DIMENSIONS / bubbles.n_dimensions), 1.0)
    cells, least_extents = cells * shrinkage, cells * np.sqrt(2 * (1 - shrinkage**2))
    pads = np.where(cells > radii, cells * np.sqrt(3 / bubbles.n_dimensions), bubbles.pads)
    spread = bubbles._replace(weights=weights, radii=np.maximum(cells, radii), pads=pads)
    return Spread(spread, least_extents, row_weight)


def has_uneven_rows(summary: Summary) -> bool:
    """The mean row weighs 1, so rows of one weight add up to whole numbers."""
    return bool((summary.weights % 1).any())


def _are_smooth(weights: Floats, usual_weights: Floats) -> bool:
    """Whether weights are mostly like those around them, as counts are and amounts are not."""
    logs = np.log(weights)
    scatter = np.median(np.abs(logs - np.log(usual_weights)))
    return bool(scatter <= max(_SMOOTH, np.median(np.abs(logs - np.median(logs))) / 2))


def _surroundings(bubbles: Bubbles) -> tuple[Floats, Floats]:
    """Each entry's distance to the rows of the next, and the median weight of those around it."""
    size = len(bubbles.points)
    search = search_among(bubbles.points, bubbles.p, bubbles.distances, np.inf)
    spacings, weights = np.empty((2, size))
    for own in np.array_split(np.arange(size), 1 + size * _NEIGHBOURS // STRIP_VALUES):
        distances, near = search(own, _NEIGHBOURS)
        aside = bubbles.radii[near[:, 1]] * np.sqrt(max(0.0, 1 - 2 / bubbles.n_dimensions))
        spacings[own] = np.hypot(distances[:, 1], aside)
        weights[own] = np.median(bubbles.weights[near], axis=1)
    return spacings, weights


def _widest_step(rows: Floats, scale: Floats) -> float:
    """The usual gap between two values, in the column where that is greatest after scaling."""
    gaps = (np.diff(np.unique(rows[:, column])) * scale[column] for column in range(len(scale)))
    return max((float(np.median(own)) for own in gaps if len(own) >= _FEW_STEPS), default=0.0)
