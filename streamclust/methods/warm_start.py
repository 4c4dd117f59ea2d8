"""Keep the clusters that users know, unless others are better by more than the change is worth."""

import numpy as np

from streamclust.core.clustering import Clustering, overlaps
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.method import Method
from streamclust.options import Options

_PRICE_OF_ANY_CHANGE = 0.03  # the share of the cost that a change must save
_PRICE_OF_MOVING = 0.5  # and this much more, times the share of the rows that it moves


def warm_started(
    fresh: Clustering,
    start: Clustering,
    method: Method,
    summary: Summary,
    space: Space,
    options: Options,
) -> Clustering:
    """`fresh`, or a result near the earlier `start`."""
    if start.n_clusters != fresh.n_clusters or method.resume is None:
        return fresh
    resumed = method.resume(start, summary, space, options)
    if resumed.n_clusters != fresh.n_clusters:
        return fresh
    if fresh.cost >= resumed.cost - _PRICE_OF_ANY_CHANGE * abs(resumed.cost):
        return resumed

    def priced(other: Clustering) -> float:
        if other is resumed:
            return resumed.cost
        price = _PRICE_OF_ANY_CHANGE + _PRICE_OF_MOVING * _share_moved(resumed, other, summary)
        return other.cost + price * abs(resumed.cost)

    results = [resumed, fresh]
    if method.improve is not None:  # a fresh result may mix needed and needless changes
        results.append(method.improve(resumed, summary, space, options, _PRICE_OF_ANY_CHANGE))
    return min((result for result in results if result.n_clusters == fresh.n_clusters), key=priced)


def _share_moved(old: Clustering, new: Clustering, summary: Summary) -> float:
    """The share of the weight that parts from most of its old cluster, or joins a heavier one."""
    old_labels, new_labels, common = overlaps(old.entry_labels, new.entry_labels, summary.weights)
    largest_parts, kept = np.zeros(old.n_clusters), np.zeros(new.n_clusters)
    np.maximum.at(largest_parts, old_labels, common)
    np.maximum.at(kept, new_labels, np.where(common == largest_parts[old_labels], common, 0))
    return float(1 - kept.sum() / summary.weights.sum())
