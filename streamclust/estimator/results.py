"""The clusters of a stream, worked out only when they are asked for.

A loop of small `partial_fit` and `predict` calls would spend all its time on phase 2. So between
full runs, k-means centres simply follow the new rows, each staying the mean of its own. A full run
comes when the stream has grown enough to repay it, or when rows beyond the clusters' reach add up.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils.validation import has_fit_parameter

from streamclust.arrays import Block, Ints, as_rows, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.engine.categories import widened
from streamclust.errors import OptionError
from streamclust.estimator.stream import Stream
from streamclust.feedback import listener
from streamclust.kernels.distances import squared_distances_to
from streamclust.kernels.groups import group_by, pool
from streamclust.methods.checks import lacks_k
from streamclust.methods.means import describe_means
from streamclust.methods.phase_two import cluster_summary
from streamclust.model.diagnosis import doubts_about_tree
from streamclust.model.ids import Identified, identify
from streamclust.options import Options
from streamclust.selection.choice import Choice
from streamclust.selection.choosing import with_k_chosen
from streamclust.tree.fading import fade_rows

# A full run is due when the stream has doubled, and has grown by this many rows too, unless it
# was very short at the last run or has doubled since the last result.
_ROWS_PER_RUN, _SHORT_PER_CLUSTER = 1 << 17, 20
_SURPRISE = 0.1  # also when the squared error out of reach is this share of the mean cluster's


@dataclass(frozen=True)
class Result:
    clusters: Identified
    space: Space
    rows_seen: int
    rows_at_full_run: int
    surprise_left: float = 0.0
    choice: Choice | None = None

    def entry_ids(self, stream: Stream) -> Ints:
        clustering = self.clusters.clustering
        if self.rows_seen == self.rows_at_full_run:
            return self.as_ids(clustering.entry_labels).copy()
        return self.as_ids(clustering.label(read_only(stream.summary.means), self.space))

    def as_ids(self, labels: Ints) -> Ints:
        ids = self.clusters.ids
        are_positions = (ids[0], ids[-1]) == (0, len(ids) - 1)
        return labels if are_positions else np.append(ids, -1)[labels]


def bring_up_to_date(
    stream: Stream, options: Options, given: Any, last: Result | None, same_options: bool
) -> Result:
    """`given` is the estimator's `n_clusters`: a number, None or another estimator."""
    stream.pass_on_tiny()
    result = _follow(last, stream, options) if last and same_options else None
    if result is None:
        for doubt in doubts_about_tree(stream.tree):
            listener().warn(doubt)
        result = _run_in_full(stream, options, given, last, same_options)
    can_follow = options.method == "kmeans" and options.n_clusters and not options.remove_outliers
    stream.recent = [] if can_follow else None
    return result


def _run_in_full(
    stream: Stream, options: Options, given: Any, last: Result | None, steady: bool
) -> Result:
    summary, space, rows_seen = stream.summary, stream.space, stream.rows_seen
    if hasattr(given, "fit_predict"):
        return Result(_by_estimator(given, summary, space), space, rows_seen, rows_seen)
    if lacks_k(options):
        clustering = describe_means(summary, space, np.arange(summary.size))
        return Result(identify(clustering, summary, space), space, rows_seen, rows_seen)
    options, choice = with_k_chosen(summary, space, options, stream.method_bytes)
    before = (
        last.clusters if last and (steady or len(last.clusters.ids) == options.n_clusters) else None
    )
    before = before and widened(before, space)
    start = before.clustering if before and steady else None
    clustering = cluster_summary(summary, space, options, stream.method_bytes, start)
    labels, points = clustering.entry_labels.clip(0), read_only(summary.means)
    squared = squared_distances_to(points, clustering.centers, labels, space.scale)
    error = (summary.weights * squared).sum() + summary.squared_errors(space.scale).sum()
    clusters = identify(clustering, summary, space, before)
    surprise = _SURPRISE * error / clustering.n_clusters
    return Result(clusters, space, rows_seen, rows_seen, surprise, choice)


def _follow(last: Result, stream: Stream, options: Options) -> Result | None:
    """The last result with its centres moved by the rows since; None if a full run is due."""
    old, space, half_life = last.clusters.clustering, last.space, options.half_life
    since = stream.rows_seen - last.rows_at_full_run
    is_sound = last.rows_at_full_run >= _SHORT_PER_CLUSTER * old.n_clusters
    patience = _ROWS_PER_RUN if is_sound and stream.rows_seen <= 2 * last.rows_seen else 0
    is_due = since > min(max(last.rows_at_full_run, patience), half_life or np.inf)
    wanted = last.choice.picked if last.choice else options.n_clusters
    if not stream.recent or is_due or old.n_clusters != wanted or not space.scale.all():
        return None
    rows, weights, numbers = map(np.concatenate, zip(*stream.recent, strict=True))
    block, old_weights = Block(as_rows(rows), weights, numbers), old.weights
    if half_life is not None:
        block = fade_rows(block, stream.rows_seen - 1, half_life)
        old_weights = old_weights * np.exp2((last.rows_seen - stream.rows_seen) / half_life)
    labels = space.nearest(block.rows, old.centers).clip(0)
    squared = squared_distances_to(block.rows, old.centers, labels, space.scale)
    surprise = (
        block.weights * np.maximum(squared - last.clusters.squared_reaches[labels], 0)
    ).sum()
    if surprise > last.surprise_left:
        return None
    added, means = pool(block.weights, block.rows, group_by(labels, old.n_clusters))
    totals = old_weights + added
    centers = space.projected(old.centers + (means - old.centers) * (added / totals)[:, None])
    clusters = replace(last.clusters, clustering=replace(old, centers=centers, weights=totals))
    return replace(
        last,
        clusters=clusters,
        rows_seen=stream.rows_seen,
        surprise_left=last.surprise_left - surprise,
    )


def _by_estimator(estimator: Any, summary: Summary, space: Space) -> Identified:
    """Let another estimator cluster the entries' means, with their weights if it takes them."""
    weighed = hasattr(estimator, "fit") and has_fit_parameter(estimator, "sample_weight")
    keywords = {"sample_weight": summary.weights.copy()} if weighed else {}
    found = np.array(estimator.fit_predict(summary.means * space.scale, **keywords), np.int64)
    if not (clustered := found >= 0).any():
        raise OptionError(f"{type(estimator).__name__} took every entry for noise. Loosen it.")
    ids, labels = np.unique(found[clustered], return_inverse=True)
    found[clustered], found[~clustered] = labels, -1
    clustering: Clustering = replace(
        describe_means(summary.take(clustered), space, labels),
        entry_labels=found,
        anchors=np.array(space.projected(summary.means)),
        anchor_labels=found,
    )
    return replace(identify(clustering, summary, space), ids=ids)
