"""k-means on the weighted entries, with a local search (`breathing`).

Most breaths are taken on a smaller copy of the summary. A copy with fewer entries saves up to half
of the time. In many columns, the copy also keeps only the leading principal components. The rest is
mostly noise, beside which the gain of parting two groups is too small for the search to notice. On
the sphere, centres stay on its surface. A Lloyd step costs m k d.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Block, Floats, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.passes import Aggregation, ShardContext
from streamclust.core.principal import principal_components
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.groups import group_by, pool
from streamclust.kernels.nearest import nearest_and_squared
from streamclust.methods.centroids.breathing import breathe, breathe_singly
from streamclust.methods.centroids.lloyd import Lloyd
from streamclust.methods.centroids.seeding import (
    SEEDING_OPTIONS,
    check_seeding,
    draw_several,
    seeding_bytes,
    starting_centers,
)
from streamclust.methods.means import describe_means
from streamclust.methods.method import METRICS_WITH_MEANS, Method, Scan, until_converged
from streamclust.options import Options

_DEPTH = 5  # the centres that a breath adds and removes, as in Fritzke's paper
_FEWEST_COARSE, _COARSE_PER_CLUSTER = 512, 10  # the entries of the coarser copy
_SPARE_COMPONENTS = 8  # beyond k, since noise can outweigh the direction of a small group
_MOST_COMPONENTS = 64  # more take longer, and find no better centres even for a k of 500


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    rng = np.random.default_rng(options.random_state)
    attempts = (_attempt(summary, space, options, rng) for _ in range(options.n_init or 1))
    return describe_nearest(summary, space, min(attempts, key=lambda state: state.cost).centers)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    own = 8 * (16 * n_entries + 8 * options.most_clusters * (width + 64))
    if count := component_count(n_entries, width, options):
        own += 4 * n_entries * width + 48 * count * (n_entries + width)
    return own + seeding_bytes(n_entries, width, options)


def resume(clustering: Clustering, summary: Summary, space: Space, options: Options) -> Clustering:
    state = Lloyd(summary.means, summary.weights, space, clustering.centers.copy())
    return describe_nearest(summary, space, state.run(0.0).centers)


def improve(
    clustering: Clustering, summary: Summary, space: Space, options: Options, least_share: float
) -> Clustering:
    """Move one centre at a time, while each move gains `least_share` of the cost."""
    state = Lloyd(summary.means, summary.weights, space, clustering.centers.copy())
    state = breathe_singly(state, summary, least_share, np.random.default_rng(options.random_state))
    return describe_nearest(summary, space, state.run(0.0).centers)


def lloyd_step(clustering: Clustering, summary: Summary, space: Space, scan: Scan) -> Clustering:
    """Move each centre to the mean of its real rows."""
    old = clustering.centers
    weights, means, cost = scan(PoolNearest(old, clustering.cost_power, space))
    centers = np.where(weights[:, None] > 0, space.projected(means), old)
    if not space.is_spherical:  # moving a centre to its rows' mean gains exactly this
        gain = (weights[:, None] * ((centers - old) * space.scale) ** 2).sum()
        cost = max(0.0, cost - float(gain))
    return replace(
        clustering,
        entry_labels=space.nearest(read_only(summary.means), centers),
        centers=centers,
        weights=weights,
        cost=cost,
        cost_is_estimate=not np.array_equal(centers, old),
    )


class Pooled(NamedTuple):
    """The rows nearest each of some centres."""

    weights: Floats  # (k,)
    means: Floats  # (k, d)
    cost: float

    def joined(self, later: "Pooled") -> "Pooled":
        weights = self.weights + later.weights
        shares = (later.weights / np.maximum(weights, 1e-300))[:, None]
        means = self.means + (later.means - self.means) * shares
        return Pooled(weights, means, self.cost + later.cost)


@dataclass(frozen=True)
class PoolNearest(Aggregation[Block, Pooled]):
    centers: Floats
    cost_power: int
    space: Space

    def start(self, shard: ShardContext) -> Pooled:
        return Pooled(np.zeros(len(self.centers)), np.zeros_like(self.centers), 0.0)

    def update(self, state: Pooled, batch: Block) -> Pooled:
        rows, weights, _ = batch
        labels = self.space.nearest(rows, self.centers)
        costs = self.space.distances_to(rows, self.centers, labels) ** self.cost_power
        added, means = pool(weights, rows, group_by(labels, len(self.centers)))
        return state.joined(Pooled(added, means, float((weights * costs).sum())))

    def merge(self, first: Pooled, later: Pooled, n_rows: int) -> Pooled:
        return first.joined(later)


def describe_nearest(summary: Summary, space: Space, centers: Floats) -> Clustering:
    """The clustering in which each entry joins its nearest centre."""
    labels = space.nearest(read_only(summary.means), centers)
    used = np.bincount(labels, minlength=len(centers)) > 0
    return describe_means(summary, space, (np.cumsum(used) - 1)[labels], centers[used])


def _attempt(summary: Summary, space: Space, options: Options, rng: np.random.Generator) -> Lloyd:
    """Search on a smaller copy where that helps, and then briefly on the summary itself."""
    n_clusters = options.most_clusters
    coarse_size = max(_FEWEST_COARSE, _COARSE_PER_CLUSTER * n_clusters)
    if count := component_count(summary.size, summary.width, options):
        components = principal_components(summary.weights, summary.means, space.scale, count, rng)
        narrow = Summary.of_rows(components, summary.weights)
        labels = _attempt(narrow, Space(np.ones(count)), options, rng).labels
        starts = space.projected(
            pool(summary.weights, summary.means, group_by(labels, n_clusters))[1]
        )
    elif _searches_freely(options) and summary.size > 2 * coarse_size:
        starts = _searched(
            _coarsened(summary, space, coarse_size, rng), space, options, rng
        ).centers
    else:
        return _searched(summary, space, options, rng).run(0.0)
    state = Lloyd(summary.means, summary.weights, space, starts)
    return breathe(state, summary, min(_DEPTH, 1 + n_clusters // 20), rng).run(0.0)


def _searched(summary: Summary, space: Space, options: Options, rng: np.random.Generator) -> Lloyd:
    starts = starting_centers(summary, space, options, rng)
    state = Lloyd(summary.means, summary.weights, space, starts)
    if options.local_search or _searches_freely(options):
        return breathe(state, summary, _DEPTH, rng)
    return state


def _searches_freely(options: Options) -> bool:
    """Whether there is a local search that need not begin at given centres."""
    return isinstance(options.init, str) and options.local_search is not False


def component_count(n_entries: int, width: int, options: Options) -> int:
    """How many principal components the search begins in; 0 where they would save too little."""
    count = min(options.most_clusters + _SPARE_COMPONENTS, _MOST_COMPONENTS)
    return count if _searches_freely(options) and 4 * count <= min(n_entries, width) else 0


def _coarsened(summary: Summary, space: Space, size: int, rng: np.random.Generator) -> Summary:
    """About `size` entries, pooled around seeds that are drawn in rounds as in k-means||."""
    points, odds, n_seeds = read_only(summary.means), summary.weights, 0
    labels, least = np.zeros(summary.size, np.int64), np.full(summary.size, np.inf)
    for count in (size // 4, size // 4, size // 2):
        seeds = summary.means[draw_several(odds, count, rng)]
        nearest, squared = nearest_and_squared(points, seeds, space.scale)
        labels = np.where(squared < least, n_seeds + nearest, labels)
        least = np.minimum(squared, least)
        odds, n_seeds = summary.weights * least, n_seeds + count
    return summary.merged((np.cumsum(np.bincount(labels) > 0) - 1)[labels], space.scale)


METHOD = Method(
    name="kmeans",
    metrics=METRICS_WITH_MEANS,
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=(*SEEDING_OPTIONS, "n_init", "local_search"),
    check=check_seeding,
    refine=until_converged(lloyd_step),
    resume=resume,
    improve=improve,
    k_search="pruned",
    has_mean_centers=True,
)
