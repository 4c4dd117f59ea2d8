"""Choose k by clustering one summary many times. `picking` has the rule.

`auto` tries a geometric grid of k, and then bisects the gaps around the best values until it has
tried their neighbours. That takes some 40 runs for a range of a thousand. Medoids, medians and
mixtures cost far more than means at a large k, so a search with k-means guides theirs: they try
only the smallest values of the grid, and those where k-means found something.
"""

import bisect
import functools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

import numpy as np

from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.core.threads import PLANNED_THREADS
from streamclust.feedback import listener, listening
from streamclust.methods.memory import make_room, method_bytes
from streamclust.methods.phase_two import SilentListener, within_memory
from streamclust.methods.registry import method_named
from streamclust.options import Options
from streamclust.options.candidates import MOST_CLUSTERS, Candidates
from streamclust.selection.choice import Choice, Scores
from streamclust.selection.picking import pick, promising, warnings_about_pick, without_spikes
from streamclust.selection.scores import score
from streamclust.selection.silhouette import row_weight

_GRID_RATIO = 1.4  # between two neighbouring k
_ALWAYS_TRIED = 6  # grid values that a guided search tries, whatever k-means has found
_PATIENCE = 3  # grid values past the lowest BIC
_NEVER_PRUNED = 9  # the smallest grid values
_AT_ONCE = 32  # partitions that are scored together; one at a time, a search takes 50% longer
_SMALL_CLUSTER, _CLEAR = 50, 0.5  # rows; and the silhouette that such clusters need to count
# With fewer entries or rows in a cluster, the scores would reward chance.
_ENTRIES_PER_CLUSTER, _ROWS_PER_CLUSTER = 3, 10
_FEW_VALUES = 32  # distinct rows, each of which may be a cluster


def choose_k(summary: Summary, space: Space, options: Options, spare_bytes: int) -> Choice:
    """The best of `options.n_clusters`, with the scores of all that were tried."""
    candidates = options.n_clusters
    assert isinstance(candidates, Candidates)
    weight = float(summary.weights.sum())
    if options.remove_outliers:
        from streamclust.methods.sparse import find_sparse

        summary = summary.take(find_sparse(summary, space, options.outlier_factor).is_dense)
    listed = sorted({min(count, summary.size) for count in candidates.listed})
    planned = replace(options, n_clusters=max(listed, default=min(8, summary.size)))
    with listening(SilentListener()):
        summary = within_memory(summary, space, planned, spare_bytes)

    trials = _Trials(summary, space, options)
    if listed:
        trials.run(listed)
    else:
        ceiling = _ceiling(summary, options, spare_bytes)
        make_room(options, spare_bytes, _bytes_for(summary, options, ceiling))
        _search(trials, _geometric_grid(ceiling))
    picked, rule = pick(trials.table if listed else trials.credible)
    for warning in warnings_about_pick(picked, trials.table, candidates, summary.is_exact):
        listener().warn(warning)
    count = max(picked.k, min(candidates.listed, default=1))  # the data may have fewer rows
    return Choice(count, rule, tuple(trials.table), weight)


class _Trials:
    """The runs of one method on one summary."""

    def __init__(self, summary: Summary, space: Space, options: Options) -> None:
        self.summary, self.space, self.options = summary, space, options
        self.tried: dict[int, Scores] = {}  # by the k that was asked for
        self.strict_bics: dict[int, float] = {}  # likewise, of mixtures
        self.method = method_named(options.method)
        hierarchy = self.method.hierarchy if summary.size > 1 else None
        self._linkage = None if hierarchy is None else hierarchy(summary, space, options)

    @property
    def table(self) -> list[Scores]:
        """By rising k. A run that gave fewer clusters than asked yields to one that meant to."""
        by_found = {scores.k: scores for _, scores in sorted(self.tried.items(), reverse=True)}
        return [by_found[count] for count in sorted(by_found)]

    @property
    def credible(self) -> list[Scores]:
        """Chance alone gives small clusters a fair silhouette, so `auto` asks more of them."""
        table, n_rows = self.table, self.summary.weights.sum() / row_weight(self.summary)
        if table[0].bic is not None:
            return without_spikes(table, n_rows, self.summary.width)
        most = n_rows / _SMALL_CLUSTER
        return [s for s in table if s.k <= most or (s.silhouette or 0) >= _CLEAR] or table

    def run(self, counts: Iterable[int]) -> None:
        """Try those of `counts` that are new."""
        new = sorted(set(counts) - self.tried.keys())
        for start in range(0, len(new), _AT_ONCE):
            self._run_together(new[start : start + _AT_ONCE])

    def _run_together(self, counts: Sequence[int]) -> None:
        partitions, outcomes = [], []
        for count in counts:
            made = self._cluster(count)
            if self.method.strict_bic is not None:
                self.strict_bics[count] = self.method.strict_bic(made, self.summary)
            # A mixture's component may be no entry's likeliest, so labels can have gaps.
            partitions.append(np.unique(made.entry_labels, return_inverse=True)[1])
            outcomes.append((made.n_clusters, made.bic))
        scored = score(self.summary, self.space, partitions)
        for count, (found, bic), scores in zip(counts, outcomes, scored, strict=True):
            self.tried[count] = replace(scores, k=found, bic=bic)

    def _cluster(self, count: int) -> Clustering:
        listener().advance(f"Trying k = {count:,}")
        options = replace(self.options, n_clusters=count)
        if self._linkage is not None:
            from streamclust.methods.hierarchy.cut import cut

            return cut(self._linkage, self.summary, self.space, options)
        return self.method.cluster(self.summary, self.space, options)


def _search(trials: _Trials, grid: Sequence[int], to_beat: float = np.inf) -> None:
    search = trials.method.k_search
    if search == "bic":
        _search_by_bic(trials, grid)
        return
    if search == "guided" and len(grid) > _ALWAYS_TRIED:
        trials.run(grid[:_ALWAYS_TRIED])
        trials.run(_favoured_by_kmeans(trials, grid))
    elif search == "pruned":
        trials.run(grid[:_NEVER_PRUNED])
        while counts := _not_pruned(trials, grid, to_beat):
            trials.run(counts)
    else:
        trials.run(grid)
    while untried := _beside(promising(trials.credible), set(trials.tried), grid):
        trials.run(untried)


def _not_pruned(trials: _Trials, grid: Sequence[int], to_beat: float) -> list[int]:
    """The untried grid values, less those just above a silhouette that is far too low.

    With a centre for one in n clear groups, k-means has about an nth of their silhouette or more.
    So a k with an nth of the best has no rival below n k. This skips half as far, and takes an
    untried k to be like the last one tried, until it knows better.
    """
    best = min(to_beat, max(scores.silhouette or 0.0 for scores in trials.credible))
    counts, skip, least = [], 1.0, 0.0
    for count in grid:
        if count in trials.tried:
            width = trials.tried[count].silhouette or 0.0
            skip = best / width / 2 if width > 0 else 1.0
        elif count >= least:
            counts.append(count)
        else:
            continue
        least = skip * count
    return counts


def _favoured_by_kmeans(trials: _Trials, grid: Sequence[int]) -> list[int]:
    """The k that k-means picks, with its neighbours and its rivals."""
    # By setting a few wild rows apart, k-means can reach a silhouette that dwarfs its other peaks.
    to_beat = max(scores.silhouette or 0.0 for scores in trials.table)
    guide = _search_by_kmeans(trials, grid, to_beat)
    picked, *rivals = promising(guide.credible, to_beat)
    return [*_with_neighbours(picked, grid), *rivals]


def _search_by_bic(trials: _Trials, grid: Sequence[int]) -> None:
    """BIC can judge one cluster too. Large mixtures are slow, so they are tried one at a time."""
    for count in [1, *grid[:_ALWAYS_TRIED]]:
        trials.run([count])
        if sum(tried > pick(trials.table)[0].k for tried in trials.tried) >= _PATIENCE:
            break
    favoured = _clear_to_kmeans(trials, grid)
    trials.run(favoured)
    while True:
        # Where groups are not normal, BIC falls for as long as components can trace their shapes.
        worthwhile = max([min(trials.strict_bics, key=trials.strict_bics.__getitem__), *favoured])
        in_reach = grid[: bisect.bisect(grid, worthwhile) + 1]
        if not (untried := _beside(promising(trials.table), set(trials.tried), in_reach)):
            return
        trials.run([max(untried)])


def _clear_to_kmeans(trials: _Trials, grid: Sequence[int]) -> list[int]:
    """Its pick and their neighbours. BIC is flat until nearly each of many groups is served."""
    guide = _search_by_kmeans(trials, grid)
    picked, _ = pick(guide.credible)
    if any(warnings_about_pick(picked, guide.table, Candidates.of(), is_exact=False)):
        return []
    return _with_neighbours(picked.k, grid)


def _with_neighbours(count: int, grid: Sequence[int]) -> list[int]:
    return [max(count - 1, grid[0]), count, min(count + 1, grid[-1])]


def _search_by_kmeans(trials: _Trials, grid: Sequence[int], to_beat: float = np.inf) -> _Trials:
    space = trials.space if trials.space.p == 2 else Space(trials.space.scale)
    guide = _Trials(trials.summary, space, Options(random_state=trials.options.random_state))
    _search(guide, grid, to_beat)
    return guide


def _beside(counts: Iterable[int], tried: set[int], grid: Sequence[int]) -> set[int]:
    """On each side of each count: the next grid value, or the k halfway to one that was tried."""
    marks, wanted = tried.union(grid), set()
    for count in counts:
        below = max((mark for mark in marks if mark < count), default=count)
        above = min((mark for mark in marks if mark > count), default=count)
        wanted |= {(count + mark) // 2 if mark in tried else mark for mark in (below, above)}
    return wanted - tried


def _geometric_grid(ceiling: int) -> list[int]:
    counts = [min(2, ceiling)]
    while (last := counts[-1]) < ceiling:
        counts.append(min(ceiling, max(last + 1, round(_GRID_RATIO * last))))
    return counts


def _ceiling(summary: Summary, options: Options, spare_bytes: int) -> int:
    """The largest k that the data can bear out, and that the method can afford."""
    rows = summary.weights / row_weight(summary)
    by_rows = max(rows.sum() / _ROWS_PER_CLUSTER, np.sqrt(rows.sum()))
    ceiling = max(min(2, summary.size), int(min(by_rows, summary.size / _ENTRIES_PER_CLUSTER)))
    if summary.size <= _FEW_VALUES and summary.is_exact and rows.min() >= _ROWS_PER_CLUSTER:
        ceiling = summary.size  # a few distinct rows, each with many copies, may all be clusters
    ceiling = min(ceiling, options.sample_size or ceiling, MOST_CLUSTERS)
    while ceiling > 8 and _bytes_for(summary, options, ceiling)(PLANNED_THREADS) > spare_bytes:
        ceiling = ceiling * 3 // 4
    return ceiling


def _bytes_for(summary: Summary, options: Options, count: int) -> Callable[[int], int]:
    """What a run for `count` clusters takes, given the threads."""
    asked = replace(options, n_clusters=count)
    return functools.partial(method_bytes, asked, summary.size, summary.width)
