"""List the files behind a URL: through Arrow's own file systems where it has one, else fsspec."""

import fnmatch
import glob
import time
from collections.abc import Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from streamclust.errors import InputError
from streamclust.io.files import File
from streamclust.io.opening.urls import (
    ARROW_SCHEMES,
    WEB_SCHEMES,
    is_url,
    links,
    public_name,
    scheme_of,
    version_of,
)
from streamclust.messages.wording import printable

__all__ = ["Listing", "fixed_start", "is_url", "list_url", "matches", "name_in"]

_ETAG_KEYS = ("ETag", "etag", "generation")  # as fsspec's back ends call it
_BLOCK_CACHES = ("blockcache", "cached")
_TICK = 1.0  # S3 gives times in whole seconds


class Listing(NamedTuple):
    folder: str | None  # that was searched; None if a file was named
    files: list[File]
    is_pattern: bool = False
    filesystem: Any = None  # pyarrow's, if it has folders to look into; None for local files
    everything: Sequence[str] | None = None  # the paths of all files below `folder`, if known


def list_url(url: str) -> Listing:
    if scheme_of(url) in ARROW_SCHEMES:
        return _list_with_arrow(url)
    if scheme_of(url) in WEB_SCHEMES:
        return _list_download(url)
    return _list_with_fsspec(url)


def fixed_start(pattern: Sequence[str]) -> list[str]:
    """The parts of a path that come before the first with a wildcard."""
    return list(takewhile(lambda part: not glob.has_magic(part), pattern))


def matches(parts: list[str], pattern: list[str]) -> bool:
    """Whether a glob pattern names a path or a folder above it. Both are split at slashes."""
    if not pattern or not parts:
        return not pattern
    if pattern[0] == "**":
        return matches(parts, pattern[1:]) or matches(parts[1:], pattern)
    return fnmatch.fnmatchcase(parts[0], pattern[0]) and matches(parts[1:], pattern[1:])


def name_in(url: str, path: str) -> str:
    """Of a file that was found by way of `url`. It ends as `path` does, to tell the format."""
    first, *others = links(public_name(url))
    if others and first.partition("://")[2]:  # a member of an archive
        return printable(f"{others[-1]}/{path.lstrip('/')}")
    scheme = scheme_of(others[-1] if others else first)
    return printable(f"{scheme}://{path if scheme in ARROW_SCHEMES else path.lstrip('/')}")


def _list_with_arrow(url: str) -> Listing:
    from pyarrow import fs

    try:
        filesystem, path = fs.FileSystem.from_uri(url)
    except ValueError as error:
        if "Cannot parse URI" not in str(error):
            raise
        raise InputError(  # Arrow's own message quotes the URL, and the character at fault
            f"{public_name(url)} is not a valid URL. Percent-encode the spaces and other special "
            "characters of its path, password and query."
        ) from None
    parts = path.rstrip("/").split("/")
    root = "/".join(fixed_start(parts))

    def as_file(info: Any, name: str) -> File:
        # Arrow's listings have no ETags, and to ask for them would take a request for each object.
        version = version_of(url, info.mtime_ns, info.size) if info.mtime_ns else None
        return File(info.path, name, info.size, filesystem, version=version)

    if not glob.has_magic(path):
        info = filesystem.get_file_info(root)
        if info.type == fs.FileType.NotFound:
            raise InputError(f"Cannot read {public_name(url)}: no such file or directory.")
        if info.is_file:
            _wait_for_next_tick([info])
            return Listing(None, [as_file(info, public_name(url))], filesystem=filesystem)
    listed = filesystem.get_file_info(fs.FileSelector(root, recursive=True))
    found = [info for info in listed if info.is_file and matches(info.path.split("/"), parts)]
    _wait_for_next_tick(found)
    files = [as_file(info, name_in(url, info.path)) for info in found]
    everything = [info.path for info in listed if info.is_file]
    return Listing(root, files, glob.has_magic(path), filesystem, everything)


def _wait_for_next_tick(infos: list[Any]) -> None:
    """An object that was written this second could be replaced after it is read, under the same
    time. Once the second is over, any change shows."""
    newest = max((info.mtime_ns or 0 for info in infos), default=0) / 1e9
    time.sleep(min(_TICK, max(0.0, newest + _TICK - time.time())))


def _list_download(url: str) -> Listing:
    from streamclust.io.opening.web import Download, WebFileSystem

    found = Download(url)
    filesystem = _for_arrow(WebFileSystem(found))
    file = File(found.name, found.name, found.size, filesystem)
    file.version, file.can_seek = found.version, found.can_seek
    return Listing(None, [file])


def _list_with_fsspec(url: str) -> Listing:
    name = public_name(url)
    try:
        system, path = _open_chain(url)
        filesystem = _for_arrow(system)

        def as_file(path: str, name: str, info: dict[str, Any]) -> File:
            etag = next(filter(None, map(info.get, _ETAG_KEYS)), None)
            # A cache may hold an older version than the store reports.
            version = version_of(url, etag) if etag and len(links(url)) == 1 else None
            return File(path, name, info["size"], filesystem, version=version)

        if system.isfile(path):
            return Listing(None, [as_file(path, name, system.info(path))], filesystem=filesystem)
        is_pattern = glob.has_magic(path)
        found = (system.glob if is_pattern else system.find)(path, detail=True)
    except FileNotFoundError:
        raise InputError(f"Cannot read {name}: it was not found, or not reached.") from None
    files = [
        as_file(path, name_in(url, path), info)
        for path, info in found.items()
        if info["type"] == "file"
    ]
    folder = "/".join(fixed_start(path.split("/")))
    return Listing(folder, files, is_pattern, filesystem, None if is_pattern else list(found))


def _open_chain(url: str) -> tuple[Any, str]:
    """fsspec's file system and path. A download at the chain's end is made as any other is."""
    import fsspec

    *outer, stored = links(url)
    options = {}
    if scheme_of(stored) in WEB_SCHEMES:
        from streamclust.io.opening.web import Download, WebFileSystem

        # A cache of blocks works only on fsspec's own files, and a scan needs all blocks anyway.
        outer = ["filecache" if scheme_of(link) in _BLOCK_CACHES else link for link in outer]
        download = Download(stored)
        # A cache knows a file by its path, which therefore tells queries and versions apart.
        version = version_of(stored, download.version, download.size)
        stored = f"{WebFileSystem.protocol}://{download.name.partition('://')[2]}-{version}"
        options[WebFileSystem.protocol] = {"download": download}
    system, path = fsspec.url_to_fs("::".join([*outer, stored]), **options)
    return system, path


def _for_arrow(system: Any) -> Any:
    from pyarrow import fs

    return fs.PyFileSystem(fs.FSSpecHandler(system))
