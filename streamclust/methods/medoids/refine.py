"""Better medoids from the real rows, in passes that can only lower their cost.

A pass keeps the rows nearest each cluster's median, as the summary locates it. One of them becomes
the medoid if a bound on its cost is under the present medoid's true cost. The next pass uses those
rows again: swaps with them, priced on the summary, give a rival set of medoids. That set is
measured and improved beside the present one, and the cheaper wins. Cost: n k d for each set.
"""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Block, Floats, Ints, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.histograms import histogram_bytes
from streamclust.methods.medians import (
    Medians,
    describe_centers,
    in_standard_order,
    nearest_leaving_none_empty,
)
from streamclust.methods.medoids.bounds import Bounds
from streamclust.methods.medoids.nearby import Nearby
from streamclust.methods.medoids.sampling import sample_entries
from streamclust.methods.medoids.sites import Sites, strip_bytes
from streamclust.methods.medoids.swaps import ROUNDING
from streamclust.options import Options

_KEPT_ROWS, _KEPT_VALUES = 6000, 1 << 20  # for all clusters together
_FEWEST_KEPT, _MOST_KEPT, _MOST_BOUNDED = 4, 512, 32  # for each cluster
_PRICING_ENTRIES = 4096  # a larger summary is sampled
_MOST_FOR_RIVAL = _PRICING_ENTRIES // 4  # clusters; with more, so few entries cannot price a swap


class _Rows(NamedTuple):
    points: Floats
    numbers: Ints


class Refiner:
    """Each call is one pass. It keeps some rows for the next call."""

    def __init__(self) -> None:
        self._kept: _Rows | None = None

    def __call__(
        self, clustering: Clustering, summary: Summary, space: Space, blocks: Iterable[Block]
    ) -> Clustering:
        assert clustering.medoid_rows is not None
        present = _Rows(clustering.centers, clustering.medoid_rows)
        passes = [_Pass(summary, space, present)]
        if self._kept is not None and clustering.n_clusters <= _MOST_FOR_RIVAL:
            rival = _rival(summary, space, present, self._kept)
            if not np.array_equal(rival.numbers, present.numbers):
                passes.append(_Pass(summary, space, rival))
        for block in blocks:
            for each in passes:
                each.add(block)
        for each in passes:
            each.move_medoids()
        best = min(passes, key=lambda each: each.costs.sum())

        self._kept = _Rows(best.nearby.rows.reshape(-1, summary.width), best.nearby.numbers.ravel())
        return replace(
            describe_centers(summary, space, *best.medoids),
            cost=float(best.costs.sum()),
            cost_is_estimate=not np.array_equal(best.medoids.numbers, present.numbers),
        )


def refining_bytes(width: int, options: Options) -> int:
    """What a pass holds, apart from a few copies of the summary and a few values for each row."""
    n_clusters = options.n_clusters or 1
    kept = 8 * n_clusters * (width + 3) * (_n_kept(n_clusters, width) + 8)
    has_histograms = options.metric in ("manhattan", "minkowski")
    histograms = histogram_bytes(n_clusters, width) if has_histograms else 0
    if options.refine < 2:
        return options.refine * (kept + histograms)
    pricing = 8 * _PRICING_ENTRIES * min(n_clusters, _MOST_FOR_RIVAL)
    return 4 * kept + 2 * histograms + pricing + strip_bytes(_PRICING_ENTRIES, width, options)


def _n_kept(n_clusters: int, width: int) -> int:
    in_all = min(_KEPT_ROWS, _KEPT_VALUES // width)
    return min(max(in_all // n_clusters, _FEWEST_KEPT), _MOST_KEPT)


def _rival(summary: Summary, space: Space, present: _Rows, kept: _Rows) -> _Rows:
    rng, n_clusters = np.random.default_rng(0), len(present.numbers)
    _, sample = sample_entries(in_standard_order(summary, space), space, _PRICING_ENTRIES, rng)
    points, numbers = (np.concatenate(pair) for pair in zip(present, kept, strict=True))
    sites = Sites.of(sample, space, points)
    chosen = sites.settled(np.arange(n_clusters), np.arange(n_clusters, len(points)))
    return _Rows(points[chosen], numbers[chosen])


class _Pass:
    """What one pass learns about one set of medoids."""

    def __init__(self, summary: Summary, space: Space, medoids: _Rows) -> None:
        n_clusters = len(medoids.numbers)
        labels = nearest_leaving_none_empty(read_only(summary.means), medoids.points, space)
        self.space, self.medoids = space, medoids
        self.costs = np.zeros(n_clusters)
        self.medians = Medians(summary, space).of(labels, n_clusters)
        self.nearby = Nearby.empty(_n_kept(n_clusters, summary.width), *medoids)
        self.bounds = Bounds(summary, space, medoids.points, self.medians, labels)

    def add(self, block: Block) -> None:
        rows, weights, numbers = block
        labels = self.space.nearest(rows, self.medoids.points)
        to_medoid = self.space.distances_to(rows, self.medoids.points, labels)
        # Unlike bincount, this adds row by row, however the blocks are cut.
        np.add.at(self.costs, labels, weights * to_medoid)
        to_median = self.space.distances_to(rows, self.medians, labels)
        self.nearby.add(rows, numbers, labels, to_median)
        self.bounds.add(rows, weights, labels, to_median)

    def move_medoids(self) -> None:
        """Afterwards, the costs of the clusters that moved are upper bounds."""
        points, numbers = self.medoids
        own = np.arange(len(numbers))
        for slots in np.argsort(self.nearby.distances, kind="stable").T[:_MOST_BOUNDED]:
            offered = self.nearby.rows[slots, own]
            costs = self.bounds.of(offered)
            better = (costs < self.costs * (1 - ROUNDING)) & (offered != points).any(axis=1)
            points = np.where(better[:, None], offered, points)
            numbers = np.where(better, self.nearby.numbers[slots, own], numbers)
            self.costs = np.where(better, costs, self.costs)
        self.medoids = _Rows(points, numbers)
