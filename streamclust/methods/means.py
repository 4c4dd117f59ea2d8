"""Describe clusters whose centres are means."""

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.groups import group_by, pool


def describe_means(
    summary: Summary, space: Space, labels: Ints, centers: Floats | None = None
) -> Clustering:
    """The clustering with these labels, none unused, around `centers` or else their means."""
    groups = group_by(labels, int(labels.max()) + 1)
    weights, means = pool(summary.weights, summary.means, groups)
    points = read_only(summary.means)
    centers = space.projected(means) if centers is None else centers
    if space.p == 2:
        squared = squared_distances_to(points, centers, labels, space.scale)
        distances = space.from_squared(
            squared + summary.squared_errors(space.scale) / summary.weights
        )
    else:
        distances = space.distances_to(points, centers, labels)
    power = 2 if space.metric in ("euclidean", "haversine") else 1  # cosine is itself a square
    return Clustering(
        entry_labels=labels,
        centers=centers,
        weights=weights,
        cost=float((summary.weights * distances**power).sum()),
        cost_power=power,
        cost_is_estimate=not summary.is_exact,
    )
