"""BIRCH's outlier step: sparse entries take no part in phase 2, and their rows are noise.

The paper calls an entry sparse if it has few rows, since all of its entries have one radius. Ours
differ in radius, and may be single rows. So each gets a *neighbourhood*: the root mean squared
distance from its mean to a fixed weight of the nearest rows. Cost: m^2 d.
"""

import numpy as np

from streamclust.arrays import Floats
from streamclust.methods.pairwise import pairwise_distances
from streamclust.space import Space
from streamclust.summary import Summary

_FEWEST_ROWS, _MEAN_ENTRIES = 10, 2  # a neighbourhood holds the greater of these weights
_NEIGHBOURS = 64  # the entries that are looked at
_STRIP_VALUES = 1 << 18
_ENTRY_RADII = 3.0  # a dense entry reaches at least this far


def squared_reaches(summary: Summary, scale: Floats, factor: float) -> Floats:
    """How far a row may be from each entry. It is -1 for a sparse entry, which admits no row.

    An entry is sparse if its neighbourhood is over `factor` times as wide as the typical one.
    """
    squared_radii = summary.squared_errors(scale) / summary.weights
    weights, total = summary.weights, float(summary.weights.sum())
    wanted = max(_FEWEST_ROWS * min(1.0, weights.min()), _MEAN_ENTRIES * total / summary.size)
    wanted = min(wanted, total / 4)
    squared, squared_to_next = _neighbourhoods(summary, squared_radii, scale, wanted)
    # Copies of one row have no extent, and must neither set the standard nor outvote the rest.
    standards, votes = np.maximum(squared, squared_to_next), np.minimum(weights, wanted)
    typical = np.quantile(standards, 0.5, weights=votes, method="inverted_cdf")
    limit = float(factor**2 * typical)
    return np.where(squared <= limit, np.maximum(limit, _ENTRY_RADII**2 * squared_radii), -1.0)


def _neighbourhoods(
    summary: Summary, squared_radii: Floats, scale: Floats, wanted: float
) -> tuple[Floats, Floats]:
    """Each entry's squared neighbourhood, and its squared distance to the nearest other one."""
    count, step = min(_NEIGHBOURS, summary.size), max(16, _STRIP_VALUES // summary.size)
    squared, squared_to_next = np.empty((2, summary.size))
    for start in range(0, summary.size, step):
        part = slice(start, start + step)
        gaps = pairwise_distances(summary.means, summary.means[part], Space(scale)).T.copy()
        nearby = np.argpartition(gaps, count - 1, axis=1)[:, :count]
        gaps = np.take_along_axis(gaps, nearby, 1) ** 2
        order = np.lexsort([nearby, gaps])
        nearby, gaps = (np.take_along_axis(array, order, 1) for array in (nearby, gaps))
        gathered = np.minimum(np.cumsum(summary.weights[nearby], axis=1), wanted)
        shares = np.diff(gathered, axis=1, prepend=0) / gathered[:, -1:]
        squared[part] = (shares * (gaps + squared_radii[nearby])).sum(axis=1)
        squared_to_next[part] = gaps[:, min(1, count - 1)]
    return squared, squared_to_next
