"""The swap step of FasterPAM (Schubert and Rousseeuw, 2021), on weighted points.

Each point knows its nearest and second nearest medoid, so one reading of a candidate's distances
prices its swap with all k medoids, and the best is made at once if it pays. Cost: m a candidate.

Unlike in the paper, gains and losses are summed apart, each from terms of one sign. A far outlier
then cancels nothing, and every accepted swap truly lowers the cost.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.kernels.groups import sort_into_groups
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, chunk_of, if_less, load, prefetch, store, total

ROUNDING = 1e-10  # sums that differ by a smaller share count as equal
_WORK_PER_CALL = 1 << 26  # distances read; Ctrl-C waits for a call to end


class Assignment(NamedTuple):
    """k medoids, and how m points stand to them. Swaps change it in place."""

    medoids: Ints  # (k,) ids of candidates
    distances: Floats  # (k, m)
    weights: Floats  # (m,)
    nearest: Ints  # (m,) slots in `medoids`
    second: Ints  # (m,)
    to_nearest: Floats  # (m,)
    to_second: Floats  # (m,) infinite where k is 1
    bounds: Ints  # (k + 1,) with `members`, the points grouped by `nearest`
    members: Ints  # (m,)

    @classmethod
    def of(cls, medoids: Ints, distances: Rows, weights: Floats) -> "Assignment":
        """It takes `distances` for its own."""
        count = len(weights)
        state = cls(
            medoids=medoids.copy(),
            distances=np.asarray(distances, np.float64),
            weights=weights,
            nearest=np.zeros(count, np.int64),
            second=np.zeros(count, np.int64),
            to_nearest=np.full(count, np.inf),
            to_second=np.full(count, np.inf),
            bounds=np.empty(len(medoids) + 1, np.int64),
            members=np.empty(count, np.int64),
        )
        _assign(state)
        return state

    @property
    def cost(self) -> float:
        return float((self.weights * self.to_nearest).sum())


class Trials(NamedTuple):
    """Candidates to try in turn."""

    ids: Ints
    rows: Ints  # where each one's distances are in the matrix
    allowances: Floats  # by how much each one's swap may raise the cost
    changes: Floats  # written: what each one's best swap adds to the cost

    @classmethod
    def of(cls, ids: Ints, rows: Ints, allowances: Floats | float = 0.0) -> "Trials":
        return cls(ids, rows, np.full(len(ids), allowances), np.empty(len(ids)))

    def part(self, start: int, stop: int) -> "Trials":
        return Trials._make(array[start:stop] for array in self)


def try_swaps(state: Assignment, matrix: Rows, trials: Trials, failures: int, patience: int) -> int:
    """Try each candidate once, or until `patience` in a row have failed; return that count.

    `failures` is the count so far. The rows of `matrix` hold distances to the m points.
    """
    step = max(1, _WORK_PER_CALL // matrix.shape[1])
    for start in range(0, len(trials.ids), step):
        failures = _try_swaps(state, matrix, trials.part(start, start + step), failures, patience)
    return failures


def price_swaps(state: Assignment, matrix: Rows, rows: Ints) -> Floats:
    """What the best swap with each of `rows` would add to the cost. None is made."""
    trials = Trials.of(rows, rows, -np.inf)

    def price_range(start: int, stop: int) -> None:
        try_swaps(state, matrix, trials.part(start, stop), 0, len(rows))

    run_split(price_range, len(rows), 16 * matrix.shape[1])
    return trials.changes


@kernel
def _assign(state: Assignment) -> None:
    for slot in range(len(state.medoids)):
        for point in range(len(state.weights)):
            _offer(state, point, slot)
    _regroup(state)


@kernel
def _try_swaps(
    state: Assignment, matrix: Rows, trials: Trials, failures: int, patience: int
) -> int:
    losses = np.empty(len(state.weights))
    for trial in range(len(trials.ids)):
        if failures >= patience:
            break
        row = matrix[trials.rows[trial]]
        following = matrix[trials.rows[min(trial + 1, len(trials.ids) - 1)]]
        gain = _price_points(state, row, following, losses)
        slot, loss = _cheapest_to_drop(state, losses)
        trials.changes[trial] = loss - gain * (1 - ROUNDING)
        failures += 1
        # A medoid gains nothing, so it is never taken twice.
        if gain > 0 and trials.changes[trial] < trials.allowances[trial]:
            state.medoids[slot] = trials.ids[trial]
            _swap(state, slot, row)
            _regroup(state)
            failures = 0
    return failures


@inline
def _price_points(state: Assignment, row: Rows, following: Rows, losses: Floats) -> float:
    """Return what the points gain from a new medoid, and set what each loses if its own goes."""
    gains = chunk_of(0.0)
    for point in range(0, len(row), CHUNK):
        prefetch(following, point * following.itemsize)
        new, second = load(row, point), load(state.to_second, point)
        change = if_less(new, second, new, second) - load(state.to_nearest, point)
        change = change * load(state.weights, point)
        loss = if_less(change, 0.0, 0.0, change)
        store(losses, point, loss)
        gains = gains + (loss - change)
    gain: float = total(gains)
    return gain


@inline
def _cheapest_to_drop(state: Assignment, losses: Floats) -> tuple[int, float]:
    cheapest, least = 0, np.inf
    for slot in range(len(state.medoids)):
        own = state.members[state.bounds[slot] : state.bounds[slot + 1]]
        a = b = c = d = 0.0  # four sums, so that no addition waits for the last
        for four in range(len(own) // 4):
            a += losses[np.uintp(own[4 * four])]
            b += losses[np.uintp(own[4 * four + 1])]
            c += losses[np.uintp(own[4 * four + 2])]
            d += losses[np.uintp(own[4 * four + 3])]
        for point in own[len(own) // 4 * 4 :]:
            a += losses[np.uintp(point)]
        loss = (a + b) + (c + d)
        if loss < least * (1 - ROUNDING):
            cheapest, least = slot, loss
    return cheapest, least


@inline
def _swap(state: Assignment, slot: int, row: Rows) -> None:
    distances, to_second = state.distances[slot], state.to_second
    touched, count = state.members, 0  # the groups are about to be remade
    for point in range(len(row)):
        touched[count] = point
        count += min(distances[point], row[point]) <= to_second[point]
        distances[point] = row[point]
    for point in touched[:count]:
        if state.nearest[point] == slot or state.second[point] == slot:
            _rank_medoids(state, point)
        else:
            _offer(state, point, slot)


@inline
def _rank_medoids(state: Assignment, point: int) -> None:
    """Find a point's two nearest medoids, in a form that compiles without branches."""
    nearest = second = 0
    to_nearest = to_second = np.inf
    for slot in range(len(state.medoids)):
        distance = state.distances[slot, np.uintp(point)]
        loser = nearest if distance < to_nearest else slot
        second = loser if distance < to_second else second
        nearest = slot if distance < to_nearest else nearest
        to_second = min(to_second, max(distance, to_nearest))
        to_nearest = min(to_nearest, distance)
    state.nearest[point], state.to_nearest[point] = nearest, to_nearest
    state.second[point], state.to_second[point] = second, to_second


@inline
def _offer(state: Assignment, point: int, slot: int) -> None:
    distance = state.distances[slot, point]
    if distance < state.to_second[point]:
        if distance < state.to_nearest[point]:
            state.second[point], state.nearest[point] = state.nearest[point], slot
            state.to_second[point], state.to_nearest[point] = state.to_nearest[point], distance
        else:
            state.second[point], state.to_second[point] = slot, distance


@kernel
def _regroup(state: Assignment) -> None:
    sort_into_groups(np.arange(len(state.nearest)), state.nearest, state.bounds, state.members)
