"""Labelling: give each row its cluster. Passes that need labels share them, through `Mapped`."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.core.clustering import Clustering, Measures
from streamclust.core.passes import Aggregation, ShardContext
from streamclust.core.space import Space
from streamclust.encoding.batches import EncodedBatch
from streamclust.encoding.encoder import Encoder
from streamclust.encoding.matrix import Matrix
from streamclust.errors import InputError
from streamclust.messages.message import Message


class LabelledBatch(NamedTuple):
    encoded: EncodedBatch
    labels: Ints  # of its usable rows: a position among the clusters, or -1 for noise
    measures: Measures


@dataclass(frozen=True)
class Labeller:
    """All of a model that labelling needs."""

    encoder: Encoder
    space: Space
    clustering: Clustering
    ids: Ints

    def label(self, batch: EncodedBatch) -> LabelledBatch:
        points, _, numbers = batch.usable
        labels = self._positions(points)
        measures = self.clustering.measure(points, labels, self.space)
        if not np.isfinite(measures.distances.sum()):
            position = numbers[np.argmax(~np.isfinite(measures.distances))] - batch.first_number
            raise InputError(
                Message(
                    "Row {row:,} is so far from the model's data that its distance overflows. "
                    "Check its units.",
                    row=batch.raw.first_row + position,
                )
            )
        return LabelledBatch(batch, labels, measures)

    def predict(self, data: Any) -> Ints:
        """The cluster id of each row in memory; -1 for noise, and for a row that is skipped."""
        matrix = data if isinstance(data, Matrix) else Matrix.of(data, self.encoder.unweighted)
        parts = matrix.map(
            self.encoder,
            lambda points, _: self._positions(points),
            returns_labels=True,
        )
        labels = parts[0] if len(parts) == 1 else np.concatenate([np.empty(0, np.int64), *parts])
        return self.as_ids(labels)

    def _positions(self, points: Rows) -> Ints:
        labels = self.clustering.label(points, self.space)
        if self.encoder.fences.ends:
            labels[self.encoder.fences.are_outside(points)] = -1
        return labels

    def as_ids(self, labels: Ints) -> Ints:
        are_positions = (self.ids[0], self.ids[-1]) == (0, len(self.ids) - 1)
        return labels if are_positions else np.append(self.ids, -1)[labels]


class Sums(NamedTuple):
    weights: Floats  # (1 + k,) the noise's, then each cluster's
    cost: float


class Measure(Aggregation[LabelledBatch, Sums]):
    """The exact weights and cost of the clusters."""

    def __init__(self, n_clusters: int) -> None:
        self._n_clusters = n_clusters

    def start(self, shard: ShardContext) -> Sums:
        return Sums(np.zeros(1 + self._n_clusters), 0.0)

    def update(self, state: Sums, batch: LabelledBatch) -> Sums:
        row_weights = batch.encoded.usable.weights
        weights = np.bincount(batch.labels + 1, row_weights, 1 + self._n_clusters)
        cost = float((row_weights * batch.measures.costs).sum())
        return Sums(state.weights + weights, state.cost + cost)

    def merge(self, first: Sums, later: Sums, n_rows: int) -> Sums:
        return Sums(first.weights + later.weights, first.cost + later.cost)
