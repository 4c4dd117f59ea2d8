"""Ingest into a model's state, whether that lives in a file or in memory."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from streamclust.api.calls import with_method_messages
from streamclust.engine.categories import keep_off_dask
from streamclust.errors import InputError
from streamclust.feedback import Log, listener
from streamclust.io.source import Source
from streamclust.jobs.fit import begin
from streamclust.jobs.ingest import IngestReport, ingest_source
from streamclust.jobs.ingest_steps import TREES_HELD
from streamclust.jobs.stored_options import agreeing_options
from streamclust.model.state import State
from streamclust.options import Options
from streamclust.options.candidates import Candidates


def extend(
    before: State,
    source: Source,
    keywords: Mapping[str, Any],
    log: Log,
    commit: Callable[[State], None],
) -> tuple[State, IngestReport]:
    """`commit` is handed each checkpoint, and the result if it is new."""
    options = agreeing_options(before, _with_picked_k_kept(keywords, before))
    keep_off_dask(source, options)
    state, report = ingest_source(before, source, options, commit)
    if state.clusters is not before.clusters:
        state = with_method_messages(state, log)
    if state.clusters is not before.clusters or state.copies != before.copies:
        commit(state)
    return state, report


def new_state(source: Source, options: Options, keep: Sequence[str]) -> State:
    """A model that has learnt nothing yet, with the columns of `source`."""
    try:
        return begin(source, options, keep, TREES_HELD)[0]
    except InputError:
        if len(source.inputs) == 1:
            raise
        # A bad later file stops the ingest in its turn, after those before it have been counted.
        return begin(Source([source.first_nonempty]), options, keep, TREES_HELD)[0]


def _with_picked_k_kept(keywords: Mapping[str, Any], state: State) -> Mapping[str, Any]:
    """So that the command that made a model, with its `-k auto`, also extends it."""
    asked = Options(**keywords).n_clusters
    held = state.options.n_clusters
    if held is None or isinstance(held, Candidates):
        return keywords
    if not isinstance(asked, Candidates) or not asked.allows(held):
        return keywords
    listener().note(f"Keeping k = {held:,}; `recluster -k {asked}` picks it anew.")
    return {**keywords, "n_clusters": None}
