"""The innermost valleys of a reachability plot (Ankerst, Breunig, Kriegel and Sander, 1999).

A valley runs from a steep descent to a steep rise. Its end is corrected by predecessors (Schubert
and Gertz, 2018), and where the paper is open to two readings, this follows scikit-learn's results.
"""

from dataclasses import dataclass

import numpy as np

from streamclust.arrays import Flags, Floats, Ints

_STEEP = 0.95  # a step is steep if its lower end is at most this share of its higher one: 1 - xi
_BITS = 36  # of a height that count


@dataclass
class _Descent:
    start: int
    end: int
    ridge: float = 0.0  # the greatest height since


def valleys(
    plot: Floats, widths: Floats, sources: Ints, min_samples: float, min_cluster_size: float
) -> Ints:
    """A label for each position, or -1. It holds `widths` rows, and was reached from `sources`."""
    heights = _rounded(np.append(plot, np.inf))
    running = np.concatenate([[0], np.cumsum(widths)])
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = heights[:-1] / heights[1:]
    climbs, drops = ratios <= _STEEP, ratios >= 1 / _STEEP  # the steep steps
    rises, falls = ratios < 1, ratios > 1
    labels = np.full(len(plot), -1)
    descents: list[_Descent] = []  # those that may still begin a valley
    resume = 0
    for start in np.flatnonzero(climbs | drops).tolist():
        if start < resume:
            continue
        ridge = heights[resume : start + 1].max()
        descents = [open_ for open_ in descents if ridge <= heights[open_.start] * _STEEP]
        if ridge == np.inf:
            descents = []
        for descent in descents:
            descent.ridge = max(descent.ridge, ridge)
        if drops[start]:
            end = _end_of_slope(start, drops, rises, widths, min_samples)
            descents.append(_Descent(start, end))
        else:
            end = _end_of_slope(start, climbs, falls, widths, min_samples)
            for descent in reversed(descents):
                if heights[end + 1] * _STEEP < descent.ridge:
                    continue
                first, last = _trimmed(heights, sources, descent, start, end)
                is_heavy = running[last + 1] - running[first] >= min_cluster_size * (1 - 1e-12)
                if last >= start and is_heavy and labels[first : last + 1].max() < 0:
                    labels[first : last + 1] = first
        resume = end + 1
    return labels


def _rounded(heights: Floats) -> Floats:
    """One distance, computed in two ways, must make a level step."""
    fractions, exponents = np.frexp(heights)
    rounded: Floats = np.ldexp(np.round(fractions * 2.0**_BITS), exponents - _BITS)
    return rounded


def _end_of_slope(start: int, steep: Flags, contrary: Flags, widths: Floats, most: float) -> int:
    """A slope ends where it turns, or goes on gently for more than `most` rows."""
    end, gentle = start, 0.0
    for position in range(start, len(steep)):
        if steep[position]:
            end, gentle = position, 0.0
            continue
        gentle += widths[position]
        if contrary[position] or gentle > most:
            break
    return end


def _trimmed(
    heights: Floats, sources: Ints, descent: _Descent, rise_start: int, last: int
) -> tuple[int, int]:
    """A valley's first and last positions, with its higher side cut down to the lower one."""
    first = descent.start
    left, right = heights[first], heights[last + 1]
    if left * _STEEP >= right:
        while first < descent.end and heights[first + 1] > right:
            first += 1
    elif right * _STEEP >= left:
        while last > rise_start and heights[last - 1] > left:
            last -= 1
    # A last position that was reached from outside the valley is not part of it.
    while last >= rise_start and heights[last] >= heights[first] and sources[last] < first:
        last -= 1
    return first, last
