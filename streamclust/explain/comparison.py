"""Each cluster against all rows, column by column: the figures behind the report's cards.

Without the data, the one real row that each entry holds stands for all of that entry's rows.
"""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.categories import spelled
from streamclust.explain.description import Description
from streamclust.explain.distributions import Distributions
from streamclust.explain.moments import wrapped
from streamclust.explain.pictures.units import Units
from streamclust.explain.sketch import Sketch, quantiles
from streamclust.explain.top_rows import ranked
from streamclust.messages.notation import shortened
from streamclust.model.state import State

N_EXAMPLES = 3
_MOST_COLUMNS = 32  # the most separating ones, from which each card takes its own


class Histogram(NamedTuple):
    units: Units
    edges: Floats  # (bins + 1,) positions on the axis of `units`
    shares: Floats  # (k + 1, bins) with those of all clusters last
    quartiles: Floats  # (k, 3)
    overall_median: float


class TypicalRow(NamedTuple):
    row: int | None  # unknown without the data, which may have come from several inputs
    texts: list[str]  # of the columns that were asked for
    keep: dict[str, Any]


class Comparison:
    """Columns are known by their indices among the description's variables."""

    def __init__(self, state: State, described: Description) -> None:
        self.described, self._state = described, state
        variables = described.variables
        best = list(described.most_separating(_MOST_COLUMNS))
        numbers = [index for index in best if not variables[index].values]
        found = described.distributions or _summary_distributions(state, numbers)
        quartiles = found.quartiles(variables, len(described.columns))
        self.histograms: dict[int, Histogram] = {}
        for index in numbers:
            if histogram := found.histogram(variables[index]):
                edges, shares = histogram
                units = Units(variables[index].transform, edges[-1] - edges[0])
                self.histograms[index] = Histogram(
                    units,
                    units.positions(edges),
                    self._with_total(shares),
                    quartiles[:, index],
                    _median(found.sketches[index], units, state.space.metric),
                )
        # Those that can be shown, with the most separating first.
        self.columns = [at for at in best if at in self.histograms or variables[at].values]

    def most_telling(self, cluster: int, most: int) -> list[int]:
        """The columns in which it differs most from all rows. A few keep one order for all."""
        if len(self.columns) <= most:
            return self.columns
        contrasts, variables = np.abs(self.described.contrasts[cluster]), self.described.variables
        return sorted(self.columns, key=lambda at: -contrasts[variables[at].dimensions].max())[
            :most
        ]

    def value_shares(self, index: int) -> Floats:
        """(k + 1, values) of a categorical column, with those of all clusters last."""
        dimensions = self.described.variables[index].dimensions
        return self._with_total(np.nan_to_num(self.described.means[:, dimensions]))

    def typical_rows(self, cluster: int, indices: list[int]) -> list[TypicalRow]:
        if (examples := self.described.examples) is not None:
            return [
                TypicalRow(own.row, [self._given(at, own.values) for at in indices], own.keep)
                for own in examples[cluster]
            ]
        state, entries = self._state, self._central_entries
        own = entries[state.clustering.entry_labels[entries] == cluster]
        rows = state.space.in_own_units(state.summary.exemplars[own])
        return [TypicalRow(None, [self._held(at, row) for at in indices], {}) for row in rows]

    def _given(self, index: int, values: dict[str, Any]) -> str:
        variable = self.described.variables[index]
        value = values.get(variable.name, "")
        if variable.values or isinstance(value, str | None):
            return shortened(spelled(value))
        return self.histograms[index].units.text(value, 4)

    def _held(self, index: int, row: Floats) -> str:
        variable = self.described.variables[index]
        if variable.values:
            return shortened(spelled(variable.values[variable.commonest(row[None])[0]]))
        return self.histograms[index].units.text(row[index], 4)

    @cached_property
    def _central_entries(self) -> Ints:
        """Those whose rows are nearest to their clusters' centres."""
        state = self._state
        rows, labels = read_only(state.summary.exemplars), state.clustering.entry_labels
        distances = state.space.distances_to(rows, state.clustering.centers, labels.clip(0))
        order, ranks = ranked(labels, distances)
        central: Ints = order[ranks < N_EXAMPLES]
        return central

    def _with_total(self, shares: Floats) -> Floats:
        weights = self.described.weights
        return np.vstack([shares, weights @ shares / (weights.sum() or 1.0)])


def _summary_distributions(state: State, columns: list[int]) -> Distributions:
    summary, clustering = state.summary, state.clustering
    found = Distributions(clustering.centers, state.space, columns)
    so_far = np.zeros(clustering.n_clusters)  # with no weight so far, every entry is taken
    found.add(
        summary.exemplars, summary.weights, clustering.entry_labels, so_far, np.ones(summary.size)
    )
    found.flush()
    return found


def _median(sketch: Sketch, units: Units, metric: str) -> float:
    """Of all clusters together. A circle is cut opposite its mean."""
    values, weights = sketch.values, sketch.weights
    if metric == "haversine":  # a cluster across the date line has longitudes beyond 180
        values = wrapped(values)
    if period := units.period:
        turn = 2 * np.pi / period
        middle = np.angle(weights @ np.exp(1j * turn * values)) / turn
        values = middle + wrapped(values - middle, period)
    order = values.argsort()
    median = quantiles(values[order], weights[order], np.array([0.5]))
    return float(
        (units.transform.wrapped(median.round(9)) if period and units.transform else median)[0]
    )
