"""The entries that a method wants, and the memory that it takes."""

from collections.abc import Callable
from dataclasses import replace

from streamclust.core.summary import entries_bytes
from streamclust.core.threads import PLANNED_THREADS, fewer_threads, threads_bytes
from streamclust.kernels.threads import limit_threads, using_threads
from streamclust.machine.allocator import release_unused
from streamclust.machine.limits import MemoryLimits
from streamclust.messages.message import Message
from streamclust.methods.checks import lacks_k
from streamclust.methods.registry import method_named
from streamclust.options import Options

_FEWEST_CONDENSED = 1024


def method_bytes(options: Options, size: int, width: int, threads: int = PLANNED_THREADS) -> int:
    """What the method takes for a summary of this size."""
    with using_threads(threads):
        return int(method_named(options.method).bytes_needed(size, width, options))


def make_room(options: Options, spare: int, needed: Callable[[int], int]) -> None:
    """Limit the threads of phase 2, which takes `needed(threads)` of the plan's `spare` bytes."""
    limits = MemoryLimits.of(options)

    def total(threads: int) -> int:
        return limits.planned - spare + needed(threads) + threads_bytes(threads)

    threads = next((count for count in fewer_threads() if total(count) <= limits.available), 1)
    limits.require(total(threads), can_shrink=True)
    limit_threads(threads)
    if 2 * total(threads) > limits.available:  # many readers leave more behind than was planned
        release_unused()


def fewest_for_method(options: Options) -> int:
    """A summary is never condensed below this: the answer would be too rough to be worth having."""
    return max(_FEWEST_CONDENSED, 2 * options.most_clusters)


def default_entries(options: Options) -> int:
    return method_named(options.method).default_entries(options)


def least_method_bytes(options: Options, budget: int, width: int) -> int:
    if lacks_k(options):
        return 0
    fewest = min(budget, fewest_for_method(options))
    condensed = entries_bytes(budget, width) + method_bytes(options, fewest, width)
    return min(method_bytes(options, budget, width), condensed)


def cheaper_way(options: Options, width: int) -> Message | str:
    """What a refusal for lack of memory says first, if full covariances are to blame."""
    if not method_named(options.method).takes("covariance"):
        return ""
    size = fewest_for_method(options)
    full = method_bytes(options, size, width)
    if full < 2 * method_bytes(replace(options, covariance="diagonal"), size, width):
        return ""
    return Message(
        "Full covariances of {width:,} columns take about {size:,}MB; {--covariance:diagonal} "
        "takes far less.",
        width=width,
        size=-(-full // 10**6),
    )
