"""The values of the medoids' kept columns: from what a model remembers, or else from a scan."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.core.passes import Aggregation, ShardContext
from streamclust.model.state import State
from streamclust.passes.keep import Seen, Values, values_at
from streamclust.passes.label import LabelledBatch


def with_medoid_values(state: State, before: State, scans: Sequence[Seen] = ()) -> State:
    """Of those medoids that are an entry's real row, were medoids `before`, or were seen since."""
    if (rows := state.clustering.medoid_rows) is None:
        return replace(state, medoid_values={})
    known = [*scans, _seen(state.summary.row_numbers, state.summary.exemplars, state.learned.kept)]
    if before.clusters and (old := before.clusters.clustering).medoid_rows is not None:
        known.append(_seen(old.medoid_rows, old.centers, before.medoid_values))
    # Two scans may give one number to different rows, so the point must be the same too.
    values = {
        row: seen[row][1]
        for row, center in zip(rows.tolist(), state.clustering.centers, strict=True)
        for seen in known
        if row in seen and np.allclose(seen[row][0], center, 1e-12, 0)
    }
    return replace(state, medoid_values=values)


def _seen(numbers: Ints, points: Floats, values: Values) -> Seen:
    rows = zip(numbers.tolist(), points, strict=True) if values else ()
    return {row: (point, values[row]) for row, point in rows if row in values}


class Found(NamedTuple):
    """For each cluster, its row nearest the medoid."""

    distances: Floats
    rows: Ints
    values: list[dict[str, Any]]


class FindMedoids(Aggregation[LabelledBatch, Found]):
    """Finds each medoid by its point, since a query may give its rows in another order each time.

    The source's shards must know their first rows.
    """

    def __init__(self, medoid_rows: Ints, keep: Sequence[str]) -> None:
        self._rows, self.keep = medoid_rows, keep

    def start(self, shard: ShardContext) -> Found:
        return Found(np.full(len(self._rows), np.inf), self._rows.copy(), [{}] * len(self._rows))

    def update(self, state: Found, batch: LabelledBatch) -> Found:
        read, labels, distances = batch.encoded.raw, batch.labels, batch.measures.distances
        near = np.flatnonzero((labels >= 0) & (distances <= state.distances[labels]))
        positions = batch.encoded.usable.numbers[near] - batch.encoded.first_number
        is_other = read.first_row + positions != self._rows[labels[near]]
        order = np.lexsort([is_other, distances[near]])
        clusters, firsts = np.unique(labels[near[order]], return_index=True)
        for cluster, best in zip(clusters.tolist(), order[firsts].tolist(), strict=True):
            [values] = values_at(read.kept, [int(positions[best])])
            self._offer(
                state, cluster, distances[near[best]], read.first_row + positions[best], values
            )
        return state

    def merge(self, first: Found, later: Found, n_rows: int) -> Found:
        for cluster, found in enumerate(zip(*later, strict=True)):
            self._offer(first, cluster, *found)
        return first

    def _offer(
        self, state: Found, cluster: int, distance: float, row: int, values: dict[str, Any]
    ) -> None:
        """Of equally near rows, that with the medoid's number wins, and else the earliest."""
        least = state.distances[cluster]
        if distance < least or (distance == least < np.inf and row == self._rows[cluster]):
            state.distances[cluster], state.rows[cluster], state.values[cluster] = (
                distance,
                row,
                values,
            )


def with_found_medoids(state: State, found: Found) -> State:
    """With the row numbers of the scan that found them, which its labels have too."""
    values = {row: own for row, own in zip(found.rows.tolist(), found.values, strict=True) if own}
    return replace(state.with_clustering(medoid_rows=found.rows), medoid_values=values)
