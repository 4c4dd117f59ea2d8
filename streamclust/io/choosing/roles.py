"""Columns that are not meant to be clustered: keys, times, targets and partition keys."""

import re
from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from streamclust.errors import OptionError
from streamclust.io.choosing.keys import are_keys, is_named_as_key
from streamclust.io.choosing.names import name_words, names_a_quantity
from streamclust.io.choosing.survey import FURTHER, Tally, can_look_further, sample_rows, survey
from streamclust.io.choosing.times import are_times, is_named_as_time
from streamclust.io.faults import no_such_column
from streamclust.io.schemas import is_pandas_index
from streamclust.io.source import Source
from streamclust.io.values import TIME
from streamclust.messages.message import Message
from streamclust.messages.wording import listing
from streamclust.options.table import ColumnOptions

Skipped = dict[str, Message | str]  # for each column that is not used, the reason

_IDENTIFIER_ENDINGS = {"id", "ids", "uuid", "guid"}
_IDENTIFIERS = {"index", "idx", "row", "rowid", "rownames", "row number", "row num"}
_TARGETS = {"label", "labels", "cluster", "target", "class"}
_UNNAMED = re.compile(r"|__index_level_\d+__|Unnamed: \d+|__null_dask_index__")
_NAMED_AS_KEY, _PARTITION = "named like an identifier", "a partition key"
_LIKE_KEYS, _LIKE_TIMES = (
    "whole numbers that do not repeat, like keys",
    "numbers like dates or times",
)
BY_VALUES_ALONE = (_LIKE_KEYS, _LIKE_TIMES)


def check_names(source: Source, options: ColumnOptions, categorical: Sequence[str] = ()) -> None:
    """Refuse options that name a column which the source lacks."""
    known = set(source.schema.names)
    weight = () if options.weight is None else (options.weight,)
    for name in (*(options.columns or ()), *categorical, *options.exclude, *weight):
        if name not in known:
            raise no_such_column(name, source.schema.names, source.name)
    if options.columns is not None and not 0 < len(set(options.columns)) == len(options.columns):
        raise OptionError(Message("{--columns} must name at least one column, and each only once."))


def role_of(column: pa.Field) -> str | None:
    """Why a column is not meant to be clustered, if it is not."""
    words = name_words(column.name)
    if is_pandas_index(column) or _UNNAMED.fullmatch(column.name):
        return "an index or unnamed"
    if " ".join(words) in _IDENTIFIERS or (words and words[-1] in _IDENTIFIER_ENDINGS):
        return _NAMED_AS_KEY
    return "named like a target" if " ".join(words) in _TARGETS else None


def roles_by_values(source: Source, tallies: dict[str, Tally]) -> Skipped:
    """The keys, times and partition keys among some columns, given tallies of the first rows."""
    found: Skipped = {}
    undecided = []
    for name, tally in tallies.items():
        words, values = name_words(name), tally.finite_numbers
        if is_named_as_time(words, values):
            found[name] = TIME
        elif not source.may_hold_keys or tally.lengths:
            continue
        elif name in source.partition_keys:
            found[name] = _PARTITION
        elif is_named_as_key(words, values):
            found[name] = _NAMED_AS_KEY
        elif names_a_quantity(words):
            continue
        elif are_times(values):
            found[name] = _LIKE_TIMES
        elif verdict := are_keys(values):
            found[name] = _LIKE_KEYS
        elif verdict is None and can_look_further(source, tally.rows):
            undecided.append(name)
    if undecided:  # as the keys of a long table are, once it is shuffled
        for name, tally in survey(source, undecided, FURTHER * sample_rows(source)).items():
            if are_keys(tally.finite_numbers):
                found[name] = _LIKE_KEYS
    return found


def by_reason(skipped: Skipped) -> Message:
    """Skipped columns for a message, as in: 'a', 'b' (text); 'c' (mostly empty)."""
    grouped = defaultdict(list)
    for name, why in skipped.items():
        grouped[why].append(name)
    groups = (
        Message("{names} ({why})", names=listing(names), why=why) for why, names in grouped.items()
    )
    return Message.join("; ", groups)


def skipping_notes(skipped: Skipped) -> list[Message]:
    template = "Skipped {which}. Choose with {--columns}."
    return [Message(template, kind="skipped-columns", which=by_reason(skipped))] if skipped else []
