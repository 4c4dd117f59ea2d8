"""Ingest: extend a model by the inputs that it has not counted, and cluster it again."""

import contextlib
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from streamclust.core.summary import entries_bytes
from streamclust.engine.memory import spare_bytes
from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.io.inputs import Input
from streamclust.io.privacy import privacy_of
from streamclust.io.source import Source
from streamclust.jobs.checkpoints import Checkpoints, may_be_refused
from streamclust.jobs.cluster import with_clusters
from streamclust.jobs.fit import conclude_scan, with_notes_renewed
from streamclust.jobs.ingest_steps import TREES_HELD, IngestSteps
from streamclust.jobs.novelty import Novelty
from streamclust.messages.wording import counted, quote
from streamclust.model.ids import Changes
from streamclust.model.ledger import Ledger
from streamclust.model.records import Record, is_file, record_of
from streamclust.model.state import State
from streamclust.options import Options

_SCALE_DRIFT = 3.0  # the factor by which a column's spread may move before it is mentioned


@dataclass(frozen=True)
class IngestReport:
    added: list[str]  # the inputs that were counted now
    skipped: list[str]  # those that had been counted before
    ids: Changes
    novelty: Novelty | None  # None for a new model

    def to_dict(self) -> dict[str, Any]:
        novelty = self.novelty and {"share": self.novelty.share, **asdict(self.novelty)}
        return {
            "added": self.added,
            "skipped": self.skipped,
            "ids": self.ids._asdict(),
            "novelty": novelty,
        }


def ingest_source(
    original: State, source: Source, options: Options, commit: Callable[[State], None]
) -> tuple[State, IngestReport]:
    """`commit` is handed each unfinished state that must not be lost."""
    state = replace(original, options=options, privacy=original.privacy | privacy_of(source.paths))
    ledger = Ledger(state.learned.ledger, state.copies)
    if state.partial is not None:
        ledger.expect(state.partial.ledger[-1])
    for table in {item.file.table for item in filter(is_file, source.inputs)}:
        if table is not None:
            ledger.check_table(table)
    checkpoints = Checkpoints(original, options.checkpoint_every, commit)
    added, skipped = [], []
    with (
        checkpoints,
        source.connected(),
        contextlib.closing(_steps_for(source, checkpoints, state, ledger)) as steps,
    ):
        for item in source.inputs:
            record = replace(record_of(item, state.layout), ingested=True)
            if ledger.is_unchanged(record) or _is_copy(
                item, record := steps.hashed(item, record), ledger
            ):
                steps.pass_over(item)
                skipped.append(item.name)
            elif (learned := steps.learn(item, record, state)) is not None:
                grown = replace(state, learned=learned, ingesting=True, partial=None)
                state = with_notes_renewed(grown, state)
                checkpoints.after_input(state)
                ledger.add(learned.ledger[-1])
                added.append(item.name)
    state = replace(state, copies=ledger.copies)
    if skipped:
        listener().note(f"Skipped {counted(len(skipped), 'file')} that the model has counted.")

    if state.ingesting:
        conclude_scan(state, source)
        state = _finished(state, checkpoints)
    novelty = None
    if steps.lookout is not None:
        novelty = steps.lookout.report(state.learned.tree.running_scale, state.layout.feature_names)
    ids = Changes.between(original.clusters, state.identified)
    return state, IngestReport(added, skipped, ids, novelty)


def _is_copy(item: Input, record: Record, ledger: Ledger) -> bool:
    if (known := ledger.original_of(record, item.name)) is None:
        return False
    if known.name != record.name and known.rows:
        listener().note(f"Skipped {item.name}: it is a copy of {known.name}.")
    if is_file(item) and item.file.is_remote:
        ledger.remember_copy(record)
    return True


def _steps_for(
    source: Source, checkpoints: Checkpoints, state: State, ledger: Ledger
) -> IngestSteps:
    if not source.is_sharded:
        return IngestSteps(source, checkpoints, ledger)
    from streamclust.jobs.sharded.ingest import ShardedIngestSteps

    return ShardedIngestSteps(source, checkpoints, ledger, state)


def _finished(state: State, checkpoints: Checkpoints) -> State:
    state.learned.tree.fix_scale()
    _warn_of_drift(state)
    state = replace(state, options=replace(state.options, refine=0))
    held = TREES_HELD * entries_bytes(state.summary.size, state.summary.width)
    try:
        return with_clusters(state, spare_bytes(state.options, held), state.clusters, steady=True)
    except OptionError as error:
        if may_be_refused(state):
            raise OptionError(f"{error} {checkpoints.leave_usable(state)}") from None
        raise


def _warn_of_drift(state: State) -> None:
    tree = state.learned.tree
    varied = np.flatnonzero(tree.fixed_scale)
    if varied.size == 0:
        return
    ratios = tree.fixed_scale[varied] / tree.running_scale[varied]
    worst = int(np.abs(np.log(ratios)).argmax())
    if not 1 / _SCALE_DRIFT < ratios[worst] < _SCALE_DRIFT:
        listener().warn(
            f"The spread of {quote(state.layout.feature_names[varied[worst]])} is now "
            f"{ratios[worst]:.3g} times what the model scales it by. The scale stays, so that "
            "clusters keep their meaning; `recluster --rescale` renews it."
        )
