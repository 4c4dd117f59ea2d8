"""What the options and a column's name say about it, whatever its values are."""

import re
from collections import defaultdict
from collections.abc import Sequence

import pyarrow as pa

from streamclust.errors import OptionError
from streamclust.io.schemas import is_pandas_index
from streamclust.io.source import Source
from streamclust.options.table import ColumnOptions
from streamclust.wording import listing, no_such_column

_IDENTIFIER_ENDINGS = {"id", "ids", "uuid", "guid"}
_IDENTIFIERS = {"index", "idx", "row", "rowid", "rownames", "row number", "row num"}
_TARGETS = {"label", "labels", "cluster", "target", "class"}
_UNNAMED = re.compile(r"|__index_level_\d+__|Unnamed: \d+|__null_dask_index__")


def check_names(source: Source, options: ColumnOptions, categorical: Sequence[str] = ()) -> None:
    """Refuse options that name a column which the source lacks."""
    known = set(source.schema.names)
    weight = () if options.weight is None else (options.weight,)
    for name in (*(options.columns or ()), *categorical, *options.exclude, *weight):
        if name not in known:
            raise no_such_column(name, source.schema.names, source.name)
    if options.columns is not None and not 0 < len(set(options.columns)) == len(options.columns):
        raise OptionError("columns (--columns) must name at least one column, and each only once.")


def role_of(column: pa.Field) -> str | None:
    """Why a column is not meant to be clustered, if it is not."""
    words = name_words(column.name)
    if is_pandas_index(column) or _UNNAMED.fullmatch(column.name):
        return "an index or unnamed"
    if " ".join(words) in _IDENTIFIERS or (words and words[-1] in _IDENTIFIER_ENDINGS):
        return "named like an identifier"
    return "named like a target" if " ".join(words) in _TARGETS else None


def name_words(name: str) -> list[str]:
    """The words of user_id, userID or "User Id", in lower case."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def by_reason(skipped: dict[str, str]) -> str:
    """Skipped columns for a message, as in: 'a', 'b' (text); 'c' (mostly empty)."""
    grouped = defaultdict(list)
    for name, why in skipped.items():
        grouped[why].append(name)
    return "; ".join(f"{listing(names)} ({why})" for why, names in grouped.items())


def skipping_notes(skipped: dict[str, str]) -> list[str]:
    return [f"Skipped {by_reason(skipped)}. Choose with --columns."] if skipped else []
