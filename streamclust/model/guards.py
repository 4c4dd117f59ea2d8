"""What an output may replace. `io/outputs.py` protects known inputs, and nothing lifts that."""

import os
from collections import Counter
from collections.abc import Iterable
from pathlib import Path

from streamclust.errors import InputError, ModelFileError, OutputError
from streamclust.io.files import FileInput
from streamclust.io.formats.readers import format_by_name
from streamclust.io.inputs import Input
from streamclust.io.opening.sources import open_source
from streamclust.io.outputs import PathLike, check_output, real_path
from streamclust.io.source import Source
from streamclust.messages.message import Message
from streamclust.messages.wording import counted, printable
from streamclust.model.container import is_model
from streamclust.model.records import Record
from streamclust.model.store import load_ledger


def check_model_output(
    path: PathLike, inputs: Iterable[PathLike] = (), labels: PathLike | None = None
) -> None:
    """Refuse a path that cannot be written, or that the same call needs for something else."""
    if labels is not None and real_path(path) == real_path(labels):
        raise OutputError(f"The model and the labels would both go to {path}. Give each a name.")
    if labels is not None and real_path(path).is_relative_to(real_path(labels)):
        raise OutputError(
            f"The labels replace {labels} whole, so the model cannot go into it. Put it elsewhere."
        )
    check_output(path, inputs)


def guard_model_output(path: PathLike, ledger: Iterable[Record] = ()) -> None:
    """A model replaces only a model, and one that ingests built only if it has counted them too."""
    if not _holds_something(path):
        return
    name = printable(os.fspath(path))
    if not is_model(path):
        raise _protected(f"{name} is not a model, and a model would replace it.")
    try:
        lost = _ingested(load_ledger(path)) - _ingested(ledger)
    except ModelFileError as error:
        raise _protected(error.message) from None
    if lost:
        raise _protected(
            f"{name} holds what `ingest` has learnt from {counted(lost.total(), 'input')}, which "
            "would be lost. To extend it, use `ingest`."
        )


def guard_other_output(path: PathLike | None, source: Source | None, overwrite: bool) -> None:
    """Labels or a report replace no model, and no data that the source might be reading."""
    if overwrite or path is None or path == "-" or not _holds_something(path):
        return
    check_output(path, source.paths if source else [])  # which `overwrite` would not get past
    name = printable(os.fspath(path))
    if is_model(path):
        raise _protected(f"{name} is a model, and would be lost.")
    is_data = format_by_name(Path(path).name) or not Path(path).suffix
    if is_data and source and any(map(_may_read_any_file, source.inputs)) and not _has_labels(path):
        raise _protected(
            f"{name} holds data that streamclust did not write, and the source may be reading it."
        )


def _protected(cause: Message | str) -> OutputError:
    text = "{cause} Choose another name, or give {--overwrite:True}."
    return OutputError(Message(text, cause=cause))


def _holds_something(path: PathLike) -> bool:
    target = real_path(path)
    return target.is_file() and target.stat().st_size > 0


def _ingested(ledger: Iterable[Record]) -> Counter[tuple[object, ...]]:
    """A record of format 1 may gain a `head`, but keeps its `sample`."""
    return Counter((r.name, r.rows, r.sample or r.head) for r in ledger if r.ingested)


def _may_read_any_file(item: Input) -> bool:
    """An Arrow table can be a mapped file, and a URL can lead back to this machine."""
    if isinstance(item, FileInput):
        return item.file.is_pipe or item.file.is_remote
    return item.format not in ("array", "pandas")


def _has_labels(path: PathLike) -> bool:
    try:
        names: list[str] = open_source(path).inputs[0].schema().names
    except InputError:
        return False
    names = names[:-1] if names[-1:] == ["probability"] else names
    return names[:1] == ["row"] and names[-2:] == ["cluster", "distance"]
