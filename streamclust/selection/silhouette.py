"""The mean silhouette (Rousseeuw, 1987) of many partitions of one summary, in its own metric.

Two rows of different entries are on average farther apart than the entries' means, so each entry's
spread is added to its distances. Distances are measured a strip at a time, and each strip serves
all partitions. Cost: m^2 d once, and m^2 for each partition; a large summary is sampled.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.space import EARTH_RADIUS_KM, Space
from streamclust.core.summary import Summary
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, fma, load, store
from streamclust.methods.pairwise import pairwise_distances

_MOST_EXACT = 30_000  # entries; the time grows with their square
_PROBES = 2048  # the entries whose silhouettes are averaged, where the result is an estimate anyway
_STRIP_VALUES = 1 << 19  # distances that are held at once; half as many take a tenth longer


def silhouettes(summary: Summary, space: Space, partitions: Sequence[Ints]) -> tuple[Floats, bool]:
    """Each partition's mean silhouette, NaN for one cluster; and whether they are exact."""
    is_exact = summary.is_exact and summary.size <= _MOST_EXACT
    probes, shares = _choose_probes(summary, summary.size if is_exact else _PROBES)
    labels = np.array(partitions, np.int64)
    unit = row_weight(summary)
    sizes = [np.asarray(np.bincount(own, summary.weights), np.float64) for own in labels]
    points = read_only(summary.means)
    spreads = _spreads(summary, space)
    widths = np.empty((len(labels), len(probes)))

    def measure(distances: Floats, part: slice, start: int, stop: int) -> None:
        for index in range(start, stop):
            own, out = labels[index], widths[index, part]
            _measure(distances, summary.weights, own, sizes[index], probes[part], unit, out)

    step = CHUNK * max(2, _STRIP_VALUES // (CHUNK * summary.size))
    for first in range(0, len(probes), step):
        part = slice(first, first + step)
        distances = pairwise_distances(points, points[probes[part]], space)
        if spreads.any():
            _widen(distances, spreads, spreads[probes[part]], space.metric == "cosine")
        run_split(partial(measure, distances, part), len(labels), 8 * distances.size)
    means = (widths * shares).sum(axis=1)
    return np.where(labels.max(axis=1) > 0, means, np.nan), is_exact


def row_weight(summary: Summary) -> float:
    """The weight that counts as one row: 1, unless weights are too small to be counts."""
    return min(1.0, max(float(summary.weights.min()), 1e-12 * float(summary.weights.sum())))


def mean_distance_factor(summary: Summary, scale: Floats) -> float:
    """About the squared mean over the mean square, for the length of a step within an entry.

    It is 2 / pi along a line, and nears 1 as more columns share the entries' spread.
    """
    by_column = summary.squared_deviations.sum(axis=0) * scale * scale
    if not by_column.any():
        return 1.0
    return 1 - 0.4 * float(((by_column / by_column.sum()) ** 2).sum())


def _choose_probes(summary: Summary, count: int) -> tuple[Ints, Floats]:
    """At most `count` entries, and the share of all rows that each stands for."""
    weights = summary.weights
    if summary.size <= count:
        return np.arange(summary.size), weights / weights.sum()
    # Even steps through the weight, along the first column, spread the sample over the data.
    order = np.argsort(summary.means[:, 0], kind="stable")
    running = np.cumsum(weights[order])
    drawn = order[running.searchsorted((np.arange(count) + 0.5) / count * running[-1])]
    probes, times = np.unique(drawn, return_counts=True)
    return probes, times / count


def _spreads(summary: Summary, space: Space) -> Floats:
    """What each entry adds to a squared distance; for cosine, itself a square, to a distance."""
    if space.p != 2:
        steps = np.sqrt(summary.squared_deviations / summary.weights[:, None]) * space.scale
        lengths: Floats = np.linalg.norm(steps / (steps.max() or 1), space.p, axis=1) * steps.max()
        return 2 / np.pi * lengths**2
    squared_radii = summary.squared_errors(space.scale) / summary.weights
    if space.metric == "cosine":
        return squared_radii / 2
    unit = EARTH_RADIUS_KM if space.metric == "haversine" else 1.0
    return mean_distance_factor(summary, space.scale) * unit**2 * squared_radii


@kernel
def _widen(distances: Floats, spreads: Floats, probe_spreads: Floats, is_square: bool) -> None:
    for entry in range(len(distances)):
        row, own = distances[entry], spreads[entry]
        for probe in range(len(row)):
            added = own + probe_spreads[probe]
            row[probe] = row[probe] + added if is_square else np.sqrt(row[probe] ** 2 + added)


@kernel
def _measure(
    distances: Floats,
    weights: Floats,
    labels: Ints,
    sizes: Floats,
    probes: Ints,
    unit: float,
    widths: Floats,
) -> None:
    """Set the silhouette of each of the `probes`, which are the columns of `distances`."""
    sums = np.zeros((len(sizes), len(probes)))
    nearest = np.full(len(probes), np.inf)
    _add_up(distances, weights, labels, sums)
    for probe in range(len(probes)):
        own = labels[probes[probe]]
        widths[probe] = sums[own, probe] / (sizes[own] - unit)  # for now, the mean distance inside
        sums[own, probe] = np.inf
    for cluster in range(len(sizes)):
        for probe in range(len(probes)):
            nearest[probe] = min(nearest[probe], sums[cluster, probe] / sizes[cluster])
    for probe in range(len(probes)):
        inside, outside = widths[probe], nearest[probe]
        is_defined = sizes[labels[probes[probe]]] > unit and 0 < max(inside, outside) < np.inf
        widths[probe] = (outside - inside) / max(inside, outside) if is_defined else 0.0


@inline
def _add_up(distances: Floats, weights: Floats, labels: Ints, sums: Floats) -> None:
    for entry in range(len(labels)):
        row, own, weight = distances[entry], sums[labels[entry]], weights[entry]
        for index in range(0, len(row), CHUNK):
            store(own, index, fma(load(row, index), weight, load(own, index)))
