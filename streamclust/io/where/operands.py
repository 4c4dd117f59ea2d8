"""The values that a condition works on, and how one kind is read as another.

A text file has no types, so text is read as whatever it meets: as a number beside a number, and as
a time beside a time. That is decided cell by cell, so no other row or chunk has a say.
"""

import contextlib
import datetime
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import types

from streamclust.arrays import Flags
from streamclust.io.buffers import text_array, to_arrow, to_flags, to_numpy
from streamclust.io.schemas import decimal_mark, is_untyped
from streamclust.io.spelling import BLANKS, cell_text, matching, read_spelled
from streamclust.io.times import as_seconds, zone_of
from streamclust.io.values import (
    EMPTY,
    NUMBER,
    TEXT,
    TIME,
    CellError,
    as_numbers,
    kind_of,
    plain,
    without_views,
)
from streamclust.messages.wording import quote

FLAG, TIME_OF_DAY, INTERVAL = "true or false", "times of day", "intervals"

_TICK = datetime.timedelta(microseconds=1)
_EPOCH = datetime.datetime(1970, 1, 1)
_CLOCK = r"[0-9]{2}:[0-9]{2}(:[0-9]{2}(\.[0-9]+)?)?"
_DATE = "[0-9]{4}-(0[1-9]|1[0-2])-(0[1-9]|[12][0-9]|3[01])"
_SPELLINGS = {
    TIME: rf"^\s*{_DATE}([T ]{_CLOCK}( ?(Z|UTC|[-+][0-9]{{2}}(:?[0-9]{{2}})?))?)?\s*$",
    TIME_OF_DAY: rf"^\s*{_CLOCK}\s*$",
}
EXAMPLES = {
    NUMBER: "a number",
    TIME: "a date or a time like 2024-01-31 18:30:00",
    TIME_OF_DAY: "a time of day like 18:30:00",
    FLAG: "true or false",
}


class KindError(Exception):
    """Operands that do not suit their operation. Whoever knows the operation reports it."""


class Unreadable(NamedTuple):
    """Cells of text that are not what the condition takes them for. They count as null."""

    operand: "Operand"
    rows: Flags
    kind: str
    are_words: bool  # which a text file may well hold in place of a missing number


@dataclass(frozen=True)
class Operand:
    cells: pa.Array  # one for each row; a constant has just one, or those of a list
    is_constant: bool = False
    name: str | None = None  # of the column that it comes from
    mark: str | None = None  # the decimal mark of text that has no type; None for all else
    is_csv: bool = False  # where a word such as NA is the only way to write null
    unreadable: list[Unreadable] = field(default_factory=list)  # shared by a chunk's operands
    _read: dict[tuple[str, bool], pa.Array] = field(default_factory=dict, init=False)

    @classmethod
    def of_column(
        cls, cells: pa.Array, about: pa.Field, is_csv: bool, unreadable: list[Unreadable]
    ) -> "Operand":
        """NaN is null, as everywhere in streamclust, and so is an empty field of a CSV file."""
        cells = without_views(plain(cells))
        if kind_of(cells.type) == NUMBER and not types.is_boolean(cells.type):
            cells = widened(as_numbers(cells))
        elif is_csv and is_untyped(about):
            cells = only(cells, to_numpy(pc.binary_length(cells)) > 0)
        mark = decimal_mark(about) if is_untyped(about) else None
        return cls(cells, False, about.name, mark, is_csv and mark is not None, unreadable)

    @classmethod
    def of_literals(cls, values: Sequence[Any]) -> "Operand":
        if values[0] is None:
            return cls(pa.nulls(1), True)
        if isinstance(values[0], str):
            return cls(text_array(values), True)
        if isinstance(values[0], datetime.timedelta):
            return cls(to_arrow(np.array([values[0] // _TICK])).view(pa.duration("us")), True)
        return cls(to_arrow(np.array(values)), True)

    @property
    def kind(self) -> str:
        stored = self.cells.type
        if types.is_boolean(stored):
            return FLAG
        if types.is_time(stored):
            return TIME_OF_DAY
        if types.is_duration(stored):
            return INTERVAL
        is_known = kind_of(stored) != TIME or types.is_timestamp(stored) or types.is_date(stored)
        return kind_of(stored) if is_known else "periods"

    @property
    def is_instant(self) -> bool:
        """Whether it is a time with a zone, or a literal with an offset."""
        if self.is_constant and self.kind == TEXT:
            return any(getattr(_moment(text), "tzinfo", None) for text in self.cells.to_pylist())
        return zone_of(self.cells.type) is not None

    @property
    def is_null(self) -> pa.Array:
        if not self.is_csv:
            return self.cells.is_null()
        return to_arrow(~to_flags(self.cells.is_valid()) | self.is_blank)

    @property
    def is_blank(self) -> Flags:
        return to_flags(pc.is_in(self.cells, text_array(BLANKS).cast(self.cells.type)))

    def with_cells(self, cells: pa.Array) -> "Operand":
        return replace(self, cells=cells)

    def spells(self, kind: str) -> bool:
        """Whether all of a constant can be read so."""
        return bool(self.tried_as(kind).null_count == 0)

    def tried_as(self, kind: str, in_utc: bool = False) -> pa.Array:
        """Null where text spells no such thing."""
        return _read_text(self, kind, in_utc)[0]

    def read_as(self, kind: str, in_utc: bool = False) -> pa.Array:
        """Times come without a zone: as their own clocks show them, or else `in_utc`."""
        if (kind, in_utc) not in self._read:
            self._read[kind, in_utc] = self._converted(kind, in_utc)
        return self._read[kind, in_utc]

    def _converted(self, kind: str, in_utc: bool) -> pa.Array:
        cells, own = self.cells, self.kind
        if own == EMPTY:
            return pa.nulls(len(cells), _TYPES[kind])
        if own == TEXT and kind in EXAMPLES:
            found, words = _read_text(self, kind, in_utc)
            if found.null_count > cells.null_count:
                self._note_unreadable(to_flags(found.is_null()), words, kind)
            return found
        if (own, kind) == (FLAG, NUMBER):
            return cells.cast(pa.int64())
        if (own, kind) == (NUMBER, FLAG):
            return cells.cast(pa.bool_())
        if kind == NUMBER and types.is_float32(cells.type):  # as that table's CSV file has them
            return cells.cast(pa.string()).cast(pa.float64())
        if own != kind:
            raise KindError(f"found {own}; expected {kind}")
        if zone_of(cells.type) and not in_utc and kind == TIME:
            cells = pc.local_timestamp(cells)
        return cells if kind in (NUMBER, TEXT) else cells.cast(_TYPES[kind], safe=False)

    def _note_unreadable(self, failed: Flags, words: Flags, kind: str) -> None:
        failed = failed & to_flags(self.cells.is_valid())
        if self.is_constant:
            text = quote(cell_text(self.cells, int(failed.argmax())))
            raise KindError(f"{text} is not {EXAMPLES[kind]}")
        failed &= ~self.is_blank
        are_words = words & failed & (self.mark is not None)
        self.unreadable.append(Unreadable(self, are_words, kind, True))
        self.unreadable.append(Unreadable(self, failed & ~are_words, kind, False))


_TYPES = {
    NUMBER: pa.int64(),
    TEXT: pa.string(),
    FLAG: pa.bool_(),
    TIME: pa.timestamp("us"),
    TIME_OF_DAY: pa.time64("us"),
    INTERVAL: pa.duration("us"),
    EMPTY: pa.bool_(),
}


def common_kind(operands: Sequence[Operand]) -> str:
    """That in which they are compared. Text gives way to any other."""
    kinds = {operand.kind for operand in operands} - {EMPTY}
    kinds = kinds - {TEXT} or kinds
    kinds = kinds - {FLAG} if NUMBER in kinds else kinds
    if len(kinds) > 1 or not kinds <= _TYPES.keys():
        raise KindError(f"cannot compare {' with '.join(sorted(kinds))}")
    return kinds.pop() if kinds else EMPTY


def alike(operands: Sequence[Operand]) -> list[pa.Array]:
    """Their cells, in one type."""
    kind = common_kind(operands)
    instants = [own for own in operands if kind == TIME and own.is_instant]
    in_utc = len(instants) > 1 or any(own.is_constant for own in instants)
    if {own.cells.type for own in operands if not own.is_constant} == {
        pa.float32()
    } and kind == NUMBER:
        # Rounding the constants gives the same, and is far quicker than writing every cell out.
        arrays = [own.read_as(kind) if own.is_constant else own.cells for own in operands]
        return [array.cast(pa.float32(), safe=False) for array in arrays]
    arrays = [operand.read_as(kind, in_utc) for operand in operands]
    if kind != NUMBER:
        longest = max((array.type for array in arrays), key=types.is_large_string)
        return [array.cast(longest) for array in arrays]
    return in_one_type(arrays)


def in_one_type(numbers: Sequence[pa.Array]) -> list[pa.Array]:
    """Whole numbers stay exact, if one type holds them all."""
    if all(types.is_integer(array.type) for array in numbers):
        for kind in (pa.int64(), pa.uint64()):
            with contextlib.suppress(pa.ArrowInvalid):
                return [array.cast(kind) for array in numbers]
    return [array.cast(pa.float64(), safe=False) for array in numbers]


def widened(numbers: pa.Array) -> pa.Array:
    """In a type that Arrow computes with, and with null for NaN."""
    if not types.is_floating(numbers.type):
        return numbers
    numbers = numbers.cast(pa.float32()) if types.is_float16(numbers.type) else numbers
    return only(numbers, ~to_flags(pc.is_nan(numbers)))


def only(cells: pa.Array, kept: Flags) -> pa.Array:
    """With null in all other rows."""
    if kept.all():
        return cells
    return pc.if_else(to_arrow(kept), cells, pa.nulls(1, cells.type)[0])


def applied(function: Callable[..., Any], *arrays: pa.Array) -> pa.Array:
    """An array of one cell stands for all rows."""
    if all(len(array) == 1 for array in arrays):
        return function(*arrays)
    return function(*(array[0] if len(array) == 1 else array for array in arrays))


def _read_text(operand: Operand, kind: str, in_utc: bool) -> tuple[pa.Array, Flags]:
    """Null where it spells no such thing; and which cells are words, without a digit."""
    cells = operand.cells
    nowhere = np.zeros(len(cells), bool)
    if kind in _SPELLINGS:
        if operand.is_constant:
            return _literal_times(cells, kind), nowhere
        return _times(cells, kind, in_utc), ~matching(cells, "[0-9]")
    spelled = read_spelled(cells, "." if operand.mark is None else operand.mark)
    is_number = ~np.isnan(spelled.numbers)
    numbers = to_arrow(spelled.numbers, is_number)
    if (np.abs(spelled.numbers) >= 2.0**53).any():  # a float would round a long key
        for whole in (pa.int64(), pa.uint64()):
            with contextlib.suppress(pa.ArrowInvalid):
                numbers = only(cells, is_number).cast(whole)
                break
    return numbers if kind == NUMBER else numbers.cast(pa.bool_()), spelled.words


def _times(cells: pa.Array, kind: str, in_utc: bool) -> pa.Array:
    cells = only(cells, matching(cells, _SPELLINGS[kind]))
    while True:
        try:
            seconds = as_seconds(cells, "UTC" if in_utc else None)
            break
        except CellError as error:  # such as the 30th of February
            cells = only(cells, to_flags(pc.not_equal(cells, cells[error.row])))
    ticks = np.rint(np.nan_to_num(seconds) * 1e6).astype(np.int64)
    return to_arrow(ticks, ~np.isnan(seconds)).view(_TYPES[kind])


def _literal_times(cells: pa.Array, kind: str) -> pa.Array:
    """One with an offset is in UTC."""
    ticks = []
    for text in cells.to_pylist():
        moment = _moment(text if kind == TIME else f"1970-01-01 {text}")
        offset = (moment and moment.utcoffset()) or 0 * _TICK
        ticks.append(moment and (moment.replace(tzinfo=None) - _EPOCH - offset) // _TICK)
    present = np.array([own is not None for own in ticks])
    return to_arrow(np.array([own or 0 for own in ticks]), present).view(_TYPES[kind])


def _moment(text: str | None) -> datetime.datetime | None:
    if text and re.match(_SPELLINGS[TIME], text):
        with contextlib.suppress(ValueError):
            text = re.sub(" ?(Z|UTC)$", "Z", text.strip())
            return datetime.datetime.fromisoformat(text)
    return None
