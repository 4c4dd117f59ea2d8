"""What both executors offer, and the scan of one shard, which both are made of."""

import abc
import contextlib
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeVar

from streamclust.core.passes import Pass, ShardContext
from streamclust.encoding.batches import Counts, EncodedBatch
from streamclust.encoding.reader import Reader
from streamclust.io.choosing.survey import Tally
from streamclust.io.digests import Digest
from streamclust.io.files import FileInput, is_file
from streamclust.io.inputs import Input
from streamclust.io.source import Source

Result = TypeVar("Result")
Job = Pass[EncodedBatch, Any, Result]

FAN_IN = 4  # states merged at a time; more would take more memory, and fewer more merges


class Scanned(NamedTuple):
    """A pass's state or result, and what is known of the rows that it covers."""

    value: Any
    counts: Counts = Counts()
    digests: dict[int, Digest] = {}  # noqa: RUF012 (never written to) by each file's `serial`

    def digest_of(self, item: Input) -> Digest | None:
        return self.digests.get(item.file.serial) if is_file(item) else None


class Progress(NamedTuple):
    item: Input
    scanned: Scanned  # of all rows so far; valid until the next is asked for, unless `is_whole`
    is_whole: bool  # whether `item` has been read to its end


class Executor(abc.ABC):
    has_workers = False

    def __init__(self, source: Source) -> None:
        self.source = source
        self.scans = 0  # so far

    @abc.abstractmethod
    def run(self, stage: str, reader: Reader, job: Job[Any], held_bytes: int = 0) -> Scanned:
        """The result of one scan. `stage` names it to the user.

        `held_bytes` is the most that the pass holds beside its batches.
        """

    @abc.abstractmethod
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
        """Carry the state `earlier` on through some of the source's inputs, and leave it as it is.

        It yields after each input that has rows, and may yield within one. It may take up such a
        `checkpoint`, if that is in the first of them. The result does not depend on that.
        """

    def number_rows(self) -> None:  # noqa: B027 (a single shard starts at row 0)
        """Let each shard know its first row, if that needs no scan."""

    @abc.abstractmethod
    def survey(self, names: Sequence[str]) -> dict[str, Tally]:
        """Count what some columns hold, as is needed before an encoder is chosen."""

    @abc.abstractmethod
    def map_files(
        self, stage: str, function: Callable[[Any], Result], files: Sequence[FileInput]
    ) -> list[Result]:
        """A small result for each of some files, from where they can be read."""


def scan_shard(
    reader: Reader, job: Job[Any], shard: Source, earlier: Scanned | None = None, start: int = 0
) -> Generator[tuple[Scanned, EncodedBatch | None]]:
    """The state after each batch, and last the closed one, with no batch.

    With `earlier`, that state goes on, and has had the shard's first `start` rows already.
    """
    files = [*filter(is_file, shard.inputs)] if reader.hashes_whole else []

    def wants_digest(item: FileInput) -> bool:
        """The scan may change the answer, by what it passes over."""
        return bool(reader.hashes_whole and reader.hashes_whole(item))

    for item in files:
        item.wants_digest = wants_digest(item)
    with contextlib.ExitStack() as resources:
        state, counts, _ = earlier or Scanned(job.start(ShardContext(shard, resources)))
        batches = reader.batches(shard, job.keep, start, counts.rows_read - start)
        for batch in resources.enter_context(contextlib.closing(batches)):
            state, counts = job.update(state, batch), counts + batch.counts
            yield Scanned(state, counts), batch
    digests = {item.file.serial: item.hashed(wants_digest(item)) for item in files}
    yield Scanned(job.close(state), counts, digests), None


def merged(job: Job[Any], first: Scanned, later: Scanned) -> Scanned:
    digests = dict(first.digests)
    for serial, digest in later.digests.items():
        digests[serial] = digests.get(serial, Digest()) + digest
    state = job.merge(first.value, later.value, first.counts.rows_read)
    return Scanned(state, first.counts + later.counts, digests)
