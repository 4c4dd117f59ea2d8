"""Ingest: extend a model by the inputs that it has not counted, and cluster it again.

The tree is flushed after each input and nowhere else, and a checkpoint holds its waiting rows too.
So the result is the same wherever a run was broken off.
"""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from streamclust.core.passes import Together
from streamclust.core.summary import entries_bytes
from streamclust.encoding.reader import Reader
from streamclust.errors import InputError, OptionError
from streamclust.feedback import Log, listener
from streamclust.io.inputs import Input
from streamclust.io.privacy import privacy_of
from streamclust.io.source import Source
from streamclust.messages.message import Message
from streamclust.messages.wording import counted
from streamclust.model.checkpoints import Checkpoints, may_be_refused
from streamclust.model.cluster import with_clusters
from streamclust.model.diagnosis import check_rows, warn_of_drift, with_missing_note
from streamclust.model.fit import begin, carried_columns
from streamclust.model.ids import Changes
from streamclust.model.ledger import Ledger
from streamclust.model.records import Record, always
from streamclust.model.snapshots import reconciled, snapshots_of
from streamclust.model.state import METHOD_NOTE, Learned, State
from streamclust.model.stored_options import agreeing_options
from streamclust.options import Options
from streamclust.passes.executors.base import Executor, Progress, Scanned
from streamclust.passes.executors.local import LocalExecutor
from streamclust.passes.keep import Keeping, LearnKeeping
from streamclust.passes.novelty import FindNovel, Novelty
from streamclust.passes.planning import learning_bytes, plan_learning, spare_bytes

_TREES_HELD = 3  # the one from before the run, the one after the last input, and the growing one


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


def new_state(executor: Executor, options: Options, keep: Sequence[str]) -> State:
    """A model that has learnt nothing yet, with the columns of the source."""
    try:
        return begin(executor, options, keep, _TREES_HELD)[0]
    except InputError:
        if len(executor.source.inputs) == 1:
            raise
    # A bad later file stops the ingest in its turn, after those before it have been counted.
    of_first = LocalExecutor(Source([executor.source.first_nonempty]))
    return begin(of_first, options, keep, _TREES_HELD)[0]


def ingest_source(
    before: State,
    executor: Executor,
    keywords: Mapping[str, Any],
    log: Log,
    commit: Callable[[State], None],
    keep: Sequence[str] = (),
) -> tuple[State, IngestReport]:
    """`commit` is handed each checkpoint, and the result if it is new."""
    source, options = executor.source, agreeing_options(before, keywords)
    source.conventions.follow(before.learned.conventions)
    records, tables = reconciled(before.learned.ledger, snapshots_of(source))
    tables += tuple(t for t in before.tables if all(t.id != own.id for own in tables))
    ledger = Ledger(records, before.copies)
    unfinished = before.partial.ledger[-1:] if before.partial else ()
    new, skipped, fault = ledger.sort_out(executor, before.layout, unfinished)
    privacy = before.privacy | privacy_of(source.paths)
    state = replace(before, options=options, privacy=privacy, copies=ledger.copies, tables=tables)
    state = state.with_learned(ledger=ledger.records)

    with Checkpoints(before, options.checkpoint_every, commit) as checkpoints:
        state, added, novelty = _learn(state, executor, new, checkpoints, keep)
        if fault is not None:
            raise fault
    if skipped:
        text = "Skipped {files} that the model has counted."
        listener().note(Message(text, kind="counted-files", files=counted(len(skipped), "file")))

    if state.ingesting:
        check_rows(state, source.name, before)
        # An ingest's other notes tell of that one run.
        state = _clustered(state, checkpoints)
        state = state.with_messages((n for n in log.notes if n.kind == METHOD_NOTE), log.warnings)
    knows_more = (ledger.records, ledger.copies) != (records, before.copies)
    if state.clusters is not before.clusters or knows_more:
        commit(state)
    ids = Changes.between(before.clusters, state.identified)
    return state, IngestReport(added, [item.name for item in skipped], ids, novelty)


def _learn(
    state: State,
    executor: Executor,
    new: Mapping[Input, Record],
    checkpoints: Checkpoints,
    keep: Sequence[str],
) -> tuple[State, list[str], Novelty | None]:
    """Scan the new inputs. Returns the model with their rows, their names, and what was novel."""
    conventions, tree, encoder = executor.source.conventions, state.learned.tree, state.encoder
    options = replace(state.options, max_entries=tree.settings.max_entries)
    find_novel = [FindNovel(state.summary, state.labeller)] if new and state.clusters else []
    keep = carried_columns(state, executor.source, keep) if new else ()
    job, novel = (
        Together(LearnKeeping(tree, keep), *find_novel),
        [each.start() for each in find_novel],
    )

    def reader_for(source: Source) -> Reader:
        plan = plan_learning(source, encoder, options, executor.has_workers, keep, _TREES_HELD)
        return Reader(encoder.for_learning, plan.pace, always)

    def as_scanned(learned: Learned) -> Scanned:
        return Scanned([Keeping(learned.tree, learned.kept), *novel], learned.counts)

    checkpoint = None
    if partial := state.partial:
        for item, record in new.items():
            if partial.ledger[-1].has_rows_of(record):
                conventions.follow(partial.conventions)
                checkpoint = Progress(item, as_scanned(partial), False)
    start = as_scanned(state.learned)
    held_bytes = learning_bytes(tree.settings) + state.held_bytes
    steps = executor.extend("Ingesting", reader_for, job, [*new], start, held_bytes, checkpoint)

    added = []
    with contextlib.closing(steps):
        for item, scanned, is_whole in steps:
            # Only its stamp can show that a file is the one that a checkpoint was in.
            if not is_whole and not (new[item].stamp and checkpoints.is_due):
                continue
            n_rows = scanned.counts.rows_read - state.learned.counts.rows_read
            record = new[item].counted(n_rows, scanned.digest_of(item))
            ledger = (*state.learned.ledger, record)
            grown = scanned.value[0]
            learned = Learned(grown.tree, scanned.counts, ledger, conventions.found, grown.held())
            if is_whole:
                state = replace(state, learned=learned, ingesting=True, partial=None)
                state, novel = with_missing_note(state), scanned.value[1:]
                added.append(item.name)
                checkpoints.after_input(state)
            else:
                checkpoints.save(replace(state, ingesting=True, partial=learned))
    if not (find_novel and added):
        return state, added, None
    return state, added, find_novel[0].report(novel[0], state.learned.tree.running_scale)


def _clustered(state: State, checkpoints: Checkpoints) -> State:
    state.learned.tree.fix_scale()
    warn_of_drift(state)
    state = replace(state, options=replace(state.options, refine=0))
    held = _TREES_HELD * entries_bytes(state.summary.size, state.summary.width)
    try:
        spare = spare_bytes(state.options, held)
        return with_clusters(state, spare, state.clusters, warm_start=True)
    except OptionError as error:
        if may_be_refused(state):
            left = checkpoints.leave_usable(state)
            raise OptionError(Message.join(" ", [error.message, left])) from None
        raise
