"""The best way to part some rows in two by one column, by the Gini impurity of their classes.

A set of rows scores the sum of its classes' squared weights over its own weight. That is its weight
less its impurity, so a split gains what its two sides score more than the whole.
"""

from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.explain.conditions import STEPS_IN_HOUR, Among, Condition, Range, ranges_near
from streamclust.explain.variables import Variable
from streamclust.kernels.jit import kernel

# A rounder threshold may cost this share of a split's gain, and this share of the weight that the
# best threshold leaves on the other side from the rest of its class.
_ROUNDING_LOSS, _ROUNDING_STRAYS = 0.015, 0.1
_MOST_LISTED = 4  # categories that one split names


class Split(NamedTuple):
    gain: float
    column: int
    sides: tuple[Condition, Condition]


@dataclass(frozen=True)
class Examples:
    """The rows that a tree learns from."""

    variables: list[Variable]
    n_codes: list[int]  # of each variable; 0 for a number
    table: Floats  # (variables, n)
    classes: Ints
    weights: Floats
    n_classes: int

    def best_split(self, orders: Ints) -> Split | None:
        """`orders` (variables, m) lists the same rows in the order of each variable's values."""
        totals = self._totals(orders[0])
        if np.count_nonzero(totals) < 2:
            return None
        whole, scores = float(_score(totals)), np.empty(orders.shape)
        _score_cuts(self.table, orders, self.classes, self.weights, totals, scores)
        found = [self._among(at, orders[at], whole) for at, n in enumerate(self.n_codes) if n]
        if numbers := [at for at, n in enumerate(self.n_codes) if not n]:
            column = numbers[scores.max(axis=1)[numbers].argmax()]
            found.append(self._cut(column, orders[column], scores[column] - whole))
        useful = [split for split in found if split and split.gain > 1e-9 * whole]
        return max(useful, key=lambda split: split.gain, default=None)

    def _cut(self, column: int, order: Ints, gains: Floats) -> Split | None:
        """`gains[i]` is that of a cut after the row `order[i]`; infinitely low within a tie."""
        variable, values, best = self.variables[column], self.table[column, order], gains.argmax()
        if gains[best] <= 0:
            return None
        # Where the best cut parts the classes cleanly, a rounder one must do so too.
        sides = (self._totals(rows) for rows in np.split(order, [best + 1]))
        strays = np.minimum(*sides).sum()
        least = gains[best] - min(_ROUNDING_LOSS * gains[best], _ROUNDING_STRAYS * strays)
        for lower in ranges_near(variable, float(values[best] / 2 + values[best + 1] / 2)):
            at = lower.count_up_to(values) - 1
            if gains[at] >= least and not _is_stored_as(lower.high, values[at + 1]):
                return Split(float(gains[at]), column, (lower, Range(variable, low=lower.high)))
        return None  # times that are less than a second apart

    def _totals(self, rows: Ints) -> Floats:
        totals = np.bincount(self.classes[rows], self.weights[rows], self.n_classes)
        return totals.astype(np.float64)

    def _among(self, column: int, rows: Ints, whole: float) -> Split | None:
        variable, size = self.variables[column], self.n_codes[column]
        cells = self.table[column, rows].astype(np.intp) * self.n_classes + self.classes[rows]
        sums = np.bincount(cells, self.weights[rows], size * self.n_classes).reshape(size, -1)
        counts = sums[:, sums.any(axis=0)].astype(np.float64, copy=False)
        gain, chosen = (_best_values if variable.values else _best_arc)(counts, whole)
        sides = Among(variable, tuple(chosen.tolist())), Among(variable, tuple((~chosen).tolist()))
        return Split(gain, column, sides)


def _is_stored_as(threshold: float, value: float) -> bool:
    """A float32 column holds 0.1 as a little more, so readers would differ on "x <= 0.1"."""
    with np.errstate(over="ignore"):
        return bool(threshold != value == float(np.float32(threshold)))


def _best_values(counts: Floats, whole: float) -> tuple[float, Flags]:
    """The few values that are most typical of one class. The last, for all others, is never one."""
    sizes, chosen = counts[:-1].sum(axis=1, keepdims=True), np.zeros(len(counts), bool)
    if not len(present := np.flatnonzero(sizes)):
        return 0.0, chosen
    # A value's own share of the class is not enough: a rare value would take a place in the list.
    excess = counts[present] - sizes[present] * counts.sum(axis=0) / counts.sum()
    orders = [
        np.argsort(-key, axis=0, kind="stable")[:_MOST_LISTED]
        for key in (excess, -excess, excess / sizes[present])
    ]
    lists = present[np.hstack(orders)]
    gains = _gains(counts[lists].cumsum(axis=0), counts, whole)
    lengths, which = np.nonzero(gains >= gains.max() - _ROUNDING_LOSS * abs(gains.max()))
    chosen[lists[: lengths[0] + 1, which[0]]] = True
    return float(gains[lengths[0], which[0]]), chosen


def _best_arc(counts: Floats, whole: float) -> tuple[float, Flags]:
    starts, stops, roughness = _arcs(len(counts))
    running = np.vstack([np.zeros(counts.shape[1]), counts.cumsum(axis=0)])
    gains = _gains(running[stops] - running[starts], counts, whole)
    good = np.flatnonzero(gains >= gains.max() - _ROUNDING_LOSS * abs(gains.max()))
    best = good[np.lexsort([-gains[good], roughness[good]])[0]]
    steps = np.arange(len(counts))
    return float(gains[best]), (starts[best] <= steps) & (steps < stops[best])


@cache
def _arcs(size: int) -> tuple[Ints, Ints, Ints]:
    """Each way to cut a circle twice, and how many of the cuts are not at a full hour."""
    starts, stops = np.triu_indices(size, 1)
    step = STEPS_IN_HOUR if size == 24 * STEPS_IN_HOUR else 1
    return starts, stops, np.sign(starts % step) + np.sign(stops % step)


def _gains(sides: Floats, counts: Floats, whole: float) -> Floats:
    return _score(sides) + _score((counts.sum(axis=0) - sides).clip(0)) - whole


def _score(counts: Floats) -> Floats:
    scores: Floats = (counts**2).sum(axis=-1) / np.maximum(counts.sum(axis=-1), 1e-300)
    return scores


@kernel
def _score_cuts(
    table: Floats, orders: Ints, classes: Ints, weights: Floats, totals: Floats, scores: Floats
) -> None:
    """For each column and each row in its order, the two sides' score for a cut after that row."""
    left, total, all_squares = np.empty(len(totals)), 0.0, 0.0
    for each in totals:
        total += each
        all_squares += each * each
    for column in range(len(orders)):
        order, values = orders[column], table[column]
        for own in range(len(left)):
            left[own] = 0.0
        weight, squares, other_squares = 0.0, 0.0, all_squares
        for at in range(len(order) - 1):
            own, moved = classes[order[at]], weights[order[at]]
            squares += moved * (2 * left[own] + moved)
            other_squares -= moved * (2 * (totals[own] - left[own]) - moved)
            left[own] += moved
            weight += moved
            score = squares / weight + other_squares / (total - weight)
            # The far side's score is lost in rounding once that side weighs next to nothing.
            is_cut = values[order[at]] < values[order[at + 1]] and weight < total * (1 - 1e-9)
            scores[column, at] = score if is_cut else -np.inf
        scores[column, len(order) - 1] = -np.inf
