"""Small tables that stand in for Python: the spellings of a category, and a time zone's offsets."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.core.categories import CODES, TEXTS, Value, canonical, spelled
from streamclust.core.transforms import DAY
from streamclust.io.buffers import to_arrow
from streamclust.io.times import as_seconds

_FLAG_WORDS = ("false", "true", "no", "yes", "n", "y", "f", "t", "0", "1", "0.0", "1.0")
_NOT_FINITE = ("nan", "NaN", "inf", "-inf", "Inf", "-Inf", "Infinity", "-Infinity")
_ZONE_YEARS = np.array(["1900", "2100"], "M8[s]").astype(np.int64)


class Lookup(NamedTuple):
    """The position of a stored value among some categories. A null is looked up as empty text."""

    texts: dict[str, int]  # by the value as text
    words: dict[str, int]  # or else by that text, trimmed and in lower case
    numbers: dict[float, int]  # or else by the value as a number


def lookup_for(values: Sequence[Value], kind: str) -> Lookup:
    found = Lookup({}, {}, {})
    for position, value in enumerate(values):
        found.texts["" if value is None else spelled(value)] = position
    for position, value in enumerate(values):
        further: Sequence[str] = ()
        if value is None:
            further = [text for text in _NOT_FINITE if canonical(text, kind) is None]
        elif isinstance(value, str) and kind == TEXTS:
            # A table may hold digits as floats, if some are missing.
            further = [f"{value}.0"] if value.removeprefix("-").isdecimal() else []
        elif kind == CODES and not isinstance(value, str) and abs(value) < 2**53:
            found.numbers[float(value)] = position
            if np.float64(np.float32(value)) == value:  # as text, such a float32 has fewer digits
                found.numbers.setdefault(float(str(np.float32(value))), position)
        else:
            same = [word for word in _FLAG_WORDS if canonical(word, kind) == value]
            found.words.update(dict.fromkeys(same, position))
        for text in further:
            found.texts.setdefault(text, position)
    return found


def zone_offsets(zone: str) -> tuple[list[int], list[float]]:
    """The instants at which its offset from UTC changes, and the offsets before and after each.

    Engines differ in the zones that they know, and SQLite and ONNX know none.
    """
    import pyarrow as pa

    def offsets(instants: Ints) -> Floats:
        return as_seconds(to_arrow(instants).view(pa.timestamp("s", "UTC")), zone) - instants

    days = np.arange(_ZONE_YEARS[0], _ZONE_YEARS[1], DAY)
    daily = offsets(days)
    changes = np.flatnonzero(np.diff(daily))
    before, after = days[changes], days[changes + 1]
    while (after - before > 1).any():
        middle = (before + after) // 2
        is_before = offsets(middle) == daily[changes]
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    return after.tolist(), daily[np.append(0, changes + 1)].tolist()
