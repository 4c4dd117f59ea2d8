"""What a fit would make of a source, found without fitting."""

from dataclasses import dataclass

from streamclust.io.choosing.numeric import choose
from streamclust.io.choosing.survey import FEWEST_SAMPLE_ROWS, Tally, survey
from streamclust.io.schemas import is_untyped
from streamclust.io.source import Source
from streamclust.io.values import EMPTY, NUMBER, TEXT, kind_of
from streamclust.messages.message import Message
from streamclust.messages.wording import printable
from streamclust.options.table import ColumnOptions

_NO_NUMBERS = Message("No column holds numbers to cluster.", kind="no-numbers")


@dataclass(frozen=True)
class ColumnReport:
    name: str  # as stored: it may hold control codes or markup
    type: str
    used: bool
    reason: str  # why it is not used; empty if it is
    nulls: int  # null, NaN or infinite; in a used column, words too


@dataclass(frozen=True)
class Inspection:
    columns: list[ColumnReport]
    width: int  # dimensions that a fit would cluster; 0 if it would be refused
    is_table: bool  # as in a Layout: it decides the default scale
    rows: int
    bytes: int | None
    files: list[str]
    format: str
    dialect: dict[str, str]  # how a CSV file is read, by option name; empty for other formats
    notes: list[str]
    warnings: list[str]


def inspect_source(source: Source, options: ColumnOptions | None = None) -> Inspection:
    """Choose the columns, then count their missing values in one scan."""
    layout, skipped = choose(source, options or ColumnOptions())
    schema = source.schema
    untyped = [column.name for column in schema if is_untyped(column)]
    start = survey(source, untyped, FEWEST_SAMPLE_ROWS)
    texts = [
        column.name
        for column in schema
        if column.name in skipped
        and kind_of(column.type) == TEXT
        and (column.name not in start or _spelled_type(start[column.name]) == TEXT)
    ]
    tallies = survey(source, schema.names, None, texts)
    columns = []
    for column in schema:
        tally = tallies[column.name]
        used = column.name not in skipped
        kind = _spelled_type(tally) if is_untyped(column) else printable(str(column.type))
        nulls = tally.missing + (tally.other if used else 0)
        reason = str(skipped.get(column.name, ""))
        columns.append(ColumnReport(column.name, kind, used, reason, nulls))
    warnings = [_NO_NUMBERS] if layout is None else layout.warnings
    return Inspection(
        columns=columns,
        width=0 if layout is None else layout.width,
        is_table=layout is not None and layout.is_table,
        rows=max((tally.rows for tally in tallies.values()), default=0),
        bytes=source.size,
        files=[item.name for item in source.inputs],
        format=source.first_nonempty.format,
        dialect=source.first_nonempty.dialect(),
        notes=list(map(str, source.notes if layout is None else layout.notes)),
        warnings=list(map(str, warnings + source.warnings)),
    )


def _spelled_type(tally: Tally) -> str:
    if tally.usable == tally.other == 0:
        return EMPTY
    return NUMBER if tally.usable >= tally.other else TEXT
