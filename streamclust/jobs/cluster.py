"""Phase 2 on a model's own summary: at the end of every job that learns, and as `recluster`."""

import copy
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from typing import Any

from streamclust.arrays import Block
from streamclust.engine.categories import check_served, widened
from streamclust.engine.diagnosis import (
    doubts_about_clusters,
    doubts_about_removal,
    doubts_about_scale,
)
from streamclust.engine.identity import Identified, identify
from streamclust.engine.memory import require_memory, spare_bytes
from streamclust.engine.phase_two import cluster_summary, refined, with_k_chosen
from streamclust.engine.planning import check_starts, checked
from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.methods import METHODS, OWN_OPTIONS
from streamclust.model.state import State
from streamclust.options import Options, option_names
from streamclust.options.candidates import Candidates
from streamclust.options.engine import MethodOptions, RunOptions
from streamclust.space import SPHERICAL_METRICS

_DECIDING = [*option_names(MethodOptions), "metric", "p"]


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
        clustering = refined(clustering, summary, space, options, one_pass)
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
    options = _changed(state.options, changes)
    check_served(options.method, state.learned.tree.categories)
    options = checked(options)
    check_starts(options, state.layout.width)
    if (options.metric != state.options.metric) and {options.metric, state.options.metric} & {
        *SPHERICAL_METRICS
    }:
        raise OptionError(
            f"A model's summary cannot go from the {state.options.metric} metric to "
            f"{options.metric}. Fit the data again."
        )
    require_memory(options, state.held_bytes)
    tree = copy.copy(state.learned.tree)
    least = min(options.n_clusters or 1, tree.settings.max_entries)
    tree.settings = replace(tree.settings, min_entries=least)
    if rescale:
        tree.fixed_scale = 0 * tree.fixed_scale
    if rescale or state.ingesting:
        tree.fix_scale()
    is_open = isinstance(options.n_clusters, Candidates)
    before = state.clusters if is_open or options.n_clusters == state.options.n_clusters else None
    changed = replace(state, options=options, learned=replace(state.learned, tree=tree))
    if rescale or changes.keys() - option_names(RunOptions):
        changed = replace(changed, choice=None)  # the scores were those of other options
    steady = options.values_of(_DECIDING) == state.options.values_of(_DECIDING)
    return with_clusters(
        changed, spare_bytes(options, state.held_bytes), before, steady and not afresh
    )


def _changed(options: Options, changes: Mapping[str, Any]) -> Options:
    """Apply the changes, and let go of the old options that they make pointless."""
    method = Options(method=changes.get("method", options.method)).method
    dropped = {name for name in OWN_OPTIONS if name not in METHODS[method].own_options} | {"refine"}
    if method != options.method:
        dropped |= {"n_init", "linkage"} | ({"metric"} if options.method == "kmedians" else set())
    if "n_clusters" in changes:
        dropped |= {"distance_threshold"} | (set() if isinstance(options.init, str) else {"init"})
    if "distance_threshold" in changes or METHODS[method].finds_k:
        dropped.add("n_clusters")
    keeps_outliers = not Options(
        remove_outliers=changes.get("remove_outliers", True)
    ).remove_outliers
    if METHODS[method].finds_k or keeps_outliers:
        dropped |= {"remove_outliers", "outlier_factor"}
    if "metric" in changes:
        dropped.add("p")
    dropped.update(option_names(RunOptions))
    defaults: dict[str, Any] = dict.fromkeys(dropped)
    return replace(options, **defaults | dict(changes))
