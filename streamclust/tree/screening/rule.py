"""The rule that tells which values of a column are wild.

The bulk starts as the shortest half of the values, and takes in all that lie within three times its
range, until none is left to take. Past that gap, a value that ordinary rows repeat is a code.
Those of rows that resemble each other are a group, which is clustered. The rest are strays, unless
they are over 1% of the column, or the bulk's tail is heavy enough to reach them.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.core.summary import Summary
from streamclust.tree.screening.amounts import as_amounts, as_logarithms
from streamclust.tree.screening.bins import Bins

BULK, GROUP, CODE, STRAY = range(4)
GAP = 3.0  # times the bulk's range

_FEWEST_DISTINCT = 10  # values in a bulk: the range of fewer says little
_MOST_STRAY_SHARE, _MOST_STRAY_ROWS = 0.01, 2.5  # on one side; the larger of the two holds
_FEWEST_REPEATS = 3
_MINOR_SHARE = 0.1  # a larger group counts for the scale, and a commoner zero is no code
_TAIL_VALUES, _TAIL_CHANCE = 20, 0.005
_FEWEST_IN_GROUP, _FEWEST_ON_ONE_SIGN = 3, 10  # rows, if they are both close and alike, or either
_ALIKE = 1 / 3  # of the rows' distance from the bulk, which their own spread stays under
_MOST_BINS = 64


class Verdict(NamedTuple):
    bins: Bins
    kinds: Ints  # of each bin
    ends: Floats  # as in `Fences`

    @property
    def bulk(self) -> tuple[float, float]:
        own = np.flatnonzero(self.kinds == BULK)
        return self.bins.lows[own[0]], self.bins.highs[own[-1]]

    def kinds_of(self, values: Floats) -> Ints:
        """Of values that have been counted in the bins."""
        return self.kinds[self.bins.highs.searchsorted(values)]


def judge(
    bins: Bins, column: int, sample: Sequence[Summary], least_gap: float, unit: Floats
) -> Verdict:
    """`sample` summarises the rows, or at least those before and those that lie apart.

    `unit` is the column's, as in `as_amounts`.
    """
    amounts = bins._replace(lows=as_amounts(bins.lows, unit), highs=as_amounts(bins.highs, unit))
    values = np.concatenate([part.exemplars[:, column] for part in sample], dtype=np.float64)
    own = _Column(amounts, column, sample, as_amounts(values, unit), least_gap)
    densest = own.first, own.last
    kinds = own.kinds()
    is_kept = _gaps_to_keep(amounts, kinds, *densest)
    ends = as_logarithms(own.ends(kinds), unit)
    return Verdict(bins.merged(is_kept), kinds[np.append(True, is_kept)], ends)


class _Column:
    """The bulk is the bins from `first` to `last`. `values` are those of the sample's real rows."""

    def __init__(
        self, bins: Bins, column: int, sample: Sequence[Summary], values: Floats, least_gap: float
    ) -> None:
        self.bins, self.column, self.sample, self.least_gap = bins, column, sample, least_gap
        self._values = values
        self.first, self.last = bins.shortest_half()
        self._grow(self.low, self.high)

    def kinds(self) -> Ints:
        if self._sides:
            nearest = np.argsort(self._distances(self._distinct), kind="stable")[:_FEWEST_DISTINCT]
            has_enough = len(nearest) == _FEWEST_DISTINCT
            reached = self._distinct[nearest] if has_enough else self.bins.lows
            self._grow(reached.min(), reached.max())
        while (kinds := self._kinds()) is None:
            pass
        return kinds

    @property
    def low(self) -> float:
        return float(self.bins.lows[self.first])

    @property
    def high(self) -> float:
        return float(self.bins.highs[self.last])

    @property
    def gap(self) -> float:
        return max(GAP * (self.high - self.low), self.least_gap)

    @property
    def _sides(self) -> dict[int, Ints]:
        """By sign, the bins on each side of the bulk that has any, the nearest first."""
        sides = {-1: np.arange(self.first)[::-1], 1: np.arange(self.last + 1, self.bins.size)}
        return {sign: side for sign, side in sides.items() if len(side)}

    @cached_property
    def _weights(self) -> Floats:
        return np.concatenate([part.weights for part in self.sample])

    @cached_property
    def _distinct(self) -> Floats:
        return np.unique(self._values)

    @cached_property
    def _nonzero_share(self) -> float:
        return float(self._weights[self._values != 0].sum() / self._weights.sum())

    @property
    def _most_stray_weight(self) -> float:
        """Zeros are left out, so that the rare amounts in a column of zeros are its bulk."""
        share = _MOST_STRAY_SHARE * self._nonzero_share
        return float(
            self.bins.weights.sum() * max(share, _MOST_STRAY_ROWS / self.bins.counts.sum())
        )

    def _distances(self, values: Floats) -> Floats:
        return np.abs(values - np.minimum(np.maximum(values, self.low), self.high))

    def _grow(self, low: float, high: float) -> None:
        """Take in this range, and then all that no gap sets apart."""
        while True:
            before = self.first, self.last
            self.first = min(self.first, int(self.bins.highs.searchsorted(low)))
            self.last = max(self.last, int(self.bins.lows.searchsorted(high, "right")) - 1)
            is_whole = low <= self.low - self.gap and high >= self.high + self.gap
            if is_whole and before == (self.first, self.last):
                return
            low, high = self.low - self.gap, self.high + self.gap

    def _kinds(self) -> Ints | None:
        """None if the bulk has grown instead, which changes what is far from it."""
        bins, kinds = self.bins, np.full(self.bins.size, BULK)
        for sign, side in self._sides.items():
            kinds[side] = STRAY
            for clump in self._clumps(side):
                kinds[self._codes(clump, sign)] = CODE
            far = side[kinds[side] == STRAY]
            if len(far) and len(joining := self._joining(far, sign, kinds)):
                self._grow(bins.lows[joining].min(), bins.highs[joining].max())
                return None
        return kinds

    def _joining(self, far: Ints, sign: int, kinds: Ints) -> Ints:
        """The bins of one side that belong to the bulk after all. Groups are marked in `kinds`."""
        lows, highs, _, weights = self.bins
        nearest_ends = lows[far] if sign > 0 else highs[far]
        if (in_tail := self._distances(nearest_ends) <= self._tail(sign)).any():
            return far[np.flatnonzero(in_tail)]
        for clump in self._clumps(far):
            is_close = bool(highs[clump.max()] - lows[clump.min()] <= self.high - self.low)
            if self._is_group(clump, is_close):
                # At the bulk's scale, a wide group would take all clusters.
                if not is_close or weights[clump].sum() > _MINOR_SHARE * weights.sum():
                    return clump
                kinds[clump] = GROUP
        far = far[kinds[far] == STRAY]
        beyond = np.cumsum(weights[far[::-1]])[::-1]  # each bin's weight, with all farther ones
        too_many: Ints = far[beyond > self._most_stray_weight]
        return too_many

    def _clumps(self, far: Ints) -> list[Ints]:
        """Bins of one side, cut wherever the distance from the bulk doubles."""
        if len(far) < 2:
            return [far] if len(far) else []
        lows, highs = self._distances(self.bins.lows[far]), self._distances(self.bins.highs[far])
        is_cut = np.minimum(lows, highs)[1:] > 2 * np.maximum(lows, highs)[:-1]
        return np.split(far, np.flatnonzero(is_cut) + 1)

    def _codes(self, clump: Ints, sign: int) -> list[int]:
        """Values that stand out by their count. Several, like -998 and -999, may lie together."""
        lows, highs, counts, weights = self.bins
        can_be = (lows == highs) & (counts >= _FEWEST_REPEATS)
        if not (can_be := can_be[clump]).any() or self._stand_apart(clump):
            return []
        # A heavy tail has repeats too, but few, unless they are the round amounts among many zeros.
        is_common = weights[clump] > _MOST_STRAY_SHARE * weights.sum()
        can_be &= (self._distances(lows[clump]) > self._tail(sign)) | (
            is_common & (self._nonzero_share >= 1 / 2)
        )
        can_be &= (lows[clump] != 0) | (weights[clump] <= _MINOR_SHARE * weights.sum())
        codes, n_left = [], counts[clump].sum()
        for code in clump[can_be][np.argsort(-counts[clump[can_be]], kind="stable")]:
            share = counts[code] / n_left
            if share <= 1 / 4 or (share <= 1 / 2 and self._are_alike(clump)):
                break
            codes.append(int(code))
            n_left -= counts[code]
        return codes

    def _tail(self, sign: int) -> float:
        """How far past the bulk the next value of a Pareto tail may well lie.

        The tail's index is Hill's estimate from the bulk's outermost values, and the bound allows
        for how few those are.
        """
        start, stop = self._distinct.searchsorted([np.nextafter(self.low, np.inf), self.high])
        inside = np.concatenate([[self.low], self._distinct[start:stop], [self.high]])[::sign]
        count = 1 + min(_TAIL_VALUES, max(3, len(inside) // 10))
        outer = sign * (inside[-count:] - inside[len(inside) // 2])
        outer = outer[outer > 0]
        if len(outer) < 2:
            return 0.0
        excesses = np.log(outer[1:] / outer[0])
        with np.errstate(over="ignore"):
            return float(
                outer[-1] * np.expm1(excesses.sum() * (_TAIL_CHANCE ** (-1 / len(excesses)) - 1))
            )

    def ends(self, kinds: Ints) -> Floats:
        """Of the ranges in which a later value is ordinary, if the column has wild ones."""
        if kinds.max() <= GROUP:
            return np.array([-np.inf, np.inf])
        below, above = (max(self.gap, self._tail(sign)) for sign in (-1, 1))
        ranges = Bins.one(self.low - below, self.high + above, 0, 0)
        for side in self._sides.values():
            for group in self._clumps(side[kinds[side] == GROUP]):
                low, high = self.bins.lows[group.min()], self.bins.highs[group.max()]
                ranges = ranges.joined(Bins.one(low - self.gap, high + self.gap, 0, 0))
        return np.column_stack([ranges.lows, ranges.highs]).ravel()

    def _is_group(self, clump: Ints, is_close: bool) -> bool:
        n_rows = self.bins.counts[clump].sum()
        if n_rows >= _FEWEST_ON_ONE_SIGN:
            return is_close or self._are_alike(clump)
        return bool(n_rows >= _FEWEST_IN_GROUP and is_close and self._are_alike(clump))

    def _are_alike(self, clump: Ints) -> bool:
        """Whether its rows lie together in another column too. Errors strike rows of any kind."""
        return bool(self._likeness(clump)[0].any())

    def _stand_apart(self, clump: Ints) -> bool:
        """Whether its rows have another column's range to themselves. A code's rows have peers.

        A column in which they are all equal tells nothing, since it may hold a code too.
        """
        if self.bins.counts[clump].sum() < _FEWEST_ON_ONE_SIGN:
            return False
        are_alike, means, spreads = self._likeness(clump)
        are_alike[self.column] = False
        if len(columns := np.flatnonzero(are_alike & (spreads > 1e-9 * np.abs(means)))) == 0:
            return False
        others = self._some(self._distances(self._values) == 0)
        are_peers = np.abs(others.means[:, columns] - means[columns]) <= GAP * spreads[columns]
        share = self.bins.weights[clump].sum() / self.bins.weights.sum()
        return bool(np.average(are_peers, 0, others.weights).min() < _MINOR_SHARE * share)

    def _likeness(self, clump: Ints) -> tuple[Flags, Floats, Floats]:
        """For each column: whether the clump's rows lie together in it, their mean and spread."""
        low, high = self.bins.lows[clump.min()], self.bins.highs[clump.max()]
        in_clump = (self._values >= low) & (self._values <= high)
        own, others = self._some(in_clump), self._some(self._distances(self._values) == 0)
        held, weight = self._weights[in_clump].sum(), self.bins.weights[clump].sum()
        if others.size == 0 or abs(held - weight) >= _MINOR_SHARE * weight:
            nothing = np.zeros(own.width)  # the sample has its rows mixed with others
            return nothing > 0, nothing, nothing
        # Entries count alike, or else a few heavy rows would seem close together.
        means = own.means.mean(axis=0, dtype=np.float64)
        within = (own.squared_deviations.T / own.weights).mean(axis=1)
        spreads = np.sqrt(own.means.var(axis=0) + within)
        are_alike = spreads < _ALIKE * np.abs(means - np.median(others.means, axis=0))
        are_alike[self.column] &= own.width == 1
        return are_alike, means, spreads

    def _some(self, chosen: Flags) -> Summary:
        """At most some hundreds of those entries of the sample."""
        indices = np.flatnonzero(chosen)
        indices, parts = indices[:: 1 + len(indices) // 256], []
        for part in self.sample:
            parts.append(part.take(indices[(indices >= 0) & (indices < part.size)]))
            indices = indices - part.size
        return Summary.concatenate(parts)


def _gaps_to_keep(bins: Bins, kinds: Ints, first: int, last: int) -> Flags:
    """The densest run becomes one bin. Of the other gaps, those stay that later rows may need."""
    distances = np.maximum(bins.lows[first] - bins.lows[:-1], bins.highs[1:] - bins.highs[last])
    repeats = np.where(bins.lows == bins.highs, bins.counts, 1)
    worth = bins.gaps / np.maximum(distances, bins.gaps) * np.maximum(repeats[:-1], repeats[1:])
    worth[first:last] = 0
    least = np.sort(worth)[-_MOST_BINS] if len(worth) >= _MOST_BINS else 0
    is_kept: Flags = (worth > least) | (kinds[:-1] != kinds[1:]) | (kinds[1:] == CODE)
    return is_kept
