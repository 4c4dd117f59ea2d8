"""How a running job tells of its choices, its doubts and its progress."""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

from streamclust.errors import StreamclustWarning
from streamclust.redaction import redact


class Listener:
    """By default a warning becomes a Python warning, and the rest passes in silence."""

    def note(self, text: str) -> None:
        """A choice was made."""

    def warn(self, text: str) -> None:
        warnings.warn(redact(text), StreamclustWarning, stacklevel=2)

    def advance(self, stage: str, rows: int | None = None, share: float | None = None) -> None:
        """A stage has begun, or has covered `rows`, which are `share` of all."""

    def compiling(self) -> None:
        """A kernel is not in the cache yet."""


class Log(Listener):
    """Keeps each note and warning, redacted, and passes it on the first time."""

    def __init__(self, onward: Listener) -> None:
        self.notes: list[str] = []
        self.warnings: list[str] = []
        self._onward = onward

    def note(self, text: str) -> None:
        if (text := redact(text)) not in self.notes:
            self.notes.append(text)
            self._onward.note(text)

    def warn(self, text: str) -> None:
        if (text := redact(text)) not in self.warnings:
            self.warnings.append(text)
            self._onward.warn(text)

    def advance(self, stage: str, rows: int | None = None, share: float | None = None) -> None:
        self._onward.advance(stage, rows, share)

    def compiling(self) -> None:
        self._onward.compiling()


_listener: ContextVar[Listener | None] = ContextVar("listener", default=None)


def listener() -> Listener:
    return _listener.get() or Listener()


@contextlib.contextmanager
def listening(new: Listener) -> Iterator[None]:
    token = _listener.set(new)
    try:
        yield
    finally:
        _listener.reset(token)


@contextlib.contextmanager
def logged() -> Iterator[Log]:
    """Record what is said inside the block."""
    log = Log(listener())
    with listening(log):
        yield log
