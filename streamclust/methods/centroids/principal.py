"""The entries' leading principal components, by subspace iteration (Halko and others, 2011).

A step costs 2 m d multiply-adds for each component. It needs a float32 copy of the means.
"""

import numpy as np

from streamclust.arrays import Floats, Rows, read_only
from streamclust.core.summary import Summary
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.groups import group_by, pool
from streamclust.kernels.threads import limiting_blas

# Of the variance along the directions. Clear groups then take two steps. Faint ones take up to ten,
# and after two their directions are still mostly noise.
_LEAST_GAIN = 0.01
_VALUES_AT_A_TIME = 1 << 15


@limiting_blas()
def principal_components(
    summary: Summary, scale: Floats, count: int, rng: np.random.Generator
) -> Floats:
    """(m, count) each scaled mean's coordinates along orthonormal directions of most variance."""
    deviations = _weighted_deviations(summary, scale)
    along, variance = rng.standard_normal((summary.size, count), np.float32), 0.0
    while True:
        basis = np.linalg.qr((along.T @ deviations).T)[0]
        along = deviations @ basis
        variance, before = float(np.vdot(along, along)), variance
        if not variance > before * (1 + _LEAST_GAIN):
            break
    # In float64, so that groups stay apart beside a far outlier.
    coordinates: Floats = summary.means @ (scale[:, None] * basis)
    return coordinates


def _weighted_deviations(summary: Summary, scale: Floats) -> Rows:
    """From the overall mean, and shrunk to a length of at most 1, which float32 can hold."""
    together = np.zeros(summary.size, np.int64)
    _, mean = pool(summary.weights, summary.means, group_by(together, 1))
    squared = squared_distances_to(read_only(summary.means), mean, together, scale)
    shares = summary.weights / summary.weights.max()
    factors = np.sqrt(shares) / (np.sqrt((shares * squared).max()) or 1.0)
    deviations = np.empty(summary.means.shape, np.float32)
    step = max(1, _VALUES_AT_A_TIME // summary.width)
    for start in range(0, summary.size, step):
        part = slice(start, start + step)
        deviations[part] = (summary.means[part] - mean) * scale * factors[part, None]
    return deviations
