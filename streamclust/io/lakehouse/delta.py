"""The live files of a Delta Lake table, from deltalake."""

import os
import posixpath
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

import deltalake
import pyarrow as pa

from streamclust.errors import InputError
from streamclust.io.buffers import to_flags
from streamclust.io.lakehouse import columns
from streamclust.io.lakehouse.location import Contents, Location
from streamclust.io.lakehouse.markers import DELTA
from streamclust.io.lakehouse.reader import as_bits
from streamclust.io.opening.urls import ARROW_SCHEMES, local_if_possible, public_name, scheme_of
from streamclust.messages.wording import listing

# The protocol forbids reading a table that has a reader feature which the reader does not know.
_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}


def load(location: Location) -> Any:
    if location.filesystem is None:
        return deltalake.DeltaTable(location.root)
    url, options = _as_deltalake_takes(location)
    return deltalake.DeltaTable(url, storage_options=options)


def locate(table: Any) -> Location:
    url = table.table_uri.rstrip("/")
    if scheme_of(url) == "file":
        root = os.path.realpath(local_if_possible(url))
        return Location(DELTA, root, root)
    from deltalake.fs import DeltaStorageHandler
    from pyarrow import fs

    # The table offers its credentials under no public name.
    filesystem = fs.PyFileSystem(DeltaStorageHandler(url, table._storage_options))
    return Location(DELTA, unquote(public_name(url)), "", filesystem, url)


def contents(table: Any, location: Location) -> Contents:
    if unknown := sorted(set(table.protocol().reader_features or ()) - _FEATURES):
        raise InputError(
            f"Cannot read {location.title}: it needs a reader with {listing(unknown)}. Export it "
            "to Parquet."
        )
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
    schema = pa.schema(table.schema().to_arrow())
    if mapping != "none":
        schema = pa.schema(_mapped(field, mapping) for field in schema)
    deleted = _deleted_rows(table)
    adds = pa.table(table.get_add_actions())
    keys = table.metadata().partition_columns if len(adds) else []
    values = adds["partition"].combine_chunks() if keys else None
    partitions = {key: values.field(key).cast(schema.field(key).type) for key in keys if values}
    folder = unquote(table.table_uri).rstrip("/") + "/"
    files = []
    for row, add in enumerate(adds.select(["path", "size_bytes", "modification_time"]).to_pylist()):
        uri = unquote(add["path"])
        if not (uri.startswith("/") or urlsplit(add["path"]).scheme):
            uri = folder + uri
        if uri.startswith(folder):
            path = posixpath.join(location.root, uri.removeprefix(folder))
        else:  # as in a shallow clone
            path = location.path_of(uri)
        file = location.file(path, add["size_bytes"], add["modification_time"])
        # A copy, since a slice would take all files' values to a dask worker.
        file.partitions = {key: pa.repeat(cells[row], 1) for key, cells in partitions.items()}
        files.append((file, deleted.pop(uri, b"")))
    if deleted:
        raise ValueError(f"a deletion vector is for {next(iter(deleted))}, which it does not list")
    return Contents(table.metadata().id, f"version {table.version()}", schema, files)


def _deleted_rows(table: Any) -> dict[str, bytes]:
    if "deletionVectors" not in (table.protocol().reader_features or ()):
        return {}
    return {
        unquote(uri.as_py()): as_bits(~to_flags(is_live.values))
        for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors())
        for uri, is_live in zip(batch["filepath"], batch["selection_vector"], strict=True)
    }


def _mapped(field: pa.Field, mapping: str) -> pa.Field:
    marks = field.metadata or {}
    children = [_mapped(child, mapping) for child in columns.children_of(field.type)]
    field = field.with_type(columns.with_children(field.type, children))
    if (name := marks.get(b"delta.columnMapping.physicalName")) is None:
        return field  # the element of a list
    field_id = int(marks[b"delta.columnMapping.id"]) if mapping == "id" else None
    return columns.marked(field, field_id, [name.decode()])


def _as_deltalake_takes(location: Location) -> tuple[str, dict[str, str]]:
    """The table's URL and storage options. Arrow has both in the URL."""
    parts = urlsplit(location.url)
    query = dict(parse_qsl(parts.query))
    if parts.scheme == "s3":
        options = {"aws_region": location.filesystem.region}
        if parts.password:
            options["aws_access_key_id"] = unquote(parts.username or "")
            options["aws_secret_access_key"] = unquote(parts.password)
        if endpoint := query.get("endpoint_override"):
            scheme = query.get("scheme", "https")
            options["aws_endpoint_url"] = (
                endpoint if "://" in endpoint else f"{scheme}://{endpoint}"
            )
            options["aws_allow_http"] = "true"
        return f"s3://{location.root}", options
    if parts.scheme not in ARROW_SCHEMES or query or parts.password:
        raise InputError(
            f"Cannot read {location.title} by such a URL. In Python, pass a deltalake.DeltaTable "
            "that is opened with storage_options."
        )
    if parts.scheme in ("gs", "gcs"):
        return f"gs://{location.root}", {}
    # Arrow's path starts with Azure's container, also where the URL has that before an @.
    has_container = parts.scheme != "hdfs" and (parts.username or "." not in parts.netloc)
    path = location.root.partition("/")[2] if has_container else location.root.lstrip("/")
    return f"{parts.scheme}://{parts.netloc}/{path}", {}
