"""Data that is already in Python: arrays, data frames, Arrow objects and iterables of them."""

import sys
from collections.abc import Callable, Collection, Generator, Iterable, Iterator, Mapping
from itertools import groupby, islice
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamclust.errors import InputError
from streamclust.io.inputs import Chunk, Input, Replay, Request, slices
from streamclust.io.layout import MAX_WIDTH
from streamclust.io.schemas import array_schema, distinct_names, index_field, table_schema
from streamclust.messages.wording import counted, quote, reason

_ROWS_THAT_SHOW_A_TYPE = 1000  # of a column of objects, since converting them all is slow
_TINY_VALUES, _MOST_JOINED = 2048, 256  # in a batch; and batches


def open_object(data: Any) -> Input:
    if (whole := _open_whole(data)) is not None:
        return whole
    if is_instance(data, "polars", "LazyFrame"):
        return StreamInput(lambda: _polars_batches(data), repeats=True)
    if hasattr(data, "__arrow_c_stream__"):
        # A DuckDB relation runs its query again. Nothing tells that of other streams.
        repeats = is_instance(data, "duckdb", "DuckDBPyRelation")
        return StreamInput(lambda: _arrow_batches(data), repeats)
    if is_instance(data, "pyarrow.dataset", "Dataset"):
        return StreamInput(data.to_batches, repeats=True, keys=_partition_keys(data))
    if isinstance(data, Iterable) and not isinstance(data, bytes):
        return StreamInput(lambda: data, repeats=isinstance(data, list | tuple))
    raise InputError(
        f"Cannot read data from a {type(data).__name__}. Pass a path, a 2-D array, a data frame, "
        "an Arrow table or stream, or an iterable of batches."
    )


def is_instance(value: Any, module: str, name: str) -> bool:
    """`isinstance`, without importing a library that the user has not."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def check_array(shape: tuple[int, ...], dtype: np.dtype[Any], name: str) -> None:
    if len(shape) != 2:
        raise InputError(f"{name} has shape {shape}; expected (rows, columns). Reshape it.")
    if dtype.kind not in "biuf":
        raise InputError(f"{name} holds {dtype} values; expected real numbers.")
    if shape[1] > MAX_WIDTH or (shape[0] and not shape[1]):
        found = counted(shape[1], "column")
        raise InputError(f"{name} has {found}; expected 1 to {MAX_WIDTH:,}. Is it transposed?")


class ArrayInput(Input):
    """A NumPy or SciPy sparse array, or anything that slices like one, such as HDF5's."""

    name, format = "The array", "array"

    def __init__(self, array: Any) -> None:
        check_array(array.shape, array.dtype, self.name)
        self._array = array.tocsr() if hasattr(array, "tocsr") else array

    @property
    def n_rows(self) -> int:
        return int(self._array.shape[0])

    def schema(self) -> pa.Schema:
        return array_schema(self._array.shape[1], self._array.dtype)

    def read(self, request: Request) -> Generator[Chunk]:
        for rows, done in slices(self.n_rows, request.rows):
            yield Chunk(_dense(self._array[rows]), done)


class TableInput(Input):
    name, format = "The table", "table"

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    @property
    def n_rows(self) -> int:
        return len(self._table)

    def schema(self) -> pa.Schema:
        return table_schema(self._table.schema)

    def read(self, request: Request) -> Generator[Chunk]:
        names = distinct_names(self._table.schema.names)
        rows_done = 0
        for batch in self._table.to_batches(request.rows):
            rows_done += len(batch)
            yield Chunk(batch.rename_columns(names), rows_done / max(1, self.n_rows))


class PandasInput(Input):
    """Converted slice by slice, and only in the columns that are asked for."""

    name, format = "The data frame", "pandas"

    def __init__(self, frame: Any) -> None:
        levels = [name for name in frame.index.names if name is not None and name not in frame]
        names = distinct_names(map(str, [*frame.columns, *levels]))
        columns = [column.array for _, column in frame.items()]
        columns += [frame.index.get_level_values(level).array for level in levels]
        self._columns = dict(zip(names, columns, strict=True))
        self._index_names = names[frame.shape[1] :]
        self._n_rows = len(frame)

    @property
    def n_rows(self) -> int:
        return self._n_rows

    def schema(self) -> pa.Schema:
        fields = []
        for name, column in self._columns.items():
            shown = column[~column.isna()] if column.dtype == "object" else column
            kind = _from_pandas(shown[:_ROWS_THAT_SHOW_A_TYPE]).type
            fields.append(
                index_field(name, kind) if name in self._index_names else pa.field(name, kind)
            )
        return pa.schema(fields)

    def read(self, request: Request) -> Generator[Chunk]:
        names = [name for name in request.names if name in self._columns]
        if len(names) < len(request.names) or not names:
            names = list(self._columns)  # so that the error can suggest a name
        for rows, done in slices(self.n_rows, request.rows):
            arrays = [_from_pandas(self._columns[name][rows]) for name in names]
            yield Chunk(pa.RecordBatch.from_arrays(arrays, names), done)


class StreamInput(Input):
    """Batches of any of the kinds above. They are pulled on the caller's thread."""

    name, format, any_thread = "The stream", "stream", False

    def __init__(
        self, start: Callable[[], Iterable[Any]], repeats: bool, keys: Collection[str] = ()
    ) -> None:
        self._start, self._keys = start, keys
        self.rescannable = repeats
        self._peeking = False
        self._batches = Replay(self._opened_batches(), self.name)
        self._schema: pa.Schema | None = None

    @property
    def partition_keys(self) -> Collection[str]:
        return self._keys

    def schema(self) -> pa.Schema:
        if self._schema is None:
            next(self.read(Request(rows=1, peek=True)), None)
        return pa.schema([]) if self._schema is None else self._schema

    def read(self, request: Request) -> Generator[Chunk]:
        if self._batches.consumed and self.rescannable:
            self._batches = Replay(self._opened_batches(), self.name)
        self._peeking = request.peek
        for batch in self._batches.read(request.peek):
            if self._schema is None and batch.n_rows:
                self._schema = batch.schema()
            for chunk in batch.read(request):
                yield Chunk(chunk.data)

    def _opened_batches(self) -> Iterator[Input]:
        for batch in _tiny_ones_joined(self._start()):
            if self._peeking and not self.rescannable and hasattr(batch, "copy"):
                batch = batch.copy()  # a generator may refill the same array for its next batch
            if getattr(batch, "shape", None) == (0,) or (isinstance(batch, list) and not batch):
                continue
            opened = _open_whole(batch)
            if opened is None and hasattr(batch, "__arrow_c_stream__"):
                opened = TableInput(pa.table(batch))
            if opened is None:
                raise InputError(
                    f"The stream yields a {type(batch).__name__}; expected 2-D arrays, Arrow "
                    "batches or data frames."
                )
            yield opened


def _tiny_ones_joined(batches: Iterable[Any]) -> Iterator[Any]:
    """Runs of tiny arrays of one kind as one array, since each batch has a fixed cost."""

    def kind(batch: Any) -> Any:
        is_tiny = type(batch) is np.ndarray and batch.ndim == 2 and batch.size <= _TINY_VALUES
        return is_tiny and (batch.shape[1], batch.dtype)

    for is_tiny, run in groupby(batches, kind):
        if not is_tiny:
            yield from run
        # A generator may refill the same array, so each is copied before the next is asked for.
        while copies := [batch.copy() for batch in islice(run, _MOST_JOINED)]:
            yield np.concatenate(copies)


def _open_whole(data: Any) -> Input | None:
    """The input for a table or array whose rows are all at hand."""
    try:
        if is_instance(data, "pandas", "DataFrame"):
            return PandasInput(data)
        if isinstance(data, pa.Table):
            return TableInput(data)
        if isinstance(data, pa.RecordBatch):
            return TableInput(pa.Table.from_batches([data]))
        if isinstance(data, Mapping) or is_instance(data, "polars", "DataFrame"):
            return TableInput(pa.table(data))
        if isinstance(getattr(data, "dtype", None), np.dtype) and hasattr(data, "shape"):
            if data.dtype.names:
                return _open_whole({name: data[name] for name in data.dtype.names})
            return ArrayInput(data.astype(np.float64) if data.dtype == object else data)
        if isinstance(data, list | tuple) and data and _is_row(data[0]):
            return ArrayInput(np.array(data, np.float64))
        if hasattr(data, "__array__") and not hasattr(data, "__arrow_c_stream__"):
            return ArrayInput(np.asarray(data))
    except InputError:
        raise
    except (pa.ArrowException, TypeError, ValueError) as error:
        kind = quote(type(data).__name__)
        raise InputError(f"Cannot read the {kind} as a table: {reason(error)}.") from error
    return None


def _partition_keys(dataset: Any) -> Collection[str]:
    """Its `partitioning` will not do: if it has none, that lists every column."""
    if not is_instance(dataset, "pyarrow.dataset", "FileSystemDataset"):
        return ()
    keys_of = sys.modules["pyarrow.dataset"].get_partition_keys
    try:
        return {
            key for part in dataset.get_fragments() for key in keys_of(part.partition_expression)
        }
    except ValueError:  # a filtered dataset does not list its files
        return ()


def _is_row(item: Any) -> bool:
    return isinstance(item, list | tuple | np.ndarray) and len(item) > 0 and np.ndim(item[0]) == 0


def _arrow_batches(stream: Any) -> Iterator[pa.RecordBatch]:
    try:
        is_reader = isinstance(stream, pa.RecordBatchReader)
        yield from stream if is_reader else pa.RecordBatchReader.from_stream(stream)
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"Cannot read the stream as a table: {reason(error)}.") from error


def _polars_batches(query: Any) -> Iterator[Any]:
    """The streaming engine waits until its batches are taken, so it runs only a little ahead."""
    if not hasattr(query, "collect_batches"):
        raise InputError("This polars cannot stream a lazy frame. Upgrade it, or call collect().")
    try:
        yield from query.collect_batches(chunk_size=Request.rows, engine="streaming")
    except (sys.modules["polars"].exceptions.PolarsError, OSError) as error:
        raise InputError(f"Cannot run the lazy frame's query: {reason(error)}.") from error


def _dense(array: Any) -> NDArray[Any]:
    if np.ma.is_masked(array):
        return np.asarray(array.astype(np.float64).filled(np.nan))
    return np.asarray(array.toarray() if hasattr(array, "toarray") else array)


def _from_pandas(column: Any) -> pa.Array:
    try:
        if column.dtype.kind in "mM":  # only a series passes its time zone on
            values = sys.modules["pandas"].Series(column)
        else:
            values = column if hasattr(column, "__arrow_array__") else np.asarray(column)
        array = pa.array(values, from_pandas=True)
    except (pa.ArrowException, OverflowError):  # objects of mixed types
        array = pa.array(map(str, column), pa.string(), mask=np.asarray(column.isna()))
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array
