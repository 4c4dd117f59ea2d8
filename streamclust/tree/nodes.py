"""The nodes above the entries, level by level, and how they split.

A level groups the items of the level below: entries into leaves, leaves into their parents, up to
one root. So every entry is at the same depth. Splitting is the only way that nodes arise: a fresh
index is one leaf that holds everything, split until no node has too many children.
"""

import math
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.kernels.groups import Groups, group_by, pool
from streamclust.kernels.nearest import nearest_centers

_MOST_PARTS = 128  # a bigger split goes in stages, to keep its cost near linear
_FEW_PARTS = 8  # up to here, k-means starts from means of runs and not from single points
_LLOYD_STEPS = 2  # nodes only guide the search, so rough ones do
_TINY_PART = 8  # a centre with under 1 / this of an even share of the points is dropped


class Level(NamedTuple):
    parents: Ints  # for each item of the level below, its node
    children: Groups
    weights: Floats
    means: Floats

    @classmethod
    def over(cls, weights: Floats, means: Floats, parents: Ints) -> "Level":
        children = group_by(parents, int(parents.max()) + 1)
        return cls(parents, children, *pool(weights, means, children))


def build_levels(
    weights: Floats, means: Floats, parents: list[Ints], branching: int, scale: Floats
) -> list[Level]:
    """The levels over some entries, leaves first, splitting each node that has too many children.

    `parents` gives the nodes as they were, level by level; with none, the index is built afresh.
    """
    levels: list[Level] = []
    origins = np.arange(len(weights))
    while not levels or len(weights) > 1:
        depth = len(levels)
        # A node that was split off has the parent of the node that it came from.
        inherited = parents[depth][origins] if depth < len(parents) else np.zeros_like(origins)
        own = subdivide(weights, means, inherited, branching, scale)
        levels.append(Level.over(weights, means, own))
        weights, means = levels[-1].weights, levels[-1].means
        origins = np.empty(len(weights), np.int64)
        origins[own] = inherited
    return levels


def refreshed(levels: list[Level], weights: Floats, means: Floats) -> list[Level]:
    """The same nodes, over entries that have grown."""
    renewed = []
    for level in levels:
        weights, means = pool(weights, means, level.children)
        renewed.append(Level(level.parents, level.children, weights, means))
    return renewed


def subdivide(weights: Floats, means: Floats, labels: Ints, most: int, scale: Floats) -> Ints:
    """Split each group of over `most` items into groups about half that size, by k-means."""
    labels = labels.copy()
    while (sizes := np.bincount(labels)).max() > most:
        groups, n_groups = group_by(labels, len(sizes)), len(sizes)
        for group in np.flatnonzero(sizes > most):
            members = groups.of(int(group))
            n_parts = max(2, round(len(members) / max(2, most / 2)))
            if n_parts > _MOST_PARTS:
                n_parts = min(_MOST_PARTS, math.isqrt(n_parts))
            own = slice(None) if len(members) == len(labels) else members
            parts = _partition(weights[own], means[own], n_parts, scale)
            labels[members] = np.where(parts == 0, group, parts + n_groups - 1)
            n_groups += int(parts.max())
    return labels


def rough_centers(weights: Floats, means: Floats, count: int, scale: Floats) -> Floats:
    """Up to `count` centres after a few Lloyd steps.

    In many dimensions a mean of several points is nearer to everything than any single point is,
    so one centre tends to take all of its neighbours' points. Those that are left with next to
    nothing are dropped, and a few parts start alike, as the means of runs in the list.
    """
    if count <= _FEW_PARTS:
        centers = pool(
            weights, means, group_by(np.arange(len(means)) * count // len(means), count)
        )[1]
    else:  # neighbours in the list tend to be neighbours in space, so even steps spread the seeds
        centers = means[evenly(count, len(means))]
    for _ in range(_LLOYD_STEPS):
        groups = group_by(nearest_centers(read_only(means), centers, scale).clip(0), len(centers))
        is_kept = np.diff(groups.bounds) > len(means) // (_TINY_PART * count)
        centers = pool(weights, means, groups)[1][is_kept]
    return centers


def evenly(count: int, size: int) -> Ints:
    """`count` indices spread over `range(size)`."""
    return (2 * np.arange(count) + 1) * size // (2 * count)


def _partition(weights: Floats, means: Floats, n_parts: int, scale: Floats) -> Ints:
    """Labels from 0 for at least two parts, none of them empty."""
    centers = rough_centers(weights, means, n_parts, scale)
    labels = nearest_centers(read_only(means), centers, scale).clip(0)
    labels = (np.cumsum(np.bincount(labels) > 0) - 1)[labels]
    return labels if labels.any() else 2 * np.arange(len(means)) // len(means)
