"""Phase 2 on a model's own summary: at the end of every verb that learns, and as `recluster`."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from streamclust.core.passes import Mapped, Pass
from streamclust.core.space import SPHERICAL_METRICS
from streamclust.encoding.batches import EncodedBatch
from streamclust.errors import OptionError
from streamclust.kernels.threads import thread_count, using_threads
from streamclust.methods.checks import changed_options, check_served, check_starts, checked, lacks_k
from streamclust.methods.means import describe_means
from streamclust.methods.phase_two import cluster_summary
from streamclust.methods.refinement import refined
from streamclust.model.diagnosis import warn_of_clusters
from streamclust.model.ids import Identified, identify
from streamclust.model.medoids import with_medoid_values
from streamclust.model.state import State
from streamclust.options import option_names
from streamclust.options.candidates import Candidates
from streamclust.options.engine import MethodOptions, RunOptions
from streamclust.passes.planning import require_memory, spare_bytes

Scan = Callable[[str, Pass[EncodedBatch, Any, Any]], Any]  # runs a pass over the model's own rows

_DECIDING = [*option_names(MethodOptions), "metric", "p"]  # what the clusters depend on


def with_clusters(
    state: State,
    method_bytes: int,
    before: Identified | None = None,
    warm_start: bool = False,
    scan: Scan | None = None,
) -> State:
    """Cluster the summary, carrying ids over from `before`, and staying near it if `warm_start`.

    With a `scan`, the result is refined as the options ask.
    """
    summary, space = state.summary, state.space
    if lacks_k(state.options):  # as in scikit-learn's Birch, each entry is then a cluster
        clustering = describe_means(summary, space, np.arange(summary.size))
        clusters = identify(clustering, summary, space)
        return replace(state, clusters=clusters, ingesting=False, partial=None)

    before = before and before.widened(space)
    if isinstance(state.options.n_clusters, Candidates):
        state = with_k_chosen(state, method_bytes)
        before = before if before and len(before.ids) == state.options.n_clusters else None
    options = state.options
    start = before.clustering if before and warm_start else None
    clustering = cluster_summary(summary, space, options, method_bytes, start, _row_weight(state))
    if scan is not None:

        def scan_points(stage: str, job: Pass[Any, Any, Any]) -> Any:
            return scan(stage, Mapped(attrgetter("block"), job))

        clustering = refined(clustering, summary, space, options, scan_points)
    warn_of_clusters(state, clustering)
    clusters = identify(clustering, summary, space, before)
    return with_medoid_values(
        replace(state, clusters=clusters, ingesting=False, partial=None), state
    )


def with_k_chosen(state: State, method_bytes: int) -> State:
    """With one number of clusters, as if that had been asked for, and the scores of the others."""
    if not isinstance(state.options.n_clusters, Candidates):
        return state
    from streamclust.selection.choosing import choose_k

    with using_threads(thread_count()):  # which memory may limit
        choice = choose_k(state.summary, state.space, state.options, method_bytes)
    return replace(state, options=replace(state.options, n_clusters=choice.picked), choice=choice)


def recluster(
    state: State, changes: Mapping[str, Any], rescale: bool, afresh: bool = False
) -> State:
    """Cluster again with some options changed. At the same k, clusters keep their ids."""
    old = state.options
    options = changed_options(old, changes)
    check_served(options.method, state.learned.tree.categories)
    options = checked(options)
    check_starts(options, state.layout.width)
    _check_metric(old.metric, options.metric)
    require_memory(options, state.held_bytes)

    tree = copy.copy(state.learned.tree)
    least = min(options.most_clusters, tree.settings.max_entries)
    tree.settings = replace(tree.settings, min_entries=least)
    if rescale:
        tree.fixed_scale = tree.running_scale
    elif state.ingesting:
        tree.fix_scale()
    changed = replace(state.with_learned(tree=tree), options=options)
    if rescale or changes.keys() - option_names(RunOptions):
        changed = replace(changed, choice=None)  # the scores were those of other options

    may_keep_k = isinstance(options.n_clusters, Candidates) or options.n_clusters == old.n_clusters
    return with_clusters(
        changed,
        spare_bytes(options, state.held_bytes),
        before=state.clusters if may_keep_k else None,
        warm_start=not afresh and options.values_of(_DECIDING) == old.values_of(_DECIDING),
    )


def _row_weight(state: State) -> float:
    """The mean weight of the rows that have any. Under a half-life, of those not yet forgotten."""
    tree, counts = state.learned.tree, state.learned.counts
    total = float(tree.entries.weights.sum() + tree.wild.weights.sum())
    # Only the tree leaves out rows of weight zero, but format 1 did not count merged rows there.
    n_rows = float(counts.rows_used if total == counts.rows_used else tree.buffer.rows_passed)
    if (half_life := state.options.half_life) is not None:
        rate = np.log(2) / half_life
        n_rows *= np.expm1(-rate * counts.rows_read) / np.expm1(-rate) / counts.rows_read
    return total / n_rows


def _check_metric(old: str, new: str) -> None:
    if new != old and (old in SPHERICAL_METRICS or new in SPHERICAL_METRICS):
        raise OptionError(
            f"A model's summary cannot go from the {old} metric to {new}. Fit the data again."
        )
