"""Options that say how a table is read, and which of its columns are clustered."""

from dataclasses import dataclass

from streamclust.options.declare import OptionGroup, names, one_of, option, text


@dataclass(frozen=True, kw_only=True)
class FormatOptions(OptionGroup):
    """How the bytes of a source are read. They belong to a source, not to a model."""


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(OptionGroup):
    """What is taken from each row. A model keeps these."""

    columns: tuple[str, ...] | None = option(
        None, names, "A,B", "Columns to cluster. [default: the numeric ones]", "-c"
    )
    exclude: tuple[str, ...] = option((), names, "A,B", "Columns to leave out.")
    weight: str | None = option(None, text, "COLUMN", "A column of row weights.")
    missing: str = option(
        "skip",
        one_of("skip", "mean", "error"),
        "skip|mean|error",
        "What to do with a row that holds a null, NaN or infinity.",
    )
