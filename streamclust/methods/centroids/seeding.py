"""Where k-means and its relatives start."""

import numpy as np

from streamclust.arrays import Floats, Ints, as_rows, read_only
from streamclust.core.space import Space, to_points
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.jit import kernel
from streamclust.kernels.nearest import nearest_and_squared
from streamclust.messages.message import Message
from streamclust.methods.method import Method
from streamclust.options import Options
from streamclust.options.candidates import Candidates

SEEDING_OPTIONS = ("init", "linkage")
# Centres. Each costs a reading of all entries: drawing 1,000 so makes k-means up to a third slower.
_DRAWN_ONE_BY_ONE = 256


def starting_centers(
    summary: Summary, space: Space, options: Options, rng: np.random.Generator
) -> Floats:
    """The centres that `options.init` asks for."""
    count = options.most_clusters
    if not isinstance(options.init, str):
        return np.array(to_points(space.metric, as_rows(options.init)), np.float64)[:count]
    if options.init == "hierarchy":
        return np.array(_hierarchy().cluster(summary, space, options).centers)
    if options.init == "random":
        return space.projected(summary.means[draw_several(summary.weights, count, rng)])
    return space.projected(
        _spread_out(summary, space.scale, count, options.init == "farthest", rng)
    )


def seeding_bytes(n_entries: int, width: int, options: Options) -> int:
    is_cut = options.init == "hierarchy"
    return _hierarchy().bytes_needed(n_entries, width, options) if is_cut else 0


def check_seeding(options: Options) -> None:
    if options.init == "hierarchy":
        if check := _hierarchy().check:
            check(options)
    elif options.linkage != Options().linkage:
        template = "{--linkage} needs {--method:agglomerative}, or {--init:hierarchy}."
        raise OptionError(Message(template))
    if isinstance(options.init, str):
        return
    if isinstance(options.n_clusters, Candidates):
        raise OptionError(Message("The centres in {--init} settle k. Give their number as {-k}."))
    if len(options.init) != options.n_clusters:
        template = "{--init} gives {given} centres, but {-k} asks for {k}."
        raise OptionError(Message(template, given=len(options.init), k=options.n_clusters))


def _hierarchy() -> Method:
    """Imported late, since few runs start from a hierarchy."""
    from streamclust.methods.hierarchy.agglomerative import METHOD

    return METHOD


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
    points: Floats, weights: Floats, seed: Floats, scale: Floats, squared: Floats, uniform: float
) -> int:
    """Lower `squared` by one more seed, and draw a point by its cost. `uniform` is in [0, 1)."""
    cost = 0.0
    for point in range(len(points)):
        squared[point] = min(squared[point], squared_distance(points[point], seed, scale))
        cost += weights[point] * squared[point]
    left = uniform * cost
    for point in range(len(points)):
        left -= weights[point] * squared[point]
        if left < 0:
            return point
    return len(points) - 1
