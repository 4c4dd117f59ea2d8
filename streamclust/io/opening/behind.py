"""The local files that a lazy source, such as a DuckDB relation, is seen to read."""

import contextlib
import glob
import io
import os
import pickle
import re
import types
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pyarrow as pa

from streamclust.io.formats.readers import format_by_name
from streamclust.io.opening.collections import is_collection
from streamclust.io.opening.objects import is_instance

_QUOTED = re.compile(r"'((?:[^']|'')*)'|\"([^\"]*)\"")
_ROW_HOLDERS = ("numpy", "pandas")  # whose objects may be huge, and name no file


def files_behind(data: Any) -> list[Path]:
    """It may read others too, for example through a view or a function."""
    if is_instance(data, "duckdb", "DuckDBPyRelation"):
        texts = {(a or b).replace("''", "'") for a, b in _QUOTED.findall(data.sql_query())}
        patterns = [text for text in texts if format_by_name(text)]
        texts.update(*(glob.glob(text, recursive=True) for text in patterns))  # noqa: PTH207
    elif is_collection(data):
        texts = _texts_in(dict(data.__dask_graph__()))
    elif is_instance(data, "pyarrow.dataset", "FileSystemDataset"):
        texts = _texts_in(data)
    else:
        parts = data.children if is_instance(data, "pyarrow.dataset", "UnionDataset") else []
        return [path for part in parts for path in files_behind(part)]
    return existing_files(texts)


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
