"""BIRCH's phase 2: run a method on a summary, within memory."""

import functools
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from streamclust.arrays import Flags, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.filtered import FilteredClustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.core.threads import PLANNED_THREADS
from streamclust.feedback import Listener, listener, listening
from streamclust.kernels.threads import thread_count, using_threads
from streamclust.machine.limits import MemoryLimits
from streamclust.messages.message import Message
from streamclust.messages.wording import counted
from streamclust.methods.density.units import cluster_in_rows
from streamclust.methods.memory import cheaper_way, fewest_for_method, make_room, method_bytes
from streamclust.methods.method import STRAY_SHARE
from streamclust.methods.registry import method_named
from streamclust.methods.warm_start import warm_started
from streamclust.options import Options
from streamclust.tree.condense import condense

if TYPE_CHECKING:
    from streamclust.methods.sparse import Sparsity


class SilentListener(Listener):
    """For a trial run. The real one gives the warnings that still hold."""

    def warn(self, message: Message) -> None:
        pass


def cluster_summary(
    summary: Summary,
    space: Space,
    options: Options,
    spare_bytes: int,
    start: Clustering | None = None,
    row_weight: float = 1.0,
) -> Clustering:
    """The clusters, heaviest first unless their starts were given.

    Methods that can will stay near the earlier result `start`, unless that costs much more.
    `row_weight` is that of the mean row.
    """
    listener().advance("Clustering")
    run = _cluster_dense if options.remove_outliers else _cluster_all
    with using_threads(thread_count()):  # which memory may limit
        clustering = run(summary, space, options, spare_bytes, start, row_weight)
    if not isinstance(options.init, str):
        return clustering
    # Ties go by the centres, so that the order of the rows plays no part.
    return clustering.reordered(np.lexsort([*clustering.centers.T[:4][::-1], -clustering.weights]))


def within_memory(summary: Summary, space: Space, options: Options, spare_bytes: int) -> Summary:
    """The summary itself, or a coarser one that the method can afford. Limits the threads."""
    size = _affordable_size(summary, options, spare_bytes)
    make_room(options, spare_bytes, functools.partial(_needed_bytes, summary, options, size))
    if size == summary.size:
        return summary
    listener().warn(
        Message(
            "{method} on {before:,} entries would pass {--memory}, so they were condensed to "
            "{after:,} first. Allow more memory to use them all.",
            kind="condensed-summary",
            method=options.method,
            before=summary.size,
            after=size,
        )
    )
    return condense(summary, size, space.scale)


def _cluster_all(
    summary: Summary,
    space: Space,
    options: Options,
    spare_bytes: int,
    start: Clustering | None,
    row_weight: float = 1.0,
) -> Clustering:
    wanted = None if options.n_clusters is None else options.most_clusters
    if wanted is not None and wanted > summary.size:
        options = replace(options, n_clusters=summary.size)
    affordable = within_memory(summary, space, options, spare_bytes)
    clustering = _run(affordable, space, options, start, row_weight)
    if affordable is not summary:
        labels = clustering.label(read_only(summary.means), space)
        clustering = replace(clustering, entry_labels=labels)
    for warning in clustering.warnings:
        listener().warn(warning)
    if wanted is not None and clustering.n_clusters < wanted:
        listener().warn(_why_fewer(clustering.n_clusters, wanted, summary, options))
    return clustering


def _cluster_dense(
    summary: Summary,
    space: Space,
    options: Options,
    spare_bytes: int,
    start: Clustering | None,
    row_weight: float,
) -> Clustering:
    from streamclust.methods.sparse import find_sparse

    sparsity = find_sparse(summary, space, options.outlier_factor, row_weight)
    kept, spare_bytes = sparsity.is_dense, spare_bytes - _bytes_of(summary)
    if options.linkage != "single":  # whose chains have no rim, and would be joined by one
        with listening(SilentListener()):
            kept = _in_clusters(sparsity, summary, space, options, spare_bytes)
    start = start.inner if isinstance(start, FilteredClustering) else start
    inner = _cluster_all(summary.take(kept), space, options, spare_bytes, start)
    return FilteredClustering.around(
        inner, summary.means.copy(), sparsity.squared_reaches(kept, space)
    )


def _in_clusters(
    sparsity: "Sparsity", summary: Summary, space: Space, options: Options, spare_bytes: int
) -> Flags:
    """The dense entries, their clusters' rims, and groups that are sparse as a whole."""
    from streamclust.methods.removal.tails import with_rims
    from streamclust.methods.removal.thin_groups import thin_groups

    first = _cluster_all(summary.take(sparsity.is_dense), space, options, spare_bytes, None)
    kept = sparsity.with_rims(summary, first.centers, space)
    if (
        space.categories is not None
        or summary.weights[~kept].sum() < STRAY_SHARE * first.weights.mean()
    ):
        return kept
    whole = _cluster_all(summary, space, options, spare_bytes, None)
    thin = thin_groups(summary, whole.entry_labels, space.scale, kept)
    if not thin.any():
        return kept
    known = sparsity.is_dense | thin
    second = _cluster_all(summary.take(known), space, options, spare_bytes, None)
    return with_rims(summary, second.centers, space.scale, known, sparsity.row_weight)


def _run(
    summary: Summary, space: Space, options: Options, start: Clustering | None, row_weight: float
) -> Clustering:
    method = method_named(options.method)
    if method.finds_k:
        fresh = cluster_in_rows(method, summary, space, options, row_weight)
    else:
        fresh = method.cluster(summary, space, options)
    return fresh if start is None else warm_started(fresh, start, method, summary, space, options)


def _affordable_size(summary: Summary, options: Options, spare_bytes: int) -> int:
    needed = functools.partial(_needed_bytes, summary, options)
    size, fewest, least = summary.size, min(summary.size, fewest_for_method(options)), np.inf
    while needed(size, PLANNED_THREADS) > spare_bytes:
        least = min(least, needed(size, PLANNED_THREADS))
        if size == fewest:
            limits = MemoryLimits.of(options)
            cause = cheaper_way(options, summary.width)
            raise limits.refusal(limits.planned - spare_bytes + int(least), cause)
        size = max(fewest, size * 15 // 16)
    return size


def _needed_bytes(summary: Summary, options: Options, size: int, threads: int) -> int:
    copy = 0 if size == summary.size else _bytes_of(summary)  # on which condensing works
    return copy + method_bytes(options, size, summary.width, threads)


def _bytes_of(summary: Summary) -> int:
    return sum(array.nbytes for array in summary)


def _why_fewer(found: int, wanted: int, summary: Summary, options: Options) -> Message:
    if options.remove_outliers and found == summary.size:
        cause = "no more entries are dense enough. Raise {--outlier-factor}"
    elif summary.is_exact or found < summary.size:
        cause = "the data has only {rows}"
    elif options.threshold is not None:
        cause = "the threshold left only {entries:,} entries. Lower it"
    else:
        cause = "the summary has only {entries:,} entries. Fit again with more {--max-entries}"
    return Message(
        "Found {found}, not {wanted:,}: {cause}.",
        kind="fewer-clusters",
        found=counted(found, "cluster"),
        wanted=wanted,
        cause=Message(cause, rows=counted(found, "distinct row"), entries=summary.size),
    )
