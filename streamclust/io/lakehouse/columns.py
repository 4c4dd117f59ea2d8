"""Find a table's columns in one of its files, which may be older than a rename or a new column.

A field of the table's schema is found by its `FIELD_ID`, if it and the file have such ids. Else
it is found by its `STORED_NAMES`, which default to its own name.
"""

import json
from collections.abc import Iterable, Sequence

import pyarrow as pa

FIELD_ID = b"PARQUET:field_id"
STORED_NAMES = b"streamclust.stored_names"
DEFAULT = b"streamclust.default"  # of the rows from before it was added, as a serialized batch


def marked(
    field: pa.Field, field_id: int | None, names: Sequence[str], default: pa.Array | None = None
) -> pa.Field:
    marks = {STORED_NAMES: json.dumps(list(names)).encode()}
    if field_id is not None:
        marks[FIELD_ID] = str(field_id).encode()
    if default is not None:
        marks[DEFAULT] = pa.record_batch([default], ["value"]).serialize().to_pybytes()
    return pa.field(field.name, field.type, metadata=marks)


def with_children(kind: pa.DataType, children: Sequence[pa.Field]) -> pa.DataType:
    """A struct, list or map of other fields. A map's are its key and its value."""
    if pa.types.is_struct(kind):
        return pa.struct(children)
    if pa.types.is_map(kind):
        return pa.map_(children[0].with_nullable(False), children[1])
    return pa.list_(children[0]) if children else kind


def children_of(kind: pa.DataType) -> list[pa.Field]:
    if pa.types.is_map(kind):
        return [kind.key_field, kind.item_field]
    return [kind.field(index) for index in range(kind.num_fields)]


def unmarked(field: pa.Field) -> pa.Field:
    children = list(map(unmarked, children_of(field.type)))
    return pa.field(field.name, with_children(field.type, children))


def indices(wanted: Iterable[pa.Field], stored: Sequence[pa.Field]) -> list[int | None]:
    """Where each wanted field is among the stored ones. None for one that was added later."""
    by_id = {_mark(field, FIELD_ID): index for index, field in enumerate(stored)}
    by_id.pop(None, None)
    by_name = {field.name: index for index, field in enumerate(stored)}
    by_folded_name = {name.casefold(): index for name, index in by_name.items()}

    def index_of(field: pa.Field) -> int | None:
        if by_id and (field_id := _mark(field, FIELD_ID)):
            return by_id.get(field_id)
        names = json.loads(_mark(field, STORED_NAMES) or "null")
        if names is None:
            return by_name.get(field.name, by_folded_name.get(field.name.casefold()))
        return next((by_name[name] for name in names if name in by_name), None)

    return list(map(index_of, wanted))


def conformed(cells: pa.Array, field: pa.Field) -> pa.Array:
    """Stored cells in the table's type, which may be wider, and with its names inside."""
    kind = unmarked(field).type
    if not _holds_struct(kind):
        return cells if cells.type == kind else cells.cast(kind)
    wanted, mask = children_of(field.type), cells.is_null()
    if pa.types.is_struct(kind):
        parts = [
            absent(child, len(cells)) if index is None else conformed(cells.field(index), child)
            for child, index in zip(wanted, indices(wanted, children_of(cells.type)), strict=True)
        ]
        return pa.StructArray.from_arrays(parts, fields=children_of(kind), mask=mask)
    cells = pa.concat_arrays([cells])  # a slice's offsets cannot be given a mask
    if pa.types.is_map(kind):
        keys, items = map(conformed, (cells.keys, cells.items), wanted)
        return pa.MapArray.from_arrays(cells.offsets, keys, items, kind, mask=mask)
    values = conformed(cells.values, wanted[0])
    return pa.ListArray.from_arrays(cells.offsets.cast(pa.int32()), values, kind, mask=mask)


def absent(field: pa.Field, length: int) -> pa.Array:
    """The cells of a field that a file lacks."""
    kind = unmarked(field).type
    if (default := _mark(field, DEFAULT)) is None:
        return pa.nulls(length, kind)
    batch = pa.ipc.read_record_batch(pa.py_buffer(default), pa.schema([("value", kind)]))
    return pa.repeat(batch.column(0)[0], length)


def _holds_struct(kind: pa.DataType) -> bool:
    return pa.types.is_struct(kind) or any(_holds_struct(part.type) for part in children_of(kind))


def _mark(field: pa.Field, key: bytes) -> bytes | None:
    mark: bytes | None = (field.metadata or {}).get(key)
    return mark
