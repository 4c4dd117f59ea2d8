"""What the options and a column's name say about it."""

import re
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from streamclust.arrays import Floats
from streamclust.errors import OptionError
from streamclust.io.faults import no_such_column
from streamclust.io.schemas import is_pandas_index
from streamclust.io.source import Source
from streamclust.messages.message import Message
from streamclust.messages.wording import listing
from streamclust.options.table import ColumnOptions

Skipped = dict[str, Message | str]  # for each column that is not used, the reason

_IDENTIFIER_ENDINGS = {"id", "ids", "uuid", "guid"}
_IDENTIFIERS = {"index", "idx", "row", "rowid", "rownames", "row number", "row num"}
_TARGETS = {"label", "labels", "cluster", "target", "class"}
_DATE_WORDS = {"date", "datetime", "datum", "day", "at", "on", "created", "updated", "modified"}
_TIME_WORDS = {"time", "timestamp", "ts", "epoch"}
# As a spreadsheet counts days, from 1968 to 2064; and as 20240131.
_DATE_RANGES = [(25_000, 60_000), (19_000_101, 21_001_231)]
# Unix time from 1998 to 2039, in seconds and down to nanoseconds.
_EPOCH_RANGES = [(0.9e9 * unit, 2.2e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]
_UNNAMED = re.compile(r"|__index_level_\d+__|Unnamed: \d+|__null_dask_index__")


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
        return "named like an identifier"
    return "named like a target" if " ".join(words) in _TARGETS else None


def counts_time(name: str, sample: list[Floats]) -> bool:
    """Whether a column is named like a date, and all its numbers lie where dates' numbers do."""
    words = name_words(name)
    is_date = "date" in words or not _DATE_WORDS.isdisjoint(words[-1:])
    is_rate = "per" in words
    if is_rate or not sample or (not is_date and _TIME_WORDS.isdisjoint(words)):
        return False
    values = np.concatenate(sample)
    values = values[np.isfinite(values)]
    ranges = _EPOCH_RANGES + (_DATE_RANGES if is_date else [])
    return len(values) > 0 and any(
        low <= values.min() <= values.max() <= high for low, high in ranges
    )


def name_words(name: str) -> list[str]:
    """The words of user_id, userID or "User Id", in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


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
