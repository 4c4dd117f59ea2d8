"""The encoder: which columns become which dimensions, and how a row becomes a point.

What follows it sees numbers only. The scale is not applied here: it is a factor for each dimension
in `Space`, since the tree finds it while it learns.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.arrays import Block, Floats, Rows, select
from streamclust.core.categories import Categories, Legend
from streamclust.core.space import SPHERICAL_METRICS, Space, point_width, to_points
from streamclust.encoding.batches import NO_DIRECTION, Counts, EncodedBatch
from streamclust.errors import InputError
from streamclust.io.batches import Batch
from streamclust.io.layout import Layout
from streamclust.io.schemas import numbered_names
from streamclust.messages.message import Message

_INDICATORS_AT_ONCE = 1 << 19  # a coded row can grow a hundredfold as it becomes a point


@dataclass(frozen=True)
class Encoder:
    layout: Layout
    metric: str = "euclidean"
    missing: str = "skip"
    fill: Floats | None = None  # the means that stand in for missing values
    categories: Categories | None = None  # without them, categorical columns stay coded

    @cached_property
    def for_learning(self) -> "Encoder":
        """It leaves categorical columns coded, so that a tree can take in new values."""
        return replace(self, categories=None)

    @cached_property
    def unweighted(self) -> "Encoder":
        """For rows that are only labelled, and so need no weights."""
        return replace(self, layout=replace(self.layout, weight=None))

    @cached_property
    def most_width(self) -> int:
        """Of a point, once there is no room for more categories."""
        known = self.categories
        return known.room if known else point_width(self.metric, self.layout.width)

    @cached_property
    def array_width(self) -> int | None:
        """That of a bare array that has just the layout's columns, if there can be one."""
        layout = self.layout
        is_chosen = layout.array_width == layout.width and layout.columns != numbered_names(
            layout.width
        )
        return None if is_chosen or layout.weight or layout.n_categorical else layout.width

    @cached_property
    def keeps_rows(self) -> bool:
        """Whether a row with all its values is its own point, and no value is filled in."""
        is_flat = self.metric not in SPHERICAL_METRICS
        return is_flat and self.fill is None and not self.layout.n_categorical

    @property
    def dimensions(self) -> list[str]:
        """Their names. A categorical column has one for each of its values."""
        return self.categories.names if self.categories else self.layout.feature_names

    def points(self, rows: Rows, legend: Legend, first_row: int) -> Rows:
        """A row that lacks a value, or under cosine a direction, has NaN in its point."""
        if self.categories is not None:
            return self.categories.points(rows, legend)
        return to_points(self.metric, rows, first_row)

    def encode(self, batch: Batch, first_number: int) -> EncodedBatch:
        n_rows, missing = len(batch.rows), {}
        points = self.points(batch.rows, batch.legend, batch.first_row)
        if batch.usable is not None or self.fill is not None:
            counts = zip(self.layout.columns, batch.missing_counts.tolist(), strict=True)
            missing = {name: count for name, count in counts if count}
        if batch.missing_weights:
            missing[str(self.layout.weight)] = batch.missing_weights
        if self.metric == "cosine":
            usable = np.ones(n_rows, np.bool_) if batch.usable is None else batch.usable
            if (zeros := usable & np.isnan(points[:, 0])).any():
                if self.missing == "error":
                    raise no_direction(batch.first_row + int(zeros.argmax()))
                missing[NO_DIRECTION] = int(zeros.sum())
                batch = replace(batch, usable=usable & ~zeros)
        weights = np.ones(n_rows) if batch.weights is None else batch.weights
        block = Block(points, weights, np.arange(first_number, first_number + n_rows))
        block = block if batch.usable is None else select(block, batch.usable)
        return EncodedBatch(
            batch, block, Counts(n_rows, n_rows - len(block.rows), missing), first_number
        )

    def expanded(self, learnt: EncodedBatch) -> Iterator[Block]:
        """The points of a batch that `for_learning` has encoded, a few at a time."""
        block = learnt.block
        if self.categories is None:
            yield block
            return
        step = max(1, _INDICATORS_AT_ONCE // self.categories.width)
        for start in range(0, len(block.rows), step):
            part = slice(start, start + step)
            points = self.categories.points(block.rows[part], learnt.raw.legend)
            yield Block(points, block.weights[part], block.numbers[part])

    def decode(self, centers: Floats) -> NDArray[Any]:
        """A copy of some centres in the user's units. With categories it holds objects."""
        if self.categories is not None:
            return self.categories.by_name(centers)
        return np.array(Space(np.empty(0), self.metric).in_own_units(centers))


def no_direction(row: int) -> InputError:
    return InputError(
        Message(
            "Row {row:,} is all zeros, so it has no direction for the cosine metric. "
            "Use {--missing:skip} to go on.",
            row=row,
        )
    )
