"""A summary as a medoid problem: its exemplars are the candidates, and its entries the points.

An entry is charged the root mean squared distance from a candidate to its rows. That is the plain
distance once its mean is lifted by its radius into one more column. Other Minkowski powers have no
such identity, and charge the distance to the mean.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, read_only
from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.kernels.threads import thread_count, using_threads
from streamclust.methods.medoids.medians import describe_centers
from streamclust.methods.medoids.swaps import Assignment, Trials, try_swaps
from streamclust.methods.pairwise import FEWEST_STRIP_ROWS, pairwise_distances, scratch_bytes
from streamclust.options import Options

# The distances held at once. Keeping a whole matrix of this size saves CLARANS a third of its time.
_STRIP_VALUES = 1 << 20
_MOST_THREADS = 8  # each has its scratch, and what fits in memory must not depend on the machine


class Sites(NamedTuple):
    weights: Floats  # (m,)
    points: Floats  # (m, d), or d + 1 when lifted
    candidates: Floats  # (c, d), likewise
    space: Space
    matrix: Floats | None = None  # (c, m) all distances, where they are held

    @classmethod
    def of(cls, summary: Summary, space: Space, candidates: Floats | None = None) -> "Sites":
        """The candidates are the exemplars, unless others are given."""
        points, is_exact = read_only(summary.means), summary.is_exact
        if candidates is None:
            candidates = points if is_exact else summary.exemplars
        if space.p == 2 and not is_exact:
            points = read_only(np.column_stack([points, summary.radii(space.scale)]))
            candidates = np.column_stack([candidates, np.zeros(len(candidates))])
            space = replace(space, scale=np.append(space.scale, 1.0))
        own = points if candidates is points else read_only(candidates)
        return cls(summary.weights, points, own, space)

    def tabulated_if_small(self) -> "Sites":
        """For several searches: distances that fit one strip are computed only once."""
        is_small = len(self.candidates) * len(self.points) <= _STRIP_VALUES
        return self._replace(matrix=self.all_distances()) if is_small else self

    def all_distances(self) -> Floats:
        others = None if self.candidates is self.points else self.points
        return read_only(_distances(self.candidates, others, self.space))

    def distances_from(self, ids: Ints) -> Floats:
        """From some candidates to all points."""
        if self.matrix is not None:
            return self.matrix[ids]
        return _distances(self.candidates[ids], self.points, self.space)

    def assignment(self, medoids: Ints) -> Assignment:
        return Assignment.of(medoids, self.distances_from(medoids), self.weights)

    def settled(self, medoids: Ints, ids: Ints) -> Ints:
        """The medoids after swaps with the candidates `ids`, once none of those pays any more."""
        state, failures = self.assignment(medoids), 0
        while failures < len(ids):
            failures = self.try_swaps(state, ids, failures, len(ids))
        return state.medoids

    def try_swaps(self, state: Assignment, ids: Ints, failures: int, patience: int) -> int:
        """As `swaps.try_swaps`. Without a matrix, distances are computed a strip at a time."""
        if self.matrix is not None:
            return try_swaps(state, self.matrix, Trials.of(ids, ids), failures, patience)
        step = max(FEWEST_STRIP_ROWS, _STRIP_VALUES // len(self.points))
        for start in range(0, len(ids), step):
            if failures >= patience:
                break
            strip = ids[start : start + step]
            distances = read_only(self.distances_from(strip))
            trials = Trials.of(strip, np.arange(len(strip)))
            failures = try_swaps(state, distances, trials, failures, patience)
        return failures


def describe_medoids(summary: Summary, space: Space, medoids: Summary) -> Clustering:
    """The clustering around these entries' exemplars, numbered in the order of their rows."""
    medoids = medoids.take(np.argsort(medoids.row_numbers))
    return describe_centers(summary, space, medoids.exemplars, medoids.row_numbers)


def strip_bytes(n_points: int, width: int, options: Options) -> int:
    """An upper bound on what the methods of `Sites` allocate, besides the distances asked for."""
    n_threads = _MOST_THREADS if options.metric in ("haversine", "minkowski") else 1
    strip = max(FEWEST_STRIP_ROWS * n_points, _STRIP_VALUES)
    return 8 * strip + scratch_bytes(n_points, width + 1, n_threads)


def _distances(candidates: Floats, points: Floats | None, space: Space) -> Floats:
    with using_threads(min(thread_count(), _MOST_THREADS)):
        return pairwise_distances(candidates, points, space)
