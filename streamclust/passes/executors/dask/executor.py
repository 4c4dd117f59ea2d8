"""Run passes on dask: a task scans each shard, and their states merge in the order of the rows.

How a source is cut and merged depends on the data alone, so the result is the same on any number
of workers.
"""

import contextlib
import copy
import operator
from collections import deque
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from typing import Any

from streamclust.encoding.reader import Reader
from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.io.choosing.numeric import fit_to_source
from streamclust.io.choosing.survey import Tally, survey
from streamclust.io.files import FileInput, is_file
from streamclust.io.inputs import Input
from streamclust.io.opening.collections import CollectionInput
from streamclust.io.shards import Shard, pack, portable, shard_bytes, split_files
from streamclust.io.source import Source
from streamclust.io.where.condition import Condition
from streamclust.kernels.threads import thread_count
from streamclust.machine.limits import MemoryLimits
from streamclust.machine.scheduling import opened
from streamclust.messages.message import Message
from streamclust.options import Options
from streamclust.passes.executors.base import (
    Executor,
    Job,
    Progress,
    Result,
    Scanned,
    merged,
    scan_shard,
)
from streamclust.passes.executors.dask.graph import Reduction, run_reductions
from streamclust.passes.executors.dask.worker import Report
from streamclust.passes.planning import batches_bytes


class DaskExecutor(Executor):
    has_workers = True

    def __init__(self, source: Source, options: Options) -> None:
        super().__init__(source)
        self._limits = MemoryLimits.of(options)
        first = source.inputs[0]
        self._collection = first if isinstance(first, CollectionInput) else None

    def run(self, stage: str, reader: Reader, job: Job[Any], held_bytes: int = 0) -> Scanned:
        self.scans += 1
        scanned: Scanned = self._reduce_all(stage, _scanning(self.source, reader, job, held_bytes))
        return scanned._replace(value=job.finish(scanned.value))

    def extend(
        self,
        stage: str,
        reader_for: Callable[[Source], Reader],
        job: Job[Any],
        inputs: Sequence[Input],
        earlier: Scanned,
        held_bytes: int = 0,
        checkpoint: Progress | None = None,
    ) -> Generator[Progress]:
        """Inputs are scanned side by side. Each is cut by its own size, whichever others come."""
        if not (new := Source(inputs)).has_rows:
            return
        example = Source([new.first_nonempty])
        reduction = _scanning(example, reader_for(example), job, held_bytes)
        groups = [self._shards] if self._collection else []
        for parts in self._split([*filter(is_file, inputs)]):
            groups.append([Shard([part], []) for part in parts])
        with contextlib.closing(self._reduce(stage, reduction, groups)) as results:
            for item, (scanned, _) in zip(inputs, results, strict=True):
                if scanned.counts.rows_read:
                    earlier = merged(job, copy.deepcopy(earlier._replace(digests={})), scanned)
                    self.source.give_warnings()
                    yield Progress(item, earlier, is_whole=True)

    def survey(self, names: Sequence[str]) -> dict[str, Tally]:
        work = partial(_survey, names, self.source.where)
        tallies: dict[str, Tally] = self._reduce_all("Counting", Reduction(work, _add_tallies))
        return tallies

    def map_files(
        self, stage: str, function: Callable[[Any], Result], files: Sequence[FileInput]
    ) -> list[Result]:
        size = shard_bytes(sum(item.size or 0 for item in files))
        shards = pack([[portable(item)] for item in files], size)
        return self._map(stage, partial(_for_each_input, function), shards)

    def number_rows(self) -> None:
        if self._collection is None and self._shards[-1].first_row is None:
            lengths = self._map("Counting", _length, self._shards)
            if None not in lengths:
                self._number_shards(lengths)

    @property
    def _shards(self) -> list[Shard]:
        if self.source.shards is None:
            if self._collection is not None:
                partitions = range(self._collection.n_partitions)
                self.source.shards = [Shard([], [0], partition) for partition in partitions]
            else:
                size = shard_bytes(self.source.size or 0)
                files = [*filter(is_file, self.source.inputs)]
                self.source.shards = pack(self._split(files, size), size)
            self.source.shards[0].first_row = 0
        shards: list[Shard] = self.source.shards
        return shards

    def _split(self, files: Sequence[FileInput], size: int | None = None) -> list[list[FileInput]]:
        """Each file's parts. Workers make sure that no cut falls inside a quoted field."""
        found = split_files(files, size)
        unsure = [part for parts in found for part in parts if part.may_end_inside_a_row]
        check = operator.methodcaller("ends_between_rows")
        is_cut_well = dict(zip(unsure, self.map_files("Cutting", check, unsure), strict=True))
        for index, (item, parts) in enumerate(zip(files, found, strict=True)):
            if not all(is_cut_well.get(part, True) for part in parts):
                found[index] = [portable(item)]
                listener().note(
                    Message(
                        "One task reads all of {name}, since its quoted fields hold line breaks. "
                        "Several files, or Parquet, would be read side by side.",
                        kind="unsplit-file",
                        name=item.name,
                    )
                )
        return found

    def _number_shards(self, lengths: Sequence[int]) -> None:
        for shard, first_row in zip(self._shards, accumulate(lengths, initial=0), strict=False):
            if shard.first_row not in (None, first_row):
                raise InputError(
                    f"{self.source.name} changed between scans: rows moved from one shard to "
                    "another. Run again on a copy that stays as it is, or persist() a collection."
                )
            shard.first_row = first_row

    def _map(
        self, stage: str, work: Callable[[Source], list[Result]], shards: Sequence[Shard]
    ) -> list[Result]:
        """The shards' lists, joined."""
        if not shards:
            return []
        [(results, _)] = self._reduce(stage, Reduction(work, operator.add), [shards])
        return list(results)

    def _reduce_all(self, stage: str, reduction: Reduction) -> Any:
        """With work that reads every shard to its end, which also tells their lengths."""
        [(value, reports)] = self._reduce(stage, reduction, [self._shards])
        lengths = [0] * len(self.source.inputs)
        for shard, report in zip(self._shards, reports, strict=True):
            for position, length in zip(shard.positions, report.rows_by_input, strict=True):
                lengths[position] += length
        self.source.finish_scan(lengths)
        self._number_shards([sum(report.rows_by_input) for report in reports])
        self.source.give_warnings()
        return value

    def _reduce(
        self, stage: str, reduction: Reduction, groups: Sequence[Sequence[Shard]]
    ) -> Generator[tuple[Any, list[Report]]]:
        """Each group's result and its shards' reports, in order."""
        reports: dict[int, Report] = {}
        all_bytes = sum(shard.size for group in groups for shard in group)
        bytes_done = rows_done = 0

        def on_report(shard: Shard, report: Report) -> None:
            nonlocal bytes_done, rows_done
            reports[id(shard)] = report
            bytes_done += shard.size
            rows_done += sum(report.rows_by_input)
            listener().advance(stage, rows_done, bytes_done / all_bytes)

        listener().advance(stage, 0)
        with opened(self.source.scheduler) as scheduler:
            in_processes = getattr(scheduler, "__module__", "") == "dask.multiprocessing"
            n_fitting = self._limits.tasks_at_once(reduction.task_bytes, in_processes)
            partitions = [
                self._collection.partition(shard.partition, scheduler)
                for shard in groups[0]
                if self._collection is not None and shard.partition is not None
            ]
            name, n_local = stage.split()[0].lower(), min(thread_count(), n_fitting)
            values = run_reductions(
                scheduler, name, reduction, groups, on_report, n_local, partitions
            )
            with contextlib.closing(values):
                for group, value in zip(groups, values, strict=True):
                    own = [reports.pop(id(shard)) for shard in group]
                    for report in own:
                        report.pass_on(self.source)
                    yield value, own


def _scanning(source: Source, reader: Reader, job: Job[Any], held_bytes: int) -> Reduction:
    copies = batches_bytes(reader.pace, reader.encoder.layout.width)
    task_bytes = held_bytes + reader.held_bytes(source, job.keep, on_worker=True) + copies
    # A shard must not choose its columns by its own first rows.
    layout = fit_to_source(reader.encoder.layout, source)
    layout = replace(
        layout, where=source.where.text if source.where else reader.encoder.layout.where
    )
    encoder = replace(reader.encoder, layout=layout)
    work = partial(_scan, replace(reader, encoder=encoder), job)
    return Reduction(work, partial(merged, job), task_bytes)


def _scan(reader: Reader, job: Job[Any], shard: Source) -> Scanned:
    return deque(scan_shard(reader, job, shard), maxlen=1)[0][0]


def _survey(names: Sequence[str], where: Condition | None, shard: Source) -> dict[str, Tally]:
    shard.where = where
    return survey(shard, names, None)


def _add_tallies(first: dict[str, Tally], later: dict[str, Tally]) -> dict[str, Tally]:
    return {name: tally + later[name] for name, tally in first.items()}


def _length(shard: Source) -> list[Any]:
    return [shard.n_rows]


def _for_each_input(function: Callable[[Any], Result], shard: Source) -> list[Result]:
    return [function(item) for item in shard.inputs]
