"""How well a clustering of each k repeats itself on resampled data (Ben-Hur and others, 2002).

A k that fits the groups gives the same clusters each time. Any other must split a group or join
two, and chance decides which. The samples are small, so that this adds little to the search for k.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np

from streamclust.arrays import Ints, read_only
from streamclust.core.clustering import Clustering, overlaps
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.selection.silhouette import row_weight

_RESAMPLES = 4
_FEWEST_DRAWS, _DRAWS_PER_CLUSTER = 400, 10  # for each of the picked k
_MOST_DRAWS_IN_ALL, _FEWEST_JUDGED = 16_000, 3  # over the k that are judged, nearest the pick first

Clusterer = Callable[[Summary], Callable[[int], Clustering]]  # for a summary, and then for a k


def stabilities(
    summary: Summary,
    space: Space,
    counts: Sequence[int],
    picked: int,
    clusterer: Clusterer,
    seed: int,
) -> dict[int, float]:
    """By k, the mean adjusted Rand index between the clusterings of two resamples."""
    rng, total = np.random.default_rng(seed), summary.weights.sum()
    n_draws = int(min(max(_FEWEST_DRAWS, _DRAWS_PER_CLUSTER * picked), total / row_weight(summary)))
    judged, *draws = rng.choice(summary.size, (1 + _RESAMPLES, n_draws), p=summary.weights / total)
    resamples = [_resample(summary, drawn) for drawn in draws]
    points, smallest = read_only(summary.means[judged]), min(own.size for own in resamples)
    nearest = sorted(counts, key=lambda count: abs(math.log(count / picked)))
    nearest = nearest[: max(_FEWEST_JUDGED, _MOST_DRAWS_IN_ALL // max(1, n_draws))]
    if not (feasible := [count for count in nearest if 1 < count <= smallest / 2]):
        return {}
    runs, found = list(map(clusterer, resamples)), {}
    for count in feasible:
        labellings = [1 + run(count).label(points, space) for run in runs]
        found[count] = fmean(itertools.starmap(_agreement, itertools.combinations(labellings, 2)))
    return found


def _resample(summary: Summary, drawn: Ints) -> Summary:
    """Each entry that was drawn keeps its spread, and weighs as often as it was drawn."""
    entries, times = np.unique(drawn, return_counts=True)
    sample = summary.take(entries)
    deviations = sample.squared_deviations * (times / sample.weights)[:, None]
    return sample._replace(weights=times.astype(np.float64), squared_deviations=deviations)


def _agreement(first: Ints, second: Ints) -> float:
    """The adjusted Rand index."""
    common = overlaps(first, second, np.ones(len(first)))[2]
    sizes = common, np.bincount(first), np.bincount(second), np.array([len(first)])
    both, ours, theirs, every = (float((own * (own - 1)).sum()) for own in sizes)
    expected, most = ours * theirs / every, (ours + theirs) / 2
    return (both - expected) / (most - expected) if most > expected else 1.0
