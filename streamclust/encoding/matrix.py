"""Rows that are in memory. They need no reader, so a small batch costs little."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from streamclust.arrays import LARGEST_VALUE, Flags, Floats, Rows, as_rows
from streamclust.core.categories import Legend
from streamclust.encoding.batches import EncodedBatch
from streamclust.encoding.encoder import Encoder, no_direction
from streamclust.errors import InputError
from streamclust.io.batches import Batch, read_batches
from streamclust.io.categories import read_coded_batches
from streamclust.io.layout import Layout
from streamclust.io.opening.objects import is_instance
from streamclust.io.opening.sources import are_names, open_source
from streamclust.kernels.screening import all_in_range, find_missing, fingerprint
from streamclust.messages.message import Message
from streamclust.messages.wording import quote

_SLICE_VALUES = 1 << 23  # converted at a time
_NONE_MISSING = np.zeros(0, np.int64)


@dataclass(slots=True)
class Matrix:
    """The layout's columns, in its order. `rows` may be the caller's own array."""

    rows: Any  # a NumPy or SciPy sparse array of any real type
    weights: Floats | None
    legend: Legend
    step: int  # the rows in a slice
    left_out: Flags | None = None  # the rows that do not meet the condition. Their numbers are NaN.

    @classmethod
    def of(cls, data: Any, encoder: Encoder, sample_weight: Any = None) -> "Matrix":
        legend: Legend = ()
        left_out = None
        if is_plain_array(data) and data.shape[1:] == (encoder.array_width,):
            rows, weights = data, None
        else:
            rows, weights, legend, left_out = _gathered(data, encoder.layout)
        if sample_weight is not None:
            given = _checked_weights(sample_weight, rows.shape[0])
            weights = given if weights is None else given * weights
        step = 1 << max(1, min(17, (_SLICE_VALUES // encoder.most_width).bit_length()))
        return cls(rows, weights, legend, step, left_out)

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def check(self, encoder: Encoder) -> list[Floats]:
        """Refuse a bad value anywhere. Returns the fingerprint of each slice."""
        fingerprints = []
        for start, rows in self._slices(self.step):
            fingerprints.append(fingerprint(rows))
            if np.isnan(fingerprints[-1]).any() or encoder.metric == "cosine":
                self._refuse_bad_values(encoder, rows, start)
            if encoder.metric == "haversine" or (encoder.codes and encoder.missing == "error"):
                encoder.points(encoder.without_codes(rows, start)[0], self.legend, start)
        return fingerprints

    def batches(
        self, encoder: Encoder, first_number: int = 0, is_complete: bool = False
    ) -> Iterator[EncodedBatch]:
        """Encode rows that have passed `check`. If it found them complete, that saves a look."""
        for start, rows in self._slices(self.step):
            usable, missing = None, _NONE_MISSING
            if not is_complete or encoder.fill is not None or self.left_out is not None:
                usable, missing, _ = find_missing(self._judged(rows, start), encoder.layout.spans)
            if encoder.fill is not None:
                rows, usable = self._filled(rows, start, encoder.fill), None
            if (left_out := self._left_out(start, len(rows))) is not None:
                usable = ~left_out if usable is None else usable & ~left_out
            weights = None if self.weights is None else self.weights[start : start + len(rows)]
            batch = Batch(
                start, rows, weights, usable, missing, 0, None, None, self.legend, left_out
            )
            yield encoder.encode(batch, first_number + start)

    def map(
        self, encoder: Encoder, function: Callable[[Rows, int], Any], returns_labels: bool = False
    ) -> list[Any]:
        """`function(points, first_row)` for each slice. A row that is skipped stays, as NaN.

        If the function `returns_labels`, only a label of -1 makes us look for a bad
        value. The search for the nearest centre then doubles as the check.
        """
        is_ready = returns_labels and encoder.keeps_rows and _is_ready(self.rows)
        results = []
        for start, rows in self._slices(max(1, len(self)) if is_ready else self.step):
            rows = rows if encoder.fill is None else self._filled(rows, start, encoder.fill)
            points = encoder.points(encoder.without_codes(rows, start)[0], self.legend, start)
            if (left_out := self._left_out(start, len(rows))) is not None:
                points = as_rows(np.where(left_out[:, None], np.nan, points))  # categories too
            if not returns_labels and np.isnan(fingerprint(points)).any():
                self._refuse_bad_values(encoder, rows, start)
            results.append(function(points, start))
            if returns_labels and results[-1].min() < 0:
                self._refuse_bad_values(encoder, rows, start)
        return results

    def fingerprints(self) -> list[Floats]:
        return [fingerprint(rows) for _, rows in self._slices(self.step)]

    def copy(self) -> "Matrix":
        return Matrix(self.rows.copy(), None, self.legend, self.step, self.left_out)

    def _left_out(self, start: int, count: int) -> Flags | None:
        return None if self.left_out is None else self.left_out[start : start + count]

    def _judged(self, rows: Rows, start: int) -> Rows:
        """With harmless values in the rows that are left out."""
        left_out = self._left_out(start, len(rows))
        return rows if left_out is None else as_rows(np.where(left_out[:, None], 1, rows))

    def _refuse_bad_values(self, encoder: Encoder, rows: Rows, start: int) -> None:
        refuse_bad_values(encoder, self._judged(rows, start), start)

    def _filled(self, rows: Rows, start: int, fill: Floats) -> Rows:
        return as_rows(np.where(np.isfinite(self._judged(rows, start)), rows, fill))

    def _slices(self, step: int) -> Iterator[tuple[int, Rows]]:
        for start in range(0, self.rows.shape[0], step):
            part = self.rows[start : start + step]
            yield start, as_rows(part.toarray() if hasattr(part, "toarray") else part)


def is_in_memory(data: Any) -> bool:
    """Whether it is an array or a table, and not a source that may be larger than memory."""
    if type(data) is np.ndarray:
        return True
    if isinstance(data, list | tuple):
        return not are_names(data)
    is_lazy = hasattr(type(data), "__dask_graph__") or is_instance(
        data, "duckdb", "DuckDBPyRelation"
    )
    return not is_lazy and hasattr(type(data), "shape")


def is_plain_array(data: Any) -> bool:
    is_dense = isinstance(data, np.ndarray) and not isinstance(data, np.ma.MaskedArray)
    return (is_dense or getattr(data, "format", None) == "csr") and data.dtype.kind in "biuf"


def refuse_bad_values(encoder: Encoder, rows: Rows, first_row: int) -> None:
    if not all_in_range(rows):
        bad = ~(np.abs(rows, dtype=np.float64) <= LARGEST_VALUE)
        if encoder.missing != "error":
            bad &= np.isfinite(rows)
        if bad.any():
            row, column = np.argwhere(bad)[0]
            raise _bad_value(encoder.layout, float(rows[row, column]), first_row + row, column)
    needs_direction = encoder.metric == "cosine" and encoder.missing == "error"
    if needs_direction and not (has_direction := rows.any(axis=1)).all():
        raise no_direction(first_row + int(has_direction.argmin()))


def _bad_value(layout: Layout, value: float, row: int, column: int) -> InputError:
    is_named = layout.array_width != layout.width
    where = f"row {row}, column {quote(layout.feature_names[column]) if is_named else column}"
    if np.isfinite(value):
        return InputError(
            f"X holds {value:g} at {where}, which is too large to square and sum; the limit is "
            f"{LARGEST_VALUE:g}. Rescale the column."
        )
    return InputError(
        Message(
            "X contains {what} at {where}. Drop or fill it, or use {--missing:skip}.",
            what="NaN" if np.isnan(value) else "infinity",
            where=where,
        )
    )


def _gathered(data: Any, layout: Layout) -> tuple[Rows, Floats | None, Legend, Flags | None]:
    """The rows, their weights, their legend and those left out, from any source."""
    read = read_coded_batches if layout.n_categorical else read_batches
    batches = list(read(open_source(data), layout, batch_rows=1 << 16))
    if any(batch.missing_weights for batch in batches):
        raise InputError(f"The weight {quote(str(layout.weight))} is missing in some rows.")
    # Codes run on across batches, and float32 would round them.
    nothing = np.empty((0, layout.width), np.float64 if layout.n_categorical else np.float32)
    rows = np.concatenate([nothing, *(batch.rows for batch in batches)])
    legend: list[list[Any]] = [[] for _ in layout.categorical]
    for batch in batches if legend else ():
        own = rows[batch.first_row : batch.first_row + len(batch.rows), -len(legend) :]
        own += [len(values) for values in legend]
        for values, more in zip(legend, batch.legend, strict=True):
            values += more
    weights = [batch.weights for batch in batches if batch.weights is not None]
    left_out = np.zeros(len(rows), bool)
    for batch in batches:
        if batch.left_out is not None:
            left_out[batch.first_row : batch.first_row + len(batch.rows)] = batch.left_out
    joined = np.concatenate(weights) if weights else None
    return rows, joined, legend, left_out if left_out.any() else None


def _checked_weights(given: Any, n_rows: int) -> Floats:
    weights = np.array(np.asarray(given), np.float64)
    weights = np.full(n_rows, weights) if weights.ndim == 0 else weights
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has the shape {weights.shape}; expected ({n_rows},).")
    if not (valid := (weights >= 0) & (weights <= LARGEST_VALUE)).all():
        row = int(valid.argmin())
        raise InputError(
            f"sample_weight is {weights[row]:g} at row {row}; a weight cannot be negative, missing "
            f"or over {LARGEST_VALUE:g}."
        )
    return weights


def _is_ready(rows: Any) -> bool:
    """Whether kernels take the array as it is, so that all of it can be one slice."""
    is_float = isinstance(rows, np.ndarray) and rows.dtype in (np.float32, np.float64)
    return is_float and rows.flags.c_contiguous
