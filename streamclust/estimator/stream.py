"""What a `Birch` has learnt: the tree, and the last batch, whose labels may yet be asked for."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from streamclust.arrays import Block, Floats, Rows, as_rows, select
from streamclust.core.categories import Coded
from streamclust.core.space import SPHERICAL_METRICS, Space, point_width, to_points
from streamclust.core.summary import Summary
from streamclust.engine.memory import plan_memory
from streamclust.engine.planning import new_tree, space_of
from streamclust.engine.scan import no_direction
from streamclust.errors import InputError
from streamclust.estimator.intake import Intake
from streamclust.estimator.tiny import TinyBatches
from streamclust.kernels.screening import fingerprint
from streamclust.options import Options
from streamclust.tree.cftree import CFTree

if TYPE_CHECKING:
    from streamclust.estimator.collections import Partitions

_SMALL_BYTES = 1 << 20  # a last batch up to this size is copied
_RECENT_BYTES, _RECENT_BLOCKS = 8 << 20, 256


class Stream:
    def __init__(self, intake: Intake, options: Options) -> None:
        self.intake, self.options = intake, options
        categories = intake.categories
        width = categories.room if categories else point_width(options.metric, intake.width)
        plan = plan_memory(options, width, lambda rows, _: 8 * width * rows, trees=2)
        self.method_bytes = plan.method_bytes
        self._rows_learnt = 0
        # The points since the last result, while they are few enough to keep.
        self.recent: list[Block] | None = None
        self._tree = new_tree(options, intake.labels, plan.max_entries, categories)
        self._flushed: tuple[int, CFTree] | None = None
        self.tiny = TinyBatches(intake.width)
        self.takes_tiny = options.metric not in SPHERICAL_METRICS and intake.layout is None
        self._last: Any = None
        self._last_marks: list[Floats] | None = None  # for a batch that is not our own copy

    @property
    def rows_seen(self) -> int:
        return self._rows_learnt + self.tiny.count

    def add(self, matrix: Any, weights: Floats | None) -> None:
        """Learn from a batch. All of it is checked first, so that an error changes nothing."""
        marks = []
        for start, rows in self.intake.slices(matrix):
            marks.append(fingerprint(rows))
            if np.isnan(marks[-1]).any():
                self.intake.refuse_bad_values(rows, start, self.options.missing)
            if self.options.metric == "haversine":
                to_points("haversine", rows, start)
            elif self.options.metric == "cosine" and self.options.missing == "error":
                self._refuse_zeros(rows, start)
        self.pass_on_tiny()
        is_complete = not any(np.isnan(own).any() for own in marks)
        for block in self.blocks(matrix, weights, self.rows_seen, is_complete):
            self._learn(block)
        self._rows_learnt += matrix.shape[0]
        is_small = matrix.shape[0] * matrix.shape[1] * 8 <= _SMALL_BYTES
        self._last, self._last_marks = (matrix.copy(), None) if is_small else (matrix, marks)

    def add_partitions(self, partitions: "Partitions", data: Any) -> None:
        """Learn from the dask collection `data`. An error changes nothing."""
        grown = partitions.grow(CFTree(self._tree.settings))
        self.pass_on_tiny()
        self._tree = grown.after(self._tree.flushed(), self.rows_seen)
        self._rows_learnt += grown.counts.rows_read
        self.recent, self._last, self._last_marks = None, data, []

    def blocks(
        self, matrix: Any, weights: Floats | None, first_row: int = 0, is_complete: bool = False
    ) -> Iterator[Block]:
        """The points of a checked batch that have influence."""
        for start, rows in self.intake.slices(matrix):
            points, stop = to_points(self.options.metric, rows), start + len(rows)
            own = np.ones(len(rows)) if weights is None else weights[start:stop]
            block = Block(points, own, np.arange(first_row + start, first_row + stop))
            if not is_complete:
                block = select(block, np.isfinite(points).sum(axis=1) == points.shape[1])
            elif self.options.metric == "cosine":
                block = select(block, np.isfinite(points[:, 0]))
            block = block if weights is None else select(block, block.weights > 0)
            yield Coded.of(block, matrix.legend) if self.intake.categories else block

    def points(self, matrix: Any, rows: Rows, start: int) -> Rows:
        """The slice `rows` of `matrix` in the space of the summary."""
        if self.intake.categories and (categories := self.tree.categories):
            return categories.points(rows, matrix.legend)
        return to_points(self.options.metric, rows, start)

    def checked_points(self, matrix: Any) -> Iterator[tuple[int, Rows]]:
        """Each slice's first row number and its points. One that is missing stays, as NaN."""
        for start, rows in self.intake.slices(matrix):
            points = self.points(matrix, rows, start)
            if np.isnan(fingerprint(points)).any():
                self.refuse_unusable(rows, start)
            yield start, points

    def refuse_unusable(self, rows: Rows, start: int) -> None:
        self.intake.refuse_bad_values(rows, start, self.options.missing)
        if self.options.metric == "cosine" and self.options.missing == "error":
            self._refuse_zeros(rows, start)

    @property
    def tree(self) -> CFTree:
        """The tree with all rows so far. The growing one is not touched."""
        if self._flushed is None or self._flushed[0] != self.rows_seen:
            self.pass_on_tiny()
            self._flushed = None
            self._flushed = (self.rows_seen, self._tree.flushed())
        if self._flushed[1].entries.size == 0:
            raise InputError(
                "No row has been usable so far: each has a weight of zero, or lacks a value."
            )
        return self._flushed[1]

    @property
    def summary(self) -> Summary:
        return self.tree.entries

    @property
    def space(self) -> Space:
        return space_of(self.options, self.tree)

    def last_batch(self) -> Any:
        """The last batch, or None if its owner has changed it since."""
        self.pass_on_tiny()
        if self._last_marks and self._last is not None:
            marks = [fingerprint(rows) for _, rows in self.intake.slices(self._last)]
            if not np.array_equal(
                np.concatenate(marks), np.concatenate(self._last_marks), equal_nan=True
            ):
                return None
        return self._last

    def forget_last_batch(self) -> None:
        self._last = self._last_marks = None

    def pass_on_tiny(self) -> None:
        if self.tiny.count:
            rows, self._last = self.tiny.drain()
            self._last_marks, first = None, self._rows_learnt
            self._rows_learnt += len(rows)
            self._learn(Block(rows, np.ones(len(rows)), np.arange(first, self._rows_learnt)))

    def __getstate__(self) -> dict[str, Any]:
        self.pass_on_tiny()
        borrowed = {"_last": None, "_last_marks": None} if self._last_marks is not None else {}
        return {**vars(self), "_flushed": None, **borrowed}

    def _learn(self, block: Block) -> None:
        self._tree.add(block)
        if self.recent is not None:
            held = block.rows.nbytes + sum(earlier.rows.nbytes for earlier in self.recent)
            if held > _RECENT_BYTES or len(self.recent) >= _RECENT_BLOCKS:
                self.recent = None
            else:
                self.recent.append(block._replace(rows=as_rows(block.rows.copy())))

    def _refuse_zeros(self, rows: Rows, start: int) -> None:
        if not (has_direction := rows.any(axis=1)).all():
            raise no_direction(start + int(has_direction.argmin()))
