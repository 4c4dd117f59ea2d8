"""k-medians (Bradley, Mangasarian and Street, 1997): least Manhattan distance to free centres.

Entries join their nearest centre, and each centre moves to its entries' weighted median in every
column. The local search then swaps centres for entries, as PAM would, and iterates again.
Cost: m k d for each step.
"""

from dataclasses import dataclass, replace

import numpy as np

from streamclust.arrays import Block, Flags, Floats, Ints, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.passes import Aggregation, ShardContext
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.centroids import kmeans
from streamclust.methods.centroids.seeding import (
    SEEDING_OPTIONS,
    check_seeding,
    starting_centers,
)
from streamclust.methods.medoids.histograms import Binning, Histograms, histogram_bytes
from streamclust.methods.medoids.medians import (
    Medians,
    describe_centers,
    in_standard_order,
    nearest_leaving_none_empty,
    resume,
    unless_exact,
)
from streamclust.methods.medoids.search import cheapest, shuffled_by
from streamclust.methods.medoids.sites import Sites, strip_bytes
from streamclust.methods.medoids.swaps import ROUNDING, Assignment
from streamclust.methods.method import MOST_STEPS, Method, Scan, until_converged
from streamclust.methods.pairwise import pairwise_distances
from streamclust.options import Options

_RUNS = 3  # by default; the cost is then 0.2% to 0.5% lower than after one
_MOST_SEARCHES = 20  # rounds of swaps, in case of cycles
_WORK_FOR_RESTARTS = 1 << 22  # of one step; larger problems get one run, in a third of the time


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    rng = np.random.default_rng(options.random_state)
    ordered = in_standard_order(summary, space)
    medians = Medians(ordered, space)
    # Any point may be a centre, so the candidates for a swap are the means.
    means = read_only(ordered.means)
    sites = Sites(ordered.weights, means, means, space)
    is_seeded = isinstance(options.init, str)
    searching = is_seeded if options.local_search is None else options.local_search

    def start() -> Floats:
        if not kmeans.component_count(summary.size, summary.width, options):
            return starting_centers(ordered, space, options, rng)
        # In many columns, single entries are too noisy to tell faint groups apart.
        seeded = Options(n_clusters=options.n_clusters, random_state=int(rng.integers(2**62)))
        return kmeans.cluster(ordered, Space(space.scale), seeded).centers

    def attempt() -> tuple[Floats, float]:
        centers, cost = _iterate(sites, medians, start())
        for _ in range(_MOST_SEARCHES if searching else 0):
            swapped = _swapped(sites, centers, rng)
            if np.array_equal(swapped, centers):
                break
            centers, cost = _iterate(sites, medians, swapped)
        return centers, cost

    work = summary.size * options.most_clusters * max(summary.width, 16)
    is_small = work <= _WORK_FOR_RESTARTS
    n_runs = options.n_init or (_RUNS if is_seeded and is_small else 1)
    found, costs = zip(*(attempt() for _ in range(n_runs)), strict=True)
    return describe_centers(summary, space, found[cheapest(costs)])


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    n_clusters = options.most_clusters
    own = 8 * n_entries * (9 * width + n_clusters + 32) + strip_bytes(n_entries, width, options)
    own += 8 * n_clusters * width * (options.n_init or _RUNS)
    own += kmeans.bytes_needed(n_entries, width, options)
    return own + (histogram_bytes(n_clusters, width) if options.refine else 0)


def median_step(clustering: Clustering, summary: Summary, space: Space, scan: Scan) -> Clustering:
    """Move each centre towards the medians of its real rows, to a value that one of them has.

    What remains of the way shrinks about twentyfold with each pass.
    """
    centers = clustering.centers
    labels = nearest_leaving_none_empty(read_only(summary.means), centers, space)
    histograms = scan(FillHistograms(Binning.around(centers, summary, space, labels), space))
    low, high = histograms.median_range()
    # The nearer end never passes the median. The farther one does, but may be closer to it.
    near = np.clip(centers, low, high)
    far = np.where(centers < low, high, np.where(centers > high, low, centers))
    scales = np.tile(space.scale, (len(centers), 1))
    near_costs, far_costs = (histograms.power_sums(ends, scales, 1.0) for ends in (near, far))
    moved = np.where(far_costs < near_costs * (1 - ROUNDING), far, near)
    return replace(
        describe_centers(summary, space, moved),
        cost=float(np.minimum(near_costs, far_costs).sum()),
        cost_is_estimate=not np.array_equal(moved, centers),  # some rows may now change cluster
    )


@dataclass(frozen=True)
class FillHistograms(Aggregation[Block, Histograms]):
    """Each row counts for the nearest of the binning's origins."""

    binning: Binning
    space: Space

    def start(self, shard: ShardContext) -> Histograms:
        return Histograms(self.binning)

    def update(self, state: Histograms, batch: Block) -> Histograms:
        state.add(batch.rows, self.space.nearest(batch.rows, self.binning.origins), batch.weights)
        return state

    def merge(self, first: Histograms, later: Histograms, n_rows: int) -> Histograms:
        first.merge(later)
        return first


def _iterate(sites: Sites, medians: Medians, centers: Floats) -> tuple[Floats, float]:
    """Alternate the two steps until no entry changes cluster. Returns the cost as well."""
    labels = nearest_leaving_none_empty(sites.points, centers, sites.space)
    for _ in range(MOST_STEPS):
        old_centers, old_labels = centers, labels
        centers = medians.of(labels, len(centers))
        labels = _relabelled(sites, centers, labels, (centers != old_centers).any(axis=1))
        if np.array_equal(labels, old_labels):
            break
    distances = sites.space.distances_to(sites.points, centers, labels)
    return centers, float((sites.weights * distances).sum())


def _relabelled(sites: Sites, centers: Floats, labels: Ints, moved: Flags) -> Ints:
    """The nearest centres. An entry whose own centre stayed can only be lost to one that moved."""
    if not moved.any():
        return labels
    points, space = sites.points, sites.space
    loose = moved[labels]
    offered = np.empty_like(labels)
    offered[loose] = space.nearest(read_only(points[loose]), centers)
    of_moved = space.nearest(read_only(points[~loose]), centers[moved])
    offered[~loose] = np.flatnonzero(moved)[of_moved]
    new, old = (space.distances_to(points, centers, which) for which in (offered, labels))
    labels = np.where((new < old) | ((new == old) & (offered < labels)), offered, labels)
    if np.bincount(labels, minlength=len(centers)).all():
        return labels
    return nearest_leaving_none_empty(points, centers, space)


def _swapped(sites: Sites, centers: Floats, rng: np.random.Generator) -> Floats:
    """The centres after trying swaps with some entries, drawn by what they cost."""
    distances = pairwise_distances(centers, sites.points, sites.space)
    state = Assignment.of(np.full(len(centers), -1), distances, sites.weights)
    offered = shuffled_by(sites.weights * state.to_nearest, rng)[: 128 + 4 * len(centers)]
    sites.try_swaps(state, offered, 0, len(offered))
    return np.where(state.medoids[:, None] < 0, centers, sites.candidates[state.medoids])


METHOD = Method(
    name="kmedians",
    metrics=("manhattan",),
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=(*SEEDING_OPTIONS, "n_init", "local_search"),
    check=check_seeding,
    refine=unless_exact(until_converged(median_step)),
    default_refine=1,
    resume=resume,
    k_search="guided",
)
