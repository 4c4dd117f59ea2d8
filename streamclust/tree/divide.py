"""Turn the rows that no entry absorbed into new entries, by splitting their groups.

A large group is first split by k-means, which follows the data's own clusters. Groups are then
bisected, the costliest first, so that limited room goes where it removes most error. Each
bisection takes two passes over the group's rows.

In many columns, noise can outweigh the distances between clusters, and k-means then mixes them.
Later rows join the nearest entry, so they keep the first block's entries as mixed as they began.
Such a block is split in its leading principal components, which leave most of the noise out.
"""

import numpy as np

from streamclust.arrays import Block, Floats, Ints, read_only
from streamclust.core.principal import principal_components
from streamclust.core.summary import Summary
from streamclust.kernels.groups import group_by, pool
from streamclust.kernels.jit import kernel
from streamclust.kernels.nearest import nearest_and_squared
from streamclust.kernels.threads import run_balanced, run_split
from streamclust.kernels.vectors import padded
from streamclust.tree.cut import cut
from streamclust.tree.insert import RejectedGroups, sort_by_nearest
from streamclust.tree.moments import (
    added_error,
    commit,
    measure_alone,
    renew_exemplar,
    without_unit_weights,
)
from streamclust.tree.nodes import evenly, rough_centers
from streamclust.tree.ranges import overflow_error
from streamclust.tree.rule import merge_cost

_BAND = 2.0  # groups within this factor of the worst are cut in the same round
# k-means splits a group of so many rows whose cost is so many times the limit. Bisection
# alone takes up to a fifth longer, and leaves up to 7% more error.
_LARGE_ROWS, _LARGE_COST = 2048, 16
_MOST_PARTS = 64  # of one such split; with no limit, wide rows take a third longer
_ROOM_DIVISOR = 16  # k-means ignores the costs, so it may fill only this fraction of the room
_SAMPLES_PER_PART = 32  # rows that k-means is run on; with all of them, a tree takes a fifth longer
_COMPONENTS = 32  # with half as many, 20 faint groups are parted a little worse
_FEWEST_COLUMNS = 4 * _COMPONENTS  # in fewer, the components leave out too little noise
_MOSTLY_NOISE = 0.8  # of the error is left by k-means; clearer groups gain nothing from components


class Division:
    """Splits a block's rejected groups. Group g is `order[spans[g, 0]:spans[g, 1]]`."""

    def __init__(
        self, block: Block, rejected: RejectedGroups, scale: Floats, rule: int, room: int
    ) -> None:
        self._block, self._weights = without_unit_weights(block), block.weights
        self._order, self._scale, self._rule = rejected.order, scale, rule
        self.count, self._room = len(rejected.spans), room
        self._spans, self._leaves = np.empty((room, 2), np.int64), np.empty(room, np.int64)
        self._spans[: self.count], self._leaves[: self.count] = rejected.spans, rejected.leaves
        self._costs = np.empty(room)
        self._evaluate(np.arange(self.count))

    def divide(self, limit: float, is_first: bool = False) -> float:
        """Go on until no cost passes `limit` or the room is used up. Return the worst cost."""
        sizes = self._spans[: self.count, 1] - self._spans[: self.count, 0]
        is_large = (sizes >= _LARGE_ROWS) & (self._costs[: self.count] > _LARGE_COST * limit)
        for group in np.flatnonzero(is_large):
            share = (self._room - self.count) * sizes[group] // (_ROOM_DIVISOR * len(self._order))
            if share > 2:
                self._split_by_kmeans(int(group), min(_MOST_PARTS, share), is_first)
        while True:
            costs, free = self._costs[: self.count], self._room - self.count
            if (worst := float(costs.max())) <= limit or free == 0:
                return worst
            if not worst < np.inf:
                raise overflow_error()
            groups = np.flatnonzero((costs > limit) & (costs >= worst / _BAND))
            if len(groups) > free:
                groups = groups[np.argsort(-costs[groups], kind="stable")[:free]]
            self._evaluate(groups, halves=self._add_siblings(groups))

    @property
    def sizes(self) -> Ints:
        """The number of rows in each group, in the order in which they are written."""
        return np.diff(self._spans[np.argsort(self._spans[: self.count, 0])]).ravel()

    def write(self, out: Summary) -> Ints:
        """Make each group an entry of `out`, and return the leaves that they belong in."""
        neighbours_together = np.argsort(self._spans[: self.count, 0])
        spans = self._spans[neighbours_together]

        def write(start: int, stop: int) -> None:
            part = slice(start, stop)
            _write(self._block, self._order, spans[part], self._scale, out.take(part))

        run_split(write, self.count, 200 * (len(self._scale) + 16))
        return self._leaves[neighbours_together]

    def _add_siblings(self, groups: Ints) -> Ints:
        """The indices of one more group beside each of `groups`."""
        added = np.arange(self.count, self.count + len(groups))
        self._leaves[added] = self._leaves[groups]
        self.count += len(groups)
        return added

    def _split_by_kmeans(self, group: int, n_parts: int, is_first: bool) -> None:
        rows, weights, scale = self._block.rows, self._weights, self._scale
        span = self._order[slice(*self._spans[group])]
        sample = span[evenly(min(len(span), _SAMPLES_PER_PART * n_parts), len(span))]
        points = rows[sample].astype(np.float64)
        centers = rough_centers(weights[sample], points, n_parts, scale)
        if is_first and _is_mostly_noise(weights[sample], points, centers, scale):
            rng = np.random.default_rng(0)
            rows = read_only(principal_components(weights, rows, scale, _COMPONENTS, rng))
            scale = np.ones(_COMPONENTS)
            centers = rough_centers(weights, rows.astype(np.float64), n_parts, scale)
        each, spare = np.arange(len(centers)), np.empty_like(span)
        bounds = sort_by_nearest(rows, span.copy(), centers, each, scale, spare, span)
        bounds = self._spans[group, 0] + np.unique(bounds)
        parts = np.append(group, self._add_siblings(np.full(len(bounds) - 2, group)))
        self._spans[parts, 0], self._spans[parts, 1] = bounds[:-1], bounds[1:]
        self._evaluate(parts)

    def _evaluate(self, groups: Ints, halves: Ints | None = None) -> None:
        """Set the costs of `groups`, after cutting off their `halves` if those are given."""
        seconds = groups[:0] if halves is None else halves
        sizes = self._spans[groups, 1] - self._spans[groups, 0]
        arguments = (self._block, self._order, self._spans, self._scale, self._rule, self._costs)

        def evaluate(start: int, stop: int) -> None:
            _cut_and_evaluate(groups[start:stop], seconds[start:stop], *arguments, sizes.max())

        run_balanced(evaluate, (sizes + 4 * np.minimum(sizes, 32)) * 20 * (len(self._scale) + 16))


def _is_mostly_noise(weights: Floats, points: Floats, centers: Floats, scale: Floats) -> bool:
    """Whether wide points are hardly nearer to these centres than to the mean of all."""
    if len(scale) < _FEWEST_COLUMNS:
        return False
    points, (_, mean) = (
        read_only(points),
        pool(weights, points, group_by(np.zeros(len(points), np.int64), 1)),
    )
    left, whole = (
        (weights * nearest_and_squared(points, own, scale)[1]).sum() for own in (centers, mean)
    )
    return bool(_MOSTLY_NOISE * whole < left < np.inf)


@kernel
def _cut_and_evaluate(
    groups: Ints,
    halves: Ints,
    block: Block,
    order: Ints,
    spans: Ints,
    scale: Floats,
    rule: int,
    costs: Floats,
    most_rows: int,
) -> None:
    moments = np.empty((3, padded(len(scale))))
    spare = np.empty(2 * most_rows, np.int64)
    for index in range(len(groups)):
        group = groups[index]
        if len(halves):
            start, stop = spans[group, 0], spans[group, 1]
            middle = start + cut(block, order[start:stop], scale, moments, spare)
            spans[group, 1], spans[halves[index], 0], spans[halves[index], 1] = middle, middle, stop
        for _ in range(2 if len(halves) else 1):
            weight = measure_alone(block, order[spans[group, 0] : spans[group, 1]], moments)
            error = added_error(moments, weight, scale)
            costs[group] = merge_cost(rule, weight, error, error)
            group = halves[index] if len(halves) else group


@kernel
def _write(block: Block, order: Ints, spans: Ints, scale: Floats, out: Summary) -> None:
    moments = np.empty((3, padded(len(scale))))
    for entry in range(len(spans)):
        ids = order[spans[entry, 0] : spans[entry, 1]]
        out.squared_deviations[entry, :] = 0.0
        commit(out, entry, moments, measure_alone(block, ids, moments))
        renew_exemplar(out, entry, block, ids, scale, np.inf)
