"""One table in memory as rows, for the estimator."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.arrays import Rows, as_rows
from streamclust.errors import InputError
from streamclust.io.faults import no_such_column
from streamclust.io.gather import Columns
from streamclust.io.inputs import Request
from streamclust.io.layout import Layout
from streamclust.io.opening.objects import PandasInput, is_instance
from streamclust.io.schemas import distinct_names, is_pandas_index, table_schema
from streamclust.io.values import (
    EMPTY,
    NUMBER,
    VECTOR,
    CellError,
    as_numbers,
    as_vectors,
    kind_of,
    plain,
    vector_lengths,
)
from streamclust.messages.wording import listing, quote


def to_rows(batch: Any, names: Sequence[str] | None = None) -> tuple[Rows, list[str] | None]:
    """An Arrow, pandas or polars table as rows, with NaN for null, and a name for each dimension.

    Given the `names` of an earlier batch, the table must have just those, in any order. As in
    scikit-learn, a data frame whose labels are not strings has no names and matches by position.
    """
    if is_instance(batch, "pandas", "DataFrame"):
        is_named = all(isinstance(label, str) for label in batch.columns)
        rows, found = _pandas_rows(batch)
        if not is_named:
            return rows, None
    else:
        rows, found = _arrow_rows(batch if isinstance(batch, pa.RecordBatch) else pa.table(batch))
    if names is None or found == list(names):
        return rows, found
    indices = {name: index for index, name in enumerate(found)}
    for name in names:
        if name not in indices:
            raise no_such_column(name, found, "The batch")
    if extra := sorted(indices.keys() - set(names)):
        raise InputError(f"The batch has columns that the model lacks: {listing(extra)}.")
    return as_rows(rows.take([indices[name] for name in names], axis=1)), list(names)


def _pandas_rows(frame: Any) -> tuple[Rows, list[str]]:
    dtypes = set(frame.dtypes)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        narrow = all(np.can_cast(dtype, np.float32) for dtype in dtypes)
        values = frame.to_numpy(np.float32 if narrow else np.float64)
        if values.size and not values.flags.c_contiguous:
            columns = Columns([values])  # it transposes faster than NumPy
            values = np.empty(values.shape, values.dtype)
            columns.copy(0, values)
        return as_rows(values), distinct_names(map(str, frame.columns))
    whole = PandasInput(frame.reset_index(drop=True))
    chunk = next(whole.read(Request(rows=max(1, len(frame)))), None)
    return _arrow_rows(whole.schema().empty_table() if chunk is None else chunk.data)


def _arrow_rows(table: pa.Table | pa.RecordBatch) -> tuple[Rows, list[str]]:
    if table.schema.metadata:
        marked = table_schema(table.schema)
        table = table.select(
            [at for at, column in enumerate(marked) if not is_pandas_index(column)]
        )
    names = distinct_names(table.schema.names)
    lengths = [_length(name, cells) for name, cells in zip(names, table.columns, strict=True)]
    layout = Layout(names, lengths)
    parts: dict[range, Columns] = {}
    first_row = 0
    for batch in [table] if isinstance(table, pa.RecordBatch) else table.to_batches():
        if len(batch):
            columns = _columns(batch, layout, first_row)
            if len(batch) == len(table) and (view := columns.view(0, len(table))) is not None:
                return as_rows(view), layout.feature_names
            parts[range(first_row, first_row + len(batch))] = columns
            first_row += len(batch)
    narrow = all(columns.fits_float32 for columns in parts.values())
    rows = np.empty((len(table), layout.width), np.float32 if narrow else np.float64)
    for span, columns in parts.items():
        columns.copy(0, rows[span.start : span.stop])
    return as_rows(rows), layout.feature_names


def _length(name: str, cells: pa.Array | pa.ChunkedArray) -> int | None:
    kind = kind_of(cells.type)
    if kind in (NUMBER, EMPTY):
        return None
    if kind != VECTOR:
        raise InputError(f"Column {quote(name)} holds {kind}; expected numbers. Drop or encode it.")
    for chunk in getattr(cells, "chunks", [cells]):
        if (lengths := vector_lengths(plain(chunk))).any():
            return int(lengths[(lengths > 0).argmax()])
    return getattr(cells.type, "list_size", 1)


def _columns(batch: pa.RecordBatch, layout: Layout, first_row: int) -> Columns:
    columns = []
    for name, length, cells in zip(layout.columns, layout.lengths, batch.columns, strict=True):
        try:
            columns.append(as_numbers(cells) if length is None else as_vectors(cells, length))
        except CellError as error:
            where = f"Row {first_row + error.row:,}, column {quote(name)}"
            raise error.at(where) from None
    return Columns(columns)
