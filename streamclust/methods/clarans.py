"""CLARANS (Ng and Han, 2002): random swaps, until so many in a row have failed.

As in FastCLARANS (Schubert and Rousseeuw, 2021), a neighbour is one entry tried against all k
medoids. Each run's medoids are recentred at the end. Cost: m d for a neighbour, and m k memory.
"""

import numpy as np

from streamclust.arrays import Ints
from streamclust.clustering import Clustering
from streamclust.methods.medians import in_standard_order
from streamclust.methods.medians import resume as resume
from streamclust.methods.medoids.nearby import recentered, recentering_bytes
from streamclust.methods.medoids.refine import refine, refining_bytes
from streamclust.methods.medoids.search import first_least, shuffled_by
from streamclust.methods.medoids.sites import Sites, describe_medoids, strip_bytes
from streamclust.methods.medoids.swaps import Assignment
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary

__all__ = ["bytes_needed", "cluster", "refine"]

_FEWEST_RUNS, _MOST_RUNS = 2, 32
_ENTRIES_FOR_ALL_RUNS = 4096  # small problems get more restarts by default
_FEWEST_NEIGHBORS, _ENTRIES_PER_NEIGHBOR = 250, 80  # the paper's 250, or 1.25%


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    assert options.n_clusters is not None
    ordered = in_standard_order(summary, space)
    patience = options.max_neighbors or max(
        _FEWEST_NEIGHBORS, summary.size // _ENTRIES_PER_NEIGHBOR
    )
    n_runs = options.n_init or min(
        max(_ENTRIES_FOR_ALL_RUNS // summary.size, _FEWEST_RUNS), _MOST_RUNS
    )
    runs = [
        recentered(
            ordered, space, _walk(Sites.of(ordered, space), options.n_clusters, patience, rng)
        )
        for rng in np.random.default_rng(options.random_state).spawn(n_runs)
    ]
    found, costs = zip(*runs, strict=True)
    chosen = ordered.take(found[first_least(np.array(costs))])
    return describe_medoids(summary, space, chosen.exemplars, chosen.row_numbers)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    n_clusters = options.n_clusters or 1
    walk = 8 * n_entries * (3 * width + n_clusters + 16) + strip_bytes(n_entries, width, options)
    return walk + recentering_bytes(n_entries, width, n_clusters) + refining_bytes(width, options)


def _walk(sites: Sites, n_clusters: int, patience: int, rng: np.random.Generator) -> Ints:
    medoids = shuffled_by(sites.weights, rng)[:n_clusters]
    state = Assignment.of(medoids, sites.distances_from(medoids), sites.weights)
    # Costly entries come first, so that a short search still meets a few far rows.
    order = shuffled_by(np.maximum(sites.weights * state.to_nearest, 1e-300), rng)
    failures, patience = 0, min(patience, len(order))
    while failures < patience:
        failures = sites.try_swaps(state, order, failures, patience)
    return state.medoids
