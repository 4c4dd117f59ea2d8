"""Spread kernel calls over the cores. No result may depend on how the work is cut."""

import contextlib
import functools
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import ContextVar
from itertools import pairwise
from typing import Any

import numba
import numpy as np
from numpy.typing import NDArray

from streamclust.machine.cgroup import cpu_limit

# Waking a thread costs about as much as this many multiply-adds.
_WORK_PER_THREAD = 4_000_000

_n_jobs: ContextVar[int | None] = ContextVar("n_jobs", default=None)
_in_background: set[int] = set()  # the threads that are busy with other work

_blas_lock = threading.Lock()
_blas_settings: list[Any] = []  # what each open `limiting_blas` block found, the caller's first


@contextlib.contextmanager
def using_threads(n_jobs: int | None) -> Iterator[None]:
    """Set the thread count for the calling thread. As in scikit-learn, -1 is all, -2 one less."""
    token = _n_jobs.set(n_jobs)
    try:
        yield
    finally:
        _n_jobs.reset(token)


def limit_threads(most: int) -> None:
    """Take no more threads than this until the enclosing `using_threads` block ends."""
    _n_jobs.set(min(most, thread_count()))


def thread_count() -> int:
    n_jobs = _n_jobs.get() or -1
    return n_jobs if n_jobs > 0 else max(1, _core_count() + 1 + n_jobs)


def _core_count() -> int:
    """numba heeds the process's affinity, but not a container's quota."""
    cores: int = numba.config.NUMBA_NUM_THREADS
    return min(cores, cpu_limit() or cores)


def threads_for(work: float) -> int:
    """How many threads are worth waking for about `work` multiply-adds."""
    if work < 2 * _WORK_PER_THREAD:
        return 1
    free_cores = _core_count() - len(_in_background - {threading.get_ident()})
    limit = min(thread_count(), free_cores) if _in_background else thread_count()
    return max(1, min(limit, int(work // _WORK_PER_THREAD)))


@contextlib.contextmanager
def holding_a_core() -> Iterator[None]:
    """Mark background work, such as decoding: threads that queue for a core slow each other."""
    _in_background.add(threading.get_ident())
    try:
        yield
    finally:
        _in_background.discard(threading.get_ident())


@contextlib.contextmanager
def limiting_blas() -> Iterator[None]:
    """Let NumPy's BLAS use one thread. More would fight ours, and change the order of its sums.

    The setting is the whole process's, so the last block to end restores it. The first use takes
    some milliseconds, so put this only round code that does call BLAS. It also decorates.
    """
    with _blas_lock:
        _blas_settings.append(_blas().info())
        _set_blas_threads(1)
    try:
        yield
    finally:
        with _blas_lock:
            found = _blas_settings.pop()
            if not _blas_settings:
                _set_blas_threads(found)


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _set_blas_threads(limits: Any) -> None:
    _blas().limit(limits=limits)
    # threadpoolctl now ignores other threads until a block of this one ends, so end an empty one.
    with _blas().limit(limits=None):
        pass


def run_ranges(task: Callable[[int, int], object], bounds: Sequence[int]) -> None:
    """Call `task(start, stop)` for each neighbouring pair of `bounds`, a thread for each."""
    own, *others = pairwise(bounds)
    futures = [_pool(os.getpid()).submit(task, *other) for other in others]
    try:
        task(*own)
        for future in futures:
            future.result()
    except BaseException:
        wait(futures)  # they are still writing to the caller's arrays
        raise


def run_split(task: Callable[[int, int], object], n_items: int, work_per_item: float) -> None:
    """Call `task(start, stop)` on equal ranges that cover `n_items`."""
    parts = min(n_items, threads_for(n_items * work_per_item))
    if parts > 1:
        run_ranges(task, [n_items * part // parts for part in range(parts + 1)])
    else:
        task(0, n_items)


def run_balanced(task: Callable[[int, int], object], work: NDArray[Any]) -> None:
    """Call `task(start, stop)` on ranges of items that share their `work` evenly."""
    running = work.cumsum()
    parts = min(len(work), threads_for(running[-1]))
    if parts > 1:
        cuts = np.searchsorted(running - work / 2, running[-1] * np.arange(1, parts) / parts)
        run_ranges(task, [0, *cuts.tolist(), len(work)])
    else:
        task(0, len(work))


@functools.cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """One pool for each process, since a forked child inherits no threads. It grows on demand."""
    return ThreadPoolExecutor(max_workers=1024, thread_name_prefix="streamclust")
