"""Hash and scan an ingest's new files side by side. They join the model one by one, in order.

How a file is cut and merged depends on that file alone, so a resumed run ends as an unbroken one.
"""

import contextlib
import copy
import functools
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

from streamclust.engine.memory import plan_memory
from streamclust.engine.scan import Counts, Scanner
from streamclust.feedback import listener
from streamclust.io import Input, Source
from streamclust.io.files import FileInput
from streamclust.io.shards import Shard
from streamclust.jobs.novelty import Lookout, Sightings
from streamclust.jobs.sharded.graph import Fold
from streamclust.jobs.sharded.learn import Grown, from_row_zero, growing_bytes
from streamclust.jobs.sharded.passes import Passes, detached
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


class ShardedIngest:
    """Ask `learn` for each input that the ledger lacks, in order, and `close` afterwards."""

    def __init__(self, source: Source, state: State, ledger: Ledger) -> None:
        self._passes, self._state = Passes(source, state.options), state
        self.lookout: Lookout | None = None
        files = [item for item in self._passes.files if ledger.unchanged(item) is None]
        found = self._passes.each_file("Hashing", functools.partial(record_of, whole=True), files)
        self.hashed: dict[Input, Record] = dict(zip(files, found, strict=True))

        self._new: dict[Input, None] = dict.fromkeys(
            source.inputs if self._passes.collection else []
        )
        earlier = Ledger([])
        for item, record in self.hashed.items():
            if not (ledger.with_contents_of(record) or earlier.with_contents_of(record)):
                earlier.add(record)
                self._new[item] = None
        self._results = self._scan_all(list(self._new))

    def learn(self, item: Input, record: Record, before: Learned) -> Learned | None:
        """What is learnt with this input too. None if it has no rows."""
        scanned = next(self._results, None) if item in self._new else None
        if scanned is None or not scanned.grown.counts.rows_read:
            return None
        if self.lookout is not None and scanned.seen is not None:
            _append_sightings(self.lookout.seen, scanned.seen, before.counts.rows_read)
        grown = Grown(copy.copy(before.tree), before.counts).followed_by(scanned.grown)
        counted = replace(record, rows=scanned.grown.counts.rows_read)
        return Learned(*grown, (*before.ledger, counted))

    def close(self) -> None:
        self._results.close()
        for warning in self._passes.source.warnings:
            listener().warn(warning)

    def _scan_all(self, items: list[Input]) -> Generator[_Scanned]:
        if not (new := Source(items)).has_rows:
            return
        fold, source = self._fold(new.leader), self._passes.source
        folds = self._passes.fold_groups("Ingesting", fold, self._groups(items))
        with contextlib.closing(folds):
            for scanned, reports in folds:
                source.empty_rows += sum(report.empty_rows for report in reports)
                yield scanned

    def _groups(self, items: Sequence[Input]) -> list[list[Shard]]:
        if self._passes.collection is not None:
            return [self._passes.shards]
        files = [item for item in items if isinstance(item, FileInput)]
        return [[Shard([part], []) for part in parts] for parts in self._passes.split(files)]

    def _fold(self, example: Input) -> Fold:
        state, tree = self._state, self._state.learned.tree
        scanner = Scanner(Source([example]), state.layout, state.options, state.fill)
        scanner.source.is_sharded = True
        options = replace(state.options, max_entries=tree.settings.max_entries)
        plan = plan_memory(options, tree.settings.width, scanner.reading_bytes())
        scanner.batch_rows = plan.batch_rows
        empty = CFTree(tree.settings)
        empty.fixed_scale = tree.fixed_scale
        if state.clusters is not None:
            self.lookout = Lookout(state.summary, state.space, state.clusters)
        work = functools.partial(_scan, detached(scanner), empty, copy.deepcopy(self.lookout))
        task_bytes = growing_bytes(scanner, empty) + state.held_bytes
        return Fold("ingest", work, _Scanned.followed_by, task_bytes)


def _scan(scanner: Scanner, tree: CFTree, lookout: Lookout | None, shard: Source) -> _Scanned:
    counts = from_row_zero(scanner, shard).grow(tree, lookout.see if lookout else None)
    seen = replace(lookout.seen, far=lookout.seen.far.flushed()) if lookout else None
    return _Scanned(Grown(tree, counts), seen)


def _append_sightings(seen: Sightings, later: Sightings, n_rows: int) -> None:
    Grown(later.far, Counts()).after(seen.far, n_rows)
    seen.rows_scored += later.rows_scored
    seen.rows_far += later.rows_far
