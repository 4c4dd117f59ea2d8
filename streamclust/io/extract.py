"""Match a layout's columns to one chunk, by name for a table and by position for an array."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.arrays import Floats
from streamclust.core.fences import find_codes
from streamclust.errors import InputError
from streamclust.io.buffers import to_arrow, to_numpy
from streamclust.io.conventions import currency_found
from streamclust.io.faults import no_such_column, wrong_encoding
from streamclust.io.gather import Columns
from streamclust.io.inputs import Input
from streamclust.io.layout import Layout
from streamclust.io.schemas import as_arrow_holds, decimal_mark, numbered_names
from streamclust.io.source import Source, SourceChunk
from streamclust.io.spelling import cell_text, looks_like_number, read_spelled
from streamclust.io.times import as_seconds
from streamclust.io.values import (
    EMPTY,
    NUMBER,
    TEXT,
    VECTOR,
    CellError,
    as_numbers,
    as_vectors,
    kind_of,
)
from streamclust.messages.message import Message
from streamclust.messages.wording import counted, quote

# Integers and floats, which need no conversion.
_READY = frozenset(pa.from_numpy_dtype(np.dtype(code)).id for code in "bBhHiIqQefd")


class Extract(NamedTuple):
    features: Columns
    weights: Floats | None
    kept: pa.RecordBatch | None


def extract(source: Source, chunk: SourceChunk, layout: Layout, keep: Sequence[str]) -> Extract:
    for column, symbol in chunk.currencies:
        source.warn(currency_found(column, symbol, chunk.input.name))
    if layout.transforms:
        pairs = zip(layout.columns, layout.lengths, strict=True)
        features = Columns(
            [part for pair in pairs for part in _transformed(source, chunk, layout, *pair)]
        )
    elif isinstance(chunk.data, np.ndarray):
        features = Columns([_by_position(chunk, layout)])
    else:
        pairs = zip(layout.columns, layout.lengths, strict=True)
        features = Columns([_numbers(source, chunk, name, length) for name, length in pairs])
    weights = None
    if layout.weight is not None:
        weights = to_numpy(_numbers(source, chunk, layout.weight, None)).astype(np.float64)
    return Extract(features, weights, kept_columns(chunk, keep) if keep else None)


def kept_columns(chunk: SourceChunk, keep: Sequence[str]) -> pa.RecordBatch:
    kept = pa.RecordBatch.from_arrays([column_of(chunk, name) for name in keep], list(keep))
    try:
        kept.validate(full=True)  # readers leave text unchecked, since most of it is not used
    except pa.ArrowInvalid:
        raise wrong_encoding(chunk.input.name) from None
    return kept


def values_of(chunk: SourceChunk, name: str) -> pa.Array:
    """A column, with null in the rows that are no data."""
    cells = column_of(chunk, name)
    if chunk.blank is None:
        return cells
    return cells.take(to_arrow(np.arange(len(cells)), ~chunk.blank))


def column_of(chunk: SourceChunk, name: str) -> pa.Array:
    data = chunk.data
    if isinstance(data, np.ndarray):
        indices = _numbered_indices(data.shape[1])
        if name not in indices:
            raise no_such_column(name, list(indices), chunk.input.name)
        return to_arrow(data[:, indices[name]].astype(as_arrow_holds(data.dtype)))
    try:
        return data.column(name)
    except KeyError:
        known = chunk.input.schema().names if chunk.row == 0 else data.schema.names
        where = chunk.input.name + (f", from row {chunk.row:,} on," if chunk.row else "")
        raise no_such_column(name, known, where) from None


@functools.lru_cache(maxsize=1)
def _numbered_indices(width: int) -> dict[str, int]:
    return {name: index for index, name in enumerate(numbered_names(width))}


def _by_position(chunk: SourceChunk, layout: Layout) -> NDArray[Any]:
    array: NDArray[Any] = chunk.data
    if array.shape[1] == layout.array_width:
        indices = [int(name.removeprefix("x")) for name in layout.columns]
        return array if indices == list(range(array.shape[1])) else array[:, indices]
    if array.shape[1] != layout.width:
        found = counted(array.shape[1], "column")
        raise InputError(f"{chunk.location(0)}: found {found}; expected {layout.width:,}.")
    return array


def _transformed(
    source: Source, chunk: SourceChunk, layout: Layout, name: str, length: int | None
) -> list[Any]:
    """A column's dimensions, each as an array for `Columns`."""
    if not (transforms := layout.transforms_of(name)):
        return [_numbers(source, chunk, name, length)]
    if transforms[0].is_time and not transforms[0].ticks:
        try:
            values = as_seconds(values_of(chunk, name), transforms[0].zone)
        except CellError as error:
            raise error.at(chunk.location(error.row, name)) from None
    else:
        values = np.asarray(to_numpy(_numbers(source, chunk, name, None)), np.float64)
    for _, found in find_codes(values[:, None], tuple((0, code) for code in transforms[0].codes)):
        values = np.where(found, np.nan, values)
    for transform in transforms:
        if (row := transform.first_unfit(values)) is not None:
            text = "{value:.15g} is no {what}. If it means missing, give {--missing-value}."
            what = "Unix time in the model's unit" if transform.ticks else transform.kind
            raise CellError(row, Message(text, value=values[row], what=what)).at(
                chunk.location(row, name)
            )
    return [to_arrow(part) for transform in transforms for part in transform.forward(values)]


def _numbers(source: Source, chunk: SourceChunk, name: str, length: int | None) -> Any:
    """One column as an Arrow array of numbers or, given a `length`, a NumPy array of vectors."""
    cells = values_of(chunk, name)
    if length is None and cells.type.id in _READY:
        return cells
    kind = kind_of(cells.type)
    try:
        if length is not None and (kind == VECTOR or cells.null_count == len(cells)):
            return as_vectors(cells, length)
        if length is None and kind in (NUMBER, EMPTY):
            return as_numbers(cells)
        if length is None and kind == TEXT:
            return _parse(source, chunk, name, cells)
    except CellError as error:
        raise error.at(chunk.location(error.row, name)) from None
    expected = NUMBER if length is None else f"vectors of length {length:,}"
    raise InputError(f"{chunk.location(0, name)}: found {kind}; expected {expected}.")


def _parse(source: Source, chunk: SourceChunk, name: str, cells: pa.Array) -> pa.Array:
    """A word is a missing value. Digits that make no number are an error: to skip the rows
    that say "1,5" or "12 kg" would bias the result. Warnings quote no cell, as a model
    stores them."""
    spelled = read_spelled(cells, decimal_mark(chunk.data.schema.field(name)))
    for symbol in spelled.currencies:
        source.warn(currency_found(name, symbol, chunk.input.name))
    if spelled.garbled.any():
        row = int(spelled.garbled.argmax())
        text = cell_text(cells, row)
        if chunk.input.bad_numbers != "missing":
            raise _not_a_number(chunk.input, row, text)
        source.warn(
            Message(
                "{where}: the digits make no number. Such values count as missing "
                "({--bad-numbers}).",
                kind="bad-number",
                where=chunk.location(row, name),
            )
        )
    if spelled.words.any():
        source.warn(
            Message(
                "{where}: found a word in place of a number. Words in this column count as missing "
                "values ({--missing}).",
                kind="word-among-numbers",
                where=chunk.location(int(spelled.words.argmax()), name),
                column=name,
            )
        )
    return to_arrow(spelled.numbers)


def _not_a_number(item: Input, row: int, text: str) -> InputError | CellError:
    if "\ufffd" in text:
        return wrong_encoding(item.name)
    problem = Message(
        "{text} is not a number. {first}{second}, or leave the column out with {--exclude}.",
        text=quote(text),
        first=Message("Set {--decimal}, correct it") if looks_like_number(text) else "Correct it",
        second=Message(", give {--bad-numbers:missing}") if item.bad_numbers else "",
    )
    return CellError(row, problem)
