"""One job over rows, in a form that runs alike on one machine and on many.

A source is read in shards, which are runs of consecutive rows. On one machine it is a single shard.
For each shard an executor calls `start`, then `update` with each batch, then `close`. It merges the
shards' states in their order, and hands the last one to `finish`.
"""

import abc
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from typing import Any, Generic, NamedTuple, TypeVar

Item = TypeVar("Item")
Partial = TypeVar("Partial")
Result = TypeVar("Result")
Inner = TypeVar("Inner")


class ShardContext(NamedTuple):
    """What a pass may need of the rows that it is about to see."""

    source: Any  # an `io.Source`; None for rows that are in memory
    resources: ExitStack  # closed when the shard ends, whether well or not


class Pass(abc.ABC, Generic[Item, Partial, Result]):
    """A pass holds what it was given, and never changes. It and its states can be pickled.

    The rows of each shard are numbered from 0, since the lengths of the shards before it may not
    be known yet. `update`, `close` and `merge` may change the states that they are given.
    """

    keep: Sequence[str] = ()  # further columns that batches must carry
    held_bytes: int = 0  # the most that its state takes, where that is worth planning for

    @abc.abstractmethod
    def start(self, shard: ShardContext) -> Partial: ...

    @abc.abstractmethod
    def update(self, state: Partial, batch: Item) -> Partial: ...

    def close(self, state: Partial) -> Partial:
        """The shard has no more rows."""
        return state

    def rows_held(self, state: Partial) -> list[int]:
        """The numbers of the rows that may become medoids, whose kept columns are worth keeping."""
        return []

    @abc.abstractmethod
    def merge(self, first: Partial, later: Partial, n_rows: int) -> Partial:
        """`first` covers `n_rows` rows, by which the row numbers in `later` must rise."""

    @abc.abstractmethod
    def finish(self, state: Partial) -> Result: ...


class Aggregation(Pass[Item, Partial, Partial]):
    """A pass whose result is its last state."""

    def finish(self, state: Partial) -> Partial:
        return state


class Together(Pass[Item, list[Any], list[Any]]):
    """Several passes that share one scan. The result is a list of theirs."""

    def __init__(self, *passes: Pass[Item, Any, Any]) -> None:
        self._passes = passes
        self.keep = list(dict.fromkeys(name for each in passes for name in each.keep))
        self.held_bytes = sum(each.held_bytes for each in passes)

    def start(self, shard: ShardContext) -> list[Any]:
        return [each.start(shard) for each in self._passes]

    def update(self, state: list[Any], batch: Item) -> list[Any]:
        return [each.update(own, batch) for each, own in zip(self._passes, state, strict=True)]

    def close(self, state: list[Any]) -> list[Any]:
        return [each.close(own) for each, own in zip(self._passes, state, strict=True)]

    def rows_held(self, state: list[Any]) -> list[int]:
        pairs = zip(self._passes, state, strict=True)
        return [row for each, own in pairs for row in each.rows_held(own)]

    def merge(self, first: list[Any], later: list[Any], n_rows: int) -> list[Any]:
        states = zip(self._passes, first, later, strict=True)
        return [each.merge(ours, theirs, n_rows) for each, ours, theirs in states]

    def finish(self, state: list[Any]) -> list[Any]:
        return [each.finish(own) for each, own in zip(self._passes, state, strict=True)]


class Mapped(Pass[Item, Partial, Result], Generic[Item, Inner, Partial, Result]):
    """A pass that sees each batch as `convert` makes it."""

    def __init__(
        self, convert: Callable[[Item], Inner], inner: Pass[Inner, Partial, Result]
    ) -> None:
        self._convert, self._inner, self.keep = convert, inner, inner.keep
        self.held_bytes = inner.held_bytes

    def start(self, shard: ShardContext) -> Partial:
        return self._inner.start(shard)

    def update(self, state: Partial, batch: Item) -> Partial:
        return self._inner.update(state, self._convert(batch))

    def close(self, state: Partial) -> Partial:
        return self._inner.close(state)

    def rows_held(self, state: Partial) -> list[int]:
        return self._inner.rows_held(state)

    def merge(self, first: Partial, later: Partial, n_rows: int) -> Partial:
        return self._inner.merge(first, later, n_rows)

    def finish(self, state: Partial) -> Result:
        return self._inner.finish(state)
