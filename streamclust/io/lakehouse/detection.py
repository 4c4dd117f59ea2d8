"""Find the table that a file lies in, by the folder of metadata beside it or above it."""

import contextlib
import os
import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from streamclust.io.background import REQUESTS_AT_ONCE, ordered_map
from streamclust.io.lakehouse.location import Location
from streamclust.io.lakehouse.markers import MARKERS
from streamclust.io.opening.remote import Listing, name_in
from streamclust.io.opening.urls import ARROW_SCHEMES, scheme_of

_ICEBERG_METADATA = re.compile(r"(v?[0-9]+|[0-9a-f]{5,}-[^.]+)(\.gz)?\.metadata\.json(\.gz)?")


def is_iceberg_metadata(name: str) -> bool:
    return _ICEBERG_METADATA.fullmatch(name) is not None


class Detector:
    """Looks into each folder of one store once."""

    def __init__(self, filesystem: Any = None, url: str = "") -> None:
        self._filesystem, self._url = filesystem, url
        self._formats: dict[str, str | None] = {}  # of the table whose own folder this is
        self._tables: dict[str, Location | None] = {}
        self._real: dict[str, str] = {}

    def prepare(self, listing: Listing, folders: Iterable[str]) -> None:
        """Learn what a remote listing shows, and ask about all other folders side by side."""
        unknown = {above for folder in folders for above in self._upwards(folder)}
        unknown -= self._formats.keys()
        if listing.everything is not None and listing.folder is not None:
            seen = defaultdict(set)
            for path in listing.everything:
                folder, name = posixpath.split(path)
                root, marker = posixpath.split(folder)
                if marker in MARKERS and (marker != "metadata" or is_iceberg_metadata(name)):
                    seen[root].add(marker)
            for folder in filter(lambda folder: is_within(folder, listing.folder), unknown):
                self._formats[folder] = _format_of(seen[folder])
        asked = [
            (folder, marker) for folder in unknown - self._formats.keys() for marker in MARKERS
        ]
        ahead = REQUESTS_AT_ONCE if scheme_of(self._url) in ARROW_SCHEMES else 0  # fsspec: in turn
        answers = ordered_map(lambda pair: self._has(*pair), asked, REQUESTS_AT_ONCE, ahead)
        found = {pair for pair, is_there in zip(asked, answers, strict=True) if is_there}
        for folder, _ in asked:
            self._formats[folder] = _format_of({m for m in MARKERS if (folder, m) in found})

    def real_path(self, path: str) -> str:
        """With links resolved, as `os.path.realpath` would, but at one look for each name."""
        if self._filesystem is not None:
            return path
        if path not in self._real:
            folder, name = posixpath.split(path)
            if name in ("", ".", "..") or os.path.islink(path):  # noqa: PTH114 (thrice as fast)
                self._real[path] = os.path.realpath(path).replace(os.sep, "/")
            else:
                self._real[path] = posixpath.join(self.real_path(folder), name)
        return self._real[path]

    def table_at(self, folder: str) -> Location | None:
        """The nearest at or above a folder, which is given by its real path."""
        if folder not in self._tables:
            if folder not in self._formats:
                self._formats[folder] = _format_of({m for m in MARKERS if self._has(folder, m)})
            if found := self._formats[folder]:
                self._tables[folder] = self.location(found, folder)
            else:
                parent = self._parent(folder)
                self._tables[folder] = None if parent is None else self.table_at(parent)
        return self._tables[folder]

    def location(self, format: str, root: str, metadata: str | None = None) -> Location:
        name = name_in(self._url, root) if self._url else root
        return Location(format, name, root, self._filesystem, self._url, metadata)

    def _upwards(self, folder: str | None) -> Iterable[str]:
        while folder is not None:
            yield folder
            folder = self._parent(folder)

    def _parent(self, folder: str) -> str | None:
        parent = posixpath.dirname(folder)
        is_bucket = not parent and scheme_of(self._url) in ARROW_SCHEMES
        return None if parent == folder or is_bucket else parent

    def _has(self, folder: str, marker: str) -> bool:
        path = f"{folder.removesuffix('/')}/{marker}" if folder else marker
        # Credentials may cover no more than the files that were named.
        with contextlib.suppress(OSError):
            return self._is_folder(path) and (
                marker != "metadata" or any(map(is_iceberg_metadata, self._names(path)))
            )
        return False

    def _is_folder(self, path: str) -> bool:
        if self._filesystem is None:
            return os.access(f"{path}/", os.F_OK)
        return bool(self._filesystem.get_file_info(path).type.name == "Directory")

    def _names(self, folder: str) -> list[str]:
        if self._filesystem is None:
            return os.listdir(folder)  # noqa: PTH208
        from pyarrow import fs

        return [info.base_name for info in self._filesystem.get_file_info(fs.FileSelector(folder))]


def is_within(path: str, folder: str | None) -> bool:
    return folder is not None and (not folder or f"{path}/".startswith(f"{folder.rstrip('/')}/"))


def _format_of(markers: set[str]) -> str | None:
    return next((found for marker, found in MARKERS.items() if marker in markers), None)
