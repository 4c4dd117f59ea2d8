"""The summary of a data set: what the tree gives, a model stores and every method takes.

Each entry stands for some rows by BIRCH's clustering feature, in the stable form of BETULA (Lang
and Schubert, 2020): weight, mean and squared deviations. A raw row is an entry of weight 1.
"""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from streamclust.arrays import Flags, Floats, Ints, Rows, read_only
from streamclust.kernels.distances import squared_distance, squared_distances_to
from streamclust.kernels.groups import Groups, group_by, weighted_mean
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, load, padded, store, total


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
        # The first few entries nearly always settle it, which saves reading the whole array.
        return not (self.squared_deviations[:8].any() or self.squared_deviations.any())

    @property
    def is_constant(self) -> Flags:
        """For each column, whether all rows have the same value in it."""
        same: Flags = ~self.squared_deviations.any(axis=0) & (np.ptp(self.means, axis=0) == 0)
        return same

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
        merged, each = Summary.empty(groups.size, self.width), np.arange(groups.size)
        _merge(self, groups, each, scale, merged, each)
        return merged

    def standard_order(self, scale: Floats) -> Ints:
        """An order that the rows' order cannot change, so that a weight acts just as copies do."""
        direction = scale * _random_factors(self.width)
        return np.argsort(np.einsum("ij,j->i", self.means, direction), kind="stable")

    def label_repeats(self) -> Ints | None:
        """Labels from 0, which entries share if they have the same mean. None if no two have."""
        keys = row_keys(read_only(self.means), np.ones(self.width))
        rising = np.sort(keys)
        if not len(shared := rising[1:][rising[1:] == rising[:-1]]):
            return None
        alike, originals = np.flatnonzero(np.isin(keys, shared)), np.arange(self.size)
        # Adding zero turns -0.0 into 0.0, which has other bytes.
        whole = (self.means[alike] + 0.0).view(f"V{8 * self.width}").ravel()
        _, firsts, kinds = np.unique(whole, return_index=True, return_inverse=True)
        originals[alike] = alike[firsts[kinds]]
        return np.unique(originals, return_inverse=True)[1] if len(firsts) < len(alike) else None


def entries_bytes(n_entries: int, width: int) -> int:
    return n_entries * (24 * width + 48)


def row_keys(rows: Rows, scale: Floats) -> Floats:
    """A number for each row, which equal rows share and others seldom do."""
    first, zeros = rows[:1].astype(np.float64), np.zeros(len(rows), np.int64)
    return squared_distances_to(rows, first, zeros, scale * _random_factors(len(scale)))


@functools.lru_cache(maxsize=8)
def _random_factors(width: int) -> Floats:
    return np.random.default_rng(0).uniform(1, 2, width)


def merge_in_place(summary: Summary, labels: Ints, scale: Floats) -> Summary:
    """As `Summary.merged`, in another order, into the front of the summary's own arrays."""
    groups = group_by(labels, int(labels.max()) + 1)
    firsts = groups.members[groups.bounds[:-1]]
    stays = firsts < groups.size
    grown = np.flatnonzero(stays & (np.diff(groups.bounds) > 1))
    _merge(summary, groups, grown, scale, summary, firsts[grown])
    freed = np.setdiff1d(np.arange(groups.size), firsts, assume_unique=True)
    _merge(summary, groups, np.flatnonzero(~stays), scale, summary, freed)
    return summary.take(slice(groups.size))


def _merge(
    parts: Summary, groups: Groups, which: Ints, scale: Floats, out: Summary, targets: Ints
) -> None:
    """Write the union of group `which[i]` to `targets[i]` of `out`."""

    def merge_range(start: int, stop: int) -> None:
        _merge_groups(parts, *groups, which[start:stop], scale, out, targets[start:stop])

    run_split(merge_range, len(which), 60 * parts.width + 600)


@inline
def scaled_sum(squared_deviations: Floats, scale: Floats) -> float:
    """One entry's squared error."""
    sums = chunk_of(0.0)
    for column in range(0, len(scale), CHUNK):
        factor = load(scale, column)
        sums = sums + load(squared_deviations, column) * factor * factor
    error: float = total(sums)
    return error


@kernel
def _sum_errors(squared_deviations: Floats, scale: Floats, errors: Floats) -> None:
    for entry in range(len(errors)):
        errors[entry] = scaled_sum(squared_deviations[entry], scale)


@kernel
def _merge_groups(
    parts: Summary,
    bounds: Ints,
    members: Ints,
    which: Ints,
    scale: Floats,
    out: Summary,
    targets: Ints,
) -> None:
    mean, deviations = np.empty(padded(len(scale))), np.empty(padded(len(scale)))
    for index in range(len(which)):
        own, target = members[bounds[which[index]] : bounds[which[index] + 1]], targets[index]
        mean[:] = deviations[:] = 0.0
        weight = weighted_mean(parts.weights, parts.means, own, mean)
        chosen, least = own[0], np.inf
        for member in own:
            for column in range(0, len(mean), CHUNK):
                gap = load(parts.means[member], column) - load(mean, column)
                sums = load(deviations, column) + load(parts.squared_deviations[member], column)
                store(deviations, column, fma(gap * parts.weights[member], gap, sums))
            squared = squared_distance(parts.exemplars[member], mean, scale)
            earlier = parts.row_numbers[member] < parts.row_numbers[chosen]
            if squared < least or (squared == least and earlier):
                chosen, least = member, squared
        out.weights[target], out.row_numbers[target] = weight, parts.row_numbers[chosen]
        for column in range(0, len(mean), CHUNK):
            store(out.means[target], column, load(mean, column))
            store(out.squared_deviations[target], column, load(deviations, column))
            store(out.exemplars[target], column, load(parts.exemplars[chosen], column))
