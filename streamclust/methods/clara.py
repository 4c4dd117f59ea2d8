"""CLARA (Kaufman and Rousseeuw, 1990): PAM on samples of the entries, each a dask task.

Three things depart from the book, whose small uniform samples miss rare groups. Entries far from
a first draw are favoured in a second. Each sampled entry carries all the entries nearest to it.
And each run's medoids are recentred on all entries, where they are also scored.
Cost for a sample of s: (m + s) s d time, and s^2 memory.
"""

import functools

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.clustering import Clustering
from streamclust.errors import OptionError
from streamclust.kernels.nearest import nearest_centers
from streamclust.kernels.threads import thread_count, using_threads
from streamclust.methods.medians import in_standard_order
from streamclust.methods.medoids.nearby import recentered, recentering_bytes
from streamclust.methods.medoids.refine import refine, refining_bytes
from streamclust.methods.medoids.scheduling import check_scheduler, map_tasks
from streamclust.methods.medoids.search import best_medoids, first_least, search_bytes, shuffled_by
from streamclust.methods.medoids.sites import Sites, describe_medoids, strip_bytes
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary

__all__ = ["bytes_needed", "check_options", "check_scheduler", "cluster", "refine"]

_SAMPLES = 8


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    assert options.n_clusters is not None
    ordered, n_samples = in_standard_order(summary, space), options.n_init or _SAMPLES
    job = functools.partial(_run, ordered, space, options.n_clusters, _sample_size(options))
    generators = np.random.default_rng(options.random_state).spawn(n_samples)
    n_local = min(thread_count(), _runs_at_once(summary.size, summary.width, options))
    found, costs = zip(*map_tasks(job, generators, options.scheduler, n_local), strict=True)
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


def _run_bytes(n_entries: int, width: int, options: Options) -> int:
    size, n_clusters = min(_sample_size(options), n_entries), options.n_clusters or 1
    sample = 8 * size * (size + 6 * width) + strip_bytes(size, width, options)
    sample += search_bytes(size, n_clusters, 1)
    return sample + recentering_bytes(n_entries, width, n_clusters)


def _runs_at_once(n_entries: int, width: int, options: Options) -> int:
    """As many as fit in a quarter of the memory."""
    fitting = options.memory // 4 // _run_bytes(n_entries, width, options)
    return max(1, min(fitting, options.n_init or _SAMPLES))


def _run(
    summary: Summary, space: Space, n_clusters: int, size: int, rng: np.random.Generator
) -> tuple[Ints, float]:
    """One sample's medoids and their cost on all entries. The runs themselves fill the cores."""
    # Arrays may come off the network read-only, for which kernels would compile anew.
    summary = Summary._make(np.require(array, requirements="WA") for array in summary)
    space = Space(space.scale.copy(), space.metric, space.p)
    with using_threads(1):
        ids, sample = _sample(summary, space, size, rng)
        matrix = read_only(Sites.of(sample, space).distances_from(slice(None)))
        medoids = ids[best_medoids(matrix, sample.weights, n_clusters, 1, rng)]
        del matrix
        return recentered(summary, space, medoids)


def _sample(
    summary: Summary, space: Space, size: int, rng: np.random.Generator
) -> tuple[Ints, Summary]:
    """Some entries, and a summary in which each has absorbed those nearest to it."""
    if size >= summary.size:
        return np.arange(summary.size), summary
    means, weights = read_only(summary.means), summary.weights
    order = shuffled_by(weights, rng)
    first, others = order[: 1 + size // 4], order[1 + size // 4 :]
    nearest = nearest_centers(means, means[first], space.scale)
    costs: Floats = weights * space.distances_to(means, means[first], nearest)
    second = others[shuffled_by(np.maximum(costs[others], 1e-300), rng)]
    ids = np.sort(np.concatenate([first, second])[:size])
    owners = nearest_centers(means, means[ids], space.scale)
    owners[ids] = np.arange(size)
    return ids, summary.merged(owners, space.scale)._replace(exemplars=summary.exemplars[ids])
