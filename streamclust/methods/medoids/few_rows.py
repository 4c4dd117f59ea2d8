"""Swaps among the real rows, where they are few enough for a refining scan to hold them all.

With few rows for each medoid, it matters which medoid each single row is nearest to, and entries
hide that. It costs up to 1.6% in many columns. Cost: n d for each row that is tried.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from streamclust.arrays import Block, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.passes import Pass, ShardContext
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.medoids.medians import Medians, describe_centers
from streamclust.methods.medoids.sites import Sites, strip_bytes
from streamclust.methods.medoids.swaps import Assignment
from streamclust.methods.pairwise import pairwise_distances
from streamclust.options import Options

_ROWS_PER_MEDOID = 400  # with more, the swaps gain under 1%
_ROWS_PER_ENTRY = 5  # so that the rows take about as much memory as the summary
_MOST_ROWS, _TRIED = 1 << 14, 2500  # they bound the time of a step


def most_held(n_entries: int, n_clusters: int) -> int:
    return min(_ROWS_PER_MEDOID * n_clusters, _ROWS_PER_ENTRY * n_entries, _MOST_ROWS)


def holding_bytes(n_entries: int, width: int, options: Options) -> int:
    n_rows, n_clusters = most_held(n_entries, options.most_clusters), options.most_clusters
    return 8 * n_rows * (width + n_clusters + 16) + strip_bytes(n_rows, width, options)


@dataclass(frozen=True)
class HoldRows(Pass[Block, list[Block] | None, Block | None]):
    """All rows, or None if there are more than `most`."""

    most: int

    def start(self, shard: ShardContext) -> list[Block] | None:
        return []

    def update(self, state: list[Block] | None, batch: Block) -> list[Block] | None:
        return self.merge(state, [batch], 0)

    def rows_held(self, state: list[Block] | None) -> list[int]:
        return [row for block in state or () for row in block.numbers.tolist()]

    def merge(
        self, first: list[Block] | None, later: list[Block] | None, n_rows: int
    ) -> list[Block] | None:
        if first is None or later is None or sum(len(b.rows) for b in first + later) > self.most:
            return None
        # A batch's arrays may be used again for the next one.
        return first + [
            Block(np.array(rows, np.float64), weights.copy(), numbers + n_rows)
            for rows, weights, numbers in later
        ]

    def finish(self, state: list[Block] | None) -> Block | None:
        return Block(*map(np.concatenate, zip(*state, strict=True))) if state else None


def swapped(
    clustering: Clustering, summary: Summary, space: Space, block: Block
) -> Iterator[Clustering]:
    """The result after each step of swaps with the rows of `block`, until none of them pays."""
    assert clustering.medoid_rows is not None
    points = read_only(np.asarray(block.rows, np.float64))
    sites = Sites(block.weights, points, points, space)
    distances = pairwise_distances(clustering.centers, points, space)
    state = Assignment.of(np.full(clustering.n_clusters, -1), distances, block.weights)
    # The rows nearest their clusters' medians are the likeliest medoids, and are tried first.
    medians = Medians(summary, space).of(clustering.entry_labels, clustering.n_clusters)
    labels = state.nearest
    to_median = space.distances_to(points, medians, labels)
    usual = np.bincount(labels, to_median)[labels] / np.bincount(labels)[labels]
    order, failures = np.argsort(to_median / (usual + 1e-300), kind="stable"), 0
    while failures < len(points):
        failures = sites.try_swaps(state, order[:_TRIED], failures, len(points))
        order, is_new = np.roll(order, -min(_TRIED, len(order))), state.medoids >= 0
        centers = np.where(is_new[:, None], points[state.medoids], clustering.centers)
        numbers = np.where(is_new, block.numbers[state.medoids], clustering.medoid_rows)
        found = describe_centers(summary, space, centers, numbers)
        yield replace(found, cost=state.cost, cost_is_estimate=False)
