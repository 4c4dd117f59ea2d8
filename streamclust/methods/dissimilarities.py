"""Check a user's own dissimilarity matrix. Cost: one reading of it, on all cores."""

from typing import NoReturn

import numpy as np
from numpy.typing import ArrayLike

from streamclust.arrays import LARGEST_VALUE, Rows, as_rows
from streamclust.errors import InputError
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_ranges, threads_for

_TILE = 256  # rows and columns, so that a tile and its mirror image stay in the cache
# Matrices made from dot products are symmetric, and zero on the diagonal, only up to rounding.
_ROUNDING = 1e-5  # as a share of a typical value


def as_dissimilarities(matrix: ArrayLike) -> Rows:
    """Check a square matrix, and return it read-only, C-ordered, and as float32 or float64.

    The result is exactly symmetric, with a zero diagonal. Flaws of the size of rounding errors are
    mended in a copy; a matrix that has none, and already has such a type, is not copied.
    """
    values = _as_square(matrix)
    n_threads = threads_for(8 * values.size)
    findings = np.zeros((n_threads, 2))

    def check(thread: int, _: int) -> None:
        _check_tiles(values, thread, n_threads, findings[thread])

    run_ranges(check, range(n_threads + 1))
    n_bad, asymmetry = findings.max(axis=0)
    if n_bad:
        _refuse_values(values)
    diagonal = values.diagonal()
    if asymmetry == 0 and not diagonal.any():
        return values
    allowed = _ROUNDING * _typical(values)
    if not np.isfinite(diagonal).all() or np.abs(diagonal).max() > allowed:
        row = int(np.abs(diagonal).argmax())
        raise InputError(
            f"The dissimilarity of item {row} to itself is {diagonal[row]:g}, not 0. "
            "If the matrix holds similarities, turn them into dissimilarities first."
        )
    if asymmetry > allowed:
        row = int(np.argmax([np.abs(a - b).max() for a, b in zip(values, values.T, strict=True)]))
        column = int(np.abs(values[row] - values[:, row]).argmax())
        raise InputError(
            f"The dissimilarities are not symmetric: between items {row} and {column} they are "
            f"{values[row, column]:.8g} one way and {values[column, row]:.8g} the other. "
            "Pass (D + D.T) / 2 to use their mean."
        )
    mended = np.minimum(values, values.T)
    np.fill_diagonal(mended, 0)
    return as_rows(mended)


def _as_square(matrix: ArrayLike) -> Rows:
    try:
        array = np.asarray(matrix)
        if array.dtype.kind not in "biufO" or np.ma.is_masked(matrix):
            raise TypeError
        # A matrix in Fortran order is its own transpose in C order, if it is valid at all.
        values = as_rows(array.T if array.flags.f_contiguous else array)
    except (TypeError, ValueError):
        raise InputError(
            "The dissimilarities must be a dense square array of real numbers, with none missing."
        ) from None
    if array.ndim != 2 or array.shape[0] != array.shape[1] or array.size == 0:
        advice = (
            "scipy.spatial.distance.squareform makes one from condensed distances."
            if array.ndim == 1
            else "To cluster rows of data, use streamclust.fit or streamclust.Birch."
        )
        raise InputError(
            f"The dissimilarities must be a square matrix of at least one item, but their shape "
            f"is {array.shape}. {advice}"
        )
    return values


def _typical(values: Rows) -> float:
    """The median of a sample of the positive values. A few huge ones must not excuse a flaw."""
    sample = values[:: 1 + len(values) // 16]
    positive = sample[(sample > 0) & (sample < np.inf)]
    return float(np.median(positive)) if len(positive) else 0.0


def _refuse_values(values: Rows) -> NoReturn:
    bad = ~((values >= 0) & (values <= np.float64(LARGEST_VALUE)))
    np.fill_diagonal(bad, False)
    row, column = divmod(int(bad.argmax()), len(values))
    raise InputError(
        f"The dissimilarity between items {row} and {column} is {values[row, column]:g}. "
        f"Each must be a number from 0 to {LARGEST_VALUE:g}."
    )


@kernel
def _check_tiles(values: Rows, first_band: int, band_step: int, findings: Rows) -> None:
    """Off the diagonal: the count of bad values, and the largest asymmetry."""
    for top in range(first_band * _TILE, len(values), band_step * _TILE):
        for left in range(top, len(values), _TILE):
            if not _is_sound(values, top, left):
                _count_flaws(values, top, left, findings)


@inline
def _is_sound(values: Rows, top: int, left: int) -> bool:
    """Whether a tile is in range and equals its mirror image."""
    sound = True
    for row in range(top, min(top + _TILE, len(values))):
        own, mirrored = values[row][left : left + _TILE], values[left:]
        for index in range(len(own)):
            value = own[index]
            sound &= (value == mirrored[index, np.uintp(row)]) & (value >= 0)
            sound &= value <= LARGEST_VALUE
    return sound


@inline
def _count_flaws(values: Rows, top: int, left: int, findings: Rows) -> None:
    for row in range(top, min(top + _TILE, len(values))):
        for column in range(max(left, row + 1), min(left + _TILE, len(values))):
            value, mirrored = values[row, column], values[column, row]
            findings[0] += not (0 <= value <= LARGEST_VALUE and 0 <= mirrored <= LARGEST_VALUE)
            findings[1] = max(findings[1], abs(value - mirrored))
