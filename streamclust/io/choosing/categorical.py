"""Decide which columns are categories, from their types and a fixed number of first rows."""

import contextlib
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import xxhash

from streamclust.core.categories import (
    BITS,
    CODES,
    FLAGS,
    TEXTS,
    Categories,
    Value,
    canonical,
    kind_of_text,
)
from streamclust.errors import InputError
from streamclust.io.buffers import to_arrow
from streamclust.io.categories import encoded
from streamclust.io.choosing.keys import are_whole
from streamclust.io.choosing.names import name_words, names_a_count
from streamclust.io.choosing.numeric import STRAY_SHARE, SurveyAll, choose
from streamclust.io.choosing.roles import (
    Skipped,
    by_reason,
    check_names,
    role_of,
    roles_by_values,
    skipping_notes,
)
from streamclust.io.choosing.survey import (
    FURTHER,
    Tally,
    can_look_further,
    first_chunks,
    sample_rows,
    survey,
)
from streamclust.io.extract import kept_columns
from streamclust.io.layout import Layout
from streamclust.io.schemas import is_bare, is_untyped
from streamclust.io.source import Source
from streamclust.io.values import EMPTY, NUMBER, TEXT, TIME, kind_of, plain_type
from streamclust.messages.message import Message
from streamclust.messages.wording import listing, quote
from streamclust.options import Options

_MOST_WIDTH = 16_384  # dimensions, one for each category. Every entry of the tree holds them all.
# Room for values that the first rows lack: for some in each column, and for two whole columns.
_LATE_PER_COLUMN, _LATE_COLUMNS = 4, 2
_LONG_TEXT = 100  # letters. A longer text is counted by its hash, which takes less memory.
_FEWEST_ROWS = 30  # in fewer, values are all distinct, or all 0 and 1, by chance
_COMMON_SHARE = 0.25  # of the rows. Values that fill so many can tell clusters apart.
_ISO_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}([T ][0-9]{2}:.*)?")
_UNREPEATED = "few values repeat"
_FRACTIONS = Message("fractions, which {--method:kprototypes} takes")

Counts = dict[str, Counter[Value | bytes]]  # by column; bytes are the hash of a long text


def choose_categories(
    source: Source, options: Options, with_numbers: bool, survey_all: SurveyAll | None = None
) -> tuple[Layout, Categories]:
    """The layout, with its categorical columns last, and the categories that a tree starts with.

    Unless columns are to be clustered `with_numbers`, whole numbers are taken as categories too,
    and other numbers are left out.
    """
    check_names(source, options, options.categorical)
    named = {*(options.columns or ()), *options.categorical}
    names, skipped = _candidates(source, options, with_numbers)
    tallies = {name: Tally() for name in names}
    unsettled = [name for name in names if not _is_typed_text(source.schema.field(name))]
    tallies |= survey(source, unsettled, sample_rows(source))
    if not is_bare(source.schema):
        skipped |= roles_by_values(source, {n: tallies[n] for n in names if n not in named})
    tallies = {name: tally for name, tally in tallies.items() if name not in skipped}
    flags = _spelled_flags(source, tallies)
    unnamed = {name: tally for name, tally in tallies.items() if name not in {*named, *flags}}
    bits = _numbers_that_are_flags(source, unnamed, survey_all) if with_numbers else ()
    kinds = {}
    for name, tally in tallies.items():
        is_forced = name in options.categorical or (name in named and not with_numbers)
        column = source.schema.field(name)
        if name in flags:
            kinds[name] = FLAGS
        elif kind := _kind(column, tally, is_forced or name in bits, not with_numbers):
            kinds[name] = kind
        elif not with_numbers:
            skipped[name] = _FRACTIONS
    counts = _count_values(source, kinds)
    for name, own in counts.items():
        if name not in named and (
            why := _why_no_categories(source, name, own, options.max_categories)
        ):
            skipped[name] = why
            del kinds[name]
        elif kinds[name] == TEXTS and len(own) <= options.max_categories:
            kinds[name] = kind_of_text(own)
    if not kinds:
        raise InputError(
            Message(
                "{source} has no column of categories.{reasons} Name some with {--categorical}, "
                "or use {--method:kmeans}.",
                source=source.name,
                reasons=Message(" Skipped {which}.", which=by_reason(skipped)) if skipped else "",
            )
        )

    numeric = _numeric_layout(source, options, list(kinds), skipped, with_numbers)
    notes = [
        *numeric.notes,
        Message(
            "Taking {columns} as categories, of which a missing value is one.",
            kind="categorical-columns",
            columns=listing(list(kinds)),
        ),
        *skipping_notes(skipped),
    ]
    layout = replace(
        numeric,
        columns=[*numeric.columns, *kinds],
        lengths=[*numeric.lengths, *[None] * len(kinds)],
        n_categorical=len(kinds),
        notes=notes,
    )
    return layout, _first_categories(source, layout, kinds, counts, options.max_categories)


def _candidates(source: Source, options: Options, with_numbers: bool) -> tuple[list[str], Skipped]:
    """The columns that may be categories, and why some others are left out."""
    schema, asked = source.schema, options.columns
    names = []
    skipped: Skipped = {}
    for name in dict.fromkeys([*(asked or schema.names), *options.categorical]):
        column = schema.field(name)
        is_named = asked is not None or name in options.categorical
        kind = kind_of(column.type)
        if name in options.exclude or (name == options.weight and not is_named):
            continue
        if not is_named and (role := role_of(column)):
            skipped[name] = role
        elif is_named or kind in (NUMBER, TEXT, EMPTY):
            names.append(name)
        elif not with_numbers:
            skipped[name] = kind
    return names, skipped


def _is_typed_text(column: pa.Field) -> bool:
    """Such a column is categories, whatever its values spell."""
    return kind_of(column.type) == TEXT and not is_untyped(column)


def _kind(column: pa.Field, tally: Tally, is_forced: bool, takes_codes: bool) -> str | None:
    """What kind of categories a column holds. None leaves it to be taken as numbers."""
    holds = kind_of(column.type)
    has_words = tally.other > STRAY_SHARE * tally.usable
    if pa.types.is_boolean(plain_type(column.type)):
        return FLAGS
    if _is_typed_text(column) or (holds == TEXT and (has_words or tally.padded)):
        return TEXTS
    is_code = takes_codes and are_whole(tally.finite_numbers)
    if not (is_forced or is_code or pa.types.is_dictionary(column.type)):
        return None
    if not tally.usable:
        return CODES if holds == NUMBER else TEXTS
    return BITS if tally.has_both_bits else CODES


def _spelled_flags(source: Source, tallies: dict[str, Tally]) -> set[str]:
    """A text file's columns of true and false, which a survey takes for 1 and 0."""
    kinds = {
        name: TEXTS
        for name, tally in tallies.items()
        if is_untyped(source.schema.field(name)) and tally.has_only_bits
    }
    return {
        name
        for name, own in _count_values(source, kinds).items()
        if any(str(value).strip().lower() in ("true", "false") for value in own)
    }


def _numbers_that_are_flags(
    source: Source, tallies: dict[str, Tally], survey_all: SurveyAll | None
) -> list[str]:
    """The columns of 0 and 1 alone. A count may begin like that, so all its rows are checked."""
    names = [
        name
        for name, tally in tallies.items()
        if tally.has_only_bits
        and tally.usable >= _FEWEST_ROWS
        and not pa.types.is_boolean(plain_type(source.schema.field(name).type))
        and not names_a_count(name_words(name))
    ]
    if is_bare(source.schema) or not source.may_hold_keys or not names:
        return []
    if source.rescannable and tallies[names[0]].rows == sample_rows(source):
        tallies = survey_all(names) if survey_all else survey(source, names, None)
    return [name for name in names if tallies[name].has_both_bits]


def _why_no_categories(
    source: Source, name: str, counts: Counter[Value | bytes], most: int
) -> str | None:
    values = [value for value in counts if value is not None]
    if is_untyped(source.schema.field(name)) and values and all(map(_is_date, values)):
        return TIME
    n_single, n_rows = sum(count == 1 for count in counts.values()), counts.total()
    are_names = n_single == n_rows >= _FEWEST_ROWS and isinstance(values[0], str)
    if are_names or (len(counts) > most and 2 * n_single > n_rows):
        may_go_on = can_look_further(source, n_rows)
        return None if may_go_on and _has_common_values(source, name, most) else _UNREPEATED
    return None


def _has_common_values(source: Source, name: str, most: int) -> bool:
    """Among further rows, since a sorted table may begin with its rare ones."""
    hashes, n_rows = [], 0
    with contextlib.closing(first_chunks(source, [name], FURTHER * sample_rows(source))) as chunks:
        for chunk in chunks:
            codes, values = encoded(kept_columns(chunk, [name]).columns, name)
            hashes.append(np.array([hash(str(value)) if value else 0 for value in values])[codes])
            n_rows += len(codes)
    found, counts = np.unique(np.concatenate(hashes), return_counts=True)
    return bool(np.sort(counts[found != 0])[-most:].sum() > _COMMON_SHARE * n_rows)


def _is_date(value: Value | bytes) -> bool:
    return isinstance(value, str) and _ISO_DATE.fullmatch(value) is not None


def _count_values(source: Source, kinds: dict[str, str]) -> Counts:
    counts: Counts = {name: Counter() for name in kinds}
    for name, value, count in _first_values(source, kinds):
        counts[name][_key(value)] += count
    return counts


def _commonest(
    source: Source, kinds: dict[str, str], counts: Counts, most: int
) -> list[tuple[int, Value]]:
    """The values to keep of each column that has too many. Long texts are read again."""
    keys = {
        (name, key): column
        for column, name in enumerate(kinds)
        if len(counts[name]) > most
        for key, _ in counts[name].most_common(most)
    }
    hashed = {name: kinds[name] for name, key in keys if isinstance(key, bytes)}
    texts = {_key(v): v for name, v, _ in _first_values(source, hashed) if (name, _key(v)) in keys}
    return [
        (column, texts[key] if isinstance(key, bytes) else key) for (_, key), column in keys.items()
    ]


def _key(value: Value) -> Value | bytes:
    is_long = isinstance(value, str) and len(value) > _LONG_TEXT
    return xxhash.xxh3_128_digest(str(value).encode()) if is_long else value


def _first_values(source: Source, kinds: dict[str, str]) -> Iterator[tuple[str, Value, int]]:
    """For each chunk of the first rows: a column, one of its values, and how many rows have it."""
    if not (names := list(kinds)):
        return
    with contextlib.closing(first_chunks(source, names, sample_rows(source))) as chunks:
        for chunk in chunks:
            cells = kept_columns(chunk, names)
            if chunk.blank is not None:
                cells = cells.filter(to_arrow(~chunk.blank))
            for name, kind in kinds.items():
                codes, values = encoded([cells.column(name)], name)
                for value, count in zip(values, np.bincount(codes).tolist(), strict=False):
                    yield name, canonical(value, kind), count


def _numeric_layout(
    source: Source,
    options: Options,
    categorical: Sequence[str],
    skipped: Skipped,
    with_numbers: bool,
) -> Layout:
    """The other columns, as any method would choose them. Adds to `skipped` if none will do."""
    taken = (*options.exclude, *categorical, *skipped)
    if not with_numbers:
        taken = tuple(source.schema.names)
    layout, others = choose(source, replace(options, exclude=taken))
    if layout is not None:
        return layout
    if options.columns is None:
        skipped |= {n: why for n, why in others.items() if n not in (*taken, options.weight)}
    array_width = len(source.schema) if is_bare(source.schema) else None
    return Layout([], [], options.weight, array_width, list(source.notes))


def _first_categories(
    source: Source, layout: Layout, kinds: dict[str, str], counts: Counts, most: int
) -> Categories:
    """A column that has too many values already keeps its commonest. Others take them in turn."""
    n_seen = sum(min(most, len(counts[name])) for name in kinds)
    n_late = _LATE_PER_COLUMN * len(kinds) + _LATE_COLUMNS * most
    if layout.width + n_seen > _MOST_WIDTH:
        widest = max(kinds, key=lambda name: len(counts[name]))
        raise InputError(
            Message(
                "The columns have {count:,} categories; the limit is {limit:,}. Lower "
                "{--max-categories}, or leave out columns such as {widest}.",
                count=n_seen,
                limit=_MOST_WIDTH,
                widest=quote(widest),
            )
        )
    room = min(layout.width + min(n_seen + n_late, most * len(kinds)), _MOST_WIDTH)
    known = _commonest(source, kinds, counts, most)
    numbers = tuple(layout.numeric.feature_names)
    return Categories(numbers, tuple(kinds), tuple(kinds.values()), most, room, tuple(known))
