"""Make the transforms that were asked for, or pick them, from a sample of each column."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from streamclust.arrays import Block, Floats, as_rows
from streamclust.core.fences import Fences, find_codes
from streamclust.core.transforms import PERIODS, Transform
from streamclust.errors import InputError
from streamclust.io.choosing.survey import Tally, sample_rows, survey
from streamclust.io.choosing.times import spell_dates
from streamclust.io.faults import no_such_column
from streamclust.io.layout import Layout
from streamclust.io.source import Source
from streamclust.io.times import zone_of
from streamclust.io.values import EMPTY, NUMBER, TEXT, TIME, kind_of, plain_type
from streamclust.messages.message import Message, Option
from streamclust.messages.wording import printable, quote
from streamclust.options import Options
from streamclust.tree.screening.screen import Screen

Samples = Mapping[str, tuple[Floats, Floats]]  # by column: some of its values, and their weights

_OF_AMOUNTS = ("log", "rank")
_STEPS = 60  # between the knots of a rank. More would only lengthen an exported query.
_SMALL_AMOUNT = 0.05  # the quantile of the sizes that a logarithm must still tell apart
# A column is skewed if its middle 98% are about as skewed as an exponential distribution's.
_TRIMMED, _SKEWED, _FEWEST_DISTINCT = 0.01, 1.2, 10
_UNIX_SECONDS = 1e8, 4.1e9  # from 1973 to 2100


def named_transforms(source: Source, options: Options) -> list[Transform]:
    """Those of the columns that the options name. `fitted` gives them their figures."""
    named = [(name, kind) for name, kind in options.transform if name is not None]
    for name, _ in named:
        if name not in source.schema.names:
            raise no_such_column(name, source.schema.names, source.name)
    tallies = survey(source, list(dict(named)), sample_rows(source))
    return [_transform(source, name, kind, tallies[name]) for name, kind in named]


def sampled_columns(layout: Layout, options: Options) -> list[str]:
    """Those whose transforms depend on their values."""
    kinds = {transform.column: transform.kind for transform in layout.transforms}
    otherwise = "log" if (None, "auto") in options.transform else None
    columns = zip(layout.numeric.columns, layout.lengths, strict=False)
    return [
        name for name, length in columns if not length and kinds.get(name, otherwise) in _OF_AMOUNTS
    ]


def first_samples(source: Source, names: Sequence[str]) -> Samples:
    tallies = survey(source, names, sample_rows(source))
    values = {name: tally.finite_numbers for name, tally in tallies.items()}
    return {name: (own, np.ones(len(own))) for name, own in values.items()}


def fitted(layout: Layout, options: Options, samples: Samples) -> Layout:
    """With the figures of its transforms, and any that `auto` picks."""
    transforms, picked = [], []
    for name in layout.numeric.columns:
        own = [transform for transform in layout.transforms if transform.column == name]
        codes = tuple(code for column, code in options.missing_value if column in (None, name))
        if name in samples:
            values, weights, found = _ordinary(*samples[name], codes, options.scale == "auto")
            if not own and (kind := _for_skew(values, weights)):
                own = [Transform(name, kind)]
                picked.append(f"{name}={kind}")
            own = [_with_figures(transform, values, weights) for transform in own]
            if own and own[0].kind == "rank":  # which leaves the scan no gap to find them by
                codes += found
        if own and own[0].ticks:
            codes += (0.0,)  # as a Unix time, it stands for "never"
        transforms += [replace(transform, codes=codes) for transform in own]
    notes = [*layout.notes, *_notes(picked, options)]
    return replace(layout, transforms=tuple(transforms), notes=notes)


def _transform(source: Source, name: str, kind: str, tally: Tally) -> Transform:
    stored = plain_type(source.schema.field(name).type)
    holds, values = kind_of(stored), tally.finite_numbers
    if holds in (TEXT, EMPTY) and tally.usable > tally.other:
        holds = NUMBER
    if kind in _OF_AMOUNTS:
        if holds == NUMBER or not tally.usable + tally.other:
            return Transform(name, kind)
        raise _unfit(name, kind, holds, "numbers. Dates take days, hour, weekday or month")
    if getattr(stored, "extension_name", None):
        raise _unfit(name, kind, "periods or another extension type", "plain dates and times")
    if holds in (TIME, TEXT, EMPTY):
        return Transform(name, kind, is_time=True, zone=zone_of(stored))
    if holds == NUMBER and len(values):
        if spell_dates(np.extract(values > 0, values) if values.max() > 0 else values):
            raise _unfit(name, kind, "dates as digits", "them as dates, or as text like 2024-01-31")
        for ticks in (1, 1e3, 1e6, 1e9):
            if _UNIX_SECONDS[0] <= np.median(values) / ticks <= _UNIX_SECONDS[1]:
                return Transform(name, kind, is_time=True, ticks=ticks)
        if 0 <= np.median(values) <= PERIODS.get(kind, -1):
            return Transform(name, kind)
        holds = f"numbers such as {np.median(values):g}"
    small = f", or numbers up to {PERIODS[kind]}" if kind in PERIODS else ""
    raise _unfit(name, kind, holds, f"dates, times or Unix times{small}")


def _unfit(name: str, kind: str, holds: str, takes: str) -> InputError:
    text = "Column {column} holds {holds}, but {--transform} {how} takes {takes}."
    return InputError(Message(text, column=quote(name), holds=holds, how=kind, takes=takes))


def _ordinary(
    values: Floats, weights: Floats, codes: tuple[float, ...], finds_codes: bool
) -> tuple[Floats, Floats, tuple[float, ...]]:
    """The values that are not wild, rising; their weights; and the codes that were found."""
    is_kept = weights > 0
    for _, found in find_codes(values[:, None], tuple((0, code) for code in codes)):
        is_kept &= ~found
    values, weights, fences = values[is_kept], weights[is_kept], Fences()
    if finds_codes and len(values):
        block = Block(as_rows(values[:, None]), weights, np.arange(len(values)))
        ends = values.min(keepdims=True), values.max(keepdims=True)
        fences = Screen.empty(1, has_one_unit=False).with_block(block, *ends, []).fences
    order = np.argsort(values, kind="stable")
    order = order[~fences.are_wild(values[order, None])]
    return values[order], weights[order], tuple(code for _, code in fences.codes)


def _with_figures(transform: Transform, values: Floats, weights: Floats) -> Transform:
    if transform.kind == "log":
        sizes = np.abs(values[values != 0])
        small = np.quantile(sizes, _SMALL_AMOUNT) if len(sizes) else 1.0
        return replace(transform, unit=float(min(1, 10 ** np.ceil(np.log10(max(small, 1e-100))))))
    if len(values) == 0:
        raise InputError(f"Column {quote(transform.column)} has no value to rank.")
    shares = np.append(0, np.cumsum(weights) / weights.sum())
    knots = np.unique(values[shares[1:-1].searchsorted(np.linspace(0, 1, _STEPS + 1))])
    # Equal values share the middle of their ranks.
    ranks = (shares[values.searchsorted(knots)] + shares[values.searchsorted(knots, "right")]) / 2
    return replace(transform, knots=tuple(knots.tolist()), ranks=tuple(ranks.tolist()))


def _for_skew(values: Floats, weights: Floats) -> str | None:
    """A logarithm if that mends the skew, since it keeps how far values are apart; else ranks."""
    shares = np.cumsum(weights) / (weights.sum() or 1)
    is_inner = (shares > _TRIMMED) & (shares < 1 - _TRIMMED)
    values, weights = values[is_inner], weights[is_inner]
    if len(np.unique(values)) < _FEWEST_DISTINCT or abs(_skewness(values, weights)) < _SKEWED:
        return None
    [logs] = _with_figures(Transform("", "log"), values, weights).forward(values)
    if abs(_skewness(logs, weights)) < _SKEWED:
        return "log"
    # Nothing evens out a column that is mostly one value, but a logarithm draws in its tail.
    is_mostly_zero = np.average(values == 0, weights=weights) > 1 / 2
    return "log" if is_mostly_zero else "rank"


def _skewness(values: Floats, weights: Floats) -> float:
    gaps = values - np.average(values, weights=weights)
    gaps /= np.abs(gaps).max() or 1
    third, second = (np.average(gaps**power, weights=weights) for power in (3, 2))
    return float(third / (second**1.5 or 1))


def _notes(picked: Sequence[str], options: Options) -> Iterator[Message]:
    if picked:
        text = "Evening out the skewed columns as with {option}."
        option = Option("transform", printable(",".join(picked)))
        yield Message(text, kind="transforms", option=option)
    elif (None, "auto") in options.transform:
        yield Message("No further column is skewed enough for a transform.", kind="transforms")
