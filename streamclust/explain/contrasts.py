"""How the clusters differ in each column, judged where they were clustered: after any transform."""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, Ints

# The length of the mean of points on a circle, under which they are too spread to be "around" it.
# An even spread over 14 hours of the day has this length.
_LEAST_RESULTANT = 0.5


class Contrasts(NamedTuple):
    between: Floats  # (d,) the variance between the clusters
    total: Floats  # (d,)
    gaps: Floats  # (k, d) each mean less the overall mean, in standard deviations
    is_spread: Flags  # (k, d) whether the cluster lies all round a circle


def contrasts_of(weights: Floats, means: Floats, variances: Floats, columns: Ints) -> Contrasts:
    """`columns` gives each dimension's column. The two that share one are a cosine and a sine."""
    filled = weights > 0
    shares = (weights[filled] / weights.sum())[:, None]
    gaps = np.zeros_like(means)
    gaps[filled] = means[filled] - means[filled][:1]  # exactly zero in a constant column
    gaps[filled] -= (shares * gaps[filled]).sum(axis=0)
    between = (shares * gaps[filled] ** 2).sum(axis=0)
    total = between + (shares * variances[filled]).sum(axis=0)
    between, total = (np.bincount(columns, each).astype(np.float64) for each in (between, total))

    own = gaps[:, np.diff(columns, prepend=-1) > 0]
    is_spread = np.zeros(own.shape, bool)
    for first in np.flatnonzero(np.diff(columns) == 0):
        mean, gap = (each[:, first] + 1j * each[:, first + 1] for each in (means, gaps))
        is_earlier = (mean * (mean - gap).conj()).imag < 0  # than the mean of all rows
        own[:, columns[first]] = np.where(is_earlier, -1, 1) * np.abs(gap)
        is_spread[:, columns[first]] = np.abs(mean) < _LEAST_RESULTANT
    return Contrasts(between, total, own / np.sqrt(np.where(total > 0, total, np.inf)), is_spread)
