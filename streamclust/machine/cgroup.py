"""The limits of the container, or other Linux control group, in which the process runs.

A group is bound by its own limits and by those of each group above it. dask reads only some of
these, and takes long to import.
"""

import contextlib
import functools
import math
from collections.abc import Iterator
from pathlib import Path

_MEMBERSHIPS = Path("/proc/self/cgroup")
_MOUNT = Path("/sys/fs/cgroup")
_UNLIMITED = 1 << 60  # version 1 has no word for it, only a huge number


@functools.cache
def cpu_limit() -> int | None:
    """The quota of CPU time, rounded up to whole cores."""
    quotas = [
        *_settings("", "cpu.max"),
        *_settings("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us"),
    ]
    return min((math.ceil(quota / period) for quota, period in quotas if quota > 0), default=None)


@functools.cache
def memory_limit() -> int | None:
    limits = [*_settings("", "memory.max"), *_settings("memory", "memory.limit_in_bytes")]
    return min((limit for (limit,) in limits if 0 < limit < _UNLIMITED), default=None)


def _settings(controller: str, *names: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group that has them. Version 2 names no controller."""
    for folder in _folders(controller):
        with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
            yield [int(word) for name in names for word in (folder / name).read_text().split()]


def _folders(controller: str) -> set[Path]:
    """A container may see its own group at the top of the mount, whatever that group's path."""
    folders = {_MOUNT / controller}
    with contextlib.suppress(OSError, ValueError):
        for line in _MEMBERSHIPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                group = Path(path.lstrip("/"))
                for mount in (controller, controllers):
                    folders |= {_MOUNT / mount / above for above in (group, *group.parents)}
    return folders
