"""Tell dates and times that are written as numbers from measurements."""

import re

import numpy as np

from streamclust.arrays import Floats
from streamclust.io.choosing.keys import are_whole
from streamclust.io.choosing.names import names_a_quantity

# These match the words of a name, joined by spaces.
_NAMES_A_DATE = re.compile(
    r"(.* )?(date( .*)?|datetime|datum|day|at|on|created|updated|modified|timestamp)"
)
_NAMES_A_TIME = re.compile(
    r".*(time|date|stamp|epoch|unix|created|updated|modified).*"
    r"|(.* )?(t|ts|dt|when|utc|month|period|start|end|seen|login|signup|joined|expires)( .*)?"
)
_NAMES_A_TOTAL = re.compile(r"(.* )?(per|to date)( .*)?")

_DAY_NUMBERS = 25_000, 60_000  # as a spreadsheet counts days, from 1968 to 2064
_PER_SECOND = 1, 1e3, 1e6, 1e9
# Unix time. The less a name says, the nearer to the present the values must be.
_FROM_1973_TO_2100, _FROM_1998_TO_2039 = (1e8, 4.1e9), (0.9e9, 2.2e9)
_FROM_2004_TO_2033 = 1.1e9, 2e9
_BRIEF = 3600, 5 * 365 * 86_400  # seconds. Few amounts of that size vary so little, yet do vary.
_UNEVENNESS = 0.1  # of the range: how far times stray from equal steps. A bell curve has over 0.2.
_FEWEST_UNNAMED = 30  # values. Fewer fit a rule by chance.


def is_named_as_time(words: list[str], values: Floats) -> bool:
    """Whether the name speaks of a time, and the finite `values` lie where times do."""
    name, values = " ".join(words), _without_placeholders(values)
    is_date = bool(_NAMES_A_DATE.fullmatch(name))
    if not len(values) or not (is_date or _NAMES_A_TIME.fullmatch(name)):
        return False
    if _NAMES_A_TOTAL.fullmatch(name) or names_a_quantity(words[-1:] if is_date else words):
        return False
    if is_date and _lie_within(values, _DAY_NUMBERS):
        return True
    years = _FROM_1973_TO_2100 if is_date and not names_a_quantity(words) else _FROM_1998_TO_2039
    return spell_dates(values) or any(_lie_within(values / unit, years) for unit in _PER_SECOND)


def are_times(values: Floats) -> bool:
    """Whether finite values are dates or Unix times, even if the name does not say so."""
    if len(values := _without_placeholders(values)) < _FEWEST_UNNAMED:
        return False
    low, high = _FROM_2004_TO_2033
    for unit in _PER_SECOND:
        if low <= values[0] / unit <= high and _lie_within(values / unit, (low, high)):
            seconds = np.sort(values) / unit
            span = seconds[-1] - seconds[0]
            strays = np.abs(seconds - np.linspace(seconds[0], seconds[-1], len(seconds)))
            return bool(_BRIEF[0] < span < _BRIEF[1] or strays.max() < _UNEVENNESS * span)
    return spell_dates(values)


def _without_placeholders(values: Floats) -> Floats:
    """0 and -1 often stand for "never"."""
    return values.compress((values != 0) & (values != -1))


def _lie_within(values: Floats, bounds: tuple[float, float]) -> bool:
    return bool(bounds[0] <= values.min() and values.max() <= bounds[1])


def spell_dates(values: Floats) -> bool:
    """As 202401 or 20240131, which the hour, the minute and the second may follow."""
    n_pairs = (len(f"{values[0]:.0f}") - 4) // 2
    if not 1 <= n_pairs <= 5 or not _lie_within(values // 100**n_pairs, (1900, 2100)):
        return False
    limits = [(1, 12), (1, 31), (0, 24), (0, 59), (0, 60)][:n_pairs]
    pairs = (values // 100**place % 100 for place in reversed(range(n_pairs)))
    return are_whole(values) and all(map(_lie_within, pairs, limits))
