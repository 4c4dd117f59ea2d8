"""Which values are wild. A code stands for a missing value, and any other makes its row a stray."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import numpy as np

from streamclust.arrays import Flags, Floats, Ints, Rows

Codes = tuple[tuple[int, float], ...]  # a dimension, and a value that means missing in it


@dataclass(frozen=True)
class Fences:
    codes: Codes = ()
    # By dimension, the rising ends of the ranges that ordinary values lie in: low, high, low, ...
    ends: Mapping[int, Floats] = field(default_factory=dict)

    def are_within(self, rows: Rows, dimension: int) -> Flags:
        """Whether their values in this dimension are ordinary."""
        values, ends = rows[:, dimension].astype(np.float64), self.ends[dimension]
        within: Flags = (values >= ends[0]) & (values <= ends[-1])
        for high, low in ends[1:-1].reshape(-1, 2):
            within &= (values <= high) | (values >= low)
        return within

    def are_outside(self, rows: Rows) -> Flags:
        outside = np.zeros(len(rows), bool)
        for dimension in self.ends:
            outside |= ~self.are_within(rows, dimension)
        return outside

    def count_codes(self, rows: Rows) -> Ints:
        """In each row."""
        counts = np.zeros(len(rows), np.int64)
        for _, found in find_codes(rows, self.codes):
            counts += found
        return counts

    def are_wild(self, rows: Rows) -> Flags:
        return self.are_outside(rows) | (self.count_codes(rows) > 0)

    def are_strays(self, rows: Rows) -> Flags:
        """A row that lacks a value is no stray, whatever its other values are."""
        return self.are_outside(rows) & ~(self.count_codes(rows) > 0)


NO_FENCES = Fences()


def find_codes(rows: Rows, codes: Codes) -> Iterator[tuple[tuple[int, float], Flags]]:
    """Each code that occurs, and the rows that hold it, also as a float32 column rounds it."""
    for dimension, code in codes:
        values = rows[:, dimension]
        with np.errstate(over="ignore"):
            found, rounded = values == np.float64(code), np.float32(code)
        if rounded != np.float64(code):
            found |= values == rounded
        if found.any():
            yield (dimension, code), found
