"""What the calls of the API share."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from streamclust.feedback import Log, listener, logged
from streamclust.kernels.threads import using_threads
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
    notes = tuple(dict.fromkeys([*state.notes, *log.notes]))
    return replace(state, notes=notes, warnings=tuple(log.warnings))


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
