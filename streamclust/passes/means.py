"""The pass that finds the means which stand in for missing values."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from streamclust.arrays import Block, Floats, as_rows
from streamclust.core.fences import NO_FENCES, Codes, Fences
from streamclust.core.passes import Mapped, Pass, ShardContext, Together
from streamclust.encoding.batches import EncodedBatch
from streamclust.encoding.encoder import Encoder
from streamclust.errors import InputError
from streamclust.messages.message import Message
from streamclust.messages.wording import quote
from streamclust.passes.learn import Learn
from streamclust.tree.screening.tree import ScreenedTree
from streamclust.tree.settings import TreeSettings

Scan = Callable[[Encoder, str, Pass[EncodedBatch, Any, Any]], Any]  # runs a pass over all rows

_SCREENING_ENTRIES = 256


def find_means(encoder: Encoder, pattern: ScreenedTree, scan: Scan) -> tuple[Floats, Codes]:
    """The means, and all codes. If there are wild values, a second scan leaves them out."""
    means = ColumnMeans(encoder.layout.feature_names)
    if (screen := pattern.screen) is None:
        return scan(encoder, "Averaging", means), encoder.codes
    scaling, circles = pattern.settings.scaling, pattern.settings.circles
    settings = TreeSettings(len(screen.lows), _SCREENING_ENTRIES, scaling=scaling, circles=circles)
    screening = Mapped(partial(_completed, settings.width), Learn(ScreenedTree(settings, screen)))
    fill, tree = scan(encoder, "Averaging", Together(means, screening))
    if tree.fences.ends:
        encoder = replace(encoder, codes=encoder.codes + tree.fences.codes)
        fill = scan(encoder, "Averaging", ColumnMeans(encoder.layout.feature_names, tree.fences))
    return fill, encoder.codes


def _completed(n_numbers: int, batch: EncodedBatch) -> EncodedBatch:
    """Its numbers, with medians in place of missing ones, so that every row is screened."""
    rows, weights = np.array(batch.raw.rows[:, :n_numbers]), batch.raw.weights
    present = np.isfinite(rows)
    if not present.any(axis=0).all():
        rows = rows[:0]
    for column in np.flatnonzero(~present.all(axis=0)) if len(rows) else ():
        own = present[:, column]
        rows[~own, column] = np.median(rows[own, column])
    weights = np.ones(len(rows)) if weights is None else weights[: len(rows)]
    return batch._replace(usable=Block(as_rows(rows), weights, np.arange(len(rows))))


class _Means(NamedTuple):
    means: Floats
    weights: Floats


class ColumnMeans(Pass[EncodedBatch, _Means, Floats]):
    """Each column's weighted mean over the rows that have a value in it."""

    def __init__(self, names: Sequence[str], fences: Fences = NO_FENCES) -> None:
        self._names, self._fences = names, fences

    def start(self, shard: ShardContext) -> _Means:
        return _Means(*np.zeros((2, len(self._names))))

    def update(self, state: _Means, batch: EncodedBatch) -> _Means:
        rows, row_weights = batch.raw.rows, batch.raw.weights
        present = np.isfinite(rows)
        for dimension in self._fences.ends:
            present[:, dimension] &= self._fences.are_within(rows, dimension)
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
