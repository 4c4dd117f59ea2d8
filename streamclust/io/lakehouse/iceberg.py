"""The live files of an Iceberg table, from pyiceberg."""

import functools
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import fs, parquet
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io import FileIO
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO, schema_to_pyarrow
from pyiceberg.manifest import FileFormat
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import StaticTable
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import IdentityTransform

from streamclust.errors import InputError
from streamclust.io.lakehouse import columns
from streamclust.io.lakehouse.detection import is_iceberg_metadata
from streamclust.io.lakehouse.location import Contents, Location
from streamclust.io.lakehouse.markers import ICEBERG
from streamclust.io.lakehouse.reader import as_bits
from streamclust.io.opening.urls import is_url, public_name, scheme_of
from streamclust.messages.wording import listing

_HINT = "version-hint.text"


class _Files(FileIO):  # type: ignore[misc]
    """Reads a table where it was found, with the credentials that found it.

    Its metadata has full paths, which in a copy of the folder still lead to the original.
    """

    def __init__(self, location: Location, written_at: str = "") -> None:
        super().__init__()
        self._location = location
        self.filesystem = location.filesystem or fs.LocalFileSystem()
        self._written_at = written_at.rstrip("/")  # the folder, as the metadata names it

    def path_of(self, uri: str) -> str:
        if self._written_at and uri.startswith(f"{self._written_at}/"):
            return posixpath.join(self._location.root, uri.removeprefix(f"{self._written_at}/"))
        return self._location.path_of(uri)

    def at(self, path: str) -> PyArrowFile:
        return PyArrowFile(path, path, self.filesystem)

    def new_input(self, location: str) -> PyArrowFile:
        return self.at(self.path_of(location))

    def new_output(self, location: str) -> Any:
        raise PermissionError("streamclust does not write to a table")

    def delete(self, location: Any) -> None:
        raise PermissionError("streamclust does not write to a table")


def load(location: Location) -> Any:
    files = _Files(location)
    path = location.metadata or _current_metadata(location, files)
    metadata = FromInputFile.table_metadata(files.at(path))
    if posixpath.dirname(path) == posixpath.join(location.root, "metadata"):
        files = _Files(location, metadata.location)
    return StaticTable(("table",), metadata, path, files, NoopCatalog("none"))


def locate(table: Any) -> Location:
    url = table.location().rstrip("/")
    if not is_url(url) or scheme_of(url) == "file":
        root = os.path.realpath(re.sub("^file:(//)?", "", url))
        return Location(ICEBERG, root, root)
    stores = PyArrowFileIO(table.io.properties)
    scheme, host, root = stores.parse_location(url, stores.properties)
    return Location(ICEBERG, public_name(url), root, stores.fs_by_scheme(scheme, host), url)


def contents(table: Any, location: Location) -> Contents:
    paths = table.io if isinstance(table.io, _Files) else _Files(location, table.location())
    schema = _schema(table)
    tasks = list(table.scan().plan_files())
    deleted = _deleted_rows(table, tasks)
    files = []
    for task in tasks:
        data = task.file
        if data.file_format != FileFormat.PARQUET:
            raise ValueError(f"it has {data.file_format.name} files, and only Parquet is read")
        file = location.file(paths.path_of(data.file_path), data.file_size_in_bytes)
        file.partitions = _identity_partitions(table, data, schema)
        files.append((file, deleted.get(data.file_path, b"")))
    version = posixpath.basename(table.metadata_location or "the snapshot")
    return Contents(str(table.metadata.table_uuid), version, schema, files)


def _current_metadata(location: Location, files: _Files) -> str:
    """Only a catalog knows for sure. So the folder must show one history, with one end."""
    folder = posixpath.join(location.root, "metadata")
    names = [info.base_name for info in files.filesystem.get_file_info(fs.FileSelector(folder))]
    numbers = {name: _number(name) for name in names if is_iceberg_metadata(name)}
    counts = Counter(numbers.values())
    last = [name for name in numbers if numbers[name] == max(counts)]

    @functools.cache
    def read(name: str) -> Any:
        return FromInputFile.table_metadata(files.at(f"{folder}/{name}"))

    if _HINT in names:
        with files.at(f"{folder}/{_HINT}").open() as stream:
            hint = stream.read().decode().strip()
        hinted = [name for name in last if hint in (name, name.split(".")[0], str(numbers[name]))]
        rivals = hinted[1:] if hinted else [_HINT]
        last = hinted or last
    else:
        # A failed commit leaves a file that repeats a number, and so may a dropped table.
        history = {posixpath.basename(step.metadata_file) for step in read(last[0]).metadata_log}
        rivals = last[1:] or [
            name
            for name, number in numbers.items()
            if name not in history and (counts[number] > 1 or number + 1 not in counts)
            if read(name).last_updated_ms > read(last[0]).last_updated_ms
        ]
    if rivals:
        raise InputError(
            f"It is unclear which version of {location.title} is current: see "
            f"{listing([last[0], *sorted(rivals)], 3)} in its metadata folder. Name the metadata "
            "file that its catalog gives, or in Python pass the catalog's table."
        )
    return f"{folder}/{last[0]}"


def _number(name: str) -> int:
    """Of v7.metadata.json or 00007-<uuid>.metadata.json. A name that is only a UUID has none."""
    found = re.match(r"v?([0-9]+)(?:\.|-(?![0-9a-f]{4}-))", name)
    return int(found[1]) if found else 0


def _schema(table: Any) -> pa.Schema:
    """Files from before the table have no field ids, and its name mapping says what they hold."""
    names: dict[int, Sequence[str]] = {}
    mapped = list(table.name_mapping() or ())
    while mapped:
        field = mapped.pop()
        names[field.field_id] = field.names
        mapped += field.fields

    def marked(field: pa.Field) -> pa.Field:
        field_id = int(field.metadata[columns.FIELD_ID])
        kind = columns.with_children(field.type, list(map(marked, columns.children_of(field.type))))
        value = table.schema().find_field(field_id).initial_default
        default = None if value is None else pa.array([value], kind)
        return columns.marked(field.with_type(kind), field_id, names.get(field_id, ()), default)

    return pa.schema(map(marked, schema_to_pyarrow(table.schema())))


def _identity_partitions(table: Any, data: Any, schema: pa.Schema) -> dict[str, pa.Array]:
    """A file that was taken over from Hive does not hold these columns itself."""
    found = {}
    for index, key in enumerate(table.metadata.specs()[data.spec_id].fields):
        name = table.schema().find_column_name(key.source_id)
        if isinstance(key.transform, IdentityTransform) and name in schema.names:
            found[name] = pa.array([data.partition[index]], schema.field(name).type)
    return found


def _deleted_rows(table: Any, tasks: Sequence[Any]) -> dict[str, bytes]:
    """By data file. One delete file is held at a time, and each is read once."""
    targets: dict[Any, dict[str, int]] = defaultdict(dict)  # the lengths of its data files
    for task in tasks:
        for deletes in task.delete_files:
            targets[deletes][task.file.file_path] = task.file.record_count
    deleted: dict[str, bytes] = {}
    for deletes, lengths in targets.items():
        for path, positions in _positions(table, deletes):
            if path in lengths:
                before = np.frombuffer(deleted.get(path, b"").ljust(1, b"\0"), np.uint8)
                flags = np.unpackbits(before, count=lengths[path], bitorder="little").view(np.bool_)
                flags[positions.to_numpy()] = True
                deleted[path] = as_bits(flags)
    return deleted


def _positions(table: Any, deletes: Any) -> list[tuple[str, Any]]:
    with table.io.new_input(deletes.file_path).open() as stream:
        if deletes.file_format == FileFormat.PUFFIN:
            vectors = deletion_vectors_from_puffin_file(PuffinFile(stream.read()))
            return [(vector.referenced_data_file, vector.to_vector()) for vector in vectors]
        if deletes.file_format != FileFormat.PARQUET:
            raise ValueError(f"it has {deletes.file_format.name} files, and only Parquet is read")
        rows = parquet.ParquetFile(stream, read_dictionary=["file_path"]).read(["file_path", "pos"])
    groups = rows.unify_dictionaries().group_by("file_path").aggregate([("pos", "list")])
    return [
        (path.as_py(), positions.values)
        for path, positions in zip(groups["file_path"], groups["pos_list"], strict=True)
    ]
