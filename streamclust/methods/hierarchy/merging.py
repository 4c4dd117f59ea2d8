"""The two orders in which a `Forest` is merged into one tree (Müllner, 2011).

Each takes about three scans of the remaining clusters for a merge. Only the chain guarantees that.
"""

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.kernels.jit import kernel
from streamclust.methods.hierarchy.dendrogram import Merges
from streamclust.methods.hierarchy.forest import Forest, merge, nearest_of
from streamclust.methods.hierarchy.scans import first_least, short_runs, steps_per_call


def merge_mutual_neighbours(forest: Forest) -> Merges:
    """Follow a chain of nearest neighbours until two choose each other, and merge those.

    This serves the linkages under which no merge brings a third cluster nearer.
    """
    count = len(forest.weights)
    chain, depths = np.empty(count, np.int64), np.zeros(count, np.int64)
    length = 0
    for start, stop in short_runs(count - 1, 4 * count * (forest.width + 4)):
        length = _follow_chain(forest, chain, depths, length, start, stop)
    return forest.merges.by_height()


def merge_closest_pairs(forest: Forest) -> Merges:
    """Always merge the closest pair. A merge may then be lower than the one before it.

    Each cluster keeps the nearest neighbour that it last saw, and looks again only if that one has
    changed by the time its turn comes. Of any two, the one that looked later saw the other.
    """
    count = len(forest.weights)
    gaps, neighbours = np.full(count, -1.0), np.zeros(count, np.int64)
    looked_at, changed_at = np.full(count, -1), np.zeros(count, np.int64)
    gaps[0] = np.inf  # at first, each looks only at those before it
    n_merges, n_looks = 0, steps_per_call(count * (forest.width + 4))
    while n_merges < count - 1:
        n_merges = _take_turns(forest, gaps, neighbours, looked_at, changed_at, n_merges, n_looks)
    return forest.merges


@kernel
def _follow_chain(
    forest: Forest, chain: Ints, depths: Ints, length: int, start: int, stop: int
) -> int:
    """Make the merges from `start` to `stop`. A cluster's depth is 0 while it is off the chain."""
    n_merges, earliest = start, 0
    while n_merges < stop:
        if length == 0:
            while forest.weights[earliest] == 0:
                earliest += 1
            chain[0] = earliest
            depths[earliest] = length = 1
        tip, previous = chain[length - 1], chain[max(0, length - 2)]
        nearest, gap = nearest_of(forest, tip, previous, forest.n_slots[0], n_merges)
        if depths[nearest] == 0:
            chain[length] = nearest
            depths[nearest] = length = length + 1
            continue
        merge(forest, tip, nearest, gap, n_merges)
        n_merges += 1
        # That is the last two links, unless rounding has broken a tie in favour of an earlier one.
        while depths[nearest]:
            length -= 1
            depths[chain[length]] = 0
    return length


@kernel
def _take_turns(
    forest: Forest,
    gaps: Floats,
    neighbours: Ints,
    looked_at: Ints,
    changed_at: Ints,
    n_merges: int,
    n_looks: int,
) -> int:
    """Go on for `n_looks` scans, and return the number of merges. Time is counted in merges."""
    for _ in range(n_looks):
        cluster = first_least(gaps, forest.scratch[0])
        neighbour = neighbours[cluster]
        if looked_at[cluster] >= changed_at[neighbour]:
            merge(forest, cluster, neighbour, gaps[cluster], n_merges)
            n_merges += 1
            if n_merges == len(gaps) - 1:
                break
            changed_at[cluster] = changed_at[neighbour] = n_merges
            gaps[min(cluster, neighbour)] = np.inf
            cluster = max(cluster, neighbour)
        n_slots = forest.n_slots[0] if n_merges else cluster
        neighbours[cluster], gaps[cluster] = nearest_of(forest, cluster, cluster, n_slots, n_merges)
        looked_at[cluster] = n_merges
    return n_merges
