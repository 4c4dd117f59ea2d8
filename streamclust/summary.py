"""The summary of a data set: what the tree gives, a model stores and every method takes.

Each entry stands for some rows by BIRCH's clustering feature, in the stable form of BETULA (Lang
and Schubert, 2020): weight, mean and squared deviations. A raw row is an entry of weight 1.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamclust.arrays import Flags, Floats, Ints
from streamclust.kernels.distances import squared_distance
from streamclust.kernels.groups import group_by, pool
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, load, store, total


class Summary(NamedTuple):
    """m entries over d columns, in the data's own units. Only the tree writes to these arrays.

    A `scale` argument is a factor (d,) for each column, as in `Space.scale`.
    """

    weights: Floats  # (m,) N in the BIRCH paper; always positive
    means: Floats  # (m, d) the centroids
    squared_deviations: Floats  # (m, d) weighted sums of (x - mean)^2
    exemplars: Floats  # (m, d) one real row near each mean
    row_numbers: Ints  # (m,) those rows' positions in the input

    @classmethod
    def empty(cls, size: int, width: int) -> "Summary":
        """Entries that are yet to be written."""
        means, deviations, exemplars = (np.empty((size, width)) for _ in range(3))
        return cls(np.empty(size), means, deviations, exemplars, np.empty(size, np.int64))

    @classmethod
    def of_rows(cls, rows: ArrayLike, weights: ArrayLike | None = None) -> "Summary":
        """One entry for each row."""
        means = np.array(rows, np.float64, order="C")
        own_weights = np.ones(len(means)) if weights is None else np.array(weights, np.float64)
        return cls(own_weights, means, np.zeros_like(means), means.copy(), np.arange(len(means)))

    @classmethod
    def concatenate(cls, parts: Sequence["Summary"]) -> "Summary":
        return cls._make(np.concatenate(arrays) for arrays in zip(*parts, strict=True))

    @property
    def size(self) -> int:
        return len(self.weights)

    @property
    def width(self) -> int:
        return int(self.means.shape[1])

    @property
    def is_exact(self) -> bool:
        """Whether every entry stands for copies of one row, so that nothing is approximated."""
        return not any(map(np.any, np.array_split(self.squared_deviations, 8)))

    @property
    def linear_sums(self) -> Floats:
        """LS in the BIRCH paper, (m, d)."""
        return self.weights[:, None] * self.means

    @property
    def square_sums(self) -> Floats:
        """SS in the BIRCH paper, (m,)."""
        sums: Floats = (self.squared_deviations + self.linear_sums * self.means).sum(axis=1)
        return sums

    def squared_errors(self, scale: Floats | None = None) -> Floats:
        """Each entry's weighted sum of squared distances from its rows to its mean."""
        errors, factors = np.empty(self.size), np.ones(self.width) if scale is None else scale

        def sum_range(start: int, stop: int) -> None:
            _sum_errors(self.squared_deviations[start:stop], factors, errors[start:stop])

        run_split(sum_range, self.size, 8 * self.width)
        return errors

    def radii(self, scale: Floats | None = None) -> Floats:
        """The root mean squared distance from each entry's rows to its mean."""
        return np.sqrt(self.squared_errors(scale) / self.weights)

    def diameters(self, scale: Floats | None = None) -> Floats:
        """The root mean squared distance between two rows of each entry.

        The paper's formula divides by N - 1. Under a weight of 2 this is twice the radius.
        """
        others = np.maximum(self.weights - 1, self.weights / 2)
        return np.sqrt(2 * self.squared_errors(scale) / others)

    def take(self, which: Ints | Flags | slice) -> "Summary":
        return Summary._make(array[which] for array in self)

    def merged(self, labels: Ints, scale: Floats) -> "Summary":
        """One entry for each label. Labels run from 0, and none is missing."""
        groups = group_by(labels, int(labels.max()) + 1)
        weights, means = pool(self.weights, self.means, groups)
        numbers = np.empty(groups.size, np.int64)
        merged = Summary(weights, means, np.empty_like(means), np.empty_like(means), numbers)

        def merge_range(start: int, stop: int) -> None:
            bounds, part = groups.bounds[start : stop + 1], merged.take(slice(start, stop))
            _merge_members(self, bounds, groups.members, scale, part)

        run_split(merge_range, groups.size, 40 * self.width + 400)
        return merged

    def without_repeats(self) -> "Summary":
        """Merge the entries that have the same mean, keeping the order of first appearance."""
        # Adding zero turns -0.0 into 0.0, which has other bytes.
        keys = (self.means + 0.0).view(f"V{8 * self.width}").ravel()
        _, firsts, labels = np.unique(keys, return_index=True, return_inverse=True)
        if len(firsts) == self.size:
            return self
        return self.merged(np.argsort(np.argsort(firsts))[labels], np.ones(self.width))


@inline
def scaled_sum(squared_deviations: Floats, scale: Floats) -> float:
    """One entry's squared error."""
    sums = chunk_of(0.0)
    for column in range(0, len(scale), CHUNK):
        factor = load(scale, column)
        sums = fma(load(squared_deviations, column) * factor, factor, sums)
    error: float = total(sums)
    return error


@kernel
def _sum_errors(squared_deviations: Floats, scale: Floats, errors: Floats) -> None:
    for entry in range(len(errors)):
        errors[entry] = scaled_sum(squared_deviations[entry], scale)


@kernel
def _merge_members(
    parts: Summary, bounds: Ints, members: Ints, scale: Floats, out: Summary
) -> None:
    """Complete `out`, whose weights and means are set."""
    for group in range(len(out.weights)):
        mean, deviations = out.means[group], out.squared_deviations[group]
        deviations[:] = 0.0
        chosen, least = members[bounds[group]], np.inf
        for member in members[bounds[group] : bounds[group + 1]]:
            for column in range(0, len(mean), CHUNK):
                gap = load(parts.means[member], column) - load(mean, column)
                sums = load(deviations, column) + load(parts.squared_deviations[member], column)
                store(deviations, column, fma(gap * parts.weights[member], gap, sums))
            squared = squared_distance(parts.exemplars[member], mean, scale)
            earlier = parts.row_numbers[member] < parts.row_numbers[chosen]
            if squared < least or (squared == least and earlier):
                chosen, least = member, squared
        out.row_numbers[group] = parts.row_numbers[chosen]
        for column in range(0, len(mean), CHUNK):
            store(out.exemplars[group], column, load(parts.exemplars[chosen], column))
