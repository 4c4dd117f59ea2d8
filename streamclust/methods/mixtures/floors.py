"""The variance that is added to every component in each column, so that none can collapse.

A rounded value stands for any number within half a step of it, which adds step^2 / 12. Without
that, a component on one value of a rating or a flag would be likelier than any real group.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats
from streamclust.core.summary import Summary

_LEAST, _SPIKE = 1e-6, 1e-2  # of a column's typical variance within groups
_COMMON = 0.02  # of all rows: a value that so many share can draw a component
_NEIGHBOUR = 0.25  # of a value's weight: a lighter value beside it is a typo, and not the next step


class Floors(NamedTuple):
    """(d,) each. A constant column has zeros."""

    added: Floats  # to every variance
    # Many rows can share one value of a column that is not rounded, as with the zeros among
    # amounts. A component with less variance than this lies on such a value.
    spikes: Floats

    @classmethod
    def of(cls, summary: Summary, own_centers: Floats) -> "Floors":
        """`own_centers` (m, d) holds the centre of each entry's group."""
        typical = _typical_variances(summary, own_centers)
        steps, shares = np.transpose([_ties(summary, column) for column in range(summary.width)])
        added = np.where(typical > 0, np.maximum(_LEAST * typical, steps**2 / 12), 0)
        spikes = _SPIKE * typical
        return cls(added, spikes * ((shares > _COMMON) & (added < spikes)))


def _typical_variances(summary: Summary, own_centers: Floats) -> Floats:
    """(d,) each column's median within groups, which outliers and the gaps between groups spare."""
    weights, variances = summary.weights, np.zeros(summary.width)
    for column, means in enumerate(summary.means.T):
        inner = summary.squared_deviations[:, column] / weights
        variances[column] = _positive_median(
            inner + (means - own_centers[:, column]) ** 2, weights
        ) or _positive_median((means - means[weights.argmax()]) ** 2, weights)
    return variances


def _ties(summary: Summary, column: int) -> tuple[float, float]:
    """The column's step, and the share of its commonest value, going by the exemplars.

    The step is the median distance from a value that rows share to the next one. It is negligible
    unless the column is rounded.
    """
    exemplars, deviations = summary.exemplars[:, column], summary.squared_deviations[:, column]
    values, kinds, counts = np.unique(exemplars, return_inverse=True, return_counts=True)
    if len(values) == 1:
        # Exemplars can miss a rare flag. An entry's moments give the gap between its two values.
        offsets = np.abs(summary.means[:, column] - exemplars)
        mixed = (offsets > 0) & (deviations > 0)
        gaps = offsets[mixed] + (deviations / summary.weights)[mixed] / offsets[mixed]
        return _positive_median(gaps, summary.weights[mixed]), 1.0
    weights = np.bincount(kinds, summary.weights)
    share = weights[counts > 1].max(initial=0) / weights.sum()
    # One value alone, such as the zero in a column of amounts, does not make a step.
    weights = np.minimum(weights, np.partition(weights, -2)[-2])
    running, padded = np.cumsum(weights), np.r_[-np.inf, values, np.inf]
    above = padded[1 + running.searchsorted(running + _NEIGHBOUR * weights, "right")]
    below = padded[np.r_[0, running].searchsorted(running - (1 + _NEIGHBOUR) * weights)]
    is_shared = (counts > 1) | (np.bincount(kinds, deviations) == 0)
    return _median(np.minimum(above - values, values - below) * is_shared, weights), share


def _positive_median(values: Floats, weights: Floats) -> float:
    return _median(values[values > 0], weights[values > 0]) if (values > 0).any() else 0.0


def _median(values: Floats, weights: Floats) -> float:
    order = np.argsort(values)
    running = np.cumsum(weights[order])
    return float(values[order[running.searchsorted(running[-1] / 2)]])
