"""HDBSCAN (Campello, Moulavi and Sander, 2013) on data bubbles. See docs/density.md.

It is DBSCAN at every radius at once: a spanning tree over mutual reachability, from which the most
stable clusters are taken. Cost: m^2 d / 2, with no matrix.
"""

import numpy as np

from streamclust.clustering import Clustering
from streamclust.methods.density.bubbles import Bubbles, bytes_for_bubbles
from streamclust.methods.density.levels import Levels, default_size, resolved_cores
from streamclust.methods.density.stability import most_stable
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    size = options.min_cluster_size or default_size(summary, options, "--min-cluster-size")
    bubbles = Bubbles.of(summary, space)
    cores = resolved_cores(bubbles, options.min_samples or size, options)
    levels = Levels.of(bubbles, cores, space, summary.row_numbers, is_mutual=True)
    return levels.describe(most_stable(levels, bubbles.weights, size), bubbles, summary, space)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    return bytes_for_bubbles(n_entries, width)
