"""Passes that also remember the `keep` columns of the rows that may become medoids.

A medoid then has its name without a second read, which might give the rows in another order.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from streamclust.arrays import Floats, Ints
from streamclust.core.passes import Aggregation, Pass, ShardContext
from streamclust.encoding.batches import EncodedBatch
from streamclust.messages.notation import as_json_types
from streamclust.passes.learn import Learn
from streamclust.tree.screening.tree import ScreenedTree

Values = Mapping[int, dict[str, Any]]  # the kept columns as JSON's types, by row number

_MOST_ROW_BYTES = 1000  # a whole block of rows may have to wait, so long texts are not carried


@dataclass
class Keeping:
    tree: ScreenedTree
    values: Values = field(default_factory=dict)
    waiting: list[tuple[int, pa.Table]] = field(default_factory=list)  # with their first numbers

    def held(self) -> Values:
        """Those of the rows that are, or may yet become, an entry's real row."""
        return self._of(self.tree.buffer.pending.numbers)

    def settle(self) -> None:
        """Let go of all rows that have joined the tree and stand for no entry."""
        pending = self.tree.buffer.pending.numbers
        first = pending[0] if len(pending) else np.inf
        self.values = self._of(np.array([row for row in self.values if row >= first], np.int64))
        self.waiting = [
            (start, table) for start, table in self.waiting if start + len(table) > first
        ]

    def _of(self, more: Ints) -> Values:
        if not (self.values or self.waiting):
            return {}
        numbers = np.concatenate([self.tree.entries.row_numbers, self.tree.wild.row_numbers, more])
        found = {row: self.values[row] for row in numbers.tolist() if row in self.values}
        for start, table in self.waiting:
            own = numbers[(numbers >= start) & (numbers < start + len(table))]
            found |= zip(own.tolist(), values_at(table, (own - start).tolist()), strict=True)
        return found


class LearnKeeping(Aggregation[EncodedBatch, Keeping]):
    def __init__(self, pattern: ScreenedTree, keep: Sequence[str]) -> None:
        self._learn, self.keep = Learn(pattern), keep

    def start(self, shard: ShardContext) -> Keeping:
        return Keeping(self._learn.start(shard))

    def update(self, state: Keeping, batch: EncodedBatch) -> Keeping:
        rows_passed, kept = state.tree.buffer.rows_passed, batch.raw.kept
        self._learn.update(state.tree, batch)
        if self.keep and _are_short(kept):
            state.waiting.append((batch.first_number, kept))
        if state.tree.buffer.rows_passed > rows_passed:
            state.settle()
        return state

    def close(self, state: Keeping) -> Keeping:
        self._learn.close(state.tree)
        state.settle()
        return state

    def merge(self, first: Keeping, later: Keeping, n_rows: int) -> Keeping:
        tree = self._learn.merge(first.tree, later.tree, n_rows)
        return Keeping(tree, joined_values(tree, first.values, later.values, n_rows))


Seen = dict[int, tuple[Floats, dict[str, Any]]]  # by row number: its point and its kept columns


class Remembering(Pass[EncodedBatch, tuple[Any, Seen], tuple[Any, Seen]]):
    """Another pass, and what it has seen of the rows that it holds."""

    def __init__(self, inner: Pass[EncodedBatch, Any, Any], keep: Sequence[str]) -> None:
        self._inner, self.keep = inner, keep

    def start(self, shard: ShardContext) -> tuple[Any, Seen]:
        return self._inner.start(shard), {}

    def update(self, state: tuple[Any, Seen], batch: EncodedBatch) -> tuple[Any, Seen]:
        inner, seen = self._inner.update(state[0], batch), state[1]
        if self.keep and _are_short(batch.raw.kept):
            points, _, numbers = batch.usable
            own = np.flatnonzero(np.isin(numbers, self._inner.rows_held(inner)))
            values = values_at(batch.raw.kept, (numbers[own] - batch.first_number).tolist())
            found = zip(points[own].astype(np.float64), values, strict=True)
            seen.update(zip(numbers[own].tolist(), found, strict=True))
        return self._pruned(inner, seen)

    def close(self, state: tuple[Any, Seen]) -> tuple[Any, Seen]:
        return self._inner.close(state[0]), state[1]

    def merge(
        self, first: tuple[Any, Seen], later: tuple[Any, Seen], n_rows: int
    ) -> tuple[Any, Seen]:
        seen = first[1] | {row + n_rows: own for row, own in later[1].items()}
        return self._pruned(self._inner.merge(first[0], later[0], n_rows), seen)

    def finish(self, state: tuple[Any, Seen]) -> tuple[Any, Seen]:
        return self._inner.finish(state[0]), state[1]

    def _pruned(self, inner: Any, seen: Seen) -> tuple[Any, Seen]:
        held = self._inner.rows_held(inner) if seen else ()
        return inner, {row: seen[row] for row in held if row in seen}


def _are_short(kept: pa.Table | None) -> bool:
    return kept is not None and kept.nbytes <= _MOST_ROW_BYTES * len(kept)


def values_at(kept: pa.Table | None, positions: Sequence[int]) -> list[dict[str, Any]]:
    """Cell by cell, since Arrow cannot take rows of every type."""
    columns = {} if kept is None else dict(zip(kept.column_names, kept.columns, strict=True))
    rows = [{name: _as_python(column[at]) for name, column in columns.items()} for at in positions]
    plain: list[dict[str, Any]] = as_json_types(rows)
    return plain


def _as_python(cell: pa.Scalar) -> Any:
    try:
        return cell.as_py()
    except (OverflowError, ValueError):  # a date beyond Python's years, as SQL's infinity is
        return None


def joined_values(tree: ScreenedTree, first: Values, later: Values, n_rows: int) -> Values:
    """Those of a tree that has taken in another, whose rows came after `n_rows` of its own."""
    return Keeping(tree, {**first, **{row + n_rows: own for row, own in later.items()}}).held()
