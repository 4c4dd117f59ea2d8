"""Pick the most stable clusters from a tree of levels (Campello, Moulavi and Sander, 2013).

A cluster is born at a *fork*, where both branches are heavy enough, and then sheds light branches.
Its stability sums, over its rows, how much 1 / distance rises while they stay. Cost: about m.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.methods.density.levels import Levels
from streamclust.methods.hierarchy.dendrogram import Merges, node_tops, subtree_sums

_LEAST_HEIGHT = 1e-250  # stands in for the zero distance between copies


class LevelTree(NamedTuple):
    """Its nodes are the m entries, and then the m - 1 merges. A level is 1 / distance."""

    linkage: Floats
    starts: Floats  # by node: the level at which it parts from its sibling
    ends: Floats  # the level at which it falls apart
    sizes: Floats  # its rows

    @classmethod
    def of(cls, levels: Levels) -> "LevelTree":
        # Equal edges decide where a few rows go. NumPy's default sort has scikit-learn's order.
        order = np.argsort(levels.edges.heights)
        linkage = Merges(levels.edges.pairs[order], levels.edges.heights[order]).as_linkage()
        weights = levels.bubbles.weights
        ends = 1 / np.maximum(np.concatenate([levels.cores, linkage[:, 2]]), _LEAST_HEIGHT)
        starts = np.zeros(len(ends))
        starts[linkage[:, :2].astype(np.int64)] = ends[len(weights) :, None]
        return cls(linkage, starts, ends, subtree_sums(linkage, np.arange(len(weights)), weights))

    @property
    def n_leaves(self) -> int:
        return len(self.linkage) + 1

    @property
    def children(self) -> Ints:
        return self.linkage[:, :2].astype(np.int64)

    def holding(self, size: float) -> Flags:
        """The nodes of at least `size` rows. An entry must also be dense before it is joined."""
        heavy, leaves = self.sizes >= size * (1 - 1e-12), slice(self.n_leaves)
        heavy[leaves] &= self.ends[leaves] > self.starts[leaves] * (1 + 1e-9)
        return heavy

    def sums(self, values: Floats | Flags) -> Floats:
        """By node, the sum of the values at it and under it. They may be for the entries only."""
        return subtree_sums(self.linkage, np.arange(len(values)), values.astype(np.float64))


def most_stable(
    tree: LevelTree, heavy: Flags, kept: Flags | None = None, barred: Flags | None = None
) -> Ints:
    """The cluster that each node is part of, itself a node, or -1.

    The nodes `kept` are clusters whatever their stability, and those `barred` are not.
    """
    n_leaves, children = tree.n_leaves, tree.children
    if n_leaves == 1:
        return np.where(heavy, 0, -1)
    is_fork = heavy[children[:, 0]] & heavy[children[:, 1]]
    owners, forks = node_tops(tree.linkage, is_fork), np.flatnonzero(is_fork)
    shares = heavy * (tree.sizes / tree.sizes[-1])
    stabilities = np.bincount(owners, shares * (tree.ends - tree.starts), len(owners))
    if kept is not None:
        stabilities[kept] = np.inf
    is_split = np.zeros(len(owners), np.bool_) if barred is None else barred.copy()
    is_split[-1] = True  # the whole is not a cluster
    for fork in forks:
        owner, below = owners[n_leaves + fork], stabilities[children[fork]].sum()
        if below > stabilities[owner]:
            stabilities[owner], is_split[owner] = below, True
    chosen = np.where(is_split, -1, np.arange(len(owners)))
    for fork in forks[::-1]:
        above = chosen[owners[n_leaves + fork]]
        if above >= 0:
            chosen[children[fork]] = above
    return chosen[owners]
