"""The steps of an ingest that read its inputs, on this machine. `sharded.ingest` has their twins.

The tree is flushed after each input and nowhere else, and a checkpoint holds its waiting rows too.
So the result is the same wherever a run was broken off.
"""

import copy
from dataclasses import replace

from streamclust.engine.memory import Pace
from streamclust.engine.scan import Scanner
from streamclust.feedback import Log, listener, listening
from streamclust.io.digests import Digest
from streamclust.io.inputs import Input
from streamclust.io.source import Source
from streamclust.jobs.checkpoints import Checkpoints
from streamclust.jobs.novelty import Lookout
from streamclust.jobs.steps import plan_for_tree
from streamclust.model.ledger import Ledger
from streamclust.model.records import Record, always, hashing
from streamclust.model.state import Learned, State

TREES_HELD = 3  # the one from before the run, the one after the last input, and the growing one


class IngestSteps:
    """Call `learn` or `pass_over` for each input, in order, and `close` afterwards."""

    def __init__(self, source: Source, checkpoints: Checkpoints, ledger: Ledger) -> None:
        self._ledger = ledger
        self.lookout: Lookout | None = None  # once an input is read, unless the model is new
        self._checkpoints = checkpoints
        self._progress = _OverallProgress(source)
        self._planned_size = 0
        self._pace: Pace | None = None

    def hashed(self, item: Input, record: Record) -> Record:
        """The record, with enough hashes to tell whether the input is counted."""
        return self._ledger.hashed(item, record)

    def pass_over(self, item: Input) -> None:
        self._progress.pass_over(item)

    def learn(self, item: Input, record: Record, state: State) -> Learned | None:
        """What is learnt with this input too. None if it has no rows."""
        self._progress.begin(item)
        if not item.has_rows:
            return None
        if self.lookout is None and state.clusters is not None:
            self.lookout = Lookout(state.summary, state.space, state.clusters)
        with listening(self._progress):
            return self._scan(self._scanner_for(item, state), record, state)

    def close(self) -> None:
        """Nothing stays open between two inputs."""

    def _scanner_for(self, item: Input, state: State) -> Scanner:
        first_row = state.learned.counts.rows_read
        source = Source([item])
        scanner = Scanner(source, state.layout, state.options, state.fill, first_row=first_row)
        # Planning looks into the file, so it is done again only for a much larger one.
        size = item.size or 0
        if self._pace is None or size >= 2 * self._planned_size:
            self._planned_size = size
            self._pace = plan_for_tree(scanner, state.learned.tree, TREES_HELD).pace
        scanner.keep_to(self._pace)
        return scanner

    def _scan(self, scanner: Scanner, record: Record, state: State) -> Learned:
        start, rows_done = state.learned, 0
        if state.partial is not None and state.partial.ledger[-1].has_rows_of(record):
            start, rows_done = state.partial, state.partial.ledger[-1].rows
            listener().note(f"Resuming {scanner.source.inputs[0].name} at row {rows_done:,}.")
        tree, counts = copy.copy(start.tree), start.counts

        def learned(digest: Digest | None = None) -> Learned:
            so_far = counted(record, counts.rows_read - scanner.first_row).with_digest(digest)
            return Learned(tree, counts, (*state.learned.ledger, so_far))

        is_resumable = record.stamp is not None  # nothing else shows that it is the same file
        with hashing(scanner.source.inputs, always) as digests:
            for portion in scanner.portions("Ingesting", start=rows_done):
                block = portion.block
                if self.lookout is not None:
                    self.lookout.see(block)
                tree.add(block)
                counts += portion.counts
                if is_resumable and self._checkpoints.is_due:
                    self._checkpoints.save(replace(state, ingesting=True, partial=learned()))
        tree.flush()
        return learned(*digests)


def counted(record: Record, n_rows: int) -> Record:
    """Without the hashes that served only to compare it with records of format 1."""
    return replace(record, rows=n_rows, sample=None, digest=None)


class _OverallProgress(Log):
    """Turns the progress within each input into that of the whole run."""

    def __init__(self, source: Source) -> None:
        super().__init__(listener())
        self._all_bytes = source.size or 0  # of the inputs that are read; 0 if unknown
        self._earlier_bytes = self._input_bytes = 0
        self._earlier_rows = self._input_rows = 0

    def pass_over(self, item: Input) -> None:
        self._all_bytes = max(0, self._all_bytes - (item.size or 0))

    def begin(self, item: Input) -> None:
        self._earlier_bytes += self._input_bytes
        self._earlier_rows += self._input_rows
        self._input_bytes = item.size or 0
        self._input_rows = 0

    def advance(self, stage: str, rows: int | None = None, share: float | None = None) -> None:
        self._input_rows = rows or 0
        if share is not None and self._all_bytes:
            share = (self._earlier_bytes + share * self._input_bytes) / self._all_bytes
        super().advance(stage, self._earlier_rows + self._input_rows, share)
