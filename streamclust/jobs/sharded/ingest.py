"""Hash and scan an ingest's new files side by side. They join the model one by one, in order.

How a file is cut and merged depends on that file alone, so a resumed run ends as an unbroken one.
"""

import contextlib
import copy
import functools
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

from streamclust.engine.scan import Counts, Scanner
from streamclust.feedback import listener
from streamclust.io import Input, Source
from streamclust.io.files import FileInput
from streamclust.io.shards import Shard
from streamclust.jobs.checkpoints import Checkpoints
from streamclust.jobs.grown import Grown
from streamclust.jobs.ingest_steps import IngestSteps
from streamclust.jobs.novelty import Lookout, Sightings
from streamclust.jobs.sharded.graph import Fold
from streamclust.jobs.sharded.learn import from_row_zero, growing_bytes
from streamclust.jobs.sharded.passes import Passes, detached
from streamclust.jobs.steps import plan_for_tree
from streamclust.model.ledger import Ledger, Record, record_of
from streamclust.model.state import Learned, State
from streamclust.tree.cftree import CFTree


class _Scanned(NamedTuple):
    grown: Grown
    seen: Sightings | None

    def followed_by(self, later: "_Scanned") -> "_Scanned":
        if self.seen is not None and later.seen is not None:
            _append_sightings(self.seen, later.seen, self.grown.counts.rows_read)
        return _Scanned(self.grown.followed_by(later.grown), self.seen)


class ShardedIngestSteps(IngestSteps):
    def __init__(self, source: Source, checkpoints: Checkpoints, state: State) -> None:
        super().__init__(source, checkpoints)
        self._state = state
        self._passes = Passes(source, state.options)
        ledger = Ledger(state.learned.ledger)
        files = [item for item in self._passes.files if ledger.unchanged(item) is None]
        found = self._passes.each_file("Hashing", functools.partial(record_of, whole=True), files)
        self.hashed = dict(zip(files, found, strict=True))

        new = [*source.inputs] if self._passes.collection else []
        for item, record in self.hashed.items():
            if ledger.with_contents_of(record) is None:
                ledger.add(record)  # so that a copy later in the source is not scanned
                new.append(item)
        self._new = set(new)
        self._results = self._scan_all(new)

    def learn(self, item: Input, record: Record, state: State) -> Learned | None:
        scanned = next(self._results, None) if item in self._new else None
        if scanned is None or not scanned.grown.counts.rows_read:
            return None
        before = state.learned
        if self.lookout is not None and scanned.seen is not None:
            _append_sightings(self.lookout.seen, scanned.seen, before.counts.rows_read)
        tree, counts = Grown(copy.copy(before.tree), before.counts).followed_by(scanned.grown)
        counted = replace(record, rows=scanned.grown.counts.rows_read)
        return Learned(tree, counts, (*before.ledger, counted))

    def close(self) -> None:
        self._results.close()
        for warning in self._passes.source.warnings:
            listener().warn(warning)

    def _scan_all(self, items: list[Input]) -> Generator[_Scanned]:
        if not (new := Source(items)).has_rows:
            return
        folds = self._passes.fold_groups("Ingesting", self._fold(new.leader), self._groups(items))
        with contextlib.closing(folds):
            for scanned, reports in folds:
                self._passes.source.empty_rows += sum(report.empty_rows for report in reports)
                yield scanned

    def _groups(self, items: Sequence[Input]) -> list[list[Shard]]:
        if self._passes.collection is not None:
            return [self._passes.shards]
        files = [item for item in items if isinstance(item, FileInput)]
        return [[Shard([part], []) for part in parts] for parts in self._passes.split(files)]

    def _fold(self, example: Input) -> Fold:
        state, tree = self._state, self._state.learned.tree
        scanner = Scanner(Source([example]), state.layout, state.options, state.fill)
        scanner.source.is_sharded = True  # so that memory is planned for a task of one thread
        scanner.batch_rows = plan_for_tree(scanner, tree).batch_rows
        empty = CFTree(tree.settings)
        empty.fixed_scale = tree.fixed_scale
        if state.clusters is not None:
            self.lookout = Lookout(state.summary, state.space, state.clusters)
        work = functools.partial(_scan_shard, detached(scanner), empty, copy.deepcopy(self.lookout))
        task_bytes = growing_bytes(scanner, empty) + state.held_bytes
        return Fold("ingest", work, _Scanned.followed_by, task_bytes)


def _scan_shard(scanner: Scanner, tree: CFTree, lookout: Lookout | None, shard: Source) -> _Scanned:
    counts = from_row_zero(scanner, shard).grow(tree, lookout.see if lookout else None)
    seen = replace(lookout.seen, far=lookout.seen.far.flushed()) if lookout else None
    return _Scanned(Grown(tree, counts), seen)


def _append_sightings(seen: Sightings, later: Sightings, n_rows: int) -> None:
    Grown(later.far, Counts()).after(seen.far, n_rows)
    seen.rows_scored += later.rows_scored
    seen.rows_far += later.rows_far
