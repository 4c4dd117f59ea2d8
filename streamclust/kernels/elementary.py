"""Elementary functions of a whole column. They are free of branches, so they become SIMD code.

NumPy's own are several times slower on most processors, and differ between them in the last digit.
"""

import math

import numpy as np

from streamclust.arrays import Floats, read_only
from streamclust.kernels.jit import kernel

_LN_2, _TURN = math.log(2), 2 * math.pi
_ROOT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))
_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468  # to 1970
# Taylor series, the highest term first. Each is good to about 1e-15 where it is used.
_ATANH = tuple(2 / power for power in range(19, 0, -2))
_COSINE = tuple((-1) ** (power // 2) / math.factorial(power) for power in range(20, -1, -2))
_SINE = tuple((-1) ** (power // 2) / math.factorial(power) for power in range(21, 0, -2))


def signed_log(values: Floats, unit: float) -> Floats:
    """sign(x) ln(1 + |x| / unit)."""
    out = np.empty(len(values))
    _signed_log(read_only(values), 1 / unit, out)
    return out


def on_circle(values: Floats, period: float) -> list[Floats]:
    """The cosine and the sine of 2 pi x / period."""
    cosines, sines = np.empty((2, len(values)))
    _on_circle(read_only(values), float(period), cosines, sines)
    return [cosines, sines]


def interpolated(values: Floats, knots: Floats, levels: Floats) -> Floats:
    """As `np.interp`, but infinity gives NaN."""
    size = 1 << len(knots).bit_length()  # a power of two, so that the search has no special case
    table = np.zeros((3, size))
    table[0] = np.inf
    table[:2, : len(knots)] = knots, levels
    table[2, : len(knots) - 1] = np.diff(levels) / np.diff(knots)
    out = np.empty(len(values))
    _interpolate(read_only(values), table[0], table[1], table[2], out)
    return out


@kernel
def weekdays(times: Floats, day: int) -> Floats:
    """Days since a Monday, for times that count from Thursday, 1 January 1970."""
    out = np.empty(len(times))
    for index in range(len(times)):
        out[index] = np.floor(times[index] / day) + 3
    return out


@kernel
def months(times: Floats, day: int) -> Floats:
    """From 3 for March to 14 for February. With the leap day last, they follow by division."""
    out = np.empty(len(times))
    for index in range(len(times)):
        days = np.floor(times[index] / day) + _DAYS_FROM_MARCH_OF_YEAR_0
        days -= np.floor(36_524.25 * np.floor((days + 0.75) / 36_524.25))  # within its century
        days -= np.floor(365.25 * np.floor((days + 0.75) / 365.25))  # within its year
        out[index] = np.floor((5 * days + 2) / 153) + 3  # any five months from March have 153 days
    return out


@kernel
def _signed_log(values: Floats, factor: float, out: Floats) -> None:
    for index in range(len(values)):
        value = values[index]
        # The argument is m 2^e with m near 1, and ln m = 2 atanh((m - 1) / (m + 1)).
        bits = np.float64(1 + abs(value) * factor).view(np.int64)
        exponent = (bits - _ROOT_HALF_BITS) >> 52
        mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
        ratio, series = (mantissa - 1) / (mantissa + 1), 0.0
        for term in _ATANH:
            series = series * (ratio * ratio) + term
        out[index] = math.copysign(np.int32(exponent) * _LN_2 + series * ratio, value) + value * 0


@kernel
def _on_circle(values: Floats, period: float, cosines: Floats, sines: Floats) -> None:
    for index in range(len(values)):
        # The remainder is exact, so equal times of day give equal points.
        rest = values[index] - period * np.floor(values[index] * (1 / period) + 0.499_999)
        angle = rest * (_TURN / 2 / period)  # half of it, where the series are short
        cosine = sine = 0.0
        for term in _COSINE:
            cosine = cosine * (angle * angle) + term
        for term in _SINE:
            sine = sine * (angle * angle) + term
        sine *= angle
        cosines[index], sines[index] = (cosine - sine) * (cosine + sine), 2 * sine * cosine


@kernel
def _interpolate(
    values: Floats, knots: Floats, levels: Floats, slopes: Floats, out: Floats
) -> None:
    # One step of the binary search at a time, for many values, keeps the processor busy.
    found = np.empty(256, np.uint32)
    for start in range(0, len(values), len(found)):
        some, step = values[start : start + len(found)], np.uint32(len(knots) // 2)
        found[:] = 0
        while step:
            for index in range(len(some)):
                found[index] += step * np.uint32(some[index] >= knots[found[index] + step])
            step = np.uint32(step // 2)
        for index in range(len(some)):
            at, value = found[index], some[index]
            out[start + index] = levels[at] + max(value - knots[at], 0.0) * slopes[at] + value * 0
