"""PAM (Kaufman and Rousseeuw, 1990): the k real rows with the least weighted distance to all.

It holds every distance between entries, and ends where no swap of one medoid lowers the cost.
Cost: m^2 d time, and m^2 memory.
"""

import functools
import warnings
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamclust.arrays import LARGEST_VALUE, Floats, Ints
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.errors import InputError, OptionError, StreamclustWarning
from streamclust.kernels.threads import using_threads
from streamclust.messages.message import Message
from streamclust.methods.dissimilarities import as_dissimilarities
from streamclust.methods.medoids.medians import in_standard_order, resume, unless_exact
from streamclust.methods.medoids.refine import refine, refining_bytes
from streamclust.methods.medoids.search import best_medoids, search_bytes
from streamclust.methods.medoids.sites import Sites, describe_medoids, strip_bytes
from streamclust.methods.method import DEFAULT_ENTRIES, Method, entries_for_k
from streamclust.options import Options
from streamclust.options.engine import METRICS


class Medoids(NamedTuple):
    """The result of `pam`."""

    medoids: Ints  # (k,) positions in the matrix, in rising order
    labels: Ints  # (n,) positions in `medoids`
    cost: float  # the weighted sum of each item's dissimilarity to its medoid


def pam(
    D: ArrayLike,
    n_clusters: int,
    weights: ArrayLike | None = None,
    random_state: int = 0,
    *,
    n_init: int | None = None,
    n_jobs: int | None = None,
) -> Medoids:
    """Choose `n_clusters` medoids from a square, symmetric matrix of dissimilarities.

    An item of weight w counts as w copies; one of weight 0 is labelled, but is never a medoid.
    `n_init` is the number of runs: by default up to 32 for a small matrix, and 1 from 800 items.
    """
    options = Options(
        n_clusters=n_clusters, random_state=random_state, n_init=n_init, n_jobs=n_jobs
    )
    with using_threads(options.n_jobs):
        matrix = as_dissimilarities(D)
        item_weights = _as_weights(weights, len(matrix))
        count, n_items = options.n_clusters, np.count_nonzero(item_weights)
        if not isinstance(count, int) or count > n_items:
            raise OptionError(
                Message(
                    "{-k} is {given}, but {items} items can be medoids. "
                    "Choose a number from 1 to {items}.",
                    given=n_clusters,
                    items=n_items,
                )
            )
        rng = np.random.default_rng(options.random_state)
        medoids = np.sort(best_medoids(matrix, item_weights, count, options.n_init, rng))

    distances = matrix[medoids]
    labels = distances.argmin(axis=0)
    cost = float((item_weights * distances.min(axis=0)).sum())
    if cost > 0:
        labels[medoids] = np.arange(count)  # a medoid may be at no distance from another
        return Medoids(medoids, labels, cost)
    medoids = medoids[np.bincount(labels, item_weights, count) > 0]
    if len(medoids) < count:
        template = "Only {found} of the items differ, so there are not {wanted} clusters."
        message = Message(template, kind="fewer-clusters", found=len(medoids), wanted=count)
        warnings.warn(StreamclustWarning(message), stacklevel=2)
    return Medoids(medoids, matrix[medoids].argmin(axis=0), cost)


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    ordered = in_standard_order(summary, space)
    rng = np.random.default_rng(options.random_state)
    matrix = Sites.of(ordered, space).all_distances()
    medoids = best_medoids(matrix, ordered.weights, options.most_clusters, options.n_init, rng)
    del matrix
    return describe_medoids(summary, space, ordered.take(medoids))


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    search = search_bytes(n_entries, options.most_clusters, options.n_init)
    matrix = 8 * n_entries**2 + max(search, strip_bytes(n_entries, width, options))
    return max(8 * n_entries * (7 * width + 16) + matrix, refining_bytes(n_entries, width, options))


def _as_weights(weights: ArrayLike | None, n_items: int) -> Floats:
    try:
        values = np.ones(n_items) if weights is None else np.array(weights, np.float64)
    except (TypeError, ValueError):
        raise InputError("The weights must be numbers, one for each item.") from None
    if values.shape != (n_items,):
        raise InputError(
            f"The weights have the shape {values.shape}. Give one for each of the {n_items} items."
        )
    bad = np.flatnonzero(~((values >= 0) & (values <= LARGEST_VALUE)))
    if len(bad):
        raise InputError(
            f"Item {bad[0]} has the weight {values[bad[0]]:g}. "
            f"Each must be a number from 0 to {LARGEST_VALUE:g}."
        )
    if not values.any():
        raise InputError("All weights are 0. At least one item must count.")
    return values


METHOD = Method(
    name="pam",
    metrics=METRICS,
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=("n_init",),
    # It compares all pairs of entries, so a large k cannot have many more of them.
    default_entries=functools.partial(entries_for_k, most=2 * DEFAULT_ENTRIES),
    refine=unless_exact(refine),
    default_refine=1,
    resume=resume,
    k_search="guided",
    has_medoids=True,
)
