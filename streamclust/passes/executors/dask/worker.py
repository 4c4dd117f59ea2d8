"""What a task does on a worker. All that goes in and out is pickled by us, as plain bytes.

So the scheduler needs no streamclust, dask knows each result's true size, and a task that is run
again finds its arguments unchanged.
"""

import contextlib
import functools
import pickle
from collections.abc import Iterator
from typing import Any, NamedTuple

import streamclust
from streamclust.errors import OptionError, StreamclustError
from streamclust.feedback import Listener, listener, listening, logged
from streamclust.io.source import Source
from streamclust.kernels.threads import using_threads
from streamclust.machine.scheduling import worker_name
from streamclust.messages.message import Message
from streamclust.passes.executors.dask.limits import within_limit

# A pickled `Report` or error, and a pickled value, which is empty after an error.
Outcome = tuple[bytes, bytes]


class Report(NamedTuple):
    """What the client hears of each shard. The rest stays on the workers until it is merged."""

    rows_by_input: list[int]
    findings: list[Message]
    notes: list[Message]

    def pass_on(self, source: Source) -> None:
        for finding in self.findings:
            source.warn(finding)
        for note in self.notes:
            listener().note(note)


class _Silent(Listener):
    def warn(self, message: Message) -> None:
        """The client says it, once for all shards."""


def work_on(version: str, task_bytes: int, work: bytes, shard: bytes, *partition: Any) -> Outcome:
    """Call `work` with the shard as a source."""
    try:
        with listening(_Silent()), logged() as log, _as_task(version, task_bytes):
            own = pickle.loads(shard)
            own.check_visible(worker_name())
            with own.opened(*partition) as source:
                value = pickle.loads(work)(source)
    except StreamclustError as error:
        if isinstance(error.__cause__, OSError):
            raise  # such a fault may pass, so dask tries again
        return pickle.dumps(error), b""
    report = Report(source.rows_by_input, source.findings, log.notes)
    return pickle.dumps(report), pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def merge_all(version: str, task_bytes: int, merge: bytes, *outcomes: Outcome) -> Outcome:
    """Merge the values from left to right. `merge` may change its arguments."""
    if not all(value for _, value in outcomes):
        return b"", b""
    with _as_task(version, task_bytes):
        values = (pickle.loads(value) for _, value in outcomes)
        value = functools.reduce(pickle.loads(merge), values)
        return b"", pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


@contextlib.contextmanager
def _as_task(version: str, task_bytes: int) -> Iterator[None]:
    """Take one thread, as dask has counted, once the worker's memory has room for the task."""
    if version != streamclust.__version__:
        raise OptionError(
            f"{worker_name()} has streamclust {streamclust.__version__}, but this machine has "
            f"{version}. Install the same version on all of them."
        )
    with within_limit(task_bytes), using_threads(1):
        yield
