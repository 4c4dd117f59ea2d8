"""The clusters of an unfinished hierarchy: finding one's nearest, and merging two.

They are held either as means, in little memory, or as a square matrix under the update of Lance
and Williams (1967). A merge rewrites one row of the matrix. Its column would cost a cache miss for
each value, so every other row catches up with the merges only when it is next read.

Ward, centroid and median all keep squared distances between means. Ward weighs them as it reads.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.kernels.jit import inline
from streamclust.kernels.vectors import CHUNK, prefetch
from streamclust.methods.hierarchy.dendrogram import Merges, record
from streamclust.methods.hierarchy.scans import first_least
from streamclust.methods.panels import (
    PANEL,
    as_panels,
    copy_point,
    erase_point,
    read_point,
    sum_gaps,
    whole_panels,
    write_point,
)

RULES = ("complete", "average", "weighted", "ward", "centroid", "median")
_COMPLETE, _AVERAGE, _WEIGHTED, _WARD, _CENTROID, _MEDIAN = range(len(RULES))
_LEAST_FILLED = 15 / 16  # of the slots in use


class Forest(NamedTuple):
    """A cluster is named by its last leaf. It has a slot among the means, or in the matrix."""

    rule: int  # an index into RULES
    width: int  # of the means; 0 for a matrix
    values: Floats  # panels of means, or the matrix
    weights: Floats  # by cluster; 0 once it is merged away
    slots: Ints  # by cluster
    names: Ints  # by slot: the cluster
    inverse_weights: Floats  # by slot: 1 / weight
    n_slots: Ints  # (1,) those in use, some of them vacant
    merges: Merges
    recipes: Floats  # by merge: the share of each part, and what to subtract
    n_applied: Ints  # by row of the matrix: the merges that it has caught up with
    distances: Floats  # scratch, by slot
    weighed: Floats  # scratch, by slot
    scratch: Floats  # (2, at least the width and two chunks)

    @classmethod
    def of_means(cls, means: Floats, weights: Floats, rule: str) -> "Forest":
        return cls._of(as_panels(means), means.shape[1], weights, rule)

    @classmethod
    def of_matrix(cls, distances: Floats, weights: Floats, rule: str) -> "Forest":
        """`distances` is overwritten."""
        np.fill_diagonal(distances, np.inf)
        return cls._of(distances, 0, weights, rule)

    @classmethod
    def _of(cls, values: Floats, width: int, weights: Floats, rule: str) -> "Forest":
        count = len(weights)
        return cls(
            rule=RULES.index(rule),
            width=width,
            values=values,
            weights=weights.copy(),
            slots=np.arange(count),
            names=np.arange(count),
            inverse_weights=1 / weights,
            n_slots=np.array([count]),
            merges=Merges.empty(count),
            recipes=np.empty((count, 3)),
            n_applied=np.zeros(count, np.int64),
            distances=np.empty(count + PANEL),
            weighed=np.empty(count),
            scratch=np.empty((2, max(width, 2 * CHUNK))),
        )


@inline
def nearest_of(
    forest: Forest, cluster: int, preferred: int, n_slots: int, n_merges: int
) -> tuple[int, float]:
    """The nearest cluster in the first `n_slots` slots, and the distance to it.

    Of equals, `preferred` wins, or else the first. Ward's distance is the rise in squared error.
    """
    slot, distances = forest.slots[cluster], forest.distances[:n_slots]
    if forest.width:
        mean = forest.scratch[0][: forest.width]
        read_point(forest.values, slot, mean)
        sum_gaps(mean, forest.values, True, forest.distances[: whole_panels(n_slots)])
        forest.distances[slot] = np.inf
    else:
        _catch_up(forest, cluster, n_merges)
        distances = forest.values[cluster][:n_slots]
    if forest.rule == _WARD:
        squared, distances = distances, forest.weighed[:n_slots]
        own = forest.inverse_weights[slot]
        for other in range(n_slots):
            distances[other] = squared[other] / (own + forest.inverse_weights[other])
    slot = first_least(distances, forest.scratch[0])
    if preferred != cluster and distances[forest.slots[preferred]] == distances[slot]:
        return preferred, distances[slot]
    return forest.names[slot], distances[slot]


@inline
def merge(forest: Forest, first: int, second: int, height: float, n_merges: int) -> None:
    gone, kept = min(first, second), max(first, second)
    record(forest.merges, n_merges, gone, kept, height)
    weight, recipe = forest.weights[gone] + forest.weights[kept], forest.recipes[n_merges]
    by_halves = forest.rule in (_WEIGHTED, _MEDIAN)
    recipe[0] = 0.5 if by_halves else forest.weights[gone] / weight
    recipe[1] = 0.5 if by_halves else forest.weights[kept] / weight
    forest.weights[gone], forest.weights[kept] = 0, weight
    forest.inverse_weights[forest.slots[kept]] = 1 / weight
    if forest.width:
        _merge_means(forest, forest.slots[gone], forest.slots[kept], recipe[0])
        if len(forest.weights) - n_merges < _LEAST_FILLED * forest.n_slots[0]:
            _close_ranks(forest)
    else:
        _merge_rows(forest, gone, kept, n_merges)


@inline
def _merge_means(forest: Forest, gone: int, kept: int, share_of_gone: float) -> None:
    mean, other = forest.scratch[0][: forest.width], forest.scratch[1][: forest.width]
    read_point(forest.values, kept, mean)
    read_point(forest.values, gone, other)
    for column in range(forest.width):
        mean[column] += (other[column] - mean[column]) * share_of_gone
    write_point(forest.values, kept, mean)
    erase_point(forest.values, gone)


@inline
def _close_ranks(forest: Forest) -> None:
    """Move the means up over the vacant slots. They keep their order, which settles ties."""
    n_filled = 0
    for slot in range(forest.n_slots[0]):
        cluster = forest.names[slot]
        if forest.weights[cluster]:
            copy_point(forest.values, slot, n_filled)
            forest.names[n_filled], forest.slots[cluster] = cluster, n_filled
            forest.inverse_weights[n_filled] = forest.inverse_weights[slot]
            n_filled += 1
    forest.n_slots[0] = n_filled


@inline
def _merge_rows(forest: Forest, gone: int, kept: int, n_merges: int) -> None:
    for cluster in (gone, kept):
        _catch_up(forest, cluster, n_merges)
    row, other, recipe = forest.values[kept], forest.values[gone], forest.recipes[n_merges]
    recipe[2] = recipe[0] * recipe[1] * row[gone] if forest.rule >= _WARD else 0
    shares_and_offset = recipe[0], recipe[1], recipe[2]
    for slot in range(len(row)):
        row[slot] = _updated(forest.rule, other[slot], row[slot], shares_and_offset)
    forest.n_applied[kept] = n_merges + 1


@inline
def _catch_up(forest: Forest, cluster: int, n_merges: int) -> None:
    row, start = forest.values[cluster], forest.n_applied[cluster]
    pairs, recipes = forest.merges.pairs[start:n_merges], forest.recipes[start:]
    # Fetching a cold row in order beats missing the cache at random.
    if len(pairs) > len(row) // 64:
        for at in range(0, len(row), CHUNK):
            prefetch(row, at * row.itemsize)
    for step in range(len(pairs)):
        gone, kept = np.uintp(pairs[step, 0]), np.uintp(pairs[step, 1])
        recipe = recipes[step, 0], recipes[step, 1], recipes[step, 2]
        row[kept] = _updated(forest.rule, row[gone], row[kept], recipe)
        row[gone] = np.inf
    forest.n_applied[cluster] = n_merges


@inline
def _updated(
    rule: int, to_gone: float, to_kept: float, recipe: tuple[float, float, float]
) -> float:
    """The distance to a merged cluster, from those to its parts."""
    if rule == _COMPLETE:
        return to_gone if to_gone > to_kept else to_kept
    return recipe[0] * to_gone - recipe[2] + recipe[1] * to_kept
