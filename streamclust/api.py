"""The command line's verbs, for Python. The flag `--max-entries` is `max_entries` here."""

import contextlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.engine.planning import checked, scale_notes
from streamclust.engine.scan import require_rescannable
from streamclust.errors import ModelFileError, OptionError
from streamclust.feedback import Log, logged
from streamclust.io import Inspection, Source, check_labels, inspect_source, open_source
from streamclust.io.outputs import PathLike
from streamclust.jobs.assign import Assignment, assign, with_measured
from streamclust.jobs.cluster import recluster
from streamclust.jobs.fit import begin, fit_source
from streamclust.jobs.ingest import Ingest, IngestReport, agreeing_options, as_far_as_it_got
from streamclust.jobs.merge import merge_states
from streamclust.kernels.threads import using_threads
from streamclust.model.ledger import Record
from streamclust.model.state import State
from streamclust.model.store import check_model_output, load_state, save_state
from streamclust.options import (
    ASSIGN_OPTIONS,
    FIT_OPTIONS,
    INGEST_OPTIONS,
    INSPECT_OPTIONS,
    RECLUSTER_OPTIONS,
    STORED_OPTIONS,
    Options,
)
from streamclust.options.declare import names
from streamclust.summary import Summary

Names = str | Sequence[str]


def fit(
    source: Any,
    n_clusters: int | None = None,
    *,
    model: PathLike | None = None,
    labels: PathLike | None = None,
    keep: Names = (),
    **options: Any,
) -> "Model":
    """Cluster `source` in one scan: files, folders, globs, an array, a table or some batches.

    The model is saved to `model` and a second scan writes `labels`, if those paths are given.
    `keep` names columns to copy to the labels and to report for medoids.
    """
    chosen, keep = Options.of({"n_clusters": n_clusters, **options}, FIT_OPTIONS), names(keep)
    with _running(chosen) as log:
        opened = open_source(source, chosen)
        if model is not None:
            check_model_output(model, [*opened.paths, *([labels] if labels else [])])
        state, scans = fit_source(opened, chosen, keep, labels)
        if labels is not None:
            if model is not None:
                save_state(_told(state, log), model)  # so that a full disk does not cost the scan
            state = with_measured(state, assign(state, opened, labels, keep, state.options))
        fitted = Model(_told(state, log), scans + (labels is not None))
    if model is not None:
        fitted.save(model)
    return fitted


def ingest(
    model: PathLike,
    source: Any,
    n_clusters: int | None = None,
    *,
    labels: PathLike | None = None,
    keep: Names = (),
    **options: Any,
) -> "Model":
    """Create or extend the model file `model`. Each file counts once, and a broken run resumes."""
    from streamclust.model.locking import locked

    keywords, keep = {"n_clusters": n_clusters, **options}, names(keep)
    chosen = Options.of(keywords, INGEST_OPTIONS)
    with _running(chosen) as log:
        opened = open_source(source, chosen)
        check_model_output(model, [*opened.paths, *([labels] if labels else [])])
        require_rescannable(opened, labels=labels)
        if labels is not None:
            check_labels(labels, opened, keep)
        elif keep:
            raise OptionError("--keep copies columns to the labels. Say where those go, with -o.")
        with locked(model):
            if Path(model).expanduser().exists():
                living = Model(load_state(model))
            else:
                living = Model(_told(begin(opened, checked(chosen), keep, trees=3)[0], log))
            living._extend(opened, keywords, log, lambda state: save_state(state, model))
        if labels is not None:
            assign(living.state, opened, labels, keep, living.options)
            living.scans += 1
    return living


def merge(
    models: Iterable["Model | PathLike"], n_clusters: int | None = None, **options: Any
) -> "Model":
    """One model from models, or model files, that were built on different data."""
    changes = _given({"n_clusters": n_clusters, **options})
    if isinstance(models, str | os.PathLike) or not (listed := list(models)):
        raise OptionError("Give a list of the models to merge.")

    def opened() -> Iterator[tuple[str, State]]:
        for place, model in enumerate(listed, 1):
            name = f"Model {place}" if isinstance(model, Model) else os.fspath(model)
            yield name, (model if isinstance(model, Model) else load(model))._finished(name)

    with _running(Options.of(changes, RECLUSTER_OPTIONS)) as log:
        return Model(_told(merge_states(opened(), changes), log))


def inspect(source: Any, **options: Any) -> Inspection:
    """What `fit` would make of the source's columns, found without fitting."""
    chosen = Options.of(options, INSPECT_OPTIONS)
    opened = open_source(source, chosen)
    found = inspect_source(opened, chosen)
    return replace(found, notes=[*found.notes, *scale_notes(chosen, found.is_table)])


def load(path: PathLike) -> "Model":
    """Open a model that was saved."""
    return Model(load_state(path))


class Model:
    """A summary of some data, and its clusters. Arrays list the clusters in the order of `ids`."""

    def __init__(self, stored: State, scans: int = 0) -> None:
        self.scans = scans  # passes over the data by the call that last changed the model
        self.last_ingest: IngestReport | None = None
        self._usable: State | None
        self._hold(stored)

    def assign(
        self, source: Any, labels: PathLike | None = None, *, keep: Names = (), **options: Any
    ) -> Assignment:
        """Label each row of `source`, into the file `labels` or else into the result's `table`."""
        chosen = Options.of(options, ASSIGN_OPTIONS)
        kept_options = [name for name in STORED_OPTIONS if options.get(name) is None]
        chosen = replace(chosen, **self.options.values_of(kept_options))
        if chosen.missing == "mean" and self.state.fill is None:
            raise OptionError("--missing mean needs a model that was fitted with it.")
        with _running(chosen):
            return assign(self.state, open_source(source, chosen), labels, names(keep), chosen)

    def recluster(
        self, n_clusters: int | None = None, *, rescale: bool = False, **options: Any
    ) -> "Model":
        """A new model from the same summary, with some options changed. It reads no data.

        `rescale` takes the columns' scale from all rows so far, in place of the first ones.
        """
        changes = _given({"n_clusters": n_clusters, **options})
        with _running(Options.of(changes, RECLUSTER_OPTIONS)) as log:
            return Model(_told(recluster(self._finished("The model"), changes, rescale), log))

    def ingest(self, source: Any, **options: Any) -> "Model":
        """Learn, in place, from the inputs not counted yet. `last_ingest` tells what changed."""
        chosen = Options.of(options, INGEST_OPTIONS)
        with _running(chosen) as log:
            self._extend(
                open_source(source, chosen), {**options, "checkpoint_every": 1e100}, log, self._hold
            )
        return self

    def save(self, path: PathLike) -> None:
        """Write the model to one file, which appears whole or not at all."""
        check_model_output(path)
        save_state(self._stored, path)

    @property
    def state(self) -> State:
        if self._usable is None:
            with logged() as log:
                self._usable = _told(as_far_as_it_got(self._stored), log)
        return self._usable

    @property
    def ledger(self) -> list[Record]:
        """The inputs that are counted, in the order of their row numbers."""
        return list(self.state.learned.ledger)

    @property
    def options(self) -> Options:
        return self.state.options

    @property
    def columns(self) -> list[str]:
        """A name for each dimension; a vector column `v` gives `v[0]`, `v[1]` and so on."""
        return self.state.layout.feature_names

    @property
    def summary(self) -> Summary:
        """The leaf entries. Do not write to its arrays."""
        return self.state.summary

    @property
    def ids(self) -> Ints:
        return self.state.identified.ids.copy()

    @property
    def centers(self) -> Floats:
        """In the data's own units."""
        return np.array(self.state.space.in_own_units(self.state.clustering.centers))

    @property
    def weights(self) -> Floats:
        return self.state.clustering.weights.copy()

    @property
    def cost(self) -> float:
        """What the method minimises. It is an estimate if `cost_is_estimate`."""
        return self.state.clustering.cost

    @property
    def cost_is_estimate(self) -> bool:
        return self.state.clustering.cost_is_estimate

    @property
    def medoid_rows(self) -> Ints | None:
        return self.state.clustering.medoid_rows

    @property
    def linkage_matrix(self) -> Floats | None:
        """A hierarchy in SciPy's form."""
        return self.state.clustering.linkage

    @property
    def notes(self) -> list[str]:
        """Each choice that was made, with the option that changes it."""
        return list(self.state.notes)

    @property
    def warnings(self) -> list[str]:
        return list(self.state.warnings)

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        state, counts = self.state, self.state.learned.counts
        clusters: list[dict[str, Any]] = [
            {"id": id_, "weight": weight, "center": center}
            for id_, weight, center in zip(
                self.ids.tolist(), self.weights.tolist(), self.centers.tolist(), strict=True
            )
        ]
        if self.medoid_rows is not None:
            for cluster, row in zip(clusters, self.medoid_rows.tolist(), strict=True):
                cluster["row"] = row
                if row in state.medoid_values:
                    cluster["keep"] = state.medoid_values[row]
        return {
            "rows_read": counts.rows_read,
            "rows_used": counts.rows_used,
            "rows_skipped": counts.rows_skipped,
            "missing": counts.missing,
            "scans": self.scans,
            "columns": self.columns,
            "scale": self.options.scale,
            "metric": self.options.metric,
            "n_entries": self.summary.size,
            "threshold": state.learned.tree.threshold,
            "method": self.options.method,
            "cost": self.cost,
            "cost_is_estimate": self.cost_is_estimate,
            "notes": self.notes,
            "warnings": self.warnings,
            "clusters": clusters,
            **({"ingest": self.last_ingest.to_dict()} if self.last_ingest else {}),
        }

    def __repr__(self) -> str:
        return (
            f"<streamclust.Model: {len(self.ids):,} {self.options.method} clusters of "
            f"{self.state.learned.counts.rows_used:,} rows x {len(self.columns):,} columns>"
        )

    def _hold(self, stored: State) -> None:
        self._stored = stored
        self._usable = None if stored.ingesting else stored

    def _finished(self, name: str) -> State:
        if self._stored.ingesting:
            raise ModelFileError(f"{name} has an unfinished ingest. Run that again first.")
        return self._stored

    def _extend(
        self, source: Source, keywords: Mapping[str, Any], log: Log, commit: Callable[[State], None]
    ) -> None:
        before = self._stored
        options = agreeing_options(before, keywords)
        state, self.last_ingest = Ingest(before, options, commit).run(source)
        self.scans = int(bool(self.last_ingest.added))
        self._hold(
            replace(state, warnings=tuple(log.warnings))
            if state.clusters is not before.clusters
            else state
        )
        if state.clusters is not before.clusters:
            commit(self._stored)


def _told(state: State, log: Log) -> State:
    """The state with the notes so far, and the warnings of the call that made it."""
    notes = tuple(dict.fromkeys([*state.notes, *log.notes]))
    return replace(state, notes=notes, warnings=tuple(log.warnings))


def _given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


@contextlib.contextmanager
def _running(options: Options) -> Iterator[Log]:
    with using_threads(options.n_jobs), logged() as log:
        yield log
