"""The whole way from a row's raw columns to its cluster's id, as one expression.

It follows `Encoder` and `Labeller`. What `assign` refuses, such as a latitude of 100, is missing
here, since a query cannot stop to explain.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from streamclust.arrays import LARGEST_VALUE
from streamclust.core.transforms import DAY
from streamclust.export.expressions import MOST_IN_ORDER, Expression, case, joined, parameter
from streamclust.export.lookups import lookup_for
from streamclust.export.recipe import Dimension, Recipe
from streamclust.export.times import EPOCH_WEEKDAY, date_of, local_seconds

_ROUNDING = 1e-14  # engines' logarithms and sines differ by less than this share
_NEGLIGIBLE = 1e-100  # of a scaled number: its square is still far from an underflow
_TINY = 1e-300


def cluster_id(recipe: Recipe, admitted: Expression | None = None) -> Expression:
    """-1 for a stray, and missing for a row that is skipped or not `admitted`."""
    numbers = list(_numbers(recipe.dimensions))
    point = _point(numbers, recipe.metric)
    label = _score(point, recipe).apply("best", [cluster.id for cluster in recipe.clusters])
    pairs = list(zip(numbers, recipe.dimensions, strict=True))
    if ordinary := [_within(number, own.ranges) for number, own in pairs if own.ranges]:
        label = case((joined("both", ordinary), label), otherwise=-1)
    # On the sphere, the first coordinate is computed from all the numbers.
    needed = point[:1] if point is not numbers else [x for x, own in pairs if own.fill is None]
    usable = [number.apply("present") for number in needed]
    usable += [admitted] if admitted else []
    return case((joined("both", usable), label)) if usable else label


def _numbers(dimensions: Sequence[Dimension]) -> Iterator[Expression]:
    lengths = Counter(dimension.column for dimension in dimensions)
    columns: dict[str, Expression] = {}
    for dimension in dimensions:
        if dimension.column not in columns:
            columns[dimension.column] = _column(dimension, lengths[dimension.column])
        value = columns[dimension.column]
        if dimension.element is not None:
            value = value.apply("element", dimension.element)
        if dimension.transform:
            value = _transformed(value, dimension.transform, dimension.time)
        tolerance = _ROUNDING if dimension.transform else 0
        yield _cleaned(value, dimension.codes, dimension.fill, tolerance)


def _column(dimension: Dimension, length: int) -> Expression:
    """What its dimensions share."""
    column, time = dimension.column, dimension.time
    if dimension.element is not None:
        return Expression("vector", data=(column, length)).named("vector")
    if time and not time["ticks"]:
        value = local_seconds(column, time["zone"])
    else:
        value = Expression("number", data=column)
    return _cleaned(value, dimension.raw_codes) if dimension.transform else value


def _cleaned(
    value: Expression, codes: Sequence[float], fill: float | None = None, tolerance: float = 0
) -> Expression:
    """With `fill` in place of null, NaN, infinity and the codes."""
    value = value.named("value")
    are_codes = [
        abs(value - code) <= tolerance * abs(code)
        if tolerance
        else Expression("equal", value, code)
        for code in codes
    ]
    coded = [(joined("either", are_codes), fill)] if codes else []
    return case(*coded, (abs(value) <= LARGEST_VALUE, value), otherwise=fill).named("number")


def _transformed(
    value: Expression, transform: dict[str, Any], time: dict[str, Any] | None
) -> Expression:
    kind: str = transform["kind"]
    if kind == "log":
        factor: float = 1 / transform["unit"]
        return value.apply("sign") * (abs(value) * factor + 1).apply("ln")
    if kind == "rank":
        return _interpolated(value, transform["knots"], transform["ranks"])
    period: int = transform.get("period", 0)
    if time:
        value = value / (time["ticks"] or 1)
        if kind == "days":
            return value / DAY
        if kind == "hour":
            period = DAY
        else:
            days = value // DAY
            value = days + EPOCH_WEEKDAY if kind == "weekday" else date_of(days).month
    return (value % period * (2 * math.pi / period)).apply(transform["axis"])


def _interpolated(value: Expression, knots: Sequence[float], ranks: Sequence[float]) -> Expression:
    slopes = (np.diff(ranks) / np.diff(knots)).tolist()
    pieces = [
        (value < stop, (value - start) * slope + rank)
        for start, stop, slope, rank in zip(knots, knots[1:], slopes, ranks, strict=False)
    ]
    return case((value < knots[0], ranks[0]), *pieces, (value >= knots[-1], ranks[-1]))


def _within(value: Expression, ranges: Sequence[Sequence[float]]) -> Expression:
    return joined("either", [joined("both", [value >= low, value <= high]) for low, high in ranges])


def _point(numbers: list[Expression], metric: str) -> list[Expression]:
    if metric == "cosine":
        numbers = [number.apply("flushed", _TINY * LARGEST_VALUE) for number in numbers]
        length = _norm(numbers, 2).named("length")
        return [(number / case((length >= _TINY, length))).named("point") for number in numbers]
    if metric != "haversine":
        return numbers
    latitude, longitude = (
        case((abs(angle) <= most, angle.apply("flushed", _NEGLIGIBLE) * (math.pi / 180)))
        for angle, most in zip(numbers, (90, 360), strict=True)
    )
    across = latitude.apply("cos")
    point = across * longitude.apply("cos"), across * longitude.apply("sin"), latitude.apply("sin")
    return [coordinate.named("point") for coordinate in point]


def _score(point: Sequence[Expression], recipe: Recipe) -> Expression:
    """A number for each cluster that rises with the distance, or falls with the likelihood."""
    terms = list(_scaled_gaps(point, recipe))
    if recipe.power == 2:
        terms = [gap.apply("square") for gap in terms]
    elif recipe.power == 1:
        terms = list(map(abs, terms))
    elif terms:
        terms = [_norm(terms, recipe.power)]
    terms += _indicators(recipe) if _rounding_breaks_ties(recipe) else _mismatches(recipe)
    total = joined("add", terms) if terms else Expression("constant", data=0)
    return total + parameter(cluster.offset for cluster in recipe.clusters)


def _scaled_gaps(point: Sequence[Expression], recipe: Recipe) -> Iterator[Expression]:
    factors = np.array([cluster.factors for cluster in recipe.clusters])
    centers = np.array([cluster.center for cluster in recipe.clusters])
    gaps = {}
    for index, value in enumerate(point):
        if largest := float(np.abs(factors[..., index]).max()):
            floor, center = _NEGLIGIBLE / largest, centers[:, index]
            flushed = value.apply("flushed", floor)
            gaps[index] = flushed - parameter(np.where(np.abs(center) < floor, 0, center))
    if factors.ndim == 2:
        yield from (gap * parameter(factors[:, index]) for index, gap in gaps.items())
        return
    factors[np.abs(factors) < _ROUNDING**2 * np.abs(factors).max(axis=1, keepdims=True)] = 0
    for row in factors.transpose(1, 2, 0):
        if terms := [gap * parameter(row[at]) for at, gap in gaps.items() if row[at].any()]:
            yield joined("add", terms)


def _norm(values: Sequence[Expression], power: float) -> Expression:
    """The powers are of shares of the values' sum, and so neither overflow nor all vanish."""
    size = joined("add", list(map(abs, values))).named("size")
    shares = ((abs(value) / size).apply("flushed", _TINY ** (1 / power)) for value in values)
    powers = joined("add", [share**power for share in shares])
    return case((size <= 0, 0), otherwise=size * powers ** (1 / power))


def _mismatches(recipe: Recipe) -> Iterator[Expression]:
    for index, category in enumerate(recipe.categories):
        modes = [cluster.modes[index] for cluster in recipe.clusters]
        values = list(dict.fromkeys(modes))  # any other value mismatches every cluster
        found = Expression("category", data=(category.column, lookup_for(values, category.kind)))
        is_mode = Expression("equal", found.named("category"), parameter(map(values.index, modes)))
        yield case((is_mode, 0), otherwise=category.mismatch)


def _rounding_breaks_ties(recipe: Recipe) -> bool:
    """Clusters that differ only in their modes are often equally near, but for the last digit."""
    if not recipe.categories:
        return False
    weights = [category.mismatch for category in recipe.categories]
    is_exact = not recipe.dimensions and all((1024 * weight).is_integer() for weight in weights)
    centers = {tuple(np.multiply(own.center, own.factors)) for own in recipe.clusters}
    width = len(recipe.dimensions) + sum(len(own.indicators) for own in recipe.categories)
    return not is_exact and len(centers) < len(recipe.clusters) and width <= MOST_IN_ORDER


def _indicators(recipe: Recipe) -> list[Expression]:
    """The mismatches as `assign` adds them: a term for each value. It is longer and slower."""
    terms = {}
    for index, category in enumerate(recipe.categories):
        lookup = lookup_for(category.values, category.kind)
        found = Expression("category", data=(category.column, lookup)).named("category")
        modes = np.array([category.values.index(own.modes[index]) for own in recipe.clusters])
        positions = [*range(len(category.values)), -1]
        for position, dimension in zip(positions, category.indicators, strict=True):
            if_so, if_not = (
                parameter(category.mismatch / 2 * ((modes == position) != own))
                for own in (True, False)
            )
            terms[dimension] = case((Expression("equal", found, position), if_so), otherwise=if_not)
    return [terms[dimension] for dimension in sorted(terms)]
