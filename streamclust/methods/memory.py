"""The entries that a method wants, and the memory that it takes."""

from collections.abc import Callable

from streamclust.core.summary import entries_bytes
from streamclust.core.threads import PLANNED_THREADS, fewer_threads, threads_bytes
from streamclust.io.sizes import release_unused
from streamclust.kernels.threads import limit_threads, using_threads
from streamclust.machine.limits import MemoryLimits
from streamclust.methods import lacks_k, load_method
from streamclust.options import Options

_DEFAULT_ENTRIES = 4096
_FEWEST_CONDENSED = 1024


def method_bytes(options: Options, size: int, width: int, threads: int = PLANNED_THREADS) -> int:
    """What the method takes for a summary of this size."""
    with using_threads(threads):
        return int(load_method(options.method).bytes_needed(size, width, options))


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
    return max(_FEWEST_CONDENSED, 2 * (options.n_clusters or 1))


def default_entries(options: Options) -> int:
    """Some 32 entries for each cluster cost about 1% of squared error; a huge k gets fewer."""
    if options.eps is not None:  # entries must be narrower than that radius, or it is refused
        return 4 * _DEFAULT_ENTRIES
    method, n_clusters = options.method, options.n_clusters or 1
    # CLARA's time hardly grows with the entries, while PAM and DIANA compare all pairs of them.
    least = 2 * _DEFAULT_ENTRIES if method == "clara" else _DEFAULT_ENTRIES
    most = 2 * _DEFAULT_ENTRIES if method in ("pam", "diana") else 1 << 16
    return max(least, min(32 * n_clusters, most), 4 * n_clusters)


def least_method_bytes(options: Options, budget: int, width: int) -> int:
    if lacks_k(options):
        return 0
    fewest = min(budget, fewest_for_method(options))
    condensed = entries_bytes(budget, width) + method_bytes(options, fewest, width)
    return min(method_bytes(options, budget, width), condensed)
