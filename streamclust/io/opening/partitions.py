"""Hive folders, such as `year=2024/`, as columns.

pyarrow.dataset reads them too, but it imports pandas and takes 007 for a number.
"""

import re
from collections.abc import Collection
from itertools import takewhile
from urllib.parse import unquote

import pyarrow as pa

from streamclust.io.buffers import text_array
from streamclust.io.files import File

_NULL = "__HIVE_DEFAULT_PARTITION__"


def add_partitions(files: list[File], folders: list[str], named: Collection[str] = ()) -> None:
    """Read the keys below the common parent of `folders`, with one type for each.

    Those that are `named` are read above it too, so that one partition can be given alone.
    """
    levels = [folder.split("/") if folder else [] for folder in folders]
    shared = takewhile(lambda names: len(set(names)) == 1, zip(*levels, strict=False))
    depth = len(list(shared))
    spelled = []
    for file in files:
        names = file.path.split("/")[:-1]
        above, below = partition_keys(names[:depth]), partition_keys(names[depth:])
        spelled.append({key: above[key] for key in named if key in above} | below)
    keys = {key for own in spelled for key in own}
    values = {key: _values({own[key] for own in spelled if key in own}) for key in keys}
    for file, own in zip(files, spelled, strict=True):
        file.partitions = {key: values[key][text] for key, text in own.items()}


def partition_keys(folders: list[str]) -> dict[str, str]:
    pairs = (folder.partition("=") for folder in folders)
    return {unquote(key): unquote(value) for key, equals, value in pairs if equals}


def _values(texts: set[str]) -> dict[str, pa.Array]:
    """Each as an array of length 1."""
    present = sorted(texts - {_NULL})
    array = _narrowest(present)
    values = {text: array[index : index + 1] for index, text in enumerate(present)}
    return values | {_NULL: pa.nulls(1, array.type)}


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
