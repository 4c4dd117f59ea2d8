"""Passes over a source, as the points that the tree and the methods work with."""

import contextlib
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from streamclust.arrays import Block, Floats, Rows, select
from streamclust.core.categories import Categories, Coded
from streamclust.core.space import to_points
from streamclust.engine.memory import Pace, ReadingBytes
from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.io.background import read_ahead
from streamclust.io.batches import Batch, portions_ahead, read_batches, reading_bytes
from streamclust.io.categories import coded_reading_bytes, read_coded_batches
from streamclust.io.layout import Layout
from streamclust.io.source import Source
from streamclust.kernels.threads import limit_threads, thread_count, using_threads
from streamclust.messages.wording import quote
from streamclust.options import Options
from streamclust.tree.cftree import CFTree

NO_DIRECTION = "(all zeros)"  # counted among the missing, under the cosine metric
# Batches are planned for points. Coded rows are far narrower, so this many times more are read.
_CODED_PER_POINT = 8


@dataclass(frozen=True)
class Counts:
    rows_read: int = 0
    rows_skipped: int = 0
    missing: dict[str, int] = field(default_factory=dict)  # by column: rows that lack a value

    @property
    def rows_used(self) -> int:
        return self.rows_read - self.rows_skipped

    def __add__(self, other: "Counts") -> "Counts":
        missing = dict(Counter(self.missing) + Counter(other.missing))
        return Counts(
            self.rows_read + other.rows_read, self.rows_skipped + other.rows_skipped, missing
        )


@dataclass(frozen=True)
class Portion:
    """One batch of a pass."""

    batch: Batch  # its `usable` marks the rows that `usable` holds
    usable: Block  # as points, with weights that may be zero
    counts: Counts
    first_number: int  # what `usable.numbers` calls the batch's first row

    @property
    def block(self) -> Block:
        """The points that have influence."""
        block = self.usable
        block = block if self.batch.weights is None else select(block, block.weights > 0)
        is_coded = self.batch.legend and block.rows.shape[1] == self.batch.rows.shape[1]
        return Coded.of(block, self.batch.legend) if is_coded else block


class ColumnMeans:
    """Each column's weighted mean over the rows that have a value in it."""

    def __init__(self, names: Sequence[str]) -> None:
        self._names = names
        self._means, self._weights = np.zeros((2, len(names)))

    def add(self, rows: Rows, weights: Floats | None) -> None:
        present = np.isfinite(rows)
        # Sums start from a real value, so that a constant column is filled with just that.
        firsts = rows[present.argmax(axis=0), np.arange(rows.shape[1])]
        origin = np.where((self._weights == 0) & present.any(axis=0), firsts, self._means)
        shares = present if weights is None else present * weights[:, None]
        self._weights += shares.sum(axis=0)
        sums = (np.where(present, rows - origin, 0) * shares).sum(axis=0)
        self._means = origin + sums / np.maximum(self._weights, 1e-300)

    def joined(self, later: "ColumnMeans") -> "ColumnMeans":
        """These means, having taken in those of other rows."""
        self._weights += later._weights
        self._means += (later._means - self._means) * (
            later._weights / np.maximum(self._weights, 1e-300)
        )
        return self

    def result(self) -> Floats:
        if not self._weights.all():
            name = self._names[int(self._weights.argmin())]
            raise InputError(f"The column {quote(name)} has no value to average. Use --exclude.")
        return self._means


@dataclass
class Scanner:
    source: Source
    layout: Layout
    options: Options
    fill: Floats | None = None  # stands in for missing values
    batch_rows: int = 1 << 16
    first_row: int = 0  # the number of the source's first row
    scans: int = 0
    categories: Categories | None = None  # without them, categorical columns stay coded
    chunk_rows: int = 1 << 16

    def keep_to(self, pace: Pace) -> None:
        """Its threads hold for the rest of the call, since their memory stays taken."""
        self.batch_rows, self.chunk_rows = pace.batch_rows, pace.chunk_rows
        limit_threads(pace.threads)

    def reading_bytes(self, keep: Sequence[str] = (), here: bool = False) -> ReadingBytes:
        """The memory that reading takes, given the rows in a batch and in a chunk.

        A sharded source is taken to be read by tasks of one thread, unless it is read `here`.
        """
        if self.layout.n_categorical:
            return lambda rows, chunk_rows: coded_reading_bytes(
                self.source,
                self.layout,
                self._rows_to_read(rows),
                keep,
                self._rows_to_read(chunk_rows),
            )
        threads = 1 if self.source.is_sharded and not here else None
        return lambda rows, chunk_rows: reading_bytes(
            self.source, self.layout, rows, keep, threads, chunk_rows
        )

    def portions(self, stage: str, keep: Sequence[str] = (), start: int = 0) -> Iterator[Portion]:
        """One pass, from row `start` of the source. `stage` names it to the listener."""
        self.scans += 1
        listener().advance(stage, 0)
        batches = (read_coded_batches if self.layout.n_categorical else read_batches)(
            self.source,
            self.layout,
            batch_rows=self._rows_to_read(self.batch_rows),
            missing=self.options.missing,
            fill=self.fill,
            keep=keep,
            start=start,
            chunk_rows=self._rows_to_read(self.chunk_rows),
        )
        threads = thread_count()

        def prepared() -> Generator[Portion]:
            for batch in batches:
                with using_threads(threads):
                    portion = self._portion(batch)
                yield portion

        portions = read_ahead(prepared(), portions_ahead(self.source, threads))
        with contextlib.closing(batches), contextlib.closing(portions):
            for portion in portions:
                yield portion
                batch = portion.batch
                listener().advance(stage, batch.first_row + len(batch.rows), batch.progress)
        for warning in self.source.warnings:
            listener().warn(warning)

    def blocks(self, stage: str) -> Iterator[Block]:
        return (portion.block for portion in self.portions(stage))

    def grow(self, tree: CFTree, watch: Callable[[Block], None] | None = None) -> Counts:
        """Put all rows into a tree, and flush it. `watch` is shown them first."""
        counts = Counts()
        for portion in self.portions("Scanning"):
            block = portion.block
            if watch is not None:
                watch(block)
            tree.add(block)
            counts += portion.counts
        tree.flush()
        return counts

    def averaged(self) -> ColumnMeans:
        means = ColumnMeans(self.layout.feature_names)
        for portion in replace(self, fill=None, options=Options()).portions("Averaging"):
            means.add(portion.batch.rows, portion.batch.weights)
        self.scans += 1
        return means

    def _rows_to_read(self, planned: int) -> int:
        stays_coded = self.layout.n_categorical and self.categories is None
        return min(1 << 16, _CODED_PER_POINT * planned) if stays_coded else planned

    def _portion(self, batch: Batch) -> Portion:
        n_rows, metric = len(batch.rows), self.options.metric
        missing = dict(zip(self.layout.columns, batch.missing_counts.tolist(), strict=True))
        if batch.missing_weights:
            missing[str(self.layout.weight)] = batch.missing_weights
        points = to_points(metric, batch.rows, batch.first_row)
        if self.categories is not None:
            points = self.categories.points(points, batch.legend)
        if metric == "cosine":
            usable = np.ones(n_rows, np.bool_) if batch.usable is None else batch.usable
            if (zeros := usable & np.isnan(points[:, 0])).any():
                if self.options.missing == "error":
                    raise no_direction(batch.first_row + int(zeros.argmax()))
                missing[NO_DIRECTION] = int(zeros.sum())
                batch = replace(batch, usable=usable & ~zeros)
        first = self.first_row + batch.first_row
        weights = np.ones(n_rows) if batch.weights is None else batch.weights
        block = Block(points, weights, np.arange(first, first + n_rows))
        block = block if batch.usable is None else select(block, batch.usable)
        return Portion(batch, block, Counts(n_rows, n_rows - len(block.rows), missing), first)


def no_direction(row: int) -> InputError:
    return InputError(
        f"Row {row:,} is all zeros, so it has no direction for the cosine metric. "
        "Use --missing skip to go on."
    )


def require_rescannable(source: Source, **wishes: object) -> None:
    """Refuse what needs a second scan of a one-shot stream, before the stream is consumed."""
    if not source.rescannable and (wanted := [name for name, wish in wishes.items() if wish]):
        flags = {"labels": "-o", "refine": "--refine", "mean": "--missing mean", "keep": "--keep"}
        raise InputError(
            f"{flags[wanted[0]]} needs a second scan, but {source.name} can be read only once. "
            f"Save the data to a file first, or leave out {flags[wanted[0]]}."
        )
