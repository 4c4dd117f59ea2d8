"""Agglomerative clustering: merge the two nearest clusters, until one is left.

Each entry starts as a cluster that has its mean and its weight; docs/hierarchies.md says what each
linkage then means. Cost: about m^2 d. Complete, average and weighted linkage hold all m^2
distances. The others do so only where it saves time and memory is plentiful.
"""

import numpy as np
from numpy.typing import ArrayLike

from streamclust.arrays import Floats, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import EARTH_RADIUS_KM, Space
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.kernels.threads import run_split, thread_count
from streamclust.messages.message import Message
from streamclust.methods.dissimilarities import as_dissimilarities
from streamclust.methods.hierarchy.cut import cut
from streamclust.methods.hierarchy.dendrogram import Merges
from streamclust.methods.hierarchy.forest import Forest
from streamclust.methods.hierarchy.merging import merge_closest_pairs, merge_mutual_neighbours
from streamclust.methods.hierarchy.spanning_tree import span_matrix, span_points
from streamclust.methods.method import METRICS_WITH_MEANS, Method
from streamclust.methods.pairwise import (
    middle_of,
    pairwise_distances,
    scaled,
    scaled_about_middle,
    scratch_bytes,
    squared_distances_among,
)
from streamclust.options import Options
from streamclust.options.engine import METRICS

_LINKAGES_OF_MEANS = ("ward", "centroid", "median")
# With more columns, a matrix is faster than measuring distances anew: six times as fast at 784
# columns, but a fifth as fast at 2.
_WIDE = 32
_SPARE_MEMORY = 1 / 6  # the share of --memory that a matrix may take merely to save time
_STRIP = 4  # rows of the matrix at a time, so that their copies stay in the cache


def agnes(D: ArrayLike, linkage: str = "average") -> Floats:
    """The agglomerative hierarchy of a square dissimilarity matrix, as a SciPy linkage matrix.

    Ward, centroid and median take the dissimilarities for Euclidean distances.
    """
    rule = Options(linkage=linkage).linkage  # which checks it
    given = as_dissimilarities(D)
    if rule == "single":
        return span_matrix(read_only(np.asarray(given, np.float64))).by_height().as_linkage()
    # The squares of tiny values would vanish.
    unit = 1.0 if float(given[0].max()) > 1e-100 else float(given.max()) or 1.0
    distances = np.empty(given.shape)

    def copy_rows(start: int, stop: int) -> None:
        own = given[start:stop] if unit == 1 else given[start:stop] / unit
        if rule in _LINKAGES_OF_MEANS:
            np.square(own, out=distances[start:stop], dtype=float)
        else:
            distances[start:stop] = own

    run_split(copy_rows, len(given), 8 * len(given))
    tree = _merged(Forest.of_matrix(distances, np.ones(len(given)), rule), rule).as_linkage()
    tree[:, 2] = unit * (np.sqrt(tree[:, 2]) if rule in _LINKAGES_OF_MEANS else tree[:, 2])
    return tree


def cluster(summary: Summary, space: Space, options: Options) -> Clustering:
    return cut(hierarchy(summary, space, options), summary, space, options)


def hierarchy(summary: Summary, space: Space, options: Options) -> Floats:
    """The linkage matrix over the entries. It does not depend on where it will be cut."""
    rule = options.linkage
    on_matrix = _uses_matrix(summary.size, summary.width, options)
    heaviest = summary.weights.max()
    weights = np.maximum(summary.weights / heaviest, 1e-100)  # so that no product overflows
    if rule in _LINKAGES_OF_MEANS:
        merges = _merged(_forest_of_means(summary.means, weights, space, rule, on_matrix), rule)
        heights = _in_units(merges.heights, heaviest, space, rule)
        return Merges(merges.pairs, heights).as_linkage()
    anchors = space.projected(summary.means)
    if rule == "single":
        return _spanning_tree(anchors, space, on_matrix).by_height().as_linkage()
    if rule != "average" and space.p == 2 and not summary.is_exact:
        distances = _between_rows(summary, space)
    else:
        distances = pairwise_distances(anchors, None, space)
    return _merged(Forest.of_matrix(distances, weights, rule), rule).as_linkage()


def bytes_needed(n_entries: int, width: int, options: Options) -> int:
    own = 8 * (n_entries + 64) * (4 * width + 32)
    if _uses_matrix(n_entries, width, options):
        own += 8 * n_entries**2 + scratch_bytes(n_entries, width, thread_count())
    return own


def check_linkage(options: Options) -> None:
    if options.linkage in _LINKAGES_OF_MEANS and options.metric not in METRICS_WITH_MEANS:
        raise OptionError(
            Message(
                "The {linkage} linkage works with means, which the {metric} metric does not have. "
                "Choose {--linkage} average, complete, single or weighted.",
                linkage=options.linkage,
                metric=options.metric,
            )
        )


def _uses_matrix(n_entries: int, width: int, options: Options) -> bool:
    if options.linkage not in ("single", *_LINKAGES_OF_MEANS) or options.p not in (None, 1, 2):
        return True
    return width > _WIDE and 8 * n_entries**2 <= _SPARE_MEMORY * options.memory


def _between_rows(summary: Summary, space: Space) -> Floats:
    """For each two entries, the root mean squared distance between their rows: BIRCH's D2.

    In many columns a light entry's mean keeps its rows' noise, and a heavy one's does not. By their
    means, a linkage that ignores weights would join two groups of heavy entries before it had
    finished one of light entries.
    """
    squared_radii = summary.squared_errors(space.scale) / summary.weights
    distances = squared_distances_among(summary.means, space.scale)
    for start in range(0, summary.size, _STRIP):
        strip = slice(start, start + _STRIP)
        spreads = squared_radii[strip, None] + squared_radii
        distances[strip] = space.from_squared(distances[strip] + spreads)
    np.fill_diagonal(distances, 0)
    return distances


def _spanning_tree(points: Floats, space: Space, on_matrix: bool) -> Merges:
    if on_matrix or space.p not in (1, 2):
        return span_matrix(read_only(pairwise_distances(points, None, space)))
    edges = span_points(scaled_about_middle(points, space.scale), space.p == 2)
    return edges._replace(heights=space.from_squared(edges.heights)) if space.p == 2 else edges


def _forest_of_means(
    means: Floats, weights: Floats, space: Space, rule: str, on_matrix: bool
) -> Forest:
    if on_matrix:
        return Forest.of_matrix(squared_distances_among(means, space.scale), weights, rule)
    return Forest.of_means(scaled(means, middle_of(means), space.scale), weights, rule)


def _merged(forest: Forest, rule: str) -> Merges:
    if rule in ("centroid", "median"):
        return merge_closest_pairs(forest)
    merges = merge_mutual_neighbours(forest)
    # SciPy doubles the rise in squared error, so that two single rows merge at their distance.
    return merges._replace(heights=2 * merges.heights) if rule == "ward" else merges


def _in_units(squared: Floats, unit_weight: float, space: Space, rule: str) -> Floats:
    """Heights in the metric's units. Ward's grow with the weights, beyond any arc on a sphere."""
    if rule != "ward":
        return space.from_squared(squared)
    if space.metric == "cosine":
        return space.from_squared(squared * unit_weight)
    factor = EARTH_RADIUS_KM if space.metric == "haversine" else 1
    heights: Floats = np.sqrt(squared) * (np.sqrt(unit_weight) * factor)
    return heights


METHOD = Method(
    name="agglomerative",
    metrics=METRICS,
    cluster=cluster,
    bytes_needed=bytes_needed,
    own_options=("linkage", "distance_threshold"),
    check=check_linkage,
    hierarchy=hierarchy,
)
