"""Where the entries lie on a flat map: by two columns, or by their principal components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats
from streamclust.core.categories import spelled
from streamclust.errors import OptionError
from streamclust.explain.variables import OTHER, Variable, variables_of
from streamclust.io.faults import no_such_column
from streamclust.kernels.threads import limiting_blas
from streamclust.messages.message import Message
from streamclust.messages.notation import shortened
from streamclust.model.state import State

_SPARE_DIRECTIONS, _ITERATIONS = 10, 6  # of the subspace iteration
_MOST_NAMED_COLUMNS = 40  # among more, no few columns stand for a component
_LONGEST_LABEL = 85  # letters that fit along the shorter side of the map
_MOST_VALUES = 12  # on a categorical axis
_JITTER = 0.35  # of the step between two values, so that their entries do not hide each other


class Coordinate(NamedTuple):
    label: str
    entries: Floats  # (m,)
    values: Sequence[str] = ()  # of a categorical column: those at 0, 1, 2 and so on


class Plane(NamedTuple):
    x: Coordinate
    y: Coordinate

    @property
    def entries(self) -> Floats:
        return np.column_stack([self.x.entries, self.y.entries])


def plane_of(state: State, axes: Sequence[str] = ()) -> Plane:
    variables = variables_of(state)
    names = [variable.name for variable in variables]
    if not axes and len(names) == 1:
        ids = np.append(state.identified.ids, -1).astype(np.float64)
        by_cluster = Coordinate("cluster", ids[state.clustering.entry_labels])
        return Plane(_coordinate(state, variables[0]), by_cluster)
    if not axes and len(names) > 2:
        return _principal_plane(state)
    if not axes:
        axes = names[::-1] if state.space.metric == "haversine" else names
    if len(axes) != 2:
        template = "A map has two axes, not {count:,}. Name two columns: {--axes:A,B}."
        raise OptionError(Message(template, count=len(axes)))
    for name in axes:
        if name not in names:
            raise no_such_column(name, names, "The model")
    return Plane(*(_coordinate(state, variables[names.index(name)]) for name in axes))


def _coordinate(state: State, variable: Variable) -> Coordinate:
    """Along a categorical column, an entry lies near its commonest value."""
    label = shortened(variable.name, 60)
    entries = state.space.in_own_units(state.summary.means)
    if not variable.values:
        (dimension,) = variable.dimensions
        return Coordinate(label, entries[:, dimension])
    modes, other = variable.commonest(entries), len(variable.values) - 1
    weights = np.bincount(modes, state.summary.weights, other + 1)[:other]
    named = np.argsort(-weights, kind="stable")[: min(_MOST_VALUES, np.count_nonzero(weights))]
    positions = np.full(other + 1, float(len(named)))  # the rest share the last one
    positions[named] = np.arange(len(named))
    values = [spelled(variable.values[index]) for index in named]
    if positions[modes].max() == len(named):
        values.append(OTHER)
    jitter = np.random.default_rng(variable.dimensions).uniform(-_JITTER, _JITTER, len(modes))
    return Coordinate(label, positions[modes] + jitter, values)


@limiting_blas()
def _principal_plane(state: State) -> Plane:
    summary, scale = state.summary, state.space.scale
    shares = summary.weights / summary.weights.sum()
    middle = summary.means[0] + shares @ (summary.means - summary.means[0])
    gaps = (summary.means - middle) * scale
    weighted = gaps * np.sqrt(shares)[:, None]
    basis = np.random.default_rng(0).normal(size=(summary.width, 2 + _SPARE_DIRECTIONS))
    for _ in range(_ITERATIONS):
        basis = np.linalg.qr(weighted.T @ (weighted @ basis))[0]
    projected = weighted @ basis
    variances, rotation = np.linalg.eigh(projected.T @ projected)
    directions = (basis @ rotation)[:, [-1, -2]]  # the variances rise
    # A direction's sign is arbitrary, so its largest loading is made positive.
    directions *= np.sign(directions[np.abs(directions).argmax(axis=0), [0, 1]])
    total = (weighted**2).sum() + summary.squared_errors(scale).sum() / summary.weights.sum()

    entries = gaps @ directions

    def coordinate(axis: int) -> Coordinate:
        label = f"component {axis + 1}, {variances[-1 - axis] / (total or 1):z.0%} of the variance"
        if len(variables_of(state)) <= _MOST_NAMED_COLUMNS:
            room = _LONGEST_LABEL - len(label)
            label += f" ({_main_dimensions(directions[:, axis], state.encoder.dimensions, room)})"
        return Coordinate(label, entries[:, axis])

    return Plane(coordinate(0), coordinate(1))


def _main_dimensions(loadings: Floats, names: Sequence[str], room: int) -> str:
    """Such as "+distance -air_time" or "+colour=red": up to three that fit in `room` letters."""
    sizes = np.abs(loadings)
    main = [index for index in np.argsort(-sizes)[:3] if sizes[index] > sizes.max() / 2]
    terms = [("+" if loadings[index] > 0 else "-") + names[index] for index in main]
    while len(terms) > 1 and len(" ".join(terms)) > room:
        terms.pop()
    return shortened(" ".join(terms), room)
