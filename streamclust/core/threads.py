"""How many threads a job's memory has room for."""

import contextlib
from collections.abc import Iterator

from streamclust.kernels.threads import limit_threads, thread_count, using_threads
from streamclust.machine.limits import MemoryLimits
from streamclust.options import Options

PLANNED_THREADS = 2  # so that a full plan still lets one thread read while another learns
_THREAD_BYTES = 4 * 10**6  # for each further one
_MOST_READING_BYTES = 300 * 10**6  # of a text file on any number of threads


@contextlib.contextmanager
def using_affordable_threads(n_jobs: int | None, options: Options) -> Iterator[None]:
    """As `using_threads`, within the memory. It covers the work that comes before any plan."""
    with using_threads(n_jobs):
        if thread_count() > PLANNED_THREADS:
            available = MemoryLimits.of(options).available
            # The threads themselves get a share, since each may hold blocks of a file too.
            room = max(available // 8, (available - _MOST_READING_BYTES) // 2)
            limit_threads(PLANNED_THREADS + max(0, room) // _THREAD_BYTES)
        yield


def fewer_threads() -> list[int]:
    """From all that may be used down to one, in few steps: each may cost a look into a file."""
    counts = [thread_count()]
    while counts[-1] > 1:
        counts.append(counts[-1] * 2 // 3)
    return counts


def threads_bytes(threads: int) -> int:
    return _THREAD_BYTES * max(0, threads - PLANNED_THREADS)
