"""From a hierarchy over the entries to a `Clustering`. Cost: m d, so many cuts are cheap."""

from dataclasses import replace

import numpy as np

from streamclust.arrays import Flags, Floats, Ints, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.groups import group_by, pool
from streamclust.messages.message import Message
from streamclust.methods.hierarchy.dendrogram import branches, subtree_sums
from streamclust.methods.means import describe_means
from streamclust.methods.method import STRAY_SHARE
from streamclust.options import Options

_CLEAR_GAP = 1.5  # groups stand apart if they are this many times as far apart as their own parts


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
        is_compact = options.linkage != "single"
        clustering = _past_strays(clustering, linkage, anchors, summary, space, is_compact)
    return replace(
        clustering, anchors=anchors, anchor_labels=clustering.entry_labels, linkage=linkage
    )


def _past_strays(
    plain: Clustering,
    linkage: Floats,
    anchors: Floats,
    summary: Summary,
    space: Space,
    is_compact: bool,
) -> Clustering:
    """Keep scattered rows from using up the clusters, while clear groups have to share one.

    The more rows there are, the surer it is that the top of a hierarchy only splits off strays.
    Here only *forks* count towards k: the merges of two branches of which neither is stray.

    In many columns, the noise of single rows makes all heights alike, but not the gaps between the
    branches' means. Those gaps say nothing of chains, so they count only if clusters are compact.
    """
    n_clusters, total = plain.n_clusters, plain.weights.sum()
    least_weight = STRAY_SHARE * total / n_clusters
    if plain.weights.min() >= least_weight:
        return plain
    heavy = subtree_sums(linkage, np.arange(summary.size), summary.weights) >= least_weight
    forks = np.flatnonzero(heavy[linkage[:, :2].astype(np.int64)].all(axis=1))
    if len(forks) < n_clusters - 1:
        return plain
    between = _clearly_greatest(linkage[forks, 2], n_clusters - 1)
    if between is None and is_compact:
        between = _clearly_greatest(_gaps(linkage, forks, heavy, summary, space), n_clusters - 1)
    if between is None:
        return plain
    tops = branches(linkage, _at_or_above(linkage, forks[between]))
    if heavy[np.unique(tops)].sum() > n_clusters:  # another fork lies above one of these
        return plain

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


def _clearly_greatest(values: Floats, count: int) -> Ints | None:
    """The positions of the `count` greatest values, if all the others are clearly less."""
    rest, greatest = np.split(np.argsort(values, kind="stable"), [len(values) - count])
    return greatest if values[greatest].min() >= _CLEAR_GAP * values[rest].max(initial=0) else None


def _at_or_above(linkage: Floats, rows: Ints) -> Flags:
    """Which merges must be taken back in order to take back these."""
    n_leaves = len(linkage) + 1
    return subtree_sums(linkage, n_leaves + rows, np.ones(len(rows)))[n_leaves:] > 0


def _gaps(linkage: Floats, forks: Ints, heavy: Flags, summary: Summary, space: Space) -> Floats:
    """For each fork, the distance between its branches' means, without strays that join late."""
    undone = _at_or_above(linkage, forks)
    tops = branches(linkage, undone)
    tips = np.unique(tops[heavy[tops]])
    labels = np.where(heavy[tops], tips.searchsorted(tops), len(tips))
    weights, means = pool(summary.weights, summary.means, group_by(labels, len(tips) + 1))
    tip_of, gaps = {int(node): tip for tip, node in enumerate(tips)}, []
    for row in np.flatnonzero(undone).tolist():
        kept, *joining = (tip_of[node] for node in map(int, linkage[row, :2]) if heavy[node])
        for tip in joining:
            step = means[tip] - means[kept]
            gaps.append(np.linalg.norm(step * space.scale))
            weights[kept] += weights[tip]
            means[kept] += step * (weights[tip] / weights[kept])
        tip_of[summary.size + row] = kept
    return np.array(gaps)


def _describe(summary: Summary, space: Space, tops: Ints) -> Clustering:
    """Clusters are numbered in the order of their first entries, and centred on their means."""
    _, firsts, labels = np.unique(tops, return_index=True, return_inverse=True)
    return describe_means(summary, space, np.argsort(np.argsort(firsts))[labels])
