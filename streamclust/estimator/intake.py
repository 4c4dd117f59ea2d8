"""Whatever is passed as X, as checked rows whose columns are those of the first batch."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse
from sklearn.utils import check_array

from streamclust.arrays import LARGEST_VALUE, Floats, Rows, as_rows
from streamclust.core.categories import Categories
from streamclust.engine.scan import ColumnMeans
from streamclust.errors import InputError
from streamclust.estimator.categories import first_layout, read_coded
from streamclust.io.batches import read_batches
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.frames import to_rows
from streamclust.io.layout import Layout
from streamclust.io.opening.sources import open_source
from streamclust.messages.wording import quote
from streamclust.options import Options
from streamclust.options.engine import MATCHING

_SLICE_VALUES = 1 << 23


@dataclass(frozen=True)
class Intake:
    """How the first batch was read."""

    width: int
    names: list[str] | None = None  # if its columns had any
    layout: Layout | None = None  # if the options choose among them
    fill: Floats | None = None
    categories: Categories | None = None  # those that the tree starts with

    @classmethod
    def of(cls, data: Any, options: Options) -> "Intake":
        if options.metric == MATCHING:
            layout, categories = first_layout(data, options)
            names = layout.feature_names if layout.array_width is None else None
            return cls(layout.width, names, layout, categories=categories)
        if options.columns is None and not options.exclude and options.weight is None:
            return cls(0)
        layout = choose_columns(open_source(data), options)
        return cls(layout.width, layout.feature_names, layout)

    @property
    def labels(self) -> list[str]:
        if self.layout is not None:
            return self.layout.feature_names
        return self.names or [f"x{column}" for column in range(self.width)]

    def read(self, data: Any, weighted: bool = False) -> tuple["Intake", Any, Floats | None]:
        """This intake, completed if the batch is the first; a matrix; the table's own weights."""
        names, weights = None, None
        if self.layout is not None:
            layout = self.layout if weighted else replace(self.layout, weight=None)
            if layout.n_categorical:
                return self, *read_coded(data, layout)
            batches = list(read_batches(open_source(data), layout, batch_rows=1 << 16))
            matrix = np.concatenate([batch.rows for batch in batches])
            if layout.weight is not None:
                if any(batch.missing_weights for batch in batches):
                    raise InputError(f"The weight {quote(layout.weight)} is missing in some rows.")
                weights = np.concatenate([np.asarray(batch.weights) for batch in batches])
        elif (
            isinstance(data, np.ndarray)
            and data.ndim == 2
            and data.dtype.kind in "biuf"
            and data.size
        ):
            is_masked = isinstance(data, np.ma.MaskedArray)
            matrix = np.ma.filled(data.astype(np.float64), np.nan) if is_masked else data
        elif hasattr(data, "__arrow_c_stream__") and not hasattr(data, "name"):  # not a lone series
            matrix, names = to_rows(data, self.names)
        else:
            matrix = check_array(
                data, accept_sparse="csr", ensure_all_finite=False, ensure_min_samples=0
            )
        if self.width == 0:
            return Intake(matrix.shape[1], names), matrix, weights
        if matrix.shape[1] != self.width:
            raise InputError(
                f"X has {matrix.shape[1]} features, "
                f"but Birch is expecting {self.width} features as input."
            )
        return self, matrix, weights

    def slices(self, matrix: Any, whole_if_ready: bool = False) -> Iterator[tuple[int, Rows]]:
        """Each slice's first row number and its rows. Only one slice is converted at a time."""
        width = self.categories.room if self.categories else self.width
        step = 1 << max(1, min(17, (_SLICE_VALUES // width).bit_length()))
        if whole_if_ready and self.fill is None and _is_ready(matrix):
            step = max(1, len(matrix))
        for start in range(0, matrix.shape[0], step):
            part = matrix[start : start + step]
            rows = as_rows(part.toarray() if scipy.sparse.issparse(part) else part)
            if self.fill is not None:
                rows = as_rows(np.where(np.isfinite(rows), rows, self.fill))
            yield start, rows

    def with_means(self, matrix: Any, weights: Floats | None) -> "Intake":
        """This intake, filling missing values with their column's mean."""
        means = ColumnMeans(self.labels)
        for start, rows in self.slices(matrix):
            means.add(rows, None if weights is None else weights[start : start + len(rows)])
        return replace(self, fill=means.result())

    def refuse_bad_values(self, rows: Rows, first_row: int, missing: str) -> None:
        bad = ~(np.abs(rows, dtype=np.float64) <= LARGEST_VALUE)
        if missing != "error":
            bad &= np.isfinite(rows)
        if not bad.any():
            return
        row, column = np.argwhere(bad)[0]
        value = float(rows[row, column])
        where = (
            f"row {first_row + row}, column {quote(self.names[column]) if self.names else column}"
        )
        if np.isfinite(value):
            raise InputError(
                f"X holds {value:g} at {where}, which is too large to square and sum; the limit is "
                f"{LARGEST_VALUE:g}. Rescale the column."
            )
        raise InputError(
            f"X contains {'NaN' if np.isnan(value) else 'infinity'} at {where}. Drop or fill it, "
            "or use missing='skip'."
        )


def _is_ready(matrix: Any) -> bool:
    return (
        isinstance(matrix, np.ndarray)
        and matrix.dtype in (np.float32, np.float64)
        and matrix.flags.c_contiguous
    )


def checked_weights(given: Any, n_rows: int) -> Floats:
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
