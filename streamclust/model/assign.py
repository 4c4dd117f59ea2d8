"""Assign: label every row of a source, and run other passes on those labels in the same scan."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamclust.arrays import Floats
from streamclust.core.passes import Mapped, Pass, Result, Together
from streamclust.encoding.batches import Counts
from streamclust.errors import NoRowsError
from streamclust.io.files import File, FileInput
from streamclust.io.kept import kept_fields
from streamclust.io.labels import goes_to_folder, renumber_labels, renumbered
from streamclust.io.outputs import PathLike, atomic_folder
from streamclust.io.privacy import privacy_of
from streamclust.io.source import Source
from streamclust.model.diagnosis import warn_of_skipped_rows
from streamclust.model.medoids import FindMedoids, with_found_medoids
from streamclust.model.state import State
from streamclust.options import Options
from streamclust.options.table import FormatOptions
from streamclust.passes.executors import executor_for
from streamclust.passes.executors.base import Executor
from streamclust.passes.executors.local import LocalExecutor
from streamclust.passes.label import LabelledBatch, Measure
from streamclust.passes.planning import plan_reading
from streamclust.passes.write import Addition, Part, Write, cluster_names, nearest_entries

LabelPass = Pass[LabelledBatch, Any, Result]


@dataclass(frozen=True)
class Assignment:
    """What a labelling pass found. All of it is exact."""

    counts: Counts
    weights: Floats  # (k,) of each cluster, in the order of the model's ids
    noise_weight: float  # of the rows that were labelled -1
    cost: float
    table: pa.Table | None  # the labels, where they were given no destination


def run_labelled(
    state: State, source: Source, options: Options, stage: str, job: LabelPass[Result]
) -> tuple[Result, Counts]:
    with executor_for(source, options) as executor:
        return _scan(state, executor, options, stage, job)


def assign(
    state: State,
    executor: Executor,
    labels: PathLike | None,
    keep: Sequence[str],
    options: Options,
    *others: LabelPass[Any],
) -> tuple[Assignment, list[Any]]:
    """The `others` share the scan, and their results come second."""
    source = executor.source
    privacy = state.privacy | privacy_of(source.paths)
    write = Write(
        state.identified.ids, kept_fields(source, keep), privacy, _additions(state, options)
    )
    job = Together(Measure(state.clustering.n_clusters), write, *others)
    with contextlib.ExitStack() as stack:
        if labels is not None and goes_to_folder(labels, source):
            write.drafts, finished = stack.enter_context(atomic_folder(labels, privacy))
            executor.number_rows()
        elif labels is not None:  # one file, so this machine reads all rows
            write.destination, executor = labels, LocalExecutor(source)
        (sums, parts, *results), counts = _scan(state, executor, options, "Labelling", job)
        if write.drafts is not None:
            _renumber(parts, executor)
            finished += [part.labels for part in parts]
    table = None
    if labels is None:
        table = pa.concat_tables(renumbered(part.labels, part.first_row) for part in parts)
    return Assignment(counts, sums.weights[1:], float(sums.weights[0]), sums.cost, table), results


def with_own_rows_labelled(
    state: State, executor: Executor, labels: PathLike | None, keep: Sequence[str]
) -> State:
    """Write the labels of a fit, if any, and find medoids whose `keep` columns it lacks.

    The labelling scan measures the clusters too, and its figures replace the summary's estimates.
    """
    medoids = state.clustering.medoid_rows
    find = [] if medoids is None else [FindMedoids(medoids, keep)]
    if labels is not None:
        found, results = assign(state, executor, labels, keep, state.options, *find)
        if state.options.half_life is None:  # the scan lets nothing fade
            exact = {"weights": found.weights, "cost": found.cost, "cost_is_estimate": False}
            state = state.with_clustering(**exact)
    elif (
        find
        and keep
        and len(state.medoid_values) < len(state.clustering.centers)
        and executor.source.rescannable
    ):
        results = [_scan(state, executor, state.options, "Finding medoids", *find)[0]]
    else:
        return state
    return with_found_medoids(state, *results) if find else state


def _additions(state: State, options: Options) -> dict[str, Addition]:
    names = [*map(state.identified.names.get, state.identified.ids.tolist()), None]
    offered = {
        "name": partial(cluster_names, names),
        "entry": partial(nearest_entries, state.summary.means, state.space),
    }
    return {name: offered[name] for name in options.add}


def _scan(
    state: State, executor: Executor, options: Options, stage: str, job: LabelPass[Result]
) -> tuple[Result, Counts]:
    """Read a source as the model read its own. Weights are not needed, but are used if there."""
    source = executor.source
    source.conventions.follow(state.learned.conventions)
    fill = state.fill if options.missing == "mean" else None
    encoder = replace(state.encoder, missing=options.missing, fill=fill)
    if state.layout.weight is not None and state.layout.weight not in source.schema.names:
        encoder = encoder.unweighted
    reader = plan_reading(executor, encoder, options, job.keep, state.held_bytes + job.held_bytes)
    result, counts, _ = executor.run(stage, reader, Mapped(state.labeller.label, job))
    if not counts.rows_read:
        raise NoRowsError(f"{source.name} holds no rows.")
    warn_of_skipped_rows(counts)
    return result, counts


def _renumber(parts: Sequence[Part], executor: Executor) -> None:
    from streamclust.io.formats.parquet import ParquetInput

    files = []
    for part in parts:
        if part.first_row != part.first_written:
            # Its size is left open: a task that is run again may find the part renumbered already.
            file = File(str(part.labels), part.labels.name, size=None)
            files.append(ParquetInput(file, FormatOptions()))
            files[-1].first_row = part.first_row
    executor.map_files("Numbering", _renumber_file, files)


def _renumber_file(item: FileInput) -> None:
    renumber_labels(Path(item.file.path), item.first_row)
