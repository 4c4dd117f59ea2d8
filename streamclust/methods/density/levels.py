"""What `hdbscan` and `optics` share: core distances at every radius, and the tree of levels."""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.messages.message import Message
from streamclust.methods.density.bubbles import Bubbles, as_distances
from streamclust.methods.density.outcome import describe_dense
from streamclust.methods.density.settings import LEAST_ROWS
from streamclust.methods.density.single_rows import has_uneven_rows, spread_out
from streamclust.methods.hierarchy.dendrogram import Merges

_RESOLUTION = 6  # times an entry's weight: the fewest rows over which its density is measured
_DOUBT = 0.6  # the usual error in the logarithm of one entry's own density, however many its rows
# Pads grow by this share, over the number of dimensions, or the seams between entries would pass
# for gaps. The more dimensions, the more ways there are around a seam.
_SEAM = 0.6
_LEAST_ERROR = 0.4  # of the usual one; what is left comes from the seams
_HEAVIEST_ROW = 100  # times the mean, among rows of uneven weight
_TAIL = 10  # standard deviations past its radius, to which an entry at a group's edge holds rows
_ROWS_PER_SAMPLE, _MOST_SAMPLES = 3200, 10  # many rows make chance bridges, unless cores take more


class Density(NamedTuple):
    bubbles: Bubbles
    cores: Floats  # (m,) as lengths among the bubbles

    @classmethod
    def of(
        cls, summary: Summary, space: Space, min_samples: float | None, is_size_free: bool
    ) -> "Density":
        """For all radii, even those far below the size of an entry."""
        bubbles, samples = Bubbles.of(summary, space), min_samples or LEAST_ROWS
        least_extents: Floats | float = 0.0
        least_heavy = _HEAVIEST_ROW * has_uneven_rows(summary)
        if min_samples is None and is_size_free:
            least_heavy = 0
            bubbles, least_extents, row_weight = spread_out(bubbles, summary, space.scale)
            if bubbles.radii.any() or has_uneven_rows(summary):
                per_sample = _MOST_SAMPLES**2 if has_uneven_rows(summary) else _ROWS_PER_SAMPLE
                rows = summary.weights.sum() / per_sample
                samples = row_weight * min(max(rows, LEAST_ROWS), _MOST_SAMPLES)
        floors = least_extents * np.minimum(1, samples / bubbles.weights) ** (
            1 / bubbles.n_dimensions
        )
        cores = np.maximum(_smooth_cores(bubbles, samples, least_heavy), floors)
        pads = (1 + _SEAM / bubbles.n_dimensions) * bubbles.pads
        return cls(bubbles._replace(pads=pads).with_offsets(), cores)


class Levels(NamedTuple):
    """Distances are in the metric's own units."""

    cores: Floats  # (m,)
    edges: Merges  # as Prim's algorithm adds them: the entry in the tree, and the one that joins
    ordering: Ints  # (m,) the entries, as they join
    spans: Floats  # (m,) the distance from an entry's mean within which its rows surely lie
    bubbles: Bubbles

    @classmethod
    def of(cls, summary: Summary, space: Space, density: Density, is_mutual: bool) -> "Levels":
        """Of equally reachable entries, the one with the earlier row joins first."""
        bubbles, cores = density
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
            bubbles=bubbles,
        )

    @property
    def is_exact(self) -> bool:
        """Whether each entry is whole rows at one point."""
        return not (self.bubbles.radii.any() or (self.bubbles.weights % 1).any())

    def describe(self, labels: Ints, summary: Summary, space: Space) -> Clustering:
        """A new row joins its nearest entry, unless it is far more isolated than its rows."""
        links = np.full(len(labels), self.edges.heights.max(initial=0))
        np.minimum.at(links, self.edges.pairs, self.edges.heights[:, None])
        reaches = np.maximum.reduce([2 * self.cores, 0.75 * links, self.spans])
        return describe_dense(summary, space, labels, np.arange(len(labels)), reaches)


def _smooth_cores(bubbles: Bubbles, min_samples: float, least_heavy: float) -> Floats:
    """One entry's weight and radius tell its density only roughly, so it is measured over several.

    The core distance is scaled down from there as in an even spread of rows. But those several may
    be more than the entry's whole group, so a heavy, tight entry is dense by itself.
    One under `least_heavy` is not, since it may only look tight for a single heavy row.
    """
    weights, power = bubbles.weights, 1 / bubbles.n_dimensions
    resolved = np.minimum(_RESOLUTION * weights, weights.sum() / 16)
    counts = np.maximum(min_samples, resolved * (bubbles.radii > 0))
    smooth = checked_cores(bubbles, counts) * (min_samples / counts) ** power
    direct = bubbles.extents * (min_samples / weights) ** power
    light = np.flatnonzero((weights < min_samples) & (counts > min_samples))
    direct[light] = bubbles.core_distances(min_samples, which=light)[light]
    doubt = _DOUBT + 1 / np.sqrt(np.maximum(weights, min_samples))
    is_bound = ((counts > min_samples) | (weights >= min_samples)) & (weights >= least_heavy)
    cores: Floats = np.minimum(smooth, np.where(is_bound, direct * np.exp(doubt * power), np.inf))
    return cores


def density_error(summary: Summary, min_samples: float) -> float:
    """As a share of the usual one. It falls once a core distance spans more entries than usual."""
    n_entries = min_samples / summary.weights.mean()
    return float(np.clip(np.sqrt(_RESOLUTION / n_entries), _LEAST_ERROR, 1))


def checked_cores(bubbles: Bubbles, min_samples: float | Floats) -> Floats:
    cores = bubbles.core_distances(min_samples)
    if np.isinf(cores).any():
        raise OptionError(
            Message(
                "Found no cluster: a dense neighbourhood takes {needed:,g} rows of mean weight, "
                "but all of them together weigh only {total:,g} such rows. Lower {--min-samples}.",
                needed=np.max(min_samples),
                total=bubbles.weights.sum(),
            )
        )
    return cores
