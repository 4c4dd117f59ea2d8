"""Rows or entries in groups: sorting them into groups, and each group's weighted mean."""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, fma, load, padded, store


class Groups(NamedTuple):
    """Group g holds `members[bounds[g]:bounds[g + 1]]`, in rising order."""

    bounds: Ints
    members: Ints

    @property
    def size(self) -> int:
        return len(self.bounds) - 1

    def of(self, group: int) -> Ints:
        return self.members[self.bounds[group] : self.bounds[group + 1]]


def group_by(labels: Ints, n_groups: int) -> Groups:
    """Group the positions of `labels`, each of which is in `range(n_groups)`."""
    groups = Groups(np.empty(n_groups + 1, np.int64), np.empty(len(labels), np.int64))
    sort_into_groups(np.arange(len(labels)), labels, groups.bounds, groups.members)
    return groups


def pool(weights: Floats, means: Rows, groups: Groups) -> tuple[Floats, Floats]:
    """Each group's total weight (g,) and weighted mean (g, d). An empty group gets zeros."""
    pooled_weights, pooled_means = np.zeros(groups.size), np.zeros((groups.size, means.shape[1]))

    def pool_range(start: int, stop: int) -> None:
        bounds, part = groups.bounds[start : stop + 1], slice(start, stop)
        _pool(weights, means, bounds, groups.members, pooled_weights[part], pooled_means[part])

    work = len(groups.members) * (8 * means.shape[1] + 100)
    run_split(pool_range, groups.size, work / max(1, groups.size))
    return pooled_weights, pooled_means


@kernel
def sort_into_groups(ids: Ints, labels: Ints, bounds: Ints, members: Ints) -> None:
    """A stable counting sort of `ids` by `labels` into `members`; it sets `bounds` too."""
    for group in range(len(bounds)):
        bounds[group] = 0
    for index in range(len(ids)):
        bounds[np.uintp(labels[index] + 1)] += 1
    start = 0
    for group in range(1, len(bounds)):
        bounds[group], start = start, start + bounds[group]
    for index in range(len(ids)):
        cursor = np.uintp(labels[index] + 1)
        members[np.uintp(bounds[cursor])] = ids[index]
        bounds[cursor] += 1


@inline
def weighted_mean(weights: Floats, means: Rows, members: Ints, mean: Floats) -> float:
    """Add the members' mean to `mean`, which holds zeros, and return their weight.

    Sums are taken about the first member, so equal members give exactly their own value.
    """
    weight = 0.0
    for member in members:
        weight += weights[member]
    first = means[members[0]]
    for member in members[1:]:
        share = weights[member] / weight
        for column in range(0, len(mean), CHUNK):
            gap = load(means[member], column) - load(first, column)
            store(mean, column, fma(gap, share, load(mean, column)))
    for column in range(0, len(mean), CHUNK):
        store(mean, column, load(mean, column) + load(first, column))
    return weight


@kernel
def _pool(
    weights: Floats,
    means: Rows,
    bounds: Ints,
    members: Ints,
    out_weights: Floats,
    out_means: Floats,
) -> None:
    mean = np.empty(padded(means.shape[1]))
    for group in range(len(out_weights)):
        if bounds[group] < bounds[group + 1]:
            mean[:] = 0.0
            own = members[bounds[group] : bounds[group + 1]]
            out_weights[group] = weighted_mean(weights, means, own, mean)
            for column in range(0, len(mean), CHUNK):
                store(out_means[group], column, load(mean, column))
