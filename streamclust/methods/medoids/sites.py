"""A summary as a medoid problem: its exemplars are the candidates, and its entries the points.

An entry is charged the root mean squared distance from a candidate to its rows. That is the plain
distance once its mean is lifted by its radius into one more column. Other Minkowski powers have no
such identity, and charge the distance to the mean.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.clustering import Clustering
from streamclust.kernels.threads import thread_count, using_threads
from streamclust.methods.medians import describe_centers
from streamclust.methods.medoids.swaps import Assignment, Trials, try_swaps
from streamclust.methods.pairwise import pairwise_distances, scratch_bytes
from streamclust.options import Options
from streamclust.space import Space
from streamclust.summary import Summary

_STRIP_ROWS, _STRIP_VALUES = 128, 1 << 20  # the distances held at once: whichever is more
_MOST_THREADS = 8  # each has its scratch, and what fits in memory must not depend on the machine


class Sites(NamedTuple):
    weights: Floats  # (m,)
    points: Floats  # (m, d), or d + 1 when lifted
    candidates: Floats  # (c, d), likewise
    space: Space

    @classmethod
    def of(cls, summary: Summary, space: Space, candidates: Floats | None = None) -> "Sites":
        """The candidates are the exemplars, unless others are given."""
        points, candidates = summary.means, summary.exemplars if candidates is None else candidates
        if space.p == 2 and not summary.is_exact:
            points = np.column_stack([points, summary.radii(space.scale)])
            candidates = np.column_stack([candidates, np.zeros(len(candidates))])
            space = replace(space, scale=np.append(space.scale, 1.0))
        return cls(summary.weights, read_only(points), read_only(candidates), space)

    def distances_from(self, ids: Ints | slice) -> Floats:
        """From some candidates to all points."""
        with using_threads(min(thread_count(), _MOST_THREADS)):
            return pairwise_distances(self.candidates[ids], self.points, self.space)

    def settled(self, medoids: Ints, ids: Ints) -> Ints:
        """The medoids after swaps with the candidates `ids`, once none of those pays any more."""
        state, failures = Assignment.of(medoids, self.distances_from(medoids), self.weights), 0
        while failures < len(ids):
            failures = self.try_swaps(state, ids, failures, len(ids))
        return state.medoids

    def try_swaps(self, state: Assignment, ids: Ints, failures: int, patience: int) -> int:
        """As `swaps.try_swaps`, with no matrix: distances are computed a strip at a time."""
        step = max(_STRIP_ROWS, _STRIP_VALUES // len(self.points))
        for start in range(0, len(ids), step):
            if failures >= patience:
                break
            strip = ids[start : start + step]
            trials = Trials.of(strip, np.arange(len(strip)))
            failures = try_swaps(
                state, read_only(self.distances_from(strip)), trials, failures, patience
            )
        return failures


def describe_medoids(summary: Summary, space: Space, exemplars: Floats, rows: Ints) -> Clustering:
    """The clustering of these medoids, numbered in the order of their rows."""
    order = np.argsort(rows)
    return describe_centers(summary, space, exemplars[order], rows[order])


def strip_bytes(n_points: int, width: int, options: Options) -> int:
    """An upper bound on what the methods of `Sites` allocate, besides `distances_from`'s result."""
    n_threads = _MOST_THREADS if options.metric in ("haversine", "minkowski") else 1
    strip = max(_STRIP_ROWS * n_points, _STRIP_VALUES)
    return 8 * strip + scratch_bytes(n_points, width + 1, n_threads)
