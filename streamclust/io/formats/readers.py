"""Which reader a file gets: by --format, else by its extension, else by its first bytes."""

import pkgutil
from pathlib import PurePosixPath

from streamclust.io.faults import reporting_faults
from streamclust.io.files import CODECS, File, FileInput
from streamclust.options.table import FormatOptions

# By name, so that a run imports only the reader that it uses.
_READERS = {
    "parquet": "streamclust.io.formats.parquet:ParquetInput",
    "arrow": "streamclust.io.formats.ipc:IpcInput",
    "csv": "streamclust.io.formats.delimited:CsvInput",
    "jsonl": "streamclust.io.formats.jsonl:JsonLinesInput",
    "npy": "streamclust.io.formats.npy:NpyInput",
}
_EXTENSIONS = {
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".arrow", ".arrows", ".feather", ".ipc"], "arrow"),
    **dict.fromkeys([".csv", ".tsv", ".tab"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    ".npy": "npy",
}
_SIGNATURES = {b"PAR1": "parquet", b"ARROW1": "arrow", b"\xff" * 4: "arrow", b"\x93NUMPY": "npy"}


def open_file(file: File, options: FormatOptions) -> FileInput:
    found = options.format or format_by_name(file.name) or _by_content(file)
    reader: type[FileInput] = pkgutil.resolve_name(_READERS[found])
    return reader(file, options)


def format_by_name(path: str) -> str | None:
    return _EXTENSIONS.get(extension(path))


def extension(path: str) -> str:
    """The extension under any compression: .csv for a.csv.gz."""
    name = PurePosixPath(path.lower())
    return (name.with_suffix("") if name.suffix in CODECS else name).suffix


def format_in_folder(file: File) -> str | None:
    """The format of a file that is surely data. Hive writes Parquet with no extension."""
    if extension(file.name) or not file.size:
        return format_by_name(file.name)
    return _by_signature(_first_bytes(file))


def _by_content(file: File) -> str:
    head = _first_bytes(file)
    is_json = extension(file.name) == ".json" or head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"{")
    return _by_signature(head) or ("jsonl" if is_json else "csv")


def _first_bytes(file: File) -> bytes:
    with reporting_faults(file.name, is_remote=file.is_remote):
        return file.first_bytes(8)


def _by_signature(head: bytes) -> str | None:
    return next((found for start, found in _SIGNATURES.items() if head.startswith(start)), None)
