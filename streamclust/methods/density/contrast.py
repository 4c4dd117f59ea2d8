"""The clusters when no least size is given: large groups, and small ones that stand out.

No one size will do. A small one makes clusters of chance and of the seams between entries, and a
large one loses a hotspot among a million rows. So groups are also judged by their *contrast*: the
mean, over their rows, of the logarithm of how much denser they are than where they join the rest.
"""

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.methods.density.settings import LEAST_ROWS
from streamclust.methods.density.stability import LevelTree, most_stable
from streamclust.methods.hierarchy.dendrogram import node_tops

_MOST_DIMENSIONS = 8  # wide rows seldom fill theirs, and more would overstate every contrast
# A small group stands out if its rows, times its contrast beyond a base, come to `_EVIDENCE`.
_EVIDENCE, _BASE, _BASE_INSIDE = 15, 1.5, 4.0  # the last is for a group inside a large cluster
_FRINGE = 3.0  # a cluster's contrast with its fringe, which is a twentieth as dense
_MOST_INSIDE = 0.05  # of a cluster: more rows in tight groups are just its texture
# A large group of n times the least size needs a contrast of about 1 / sqrt(n) times these.
_CHANCE_TO_KEEP, _CHANCE_TO_PART = 5.0, 3.0
_LEAST_TO_KEEP, _LEAST_TO_PART = 0.3, 0.5  # what an even spread of rows shows at any size
_KEPT_SIZES = 8  # times the least size: a smaller cluster may be a few small groups side by side
_PARTS_HOLD = 0.6  # of a cluster's rows, if it is to give way to them
_PARTS_CONTRAST = 1 / 8  # of the cluster's own, or the gaps along a thin line would part it


def with_small_groups(tree: LevelTree, n_dimensions: float, size: float) -> Ints:
    """Each node's cluster, or -1. A group of `size` rows is large."""
    with np.errstate(divide="ignore"):
        starts, ends = min(n_dimensions, _MOST_DIMENSIONS) * np.log([tree.starts, tree.ends])
    starts[-1] = ends[-1]  # the whole joins nothing
    large, leaves = tree.holding(size), slice(tree.n_leaves)
    # A row counts only as long as it is in a large node, so that clumps add nothing.
    coarse = tree.sums(np.where(large, tree.sizes * (ends - starts), 0)) / tree.sizes
    fine = tree.sums(tree.sizes[leaves] * ends[leaves]) / tree.sizes - starts

    def holds_outstanding(base: float) -> Flags:
        stands_out = (tree.sizes * (fine - base) >= _EVIDENCE) & (tree.sizes >= LEAST_ROWS)
        stands_out[-1] = False
        return tree.sums(stands_out) > 0

    kept, heavy = _clear_clusters(tree, coarse, size), large | holds_outstanding(_BASE)
    labels = most_stable(tree, heavy, kept=kept)

    # A small group in a kept cluster takes its own rows, and leaves the rest as they are.
    tops = node_tops(tree.linkage, large[tree.n_leaves :])
    guests = heavy & ~large & (tops == np.arange(len(tops))) & (labels >= 0) & kept[labels]
    on_fringe = guests & ((starts + coarse)[labels] - starts >= _FRINGE)
    tight = guests & holds_outstanding(_BASE_INSIDE)
    taken = np.bincount(labels[tight], tree.sizes[tight], len(labels))
    leaving = on_fringe | (tight & (taken <= _MOST_INSIDE * tree.sizes)[labels])
    return np.where(leaving[tops], tops, labels)


def _clear_clusters(tree: LevelTree, contrasts: Floats, size: float) -> Flags:
    """The stable clusters of `size` rows that are beyond chance. Nothing small breaks them."""
    large, nodes = tree.holding(size), np.arange(len(contrasts))
    chance = np.sqrt(size / tree.sizes)
    outer = most_stable(tree, large)
    inner = most_stable(tree, large, barred=tree.sums(outer == nodes) > 0)
    # Stability favours a cluster that is far from all others over the plain groups within it.
    needed = np.maximum(_CHANCE_TO_PART * chance, _PARTS_CONTRAST * contrasts[outer])
    parts = (inner == nodes) & (contrasts >= np.maximum(needed, _LEAST_TO_PART))
    n_parts, held = (
        np.bincount(outer[parts], weights, len(nodes)) for weights in (None, tree.sizes[parts])
    )
    gives_way = (n_parts > 1) & (held > _PARTS_HOLD * tree.sizes)
    is_clear = contrasts >= _LEAST_TO_KEEP + _CHANCE_TO_KEEP * chance
    is_clear &= tree.sizes >= _KEPT_SIZES * size
    kept: Flags = np.where(gives_way[outer], parts, (outer == nodes) & is_clear)
    return kept
