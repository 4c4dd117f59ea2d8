"""PAM on a matrix of distances from candidates (rows) to weighted points (columns).

Reading the whole matrix is what takes time, so swaps are sought in short lists of candidates, which
stay in the cache. A run takes the best of a few random starts, and then anneals: for a while, swaps
that cost a little are made too, which leads to better optima than plain descent. It ends only when
no candidate at all improves the cost. Cost: about five readings of the matrix for each run.
"""

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.kernels.threads import run_split, thread_count, using_threads
from streamclust.methods.medoids.swaps import ROUNDING, Assignment, Trials, price_swaps, try_swaps

_RUNS_AT_ONCE = 8
_STARTS, _ANNEALINGS, _SWEEPS = 4, 2, 5
_HEAT = 0.4  # the first allowance, as a share of what a typical listed swap costs


def best_medoids(
    matrix: Rows, weights: Floats, n_clusters: int, n_runs: int, rng: np.random.Generator
) -> Ints:
    """The best of `n_runs` runs. Candidate i stands for point i, and is barred if that weighs 0."""
    generators, n_threads = rng.spawn(n_runs), thread_count()
    found, costs = np.empty((n_runs, n_clusters), np.int64), np.empty(n_runs)

    def run_range(start: int, stop: int) -> None:
        with using_threads(max(1, n_threads // n_runs)):
            for run in range(start, stop):
                state = _Run(matrix, weights, n_clusters, generators[run]).search()
                found[run], costs[run] = state.medoids, state.cost

    with using_threads(min(n_threads, _RUNS_AT_ONCE)):
        run_split(run_range, n_runs, matrix.size)
    medoids: Ints = found[first_least(costs)]
    return medoids


def search_bytes(n_points: int, n_clusters: int, n_runs: int) -> int:
    """An upper bound on what `best_medoids` allocates."""
    return 8 * n_points * (3 * n_clusters + 64) * min(n_runs, _RUNS_AT_ONCE)


def first_least(costs: Floats) -> int:
    """The first of the lowest costs. Rounding does not part equals, so units change nothing."""
    return int(np.argmax(costs <= costs.min() * (1 + ROUNDING)))


def shuffled_by(odds: Floats, rng: np.random.Generator) -> Ints:
    """The positions of the positive `odds`, as drawn in proportion to them without replacement."""
    positive = np.flatnonzero(odds)
    return positive[np.argsort(-rng.gumbel(size=len(positive)) - np.log(odds[positive]))]


class _Run:
    def __init__(
        self, matrix: Rows, weights: Floats, n_clusters: int, rng: np.random.Generator
    ) -> None:
        self.matrix, self.weights, self.n_clusters, self.rng = matrix, weights, n_clusters, rng
        self.candidates = shuffled_by(weights, rng)
        self.list_size = max(len(self.candidates) // 10, 5 * n_clusters, 64)

    def search(self) -> Assignment:
        best = self._from_random_start()
        for _ in range(_STARTS - 1):
            best = _better(best, self._from_random_start())
        for _ in range(_ANNEALINGS):
            best = _better(best, self._annealed(best))
        while (changes := price_swaps(best, self.matrix, self.candidates)).min() < 0:
            self._settle(best, self.candidates[self._most_promising(changes)])
        return best

    def _from_random_start(self) -> Assignment:
        listed = self.candidates[: self.list_size]
        return self._settle(self._state(self.rng.permutation(listed)[: self.n_clusters]), listed)

    def _annealed(self, start: Assignment) -> Assignment:
        changes = price_swaps(start, self.matrix, self.candidates)
        places = self._most_promising(changes)
        listed, heat = self.candidates[places], _HEAT * np.median(np.abs(changes[places]))
        ids = np.tile(listed, _SWEEPS)
        allowances = np.linspace(heat, 0, len(ids)) * self.rng.exponential(size=len(ids))
        state = self._state(start.medoids)
        try_swaps(state, self.matrix, Trials.of(ids, ids, allowances), 0, len(ids))
        return self._settle(state, listed)

    def _most_promising(self, changes: Floats) -> Ints:
        """Places among the candidates, left in their random order."""
        return np.sort(np.argsort(changes, kind="stable")[: self.list_size])

    def _state(self, medoids: Ints) -> Assignment:
        return Assignment.of(medoids, self.matrix[medoids], self.weights)

    def _settle(self, state: Assignment, listed: Ints) -> Assignment:
        trials, failures = Trials.of(listed, listed), 0
        while failures < len(listed):
            failures = try_swaps(state, self.matrix, trials, failures, len(listed))
        return state


def _better(held: Assignment, offered: Assignment) -> Assignment:
    return offered if offered.cost < held.cost * (1 - ROUNDING) else held
