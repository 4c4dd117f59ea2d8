"""Turn whatever the user passes as data into a `Source`, and decide whether dask reads it."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from streamclust.io.files import is_file
from streamclust.io.inputs import Input
from streamclust.io.lakehouse.markers import format_of_object
from streamclust.io.opening.collections import CollectionInput, is_collection
from streamclust.io.opening.finding import find_files, find_table_files
from streamclust.io.opening.objects import open_object
from streamclust.io.source import Source
from streamclust.io.where import condition_of
from streamclust.machine import scheduling
from streamclust.messages.message import Message
from streamclust.options.engine import RunOptions
from streamclust.options.table import ColumnOptions, FormatOptions


def open_source(data: Any, options: FormatOptions | None = None) -> Source:
    """Find the inputs that `data` stands for. No rows are read."""
    if isinstance(data, Source):
        return data
    scheduler = options.scheduler if isinstance(options, RunOptions) else None
    where = condition_of(options.where) if isinstance(options, ColumnOptions) else None
    if is_collection(data):
        source = Source([CollectionInput(data, scheduler)])
        source.is_sharded = True
    else:
        source = _open_here(data, options or FormatOptions())
        if scheduler is not None or (
            isinstance(options, RunOptions) and scheduling.active_client()
        ):
            source.is_sharded = all(map(is_file, source.inputs))
    if scheduler is not None and not source.is_sharded:
        source.notes.append(
            Message(
                "{source} is read on this machine: only files and dask collections can be read by "
                "dask's workers.",
                kind="local-reading",
                source=source.name,
            )
        )
    source.scheduler, source.where = scheduler, where
    return source


def _open_here(data: Any, options: FormatOptions) -> Source:
    if format_of_object(data):
        return find_table_files(data, options)
    items = _items(data)
    if are_names(data):
        return find_files(map(os.fspath, items), options)
    if all(isinstance(item, Input) for item in items):
        return Source(items)
    mapped_file = data.filename if isinstance(data, np.memmap) else None
    return Source([open_object(data)], paths=[Path(mapped_file)] if mapped_file else [])


def are_names(data: Any) -> bool:
    """Whether it is one path or URL, or a list of them."""
    return all(isinstance(item, str | os.PathLike) for item in _items(data))


def _items(data: Any) -> Sequence[Any]:
    return data if isinstance(data, list | tuple) and data else [data]
