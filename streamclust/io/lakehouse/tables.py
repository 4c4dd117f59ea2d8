"""Replace the files that were found in a table's folder by the table's live files."""

import contextlib
import importlib
import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import xxhash

from streamclust.errors import InputError, NoRowsError, StreamclustError
from streamclust.io.files import File, FileInput, Snapshot
from streamclust.io.formats.readers import format_by_name
from streamclust.io.lakehouse.detection import Detector, is_iceberg_metadata, is_within
from streamclust.io.lakehouse.location import Location
from streamclust.io.lakehouse.markers import DELTA, HUDI, ICEBERG, format_of_object
from streamclust.io.opening.remote import Listing
from streamclust.io.opening.urls import is_url
from streamclust.messages.message import Message
from streamclust.messages.wording import reason
from streamclust.options.table import FormatOptions

# The name of each format's module and extra, and of its library.
_EXTRAS = {DELTA: ("delta", "deltalake"), ICEBERG: ("iceberg", "pyiceberg")}


class Tables:
    """The tables of one source. Each is loaded once, so all its files are of one version."""

    def __init__(self, options: FormatOptions) -> None:
        self.notes: list[Message] = []
        self.paths: list[Path] = []  # of local tables, and of their live files
        self._options = options
        self._detectors: dict[tuple[str, ...], Detector] = {}
        self._live: dict[Location, dict[str, FileInput]] = {}

    def of_object(self, table: Any) -> list[FileInput]:
        """The live files of a `DeltaTable` or of pyiceberg's `Table`."""
        name, _ = _EXTRAS[format_of_object(table) or ""]
        with _reporting("the table"):
            location = importlib.import_module(f"{__package__}.{name}").locate(table)
        return self._all_of(location, table)

    def separate(
        self, name: str, shown: str, listing: Listing
    ) -> tuple[list[FileInput], list[File]]:
        """What `name` stands for: live files of tables, and the files that lie in no table."""
        url = name if is_url(name) else ""
        if not self._may_reach_a_table(url, listing):
            return [], listing.files
        parts = urlsplit(url)
        store = (parts.scheme, parts.netloc, parts.query, url.partition("::")[2])
        if store not in self._detectors:
            self._detectors[store] = Detector(listing.filesystem, url)
        detector = self._detectors[store]
        paths = [detector.real_path(file.path) for file in listing.files]
        if listing.folder is None and is_iceberg_metadata(posixpath.basename(paths[0])):
            root = posixpath.dirname(posixpath.dirname(paths[0]))
            return self._all_of(detector.location(ICEBERG, root, paths[0])), []

        is_folder = listing.folder is not None and not listing.is_pattern
        top = detector.real_path(listing.folder or "") if is_folder else None
        folders = list(map(posixpath.dirname, paths))
        if url:
            detector.prepare(listing, {*folders, *filter(None, [top])})
        found: dict[Location, dict[str, File]] = defaultdict(dict)
        if top is not None and (own := detector.table_at(top)) and own.root == top:
            found[own] = {}  # a shallow clone has no data files of its own
        tables = {folder: detector.table_at(folder) for folder in set(folders)}
        if not found and not any(tables.values()):
            return [], listing.files
        plain = []
        for file, path, folder in zip(listing.files, paths, folders, strict=True):
            table = tables[folder]
            if table and _may_be_of_a_table(file):
                found[table][path] = file
            elif not (table and is_within(table.root, top)):
                plain.append(file)
        inputs = []
        for location, files in found.items():
            is_whole = is_within(location.root, top)
            inputs += self._all_of(location) if is_whole else self._among(location, files, shown)
        return inputs, plain

    def _may_reach_a_table(self, url: str, listing: Listing) -> bool:
        if self._options.format not in (None, "parquet") or (url and listing.filesystem is None):
            return False
        if listing.folder is None:
            return not listing.files[0].is_pipe and _may_be_of_a_table(listing.files[0])
        return not listing.files or any(map(_may_be_of_a_table, listing.files))

    def _all_of(self, location: Location, table: Any = None) -> list[FileInput]:
        if live := self._live_files(location, table):
            return list(live.values())
        raise NoRowsError(f"There are no rows in {location.title}.")

    def _among(self, location: Location, found: dict[str, File], shown: str) -> list[FileInput]:
        live = self._live_files(location)
        if not all(map(location.holds, live)):
            raise InputError(
                f"{shown} is part of {location.title}, which also has files outside its folder. "
                "Name the table's folder."
            )
        if inputs := [live[path] for path in found if path in live]:
            return inputs
        raise InputError(
            f"{shown} lies in {location.title}, but holds none of its live files. Name the "
            "table's folder. To read deleted rows, or a file that is no part of it, copy that out."
        )

    def _live_files(self, location: Location, table: Any = None) -> dict[str, FileInput]:
        if location in self._live:
            return self._live[location]
        module = _module_for(location)
        from streamclust.io.lakehouse.reader import TableFileInput

        with _reporting(location.title):
            found = module.contents(table or module.load(location), location)
        table_id, version, schema, files = found
        is_local = location.filesystem is None
        snapshot, keys = Snapshot(table_id, location.name), set()
        for file, deleted in files:
            file.deletes = xxhash.xxh3_128_hexdigest(deleted) if deleted else None
            member = snapshot.member(file.path if is_local else file.name)
            keys.add(Snapshot.key(member, file.deletes))
        snapshot = replace(snapshot, live_files=frozenset(keys))
        live = self._live[location] = {}
        for file, deleted in files:
            file.table = snapshot
            live[file.path] = TableFileInput(file, self._options, schema, deleted)
        if len(live) < len(files):
            raise InputError(f"Cannot read {location.title}: it lists a data file twice.")
        template = "Reading the live rows of {table}, as of {version}."
        note = Message(template, kind="table-version", table=location.title, version=version)
        self.notes.append(note)
        if is_local:
            self.paths += map(Path, [location.root, *live])
        return live


def _may_be_of_a_table(file: File) -> bool:
    """Text and arrays are never a table's data, so they need no looking around."""
    return format_by_name(file.name) in (None, "parquet")


def _module_for(location: Location) -> Any:
    refusal = f"The folder of {location.title} may hold deleted rows beside the live ones."
    if location.format == HUDI:
        raise InputError(
            f"{refusal} Open it with its own library and pass the Arrow stream, or export it to "
            "Parquet."
        )
    extra, library = _EXTRAS[location.format]
    try:
        return importlib.import_module(f"{__package__}.{extra}")
    except ImportError:
        raise InputError(
            f"{refusal} To tell them apart, install {library}: pip install 'streamclust[{extra}]'"
        ) from None


@contextlib.contextmanager
def _reporting(title: str) -> Iterator[None]:
    try:
        yield
    except StreamclustError:
        raise
    except Exception as error:  # each library has errors of its own, which may quote credentials
        raise InputError(
            f"Cannot read {title}: {reason(error)}. If another engine can, export the table to "
            "Parquet with that."
        ) from None
