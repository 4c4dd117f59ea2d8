"""Check rows at the speed of memory, and take a fingerprint of them in the same pass."""

import numpy as np

from streamclust.arrays import LARGEST_VALUE, Floats, Rows
from streamclust.kernels.jit import kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, if_less, load, total

_SPAN = 1 << 16  # values under one mark


def fingerprint(rows: Rows) -> Floats:
    """Marks that change when a value does. A NaN, infinite or huge value makes its mark NaN."""
    values, marks = rows.ravel(), np.empty(-(-rows.size // _SPAN))

    def mark_spans(start: int, stop: int) -> None:
        for span in range(start, stop):
            marks[span] = mark(values[span * _SPAN : (span + 1) * _SPAN])

    run_split(mark_spans, len(marks), 8 * _SPAN)
    return marks


@kernel
def mark(values: Rows) -> float:
    """The mark of a 1-D array: a sum in which each place counts a little differently."""
    sums, alarms = chunk_of(0.0), chunk_of(0.0)
    for start in range(0, len(values), CHUNK):
        chunk = load(values, start)
        sums = sums + chunk * (1 + start / _SPAN)
        alarms = alarms + if_less(chunk * chunk, _TOO_LARGE_SQUARED, 0.0, np.nan)
    marked: float = total(fma(sums, load(_LANE_FACTORS, 0), alarms))
    return marked


_TOO_LARGE_SQUARED = float(np.nextafter(LARGEST_VALUE**2, np.inf))
_LANE_FACTORS = np.sqrt(np.arange(2.0, 2 + CHUNK))
