"""Each cluster's mean and covariance, from its entries, and a row's Mahalanobis distance.

A covariance is kept as a variance for each column plus a few directions along which the entries'
means vary together, and inverted by Woodbury's identity. So a row costs 16 d, however wide it is,
and up to 16 columns nothing of the entries is lost. Only the d numeric dimensions take part.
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


class Contributions(NamedTuple):
    """What each column adds to one row's distance. All are (d,)."""

    parts: Floats  # of the squared distance
    expected: Floats  # the value that the other columns suggest
    deviations: Floats  # its own gap from the mean, in standard deviations


class Shapes(NamedTuple):
    means: Floats  # (k, width) of whole points, with any indicators
    factors: Floats  # (k, d) they turn a gap from the mean into z, of unit variance by itself
    directions: Floats  # (k, r, d) the squared distance is |z|^2 - |directions z|^2

    def squared_distances(self, points: Rows, clusters: Ints, floor: float = 0.0) -> Floats:
        """Values under `floor` may be too high, though still under it. That saves most work."""
        squared = np.empty(len(points))

        def measure(start: int, stop: int) -> None:
            _measure(points[start:stop], clusters[start:stop], *self, floor, squared[start:stop])

        run_split(measure, len(points), 8 * self.directions[0].size + 100)
        return squared

    def contributions(self, point: Floats, cluster: int) -> Contributions:
        factors, directions = self.factors[cluster], self.directions[cluster]
        numbers = point[: len(factors)]
        z = (numbers - self.means[cluster, : len(factors)]) * factors
        gradient = z - directions.T @ (directions @ z)  # the inverse covariance, times z
        precisions = np.maximum(1 - (directions**2).sum(axis=0), 1e-15)  # and its diagonal
        expected = numbers - gradient / precisions / np.where(factors > 0, factors, np.inf)
        remainders = np.maximum(1 - (directions**2).sum(axis=1, keepdims=True), 1e-15)
        return Contributions(
            z * gradient, expected, z / np.sqrt(1 + (directions**2 / remainders).sum(axis=0))
        )


@limiting_blas()
def shapes_of(summary: Summary, labels: Ints, rows: Floats, scale: Floats, width: int) -> Shapes:
    """The shapes of the clusters `labels`, in which each entry stands for `rows` rows.

    The first `width` dimensions are numbers.
    """
    pooled = summary.merged(labels, scale)
    count, scale = pooled.size, scale[:width]
    means, deviations = summary.means[:, :width], summary.squared_deviations[:, :width]
    variances = (
        pooled.squared_deviations[:, :width].sum(axis=0) * scale * scale / pooled.weights.sum()
    )
    usual = float(variances.sum()) / max(1, int(np.count_nonzero(scale))) or 1.0
    rank = min(width, _MOST_DIRECTIONS, max(1, _MOST_VALUES // max(1, count * width)))
    shapes = Shapes(pooled.means, np.empty((count, width)), np.zeros((count, rank, width)))
    groups = group_by(labels, count)
    for cluster in range(count):
        own = groups.of(cluster)
        weight = pooled.weights[cluster]
        gaps = (means[own] - pooled.means[cluster, :width]) * scale
        gaps *= np.sqrt(summary.weights[own] / weight)[:, None]
        # The covariance is diag(diagonal) + loadings.T @ loadings.
        diagonal = deviations[own].sum(axis=0) * scale * scale / weight
        diagonal += _FLOOR * usual + variances * _PRIOR_ROWS / rows[own].sum()
        loadings = _main_directions(gaps / np.sqrt(diagonal), rank) * np.sqrt(diagonal)
        # What those directions leave out is taken to vary in each column by itself.
        diagonal += np.maximum((gaps**2).sum(axis=0) - (loadings**2).sum(axis=0), 0)
        loadings = _main_directions(loadings / np.sqrt(diagonal), rank)
        shapes.factors[cluster] = scale / np.sqrt(diagonal)
        lengths = np.sqrt(1 + (loadings**2).sum(axis=1, keepdims=True))
        shapes.directions[cluster, : len(loadings)] = loadings / lengths
    return shapes


def _main_directions(gaps: Floats, rank: int) -> Floats:
    """At most `rank` orthogonal rows, whose outer products add up to nearly those of `gaps`."""
    # The smaller of the two Gram matrices gives them several times faster than an SVD.
    if len(gaps) <= gaps.shape[1]:
        mixed: Floats = np.linalg.eigh(gaps @ gaps.T)[1][:, -rank:].T @ gaps
        return mixed
    variances, axes = np.linalg.eigh(gaps.T @ gaps)
    scaled: Floats = (axes * np.sqrt(variances.clip(0)))[:, -rank:].T
    return scaled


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
    z = np.empty(padded(factors.shape[1]))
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
