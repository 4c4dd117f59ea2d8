"""Where a table lies, and how the paths in its metadata become files."""

import os
import re
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pyarrow as pa

from streamclust.errors import InputError
from streamclust.io.files import File
from streamclust.io.opening.urls import is_url, public_name, scheme_of, version_of
from streamclust.messages.wording import printable

_BUCKET_SCHEMES = ("s3", "s3a", "s3n", "gs", "gcs")


@dataclass(frozen=True)
class Location:
    format: str
    name: str  # as a `Snapshot` has it
    root: str  # its folder's path in `filesystem`
    filesystem: Any = field(default=None, compare=False)  # pyarrow's; None for a local table
    url: str = field(default="", repr=False)  # that led to it, secrets and all
    metadata: str | None = None  # the path of an Iceberg metadata file, if one was named

    @property
    def title(self) -> str:
        return f"the {self.format} table {printable(self.name)}"

    def holds(self, path: str) -> bool:
        return path.startswith(f"{self.root}/") or not self.root

    def path_of(self, uri: str) -> str:
        """Of a file that the metadata names in full."""
        scheme = scheme_of(uri) if is_url(uri) else "file"
        if scheme == "file" and self.filesystem is None:
            return re.sub("^file:(//)?", "", uri)
        if scheme in _BUCKET_SCHEMES and scheme[0] == scheme_of(self.url)[:1] and self.root:
            return uri.partition("://")[2]
        raise InputError(
            f"Cannot read {self.title}: its file {printable(uri)} is in another store. Open the "
            "table with its own library, and pass the Arrow stream."
        )

    def file(self, path: str, size: int, written: int | None = None) -> File:
        if self.filesystem is None:
            path = os.path.realpath(path)
            return File(path, printable(path), size)
        if self.holds(path):
            name = f"{self.name}/{path.removeprefix(self.root).lstrip('/')}"
        else:
            name = public_name(f"{scheme_of(self.url)}://{path}")
        # A table never changes a data file; it writes another.
        version = version_of(self.url, size, written)
        return File(path, printable(name), size, self.filesystem, version=version)


class Contents(NamedTuple):
    """What a format's library tells of one version of a table."""

    table_id: str
    version: str  # for a note
    schema: pa.Schema  # with the marks that `columns.py` describes
    files: list[tuple[File, bytes]]  # each live file, and its deleted rows as `reader.py` has them
