"""Real groups that are sparse as a whole, because they are wider or smaller than the others."""

import numpy as np

from streamclust.arrays import Flags, Floats, Ints
from streamclust.core.summary import Summary
from streamclust.methods.method import STRAY_SHARE
from streamclust.methods.pairwise import STRIP_VALUES

_LEAST_GAIN = 0.5  # in log-likelihood per row, of a thin group over a background
_FLOOR = 1e-3  # of the background's variance, so that a constant column proves nothing alone


def thin_groups(summary: Summary, labels: Ints, scale: Floats, kept: Flags) -> Flags:
    """The entries of those clusters that are mostly not `kept`, and yet are no background.

    A background is spread evenly over the data's range, or normally around the data's middle.
    """
    sizes, losses = (np.bincount(labels, summary.weights * own) for own in (True, ~kept))
    suspects = np.flatnonzero((losses > sizes / 2) & (sizes > STRAY_SHARE * sizes.mean()))
    varied = np.flatnonzero(~summary.is_constant & (scale > 0))
    groups = [labels == cluster for cluster in suspects]
    strips = np.array_split(varied, 1 + len(varied) * summary.size // STRIP_VALUES)
    entropies = np.sum([_entropies(summary, columns, kept, groups) for columns in strips], axis=0)
    gains = entropies[:2].min() - entropies[2:] + np.log(losses[suspects] / losses.sum())
    # A few entries fit a normal shape by chance, which the BIC allows for.
    counts = np.bincount(labels)[suspects]
    is_group = gains > _LEAST_GAIN + len(varied) * np.log(counts + 2) / counts
    return np.isin(labels, suspects[is_group])


def _entropies(summary: Summary, columns: Ints, kept: Flags, groups: list[Flags]) -> Floats:
    """Minus the mean log-likelihood in these columns: of both backgrounds, and of each group."""
    points = summary.means[:, columns]
    inside = summary.squared_deviations[:, columns] / summary.weights[:, None]
    margins = np.sqrt(3 * inside)
    ranges = (points + margins).max(axis=0) - (points - margins).min(axis=0)

    def variances(members: Flags, around: Flags) -> Floats:
        middle = np.average(points[around], axis=0, weights=summary.weights[around])
        squared = (points[members] - middle) ** 2 + inside[members]
        means: Floats = np.average(squared, axis=0, weights=summary.weights[members])
        means += 1e-12 * ranges**2
        return means

    scatter = variances(~kept, kept)
    normals = [scatter, *(variances(members, members) + _FLOOR * scatter for members in groups)]
    entropies: Floats = np.log([ranges, *np.sqrt(2 * np.pi * np.e * np.array(normals))]).sum(axis=1)
    return entropies
