"""Phase 2 on a model's own summary: at the end of every job that learns, and as `recluster`."""

import copy
import functools
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from typing import Any

from streamclust.arrays import Block
from streamclust.core.passes import Pass, Shard
from streamclust.core.space import SPHERICAL_METRICS
from streamclust.engine.categories import widened
from streamclust.engine.memory import require_memory, spare_bytes
from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.methods.checks import changed_options, check_served, check_starts, checked
from streamclust.methods.phase_two import cluster_summary
from streamclust.methods.refinement import StagedScan, refined
from streamclust.model.diagnosis import (
    doubts_about_clusters,
    doubts_about_removal,
    doubts_about_scale,
)
from streamclust.model.ids import Identified, identify
from streamclust.model.state import State
from streamclust.options import option_names
from streamclust.options.candidates import Candidates
from streamclust.options.engine import MethodOptions, RunOptions
from streamclust.selection.choosing import with_k_chosen

_DECIDING = [*option_names(MethodOptions), "metric", "p"]  # what the clusters depend on


def state_after(job: Pass[Block, Any, Any], blocks: Iterable[Block]) -> Any:
    return job.close(functools.reduce(job.update, blocks, job.start(Shard(None, ExitStack()))))


def scan_of(one_pass: Callable[[str], Iterable[Block]]) -> StagedScan:
    return lambda stage, job: job.finish(state_after(job, one_pass(stage)))


def with_clusters(
    state: State,
    method_bytes: int,
    before: Identified | None = None,
    steady: bool = False,
    one_pass: Callable[[str], Iterable[Block]] | None = None,
) -> State:
    """Cluster the summary, carrying ids over from `before`, and staying near it if `steady`."""
    summary, space = state.summary, state.space
    before = before and widened(before, space)
    options, choice = with_k_chosen(summary, space, state.options, method_bytes)
    if choice is not None:
        # From here on the model has this k, as if it had been asked for.
        state = replace(state, options=options, choice=choice)
        before = before if before and len(before.ids) == choice.picked else None
    start = before.clustering if before and steady else None
    clustering = cluster_summary(summary, space, options, method_bytes, start)
    if one_pass is not None:
        clustering = refined(clustering, summary, space, options, scan_of(one_pass))
    doubts = [
        *doubts_about_scale(summary, options.scale, state.layout.numeric.feature_names),
        *doubts_about_clusters(clustering, space, state.dimensions),
    ]
    if options.remove_outliers:
        doubts += doubts_about_removal(clustering, summary)
    for doubt in doubts:
        listener().warn(doubt)
    clusters = identify(clustering, summary, space, before)
    return replace(state, clusters=clusters, ingesting=False, partial=None)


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
    changed = replace(state, options=options, learned=replace(state.learned, tree=tree))
    if rescale or changes.keys() - option_names(RunOptions):
        changed = replace(changed, choice=None)  # the scores were those of other options

    may_keep_k = isinstance(options.n_clusters, Candidates) or options.n_clusters == old.n_clusters
    return with_clusters(
        changed,
        spare_bytes(options, state.held_bytes),
        before=state.clusters if may_keep_k else None,
        steady=not afresh and options.values_of(_DECIDING) == old.values_of(_DECIDING),
    )


def _check_metric(old: str, new: str) -> None:
    if new != old and (old in SPHERICAL_METRICS or new in SPHERICAL_METRICS):
        raise OptionError(
            f"A model's summary cannot go from the {old} metric to {new}. Fit the data again."
        )
