"""Match a layout's columns to one chunk, by name for a table and by position for an array."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.arrays import Floats
from streamclust.errors import InputError
from streamclust.io.buffers import to_arrow, to_numpy
from streamclust.io.conventions import Currency
from streamclust.io.faults import no_such_column, wrong_encoding
from streamclust.io.gather import Columns
from streamclust.io.layout import Layout
from streamclust.io.schemas import as_arrow_holds, decimal_mark, numbered_names
from streamclust.io.source import Piece, Source
from streamclust.io.spelling import cell_text, looks_like_number, read_spelled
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
from streamclust.messages.wording import counted, quote

# Integers and floats, which need no conversion.
_READY = frozenset(pa.from_numpy_dtype(np.dtype(code)).id for code in "bBhHiIqQefd")


class Extract(NamedTuple):
    features: Columns
    weights: Floats | None
    kept: pa.RecordBatch | None


def extract(source: Source, piece: Piece, layout: Layout, keep: Sequence[str]) -> Extract:
    for found in piece.currencies:
        source.warn(found, piece.input.name)
    if isinstance(piece.data, np.ndarray):
        features = Columns([_by_position(piece, layout)])
    else:
        pairs = zip(layout.columns, layout.lengths, strict=True)
        features = Columns([_numbers(source, piece, name, length) for name, length in pairs])
    weights = None
    if layout.weight is not None:
        weights = to_numpy(_numbers(source, piece, layout.weight, None)).astype(np.float64)
    return Extract(features, weights, kept_columns(piece, keep) if keep else None)


def kept_columns(piece: Piece, keep: Sequence[str]) -> pa.RecordBatch:
    kept = pa.RecordBatch.from_arrays([column_of(piece, name) for name in keep], list(keep))
    try:
        kept.validate(full=True)  # readers leave text unchecked, since most of it is not used
    except pa.ArrowInvalid:
        raise wrong_encoding(piece.input.name) from None
    return kept


def values_of(piece: Piece, name: str) -> pa.Array:
    """A column, with null in the rows that are no data."""
    cells = column_of(piece, name)
    if piece.blank is None:
        return cells
    return cells.take(to_arrow(np.arange(len(cells)), ~piece.blank))


def column_of(piece: Piece, name: str) -> pa.Array:
    data = piece.data
    if isinstance(data, np.ndarray):
        places = _numbered_places(data.shape[1])
        if name not in places:
            raise no_such_column(name, list(places), piece.input.name)
        return to_arrow(data[:, places[name]].astype(as_arrow_holds(data.dtype)))
    try:
        return data.column(name)
    except KeyError:
        known = piece.input.schema().names if piece.row == 0 else data.schema.names
        place = piece.input.name + (f", from row {piece.row:,} on," if piece.row else "")
        raise no_such_column(name, known, place) from None


@functools.lru_cache(maxsize=1)
def _numbered_places(width: int) -> dict[str, int]:
    return {name: place for place, name in enumerate(numbered_names(width))}


def _by_position(piece: Piece, layout: Layout) -> NDArray[Any]:
    array: NDArray[Any] = piece.data
    if array.shape[1] == layout.array_width:
        places = [int(name.removeprefix("x")) for name in layout.columns]
        return array if places == list(range(array.shape[1])) else array[:, places]
    if array.shape[1] != layout.width:
        found = counted(array.shape[1], "column")
        raise InputError(f"{piece.place(0)}: found {found}; expected {layout.width:,}.")
    return array


def _numbers(source: Source, piece: Piece, name: str, length: int | None) -> Any:
    """One column as an Arrow array of numbers or, given a `length`, a NumPy array of vectors."""
    cells = values_of(piece, name)
    if length is None and cells.type.id in _READY:
        return cells
    kind = kind_of(cells.type)
    try:
        if length is not None and (kind == VECTOR or cells.null_count == len(cells)):
            return as_vectors(cells, length)
        if length is None and kind in (NUMBER, EMPTY):
            return as_numbers(cells)
        if length is None and kind == TEXT:
            return _parse(source, piece, name, cells)
    except CellError as error:
        raise InputError(f"{piece.place(error.row, name)}: {error.problem}") from None
    expected = NUMBER if length is None else f"vectors of length {length:,}"
    raise InputError(f"{piece.place(0, name)}: found {kind}; expected {expected}.")


def _parse(source: Source, piece: Piece, name: str, cells: pa.Array) -> pa.Array:
    """A word is a missing value. Digits that make no number are an error: to skip the rows
    that say "1,5" or "12 kg" would bias the result. Warnings quote no cell, as a model
    stores them."""
    spelled = read_spelled(cells, decimal_mark(piece.data.schema.field(name)))
    for symbol in spelled.currencies:
        source.warn(Currency(name, symbol), piece.input.name)
    if spelled.garbled.any():
        row = int(spelled.garbled.argmax())
        text = cell_text(cells, row)
        if piece.input.bad_numbers != "missing":
            if "\ufffd" in text:
                raise wrong_encoding(piece.input.name)
            remedy = "Set --decimal, correct it" if looks_like_number(text) else "Correct it"
            remedy += ", give --bad-numbers missing" if piece.input.bad_numbers else ""
            raise CellError(
                row,
                f"{quote(text)} is not a number. {remedy}, or leave the column out with --exclude.",
            )
        source.warn(
            "bad numbers",
            f"{piece.place(row, name)}: the digits make no number. Such values count as missing "
            "(--bad-numbers).",
        )
    if spelled.words.any():
        source.warn(
            ("words", name),
            f"{piece.place(int(spelled.words.argmax()), name)}: found a word in place of a number. "
            "Words in this column count as missing values (--missing).",
        )
    return to_arrow(spelled.numbers)
