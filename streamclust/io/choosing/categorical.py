"""Decide which columns are categories, from their types and a fixed number of first rows."""

import contextlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import xxhash

from streamclust.core.categories import CODES, FLAGS, TEXTS, Categories, Value, canonical
from streamclust.errors import InputError
from streamclust.io.buffers import to_arrow
from streamclust.io.categories import encoded
from streamclust.io.choosing.numeric import STRAY_SHARE, choose
from streamclust.io.choosing.roles import Skipped, by_reason, check_names, role_of, skipping_notes
from streamclust.io.choosing.survey import Tally, first_chunks, sample_rows, survey
from streamclust.io.extract import kept_columns
from streamclust.io.layout import Layout
from streamclust.io.schemas import is_bare, is_untyped
from streamclust.io.source import Source
from streamclust.io.values import EMPTY, NUMBER, TEXT, kind_of, plain_type
from streamclust.messages.message import Message
from streamclust.messages.wording import listing, quote
from streamclust.options import Options

_MOST_WIDTH = 16_384  # dimensions, one for each category. Every entry of the tree holds them all.
# Room for values that the first rows lack: for some in each column, and for two whole columns.
_LATE_PER_COLUMN, _LATE_COLUMNS = 4, 2
_LONG_TEXT = 100  # letters. A longer text is counted by its hash, which takes less memory.
_UNREPEATED = "few values repeat"
_FRACTIONS = Message("fractions, which {--method:kprototypes} takes")

Counts = dict[str, Counter[Value | bytes]]  # by column; bytes are the hash of a long text


def choose_categories(
    source: Source, options: Options, with_numbers: bool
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
    flags = _spelled_flags(source, tallies)
    kinds = {}
    for name, tally in tallies.items():
        is_forced = name in options.categorical or (name in named and not with_numbers)
        if name in flags:
            kinds[name] = FLAGS
        elif kind := _kind(source.schema.field(name), tally, is_forced, not with_numbers):
            kinds[name] = kind
        elif not with_numbers:
            skipped[name] = _FRACTIONS
    counts = _count_values(source, kinds)
    for name, own in counts.items():
        n_single = sum(count == 1 for count in own.values())
        if name not in named and len(own) > options.max_categories and 2 * n_single > own.total():
            skipped[name] = _UNREPEATED
            del kinds[name]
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
    numbers = np.concatenate(tally.numbers)
    numbers = numbers[np.isfinite(numbers)]
    is_whole = bool((numbers == np.round(numbers)).all())
    if is_forced or pa.types.is_dictionary(column.type) or (takes_codes and is_whole):
        return CODES if len(numbers) or holds == NUMBER else TEXTS
    return None


def _spelled_flags(source: Source, tallies: dict[str, Tally]) -> set[str]:
    """A text file's columns of true and false, which a survey takes for 1 and 0."""
    kinds = {
        name: FLAGS
        for name, tally in tallies.items()
        if is_untyped(source.schema.field(name))
        and 0 < tally.usable == np.isin(np.concatenate(tally.numbers), (0, 1)).sum()
    }
    counts = _count_values(source, kinds)
    return {name for name, own in counts.items() if own.keys() & {True, False}}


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
