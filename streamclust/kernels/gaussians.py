"""How likely rows are under each component of a Gaussian mixture.

Differences are taken first and in float64, so a far origin costs no precision. Cost for each row
and component: d^2 / 2 multiply-adds with full covariance, and d otherwise.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from streamclust.arrays import Floats, Ints, Rows
from streamclust.kernels.jit import inline, kernel
from streamclust.kernels.threads import run_split
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, if_less, load, store

_PANEL = 4 * CHUNK  # rows that are scored side by side
_STRIP_VALUES = 1 << 17  # scores that are held at once; a strip is a range of rows
_WORK_PER_STRIP = 1 << 31  # multiply-adds; Ctrl-C waits for a strip to end
_LEAST_LOG = -700.0  # under it, exp is slow and its result of no account


class Gaussians(NamedTuple):
    """A row's score under a component is `log_peak - |whitener (row - mean)|^2 / 2`."""

    means: Floats  # (k, d)
    whiteners: Floats  # (k, d, d) lower triangular, or their diagonals (k, d)
    log_peaks: Floats  # (k,) the log of the component's share times its density at its mean

    def scores(self, rows: Rows) -> Floats:
        """(k, n) the log of each component's share times its density at each row."""
        scores = np.empty((len(self.means), len(rows)))
        self._run(rows, scores, np.empty(0, np.int64))
        return scores

    def likeliest(self, rows: Rows) -> Ints:
        """Each row's best component, the first of equals; -1 where no score is finite."""
        labels = np.empty(len(rows), np.int64)
        for part in self.strips(len(rows), 1):
            self._run(rows[part], np.empty((0, 0)), labels[part])
        return labels

    def strips(self, n_rows: int, values_per_row: int) -> Iterator[slice]:
        """Ranges of rows that bound both memory and the time of one call."""
        step = min(_STRIP_VALUES // values_per_row, _WORK_PER_STRIP // self.whiteners.size)
        step = max(step, 4 * _PANEL)
        return (slice(start, start + step) for start in range(0, n_rows, step))

    def _run(self, rows: Rows, scores: Floats, labels: Ints) -> None:
        """Fill `scores` or `labels`, whichever is not empty."""
        factors = np.ascontiguousarray(self.whiteners).reshape(len(self.means), -1)

        def score_panels(start: int, stop: int) -> None:
            _score(rows, start, stop, self.means, factors, self.log_peaks, scores, labels)

        run_split(score_panels, -(-len(rows) // _PANEL), _PANEL * (factors.size + 64))


def to_probabilities(scores: Floats) -> Floats:
    """Turn scores (k, n) into probabilities in place, and return each row's log-likelihood.

    A row whose scores overflow has equal probabilities.
    """
    best = scores.max(axis=0)
    with np.errstate(invalid="ignore"):
        scores -= best
    totals = np.exp(np.fmax(scores, _LEAST_LOG, scores), scores).sum(axis=0)
    scores /= totals
    log_likelihoods: Floats = best + np.log(totals)
    return log_likelihoods


@kernel
def _score(
    rows: Rows,
    start: int,
    stop: int,
    means: Floats,
    factors: Floats,
    log_peaks: Floats,
    scores: Floats,
    labels: Ints,
) -> None:
    """Fill `labels` if there are any, or else `scores`, for a range of panels."""
    width = rows.shape[1]
    panel, gaps = np.zeros(width * _PANEL), np.empty(width * _PANEL)
    squared, best, winners = np.empty(_PANEL), np.empty(_PANEL), np.empty(_PANEL)
    for first in range(start * _PANEL, stop * _PANEL, _PANEL):
        count = min(_PANEL, len(rows) - first)
        for lane in range(count):
            for column in range(width):
                panel[np.uintp(column * _PANEL + lane)] = rows[np.uintp(first + lane), column]
        for lane in range(_PANEL):
            best[lane], winners[lane] = -np.inf, -1.0
        for component in range(len(means)):
            _whiten(panel, means[component], factors[component], gaps, squared)
            for at in range(0, _PANEL, CHUNK):
                own, held = load(squared, at) * -0.5 + log_peaks[component], load(best, at)
                if len(labels):
                    store(winners, at, if_less(held, own, component, load(winners, at)))
                    store(best, at, if_less(held, own, own, held))
                elif at < count:
                    _put(scores, component, first + at, own)
        for lane in range(count if len(labels) else 0):
            labels[first + lane] = int(winners[lane])


@inline
def _put(scores: Floats, component: int, row: int, values: Any) -> None:
    """Apart from the kernel, where each view of `scores` would be reference-counted."""
    store(scores[component], row, values)


@inline
def _whiten(panel: Floats, mean: Floats, factors: Floats, gaps: Floats, squared: Floats) -> None:
    """The squared Mahalanobis distances of a panel, whose rows lie column by column."""
    width, is_full = len(mean), len(factors) > len(mean)
    sum_a = sum_b = sum_c = sum_d = chunk_of(0.0)
    for column in range(width):
        at, factor = column * _PANEL, factors[column * (width + 1) if is_full else column]
        a, b = load(panel, at) - mean[column], load(panel, at + CHUNK) - mean[column]
        c = load(panel, at + 2 * CHUNK) - mean[column]
        d = load(panel, at + 3 * CHUNK) - mean[column]
        if is_full:
            store(gaps, at, a)
            store(gaps, at + CHUNK, b)
            store(gaps, at + 2 * CHUNK, c)
            store(gaps, at + 3 * CHUNK, d)
        a, b, c, d = a * factor, b * factor, c * factor, d * factor
        for earlier in range(column if is_full else 0):
            at, factor = earlier * _PANEL, factors[np.uintp(column * width + earlier)]
            a, b = fma(load(gaps, at), factor, a), fma(load(gaps, at + CHUNK), factor, b)
            c = fma(load(gaps, at + 2 * CHUNK), factor, c)
            d = fma(load(gaps, at + 3 * CHUNK), factor, d)
        sum_a, sum_b = fma(a, a, sum_a), fma(b, b, sum_b)
        sum_c, sum_d = fma(c, c, sum_c), fma(d, d, sum_d)
    store(squared, 0, sum_a)
    store(squared, CHUNK, sum_b)
    store(squared, 2 * CHUNK, sum_c)
    store(squared, 3 * CHUNK, sum_d)
