"""What the parts are made of, and the two things that they can find."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

COMMAND, FUNCTION, BIRCH = INTERFACES = ("command line", "`streamclust.fit` and others", "`Birch`")
EQUAL_COST = 1.02  # a peer is of equal quality up to this multiple of our cost


class Timing(NamedTuple):
    """Our time for a job through one interface, beside one peer's if there is any."""

    interface: str
    seconds: float
    peak_mb: float | None = None
    peer: str | None = None
    cost_ratio: float | None = None  # the peer's cost over ours; None where the job has no cost
    speed_up: float | None = None
    variant: str = ""  # tells apart the timings that share a row and an interface

    @property
    def has_equal_peer(self):
        return self.peer is not None and (self.cost_ratio or 1) <= EQUAL_COST


class Check(NamedTuple):
    """A finding about quality, or about a limit that no peer sets."""

    result: str
    is_met: bool = True


class Row:
    """A job on an input. `measure(*arguments)` yields its timings and checks."""

    def __init__(
        self, job: str, input: str, measure: Callable[..., Iterable[Timing | Check]], *arguments
    ):
        self.job, self.input = job, input
        self.measure = lambda: measure(*arguments)
        self.timings: list[Timing] = []
        self.checks: list[Check] = []

    def __str__(self):
        return f"{self.job}: {self.input}"

    def add(self, record):
        (self.timings if isinstance(record, Timing) else self.checks).append(record)
