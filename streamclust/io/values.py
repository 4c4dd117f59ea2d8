"""Arrow's many types as plain numbers and vectors."""

from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pyarrow import types

from streamclust.arrays import Ints
from streamclust.errors import InputError
from streamclust.io.buffers import to_arrow, to_flags, to_numpy
from streamclust.messages.message import Message

NUMBER, VECTOR, TEXT, EMPTY = "numbers", "vectors", "text", "empty"
TIME = "dates or times"

_NUMBER_TESTS = (types.is_floating, types.is_integer, types.is_boolean, types.is_decimal)
_LIST_TESTS = (
    types.is_fixed_size_list,
    types.is_list,
    types.is_large_list,
    types.is_list_view,
    types.is_large_list_view,
)


class CellError(Exception):
    """A bad value. Whoever knows the file, the column and the chunk's first row reports it."""

    def __init__(self, row: int, problem: Message | str) -> None:
        self.row, self.problem = row, problem

    def at(self, location: str) -> InputError:
        return InputError(Message("{where}: {problem}", where=location, problem=self.problem))


def plain_type(kind: pa.DataType) -> pa.DataType:
    """The type of the values, whatever their encoding."""
    if types.is_dictionary(kind) or types.is_run_end_encoded(kind):
        return plain_type(kind.value_type)
    if isinstance(kind, pa.Bool8Type | pa.FixedShapeTensorType):
        return kind.storage_type
    return kind


def plain(array: pa.Array) -> pa.Array:
    """The array as its `plain_type`."""
    if types.is_dictionary(array.type):
        return without_views(plain(array.dictionary)).take(array.indices)
    if types.is_run_end_encoded(array.type):
        import pyarrow.compute as pc

        return plain(pc.run_end_decode(array))
    return array if plain_type(array.type) == array.type else array.storage


def without_views(array: pa.Array) -> pa.Array:
    """Few of Arrow's functions take the string views that polars hands over."""
    if types.is_string_view(array.type):
        return array.cast(pa.large_string())
    return array.cast(pa.large_binary()) if types.is_binary_view(array.type) else array


def stored_children(kind: pa.DataType) -> list[pa.DataType]:
    """The types that a nested one is made of, as a file stores it."""
    kind = getattr(kind, "storage_type", kind)
    return [kind.field(child).type for child in range(kind.num_fields)]


def kind_of(stored: pa.DataType) -> str:
    """What a column holds, in the words of a message."""
    kind = plain_type(stored)
    if any(test(kind) for test in _NUMBER_TESTS):
        return NUMBER
    if any(test(kind) for test in _LIST_TESTS) and kind_of(kind.value_type) in (NUMBER, EMPTY):
        return VECTOR
    if types.is_string(kind) or types.is_large_string(kind) or types.is_string_view(kind):
        return TEXT
    if types.is_null(kind):
        return EMPTY
    extension = getattr(kind, "extension_name", None)
    if types.is_temporal(kind) or extension == "pandas.period":
        return TIME
    if extension is not None:
        return "values of an extension type"
    return "nested values" if types.is_nested(kind) else "binary values"


def as_numbers(array: pa.Array) -> pa.Array:
    """A column of kind NUMBER or EMPTY as integers or floats."""
    array = plain(array)
    if types.is_decimal(array.type):
        return _nearest_floats(array)
    if types.is_integer(array.type) or types.is_floating(array.type):
        return array
    return array.cast(pa.float32())


def vector_lengths(array: pa.Array) -> Ints:
    """The length of each list in a plain array; 0 for a null."""
    if types.is_fixed_size_list(array.type):
        lengths = np.full(len(array), array.type.list_size)
    elif types.is_list(array.type) or types.is_large_list(array.type):
        lengths = np.diff(to_numpy(array.offsets))
    else:
        lengths = to_numpy(array.sizes)
    present = to_flags(array.is_valid()) if array.null_count else True
    return np.where(present, lengths, 0).astype(np.int64)


def as_vectors(array: pa.Array, length: int) -> NDArray[Any]:
    """A column of kind VECTOR or EMPTY as (n, length). A null or empty list is a row of NaN."""
    array = plain(array)
    if array.null_count == len(array):
        return np.full((len(array), length), np.nan, np.float32)
    lengths = vector_lengths(array)
    whole = lengths == length
    if (wrong := np.flatnonzero(~whole & (lengths > 0))).size:
        problem = f"the list's length is {lengths[wrong[0]]:,}; expected {length:,}"
        raise CellError(int(wrong[0]), f"{problem}. Vectors must be of equal length.")
    values = to_numpy(as_numbers(_elements(array))).reshape(-1, length)
    if len(values) == len(array):
        return values
    vectors = np.full((len(array), length), np.nan, np.result_type(values.dtype, np.float32))
    vectors[whole] = values
    return vectors


def _elements(lists: pa.Array) -> pa.Array:
    """As `flatten`, which first loads all of pyarrow.compute."""
    kind = lists.type
    if not lists.null_count and types.is_fixed_size_list(kind):
        return lists.values.slice(lists.offset * kind.list_size, len(lists) * kind.list_size)
    if not lists.null_count and (types.is_list(kind) or types.is_large_list(kind)):
        offsets = to_numpy(lists.offsets)
        return lists.values[offsets[0] : offsets[-1]]
    return lists.flatten()


def _nearest_floats(decimals: pa.Array) -> pa.Array:
    """Arrow's cast can be off in the last bit, and then differs from the same table as CSV."""
    rough = to_numpy(decimals.cast(pa.float64()))
    if not 0 < decimals.type.scale <= 22:  # beyond that, a power of ten is not exact
        return to_arrow(rough)
    power = float(10**decimals.type.scale)
    digits = np.rint(rough * power)
    return to_arrow(np.where(np.abs(digits) < 2.0**50, digits / power, rough))
