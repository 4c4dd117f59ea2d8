"""HDBSCAN (Campello, Moulavi and Sander, 2013) on data bubbles. See docs/density.md.

It is DBSCAN at every radius at once: a spanning tree over mutual reachability, from which the most
stable clusters are taken. Cost: that of `spanning_tree`.
"""

from dataclasses import replace

from streamclust.arrays import Ints
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.messages.message import Message
from streamclust.methods.density.bubbles import bytes_for_bubbles
from streamclust.methods.density.contrast import Chance, of_given_size, with_small_groups
from streamclust.methods.density.levels import Density, Levels, density_error
from streamclust.methods.density.outcome import noise_warnings
from streamclust.methods.density.settings import (
    DENSITY_METRICS,
    LEAST_ROWS,
    check_sizes,
    default_size,
    given_size,
    size_beyond_chance,
)
from streamclust.methods.density.stability import LevelTree, most_stable
from streamclust.methods.method import Method
from streamclust.options import Options


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    size = given_size(summary, options)
    density = Density.of(summary, space, options.min_samples or size, size is None)
    levels = Levels.of(summary, space, density, is_mutual=True)
    # As in scikit-learn, the default size does not follow `min_samples`.
    min_samples = LEAST_ROWS if size is None else options.min_samples or size
    labels = stable_labels(levels, summary, size, min_samples)
    warnings = noise_warnings(labels, summary, advice_on_sizes)
    return replace(levels.describe(labels, summary, space), warnings=warnings)


def stable_labels(levels: Levels, summary: Summary, size: float | None, min_samples: float) -> Ints:
    """Each entry's cluster, or -1. A default size is at least `min_samples`."""
    tree = LevelTree.of(levels)
    n_dimensions = levels.bubbles.n_dimensions
    if levels.is_exact:
        size = size or default_size(summary, min_samples, is_exact=True)
        labels = most_stable(tree, tree.holding(size))
    elif size is None:
        size = default_size(summary, min_samples, is_exact=False)
        labels = with_small_groups(tree, n_dimensions, size)
    else:
        chance = Chance(size_beyond_chance(summary), density_error(summary, min_samples))
        labels = of_given_size(tree, n_dimensions, size, chance)
    if labels.max() < 0:
        raise OptionError(
            Message(
                "Found no cluster: the rows never part into two dense groups of {size:,g} or more. "
                "Lower {--min-cluster-size} or {--min-samples}, unless they are all one group.",
                size=size,
            )
        )
    return labels[: summary.size]


def advice_on_sizes() -> Message:
    return Message(
        "If the clusters are many and small, raise {--min-cluster-size}; otherwise lower "
        "{--min-samples}. If the groups overlap, use {--method:gmm} or {--method:kmeans}."
    )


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
