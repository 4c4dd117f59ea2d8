"""How each number is distributed in each cluster: its quartiles, and a histogram."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.core.space import Space
from streamclust.core.transforms import Transform
from streamclust.explain.moments import periods_of, wrapped
from streamclust.explain.sketch import Sketch, quantiles
from streamclust.explain.variables import Variable, own_numbers

_QUARTILES = np.array([0.25, 0.5, 0.75])
# Once a cluster has more rows than this, ever fewer are drawn, and each stands for more. That gives
# a median a standard error of 0.14% in rank, and spares sorting most rows of a large source.
_UNTHINNED = 1 << 16
_WAITING_VALUES = 1 << 20  # that are sorted at once, since each merge walks the whole sketch
_BINS = 20
_DRAWN_RANKS = np.array([0.005, 0.995])  # a histogram's ends, so that a far row squeezes nothing


class Distributions:
    """A sketch for each of some numbers, by their `columns` in `Space.in_own_units`."""

    def __init__(self, centers: Floats, space: Space, columns: Sequence[int]) -> None:
        self._space = space
        self.sketches = {column: Sketch.empty(len(centers)) for column in columns}
        # A circle is cut opposite each cluster's centre, which is where it has the fewest rows.
        own, periods = space.in_own_units(centers), periods_of(space)
        self._circles = {at: (own[:, at], periods[at]) for at in columns if at in periods}
        self._n_clusters = len(centers)
        self._waiting: list[tuple[Floats, Floats, Ints]] = []

    def add(
        self, points: Rows, weights: Floats, labels: Ints, totals: Floats, draws: Floats
    ) -> None:
        """`totals` are the clusters' weights so far, and `draws` are uniform from 0 to 1."""
        if not self.sketches:
            return
        least = np.append(totals / _UNTHINNED, np.inf)[labels]  # noise is never drawn
        drawn = np.flatnonzero(draws * least < weights)
        values = own_numbers(points, drawn, self._space, list(self.sketches))
        self._waiting.append((values, np.maximum(weights[drawn], least[drawn]), labels[drawn]))
        if sum(values.size for values, _, _ in self._waiting) >= _WAITING_VALUES:
            self.flush()

    def flush(self) -> None:
        """Take the waiting rows into the sketches."""
        if not self._waiting:
            return
        table, weights, labels = (
            np.concatenate(parts, axis=-1) for parts in zip(*self._waiting, strict=True)
        )
        self._waiting = []
        by_cluster = labels.astype(np.uint16).argsort(kind="stable")  # a radix sort
        labels, weights = labels[by_cluster], weights[by_cluster]
        for values, (column, sketch) in zip(table, self.sketches.items(), strict=True):
            values = values[by_cluster]
            if column in self._circles:
                origins, period = self._circles[column]
                values -= period * np.round((values - origins[labels]) / period)
            bounds = labels.searchsorted(np.arange(len(sketch.bounds)))
            runs = pairwise(bounds.tolist())
            order = np.concatenate([start + values[start:stop].argsort() for start, stop in runs])
            self.sketches[column] = sketch.merged(Sketch(bounds, values[order], weights[order]))

    def merge(self, other: "Distributions") -> None:
        """Both have been flushed."""
        for column, sketch in other.sketches.items():
            self.sketches[column] = self.sketches[column].merged(sketch)

    def quartiles(self, variables: Sequence[Variable], width: int) -> Floats:
        """(k, width, 3). On a circle they go forwards, as from 23:00 to 01:00."""
        found = np.full((self._n_clusters, width, 3), np.nan)
        for column, sketch in self.sketches.items():
            found[:, column] = self._in_range(sketch.quantiles(_QUARTILES), variables[column])
        return found

    def histogram(self, variable: Variable) -> tuple[Floats, Floats] | None:
        sketch = self.sketches.get(variable.dimensions[0])
        if sketch is None or not len(sketch.values):
            return None
        values = self._in_range(sketch.values, variable)
        edges = _edges(values, sketch.weights, variable.transform)
        shares = np.zeros((self._n_clusters, len(edges) - 1))
        bins = edges[1:-1].searchsorted(values, "right")
        np.add.at(shares, (sketch.clusters, bins), sketch.weights)
        totals = shares.sum(axis=1, keepdims=True)
        return edges, shares / np.where(totals > 0, totals, 1)

    def _in_range(self, values: Floats, variable: Variable) -> Floats:
        if variable.dimensions[0] not in self._circles:
            return values
        turned = variable.transform.wrapped(values) if variable.transform else wrapped(values)
        return turned.round(9)


def _edges(values: Floats, weights: Floats, transform: Transform | None) -> Floats:
    if transform and transform.period:
        start = transform.wrapped(np.arange(0, transform.period, 0.5)).min()
        return start + np.arange(transform.period + 1.0)
    order = values.argsort()
    low, high = quantiles(values[order], weights[order], _DRAWN_RANKS)
    if low == high:
        low, high = values.min(), values.max()
    if low == high:
        return low + np.array([-0.5, 0.5]) * max(1.0, abs(low) * 1e-9)
    is_whole = bool((values % 1 == 0).all()) and max(-low, high) < 2**51
    is_curved = transform is not None and transform.kind in ("log", "rank")
    if is_whole and (high - low < _BINS or not is_curved):  # as many whole numbers in each bin
        low, high = np.floor(low), np.ceil(high)
        step = max(1, round((high - low + 1) / _BINS))
        return low - 0.5 + step * np.arange((high - low) // step + 2)
    if transform is None or not is_curved:
        return np.unique(np.linspace(low, high, _BINS + 1))
    ends = transform.forward(np.array([low, high]))[0]
    edges = transform.inverse(np.linspace(ends[0], ends[1], _BINS + 1)[:, None])
    edges[[0, -1]] = low - is_whole, high
    return np.unique(np.floor(edges) + 0.5 if is_whole else edges)
