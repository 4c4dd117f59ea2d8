"""The verbs that make or open a model."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from streamclust.api.calls import (
    ClusterCount,
    Names,
    finished,
    given,
    kept_names,
    opened_source,
    running,
)
from streamclust.api.model import Model
from streamclust.errors import OptionError
from streamclust.io.labels import check_labels
from streamclust.io.opening.sources import are_names, open_source
from streamclust.io.outputs import PathLike, real_path
from streamclust.io.source import Source
from streamclust.machine.limits import UNLIMITED
from streamclust.messages.message import Message, Option
from streamclust.methods.checks import checked, with_default_refine
from streamclust.methods.registry import method_named
from streamclust.model.assign import assign, with_own_rows_labelled
from streamclust.model.container import read_header
from streamclust.model.fit import fit_source, require_rescannable
from streamclust.model.guards import check_model_output, guard_model_output, guard_other_output
from streamclust.model.locking import locked
from streamclust.model.records import never, unless_downloaded_twice
from streamclust.model.state import State
from streamclust.model.store import load_state, save_state
from streamclust.model.stored_options import with_text_options
from streamclust.options import (
    FIT_OPTIONS,
    INGEST_OPTIONS,
    INSPECT_OPTIONS,
    RECLUSTER_OPTIONS,
    Options,
)
from streamclust.passes.executors import executor_for

if TYPE_CHECKING:
    from streamclust.io.choosing.inspection import Inspection


def fit(
    source: Any,
    n_clusters: ClusterCount = None,
    *,
    model: PathLike | None = None,
    labels: PathLike | None = None,
    keep: Names = (),
    overwrite: bool = False,
    hash_inputs: bool = True,
    **options: Any,
) -> Model:
    """Cluster `source` in one scan: files, folders, globs, an array, a table or some batches.

    The model is saved to `model` and a second scan writes `labels`, if those paths are given.
    `keep` names columns to copy to the labels and to report for medoids. `overwrite` lets them
    replace files that are otherwise protected. Without `hash_inputs`, unused columns of a Parquet
    file are not read, but a later ingest refuses a copy of that file where it would skip it.
    """
    chosen = Options.of({"n_clusters": n_clusters, **options}, FIT_OPTIONS)
    with running(chosen) as log:
        opened = opened_source(source, chosen)
        keep = kept_names(keep, opened)
        _check_outputs(opened, model, labels, overwrite)
        if model is not None and not overwrite:
            guard_model_output(model)
        chosen = checked(chosen)
        if options.get("refine") is None and opened.rescannable:
            chosen = with_default_refine(chosen)
        for name, wish in {"labels": labels, "refine": chosen.refine}.items():
            if wish:
                require_rescannable(opened, Option(name))
        _check_label_options(keep, labels, chosen, chosen.method)
        with executor_for(opened, chosen) as executor:
            check_labels(labels, opened, keep)
            hashes_whole = unless_downloaded_twice if hash_inputs else never
            state = fit_source(executor, chosen, keep, hashes_whole, to_save=model is not None)
            scans = executor.scans
            if labels is not None and model is not None:  # so a full disk does not cost the scan
                Model(state.with_messages(log.notes, log.warnings)).save(model, overwrite=overwrite)
            state = with_own_rows_labelled(state, executor, labels, keep)
            scans = executor.scans if labels is None else scans + 1  # perhaps on another executor
        fitted = Model(state.with_messages(log.notes, log.warnings), scans)
    if model is not None:
        fitted.save(model, overwrite=overwrite)
    return fitted


def ingest(
    model: PathLike,
    source: Any,
    n_clusters: ClusterCount = None,
    *,
    labels: PathLike | None = None,
    keep: Names = (),
    overwrite: bool = False,
    **options: Any,
) -> Model:
    """Create or extend the model file `model`. Each file counts once, and a broken run resumes."""
    from streamclust.model.ingest import ingest_source, new_state

    keywords = {"n_clusters": n_clusters, **options}
    chosen = Options.of(keywords, INGEST_OPTIONS)
    with running(chosen) as log:
        opened = opened_source(source, chosen)
        _check_outputs(opened, model, labels, overwrite)
        if labels is not None:
            require_rescannable(opened, Option("labels"))
        if real_path(model).exists():
            read_header(model)  # so that a file of another kind gets no lock beside it
        with locked(model):
            state = load_state(model) if real_path(model).exists() else None
            if state is not None:
                keywords, as_given = with_text_options(keywords, state), keywords
                if keywords != as_given and are_names(source):  # nothing else is a text file
                    opened = opened_source(source, Options(**keywords))
            keep = kept_names(keep, opened)
            with executor_for(opened, chosen) as executor:
                _check_label_options(
                    keep, labels, chosen, (state.options if state else chosen).method
                )
                if labels is not None or keep:
                    check_labels(labels, opened, keep)
                if state is None:
                    state = new_state(executor, checked(chosen), keep)
                    state = state.with_messages(log.notes, log.warnings)
                commit = partial(save_state, path=model)
                state, report = ingest_source(state, executor, keywords, log, commit, keep)
        if labels is not None:
            with executor_for(opened, chosen) as executor:
                assign(state, executor, labels, keep, state.options)
    return Model(state, bool(report.added) + (labels is not None), report)


def merge(
    models: Iterable[Model | PathLike], n_clusters: ClusterCount = None, **options: Any
) -> Model:
    """One model from models, or model files, that were built on different data."""
    from streamclust.model.merge import merge_states

    changes = given({"n_clusters": n_clusters, **options})
    if isinstance(models, Model | str | os.PathLike) or not (listed := list(models)):
        raise OptionError("Give a list of the models to merge.")
    if len({id(m) if isinstance(m, Model) else os.path.realpath(m) for m in listed}) < len(listed):
        raise OptionError("One model is in the list twice, so its rows would count twice.")
    with running(Options.of(changes, RECLUSTER_OPTIONS)) as log:
        merged = merge_states(_named_states(listed), changes)
        return Model(merged.with_messages(log.notes, log.warnings))


def inspect(source: Any, **options: Any) -> "Inspection":
    """What `fit` would make of the source's columns, found without fitting."""
    from streamclust.model.inspect import inspect_for_fit

    # It has no option for memory, so only a container limits that.
    chosen = replace(Options.of(options, INSPECT_OPTIONS), memory=UNLIMITED)
    return inspect_for_fit(open_source(source, chosen), chosen)


def load(path: PathLike) -> Model:
    """Open a model that was saved."""
    return Model(load_state(path))


def _check_outputs(
    source: Source, model: PathLike | None, labels: PathLike | None, overwrite: bool
) -> None:
    if model is not None:
        check_model_output(model, source.paths, labels)
    guard_other_output(labels, source, overwrite)


def _check_label_options(
    keep: Sequence[str], labels: PathLike | None, options: Options, method: str
) -> None:
    for name, wish in {
        "keep": keep and not method_named(method).has_medoids,
        "add": options.add,
    }.items():
        if wish and labels is None:
            text = "{option} adds columns to the labels. Say where those go, with {-o}."
            raise OptionError(Message(text, option=Option(name)))


def _named_states(models: Sequence[Model | PathLike]) -> Iterator[tuple[str, State]]:
    """One at a time, so that many files need not fit in memory together."""
    for number, model in enumerate(models, 1):
        if isinstance(model, Model):
            name, state = f"Model {number}", model.stored
        else:
            name, state = os.fspath(model), load_state(model)
        yield name, finished(state, name)
