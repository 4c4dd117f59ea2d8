"""How good a partition of the entries is, by the usual internal indices.

Sums of squares follow exactly from the clustering features. The silhouette and Davies-Bouldin need
plain distances between rows, which the features only let us estimate. Noise takes no part.
Cost: the silhouette's, and m d + k^2 d for each partition.
"""

import math
from collections.abc import Sequence

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.groups import group_by, pool
from streamclust.methods.pairwise import STRIP_VALUES, pairwise_distances
from streamclust.selection.choice import Scores
from streamclust.selection.silhouette import mean_distance_factor, row_weight, silhouettes


def score(summary: Summary, space: Space, partitions: Sequence[Ints]) -> list[Scores]:
    """The scores of each partition: a label for each entry, from 0 and with none unused."""
    widths, is_exact = silhouettes(summary, space, partitions)
    estimated: tuple[str, ...] = () if is_exact else ("silhouette",)
    estimated += () if summary.is_exact else ("davies_bouldin",)
    scale, weights, points = space.scale, summary.weights, read_only(summary.means)
    squared_radii = summary.squared_errors(scale) / weights
    spreads, unit = mean_distance_factor(summary, scale) * squared_radii, row_weight(summary)

    def scores(labels: Ints, silhouette: float) -> Scores:
        count = int(labels.max()) + 1
        sizes, means = pool(weights, points, group_by(labels, count))
        squared = squared_distances_to(points, means, labels, scale)
        within = float((weights * (squared + squared_radii)).sum())
        shares = sizes / sizes.sum()
        offsets = (means - means[0]) * scale  # so that a far origin costs no precision
        offsets -= (shares[:, None] * offsets).sum(axis=0)
        between = float((sizes[:, None] * offsets**2).sum())

        distances = np.sqrt(squared + spreads)
        scatters = np.bincount(labels, weights * distances, count) / sizes
        davies_bouldin, bcv = _compare_centers(means, scatters, scale)
        freedom = float(weights.sum() / unit) - count
        variance = _ratio(within / unit, freedom * np.count_nonzero(scale))
        return Scores(
            k=count,
            sse=within,
            silhouette=silhouette if math.isfinite(silhouette) else None,
            calinski_harabasz=_ratio(between, within, _ratio(freedom, count - 1)),
            davies_bouldin=davies_bouldin,
            rmsstd=variance and math.sqrt(variance),
            r_squared=_ratio(between, between + within),
            bcv=bcv,
            bcv_wcv=_ratio(bcv, within),
            smallest_share=float(shares.min()),
            estimated=estimated,
        )

    return list(map(scores, partitions, widths.tolist()))


def _compare_centers(
    means: Floats, scatters: Floats, scale: Floats
) -> tuple[float | None, float | None]:
    """The Davies-Bouldin index, and the mean distance between two centres."""
    if (count := len(means)) < 2:
        return None, None
    step = max(1, STRIP_VALUES // count)
    likeness = apart = 0.0
    for start in range(0, count, step):
        distances = pairwise_distances(means[start : start + step], means, Space(scale))
        apart += float(distances.sum())
        distances[distances == 0] = np.inf
        ratios = (scatters[start : start + step, None] + scatters) / distances
        likeness += float(ratios.max(axis=1).sum())
    return likeness / count, apart / (count * (count - 1))


def _ratio(above: float | None, below: float, factor: float | None = 1.0) -> float | None:
    """None where it is undefined."""
    if above is None or factor is None or below <= 0:
        return None
    ratio = above / float(below) * factor
    return ratio if math.isfinite(ratio) else None
