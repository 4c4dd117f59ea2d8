"""The encoder: which columns become which dimensions, and how a row becomes a point.

What follows it sees numbers only. The scale is not applied here: it is a factor for each dimension
in `Space`, since the tree finds it while it learns.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streamclust.arrays import Block, Flags, Floats, Rows, as_rows, read_only, select
from streamclust.core.categories import Categories, Legend
from streamclust.core.fences import NO_FENCES, Codes, Fences, find_codes
from streamclust.core.space import SPHERICAL_METRICS, Space, point_width, to_points
from streamclust.core.transforms import in_own_units
from streamclust.encoding.batches import NO_DIRECTION, Counts, EncodedBatch
from streamclust.errors import InputError, OptionError
from streamclust.io.batches import Batch
from streamclust.io.layout import Layout
from streamclust.io.schemas import numbered_names
from streamclust.messages.message import Message
from streamclust.messages.wording import quote

_INDICATORS_AT_ONCE = 1 << 19  # a coded row can grow a hundredfold as it becomes a point


@dataclass(frozen=True)
class Encoder:
    layout: Layout
    metric: str = "euclidean"
    missing: str = "skip"
    fill: Floats | None = None  # the means that stand in for missing values
    categories: Categories | None = None  # without them, categorical columns stay coded
    codes: Codes = ()  # values that are known to mean missing
    fences: Fences = NO_FENCES  # the wild values that a tree has found

    @cached_property
    def for_learning(self) -> "Encoder":
        """It leaves categorical columns coded and wild values in, for a tree to judge anew."""
        return replace(self, categories=None, fences=NO_FENCES)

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
        is_plain = not (is_chosen or layout.weight or layout.n_categorical or layout.transforms)
        return layout.width if is_plain and layout.where is None else None

    @cached_property
    def keeps_rows(self) -> bool:
        """Whether a row with all its values is its own point, and no value is filled in."""
        is_flat = self.metric not in SPHERICAL_METRICS
        has_codes = bool(self.codes or self.fences.codes)
        return is_flat and self.fill is None and not has_codes and not self.layout.n_categorical

    @cached_property
    def owners(self) -> list[str]:
        """The column that each number comes from."""
        numeric = self.layout.numeric
        return [
            name
            for name, span in zip(numeric.columns, numeric.spans, strict=True)
            for _ in range(span)
        ]

    def codes_for(self, given: Sequence[tuple[str | None, float]]) -> Codes:
        """Each is for the column or dimension that it names, or else for all numbers."""
        names, codes = self.layout.numeric.feature_names if given else [], []
        for name, code in given:
            own = [at for at, owner in enumerate(self.owners) if name in (None, owner, names[at])]
            if not own:
                text = "{--missing-value} is for numbers that are clustered, and {what}."
                what = "there are none" if name is None else f"{quote(name)} is no such column"
                raise OptionError(Message(text, what=what))
            # A transform looks for its own codes, before it changes them.
            codes += [(at, code) for at in own if not self.layout.transforms_of(self.owners[at])]
        return tuple(dict.fromkeys(codes))

    @property
    def dimensions(self) -> list[str]:
        """Their names. A categorical column has one for each of its values."""
        return self.categories.names if self.categories else self.layout.feature_names

    @property
    def own_dimensions(self) -> list[str]:
        """The names of the columns of `Space.in_own_units`."""
        numeric = self.layout.numeric
        return numeric.own_names + self.dimensions[numeric.width :]

    def points(self, rows: Rows, legend: Legend, first_row: int) -> Rows:
        """A row that lacks a value, or under cosine a direction, has NaN in its point."""
        if self.categories is not None:
            return self.categories.points(rows, legend)
        return to_points(self.metric, rows, first_row)

    def without_codes(self, rows: Rows, first_row: int) -> tuple[Rows, dict[str, Flags]]:
        """The rows with NaN or the fill in place of each code, and by column those that had one."""
        changed, lacking = rows, dict[str, Flags]()
        for (dimension, code), found in find_codes(rows, self.codes + self.fences.codes):
            column = self.owners[dimension]
            if self.missing == "error" and (dimension, code) in self.codes:
                raise _is_code(first_row + int(found.argmax()), column, code)
            if changed is rows:
                changed = np.array(rows, rows.dtype if self.fill is None else np.float64)
            changed[found, dimension] = np.nan if self.fill is None else self.fill[dimension]
            lacking[column] = found | lacking.get(column, False)
        return (read_only(changed) if lacking else rows), lacking

    def encode(self, batch: Batch, first_number: int) -> EncodedBatch:
        n_rows, missing = len(batch.rows), {}
        n_filtered = 0 if batch.left_out is None else int(np.count_nonzero(batch.left_out))
        if n_filtered == n_rows > 0:
            points = self.points(as_rows(batch.rows[:1]), batch.legend, batch.first_row)
            nothing = Block(points[:0], np.empty(0), np.empty(0, np.int64))
            return EncodedBatch(batch, nothing, Counts(n_rows, 0, {}, n_rows), first_number)
        if batch.usable is not None or self.fill is not None:
            counts = zip(self.layout.columns, batch.missing_counts.tolist(), strict=True)
            missing = {name: count for name, count in counts if count}
        if batch.left_out is not None and batch.weights is None:  # for passes that use `raw`
            batch = replace(batch, weights=np.where(batch.left_out, 0.0, 1.0))
        rows, lacking = self.without_codes(batch.rows, batch.first_row)
        for column, found in lacking.items():
            missing[column] = missing.get(column, 0) + int(found.sum())
            usable = ~found if batch.usable is None else batch.usable & ~found
            batch = replace(batch, rows=rows, usable=usable if self.fill is None else batch.usable)
        points = self.points(rows, batch.legend, batch.first_row)
        if batch.missing_weights:
            missing[str(self.layout.weight)] = batch.missing_weights
        if self.metric == "cosine":
            usable = np.ones(n_rows, np.bool_) if batch.usable is None else batch.usable
            if (zeros := usable & np.isnan(points[:, 0])).any():
                if self.missing == "error":
                    raise no_direction(batch.first_row + int(zeros.argmax()))
                missing[NO_DIRECTION] = int(zeros.sum())
                batch = replace(batch, usable=usable & ~zeros)
        weights = _ones(n_rows) if batch.weights is None else batch.weights
        block = Block(points, weights, np.arange(first_number, first_number + n_rows))
        block = block if batch.usable is None else select(block, batch.usable)
        strays = self.fences.are_outside(block.rows) if self.fences.ends else None
        counted = Counts(n_rows, n_rows - n_filtered - len(block.rows), missing, n_filtered)
        return EncodedBatch(batch, block, counted, first_number, strays)

    def expanded(self, learnt: EncodedBatch) -> Iterator[Block]:
        """The points of a batch that `for_learning` has encoded, a few at a time."""
        block = learnt.block
        if self.fences.codes:
            block = select(block, self.fences.count_codes(block.rows) == 0)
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
        features = self.layout.numeric.features if self.layout.transforms else ()
        if self.categories is None:
            return np.array(
                Space(np.empty(0), self.metric, features=features).in_own_units(centers)
            )
        n_numbers, named = len(self.categories.numbers), self.categories.by_name(centers)
        return np.column_stack(
            [in_own_units(centers[:, :n_numbers], features), named[:, n_numbers:]]
        )


@lru_cache(maxsize=2)
def _ones(count: int) -> Floats:
    """Batches share them, since fresh pages are slow to come by on a dask worker."""
    return np.ones(count)


def _is_code(row: int, column: str, code: float) -> InputError:
    return InputError(
        Message(
            "Row {row:,} has {code:g} in {column}, which means missing. Use {--missing:skip} or "
            "{--missing:mean} to go on.",
            row=row,
            code=code,
            column=quote(column),
        )
    )


def no_direction(row: int) -> InputError:
    return InputError(
        Message(
            "Row {row:,} is all zeros, so it has no direction for the cosine metric. "
            "Use {--missing:skip} to go on.",
            row=row,
        )
    )
