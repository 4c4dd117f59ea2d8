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


def _delimiter(value: Any) -> str:
    given = text(value)
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(given, given)
    if len(character) != 1 or not character.isascii() or character in '"\r\n':
        raise ValueError("one ASCII character, tab or space")
    return character


def _header(value: Any) -> str:
    return "yes" if yes_or_no(value) else "no"


def _codes(value: Any) -> tuple[tuple[str | None, float], ...]:
    """Pairs of a column, or None for all, and a number."""
    if isinstance(value, Mapping):
        return _codes(
            [(text(name), code) for name, own in value.items() for _, code in _codes(own)]
        )
    if isinstance(value, str):
        parts = (part.rpartition("=") for part in value.split(","))
        value = [(name or None, code) for name, _, code in parts]
    given = value if isinstance(value, Iterable) else [value]
    pairs = (each if isinstance(each, list | tuple) else (None, each) for each in given)
    return tuple((name and text(name), real_number(-1e145)(code)) for name, code in pairs)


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
    weight: str | None = option(None, text, "COLUMN", "A column of row weights.")
    missing: str = option(
        "skip",
        one_of("skip", "mean", "error"),
        "skip|mean|error",
        "What to do with a row that holds a null, NaN or infinity.",
    )
    missing_value: tuple[tuple[str | None, float], ...] = option(
        (), _codes, "A=-999", "A number that means missing: in column A, or without A= in all."
    )
