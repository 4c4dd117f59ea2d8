"""How each number is distributed in each cluster: its quartiles, and a histogram."""

from collections.abc import Container, Sequence
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.core.transforms import Transform
from streamclust.explain.moments import wrapped
from streamclust.explain.sketch import Sketch, quantiles
from streamclust.explain.variables import Variable
from streamclust.kernels.jit import kernel

_QUARTILES = np.array([0.25, 0.5, 0.75])
# Once a cluster has more rows than this, ever fewer are drawn, and each stands for more. That gives
# a median a standard error of 0.14% in rank, and spares sorting most rows of a large source.
_UNTHINNED = 1 << 16
# Each merge walks a whole sketch, so rows wait until there are enough: within these limits, as
# many as fit in so many values for all clusters.
_WAITING_VALUES, _WAITING_ROWS = 1 << 21, (1000, 8000)
_BINS = 20
_DRAWN_RANKS = np.array([0.005, 0.995])  # a histogram's ends, so that a far row squeezes nothing


class _Waiting(NamedTuple):
    counts: Ints  # (k,)
    values: Floats  # (k, columns, rows)
    weights: Floats  # (k, rows)


class Distributions:
    """Each cluster's sketch of some numbers, which are `columns` of `Space.in_own_units`."""

    def __init__(self, n_clusters: int, columns: Sequence[int], circles: Container[int]) -> None:
        self.columns, self._circles = list(columns), circles
        self._sketches = [Sketch.empty(len(columns))] * n_clusters
        self._totals = np.zeros(n_clusters)  # the weight in each sketch
        self._random = np.random.default_rng(0)
        self._waiting: _Waiting | None = None

    def add(self, rows: Rows, weights: Floats, labels: Ints, draws: Floats) -> None:
        """In `rows`, a circle is cut opposite the cluster's centre. `draws` are uniform."""
        if not self.columns:
            return
        if self._waiting is None:
            k, width = len(self._totals), len(self.columns)
            length = int(np.clip(_WAITING_VALUES // (k * width), *_WAITING_ROWS))
            arrays = np.empty((k, width, length)), np.empty((k, length))
            self._waiting = _Waiting(np.zeros(k, np.int64), *arrays)
        given = rows, np.array(self.columns), np.array(weights), labels, draws, self._totals
        row = -1
        while (row := _fill(*given, *self._waiting, row + 1)) < len(rows):
            self._flush(int(labels[row]), self._waiting)

    def close(self) -> None:
        if self._waiting is not None:
            for cluster in np.flatnonzero(self._waiting.counts).tolist():
                self._flush(cluster, self._waiting)
        self._waiting = None

    def merge(self, other: "Distributions") -> None:
        """Both have been closed."""
        self._sketches = list(map(Sketch.merged, self._sketches, other._sketches))
        self._totals += other._totals

    def quartiles(self, variables: Sequence[Variable], width: int) -> Floats:
        """(k, width, 3). On a circle they go forwards, as from 23:00 to 01:00."""
        found = np.full((len(self._totals), width, 3), np.nan)
        for at, column in enumerate(self.columns):
            for cluster in np.flatnonzero(self._totals):
                found[cluster, column] = quantiles(*self._sketches[cluster].column(at), _QUARTILES)
            found[:, column] = self._in_range(found[:, column], variables[column])
        return found

    def histogram(self, variable: Variable) -> tuple[Floats, Floats] | None:
        if variable.dimensions[0] not in self.columns or not self._totals.any():
            return None
        at = self.columns.index(variable.dimensions[0])
        parts = [sketch.column(at) for sketch in self._sketches]
        clusters = np.arange(len(parts)).repeat([len(values) for values, _ in parts])
        values, weights = np.hstack(parts)
        values = self._in_range(values, variable)
        edges = _edges(values, weights, variable.transform)
        shares = np.zeros((len(parts), len(edges) - 1))
        bins = edges[1:-1].searchsorted(values, "right")
        np.add.at(shares, (clusters, bins), weights / self._totals[clusters])
        return edges, shares

    def _flush(self, cluster: int, waiting: _Waiting) -> None:
        count, waiting.counts[cluster] = waiting.counts[cluster], 0
        table, weights = waiting.values[cluster, :, :count], waiting.weights[cluster, :count]
        added = Sketch.of(table, weights, self._random.random())
        self._sketches[cluster] = self._sketches[cluster].merged(added)
        self._totals[cluster] += weights.sum()

    def _in_range(self, values: Floats, variable: Variable) -> Floats:
        if variable.dimensions[0] not in self._circles:
            return values
        values = values.round(9)  # so that a whole hour does not fall into the bin before it
        return (
            variable.transform.wrapped(values) if variable.transform else wrapped(values)
        ).round(9)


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
