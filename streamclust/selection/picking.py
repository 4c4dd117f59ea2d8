"""The rule that picks k from a table of scores, and the warnings about its pick.

The silhouette alone prefers a few wide groups to the clear clusters inside them, and
Calinski-Harabasz alone drifts to an end of the range when clusters overlap. So the silhouette draws
up a shortlist, and Calinski-Harabasz picks from it. A mixture has its own rule, BIC.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from streamclust.messages.message import Message
from streamclust.options.candidates import Candidates
from streamclust.selection.choice import Scores

_SHORTLIST = 0.05  # the share by which a silhouette may fall short of the best
_PEAKS, _LOWEST_PEAK = 3, 0.8  # that are looked at closely; as a share of the best silhouette
# A variance can shrink to a millionth, which lowers the BIC by this for each row and column.
_SPIKE_GAIN, _SPIKE_ROWS = np.log(1e6), 10
_WEAK = 0.25  # a silhouette that shows no real structure
_STANDING_OUT = 1.1  # times the silhouette at much smaller and larger k


def pick(table: Sequence[Scores]) -> tuple[Scores, str]:
    """The best of a table by rising k, and the rule in words."""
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


def without_spikes(table: Sequence[Scores], n_rows: float, width: int) -> list[Scores]:
    """Leave out the mixtures that may owe their BIC to a component that fits a few rows at will."""

    def penalty(scores: Scores) -> float:
        fewest = scores.smallest_share * n_rows
        return _SPIKE_GAIN * fewest * width if fewest < _SPIKE_ROWS else 0.0

    surest = min(table, key=lambda scores: (scores.bic or 0.0) + penalty(scores))
    return [scores for scores in table if scores is surest or not penalty(scores)]


def promising(table: Sequence[Scores], to_beat: float = np.inf) -> list[int]:
    """The present pick, then the highest peaks of the silhouette that could yet overtake it.

    So that a lower peak counts too, give the silhouette that it has `to_beat`.
    """
    picked, _ = pick(table)
    if picked.bic is not None:
        return [picked.k]
    widths = np.array([scores.silhouette or 0.0 for scores in table])
    # The silhouette rises as clusters shrink to a few entries, so the last k is never a peak.
    before, after = np.append(-1.0, widths[:-1]), np.append(widths[1:], np.inf)
    is_peak = (widths >= before) & (widths >= after)
    peaks = np.flatnonzero(is_peak & (widths >= _LOWEST_PEAK * min(widths.max(), to_beat)))
    highest = peaks[np.argsort(-widths[peaks], kind="stable")[:_PEAKS]]
    return [picked.k, *(table[peak].k for peak in highest)]


def warnings_about_pick(
    picked: Scores, table: Sequence[Scores], candidates: Candidates, is_exact: bool
) -> Iterator[Message]:
    """`is_exact` is whether the summary holds every distinct row."""
    width = picked.silhouette if picked.bic is None else None
    distant = [s.silhouette or 0.0 for s in table if not picked.k / 2 < s.k < 2 * picked.k]
    if width is not None and width < _WEAK:
        yield Message(
            "No k gives well-separated clusters: the silhouette at k = {k:,} is only {width:.2f}. "
            "Choose k by what the clusters are for.",
            kind="weak-structure",
            k=picked.k,
            width=width,
        )
    elif width is not None and len(distant) >= 4 and width < _STANDING_OUT * np.median(distant):
        yield Message(
            "No k stands out: the silhouette is {width:.2f} at k = {k:,}, and typically "
            "{typical:.2f} far from it. Choose k by what the clusters are for.",
            kind="no-clear-k",
            k=picked.k,
            width=width,
            typical=np.median(distant),
        )
    elif picked is table[-1] and picked.sse > 0 and len(table) > 1:
        if candidates.listed:
            way = "Widen the range, or use {-k:auto}."
        elif picked.bic is not None:
            way = "The groups may not be normal, so that more components only trace their shapes."
        elif is_exact:
            way = "Try a larger {-k}."
        else:
            way = "Fit again with more {--max-entries} to try further."
        template = "The best k, {k:,}, is the largest that was tried. {way}"
        yield Message(template, kind="largest-k", k=picked.k, way=Message(way))
