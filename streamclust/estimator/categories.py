"""X with categorical columns, for kmodes and kprototypes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse

from streamclust.arrays import Floats
from streamclust.core.categories import Categories, Legend
from streamclust.errors import InputError
from streamclust.io.categories import read_coded_batches
from streamclust.io.choosing.categorical import choose_categories
from streamclust.io.layout import Layout
from streamclust.io.opening.sources import open_source
from streamclust.io.schemas import is_pandas_index
from streamclust.io.source import Source
from streamclust.messages.wording import quote
from streamclust.methods.registry import method_named
from streamclust.options import Options


@dataclass(frozen=True)
class CodedMatrix:
    """Coded rows with their legend. It has what the estimator uses of an array."""

    rows: Floats
    legend: Legend

    @property
    def shape(self) -> tuple[int, ...]:
        return self.rows.shape

    def __getitem__(self, part: slice) -> Floats:
        return self.rows[part]

    def copy(self) -> "CodedMatrix":
        return self  # nobody else holds its rows


def first_layout(data: Any, options: Options) -> tuple[Layout, Categories]:
    """As for numbers, every column of X is used unless the options choose among them."""
    source = _opened(data)
    if options.columns is None and not options.exclude and options.weight is None:
        names = [f.name for f in source.schema if not is_pandas_index(f)]
        options = replace(options, columns=tuple(names))
    layout, categories = choose_categories(
        source, options, method_named(options.method).columns == "mixed"
    )
    return replace(layout, array_width=None if _is_table(data) else len(source.schema)), categories


def read_coded(data: Any, layout: Layout) -> tuple[CodedMatrix, Floats | None]:
    """X, and the table's own weights."""
    source, first = _opened(data), layout.numeric.width
    expected = None if _is_table(data) or not source.has_rows else layout.array_width
    if expected not in (None, n_columns := len(source.inputs[0].schema())):
        raise InputError(
            f"X has {n_columns} features, but Birch is expecting {expected} features as input."
        )
    parts, weights = [np.empty((0, layout.width))], [np.empty(0)]
    legend: list[list[Any]] = [[] for _ in layout.categorical]
    for batch in read_coded_batches(source, replace(layout, array_width=None), batch_rows=1 << 16):
        if batch.missing_weights:
            raise InputError(f"The weight {quote(str(layout.weight))} is missing in some rows.")
        parts.append(batch.rows.astype(np.float64))
        parts[-1][:, first:] += [len(values) for values in legend]
        for values, more in zip(legend, batch.legend, strict=True):
            values += more
        weights += [] if batch.weights is None else [batch.weights]
    matrix = CodedMatrix(np.concatenate(parts), legend)
    return matrix, None if layout.weight is None else np.concatenate(weights)


def _is_table(data: Any) -> bool:
    return hasattr(data, "__arrow_c_stream__")


def _opened(data: Any) -> Source:
    """An array or a list of rows becomes a table, in which each column has a type of its own."""
    if _is_table(data):
        return open_source(data)
    if scipy.sparse.issparse(data):
        data = data.toarray()
    array = data if isinstance(data, np.ndarray) else np.array(data, object)
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(f"X has the shape {array.shape}; expected rows of one or more columns.")
    columns = {}
    for place, cells in enumerate(array.T):
        try:
            columns[f"x{place}"] = pa.array(cells, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            raise InputError(f"Column {place} of X mixes types. Make it all text.") from None
    return open_source(pa.table(columns))
