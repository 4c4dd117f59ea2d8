"""What `hdbscan` and `optics` share: default sizes, and the tree of density levels."""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.clustering import Clustering
from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.methods.density.bubbles import Bubbles, as_distances
from streamclust.methods.density.outcome import describe_dense
from streamclust.methods.hierarchy.dendrogram import Merges
from streamclust.methods.hierarchy.spanning_tree import Reach, span_points
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary

LEAST_ROWS = 5  # scikit-learn's default for all these sizes
_DEFAULT_SHARE = 1 / 800  # of the rows: five of the default budget's entries
_RESOLUTION = 2  # radii: finer levels would only show the seams between entries


class Levels(NamedTuple):
    """In the metric's own units."""

    cores: Floats  # (m,)
    edges: Merges  # as Prim's algorithm adds them: the entry in the tree, and the one that joins
    first: int

    @classmethod
    def of(
        cls, bubbles: Bubbles, cores: Floats, space: Space, ranks: Ints, is_mutual: bool
    ) -> "Levels":
        reach = Reach(bubbles.pads, cores, ranks, is_mutual)
        edges = span_points(bubbles.points, space.p == 2, reach)
        edges = edges._replace(heights=as_distances(edges.heights, space))
        return cls(as_distances(cores, space), edges, int(ranks.argmin()))

    def describe(
        self, labels: Ints, bubbles: Bubbles, summary: Summary, space: Space
    ) -> Clustering:
        """A new row joins its nearest entry, unless it is much lonelier than that entry's rows."""
        links = np.full(len(labels), self.edges.heights.max(initial=0))
        np.minimum.at(links, self.edges.pairs, self.edges.heights[:, None])
        lengths = np.maximum(2 * _RESOLUTION * bubbles.radii, 1e-12 * space.is_spherical)
        reaches = np.maximum.reduce([2 * self.cores, 0.75 * links, as_distances(lengths, space)])
        return describe_dense(summary, space, labels, np.arange(len(labels)), reaches)


def default_size(summary: Summary, options: Options, *names: str) -> float:
    """Five rows of a few thousand, and the same share of more: they show no finer structure."""
    size = max(LEAST_ROWS, np.floor(summary.weights.sum() * _DEFAULT_SHARE))
    if size > LEAST_ROWS:
        listener().note(
            f"{options.method} takes 1 in {1 / _DEFAULT_SHARE:g} of the rows for "
            f"{' and '.join(names)}; a lower number finds smaller clusters."
        )
    return float(size)


def resolved_cores(bubbles: Bubbles, min_samples: float, options: Options) -> Floats:
    """Core distances, no finer than the summary can tell."""
    cores = np.maximum(checked_cores(bubbles, min_samples), _RESOLUTION * bubbles.radii)
    copies = np.flatnonzero(bubbles.weights >= min_samples)
    if options.min_samples is None and options.min_cluster_size is None and len(copies):
        # Copies are infinitely dense, so each common value of rounded data would be a cluster.
        copies = copies[bubbles.radii[copies] == 0]
        alone = bubbles._replace(weights=np.ones(len(cores)), radii=np.zeros(len(cores)))
        if len(copies) and len(cores) > 1:
            cores[copies] = 0.75 * alone.core_distances(2)[copies]
    return cores


def checked_cores(bubbles: Bubbles, min_samples: float) -> Floats:
    cores = bubbles.core_distances(min_samples)
    if np.isinf(cores).any():
        raise OptionError(
            f"Found no cluster: --min-samples is {min_samples:,g}, but all rows together weigh "
            f"only {bubbles.weights.sum():,g}. Lower it."
        )
    return cores
