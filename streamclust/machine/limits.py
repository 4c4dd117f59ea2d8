"""The two limits on a call's memory: `--memory`, and that of a container.

`--memory` is an option, so it may decide a result. A container's limit belongs to the machine, so
it may only slow a job down or have it refused.
"""

import contextlib
import math
import mmap
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from streamclust.errors import OptionError
from streamclust.machine import cgroup
from streamclust.messages.message import Message

UNLIMITED = 1 << 50
_TIGHT_MEMORY = 10**9  # a command with less has another process compile its kernels

# Python, NumPy, Arrow and numba with its compiled kernels and two threads, with some slack.
_INTERPRETER_BYTES = 238 * 10**6
_COMPILER_BYTES = 200 * 10**6  # a run that compiles keeps this much more
# Compiling one kernel takes up to this much on top of a process's private memory. Most of it is
# the code of the libraries.
_NEXT_KERNEL_BYTES = 190 * 10**6
# What a job holds beside a reader's largest buffer: at the least, and enough for a usual one.
_LEAST_OTHER_BYTES, _AMPLE_OTHER_BYTES = 100 * 10**6, 250 * 10**6

_caps_process: ContextVar[bool] = ContextVar("caps_process", default=False)


@contextlib.contextmanager
def capping_the_process() -> Iterator[None]:
    """Make `--memory` bound the whole process, and not only what streamclust allocates."""
    token = _caps_process.set(True)
    try:
        yield
    finally:
        _caps_process.reset(token)


class MemoryLimits(NamedTuple):
    memory: int
    caps_process: bool
    container: int | None

    @classmethod
    def of(cls, options: object) -> "MemoryLimits":
        """Those of the current call. Options that have no `memory` set no bound."""
        return cls(
            getattr(options, "memory", UNLIMITED), _caps_process.get(), cgroup.memory_limit()
        )

    @property
    def is_tight(self) -> bool:
        """Whether the compiler has no room beside a command's data."""
        return min(self.memory, self.container or self.memory) < _TIGHT_MEMORY

    @property
    def planned(self) -> int:
        """What `--memory` leaves for a job's data. It is the same on every machine."""
        return self.memory - (_overhead(self.memory) if self.caps_process else 0)

    @property
    def available(self) -> int:
        """What both limits leave."""
        if self.container is None:
            return self.planned
        return min(self.planned, self.container - self._container_overhead)

    def tasks_at_once(self, task_bytes: int, in_processes: bool) -> int:
        """How many of dask's local tasks fit. A container counts each further process whole."""
        count = self.available // max(1, task_bytes)
        if in_processes and self.container is not None:
            room, each = self.container - _INTERPRETER_BYTES, _INTERPRETER_BYTES + task_bytes
            if each > room:
                raise self.refusal(each, "A process of dask needs memory too; threads need less.")
            count = min(count, room // each)
        return max(1, count)

    def require(self, needed: int, can_shrink: bool = False) -> None:
        if needed > self.available:
            raise self.refusal(needed, can_shrink=can_shrink)

    def require_to_read(self, held: int, cause: Message | str) -> None:
        """For a reader that is about to take `held` at once, perhaps before any plan is made."""
        if held + _LEAST_OTHER_BYTES > self.available:
            raise self.refusal(held + _AMPLE_OTHER_BYTES, cause)

    def refusal(
        self, needed: int, cause: Message | str = "", can_shrink: bool = False
    ) -> OptionError:
        """The error for a job whose data does not fit.

        `cause` is a sentence that goes first. If the job `can_shrink`, less `--memory` makes it
        take less.
        """
        shortfall = self._shortfall(needed, can_shrink)
        return OptionError(Message.join(" ", [cause, shortfall]) if cause else shortfall)

    def _shortfall(self, needed: int, can_shrink: bool) -> Message:
        enough = _megabytes(_with_overhead(needed) if self.caps_process else needed)
        if self.container is None or needed <= self.container - self._container_overhead:
            return Message(
                "{--memory:{given:g}MB} is too little for this job. "
                "Give it at least {--memory:{enough}MB}.",
                given=self.memory / 1e6,
                enough=enough,
            )
        if not can_shrink or self.available == self.planned:
            advice = Message("with {--memory:{enough}MB} or more", enough=enough)
        else:
            within = self.container - (0 if self.caps_process else self._container_overhead)
            advice = Message("or give {--memory:{n}MB} to plan a smaller job", n=within // 10**6)
        return Message(
            "The container's memory limit of {limit}MB is too little for this job. Raise it to at "
            "least {least}MB, {advice}.",
            limit=self.container // 10**6,
            least=_megabytes(_with_overhead(needed)),
            advice=advice,
        )

    @property
    def _container_overhead(self) -> int:
        assert self.container is not None
        is_compiled_ahead = self.caps_process and self.is_tight
        return _INTERPRETER_BYTES if is_compiled_ahead else _overhead(self.container)


def require_room_to_compile() -> None:
    """Refuse to compile a kernel if the container might be killed for it."""
    if (limit := cgroup.memory_limit()) is None:
        return
    resident, shared = map(int, Path("/proc/self/statm").read_text().split()[1:3])
    needed = (resident - shared) * mmap.PAGESIZE + _NEXT_KERNEL_BYTES
    if needed > limit:
        raise OptionError(
            Message(
                "The container's memory limit of {limit}MB is too little to compile this job's "
                "kernels, whatever {--memory} is. Run it once with a limit of {enough}MB, and keep "
                "the cache folder (NUMBA_CACHE_DIR) for later runs.",
                limit=limit // 10**6,
                enough=_megabytes(needed + _COMPILER_BYTES),
            )
        )


def _overhead(cap: int) -> int:
    return _INTERPRETER_BYTES + (_COMPILER_BYTES if cap >= _TIGHT_MEMORY else 0)


def _with_overhead(needed: int) -> int:
    """The cap on a process that leaves `needed`, even once it is rounded up to megabytes."""
    return needed + _overhead(needed + _INTERPRETER_BYTES + 10**6)


def _megabytes(count: int) -> int:
    return math.ceil(count / 1e6)
