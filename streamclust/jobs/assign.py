"""Assign: label every row of a source in one pass, and measure the clusters on the way."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.arrays import Flags, Floats, Ints, Rows
from streamclust.core.clustering import Clustering, Measures
from streamclust.core.space import Space
from streamclust.engine.categories import keep_off_dask
from streamclust.engine.memory import plan_reading
from streamclust.engine.scan import Counts, Scanner
from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.io.labels import LabelWriter, check_labels, goes_to_folder
from streamclust.io.outputs import PathLike
from streamclust.io.privacy import privacy_of
from streamclust.io.source import Source
from streamclust.model.diagnosis import doubts_about_rows
from streamclust.model.state import State
from streamclust.options import Options


@dataclass(frozen=True)
class Assignment:
    """What a labelling pass found. All of it is exact."""

    counts: Counts
    weights: Floats  # (k,) of each cluster, in the order of the model's ids
    noise_weight: float  # of the rows that were labelled -1
    cost: float
    table: pa.Table | None  # the labels, where they were given no destination


@dataclass(frozen=True)
class Labeller:
    """All of a model that labelling needs."""

    clustering: Clustering
    space: Space
    ids: Ints

    def run(self, scanner: Scanner, writer: LabelWriter) -> Assignment:
        counts = Counts()
        weights = np.zeros(1 + self.clustering.n_clusters)  # the noise's comes first
        cost = 0.0
        with writer:
            for portion in scanner.portions("Labelling", writer.kept_names):
                points, row_weights, numbers = portion.usable
                found, measures = label_points(self.clustering, self.space, points, numbers)
                writer.write(portion.batch, self._columns(found, measures, portion.batch.usable))
                counts += portion.counts
                weights += np.bincount(found + 1, row_weights, len(weights))
                cost += float((row_weights * measures.costs).sum())
        return Assignment(counts, weights[1:], float(weights[0]), cost, writer.table)

    def _columns(
        self, found: Ints, measures: Measures, usable: Flags | None
    ) -> dict[str, NDArray[Any]]:
        """The usable rows' results, each in its row's place among all rows."""
        ids = np.append(self.ids, -1).astype(np.int32)
        columns: dict[str, NDArray[Any]] = {
            "cluster": ids.take(found),
            "distance": measures.distances,
        }
        if measures.probabilities is not None:
            columns["probability"] = measures.probabilities * (found >= 0)
        if usable is not None:
            for name, values in columns.items():
                columns[name] = np.zeros(len(usable), values.dtype)
                columns[name][usable] = values
        return columns


def assign(
    state: State, source: Source, labels: PathLike | None, keep: Sequence[str], options: Options
) -> Assignment:
    keep_off_dask(source, options)
    labeller = Labeller(state.clustering, state.space, state.identified.ids)
    privacy = state.privacy | privacy_of(source.paths)
    with source.connected():
        check_labels(labels, source, keep)
        scanner = scanner_for(state, source, options, keep)
        if source.is_sharded and (labels is None or goes_to_folder(labels, source)):
            from streamclust.jobs.sharded.label import label_shards

            found = label_shards(labeller, scanner, labels, keep, privacy)
        else:
            found = labeller.run(scanner, LabelWriter(labels, source, keep, privacy))
    for doubt in doubts_about_rows(found.counts):
        listener().warn(doubt)
    return found


def scanner_for(
    state: State, source: Source, options: Options, keep: Sequence[str] = ()
) -> Scanner:
    """Reads new data as the model read its own. Their weights are not needed, but used if there."""
    layout = state.layout
    if layout.weight is not None and layout.weight not in source.schema.names:
        layout = replace(layout, weight=None)
    scanner = Scanner(source, layout, options, state.fill if options.missing == "mean" else None)
    scanner.categories = state.learned.tree.categories
    reading = scanner.reading_bytes(keep, here=True)
    scanner.keep_to(plan_reading(options, state.summary.width, reading, state.held_bytes))
    return scanner


def label_points(
    clustering: Clustering, space: Space, points: Rows, numbers: Ints
) -> tuple[Ints, Measures]:
    """Each point's cluster, by position, and its measures."""
    found = clustering.label(points, space)
    measures = clustering.measure(points, found, space)
    if not np.isfinite(measures.distances.sum()):
        row = numbers[np.argmax(~np.isfinite(measures.distances))]
        raise InputError(
            f"Row {row:,} is so far from the model's data that its distance overflows. "
            "Check its units."
        )
    return found, measures


def with_measured(state: State, measured: Assignment) -> State:
    """Replace the summary's estimates by the figures of a pass over the model's own rows."""
    are_own_rows = measured.counts.rows_read == state.learned.counts.rows_read
    if not are_own_rows or state.options.half_life is not None:  # the pass lets nothing fade
        return state
    exact = replace(
        state.clustering, weights=measured.weights, cost=measured.cost, cost_is_estimate=False
    )
    return replace(state, clusters=replace(state.identified, clustering=exact))
