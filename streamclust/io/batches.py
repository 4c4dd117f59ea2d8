"""A source as equally long batches of rows, decoded and converted ahead of their use."""

import contextlib
import dataclasses
import functools
from collections.abc import Generator, Sequence, Set
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from streamclust.arrays import LARGEST_VALUE, Flags, Floats, Ints, Rows, as_rows
from streamclust.core.categories import Legend
from streamclust.errors import InputError
from streamclust.io.background import read_ahead
from streamclust.io.buffers import Recycler, to_arrow
from streamclust.io.choosing.numeric import fit_to_source
from streamclust.io.extract import extract, kept_columns
from streamclust.io.gather import Columns
from streamclust.io.inputs import CHUNK_BYTES, Request
from streamclust.io.layout import Layout
from streamclust.io.schemas import is_bare
from streamclust.io.sizes import rows_to_fill, running_bytes
from streamclust.io.source import Source, SourceChunk, is_all_left_out
from streamclust.io.values import plain, without_views
from streamclust.io.where import condition_of
from streamclust.io.where.condition import Condition
from streamclust.kernels.screening import all_in_range, find_missing
from streamclust.kernels.threads import thread_count, using_threads
from streamclust.messages.message import Message, Option

LABEL_GROUP_BYTES = 4 << 20  # labels are written this much at a time, as one row group
_WRITING_BYTES = 6 * LABEL_GROUP_BYTES  # groups that wait or are being encoded, with their copies
_BATCHES_AHEAD = 2  # so that one slow chunk does not stall the consumer
_CORES_PER_GATHERER = 4  # one thread keeps up with this many that decode and learn


@dataclass(frozen=True)
class Batch:
    first_row: int  # from 0, running on across files
    rows: Rows  # (n, width): every input row. A missing value is NaN or infinite.
    weights: Floats | None  # (n,); 0 where the weight is missing
    usable: Flags | None  # (n,); None when every row is
    missing_counts: Ints  # rows that lack each of the layout's columns, filled or not
    missing_weights: int
    kept: pa.Table | None
    progress: float | None  # the share of the source read so far
    legend: Legend = ()  # only from `read_coded_batches`
    left_out: Flags | None = None  # rows that do not meet the condition. Their numbers are NaN.


def read_batches(
    source: Source,
    layout: Layout,
    *,
    batch_rows: int,
    missing: str = "skip",
    fill: Floats | None = None,
    keep: Sequence[str] = (),
    start: int = 0,
    chunk_rows: int | None = None,
    always_kept: Sequence[str] | None = None,
) -> Generator[Batch]:
    """Every row of `source` from `start` on, in order. Close the generator to stop early.

    All batches but the last hold `batch_rows` rows, unless the kept values are long or a file
    needs a wider type than those before it. `fill` has a value for each dimension, to stand in
    for missing ones. `chunk_rows` has the readers decode fewer rows at a time, which saves memory
    and changes no batch. If only some of `keep` are `always_kept`, the others may be null in the
    rows that a condition leaves out.
    """
    layout = _fitted(layout, source)
    request = _request(source, layout, min(batch_rows, chunk_rows or batch_rows), keep)
    if always_kept is not None:
        request = dataclasses.replace(request, kept=tuple(dict.fromkeys(always_kept)))
    if len(source.inputs) == 1:
        request = dataclasses.replace(request, skippable=start)
    batches = _assemble(
        source,
        layout,
        request,
        list(dict.fromkeys(keep)),
        batch_rows,
        missing == "error",
        fill,
        start,
    )
    in_background = request.threads > 1 and all(item.any_thread for item in source.inputs)
    return read_ahead(batches, _BATCHES_AHEAD if in_background else 0)


def reading_bytes(
    source: Source,
    layout: Layout,
    batch_rows: int,
    keep: Sequence[str] = (),
    threads: int | None = None,
    chunk_rows: int | None = None,
) -> int:
    """An upper estimate of the memory that reading `source`, and writing its labels, holds."""
    rows = min(batch_rows, chunk_rows or batch_rows)
    request = _request(source, _fitted(layout, source), rows, keep, threads)
    batch_bytes = batch_rows * (8 * layout.width + 32) + (CHUNK_BYTES if keep else 0)
    n_batches = (
        _BATCHES_AHEAD * (request.threads > 1)
        + 2
        + 2 * batches_encoded_ahead(source, request.threads)
    )
    return n_batches * batch_bytes + source.buffer_bytes(request) + _WRITING_BYTES


def batches_encoded_ahead(source: Source, threads: int) -> int:
    """With cores to spare, a further thread drops unusable rows ahead of the one that learns."""
    return int(threads >= _CORES_PER_GATHERER and all(item.any_thread for item in source.inputs))


def _fitted(layout: Layout, source: Source) -> Layout:
    """A layout that is made anew for the source's columns keeps its condition."""
    fitted = fit_to_source(layout, source)
    return fitted if fitted is layout else dataclasses.replace(fitted, where=layout.where)


def _request(
    source: Source, layout: Layout, batch_rows: int, keep: Sequence[str], threads: int | None = None
) -> Request:
    weight = [] if layout.weight is None else [layout.weight]
    times = [own.column for own in layout.transforms if own.is_time and not own.ticks]
    numbers = (*(name for name in layout.columns if name not in times), *weight)
    verbatim, kept = tuple(dict.fromkeys([*keep, *times])), tuple(dict.fromkeys(keep))
    request = Request(numbers, verbatim, batch_rows, threads or thread_count(), kept=kept)
    return request.under(_condition(source, layout))


def _condition(source: Source, layout: Layout) -> Condition | None:
    """A bare array's columns are those of a table's model, in order."""
    where = source.where or condition_of(layout.where)
    if where and layout.array_width is None and source.has_rows and is_bare(source.schema):
        return where.renamed(dict(zip(layout.feature_names, source.schema.names, strict=False)))
    return where


def _assemble(
    source: Source,
    layout: Layout,
    request: Request,
    keep: Sequence[str],
    batch_rows: int,
    refuse_missing: bool,
    fill: Floats | None,
    from_row: int,
) -> Generator[Batch]:
    builder, first_row, from_row = None, source.first_row, source.first_row + from_row
    new_builder = functools.partial(_BatchBuilder, layout, batch_rows, refuse_missing, Recycler())
    with contextlib.closing(source.scan(request)) as chunks:
        for chunk in chunks:
            first_row += chunk.passed_over
            start = max(0, from_row - first_row)
            if start < len(chunk.data):
                found = _extract(source, chunk, layout, keep, request)
                kept_bytes = None if found.kept is None else running_bytes(found.kept)
            while start < len(chunk.data):
                if builder is not None and not builder.can_hold(found):
                    yield builder.finish(fill)
                    builder = None
                builder = builder or new_builder(first_row + start)
                with using_threads(max(1, request.threads // _CORES_PER_GATHERER)):
                    start = builder.add(chunk, found, kept_bytes, start)
                if builder.is_full:
                    yield builder.finish(fill)
                    builder = None
            first_row += len(chunk.data)
    if builder is not None:
        yield dataclasses.replace(builder.finish(fill), progress=1.0)


class _Found(NamedTuple):
    """As an `Extract`, but it has no features if all rows are left out."""

    features: Columns | None
    weights: Floats | None
    kept: pa.RecordBatch | None


def _extract(
    source: Source, chunk: SourceChunk, layout: Layout, keep: Sequence[str], request: Request
) -> _Found:
    """Of the rows that are left out only the request's `kept` columns count, so a bad value in
    any other does no harm. Numbers are not looked at before the batch has them."""
    if request.where is None:
        return _Found(*extract(source, chunk, layout, keep))
    hidden = set(keep).difference(request.kept)
    kept = kept_columns(_with_nulls(chunk, hidden), keep) if keep else None
    if is_all_left_out(chunk):
        return _Found(None, None if layout.weight is None else np.zeros(len(chunk.data)), kept)
    chunk = _with_nulls(chunk, {*layout.columns, layout.weight})
    return _Found(*extract(source, chunk, layout, ())[:2], kept)


def _with_nulls(chunk: SourceChunk, names: Set[str | None]) -> SourceChunk:
    """In some columns of the rows that are left out. Their types do not depend on those rows."""
    data = chunk.data
    for index, about in enumerate(data.schema if isinstance(data, pa.RecordBatch) else ()):
        is_number = pa.types.is_floating(about.type) or pa.types.is_integer(about.type)
        if about.name in names and not is_number:
            cells = without_views(plain(data.column(index)))
            if chunk.left_out is not None:
                cells = cells.take(to_arrow(np.arange(len(data)), ~chunk.left_out))
            data = data.set_column(index, about.with_type(cells.type), cells)
    return chunk._replace(data=data)


class _BatchBuilder:
    """A batch that is being filled from one chunk after another."""

    def __init__(
        self, layout: Layout, capacity: int, refuse_missing: bool, arrays: Recycler, first_row: int
    ) -> None:
        self._layout, self._capacity, self._arrays = layout, capacity, arrays
        self._first_row, self._refuse_missing = first_row, refuse_missing
        self._rows: Rows = np.empty((0, 0))
        self._weights: list[Floats] = []
        self._kept: list[pa.RecordBatch] = []
        self._kept_room = CHUNK_BYTES
        self._complete: Flags | None = None
        self._blank: Flags | None = None  # rows that are no data, and so lack nothing
        self._left_out: Flags | None = None
        self._missing_counts = np.zeros(len(layout.columns), np.int64)
        self._progress: float | None = None
        self.length = 0

    @property
    def is_full(self) -> bool:
        return self.length == self._capacity or self._kept_room <= 0

    def can_hold(self, found: _Found) -> bool:
        if found.kept is not None and found.kept.schema != self._kept[0].schema:
            return False
        if found.features is None or not len(self._rows):
            return True
        return found.features.fits_float32 or self._rows.dtype == np.float64

    def add(self, chunk: SourceChunk, found: _Found, kept_bytes: Ints | None, start: int) -> int:
        """Take the rows from `start` for which there is room. Returns the first row left."""
        count = min(len(chunk.data) - start, self._capacity - self.length)
        if kept_bytes is not None:
            count = min(count, rows_to_fill(kept_bytes, start, self._kept_room))
            self._kept_room -= int(kept_bytes[start + count] - kept_bytes[start])
        stop, features = start + count, found.features
        is_whole = count == self._capacity and chunk.left_out is None
        if features is None:
            in_range = True
        elif is_whole and (view := features.view(start, stop)) is not None:
            self._rows = as_rows(view)
            in_range = all_in_range(self._rows)
        else:
            if not len(self._rows):
                dtype = np.float32 if features.fits_float32 else np.float64
                self._rows = self._arrays.empty((self._capacity, features.width), dtype)
            in_range = features.copy(start, self._rows[self.length : self.length + count])
        blank = None if chunk.blank is None else chunk.blank[start:stop]
        if blank is not None:
            self._blank = np.zeros(self._capacity, bool) if self._blank is None else self._blank
            self._blank[self.length : self.length + count] = blank
        if chunk.left_out is not None:
            left_out = chunk.left_out[start:stop]
            if self._left_out is None:
                self._left_out = np.zeros(self._capacity, bool)
            self._left_out[self.length : self.length + count] = left_out
            blank = left_out if blank is None else blank | left_out
        if not in_range:
            self._note_missing(chunk, start, count, blank)
        if found.weights is not None:
            weights = found.weights[start:stop]
            weights = weights if blank is None else np.where(blank, 0.0, weights)
            self._weights.append(self._checked_weights(chunk, start, weights))
        if found.kept is not None:
            self._kept.append(found.kept[start:stop])
        self._progress = chunk.progress(stop)
        self.length += count
        return stop

    def finish(self, fill: Floats | None) -> Batch:
        rows = self._rows[: self.length]
        left_out = None if self._left_out is None else self._left_out[: self.length]
        usable = None if self._complete is None else self._complete[: self.length]
        if usable is not None and fill is not None:
            rows, usable = np.where(np.isfinite(rows), rows, np.asarray(fill, np.float64)), None
        if self._blank is not None:
            is_data = ~self._blank[: self.length]
            usable = is_data if usable is None else usable & is_data
        if left_out is not None:
            usable = ~left_out if usable is None else usable & ~left_out
            if len(rows):
                rows[np.flatnonzero(left_out)] = np.nan
        weights, missing_weights = None, 0
        if self._weights:
            weights = np.concatenate(self._weights)
            weighed = np.isfinite(weights)
            if missing_weights := self.length - int(weighed.sum()):
                weights[~weighed] = 0
                usable = weighed if usable is None else usable & weighed
        kept = pa.Table.from_batches(self._kept) if self._kept else None
        counts = (self._missing_counts, missing_weights)
        nothing = np.broadcast_to(np.float32("nan"), (self.length, self._layout.width))
        rows = as_rows(rows) if len(rows) else nothing
        return Batch(
            self._first_row, rows, weights, usable, *counts, kept, self._progress, (), left_out
        )

    def _note_missing(
        self, chunk: SourceChunk, start: int, count: int, blank: Flags | None
    ) -> None:
        rows = self._rows[self.length : self.length + count]
        rows = rows if blank is None else as_rows(np.where(blank[:, None], 0, rows))
        complete, counts, too_large = find_missing(rows, self._layout.spans)
        if too_large >= 0:
            row, index = divmod(too_large, rows.shape[1])
            where = chunk.location(start + row, self._layout.feature_names[index])
            raise _too_large(where, rows[row, index])
        if self._refuse_missing and not complete.all():
            row = int(complete.argmin())
            column = self._layout.feature_names[int(np.isfinite(rows[row]).argmin())]
            raise _is_missing(chunk.location(start + row, column), "skip", "mean")
        if self._complete is None:
            self._complete = np.ones(self._capacity, bool)
        self._complete[self.length : self.length + count] = complete
        self._missing_counts += counts

    def _checked_weights(self, chunk: SourceChunk, start: int, weights: Floats) -> Floats:
        present = np.isfinite(weights)
        bad = np.where(present, (weights < 0) | (weights > LARGEST_VALUE), self._refuse_missing)
        if not bad.any():
            return weights
        row = int(bad.argmax())
        where = chunk.location(start + row, self._layout.weight)
        if not present[row]:
            raise _is_missing(where, "skip")
        if weights[row] > 0:
            raise _too_large(where, weights[row])
        raise InputError(f"{where}: the weight {weights[row]:g} is negative; expected 0 or more.")


def _too_large(where: str, value: float) -> InputError:
    return InputError(
        f"{where}: {value:g} is too large to square and sum; the limit is {LARGEST_VALUE:g}. "
        "Rescale the column, or make the value null."
    )


def _is_missing(where: str, *remedies: str) -> InputError:
    return InputError(
        Message(
            "{where}: the value is missing (null, NaN or infinity). Use {options} to go on.",
            where=where,
            options=Message.join(" or ", [Option("missing", value) for value in remedies]),
        )
    )
