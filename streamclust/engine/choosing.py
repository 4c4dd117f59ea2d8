"""Choose k by clustering one summary many times.

The silhouette alone prefers a few wide groups to the clear clusters inside them, and
Calinski-Harabasz alone drifts to an end of the range when clusters overlap. So the silhouette draws
up a shortlist, and Calinski-Harabasz picks from it. A mixture has its own rule, BIC.

`auto` climbs a geometric ladder, and then halves the gaps around the best rungs until it has tried
their neighbours. That takes some 40 runs for a range of a thousand.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from streamclust.clustering import Clustering
from streamclust.engine.choice import Choice, Scores
from streamclust.engine.phase_two import Rehearsal, within_memory
from streamclust.engine.scores import score
from streamclust.engine.silhouette import row_weight
from streamclust.engine.sparse import find_sparse
from streamclust.feedback import listener, listening
from streamclust.methods import load_method
from streamclust.methods.hierarchy.cut import cut
from streamclust.options import Options
from streamclust.options.candidates import MOST_CLUSTERS, Candidates
from streamclust.space import Space
from streamclust.summary import Summary

_SHORTLIST = 0.05  # the share by which a silhouette may fall short of the best
_WEAK, _CLEAR = 0.25, 0.5  # silhouettes: no real structure, and a reasonable one
_SMALL_CLUSTER = 50  # rows
_STANDING_OUT = 1.1  # times the silhouette at much smaller and larger k
_RUNG = 1.4  # the ratio between two k on the ladder
# With fewer entries or rows in a cluster, the scores would reward chance.
_ENTRIES_PER_CLUSTER, _ROWS_PER_CLUSTER = 3, 10
_FEW_VALUES = 32
_PEAKS = 3  # of the silhouette, which are looked at closely
_PATIENCE = 3  # rungs past the lowest BIC
_AT_ONCE = 32  # partitions that are scored together


def choose_k(summary: Summary, space: Space, options: Options, spare_bytes: int) -> Choice:
    """The best of `options.n_clusters`, with the scores of all that were tried."""
    candidates = options.n_clusters
    assert isinstance(candidates, Candidates)
    weight = float(summary.weights.sum())
    if options.remove_outliers:
        summary = summary.take(find_sparse(summary, space.scale, options.outlier_factor).is_dense)
    listed = sorted({min(count, summary.size) for count in candidates.listed})
    planned = replace(options, n_clusters=max(listed, default=min(8, summary.size)))
    with listening(Rehearsal()):
        summary = within_memory(summary, space, planned, spare_bytes)
    trials = _Trials(summary, space, options)
    if listed:
        trials.run(listed)
    else:
        trials.search(_ceiling(summary, options, spare_bytes))

    picked, rule = _pick(trials.credible)
    count = max(picked.k, min(candidates.listed, default=1))  # the data may have fewer rows
    for doubt in _doubts(picked, trials.table, candidates, summary):
        listener().warn(doubt)
    return Choice(count, rule, tuple(trials.table), weight)


class _Trials:
    def __init__(self, summary: Summary, space: Space, options: Options) -> None:
        self._summary, self._space, self._options = summary, space, options
        self._method = load_method(options.method)
        has_hierarchy = hasattr(self._method, "hierarchy") and summary.size > 1
        self._linkage = self._method.hierarchy(summary, space, options) if has_hierarchy else None
        self._tried: dict[int, Scores] = {}
        self._is_searching = False

    @property
    def table(self) -> list[Scores]:
        """By rising k. A run that gave fewer clusters than asked yields to one that meant to."""
        by_found = {scores.k: scores for _, scores in sorted(self._tried.items(), reverse=True)}
        return [by_found[count] for count in sorted(by_found)]

    @property
    def credible(self) -> list[Scores]:
        """Chance alone gives small clusters a fair silhouette, so `auto` asks more of them."""
        table = self.table
        if table[0].bic is not None or not self._is_searching:
            return table
        most = self._summary.weights.sum() / row_weight(self._summary) / _SMALL_CLUSTER
        return [s for s in table if s.k <= most or (s.silhouette or 0) >= _CLEAR] or table

    def run(self, counts: list[int]) -> None:
        for start in range(0, len(counts), _AT_ONCE):
            own = counts[start : start + _AT_ONCE]
            # A mixture's component may be no entry's likeliest, so labels can have gaps.
            outcomes = [
                (np.unique(made.entry_labels, return_inverse=True)[1], made.n_clusters, made.bic)
                for made in map(self._cluster, own)
            ]
            scored = score(self._summary, self._space, [labels for labels, _, _ in outcomes])
            for count, (_, found, bic), scores in zip(own, outcomes, scored, strict=True):
                self._tried[count] = replace(scores, k=found, bic=bic)

    def search(self, ceiling: int) -> None:
        self._is_searching, ladder = True, [min(2, ceiling)]
        while ladder[-1] < ceiling:
            ladder.append(min(ceiling, max(ladder[-1] + 1, round(_RUNG * ladder[-1]))))
        self.run(ladder[:1])
        if self.table[0].bic is None:
            self.run(ladder[1:])
        else:
            # BIC can judge one cluster too. It has one valley, and large mixtures are slow.
            for count in [1, *ladder[1:]]:
                if sum(tried > _pick(self.table)[0].k for tried in self._tried) < _PATIENCE:
                    self.run([count])
        while between := self._beside(_promising(self.credible)):
            self.run(between)

    def _beside(self, counts: Iterable[int]) -> list[int]:
        """The untried k halfway from each of `counts` to its tried neighbours."""
        halves = set()
        for count in counts:
            below = max((tried for tried in self._tried if tried < count), default=count)
            above = min((tried for tried in self._tried if tried > count), default=count)
            halves |= {(below + count) // 2, (count + above) // 2}
        return sorted(halves - self._tried.keys())

    def _cluster(self, count: int) -> Clustering:
        listener().advance(f"Trying k = {count:,}")
        options = replace(self._options, n_clusters=count)
        if self._linkage is not None:
            return cut(self._linkage, self._summary, self._space, options)
        clustering: Clustering = self._method.cluster(self._summary, self._space, options)
        return clustering


def _ceiling(summary: Summary, options: Options, spare_bytes: int) -> int:
    def needed(count: int) -> int:
        asked = replace(options, n_clusters=count)
        return int(load_method(options.method).bytes_needed(summary.size, summary.width, asked))

    rows = summary.weights / row_weight(summary)
    by_rows = max(rows.sum() / _ROWS_PER_CLUSTER, np.sqrt(rows.sum()))
    ceiling = max(min(2, summary.size), int(min(by_rows, summary.size / _ENTRIES_PER_CLUSTER)))
    if summary.size <= _FEW_VALUES and summary.is_exact and rows.min() >= _ROWS_PER_CLUSTER:
        ceiling = summary.size  # a few distinct rows, each with many copies, may all be clusters
    ceiling = min(ceiling, MOST_CLUSTERS)
    while ceiling > 8 and needed(ceiling) > spare_bytes:
        ceiling = ceiling * 3 // 4
    return ceiling


def _pick(table: list[Scores]) -> tuple[Scores, str]:
    if all(scores.bic is not None for scores in table):
        return min(table, key=lambda scores: scores.bic or 0.0), "the lowest BIC"
    widths = [scores.silhouette for scores in table if scores.silhouette is not None]
    if not widths:
        return table[0], "the only k that the data allows"
    least = max(widths) - _SHORTLIST * abs(max(widths))
    shortlist = [s for s in table if s.silhouette is not None and s.silhouette >= least]
    # The index is undefined only where no error is left, which nothing can beat.
    best = max(shortlist, key=lambda scores: scores.calinski_harabasz or np.inf)
    return best, (
        f"the highest Calinski-Harabasz among those whose silhouette is within {_SHORTLIST:.0%} "
        "of the best"
    )


def _promising(table: list[Scores]) -> list[int]:
    """The present pick, and the highest peaks of the silhouette that could yet overtake it."""
    picked = _pick(table)[0]
    if picked.bic is not None:
        return [picked.k]
    # The silhouette rises as clusters shrink to a few entries, so the last k is never a peak.
    widths = np.array([-1.0, *(scores.silhouette or 0.0 for scores in table), np.inf])
    inner = widths[1:-1]
    peaks = np.flatnonzero(
        (inner >= widths[:-2]) & (inner >= widths[2:]) & (inner >= 0.8 * inner.max())
    )
    highest = peaks[np.argsort(-inner[peaks], kind="stable")[:_PEAKS]]
    return [picked.k, *(table[place].k for place in highest)]


def _doubts(
    picked: Scores, table: list[Scores], candidates: Candidates, summary: Summary
) -> Iterable[str]:
    width = picked.silhouette if picked.bic is None else None
    distant = [s.silhouette or 0.0 for s in table if not picked.k / 2 < s.k < 2 * picked.k]
    if width is not None and width < _WEAK:
        yield (
            f"No k gives well-separated clusters: the silhouette at k = {picked.k:,} is only "
            f"{width:.2f}. Choose k by what the clusters are for."
        )
    elif width is not None and len(distant) >= 4 and width < _STANDING_OUT * np.median(distant):
        yield (
            f"No k stands out: the silhouette is {width:.2f} at k = {picked.k:,}, and typically "
            f"{np.median(distant):.2f} far from it. Choose k by what the clusters are for."
        )
    elif picked is table[-1] and picked.sse > 0 and len(table) > 1:
        way = "Widen the range, or use -k auto." if candidates.listed else "Try a larger -k."
        if not candidates.listed and not summary.is_exact:
            way = "Fit again with more --max-entries to try further."
        yield f"The best k, {picked.k:,}, is the largest that was tried. {way}"
