"""A weighted sample of a summary that still accounts for all its rows.

A first draw follows the weights. A second favours what the first left far away, so rare groups are
met. Each sampled entry then absorbs the entries nearest to it. Cost: m s d for a sample of s.
"""

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.nearest import nearest_centers
from streamclust.methods.medoids.search import shuffled_by


def sample_entries(
    summary: Summary, space: Space, size: int, rng: np.random.Generator
) -> tuple[Ints, Summary]:
    """The positions of the sampled entries, and their summary. Each keeps its own exemplar."""
    if size >= summary.size:
        return np.arange(summary.size), summary
    means, weights = read_only(summary.means), summary.weights
    order = shuffled_by(weights, rng)
    first, others = order[: 1 + size // 4], order[1 + size // 4 :]
    nearest = nearest_centers(means, means[first], space.scale)
    costs: Floats = weights * space.distances_to(means, means[first], nearest)
    second = others[shuffled_by(np.maximum(costs[others], 1e-300), rng)]
    ids = np.sort(np.concatenate([first, second])[:size])
    owners = nearest_centers(means, means[ids], space.scale)
    owners[ids] = np.arange(size)
    sample = summary.merged(owners, space.scale)
    exemplars, row_numbers = summary.exemplars[ids], summary.row_numbers[ids]
    return ids, sample._replace(exemplars=exemplars, row_numbers=row_numbers)
