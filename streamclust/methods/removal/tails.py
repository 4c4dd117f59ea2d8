"""Which sparse entries are the rims of clusters.

The rim of a normal group is sparse too. So each cluster is given a normal tail, and sparse rows are
outliers only where there are clearly more of them than those tails explain. Clean groups then lose
nothing, and the heavier a background is, the more closely it is cut off.
"""

from typing import NamedTuple

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.pairwise import STRIP_VALUES, pairwise_distances
from streamclust.methods.removal.even_background import in_even_background

_EXCESS = 1.5  # times the rows that the tails explain: more than that are a background
_SIGNIFICANCE = 0.001  # the chance of such an excess in clean groups
_LONGEST_TAIL = 0.02  # the most that a normal group loses: BIRCH's two radii, in a plane
_TRIMMED, _ROUNDS = 0.1, 20  # a cluster's radius is fitted without this share of its tail
_EFFICIENCY = 0.3  # of that fit: it is as precise as a plain mean of this share of the rows
_SHAPE_ENTRIES = 128  # of a cluster, from which its shape is estimated
_CANDIDATES = 4  # centres; the rim of a wide cluster may be nearer to a narrow one


class _Near(NamedTuple):
    clusters: Ints  # (m, c) nearest first
    squared: Floats  # (m, c) from each entry's mean


def with_rims(
    summary: Summary, centers: Floats, scale: Floats, dense: Flags, row_weight: float
) -> Flags:
    """The `dense` entries, and those that the clusters' tails explain."""
    from scipy.special import gammainc

    near = _nearest_centers(summary, centers, scale)
    tails = _tail_probabilities(summary, near, scale, dense, row_weight)
    suspects = np.flatnonzero(~dense & (tails <= _LONGEST_TAIL))
    suspects = suspects[np.argsort(tails[suspects], kind="stable")]
    found = np.cumsum(summary.weights[suspects]) / row_weight
    allowed = _EXCESS * tails[suspects] * summary.weights.sum() / row_weight
    # The incomplete gamma function is the tail of Poisson's distribution.
    excess = np.where(gammainc(found, allowed) < _SIGNIFICANCE, found - allowed, 0)
    kept = np.ones(summary.size, np.bool_)
    kept[suspects[: np.append(0, excess).argmax()]] = False
    return kept & (
        dense | ~in_even_background(summary, scale, near.clusters, dense, kept, row_weight)
    )


def _tail_probabilities(
    summary: Summary, near: _Near, scale: Floats, dense: Flags, row_weight: float
) -> Floats:
    """For each entry, the share of a normal cluster's rows that lie farther from their centre.

    Their squared distances have about a gamma distribution, in any number of columns.
    """
    from scipy.special import betainc, gammainc, gammainccinv

    count = int(near.clusters.max()) + 1
    squared, labels = near.squared + summary.radii(scale)[:, None] ** 2, near.clusters[:, 0]
    groups = [np.flatnonzero(dense & (labels == cluster)) for cluster in range(count)]
    shapes = np.array([_degrees_of_freedom(summary, members, scale) / 2 for members in groups])
    ends = gammainccinv(shapes, _TRIMMED)
    shortfall = gammainc(shapes + 1, ends) / (1 - _TRIMMED)  # of a mean without the tail
    inner = dense
    for _ in range(_ROUNDS):
        weights = summary.weights * inner
        totals = np.maximum(np.bincount(labels, weights, count), 1e-300)
        units = np.bincount(labels, weights * squared[:, 0], count) / totals / shortfall / shapes
        inner = squared[:, 0] <= (ends * units)[labels]
    with np.errstate(divide="ignore", over="ignore"):
        ratios = np.divide(squared, units[near.clusters], out=0 * squared, where=squared > 0)
    # A radius from few rows is uncertain, which turns the gamma distribution into Fisher's F.
    own = shapes[near.clusters]
    known = own * np.maximum(1, _EFFICIENCY * totals / row_weight)[near.clusters]
    tails: Floats = betainc(known, own, known / (known + ratios)).max(axis=1)
    return tails


def _degrees_of_freedom(summary: Summary, members: Ints, scale: Floats) -> float:
    """Those of a round group whose far rows thin out as fast: 1 for a line, and d for a ball."""
    own = summary.take(members[:: 1 + len(members) // _SHAPE_ENTRIES])
    if own.size == 0:
        return 1.0
    shares = own.weights / own.weights.sum()
    gaps = (own.means - np.einsum("m,md->d", shares, own.means)) * scale * np.sqrt(shares)[:, None]
    between = np.linalg.svd(gaps, compute_uv=False) ** 2
    within = np.sort(own.squared_deviations.sum(axis=0) * scale**2 / own.weights.sum())[::-1]
    variances = within + np.pad(between, (0, len(within) - len(between)))
    if not variances.any():
        return 1.0
    variances /= variances.sum()
    return float((variances**2).sum() / (variances**3).sum())


def _nearest_centers(summary: Summary, centers: Floats, scale: Floats) -> _Near:
    count, step = min(_CANDIDATES, len(centers)), max(16, STRIP_VALUES // len(centers))
    near = _Near(np.empty((summary.size, count), np.int64), np.empty((summary.size, count)))
    for start in range(0, summary.size, step):
        part = slice(start, start + step)
        gaps = pairwise_distances(summary.means[part], centers, Space(scale))
        near.clusters[part] = np.argsort(gaps, axis=1, kind="stable")[:, :count]
        near.squared[part] = np.take_along_axis(gaps, near.clusters[part], 1) ** 2
    return near
