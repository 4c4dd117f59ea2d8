"""Shrink a summary by merging neighbouring entries, cheapest first. It needs no data.

Entries merge only within a neighbourhood of at most 128, where the greedy order is exact. The
cheapest merges over all neighbourhoods are then made. Cost: about 64 distances for each entry.
"""

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.core.summary import Summary, merge_in_place
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.groups import group_by
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_balanced
from streamclust.tree.nodes import subdivide
from streamclust.tree.rule import AUTOMATIC, merge_cost

NEIGHBOURHOOD = 128


def condense(summary: Summary, size: int, scale: Floats) -> Summary:
    """At most `size` entries, by Ward's rule."""
    summary = Summary._make(array.copy() for array in summary)
    while summary.size > size:
        partners, costs = plan_merges(summary, np.zeros(summary.size, np.int64), scale, AUTOMATIC)
        summary = merge_cheapest(summary, partners, costs, summary.size - size, scale)
    return summary


def plan_merges(summary: Summary, regions: Ints, scale: Floats, rule: int) -> tuple[Ints, Floats]:
    """For each entry, the one that it would merge into and the cost of that merge.

    `regions` labels entries that are known to lie together. One entry of each neighbourhood is left
    over, with an infinite cost.
    """
    labels = subdivide(summary.weights, summary.means, regions, NEIGHBOURHOOD, scale)
    groups = group_by(labels, int(labels.max()) + 1)
    errors = summary.squared_errors(scale)
    partners, costs = np.arange(summary.size), np.full(summary.size, np.inf)

    def plan(start: int, stop: int) -> None:
        bounds, members = groups.bounds[start : stop + 1], groups.members
        _plan(summary.weights, summary.means, errors, bounds, members, scale, rule, partners, costs)

    run_balanced(plan, np.diff(groups.bounds) ** 2 * 4 * (summary.width + 64))
    return partners, costs


def merge_cheapest(
    summary: Summary, partners: Ints, costs: Floats, count: int, scale: Floats
) -> Summary:
    """Make the `count` cheapest of the planned merges, or all if there are fewer, in place."""
    chosen = np.argsort(costs, kind="stable")[:count]
    roots = np.arange(summary.size)
    roots[chosen] = partners[chosen]
    while ((further := roots[roots]) != roots).any():
        roots = further
    return merge_in_place(summary, np.unique(roots, return_inverse=True)[1], scale)


# Rows of the scratch array that describes the clusters of one neighbourhood.
_WEIGHT, _ERROR, _LEAST = range(3)


@kernel
def _plan(
    weights: Floats,
    means: Floats,
    errors: Floats,
    bounds: Ints,
    members: Ints,
    scale: Floats,
    rule: int,
    partners: Ints,
    costs: Floats,
) -> None:
    squared = np.empty((NEIGHBOURHOOD, NEIGHBOURHOOD))
    pair_costs = np.empty((NEIGHBOURHOOD, NEIGHBOURHOOD))
    state, best = np.empty((3, NEIGHBOURHOOD)), np.empty(NEIGHBOURHOOD, np.int64)
    for group in range(len(bounds) - 1):
        own = members[bounds[group] : bounds[group + 1]]
        for a in range(len(own)):
            state[_WEIGHT, a], state[_ERROR, a] = weights[own[a]], errors[own[a]]
            for b in range(a):
                squared[a, b] = squared[b, a] = squared_distance(
                    means[own[a]], means[own[b]], scale
                )
                pair_costs[a, b] = _pair_cost(rule, state, a, b, squared[a, b])
        _agglomerate(own, squared, pair_costs, state, best, rule, partners, costs)


@inline
def _agglomerate(
    own: Ints,
    squared: Floats,
    pair_costs: Floats,
    state: Floats,
    best: Ints,
    rule: int,
    partners: Ints,
    costs: Floats,
) -> None:
    """Merge the cheapest pair until one cluster is left. Each knows its best earlier one."""
    weight, least = state[_WEIGHT], state[_LEAST]
    for a in range(len(own)):
        best[a], least[a] = _least(pair_costs[a, :a])
    level = 0.0
    for _ in range(len(own) - 1):
        gone, cost = _least(least[: len(own)])
        if cost == np.inf:
            break
        kept = best[gone]
        level = max(level, cost)  # so that a merge is never made before those that it builds on
        partners[own[gone]], costs[own[gone]] = own[kept], level

        between, share = squared[gone, kept], weight[gone] / (weight[gone] + weight[kept])
        state[_ERROR, kept] += state[_ERROR, gone] + weight[kept] * share * between
        weight[kept] += weight[gone]
        weight[gone], least[gone] = 0.0, np.inf
        for other in range(len(own)):
            if weight[other] > 0 and other != kept:
                # The distance to a merged mean follows from the three before (Lance and Williams).
                mixed = share * squared[gone, other] + (1 - share) * squared[kept, other]
                gap = max(0.0, mixed - share * (1 - share) * between)
                squared[kept, other] = squared[other, kept] = gap
                renewed = _pair_cost(rule, state, kept, other, gap)
                pair_costs[max(kept, other), min(kept, other)] = renewed
                if other > gone:
                    pair_costs[other, gone] = np.inf
                if other > kept and (best[other] in (kept, gone) or renewed < least[other]):
                    best[other], least[other] = _least(pair_costs[other, :other])
        best[kept], least[kept] = _least(pair_costs[kept, :kept])


@inline
def _pair_cost(rule: int, state: Floats, a: int, b: int, squared_gap: float) -> float:
    weight = state[_WEIGHT, a] + state[_WEIGHT, b]
    added = state[_WEIGHT, a] / weight * state[_WEIGHT, b] * squared_gap
    return merge_cost(rule, weight, state[_ERROR, a] + state[_ERROR, b] + added, added)


@inline
def _least(values: Floats) -> tuple[int, float]:
    where, least = 0, np.inf
    for index in range(len(values)):
        if values[index] < least:
            where, least = index, values[index]
    return where, least
