"""Turn the rows that no entry absorbed into new entries, by dividing their groups into pieces.

A large group is first parted by k-means, which follows the data's own clusters. Pieces are then cut
in two, the most strained first, so that limited room goes where it removes most error. Each cut
costs two passes over the piece's rows.
"""

import numpy as np

from streamclust.arrays import Block, Floats, Ints
from streamclust.core.summary import Summary
from streamclust.kernels.jit import kernel
from streamclust.kernels.threads import run_balanced, run_split
from streamclust.kernels.vectors import padded
from streamclust.tree.cut import cut
from streamclust.tree.insert import Misfits, sort_by_nearest
from streamclust.tree.moments import (
    added_error,
    commit,
    measure_alone,
    renew_exemplar,
    without_unit_weights,
)
from streamclust.tree.nodes import evenly, rough_centers
from streamclust.tree.ranges import overflow_error
from streamclust.tree.rule import strain

_BAND = 2.0  # pieces within this factor of the worst are cut in the same round
_LARGE = 2048  # rows
_MOST_PARTS = 64


class Division:
    """The pieces of a block's misfits: piece p is `order[spans[p, 0]:spans[p, 1]]`."""

    def __init__(self, block: Block, misfits: Misfits, scale: Floats, rule: int, room: int) -> None:
        self._block, self._weights = without_unit_weights(block), block.weights
        self._order, self._scale, self._rule = misfits.order, scale, rule
        self.count, self._room = len(misfits.spans), room
        self._spans, self._leaves = np.empty((room, 2), np.int64), np.empty(room, np.int64)
        self._spans[: self.count], self._leaves[: self.count] = misfits.spans, misfits.leaves
        self._strains = np.empty(room)
        self._assess(np.arange(self.count))

    def divide(self, limit: float) -> float:
        """Go on until no strain passes `limit` or the room is used up. Return the worst strain."""
        sizes = self._spans[: self.count, 1] - self._spans[: self.count, 0]
        for piece in np.flatnonzero((sizes >= _LARGE) & (self._strains[: self.count] > 16 * limit)):
            # Parting is blind to strain, so it may take only a small share of the room.
            share = (self._room - self.count) * sizes[piece] // (16 * len(self._order))
            if share > 2:
                self._part(int(piece), min(_MOST_PARTS, share))
        while True:
            strains, free = self._strains[: self.count], self._room - self.count
            if (worst := float(strains.max())) <= limit or free == 0:
                return worst
            if not worst < np.inf:
                raise overflow_error()
            pieces = np.flatnonzero((strains > limit) & (strains >= worst / _BAND))
            if len(pieces) > free:
                pieces = pieces[np.argsort(-strains[pieces], kind="stable")[:free]]
            self._assess(pieces, halves=self._branch_from(pieces))

    def write(self, out: Summary) -> Ints:
        """Make each piece an entry of `out`, and return the leaves that they belong in."""
        neighbours_together = np.argsort(self._spans[: self.count, 0])
        spans = self._spans[neighbours_together]

        def write(start: int, stop: int) -> None:
            part = slice(start, stop)
            _write(self._block, self._order, spans[part], self._scale, out.take(part))

        run_split(write, self.count, 200 * (len(self._scale) + 16))
        return self._leaves[neighbours_together]

    def _branch_from(self, pieces: Ints) -> Ints:
        """Places for one more piece beside each of `pieces`."""
        added = np.arange(self.count, self.count + len(pieces))
        self._leaves[added] = self._leaves[pieces]
        self.count += len(pieces)
        return added

    def _part(self, piece: int, n_parts: int) -> None:
        rows, weights = self._block.rows, self._weights
        span = self._order[slice(*self._spans[piece])]
        sample = span[evenly(min(len(span), 32 * n_parts), len(span))]
        points = rows[sample].astype(np.float64)
        centers = rough_centers(weights[sample], points, n_parts, self._scale)
        each = np.arange(len(centers))
        bounds = sort_by_nearest(rows, span.copy(), centers, each, self._scale, span)
        bounds = self._spans[piece, 0] + np.unique(bounds)
        parts = np.append(piece, self._branch_from(np.full(len(bounds) - 2, piece)))
        self._spans[parts, 0], self._spans[parts, 1] = bounds[:-1], bounds[1:]
        self._assess(parts)

    def _assess(self, pieces: Ints, halves: Ints | None = None) -> None:
        """Set the strains of `pieces`, after cutting off their `halves` if those are given."""
        seconds = pieces[:0] if halves is None else halves
        arguments = (self._block, self._order, self._spans, self._scale, self._rule, self._strains)

        def assess(start: int, stop: int) -> None:
            _cut_and_assess(pieces[start:stop], seconds[start:stop], *arguments)

        sizes = self._spans[pieces, 1] - self._spans[pieces, 0]
        run_balanced(assess, (sizes + 4 * np.minimum(sizes, 32)) * 20 * (len(self._scale) + 16))


@kernel
def _cut_and_assess(
    pieces: Ints,
    halves: Ints,
    block: Block,
    order: Ints,
    spans: Ints,
    scale: Floats,
    rule: int,
    strains: Floats,
) -> None:
    moments = np.empty((3, padded(len(scale))))
    spare = np.empty(2 * len(order), np.int64)
    for place in range(len(pieces)):
        piece = pieces[place]
        if len(halves):
            start, stop = spans[piece, 0], spans[piece, 1]
            middle = start + cut(block, order[start:stop], scale, moments, spare)
            spans[piece, 1], spans[halves[place], 0], spans[halves[place], 1] = middle, middle, stop
        for _ in range(2 if len(halves) else 1):
            weight = measure_alone(block, order[spans[piece, 0] : spans[piece, 1]], moments)
            error = added_error(moments, weight, scale)
            strains[piece] = strain(rule, weight, error, error)
            piece = halves[place] if len(halves) else piece


@kernel
def _write(block: Block, order: Ints, spans: Ints, scale: Floats, out: Summary) -> None:
    moments = np.empty((3, padded(len(scale))))
    for entry in range(len(spans)):
        ids = order[spans[entry, 0] : spans[entry, 1]]
        out.squared_deviations[entry, :] = 0.0
        commit(out, entry, moments, measure_alone(block, ids, moments))
        renew_exemplar(out, entry, block, ids, scale, np.inf)
