"""Entries as data bubbles (Breunig, Kriegel, Kröger and Sander, 2001): points with an extent.

Two bubbles are as far apart as their facing sides. A bubble's core distance is the radius within
which its typical row finds `min_samples` rows. An entry of one row, or of copies of it, has no
extent, and both are then the textbook's. Cost: m log m in few dimensions, and m^2 d in many.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, Ints, read_only
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import thread_count
from streamclust.methods.pairwise import origin_for, pairwise_distances, scaled, scratch_bytes
from streamclust.space import EARTH_RADIUS_KM, Space
from streamclust.summary import Summary

_STRIP_VALUES = 1 << 18  # distances that are held at once
_SLACK = 1 - 1e-12  # so that ten weights of 0.1 make a row

Search = Callable[[Floats, int], tuple[Floats, Ints]]


class Bubbles(NamedTuple):
    """Lengths are straight lines between scaled points, or Manhattan distances if `p` is 1."""

    points: Floats  # (m, d)
    weights: Floats  # (m,)
    radii: Floats  # (m,) the typical distance from a row to its entry's mean
    pads: Floats  # (m,) how far an entry's rows reach in any one direction
    n_dimensions: float  # of the entries' insides
    p: float

    @classmethod
    def of(cls, summary: Summary, space: Space) -> "Bubbles":
        anchors = space.projected(summary.means)
        points = scaled(anchors, origin_for(anchors, space.scale), space.scale)
        radii = summary.radii(space.scale)
        variances = summary.squared_deviations.sum(axis=0) * space.scale * space.scale
        n_dimensions = 1 / ((variances / variances.sum()) ** 2).sum() if variances.any() else 1.0
        # Rows spread evenly over a side reach sqrt(3) standard deviations, and few rows less far.
        pads = radii * np.sqrt(3 / n_dimensions) * (1 - 1 / np.maximum(summary.weights, 2))
        if space.p == 1:
            radii = np.sqrt(summary.squared_deviations / summary.weights[:, None]) @ space.scale
        return cls(points, np.array(summary.weights), radii, pads, float(n_dimensions), space.p)

    def take(self, which: Ints | Flags) -> "Bubbles":
        points, weights, radii, pads = (array[which] for array in self[:4])
        return self._replace(points=read_only(points), weights=weights, radii=radii, pads=pads)

    def core_distances(self, min_samples: float, bound: float = np.inf) -> Floats:
        """As in scikit-learn, a row counts itself. A distance past `bound` may be infinite."""
        size, is_exact, wanted = len(self.points), not self.radii.any(), min_samples * _SLACK
        cores, waiting = (
            np.full(size, np.inf),
            np.arange(size if self.weights.sum() >= wanted else 0),
        )
        search = self._search(bound * (1 + 1e-9) + 2 * self.pads.max())
        weights = np.append(self.weights, 0)  # a neighbour that is not found has the last index
        # Bubbles beyond the one that completes the count still reach into the neighbourhood.
        surplus = 1 if is_exact else 3
        count = surplus * int(np.ceil(wanted / self.weights.mean()) + 2 * (not is_exact))
        while len(waiting):
            count, unsettled = min(count, size), []
            for own in np.array_split(waiting, 1 + len(waiting) * count // _STRIP_VALUES):
                distances, near = search(self.points[own], count)
                enough = np.cumsum(weights[near], axis=1) >= wanted
                if is_exact:
                    cores[own] = np.where(enough, distances, np.inf).min(axis=1)
                else:
                    _find_cores(self, own, distances, near, wanted, cores)
                is_cut_off = ~enough[:, (count - 1) // surplus] & np.isfinite(distances[:, -1])
                unsettled.append(own[is_cut_off & (count < size)])
            waiting, count = np.concatenate(unsettled), 3 * count
        return cores

    def _search(self, bound: float) -> Search:
        """A function from points and a count to their nearest bubbles' distances and indices."""
        size, width = self.points.shape

        def by_strips(points: Floats, count: int) -> tuple[Floats, Ints]:
            distances, near = np.empty((len(points), count)), np.empty((len(points), count), int)
            space, step = Space(np.ones(width), p=self.p), max(128, _STRIP_VALUES // size)
            for part in (slice(start, start + step) for start in range(0, len(points), step)):
                strip = pairwise_distances(points[part], self.points, space)
                some = np.argpartition(strip, count - 1)[:, :count]
                order = np.argsort(np.take_along_axis(strip, some, 1), kind="stable")
                near[part] = np.take_along_axis(some, order, 1)
                distances[part] = np.take_along_axis(strip, near[part], 1)
            return distances, near

        if not _suits_a_tree(size, width):
            return by_strips
        from scipy.spatial import KDTree

        tree = KDTree(self.points)

        def by_tree(points: Floats, count: int) -> tuple[Floats, Ints]:
            distances, near = tree.query(points, count, 0, self.p, bound, thread_count())
            return distances.reshape(-1, count), near.reshape(-1, count)

        return by_tree


def bytes_for_bubbles(n_entries: int, width: int) -> int:
    """An upper bound on what any of the density methods allocates."""
    own = 8 * ((n_entries + 64) * (6 * width + 48) + 6 * min(_STRIP_VALUES, n_entries**2))
    if _suits_a_tree(n_entries, width):
        return own
    return own + 32 * 128 * n_entries + scratch_bytes(n_entries, width, thread_count())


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


def _suits_a_tree(size: int, width: int) -> bool:
    return width <= 4 or 4 << width <= size


@kernel
def _find_cores(
    bubbles: Bubbles, ids: Ints, distances: Floats, near: Ints, wanted: float, cores: Floats
) -> None:
    """By bisection. The distances to a neighbour's rows are spread evenly over a range."""
    starts, ends = np.empty(near.shape[1]), np.empty(near.shape[1])
    for row in range(len(ids)):
        entry, count, high = ids[row], 0, 0.0
        while count < near.shape[1] and distances[row, count] < np.inf:
            squared = bubbles.radii[entry] ** 2 + bubbles.radii[near[row, count]] ** 2
            along = squared / bubbles.n_dimensions
            middle = np.sqrt(distances[row, count] ** 2 + max(0.0, squared - along))
            starts[count], ends[count] = middle - np.sqrt(3 * along), middle + np.sqrt(3 * along)
            high, count = max(high, ends[count]), count + 1
        low, core = 0.0, np.inf
        for turn in range(24):
            radius = (low + high) / 2 if turn else high
            if _rows_within(bubbles, entry, near[row, :count], starts, ends, radius) >= wanted:
                core = high = radius
            elif turn:
                low = radius
            else:
                break
        cores[entry] = core


@inline
def _rows_within(
    bubbles: Bubbles, entry: int, near: Ints, starts: Floats, ends: Floats, radius: float
) -> float:
    rows = 0.0
    for place in range(len(near)):
        start, end, weight = starts[place], ends[place], bubbles.weights[near[place]]
        if radius >= end:
            rows += weight
        elif near[place] == entry:  # its own rows fill a ball, whose radius is the paper's extent
            extent, itself = np.sqrt(2) * bubbles.radii[entry], min(weight, 1.0)
            rows += itself + (weight - itself) * min(radius / extent, 1.0) ** bubbles.n_dimensions
        elif radius > max(start, 0.0):
            rows += weight * (radius - max(start, 0.0)) / (end - max(start, 0.0))
    return rows
