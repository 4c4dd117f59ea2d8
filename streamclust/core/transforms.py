"""How a column's values become the numbers that are clustered, and the way back."""

import calendar
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Rows
from streamclust.kernels.elementary import interpolated, months, on_circle, signed_log, weekdays

DAY = 86_400  # seconds
PERIODS = {"hour": 24, "weekday": 7, "month": 12}  # these become a cosine and a sine
_EARLIEST, _LATEST = 5e6, 2.6e11  # seconds: March 1970, and just past the year 9999


@dataclass(frozen=True)
class Transform:
    """Times come as seconds or ticks since 1970, on the clock of their own place."""

    column: str
    kind: str  # log, rank, days, hour, weekday or month
    is_time: bool = False  # or else the column holds numbers
    zone: str | None = None  # the time zone whose clock counts, if the first data had one
    ticks: float = 0.0  # in a second, where times are stored as numbers
    unit: float = 1.0  # log gives sign(x) ln(1 + |x| / unit)
    knots: tuple[float, ...] = ()  # rank is linear between these values, and level beyond them
    ranks: tuple[float, ...] = ()  # of the knots, from 0 to 1
    codes: tuple[float, ...] = ()  # values that mean missing

    @property
    def period(self) -> int:
        """Zero, unless it is a circle."""
        return PERIODS.get(self.kind, 0)

    @property
    def width(self) -> int:
        return 2 if self.period else 1

    def first_unfit(self, values: Floats) -> int | None:
        """Of numbers that stand for times: the position of one that cannot be such a time."""
        if self.ticks:
            sizes = np.abs(values) / self.ticks
            # A thousand times more or less is another unit. A few times may be from early 1970.
            is_unfit = (sizes > _LATEST) | (sizes < _EARLIEST) & (not (sizes >= _EARLIEST).any())
        elif self.period and not self.is_time:
            is_unfit = (values < 0) | (values > self.period)
        else:
            return None
        is_unfit &= np.isfinite(values)
        return int(is_unfit.argmax()) if is_unfit.any() else None

    def forward(self, values: Floats) -> list[Floats]:
        """One array for each dimension. What is not finite stays so."""
        if self.kind == "log":
            return [signed_log(values, self.unit)]
        if self.kind == "rank":
            return [interpolated(values, np.array(self.knots), np.array(self.ranks))]
        if not self.is_time:
            return on_circle(values, self.period)
        values = values / self.ticks if self.ticks else values
        if self.kind == "days":
            return [values / DAY]
        if self.kind == "hour":
            return on_circle(values, DAY)
        counts = weekdays(values, DAY) if self.kind == "weekday" else months(values, DAY)
        return on_circle(counts, self.period)

    def inverse(self, points: Rows) -> Floats:
        """Of (n, width) points: amounts, days, hours, weekdays from 0 or months from 1."""
        first = np.asarray(points[:, 0], np.float64)
        if self.kind == "log":
            return _rounded(np.sign(first) * self.unit * np.expm1(np.abs(first)))
        if self.kind == "rank":
            return _rounded(np.interp(first, self.ranks, self.knots))
        if self.kind == "days":
            return first
        return self.wrapped(
            np.round(np.arctan2(points[:, 1], first) * self.period / (2 * np.pi), 9)
        )

    def wrapped(self, values: Floats) -> Floats:
        """The same places on the circle, in its usual range."""
        start = {"hour": 0.0, "weekday": -0.5, "month": 0.5}[self.kind]
        return (values - start) % self.period + start

    def text(self, value: float) -> str | None:
        """A value of `inverse` as people write it, unless that is as a plain number."""
        if not np.isfinite(value) or self.kind in ("log", "rank"):
            return None
        if self.kind == "days":
            return str(np.datetime64(int(np.floor(value)), "D"))
        if self.kind == "hour":
            return "{:02}:{:02}".format(*divmod(round(60 * value) % (24 * 60), 60))
        if not self.is_time:  # whose numbers may start anywhere
            return None
        if self.kind == "weekday":
            return calendar.day_abbr[round(value) % 7]
        return calendar.month_abbr[(round(value) - 1) % 12 + 1]


class Feature(NamedTuple):
    """A number as users know it, and the first of the dimensions that stand for it."""

    name: str
    dimension: int
    transform: Transform | None = None

    @property
    def dimensions(self) -> slice:
        return slice(
            self.dimension, self.dimension + (self.transform.width if self.transform else 1)
        )

    def values(self, points: Rows) -> Floats:
        own = points[:, self.dimensions]
        return self.transform.inverse(own) if self.transform else own[:, 0].astype(np.float64)

    def text(self, value: float) -> str | None:
        return self.transform.text(value) if self.transform else None


def in_own_units(points: Floats, features: Sequence[Feature]) -> Floats:
    """A column for each feature, and then any further dimensions as they are."""
    if not any(feature.transform for feature in features):
        return points
    rest = points[:, features[-1].dimensions.stop :]
    return np.column_stack([*(feature.values(points) for feature in features), rest])


def circle_dimensions(features: Sequence[Feature]) -> list[int]:
    """Each circle's cosine and sine."""
    circles = (feature for feature in features if feature.transform and feature.transform.period)
    return [feature.dimension + axis for feature in circles for axis in (0, 1)]


def _rounded(values: Floats) -> Floats:
    """To 12 digits, so that a real row's value comes back as it was written."""
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        factors = 10 ** (11 - np.floor(np.log10(np.abs(values))))
        rounded = np.round(values * factors) / factors
    return np.where(np.isfinite(rounded), rounded, values)
