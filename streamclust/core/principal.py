"""Weighted points' leading principal components, by subspace iteration (Halko and others, 2011).

A step costs 2 m d multiply-adds for each component. It needs a float32 copy of the points.
"""

import numpy as np

from streamclust.arrays import Floats, Rows, read_only
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.groups import group_by, pool
from streamclust.kernels.threads import limiting_blas

# Of the variance along the directions. Clear groups then take two steps. Faint ones take up to ten,
# and after two their directions are still mostly noise.
_LEAST_GAIN = 0.01
_VALUES_AT_A_TIME = 1 << 15


@limiting_blas()
def principal_components(
    weights: Floats, points: Rows, scale: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """(m, count) each scaled point's coordinates along orthonormal directions of most variance."""
    deviations = _weighted_deviations(weights, points, scale)
    along, variance = rng.standard_normal((len(points), count), np.float32), 0.0
    while True:
        basis = np.linalg.qr((along.T @ deviations).T)[0]
        along = deviations @ basis
        variance, before = float(np.vdot(along, along)), variance
        if not variance > before * (1 + _LEAST_GAIN):
            break
    # In float64, so that groups stay apart beside a far outlier.
    directions = scale[:, None] * basis
    return np.concatenate([points[part] @ directions for part in _slices(points)])


def _weighted_deviations(weights: Floats, points: Rows, scale: Floats) -> Rows:
    """From the overall mean, and shrunk to a length of at most 1, which float32 can hold."""
    together = np.zeros(len(points), np.int64)
    _, mean = pool(weights, points, group_by(together, 1))
    squared = squared_distances_to(read_only(points), mean, together, scale)
    shares = weights / weights.max()
    factors = np.sqrt(shares) / (np.sqrt((shares * squared).max()) or 1.0)
    deviations = np.empty(points.shape, np.float32)
    for part in _slices(points):
        deviations[part] = (points[part] - mean) * scale * factors[part, None]
    return deviations


def _slices(points: Rows) -> list[slice]:
    """A few points at a time, so that no float64 copy of them all is made."""
    step = max(1, _VALUES_AT_A_TIME // points.shape[1])
    return [slice(start, start + step) for start in range(0, len(points), step)]
