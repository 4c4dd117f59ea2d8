"""Farthest-first clustering (Gonzalez, 1985), as an example of a method in one file.

Each new seed is the entry farthest from the earlier seeds. The entries join their nearest seed, and
each cluster is centred on its mean. Cost: m k d.
"""

import numpy as np

from streamclust.arrays import read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.means import describe_means
from streamclust.methods.method import METRICS_WITH_MEANS, Method
from streamclust.options import Options


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    points = read_only(summary.means)
    seeds, gaps = [int(summary.weights.argmax())], np.full(summary.size, np.inf)
    while len(seeds) < options.most_clusters:
        newest = np.full(summary.size, seeds[-1])
        gaps = np.minimum(gaps, space.distances_to(points, summary.means, newest))
        seeds.append(int(gaps.argmax()))
    return describe_means(summary, space, space.nearest(points, summary.means[seeds]))


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    return 8 * (16 * n_entries + 8 * options.most_clusters * (width + 64))


METHOD = Method(
    name="farthest",
    metrics=METRICS_WITH_MEANS,
    cluster=cluster,
    bytes_needed=bytes_needed,
)
