"""Entries as data bubbles (Breunig, Kriegel, Kröger and Sander, 2001): points with an extent.

Two bubbles are as far apart as their facing sides. A bubble's core distance is the radius within
which its typical row finds `min_samples` rows. An entry of one row, or of copies of it, has no
extent, and both are then the textbook's. Cost: m log m in few dimensions, and m^2 d in many.
"""

import math
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.core.space import EARTH_RADIUS_KM, Space
from streamclust.core.summary import Summary
from streamclust.kernels.jit import inline, kernel
from streamclust.methods.density.neighbours import held_distances, search_among, search_bytes
from streamclust.methods.hierarchy.dendrogram import Merges
from streamclust.methods.hierarchy.spanning_tree import NO_OFFSETS, Reach, span_reach
from streamclust.methods.pairwise import STRIP_VALUES, scaled_about_middle

_MOST_HALVINGS = 1100  # enough to get from any float to any other
_SLACK = 1 - 1e-12  # so that ten weights of 0.1 make a row
_START, _END, _WEIGHT = range(3)  # columns of the array that describes a bubble's neighbours


class Bubbles(NamedTuple):
    """Lengths are straight lines between scaled points, or Manhattan distances if `p` is 1."""

    points: Floats  # (m, d)
    weights: Floats  # (m,)
    radii: Floats  # (m,) the typical distance from a row to its entry's mean
    pads: Floats  # (m,) how far an entry's rows reach in any one direction
    n_dimensions: float  # of the entries' insides
    p: float
    distances: Floats  # (m, m) between the points, or empty if they are not held
    squared_offsets: Floats = NO_OFFSETS  # (m,) see `with_offsets`

    @classmethod
    def of(cls, summary: Summary, space: Space) -> "Bubbles":
        points = scaled_about_middle(space.projected(summary.means), space.scale)
        radii = summary.radii(space.scale)
        variances = summary.squared_deviations.sum(axis=0) * space.scale * space.scale
        if not variances.any():
            variances = 1e-9 + (np.ptp(points, axis=0) > 0)
        n_dimensions = 1 / ((variances / variances.sum()) ** 2).sum()
        # Rows spread evenly over a side reach sqrt(3) standard deviations, and few rows less far.
        pads = radii * np.sqrt(3 / n_dimensions) * (1 - 1 / np.maximum(summary.weights, 2))
        if space.p == 1:
            radii = np.sqrt(summary.squared_deviations / summary.weights[:, None]) @ space.scale
        return cls(
            points=points,
            weights=np.array(summary.weights),
            radii=radii,
            pads=pads,
            n_dimensions=float(n_dimensions),
            p=space.p,
            distances=held_distances(points, space.p),
        )

    @property
    def extents(self) -> Floats:
        """The root mean squared distance between two rows of each entry."""
        others = np.maximum(self.weights - 1, self.weights / 2)
        extents: Floats = self.radii * np.sqrt(2 * self.weights / others)
        return extents

    def with_offsets(self) -> "Bubbles":
        """Let links count how far the two nearest rows lie off the line between their means.

        That is about the spacing of an entry's n rows, n^(-1/d) of its radius: next to nothing in
        a plane, but most of their distance in many dimensions. Core distances count it too, and
        without it the links between groups would be shorter than the cores within them.
        """
        if not self.radii.any():
            return self
        usual = self.radii**2 * max(0.0, 1 - 1 / self.n_dimensions)
        shares = np.maximum(self.weights, 1) ** (-2 / self.n_dimensions)
        return self._replace(squared_offsets=usual * shares)

    def spanned(
        self, members: Ints, cores: Floats, is_mutual: bool = False, longest: float = np.inf
    ) -> Merges:
        """The minimum spanning tree over some bubbles, as `span_reach` gives it."""
        reach = Reach(self.pads, cores, is_mutual, longest, self.distances, self.squared_offsets)
        return span_reach(self.points, self.p == 2, members, reach)

    def core_distances(
        self, min_samples: float | Floats, bound: float = np.inf, which: Ints | None = None
    ) -> Floats:
        """As in scikit-learn, a row counts itself.

        A distance past `bound` may be infinite, and so are those of the entries not in `which`.
        """
        size, is_exact, extents = len(self.points), not self.radii.any(), self.extents
        wanted = np.full(size, _SLACK) * min_samples
        cores = np.full(size, np.inf)
        waiting = np.arange(size) if which is None else which
        waiting = waiting[wanted[waiting] <= self.weights.sum()]
        farthest = bound * (1 + 1e-9) + 2 * self.pads.max()
        search = search_among(self.points, self.p, self.distances, farthest)
        weights = np.append(self.weights, 0)  # a neighbour that is not found has the last index
        # Bubbles beyond the one that completes the count still reach into the neighbourhood.
        surplus = 1 if is_exact else 2
        count = surplus * (math.ceil(wanted.mean() / self.weights.mean()) + (0 if is_exact else 4))
        while len(waiting):
            count, unsettled = min(count, size), []
            for own in np.array_split(waiting, 1 + len(waiting) * count // STRIP_VALUES):
                distances, near = search(own, count)
                enough = np.cumsum(weights[near], axis=1) >= wanted[own, None]
                if is_exact:
                    cores[own] = np.where(enough, distances, np.inf).min(axis=1)
                else:
                    _find_cores(self, extents, own, distances, near, wanted, cores)
                is_cut_off = ~enough[:, (count - 1) // surplus] & np.isfinite(distances[:, -1])
                unsettled.append(own[is_cut_off & (count < size)])
            waiting, count = np.concatenate(unsettled), 2 * count
        return cores


def bytes_for_bubbles(n_entries: int, width: int) -> int:
    """An upper bound on what any of the density methods allocates."""
    own = 8 * ((n_entries + 64) * (6 * width + 48) + 6 * min(STRIP_VALUES, n_entries**2))
    return own + search_bytes(n_entries, width)


def as_length(distance: float, space: Space) -> float:
    """A distance in the metric's own units as a length among bubbles."""
    if space.metric == "cosine":
        return float(np.sqrt(2 * distance))
    if space.metric == "haversine":
        return float(2 * np.sin(min(distance / (2 * EARTH_RADIUS_KM), np.pi / 2)))
    return distance


def as_distances(lengths: Floats, space: Space) -> Floats:
    if not space.is_spherical:
        return lengths
    return np.where(np.isfinite(lengths), space.from_squared(lengths**2), np.inf)


@kernel
def _find_cores(
    bubbles: Bubbles,
    extents: Floats,
    ids: Ints,
    distances: Floats,
    near: Ints,
    wanted: Floats,
    cores: Floats,
) -> None:
    """By bisection. The distances to a neighbour's rows are spread evenly over a range."""
    ranges, power = np.empty((near.shape[1], 3)), bubbles.n_dimensions
    for row in range(len(ids)):
        entry, count = ids[row], 0
        # Its own rows fill a ball, whose radius is the paper's extent.
        weight, extent = bubbles.weights[entry], extents[entry]
        itself, high = min(weight, 1.0), extent
        for index in range(near.shape[1]):
            other = near[row, index]
            if distances[row, index] < np.inf and other != entry:
                squared = bubbles.radii[entry] ** 2 + bubbles.radii[other] ** 2
                middle = np.sqrt(distances[row, index] ** 2 + squared * max(0.0, 1 - 1 / power))
                half = np.sqrt(3 * squared / power)
                ranges[count, _START], ranges[count, _END] = max(middle - half, 0.0), middle + half
                ranges[count, _WEIGHT] = bubbles.weights[other]
                high, count = max(high, middle + half), count + 1
        low, inside = 0.0, itself
        cores[entry] = np.inf
        radius = high = extent if weight >= wanted[entry] else high
        for _ in range(_MOST_HALVINGS):
            whole, part, count = _narrow(ranges, count, low, radius, high)
            inside += whole
            own = 1.0 if radius >= extent else (radius / extent) ** power
            if inside + part + (weight - itself) * own >= wanted[entry]:
                cores[entry] = high = radius
            else:
                low = radius
            if high - low <= 1e-7 * high:
                break
            radius = (low + high) / 2


@inline
def _narrow(
    ranges: Floats, count: int, low: float, radius: float, high: float
) -> tuple[float, float, int]:
    """Drop the ranges outside `low` to `high`.

    Return the weight of those below, that of the others within `radius`, and how many are left.
    """
    whole, part, n_left = 0.0, 0.0, 0
    for index in range(count):
        start, end, weight = ranges[index, _START], ranges[index, _END], ranges[index, _WEIGHT]
        if end <= low:
            whole += weight
        elif start <= high:
            share = 1.0 if radius >= end else max(0.0, radius - start) / (end - start + 1e-300)
            part += weight * share
            ranges[n_left, _START], ranges[n_left, _END] = start, end
            ranges[n_left, _WEIGHT] = weight
            n_left += 1
    return whole, part, n_left
