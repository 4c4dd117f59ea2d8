"""Whatever scikit-learn allows as X, in a form that a `Model` takes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa
import scipy.sparse
from sklearn.utils import check_array

from streamclust.encoding.encoder import Encoder
from streamclust.errors import InputError
from streamclust.feedback import listener
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.choosing.suspects import suspect_columns
from streamclust.io.frames import to_rows
from streamclust.io.inputs import SAMPLE_ROWS
from streamclust.io.layout import Layout
from streamclust.io.opening.sources import open_source
from streamclust.io.schemas import is_pandas_index, numbered_names
from streamclust.io.source import Source
from streamclust.messages.message import Message
from streamclust.methods.registry import method_named
from streamclust.model.columns import choose_encoder
from streamclust.options import Options


@dataclass(frozen=True)
class Features:
    """The columns of the first batch, which later ones must have too."""

    width: int
    names: list[str] | None  # if it had any
    is_chosen: bool = False  # whether options have chosen them, so that a batch may have more
    has_categories: bool = False
    array_width: int | None = None  # of an array with categories, before the encoder has picked

    def conformed(self, X: Any) -> Any:
        if self.is_chosen:
            return _as_table(X, self) if self.has_categories else X
        rows = _as_array(X, self.names)[0]
        if rows.shape[1] != self.width:
            raise _wrong_width(rows.shape[1], self.width)
        return rows


def first_batch(X: Any, options: Options) -> tuple[Features, Encoder, Any]:
    """Every column is used, unless the options choose among them. The last is X, conformed."""
    uses_all = options.columns is None and not options.exclude and options.weight is None
    has_categories = method_named(options.method).columns != "numbers"
    if uses_all and not has_categories:
        rows, names = _as_array(X, None)
        if rows.shape[1] == 0:
            raise InputError("X has no columns.")
        encoder = Encoder(_layout_of(X, rows.shape[1], names), options.metric, options.missing)
        if names is not None and not any(encoder.layout.lengths):
            sample = {name: rows[:SAMPLE_ROWS, index] for index, name in enumerate(names)}
            _warn(suspect_columns(sample, look_for_codes=True))
        return Features(rows.shape[1], names), encoder, rows

    data = _as_table(X, None) if has_categories else X
    source = open_source(data)
    source.may_hold_keys = False  # a caller has picked its features, and sees no notes
    options = replace(options, columns=_every_column(source)) if uses_all else options
    encoder = choose_encoder(source, options)
    layout = encoder.layout
    _warn(layout.warnings)
    if has_categories and not _is_table(X):
        encoder = replace(encoder, layout=replace(layout, array_width=len(source.schema)))
        return Features(layout.width, None, True, True, len(source.schema)), encoder, data
    return Features(layout.width, layout.feature_names, True, has_categories), encoder, data


def _warn(warnings: list[Message]) -> None:
    for warning in warnings:
        listener().warn(warning)


def _layout_of(X: Any, width: int, names: list[str] | None) -> Layout:
    if names is None:
        return Layout(numbered_names(width), [None] * width, None, width)
    if not any(name.endswith("]") for name in names):
        return Layout(names, [None] * width)
    source = open_source(X)  # which tells the columns of vectors from their names
    return choose_columns(source, Options(columns=_every_column(source)))


def _every_column(source: Source) -> tuple[str, ...]:
    return tuple(field.name for field in source.schema if not is_pandas_index(field))


def _is_table(X: Any) -> bool:
    return hasattr(X, "__arrow_c_stream__")


def _as_array(X: Any, names: list[str] | None) -> tuple[Any, list[str] | None]:
    """A dense or sparse array, and the names of its columns."""
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind in "biuf" and X.size:
        is_masked = isinstance(X, np.ma.MaskedArray)
        return np.ma.filled(X.astype(np.float64), np.nan) if is_masked else X, None
    if _is_table(X) and not hasattr(X, "name"):  # not a lone series
        return to_rows(X, names)
    return check_array(X, accept_sparse="csr", ensure_all_finite=False, ensure_min_samples=0), None


def _as_table(X: Any, features: Features | None) -> Any:
    """An array or a list of rows becomes a table, in which each column has a type of its own."""
    if _is_table(X):
        return X
    X = X.toarray() if scipy.sparse.issparse(X) else X
    array = X if isinstance(X, np.ndarray) else np.array(X, object)
    if array.ndim != 2 or array.shape[1] == 0:
        raise InputError(f"X has the shape {array.shape}; expected rows of one or more columns.")
    if features and len(array) and features.array_width not in (None, array.shape[1]):
        raise _wrong_width(array.shape[1], features.array_width or 0)
    columns = {}
    for index, cells in enumerate(array.T):
        try:
            columns[f"x{index}"] = pa.array(cells, from_pandas=True)
        except (pa.ArrowInvalid, pa.ArrowTypeError):
            raise InputError(f"Column {index} of X mixes types. Make it all text.") from None
    return pa.table(columns)


def _wrong_width(found: int, expected: int) -> InputError:
    """In the words that scikit-learn's checks look for."""
    return InputError(
        f"X has {found} features, but Birch is expecting {expected} features as input."
    )
