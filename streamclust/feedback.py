"""How a running job tells of its choices, its warnings and its progress."""

import contextlib
import warnings
from collections.abc import Iterator
from contextvars import ContextVar

from streamclust.errors import StreamclustWarning
from streamclust.messages.message import Message


class Listener:
    """By default a warning becomes a Python warning, and the rest passes in silence."""

    def note(self, message: Message) -> None:
        """A choice was made."""

    def warn(self, message: Message) -> None:
        warnings.warn(StreamclustWarning(message), stacklevel=2)

    def advance(self, stage: str, rows: int | None = None, share: float | None = None) -> None:
        """A stage has begun, or has covered `rows`, which are `share` of all."""

    def compiling(self) -> None:
        """A kernel is not in the cache yet."""


class Log(Listener):
    """Keeps each note and warning, and passes it on the first time."""

    def __init__(self, onward: Listener) -> None:
        self.notes: list[Message] = []
        self.warnings: list[Message] = []
        self._onward = onward

    def note(self, message: Message) -> None:
        if message not in self.notes:
            self.notes.append(message)
            self._onward.note(message)

    def warn(self, message: Message) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
            self._onward.warn(message)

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
