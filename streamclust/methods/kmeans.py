"""k-means on the weighted entries, with a local search (`breathing`).

Most breaths are taken on a coarser copy of the summary, which saves up to half of the time. On the
sphere, centres stay on its surface. A Lloyd step costs m k d.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Block, Floats, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.groups import group_by, pool
from streamclust.kernels.nearest import nearest_and_squared
from streamclust.methods import load_method
from streamclust.methods.breathing import breathe, breathe_gently
from streamclust.methods.lloyd import Lloyd
from streamclust.methods.means import describe_means
from streamclust.methods.seeding import draw_several, starting_centers
from streamclust.options import Options

_DEPTH = 5
_FEWEST_COARSE, _COARSE_PER_CLUSTER = 512, 10  # entries


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    rng = np.random.default_rng(options.random_state)
    draws_starts = isinstance(options.init, str)
    searching = draws_starts if options.local_search is None else options.local_search
    coarse_size = max(_FEWEST_COARSE, _COARSE_PER_CLUSTER * (options.n_clusters or 1))
    in_stages = searching and draws_starts and summary.size > 2 * coarse_size

    def attempt() -> Lloyd:
        first = _coarsened(summary, space, coarse_size, rng) if in_stages else summary
        starts = starting_centers(first, space, options, rng)
        state = Lloyd(first.means, first.weights, space, starts)
        if searching:
            state = breathe(state, first, _DEPTH, rng)
        if in_stages:
            state = Lloyd(summary.means, summary.weights, space, state.centers)
            state = breathe(state, summary, min(_DEPTH, 1 + len(state.centers) // 20), rng)
        return state.run(0.0)

    best = min((attempt() for _ in range(options.n_init or 1)), key=lambda state: state.cost)
    return describe_nearest(summary, space, best.centers)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    own = 8 * (16 * n_entries + 8 * (options.n_clusters or 0) * (width + 64))
    if options.init == "hierarchy":
        own += load_method("agglomerative").bytes_needed(n_entries, width, options)
    return int(own)


def resume(clustering: Clustering, summary: Summary, space: Space, options: Options) -> Clustering:
    state = Lloyd(summary.means, summary.weights, space, clustering.centers.copy())
    return describe_nearest(summary, space, state.run(0.0).centers)


def nudge(
    clustering: Clustering, summary: Summary, space: Space, options: Options, least_share: float
) -> Clustering:
    """Move one centre at a time, while each move gains `least_share` of the cost."""
    state = Lloyd(summary.means, summary.weights, space, clustering.centers.copy())
    state = breathe_gently(state, summary, least_share, np.random.default_rng(options.random_state))
    return describe_nearest(summary, space, state.run(0.0).centers)


def refine(
    clustering: Clustering, summary: Summary, space: Space, blocks: Iterable[Block]
) -> Clustering:
    """One Lloyd step over the real rows."""
    return moved_to_means(clustering, summary, space, pool_nearest(clustering, space, blocks))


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


def pool_nearest(clustering: Clustering, space: Space, blocks: Iterable[Block]) -> Pooled:
    centers = clustering.centers
    pooled = Pooled(np.zeros(len(centers)), np.zeros_like(centers), 0.0)
    for rows, weights, _ in blocks:
        labels = space.nearest(rows, centers)
        costs = space.distances_to(rows, centers, labels) ** clustering.cost_power
        added, means = pool(weights, rows, group_by(labels, len(centers)))
        pooled = pooled.joined(Pooled(added, means, float((weights * costs).sum())))
    return pooled


def moved_to_means(
    clustering: Clustering, summary: Summary, space: Space, pooled: Pooled
) -> Clustering:
    old, (weights, means, cost) = clustering.centers, pooled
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


def describe_nearest(summary: Summary, space: Space, centers: Floats) -> Clustering:
    """The clustering in which each entry joins its nearest centre."""
    labels = space.nearest(read_only(summary.means), centers)
    used = np.bincount(labels, minlength=len(centers)) > 0
    return describe_means(summary, space, (np.cumsum(used) - 1)[labels], centers[used])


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
