"""Share `--memory` out among reading, the tree and phase 2, before anything is allocated.

The plan rests on sizes alone, never on what the process happens to hold, so it is repeatable.
"""

import functools
import math
from collections.abc import Callable
from typing import NamedTuple

from streamclust.errors import OptionError
from streamclust.kernels.threads import thread_count
from streamclust.methods import lacks_k, load_method
from streamclust.options import Options
from streamclust.options.engine import TIGHT_MEMORY, ProcessCap
from streamclust.tree.blocks import block_sizes

# Python, NumPy, Arrow and numba with its compiled kernels, as measured, with some slack.
_INTERPRETER_BYTES = 230 * 10**6
_THREAD_BYTES = 4 * 10**6
# A run that compiles keeps this much more. Under a tight cap, another process compiles beforehand.
_COMPILER_BYTES = 200 * 10**6
_DEFAULT_ENTRIES = 4096
_FEWEST_ENTRIES, _FEWEST_CONDENSED = 256, 1024
_BATCH_BYTES = (8 << 20, 2 << 20, 1 << 19)  # the sizes of batch that are tried, best first

ReadingBytes = Callable[[int], int]  # the memory that reading takes, given the rows in a batch


class Plan(NamedTuple):
    max_entries: int
    batch_rows: int
    scan_bytes: int  # what reading and the growing tree take
    method_bytes: int  # what is left for phase 2, once the scan has given its memory back
    note: str | None = None


def plan_memory(options: Options, width: int, reading_bytes: ReadingBytes, trees: int = 1) -> Plan:
    """The largest plan that fits. `trees` counts the finished trees that are held at once."""
    n_clusters = options.n_clusters or 1
    wanted = options.max_entries or default_entries(options)
    fewest = options.max_entries or min(wanted, max(_FEWEST_ENTRIES, 2 * n_clusters))
    readings = functools.cache(reading_bytes)
    budget = wanted
    while True:
        held = _overhead(options) + (trees - 1) * entries_bytes(budget, width)
        sizes, growing = _batch_sizes(width), _growing_tree_bytes(budget, width)
        # Small batches are slow, so a tree that takes more than reading does gives way first.
        is_tree_larger = budget > fewest and growing > readings(sizes[0])
        for batch_rows in sizes[:1] if is_tree_larger else sizes:
            scan = readings(batch_rows) + growing
            # Allocators keep some of what the readers have freed.
            after_scan = held + entries_bytes(budget, width) + readings(batch_rows) // 2
            needed = max(held + scan, after_scan + _least_method_bytes(options, budget, width))
            if needed <= options.memory:
                note = (
                    f"Keeping at most {budget:,} entries, not {wanted:,}, to stay within --memory."
                )
                spare = options.memory - after_scan
                return Plan(budget, batch_rows, scan, spare, note if budget < wanted else None)
        if budget == fewest:
            raise _too_small(options, needed)
        budget = max(fewest, budget * 3 // 4)


def require_memory(options: Options, held_bytes: int) -> None:
    if (spare := spare_bytes(options, held_bytes)) < 0:
        raise too_small(options, -spare)


def fewest_for_method(options: Options) -> int:
    """A summary is never condensed below this: the answer would be too rough to be worth having."""
    return max(_FEWEST_CONDENSED, 2 * (options.n_clusters or 1))


def plan_reading(options: Options, width: int, reading_bytes: ReadingBytes, held_bytes: int) -> int:
    """The rows in a batch, for a scan that learns nothing."""
    for batch_rows in _batch_sizes(width):
        copies = 2 * batch_rows * (8 * width + 32)
        needed = _overhead(options) + held_bytes + reading_bytes(batch_rows) + copies
        if needed <= options.memory:
            return batch_rows
    raise _too_small(options, needed)


def spare_bytes(options: Options, held_bytes: int) -> int:
    """What phase 2 may take, when no data is read."""
    return options.memory - _overhead(options) - held_bytes


def default_entries(options: Options) -> int:
    """Some 32 entries for each cluster cost about 1% of squared error; a huge k gets fewer."""
    if options.eps is not None:  # entries must be narrower than that radius, or it is refused
        return 4 * _DEFAULT_ENTRIES
    method, n_clusters = options.method, options.n_clusters or 1
    # CLARA's time hardly grows with the entries, while PAM and DIANA compare all pairs of them.
    least = 2 * _DEFAULT_ENTRIES if method == "clara" else _DEFAULT_ENTRIES
    most = 2 * _DEFAULT_ENTRIES if method in ("pam", "diana") else 1 << 16
    return max(least, min(32 * n_clusters, most), 4 * n_clusters)


def entries_bytes(n_entries: int, width: int) -> int:
    return n_entries * (24 * width + 48)


def too_small(options: Options, further_bytes: int) -> OptionError:
    return _too_small(options, options.memory + further_bytes)


def _least_method_bytes(options: Options, budget: int, width: int) -> int:
    if lacks_k(options):
        return 0
    needs = load_method(options.method).bytes_needed
    fewest = min(budget, fewest_for_method(options))
    condensed = entries_bytes(budget, width) + needs(fewest, width, options)
    return int(min(needs(budget, width, options), condensed))


def _growing_tree_bytes(budget: int, width: int) -> int:
    # A block can add over a budget's worth of entries before they are merged.
    entries = entries_bytes(5 * budget // 2, width) + 8 * budget * (width + 32)
    return entries + block_sizes(width, budget)[1] * (8 * width + 128)


def _batch_sizes(width: int) -> list[int]:
    """Powers of two, so that batches are whole blocks of the tree or add up to them."""
    return [1 << min(16, max(1, size // (8 * width)).bit_length() - 1) for size in _BATCH_BYTES]


def _overhead(options: Options) -> int:
    if not isinstance(options.memory, ProcessCap):
        return 0
    compiler = _COMPILER_BYTES if options.memory >= TIGHT_MEMORY else 0
    return _INTERPRETER_BYTES + compiler + _THREAD_BYTES * thread_count()


def _too_small(options: Options, needed: int) -> OptionError:
    if isinstance(options.memory, ProcessCap) and options.memory < TIGHT_MEMORY <= needed + 10**6:
        needed += _COMPILER_BYTES
    return OptionError(
        f"--memory {options.memory / 1e6:g}MB is too little for this job. "
        f"Give it at least --memory {math.ceil(needed / 1e6)}MB."
    )
