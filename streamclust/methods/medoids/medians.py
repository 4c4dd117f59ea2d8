"""Medians of a summary's clusters, and the clustering that given centres make of it.

k-medians and the medoid methods share these: all of them minimise distance, not its square.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.distances import squared_distance, squared_distances_to
from streamclust.kernels.groups import group_by, pool
from streamclust.kernels.jit import kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, fma, load, store
from streamclust.methods.method import Refine, Scan
from streamclust.options import Options

_WEISZFELD_STEPS = 8  # a rough median will do, since it only picks the candidates
_EVEN = 1e-12  # weights that differ by a smaller share balance


def in_standard_order(summary: Summary, space: Space) -> Summary:
    return summary.take(summary.standard_order(space.scale))


def resume(clustering: Clustering, summary: Summary, space: Space, options: Options) -> Clustering:
    """The same centres on a summary that has grown."""
    return describe_centers(summary, space, clustering.centers, clustering.medoid_rows)


def unless_exact(refine: Refine) -> Refine:
    """For a method that ends at a local optimum: on an exact summary, no scan can improve that."""

    def steps(
        clustering: Clustering, summary: Summary, space: Space, scan: Scan
    ) -> Iterator[Clustering]:
        if clustering.cost_is_estimate:
            yield from refine(clustering, summary, space, scan)

    return steps


def describe_centers(
    summary: Summary, space: Space, centers: Floats, medoid_rows: Ints | None = None
) -> Clustering:
    """The clustering in which each entry joins its nearest centre. Repeated centres are dropped."""
    distinct = space.nearest(read_only(centers), centers) == np.arange(len(centers))
    centers = centers[distinct]
    labels = nearest_leaving_none_empty(read_only(summary.means), centers, space)
    gaps = read_only(expected_gaps(summary, space, centers, labels))
    distances = space.distances_to(gaps, np.zeros_like(centers), labels)
    return Clustering(
        entry_labels=labels,
        centers=centers,
        weights=np.bincount(labels, summary.weights).astype(np.float64),
        cost=float((summary.weights * distances).sum()),
        cost_power=1,
        cost_is_estimate=not summary.is_exact,
        medoid_rows=None if medoid_rows is None else medoid_rows[distinct],
    )


def nearest_leaving_none_empty(points: Floats, centers: Floats, space: Space) -> Ints:
    """Each point's nearest centre. One that gets none takes its nearest point that has company."""
    labels = space.nearest(points, centers)
    sizes = np.bincount(labels, minlength=len(centers))
    for empty in np.flatnonzero(sizes == 0):
        distances = space.distances_to(points, centers, np.full(len(points), empty))
        point = np.where(sizes[labels] > 1, distances, np.inf).argmin()
        sizes[labels[point]] -= 1
        labels[point], sizes[empty] = empty, 1
    return labels


def expected_gaps(summary: Summary, space: Space, centers: Floats, labels: Ints) -> Floats:
    """How far each entry's rows typically lie from its centre, in each column (m, d)."""
    # A normal variable's mean absolute deviation is sqrt(2 / pi) of its standard deviation.
    share = 2 / np.pi if space.p == 1 else 1.0
    squared = np.square(summary.means - centers[labels])
    squared += summary.squared_deviations * (share / summary.weights)[:, None]
    gaps: Floats = np.sqrt(squared, squared)
    return gaps


class Medians:
    """Finds about where each cluster's sum of distances is least; for manhattan, exactly."""

    def __init__(self, summary: Summary, space: Space) -> None:
        self.weights, self.means, self.space = summary.weights, summary.means, space
        self.by_column = space.p < 1.5
        if self.by_column:
            columns = np.ascontiguousarray(summary.means.T)
            self.order = np.argsort(columns)
            self.values = np.take_along_axis(columns, self.order, 1)
        else:
            self.radii_squared = summary.squared_errors(space.scale) / summary.weights

    def of(self, labels: Ints, n_clusters: int) -> Floats:
        """One for each cluster (k, d), none of which may be empty."""
        if self.by_column:
            return self._by_column(labels, n_clusters)
        return self._geometric(labels, n_clusters)

    def _by_column(self, labels: Ints, n_clusters: int) -> Floats:
        medians = np.empty((len(self.values), n_clusters))
        halves = np.bincount(labels, self.weights, n_clusters) / 2

        def sweep(start: int, stop: int) -> None:
            part = slice(start, stop)
            _sweep(self.values[part], self.order[part], labels, self.weights, halves, medians[part])

        run_split(sweep, len(medians), 64 * len(labels))
        return np.ascontiguousarray(medians.T)

    def _geometric(self, labels: Ints, n_clusters: int) -> Floats:
        """Weiszfeld's iteration. The cosine distance is a square, so there the mean is best."""
        space, points = self.space, read_only(self.means)
        medians = space.projected(pool(self.weights, self.means, group_by(labels, n_clusters))[1])
        if space.metric == "cosine":
            return medians
        squared = squared_distances_to(points, medians, labels, space.scale) + self.radii_squared
        typical = np.bincount(labels, np.sqrt(squared)) / np.bincount(labels) + 1e-290
        entries = _Entries(points, self.weights, self.radii_squared, labels)
        for _ in range(_WEISZFELD_STEPS):
            pulls, shifts = np.zeros(n_clusters), np.zeros_like(medians)
            _pull(entries, space.scale, medians, typical, pulls, shifts)
            medians = space.projected(medians + shifts / pulls[:, None])
        return medians


class _Entries(NamedTuple):
    points: Floats
    weights: Floats
    radii_squared: Floats
    labels: Ints


@kernel
def _pull(
    entries: _Entries,
    scale: Floats,
    medians: Floats,
    typical: Floats,
    pulls: Floats,
    shifts: Floats,
) -> None:
    """One of Weiszfeld's steps: the sums that give each median's shift."""
    points, weights, radii_squared, labels = entries
    for entry in range(len(points)):
        label = labels[entry]
        point, median, shift = points[entry], medians[label], shifts[label]
        distance = np.sqrt(squared_distance(point, median, scale) + radii_squared[entry])
        # A point that the median has reached pulls hard, but not infinitely so.
        pull = weights[entry] / (distance / typical[label] + 1e-12)
        pulls[label] += pull
        for column in range(0, len(point), CHUNK):
            gap = load(point, column) - load(median, column)
            store(shift, column, fma(gap, pull, load(shift, column)))


@kernel
def _sweep(
    values: Floats, order: Ints, labels: Ints, weights: Floats, halves: Floats, medians: Floats
) -> None:
    """Walk up each sorted column. Where two values share the middle, their mean is the median."""
    passed = np.empty(len(halves))
    for column in range(len(values)):
        passed[:] = 0.0
        for index in range(len(labels)):
            point = order[column, index]
            label, value = labels[point], values[column, index]
            before, half = passed[label], halves[label]
            passed[label] += weights[point]
            if before < half * (1 - _EVEN):
                medians[column, label] = value
            elif before <= half * (1 + _EVEN) < passed[label]:
                medians[column, label] += (value - medians[column, label]) / 2
