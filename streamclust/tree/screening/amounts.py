"""A logarithm closes the gap that shows a wild value, so gaps are measured before it."""

import numpy as np

from streamclust.arrays import Floats


def as_amounts(values: Floats, units: Floats) -> Floats:
    """The last axis has a column for each of `units`, which is 0 where no logarithm was taken."""
    if not units.any():
        return values
    return np.where(
        units > 0, np.sign(values) * units * np.expm1(np.abs(values * (units > 0))), values
    )


def as_logarithms(amounts: Floats, units: Floats) -> Floats:
    if not units.any():
        return amounts
    logarithms = np.sign(amounts) * np.log1p(np.abs(amounts) / np.where(units > 0, units, 1))
    return np.where(units > 0, logarithms, amounts)
