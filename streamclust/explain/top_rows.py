"""The few best rows of each group in a scan, and the values of their kept columns."""

from collections.abc import Callable
from typing import Any, Generic, TypeVar

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.encoding.batches import EncodedBatch
from streamclust.passes.keep import values_at

Item = TypeVar("Item")


class TopRows(Generic[Item]):
    """Keeps the `count` items with the lowest keys in each group; of equals, the earliest."""

    def __init__(self, n_groups: int, count: int) -> None:
        self._count = count
        self.cutoffs = np.full(n_groups, np.inf if count else -np.inf)  # the keys to beat
        self._groups = np.empty(0, np.int64)
        self._keys = np.empty(0)
        self._items: list[Item] = []

    def offer(self, groups: Ints, keys: Floats, make: Callable[[int], Item]) -> None:
        """`make(index)` is called only for the items that are kept. Group -1 is ignored."""
        offered = np.flatnonzero((keys < self.cutoffs[groups]) & (groups >= 0))
        if len(offered) == 0:
            return
        groups = np.concatenate([self._groups, groups[offered]])
        keys = np.concatenate([self._keys, keys[offered]])
        order, ranks = ranked(groups, keys)
        kept = order[ranks < self._count]
        last = order[ranks == self._count - 1]
        held = self._items
        self._items = [
            held[index] if index < len(held) else make(int(offered[index - len(held)]))
            for index in kept.tolist()
        ]
        self._groups, self._keys = groups[kept], keys[kept]
        self.cutoffs[groups[last]] = keys[last]

    def merge(self, later: "TopRows[Item]", renumber: Callable[[Item], Item]) -> None:
        """Take in the items of later rows, as `renumber` makes them."""
        self.offer(later._groups, later._keys, lambda index: renumber(later._items[index]))

    def by_group(self) -> list[list[Item]]:
        found: list[list[Item]] = [[] for _ in self.cutoffs]
        for group, item in zip(self._groups.tolist(), self._items, strict=True):
            found[group].append(item)
        return found


def ranked(groups: Ints, keys: Floats | Ints) -> tuple[Ints, Ints]:
    """The order by group and then by key, and in that order each one's rank within its group."""
    order = np.lexsort([keys, groups])
    return order, np.arange(len(order)) - groups[order].searchsorted(groups[order])


def kept_values(batch: EncodedBatch, row: int) -> dict[str, Any]:
    """The kept columns of the row with the number `row`, as JSON's types."""
    return values_at(batch.raw.kept, [row - batch.first_number])[0]
