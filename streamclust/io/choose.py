"""Decide which columns are clustered, and say why.

The choice rests on names, types and the values in a fixed number of first rows, so it is the same
for every format and every cut into files. A column that looks empty there is counted in full.
"""

import contextlib
import dataclasses
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.errors import InputError, OptionError
from streamclust.io.inputs import PANDAS_INDEX, is_bare
from streamclust.io.layout import MAX_WIDTH, Layout
from streamclust.io.source import Source
from streamclust.io.spelling import looks_like_number
from streamclust.io.survey import Tally, is_untyped, survey
from streamclust.io.suspects import name_words, suspect_columns
from streamclust.io.values import EMPTY, NUMBER, TEXT, VECTOR, kind_of
from streamclust.options.declare import flag
from streamclust.options.table import ColumnOptions
from streamclust.wording import counted, listing, no_such_column, quote

_SAMPLE_ROWS = 8192
_SAMPLE_VALUES = 1 << 19  # fewer rows of a wide table
_FEWEST_SAMPLE_ROWS = 256  # and all that is looked at of a list column
_COMPARED_FILES = 8  # a look at every file's columns would slow a source of many
_STRAY_SHARE = 0.1  # more words than this make a column text

_IDENTIFIER_ENDINGS = {"id", "ids", "uuid", "guid"}
_IDENTIFIERS = {"index", "idx", "row", "rowid", "rownames", "row number", "row num"}
_TARGETS = {"label", "labels", "cluster", "target", "class"}
_UNNAMED = re.compile(r"|__index_level_\d+__|Unnamed: \d+|__null_dask_index__")

_MOSTLY_EMPTY, _EXCLUDED, _WEIGHTS = "mostly empty", "named in --exclude", "the row weights"
_NOT_ASKED = "not named in --columns"

SurveyAll = Callable[[Sequence[str]], dict[str, Tally]]


class Choice(NamedTuple):
    layout: Layout | None  # None if no column will do
    skipped: dict[str, str]  # the reason for each column that is not used


def choose_columns(
    source: Source, options: ColumnOptions | None = None, survey_all: SurveyAll | None = None
) -> Layout:
    """`survey_all` tallies columns over the whole source, in place of a scan on this machine."""
    layout, skipped = choose(source, options or ColumnOptions(), survey_all)
    if layout is None:
        reasons = "; ".join(by_reason(skipped))
        is_undivided = source.leader.format == "csv" and len(source.schema) == 1
        remedy = "Check --delimiter." if is_undivided else "Name one with --columns."
        remedy += " For categories, use --method kmodes."
        raise InputError(
            f"{source.name} has no column of numbers to cluster. Skipped {reasons}. {remedy}"
        )
    return layout


def choose(source: Source, options: ColumnOptions, survey_all: SurveyAll | None = None) -> Choice:
    schema = source.leader.schema()
    bare = is_bare(schema)
    schema = schema if bare else source.schema
    skipped = _ruled_out(source, schema, options)
    names = [name for name in options.columns or schema.names if name not in skipped]
    notes, warnings = [*source.notes, *_dialect_notes(source)], []
    if bare:
        layout = Layout(names, [None] * len(names), options.weight, len(schema), notes)
        return Choice(layout if names else None, skipped)

    tallies = _look_at(source, names, options.columns is None, survey_all)
    for name, tally in tallies.items():
        if fault := _fault(tally, asked_for=options.columns is not None):
            skipped[name] = fault
            if options.columns is not None:
                raise _unusable(source, name, fault, tally)
            warnings += _skipping_warnings(source, name, fault, tally)
    names = [name for name in names if name not in skipped]
    vectors = [name for name in names if tallies[name].lengths]
    if vectors and options.columns is None and len(names) > 1:
        longest = max(vectors, key=lambda name: max(tallies[name].lengths))
        skipped |= {name: "beside a vector column" for name in names if name != longest}
        names = [longest]
        notes.append(f"The vector column {quote(longest)} is used alone. --columns adds others.")
    if not names:
        return Choice(None, skipped)

    unasked = {name: why for name, why in skipped.items() if why not in _USERS_REASONS}
    if unasked:
        notes.append(f"Skipped {'; '.join(by_reason(unasked))}. Choose with --columns.")
    scalars = {n: np.concatenate(tallies[n].numbers) for n in names if not tallies[n].lengths}
    warnings += suspect_columns(scalars, look_for_codes=options.columns is None)
    if options.columns is None and not vectors:
        warnings += _late_columns_warnings(source)
    lengths = [max(tallies[name].lengths, default=None) for name in names]
    layout = Layout(names, lengths, options.weight, None, notes, warnings)
    if layout.width > MAX_WIDTH:
        raise InputError(
            f"{source.name} has {layout.width:,} values in a row; the limit is {MAX_WIDTH:,}. "
            "Choose fewer with --columns, or reduce the vectors first."
        )
    return Choice(layout, skipped)


def fit_to_source(layout: Layout, source: Source) -> Layout:
    """A model of a bare array knows no names, so a table's usable columns match it in order."""
    if layout.array_width is None or not source.has_rows:
        return layout
    schema = source.leader.schema()
    if is_bare(schema) or set(layout.columns) <= set(schema.names):
        return layout
    found = choose_columns(source)
    if found.width != layout.width:
        raise InputError(
            f"The model is of an array with {counted(layout.width, 'column')}, and {source.name} "
            f"has {found.width:,} to match them: {listing(found.columns)}."
        )
    source.warn(
        "position", f"The model has no column names; took {listing(found.columns)} in order."
    )
    return dataclasses.replace(found, weight=layout.weight)


def _ruled_out(source: Source, schema: pa.Schema, options: ColumnOptions) -> dict[str, str]:
    """The columns that the options, or their own names and types, exclude."""
    weight = () if options.weight is None else (options.weight,)
    known, asked = set(schema.names), set(options.columns or ())
    for name in (*(options.columns or ()), *options.exclude, *weight):
        if name not in known:
            raise no_such_column(name, schema.names, source.name)
    if options.columns is not None and not 0 < len(asked) == len(options.columns):
        raise OptionError("columns (--columns) must name at least one column, and each only once.")
    skipped = {}
    for column in schema:
        name, kind = column.name, kind_of(column.type)
        if name in weight and kind != NUMBER and not is_untyped(column):
            raise InputError(f"The weight column {quote(name)} holds {kind}; expected numbers.")
        if name in options.exclude:
            skipped[name] = _EXCLUDED
        elif name in asked:
            if kind not in (NUMBER, VECTOR, TEXT, EMPTY):
                raise _unusable(source, name, kind, Tally())
        elif name in weight:
            skipped[name] = _WEIGHTS
        elif asked:
            skipped[name] = _NOT_ASKED
        elif kind not in (NUMBER, VECTOR, EMPTY) and not is_untyped(column):
            skipped[name] = kind
        elif role := role_of(column):
            skipped[name] = role
    return skipped


def role_of(column: pa.Field) -> str | None:
    words = name_words(column.name)
    if PANDAS_INDEX in (column.metadata or {}) or _UNNAMED.fullmatch(column.name):
        return "an index or unnamed"
    if " ".join(words) in _IDENTIFIERS or (words and words[-1] in _IDENTIFIER_ENDINGS):
        return "named like an identifier"
    return "named like a target" if " ".join(words) in _TARGETS else None


def _look_at(
    source: Source, names: Sequence[str], count_empty: bool, survey_all: SurveyAll | None
) -> dict[str, Tally]:
    lists = [name for name in names if kind_of(source.schema.field(name).type) == VECTOR]
    rows = min(_SAMPLE_ROWS, max(_FEWEST_SAMPLE_ROWS, _SAMPLE_VALUES // len(source.schema)))
    tallies = survey(source, lists, _FEWEST_SAMPLE_ROWS)
    tallies |= survey(source, [name for name in names if name not in tallies], rows)
    doubtful = [
        name
        for name, tally in tallies.items()
        if tally.rows == (_FEWEST_SAMPLE_ROWS if name in lists else rows)
        and (count_empty or (name in lists and not tally.lengths))
        and _fault(tally, asked_for=False) == _MOSTLY_EMPTY
    ]
    if source.rescannable and doubtful:
        wholes = survey_all(doubtful) if survey_all else survey(source, doubtful, None)
        for name, whole in wholes.items():
            tallies[name] = dataclasses.replace(whole, numbers=tallies[name].numbers)
    for name in lists:
        if length := getattr(source.schema.field(name).type, "list_size", None):
            tallies[name].lengths = {length}
    return {name: tallies[name] for name in names}


def _fault(tally: Tally, asked_for: bool) -> str | None:
    """Why the values make a column unfit. One that was asked for is given every chance."""
    if len(tally.lengths) > 1:
        return "lists of unequal length"
    if asked_for:
        return TEXT if tally.other > 1 and not tally.usable else None
    strays_allowed = min(tally.usable, max(1.0, _STRAY_SHARE * (tally.usable + tally.other)))
    if tally.other > strays_allowed:
        return TEXT
    if tally.padded:
        return "codes with leading zeros"
    return _MOSTLY_EMPTY if 2 * tally.usable < tally.rows else None


def _skipping_warnings(source: Source, name: str, fault: str, tally: Tally) -> list[str]:
    """A note is not enough where a column of numbers may have been lost."""
    example = tally.example or ""
    if fault == TEXT and (tally.usable > tally.other or looks_like_number(example)):
        return [
            f"Column {quote(name)} was skipped, since values like {quote(example)} are "
            "not numbers. Correct them or set --decimal, and name it in --columns."
        ]
    if fault == _MOSTLY_EMPTY and not source.rescannable and tally.rows >= _FEWEST_SAMPLE_ROWS:
        return [
            f"Column {quote(name)} was skipped as mostly empty, judged by the first "
            f"{tally.rows:,} rows of the stream. Name it in --columns to use it."
        ]
    return []


def _late_columns_warnings(source: Source) -> list[str]:
    """For the first file with further columns of numbers, among a few that include the last."""
    known, step = set(source.schema.names), len(source.inputs) // _COMPARED_FILES + 1
    for item in reversed(source.inputs[:0:-step] if source.rescannable else []):
        with contextlib.suppress(InputError):  # the scan reports it, when the file's turn has come
            later, schema = Source([item]), item.schema()
            if is_bare(schema) or known.issuperset(schema.names):
                continue
            unfit = known.union(_ruled_out(later, schema, ColumnOptions()))
            names = [name for name in schema.names if name not in unfit]
            tallies = survey(later, names, _FEWEST_SAMPLE_ROWS)
            if new := [name for name in names if not _fault(tallies[name], asked_for=False)]:
                return [
                    f"{item.name} has columns of numbers that {source.leader.name} lacks, so they "
                    f"are not used: {listing(new)}. Name the wanted ones in --columns to go on "
                    "without this warning."
                ]
    return []


def _unusable(source: Source, name: str, fault: str, tally: Tally) -> InputError:
    example = "" if tally.example is None else f", such as {quote(tally.example)}"
    return InputError(
        f"Column {quote(name)} of {source.name} holds {fault}{example}; expected numbers, or "
        "lists of one length. Leave it out of --columns"
        + (", or use --method kprototypes or kmodes." if fault == TEXT else ".")
    )


def by_reason(skipped: dict[str, str]) -> list[str]:
    grouped = defaultdict(list)
    for name, why in skipped.items():
        grouped[why].append(name)
    return [f"{listing(names)} ({why})" for why, names in grouped.items()]


def _dialect_notes(source: Source) -> list[str]:
    settings = [f"{flag(name)} {value}" for name, value in source.leader.dialect().items()]
    return [f"Read {source.leader.name} as with {' '.join(settings)}."] if settings else []


_USERS_REASONS = (_EXCLUDED, _WEIGHTS, _NOT_ASKED)
