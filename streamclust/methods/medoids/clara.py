"""CLARA (Kaufman and Rousseeuw, 1990): PAM on samples of the entries, each a dask task.

The book's small uniform samples cost much quality, so these are larger and stand for all entries.
Each sample's medoids are recentred and scored on all entries. Entries outside the sample are
offered as swaps too: in a small summary all of them, to the best sample; or else the central ones,
to each. Cost for a sample of s: (m + s) s d time, and s^2 memory.
"""

import functools

import numpy as np

from streamclust.arrays import Ints, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.kernels.nearest import nearest_centers
from streamclust.kernels.threads import thread_count, using_threads
from streamclust.machine.scheduling import this_worker
from streamclust.messages.message import Message
from streamclust.methods.medoids import pam
from streamclust.methods.medoids.medians import in_standard_order, resume
from streamclust.methods.medoids.nearby import recentered, recentering_bytes
from streamclust.methods.medoids.refine import refine, refining_bytes
from streamclust.methods.medoids.sampling import sample_entries
from streamclust.methods.medoids.scheduling import check_scheduler, map_tasks
from streamclust.methods.medoids.search import best_medoids, cheapest, search_bytes
from streamclust.methods.medoids.sites import Sites, describe_medoids, strip_bytes
from streamclust.methods.method import DEFAULT_ENTRIES, Method, entries_for_k
from streamclust.options import Options
from streamclust.options.engine import METRICS

# The usual and the most samples; a large summary gets one for so many entries.
_SAMPLES, _MOST_SAMPLES, _ENTRIES_PER_SAMPLE = 4, 16, 3000
# Multiply-adds, to find each entry's nearest in a sample. Past this, half as many samples save 40%
# of the time and lose under 0.1%.
_CHEAP_SAMPLE = 1 << 27
_SMALL = 4096  # entries; up to here, every one can be tried against all


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    size = _sample_size(options)
    if size >= summary.size:  # every sample would be the whole
        return pam.cluster(summary, space, options)
    ordered, rng = in_standard_order(summary, space), np.random.default_rng(options.random_state)
    generators = rng.spawn(_n_samples(summary.size, summary.width, options))
    n_local = min(thread_count(), _runs_at_once(summary.size, summary.width, options))
    n_threads = thread_count() // n_local
    job = functools.partial(_run, ordered, space, options.most_clusters, size, n_threads)
    found, costs = zip(*map_tasks(job, generators, options.scheduler, n_local), strict=True)
    medoids = found[cheapest(costs)]
    if summary.size <= _SMALL:
        medoids = Sites.of(ordered, space).settled(medoids, rng.permutation(summary.size))
    return describe_medoids(summary, space, ordered.take(medoids))


def check_options(options: Options) -> None:
    """Refuse now what `cluster` would refuse after the scan."""
    _sample_size(options)
    check_scheduler(options.scheduler)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    if _sample_size(options) >= n_entries:
        return pam.bytes_needed(n_entries, width, options)
    n_runs = min(thread_count(), _runs_at_once(n_entries, width, options))
    runs = _run_bytes(n_entries, width, options) * n_runs
    return max(8 * n_entries * (3 * width + 8) + runs, refining_bytes(n_entries, width, options))


def _sample_size(options: Options) -> int:
    n_clusters = options.most_clusters
    size = options.sample_size or min(1000 + 10 * n_clusters, max(4000, 2 * n_clusters))
    if size < n_clusters:
        raise OptionError(
            Message(
                "A sample of {size} entries cannot hold {k} medoids. "
                "Raise {--sample-size}, or leave it out.",
                size=size,
                k=n_clusters,
            )
        )
    return size


def _n_samples(n_entries: int, width: int, options: Options) -> int:
    if options.n_init:
        return options.n_init
    size = _sample_size(options)
    usual = _SAMPLES if n_entries * size * width <= _CHEAP_SAMPLE else _SAMPLES // 2
    fewest = min(usual, n_entries // size)  # more would repeat each other
    return min(max(n_entries // _ENTRIES_PER_SAMPLE, fewest), _MOST_SAMPLES)


def _run_bytes(n_entries: int, width: int, options: Options) -> int:
    size, n_clusters = _sample_size(options), options.most_clusters
    n_points = n_entries if n_entries <= _SMALL else size
    swaps = search_bytes(n_points, n_clusters, 1) + strip_bytes(n_points, width, options)
    return 8 * size * (size + 6 * width) + swaps + recentering_bytes(n_entries, width, n_clusters)


def _runs_at_once(n_entries: int, width: int, options: Options) -> int:
    """As many as fit in a quarter of the memory."""
    fitting = options.memory // 4 // _run_bytes(n_entries, width, options)
    return max(1, min(fitting, _n_samples(n_entries, width, options)))


def _run(
    summary: Summary,
    space: Space,
    n_clusters: int,
    size: int,
    n_threads: int,
    rng: np.random.Generator,
) -> tuple[Ints, float]:
    """One sample's medoids and their cost on all entries."""
    # Arrays may come off the network read-only, for which kernels would compile anew.
    summary = Summary._make(np.require(array, requirements=["W", "A"]) for array in summary)
    space = Space(space.scale.copy(), space.metric, space.p)
    with using_threads(1 if this_worker() else n_threads):  # a cluster's tasks fill its cores
        ids, sample = sample_entries(summary, space, size, rng)
        matrix = Sites.of(sample, space).all_distances()
        medoids = ids[best_medoids(matrix, sample.weights, n_clusters, 1, rng)]
        del matrix
        if summary.size > _SMALL:
            offered = _most_central(summary, space, medoids, size)
            medoids = Sites.of(sample, space, summary.exemplars).settled(medoids, offered)
        return recentered(summary, space, medoids)


def _most_central(summary: Summary, space: Space, medoids: Ints, count: int) -> Ints:
    """The entries nearest their medoids, for the size of their clusters."""
    means, centers = read_only(summary.means), summary.exemplars[medoids]
    labels = nearest_centers(means, centers, space.scale)
    distances = space.distances_to(means, centers, labels)
    sums, sizes = np.bincount(labels, distances)[labels], np.bincount(labels)[labels]
    return np.argsort(distances / (sums + 1e-300) * sizes, kind="stable")[:count]


METHOD = Method(
    name="clara",
    metrics=METRICS,
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=("n_init", "sample_size"),
    check=check_options,
    # Its time hardly grows with the entries, so it can afford more of them.
    default_entries=functools.partial(entries_for_k, least=2 * DEFAULT_ENTRIES),
    refine=refine,
    default_refine=1,
    resume=resume,
    k_search="guided",
    has_medoids=True,
)
