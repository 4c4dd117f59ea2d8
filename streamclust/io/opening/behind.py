"""The local files that a lazy source, such as a DuckDB relation, is seen to read."""

import contextlib
import glob
import io
import json
import os
import pickle
import re
import types
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.io.formats.readers import format_by_name
from streamclust.io.opening.collections import is_collection
from streamclust.io.opening.objects import is_instance
from streamclust.io.privacy import UNSEEN

_QUOTED = re.compile(r"'((?:[^']|'')*)'|\"([^\"]*)\"")
_FOLDER_FIRST = re.compile(r"[^*?\[]+/|\*$")  # unlike a regular expression or a lone slash
_FIRST_SCANNED = re.compile(r" SCAN \[(.+?)(?:, .*)?\]$", re.MULTILINE)  # in polars' plan
_UNNAMED_ROWS = re.compile(r"^\s*(DF \[|PYTHON)", re.MULTILINE)
_ROW_HOLDERS = ("numpy", "pandas")  # whose objects may be huge, and name no file


def files_behind(data: Any) -> list[Path]:
    """With `UNSEEN`, if it may read files that cannot be named."""
    if isinstance(data, list | tuple):
        batches = (item for item in data if not isinstance(item, list | tuple))  # and not rows
        return [*dict.fromkeys(path for batch in batches for path in files_behind(batch))]
    if isinstance(data, np.ndarray):
        return existing_files(_mapped_file(data))
    if is_instance(data, "pyarrow.dataset", "UnionDataset"):
        return files_behind(data.children)
    if is_instance(data, "duckdb", "DuckDBPyRelation"):
        return _files_of_query(data.sql_query())
    if is_instance(data, "polars", "LazyFrame"):
        return _files_of_lazy_frame(data)
    if is_collection(data):
        return existing_files(_texts_in(dict(data.__dask_graph__()))) or [UNSEEN]
    if is_instance(data, "pyarrow.dataset", "FileSystemDataset"):
        store, folder = data.filesystem, ""
        while hasattr(store, "base_fs"):  # a SubTreeFileSystem
            store, folder = store.base_fs, store.base_path + folder
        return existing_files(folder + name for name in data.files) or [UNSEEN]
    is_whole = isinstance(data, pa.Table | pa.RecordBatch) or any(
        is_instance(data, library, "DataFrame") for library in ("pandas", "polars")
    )
    is_lazy = hasattr(data, "__arrow_c_stream__") or is_instance(data, "pyarrow.dataset", "Dataset")
    return [UNSEEN] if is_lazy and not is_whole else []


def _files_of_query(query: str) -> list[Path]:
    texts = {(a or b).replace("''", "'") for a, b in _QUOTED.findall(query)}
    patterns = [text for text in texts if format_by_name(text) or _FOLDER_FIRST.match(text)]
    texts.update(*(glob.glob(text, recursive=True) for text in patterns))  # noqa: PTH207
    files = existing_files(texts)
    return files if files and not _names_a_table(query) else [*files, UNSEEN]


def _names_a_table(query: str) -> bool:
    """Or a view, as opposed to a file. So it may, if DuckDB cannot give its syntax tree."""
    import duckdb

    with duckdb.connect() as parser:
        [(tree,)] = parser.execute("select json_serialize_sql(?::varchar)", [query]).fetchall()
    nodes: list[dict[str, Any]] = []
    json.loads(tree, object_hook=nodes.append)
    names = [node["table_name"] for node in nodes if node.get("type") == "BASE_TABLE"]
    return nodes[-1]["error"] or not all(map(format_by_name, names))


def _files_of_lazy_frame(query: Any) -> list[Path]:
    """Its printed plan names only the first file of each scan. Its serialized one names all, but
    would copy any rows that are in memory."""
    names: list[str] = []
    are_all = False
    with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"):
        plan = query.explain(optimized=False)
        names += _FIRST_SCANNED.findall(plan)
        if not _UNNAMED_ROWS.search(plan):
            scanned = [*_scanned_paths(json.loads(query.serialize(format="json")))]
            are_all = len(scanned) >= len(names)
            names += scanned
    folders = filter(os.path.isdir, names)
    patterns = [*names, *(f"{glob.escape(folder)}/**" for folder in folders)]
    files = existing_files({*names, *(n for p in patterns for n in glob.glob(p, recursive=True))})  # noqa: PTH207
    return files if files and are_all else [*files, UNSEEN]


def _scanned_paths(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        yield from (path["inner"] for path in node.get("Paths", ()))
        node = list(node.values())
    for part in node if isinstance(node, list) else ():
        yield from _scanned_paths(part)


def _mapped_file(array: Any) -> list[str]:
    """A view of a mapped array has that as its base."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.filename:
            return [os.fspath(array.filename)]
        array = array.base
    return []


def existing_files(texts: Iterable[str]) -> list[Path]:
    names = (os.path.expanduser(text.removeprefix("file://")) for text in texts)  # noqa: PTH111
    return sorted(Path(name) for name in names if os.path.isfile(name))  # noqa: PTH113 (never raises)


class _TextCollector(pickle.Pickler):
    """Pickling visits every part of an object, so nothing here depends on a library's classes."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.texts: set[str] = set()

    def persistent_id(self, part: Any) -> int | None:
        if isinstance(part, str | os.PathLike):
            self.texts.add(os.fsdecode(part))
            return 0
        is_opaque = isinstance(part, types.FunctionType | bytes | pa.Table | pa.RecordBatch)
        return 0 if is_opaque or type(part).__module__.startswith(_ROW_HOLDERS) else None


def _texts_in(whole: Any) -> set[str]:
    collector = _TextCollector()
    with contextlib.suppress(Exception):  # any object may refuse, in a way of its own
        collector.dump(whole)
    return collector.texts
