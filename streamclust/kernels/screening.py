"""Check rows at the speed of memory, and take a fingerprint of them in the same pass."""

from collections.abc import Sequence

import numpy as np

from streamclust.arrays import LARGEST_VALUE, Flags, Floats, Ints, Rows, read_only
from streamclust.kernels.jit import kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, if_less, load, total

_SPAN = 1 << 16  # values under one checksum
_TOO_LARGE_SQUARED = float(np.nextafter(LARGEST_VALUE**2, np.inf))
_LANE_FACTORS = np.sqrt(np.arange(2.0, 2 + CHUNK))


def fingerprint(rows: Rows) -> Floats:
    """Checksums that change when a value does. A NaN, infinite or huge value makes its own NaN."""
    values, marks = rows.ravel(), np.empty(-(-rows.size // _SPAN))

    def mark_spans(start: int, stop: int) -> None:
        for span in range(start, stop):
            marks[span] = mark(values[span * _SPAN : (span + 1) * _SPAN])

    run_split(mark_spans, len(marks), 8 * _SPAN)
    return marks


def all_in_range(rows: Rows) -> bool:
    """Whether every value is finite and at most LARGEST_VALUE in size."""
    return not np.isnan(mark(read_only(rows.reshape(-1))))


def find_missing(rows: Rows, spans: Sequence[int]) -> tuple[Flags, Ints, int]:
    """Which rows are complete, how many rows lack each column, and where a value is too large.

    The last is the first such value's index in the flattened rows, or -1.
    """
    complete, counts = np.ones(len(rows), bool), np.zeros(len(spans), np.int64)
    column_of = np.repeat(np.arange(len(spans)), spans)
    return complete, counts, _find_missing(read_only(rows), column_of, complete, counts)


@kernel
def mark(values: Rows) -> float:
    """The checksum of a 1-D array: a sum in which each position counts a little differently."""
    sums, invalid = chunk_of(0.0), chunk_of(0.0)
    for start in range(0, len(values), CHUNK):
        chunk = load(values, start)
        sums = sums + chunk * (1 + start / _SPAN)
        invalid = invalid + if_less(chunk * chunk, _TOO_LARGE_SQUARED, 0.0, np.nan)
    marked: float = total(fma(sums, load(_LANE_FACTORS, 0), invalid))
    return marked


@kernel
def _find_missing(rows: Rows, column_of: Ints, complete: Flags, counts: Ints) -> int:
    n_rows, width = rows.shape
    for row in range(n_rows):
        counted = -1
        for dimension in range(width):
            size = abs(rows[row, dimension])
            if not size <= LARGEST_VALUE:
                if size < np.inf:
                    return int(row * width + dimension)
                complete[row] = False
                if column_of[dimension] != counted:
                    counted = column_of[dimension]
                    counts[counted] += 1
    return -1
