"""CLARANS (Ng and Han, 2002): random swaps, until so many in a row have failed.

As in FastCLARANS (Schubert and Rousseeuw, 2021), a neighbour is one entry tried against all k
medoids. The best run's medoids are recentred at the end. Cost: m d for a neighbour, and m k memory.
"""

import numpy as np

from streamclust.arrays import Ints
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.medoids.medians import in_standard_order, resume
from streamclust.methods.medoids.nearby import recentered, recentering_bytes
from streamclust.methods.medoids.refine import refine, refining_bytes
from streamclust.methods.medoids.search import cheapest, default_runs, shuffled_by
from streamclust.methods.medoids.sites import Sites, describe_medoids, strip_bytes
from streamclust.methods.method import Method
from streamclust.options import Options
from streamclust.options.engine import METRICS

_FEWEST_RUNS = 2  # as in the paper
_FEWEST_NEIGHBORS, _ENTRIES_PER_NEIGHBOR = 250, 80  # the paper's 250, or 1.25%


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    ordered = in_standard_order(summary, space)
    sites = Sites.of(ordered, space).tabulated_if_small()
    usual_patience = max(_FEWEST_NEIGHBORS, summary.size // _ENTRIES_PER_NEIGHBOR)
    patience = min(options.max_neighbors or usual_patience, summary.size)
    n_runs = options.n_init or max(default_runs(summary.size), _FEWEST_RUNS)
    generators = np.random.default_rng(options.random_state).spawn(n_runs)
    walks = (_walk(sites, options.most_clusters, patience, rng) for rng in generators)
    found, costs = zip(*walks, strict=True)
    medoids, _ = recentered(ordered, space, found[cheapest(costs)])
    return describe_medoids(summary, space, ordered.take(medoids))


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    n_clusters = options.most_clusters
    walk = 8 * n_entries * (3 * width + n_clusters + 16) + strip_bytes(n_entries, width, options)
    refining = refining_bytes(n_entries, width, options)
    return max(walk + recentering_bytes(n_entries, width, n_clusters), refining)


def _walk(
    sites: Sites, n_clusters: int, patience: int, rng: np.random.Generator
) -> tuple[Ints, float]:
    """One run's medoids and their cost."""
    state = sites.assignment(shuffled_by(sites.weights, rng)[:n_clusters])
    # Costly entries come first, so that a short search still meets a few far rows.
    order = shuffled_by(np.maximum(sites.weights * state.to_nearest, 1e-300), rng)
    failures = 0
    while failures < patience:
        failures = sites.try_swaps(state, order, failures, patience)
    return state.medoids, state.cost


METHOD = Method(
    name="clarans",
    metrics=METRICS,
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=("n_init", "max_neighbors"),
    refine=refine,
    default_refine=1,
    resume=resume,
    k_search="guided",
    has_medoids=True,
)
