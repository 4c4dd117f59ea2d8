"""A background between crowded clusters, where no row is far from all of them.

It is an even spread over the data's range, fitted by EM together with a normal distribution for
each cluster (Banfield and Raftery, 1993). Only in a few columns can clusters be that crowded.
"""

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.core.summary import Summary

_MOST_COLUMNS = 4
_ROUNDS = 30
_LIKELY = 0.4  # under a half, since the clusters take in some of the background as they are fitted
_LEAST_GAIN = 10.0  # in log-likelihood; clean groups gain far less from a background
_FLOOR = 1e-3  # of a column's variance within clusters, so that no cluster is flat


def in_even_background(
    summary: Summary, scale: Floats, near: Ints, dense: Flags, kept: Flags, row_weight: float
) -> Flags:
    """The entries that are likely to be background. `near` has each one's nearest clusters."""
    varied = np.flatnonzero(~summary.is_constant & (scale > 0))
    found = np.zeros(summary.size, np.bool_)
    if dense[kept].all() or not 0 < len(varied) <= _MOST_COLUMNS:
        return found
    # The range is that of the `kept` entries, since one far row would stretch it.
    points = summary.means[:, varied]
    inside = summary.squared_deviations[:, varied] / summary.weights[:, None]
    lows, highs = points[kept].min(axis=0), points[kept].max(axis=0)
    within = ((lows <= points) & (points <= highs)).all(axis=1)
    is_wide = lows < highs
    points, inside = (array[within][:, is_wide] for array in (points - lows, inside))
    sides = (highs - lows)[is_wide]
    points, inside = points / sides, inside / sides**2  # so that the volume is 1
    rows, near = summary.weights[within] / row_weight, near[within]
    nearest = np.eye(1, near.shape[1]) * np.ones((len(rows), 1))
    _, plain = _fit(points, inside, rows, near, nearest)
    shares, likelihood = _fit(
        points, inside, rows, near, nearest * np.where(dense[within], 1, 0.5)[:, None]
    )
    found[within] = (shares > _LIKELY) & (likelihood - plain > _LEAST_GAIN)
    return found


def _fit(
    points: Floats, inside: Floats, rows: Floats, near: Ints, members: Floats
) -> tuple[Floats, float]:
    """Each entry's share in the background, and the log-likelihood.

    `members` are its first shares in the `near` clusters, and the rest is background.
    """
    eye, rest = np.eye(points.shape[1]), 1 - members.sum(axis=1)

    def means(values: Floats, weights: Floats) -> Floats:
        terms = weights.reshape(-1, 1) * values.reshape(near.size, -1)
        sums = np.column_stack([np.bincount(near.ravel(), column) for column in terms.T])
        return sums.astype(np.float64).reshape(-1, *values.shape[2:])

    for _ in range(_ROUNDS):
        sizes = np.bincount(near.ravel(), (members * rows[:, None]).ravel()) + 1e-300
        weights = members * rows[:, None] / sizes[near]
        centers = means(np.repeat(points[:, None], near.shape[1], axis=1), weights)
        gaps = points[:, None] - centers[near]
        squares = gaps[..., None] * gaps[..., None, :] + (inside[..., None] * eye)[:, None]
        covariances = means(squares, weights)
        covariances += eye * (_FLOOR * np.average(covariances, axis=0, weights=sizes) + 1e-12)
        peaks = np.log(sizes) - np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
        squared = np.einsum("mcij,mcij->mc", np.linalg.inv(covariances)[near], squares)
        densities, level = np.exp(peaks[near] - squared / 2), (rest * rows).sum()
        totals = densities.sum(axis=1) + level + 1e-300
        members, rest = densities / totals[:, None], level / totals
    return rest, float((rows * np.log(totals)).sum())
