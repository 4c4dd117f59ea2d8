"""Keep a worker under the memory at which dask would pause it, perhaps for ever."""

import contextlib
import functools
import math
import threading
from collections.abc import Iterator
from typing import Any

from streamclust.errors import OptionError
from streamclust.feedback import Log, listener, listening
from streamclust.machine.scheduling import this_worker, worker_name

_WORKER_BYTES = 230 * 10**6  # with its libraries and cached kernels
_COMPILER_BYTES = 270 * 10**6  # which a worker that has compiled never gives back


class _CompilerWatch(Log):
    has_compiled = False

    def compiling(self) -> None:
        self.has_compiled = True


@contextlib.contextmanager
def within_limit(task_bytes: int) -> Iterator[None]:
    """Wait until the worker has room for a task of this size."""
    if (worker := this_worker()) is None:
        yield
        return
    manager = worker.memory_manager
    usable = (manager.memory_limit or math.inf) * (manager.memory_pause_fraction or 1)
    if usable < _WORKER_BYTES + task_bytes // 2:  # an upper estimate, which few tasks reach
        raise _too_little(manager, task_bytes)
    n_fitting = (usable - _WORKER_BYTES - _COMPILER_BYTES) / max(1, task_bytes)
    n_at_once = int(max(1, min(n_fitting, worker.state.nthreads)))
    watch = _CompilerWatch(listener())
    with _slots(n_at_once), listening(watch):
        yield
    if watch.has_compiled and worker.monitor.get_process_memory() > usable:
        raise _too_little(manager, task_bytes)


def _too_little(manager: Any, task_bytes: int) -> OptionError:
    needed = (_WORKER_BYTES + _COMPILER_BYTES + task_bytes) / (manager.memory_pause_fraction or 1)
    return OptionError(
        f"{worker_name()} may use {manager.memory_limit / 1e6:,.0f}MB, which is too little for "
        f"this job. Start it with at least --memory-limit {math.ceil(needed / 1e6)}MB."
    )


@functools.lru_cache
def _slots(count: int) -> threading.Semaphore:
    """One semaphore for all the tasks of this process that may run `count` at a time."""
    return threading.Semaphore(count)
