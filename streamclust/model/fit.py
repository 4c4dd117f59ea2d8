"""Fit: one scan into a tree, then a method on its summary."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from streamclust.core.passes import Pass
from streamclust.encoding.batches import EncodedBatch
from streamclust.encoding.encoder import Encoder
from streamclust.encoding.reader import Reader
from streamclust.errors import InputError, OptionError
from streamclust.feedback import listener
from streamclust.io.files import FileInput
from streamclust.io.privacy import privacy_of
from streamclust.io.source import Source
from streamclust.messages.message import Message, Option
from streamclust.methods.registry import method_named
from streamclust.model.cluster import with_clusters
from streamclust.model.columns import choose_encoder, with_fitted_transforms
from streamclust.model.diagnosis import check_rows
from streamclust.model.medoids import with_medoid_values
from streamclust.model.records import record_of
from streamclust.model.snapshots import snapshots_of
from streamclust.model.state import Learned, State
from streamclust.model.trees import blank_state, scale_notes
from streamclust.options import Options
from streamclust.passes.executors.base import Executor
from streamclust.passes.keep import LearnKeeping, Remembering, Seen
from streamclust.passes.planning import Plan, learning_bytes, plan_learning


def fit_source(
    executor: Executor,
    options: Options,
    keep: Sequence[str],
    hashes_whole: Callable[[FileInput], bool],
    to_save: bool,
) -> State:
    """The options must be `checked`. Memory is planned for labels with the `keep` columns too."""
    source = executor.source
    state, plan = begin(executor, options, keep)
    records = [record_of(item, state.layout) for item in source.inputs]  # before they can change
    empty, reader = state.learned.tree, Reader(state.encoder.for_learning, plan.pace, hashes_whole)
    job = LearnKeeping(empty, carried_columns(state, source, keep))
    scanned = executor.run("Scanning", reader, job, learning_bytes(empty.settings))
    ledger = tuple(
        record.counted(n_rows, scanned.digest_of(item))
        for item, record, n_rows in zip(source.inputs, records, source.rows_by_input, strict=True)
    )
    tree, kept = scanned.value.tree, scanned.value.held()
    tree.fix_scale()
    learned = Learned(tree, scanned.counts, ledger, source.conventions.found, kept)
    state = replace(state, learned=learned, tables=snapshots_of(source))
    check_rows(state, source.name)

    seen: list[Seen] = []

    def scan(stage: str, inner: Pass[EncodedBatch, Any, Any]) -> Any:
        reader, both = Reader(state.encoder, plan.pace), Remembering(inner, job.keep)
        result, rows = executor.run(stage, reader, both, state.held_bytes).value
        seen.append(rows)
        return result

    try:
        return with_medoid_values(with_clusters(state, plan.method_bytes, scan=scan), state, seen)
    except OptionError as error:
        if to_save:  # or else the user would try `recluster` on a model that is not this one
            raise OptionError(Message.join(" ", [error.message, "Nothing was saved."])) from None
        raise


def begin(
    executor: Executor, options: Options, keep: Sequence[str] = (), trees: int = 1
) -> tuple[State, Plan]:
    """Choose columns, scale and sizes, say so, and return a state that has learnt nothing."""
    source = executor.source
    if options.missing == "mean":
        require_rescannable(source, Option("missing", "mean"))
    encoder = choose_encoder(source, options, executor.survey)
    plan = plan_learning(source, encoder, options, executor.has_workers, keep, trees)

    def scan(encoder: Encoder, stage: str, job: Pass[EncodedBatch, Any, Any]) -> Any:
        return executor.run(stage, Reader(encoder, plan.pace), job).value

    encoder = with_fitted_transforms(encoder, source, options, scan if source.rescannable else None)
    layout = encoder.layout
    scaling = scale_notes(options, layout.is_table) if layout.numeric.columns else []
    for note in (*layout.notes, *scaling):
        listener().note(note)
    for warning in layout.warnings:
        listener().warn(warning)
    state = blank_state(options, encoder, layout.is_table, plan.max_entries, scan)
    return replace(state, privacy=privacy_of(source.paths)), plan


def carried_columns(state: State, source: Source, keep: Sequence[str]) -> list[str]:
    """Those that the entries' rows carry: for medoids the `keep` columns, and any from before."""
    earlier = next(iter(state.learned.kept.values()), {})
    own = keep if method_named(state.options.method).has_medoids else ()
    return list(dict.fromkeys([*(name for name in earlier if name in source.schema.names), *own]))


def require_rescannable(source: Source, option: Option) -> None:
    """Refuse an option that needs a second scan of a stream, before the stream is consumed."""
    if not source.rescannable:
        raise InputError(
            Message(
                "{option} needs a second scan, but {name} can be read only once. Save the data to "
                "a file first, or leave out {option}.",
                option=option,
                name=source.name,
            )
        )
