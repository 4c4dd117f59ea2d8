"""The columns as users know them, and the dimensions of a point that stand for each."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.core.categories import Value, canonical
from streamclust.core.space import Space
from streamclust.core.transforms import Feature, Transform
from streamclust.encoding.batches import EncodedBatch
from streamclust.model.state import State

OTHER = "(other)"  # all the values of a column that the model does not count by themselves


class Variable(NamedTuple):
    """A number has one dimension. A categorical column has an indicator for each of `values`."""

    name: str
    dimensions: list[int]
    values: tuple[Value, ...] = ()  # the last is `OTHER`; a number has none
    transform: Transform | None = None

    def commonest(self, means: Floats) -> Ints:
        """For each of `means` (n, d), an index into `dimensions`: that of its largest share."""
        found: Ints = means[:, self.dimensions].argmax(axis=1)
        return found

    def text(self, value: float) -> str | None:
        """A date, an hour, a weekday or a month as people write it. None for a plain number."""
        return self.transform.text(value) if self.transform else None


def variables_of(state: State, in_own_units: bool = True) -> list[Variable]:
    """In the model's order, in which numbers come first.

    Their dimensions are the columns of `Space.in_own_units`, or else those of a point.
    """
    categories, features = state.space.categories, state.layout.numeric.features
    columns = state.space.own_columns if in_own_units else np.arange(state.summary.width)
    variables = [Variable(name, [int(columns[at])], (), own) for name, at, own in features]
    if categories is not None:
        values_of: list[dict[int, Value]] = [{} for _ in categories.columns]  # by dimension
        for dimension, (column, value) in enumerate(categories.known, categories.n_columns):
            values_of[column][int(columns[dimension])] = value
        for other, (name, values) in enumerate(
            zip(categories.columns, values_of, strict=True), len(categories.numbers)
        ):
            values[int(columns[other])] = OTHER
            variables.append(Variable(name, list(values), tuple(values.values())))
    return variables


def own_numbers(
    rows: Rows, which: Ints, features: Sequence[Feature], columns: Sequence[int]
) -> Floats:
    """(columns, which) some columns of `in_own_units`, without converting the others."""
    if not features:
        return rows.T[np.ix_(np.array(columns, np.int64), which)].astype(np.float64, copy=False)
    rows = rows[which]
    return np.reshape([features[at].values(rows) for at in columns], (len(columns), len(which)))


def categorical_values(batch: EncodedBatch, index: int, space: Space) -> list[Value]:
    """Those of a usable row as they were read, since a point does not tell pooled values apart."""
    if (categories := space.categories) is None:
        return []
    row = batch.raw.rows[batch.usable.numbers[index] - batch.first_number]
    codes = row[len(categories.numbers) :].astype(int)
    columns = zip(batch.raw.legend, codes, categories.kinds, strict=True)
    return [canonical(values[code], kind) for values, code, kind in columns]
