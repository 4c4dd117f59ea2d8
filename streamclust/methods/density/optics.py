"""OPTICS (Ankerst, Breunig, Kriegel and Sander, 1999) on data bubbles. See docs/density.md.

The walk starts at the first row and always goes on to the most reachable entry. The plot of those
distances is cut at `eps`, or else searched for valleys. Cost: that of `spanning_tree`.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.messages.message import Message
from streamclust.methods.density.bubbles import Bubbles, bytes_for_bubbles
from streamclust.methods.density.hdbscan import advice_on_sizes, stable_labels
from streamclust.methods.density.levels import Density, Levels, checked_cores
from streamclust.methods.density.outcome import noise_warnings
from streamclust.methods.density.radius import advice_on_radius, dense_groups
from streamclust.methods.density.settings import (
    DENSITY_METRICS,
    LEAST_ROWS,
    check_sizes,
    default_size,
    entries_for_radius,
    given_size,
)
from streamclust.methods.density.valleys import valleys
from streamclust.methods.method import Method
from streamclust.options import Options

_SINGLE = 0.9  # of the entries
_ADVICE_ON_VALLEYS = (
    "Only the innermost valleys of the plot are clusters. Raise {--min-cluster-size}, cut the plot "
    "with {--eps}, or use {--method:hdbscan}."
)


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    min_samples, size = options.min_samples or LEAST_ROWS, given_size(summary, options)
    if options.eps is not None:
        bubbles = Bubbles.of(summary, space).with_offsets()
        cores = checked_cores(bubbles, min_samples)
        warnings = dense_groups(bubbles, cores, summary, space, options).warnings
        levels = Levels.of(summary, space, Density(bubbles, cores), is_mutual=False)
        labels = _cut(levels, options.eps)
        sizes = np.bincount(labels + 1, summary.weights)
        labels[sizes[labels + 1] < (size or 0) * (1 - 1e-12)] = -1
        advice = partial(advice_on_radius, bubbles, min_samples, space, options)
        warnings += noise_warnings(labels, summary, advice)
    else:
        density = Density.of(summary, space, options.min_samples, size is None)
        levels = Levels.of(summary, space, density, is_mutual=False)
        has_valleys = levels.is_exact and _are_mostly_single(summary)
        if has_valleys:
            size = size or default_size(summary, min_samples, is_exact=True)
            labels = _in_valleys(levels, summary.weights, min_samples, size)
        else:  # steepness is a matter of neighbouring rows, which are not to be had
            mutual = Levels.of(summary, space, density, is_mutual=True)
            labels = stable_labels(mutual, summary, size, min_samples)
        advice = partial(Message, _ADVICE_ON_VALLEYS)
        warnings = noise_warnings(labels, summary, advice if has_valleys else advice_on_sizes)
    if labels.max() < 0:
        raise OptionError(
            Message(
                "Found no cluster: no valley of the reachability plot holds enough rows. Lower "
                "{--min-cluster-size} or {--min-samples}."
            )
        )
    reachability = np.full(summary.size, np.inf)
    reachability[levels.ordering[1:]] = levels.edges.heights
    return replace(
        levels.describe(labels, summary, space),
        reachability=reachability,
        ordering=levels.ordering,
        warnings=warnings,
    )


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    return bytes_for_bubbles(n_entries, width)


def _are_mostly_single(summary: Summary) -> bool:
    """Whether most entries are one row. Copies and uneven weights make steps of their own."""
    return bool(np.count_nonzero(summary.weights == 1) >= _SINGLE * summary.size)


def _cut(levels: Levels, eps: float) -> Ints:
    """A cluster starts at each core that is not reachable within `eps`."""
    ordering = levels.ordering
    is_far = np.concatenate([[True], levels.edges.heights > eps])
    is_core = levels.cores[ordering] <= eps
    labels = np.empty_like(ordering)
    labels[ordering] = np.where(is_far & ~is_core, -1, np.cumsum(is_far & is_core) - 1)
    return labels


def _in_valleys(
    levels: Levels, weights: Floats, min_samples: float, min_cluster_size: float
) -> Ints:
    """An entry of copies takes two positions in the plot: for its first row, and for the others."""
    ordering = levels.ordering
    firsts = np.minimum(weights[ordering], 1)
    widths = np.column_stack([firsts, weights[ordering] - firsts])
    plot = np.column_stack([np.append(np.inf, levels.edges.heights), levels.cores[ordering]])
    is_used = widths > 0
    positions = np.empty_like(ordering)  # by entry: its first in the plot
    positions[ordering] = np.cumsum(is_used.sum(axis=1)) - is_used.sum(axis=1)
    sources = np.column_stack(
        [np.append(-1, positions[levels.edges.pairs[:, 0]]), positions[ordering]]
    )
    found = valleys(plot[is_used], widths[is_used], sources[is_used], min_samples, min_cluster_size)
    labels: Ints = found[positions + (weights > 1)]
    return labels


METHOD = Method(
    name="optics",
    metrics=DENSITY_METRICS,
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=("eps", "min_samples", "min_cluster_size"),
    check=check_sizes,
    default_entries=entries_for_radius,
    finds_k=True,
)
