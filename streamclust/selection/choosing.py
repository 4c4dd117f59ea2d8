"""Choose k by clustering one summary many times. `picking` has the rule.

`auto` tries a geometric grid of k, and then bisects the gaps around the best values until it has
tried their neighbours. That takes some 40 runs for a range of a thousand. Medoids, medians and
mixtures cost far more than means at a large k, so a search with k-means guides theirs: they try
only the smallest values of the grid, and those where k-means found something.
"""

import bisect
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from streamclust.core.clustering import Clustering
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.core.threads import PLANNED_THREADS
from streamclust.feedback import listener, listening
from streamclust.methods.centroids.lloyd import Lloyd
from streamclust.methods.means import describe_means
from streamclust.methods.memory import make_room, method_bytes
from streamclust.methods.phase_two import SilentListener, within_memory
from streamclust.methods.registry import method_named
from streamclust.options import Options
from streamclust.options.candidates import MOST_CLUSTERS, Candidates
from streamclust.selection.choice import Choice, Scores
from streamclust.selection.picking import at_the_end, credible, pick, promising, weakness
from streamclust.selection.scores import score
from streamclust.selection.silhouette import row_weight
from streamclust.selection.stability import stabilities

_EVERY_K, _GRID_RATIO = 8, 1.4  # the grid has no gaps up to this k, and then grows by this factor
_ALWAYS_TRIED = 6  # grid values that a guided search tries, whatever k-means has found
_LOWEST_RIVAL = 0.5  # of the best silhouette: a peak of k-means that a guided search tries
_PATIENCE = 3  # grid values past the lowest BIC
_NEVER_PRUNED = 11  # the smallest grid values
_AT_ONCE = 32  # partitions that are scored together; one at a time, a search takes 50% longer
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
        _search(trials, _grid(_ceiling(summary, options, spare_bytes)))
    if trials.method.has_mean_centers:
        trials.score(_continued(trials))
    table = trials.table if listed else trials.credible
    picked, rule = pick(table)
    if warning := weakness(picked, trials.table):
        listener().warn(warning)
    elif picked is trials.table[-1] and picked.sse > 0 and len(table) > 1:
        listener().warn(at_the_end(picked, bool(listed), summary.is_exact))
    count = max(picked.k, min(candidates.listed, default=1))  # the data may have fewer rows

    def clusterer(resample: Summary) -> Callable[[int], Clustering]:
        return _Trials(resample, space, replace(options, remove_outliers=False)).cluster

    with listening(SilentListener()):
        counts = [scores.k for scores in table]
        stable = stabilities(summary, space, counts, picked.k, clusterer, options.random_state)
    table = [replace(scores, stability=stable.get(scores.k)) for scores in table]
    return Choice(count, rule, tuple(table), weight)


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
        n_rows = self.summary.weights.sum() / row_weight(self.summary)
        return credible(self.table, n_rows, self.summary.width)

    def run(self, counts: Iterable[int]) -> None:
        """Try those of `counts` that are new."""
        self.score((count, self.cluster(count)) for count in sorted({*counts} - {*self.tried}))

    def score(self, runs: Iterator[tuple[int, Clustering]]) -> None:
        outcomes = ((count, run.entry_labels, run.n_clusters, run.bic) for count, run in runs)
        while some := list(itertools.islice(outcomes, _AT_ONCE)):
            # A mixture's component may be no entry's likeliest, so labels can have gaps.
            partitions = [np.unique(labels, return_inverse=True)[1] for _, labels, _, _ in some]
            scored = score(self.summary, self.space, partitions)
            for (count, _, found, bic), scores in zip(some, scored, strict=True):
                self.tried[count] = replace(scores, k=found, bic=bic)

    def cluster(self, count: int) -> Clustering:
        listener().advance(f"Trying k = {count:,}")
        options = replace(self.options, n_clusters=count)
        if self._linkage is not None:
            from streamclust.methods.hierarchy.cut import cut

            return cut(self._linkage, self.summary, self.space, options)
        made = self.method.cluster(self.summary, self.space, options)
        if self.method.strict_bic is not None:
            self.strict_bics[count] = self.method.strict_bic(made, self.summary)
        return made


def _continued(trials: _Trials) -> Iterator[tuple[int, Clustering]]:
    """Where k-means ended with more error than at a smaller k, it goes on from that result."""
    summary, space, last = trials.summary, Space(trials.space.scale), None
    for before, scores in itertools.pairwise(trials.table):
        if scores.sse <= (last.cost if last else before.sse):
            last = None
            continue
        last = last or describe_means(summary, space, trials.cluster(before.k).entry_labels)
        state = Lloyd(summary.means, summary.weights, space, last.centers.copy())
        costliest = np.argsort(-summary.weights * state.squared)[: scores.k - before.k]
        state = state.changed(np.ones(before.k, np.bool_), summary.means[costliest])
        yield scores.k, (last := describe_means(summary, space, state.run(0.0).labels))


def _search(trials: _Trials, grid: Sequence[int]) -> None:
    search = trials.method.k_search
    if search == "bic":
        _search_by_bic(trials, grid)
        return
    if search == "guided" and len(grid) > _ALWAYS_TRIED:
        # By setting a few far rows apart, k-means can reach a silhouette that dwarfs its others.
        picked, *rivals = promising(_guide(trials, grid).credible, lowest=_LOWEST_RIVAL)
        trials.run([*grid[:_ALWAYS_TRIED], *_with_neighbours(picked, grid), *rivals])
    elif search == "pruned":
        trials.run(grid[:_NEVER_PRUNED])
        while counts := _not_pruned(trials, grid):
            trials.run(counts)
    else:
        trials.run(grid)
    while untried := _beside(promising(trials.credible), set(trials.tried), grid):
        trials.run(untried)


def _not_pruned(trials: _Trials, grid: Sequence[int]) -> list[int]:
    """The untried grid values, less those just above a silhouette that is far too low.

    With a centre for one in n clear groups, k-means has about an nth of their silhouette or more.
    So a k with an nth of the best has no rival below n k. This skips half as far, and takes an
    untried k to be like the last one tried, until it knows better.
    """
    best = max(scores.silhouette or 0.0 for scores in trials.credible)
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


def _search_by_bic(trials: _Trials, grid: Sequence[int]) -> None:
    """BIC can judge one cluster too. Large mixtures are slow, so they are tried one at a time."""
    for count in [1, *grid[:_ALWAYS_TRIED]]:
        trials.run([count])
        if sum(tried > pick(trials.table)[0].k for tried in trials.tried) >= _PATIENCE:
            break
    # BIC is flat until nearly each of many groups is served, so a clear pick of k-means is tried.
    guide = _guide(trials, grid)
    picked, _ = pick(guide.credible)
    is_clear = picked is not guide.table[-1] and not weakness(picked, guide.table)
    favoured = _with_neighbours(picked.k, grid) if is_clear else []
    trials.run(favoured)
    while True:
        # Where groups are not normal, BIC falls for as long as components can trace their shapes.
        worthwhile = max([min(trials.strict_bics, key=trials.strict_bics.__getitem__), *favoured])
        in_reach = grid[: bisect.bisect(grid, worthwhile) + 1]
        if not (untried := _beside(promising(trials.credible), set(trials.tried), in_reach)):
            return
        trials.run([max(untried)])


def _guide(trials: _Trials, grid: Sequence[int]) -> _Trials:
    """The same search by k-means."""
    space = trials.space if trials.space.p == 2 else Space(trials.space.scale)
    guide = _Trials(trials.summary, space, Options(random_state=trials.options.random_state))
    _search(guide, grid)
    return guide


def _with_neighbours(count: int, grid: Sequence[int]) -> list[int]:
    return [max(count - 1, grid[0]), count, min(count + 1, grid[-1])]


def _beside(counts: Iterable[int], tried: set[int], grid: Sequence[int]) -> set[int]:
    """On each side of each count: the next grid value, or the k halfway to one that was tried."""
    marks, wanted = tried.union(grid), set()
    for count in counts:
        below = max((mark for mark in marks if mark < count), default=count)
        above = min((mark for mark in marks if mark > count), default=count)
        wanted |= {(count + mark) // 2 if mark in tried else mark for mark in (below, above)}
    return wanted - tried


def _grid(ceiling: int) -> list[int]:
    counts = list(range(min(2, ceiling), min(_EVERY_K, ceiling) + 1))
    while (last := counts[-1]) < ceiling:
        counts.append(min(ceiling, max(last + 1, round(_GRID_RATIO * last))))
    return counts


def _ceiling(summary: Summary, options: Options, spare_bytes: int) -> int:
    """The largest k that the data bears out and the method can afford. Limits the threads."""

    def needed(threads: int) -> int:
        return method_bytes(
            replace(options, n_clusters=ceiling), summary.size, summary.width, threads
        )

    rows = summary.weights / row_weight(summary)
    by_rows = max(rows.sum() / _ROWS_PER_CLUSTER, 2 * np.sqrt(rows.sum()))
    ceiling = max(min(2, summary.size), int(min(by_rows, summary.size / _ENTRIES_PER_CLUSTER)))
    if summary.size <= _FEW_VALUES and summary.is_exact and rows.min() >= _ROWS_PER_CLUSTER:
        ceiling = summary.size  # a few distinct rows, each with many copies, may all be clusters
    ceiling = min(ceiling, options.sample_size or ceiling, MOST_CLUSTERS)
    while ceiling > 8 and needed(PLANNED_THREADS) > spare_bytes:
        ceiling = ceiling * 3 // 4
    make_room(options, spare_bytes, needed)
    return ceiling
