"""BIRCH's outlier step: sparse entries take no part in phase 2, and their rows are noise.

The paper calls an entry sparse if it has few rows, since all of its entries have one radius. Ours
differ in radius, and may be single rows. So each gets a *neighbourhood*: the root mean squared
distance from its mean to a fixed weight of the nearest rows. Cost: m^2 d.

The rim of a good cluster is sparse too. It is taken back once a first clustering has shown where
the clusters are: see `removal`.

Categories differ in three ways. Their distance, a count of mismatches, is itself a square, so the
factors below apply to squares. Equal rows are the rule, so a neighbourhood of one mismatch is
always ordinary. And a radius says little, so a row is on the rim of a cluster if it shares at least
half of the centre's categories.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, read_only
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.nearest import nearest_centers
from streamclust.methods.pairwise import STRIP_VALUES, pairwise_distances
from streamclust.methods.removal.tails import with_rims
from streamclust.options.engine import OUTLIER_FACTOR

_FEWEST_ROWS, _MEAN_ENTRIES = 10, 2  # a neighbourhood holds the greater of these weights
_NEIGHBOURS = 64  # the entries that are looked at
_ENTRY_RADII = 3.0  # a dense entry reaches at least this far
_NEIGHBOURHOODS = 1.5  # and this many times its own neighbourhood
_RIM = 3.0  # times the limit: with categories, a wider neighbourhood is on no rim


class Sparsity(NamedTuple):
    squared_neighbourhoods: Floats  # (m,)
    squared_radii: Floats  # (m,)
    squared_limit: float  # on a dense entry's neighbourhood
    row_weight: float

    @property
    def is_dense(self) -> Flags:
        return self.squared_neighbourhoods <= self.squared_limit

    def with_rims(self, summary: Summary, centers: Floats, space: Space) -> Flags:
        """The dense entries, and those on the rims of the clusters around `centers`."""
        scale, may_return = space.scale, np.ones(summary.size, np.bool_)
        if space.categories is not None:
            points = read_only(summary.means)
            labels = nearest_centers(points, centers, space.scale)
            scale = space.scale * (np.arange(summary.width) < len(space.categories.numbers))
            mismatches = squared_distances_to(points, centers, labels, space.scale - scale)
            mismatches += summary.squared_errors(space.scale - scale) / summary.weights
            may_return &= mismatches <= _half_mismatched(space)
            may_return &= self.squared_neighbourhoods <= _RIM**2 * self.squared_limit
        return self.is_dense | (
            may_return & with_rims(summary, centers, scale, self.is_dense, self.row_weight)
        )

    def squared_reaches(self, kept: Flags, space: Space) -> Floats:
        """How far a row may be from each entry; -1, which admits no row, if it is not `kept`."""
        reaches = np.maximum(self.squared_limit, _squared(_ENTRY_RADII, space) * self.squared_radii)
        if space.categories is not None:
            reaches = np.maximum(reaches, _half_mismatched(space))
        # A new row of a wide cluster is as far from its nearest entry as the old ones are apart.
        apart = _squared(_NEIGHBOURHOODS, space) * self.squared_neighbourhoods
        return np.where(kept, np.maximum(reaches, apart), -1.0)


def find_sparse(
    summary: Summary, space: Space, factor: float | None, row_weight: float | None = None
) -> Sparsity:
    """An entry is sparse if its neighbourhood is over `factor` times as wide as the typical one."""
    squared_radii = summary.squared_errors(space.scale) / summary.weights
    weights, total = summary.weights, float(summary.weights.sum())
    row_weight = row_weight or min(1.0, weights.min())
    wanted = _FEWEST_ROWS * row_weight
    if space.categories is None or not summary.is_exact:
        wanted = max(wanted, _MEAN_ENTRIES * total / summary.size)
    wanted = min(wanted, total / 4)
    squared, squared_to_next = _neighbourhoods(summary, squared_radii, space.scale, wanted)
    # Copies of one row have no extent, and must neither set the standard nor outvote the rest.
    least = squared_to_next if space.categories is None else _mismatches(space).max()
    is_point = (squared_radii == 0) | (space.categories is not None)
    standards = np.maximum(squared, least)
    votes = np.where(is_point, np.minimum(weights, wanted), weights)
    typical = np.quantile(standards, 0.5, weights=votes, method="inverted_cdf")
    limit = _squared(factor or OUTLIER_FACTOR, space) * typical
    return Sparsity(squared, squared_radii, float(limit), row_weight)


def _squared(factor: float, space: Space) -> float:
    """A factor on distances, as one on squared straight lines."""
    return factor**2 if space.categories is None else factor


def _mismatches(space: Space) -> Floats:
    """What a mismatch in each categorical column adds to a squared straight line."""
    assert space.categories is not None
    return 2 * space.scale[len(space.categories.numbers) : space.categories.n_columns] ** 2


def _half_mismatched(space: Space) -> float:
    return float(_mismatches(space).sum()) * (0.5 + 1e-9)  # exactly half counts, however rounded


def _neighbourhoods(
    summary: Summary, squared_radii: Floats, scale: Floats, wanted: float
) -> tuple[Floats, Floats]:
    """Each entry's squared neighbourhood, and its squared distance to the nearest other one."""
    count, step = min(_NEIGHBOURS, summary.size), max(16, STRIP_VALUES // summary.size)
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
