"""Turn paths, folders, patterns and URLs into files, in an order that is the same everywhere."""

import glob
import posixpath
import re
import stat
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamclust.errors import InputError
from streamclust.io.faults import reporting_faults
from streamclust.io.files import STANDARD_INPUT, File, FileInput
from streamclust.io.formats.readers import format_by_name, format_in_folder, open_file
from streamclust.io.lakehouse.markers import has_marker_above
from streamclust.io.opening.partitions import add_partitions
from streamclust.io.opening.remote import Listing, fixed_start, list_url
from streamclust.io.opening.urls import is_url, links, local_if_possible, public_name
from streamclust.io.source import Source
from streamclust.io.where import condition_of
from streamclust.messages.message import Message
from streamclust.messages.wording import listing, printable
from streamclust.options.table import ColumnOptions, FormatOptions

if TYPE_CHECKING:
    from streamclust.io.lakehouse.tables import Tables

_HIDING = (".", "_")


def find_files(names: Iterable[str], options: FormatOptions) -> Source:
    found: list[File | FileInput] = []  # a table's files come with their readers
    paths: list[Path] = []
    notes: list[Message] = []
    folders: list[str] = []  # that were searched, or that hold a named file
    tables: Tables | None = None
    for name in map(local_if_possible, names):
        is_remote = is_url(name)
        shown = public_name(name) if is_remote else printable(name)
        with reporting_faults(shown, is_remote=is_remote):
            listed = list_url(name) if is_remote else _list_local(name)
            if (folder := listed.folder) is not None:
                listed = listed._replace(files=_visible(shown, folder, listed.files))
            live: list[FileInput] = []
            files = listed.files
            if is_remote or folder is not None or _may_lie_in_a_table(files[0]):
                tables = tables or _new_tables(options)
                live, files = tables.separate(name, shown, listed)
        if live:
            _refuse_mixture(shown, files)
            found += _in_order(live)
            files = []
        else:
            files = files if folder is None else _data_files(shown, files, options, notes)
            found += files
            folders.append(posixpath.dirname(files[0].path) if folder is None else folder)
        if not is_remote:
            paths.append(Path("/dev/stdin" if name == STANDARD_INPUT else name).expanduser())
            if folder is not None:
                paths += [Path(file.path) for file in files]
        elif not is_url(stored := local_if_possible(links(name)[-1])):
            paths.append(Path(stored).expanduser())  # such as the archive of zip://*.csv::a.zip
    if twice := [name for name, count in Counter(f.name for f in found).items() if count > 1]:
        template = "Named more than once, and so read more than once: {files}."
        notes.append(Message(template, kind="repeated-files", files=listing(twice)))
    where = condition_of(options.where) if isinstance(options, ColumnOptions) else None
    named = where.columns if where else ()
    add_partitions([item for item in found if isinstance(item, File)], folders, named)
    inputs = [open_file(item, options) if isinstance(item, File) else item for item in found]
    if tables is not None:
        paths, notes = paths + tables.paths, tables.notes + notes
    return Source(inputs, paths, notes)


def find_table_files(table: Any, options: FormatOptions) -> Source:
    """For a table that is open in its own library."""
    tables = _new_tables(options)
    return Source(_in_order(tables.of_object(table)), tables.paths, tables.notes)


def is_hidden(relative_path: str) -> bool:
    """Writers mark unfinished files, checksums and `_SUCCESS` by a leading dot or underscore."""
    *folders, name = relative_path.split("/")
    return name.startswith(_HIDING) or any(map(_is_hidden_folder, folders))


def _may_lie_in_a_table(local: File) -> bool:
    """A file with no known extension may be Iceberg's metadata."""
    return format_by_name(local.name) is None or has_marker_above(local.path)


def _new_tables(options: FormatOptions) -> "Tables":
    from streamclust.io.lakehouse.tables import Tables

    return Tables(options)


def _is_hidden_folder(name: str) -> bool:
    return name.startswith(_HIDING) and "=" not in name  # a Hive key may start so too


def _list_local(name: str) -> Listing:
    if name == STANDARD_INPUT:
        return Listing(None, [File(name, "Standard input", None)])
    if not name:  # such as an unset shell variable, which would mean the current folder
        raise InputError("A source's name is empty. Name a file or folder.")
    path = Path(name).expanduser()
    if glob.has_magic(name) and not path.exists():
        folder = Path(*fixed_start(path.parts))
        matches = glob.glob(str(path), recursive=True)  # noqa: PTH207 (Path's differs by version)
        found = {file.path: file for match in matches for file in _walk(Path(match))}
        return Listing(_as_prefix(folder), list(found.values()), is_pattern=True)
    return Listing(_as_prefix(path) if path.is_dir() else None, list(_walk(path)))


def _as_prefix(folder: Path) -> str:
    """As the paths of its files start: with nothing, for the current folder."""
    return folder.as_posix() if folder.parts else ""


def _walk(path: Path) -> Iterator[File]:
    status = path.stat()
    if not stat.S_ISDIR(status.st_mode):
        size = status.st_size if stat.S_ISREG(status.st_mode) else None
        yield File(path.as_posix(), printable(str(path)), size)
        return
    for child in path.iterdir():
        if not _is_hidden_folder(child.name):
            yield from _walk(child)


def _refuse_mixture(name: str, others: list[File]) -> None:
    if stray := next((file for file in others if file.size and format_in_folder(file)), None):
        raise InputError(
            f"{name} holds a table of a lakehouse and also other data, such as {stray.name}, which "
            "may be a copy of it. Name the table's folder, or each source that is wanted."
        )


def _in_order(inputs: list[FileInput]) -> list[FileInput]:
    return sorted(inputs, key=lambda item: _natural_order(item.file))


def _visible(name: str, folder: str, found: list[File]) -> list[File]:
    """In natural order. A pattern such as `_*.csv` asks for hidden files."""
    if not (glob.has_magic(name) and is_hidden(posixpath.basename(name))):
        found = [f for f in found if not is_hidden(f.path.removeprefix(folder).lstrip("/"))]
    return sorted(found, key=_natural_order)


def _data_files(
    name: str, found: list[File], options: FormatOptions, notes: list[Message]
) -> list[File]:
    """Those in the one format that a folder or pattern is read as. The others get a note."""
    formats = {file: format_in_folder(file) for file in found}
    kinds = sorted({kind for file, kind in formats.items() if kind and file.size})
    if options.format is None and len(kinds) > 1:
        raise InputError(
            Message(
                "{name} holds files of several formats ({formats}), which may be copies of one "
                "table. Choose with {--format}, or name the files.",
                name=name,
                formats=", ".join(kinds),
            )
        )
    wanted = options.format or (kinds[0] if kinds else None)
    if wanted not in kinds:  # such as a pattern for .txt files
        wanted = None
    files = [file for file in found if formats[file] == wanted]
    if not files or not (wanted or options.format or glob.has_magic(name)):
        hint = Message("Name their format with {--format}.") if files else "Check the path."
        raise InputError(Message("Found no data files in {name}. {hint}", name=name, hint=hint))
    if ignored := [posixpath.basename(f.path) for f in found if f.size and formats[f] != wanted]:
        template = "Not read, being in another format: {files}."
        notes.append(Message(template, kind="ignored-files", files=listing(ignored, 3)))
    return files


def _natural_order(file: File) -> tuple[list[list[str | int]], str]:
    """part-2 comes before part-10."""
    return list(map(_letters_and_numbers, file.path.split("/"))), file.path


def _letters_and_numbers(name: str) -> list[str | int]:
    runs = re.split(r"([0-9]+)", name)
    return [int(run) if index % 2 else run for index, run in enumerate(runs)]
