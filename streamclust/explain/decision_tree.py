"""A small classification tree, after CART (Breiman, Friedman, Olshen and Stone, 1984).

It is grown best split first to several times the wanted size, and then pruned by its weakest links.
All classes weigh the same while it grows, and pruning never takes a class's last leaf.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from streamclust.arrays import Floats, Ints
from streamclust.explain.splits import Examples, Split

_OVERGROWTH = 3  # leaves that are grown for each that may stay
_WORTH_A_LEAF = 0.02  # of the mean class's weight: what a further leaf must label rightly
_SOME_SIZE = 0.001  # a class with this share gets a leaf, even if it is the majority in none


@dataclass(eq=False)
class Node:
    counts: Floats  # the weight of each class
    label: int
    split: Split | None = None
    children: tuple["Node", ...] = ()

    def walk(self) -> Iterator["Node"]:
        """Itself and all below it, with each node before its children."""
        waiting = [self]
        while waiting:
            yield (node := waiting.pop())
            waiting += node.children[::-1]


def fit_tree(examples: Examples, most_leaves: int) -> Node:
    """The weights add up to 1."""
    shares = np.bincount(examples.classes, examples.weights, examples.n_classes)
    root = _grow(examples, 1 / np.where(shares > 0, shares, np.inf), _OVERGROWTH * most_leaves)
    _give_leaves(root, np.flatnonzero(shares >= _SOME_SIZE))
    _prune(root, most_leaves, _WORTH_A_LEAF / np.count_nonzero(shares))
    return root


def _grow(examples: Examples, boosts: Floats, n_leaves: int) -> Node:
    boosted = replace(examples, weights=examples.weights * boosts[examples.classes])
    waiting: list[tuple[float, int, Node, Ints]] = []
    serial, is_first = count(), np.zeros(len(examples.classes), bool)

    def leaf(orders: Ints) -> Node:
        rows = orders[0]
        counts = np.bincount(examples.classes[rows], examples.weights[rows], examples.n_classes)
        node = Node(counts.astype(np.float64), int(counts.argmax()), boosted.best_split(orders))
        if node.split:
            heapq.heappush(waiting, (-node.split.gain, next(serial), node, orders))
        return node

    root = leaf(examples.table.argsort(axis=1))
    for _ in range(n_leaves - 1):
        if not waiting:
            break
        *_, node, orders = heapq.heappop(waiting)
        assert node.split is not None
        _, column, (condition, _) = node.split
        is_first[orders[0]] = condition.holds(examples.table[column][orders[0]])
        goes = is_first[orders].ravel()
        sides = (orders.ravel().compress(own).reshape(len(orders), -1) for own in (goes, ~goes))
        node.children = tuple(map(leaf, sides))
    return root


def _give_leaves(root: Node, classes: Ints) -> None:
    """Each of `classes` that has no leaf takes the one that suits it best, of those to spare."""
    leaves = [node for node in root.walk() if not node.children]
    for own in classes.tolist():
        held = np.bincount([leaf.label for leaf in leaves], minlength=len(root.counts))
        spare = [leaf for leaf in leaves if held[leaf.label] > 1 and leaf.counts[own]]
        if spare and not held[own]:  # by the share of its rows there, times their share of the leaf
            max(spare, key=lambda leaf: leaf.counts[own] ** 2 / leaf.counts.sum()).label = own


def _prune(root: Node, most_leaves: int, least_gain: float) -> None:
    nodes = list(root.walk())
    position = {node: at for at, node in enumerate(nodes)}
    counts = np.array([node.counts for node in nodes])
    above = np.eye(len(nodes), dtype=bool)  # each node, and all that it descends from
    held, right = np.zeros(counts.shape, np.int64), np.zeros(len(nodes))  # by the leaves below
    for at, node in enumerate(nodes):
        for child in node.children:
            above[position[child]] |= above[at]
        if not node.children:
            held[above[at], node.label] += 1
            right[above[at]] += node.counts[node.label]
    is_inner = held.sum(axis=1) > 1
    while len(inner := np.flatnonzero(is_inner)):
        # A node that holds all the leaves of a class must take its label, so it can hold only one.
        has_all = (held[inner] == held[0]) & (held[0] > 0)
        labels = np.where(has_all.any(axis=1), has_all.argmax(axis=1), counts[inner].argmax(axis=1))
        losses = (right[inner] - counts[inner, labels]) / (held[inner].sum(axis=1) - 1)
        losses[has_all.sum(axis=1) > 1] = np.inf
        weakest = losses.argmin()
        if losses[weakest] >= (np.inf if held[0].sum() > most_leaves else least_gain):
            return
        at, label = inner[weakest], int(labels[weakest])
        nodes[at].children, nodes[at].label = (), label
        right[above[at]] += counts[at, label] - right[at]
        held[above[at]] -= held[at] - (np.arange(counts.shape[1]) == label)
        is_inner &= ~above[:, at]
