"""Each cluster's shape, from its entries, and how strange a row is for that shape.

Strangeness is the Mahalanobis distance. A covariance is kept as a variance for each column plus a
few directions along which the entries' means vary together, and inverted by Woodbury's identity.
So a row costs 16 d, however wide it is, and up to 16 columns nothing of the entries is lost.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.core.summary import Summary
from streamclust.kernels.distances import dot
from streamclust.kernels.groups import group_by
from streamclust.kernels.jit import kernel
from streamclust.kernels.threads import limiting_blas, run_split
from streamclust.kernels.vectors import CHUNK, load, padded, store

_MOST_DIRECTIONS, _MOST_VALUES = 16, 1 << 21  # for a cluster, and for all of them together
# Shares of the variance that is usual within a cluster. Without them, a column that barely moves
# in some cluster, or a cluster of a few rows, would make any small change look immense.
_FLOOR, _PRIOR_ROWS = 0.01, 3


class Blame(NamedTuple):
    """What each column has to do with one row's strangeness. All are (d,)."""

    parts: Floats  # of the squared strangeness
    expected: Floats  # the value that the other columns suggest
    deviations: Floats  # its own gap from the mean, in standard deviations


class Shapes(NamedTuple):
    means: Floats  # (k, d)
    factors: Floats  # (k, d) they turn a gap from the mean into z, of unit variance by itself
    directions: Floats  # (k, r, d) the squared strangeness is |z|^2 - |directions z|^2

    def squared_strangeness(self, points: Rows, clusters: Ints, floor: float = 0.0) -> Floats:
        """Values under `floor` may be too high, though still under it. That saves most work."""
        squared = np.empty(len(points))

        def measure(start: int, stop: int) -> None:
            _measure(points[start:stop], clusters[start:stop], *self, floor, squared[start:stop])

        run_split(measure, len(points), 8 * self.directions[0].size + 100)
        return squared

    @limiting_blas()
    def blame(self, point: Floats, cluster: int) -> Blame:
        factors, directions = self.factors[cluster], self.directions[cluster]
        z = (point - self.means[cluster]) * factors
        pull = z - directions.T @ (directions @ z)  # the inverse covariance, times z
        stiffness = np.maximum(1 - (directions**2).sum(axis=0), 1e-15)  # and its diagonal
        expected = point - pull / stiffness / np.where(factors > 0, factors, np.inf)
        slack = np.maximum(1 - (directions**2).sum(axis=1, keepdims=True), 1e-15)
        return Blame(z * pull, expected, z / np.sqrt(1 + (directions**2 / slack).sum(axis=0)))


@limiting_blas()
def shapes_of(summary: Summary, labels: Ints, rows: Floats, scale: Floats) -> Shapes:
    """The shapes of the clusters `labels`, in which each entry stands for `rows` rows."""
    pooled = summary.merged(labels, scale)
    count, width = pooled.size, pooled.width
    variances = pooled.squared_deviations.sum(axis=0) * scale * scale / pooled.weights.sum()
    usual = float(variances.sum()) / max(1, int(np.count_nonzero(scale))) or 1.0
    rank = min(width, _MOST_DIRECTIONS, max(1, _MOST_VALUES // (count * width)))
    shapes = Shapes(pooled.means, np.empty((count, width)), np.zeros((count, rank, width)))
    groups = group_by(labels, count)
    for cluster in range(count):
        own = groups.of(cluster)
        weight = pooled.weights[cluster]
        gaps = (summary.means[own] - pooled.means[cluster]) * scale
        gaps *= np.sqrt(summary.weights[own] / weight)[:, None]
        # The covariance is diag(alone) + together.T @ together.
        alone = summary.squared_deviations[own].sum(axis=0) * scale * scale / weight
        alone += _FLOOR * usual + variances * _PRIOR_ROWS / rows[own].sum()
        together = _main_directions(gaps / np.sqrt(alone), rank) * np.sqrt(alone)
        # What those directions leave out is taken to vary in each column by itself.
        alone += np.maximum((gaps**2).sum(axis=0) - (together**2).sum(axis=0), 0)
        together = _main_directions(together / np.sqrt(alone), rank)
        shapes.factors[cluster] = scale / np.sqrt(alone)
        lengths = np.sqrt(1 + (together**2).sum(axis=1, keepdims=True))
        shapes.directions[cluster, : len(together)] = together / lengths
    return shapes


def _main_directions(gaps: Floats, rank: int) -> Floats:
    """At most `rank` orthogonal rows, whose outer products add up to nearly those of `gaps`."""
    # The smaller of the two Gram matrices gives them several times faster than an SVD.
    if len(gaps) <= gaps.shape[1]:
        mixed: Floats = np.linalg.eigh(gaps @ gaps.T)[1][:, -rank:].T @ gaps
        return mixed
    variances, axes = np.linalg.eigh(gaps.T @ gaps)
    stretched: Floats = (axes * np.sqrt(variances.clip(0)))[:, -rank:].T
    return stretched


@kernel
def _measure(
    points: Rows,
    clusters: Ints,
    means: Floats,
    factors: Floats,
    directions: Floats,
    floor: float,
    out: Floats,
) -> None:
    z = np.empty(padded(points.shape[1]))
    for row in range(len(points)):
        own = clusters[row]
        for column in range(0, len(z), CHUNK):
            gap = load(points[row], column) - load(means[own], column)
            store(z, column, gap * load(factors[own], column))
        squared = dot(z, z)
        if floor <= squared < np.inf:
            for direction in range(directions.shape[1]):
                squared -= dot(z, directions[own, direction]) ** 2
        out[row] = max(squared, 0.0) if squared < 1e300 else 1e300
