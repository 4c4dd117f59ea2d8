"""Keep the clusters that users know, unless others are better by more than the change is worth."""

from types import ModuleType

import numpy as np

from streamclust.clustering import Clustering
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary

# A change must lower the cost by this share, and by the second times the share of rows it moves.
_PRICE_OF_ANY_CHANGE, _PRICE_OF_MOVING = 0.03, 0.5


def steadied(
    fresh: Clustering,
    start: Clustering,
    method: ModuleType,
    summary: Summary,
    space: Space,
    options: Options,
) -> Clustering:
    """`fresh`, or a result near the earlier `start`."""
    if start.n_clusters != fresh.n_clusters or not hasattr(method, "resume"):
        return fresh
    steady: Clustering = method.resume(start, summary, space, options)
    if steady.n_clusters != fresh.n_clusters:
        return fresh
    if fresh.cost >= steady.cost - _PRICE_OF_ANY_CHANGE * abs(steady.cost):
        return steady

    def priced(other: Clustering) -> float:
        price = _PRICE_OF_ANY_CHANGE + _PRICE_OF_MOVING * _share_moved(steady, other, summary)
        return other.cost + (other is not steady) * price * abs(steady.cost)

    offers = [steady, fresh]
    if hasattr(method, "nudge"):  # a fresh result can bring a needed change among needless ones
        offers.append(method.nudge(steady, summary, space, options, _PRICE_OF_ANY_CHANGE))
    return min((offer for offer in offers if offer.n_clusters == fresh.n_clusters), key=priced)


def _share_moved(old: Clustering, new: Clustering, summary: Summary) -> float:
    """The share of the weight that parts from most of its old cluster, or joins a heavier one."""
    pairs, pair_of = np.unique(
        old.entry_labels * new.n_clusters + new.entry_labels, return_inverse=True
    )
    common = np.bincount(pair_of, summary.weights)
    old_labels, new_labels = np.divmod(pairs, new.n_clusters)
    largest_parts, kept = np.zeros(old.n_clusters), np.zeros(new.n_clusters)
    np.maximum.at(largest_parts, old_labels, common)
    np.maximum.at(kept, new_labels, np.where(common == largest_parts[old_labels], common, 0))
    return float(1 - kept.sum() / summary.weights.sum())
