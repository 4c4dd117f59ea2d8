"""The pass that finds the means which stand in for missing values."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats
from streamclust.core.passes import Pass, ShardContext
from streamclust.encoding.batches import EncodedBatch
from streamclust.errors import InputError
from streamclust.messages.message import Message
from streamclust.messages.wording import quote


class _Means(NamedTuple):
    means: Floats
    weights: Floats


class ColumnMeans(Pass[EncodedBatch, _Means, Floats]):
    """Each column's weighted mean over the rows that have a value in it."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names

    def start(self, shard: ShardContext) -> _Means:
        return _Means(*np.zeros((2, len(self._names))))

    def update(self, state: _Means, batch: EncodedBatch) -> _Means:
        rows, row_weights = batch.raw.rows, batch.raw.weights
        present = np.isfinite(rows)
        # Sums start from a real value, so that a constant column is filled with just that.
        firsts = rows[present.argmax(axis=0), np.arange(rows.shape[1])]
        origin = np.where((state.weights == 0) & present.any(axis=0), firsts, state.means)
        shares = present if row_weights is None else present * row_weights[:, None]
        weights = state.weights + shares.sum(axis=0)
        sums = (np.where(present, rows - origin, 0) * shares).sum(axis=0)
        return _Means(origin + sums / np.maximum(weights, 1e-300), weights)

    def merge(self, first: _Means, later: _Means, n_rows: int) -> _Means:
        weights = first.weights + later.weights
        shares = later.weights / np.maximum(weights, 1e-300)
        return _Means(first.means + (later.means - first.means) * shares, weights)

    def finish(self, state: _Means) -> Floats:
        if not state.weights.all():
            raise InputError(
                Message(
                    "The column {name} has no value to average. Use {--exclude}.",
                    name=quote(self._names[int(state.weights.argmin())]),
                )
            )
        return state.means
