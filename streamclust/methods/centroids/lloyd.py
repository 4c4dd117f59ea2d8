"""Lloyd's iteration on weighted points, revisiting only what a step can have changed.

A point whose centre came no farther away can only be lost to a centre that moved, and only a
cluster that gained or lost a point has a new mean. After a local change, most of the work falls
away.
"""

import copy

import numpy as np

from streamclust.arrays import Flags, Floats, Ints, read_only
from streamclust.core.space import Space
from streamclust.kernels.distances import dot, squared_distance
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.nearest import EXACT, find_nearest
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import (
    CHUNK,
    fma,
    load,
    load_whole,
    padded,
    store,
    store_whole,
)
from streamclust.methods.method import MOST_STEPS


class Lloyd:
    """Centres, with each point's nearest centre and its squared distance to it."""

    def __init__(self, points: Floats, weights: Floats, space: Space, centers: Floats) -> None:
        self.points, self.weights = read_only(points), weights
        self.space, self.centers = space, centers
        self.labels = np.zeros(len(points), np.int64)
        self.squared = np.full(len(points), -1.0)  # negative: the point has no centre yet
        self._stale = np.ones(len(centers), np.bool_)  # these may not be their cluster's mean
        self._assign(self._stale.copy())

    @property
    def cost(self) -> float:
        return _weighted_sum(self.weights, self.squared)

    @property
    def costs(self) -> Floats:
        """Each cluster's part of the cost."""
        costs = np.bincount(self.labels, self.weights * self.squared, len(self.centers))
        return np.asarray(costs, np.float64)

    def changed(self, kept: Flags, added: Floats) -> "Lloyd":
        """A copy that has only the `kept` centres, followed by the `added` ones."""
        twin = copy.copy(self)
        twin.centers = np.concatenate([self.centers[kept], added])
        twin.labels, twin.squared = self.labels.copy(), self.squared.copy()
        if len(twin.centers) < len(kept) + len(added):
            twin.squared[~kept[self.labels]] = -1.0
            twin.labels = np.maximum(kept.cumsum() - 1, 0)[self.labels]
        moved = np.arange(len(twin.centers)) >= len(twin.centers) - len(added)
        twin._stale = np.concatenate([self._stale[kept], moved[len(moved) - len(added) :]])
        twin._assign(moved)
        return twin

    def run(self, least_gain: float) -> "Lloyd":
        """Step until nothing changes, or a step gains under `least_gain`. No cluster ends empty."""
        cost = self.cost
        for _ in range(MOST_STEPS):
            if not np.count_nonzero(self._stale):
                break
            self._step()
            cost, before = self.cost, cost
            if before - cost < least_gain:
                break
        while self._fill_empty_cluster():
            pass
        return self

    def _step(self) -> None:
        moved, self._stale = self._stale, np.zeros(len(self._stale), np.bool_)
        none_empty = _move(self.points, self.weights, self.labels, moved, self.centers)
        if self.space.is_spherical or self.space.categories is not None:
            self.centers[moved] = self.space.projected(self.centers[moved])
        self._assign(moved)
        if not none_empty:
            self._fill_empty_cluster()

    def _fill_empty_cluster(self) -> bool:
        """Move an empty cluster's centre onto the costliest point that has company."""
        sizes = np.bincount(self.labels, minlength=len(self.centers))
        if np.count_nonzero(sizes) == len(sizes):
            return False
        costs = np.where(sizes[self.labels] > 1, self.weights * self.squared, 0)
        empty, point = sizes.argmin(), costs.argmax()
        self.centers[empty] = self.space.projected(np.array(self.points[point], ndmin=2))[0]
        self._stale[empty] = True
        self._assign(np.arange(len(sizes)) == empty)
        return bool(self.labels[point] == empty)

    def _assign(self, moved: Flags) -> None:
        points, scale = self.points, self.space.scale

        def reassign(start: int, stop: int) -> None:
            labels, squared = self.labels[start:stop], self.squared[start:stop]
            _reassign(points[start:stop], self.centers, moved, scale, labels, squared, self._stale)

        run_split(reassign, len(points), (np.count_nonzero(moved) + 32) * (points.shape[1] + 4) / 2)


@kernel
def _weighted_sum(weights: Floats, values: Floats) -> float:
    return dot(weights, values)


@kernel
def _move(points: Floats, weights: Floats, labels: Ints, moved: Flags, centers: Floats) -> bool:
    """Put the `moved` centres on their points' means. Return whether each of them has points."""
    sums, totals = np.zeros((len(centers), padded(centers.shape[1]))), np.zeros(len(centers))
    return _add_up(points, weights, labels, moved, centers, sums, totals)


@inline
def _add_up(
    points: Floats,
    weights: Floats,
    labels: Ints,
    moved: Flags,
    centers: Floats,
    sums: Floats,
    totals: Floats,
) -> bool:
    for point in range(len(points)):
        own = np.uintp(labels[point])
        if moved[own]:
            for column in range(0, centers.shape[1], CHUNK):
                values = load(points[point], column)
                if totals[own] == 0:  # sums about a cluster's first point lose no digits
                    store(centers[own], column, values)
                gap = values - load(centers[own], column)
                store_whole(
                    sums[own], column, fma(gap, weights[point], load_whole(sums[own], column))
                )
            totals[own] += weights[point]
    none_empty = True
    for center in range(len(centers)):
        if totals[center] > 0:
            for column in range(0, centers.shape[1], CHUNK):
                shift = load(sums[center], column) / totals[center]
                store(centers[center], column, load(centers[center], column) + shift)
        elif moved[center]:
            none_empty = False
    return none_empty


@kernel
def _reassign(
    points: Floats,
    centers: Floats,
    moved: Flags,
    scale: Floats,
    labels: Ints,
    squared: Floats,
    stale: Flags,
) -> None:
    """Bring `labels` and `squared` up to date, and mark the clusters that changed as stale."""
    ids, found = np.empty(len(points), np.int64), np.empty(len(points), np.int64)
    n_loose = _sort_loose_first(points, centers, moved, scale, labels, squared, ids)
    choices = np.empty(len(centers), np.int64)
    for everywhere in (True, False):
        count = 0
        for center in range(len(centers)):
            choices[count] = center
            count += everywhere or moved[center]
        own = ids[:n_loose] if everywhere else ids[n_loose:]
        if count:
            find_nearest(points, own, centers, choices[:count], scale, found[:0], found, EXACT)
            _accept(points, own, centers, choices, found, moved, scale, labels, squared, stale)


@inline
def _sort_loose_first(
    points: Floats,
    centers: Floats,
    moved: Flags,
    scale: Floats,
    labels: Ints,
    squared: Floats,
    ids: Ints,
) -> int:
    """List first the points that any centre might take, and return their number."""
    n_loose = n_held = 0
    for point in range(len(points)):
        before = squared[point]
        if before < 0:
            squared[point] = np.inf
        elif moved[labels[point]]:
            squared[point] = squared_distance(points[point], centers[labels[point]], scale)
        loose = squared[point] > before
        ids[n_loose if loose else len(ids) - 1 - n_held] = point
        n_loose, n_held = n_loose + loose, n_held + 1 - loose
    return n_loose


@inline
def _accept(
    points: Floats,
    ids: Ints,
    centers: Floats,
    choices: Ints,
    found: Ints,
    moved: Flags,
    scale: Floats,
    labels: Ints,
    squared: Floats,
    stale: Flags,
) -> None:
    for index in range(len(ids)):
        point, offered = ids[index], choices[max(found[index], 0)]
        held = labels[point]
        if offered != held or squared[point] == np.inf:
            distance = squared_distance(points[point], centers[offered], scale)
            # The first of equals wins, as it does when rows are labelled.
            if distance < squared[point] or (distance == squared[point] and offered < held):
                stale[held] = stale[offered] = True
                labels[point], squared[point] = offered, distance
