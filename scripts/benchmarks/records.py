"""What the parts are made of, and the three things that they can find."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

COMMAND, FUNCTION, BIRCH = INTERFACES = ("command line", "`streamclust.fit` and others", "`Birch`")
EQUAL_COST = 1.02  # a peer is of equal quality up to this multiple of our cost
EQUAL_ARI = 0.05  # an ARI that is lower than another by more than this is a miss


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


class Accuracy(NamedTuple):
    """Adjusted Rand indices against the true groups."""

    ours: dict[str, float | None]  # for each order of the rows; None if the fit was refused
    peer: float
    is_sampled: bool  # the peer could cluster only a sample

    def is_miss(self, order):
        bar = max(self.peer, self.ours["shuffled"] or 0) - EQUAL_ARI
        return self.ours[order] is None or self.ours[order] < bar


Record = Timing | Check | Accuracy


class Row:
    """A job on an input. `measure(*arguments)` yields its records."""

    def __init__(self, job: str, input: str, measure: Callable[..., Iterable[Record]], *arguments):
        self.job, self.input = job, input
        self.measure = lambda: measure(*arguments)
        self.timings: list[Timing] = []
        self.checks: list[Check] = []
        self.accuracies: list[Accuracy] = []

    def __str__(self):
        return f"{self.job}: {self.input}"

    def add(self, record):
        lists = {Timing: self.timings, Check: self.checks, Accuracy: self.accuracies}
        lists[type(record)].append(record)
