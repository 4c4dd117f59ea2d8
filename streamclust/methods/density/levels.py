"""What `hdbscan` and `optics` share: default sizes, and the tree of density levels."""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.feedback import listener
from streamclust.messages.message import Message
from streamclust.methods.density.bubbles import Bubbles, as_distances
from streamclust.methods.density.outcome import describe_dense
from streamclust.methods.hierarchy.dendrogram import Merges
from streamclust.options import Options

LEAST_ROWS = 5  # scikit-learn's default for all these sizes
_DEFAULT_SHARE = 1 / 800  # of the rows: five of the default budget's entries
_RESOLUTION = 8  # times an entry's weight: the fewest rows over which its density is measured
_SEAM = 1.3  # pads grow by this factor, or the seams between entries would pass for gaps
_TAIL = 10  # standard deviations past its radius, to which an entry at a group's edge holds rows
_FEW_VALUES = 20  # distinct rows; more of them with many copies are taken for rounded data


class Levels(NamedTuple):
    """Distances are in the metric's own units."""

    cores: Floats  # (m,)
    edges: Merges  # as Prim's algorithm adds them: the entry in the tree, and the one that joins
    ordering: Ints  # (m,) the entries, as they join
    spans: Floats  # (m,) the distance from an entry's mean within which its rows surely lie
    is_exact: bool  # no bubble has an extent

    @classmethod
    def of(
        cls, summary: Summary, space: Space, bubbles: Bubbles, cores: Floats, is_mutual: bool
    ) -> "Levels":
        """Of equally reachable entries, the one with the earlier row joins first."""
        pairs, lengths = bubbles.spanned(
            np.argsort(summary.row_numbers, kind="stable"), cores, is_mutual
        )
        spans = bubbles.radii * (1 + _TAIL / np.sqrt(bubbles.n_dimensions))
        # A row that has been moved to the sphere twice is a rounding error away from itself.
        spans = np.maximum(spans, 1e-12 * space.is_spherical)
        return cls(
            cores=as_distances(cores, space),
            edges=Merges(pairs, as_distances(lengths, space)),
            ordering=np.append(summary.row_numbers.argmin(), pairs[:, 1]),
            spans=as_distances(spans, space),
            is_exact=not bubbles.radii.any(),
        )

    def describe(self, labels: Ints, summary: Summary, space: Space) -> Clustering:
        """A new row joins its nearest entry, unless it is far more isolated than its rows."""
        links = np.full(len(labels), self.edges.heights.max(initial=0))
        np.minimum.at(links, self.edges.pairs, self.edges.heights[:, None])
        reaches = np.maximum.reduce([2 * self.cores, 0.75 * links, self.spans])
        return describe_dense(summary, space, labels, np.arange(len(labels)), reaches)


def all_levels(
    summary: Summary, space: Space, options: Options, min_samples: float, is_mutual: bool
) -> Levels:
    """The levels at every radius, even those far below the size of an entry.

    One entry's weight and radius tell its density only roughly. So it is measured over several,
    and the core distance is scaled down from there as in an even spread of rows.
    """
    bubbles = Bubbles.of(summary, space)
    if options.min_samples is None and options.min_cluster_size is None:
        bubbles = _unrounded(bubbles, min_samples)
    resolved = np.minimum(_RESOLUTION * bubbles.weights, bubbles.weights.sum() / 16)
    counts = np.maximum(min_samples, resolved * (bubbles.radii > 0))
    cores = checked_cores(bubbles, counts) * (min_samples / counts) ** (1 / bubbles.n_dimensions)
    bubbles = bubbles._replace(pads=_SEAM * bubbles.pads).with_offsets()
    return Levels.of(summary, space, bubbles, cores, is_mutual)


def checked_cores(bubbles: Bubbles, min_samples: float | Floats) -> Floats:
    cores = bubbles.core_distances(min_samples)
    if np.isinf(cores).any():
        raise OptionError(
            Message(
                "Found no cluster: a dense neighbourhood takes {needed:,g} rows, but all of them "
                "together weigh only {total:,g}. Lower {--min-samples}.",
                needed=np.max(min_samples),
                total=bubbles.weights.sum(),
            )
        )
    return cores


def default_size(summary: Summary, least: float = LEAST_ROWS) -> float:
    """`least` rows of a few thousand, a share of more, and never just an entry or two."""
    share = max(_DEFAULT_SHARE, 0 if summary.is_exact else min(4 / summary.size, 0.05))
    size = max(least, np.floor(summary.weights.sum() * share))
    if size > least:
        listener().note(
            Message(
                "Taking a dense group for a cluster if it has 1 in {parts:.0f} of the rows; "
                "{--min-cluster-size} sets another number.",
                kind="cluster-size",
                parts=1 / share,
            )
        )
    return float(size)


def _unrounded(bubbles: Bubbles, min_samples: float) -> Bubbles:
    """Copies are infinitely dense. Here they fill the cell that they have been rounded from."""
    size, copies = len(bubbles.points), (bubbles.weights >= min_samples) & (bubbles.radii == 0)
    if size <= _FEW_VALUES or not copies.any():
        return bubbles
    spacings = bubbles._replace(weights=np.ones(size), radii=np.zeros(size)).core_distances(2)
    # A far value with many copies is a group of its own, and no cell.
    spacings = np.minimum(spacings, 4 * np.median(spacings))
    return bubbles._replace(
        radii=np.where(copies, 0.4 * spacings, bubbles.radii),
        pads=np.where(copies, spacings / 2, bubbles.pads),
    )
