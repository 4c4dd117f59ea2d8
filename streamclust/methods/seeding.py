"""Where k-means and its relatives start."""

import numpy as np

from streamclust.arrays import Floats, Ints, as_rows, read_only
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.jit import kernel
from streamclust.kernels.threads import run_split
from streamclust.methods import load_method
from streamclust.options import Options
from streamclust.space import Space, to_points
from streamclust.summary import Summary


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
    """k-means++ (Arthur and Vassilvitskii, 2007), or farthest-first (Gonzalez, 1985)."""
    points, squared = read_only(summary.means), np.full(summary.size, np.inf)
    chosen = [draw(summary.weights, rng)]

    def approach(start: int, stop: int) -> None:
        _approach(points[start:stop], points[chosen[-1]], scale, squared[start:stop])

    while len(chosen) < count:
        run_split(approach, summary.size, 8 * summary.width)
        chosen.append(int(squared.argmax()) if farthest else draw(summary.weights * squared, rng))
    return summary.means[chosen]


def draw(odds: Floats, rng: np.random.Generator) -> int:
    """An index, drawn in proportion to `odds`."""
    running = np.cumsum(odds)
    return min(int(running.searchsorted(rng.random() * running[-1], "right")), len(odds) - 1)


def draw_several(odds: Floats, count: int, rng: np.random.Generator) -> Ints:
    """`count` different indices, drawn in proportion to `odds` (Efraimidis and Spirakis, 2006)."""
    return np.sort(np.argpartition(odds / rng.exponential(size=len(odds)), -count)[-count:])


@kernel
def _approach(points: Floats, center: Floats, scale: Floats, squared: Floats) -> None:
    for point in range(len(points)):
        squared[point] = min(squared[point], squared_distance(points[point], center, scale))
