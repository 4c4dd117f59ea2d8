"""What a rule asks of one column: the test itself, and how it is written."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np

from streamclust.arrays import Flags, Floats
from streamclust.core.categories import spelled
from streamclust.core.transforms import DAY
from streamclust.explain.variables import Variable
from streamclust.messages.notation import shortened

STEPS_IN_HOUR = 4  # a time of day is cut at the quarter hours
_LONGEST_VALUE = 60  # characters


@dataclass(frozen=True)
class Range:
    """low < x <= high. For a time it is low <= x < high, so that a day starts at its midnight."""

    variable: Variable
    low: float = -math.inf
    high: float = math.inf

    def holds(self, values: Floats) -> Flags:
        if _is_date(self.variable):
            return (self.low <= values) & (values < self.high)
        return (self.low < values) & (values <= self.high)

    def count_up_to(self, rising: Floats) -> int:
        """How many of some sorted values are not beyond its end."""
        return int(rising.searchsorted(self.high, "left" if _is_date(self.variable) else "right"))

    def __and__(self, other: "Condition") -> "Range":
        assert isinstance(other, Range)
        return replace(self, low=max(self.low, other.low), high=min(self.high, other.high))

    def __str__(self) -> str:
        name, is_date = self._name, _is_date(self.variable)
        low, high = (_date(end) if is_date else _number(end) for end in (self.low, self.high))
        above, below, under = (">=", "<=", "<") if is_date else (">", "<", "<=")
        if not high:
            return f"{name} {above} {low}"
        return f"{low} {below} {name} {under} {high}" if low else f"{name} {under} {high}"

    def to_dict(self) -> dict[str, Any]:
        is_date = _is_date(self.variable)
        ends = zip((">=", "<") if is_date else (">", "<="), (self.low, self.high), strict=True)
        tests = {sign: _date(end) if is_date else end for sign, end in ends if math.isfinite(end)}
        return {"column": self._name, **tests}

    @property
    def _name(self) -> str:
        """Weekdays or months with fractions have no list of values, and may start anywhere."""
        name, _, _, transform = self.variable
        return f"{name} mod {transform.period}" if transform and transform.period else name


@dataclass(frozen=True)
class Among:
    """Some of a column's categories, or of a circle's steps, by their indices."""

    variable: Variable
    chosen: tuple[bool, ...]

    def holds(self, codes: Floats) -> Flags:
        return np.array(self.chosen)[codes.astype(np.intp)]

    def __and__(self, other: "Condition") -> "Among":
        assert isinstance(other, Among)
        return replace(self, chosen=tuple(map(min, self.chosen, other.chosen)))

    def shortest(self, present: Flags) -> "Among":
        """The same for the `present` values: "sex = Male" rather than "sex != Female"."""
        chosen = np.array(self.chosen)
        listed = chosen & present
        if self.variable.values and not listed[-1] and 0 < listed.sum() <= (~chosen).sum():
            return replace(self, chosen=tuple(listed.tolist()))
        return self

    def __str__(self) -> str:
        sign, listed = self._listed()
        texts = [shortened(spelled(value), _LONGEST_VALUE) for value in listed]
        texts = [repr(text) if "," in text or " and " in text else text for text in texts]
        if self._is_clock:
            texts = ["{} to {}".format(*arc) for arc in listed]
        elif len(texts) == 1:
            return f"{self.variable.name} {'=' if sign == 'in' else '!='} {texts[0]}"
        return f"{self.variable.name} {sign} ({', '.join(texts)})"

    def to_dict(self) -> dict[str, Any]:
        sign, listed = self._listed()
        return {"column": self.variable.name, "between" if self._is_clock else sign: listed}

    @property
    def _is_clock(self) -> bool:
        return self.variable.transform is not None and self.variable.transform.kind == "hour"

    def _listed(self) -> tuple[str, list[Any]]:
        chosen, values, transform = self.chosen, self.variable.values, self.variable.transform
        if transform is None:  # the last stands for all other values, which cannot be listed
            listed = [value for value, own in zip(values, chosen, strict=True) if own != chosen[-1]]
            return "not in" if chosen[-1] else "in", listed
        size = len(chosen)
        starts = [at for at in range(size) if chosen[at] and not chosen[at - 1]]
        arcs = [range(start, (chosen * 2).index(False, start)) for start in starts]
        if self._is_clock:
            ends = [(arc.start / STEPS_IN_HOUR, arc.stop / STEPS_IN_HOUR - 1 / 60) for arc in arcs]
            return "in", [list(map(transform.text, pair)) for pair in ends]
        steps = [step % size + (transform.kind == "month") for arc in arcs for step in arc]
        if transform.kind == "weekday" and not transform.is_time and 0 in steps:
            steps.append(7)  # the same day, in data that count from 1
        return "in", [transform.text(step) or step for step in steps]


Condition = Range | Among


def coded(variable: Variable, values: Floats) -> tuple[Floats, int]:
    """The values as conditions take them, and how many codes there are; 0 for a plain number."""
    if (transform := variable.transform) is None or not transform.period:
        return values, len(variable.values)
    if transform.kind == "hour":
        size = transform.period * STEPS_IN_HOUR
        return np.floor(values * STEPS_IN_HOUR) % size, size
    if (values % 1).any():
        return values % transform.period, 0
    return values - (transform.kind == "month"), transform.period


def ranges_near(variable: Variable, value: float) -> Iterator[Range]:
    """Ranges that end at a round number or date next to `value`, the roundest and nearest first."""
    for pair in _dates_near(value) if _is_date(variable) else _numbers_near(value):
        yield from (
            Range(variable, high=end) for end in sorted(pair, key=lambda end: abs(end - value))
        )


def _numbers_near(value: float) -> Iterator[list[float]]:
    yield [0.0]
    first = math.floor(math.log10(min(max(abs(value), 1e-280), 1e300)))
    for exponent, step in product(range(first, first - 18, -1), (10, 5)):
        below = math.floor(value / (step * 10.0**exponent))
        yield [float(f"{times * step}e{exponent}") for times in (below, below + 1)]


def _dates_near(days: float) -> Iterator[list[float]]:
    moment = np.datetime64(round(days * DAY), "s")
    for unit in "YMDhms":
        starts = moment.astype(f"M8[{unit}]") + np.arange(2)
        yield (starts.astype("M8[s]").astype(np.int64) / DAY).tolist()


def _is_date(variable: Variable) -> bool:
    return variable.transform is not None and variable.transform.kind == "days"


def _number(value: float) -> str:
    """With every digit that it has, and empty if it is infinite."""
    return repr(value).removesuffix(".0") if math.isfinite(value) else ""


def _date(days: float) -> str:
    if not math.isfinite(days):
        return ""
    moment = np.datetime64(round(days * DAY), "s")
    return str(np.datetime_as_string(moment, "auto")).replace("T", " ")
