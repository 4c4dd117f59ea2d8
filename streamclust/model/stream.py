"""A model that learns from batches in memory, and is clustered only when a result is asked for.

Asking never changes the growing tree, so it is the same however the rows are cut into batches.
"""

import copy
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any

import numpy as np

from streamclust.arrays import Block, Floats, Rows, as_rows
from streamclust.core.categories import Legend
from streamclust.core.summary import entries_bytes
from streamclust.core.threads import using_affordable_threads
from streamclust.encoding.batches import Counts
from streamclust.encoding.encoder import Encoder
from streamclust.encoding.matrix import Matrix
from streamclust.encoding.reader import Reader
from streamclust.encoding.small_batches import SmallBatches
from streamclust.errors import InputError
from streamclust.feedback import Log, listener, listening, logged
from streamclust.messages.message import Message
from streamclust.methods.registry import method_named
from streamclust.model.cluster import Scan, with_clusters, with_k_chosen
from streamclust.model.diagnosis import check_rows, warn_of_drift, with_missing_note
from streamclust.model.records import Record
from streamclust.model.state import State
from streamclust.model.trees import blank_state
from streamclust.model.updating import LatestClusters
from streamclust.options import Options
from streamclust.passes import means
from streamclust.passes.executors.base import Executor
from streamclust.passes.label import Labeller
from streamclust.passes.learn import Learn
from streamclust.passes.planning import learning_bytes, plan_in_memory, spare_bytes

_RECENT_BYTES, _RECENT_BLOCKS = 8 << 20, 256  # past these, a full run is cheaper than an update
_TREES_HELD = 3  # the one that it began with, the growing one, and the copy that answers
_NAME = "Batches in memory"


class _OncePerKind(Log):
    """Each full run would give the same warnings again, with other figures."""

    def __init__(self, kinds: set[str]) -> None:
        super().__init__(listener())
        self._earlier, self._kinds = frozenset(kinds), kinds

    def warn(self, message: Message) -> None:
        if message.kind not in self._earlier:
            super().warn(message)
            self._kinds.add(message.kind)


class Stream:
    def __init__(self, start: State, method_bytes: int) -> None:
        """It goes on from `start`, which is left as it is."""
        self.options = start.options
        self.encoder = start.encoder
        self.small_batches = SmallBatches(self.encoder)
        self._start, self._method_bytes = start, method_bytes
        self._tree, self._counts = copy.copy(start.learned.tree), start.learned.counts
        self._cluster: Callable[[State], State] | None = None
        self._summarised: State | None = None
        self._latest = LatestClusters.of(start) if start.clusters else None
        self._moved: tuple[LatestClusters, State] | None = None  # a whole model of moved centres
        self._is_stale = False  # whether the options have changed since `_latest`
        self._recent: list[Block] | None = None  # the points since then, while they are few
        self._warned: set[str] = set()  # the kinds of warning that have been given
        self._lock = threading.RLock()  # asking changes this object, and threads may ask at once

    @classmethod
    def new(cls, encoder: Encoder, options: Options, is_table: bool, scan: means.Scan) -> "Stream":
        with using_affordable_threads(options.n_jobs, options):
            plan = plan_in_memory(encoder, options)
        return cls(
            blank_state(options, encoder, is_table, plan.max_entries, scan), plan.method_bytes
        )

    @classmethod
    def after(cls, start: State) -> "Stream":
        tree_bytes = entries_bytes(start.learned.tree.settings.max_entries, start.summary.width)
        return cls(start, spare_bytes(start.options, _TREES_HELD * tree_bytes))

    @property
    def rows_read(self) -> int:
        return self._counts.rows_read + self.small_batches.count

    def working(self) -> AbstractContextManager[None]:
        """Keep to the options' threads."""
        return using_affordable_threads(self.options.n_jobs, self.options)

    def add(self, matrix: Matrix) -> list[Floats]:
        """Returns its fingerprints. All of it is checked first, so an error changes nothing."""
        with self.working():
            fingerprints = matrix.check(self.encoder)
            self._add_small_batches()
            is_complete = not any(np.isnan(own).any() for own in fingerprints)
            for batch in matrix.batches(self.encoder.for_learning, self.rows_read, is_complete):
                self._add(batch.block, batch.raw.legend)
                self._counts += batch.counts
        return fingerprints

    def add_source(self, executor: Executor, reader: Reader) -> None:
        """Learn from a scan. An error changes nothing."""
        learn = Learn(self._tree)
        scanned = executor.run("Scanning", reader, learn, learning_bytes(self._tree.settings))
        self._add_small_batches()
        self._tree = learn.merge(self._tree.flushed(), scanned.value, self.rows_read)
        self._counts += scanned.counts
        self._recent = None

    def set_method(self, options: Options, cluster: Callable[[State], State] | None) -> None:
        """From now on, cluster by these options, or else by the caller's own function."""
        self.options, self._cluster, self._is_stale, self._warned = options, cluster, True, set()

    def refine(self, scan: Scan) -> None:
        """Cluster now, with passes over all rows so far."""
        with self.working():
            self._run_in_full(scan)

    @property
    def summarised(self) -> State:
        """The model with all rows so far, but without clusters."""
        with self._lock, self.working():
            self._add_small_batches()
            if self._summarised is None or self._summarised.learned.counts is not self._counts:
                self._summarised = None  # before the next copy of the tree is made
                earlier = self._start.learned
                record = Record(_NAME, self.rows_read - earlier.counts.rows_read)
                ledger = (*earlier.ledger, record) if record.rows else earlier.ledger
                learned = replace(
                    earlier, tree=self._tree.flushed(), counts=self._counts, ledger=ledger
                )
                self._summarised = replace(self._start, learned=learned, clusters=None)
            if self._summarised.summary.size == 0:
                raise InputError(
                    "No row has been usable so far: each has a weight of zero, or lacks a value."
                )
            return self._summarised

    @property
    def labeller(self) -> Labeller:
        """It may cost far less than `state`, for which the waiting rows must join the tree."""
        return self._up_to_date().labeller

    @property
    def state(self) -> State:
        with self._lock, self.working():
            if (latest := self._up_to_date()).excess_left is None:  # the centres have not moved
                return latest.run
            if self._moved is None or self._moved[0] is not latest:
                self._moved = latest, latest.as_state(self.summarised)
            return self._moved[1]

    def newest_small_batch(self) -> Rows | None:
        with self._lock, self.working():
            self._add_small_batches()
            return self.small_batches.newest

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_summarised": None, "_moved": None, "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _lock=threading.RLock())

    def _add_small_batches(self) -> None:
        if self.small_batches.count:
            first, rows = self._counts.rows_read, self.small_batches.drain()
            self._counts += Counts(len(rows))
            self._add(Block(rows, np.ones(len(rows)), np.arange(first, first + len(rows))), ())

    def _add(self, block: Block, legend: Legend) -> None:
        self._tree.add(block, legend)
        if self._recent is not None:
            held = block.rows.nbytes + sum(earlier.rows.nbytes for earlier in self._recent)
            if held > _RECENT_BYTES or len(self._recent) >= _RECENT_BLOCKS:
                self._recent = None
            else:
                self._recent.append(block._replace(rows=as_rows(block.rows.copy())))

    def _up_to_date(self) -> LatestClusters:
        with self._lock:
            latest = None if self._is_stale else self._latest
            if latest is not None and latest.rows_read == self.rows_read:
                return latest
            with self.working():
                self._add_small_batches()
                moved = latest and self._recent and latest.updated(self._recent, self.rows_read)
                if not moved:
                    return self._run_in_full()
                self._latest, self._recent = moved, []
                return moved

    def _run_in_full(self, scan: Scan | None = None) -> LatestClusters:
        state = replace(self.summarised, options=self.options)
        state.learned.tree.fix_scale()  # in that copy alone, for whoever saves it
        with listening(_OncePerKind(self._warned)), logged() as log:
            check_rows(state, _NAME)
            warn_of_drift(state)
            state = self._cluster(state) if self._cluster else self._by_method(state, scan)
        state = with_missing_note(state).with_messages(log.notes, log.warnings)
        options = self.options
        can_update = method_named(options.method).has_mean_centers and not options.remove_outliers
        self._recent = [] if can_update and options.n_clusters else None
        self._latest, self._is_stale = LatestClusters.of(state), False
        return self._latest

    def _by_method(self, state: State, scan: Scan | None) -> State:
        """k is chosen anew at each run, and ids last even if it changes."""
        if self._is_stale:
            state = replace(state, choice=None)
        state = with_k_chosen(state, self._method_bytes)
        before = self._latest.clusters if self._latest else None
        if before and self._is_stale and len(before.ids) != state.options.n_clusters:
            before = None
        return with_clusters(state, self._method_bytes, before, not self._is_stale, scan)
