"""DBSCAN (Ester, Kriegel, Sander and Xu, 1996) on data bubbles. See docs/density.md.

Entries with `min_samples` rows within `eps` are cores, and cores within `eps` of each other share
a cluster. Any other row joins the nearest core within `eps`. Cost: about m^1.5 in few dimensions
if `eps` is small beside the data, and m^2 d at most.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from streamclust.arrays import read_only
from streamclust.core.clustering import Clustering, nearest_anchors
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.messages.message import Message
from streamclust.methods.density.bubbles import Bubbles, as_distances, as_length, bytes_for_bubbles
from streamclust.methods.density.outcome import describe_dense, noise_warnings
from streamclust.methods.density.radius import advice_on_radius, dense_groups
from streamclust.methods.density.settings import (
    DENSITY_METRICS,
    LEAST_ROWS,
    check_sizes,
    entries_for_radius,
)
from streamclust.methods.method import Method
from streamclust.options import Options


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    assert options.eps is not None
    bubbles, eps = Bubbles.of(summary, space).with_offsets(), as_length(options.eps, space)
    min_samples = options.min_samples or LEAST_ROWS
    cores = bubbles.core_distances(min_samples, eps)
    dense, groups, warnings = dense_groups(bubbles, cores, summary, space, options)

    labels = np.full(summary.size, -1)
    labels[dense] = groups
    reaches = as_distances(eps + bubbles.pads[dense], space)
    if len(others := np.flatnonzero(labels < 0)):
        points = space.projected(summary.means)
        outside, anchors = read_only(points[others]), points[dense]
        nearest = nearest_anchors(outside, anchors, space)
        # In many dimensions, an entry's rows are all farther from an anchor than their mean is.
        aside = bubbles.radii[others] ** 2 * max(0.0, 1 - 2 / bubbles.n_dimensions)
        room = np.sqrt(np.maximum((eps + bubbles.pads[dense][nearest]) ** 2 - aside, 0))
        is_near = space.distances_to(outside, anchors, nearest) <= as_distances(room, space)
        labels[others] = np.where(is_near, groups[nearest], -1)
    advice = partial(advice_on_radius, bubbles, min_samples, space, options)
    warnings += noise_warnings(labels, summary, advice)
    return replace(describe_dense(summary, space, labels, dense, reaches), warnings=warnings)


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    return bytes_for_bubbles(n_entries, width)


def check_options(options: Options) -> None:
    if options.eps is None:
        raise OptionError(
            Message(
                "dbscan needs {--eps}, the radius of a neighbourhood. "
                "{--method:hdbscan} needs none."
            )
        )
    check_sizes(options)


METHOD = Method(
    name="dbscan",
    metrics=DENSITY_METRICS,
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=("eps", "min_samples"),
    check=check_options,
    example_options={"eps": 0.3},
    default_entries=entries_for_radius,
    finds_k=True,
)
