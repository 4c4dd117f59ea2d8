"""Decide which columns are clustered, and say why.

The choice rests on names, types and the values in a fixed number of first rows, so it is the same
for every format and every cut into files. A column that looks empty there is counted in full.
"""

import contextlib
import copy
import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.errors import InputError
from streamclust.io.choosing.roles import (
    BY_VALUES_ALONE,
    Skipped,
    by_reason,
    check_names,
    role_of,
    roles_by_values,
    skipping_notes,
)
from streamclust.io.choosing.survey import FEWEST_SAMPLE_ROWS, Tally, sample_rows, survey
from streamclust.io.choosing.suspects import suspect_columns
from streamclust.io.conventions import SAMPLED_FILES
from streamclust.io.faults import wrong_encoding
from streamclust.io.layout import MAX_WIDTH, Layout
from streamclust.io.schemas import is_bare, is_untyped
from streamclust.io.source import Source
from streamclust.io.spelling import looks_like_number
from streamclust.io.values import EMPTY, NUMBER, TEXT, VECTOR, kind_of
from streamclust.messages.message import Message
from streamclust.messages.wording import ShellOption, counted, listing, quote
from streamclust.options.table import ColumnOptions

STRAY_SHARE = 0.1  # more words than this make a column text

_SPELLED_LIST = re.compile(r'\[\s*"?-?[0-9]')  # as pandas writes a vector to CSV
_UNDECODED_AMOUNT = re.compile("(?=.*\ufffd)(?=.*[0-9])[-\ufffd0-9., ]+")  # such as £5 in cp1252

_MOSTLY_EMPTY, _CURRENCIES = "mostly empty", "amounts in several currencies"
_EXCLUDED, _NOT_ASKED = Message("named in {--exclude}"), Message("not named in {--columns}")
_WEIGHTS = "the row weights"
_USERS_REASONS = (_EXCLUDED, _WEIGHTS, _NOT_ASKED)  # these need no note

SurveyAll = Callable[[Sequence[str]], dict[str, Tally]]


class Choice(NamedTuple):
    layout: Layout | None  # None if no column will do
    skipped: Skipped


def choose_columns(
    source: Source, options: ColumnOptions | None = None, survey_all: SurveyAll | None = None
) -> Layout:
    """`survey_all` tallies columns over the whole source, in place of a scan on this machine."""
    layout, skipped = choose(source, options or ColumnOptions(), survey_all)
    if layout is None:
        is_undivided = source.first_nonempty.format == "csv" and len(source.schema) == 1
        raise InputError(
            Message(
                "{source} has no column of numbers to cluster. Skipped {which}. {remedy} For "
                "categories, use {--method:kmodes}.",
                source=source.name,
                which=by_reason(skipped),
                remedy=Message(
                    "Check {--delimiter}." if is_undivided else "Name one with {--columns}."
                ),
            )
        )
    return layout


def choose(source: Source, options: ColumnOptions, survey_all: SurveyAll | None = None) -> Choice:
    check_names(source, options)
    schema, is_automatic = source.schema, options.columns is None
    skipped = _ruled_out(source, schema, options)
    names = [name for name in options.columns or schema.names if name not in skipped]
    notes = [*source.notes, *_dialect_notes(source)]
    if is_bare(schema):
        layout = Layout(names, [None] * len(names), options.weight, len(schema), notes)
        return Choice(layout if names else None, skipped)

    tallies = _look_at(source, names, is_automatic, survey_all)
    warnings = []
    for name, tally in tallies.items():
        if _UNDECODED_AMOUNT.fullmatch(tally.example or ""):
            raise wrong_encoding(source.name)
        if fault := _fault(tally, asked_for=not is_automatic):
            if not is_automatic:
                raise _unusable(source, name, fault, tally.example)
            skipped[name] = fault
            warnings += _skipping_warnings(source, name, fault, tally)
    usable = {name: tallies[name] for name in names if name not in skipped}
    roles = roles_by_values(source, usable) if is_automatic else {}
    if roles.keys() == usable.keys() and not any(name for name, _ in options.transform):
        # With nothing else to cluster, numbers that only look like keys or times are the data.
        roles = {name: why for name, why in roles.items() if why not in BY_VALUES_ALONE}
    skipped |= roles
    names = [name for name in names if name not in skipped]
    if not names:
        return Choice(None, skipped)
    vectors = {name: max(tallies[name].lengths) for name in names if tallies[name].lengths}
    if is_automatic and vectors and len(names) > 1:
        longest = max(vectors, key=vectors.__getitem__)
        skipped |= {name: "beside a vector column" for name in names if name != longest}
        names = [longest]
        template = "The vector column {column} is used alone. {--columns} adds others."
        notes.append(Message(template, kind="vector-column", column=quote(longest)))

    notes += skipping_notes(
        {name: why for name, why in skipped.items() if why not in _USERS_REASONS}
    )
    scalars = {name: np.concatenate(tallies[name].numbers) for name in names if name not in vectors}
    warnings += suspect_columns(scalars, look_for_codes=is_automatic)
    if is_automatic and not vectors:
        warnings += _late_columns_warnings(source)
    lengths = [vectors.get(name) for name in names]
    layout = Layout(names, lengths, options.weight, notes=notes, warnings=warnings)
    if layout.width > MAX_WIDTH:
        raise InputError(
            Message(
                "{source} has {width:,} values in a row; the limit is {limit:,}. Choose fewer with "
                "{--columns}, or reduce the vectors first.",
                source=source.name,
                width=layout.width,
                limit=MAX_WIDTH,
            )
        )
    return Choice(layout, skipped)


def fit_to_source(layout: Layout, source: Source) -> Layout:
    """A model of a bare array knows no names, so a table's usable columns match it in order."""
    if layout.array_width is None or not source.has_rows:
        return layout
    schema = (
        source.first_nonempty.schema()
    )  # that of a shard under labelling has only the kept columns
    if is_bare(schema) or set(layout.columns) <= set(schema.names):
        return layout
    with_keys = copy.copy(source)  # the array may have held them too
    with_keys.may_hold_keys = False
    if (found := choose_columns(with_keys)).width > layout.width:
        found = choose_columns(source)
    if found.width != layout.width:
        raise InputError(
            f"The model is of an array with {counted(layout.width, 'column')}, and {source.name} "
            f"has {found.width:,} to match them: {listing(found.columns)}."
        )
    template = "The model has no column names; took {columns} in order."
    source.warn(Message(template, kind="columns-by-position", columns=listing(found.columns)))
    return dataclasses.replace(found, weight=layout.weight)


def _ruled_out(source: Source, schema: pa.Schema, options: ColumnOptions) -> Skipped:
    """The columns that the options, or their own names and types, exclude."""
    asked, excluded = set(options.columns or ()), set(options.exclude)
    skipped: Skipped = {}
    for column in schema:
        name, kind = column.name, kind_of(column.type)
        if name == options.weight and kind != NUMBER and not is_untyped(column):
            raise InputError(f"The weight column {quote(name)} holds {kind}; expected numbers.")
        if name in excluded:
            skipped[name] = _EXCLUDED
        elif name in asked:
            if kind not in (NUMBER, VECTOR, TEXT, EMPTY):
                raise _unusable(source, name, kind)
        elif name == options.weight:
            skipped[name] = _WEIGHTS
        elif asked:
            skipped[name] = _NOT_ASKED
        elif kind not in (NUMBER, VECTOR, EMPTY) and not is_untyped(column):
            skipped[name] = kind
        elif role := role_of(column):
            skipped[name] = role
    return skipped


def _look_at(
    source: Source, names: Sequence[str], is_automatic: bool, survey_all: SurveyAll | None
) -> dict[str, Tally]:
    """Tally the first rows, and all rows of a column whose start is too empty to judge it by."""
    lists = [name for name in names if kind_of(source.schema.field(name).type) == VECTOR]
    rows = sample_rows(source)
    tallies = survey(source, lists, FEWEST_SAMPLE_ROWS)
    tallies |= survey(source, [name for name in names if name not in tallies], rows)

    def needs_full_count(name: str) -> bool:
        tally = tallies[name]
        may_go_on = tally.rows == (FEWEST_SAMPLE_ROWS if name in lists else rows)
        matters = is_automatic or (name in lists and not tally.lengths)
        return may_go_on and matters and _fault(tally, asked_for=False) == _MOSTLY_EMPTY

    sparse = list(filter(needs_full_count, tallies))
    if source.rescannable and sparse:
        wholes = survey_all(sparse) if survey_all else survey(source, sparse, None)
        for name, whole in wholes.items():
            tallies[name] = dataclasses.replace(whole, numbers=tallies[name].numbers)
    for name in lists:
        if length := getattr(source.schema.field(name).type, "list_size", None):
            tallies[name].lengths = {length}
    return {name: tallies[name] for name in names}


def _fault(tally: Tally, asked_for: bool) -> str | None:
    """Why the values make a column unfit. One that was asked for needs only some numbers."""
    if len(tally.lengths) > 1:
        return "lists of unequal length"
    text = "lists that are or hold text" if _SPELLED_LIST.match(tally.example or "") else TEXT
    if len(tally.currencies) > 1:
        return _CURRENCIES
    if asked_for:
        return text if tally.other > 1 and not tally.usable else None
    strays_allowed = min(tally.usable, max(1.0, STRAY_SHARE * (tally.usable + tally.other)))
    if tally.other > strays_allowed:
        return text
    if tally.padded:
        return "codes with leading zeros"
    return _MOSTLY_EMPTY if tally.usable < tally.missing + tally.other else None


def _skipping_warnings(source: Source, name: str, fault: str, tally: Tally) -> list[Message]:
    """A note is not enough where a column of numbers may have been lost.

    It quotes no value: the model stores it, and must hold nothing of a skipped column.
    """
    if fault == TEXT and (tally.usable > tally.other or looks_like_number(tally.example or "")):
        template = (
            "Column {column} was skipped, since some values are not numbers, first in {where}. "
            "Correct them or set {--decimal}, and name it in {--columns}."
        )
    elif fault == _CURRENCIES:
        template = "Column {column} was skipped, since it mixes currencies. Convert them to one."
    elif fault == _MOSTLY_EMPTY and not source.rescannable and tally.rows >= FEWEST_SAMPLE_ROWS:
        template = (
            "Column {column} was skipped as mostly empty, judged by the first {rows:,} rows of the "
            "stream. Name it in {--columns} to use it."
        )
    else:
        return []
    where, rows = tally.example_location, tally.rows
    return [Message(template, kind="skipped-numbers", column=quote(name), where=where, rows=rows)]


def _late_columns_warnings(source: Source) -> list[Message]:
    """For the first file with further columns of numbers, among a few that include the last."""
    if not source.rescannable:
        return []
    known = set(source.schema.names)
    step = len(source.inputs) // SAMPLED_FILES + 1
    for item in reversed(source.inputs[:0:-step]):
        with contextlib.suppress(InputError):  # the scan reports it, when the file's turn has come
            later, schema = Source([item]), item.schema()
            if is_bare(schema) or known.issuperset(schema.names):
                continue
            unfit = known.union(_ruled_out(later, schema, ColumnOptions()))
            names = [name for name in schema.names if name not in unfit]
            tallies = survey(later, names, FEWEST_SAMPLE_ROWS)
            roles = roles_by_values(later, tallies)
            if new := [
                n for n in names if n not in roles and not _fault(tallies[n], asked_for=False)
            ]:
                return [
                    Message(
                        "{later} has columns of numbers that {first} lacks, so they are not used: "
                        "{columns}. Name the wanted ones in {--columns} to go on without this "
                        "warning.",
                        kind="late-columns",
                        later=item.name,
                        first=source.first_nonempty.name,
                        columns=listing(new),
                    )
                ]
    return []


def _unusable(source: Source, name: str, fault: str, example: str | None = None) -> InputError:
    other_remedy = Message(", or use {--method:kprototypes} or kmodes")
    return InputError(
        Message(
            "Column {column} of {source} holds {fault}{such_as}; expected numbers, or lists of one "
            "length. Leave it out of {--columns}{other_remedy}.",
            column=quote(name),
            source=source.name,
            fault=fault,
            such_as="" if example is None else f", such as {quote(example)}",
            other_remedy=other_remedy if fault == TEXT else "",
        )
    )


def _dialect_notes(source: Source) -> list[Message]:
    file = source.first_nonempty
    options = Message.join(" ", [ShellOption(*pair) for pair in file.dialect().items()])
    note = Message(
        "Read {file} as with {options}.", kind="dialect", file=file.name, options=options
    )
    return [note] if options else []
