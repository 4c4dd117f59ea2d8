"""Hash and scan an ingest's new files side by side. They join the model one by one, in order.

How a file is cut and merged depends on that file alone, so a resumed run ends as an unbroken one.
"""

import contextlib
import copy
import functools
from collections import deque
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

from streamclust.engine.scan import Counts, Scanner
from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.io.digests import Digest
from streamclust.io.files import FileInput
from streamclust.io.inputs import Input
from streamclust.io.layout import Layout
from streamclust.io.shards import Shard
from streamclust.io.source import Source
from streamclust.jobs.checkpoints import Checkpoints
from streamclust.jobs.grown import Grown
from streamclust.jobs.ingest_steps import IngestSteps, counted
from streamclust.jobs.novelty import Lookout, Sightings
from streamclust.jobs.sharded.graph import Fold
from streamclust.jobs.sharded.learn import from_row_zero, growing_bytes
from streamclust.jobs.sharded.passes import Passes, detached
from streamclust.jobs.steps import plan_for_tree
from streamclust.model.ledger import Ledger
from streamclust.model.records import Record, always, hashing, record_of
from streamclust.model.state import Learned, State
from streamclust.tree.cftree import CFTree


class _Scanned(NamedTuple):
    grown: Grown
    seen: Sightings | None
    digest: Digest | None

    def followed_by(self, later: "_Scanned") -> "_Scanned":
        if self.seen is not None and later.seen is not None:
            _append_sightings(self.seen, later.seen, self.grown.counts.rows_read)
        digest = self.digest and later.digest and self.digest + later.digest
        return _Scanned(self.grown.followed_by(later.grown), self.seen, digest)


class ShardedIngestSteps(IngestSteps):
    def __init__(
        self, source: Source, checkpoints: Checkpoints, ledger: Ledger, state: State
    ) -> None:
        super().__init__(source, checkpoints, ledger)
        self._state = state
        self._passes = Passes(source, state.options)
        records = {item: record_of(item, state.layout) for item in self._passes.files}
        files = [item for item, record in records.items() if not ledger.is_unchanged(record)]
        work = functools.partial(_if_counted, ledger, state.layout)
        found = self._passes.each_file("Hashing", work, files, only_starts=True)
        self._counted = {item: record for item, record in zip(files, found, strict=True) if record}
        # A copy of another new file is scanned too, and left out once its hash shows what it is.
        new = [item for item in files if item not in self._counted]
        self._waiting = deque(source.inputs if self._passes.collection else new)
        self._results = self._scan_all([*self._waiting])
        self._scanned: _Scanned | None = None

    def hashed(self, item: Input, record: Record) -> Record:
        self._scanned = None
        if item in self._counted:
            return self._counted[item]
        while self._waiting:  # a file that is named twice is not asked about again
            self._scanned = next(self._results, None)
            if self._waiting.popleft() is item:
                break
        return record.with_digest(self._scanned and self._scanned.digest)

    def learn(self, item: Input, record: Record, state: State) -> Learned | None:
        scanned = self._scanned
        if scanned is None or not scanned.grown.counts.rows_read:
            return None
        before = state.learned
        if self.lookout is not None and scanned.seen is not None:
            _append_sightings(self.lookout.seen, scanned.seen, before.counts.rows_read)
        tree, counts = Grown(copy.copy(before.tree), before.counts).followed_by(scanned.grown)
        record = counted(record, scanned.grown.counts.rows_read)
        return Learned(tree, counts, (*before.ledger, record))

    def close(self) -> None:
        self._results.close()
        for warning in self._passes.source.warnings:
            listener().warn(warning)

    def _scan_all(self, items: list[Input]) -> Generator[_Scanned]:
        if not (new := Source(items)).has_rows:
            return
        folds = self._passes.fold_groups(
            "Ingesting", self._fold(new.first_nonempty), self._groups(items)
        )
        with contextlib.closing(folds):
            for scanned, _ in folds:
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
        scanner.keep_to(plan_for_tree(scanner, tree).pace)
        empty = CFTree(tree.settings)
        empty.fixed_scale = tree.fixed_scale
        if state.clusters is not None:
            self.lookout = Lookout(state.summary, state.space, state.clusters)
        work = functools.partial(_scan_shard, detached(scanner), empty, copy.deepcopy(self.lookout))
        task_bytes = growing_bytes(scanner, empty) + state.held_bytes
        return Fold("ingest", work, _Scanned.followed_by, task_bytes)


def _if_counted(ledger: Ledger, layout: Layout, item: Input) -> Record | None:
    """The file's record, unless it is to be scanned. A fault is raised when its turn has come."""
    try:
        record = ledger.hashed(item, record_of(item, layout))
    except InputError:
        return None
    with contextlib.suppress(InputError):
        if ledger.original_of(record, item.name) is None:
            return None
    return record


def _scan_shard(scanner: Scanner, tree: CFTree, lookout: Lookout | None, shard: Source) -> _Scanned:
    with hashing(shard.inputs, always) as digests:
        counts = from_row_zero(scanner, shard).grow(tree, lookout.see if lookout else None)
    seen = replace(lookout.seen, far=lookout.seen.far.flushed()) if lookout else None
    return _Scanned(Grown(tree, counts), seen, *digests)


def _append_sightings(seen: Sightings, later: Sightings, n_rows: int) -> None:
    Grown(later.far, Counts()).after(seen.far, n_rows)
    seen.rows_scored += later.rows_scored
    seen.rows_far += later.rows_far
