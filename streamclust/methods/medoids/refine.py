"""Better medoids from the real rows, in passes that can only lower their cost.

A pass keeps the rows nearest each cluster's median, as the summary locates it. One of them becomes
the medoid if a bound on its cost is under the present medoid's true cost. The next pass uses those
rows again: swaps with them, priced on the summary, give a rival set of medoids. That set is
measured and improved beside the present one, and the cheaper wins. Cost: n k d for each set.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Block, Floats, Ints, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.passes import Pass, ShardContext, Together
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.medoids.bounds import Bounds
from streamclust.methods.medoids.few_rows import HoldRows, holding_bytes, most_held, swapped
from streamclust.methods.medoids.histograms import Binning, histogram_bytes
from streamclust.methods.medoids.medians import (
    Medians,
    describe_centers,
    in_standard_order,
    nearest_leaving_none_empty,
)
from streamclust.methods.medoids.nearby import Nearby
from streamclust.methods.medoids.sampling import sample_entries
from streamclust.methods.medoids.sites import Sites, strip_bytes
from streamclust.methods.medoids.swaps import ROUNDING
from streamclust.methods.method import Scan
from streamclust.options import Options

_KEPT_ROWS, _KEPT_VALUES = 6000, 1 << 20  # for all clusters together
_FEWEST_KEPT, _MOST_KEPT, _MOST_BOUNDED = 4, 512, 32  # for each cluster
_PRICING_ENTRIES = 4096  # a larger summary is sampled
_MOST_FOR_RIVAL = _PRICING_ENTRIES // 4  # clusters; with more, so few entries cannot price a swap


class _Rows(NamedTuple):
    points: Floats
    numbers: Ints


def refine(
    clustering: Clustering, summary: Summary, space: Space, scan: Scan
) -> Iterator[Clustering]:
    if summary.is_exact:  # a scan would show nothing new
        ordered = in_standard_order(summary, space)
        block = Block(ordered.means, ordered.weights, ordered.row_numbers)
        yield from swapped(clustering, summary, space, block)
        return
    kept: _Rows | None = None
    hold = HoldRows(most_held(summary.size, clustering.n_clusters))
    while True:
        assert clustering.medoid_rows is not None
        present = _Rows(clustering.centers, clustering.medoid_rows)
        passes = [_ImproveMedoids(summary, space, present)]
        if kept is not None and clustering.n_clusters <= _MOST_FOR_RIVAL:
            rival = _rival(summary, space, present, kept)
            if not np.array_equal(rival.numbers, present.numbers):
                passes.append(_ImproveMedoids(summary, space, rival))
        held, *results = scan(Together(hold, *passes))
        best: _Improved = min(results, key=lambda improved: improved.cost)
        clustering = replace(
            describe_centers(summary, space, *best.medoids),
            cost=best.cost,
            cost_is_estimate=not np.array_equal(best.medoids.numbers, present.numbers),
        )
        if held is not None:
            yield from swapped(clustering, summary, space, held)
            return
        yield clustering
        # The first pass has no rows to try swaps with, so it cannot show convergence.
        if kept is not None and np.array_equal(present.points, clustering.centers):
            return
        kept = best.kept


def refining_bytes(n_entries: int, width: int, options: Options) -> int:
    """What a pass holds, apart from a few values for each row. The search is over by then."""
    copies = 8 * n_entries * (7 * width + 16)  # of the summary; or of the held rows, to join them
    n_clusters = options.most_clusters
    kept = 8 * n_clusters * (width + 3) * (_n_kept(n_clusters, width) + 8)
    has_histograms = options.metric in ("manhattan", "minkowski")
    histograms = histogram_bytes(n_clusters, width) if has_histograms else 0
    held = holding_bytes(n_entries, width, options)
    if options.refine < 2:
        return options.refine * (copies + held + kept + histograms)
    pricing = 8 * _PRICING_ENTRIES * min(n_clusters, _MOST_FOR_RIVAL)
    pricing += strip_bytes(_PRICING_ENTRIES, width, options)
    return copies + 4 * kept + 2 * histograms + max(held, pricing)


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


class _Sums(NamedTuple):
    """What some rows tell of one set of medoids."""

    costs: Floats  # (k,)
    nearby: Nearby
    bounds: Bounds


class _Improved(NamedTuple):
    medoids: _Rows
    cost: float  # an upper bound, if any medoid has moved
    kept: _Rows  # those nearest the medians


class _ImproveMedoids(Pass[Block, _Sums, _Improved]):
    def __init__(self, summary: Summary, space: Space, medoids: _Rows) -> None:
        labels = nearest_leaving_none_empty(read_only(summary.means), medoids.points, space)
        self.space, self.medoids = space, medoids
        self.medians = Medians(summary, space).of(labels, len(medoids.numbers))
        self.binning = (
            None if space.p == 2 else Binning.around(self.medians, summary, space, labels)
        )

    def start(self, shard: ShardContext) -> _Sums:
        return _Sums(
            np.zeros(len(self.medians)),
            Nearby.empty(_n_kept(*self.medians.shape), *self.medoids),
            Bounds(self.space, self.medoids.points, self.medians, self.binning),
        )

    def update(self, state: _Sums, batch: Block) -> _Sums:
        rows, weights, numbers = batch
        labels = self.space.nearest(rows, self.medoids.points)
        to_medoid = self.space.distances_to(rows, self.medoids.points, labels)
        # Unlike bincount, this adds row by row, however the blocks are cut.
        np.add.at(state.costs, labels, weights * to_medoid)
        to_median = self.space.distances_to(rows, self.medians, labels)
        state.nearby.add(rows, numbers, labels, to_median)
        state.bounds.add(rows, weights, labels, to_median)
        return state

    def rows_held(self, state: _Sums) -> list[int]:
        return list(state.nearby.numbers.ravel().tolist())

    def merge(self, first: _Sums, later: _Sums, n_rows: int) -> _Sums:
        first.nearby.merge(later.nearby, n_rows)
        first.bounds.merge(later.bounds)
        return first._replace(costs=first.costs + later.costs)

    def finish(self, state: _Sums) -> _Improved:
        (points, numbers), (costs, nearby, bounds) = self.medoids, state
        own = np.arange(len(numbers))
        for slots in np.argsort(nearby.distances, kind="stable").T[:_MOST_BOUNDED]:
            offered = nearby.rows[slots, own]
            offered_costs = bounds.of(offered)
            better = (offered_costs < costs * (1 - ROUNDING)) & (offered != points).any(axis=1)
            points = np.where(better[:, None], offered, points)
            numbers = np.where(better, nearby.numbers[slots, own], numbers)
            costs = np.where(better, offered_costs, costs)
        kept = _Rows(nearby.rows.reshape(-1, points.shape[1]), nearby.numbers.ravel())
        return _Improved(_Rows(points, numbers), float(costs.sum()), kept)
