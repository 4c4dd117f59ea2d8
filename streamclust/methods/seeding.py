"""Where k-means and its relatives start."""

import numpy as np

from streamclust.arrays import Floats, Ints, as_rows, read_only
from streamclust.core.space import Space, to_points
from streamclust.core.summary import Summary
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.jit import kernel
from streamclust.kernels.nearest import nearest_and_squared
from streamclust.methods import load_method
from streamclust.options import Options

_DRAWN_ONE_BY_ONE = 256


def starting_centers(
    summary: Summary, space: Space, options: Options, rng: np.random.Generator
) -> Floats:
    """The centres that `options.init` asks for."""
    count = options.n_clusters
    assert count is not None
    if not isinstance(options.init, str):
        return np.array(to_points(space.metric, as_rows(options.init)), np.float64)[:count]
    if options.init == "hierarchy":
        cut = load_method("agglomerative").cluster(summary, space, options)
        return np.array(cut.centers)
    if options.init == "random":
        return space.projected(summary.means[draw_several(summary.weights, count, rng)])
    return space.projected(
        _spread_out(summary, space.scale, count, options.init == "farthest", rng)
    )


def _spread_out(
    summary: Summary, scale: Floats, count: int, farthest: bool, rng: np.random.Generator
) -> Floats:
    """k-means++ (Arthur and Vassilvitskii, 2007), or farthest-first (Gonzalez, 1985).

    Past a few hundred centres, k-means++ draws several at a time: they seldom fall together.
    """
    points, squared = read_only(summary.means), np.full(summary.size, np.inf)
    chosen, one_by_one = np.empty(count, np.int64), count if farthest else _DRAWN_ONE_BY_ONE
    chosen[0], n_known, n_chosen = draw(summary.weights, rng), 0, 1
    while n_chosen < count:
        seeds, n_known = summary.means[chosen[n_known:n_chosen]], n_chosen
        if n_chosen < one_by_one:
            chosen[n_chosen] = _draw_next(
                points, summary.weights, seeds[0], scale, squared, rng.random()
            )
            if farthest:
                chosen[n_chosen] = squared.argmax()
            n_chosen += 1
        else:
            _, to_seeds = nearest_and_squared(points, seeds, scale)
            np.minimum(squared, to_seeds, out=squared)
            n_chosen = min(n_chosen + n_chosen // 16, count)
            chosen[n_known:n_chosen] = draw_several(
                summary.weights * squared, n_chosen - n_known, rng
            )
    return summary.means.take(chosen, axis=0)


def draw(odds: Floats, rng: np.random.Generator) -> int:
    """An index, drawn in proportion to `odds`."""
    running = np.cumsum(odds)
    return min(int(running.searchsorted(rng.random() * running[-1], "right")), len(odds) - 1)


def draw_several(odds: Floats, count: int, rng: np.random.Generator) -> Ints:
    """`count` different indices, drawn in proportion to `odds` (Efraimidis and Spirakis, 2006)."""
    return np.sort(np.argpartition(odds / rng.exponential(size=len(odds)), -count)[-count:])


@kernel
def _draw_next(
    points: Floats, weights: Floats, seed: Floats, scale: Floats, squared: Floats, lot: float
) -> int:
    """Lower `squared` by one more seed, and draw a point by its cost. `lot` is uniform."""
    cost = 0.0
    for point in range(len(points)):
        squared[point] = min(squared[point], squared_distance(points[point], seed, scale))
        cost += weights[point] * squared[point]
    left = lot * cost
    for point in range(len(points)):
        left -= weights[point] * squared[point]
        if left < 0:
            return point
    return len(points) - 1
