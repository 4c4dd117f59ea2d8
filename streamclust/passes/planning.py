"""Share `--memory` out among reading, the tree and phase 2, before anything is allocated.

A plan has two parts. What can change a result (the budget of entries, the rows in a batch and the
room for a method) follows from sizes and options alone, reckoned for a fixed number of threads. The
machine then gets as many threads, and its readers as long chunks, as the memory has room for.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from streamclust.core.summary import entries_bytes
from streamclust.core.threads import PLANNED_THREADS, fewer_threads, threads_bytes
from streamclust.encoding.encoder import Encoder
from streamclust.encoding.reader import Pace, Reader
from streamclust.feedback import listener
from streamclust.io.source import Source
from streamclust.kernels.threads import limit_threads, thread_count, using_threads
from streamclust.machine.limits import MemoryLimits
from streamclust.messages.message import Message
from streamclust.methods.memory import cheaper_way, default_entries, least_method_bytes
from streamclust.options import Options
from streamclust.passes.executors.base import FAN_IN, Executor
from streamclust.tree.blocks import block_sizes
from streamclust.tree.settings import TreeSettings

_FEWEST_ENTRIES = 256
_BATCH_BYTES = (8 << 20, 2 << 20, 1 << 19)  # the sizes of batch that are tried, best first

ReadingBytes = Callable[[Pace], int]


class Plan(NamedTuple):
    max_entries: int
    pace: Pace
    method_bytes: int  # what is left for phase 2, once the scan has given its memory back


def plan_memory(options: Options, width: int, reading_bytes: ReadingBytes, trees: int = 1) -> Plan:
    """The largest plan that fits. `trees` counts the finished trees that are held at once."""
    limits, reading = MemoryLimits.of(options), functools.cache(reading_bytes)
    wanted = options.max_entries or default_entries(options)
    fewest = options.max_entries or min(wanted, max(_FEWEST_ENTRIES, 2 * options.most_clusters))
    paces = _paces(width)

    def after_scan(budget: int, pace: Pace) -> int:
        # Allocators keep some of what the readers have freed.
        return trees * entries_bytes(budget, width) + reading(pace) // 2

    def needed(budget: int, pace: Pace) -> int:
        finished = (trees - 1) * entries_bytes(budget, width)
        scan = finished + reading(pace) + _growing_tree_bytes(budget, width)
        return max(scan, after_scan(budget, pace) + least_method_bytes(options, budget, width))

    def best_first() -> Iterator[tuple[int, Pace]]:
        budget = wanted
        while budget > fewest:
            # Small batches are slow, so a tree that takes more than reading does gives way first.
            is_tree_larger = _growing_tree_bytes(budget, width) > reading(paces[0])
            yield from ((budget, pace) for pace in paces[: 1 if is_tree_larger else -1])
            budget = budget * 3 // 4
        yield from ((fewest, pace) for pace in paces)

    fitting = (found for found in best_first() if needed(*found) <= limits.planned)
    budget, planned = next(fitting, (fewest, paces[-1]))
    pace = _pace_here(
        limits,
        planned,
        functools.partial(needed, budget),
        lambda: needed(fewest, paces[-1]),
        cheaper_way(options, width),
    )
    if budget < wanted:
        listener().note(
            Message(
                "Keeping at most {budget:,} entries, not {wanted:,}, to stay within {--memory}.",
                kind="entry-budget",
                budget=budget,
                wanted=wanted,
            )
        )
    return Plan(budget, pace, limits.planned - after_scan(budget, planned))


def plan_learning(
    source: Source,
    encoder: Encoder,
    options: Options,
    on_worker: bool,
    keep: Sequence[str] = (),
    trees: int = 1,
) -> Plan:
    def reading_bytes(pace: Pace) -> int:
        return Reader(encoder.for_learning, pace).held_bytes(source, keep, on_worker)

    return plan_memory(options, encoder.most_width, reading_bytes, trees)


def plan_in_memory(encoder: Encoder, options: Options) -> Plan:
    """For rows that need no reader. The growing tree is held beside a copy that answers."""
    width = encoder.most_width
    with using_threads(thread_count()):  # its limit on the threads is for reading alone
        return plan_memory(options, width, lambda pace: 8 * width * pace.batch_rows, trees=2)


def plan_reading(
    executor: Executor, encoder: Encoder, options: Options, keep: Sequence[str], held: int
) -> Reader:
    """For a scan that learns nothing, beside a model of `held` bytes."""
    width = encoder.categories.width if encoder.categories else encoder.most_width
    limits, paces = MemoryLimits.of(options), _paces(width)

    @functools.cache
    def reading(pace: Pace) -> int:
        return Reader(encoder, pace).held_bytes(executor.source, keep, executor.has_workers)

    def needed(pace: Pace) -> int:
        return held + reading(pace) + batches_bytes(pace, width)

    planned = next((pace for pace in paces if needed(pace) <= limits.planned), paces[-1])
    return Reader(encoder, _pace_here(limits, planned, needed, lambda: needed(paces[-1])))


def batches_bytes(pace: Pace, width: int) -> int:
    """For the few copies of a batch that a pass makes."""
    return 2 * pace.batch_rows * (8 * width + 32)


def learning_bytes(settings: TreeSettings) -> int:
    """What a task holds that grows a tree or merges some."""
    budget, width = settings.max_entries, settings.width
    return _growing_tree_bytes(budget, width) + FAN_IN * entries_bytes(budget, width)


def require_memory(options: Options, held_bytes: int) -> None:
    MemoryLimits.of(options).require(held_bytes)


def spare_bytes(options: Options, held_bytes: int) -> int:
    """What phase 2 may take, when no data is read."""
    return MemoryLimits.of(options).planned - held_bytes


def _growing_tree_bytes(budget: int, width: int) -> int:
    # A block can add over a budget's worth of entries before they are merged.
    entries = entries_bytes(5 * budget // 2, width) + 8 * budget * (width + 32)
    return entries + block_sizes(width, budget)[1] * (8 * width + 128)


def _paces(width: int) -> list[Pace]:
    """Best first. Batches are powers of two, to be whole blocks of the tree or add up to them."""
    sizes = [1 << min(16, max(1, size // (8 * width)).bit_length() - 1) for size in _BATCH_BYTES]
    return [*(Pace(rows, rows, PLANNED_THREADS) for rows in sizes), Pace(sizes[-1], sizes[-1], 1)]


def _pace_here(
    limits: MemoryLimits,
    planned: Pace,
    needed: Callable[[Pace], int],
    least: Callable[[], int],
    cause: Message | str = "",
) -> Pace:
    """The quickest that fits on this machine. `least` is what the smallest plan of all needs.

    Its threads are the limit for the rest of the call, since their memory stays taken.
    """
    paces = [planned._replace(threads=count) for count in fewer_threads()]
    paces += [paces[-1]._replace(chunk_rows=max(1, planned.batch_rows // n)) for n in (4, 16)]
    # Shorter batches leave the tree as it is, but change how sums over the rows are rounded.
    paces += [paces[-1]._replace(batch_rows=max(1, planned.batch_rows // n)) for n in (4, 16)]
    if needed(planned) > limits.planned:
        raise limits.refusal(needed(planned), cause)
    for pace in paces:
        if needed(pace) + threads_bytes(pace.threads) <= limits.available:
            limit_threads(pace.threads)
            return pace
    raise limits.refusal(
        min(map(needed, paces[-5:])), cause, can_shrink=least() <= limits.available
    )
