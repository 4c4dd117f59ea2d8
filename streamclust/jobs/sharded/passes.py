"""Cut a source into shards, and make passes over them that end as a local scan's would."""

import contextlib
import functools
import operator
from collections.abc import Callable, Generator, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeVar

from streamclust.engine.scan import Scanner
from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.io.choosing.numeric import fit_to_source
from streamclust.io.files import FileInput
from streamclust.io.opening.collections import CollectionInput
from streamclust.io.shards import Shard, pack, portable, shard_bytes, split_files
from streamclust.io.source import Source
from streamclust.jobs.sharded.graph import Fold, run_folds
from streamclust.jobs.sharded.worker import Report
from streamclust.kernels.threads import thread_count
from streamclust.machine.limits import MemoryLimits
from streamclust.machine.scheduling import opened
from streamclust.options import Options

Result = TypeVar("Result")

_STARTS_PER_TASK = 32


class Passes:
    """Over one source, on the scheduler that it was opened for."""

    def __init__(self, source: Source, options: Options) -> None:
        self.source = source
        self._options = options
        first = source.inputs[0]
        self.collection = first if isinstance(first, CollectionInput) else None

    @property
    def files(self) -> list[FileInput]:
        return [item for item in self.source.inputs if isinstance(item, FileInput)]

    @property
    def shards(self) -> list[Shard]:
        if self.source.shards is None:
            if self.collection is not None:
                places = range(self.collection.n_partitions)
                self.source.shards = [Shard([], [0], place) for place in places]
            else:
                size = shard_bytes(self.source.size or 0)
                self.source.shards = pack(self.split(self.files, size), size)
            self.source.shards[0].first_row = 0
        shards: list[Shard] = self.source.shards
        return shards

    def scan(self, stage: str, fold: Fold) -> Any:
        """Fold all shards with work that reads them to their ends. That numbers their rows."""
        [(value, reports)] = self.fold_groups(stage, fold, [self.shards])
        lengths = [0] * len(self.source.inputs)
        for shard, report in zip(self.shards, reports, strict=True):
            for place, length in zip(shard.positions, report.rows_by_input, strict=True):
                lengths[place] += length
        self.source.finish_scan(lengths)
        self.number_rows([sum(report.rows_by_input) for report in reports])
        for warning in self.source.warnings:
            listener().warn(warning)
        return value

    def number_rows(self, lengths: Sequence[int]) -> None:
        for shard, first_row in zip(self.shards, accumulate(lengths, initial=0), strict=False):
            if shard.first_row not in (None, first_row):
                raise InputError(
                    f"{self.source.name} changed between scans: rows moved from one shard to "
                    "another. Run again on a copy that stays as it is, or persist() a collection."
                )
            shard.first_row = first_row

    def each(
        self, stage: str, work: Callable[[Source], Result], shards: Sequence[Shard]
    ) -> list[Result]:
        """A small result for each of some shards."""
        if not shards:
            return []
        fold = Fold(stage.lower(), functools.partial(_listed, work), operator.add)
        [(results, _)] = self.fold_groups(stage, fold, [shards])
        return list(results)

    def each_file(
        self,
        stage: str,
        work: Callable[[Any], Result],
        files: Sequence[FileInput],
        only_starts: bool = False,
    ) -> list[Result]:
        """A small result for each of some files or parts. `work` reads all of one, or its start."""
        own = [portable(item) for item in files]
        if only_starts:
            starts = range(0, len(own), _STARTS_PER_TASK)
            shards = [Shard(own[start : start + _STARTS_PER_TASK], []) for start in starts]
        else:
            size = shard_bytes(sum(item.size or 0 for item in own))
            shards = pack([[item] for item in own], size)
        found = self.each(stage, functools.partial(_for_inputs, work), shards)
        return [result for results in found for result in results]

    def split(self, files: Sequence[FileInput], size: int | None = None) -> list[list[FileInput]]:
        """Each file's parts. Workers make sure that no cut falls inside a quoted field."""
        found = split_files(files, size)
        doubtful = [part for parts in found for part in parts if part.may_end_inside_a_row]
        check = operator.methodcaller("ends_between_rows")
        is_cut_well = dict(zip(doubtful, self.each_file("Cutting", check, doubtful), strict=True))
        for place, parts in enumerate(found):
            if not all(is_cut_well.get(part, True) for part in parts):
                found[place] = [portable(files[place])]
                listener().note(
                    f"One task reads all of {files[place].name}, since its quoted fields hold "
                    "line breaks. Several files, or Parquet, would be read side by side."
                )
        return found

    def fold_groups(
        self, stage: str, fold: Fold, groups: Sequence[Sequence[Shard]]
    ) -> Generator[tuple[Any, list[Report]]]:
        """Each group's result and its shards' reports, in order."""
        reports: dict[int, Report] = {}
        all_bytes = sum(shard.size for group in groups for shard in group)
        bytes_done = rows_done = 0

        def heard(shard: Shard, report: Report) -> None:
            nonlocal bytes_done, rows_done
            reports[id(shard)] = report
            bytes_done += shard.size
            rows_done += sum(report.rows_by_input)
            listener().advance(stage, rows_done, bytes_done / all_bytes)

        listener().advance(stage, 0)
        with opened(self.source.scheduler) as scheduler:
            in_processes = getattr(scheduler, "__module__", "") == "dask.multiprocessing"
            n_fitting = MemoryLimits.of(self._options).tasks_at_once(fold.task_bytes, in_processes)
            n_local = min(thread_count(), n_fitting)
            partitions = [
                self.collection.partition(shard.partition, scheduler)
                for shard in groups[0]
                if self.collection is not None and shard.partition is not None
            ]
            values = run_folds(scheduler, fold, groups, heard, n_local, partitions)
            with contextlib.closing(values):
                for group, value in zip(groups, values, strict=True):
                    own = [reports.pop(id(shard)) for shard in group]
                    self._pass_on(own)
                    yield value, own

    def _pass_on(self, reports: Sequence[Report]) -> None:
        for report in reports:
            for finding in report.findings:
                self.source.warn(finding)
            for note in report.notes:
                listener().note(note)


def detached(scanner: Scanner) -> Scanner:
    """The scanner as it goes to the workers, who give it a shard for a source."""
    return replace(
        scanner,
        source=Source([]),
        layout=fit_to_source(scanner.layout, scanner.source),
        options=replace(scanner.options, scheduler=None),
    )


def pass_bytes(scanner: Scanner, keep: Sequence[str] = ()) -> int:
    """What a task holds that reads, and works on a few copies of a batch."""
    batch_bytes = scanner.batch_rows * (8 * scanner.layout.width + 32)
    return scanner.reading_bytes(keep)(scanner.batch_rows, scanner.chunk_rows) + 2 * batch_bytes


def _listed(work: Callable[[Source], Result], source: Source) -> list[Result]:
    return [work(source)]


def _for_inputs(work: Callable[[Any], Result], source: Source) -> list[Result]:
    return [work(item) for item in source.inputs]
