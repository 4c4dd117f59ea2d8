"""What a Parquet footer tells of a column's values in each row group."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import types

from streamclust.io.buffers import to_arrow
from streamclust.io.inputs import Bounds
from streamclust.io.times import zone_of
from streamclust.io.values import TEXT, kind_of, plain_type

_UNITS = {"milliseconds": "ms", "microseconds": "us", "nanoseconds": "ns"}
_PER_DAY = {"ms": 86_400 * 10**3, "us": 86_400 * 10**6, "ns": 86_400 * 10**9}


def bounds_of(footer: Any, groups: Sequence[int], leaf: int, stored: pa.DataType) -> Bounds:
    """No writer counts NaN among the nulls, and some give it as a bound."""
    kind = plain_type(stored)
    if types.is_nested(getattr(kind, "storage_type", kind)):  # a leaf's nulls are not its own
        unknown, anywhere = pa.nulls(len(groups)), np.ones(len(groups), bool)
        return Bounds(unknown, unknown, anywhere, anywhere)
    found = [footer.row_group(group).column(leaf).statistics for group in groups]
    n_rows = np.array([footer.row_group(group).num_rows for group in groups])
    n_null = np.array([own.null_count if own and own.has_null_count else -1 for own in found])
    ranged = [own if own and own.has_min_max else None for own in found]
    lows, highs = (_ends(ranged, end, kind) for end in ("min", "max"))
    return Bounds(lows, highs, (n_null != 0) | types.is_floating(kind), n_null != n_rows)


def _ends(statistics: Sequence[Any], end: str, kind: pa.DataType) -> pa.Array:
    """Null where they are missing, and for a type that is not listed here."""
    is_known = np.array([own is not None for own in statistics])
    first = next(filter(None, statistics), None)

    def values(attribute: str, dtype: Any) -> Any:
        return np.array([getattr(own, attribute) if own else 0 for own in statistics], dtype)

    if first is None:
        return pa.nulls(len(statistics))
    if kind_of(kind) == TEXT:  # as bytes, since a writer may cut them short inside a letter
        texts = [getattr(own, f"{end}_raw") if own else b"" for own in statistics]
        offsets = np.cumsum([0, *map(len, texts)], dtype=np.int32)
        buffers = [to_arrow(is_known).buffers()[1], *map(pa.py_buffer, (offsets, b"".join(texts)))]
        return pa.Array.from_buffers(pa.string(), len(texts), buffers)
    if types.is_date(kind) and first.physical_type == "INT32":
        return to_arrow(values(f"{end}_raw", np.int32), is_known).view(pa.date32())
    if types.is_timestamp(kind) and first.logical_type.type == "TIMESTAMP":
        unit = _UNITS[json.loads(first.logical_type.to_json())["timeUnit"]]
        ticks = values(f"{end}_raw", np.int64)
        if zone_of(kind) not in (None, "UTC"):  # a local clock is put back now and then
            room = np.iinfo(np.int64).max - _PER_DAY[unit]
            is_known &= (-room < ticks) & (ticks < room)
            ticks += _PER_DAY[unit] * (1 if end == "max" else -1)
        return to_arrow(ticks, is_known).view(pa.timestamp(unit, zone_of(kind)))
    if types.is_decimal(kind):  # a float may lie to either side of it
        rough = values(end, np.float64)
        return to_arrow(rough + np.abs(rough) * (1e-12 if end == "max" else -1e-12), is_known)
    if types.is_integer(kind) or kind in (pa.float32(), pa.float64(), pa.bool_()):
        return to_arrow(values(end, kind.to_pandas_dtype()), is_known)
    return pa.nulls(len(statistics))
