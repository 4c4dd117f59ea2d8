"""Turn paths, folders, patterns and URLs into files, in an order that is the same everywhere."""

import glob
import posixpath
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import takewhile
from pathlib import Path
from urllib.parse import unquote

import pyarrow as pa

from streamclust.errors import InputError
from streamclust.io.buffers import text_array
from streamclust.io.files import STANDARD_INPUT, File, reporting_faults
from streamclust.io.formats.readers import format_in_folder, open_file
from streamclust.io.inputs import Input
from streamclust.io.remote import is_url, list_url, local_if_possible, public_name
from streamclust.options.table import FormatOptions
from streamclust.wording import listing, printable

# Such a folder keeps old versions of its rows beside the current ones.
_TABLE_LOGS = {"_delta_log": "Delta Lake", ".hoodie": "Hudi"}
_HIVE_NULL = "__HIVE_DEFAULT_PARTITION__"


def find_files(
    names: Iterable[str], options: FormatOptions
) -> tuple[list[Input], list[Path], list[str]]:
    """The inputs; the local paths, folders and patterns that they come from; and notes."""
    files: list[File] = []
    paths: list[Path] = []
    notes: list[str] = []
    roots: list[str] = []
    for name in map(local_if_possible, names):
        shown = public_name(name) if is_url(name) else printable(name)
        with reporting_faults(shown, is_remote=is_url(name)):
            root, found = list_url(name) if is_url(name) else _list_local(name)
        if root is not None:
            found = _data_files(shown, root, found, options, notes)
        if not is_url(name):
            paths.append(Path("/dev/stdin" if name == STANDARD_INPUT else name).expanduser())
            paths += [Path(file.path) for file in found if root is not None]
        files += found
        roots.append(posixpath.dirname(found[0].path) if root is None else root)
    if twice := [name for name, count in Counter(f.name for f in files).items() if count > 1]:
        notes.append(f"Named more than once, and so read more than once: {listing(twice)}.")
    levels = zip(*(root.split("/") if root else [] for root in roots), strict=False)
    _add_partitions(files, len(list(takewhile(lambda level: len(set(level)) == 1, levels))))
    return [open_file(file, options) for file in files], paths, notes


def is_hidden(relative_path: str) -> bool:
    """Writers mark unfinished files, checksums and `_SUCCESS` by a leading dot or underscore."""
    *folders, name = relative_path.split("/")
    return any(
        part.startswith((".", "_")) for part in [name, *(f for f in folders if "=" not in f)]
    )


def _list_local(name: str) -> tuple[str | None, list[File]]:
    """The folder that was searched (None if `name` is a file), and all the files found."""
    if name == STANDARD_INPUT:
        return None, [File(name, "Standard input", None)]
    if not name:  # such as an unset shell variable, which would mean the current folder
        raise InputError("A source's name is empty. Name a file or folder.")
    path = Path(name).expanduser()
    if glob.has_magic(name) and not path.exists():
        root = Path(*path.parts[: [glob.has_magic(part) for part in path.parts].index(True)])
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (Path's differs by version)
        found = {file.path: file for match in matches for file in _walk(Path(match))}
        return _as_root(root), list(found.values())
    return _as_root(path) if path.is_dir() else None, list(_walk(path))


def _as_root(folder: Path) -> str:
    return folder.as_posix() if folder.parts else ""


def _walk(path: Path) -> Iterator[File]:
    status = path.stat()
    if not stat.S_ISDIR(status.st_mode):
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        yield File(path.as_posix(), printable(str(path)), size)
        return
    for child in path.iterdir():
        if child.name in _TABLE_LOGS or not is_hidden(f"{child.name}/file"):
            yield from _walk(child)


def _data_files(
    name: str, root: str, found: list[File], options: FormatOptions, notes: list[str]
) -> list[File]:
    """Leave out what a folder or pattern holds beside its data."""
    for file in found:
        for log in _TABLE_LOGS.keys() & file.path.split("/"):
            raise InputError(
                f"{name} is a {_TABLE_LOGS[log]} table, whose files include deleted rows. Open it "
                "with its own library and pass the Arrow stream, or export it to Parquet."
            )
    asked_for_hidden = is_hidden(posixpath.basename(name)) and glob.has_magic(name)
    visible = [
        file
        for file in sorted(found, key=_natural_order)
        if asked_for_hidden or not is_hidden(file.path.removeprefix(root).lstrip("/"))
    ]
    formats = [format_in_folder(file) for file in visible]
    kinds = sorted(
        {kind for kind, file in zip(formats, visible, strict=True) if kind and file.size}
    )
    if options.format is None and len(kinds) > 1:
        raise InputError(
            f"{name} holds files of several formats ({', '.join(kinds)}), which may be copies of "
            "one table. Choose with --format, or name the files."
        )
    wanted = options.format or (kinds[0] if kinds else None)
    if wanted not in kinds:  # such as a pattern for .txt files
        wanted = None
    files = [file for file, kind in zip(visible, formats, strict=True) if kind == wanted]
    if not files or not (wanted or options.format or glob.has_magic(name)):
        hint = "Name their format with --format." if files else "Check the path."
        raise InputError(f"Found no data files in {name}. {hint}")
    chosen = {file.path for file in files}
    if ignored := [
        posixpath.basename(file.path) for file in visible if file.size and file.path not in chosen
    ]:
        notes.append(f"Not read, being in another format: {listing(ignored, 3)}.")
    return files


def _natural_order(file: File) -> tuple[list[list[str | int]], str]:
    """part-2 comes before part-10."""
    pieces = [re.split(r"([0-9]+)", part) for part in file.path.split("/")]
    return [[int(p) if i % 2 else p for i, p in enumerate(part)] for part in pieces], file.path


def _add_partitions(files: list[File], depth: int) -> None:
    """Read `key=value` from the folders below the first `depth`, with one type for each key."""
    spelled = [partition_keys(file.path.split("/")[depth:-1]) for file in files]
    typed = {}
    for key in {key for values in spelled for key in values}:
        texts = sorted({values[key] for values in spelled if key in values} - {_HIVE_NULL})
        array = _narrowest(texts)
        typed[key] = {text: array[i : i + 1] for i, text in enumerate(texts)}
        typed[key][_HIVE_NULL] = pa.nulls(1, array.type)
    for file, values in zip(files, spelled, strict=True):
        file.partitions = {key: typed[key][text] for key, text in values.items()}


def partition_keys(folders: list[str]) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in folders)
    return {unquote(key): unquote(value) for key, equals, value in pairs if equals}


def _narrowest(texts: list[str]) -> pa.Array:
    array = text_array(texts)
    if any(re.match("0[0-9]{2}", text) for text in texts):  # a code, unlike month=01
        return array
    for kind in (pa.int64(), pa.float64(), pa.bool_()):
        try:
            return array.cast(kind)
        except pa.ArrowInvalid:
            continue
    return array
