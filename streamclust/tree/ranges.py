"""Refuse data whose squares float64 cannot hold, which would otherwise cluster silently wrong."""

import numpy as np

from streamclust.arrays import LARGEST_VALUE, Floats
from streamclust.core.summary import Summary
from streamclust.errors import InputError
from streamclust.tree.spread import Spread

_SMALLEST_RANGE = 1 / LARGEST_VALUE


def check_range(entries: Summary, spread: Spread, scale: Floats) -> None:
    error = entries.squared_errors(scale).sum()
    if not np.isfinite(error + entries.weights.sum() + spread.squared_deviations.sum()):
        raise overflow_error()
    if len(spread.weights):  # each column is scaled, so each one counts
        ranges = spread.highs[0] - spread.lows[0]
    elif error < _SMALLEST_RANGE**2:
        extent = np.abs(entries.means[-1] - entries.means[0]).max()
        if extent >= _SMALLEST_RANGE:
            return
        extent = np.ptp(entries.means, axis=0).max()
        ranges = np.array([max(extent, np.abs(entries.exemplars - entries.means).max())])
    else:
        return
    if len(tiny := ranges[(ranges > 0) & (ranges < _SMALLEST_RANGE)]):
        raise InputError(
            f"Values differ by only {tiny.min():.2g}, which is too little to square; the limit is "
            f"{_SMALLEST_RANGE:g}. Multiply them by a constant first."
        )


def check_weights(weights: Floats) -> None:
    if weights.max() < _SMALLEST_RANGE:
        raise InputError(f"The weights are under {_SMALLEST_RANGE:g}. Multiply them by a constant.")


def overflow_error() -> InputError:
    return InputError(
        "The weighted sum of squared values overflows. "
        "Divide the weights or the values by a constant."
    )
