"""Gather batches of a few rows, so that a call costs little more than copying them."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.arrays import LARGEST_VALUE, Floats, Rows, read_only
from streamclust.encoding.encoder import Encoder
from streamclust.kernels.jit import short_kernel

_MOST_VALUES = 1 << 16
_TYPES = frozenset(map(np.dtype, [np.float64, np.float32, np.int64]))


class SmallBatches:
    def __init__(self, encoder: Encoder) -> None:
        """It has no room, unless an array's rows are the encoder's points as they stand."""
        width = encoder.array_width if encoder.keeps_rows else None
        self._rows = np.empty((_MOST_VALUES // width, width) if width else (0, 0))
        self._newest_start = self.count = 0
        self.newest: Rows | None = None  # a copy of the last batch that has been drained

    def take(self, data: Any) -> bool:
        """Keep a copy of `data`, if it is a plain array of usable rows and there is room."""
        if type(data) is np.ndarray and data.ndim == 2 and data.dtype in _TYPES:
            start = self.count
            if (stop := _append(data, self._rows, start)) > start:
                self._newest_start, self.count = start, stop
                return True
        return False

    def drain(self) -> Rows:
        """All rows. They are valid until the next `take`."""
        rows, self.count = self._rows[: self.count], 0
        self.newest = rows[self._newest_start :].copy()
        return read_only(rows)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_rows": self._rows[: self.count], "_shape": self._rows.shape}

    def __setstate__(self, state: dict[str, Any]) -> None:
        shape = state.pop("_shape")
        vars(self).update(state, _rows=np.empty(shape))
        self._rows[: self.count] = state["_rows"]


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
