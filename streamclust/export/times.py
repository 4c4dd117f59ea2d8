"""Clocks and the calendar by plain arithmetic, which means the same in every engine."""

from typing import NamedTuple

from streamclust.export.expressions import Expression, Operand, case
from streamclust.export.lookups import zone_offsets

EPOCH_WEEKDAY = 3  # 1 January 1970 was a Thursday, and Monday is 0


class Date(NamedTuple):
    year: Expression
    month: Expression
    day: Expression


def local_seconds(column: str, zone: str | None) -> Expression:
    """Since 1970. A time that has a zone is converted to `zone`, if given."""
    written = Expression("clock", data=column)
    if zone is None:
        return written
    instant = Expression("instant", data=column).named("instant")
    changes, offsets = zone_offsets(zone)
    earlier = [(instant < change, own) for change, own in zip(changes, offsets, strict=False)]
    offset: Operand = case(*earlier, otherwise=offsets[-1]) if earlier else offsets[0]
    return case((instant.apply("present"), instant + offset), otherwise=written)


def date_of(days: Expression) -> Date:
    """It counts in years that start in March, since those have their leap day last."""
    day = (days + 719_468).named("day")  # since 1 March of the year 0
    periods = []
    for length in (146_097, 1461):  # of four centuries, and of four years
        periods.append((day * 4 + 3) // length)
        day = (day - periods[-1] * length // 4).named("day")
    month = ((day * 5 + 2) // 153).named("month")  # five months have 153 days
    return Date(
        year=periods[0] * 100 + periods[1] + month // 10,
        month=(month + 2) % 12 + 1,
        day=day - (month * 153 + 2) // 5 + 1,
    )
