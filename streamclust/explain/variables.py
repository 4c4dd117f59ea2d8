"""The columns as users know them, and the dimensions of a point that stand for each."""

from typing import NamedTuple

from streamclust.arrays import Floats, Ints
from streamclust.core.categories import Value
from streamclust.model.state import State

OTHER = "(other)"  # all the values of a column that the model does not count by themselves


class Variable(NamedTuple):
    """A number has one dimension. A categorical column has an indicator for each of `values`."""

    name: str
    dimensions: list[int]
    values: tuple[Value, ...] = ()  # the last is `OTHER`; a number has none

    def commonest(self, means: Floats) -> Ints:
        """For each of `means` (n, d), an index into `dimensions`: that of its largest share."""
        found: Ints = means[:, self.dimensions].argmax(axis=1)
        return found


def variables_of(state: State) -> list[Variable]:
    """In the model's order, in which numbers come first."""
    categories = state.space.categories
    numbers = state.encoder.dimensions if categories is None else categories.numbers
    variables = [Variable(name, [dimension]) for dimension, name in enumerate(numbers)]
    if categories is not None:
        values_of: list[dict[int, Value]] = [{} for _ in categories.columns]  # by dimension
        for dimension, (column, value) in enumerate(categories.known, categories.n_columns):
            values_of[column][dimension] = value
        for name, values in zip(categories.columns, values_of, strict=True):
            values[len(variables)] = OTHER
            variables.append(Variable(name, list(values), tuple(values.values())))
    return variables
