"""Weighted quantiles of several sets of values, such as a cluster's columns, in bounded memory.

Each part is a sorted list of real values with weights. Equal values share an item, so it is exact
until it has too many distinct ones. Then neighbours are joined while together they weigh at most
1/512 of the part, and one of them, drawn by weight, stands for all. That leaves every rank
unbiased whatever the order of the rows, and its error about as large as one such item.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.kernels.jit import inline, kernel

_RESOLUTION = 512  # a joined item has at most one in so much of the weight
_MOST_ITEMS = 2 * _RESOLUTION  # since any two neighbours that stay apart weigh more


class Sketch(NamedTuple):
    bounds: Ints  # (parts + 1,) where each part's items start
    values: Floats  # rising within each part
    weights: Floats

    @classmethod
    def empty(cls, n_parts: int) -> "Sketch":
        return cls(np.zeros(n_parts + 1, np.int64), np.empty(0), np.empty(0))

    @classmethod
    def of(cls, table: Floats, weights: Floats, draw: float | None) -> "Sketch":
        """A part for each line of a table, which may be sorted in place.

        Given a uniform `draw`, it may take only the values at even steps, which merge quicker.
        """
        if weights.min() < weights.max():
            order = table.argsort(axis=1)
            table, weights = np.take_along_axis(table, order, axis=1), weights[order].ravel()
        else:  # sorting is several times quicker than finding an order
            table.sort(axis=1)
            total = weights.sum()
            if draw is not None and len(weights) > _MOST_ITEMS:
                steps = np.arange(_RESOLUTION) + draw
                table = table.take(
                    (steps * (len(weights) / _RESOLUTION)).astype(np.intp), 1, mode="clip"
                )
            weights = np.full(table.size, total / table.shape[1])
        return cls(np.arange(len(table) + 1) * table.shape[1], table.ravel(), weights)

    @classmethod
    def joined(cls, parts: Sequence[tuple[Floats, Floats]]) -> "Sketch":
        return cls(np.cumsum([0, *(len(values) for values, _ in parts)]), *np.hstack(parts))

    def merged(self, other: "Sketch") -> "Sketch":
        bounds = np.zeros_like(self.bounds)
        values, weights = np.empty((2, len(self.values) + len(other.values)))
        _merge(*self, *other, bounds, values, weights)
        return Sketch(bounds, values[: bounds[-1]].copy(), weights[: bounds[-1]].copy())

    def part(self, index: int) -> tuple[Floats, Floats]:
        """Its values and their weights."""
        own = slice(self.bounds[index], self.bounds[index + 1])
        return self.values[own], self.weights[own]


def quantiles(values: Floats, weights: Floats, ranks: Floats) -> Floats:
    """Of sorted values. A rank that falls just between two gets their mean, as a median does."""
    running = weights.cumsum()
    below, above = (running.searchsorted(ranks * running[-1] * by) for by in (1 - 1e-12, 1 + 1e-12))
    found: Floats = values[below] / 2 + values[above] / 2
    return found


@inline
def uniform(first: int, second: float) -> float:
    """A number from 0 to 1 that looks random, by the mixing steps of SplitMix64."""
    bits = np.uint64(first + 1) * np.uint64(0x9E3779B97F4A7C15) ^ np.float64(second).view(np.uint64)
    bits = (bits ^ bits >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ bits >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@kernel
def _merge(
    our_bounds: Ints,
    ours: Floats,
    our_weights: Floats,
    their_bounds: Ints,
    theirs: Floats,
    their_weights: Floats,
    bounds: Ints,
    values: Floats,
    weights: Floats,
) -> None:
    for part in range(len(bounds) - 1):
        our, our_end = our_bounds[part], our_bounds[part + 1]
        their, their_end = their_bounds[part], their_bounds[part + 1]
        start = end = bounds[part]
        total = 0.0
        while our < our_end or their < their_end:
            if their == their_end or (our < our_end and ours[our] <= theirs[their]):
                value, weight = ours[our], our_weights[our]
                our += 1
            else:
                value, weight = theirs[their], their_weights[their]
                their += 1
            total += weight
            if end > start and value == values[end - 1]:
                weights[end - 1] += weight
            else:
                values[end], weights[end] = value, weight
                end += 1
        if end - start > _MOST_ITEMS:
            end = start + _compress(values[start:end], weights[start:end], total / _RESOLUTION)
        bounds[part + 1] = end


@inline
def _compress(values: Floats, weights: Floats, heaviest: float) -> int:
    """Join neighbours in place, and return how many items are left."""
    first = n_left = 0
    while first < len(values):
        stop, weight = first + 1, weights[first]
        while stop < len(values) and weight + weights[stop] <= heaviest:
            weight += weights[stop]
            stop += 1
        drawn = weight * uniform(n_left, heaviest)
        while first < stop - 1 and drawn >= weights[first]:
            drawn -= weights[first]
            first += 1
        values[n_left], weights[n_left] = values[first], weight
        first, n_left = stop, n_left + 1
    return n_left
