"""The commonest values of a column in each cluster, in bounded memory (Misra and Gries, 1982).

Counts are exact while a cluster has no more distinct values than counters. Beyond that they are
lower bounds, short by at most the cluster's rows over the number of counters.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.arrays import Ints
from streamclust.explain.top_rows import ranked
from streamclust.io.buffers import to_arrow, to_numpy
from streamclust.io.values import EMPTY, TEXT, kind_of, plain, plain_type, without_views

_COUNTERS, _FEWEST_COUNTERS = 1 << 16, 16  # for all clusters, and for each
_LONGEST_VALUE = 200  # characters that are compared


class Common(NamedTuple):
    value: str | None
    rows: int
    share: float  # of the cluster's rows


def is_countable(kind: pa.DataType) -> bool:
    """Whether a column of this type can hold categories."""
    plain_kind = plain_type(kind)
    is_code = pa.types.is_boolean(plain_kind) or pa.types.is_integer(plain_kind)
    return is_code or kind_of(kind) in (TEXT, EMPTY)


class Tally:
    def __init__(self, n_clusters: int) -> None:
        self.is_exact = True
        self._most = max(_FEWEST_COUNTERS, _COUNTERS // n_clusters)
        self._sizes = np.zeros(n_clusters, np.int64)
        self._values = pa.nulls(0, pa.large_string())
        # A value's credit is its count, less the decrements made whenever counters ran out.
        self._clusters, self._counts, self._credits = np.empty((3, 0), np.int64)

    def add(self, column: pa.ChunkedArray, indices: Ints, clusters: Ints) -> None:
        """Count `column[indices[i]]` for `clusters[i]`."""
        texts = [without_views(plain(chunk)).cast(pa.large_string()) for chunk in column.chunks]
        self._sizes += np.bincount(clusters, minlength=len(self._sizes))
        self._count(texts, indices, clusters)

    def merge(self, other: "Tally") -> None:
        """Take in the counters of other rows. The bound on the error holds for both together."""
        self._sizes += other._sizes
        self.is_exact &= other.is_exact
        each = np.arange(len(other._values))
        self._count([other._values], each, other._clusters, other._counts, other._credits)

    def _count(
        self,
        texts: list[pa.Array],
        indices: Ints,
        clusters: Ints,
        counts: Ints | None = None,
        credits: Ints | None = None,
    ) -> None:
        """Add to the counters of some pairs of value and cluster: one each, unless it is given."""
        import pyarrow.compute as pc

        coded = pa.concat_arrays([self._values, *texts]).dictionary_encode(null_encoding="encode")
        # Cutting the distinct values is much cheaper than cutting all.
        cut = pc.utf8_slice_codeunits(coded.dictionary, 0, _LONGEST_VALUE)
        cut = cut.dictionary_encode(null_encoding="encode")
        n_held = len(self._values)
        n_values = len(cut.dictionary)
        counted = np.concatenate([np.arange(n_held), n_held + indices])
        codes = to_numpy(cut.indices)[to_numpy(coded.indices)[counted]]
        pairs = np.concatenate([self._clusters, clusters]) * n_values + codes
        pairs, pair_of = np.unique(pairs, return_inverse=True)

        def totals(held: Ints, added: Ints | None) -> Ints:
            sums = np.bincount(pair_of[n_held:], added, len(pairs)).astype(np.int64)
            sums[pair_of[:n_held]] += held
            return sums

        counts, credits = totals(self._counts, counts), totals(self._credits, credits)

        # Where a cluster has too many values, all credits fall by that of the first one left out.
        clusters, codes = np.divmod(pairs, n_values)
        order, ranks = ranked(clusters, -credits)
        first_left_out = order[ranks == self._most]
        decrements = np.zeros_like(self._sizes)
        decrements[clusters[first_left_out]] = credits[first_left_out]
        self.is_exact &= len(first_left_out) == 0
        kept = np.flatnonzero(credits > decrements[clusters])
        self._values = cut.dictionary.take(to_arrow(codes[kept]))
        self._clusters, self._counts = clusters[kept], counts[kept]
        self._credits = (credits - decrements[clusters])[kept]

    def commonest(self, count: int) -> list[list[Common]]:
        """For each cluster, up to `count` of the values that it holds more than once."""
        found: list[list[Common]] = [[] for _ in self._sizes]
        order, ranks = ranked(self._clusters, -self._counts)
        for index in order[ranks < count].tolist():
            cluster = self._clusters[index]
            if (rows := int(self._counts[index])) > 1:
                value = self._values[index].as_py()
                found[cluster].append(Common(value, rows, rows / int(self._sizes[cluster])))
        return found
