"""`-k`: one number of clusters, or several to choose among."""

import contextlib
import re
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from typing import Any, Self

from streamclust.options.declare import whole_number

MOST_CLUSTERS = 100_000
MOST_CANDIDATES = 1000


@dataclass(frozen=True, repr=False)
class Candidates:
    """An `n_clusters` that is yet to be chosen. No method ever sees one."""

    listed: tuple[int, ...]  # rising; `auto` lists none, and goes as far as the summary allows

    @classmethod
    def of(cls, listed: Iterable[int] = ()) -> Self:
        return cls(tuple(sorted(set(listed))))

    def allows(self, count: int) -> bool:
        return not self.listed or count in self.listed

    def __repr__(self) -> str:
        """As it is typed."""
        if not self.listed:
            return "auto"
        first, last = self.listed[0], self.listed[-1]
        is_unbroken = len(self.listed) == last - first + 1
        return f"{first}..{last}" if is_unbroken else ",".join(map(str, self.listed))


def cluster_count(value: Any) -> int | Candidates:
    """Parse 8, "8", "2..12", "4,8,16", "auto", or a range or list of numbers."""
    count = whole_number(1, MOST_CLUSTERS)
    if isinstance(value, Candidates):
        return value
    if isinstance(value, str):
        if value == "auto":
            return Candidates.of()
        if ends := re.fullmatch(r"(\d+)\.\.(\d+)", value):
            value = range(count(ends[1]), count(ends[2]) + 1)
        elif re.fullmatch(r"-?\d+(,\d+)*", value):
            value = value.split(",")
        else:
            raise ValueError("a whole number, a range such as 2..12, or auto")
    given = [value]
    with contextlib.suppress(TypeError):  # a single number; and a range may be endless
        given = list(islice(value, MOST_CANDIDATES + 1))
    if not given:
        raise ValueError("a rising range, such as 2..12")
    if len(given) > MOST_CANDIDATES:
        raise ValueError(f"at most {MOST_CANDIDATES:,} values to try. auto covers a wider range")
    listed: set[int] = set(map(count, given))
    return Candidates.of(listed) if len(listed) > 1 else listed.pop()
