"""Names for the kinds of array that pass between modules, and the gate to the kernels."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]
Rows = NDArray[np.floating[Any]]  # (n, d), float32 or float64, as `as_rows` returns them

# Squares of larger values, summed over many rows and columns, would overflow.
LARGEST_VALUE = 1e145


class Block(NamedTuple):
    """Consecutive usable rows of a source: every value is finite and every weight positive."""

    rows: Rows  # (n, d)
    weights: Floats  # (n,)
    numbers: Ints  # (n,) each row's position in the source, from 0


def as_rows(values: ArrayLike) -> Rows:
    """Return `values` in a form that kernels are compiled for, without a copy where possible.

    Kernels widen float32 as they load it, so the choice of type never changes a result.
    """
    array = np.asarray(values)
    fits_float32 = np.can_cast(array.dtype, np.float32)
    return read_only(np.require(array, np.float32 if fits_float32 else np.float64, ["C", "A", "E"]))


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """A read-only view. numba compiles anew for that flag, so inputs always carry it."""
    view = array.view()
    view.flags.writeable = False
    return view


def select(block: Block, chosen: Flags) -> Block:
    if chosen.all():
        return block
    indices = np.flatnonzero(chosen)
    return Block(
        as_rows(block.rows.take(indices, axis=0)), block.weights[indices], block.numbers[indices]
    )
