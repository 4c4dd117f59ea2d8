"""Save an ingest's progress as it goes, and make use of what a broken one has left."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import Self

from streamclust.errors import NoRowsError
from streamclust.feedback import listener
from streamclust.messages.message import Message
from streamclust.methods.registry import method_named
from streamclust.model.cluster import with_clusters
from streamclust.model.state import State
from streamclust.passes.planning import spare_bytes

_WORK_PER_SAVE = 20  # so that saving a large model takes a small share of the time


class Checkpoints:
    """Those of one run, which began at `original`. `commit` saves a state.

    As a context manager, it saves the finished inputs when an error or Ctrl-C ends the block.
    """

    def __init__(self, original: State, seconds: float, commit: Callable[[State], None]) -> None:
        self._original = original
        self._seconds = seconds
        self._commit = commit
        self._due = time.monotonic() + seconds
        self._unsaved: State | None = None
        self._has_saved = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, raised: type[BaseException] | None, *_: object) -> None:
        if raised is not None and self._unsaved is not None:
            self._commit(self._unsaved)

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due

    def after_input(self, state: State) -> None:
        self._unsaved = state
        if self.is_due:
            self.save(state)

    def save(self, state: State) -> None:
        started = time.monotonic()
        self._commit(state)
        self._unsaved = None
        self._has_saved = True
        if self._seconds:  # 0 asks for a save at every chance
            now = time.monotonic()
            self._due = now + max(self._seconds, _WORK_PER_SAVE * (now - started))

    def leave_usable(self, refused: State) -> str:
        """A checkpoint must not be left that no run could finish. Says what is left instead."""
        original = self._original
        if original.clusters is not None and not original.ingesting:
            if self._has_saved:
                self._commit(original)
            return "The model is as it was; `recluster` changes its options."
        if self._has_saved or original.ingesting:
            self._commit(refused)
            return "The rows are counted, and `recluster` with other options finishes the model."
        return "Nothing was saved."


def may_be_refused(state: State) -> bool:
    """Whether all that is left is a density method, which only other options may get past."""
    is_scanned = state.partial is None and state.summary.size > 0
    return is_scanned and method_named(state.options.method).finds_k


def as_far_as_it_got(state: State) -> State:
    """The usable model in the checkpoint of an unfinished ingest."""
    learned = state.partial or state.learned
    state = replace(state, learned=replace(learned, tree=learned.tree.flushed()))
    if state.summary.size == 0:
        raise NoRowsError("The model's first ingest has found no usable row yet. Run it again.")
    text = "The model's last ingest did not finish. Run the same command again to resume it."
    listener().warn(Message(text, kind="unfinished-ingest"))
    spare = spare_bytes(state.options, state.held_bytes)
    return with_clusters(state, spare, state.clusters, warm_start=True)
