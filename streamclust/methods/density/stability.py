"""Pick the most stable clusters from a tree of levels (Campello, Moulavi and Sander, 2013).

A cluster is born at a *fork*, where both branches are heavy enough, and then sheds light branches.
Its stability sums, over its rows, how much 1 / distance rises while they stay. Cost: about m.
"""

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.errors import OptionError
from streamclust.messages.message import Message
from streamclust.methods.density.levels import Levels
from streamclust.methods.hierarchy.dendrogram import Merges, node_tops, subtree_sums

_LEAST_HEIGHT = 1e-250  # stands in for the zero distance between copies


def most_stable(levels: Levels, weights: Floats, min_cluster_size: float) -> Ints:
    """Each entry's cluster, as a node of the tree, or -1."""
    # Equal edges decide where a few rows go. NumPy's default sort orders them as in scikit-learn.
    order = np.argsort(levels.edges.heights)
    linkage = Merges(levels.edges.pairs[order], levels.edges.heights[order]).as_linkage()
    n_leaves = len(weights)
    if n_leaves == 1 and weights[0] >= min_cluster_size:
        return np.zeros(1, np.int64)
    children = linkage[:, :2].astype(np.int64)
    ends = 1 / np.maximum(np.concatenate([levels.cores, linkage[:, 2]]), _LEAST_HEIGHT)
    starts = np.zeros(len(ends))  # a node lasts from its parent's end to its own
    starts[children] = ends[n_leaves:, None]
    sizes = subtree_sums(linkage, np.arange(n_leaves), weights)
    heavy = sizes >= min_cluster_size * (1 - 1e-12)
    heavy[:n_leaves] &= ends[:n_leaves] > starts[:n_leaves] * (1 + 1e-9)  # or it never holds
    is_fork = heavy[children[:, 0]] & heavy[children[:, 1]]
    if not is_fork.any():
        raise OptionError(
            Message(
                "Found no cluster: the rows never part into two dense groups of {size:,g} or more. "
                "Lower {--min-cluster-size} or {--min-samples}, unless they are all one group.",
                size=min_cluster_size,
            )
        )

    owners, forks = node_tops(linkage, is_fork), np.flatnonzero(is_fork)
    shares = heavy * (sizes / sizes[-1])
    stabilities = np.bincount(owners, shares * (ends - starts), len(ends))
    stabilities[-1] = -np.inf  # the whole is not a cluster
    is_split = np.zeros(len(ends), np.bool_)
    for fork in forks:
        owner, below = owners[n_leaves + fork], stabilities[children[fork]].sum()
        if below > stabilities[owner]:
            stabilities[owner], is_split[owner] = below, True
    chosen = np.where(is_split, -1, np.arange(len(ends)))
    for fork in forks[::-1]:
        above = chosen[owners[n_leaves + fork]]
        if above >= 0:
            chosen[children[fork]] = above
    return chosen[owners[:n_leaves]]
