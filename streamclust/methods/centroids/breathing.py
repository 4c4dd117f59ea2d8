"""The breathing local search for k-means (Fritzke, 2020).

A breath adds centres where the error is greatest, runs Lloyd's iteration, removes as many where
they are least useful, and runs it again. That moves centres between distant groups, which restarts
seldom manage.
"""

import numpy as np

from streamclust.arrays import Flags, Floats, Ints, read_only
from streamclust.core.summary import Summary
from streamclust.kernels.jit import kernel
from streamclust.kernels.nearest import nearest_and_squared, nearest_other
from streamclust.methods.centroids.lloyd import Lloyd

# The share of the whole cost that a step or a move of a local search must gain. Going on to the
# end takes up to twice as long, and finds no better centres.
TOLERANCE = 3e-4
# Stopping at well-separated clusters halves their time. With a smaller margin than this, a breath
# can still gain by shifting the borders.
_SETTLED = 4.0


def breathe(state: Lloyd, summary: Summary, depth: int, rng: np.random.Generator) -> Lloyd:
    """`depth` centres come and go in a breath, more for a large k, and fewer after a failure."""
    n_clusters, inner_error = len(state.centers), summary.squared_errors(state.space.scale).sum()
    best = state.run(TOLERANCE * (state.cost + inner_error))
    depth = min(max(depth, depth * n_clusters // 80), n_clusters, len(state.points) - n_clusters)
    is_settled = _is_settled(best)
    while depth > 0 and not is_settled:
        least_gain = TOLERANCE * (best.cost + inner_error)
        state = _breath(state, depth, least_gain, rng)
        if not state.cost < best.cost - least_gain:
            depth -= 1 + depth // 3
        if state.cost < best.cost:
            best, is_settled = state, _is_settled(state)
    return best


def breathe_singly(
    state: Lloyd, summary: Summary, least_share: float, rng: np.random.Generator
) -> Lloyd:
    """Move one centre at a time, while each move gains `least_share` of the cost."""
    inner_error = summary.squared_errors(state.space.scale).sum()
    while 1 < len(state.centers) < summary.size:
        cost = state.cost + inner_error
        moved = _breath(state, 1, TOLERANCE * cost, rng)
        if moved.cost >= state.cost - least_share * cost:
            break
        state = moved
    return state


def _is_settled(state: Lloyd) -> bool:
    """Whether to merge any two clusters would cost far more than to split any one could gain."""
    centers, count, scale = state.centers, len(state.centers), state.space.scale
    if count == 1:
        return True
    _, apart = nearest_other(centers, scale)
    least_merge = (np.bincount(state.labels, state.weights, count) * apart).min() / 2
    return bool(least_merge >= _SETTLED * state.costs.max())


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
    _, to_second = nearest_and_squared(points, centers, scale, barred=state.labels)
    losses = state.weights * (to_second - state.squared)
    neighbours, _ = nearest_other(centers, scale)
    kept, spared = np.ones(len(centers), np.bool_), set[int]()
    n_left = len(centers)
    uses = np.bincount(state.labels, losses, len(centers))
    for center in uses.argsort(kind="stable").tolist():
        if n_left > count and center not in spared:
            kept[center], n_left = False, n_left - 1
            # Two close centres each look useless, but only one of them is.
            spared.add(int(neighbours[center]))
    return kept


@kernel
def _draw_in_each(
    labels: Ints, weights: Floats, squared: Floats, targets: Floats, drawn: Ints
) -> None:
    """In each cluster, the point at which the running cost passes the cluster's target."""
    for point in range(len(labels)):
        own = np.uintp(labels[point])
        if targets[own] >= 0:
            drawn[own] = point
        targets[own] -= weights[point] * squared[point]
