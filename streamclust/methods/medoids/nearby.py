"""The rows nearest each cluster's median. They are the candidates for a better medoid."""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows, read_only
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.jit import inline, kernel
from streamclust.methods.medoids.medians import Medians, nearest_leaving_none_empty
from streamclust.methods.medoids.sites import Sites
from streamclust.methods.medoids.swaps import ROUNDING

_TRIED, _MOST_STEPS = 8, 20  # the exemplars that a step tries for each cluster, and the most steps
# The share of the cost that a step must gain for another to follow. It saves up to 7% of the time.
_LEAST_GAIN = 1e-4


class Nearby(NamedTuple):
    """Up to c distinct rows for each of k clusters. Of equal rows, the first is kept."""

    rows: Floats  # (c, k, d)
    numbers: Ints  # (c, k)
    distances: Floats  # (k, c) from the median
    farthest: Ints  # (k,) the slot that the next row takes

    @classmethod
    def empty(cls, count: int, medoids: Floats, numbers: Ints) -> "Nearby":
        """Slots that no row fills hold the present medoid."""
        return cls(
            rows=np.tile(medoids, (count, 1, 1)),
            numbers=np.tile(numbers, (count, 1)),
            distances=np.full((len(medoids), count), np.inf),
            farthest=np.zeros(len(medoids), np.int64),
        )

    def add(self, rows: Rows, numbers: Ints, labels: Ints, distances: Floats) -> None:
        _add(self, rows, numbers, labels, distances)

    def merge(self, later: "Nearby", n_rows: int) -> None:
        """Add the rows that `later` has kept, in their order. Their numbers rise by `n_rows`."""
        labels, slots = np.nonzero(np.isfinite(later.distances))
        order = np.argsort(later.numbers[slots, labels])
        labels, slots = labels[order], slots[order]
        rows, numbers = read_only(later.rows[slots, labels]), later.numbers[slots, labels]
        self.add(rows, numbers + n_rows, labels, later.distances[labels, slots])


def recentered(summary: Summary, space: Space, medoids: Ints) -> tuple[Ints, float]:
    """Move each medoid to a better exemplar of its own cluster, repeatedly. Returns the cost too.

    This gives every entry a chance that a sample or a random search denied it. Cost: m k d a step.
    """
    sites, medians = Sites.of(summary, space), Medians(summary, space)
    means, exemplars = read_only(summary.means), read_only(summary.exemplars)
    n_clusters, ids = len(medoids), np.arange(summary.size)

    def cluster_costs(chosen: Ints, labels: Ints) -> Floats:
        distances = sites.space.distances_to(sites.points, sites.candidates[chosen], labels)
        return np.bincount(labels, distances * sites.weights, n_clusters).astype(np.float64)

    least_gain = 0.0 if summary.is_exact else _LEAST_GAIN
    for _ in range(_MOST_STEPS):
        labels = nearest_leaving_none_empty(means, exemplars[medoids], space)
        nearby = Nearby.empty(_TRIED, exemplars[medoids], medoids)
        to_median = space.distances_to(exemplars, medians.of(labels, n_clusters), labels)
        nearby.add(exemplars, ids, labels, to_median)
        costs = cluster_costs(medoids, labels)
        before = costs.sum()
        for offered in nearby.numbers:
            offered_costs = cluster_costs(offered, labels)
            is_taken = np.bincount(medoids, minlength=summary.size)[offered] > 0
            better = (offered_costs < costs * (1 - ROUNDING)) & ~is_taken
            medoids = np.where(better, offered, medoids)
            costs = np.where(better, offered_costs, costs)
        if costs.sum() >= before * (1 - least_gain):
            break
    return medoids, float(costs.sum())


def recentering_bytes(n_entries: int, width: int, n_clusters: int) -> int:
    return 8 * (n_entries * (5 * width + 16) + n_clusters * (width + 2) * (_TRIED + 8))


@kernel
def _add(nearby: Nearby, rows: Rows, numbers: Ints, labels: Ints, distances: Floats) -> None:
    for row in range(len(rows)):
        label, distance = labels[row], distances[row]
        slot = nearby.farthest[label]
        if distance < nearby.distances[label, slot] and _is_new(nearby, rows[row], label, distance):
            nearby.numbers[slot, label], nearby.distances[label, slot] = numbers[row], distance
            for column in range(rows.shape[1]):
                nearby.rows[slot, label, column] = rows[row, column]
            for other in range(len(nearby.rows)):
                if nearby.distances[label, other] > distance:
                    slot, distance = other, nearby.distances[label, other]
            nearby.farthest[label] = slot


@inline
def _is_new(nearby: Nearby, row: Rows, label: int, distance: float) -> bool:
    for slot in range(len(nearby.rows)):
        if nearby.distances[label, slot] == distance:
            same = True
            for column in range(len(row)):
                same &= nearby.rows[slot, label, column] == row[column]
            if same:
                return False
    return True
