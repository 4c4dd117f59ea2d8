"""Gather batches of a few rows, so that a call costs little more than copying them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.arrays import LARGEST_VALUE, Floats, Rows, read_only
from streamclust.kernels.jit import short_kernel

_MOST_VALUES = 1 << 16
_TYPES = frozenset(map(np.dtype, [np.float64, np.float32, np.int64]))


class TinyBatches:
    def __init__(self, width: int) -> None:
        self._rows = np.empty((_MOST_VALUES // width, width))
        self._newest_start = self.count = 0

    def take(self, data: Any) -> bool:
        """Keep a copy of `data`, if it is a plain array of usable rows and there is room."""
        if type(data) is np.ndarray and data.ndim == 2 and data.dtype in _TYPES:
            start = self.count
            if (stop := _append(data, self._rows, start)) > start:
                self._newest_start, self.count = start, stop
                return True
        return False

    def drain(self) -> tuple[Rows, Rows]:
        """All rows, valid until the next `take`, and a copy of the newest batch."""
        rows, self.count = self._rows[: self.count], 0
        return read_only(rows), rows[self._newest_start :].copy()

    def __reduce__(self) -> tuple[Any, ...]:
        assert self.count == 0
        return TinyBatches, (self._rows.shape[1],)


@short_kernel
def _append(batch: NDArray[Any], rows: Floats, start: int) -> int:
    """Copy `batch` to `rows[start:]`, and return where it ends; `start` if it is not taken."""
    if batch.shape[1] != rows.shape[1] or start + len(batch) > len(rows):
        return start
    are_usable = True
    for row in range(len(batch)):
        for column in range(batch.shape[1]):
            value = rows[np.uintp(start + row), column] = batch[row, column]
            are_usable &= abs(value) <= LARGEST_VALUE
    return start + len(batch) if are_usable else start
