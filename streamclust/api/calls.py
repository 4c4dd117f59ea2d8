"""What the calls of the API share."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamclust.feedback import Log, listener, logged
from streamclust.kernels.threads import using_threads
from streamclust.methods import SIZE_NOTE
from streamclust.model.state import State
from streamclust.options import (
    TEXT_OPTIONS,
    Options,
)
from streamclust.options.declare import flag

Names = str | Sequence[str]
ClusterCount = int | str | Iterable[int] | None  # 8, "2..12", range(2, 13) or "auto"


def told(state: State, log: Log) -> State:
    """The state with the notes so far, and the warnings of the call that made it."""
    lasting = [note for note in state.notes if not note.startswith(SIZE_NOTE)]
    notes = tuple(dict.fromkeys([*lasting, *log.notes]))
    return replace(state, notes=notes, warnings=tuple(log.warnings))


def told_of_ingest(state: State, log: Log) -> State:
    """Of an ingest's notes only the method's are kept. The others tell of that one run."""
    own = [note for note in log.notes if note.startswith(SIZE_NOTE)]
    notes = [note for note in state.notes if not note.startswith(SIZE_NOTE)]
    return replace(state, notes=(*notes, *own), warnings=tuple(log.warnings))


def given(keywords: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in keywords.items() if value is not None}


@contextlib.contextmanager
def running(options: Options) -> Iterator[Log]:
    with using_threads(options.n_jobs), logged() as log:
        yield log


def with_text_options(keywords: Mapping[str, Any], state: State) -> dict[str, Any]:
    """The keywords, with what was said of how the model's first files are written as defaults."""
    defaults, said = Options(), given(keywords)
    stored = state.options.values_of([name for name in TEXT_OPTIONS if name not in said])
    stored = {name: value for name, value in stored.items() if value != getattr(defaults, name)}
    if stored:
        flags = " ".join(f"{flag(name)} {value!r}" for name, value in stored.items())
        listener().note(f"Reading text as the model's first files were read: {flags}.")
    return {**keywords, **stored}
