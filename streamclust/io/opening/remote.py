"""List the files behind a URL: through Arrow's own file systems where it has one, else fsspec."""

import fnmatch
import glob
import re
from collections.abc import Sequence
from itertools import takewhile
from urllib.parse import unquote, urlsplit

from streamclust.errors import InputError
from streamclust.io.files import File
from streamclust.io.formats.readers import format_by_name
from streamclust.wording import printable

_ARROW_SCHEMES = ("s3", "gs", "gcs", "abfs", "abfss", "hdfs")


def is_url(name: str) -> bool:
    return re.match(r"[A-Za-z][A-Za-z0-9+.-]+://", name) is not None


def local_if_possible(name: str) -> str:
    """A file:// URL as its path, so that outputs are checked against it too."""
    return unquote(urlsplit(name).path) if name.startswith("file://") else name


def public_name(url: str) -> str:
    """The URL without the password and query, which may hold secrets."""
    parts = urlsplit(url)
    return printable(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path}")


def list_url(url: str) -> tuple[str | None, list[File]]:
    """The folder that was searched (None if `url` is a file), and all the files found."""
    from pyarrow import fs

    scheme = urlsplit(url).scheme
    if scheme not in _ARROW_SCHEMES:
        return _list_with_fsspec(url)
    filesystem, path = fs.FileSystem.from_uri(url)
    parts = path.rstrip("/").split("/")
    root = "/".join(fixed_start(parts))
    if not glob.has_magic(path):
        info = filesystem.get_file_info(root)
        if info.type == fs.FileType.NotFound:
            raise InputError(f"Cannot read {public_name(url)}: no such file or directory.")
        if info.is_file:
            return None, [File(root, public_name(url), info.size, filesystem)]
    return root, [
        File(info.path, printable(f"{scheme}://{info.path}"), info.size, filesystem)
        for info in filesystem.get_file_info(fs.FileSelector(root, recursive=True))
        if info.is_file and matches(info.path.split("/"), parts)
    ]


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


def _list_with_fsspec(url: str) -> tuple[str | None, list[File]]:
    import fsspec
    from pyarrow import fs

    name, scheme = public_name(url), urlsplit(url).scheme
    is_web = scheme in ("http", "https")
    in_one_request = is_web and format_by_name(name) in ("csv", "jsonl")  # needs no ranges
    try:
        system, path = fsspec.url_to_fs(url, **({"block_size": 0} if in_one_request else {}))
        wrapped = fs.PyFileSystem(fs.FSSpecHandler(system))
        if is_web or system.isfile(path):
            return None, [File(path, name, system.size(path), wrapped)]
        search = system.glob if glob.has_magic(path) else system.find
        found = search(path, detail=True)
    except FileNotFoundError as error:
        raise InputError(f"Cannot read {name}: it was not found, or not reached.") from error
    return "/".join(fixed_start(path.split("/"))), [
        File(path, printable(f"{scheme}://{path.lstrip('/')}"), info["size"], wrapped)
        for path, info in found.items()
        if info["type"] == "file"
    ]
