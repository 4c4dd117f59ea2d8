"""OPTICS (Ankerst, Breunig, Kriegel and Sander, 1999) on data bubbles. See docs/density.md.

The walk starts at the first row and always goes on to the most reachable entry. The plot of those
distances is cut at `eps`, or else searched for valleys. Cost: m^2 d / 2, with no matrix.
"""

from dataclasses import replace

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.clustering import Clustering
from streamclust.errors import OptionError
from streamclust.methods.density.bubbles import Bubbles, bytes_for_bubbles
from streamclust.methods.density.levels import (
    LEAST_ROWS,
    Levels,
    checked_cores,
    default_size,
    resolved_cores,
)
from streamclust.methods.density.radius import dense_groups
from streamclust.methods.density.stability import most_stable
from streamclust.methods.density.valleys import valleys
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    bubbles, warnings = Bubbles.of(summary, space), tuple[str, ...]()
    if options.eps is None:
        min_samples = options.min_samples or default_size(summary, options, "--min-samples")
        cores = resolved_cores(bubbles, min_samples, options)
    else:
        min_samples = options.min_samples or LEAST_ROWS
        cores = checked_cores(bubbles, min_samples)
        warnings = dense_groups(bubbles, cores, summary, space, options)[2]
    levels = Levels.of(bubbles, cores, space, summary.row_numbers, is_mutual=False)
    ordering = np.concatenate([[levels.first], levels.edges.pairs[:, 1]])
    reachability = np.full(summary.size, np.inf)
    reachability[ordering[1:]] = levels.edges.heights

    if options.eps is not None:
        labels = _cut(levels, ordering, options.eps)
        sizes = np.bincount(labels + 1, bubbles.weights)
        labels[sizes[labels + 1] < (options.min_cluster_size or 0)] = -1
    elif summary.is_exact:
        size = options.min_cluster_size or min_samples
        labels = _in_valleys(levels, ordering, bubbles.weights, min_samples, size)
    else:
        # Steepness is a matter of neighbouring rows, which a summary no longer has.
        size = options.min_cluster_size or max(
            min_samples, default_size(summary, options, "--min-cluster-size")
        )
        labels = most_stable(levels, bubbles.weights, size)
    if labels.max() < 0:
        raise OptionError(
            "Found no cluster: no valley of the reachability plot holds enough rows. Lower "
            "--min-cluster-size or --min-samples."
        )
    return replace(
        levels.describe(labels, bubbles, summary, space),
        reachability=reachability,
        ordering=ordering,
        warnings=warnings,
    )


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    return bytes_for_bubbles(n_entries, width)


def _cut(levels: Levels, ordering: Ints, eps: float) -> Ints:
    """A cluster starts at each core that is not reachable within `eps`."""
    is_far = np.concatenate([[True], levels.edges.heights > eps])
    is_core, labels = levels.cores[ordering] <= eps, np.empty_like(ordering)
    labels[ordering] = np.where(is_far & ~is_core, -1, np.cumsum(is_far & is_core) - 1)
    return labels


def _in_valleys(
    levels: Levels, ordering: Ints, weights: Floats, min_samples: float, min_cluster_size: float
) -> Ints:
    """An entry of copies takes two places in the plot: for its first row, and for the others."""
    firsts = np.minimum(weights[ordering], 1)
    widths = np.column_stack([firsts, weights[ordering] - firsts])
    plot = np.column_stack([np.append(np.inf, levels.edges.heights), levels.cores[ordering]])
    is_used, places = widths > 0, np.empty_like(ordering)
    places[ordering] = np.cumsum(is_used.sum(axis=1)) - is_used.sum(axis=1)
    sources = np.column_stack([np.append(-1, places[levels.edges.pairs[:, 0]]), places[ordering]])
    found = valleys(plot[is_used], widths[is_used], sources[is_used], min_samples, min_cluster_size)
    labels: Ints = found[places + (weights > 1)]
    return labels
