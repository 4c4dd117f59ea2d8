"""Where the entries lie on a flat map: by two columns, or by their principal components."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats
from streamclust.core.categories import spelled
from streamclust.errors import OptionError
from streamclust.explain.pictures.units import Units
from streamclust.explain.variables import OTHER, Variable, variables_of
from streamclust.io.faults import no_such_column
from streamclust.kernels.threads import limiting_blas
from streamclust.messages.message import Message
from streamclust.messages.notation import shortened
from streamclust.model.state import State

_SPARE_DIRECTIONS, _ITERATIONS = 10, 6  # of the subspace iteration
_MOST_NAMED_COLUMNS = 40  # among more, no few columns stand for a component
_BULK = (0.1, 0.9)  # the ranks of its ends
_MOST_TERMS = 4  # in the name of a component
_MOST_VALUES = 12  # on a categorical axis
_JITTER = 0.35  # of the step between two values, so that their entries do not hide each other


class Coordinate(NamedTuple):
    label: str
    entries: Floats  # (m,)
    values: Sequence[str] = ()  # of a categorical column: those at 0, 1, 2 and so on
    units: Units | None = None  # of a numeric column


class Plane(NamedTuple):
    x: Coordinate
    y: Coordinate
    is_blended: bool = False  # its axes are principal components

    @property
    def entries(self) -> Floats:
        return np.column_stack([self.x.entries, self.y.entries])


def plane_of(state: State, axes: Sequence[str] = ()) -> Plane:
    variables = variables_of(state)
    names = [variable.name for variable in variables]
    if not axes and len(names) == 1:
        ids = np.append(state.identified.ids, -1).astype(np.float64)
        by_cluster = Coordinate("segment", ids[state.clustering.entry_labels])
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
    x, y = (_coordinate(state, variables[names.index(name)]) for name in axes)
    return Plane(x, y)


def _coordinate(state: State, variable: Variable) -> Coordinate:
    """Along a categorical column, an entry lies near its commonest value."""
    label = shortened(variable.name, 60)
    entries = state.space.in_own_units(state.summary.means)
    if not variable.values:
        (dimension,) = variable.dimensions
        units = Units(variable.transform)
        label += f" ({units.note})" if units.note else ""
        return Coordinate(label, units.positions(entries[:, dimension]), units=units)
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
    variables = variables_of(state, in_own_units=False)

    def coordinate(axis: int) -> Coordinate:
        label = f"blend {axis + 1} of the columns"
        if len(variables) <= _MOST_NAMED_COLUMNS:
            label = _meaning(directions[:, axis], variables)
        label += f" ({variances[-1 - axis] / (total or 1):z.0%} of all variation)"
        return Coordinate(label, _with_short_tails(entries[:, axis], shares))

    return Plane(coordinate(0), coordinate(1), is_blended=True)


def _with_short_tails(positions: Floats, shares: Floats) -> Floats:
    """Far beyond the bulk, distances shrink to their logarithm, so that the bulk has room."""
    low, high = np.quantile(positions, _BULK, weights=shares, method="inverted_cdf")
    if not (unit := (high - low) / 8):
        return positions
    near = positions.clip(low - 3 * unit, high + 3 * unit)
    beyond = positions - near
    drawn: Floats = near + np.sign(beyond) * unit * np.log1p(np.abs(beyond) / unit)
    return drawn


def _meaning(loadings: Floats, variables: Sequence[Variable]) -> str:
    """What is so further along a direction, such as "higher distance, colour more often red"."""
    terms = []
    for whole_name, dimensions, values, transform in variables:
        name, first = shortened(whole_name), dimensions[0]
        if values:
            likeliest = loadings[dimensions].argmax()
            value = shortened(spelled(values[likeliest]))
            terms.append((np.linalg.norm(loadings[dimensions]), f"{name} more often {value}"))
        elif transform and transform.period:
            pair = loadings[first : first + 2]
            peak = Units(transform).text(round(transform.inverse(pair[None])[0]))
            terms.append((np.linalg.norm(pair), f"{name} nearer {peak}"))
        else:
            is_date = transform is not None and transform.kind == "days"
            less, more = ("earlier", "later") if is_date else ("lower", "higher")
            terms.append((abs(loadings[first]), f"{more if loadings[first] > 0 else less} {name}"))
    terms.sort(key=lambda term: -term[0])
    return ", ".join(text for size, text in terms[:_MOST_TERMS] if size >= terms[0][0] / 2)
