"""The rule that picks k from a table of scores, and the warnings about its pick.

The silhouette alone prefers a few wide groups to the clear clusters inside them, and
Calinski-Harabasz alone drifts to an end of the range when clusters overlap. So both count, and no
other k of the table beats the pick by both. A mixture has its own rule, BIC.
"""

from collections.abc import Sequence

import numpy as np

from streamclust.messages.message import Message
from streamclust.selection.choice import Scores

_SHORTLIST = 0.1  # the share by which a silhouette may fall short of the best
_PEAKS = 3  # of the silhouette, that are looked at closely
_WEAK, _CLEAR = 0.25, 0.5  # silhouettes that show no real structure, and more than chance gives
_STANDING_OUT = 1.1  # times the silhouette at much smaller or larger k
_SMALL_CLUSTER, _ALWAYS_CREDIBLE = 50, 8  # rows, and k
# A variance can shrink to a millionth, which lowers the BIC by this for each row and column.
_SPIKE_GAIN, _SPIKE_ROWS = np.log(1e6), 10


def pick(table: Sequence[Scores]) -> tuple[Scores, str]:
    """The best of a table by rising k, and the rule in words."""
    if table[0].bic is not None:
        return min(table, key=lambda scores: scores.bic or 0.0), "the lowest BIC"
    if not (rated := [scores for scores in table if scores.silhouette is not None]):
        return table[0], "the only k that the data allows"
    widest = max(map(_width, rated))
    shortlist = [s for s in rated if _width(s) >= widest - _SHORTLIST * abs(widest)]
    # The index, a ratio of squares, varies far more. It is undefined only where no error is left.
    best = max(shortlist, key=lambda s: _width(s) ** 3 * (s.calinski_harabasz or 1e300))
    return best, "the best by silhouette and Calinski-Harabasz together"


def credible(table: list[Scores], n_rows: float, n_columns: int) -> list[Scores]:
    """The table without the k that may owe their scores to chance, as small clusters can."""

    def spike_gain(scores: Scores) -> float:
        fewest = scores.smallest_share * n_rows
        return _SPIKE_GAIN * fewest * n_columns if fewest < _SPIKE_ROWS else 0.0

    if table[0].bic is not None:
        surest = min(table, key=lambda scores: (scores.bic or 0.0) + spike_gain(scores))
        return [s for s in table if not spike_gain(s) or (s.bic or 0.0) >= (surest.bic or 0.0)]
    # By chance the silhouette stays level or rises as clusters shrink. Past real ones, it falls.
    most = max(_ALWAYS_CREDIBLE, n_rows / _SMALL_CLUSTER)
    least = min(_CLEAR, max(_WEAK, _STANDING_OUT * _width(table[-1])))
    is_real = any(scores.k > most and _width(scores) >= least for scores in table)
    return [scores for scores in table if is_real or scores.k <= most]


def promising(table: Sequence[Scores], lowest: float = 1 - 2 * _SHORTLIST) -> list[int]:
    """The present pick, then the highest peaks of the silhouette, down to a share of the best."""
    widths = np.array([_width(scores) for scores in table])
    # The silhouette rises as clusters shrink to a few entries, so the last k is never a peak.
    before, after = np.append(-1.0, widths[:-1]), np.append(widths[1:], np.inf)
    peaks = np.flatnonzero(
        (widths >= before) & (widths >= after) & (widths >= lowest * max(widths))
    )
    highest = peaks[np.argsort(-widths[peaks], kind="stable")[:_PEAKS]]
    return [pick(table)[0].k, *(table[peak].k for peak in highest if table[peak].bic is None)]


def weakness(picked: Scores, table: Sequence[Scores]) -> Message | None:
    """The warning that the silhouette gives the pick little support."""
    width = picked.silhouette if picked.bic is None else None
    distant = [_width(s) for s in table if not picked.k / 2 < s.k < 2 * picked.k]
    if width is not None and width < _WEAK:
        return Message(
            "No k gives well-separated clusters: the silhouette at k = {k:,} is only {width:.2f}. "
            "Choose k by what the clusters are for.",
            kind="weak-structure",
            k=picked.k,
            width=width,
        )
    if width is not None and len(distant) >= 4 and width < _STANDING_OUT * np.median(distant):
        return Message(
            "No k stands out: the silhouette is {width:.2f} at k = {k:,}, and typically "
            "{typical:.2f} far from it. Choose k by what the clusters are for.",
            kind="no-clear-k",
            k=picked.k,
            width=width,
            typical=np.median(distant),
        )
    return None


def at_the_end(picked: Scores, is_listed: bool, is_exact: bool) -> Message:
    """The warning that no larger k was tried. `is_exact` is said of the summary."""
    if is_listed:
        way = "Widen the range, or use {-k:auto}."
    elif picked.bic is not None:
        way = "The groups may not be normal, so that more components only trace their shapes."
    elif is_exact:
        way = "Try a larger {-k}."
    else:
        way = "Fit again with more {--max-entries} to try further."
    template = "The best k, {k:,}, is the largest that was tried. {way}"
    return Message(template, kind="largest-k", k=picked.k, way=Message(way))


def _width(scores: Scores) -> float:
    return scores.silhouette or 0.0
