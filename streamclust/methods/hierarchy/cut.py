"""From a hierarchy over the entries to a `Clustering`. Cost: m d, so many cuts are cheap."""

from dataclasses import replace

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.messages.message import Message
from streamclust.methods.hierarchy.dendrogram import branches, subtree_sums
from streamclust.methods.means import describe_means
from streamclust.methods.method import STRAY_SHARE
from streamclust.options import Options

_CLEAR_GAP = 1.5  # groups stand apart if they merge this many times higher than their own parts


def cut(linkage: Floats, summary: Summary, space: Space, options: Options) -> Clustering:
    """Cut at `options.n_clusters`, or else at `options.distance_threshold`."""
    if options.n_clusters is None:
        # A merge that is lower than an earlier one builds on it, and so cannot stand without it.
        undone = np.maximum.accumulate(linkage[:, 2]) > options.distance_threshold
    else:
        undone = np.arange(len(linkage)) >= summary.size - options.most_clusters
    anchors = np.array(space.projected(summary.means))
    clustering = _describe(summary, space, branches(linkage, undone))
    if options.n_clusters is not None and not summary.is_exact:
        clustering = _past_strays(clustering, linkage, anchors, summary, space)
    return replace(
        clustering, anchors=anchors, anchor_labels=clustering.entry_labels, linkage=linkage
    )


def _past_strays(
    plain: Clustering, linkage: Floats, anchors: Floats, summary: Summary, space: Space
) -> Clustering:
    """Keep scattered rows from using up the clusters, while clear groups have to share one.

    The more rows there are, the surer it is that the top of a hierarchy only splits off strays.
    Here only *forks* count towards k: the merges of two branches of which neither is stray.
    """
    n_clusters, total = plain.n_clusters, plain.weights.sum()
    least_weight = STRAY_SHARE * total / n_clusters
    if plain.weights.min() >= least_weight:
        return plain
    heavy = subtree_sums(linkage, np.arange(summary.size), summary.weights) >= least_weight
    forks = np.flatnonzero(heavy[linkage[:, :2].astype(np.int64)].all(axis=1))
    if len(forks) < n_clusters - 1:
        return plain
    within, between = np.split(forks, [len(forks) - n_clusters + 1])
    if linkage[between, 2].min() < _CLEAR_GAP * linkage[within, 2].max(initial=0):
        return plain

    forks_below = subtree_sums(linkage, summary.size + between, np.ones(len(between)))
    tops = branches(linkage, forks_below[summary.size :] > 0)
    stray = ~heavy[tops]
    tops[stray] = tops[~stray][space.nearest(read_only(anchors[stray]), anchors[~stray])]
    grouped = _describe(summary, space, tops)
    if grouped.cost >= plain.cost:
        return plain
    warning = Message(
        "The top of the hierarchy only splits off stray rows ({percent:.2g}% of all), so it was "
        "cut lower and they joined the nearest clusters. Use {--distance-threshold} to keep them "
        "apart.",
        kind="stray-rows",
        percent=100 * summary.weights[stray].sum() / total,
    )
    return replace(grouped, warnings=(warning,))


def _describe(summary: Summary, space: Space, tops: Ints) -> Clustering:
    """Clusters are numbered in the order of their first entries, and centred on their means."""
    _, firsts, labels = np.unique(tops, return_index=True, return_inverse=True)
    return describe_means(summary, space, np.argsort(np.argsort(firsts))[labels])
