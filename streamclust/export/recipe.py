"""The figures that label a row, and nothing else of a model. docs/export.md explains each field."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from streamclust.arrays import LARGEST_VALUE
from streamclust.core.categories import Value
from streamclust.core.clustering import Clustering
from streamclust.core.filtered import FilteredClustering
from streamclust.core.transforms import Transform
from streamclust.errors import OptionError
from streamclust.messages.message import Message
from streamclust.model.state import State

_HEADER = {"format": "streamclust-export", "version": 1}


@dataclass(frozen=True)
class Dimension:
    """One number of a row's point."""

    column: str
    element: int | None  # its position, in a column of vectors
    time: dict[str, Any] | None  # the zone and the ticks, in a column of times
    raw_codes: list[float]  # values that mean missing, before the transform
    transform: dict[str, Any] | None  # its kind, and that kind's figures
    codes: list[float]  # and after it
    fill: float | None
    ranges: list[list[float]]  # if there are any, a value outside them all makes its row a stray


@dataclass(frozen=True)
class Category:
    column: str
    kind: str  # as in `Categories`
    mismatch: float  # what a value other than a cluster's mode adds to its score
    values: list[Value]  # those that the model knows
    indicators: list[int]  # their dimensions in the model's own points, and last that of all others


@dataclass(frozen=True)
class Cluster:
    """A row's score is `offset + sum(abs(factors * (point - center)) ** power)` and its mismatches.

    The factors of a full covariance are a lower triangular matrix, which multiplies the gaps.
    """

    id: int
    name: str | None
    center: list[float]
    factors: list[float] | list[list[float]]
    offset: float
    modes: list[Value]


@dataclass(frozen=True)
class Recipe:
    """The least score wins, and of equal scores the first."""

    method: str
    metric: str
    power: float
    where: str | None
    zones: dict[str, str]  # of the times in the condition
    dimensions: list[Dimension]
    categories: list[Category]
    clusters: list[Cluster]  # by rising id

    @classmethod
    def of(cls, state: State) -> "Recipe":
        _check_rule(state)
        return cls(
            state.options.method,
            state.options.metric,
            float(state.space.p),
            state.layout.where,
            state.layout.zones,
            list(_dimensions(state)),
            list(_categories(state)),
            list(_clusters(state)),
        )

    @property
    def columns(self) -> list[str]:
        numbers = (dimension.column for dimension in self.dimensions)
        return list(dict.fromkeys([*numbers, *(category.column for category in self.categories)]))

    def to_json(self) -> str:
        return json.dumps(_HEADER | asdict(self), indent=1, allow_nan=False)


def is_json_export(start: bytes) -> bool:
    """Of a file's first bytes."""
    return json.dumps(_HEADER["format"]).encode() in start


def _check_rule(state: State) -> None:
    clustering = state.clustering
    if isinstance(clustering, FilteredClustering):
        raise OptionError(
            Message(
                "A model with {--remove-outliers} cannot be exported, since it needs its whole "
                "summary to tell which rows are noise. Use `assign`, or `recluster` without that."
            )
        )
    # A subclass may have any rule of its own.
    if clustering.anchors is not None or type(clustering).label is not Clustering.label:
        raise OptionError(
            Message(
                "A {method} model cannot be exported, since it does not label a row by its nearest "
                "centre or medoid, or its likeliest component. Use `assign`, or `recluster` with "
                "a method that does, such as {--method:kmeans}.",
                method=state.options.method,
            )
        )


def _dimensions(state: State) -> Iterator[Dimension]:
    encoder, layout = state.encoder, state.layout.numeric
    sources: list[tuple[str, int | None, Transform | None, int]] = []
    for column, length in zip(layout.columns, layout.lengths, strict=True):
        if transforms := layout.transforms_of(column):
            sources += [
                (column, None, own, axis) for own in transforms for axis in range(own.width)
            ]
        else:
            elements: Iterable[int | None] = range(length) if length else [None]
            sources += [(column, element, None, 0) for element in elements]
    codes = encoder.codes + encoder.fences.codes
    for index, (column, element, own, axis) in enumerate(sources):
        ends = np.clip(encoder.fences.ends.get(index, []), -LARGEST_VALUE, LARGEST_VALUE)
        yield Dimension(
            column,
            element,
            {"zone": own.zone, "ticks": own.ticks or None} if own and own.is_time else None,
            _as_stored(own.codes if own else ()),
            _figures(own, axis) if own else None,
            _as_stored(code for dimension, code in codes if dimension == index),
            None if encoder.fill is None else float(encoder.fill[index]),
            ends.reshape(-1, 2).tolist() if (np.abs(ends) < LARGEST_VALUE).any() else [],
        )


def _figures(transform: Transform, axis: int) -> dict[str, Any]:
    figures: dict[str, Any] = {"kind": transform.kind}
    if transform.period:
        figures |= {"period": transform.period, "axis": ("cos", "sin")[axis]}
    elif transform.kind == "log":
        figures |= {"unit": transform.unit}
    elif transform.kind == "rank":
        figures |= {"knots": list(transform.knots), "ranks": list(transform.ranks)}
    return figures


def _as_stored(codes: Iterable[float]) -> list[float]:
    """Each also as a float32 column rounds it."""
    with np.errstate(over="ignore"):
        forms = {float(form) for code in codes for form in (code, np.float32(code))}
    return sorted(filter(np.isfinite, forms))


def _categories(state: State) -> Iterator[Category]:
    if (known := state.space.categories) is not None:
        # Two indicators differ in a mismatch, and all those of a column have one factor.
        factors = state.space.scale[len(known.numbers) : known.n_columns].tolist()
        for index, (column, factor) in enumerate(zip(known.columns, factors, strict=True)):
            values = [value for owner, value in known.known if owner == index]
            indicators = [known.dimension_of(index, value) for value in values]
            indicators.append(len(known.numbers) + index)
            yield Category(column, known.kinds[index], 2 * factor * factor, values, indicators)


def _clusters(state: State) -> Iterator[Cluster]:
    space, clustering, identified = state.space, state.clustering, state.identified
    known, mixture = space.categories, clustering.mixture
    width = len(known.numbers) if known else len(space.scale)
    named = known.by_name(clustering.centers) if known else clustering.centers
    for index, id_ in enumerate(identified.ids.tolist()):
        yield Cluster(
            id_,
            identified.names.get(id_),
            clustering.centers[index, :width].tolist(),
            (mixture.whiteners[index] if mixture else space.scale[:width]).tolist(),
            -2 * float(mixture.log_peaks[index]) if mixture else 0.0,
            named[index, width:].tolist(),
        )
