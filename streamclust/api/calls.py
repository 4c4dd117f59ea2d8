"""What the calls of the API share."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamclust.core.threads import using_affordable_threads
from streamclust.errors import ModelFileError
from streamclust.feedback import Log, listener, logged
from streamclust.io.opening.behind import existing_files, files_behind
from streamclust.io.opening.sources import open_source
from streamclust.io.source import Source
from streamclust.messages.message import Message
from streamclust.model.records import is_file
from streamclust.model.state import State
from streamclust.options import TEXT_OPTIONS, Options
from streamclust.options.declare import flag, names, parsed

SIZE_NOTE = "Taking a dense group for a cluster"  # a stored note has lost its kind
Names = str | Sequence[str] | None
ClusterCount = int | str | Iterable[int] | None  # 8, "2..12", range(2, 13) or "auto"


def column_names(keyword: str, value: Names) -> tuple[str, ...]:
    found: tuple[str, ...] = parsed(keyword, value, names, default=())
    return found


def opened_source(data: Any, options: Options) -> Source:
    source = open_source(data, options)
    remote = [item.file.path for item in filter(is_file, source.inputs) if item.file.is_remote]
    source.paths += [*files_behind(data), *existing_files(remote)]  # a URL may lead back here
    return source


def with_messages(state: State, log: Log) -> State:
    """The state with the notes so far, and the warnings of the call that made it."""
    return _with_messages(state, log.notes, log.warnings)


def with_method_messages(state: State, log: Log) -> State:
    """Likewise, but only the method's notes last. An ingest's others tell of that one run."""
    notes = [note for note in log.notes if str(note).startswith(SIZE_NOTE)]
    return _with_messages(state, notes, log.warnings)


def finished(state: State, name: str) -> State:
    if state.ingesting:
        raise ModelFileError(f"{name} has an unfinished ingest. Run that again first.")
    return state


def given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


@contextlib.contextmanager
def running(options: Options) -> Iterator[Log]:
    with using_affordable_threads(options.n_jobs, options), logged() as log:
        yield log


def with_text_options(keywords: Mapping[str, Any], state: State) -> dict[str, Any]:
    """The keywords, with what was said of how the model's first files are written as defaults."""
    defaults = Options()
    stored = state.options.values_of([name for name in TEXT_OPTIONS if keywords.get(name) is None])
    stored = {name: value for name, value in stored.items() if value != getattr(defaults, name)}
    if stored:
        flags = " ".join(f"{flag(name)} {value!r}" for name, value in stored.items())
        listener().note(f"Reading text as the model's first files were read: {flags}.")
    return {**keywords, **stored}


def _with_messages(state: State, notes: Sequence[Message], warnings: Sequence[Message]) -> State:
    lasting = [note for note in state.notes if not str(note).startswith(SIZE_NOTE)]
    return replace(state, notes=tuple(dict.fromkeys([*lasting, *notes])), warnings=tuple(warnings))
