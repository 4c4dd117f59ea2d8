"""SciPy's linkage matrix: writing one from a list of merges, and reading clusters off it.

Leaves are the nodes 0 to m - 1. Row i makes the node m + i, and holds its two children, its height
and its number of leaves. Cost: about m.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, Ints, read_only
from streamclust.kernels.jit import inline, kernel


class Merges(NamedTuple):
    """Each merge names its two clusters by any one leaf of each."""

    pairs: Ints  # (m - 1, 2)
    heights: Floats  # (m - 1,)

    @classmethod
    def empty(cls, n_leaves: int) -> "Merges":
        return cls(np.empty((n_leaves - 1, 2), np.int64), np.empty(n_leaves - 1))

    def by_height(self) -> "Merges":
        order = np.argsort(self.heights, kind="stable")
        return Merges(self.pairs[order], self.heights[order])

    def as_linkage(self) -> Floats:
        linkage = np.empty((len(self.pairs), 4))
        linkage[:, 2] = self.heights
        _name_nodes(self.pairs, np.arange(2 * len(linkage) + 1), linkage)
        return linkage


def branches(linkage: Floats, undone: Flags) -> Ints:
    """The top node of each leaf's cluster, once the rows `undone` are taken back."""
    return node_tops(linkage, undone)[: len(linkage) + 1]


def node_tops(linkage: Floats, undone: Flags) -> Ints:
    """As `branches`, for every node."""
    tops = np.arange(2 * len(linkage) + 1)
    _hand_down(read_only(linkage), undone, tops)
    return tops


def subtree_sums(linkage: Floats, nodes: Ints, values: Floats) -> Floats:
    """For every node, the sum of the values of those `nodes` that are it or lie under it."""
    sums = np.zeros(2 * len(linkage) + 1)
    sums[nodes] = values
    _add_up(read_only(linkage), sums)
    return sums


@inline
def record(merges: Merges, row: int, first: int, second: int, height: float) -> None:
    merges.pairs[row, 0], merges.pairs[row, 1], merges.heights[row] = first, second, height


@kernel
def _name_nodes(pairs: Ints, parents: Ints, linkage: Floats) -> None:
    n_leaves = len(linkage) + 1
    for row in range(len(linkage)):
        first, second = _root(parents, pairs[row, 0]), _root(parents, pairs[row, 1])
        parents[first] = parents[second] = n_leaves + row
        linkage[row, 0], linkage[row, 1] = min(first, second), max(first, second)
        linkage[row, 3] = 0
        for child in (first, second):
            linkage[row, 3] += 1 if child < n_leaves else linkage[child - n_leaves, 3]


@inline
def _root(parents: Ints, node: int) -> int:
    while parents[node] != node:
        parents[node] = parents[parents[node]]  # halving the path keeps later searches short
        node = parents[node]
    return node


@kernel
def _hand_down(linkage: Floats, undone: Flags, tops: Ints) -> None:
    for row in range(len(linkage) - 1, -1, -1):
        if not undone[row]:
            tops[int(linkage[row, 0])] = tops[int(linkage[row, 1])] = tops[len(linkage) + 1 + row]


@kernel
def _add_up(linkage: Floats, sums: Floats) -> None:
    for row in range(len(linkage)):
        first, second = int(linkage[row, 0]), int(linkage[row, 1])
        sums[len(linkage) + 1 + row] += sums[first] + sums[second]
