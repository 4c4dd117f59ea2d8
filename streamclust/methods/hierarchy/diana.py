"""DIANA, divisive analysis (Kaufman and Rousseeuw, 1990, chapter 6), on weighted entries.

The most remote member of a cluster starts a splinter group. Others follow, one by one, while they
are on average nearer to that group than to the rest. A split's height is the cluster's diameter.

Those who stay keep their sums of distances and their farthest members from split to split, so
peeling off an outlier does not measure the whole cluster again. Cost: m^2 distances in memory, and
typically a few readings of them.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split, thread_count
from streamclust.methods.dissimilarities import as_dissimilarities
from streamclust.methods.hierarchy.cut import cut
from streamclust.methods.hierarchy.dendrogram import Merges
from streamclust.methods.method import DEFAULT_ENTRIES, Method, entries_for_k
from streamclust.methods.pairwise import pairwise_distances, scratch_bytes
from streamclust.options import Options
from streamclust.options.engine import METRICS

_TIE = 1e-11  # gains that differ by less than this share of the diameter are equal
_CANCELLED = 1e-3  # a sum that subtraction has brought to this share of itself is added up anew


def diana(D: ArrayLike) -> Floats:
    """The divisive hierarchy of a square dissimilarity matrix, as a SciPy linkage matrix."""
    distances = np.asarray(as_dissimilarities(D), np.float64)
    return _divide(distances, np.ones(len(distances)))


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    return cut(hierarchy(summary, space, options), summary, space, options)


def hierarchy(summary: Summary, space: Space, options: Options) -> Floats:
    """The linkage matrix over the entries. It does not depend on where it will be cut."""
    return _divide(pairwise_distances(space.projected(summary.means), None, space), summary.weights)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    own = 8 * (n_entries + 64) * (n_entries + 4 * width + 32)
    return own + scratch_bytes(n_entries, width, thread_count())


class _Items(NamedTuple):
    """What is known of each item, within its present cluster."""

    distances: Floats  # (m, m)
    weights: Floats
    sums: Floats  # of weighted distances to the other members
    fresh_sums: Floats  # as they were when last added up
    reaches: Floats  # the distance to `farthest`
    farthest: Ints  # the farthest member when last looked for, which may have left since
    clusters: Ints  # the cluster's number


def _divide(distances: Floats, weights: Floats) -> Floats:
    count, heaviest = len(weights), weights.max()
    # An item's mean distance leaves out the item itself: one row, or less if rows weigh less.
    own_weight = min(1.0, weights.min()) / heaviest
    shares = np.maximum(weights / heaviest, 1e-100)  # so that no sum overflows
    items = _Items(
        distances=read_only(distances),
        weights=shares,
        sums=np.empty(count),
        fresh_sums=np.empty(count),
        reaches=np.empty(count),
        farthest=np.zeros(count, np.int64),
        clusters=np.zeros(count, np.int64),
    )

    def measured(members: Ints) -> Ints:
        members.sort()
        run_split(partial(_measure_range, items, members), len(members), 16 * len(members))
        return members

    splits, waiting = Merges.empty(count), [measured(np.arange(count))]
    for row in reversed(range(count - 1)):  # so that a cluster's row follows those of its parts
        members = waiting.pop()
        splits.heights[row] = diameter = _diameter(items, members)
        n_left = _split(items, members, own_weight, _TIE * diameter, row + 1)
        splits.pairs[row] = members[0], members[n_left]
        if n_left > 1:
            waiting.append(members[:n_left])
        if len(members) - n_left > 1:
            waiting.append(measured(members[n_left:]))
    return splits.by_height().as_linkage()


@kernel
def _measure_range(items: _Items, members: Ints, start: int, stop: int) -> None:
    for item in members[start:stop]:
        _measure(items, item, members)


@inline
def _measure(items: _Items, item: int, members: Ints) -> None:
    distances, total = items.distances[item], 0.0
    reach, farthest = 0.0, item
    for member in members:
        distance = distances[np.uintp(member)]
        total += items.weights[np.uintp(member)] * distance
        if distance > reach:
            reach, farthest = distance, member
    items.sums[item] = items.fresh_sums[item] = total
    items.reaches[item], items.farthest[item] = reach, farthest


@kernel
def _diameter(items: _Items, members: Ints) -> float:
    """A reach can only shrink, so only one that would set the record need be checked."""
    diameter = 0.0
    for item in members:
        if items.clusters[items.farthest[item]] == items.clusters[item]:
            diameter = max(diameter, items.reaches[item])
    for item in members:
        if items.reaches[item] > diameter:
            _measure(items, item, members)
            diameter = max(diameter, items.reaches[item])
    return diameter


@kernel
def _split(items: _Items, members: Ints, own_weight: float, tie: float, number: int) -> int:
    """Move the splinter group to the end of `members`, as cluster `number`. Count those left."""
    pulls = np.zeros(len(members))  # by index: the sum of weighted distances to the splinter group
    n_left, splinter_weight = len(members), 0.0
    while n_left > 1:
        index = _next_to_leave(items, members[:n_left], pulls, splinter_weight, own_weight, tie)
        if index < 0:
            break
        leaving = members[index]
        n_left -= 1
        for later in range(index, n_left):  # the rest keep their order, which settles ties
            members[later], pulls[later] = members[later + 1], pulls[later + 1]
        members[n_left] = leaving
        items.clusters[leaving] = number
        splinter_weight += items.weights[leaving]
        _account_for(items, leaving, members[:n_left], pulls)
    return n_left


@inline
def _next_to_leave(
    items: _Items, rest: Ints, pulls: Floats, splinter_weight: float, own_weight: float, tie: float
) -> int:
    """The index in `rest` of the first member that gains most by leaving; -1 if none gains."""
    rest_weight = 0.0
    for member in rest:
        rest_weight += items.weights[np.uintp(member)]
    per_rest = 1 / (rest_weight - own_weight)
    per_splinter = 1 / splinter_weight if splinter_weight else 0.0
    chosen = -1 if splinter_weight else 0  # someone has to start the splinter group
    best = tie
    for index in range(len(rest)):
        gain = items.sums[np.uintp(rest[index])] * per_rest - pulls[index] * per_splinter
        if gain > best:
            chosen, best = index, gain + tie
    return chosen


@inline
def _account_for(items: _Items, leaving: int, rest: Ints, pulls: Floats) -> None:
    distances, weight = items.distances[leaving], items.weights[leaving]
    for index in range(len(rest)):
        member = np.uintp(rest[index])
        pull = weight * distances[member]
        pulls[index] += pull
        items.sums[member] -= pull
        if items.sums[member] < _CANCELLED * items.fresh_sums[member]:
            _measure(items, rest[index], rest)


METHOD = Method(
    name="diana",
    metrics=METRICS,
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=("distance_threshold",),
    # It compares all pairs of entries, so a large k cannot have many more of them.
    default_entries=partial(entries_for_k, most=2 * DEFAULT_ENTRIES),
    hierarchy=hierarchy,
)
