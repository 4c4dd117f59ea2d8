"""CLARA (Kaufman and Rousseeuw, 1990): PAM on samples of the entries, each a dask task.

The book's small uniform samples cost much quality, so these are larger and stand for all entries.
After PAM, entries outside the sample are offered as swaps too: all of a small summary, or else the
central ones. The medoids are then recentred and scored on all entries. Cost for a sample of s:
(m + s) s d time, and s^2 memory.
"""

import functools

import numpy as np

from streamclust.arrays import Ints, read_only
from streamclust.clustering import Clustering
from streamclust.errors import OptionError
from streamclust.kernels.nearest import nearest_centers
from streamclust.kernels.threads import thread_count, using_threads
from streamclust.methods.medians import in_standard_order
from streamclust.methods.medians import resume as resume
from streamclust.methods.medoids.nearby import recentered, recentering_bytes
from streamclust.methods.medoids.refine import refine, refining_bytes
from streamclust.methods.medoids.sampling import sample_entries
from streamclust.methods.medoids.scheduling import check_scheduler, map_tasks
from streamclust.methods.medoids.search import best_medoids, first_least, search_bytes
from streamclust.methods.medoids.sites import Sites, describe_medoids, strip_bytes
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary

__all__ = ["bytes_needed", "check_options", "check_scheduler", "cluster", "refine"]

_FEWEST_SAMPLES, _MOST_SAMPLES, _ENTRIES_PER_SAMPLE = 4, 16, 3000
_SMALL = 4096  # entries; up to here, a run can afford to try every one against all


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    assert options.n_clusters is not None
    ordered, n_samples = in_standard_order(summary, space), _n_samples(summary.size, options)
    job = functools.partial(_run, ordered, space, options.n_clusters, _sample_size(options))
    rng = np.random.default_rng(options.random_state)
    n_local = min(thread_count(), _runs_at_once(summary.size, summary.width, options))
    found, costs = zip(
        *map_tasks(job, rng.spawn(n_samples), options.scheduler, n_local), strict=True
    )
    chosen = ordered.take(found[first_least(np.array(costs))])
    return describe_medoids(summary, space, chosen.exemplars, chosen.row_numbers)


def check_options(options: Options) -> None:
    """Refuse now what `cluster` would refuse after the scan."""
    _sample_size(options)
    check_scheduler(options.scheduler)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    runs = _run_bytes(n_entries, width, options) * _runs_at_once(n_entries, width, options)
    return 8 * n_entries * (3 * width + 8) + runs + refining_bytes(width, options)


def _sample_size(options: Options) -> int:
    n_clusters = options.n_clusters or 1
    size = options.sample_size or min(1000 + 10 * n_clusters, max(4000, 2 * n_clusters))
    if size < n_clusters:
        raise OptionError(
            f"A sample of {size} entries cannot hold {n_clusters} medoids. "
            "Raise --sample-size, or leave it out."
        )
    return size


def _n_samples(n_entries: int, options: Options) -> int:
    return options.n_init or min(
        max(n_entries // _ENTRIES_PER_SAMPLE, _FEWEST_SAMPLES), _MOST_SAMPLES
    )


def _run_bytes(n_entries: int, width: int, options: Options) -> int:
    size, n_clusters = min(_sample_size(options), n_entries), options.n_clusters or 1
    n_points = n_entries if n_entries <= _SMALL else size
    swaps = search_bytes(n_points, n_clusters, 1) + strip_bytes(n_points, width, options)
    return 8 * size * (size + 6 * width) + swaps + recentering_bytes(n_entries, width, n_clusters)


def _runs_at_once(n_entries: int, width: int, options: Options) -> int:
    """As many as fit in a quarter of the memory."""
    fitting = options.memory // 4 // _run_bytes(n_entries, width, options)
    return max(1, min(fitting, _n_samples(n_entries, options)))


def _run(
    summary: Summary, space: Space, n_clusters: int, size: int, rng: np.random.Generator
) -> tuple[Ints, float]:
    """One sample's medoids and their cost on all entries. The runs themselves fill the cores."""
    # Arrays may come off the network read-only, for which kernels would compile anew.
    summary = Summary._make(np.require(array, requirements=["W", "A"]) for array in summary)
    space = Space(space.scale.copy(), space.metric, space.p)
    with using_threads(1):
        ids, sample = sample_entries(summary, space, size, rng)
        matrix = read_only(Sites.of(sample, space).distances_from(slice(None)))
        medoids = ids[best_medoids(matrix, sample.weights, n_clusters, 1, rng)]
        del matrix
        if size < summary.size <= _SMALL:
            medoids = Sites.of(summary, space).settled(medoids, rng.permutation(summary.size))
        elif size < summary.size:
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
