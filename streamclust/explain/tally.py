"""The commonest values of a column in each cluster, in bounded memory (Misra and Gries, 1982).

Counts are exact while a cluster has no more distinct values than counters. Beyond that they are
lower bounds, short by at most the cluster's rows over the number of counters.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.arrays import Ints
from streamclust.explain.leaders import ranked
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
        # A value's credit is its count, less what it has paid whenever counters ran out.
        self._clusters, self._counts, self._credits = np.empty((3, 0), np.int64)

    def add(self, column: pa.ChunkedArray, places: Ints, clusters: Ints) -> None:
        """Count `column[places[i]]` for `clusters[i]`."""
        import pyarrow.compute as pc

        texts = [without_views(plain(chunk)).cast(pa.large_string()) for chunk in column.chunks]
        coded = pa.concat_arrays([self._values, *texts]).dictionary_encode(null_encoding="encode")
        # Cutting the distinct values is much cheaper than cutting all.
        cut = pc.utf8_slice_codeunits(coded.dictionary, 0, _LONGEST_VALUE)
        cut = cut.dictionary_encode(null_encoding="encode")
        n_held = len(self._values)
        n_values = len(cut.dictionary)
        counted = np.concatenate([np.arange(n_held), n_held + places])
        codes = to_numpy(cut.indices)[to_numpy(coded.indices)[counted]]
        pairs = np.concatenate([self._clusters, clusters]) * n_values + codes
        pairs, pair_of = np.unique(pairs, return_inverse=True)
        counts = np.bincount(pair_of[n_held:], minlength=len(pairs))
        credits = counts.copy()
        counts[pair_of[:n_held]] += self._counts
        credits[pair_of[:n_held]] += self._credits
        self._sizes += np.bincount(clusters, minlength=len(self._sizes))

        # Where a cluster has too many values, all pay as much as the first that is left out has.
        clusters, codes = np.divmod(pairs, n_values)
        order, ranks = ranked(clusters, -credits)
        first_left_out = order[ranks == self._most]
        dues = np.zeros_like(self._sizes)
        dues[clusters[first_left_out]] = credits[first_left_out]
        self.is_exact &= len(first_left_out) == 0
        kept = np.flatnonzero(credits > dues[clusters])
        self._values = cut.dictionary.take(to_arrow(codes[kept]))
        self._clusters, self._counts = clusters[kept], counts[kept]
        self._credits = (credits - dues[clusters])[kept]

    def commonest(self, count: int) -> list[list[Common]]:
        """For each cluster, up to `count` of the values that it holds more than once."""
        found: list[list[Common]] = [[] for _ in self._sizes]
        order, ranks = ranked(self._clusters, -self._counts)
        for place in order[ranks < count].tolist():
            cluster = self._clusters[place]
            if (rows := int(self._counts[place])) > 1:
                value = self._values[place].as_py()
                found[cluster].append(Common(value, rows, rows / int(self._sizes[cluster])))
        return found
