"""What a task does on a worker. All that goes in and out is pickled by us, as plain bytes.

So the scheduler needs no streamclust, dask knows each result's true size, and a task that is run
again finds its arguments unchanged.
"""

import contextlib
import ctypes
import functools
import os
import pickle
import platform
import threading
from collections.abc import Hashable, Iterator
from typing import Any, NamedTuple

import streamclust
from streamclust.errors import OptionError, StreamclustError
from streamclust.feedback import Listener, listening, logged
from streamclust.kernels.threads import using_threads
from streamclust.scheduling import this_worker

_WORKER_BYTES = 300 * 10**6  # a worker with its libraries and compiled kernels
_REUSED_BYTES = 16 << 20  # the largest array whose memory malloc keeps
_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h

# A pickled `Report` or error, and a pickled value, which is empty after an error.
Outcome = tuple[bytes, bytes]


class Report(NamedTuple):
    """What the client hears of each shard. The rest stays on the workers until it is merged."""

    rows_by_input: list[int]
    empty_rows: int
    warnings_by_topic: dict[Hashable, str]
    notes: list[str]


class _Silence(Listener):
    def warn(self, text: str) -> None:
        """The client says it, once for all shards."""


def work_on(version: str, task_bytes: int, work: bytes, shard: bytes, *partition: Any) -> Outcome:
    """Call `work` with the shard as a source."""
    try:
        with _admitted(version, task_bytes), listening(_Silence()), logged() as log:
            own = pickle.loads(shard)
            own.check_visible(worker_name())
            with own.opened(*partition) as source:
                value = pickle.loads(work)(source)
    except StreamclustError as error:
        if isinstance(error.__cause__, OSError):
            raise  # such a fault may pass, so dask tries again
        return pickle.dumps(error), b""
    report = Report(source.rows_by_input, source.empty_rows, source.warnings_by_topic, log.notes)
    return pickle.dumps(report), pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def join_all(version: str, task_bytes: int, join: bytes, *outcomes: Outcome) -> Outcome:
    """Fold the values from left to right. `join` may change its arguments."""
    if not all(value for _, value in outcomes):
        return b"", b""
    with _admitted(version, task_bytes):
        values = (pickle.loads(value) for _, value in outcomes)
        joined = functools.reduce(pickle.loads(join), values)
        return b"", pickle.dumps(joined, pickle.HIGHEST_PROTOCOL)


def worker_name() -> str:
    worker = this_worker()
    return "A task" if worker is None else f"The dask worker at {worker.address}"


@contextlib.contextmanager
def _admitted(version: str, task_bytes: int) -> Iterator[None]:
    """Take one thread, as dask has counted, once the worker's memory has room for the task."""
    if version != streamclust.__version__:
        raise OptionError(
            f"{worker_name()} has streamclust {streamclust.__version__}, but this machine has "
            f"{version}. Install the same version on all of them."
        )
    worker = this_worker()
    limit = worker and worker.memory_manager.memory_limit
    if limit and limit < _WORKER_BYTES + task_bytes:
        raise OptionError(
            f"{worker_name()} may use {limit / 1e6:,.0f}MB, which is too little for this job. "
            f"Start it with at least --memory-limit {(_WORKER_BYTES + task_bytes) // 10**6 + 1}MB, "
            "or lower --memory."
        )
    place = _places((limit - _WORKER_BYTES) // max(1, task_bytes)) if limit else None
    with place or contextlib.nullcontext(), using_threads(1), _reusing_memory():
        yield


@contextlib.contextmanager
def _reusing_memory() -> Iterator[None]:
    """dask has glibc hand back all memory at once, so each block's arrays would be new pages.

    That takes a fifth of a scan's time. The worker has its own settings again after the task.
    """
    trim = os.environ.get("MALLOC_TRIM_THRESHOLD_", "")
    if not trim.isdecimal() or this_worker() is None or platform.libc_ver()[0] != "glibc":
        yield
        return
    mallopt = ctypes.CDLL(None).mallopt
    mallopt(_TRIM_THRESHOLD, 2 * _REUSED_BYTES)
    mallopt(_MMAP_THRESHOLD, _REUSED_BYTES)
    try:
        yield
    finally:
        mallopt(_TRIM_THRESHOLD, int(trim))
        mallopt(_MMAP_THRESHOLD, int(os.environ.get("MALLOC_MMAP_THRESHOLD_", 128 << 10)))


@functools.lru_cache
def _places(count: int) -> threading.Semaphore:
    return threading.Semaphore(count)
