"""A fitted model, and the verbs that use or change it. A verb's code loads when it is called."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from streamclust.api.calls import (
    ClusterCount,
    Names,
    column_names,
    finished,
    given,
    kept_names,
    opened_source,
    running,
)
from streamclust.arrays import LARGEST_VALUE, Floats, Ints
from streamclust.core.summary import Summary
from streamclust.core.threads import using_affordable_threads
from streamclust.encoding.matrix import Matrix, is_in_memory
from streamclust.errors import InputError, OptionError, OutputError
from streamclust.feedback import logged
from streamclust.io.buffers import to_numpy
from streamclust.io.labels import check_labels
from streamclust.io.opening.sources import open_source
from streamclust.io.outputs import PathLike, atomic_output, check_output, real_path
from streamclust.io.privacy import privacy_of
from streamclust.io.source import Source
from streamclust.messages.message import Message
from streamclust.model.assign import Assignment, assign
from streamclust.model.checkpoints import as_far_as_it_got, may_be_refused
from streamclust.model.cluster import recluster
from streamclust.model.guards import check_model_output, guard_model_output, guard_other_output
from streamclust.model.ids import Changes
from streamclust.model.locking import locked_if_shared
from streamclust.model.overview import overview
from streamclust.model.records import Record
from streamclust.model.state import State
from streamclust.model.store import save_state
from streamclust.model.stored_options import labelling_options, with_text_options
from streamclust.options import ASSIGN_OPTIONS, INGEST_OPTIONS, RECLUSTER_OPTIONS, Options
from streamclust.options.declare import parsed, whole_number
from streamclust.passes.executors import executor_for
from streamclust.selection.choice import Choice, Scores

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from streamclust.explain.description import Description
    from streamclust.explain.outliers import Outliers
    from streamclust.model.ingest import IngestReport
    from streamclust.model.stream import Stream


_EXAMPLES, _MOST_EXAMPLES = 3, 100
_OUTLIERS, _MOST_OUTLIERS = 20, 10_000


class Model:
    """A summary of some data, and its clusters. Arrays list the clusters in the order of `ids`."""

    def __init__(self, stored: State, scans: int = 0, ingest: "IngestReport | None" = None) -> None:
        self._stream: Stream | None  # once `partial_fit` has been called, it supersedes `_stored`
        self._checkpoint_clustered: State | None
        self._hold(stored)
        self._record(scans, ingest)

    def predict(self, data: Any) -> Ints:
        """Each row's cluster id: -1 for noise, and for a row that is skipped for a missing value.

        `data` is any source. A table matches by name, and an array by position.
        """
        if is_in_memory(data):
            answering = self._stream or self.state
            with using_affordable_threads(answering.options.n_jobs, answering.options):
                return answering.labeller.predict(data)
        unweighted = replace(self.state, layout=self.state.encoder.unweighted.layout)
        labels = Model(unweighted).assign(data).table
        assert labels is not None
        return np.array(to_numpy(labels["cluster"].fill_null(-1).combine_chunks()), np.int64)

    def partial_fit(self, batch: Any, sample_weight: Any = None) -> "Model":
        """Learn, in place, from an array or table. Clustering waits until a result is asked for."""
        stream = self._stream
        if stream and sample_weight is None and stream.small_batches.take(batch):
            return self
        from streamclust.model.stream import Stream

        if not is_in_memory(batch):
            raise InputError("partial_fit takes an array or a table. Give other sources to ingest.")
        stream = stream or Stream.after(finished(self._stored, "The model"))
        stream.add(Matrix.of(batch, stream.encoder, sample_weight))
        self._stream = stream
        self._record(scans=0)
        return self

    def assign(
        self,
        source: Any,
        labels: PathLike | None = None,
        *,
        keep: Names = (),
        overwrite: bool = False,
        **options: Any,
    ) -> Assignment:
        """Label each row of `source`, into the file `labels` or else into the result's `table`."""
        chosen = labelling_options(self.state, options, ASSIGN_OPTIONS)
        with running(chosen):
            opened = opened_source(source, chosen)
            keep = kept_names(keep, opened)
            guard_other_output(labels, opened, overwrite)
            with executor_for(opened, chosen) as executor:
                check_labels(labels, opened, keep)
                return assign(self.state, executor, labels, keep, chosen)[0]

    def recluster(
        self, n_clusters: ClusterCount = None, *, rescale: bool = False, **options: Any
    ) -> "Model":
        """A new model from the same summary, with some options changed. It reads no data.

        `rescale` takes the columns' scale from all rows so far, in place of the first ones.
        """
        changes = given({"n_clusters": n_clusters, **options})
        with running(Options.of(changes, RECLUSTER_OPTIONS)) as log:
            stored = self.stored
            before = stored if may_be_refused(stored) else finished(stored, "The model")
            state = recluster(before, changes, rescale)
            changed = Model(state.with_messages(log.notes, log.warnings))
        if before.clusters is not None and len(changed.ids) == len(before.clusters.ids):
            changed.id_changes = Changes.between(before.clusters, changed.state.identified)
        return changed

    def ingest(self, source: Any, **options: Any) -> "Model":
        """Learn, in place, from the inputs not counted yet. `last_ingest` tells what changed."""
        from streamclust.model.ingest import ingest_source

        options = with_text_options(options, self.stored)
        chosen = Options.of(options, INGEST_OPTIONS)
        options["checkpoint_every"] = LARGEST_VALUE  # a checkpoint in memory would save nothing
        with (
            running(chosen) as log,
            executor_for(opened_source(source, chosen), chosen) as executor,
        ):
            state, report = ingest_source(self.stored, executor, options, log, commit=self._hold)
        self._hold(state)
        self._record(1 if report.added else 0, report)
        return self

    def rename(
        self, names: Mapping[int, str | None] | None = None, *, auto: bool = False
    ) -> "Model":
        """Name clusters by their ids, in place. A name lasts as long as its id. None removes it.

        `auto` names the others by what sets them apart.
        """
        from streamclust.explain.naming import renamed

        self._hold(renamed(finished(self.stored, "The model"), names or {}, auto))
        return self

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the model to one file, which appears whole or not at all.

        Without `overwrite` it replaces only a model, and none with ingests that this one lacks.
        """
        stored = self.stored
        ledger = (stored.partial or stored.learned).ledger
        is_input = str(real_path(path)) in (record.name for record in ledger)
        check_model_output(path, [path] if is_input else [])
        with locked_if_shared(path):
            if not overwrite:
                guard_model_output(path, ledger)
            save_state(stored, path)

    def scores(self) -> Scores:
        """The silhouette, Calinski-Harabasz and other scores of the clusters, from the summary."""
        from streamclust.explain.scoring import model_scores

        return model_scores(self.state)

    def describe(
        self,
        source: Any = None,
        *,
        keep: Names = (),
        n_examples: int | None = _EXAMPLES,
        **options: Any,
    ) -> "Description":
        """Each cluster's size, means and spreads, and what sets it apart.

        With a `source`, one scan makes the figures exact, finds the `n_examples` rows nearest each
        centre with their `keep` columns, and counts those columns' commonest values.
        """
        from streamclust.explain.describe import describe_rows, describe_summary

        count = parsed("n_examples", n_examples, whole_number(0, _MOST_EXAMPLES), _EXAMPLES)
        keep = column_names("keep", keep)
        chosen = labelling_options(self.state, options)
        with running(chosen):
            if (opened := _opened(source, keep, chosen)) is None:
                return describe_summary(self.state)
            return describe_rows(self.state, opened, kept_names(keep, opened), count, chosen)

    def outliers(
        self, source: Any, n: int | None = _OUTLIERS, *, keep: Names = (), **options: Any
    ) -> "Outliers":
        """The `n` rows of `source` that fit their own cluster's shape worst, each with a reason."""
        from streamclust.explain.outliers import find_outliers

        count = parsed("n", n, whole_number(1, _MOST_OUTLIERS), _OUTLIERS)
        keep = column_names("keep", keep)
        chosen = labelling_options(self.state, options)
        with running(chosen):
            opened = open_source(source, chosen)
            return find_outliers(self.state, opened, count, kept_names(keep, opened), chosen)

    def report(
        self,
        path: PathLike,
        source: Any = None,
        *,
        keep: Names = (),
        axes: Names = (),
        title: str | None = None,
        overwrite: bool = False,
        **options: Any,
    ) -> None:
        """Write one HTML file that works offline. `axes` names the two columns of its map.

        With a `source`, one scan makes the figures exact, and adds rules and unusual rows.
        """
        from streamclust.explain.report import report

        # Any other name may well be that of a model or of data, which would be lost.
        if Path(path).suffix.lower() not in (".html", ".htm"):
            raise OutputError(f"A report is a web page, so end its name in .html, unlike {path}.")
        keep = column_names("keep", keep)
        axes = column_names("axes", axes)
        chosen = labelling_options(self.state, options)
        with running(chosen):
            opened = _opened(source, keep, chosen)
            paths = opened.paths if opened else []
            check_output(path, paths)
            guard_other_output(path, opened, overwrite)
            page = report(self.state, opened, kept_names(keep, opened), axes, chosen, title)
        with atomic_output(path, self.state.privacy | privacy_of(paths)) as temporary:
            temporary.write_text(page, encoding="utf-8")

    def export(
        self,
        path: PathLike,
        *,
        dialect: str | None = None,
        table: str | None = None,
        column: str | None = None,
        add: Names = (),
        overwrite: bool = False,
    ) -> None:
        """Write the way from raw columns to the cluster as a .sql, .onnx or .json file.

        A query is in `dialect` (duckdb). It selects every column of `table` (input), and the ids
        as `column` (cluster). `add="name"` adds the clusters' names.
        """
        from streamclust.export.files import write_export

        write_export(self.state, path, dialect, table, column, column_names("add", add), overwrite)

    def plot(self, kind: str = "map", *, axes: Names = ()) -> "Figure":
        """A matplotlib figure: the map, profiles, scores, dendrogram or reachability."""
        from streamclust.explain.pictures.gallery import Gallery

        try:
            from streamclust.explain.pictures.figures import figure
        except ModuleNotFoundError as error:
            raise ImportError("Plots need matplotlib: pip install 'streamclust[plot]'") from error
        return figure(Gallery(self.state, column_names("axes", axes)).charts(kind))

    @property
    def stored(self) -> State:
        """What `save` writes, which may be the checkpoint of an unfinished ingest."""
        return self._stream.state if self._stream else self._stored

    @property
    def state(self) -> State:
        """What answers questions. An unfinished ingest is clustered as far as it got."""
        if not (stored := self.stored).ingesting:
            return stored
        if self._checkpoint_clustered is None:
            with logged() as log:
                usable = as_far_as_it_got(stored)
            self._checkpoint_clustered = usable.with_messages(log.notes, log.warnings)
        return self._checkpoint_clustered

    @property
    def ledger(self) -> list[Record]:
        """The inputs that are counted, in the order of their row numbers."""
        return list(self.state.learned.ledger)

    @property
    def options(self) -> Options:
        return self.state.options

    @property
    def columns(self) -> list[str]:
        """Those of `centers`. A vector column `v` gives `v[0]`, `v[1]` and so on."""
        return self.state.layout.own_names

    @property
    def summary(self) -> Summary:
        """The leaf entries. Do not write to its arrays."""
        return self.state.summary

    @property
    def ids(self) -> Ints:
        return self.state.identified.ids.copy()

    @property
    def names(self) -> list[str | None]:
        """None for a cluster that has none."""
        return list(map(self.state.identified.names.get, self.ids.tolist()))

    @property
    def centers(self) -> NDArray[Any]:
        """In the data's own units. With categories they are objects, and hold the modes."""
        return self.state.encoder.decode(self.state.clustering.centers)

    @property
    def weights(self) -> Floats:
        return self.state.clustering.weights.copy()

    @property
    def noise_weight(self) -> float:
        """The weight of the rows that are in no cluster, and so are labelled -1."""
        return self.state.noise_weight

    @property
    def k_choice(self) -> Choice | None:
        """If k was picked from several: which, by what rule, and the scores of each."""
        return self.state.choice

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
        return list(map(str, self.state.notes))

    @property
    def warnings(self) -> list[str]:
        return list(map(str, self.state.warnings))

    def to_dict(self) -> dict[str, Any]:
        """What `--json` prints."""
        ingested = {"ingest": self.last_ingest.to_dict()} if self.last_ingest else {}
        changes = {"ids": self.id_changes._asdict()} if self.id_changes else {}
        return overview(self.state, self.scans) | changes | ingested

    def __repr__(self) -> str:
        return (
            f"<streamclust.Model: {len(self.ids):,} {self.options.method} clusters of "
            f"{self.state.counts.rows_used:,} rows x {len(self.columns):,} columns>"
        )

    def _repr_html_(self) -> str:
        from streamclust.explain.report import notebook_display

        return notebook_display(self.state)

    def __copy__(self) -> "Model":
        """It shares no stream that either could add to."""
        twin = Model(self.stored, self.scans, self.last_ingest)
        twin.id_changes = self.id_changes
        return twin

    def _hold(self, stored: State) -> None:
        self._stored, self._stream, self._checkpoint_clustered = stored, None, None

    def _record(self, scans: int, ingest: "IngestReport | None" = None) -> None:
        """What the call did that last changed the model."""
        self.scans = scans  # its passes over the data
        self.last_ingest = ingest
        self.id_changes = ingest.ids if ingest else None  # `recluster` at the same k has them too


def _opened(source: Any, keep: Sequence[str], options: Options) -> Source | None:
    if source is None and keep:
        text = "{--keep} shows columns of the data, which a model lacks. Give the data too."
        raise OptionError(Message(text))
    return None if source is None else opened_source(source, options)
