"""The clusters when no least size is given: large groups, and small ones that stand out.

No one size will do. A small one makes clusters of chance and of the seams between entries, and a
large one loses a hotspot among a million rows. So groups are also judged by their *contrast*: the
mean, over their rows, of the logarithm of how much denser they are than where they join the rest.
"""

from typing import NamedTuple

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
_PLAIN = 1.0  # a contrast that no such gap gives


class Chance(NamedTuple):
    """What the errors in the densities can make up."""

    size: float  # the rows in such a group
    contrast: float = 1.0  # a factor on its contrast: less if a core distance spans many entries


def with_small_groups(tree: LevelTree, n_dimensions: float, size: float) -> Ints:
    """Each node's cluster, or -1. A group of `size` rows is large."""
    starts, ends = _log_densities(tree, n_dimensions)
    large, leaves = tree.holding(size), slice(tree.n_leaves)
    coarse = _contrasts(tree, n_dimensions, size)
    fine = tree.sums(tree.sizes[leaves] * ends[leaves]) / tree.sizes - starts

    def holds_outstanding(base: float) -> Flags:
        stands_out = (tree.sizes * (fine - base) >= _EVIDENCE) & (tree.sizes >= LEAST_ROWS)
        stands_out[-1] = False
        return tree.sums(stands_out) > 0

    kept, heavy = (
        _clear_clusters(tree, coarse, size, Chance(size)),
        large | holds_outstanding(_BASE),
    )
    # One clear cluster may be just the middle of a group, which no other large one set apart.
    if np.count_nonzero(kept) == 1 and (whole := most_stable(tree, heavy)[kept.argmax()]) >= 0:
        kept = np.arange(len(kept)) == whole
    labels = most_stable(tree, heavy, kept=kept)

    # A small group in a kept cluster takes its own rows, and leaves the rest as they are.
    tops = node_tops(tree.linkage, large[tree.n_leaves :])
    guests = heavy & ~large & (tops == np.arange(len(tops))) & (labels >= 0) & kept[labels]
    on_fringe = guests & ((starts + coarse)[labels] - starts >= _FRINGE)
    tight = guests & holds_outstanding(_BASE_INSIDE)
    taken = np.bincount(labels[tight], tree.sizes[tight], len(labels))
    leaving = on_fringe | (tight & (taken <= _MOST_INSIDE * tree.sizes)[labels])
    return np.where(leaving[tops], tops, labels)


def of_given_size(tree: LevelTree, n_dimensions: float, size: float, chance: Chance) -> Ints:
    """Each node's cluster, or -1."""
    kept = _clear_clusters(tree, _contrasts(tree, n_dimensions, size), size, chance)
    return most_stable(tree, tree.holding(size), kept=kept)


def _log_densities(tree: LevelTree, n_dimensions: float) -> tuple[Floats, Floats]:
    """At the start and the end of each node, up to a constant."""
    with np.errstate(divide="ignore"):
        starts, ends = min(n_dimensions, _MOST_DIMENSIONS) * np.log([tree.starts, tree.ends])
    starts[-1] = ends[-1]  # the whole joins nothing
    return starts, ends


def _contrasts(tree: LevelTree, n_dimensions: float, size: float) -> Floats:
    """A row counts only as long as it is in a node of `size` rows, so that clumps add nothing."""
    starts, ends = _log_densities(tree, n_dimensions)
    return tree.sums(np.where(tree.holding(size), tree.sizes * (ends - starts), 0)) / tree.sizes


def _clear_clusters(tree: LevelTree, contrasts: Floats, size: float, chance: Chance) -> Flags:
    """The stable clusters of `size` rows that are beyond chance. Nothing small breaks them.

    Stability favours a cluster that is far from all others over the plain groups within it, so
    such a cluster gives way to them.
    """
    large, nodes = tree.holding(size), np.arange(len(contrasts))
    errors = np.sqrt(chance.size / tree.sizes)
    outer = most_stable(tree, large)
    kept: Flags = (outer == nodes) & (tree.sizes >= _KEPT_SIZES * size)
    kept &= contrasts >= _LEAST_TO_KEEP + _CHANCE_TO_KEEP * errors
    is_plain = contrasts >= chance.contrast * np.maximum(_LEAST_TO_PART, _CHANCE_TO_PART * errors)
    while True:
        inner = most_stable(tree, large, barred=tree.sums(outer == nodes) > 0)
        parts = (inner == nodes) & (outer >= 0) & is_plain
        parts &= contrasts >= np.minimum(_PARTS_CONTRAST * contrasts[outer], _PLAIN)
        n_parts, held = (
            np.bincount(outer[parts], weights, len(nodes)) for weights in (None, tree.sizes[parts])
        )
        gives_way = (n_parts > 1) & (held > _PARTS_HOLD * tree.sizes)
        if not gives_way.any():
            return kept
        kept = np.where(gives_way[outer], parts, kept)
        outer = np.where(gives_way[outer], inner, outer)
