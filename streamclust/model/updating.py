"""Sequential k-means (MacQueen, 1967) between full runs of phase 2 on a stream.

A loop of small `partial_fit` and `predict` calls would spend all its time on phase 2. So between
full runs the centres follow the new rows, each staying the mean of its own. A full run comes when
the stream has grown enough to repay it, or when rows beyond the clusters' reach add up.
"""

import copy
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from streamclust.arrays import Block, as_rows, read_only
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.groups import group_by, pool
from streamclust.methods.means import describe_means
from streamclust.model.ids import Identified
from streamclust.model.state import State
from streamclust.passes.label import Labeller
from streamclust.tree.fading import fade_rows

# A full run is due when the stream has doubled, and has grown by this many rows too, unless it
# was very short at the last run or has doubled since the last result.
_ROWS_PER_RUN, _SHORT_PER_CLUSTER = 1 << 17, 20
_MOST_EXCESS = 0.1  # also when the squared error out of reach is this share of the mean cluster's


@dataclass(frozen=True)
class LatestClusters:
    """The last full run, and its clusters as they have moved since."""

    run: State
    labeller: Labeller  # with the moved centres
    rows_read: int
    excess_left: float | None = None  # None until they first move

    @classmethod
    def of(cls, run: State) -> "LatestClusters":
        return cls(run, run.labeller, run.learned.counts.rows_read)

    @property
    def clusters(self) -> Identified:
        return replace(self.run.identified, clustering=self.labeller.clustering)

    def updated(self, recent: Sequence[Block], rows_read: int) -> "LatestClusters | None":
        """With the centres moved by the rows since; None if a full run is due."""
        old, space = self.labeller.clustering, self.labeller.space
        options, at_run = self.run.options, self.run.learned.counts.rows_read
        is_sound = at_run >= _SHORT_PER_CLUSTER * old.n_clusters
        patience = _ROWS_PER_RUN if is_sound and rows_read <= 2 * self.rows_read else 0
        is_due = rows_read - at_run > min(max(at_run, patience), options.half_life or np.inf)
        if is_due or old.n_clusters != options.n_clusters or not space.scale.all():
            return None
        rows, weights, numbers = map(np.concatenate, zip(*recent, strict=True))
        block, old_weights = Block(as_rows(rows), weights, numbers), old.weights
        fences = self.labeller.encoder.fences
        if fences.ends and fences.are_wild(block.rows).any():  # which only the tree can judge
            return None
        if options.half_life is not None:
            block = fade_rows(block, rows_read - 1, options.half_life)
            old_weights = old_weights * np.exp2((self.rows_read - rows_read) / options.half_life)
        labels = space.nearest(block.rows, old.centers).clip(0)
        squared = squared_distances_to(block.rows, old.centers, labels, space.scale)
        beyond = np.maximum(squared - self.run.identified.squared_reaches[labels], 0)
        allowed = _allowed_excess(self.run) if self.excess_left is None else self.excess_left
        if (excess := (block.weights * beyond).sum()) > allowed:
            return None
        added, means = pool(block.weights, block.rows, group_by(labels, old.n_clusters))
        totals = old_weights + added
        centers = space.projected(old.centers + (means - old.centers) * (added / totals)[:, None])
        moved = replace(self.labeller, clustering=replace(old, centers=centers, weights=totals))
        return LatestClusters(self.run, moved, rows_read, allowed - excess)

    def as_state(self, summarised: State) -> State:
        """The whole model with the moved centres, given that of all rows so far."""
        summary, space, moved = summarised.summary, self.labeller.space, self.labeller.clustering
        labels = moved.label(read_only(summary.means), space)
        cost = describe_means(summary, space, labels, moved.centers).cost
        tree = copy.copy(summarised.learned.tree)
        tree.fixed_scale = space.scale
        learned = replace(summarised.learned, tree=tree)
        state = replace(self.run, learned=learned, clusters=self.clusters)
        return state.with_clustering(entry_labels=labels, cost=cost, cost_is_estimate=True)


def _allowed_excess(run: State) -> float:
    summary, clustering, scale = run.summary, run.clustering, run.space.scale
    labels, points = clustering.entry_labels.clip(0), read_only(summary.means)
    squared = squared_distances_to(points, clustering.centers, labels, scale)
    error = (summary.weights * squared).sum() + summary.squared_errors(scale).sum()
    return float(_MOST_EXCESS * error / clustering.n_clusters)
