"""Categories as dimensions: an indicator for each known value, and one more for all the others.

A point is a row's numbers, then each categorical column's indicator of other values, then the
indicators of the known values in the order in which they came. A new value therefore only appends a
dimension that has been zero so far, or takes a rarer value's if there is no room. An entry's mean
is its share of each value, and two values that differ are a squared distance of 2 apart. No centre
is ever "other", so such a value mismatches them all, as it should.
"""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.arrays import Floats, Ints, Rows, read_only

Value = str | bool | int | float | None  # None is the missing value, a category like any other
Legend = Sequence[Sequence[Any]]  # for each categorical column, what each of its codes stands for

# The kinds of column. Flags that are stored as text or digits have their spelling as their kind.
TEXTS, FLAGS, CODES, BITS = "text", "flags", "codes", "bits"
_WORDS = ("false/true", "no/yes", "n/y", "f/t", "0/1")
_SPELLINGS: dict[str, Sequence[Value]] = {FLAGS: (False, True), BITS: (0, 1)} | {
    pair: pair.split("/") for words in _WORDS for pair in (words, words.title(), words.upper())
}
_TRUTHS = {word: bit for words in _WORDS for bit, word in enumerate(words.split("/"))}
_OTHER_LETTERS = {("n/y", "f"), ("n/y", "t"), ("f/t", "n"), ("f/t", "y")}


@dataclass(frozen=True)
class Categories:
    numbers: tuple[str, ...]  # the names of the numeric dimensions
    columns: tuple[str, ...]  # the categorical columns
    kinds: tuple[str, ...]  # of each one's values
    most_values: int  # that a column may have known
    room: int  # the width at which no more values are taken in
    known: tuple[tuple[int, Value], ...] = ()  # a column's position, and a value

    @property
    def n_columns(self) -> int:
        """Those of a coded row. The known values' dimensions start here."""
        return len(self.numbers) + len(self.columns)

    @property
    def width(self) -> int:
        return self.n_columns + len(self.known)

    @cached_property
    def owners(self) -> Ints:
        """(width,) the column of a coded row that each dimension belongs to."""
        known = [len(self.numbers) + column for column, _ in self.known]
        return np.array([*range(self.n_columns), *known], np.int64)

    @property
    def names(self) -> list[str]:
        """A name for each dimension, such as "colour=red"."""
        known = [f"{self.columns[column]}={spelled(value)}" for column, value in self.known]
        return [*self.numbers, *(f"{name}=(other)" for name in self.columns), *known]

    def admitting(self, offered: Sequence[tuple[int, Value]]) -> "Categories":
        """These categories, and those of the `offered` ones for which there is room, in turn."""
        known = dict.fromkeys(self.known)  # a set that keeps its order
        counts = Counter(column for column, _ in self.known)
        for column, value in offered:
            has_room = counts[column] < self.most_values and self.n_columns + len(known) < self.room
            if (has_room or not counts[column]) and (column, value) not in known:
                known[column, value] = None
                counts[column] += 1
        return self if len(known) == len(self.known) else replace(self, known=tuple(known))

    def having_seen(self, rows: Rows, legend: Legend) -> "Categories":
        """Admit the values of coded rows, row by row, so that the cut into blocks plays no part."""
        firsts = []
        for column, (dimensions, values) in enumerate(zip(self._dimensions, legend, strict=True)):
            if len(dimensions) >= self.most_values or (dimensions and self.width >= self.room):
                continue
            values = self._read(column, values)
            if any(value not in dimensions for value in values):
                codes = rows[:, len(self.numbers) + column].astype(np.intp)
                first_rows = np.full(len(values), len(rows))
                np.minimum.at(first_rows, codes, np.arange(len(rows)))
                met = np.flatnonzero(first_rows < len(rows))
                firsts += [(first_rows[code], column, values[code]) for code in met]
        firsts.sort(key=lambda first: first[:2])
        return self.admitting([(column, value) for _, column, value in firsts])

    def dimension_of(self, column: int, value: Value) -> int:
        return self._dimensions[column].get(value, len(self.numbers) + column)

    def indexed(
        self, rows: Rows, legend: Legend, if_unknown: Callable[[int, Value], int] | None = None
    ) -> Rows:
        """Coded rows, with each code replaced by its value's dimension."""
        indexed = np.array(rows)
        for column, values in enumerate(legend):
            own, known = indexed[:, len(self.numbers) + column], self._dimensions[column]
            codes, other = own.astype(np.intp), len(self.numbers) + column
            met: Sequence[int] = range(len(values))
            if len(values) > len(known):  # a legend may serve many more rows than these
                met = np.flatnonzero(np.bincount(codes)).tolist()
            dimensions = np.empty(len(values), rows.dtype)
            dimensions[met] = [
                known.get(value) or (if_unknown(column, value) if if_unknown else other)
                for value in self._read(column, [values[code] for code in met])
            ]
            own[:] = dimensions.take(codes)
        return read_only(indexed)

    def one_hot(self, indexed: Rows, width: int) -> Rows:
        """Indexed rows as points."""
        n_numbers = len(self.numbers)
        points = np.zeros((len(indexed), width), indexed.dtype)
        points[:, :n_numbers] = indexed[:, :n_numbers]
        dimensions = indexed[:, n_numbers:].astype(np.intp)
        dimensions += width * np.arange(len(indexed))[:, None]
        points.reshape(-1)[dimensions] = 1
        return read_only(points)

    def points(self, rows: Rows, legend: Legend) -> Rows:
        """Coded rows as points."""
        return self.one_hot(self.indexed(rows, legend), self.width)

    def prototypes(self, means: Floats) -> Floats:
        """The same numbers, with each column's commonest known value in dimension of the shares."""
        indexed = np.array(means[:, : self.n_columns])
        indexed[:, len(self.numbers) :] = self._modes(means)
        return np.array(self.one_hot(indexed, self.width))

    def by_name(self, means: Floats) -> NDArray[Any]:
        """Prototypes as users know them: objects, one for each column."""
        values = np.array([value for _, value in self.known], object)
        modes = values[self._modes(means) - self.n_columns]
        return np.concatenate([means[:, : len(self.numbers)].astype(object), modes], axis=1)

    def _read(self, column: int, values: Sequence[Any]) -> list[Value]:
        """A known value stays itself, as it must for a model that has both "1" and true."""
        known, kind = self._dimensions[column], self.kinds[column]
        return [value if value in known else canonical(value, kind) for value in values]

    def _modes(self, means: Floats) -> Ints:
        """(n, columns) dimensions. Of equally common values, the first that came wins."""
        dimensions, starts, columns = self._by_column
        shares = means[:, dimensions]
        is_commonest = shares == np.maximum.reduceat(shares, starts, axis=1)[:, columns]
        return np.minimum.reduceat(np.where(is_commonest, dimensions, self.width), starts, axis=1)

    @cached_property
    def _by_column(self) -> tuple[Ints, Ints, Ints]:
        """The known dimensions by column, where each column's start, and each one's column."""
        columns = self.owners[self.n_columns :] - len(self.numbers)
        order = np.argsort(columns, kind="stable")
        starts = columns[order].searchsorted(np.arange(len(self.columns)))
        return self.n_columns + order, starts, columns[order]

    @cached_property
    def _dimensions(self) -> list[dict[Value, int]]:
        dimensions: list[dict[Value, int]] = [{} for _ in self.columns]
        for dimension, (column, value) in enumerate(self.known, self.n_columns):
            dimensions[column][value] = dimension
        return dimensions


def canonical(value: Any, kind: str) -> Value:
    """One form for a value, whether a file stores it as text, an integer, a float or a flag."""
    if value is None or value == "" or (isinstance(value, float) and not math.isfinite(value)):
        return None
    if kind in _SPELLINGS and (bit := _bit(value, kind)) is not None:
        return _SPELLINGS[kind][bit]
    is_text = kind not in (FLAGS, CODES, BITS)
    if not isinstance(value, int | float):
        return str(value) if is_text else _as_code(str(value))
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return spelled(value) if is_text else value


def kind_of_text(counts: Counter[Any]) -> str:
    """TEXTS, or the spelling of the flags that a column with these values holds."""
    texts = [value for value, _ in counts.most_common() if isinstance(value, str)]
    words = {text.strip().lower() for text in texts}
    for kind, pair in _SPELLINGS.items():
        own = set(kind.lower().split("/"))
        # "no" and "f" mean other things too, so they count only as one of a pair.
        is_sure = "true" in own and len(words - own - {"0", "1"}) <= 1
        if (words == own or is_sure) and next((t for t in texts if t.lower() in own), "") in pair:
            return kind
    return TEXTS


def spelled(value: Value) -> str:
    if value is None:
        return "(missing)"
    return str(value).lower() if isinstance(value, bool) else str(value)


def _bit(value: Any, kind: str) -> int | None:
    """0 for any spelling of false, and 1 for any of true."""
    text = str(value).strip().lower()
    if (kind.lower(), text) in _OTHER_LETTERS:
        return None  # among letters, another letter is another value
    code = _TRUTHS[text] if text in _TRUTHS else _as_code(text)
    return int(code == 1) if code in (0, 1) else None


def _as_code(text: str) -> Value:
    for parse in (int, float):
        try:
            return canonical(parse(text), CODES)
        except ValueError:
            continue
    return {"false": 0, "true": 1}.get(text.strip().lower(), text)
