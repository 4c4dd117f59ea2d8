"""The schemas that inputs report, and what is marked in them besides names and types."""

import functools
from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa

# Keys in the metadata of a field, or of a schema.
_PANDAS_INDEX = b"streamclust.index"
_UNTYPED = b"streamclust.untyped"
_BARE = b"streamclust.bare"
_EXTENSION_NAME, _EXTENSION_METADATA = b"ARROW:extension:name", b"ARROW:extension:metadata"


def distinct_names(names: Iterable[str]) -> list[str]:
    """The second `a` becomes `a_2`, so that no column hides another."""
    given = list(names)
    taken = set(given)
    if len(taken) == len(given):
        return given
    distinct: dict[str, None] = {}
    for name in given:
        new, copy = name, 1
        while new in distinct or (copy > 1 and new in taken):
            copy += 1
            new = f"{name}_{copy}"
        distinct[new] = None
    return list(distinct)


def table_schema(schema: pa.Schema) -> pa.Schema:
    """A stored schema with distinct names, and with its pandas index marked."""
    index = (schema.pandas_metadata or {}).get("index_columns", [])
    return pa.schema(
        index_field(name, kind) if name in index else pa.field(name, kind)
        for name, kind in zip(distinct_names(schema.names), map(_type_of, schema), strict=True)
    )


def _type_of(column: pa.Field) -> pa.DataType:
    """Arrow gives a type that it does not know as its storage: a pandas period as an integer."""
    metadata = column.metadata or {}
    if _EXTENSION_NAME not in metadata or not pa.types.is_integer(column.type):
        return column.type
    name = metadata[_EXTENSION_NAME].decode(errors="replace")
    return _extension_type(column.type, name, metadata.get(_EXTENSION_METADATA, b""))


@functools.cache
def _extension_type(storage: pa.DataType, name: str, serialized: bytes) -> pa.DataType:
    """A stand-in for a type whose library is not loaded. It is written out as it was read."""

    class Unregistered(pa.ExtensionType):  # type: ignore[misc]
        def __arrow_ext_serialize__(self) -> bytes:
            return serialized

        @classmethod
        def __arrow_ext_deserialize__(cls, *_: Any) -> pa.DataType:
            return cls(storage, name)

        def __reduce__(self) -> tuple[Any, ...]:
            return _extension_type, (storage, name, serialized)

    return Unregistered(storage, name)


def index_field(name: str, kind: pa.DataType) -> pa.Field:
    return pa.field(name, kind, metadata={_PANDAS_INDEX: b""})


def is_pandas_index(column: pa.Field) -> bool:
    return _PANDAS_INDEX in (column.metadata or {})


def array_schema(width: int, dtype: np.dtype[Any]) -> pa.Schema:
    """Of a bare array, which has no names of its own."""
    kind = pa.from_numpy_dtype(as_arrow_holds(dtype))
    return pa.schema([(name, kind) for name in numbered_names(width)], {_BARE: b""})


def is_bare(schema: pa.Schema) -> bool:
    return _BARE in (schema.metadata or {})


def as_arrow_holds(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """Arrow has no long double, and only this machine's byte order."""
    return np.dtype(np.float64) if dtype.itemsize > 8 else dtype.newbyteorder("=")


def numbered_names(width: int) -> list[str]:
    return [f"x{index}" for index in range(width)]


def untyped_field(name: str, mark: str = "") -> pa.Field:
    """Text that may spell numbers, with its decimal mark if that is known."""
    return pa.field(name, pa.string(), metadata={_UNTYPED: mark})


def is_untyped(column: pa.Field) -> bool:
    return _UNTYPED in (column.metadata or {})


def decimal_mark(column: pa.Field) -> str:
    mark: bytes = (column.metadata or {}).get(_UNTYPED, b"")
    return mark.decode()
