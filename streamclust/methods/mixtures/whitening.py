"""Coordinates in which groups of a common shape are round, found without knowing the groups.

The steps between neighbouring rows stay within a group, so their covariance hints at the groups'
shape (Art, Gnanadesikan and Kettenring, 1982). Whitening by it finds better neighbours, and so on.
Near neighbours show the shape in many columns and farther ones in few, so the reach grows.
"""

import numpy as np

from streamclust.arrays import Floats, read_only
from streamclust.kernels.nearest import nearest_and_squared

_ROUNDS = 40
_PAIRS = 2048  # in each round
_STRIDE = 1.5  # a round whitens by this power of what it has seen, which saves half of the rounds
_LAST_PER_GROUP = 8  # the rows among which a neighbour is sought in the last round


def whitened_within(points: Floats, n_groups: int, rng: np.random.Generator) -> Floats:
    """The points (m, d) after a linear map. They must be many times as many as their columns."""
    points = points - np.median(points, axis=0)
    points = points @ _whitener(points, 1)
    most = min(len(points) // 2, _PAIRS)
    for count in np.geomspace(most, min(most, _LAST_PER_GROUP * n_groups), _ROUNDS).astype(int):
        drawn = points[rng.permutation(len(points))[: count + _PAIRS]]
        targets, sources = drawn[:count], drawn[count:]
        nearest, _ = nearest_and_squared(read_only(sources), targets, np.ones(drawn.shape[1]))
        points = points @ _whitener(sources - targets[nearest], _STRIDE)
    return points


def _whitener(steps: Floats, power: float) -> Floats:
    """No step counts as longer than a few typical ones, or one far row would decide."""
    squared = (steps**2).sum(axis=1)
    limit = 9 * np.median(squared) or 1.0
    steps = steps / np.sqrt(np.maximum(squared, limit))[:, None]
    variances, axes = np.linalg.eigh(steps.T @ steps)
    lengths = (variances / (variances.mean() or 1) + 1e-9) ** (-power / 2)
    whitener: Floats = axes * lengths / np.exp(np.log(lengths).mean())  # which keeps volumes
    return whitener
