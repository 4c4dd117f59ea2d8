"""Run a method on a summary, within memory, and refine its result on the real rows."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from streamclust.arrays import Block, read_only
from streamclust.clustering import Clustering
from streamclust.engine.memory import too_small
from streamclust.feedback import listener
from streamclust.methods import load_method
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary
from streamclust.tree.condense import condense

_WORTH_A_CHANGE = 0.03  # of the cost: for less, clusters that users know are not rearranged


def cluster_summary(
    summary: Summary,
    space: Space,
    options: Options,
    spare_bytes: int,
    start: Clustering | None = None,
) -> Clustering:
    """The clusters, heaviest first unless their starts were given.

    Methods that can will stay near the earlier result `start`, unless that costs much more.
    """
    listener().advance("Clustering")
    wanted = options.n_clusters
    if wanted is not None and wanted > summary.size:
        options = replace(options, n_clusters=summary.size)
    size = _affordable_size(summary, options, spare_bytes)
    if size == summary.size:
        clustering = _run(summary, space, options, start)
    else:
        listener().warn(
            f"{options.method} on {summary.size:,} entries would pass --memory, so they were "
            f"condensed to {size:,} first. Allow more memory to use them all."
        )
        coarse = _run(condense(summary, size, space.scale), space, options, start)
        clustering = replace(coarse, entry_labels=coarse.label(read_only(summary.means), space))
    for warning in clustering.warnings:
        listener().warn(warning)
    if wanted is not None and clustering.n_clusters < wanted:
        listener().warn(_why_fewer(clustering.n_clusters, wanted, summary, options))
    if not isinstance(options.init, str):
        return clustering
    # Ties go by the centres, so that the order of the rows plays no part.
    return clustering.reordered(np.lexsort([*clustering.centers.T[:4][::-1], -clustering.weights]))


def refined(
    clustering: Clustering,
    summary: Summary,
    space: Space,
    options: Options,
    one_pass: Callable[[str], Iterable[Block]],
) -> Clustering:
    """Up to `options.refine` passes; fewer, if the centres come to rest."""
    for done in range(options.refine):
        before, blocks = clustering, one_pass(f"Refining {done + 1}/{options.refine}")
        clustering = load_method(options.method).refine(before, summary, space, blocks)
        if np.array_equal(before.centers, clustering.centers):
            break
    return clustering


def _run(summary: Summary, space: Space, options: Options, start: Clustering | None) -> Clustering:
    method = load_method(options.method)
    fresh: Clustering = method.cluster(summary, space, options)
    if start is None or start.n_clusters != fresh.n_clusters or not hasattr(method, "resume"):
        return fresh
    steady: Clustering = method.resume(start, summary, space, options)
    as_good = (
        steady.n_clusters == fresh.n_clusters and fresh.cost >= (1 - _WORTH_A_CHANGE) * steady.cost
    )
    return steady if as_good else fresh


def _affordable_size(summary: Summary, options: Options, spare_bytes: int) -> int:
    def needed(size: int) -> int:
        # Condensing works on a copy of the entries.
        copy = 0 if size == summary.size else sum(array.nbytes for array in summary)
        return copy + int(load_method(options.method).bytes_needed(size, summary.width, options))

    size, fewest, least = summary.size, min(summary.size, 2 * (options.n_clusters or 128)), np.inf
    while needed(size) > spare_bytes:
        least = min(least, needed(size))
        if size == fewest:
            raise too_small(options, int(least) - spare_bytes)
        size = max(fewest, size * 15 // 16)
    return size


def _why_fewer(found: int, wanted: int, summary: Summary, options: Options) -> str:
    if summary.is_exact or found < summary.size:
        cause = f"the data has only {found:,} distinct {'row' if found == 1 else 'rows'}"
    elif options.threshold is not None:
        cause = f"the threshold left only {summary.size:,} entries. Lower it"
    else:
        cause = f"the summary has only {summary.size:,} entries. Fit again with more --max-entries"
    return f"Found {found:,} {'cluster' if found == 1 else 'clusters'}, not {wanted:,}: {cause}."
