"""What the kernels that build hierarchies share: finding the least value, and short calls."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from streamclust.arrays import Floats
from streamclust.kernels.jit import inline
from streamclust.kernels.vectors import CHUNK, chunk_of, if_less, load, store
from streamclust.methods.panels import PANEL

_WORK_PER_CALL = 1 << 29  # values read; Ctrl-C waits for a call to end


def steps_per_call(work_per_step: int) -> int:
    return max(1, _WORK_PER_CALL // work_per_step)


def short_runs(n_steps: int, work_per_step: int) -> Iterator[tuple[int, int]]:
    """The start and stop of each kernel call, for a job of `n_steps` steps."""
    length = steps_per_call(work_per_step)
    return ((start, min(start + length, n_steps)) for start in range(0, n_steps, length))


@inline
def first_least(values: Floats, scratch: Floats) -> int:
    """Where the least of `values` first occurs. `scratch` has room for two chunks."""
    n_whole = len(values) - len(values) % PANEL
    least, starts = chunk_of(np.inf), chunk_of(0.0)
    for start in range(0, n_whole, PANEL):
        low = lesser(load(values, start), load(values, start + CHUNK))
        high = lesser(load(values, start + 2 * CHUNK), load(values, start + 3 * CHUNK))
        own = lesser(low, high)
        least, starts = lesser(own, least), if_less(own, least, start, starts)
    store(scratch, 0, least)
    store(scratch, CHUNK, starts)
    value, index = np.inf, 0
    for lane in range(CHUNK):
        start = int(scratch[CHUNK + lane])
        if scratch[lane] < value or (scratch[lane] == value and start < index):
            value, index = scratch[lane], start
    for start in range(n_whole, len(values)):
        if values[start] < value:
            value, index = values[start], start
    while values[index] > value:
        index += 1
    return index


@inline
def lesser(first: Any, second: Any) -> Any:
    return if_less(first, second, first, second)


@inline
def greater(first: Any, second: Any) -> Any:
    return if_less(second, first, first, second)
