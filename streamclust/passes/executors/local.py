"""Run passes on this machine. The source is one shard, and threads share the work on each batch."""

import contextlib
import copy
from collections.abc import Callable, Generator, Sequence
from typing import Any

from streamclust.core.passes import ShardContext
from streamclust.encoding.encoder import Encoder
from streamclust.encoding.matrix import Matrix
from streamclust.encoding.reader import Reader
from streamclust.feedback import listener
from streamclust.io.choosing.survey import Tally, survey
from streamclust.io.files import FileInput
from streamclust.io.inputs import Input
from streamclust.io.source import Source
from streamclust.messages.message import Message
from streamclust.passes.executors.base import Executor, Job, Progress, Result, Scanned, scan_shard


class LocalExecutor(Executor):
    def run(self, stage: str, reader: Reader, job: Job[Any], held_bytes: int = 0) -> Scanned:
        self.scans += 1
        listener().advance(stage, 0)
        with contextlib.closing(scan_shard(reader, job, self.source)) as steps:
            for scanned, encoded in steps:
                if encoded is not None:
                    listener().advance(stage, scanned.counts.rows_read, encoded.raw.progress)
        self.source.give_warnings()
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
        all_bytes, first_row = Source(inputs).size, earlier.counts.rows_read
        reader, planned_bytes, bytes_done = None, 0, 0
        for item in (item for item in inputs if item.has_rows):
            source, size = Source([item]), item.size or 0
            # Planning looks into the file, so it is done again only for a much larger one.
            if reader is None or size >= 2 * planned_bytes:
                reader, planned_bytes = reader_for(source), size
            begun = checkpoint.scanned if checkpoint and checkpoint.item is item else earlier
            if start := begun.counts.rows_read - earlier.counts.rows_read:
                listener().note(_resuming(item, start))
            listener().advance(stage, earlier.counts.rows_read - first_row)
            steps = scan_shard(reader, job, source, copy.deepcopy(begun), start)
            with contextlib.closing(steps):
                for earlier, encoded in steps:
                    yield Progress(item, earlier, is_whole=encoded is None)
                    if encoded is not None:
                        share = encoded.raw.progress
                        if share is not None and all_bytes:
                            share = (bytes_done + share * size) / all_bytes
                        listener().advance(stage, earlier.counts.rows_read - first_row, share)
            source.give_warnings()
            checkpoint, bytes_done = None, bytes_done + size

    def survey(self, names: Sequence[str]) -> dict[str, Tally]:
        return survey(self.source, names, None)

    def map_files(
        self, stage: str, function: Callable[[Any], Result], files: Sequence[FileInput]
    ) -> list[Result]:
        listener().advance(stage)
        return [function(item) for item in files]


def run_in_memory(matrix: Matrix, encoder: Encoder, job: Job[Result]) -> Result:
    """As `run`, for rows that need no reader."""
    with contextlib.ExitStack() as resources:
        state = job.start(ShardContext(None, resources))
        for batch in matrix.batches(encoder):
            state = job.update(state, batch)
    return job.finish(job.close(state))


def _resuming(item: Input, row: int) -> Message:
    return Message("Resuming {name} at row {row:,}.", kind="resuming", name=item.name, row=row)
