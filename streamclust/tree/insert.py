"""Route a block down the frozen tree, and let each entry absorb the rows that reach it.

Rows are sorted by node on the way, so that each node is searched once for all of its rows. Threads
share out rows on the way down and leaves at the bottom. Rows stay in their order throughout, so the
number of threads changes nothing.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Block, Floats, Ints, Rows
from streamclust.core.summary import Summary, scaled_sum
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.groups import sort_into_groups
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.nearest import find_nearest
from streamclust.kernels.threads import run_balanced, run_split, threads_for
from streamclust.kernels.vectors import padded
from streamclust.tree.moments import (
    added_error,
    commit,
    measure,
    renew_exemplar,
    set_origin,
    without_unit_weights,
)
from streamclust.tree.nodes import Level
from streamclust.tree.rule import AUTOMATIC, merge_cost

# While a mean moves little, it is enough to try a few rows of every few groups as its exemplar.
_EXEMPLAR_PERIOD, _EXEMPLAR_CANDIDATES = 5, 16
_FEWEST_FOR_DRIFT = 16  # rows: the mean of fewer lies to one side by chance
# Wide rows are routed without settling near ties, and so in slices that the threads have no say in.
_WIDE, _WIDE_SLICE = 32, 4096


class RejectedGroups(NamedTuple):
    """Groups of rows that no entry absorbed: group g is `order[spans[g, 0]:spans[g, 1]]`."""

    order: Ints
    spans: Ints  # (g, 2)
    leaves: Ints  # (g,) where each group arrived

    @classmethod
    def whole(cls, n_rows: int) -> "RejectedGroups":
        """All rows of a block, as one group."""
        return cls(np.arange(n_rows), np.array([[0, n_rows]]), np.array([0]))

    def pooled(self) -> "RejectedGroups":
        """The rows of all groups, as one."""
        order = np.sort(np.concatenate([self.order[start:stop] for start, stop in self.spans]))
        return self.whole(len(order))._replace(order=order)


class Workspace(NamedTuple):
    """Row indices that serve block after block, since fresh pages are slow to come by."""

    every_row: Ints  # (n,) from 0 up; never written to
    routed: Ints  # (n,) by leaf
    order: Ints  # (n,) by entry
    spare: Ints  # (2, n); each thread keeps to the columns of its own rows

    @classmethod
    def for_rows(cls, count: int) -> "Workspace":
        routed, order = np.empty((2, count), np.int64)
        return cls(np.arange(count), routed, order, np.empty((2, count), np.int64))


def insert(
    entries: Summary,
    levels: list[Level],
    block: Block,
    ids: Ints,
    scale: Floats,
    rule: int,
    limit: float,
    workspace: Workspace,
) -> RejectedGroups:
    """Add to each entry its group of the rows `ids`, unless the cost would pass `limit`.

    The result is valid until `workspace` is used again.
    """
    block = without_unit_weights(block)
    n_rows, width = len(ids), block.rows.shape[1]
    routed, order, spare = workspace.routed[:n_rows], workspace.order[:n_rows], workspace.spare
    routed[:] = ids
    spans = _route(block.rows, routed, levels, scale, spare)

    leaves = levels[0].children
    counts = (spans[:, :, 1] - spans[:, :, 0]).sum(axis=0)
    starts = np.cumsum(counts) - counts
    rejected = np.zeros((entries.size, 2), np.int64)

    def absorb(start: int, stop: int) -> None:
        own = np.arange(start, stop)
        arguments = (routed, spans, starts, order, rejected, scale, rule, limit, spare)
        _absorb(entries, leaves.bounds, leaves.members, own, block, *arguments)

    run_balanced(absorb, counts * (np.diff(leaves.bounds) + 64) * (width + 8))
    rejecting = np.flatnonzero(rejected[:, 1])
    return RejectedGroups(order, rejected[rejecting], levels[0].parents[rejecting])


def nearest_entries(
    entries: Summary, levels: list[Level], rows: Rows, ids: Ints, scale: Floats
) -> Ints:
    """The entry that each of a few distinct rows, `rows[ids]`, would reach."""
    order, spans = ids.copy(), np.array([[0, len(ids)]])
    spare = np.empty((2, len(ids)), np.int64)
    means_below = [entries.means, *(level.means for level in levels[:-1])]
    for level, means in zip(levels[::-1], means_below[::-1], strict=True):
        above, spans = spans, np.empty((len(means), 2), np.int64)
        _descend(rows, order, above, *level.children, means, scale, spans, spare)
    in_order, found = np.argsort(spans[:, 0]), np.empty(len(rows), np.int64)
    found[order] = np.repeat(in_order, np.diff(spans[in_order]).ravel())
    return found[ids]


def _route(rows: Rows, order: Ints, levels: list[Level], scale: Floats, spare: Ints) -> Ints:
    """Sort each slice of `order` by leaf, and return the spans (slice, leaf, 2) in it."""
    n_rows, work = len(order), len(order) * 64 * (rows.shape[1] + 8)
    n_slices = threads_for(work) if rows.shape[1] < _WIDE else -(-n_rows // _WIDE_SLICE)
    leaf_spans = np.empty((n_slices, levels[0].children.size, 2), np.int64)

    def descend(start: int, stop: int) -> None:
        for part in range(start, stop):
            spans = np.array([[n_rows * part // n_slices, n_rows * (part + 1) // n_slices]])
            for level, below in zip(levels[:0:-1], levels[-2::-1], strict=True):
                above, spans = spans, np.empty((len(below.means), 2), np.int64)
                _descend(rows, order, above, *level.children, below.means, scale, spans, spare)
            leaf_spans[part] = spans

    run_split(descend, n_slices, work / n_slices)
    return leaf_spans


@kernel
def _descend(
    rows: Rows,
    order: Ints,
    spans: Ints,
    bounds: Ints,
    children: Ints,
    child_means: Floats,
    scale: Floats,
    child_spans: Ints,
    spare: Ints,
) -> None:
    """Sort each node's span of `order` by nearest child."""
    for node in range(len(spans)):
        start, stop = spans[node, 0], spans[node, 1]
        own = children[bounds[node] : bounds[node + 1]]
        ids, found = spare[0, start:stop], spare[1, start:stop]
        _copy(order[start:stop], ids)
        cuts = sort_by_nearest(rows, ids, child_means, own, scale, found, order[start:stop])
        for index in range(len(own)):
            child_spans[own[index], 0] = start + cuts[index]
            child_spans[own[index], 1] = start + cuts[index + 1]


@kernel
def _absorb(
    entries: Summary,
    bounds: Ints,
    children: Ints,
    leaves: Ints,
    block: Block,
    routed: Ints,
    spans: Ints,
    starts: Ints,
    order: Ints,
    rejected: Ints,
    scale: Floats,
    rule: int,
    limit: float,
    spare: Ints,
) -> None:
    """Sort each leaf's rows into `order` by entry, and note the spans that entries reject."""
    moments = np.empty((3, padded(len(scale))))
    for leaf in leaves:
        gathered, found, count = spare[0, starts[leaf] :], spare[1, starts[leaf] :], 0
        for part in range(len(spans)):
            arrived = routed[spans[part, leaf, 0] : spans[part, leaf, 1]]
            _copy(arrived, gathered[count:])
            count += len(arrived)
        own, ids = children[bounds[leaf] : bounds[leaf + 1]], order[starts[leaf] :]
        cuts = sort_by_nearest(block.rows, gathered[:count], entries.means, own, scale, found, ids)
        _absorb_in_leaf(
            entries, own, block, order, starts[leaf], cuts, rejected, scale, rule, limit, moments
        )


@inline
def _absorb_in_leaf(
    entries: Summary,
    own: Ints,
    block: Block,
    order: Ints,
    start: int,
    cuts: Ints,
    rejected: Ints,
    scale: Floats,
    rule: int,
    limit: float,
    moments: Floats,
) -> None:
    for index in range(len(own)):
        entry, ids = own[index], order[start + cuts[index] : start + cuts[index + 1]]
        if len(ids) == 0:
            continue
        set_origin(moments, entries.means[entry])
        group_weight = measure(block, ids, moments)
        weight = entries.weights[entry] + group_weight
        added = error = added_error(moments, weight, scale)
        if rule != AUTOMATIC:
            error += scaled_sum(entries.squared_deviations[entry], scale)
        elif (
            len(ids) >= _FEWEST_FOR_DRIFT and added_error(moments, group_weight, scale) < added / 2
        ):
            # The group lies to one side. In a long, slow drift each one adds little, so the
            # entry's whole error counts; or it would follow the drift for ever.
            added = max(added, scaled_sum(entries.squared_deviations[entry], scale) / 2)
        if merge_cost(rule, weight, error, added) <= limit:
            doubled = weight >= 2 * entries.weights[entry]
            commit(entries, entry, moments, weight)
            if doubled or ids[0] % _EXEMPLAR_PERIOD == 0:
                held = squared_distance(entries.exemplars[entry], entries.means[entry], scale)
                renew_exemplar(entries, entry, block, ids[:_EXEMPLAR_CANDIDATES], scale, held)
        else:
            rejected[entry, 0], rejected[entry, 1] = start + cuts[index], start + cuts[index + 1]


@kernel
def sort_by_nearest(
    rows: Rows, ids: Ints, means: Floats, choices: Ints, scale: Floats, spare: Ints, out: Ints
) -> Ints:
    """Write `ids` to `out`, grouped by the nearest of `means[choices]`; return the bounds."""
    found, cuts = spare[: len(ids)], np.empty(len(choices) + 1, np.int64)
    find_nearest(rows, ids, means, choices, scale, found[:0], found, rows.shape[1] < _WIDE)
    for index in range(len(found)):
        found[index] = max(found[index], 0)  # a distance that overflows must not become an index
    sort_into_groups(ids, found, cuts, out)
    return cuts


@inline
def _copy(source: Ints, target: Ints) -> None:
    for index in range(len(source)):
        target[index] = source[index]
