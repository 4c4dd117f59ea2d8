"""PAM on a matrix of distances from candidates (rows) to weighted points (columns).

Reading the whole matrix is what takes time, so swaps are sought in short lists of candidates, which
stay in the cache. A run takes the best of a few random starts, and then anneals: for a while, swaps
that cost a little are made too, which leads to better optima than plain descent. It ends only when
no candidate at all improves the cost. Cost: about five readings of the matrix for each run.
"""

from collections.abc import Sequence

import numpy as np

from streamclust.arrays import Flags, Floats, Ints, Rows
from streamclust.kernels.threads import run_split, thread_count, using_threads
from streamclust.methods.medoids.swaps import ROUNDING, Assignment, Trials, price_swaps, try_swaps

# Runs that share the memory; the most by default; and so many at one cost end the search.
_RUNS_AT_ONCE, _MOST_RUNS, _ENOUGH_AGREEING = 8, 32, 4
_DISTANCES_FOR_ALL_RUNS = 1_300_000  # only small problems get restarts by default
# Random starts and annealings in a run, and the sweeps over the list in an annealing.
# The later starts, and the annealings, each take up to a fifth of the time and gain up to 0.1%.
_STARTS, _ANNEALINGS, _SWEEPS = 4, 2, 5
_HEAT = 0.4  # the first allowance, as a share of what a typical listed swap costs
_CHEAP_LIST = 1 << 16  # distances; a list with no more is always explored, which gains up to 0.3%
# Points. From here on, reading the matrix takes most of the time, so a run goes on even if its
# first two starts agree. That gains up to 0.06%.
_LARGE = 2000


def best_medoids(
    matrix: Rows, weights: Floats, n_clusters: int, n_init: int | None, rng: np.random.Generator
) -> Ints:
    """The best of some runs. Candidate i stands for point i, and is barred if that weighs 0.

    Without `n_init`, runs stop early once several have reached the lowest cost.
    """
    n_runs = n_init or default_runs(len(matrix))
    found, costs = np.empty((n_runs, n_clusters), np.int64), np.full(n_runs, np.inf)
    generators, n_threads = rng.spawn(n_runs), thread_count()

    def run_range(start: int, stop: int) -> None:
        for run in range(start, stop):
            if n_init is None and _are_least(costs).sum() == _ENOUGH_AGREEING:
                break
            state = _Run(matrix, weights, n_clusters, generators[run]).search()
            found[run], costs[run] = state.medoids, state.cost

    def run_beside_others(start: int, stop: int) -> None:
        with using_threads(max(1, n_threads // n_runs)):
            run_range(start, stop)

    if n_init is None:
        run_range(0, n_runs)
    else:
        with using_threads(min(n_threads, _RUNS_AT_ONCE)):
            run_split(run_beside_others, n_runs, matrix.size)
    medoids: Ints = found[cheapest(costs)]
    return medoids


def default_runs(n_points: int) -> int:
    return min(max(_DISTANCES_FOR_ALL_RUNS // n_points**2, 1), _MOST_RUNS)


def search_bytes(n_points: int, n_clusters: int, n_init: int | None) -> int:
    """An upper bound on what `best_medoids` allocates."""
    return 8 * n_points * (3 * n_clusters + 64) * min(n_init or 1, _RUNS_AT_ONCE)


def cheapest(costs: Floats | Sequence[float]) -> int:
    """The first of the lowest costs. Rounding does not part equals, so units change nothing."""
    return int(_are_least(np.asarray(costs)).argmax())


def shuffled_by(odds: Floats, rng: np.random.Generator) -> Ints:
    """The positions of the positive `odds`, as drawn in proportion to them without replacement."""
    positive = np.flatnonzero(odds)
    return positive[np.argsort(-rng.gumbel(size=len(positive)) - np.log(odds[positive]))]


def _are_least(costs: Floats) -> Flags:
    are_least: Flags = np.isfinite(costs) & (costs <= costs.min() * (1 + ROUNDING))
    return are_least


class _Run:
    def __init__(
        self, matrix: Rows, weights: Floats, n_clusters: int, rng: np.random.Generator
    ) -> None:
        self.matrix, self.weights, self.n_clusters, self.rng = matrix, weights, n_clusters, rng
        self.candidates = shuffled_by(weights, rng)
        self.list_size = min(
            max(len(self.candidates) // 10, 5 * n_clusters, 64), len(self.candidates)
        )

    def search(self) -> Assignment:
        best = self._from_random_start()
        if self._can_explore():
            best = self._explored(best)
        if self.list_size < len(self.candidates):
            while (changes := price_swaps(best, self.matrix, self.candidates)).min() < 0:
                self._settle(best, self.candidates[self._most_promising(changes)])
        return best

    def _can_explore(self) -> bool:
        """Many medoids make the list long, and exploring it would take ten times the descent."""
        is_short = 8 * self.list_size <= len(self.candidates)
        return is_short or self.list_size * len(self.weights) <= _CHEAP_LIST

    def _explored(self, first: Assignment) -> Assignment:
        second = self._from_random_start()
        best = _better(first, second)
        # Where two starts meet, there are few optima. In a large matrix, looking on adds little.
        if len(self.weights) < _LARGE and _are_least(np.array([first.cost, second.cost])).all():
            return _better(best, self._annealed(best))
        for _ in range(_STARTS - 2):
            best = _better(best, self._from_random_start())
        for _ in range(_ANNEALINGS):
            best = _better(best, self._annealed(best))
        return best

    def _from_random_start(self) -> Assignment:
        listed = self.candidates[: self.list_size]
        return self._settle(self._state(self.rng.permutation(listed)[: self.n_clusters]), listed)

    def _annealed(self, start: Assignment) -> Assignment:
        changes = price_swaps(start, self.matrix, self.candidates)
        positions = self._most_promising(changes)
        listed, heat = self.candidates[positions], _HEAT * np.median(np.abs(changes[positions]))
        ids = np.tile(listed, _SWEEPS)
        allowances = np.linspace(heat, 0, len(ids)) * self.rng.exponential(size=len(ids))
        state = self._state(start.medoids)
        try_swaps(state, self.matrix, Trials.of(ids, ids, allowances), 0, len(ids))
        return self._settle(state, listed)

    def _most_promising(self, changes: Floats) -> Ints:
        """Positions among the candidates, left in their random order."""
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
