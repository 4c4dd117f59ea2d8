"""HDBSCAN (Campello, Moulavi and Sander, 2013) on data bubbles. See docs/density.md.

It is DBSCAN at every radius at once: a spanning tree over mutual reachability, from which the most
stable clusters are taken. Cost: that of `spanning_tree`.
"""

from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.density.bubbles import bytes_for_bubbles
from streamclust.methods.density.levels import LEAST_ROWS, all_levels, default_size
from streamclust.methods.density.settings import DENSITY_METRICS, check_sizes
from streamclust.methods.density.stability import most_stable
from streamclust.methods.method import Method
from streamclust.options import Options


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    min_samples = options.min_samples or options.min_cluster_size or LEAST_ROWS
    levels = all_levels(summary, space, options, min_samples, is_mutual=True)
    size = options.min_cluster_size or default_size(summary)
    return levels.describe(most_stable(levels, summary.weights, size), summary, space)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    return bytes_for_bubbles(n_entries, width)


METHOD = Method(
    name="hdbscan",
    metrics=DENSITY_METRICS,
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=("min_samples", "min_cluster_size"),
    check=check_sizes,
    finds_k=True,
)
