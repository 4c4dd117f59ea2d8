"""BIRCH's outlier step: sparse entries take no part in phase 2, and their rows are noise.

The paper calls an entry sparse if it has few rows, since all of its entries have one radius. Ours
differ in radius, and may be single rows. So each gets a *neighbourhood*: the root mean squared
distance from its mean to a fixed weight of the nearest rows. Cost: m^2 d.

The rim of a good cluster is sparse too. As in the paper, what lies within twice the radius of a
cluster is taken back, once a first clustering has shown where the clusters are.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, read_only
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.nearest import nearest_and_squared
from streamclust.methods.pairwise import pairwise_distances
from streamclust.options.engine import OUTLIER_FACTOR

_FEWEST_ROWS, _MEAN_ENTRIES = 10, 2  # a neighbourhood holds the greater of these weights
_NEIGHBOURS = 64  # the entries that are looked at
_STRIP_VALUES = 1 << 18
_ENTRY_RADII = 3.0  # a dense entry reaches at least this far
_NEIGHBOURHOODS = 1.5  # and this many times its own neighbourhood
_CLUSTER_RADII = 2.0
_RIM = 3.0  # times the limit: a wider neighbourhood is noise, however near a cluster
_WIDENINGS = 4


class Sparseness(NamedTuple):
    squared_neighbourhoods: Floats  # (m,)
    squared_radii: Floats  # (m,)
    squared_limit: float  # on a dense entry's neighbourhood

    @property
    def is_dense(self) -> Flags:
        return self.squared_neighbourhoods <= self.squared_limit

    def with_rims(self, summary: Summary, centers: Floats, scale: Floats) -> Flags:
        """The dense entries, and those on the rims of the clusters around `centers`."""
        points, kept = read_only(summary.means), self.is_dense
        labels, squared = nearest_and_squared(points, centers, scale)
        may_return = self.squared_neighbourhoods <= _RIM**2 * self.squared_limit
        for _ in range(_WIDENINGS):  # a cluster's radius grows as its rim returns
            weights = summary.weights * kept
            errors = np.bincount(labels, weights * (squared + self.squared_radii))
            squared_radii = errors / np.maximum(np.bincount(labels, weights), 1e-300)
            kept |= may_return & (squared <= _CLUSTER_RADII**2 * squared_radii[labels])
        return kept

    def squared_reaches(self, kept: Flags) -> Floats:
        """How far a row may be from each entry; -1, which admits no row, if it is not `kept`."""
        reaches = np.maximum(self.squared_limit, _ENTRY_RADII**2 * self.squared_radii)
        # A new row of a wide cluster is as far from its nearest entry as the old ones are apart.
        reaches = np.maximum(reaches, _NEIGHBOURHOODS**2 * self.squared_neighbourhoods)
        return np.where(kept, reaches, -1.0)


def find_sparse(summary: Summary, scale: Floats, factor: float | None) -> Sparseness:
    """An entry is sparse if its neighbourhood is over `factor` times as wide as the typical one."""
    squared_radii = summary.squared_errors(scale) / summary.weights
    weights, total = summary.weights, float(summary.weights.sum())
    wanted = max(_FEWEST_ROWS * min(1.0, weights.min()), _MEAN_ENTRIES * total / summary.size)
    wanted = min(wanted, total / 4)
    squared, squared_to_next = _neighbourhoods(summary, squared_radii, scale, wanted)
    # Copies of one row have no extent, and must neither set the standard nor outvote the rest.
    standards, votes = np.maximum(squared, squared_to_next), np.minimum(weights, wanted)
    typical = np.quantile(standards, 0.5, weights=votes, method="inverted_cdf")
    return Sparseness(squared, squared_radii, float((factor or OUTLIER_FACTOR) ** 2 * typical))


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
