"""A column's values as its users write them, and where they lie along an axis."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamclust.arrays import Floats
from streamclust.core.transforms import Transform
from streamclust.explain.pictures.chart import MOST_TICKS, Axis
from streamclust.messages.notation import number

_CALENDAR_STEPS = (
    *((days, "D") for days in (1, 2, 7, 14)),
    *((months, "M") for months in (1, 2, 3, 6)),
    *((first * 10**power, "Y") for power in range(12) for first in (1, 2, 5)),
)
_AXIS_NOTES = {"log": "log scale", "rank": "spaced by rank", "hour": "time of day"}


class Units(NamedTuple):
    """An axis is stretched as the model's transform stretched the column, but keeps its values."""

    transform: Transform | None = None
    span: float = 0.0  # of the usual values, whose differences a text must show

    @property
    def period(self) -> int:
        return self.transform.period if self.transform else 0

    @property
    def note(self) -> str:
        """What a reader must know of the axis, if anything."""
        if self.transform is None:
            return ""
        zone = self.transform.zone if self.transform.kind == "hour" else None
        return _AXIS_NOTES.get(self.transform.kind, "") + (f", {zone}" if zone else "")

    @property
    def circle(self) -> tuple[float, float]:
        """Where a period starts and ends."""
        start = {24: 0.0, 7: -0.5, 12: 0.5}[self.period]
        return start, start + self.period

    def positions(self, values: ArrayLike) -> Floats:
        values = np.array(values, np.float64, ndmin=1)
        return self._stretch.forward(values)[0] if self._stretch else values

    def values(self, positions: ArrayLike) -> Floats:
        positions = np.array(positions, np.float64, ndmin=1)
        return self._stretch.inverse(positions[:, None]) if self._stretch else positions

    def text(self, value: float, digits: int = 3) -> str:
        if not math.isfinite(value):
            return "-"
        if self.transform and (text := self.transform.text(value)):
            return text
        if abs(value) > self.span > 0:
            digits = min(15, digits + int(math.log10(abs(value) / self.span)))
        return number(value, digits)

    def axis(
        self, label: str, low: float, high: float, margin: float = 0.04, most: int = MOST_TICKS
    ) -> Axis:
        """It covers the positions from `low` to `high`, or a whole period."""
        if self.period:
            start, stop = self.circle
            step = {24: 6, 7: 1, 12: 1}[self.period]
            places = np.arange(math.ceil(start), math.floor(stop) + 1, step).tolist()
            return Axis(label, start, stop, [(at, self.text(at)) for at in places], True)
        plain = Axis.over(label, low, high, margin, most)
        if self.transform is None:
            return plain
        ticks = self._round_ticks(plain, most) if self._stretch else _date_ticks(plain, most)
        return plain._replace(ticks=ticks)

    @property
    def _stretch(self) -> Transform | None:
        return self.transform if self.transform and self.transform.kind in ("log", "rank") else None

    def _round_ticks(self, axis: Axis, most: int) -> list[tuple[float, str]]:
        """The roundest values first, and each only if it has room."""
        low, high = self.values([axis.start, axis.stop]).tolist()
        room = (axis.stop - axis.start) / (most + 1)
        ticks: dict[float, str] = {}
        for value in _round_values(low, high):
            at = float(self.positions(value)[0])
            if low <= value <= high and all(abs(at - other) >= room for other in ticks):
                ticks[at] = number(value, 12)
        return sorted(ticks.items())


def _round_values(low: float, high: float) -> Iterator[float]:
    yield 0.0
    top = math.floor(math.log10(max(abs(low), abs(high)) or 1))
    for first in (1, 3):
        for power in range(top, top - 12, -1):
            yield from (first * 10.0**power, -first * 10.0**power)
    yield from (value for value, _ in Axis.over("", low, high, 0).ticks)


def _date_ticks(axis: Axis, most: int) -> list[tuple[float, str]]:
    first, last = (np.datetime64(math.floor(end), "D") for end in (axis.start, axis.stop))
    for step, unit in _CALENDAR_STEPS:
        start, stop = (int(day.astype(f"M8[{unit}]").astype(np.int64)) for day in (first, last))
        if stop - start <= step * most:
            break
    dates = np.arange(start + -start % step, stop + 1, step).astype(f"M8[{unit}]")
    days = dates.astype("M8[D]").astype(np.int64).tolist()
    return [(day, str(date)) for day, date in zip(days, dates, strict=True) if day >= axis.start]
