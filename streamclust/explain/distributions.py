"""How each number is distributed in each cluster: its quartiles, and a histogram."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.core.space import Space
from streamclust.core.transforms import Transform
from streamclust.explain.moments import own_rows, periods_of, wrapped
from streamclust.explain.sketch import Sketch, quantiles
from streamclust.explain.variables import Variable
from streamclust.kernels.jit import kernel

_QUARTILES = np.array([0.25, 0.5, 0.75])
# Once a cluster has more rows than this, ever fewer are drawn, and each stands for more. That gives
# a median a standard error of 0.14% in rank, and spares sorting most rows of a large source.
_UNTHINNED = 1 << 16
# Each merge walks a whole sketch, so rows wait until there are many: so many values in all, or so
# many rows in a cluster.
_WAITING_VALUES, _WAITING_ROWS = 1 << 22, 8000
_BINS = 20
_DRAWN_RANKS = np.array([0.005, 0.995])  # a histogram's ends, so that a far row squeezes nothing


class _Waiting(NamedTuple):
    counts: Ints  # (k,)
    values: Floats  # (k, columns, rows)
    weights: Floats  # (k, rows)


def distributions_bytes(n_clusters: int, n_columns: int) -> int:
    n_sketches = n_clusters * n_columns
    return 12_000 * n_sketches + 10 * min(_WAITING_VALUES, _WAITING_ROWS * n_sketches)


class Distributions:
    """Each cluster's sketch of some numbers, which are `columns` of `Space.in_own_units`."""

    def __init__(self, centers: Floats, space: Space, columns: Sequence[int]) -> None:
        self.columns, self._space = list(columns), space
        self.totals = np.zeros(len(centers))  # the weight in each cluster's sketch
        self._origins = space.in_own_units(centers)
        self._sketches = [Sketch.empty(len(columns))] * len(centers)
        self._random = np.random.default_rng(0)
        self._waiting: _Waiting | None = None

    def add(
        self, points: Rows, weights: Floats, labels: Ints, totals: Floats, draws: Floats
    ) -> None:
        """The larger a cluster's total, the fewer of its rows are drawn. `draws` are uniform."""
        rows = own_rows(points, labels, self._origins, self._space)
        self.add_own_rows(rows, weights, labels, totals, draws)

    def add_own_rows(
        self, rows: Rows, weights: Floats, labels: Ints, totals: Floats, draws: Floats
    ) -> None:
        if not self.columns:
            return
        if self._waiting is None:
            k, width = len(self.totals), len(self.columns)
            length = min(_WAITING_VALUES // (k * width) + 1, _WAITING_ROWS)
            arrays = np.empty((k, width, length)), np.empty((k, length))
            self._waiting = _Waiting(np.zeros(k, np.int64), *arrays)
        given = rows, np.array(self.columns), np.array(weights), labels, draws, totals
        row = -1
        while (row := _fill(*given, *self._waiting, row + 1)) < len(rows):
            self._flush(int(labels[row]), self._waiting, self._random.random())

    def flush(self) -> None:
        """Take the waiting rows into the sketches."""
        if self._waiting is not None:
            for cluster in np.flatnonzero(self._waiting.counts).tolist():
                self._flush(cluster, self._waiting)
        self._waiting = None

    def merge(self, other: "Distributions") -> None:
        """Both have been flushed."""
        self._sketches = list(map(Sketch.merged, self._sketches, other._sketches))
        self.totals += other.totals

    @cached_property
    def sketches(self) -> dict[int, Sketch]:
        """Once all rows are in: for each column, a sketch with a part for each cluster."""
        return {
            column: Sketch.joined([sketch.part(at) for sketch in self._sketches])
            for at, column in enumerate(self.columns)
        }

    def quartiles(self, variables: Sequence[Variable], width: int) -> Floats:
        """(k, width, 3). On a circle they go forwards, as from 23:00 to 01:00."""
        found = np.full((len(self.totals), width, 3), np.nan)
        for at, column in enumerate(self.columns):
            for cluster in np.flatnonzero(self.totals):
                found[cluster, column] = quantiles(*self._sketches[cluster].part(at), _QUARTILES)
            found[:, column] = self._in_range(found[:, column], variables[column])
        return found

    def histogram(self, variable: Variable) -> tuple[Floats, Floats] | None:
        if variable.dimensions[0] not in self.columns or not self.totals.any():
            return None
        bounds, values, weights = self.sketches[variable.dimensions[0]]
        clusters = np.arange(len(self.totals)).repeat(np.diff(bounds))
        values = self._in_range(values, variable)
        edges = _edges(values, weights, variable.transform)
        shares = np.zeros((len(self.totals), len(edges) - 1))
        bins = edges[1:-1].searchsorted(values, "right")
        np.add.at(shares, (clusters, bins), weights / self.totals[clusters])
        return edges, shares

    def _flush(self, cluster: int, waiting: _Waiting, draw: float | None = None) -> None:
        count, waiting.counts[cluster] = waiting.counts[cluster], 0
        table, weights = waiting.values[cluster, :, :count], waiting.weights[cluster, :count]
        added = Sketch.of(table, weights, draw)
        self._sketches[cluster] = self._sketches[cluster].merged(added)
        self.totals[cluster] += weights.sum()

    def _in_range(self, values: Floats, variable: Variable) -> Floats:
        if variable.dimensions[0] not in periods_of(self._space):
            return values
        values = values.round(9)  # so that a whole hour does not fall into the bin before it
        return (
            variable.transform.wrapped(values) if variable.transform else wrapped(values)
        ).round(9)


def _edges(values: Floats, weights: Floats, transform: Transform | None) -> Floats:
    if transform and transform.period:
        start = transform.wrapped(np.arange(0, transform.period, 0.5)).min()
        return float(start) + np.arange(transform.period + 1.0)
    order = values.argsort()
    low, high = map(float, quantiles(values[order], weights[order], _DRAWN_RANKS))
    if low == high:
        low, high = float(values.min()), float(values.max())
    if low == high:
        half = max(0.5, abs(low) * 1e-9)
        return np.array([low - half, low + half])
    is_whole = bool((values % 1 == 0).all()) and max(-low, high) < 2**51
    is_curved = transform is not None and transform.kind in ("log", "rank")
    if is_whole and (high - low < _BINS or not is_curved):  # as many whole numbers in each bin
        low, high = math.floor(low), math.ceil(high)
        step = max(1, round((high - low + 1) / _BINS))
        return low - 0.5 + step * np.arange((high - low) // step + 2, dtype=np.float64)
    if transform is None or not is_curved:
        return np.unique(np.linspace(low, high, _BINS + 1))
    ends = transform.forward(np.array([low, high]))[0]
    edges = transform.inverse(np.linspace(ends[0], ends[1], _BINS + 1)[:, None])
    edges[[0, -1]] = low - is_whole, high
    return np.unique(np.floor(edges) + 0.5 if is_whole else edges)


@kernel
def _fill(
    rows: Rows,
    columns: Ints,
    weights: Floats,
    labels: Ints,
    draws: Floats,
    totals: Floats,
    counts: Ints,
    values: Floats,
    held: Floats,
    start: int,
) -> int:
    """Let the rows that are drawn wait. It stops at one that fills its cluster's room."""
    for row in range(start, len(rows)):
        own = labels[row]
        least = totals[own] * (1 / _UNTHINNED)  # that a drawn row stands for
        if own >= 0 and draws[row] * least < weights[row]:
            at = counts[own]
            for column in range(len(columns)):
                values[own, column, at] = rows[row, columns[column]]
            held[own, at], counts[own] = max(weights[row], least), at + 1
            if at + 1 == held.shape[1]:
                return row
    return len(rows)
