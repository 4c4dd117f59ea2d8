"""Find the rows of a block that the entries so far do not stand for, as in sorted data.

In many columns, a new group's rows are only a little farther from the old entries than those
entries' own rows are. No entry sees a reason to reject its few, so the group would be scattered.
It shows only in the block as a whole, whose residuals then share directions. Such a block is
divided by itself, and each part that fits its rows better than the old entries becomes an entry.
"""

import math

import numpy as np

from streamclust.arrays import Block, Flags, Floats, Ints, Rows, read_only
from streamclust.core.summary import Summary
from streamclust.kernels.distances import dot, squared_distances_to
from streamclust.kernels.jit import kernel
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, load, store, total
from streamclust.tree.insert import nearest_entries
from streamclust.tree.nodes import Level, evenly

_FEWEST_COLUMNS = 5  # in fewer, a new group adds so much error that the entries reject it
_PAIRS = 512  # of neighbouring rows are tested, which costs about 1% of inserting a block
_SIGNIFICANT = 4.0  # standard deviations; a false alarm costs only time
_SAMPLES_PER_PART = 8


def has_novel_rows(entries: Summary, levels: list[Level], rows: Rows, scale: Floats) -> bool:
    """Whether a sample of `rows` differs from the rows so far in a way that the entries miss."""
    if entries.width < _FEWEST_COLUMNS or entries.is_exact:
        return False
    n_pairs = len(rows) // 2
    ids = (2 * evenly(min(_PAIRS, n_pairs), n_pairs)[:, None] + (0, 1)).ravel()
    # Shuffled rows stop at the first test, about the mean of all, which needs no search.
    if not _share_directions(rows, ids, levels[-1].means, np.zeros_like(ids), scale):
        return False
    nearest = nearest_entries(entries, levels, rows, ids, scale)
    return _share_directions(rows, ids, entries.means, nearest, scale)


def fit_better(
    parts: Summary,
    order: Ints,
    sizes: Ints,
    block: Block,
    entries: Summary,
    levels: list[Level],
    scale: Floats,
) -> Flags:
    """For each part, whether a sample of its rows is nearer to its mean than to the `entries`.

    `order` lists the block's rows part by part, and `sizes` counts them.
    """
    counts = np.minimum(sizes, _SAMPLES_PER_PART)
    owners = np.repeat(np.arange(parts.size), counts)
    ranks = np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]
    ids = order[(np.cumsum(sizes) - sizes)[owners] + ranks * sizes[owners] // counts[owners]]
    rows, weights = read_only(block.rows[ids]), block.weights[ids]
    nearest = nearest_entries(entries, levels, block.rows, ids, scale)
    to_entry = squared_distances_to(rows, entries.means, nearest, scale)
    to_part = squared_distances_to(rows, parts.means, owners, scale)
    # A row pulls its own part's mean nearer by this factor, which must not count as a better fit.
    pull = 1 - weights / parts.weights[owners]
    return np.bincount(owners, weights * (to_entry * pull**2 - to_part)) > 0


@kernel
def _share_directions(rows: Rows, ids: Ints, means: Floats, which: Ints, scale: Floats) -> bool:
    """Whether the residuals of `rows[ids]` from `means[which]` agree by more than chance.

    The rows come in pairs of neighbours. The dot products within the pairs show short runs of a
    group, and those across all pairs show a group that is spread over the block. For independent
    rows, each product averages zero and has the same variance.
    """
    sums = np.zeros((2, len(scale)))
    within = deviation = 0.0
    for pair in range(0, len(ids), 2):
        products = chunk_of(0.0)
        for column in range(0, len(scale), CHUNK):
            factor = load(scale, column)
            a = (load(rows[ids[pair]], column) - load(means[which[pair]], column)) * factor
            b = (load(rows[ids[pair + 1]], column) - load(means[which[pair + 1]], column)) * factor
            store(sums[0], column, load(sums[0], column) + a)
            store(sums[1], column, load(sums[1], column) + b)
            products = fma(a, b, products)
        within, deviation = within + total(products), math.hypot(deviation, total(products))
    across = dot(sums[0], sums[1]) / math.sqrt(len(ids) / 2)
    return bool(max(within, across) > _SIGNIFICANT * deviation)
