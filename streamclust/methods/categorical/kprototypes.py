"""k-prototypes (Huang, 1998) on the weighted entries, with a search by random swaps.

An entry's mean holds its share of each category, so a cluster's modes and its cost follow exactly
from its entries. Lloyd's iteration alone stalls early, since a mode moves only when another value
overtakes it. So it starts from k-means on the indicators, which has no such steps, and then tries
one centre at a time elsewhere. A Lloyd step costs m k d, for d indicators and numbers.
"""

import numpy as np

from streamclust.arrays import read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.distances import squared_distances_to
from streamclust.methods.centroids import kmeans
from streamclust.methods.centroids.breathing import TOLERANCE
from streamclust.methods.centroids.lloyd import Lloyd
from streamclust.methods.centroids.seeding import draw
from streamclust.methods.method import Method
from streamclust.options import Options
from streamclust.options.engine import MATCHING

_MOST_SWAPS = 400  # bounds the time, however long swaps go on gaining
_LEAST_PATIENCE, _MOST_PATIENCE = 6, 60  # failed swaps in a row; two more for each cluster
_PROJECTED_VALUES = 1 << 17  # at a time, which bounds the memory
_ANY_GAIN = 1e-12  # a smaller share of the cost is rounding


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    rng = np.random.default_rng(options.random_state)

    def attempt() -> Lloyd:
        seeded = Options(n_clusters=options.n_clusters, random_state=int(rng.integers(2**62)))
        means = kmeans.cluster(summary, Space(space.scale), seeded).centers
        return _swapped(Lloyd(summary.means, summary.weights, space, space.projected(means)), rng)

    best = min((attempt() for _ in range(options.n_init or 1)), key=lambda state: state.cost)
    return kmeans.describe_nearest(summary, space, best.centers)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    return kmeans.bytes_needed(n_entries, width, options) + 32 * n_entries * width


def _swapped(best: Lloyd, rng: np.random.Generator) -> Lloyd:
    """Put a centre on an entry that is served badly, and keep the move if the cost falls."""
    space, count = best.space, len(best.centers)
    # An entry of mixed values is some way even from its own prototype.
    parts = np.array_split(best.points, 1 + best.points.size // _PROJECTED_VALUES)
    own = np.concatenate([space.projected(part) for part in parts])
    least = squared_distances_to(read_only(best.points), own, np.arange(len(own)), space.scale)
    best.run(_ANY_GAIN * best.cost)
    failures, patience = 0, min(_LEAST_PATIENCE + 2 * count, _MOST_PATIENCE)
    for _ in range(_MOST_SWAPS):
        odds = best.weights * np.maximum(best.squared - least, 0)
        if count == 1 or failures == patience or not odds.any():
            break
        sizes = np.bincount(best.labels, minlength=count)
        leaving = rng.integers(count) if sizes.all() else sizes.argmin()
        trial = best.changed(np.arange(count) != leaving, own[[draw(odds, rng)]])
        if trial.run(TOLERANCE * best.cost).cost < best.cost * (1 - _ANY_GAIN):
            best, failures = trial.run(_ANY_GAIN * best.cost), 0
        else:
            failures += 1
    return best


METHOD = Method(
    name="kprototypes",
    metrics=(MATCHING,),
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=("n_init",),
    resume=kmeans.resume,
    columns="mixed",
)
