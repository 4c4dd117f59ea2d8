"""A weighted sample of each cluster's rows, half to grow rules on and half to test them.

Each row gets an exponential key with its weight as the rate, and a stratum keeps its lowest keys
(Efraimidis and Spirakis, 2006). So the order of the rows plays no part, and samples merge.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.explain.sketch import uniform
from streamclust.kernels.jit import kernel

MOST_CLUSTERS = 100  # that get a stratum, and rules, of their own: the largest
# Rows to grow on. So many are shared out among the strata by weight, and as many again evenly.
_GROWN_ROWS = 1 << 14


class Drawn(NamedTuple):
    table: Floats  # (variables, n)
    strata: Ints
    weights: Floats
    keys: Floats

    def take(self, which: Flags) -> "Drawn":
        return Drawn._make(array.compress(which, axis=-1) for array in self)


def sample_bytes(n_variables: int) -> int:
    """Rows to grow on and to test on, by weight and evenly, and as many that wait to be thinned."""
    return 8 * _GROWN_ROWS * 8 * (n_variables + 3)


class RowSample:
    """The strata are the `clusters`, in which -1 is noise, and last all the other clusters."""

    def __init__(self, expected: Floats, n_variables: int) -> None:
        """`expected` holds the weight that the model gives each cluster, and last its noise."""
        largest = np.argsort(-expected[:-1], kind="stable")[:MOST_CLUSTERS]
        self.clusters = np.append(np.sort(largest), -1)
        self.stratum_of = np.full(len(expected), len(self.clusters))
        self.stratum_of[self.clusters] = np.arange(len(self.clusters))
        shares = self.by_stratum(expected) / (expected.sum() or 1)
        self._quotas = np.ceil(_GROWN_ROWS * (shares + 1 / len(largest))).astype(np.int64)
        self._cutoffs = np.full(len(shares), np.inf)  # the lowest key that each has left out
        self._parts = [Drawn(np.empty((n_variables, 0)), np.empty(0, np.int64), *np.empty((2, 0)))]

    def by_stratum(self, weights: Floats) -> Floats:
        return np.bincount(self.stratum_of, weights, len(self.clusters) + 1).astype(np.float64)

    def add(
        self, labels: Ints, weights: Floats, draws: Floats, table_of: Callable[[Ints], Floats]
    ) -> None:
        """`table_of(indices)` gives the values of the rows that may be kept."""
        with np.errstate(invalid="ignore", over="ignore"):  # a row without weight is never drawn
            # A key is at least the draw over the weight, so most rows need no logarithm.
            which = np.flatnonzero(draws < weights * self._cutoffs[self.stratum_of][labels])
            keys = -np.log1p(-draws[which]) / weights[which]
        strata = self.stratum_of[labels[which]]
        self._parts.append(
            Drawn(np.ascontiguousarray(table_of(which)), strata, weights[which], keys)
        )
        if sum(len(part.keys) for part in self._parts[1:]) > 2 * _GROWN_ROWS:
            self.trim()

    def trim(self) -> None:
        """Drop the rows that no longer have one of the lowest keys."""
        drawn = Drawn._make(
            np.concatenate(each, axis=-1) for each in zip(*self._parts, strict=True)
        )
        self._cutoffs = np.minimum(self._cutoffs, _keys_at(drawn, 2 * self._quotas))
        self._parts = [drawn.take(drawn.keys < self._cutoffs[drawn.strata])]

    def merge(self, later: "RowSample") -> None:
        self._parts += later._parts
        self._cutoffs = np.minimum(self._cutoffs, later._cutoffs)
        self.trim()

    @property
    def is_complete(self) -> bool:
        """Whether it holds every row."""
        return bool(np.isinf(self._cutoffs).all())

    def halves(self, totals: Floats) -> tuple[Drawn, Drawn]:
        """The rows to grow on and those to test on, each weighted to stand for the `totals`.

        In the test, a row that was grown on stands only for itself, and the other half of the
        sample for all the rest. So a tree gains nothing by fitting its own rows' accidents.
        """
        [drawn] = self._parts
        middles = _keys_at(drawn, self._quotas)
        is_grown = drawn.keys < middles[drawn.strata]
        grown, held_out = drawn.take(is_grown), drawn.take(~is_grown)
        rest = totals - np.bincount(grown.strata, grown.weights, len(totals))
        spans = self._cutoffs - np.where(np.isinf(middles), 0, middles)  # keys have no memory
        tested = drawn.weights.copy()
        tested[~is_grown] = _standing_for(held_out, spans, rest.clip(0))
        grown = grown._replace(weights=_standing_for(grown, middles, totals))
        return grown, drawn._replace(weights=tested)


def _standing_for(drawn: Drawn, cutoffs: Floats, totals: Floats) -> Floats:
    """Each weight over its row's chance of a key under the cutoff, scaled to the known totals."""
    weights = drawn.weights / -np.expm1(-drawn.weights * cutoffs[drawn.strata])
    sums = np.bincount(drawn.strata, weights, len(totals))
    scaled: Floats = weights * (totals[drawn.strata] / sums[drawn.strata])
    return scaled


def _keys_at(drawn: Drawn, ranks: Ints) -> Floats:
    """For each stratum, the key that has so many below it; infinite if it has no more."""
    counts = np.bincount(drawn.strata, minlength=len(ranks))
    keys = drawn.keys[drawn.strata.astype(np.uint8).argsort(kind="stable")]
    pairs = zip(np.split(keys, counts.cumsum()[:-1]), ranks, strict=True)
    return np.array([np.partition(own, at)[at] if at < len(own) else np.inf for own, at in pairs])


def draws_for(numbers: Ints, distances: Floats) -> Floats:
    """Uniform from 0 to 1. Shards number their rows alike, so the distances tell them apart."""
    draws = np.empty(len(numbers))
    _draw(numbers, distances, draws)
    return draws


@kernel
def _draw(numbers: Ints, distances: Floats, draws: Floats) -> None:
    for row in range(len(draws)):
        draws[row] = uniform(numbers[row], distances[row])
