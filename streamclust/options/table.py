"""Options that say how a table is read, and which of its columns are clustered."""

import codecs
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from streamclust.options.declare import (
    OptionGroup,
    names,
    one_of,
    option,
    real_number,
    text,
    whole_number,
    yes_or_no,
)

TRANSFORMS = ("log", "rank", "days", "hour", "weekday", "month")


def _delimiter(value: Any) -> str:
    given = text(value)
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ValueError("one ASCII character, tab or space")
    return character


def _header(value: Any) -> str:
    return "yes" if yes_or_no(value) else "no"


def _by_column(value: Any) -> list[tuple[str | None, Any]]:
    """Pairs of a column and a value, from "a=1,2", {"a": [1]} or a list. None is no column."""
    if isinstance(value, Mapping):
        return [(text(name), each) for name, own in value.items() for _, each in _by_column(own)]
    if isinstance(value, str):
        parts = (part.rpartition("=") for part in value.split(","))
        return [(name or None, each) for name, _, each in parts]
    given = value if isinstance(value, Iterable) else [value]
    pairs = (each if isinstance(each, list | tuple) else (None, each) for each in given)
    return [(name and text(name), each) for name, each in pairs]


def _codes(value: Any) -> tuple[tuple[str | None, float], ...]:
    return tuple((name, real_number(-1e145)(code)) for name, code in _by_column(value))


def _transforms(value: Any) -> tuple[tuple[str | None, str], ...]:
    pairs = tuple(dict.fromkeys(_by_column(value)))
    for name, kind in pairs:
        kinds = [own for column, own in pairs if column == name]
        if kind not in (TRANSFORMS if name else ["auto"]):
            raise ValueError(f"auto, or COLUMN=HOW with one of {', '.join(TRANSFORMS)}")
        if len(kinds) > 1 and kind in ("log", "rank"):
            raise ValueError(f"no other transform of a column beside {kind}")
    return pairs


def _additions(value: Any) -> tuple[str, ...]:
    return tuple(dict.fromkeys(map(one_of("name", "entry"), names(value))))


def _encoding(value: Any) -> str:
    try:
        "".encode(text(value))
    except LookupError:
        raise ValueError("an encoding's name, such as cp1252 or utf-16") from None
    return codecs.lookup(value).name


@dataclass(frozen=True, kw_only=True)
class FormatOptions(OptionGroup):
    """How the bytes of a source are read. They belong to a source, not to a model."""

    format: str | None = option(
        None,
        one_of("parquet", "arrow", "csv", "jsonl", "npy"),
        "parquet|arrow|csv|jsonl|npy",
        "The files' format. [default: by extension]",
    )
    delimiter: str | None = option(
        None,
        _delimiter,
        "CHAR",
        "What separates CSV fields: ';', tab and so on. [default: detected]",
    )
    decimal: str | None = option(
        None, one_of(".", ","), ".|,", "The decimal mark in CSV numbers. [default: detected]"
    )
    quote: str | None = option(
        None,
        one_of("double", "none"),
        "double|none",
        "Whether double quotes enclose CSV fields. [default: yes, but a stray one is an error]",
    )
    bad_numbers: str = option(
        "error",
        one_of("error", "missing"),
        "error|missing",
        "What to make of digits that are no number, like <0.5, in CSV or JSON Lines.",
    )
    header: str | None = option(
        None, _header, "yes|no", "Whether a CSV file names its columns. [default: detected]"
    )
    skip_rows: int | None = option(
        None, whole_number(0), "N", "Lines above a CSV file's header. [default: detected]"
    )
    filler_rows: str = option(
        "drop",
        one_of("drop", "keep"),
        "drop|keep",
        "Whether to cluster a CSV file's empty rows, units and totals.",
    )
    encoding: str | None = option(
        None, _encoding, "NAME", "A text file's encoding. [default: UTF-8, or its byte-order mark]"
    )


@dataclass(frozen=True, kw_only=True)
class ColumnOptions(OptionGroup):
    """What is taken from each row. A model keeps these."""

    columns: tuple[str, ...] | None = option(
        None, names, "A,B", "Columns to cluster. [default: the numeric ones]", "-c"
    )
    exclude: tuple[str, ...] = option((), names, "A,B", "Columns to leave out.")
    where: str | None = option(
        None,
        text,
        "CONDITION",
        "Use only the rows that meet this SQL condition. The others are labelled null.",
    )
    weight: str | None = option(None, text, "COLUMN", "A column of row weights.")
    missing: str = option(
        "skip",
        one_of("skip", "mean", "error"),
        "skip|mean|error",
        "What to do with a row that holds a null, NaN or infinity.",
    )
    transform: tuple[tuple[str | None, str], ...] = option(
        (),
        _transforms,
        "A=log,B=hour",
        "How a column becomes what is clustered: log or rank; for dates and times days, hour, "
        "weekday or month. auto picks for the skewed columns.",
    )
    missing_value: tuple[tuple[str | None, float], ...] = option(
        (), _codes, "A=-999", "A number that means missing: in column A, or without A= in all."
    )


@dataclass(frozen=True, kw_only=True)
class LabelOptions(OptionGroup):
    add: tuple[str, ...] = option(
        (),
        _additions,
        "A,B",
        "Further columns of the labels: name (the cluster's) and entry (the nearest one).",
    )
