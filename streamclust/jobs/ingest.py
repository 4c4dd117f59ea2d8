"""Ingest: extend a model by the inputs that it has not counted, with checkpoints on the way.

The tree is flushed after each input and nowhere else, and a checkpoint holds its waiting rows too.
So the result is the same wherever a run was broken off.
"""

import contextlib
import copy
import time
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from streamclust.engine.identity import Changes
from streamclust.engine.memory import entries_bytes, plan_memory, spare_bytes
from streamclust.engine.scan import Scanner
from streamclust.errors import NoRowsError, OptionError
from streamclust.feedback import Log, listener, listening
from streamclust.io import Input, Source
from streamclust.jobs.cluster import with_clusters
from streamclust.jobs.fit import conclude_scan, with_notes_renewed
from streamclust.jobs.novelty import Lookout, Novelty
from streamclust.methods import METHODS
from streamclust.model.ledger import Ledger, Record
from streamclust.model.state import Learned, State
from streamclust.options import STORED_OPTIONS, Options, option_names
from streamclust.options.declare import flag
from streamclust.options.engine import MethodOptions
from streamclust.wording import counted, quote

if TYPE_CHECKING:
    from streamclust.jobs.sharded.ingest import ShardedIngest

TREES_HELD = 3  # the one from before the run, the one after the last input, and the growing one
_SCALE_DRIFT = 3.0  # the factor by which a column's spread may move before it is mentioned
_WORK_PER_SAVE = 20  # so that saving a large model takes a small share of the time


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


class _Overall(Log):
    """Turns the progress within each file into that of the whole run."""

    def __init__(self, source: Source) -> None:
        super().__init__(listener())
        self._bytes_left, self._bytes_done, self._size = source.size, 0, 0
        self._rows_before = self._rows = 0

    def pass_over(self, item: Input) -> None:
        self._bytes_left = self._bytes_left and self._bytes_left - (item.size or 0)

    def begin(self, item: Input) -> None:
        self._bytes_done, self._size = self._bytes_done + self._size, item.size or 0
        self._rows_before += self._rows

    def advance(self, stage: str, rows: int | None = None, share: float | None = None) -> None:
        self._rows = rows or 0
        if share is not None and self._bytes_left:
            share = (self._bytes_done + share * self._size) / self._bytes_left
        super().advance(stage, self._rows_before + self._rows, share)


class Ingest:
    """One run. `commit` is handed each state that must not be lost."""

    def __init__(self, state: State, options: Options, commit: Callable[[State], None]) -> None:
        self._state = self._committed = replace(state, options=options)
        self._original, self._has_saved = state, False
        self._options, self._commit = options, commit
        self._lookout: Lookout | None = None
        self._planned_size = self._batch_rows = 0
        self._due = time.monotonic() + options.checkpoint_every

    def run(self, source: Source) -> tuple[State, IngestReport]:
        state, options = self._state, self._options
        before, ledger = state.clusters, Ledger(state.learned.ledger)
        added, skipped, overall = [], [], _Overall(source)
        try:
            with source.connected(), _on_dask(source, state, ledger) as shards:
                for item in source.inputs:
                    record = ledger.identify(item, shards.hashed.get(item) if shards else None)
                    if (known := ledger.with_contents_of(record)) is not None:
                        skipped.append(item.name)
                        overall.pass_over(item)
                        if known.name != record.name and known.rows:
                            listener().note(f"Skipped {item.name}: it is a copy of {known.name}.")
                    elif learned := (
                        self._learn_shards(shards, item, record)
                        if shards
                        else self._learn_locally(overall, item, record)
                    ):
                        grown = replace(self._state, learned=learned, ingesting=True, partial=None)
                        self._state = with_notes_renewed(grown, self._state)
                        if time.monotonic() >= self._due:
                            self._checkpoint(self._state)
                        ledger.add(learned.ledger[-1])
                        added.append(item.name)
        except BaseException:
            if self._state is not self._committed:
                self._commit(self._state)
            raise
        if skipped:
            listener().note(f"Skipped {counted(len(skipped), 'file')} that the model has counted.")

        state = self._state
        if state.ingesting:
            conclude_scan(state, source)
            state.learned.tree.fix_scale()
            _warn_of_drift(state)
            state = replace(state, options=replace(options, refine=0))
            spare = spare_bytes(options, TREES_HELD * entries_bytes(*state.summary.means.shape))
            try:
                state = with_clusters(state, spare, before, steady=True)
            except OptionError as error:
                if may_be_refused(state):
                    raise OptionError(f"{error} {self._leave_usable(state)}") from None
                raise
        names = state.layout.feature_names
        novelty = (
            self._lookout.report(state.learned.tree.running_scale, names) if self._lookout else None
        )
        return state, IngestReport(
            added, skipped, Changes.between(before, state.identified), novelty
        )

    def _leave_usable(self, refused: State) -> str:
        """A checkpoint must not be left that no run could finish. Says what is left instead."""
        original = self._original
        if original.clusters is not None and not original.ingesting:
            if self._has_saved:
                self._commit(original)
            return "The model is as it was; `recluster` changes its options."
        if self._has_saved or original.ingesting:
            self._commit(refused)
            return "The rows are counted, and `recluster` with other options finishes the model."
        return "Nothing was saved."

    def _learn_shards(self, shards: "ShardedIngest", item: Input, record: Record) -> Learned | None:
        learned = shards.learn(item, record, self._state.learned)
        self._lookout = shards.lookout
        return learned

    def _learn_locally(self, overall: _Overall, item: Input, record: Record) -> Learned | None:
        overall.begin(item)
        with listening(overall):
            return self._learn(item, record)

    def _learn(self, item: Input, record: Record) -> Learned | None:
        """What is learnt with this input too. None if it has no rows."""
        if not item.has_rows:
            return None
        state = self._state
        first_row = state.learned.counts.rows_read
        scanner = Scanner(
            Source([item]), state.layout, self._options, state.fill, first_row=first_row
        )
        scanner.batch_rows = self._plan_batches(scanner, item.size or 0)
        if self._lookout is None and state.clusters is not None:
            self._lookout = Lookout(state.summary, state.space, state.clusters)
        resumes = state.partial is not None and state.partial.ledger[-1].has_contents_of(record)
        start = state.partial if state.partial and resumes else state.learned
        tree, counts = copy.copy(start.tree), start.counts
        if resumes:
            listener().note(f"Resuming {item.name} at row {counts.rows_read - first_row:,}.")

        def learned() -> Learned:
            counted_so_far = replace(record, rows=counts.rows_read - first_row)
            return Learned(tree, counts, (*state.learned.ledger, counted_so_far))

        for portion in scanner.portions("Ingesting", start=counts.rows_read - first_row):
            block = portion.block
            if self._lookout is not None:
                self._lookout.see(block)
            tree.add(block)
            counts += portion.counts
            if record.digest is not None and time.monotonic() >= self._due:
                self._checkpoint(replace(state, ingesting=True, partial=learned()))
        tree.flush()
        return learned()

    def _plan_batches(self, scanner: Scanner, size: int) -> int:
        """Planning looks into the file, so it is done again only for a much larger one."""
        if size >= 2 * self._planned_size:
            tree = self._state.learned.tree
            options = replace(self._options, max_entries=tree.settings.max_entries)
            plan = plan_memory(
                options, tree.settings.width, scanner.reading_bytes(), trees=TREES_HELD
            )
            self._planned_size, self._batch_rows = size, plan.batch_rows
        return self._batch_rows

    def _checkpoint(self, state: State) -> None:
        started = time.monotonic()
        self._commit(state)
        self._has_saved = True
        self._committed, now, every = self._state, time.monotonic(), self._options.checkpoint_every
        self._due = now + (every and max(every, _WORK_PER_SAVE * (now - started)))


def may_be_refused(state: State) -> bool:
    """Whether all that is left is a density method, which only other options may get past."""
    is_scanned = state.partial is None and state.summary.size > 0
    return is_scanned and METHODS[state.options.method].finds_k


def as_far_as_it_got(state: State) -> State:
    """The usable model in the checkpoint of an unfinished ingest."""
    learned = state.partial or state.learned
    state = replace(state, learned=replace(learned, tree=learned.tree.flushed()))
    if state.summary.size == 0:
        raise NoRowsError("The model's first ingest has found no usable row yet. Run it again.")
    listener().warn(
        "The model's last ingest did not finish. Run the same command again to resume it."
    )
    return with_clusters(
        state, spare_bytes(state.options, state.held_bytes), state.clusters, steady=True
    )


def agreeing_options(state: State, keywords: Mapping[str, Any]) -> Options:
    """The model's options with this call's others, unless `keywords` contradict the model."""
    given, stored = Options(**keywords), state.options.values_of(STORED_OPTIONS)
    also_right = {
        "scale": "auto",
        "columns": tuple(state.layout.columns),
        "max_entries": state.learned.tree.settings.max_entries,
    }
    if set(given.columns or ()) == set(state.layout.columns):  # they match by name
        given = replace(given, columns=tuple(state.layout.columns))
    for name in STORED_OPTIONS:
        value = getattr(given, name)
        if keywords.get(name) is not None and value not in (stored[name], also_right.get(name)):
            held = _spelled(also_right.get(name) if stored[name] is None else stored[name])
            way = (
                "change it with `recluster`"
                if name in option_names(MethodOptions)
                else "start a new model"
            )
            raise OptionError(
                f"{flag(name)} is {_spelled(value)}, but the model was built with {held}. "
                f"Leave it out, or {way}."
            )
    return replace(given, **stored)


def _spelled(value: Any) -> str:
    if isinstance(value, tuple):
        return ",".join(map(str, value)) or "none"
    return "none" if value is None else str(value)


def _on_dask(
    source: Source, state: State, ledger: Ledger
) -> contextlib.AbstractContextManager["ShardedIngest | None"]:
    if not source.is_sharded:
        return contextlib.nullcontext()
    from streamclust.jobs.sharded.ingest import ShardedIngest

    return contextlib.closing(ShardedIngest(source, state, ledger))


def _warn_of_drift(state: State) -> None:
    tree = state.learned.tree
    if (varied := np.flatnonzero(tree.fixed_scale)).size:
        ratios = tree.fixed_scale[varied] / tree.running_scale[varied]
        worst = int(np.abs(np.log(ratios)).argmax())
        if not 1 / _SCALE_DRIFT < ratios[worst] < _SCALE_DRIFT:
            listener().warn(
                f"The spread of {quote(state.layout.feature_names[varied[worst]])} is now "
                f"{ratios[worst]:.3g} times what the model scales it by. The scale stays, so that "
                "clusters keep their meaning; `recluster --rescale` renews it."
            )
