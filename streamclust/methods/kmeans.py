"""k-means on the weighted entries, with the breathing local search of Fritzke (2020).

A breath adds centres where the error is greatest, runs Lloyd's iteration, removes as many where
they are least useful, and runs it again. That moves centres between distant groups, which restarts
seldom manage. Most breaths are taken on a coarser copy of the summary, which saves up to half of
the time. On the sphere, centres stay on its surface. A Lloyd step costs m k d.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Block, Flags, Floats, Ints, read_only
from streamclust.clustering import Clustering
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.groups import group_by, pool
from streamclust.kernels.jit import kernel
from streamclust.kernels.nearest import nearest_centers, nearest_other
from streamclust.methods import load_method
from streamclust.methods.lloyd import Lloyd
from streamclust.methods.means import describe_means
from streamclust.methods.seeding import draw_several, starting_centers
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary

_TOLERANCE = 3e-4  # the share of the whole cost that a step or a breath must gain
_DEPTH = 5
_FEWEST_COARSE, _COARSE_PER_CLUSTER = 512, 10  # entries


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    rng = np.random.default_rng(options.random_state)
    searching = (
        isinstance(options.init, str) if options.local_search is None else options.local_search
    )

    coarse_size = max(_FEWEST_COARSE, _COARSE_PER_CLUSTER * (options.n_clusters or 1))
    in_stages = searching and isinstance(options.init, str) and summary.size > 2 * coarse_size

    def attempt() -> Lloyd:
        first = _coarsened(summary, space, coarse_size, rng) if in_stages else summary
        state = Lloyd(
            first.means, first.weights, space, starting_centers(first, space, options, rng)
        )
        if searching:
            state = _breathe(state, first, _DEPTH, rng)
        if in_stages:
            state = Lloyd(summary.means, summary.weights, space, state.centers)
            state = _breathe(state, summary, min(_DEPTH, 1 + len(state.centers) // 20), rng)
        return state.run(0.0)

    best = min((attempt() for _ in range(options.n_init or 1)), key=lambda state: state.cost)
    return describe_centers(summary, space, best.centers)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    own = 8 * (16 * n_entries + 8 * (options.n_clusters or 0) * (width + 64))
    if options.init == "hierarchy":
        own += load_method("agglomerative").bytes_needed(n_entries, width, options)
    return int(own)


def resume(clustering: Clustering, summary: Summary, space: Space, options: Options) -> Clustering:
    state = Lloyd(summary.means, summary.weights, space, clustering.centers.copy())
    return describe_centers(summary, space, state.run(0.0).centers)


def nudge(
    clustering: Clustering, summary: Summary, space: Space, options: Options, least_share: float
) -> Clustering:
    """Move one centre at a time, while each move gains `least_share` of the cost."""
    rng, inner_error = (
        np.random.default_rng(options.random_state),
        summary.squared_errors(space.scale).sum(),
    )
    state = Lloyd(summary.means, summary.weights, space, clustering.centers.copy())
    while 1 < len(state.centers) < summary.size:
        cost = state.cost + inner_error
        if (
            moved := _breath(state, 1, _TOLERANCE * cost, rng)
        ).cost >= state.cost - least_share * cost:
            break
        state = moved
    return describe_centers(summary, space, state.run(0.0).centers)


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
        cost = max(
            0.0, cost - float((weights[:, None] * ((centers - old) * space.scale) ** 2).sum())
        )
    return replace(
        clustering,
        entry_labels=space.nearest(read_only(summary.means), centers),
        centers=centers,
        weights=weights,
        cost=cost,
        cost_is_estimate=not np.array_equal(centers, old),
    )


def describe_centers(summary: Summary, space: Space, centers: Floats) -> Clustering:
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
        nearest = nearest_centers(points, seeds, space.scale).clip(0)
        squared = squared_distances_to(points, seeds, nearest, space.scale)
        labels, least = (
            np.where(squared < least, n_seeds + nearest, labels),
            np.minimum(squared, least),
        )
        odds, n_seeds = summary.weights * least, n_seeds + count
    return summary.merged((np.cumsum(np.bincount(labels) > 0) - 1)[labels], space.scale)


def _breathe(state: Lloyd, summary: Summary, depth: int, rng: np.random.Generator) -> Lloyd:
    """`depth` centres come and go in a breath, more for a large k, and fewer after a failure."""
    n_clusters, inner_error = len(state.centers), summary.squared_errors(state.space.scale).sum()
    best = state.run(_TOLERANCE * (state.cost + inner_error))
    depth = min(max(depth, depth * n_clusters // 80), n_clusters, len(state.points) - n_clusters)
    is_settled = _is_settled(best)
    while depth > 0 and not is_settled:
        least_gain = _TOLERANCE * (best.cost + inner_error)
        state = _breath(state, depth, least_gain, rng)
        if not state.cost < best.cost - least_gain:
            depth -= 1 + depth // 3
        if state.cost < best.cost:
            best, is_settled = state, _is_settled(state)
    return best


def _is_settled(state: Lloyd) -> bool:
    """Whether to merge any two clusters would cost more than to split any one could gain."""
    centers, count, scale = state.centers, len(state.centers), state.space.scale
    if count == 1:
        return True
    neighbours = nearest_other(centers, scale)
    apart = squared_distances_to(read_only(centers), centers, neighbours, scale)
    least_merge = (np.bincount(state.labels, state.weights, count) * apart).min() / 2
    return bool(least_merge >= state.costs.max())


def _breath(state: Lloyd, depth: int, least_gain: float, rng: np.random.Generator) -> Lloyd:
    n_clusters, added = len(state.centers), _beside_costliest(state, depth, rng)
    state = state.changed(np.ones(n_clusters, np.bool_), added).run(least_gain)
    return state.changed(_most_useful(state, n_clusters), added[:0]).run(least_gain)


def _beside_costliest(state: Lloyd, count: int, rng: np.random.Generator) -> Floats:
    """New centres, each a small step from a costly cluster's centre towards one of its points."""
    costs = state.costs
    drawn = np.full(len(costs), -1)
    _draw_in_each(state.labels, state.weights, state.squared, costs * rng.random(len(costs)), drawn)
    towards = drawn[(-costs).argsort(kind="stable")[:count]]
    towards = towards[towards >= 0]
    centers = state.centers[state.labels[towards]]
    return state.space.projected(centers + 0.01 * (state.points[towards] - centers))


def _most_useful(state: Lloyd, count: int) -> Flags:
    """Which `count` centres to keep. A centre's use is the cost of sending its points elsewhere."""
    points, centers, scale = read_only(state.points), state.centers, state.space.scale
    second = np.maximum(nearest_centers(points, centers, scale, barred=state.labels), 0)
    losses = state.weights * (squared_distances_to(points, centers, second, scale) - state.squared)
    neighbours = nearest_other(centers, scale)
    kept, spared = np.ones(len(centers), np.bool_), set[int]()
    n_left = len(centers)
    for center in np.argsort(
        np.bincount(state.labels, losses, len(centers)), kind="stable"
    ).tolist():
        if n_left > count and center not in spared:
            kept[center], n_left = False, n_left - 1
            # Two close centres each look useless, but only one of them is.
            if len(spared) < count:
                spared.add(int(neighbours[center]))
    return kept


@kernel
def _draw_in_each(
    labels: Ints, weights: Floats, squared: Floats, lots: Floats, drawn: Ints
) -> None:
    """In each cluster, the point at which the running cost passes the cluster's lot."""
    for point in range(len(labels)):
        own = np.uintp(labels[point])
        if lots[own] >= 0:
            drawn[own] = point
        lots[own] -= weights[point] * squared[point]
