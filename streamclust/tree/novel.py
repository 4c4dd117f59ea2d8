"""Find the rows of a block that the entries so far do not stand for, as in sorted data.

In many columns, a new group's rows are only a little farther from the old entries than those
entries' own rows are. No entry sees a reason to reject its few, so the group would be scattered.
It shows only in the block as a whole, whose residuals then share directions. Such a block is
divided by itself, and each part that fits its rows better than the old entries becomes an entry.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from streamclust.arrays import Block, Flags, Floats, Ints, Rows, read_only
from streamclust.core.summary import Summary
from streamclust.kernels.distances import dot, squared_distances_to
from streamclust.kernels.jit import kernel
from streamclust.kernels.vectors import CHUNK, chunk_of, fma, load, prefetch, store, total
from streamclust.tree.insert import nearest_entries
from streamclust.tree.nodes import Level, evenly

_FEWEST_COLUMNS = 5  # in fewer, a new group adds so much error that the entries reject it
_PAIRS = 512  # of neighbouring rows are tested, which costs about 1% of inserting a block
_ROWS_PER_PAIR = 32  # in the closer test of a long block, which finds a group while it is rare
_RUN = 128  # rows round the pair that agrees most, which may be all that the sample has of a group
_SIGNIFICANT = 4.0  # standard deviations; a false alarm costs only time
_SAMPLES_PER_PART = 8
_AHEAD = 16  # rows of a sample are fetched early, since they lie far apart in memory


def has_novel_rows(entries: Summary, levels: list[Level], rows: Rows, scale: Floats) -> bool:
    """Whether `rows` differ from the rows so far, in a way that the entries do not explain."""
    if entries.width < _FEWEST_COLUMNS or len(rows) < 2 or entries.is_exact:
        return False

    def share_directions(n_pairs: int, means: Floats, nearest: Callable[[Ints], Ints]) -> bool:
        ids = _even_pairs(min(n_pairs, len(rows) // 2), len(rows))
        agree, best = _compare_residuals(rows, ids, means, nearest(ids), scale)
        if not agree:
            ids = np.arange(max(0, best - _RUN // 2), min(len(rows) // 2 * 2, best + _RUN // 2))
            agree, _ = _compare_residuals(rows, ids, means, nearest(ids), scale)
        return agree

    # Shuffled rows stop at the first test, about the mean of all, which needs no search.
    return share_directions(_PAIRS, levels[-1].means, np.zeros_like) and share_directions(
        max(_PAIRS, len(rows) // _ROWS_PER_PAIR),
        entries.means,
        lambda ids: nearest_entries(entries, levels, rows, ids, scale),
    )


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


@functools.lru_cache(maxsize=4)
def _even_pairs(count: int, n_rows: int) -> Ints:
    firsts = 2 * evenly(count, n_rows // 2)
    return np.column_stack([firsts, firsts + 1]).ravel()


@kernel
def _compare_residuals(
    rows: Rows, ids: Ints, means: Floats, which: Ints, scale: Floats
) -> tuple[bool, int]:
    """Whether the residuals of `rows[ids]` from `means[which]` agree by more than chance.

    The rows come in pairs of neighbours. The dot products within the pairs show short runs of a
    group, and those across all pairs show a group that is spread over the block. For independent
    rows, each product averages zero and has the same variance. The first row of the pair with
    the greatest product is returned too.
    """
    sums = np.zeros((2, len(scale)))
    within = deviation = 0.0
    best, most = ids[0], 0.0
    for pair in range(0, len(ids), 2):
        products, upcoming = chunk_of(0.0), ids[min(pair + _AHEAD, len(ids) - 2) :]
        for column in range(0, len(scale), CHUNK):
            prefetch(rows[upcoming[0]], column * rows.itemsize)
            prefetch(rows[upcoming[1]], column * rows.itemsize)
            factor = load(scale, column)
            a = (load(rows[ids[pair]], column) - load(means[which[pair]], column)) * factor
            b = (load(rows[ids[pair + 1]], column) - load(means[which[pair + 1]], column)) * factor
            store(sums[0], column, load(sums[0], column) + a)
            store(sums[1], column, load(sums[1], column) + b)
            products = fma(a, b, products)
        product = total(products)
        within, deviation = within + product, math.hypot(deviation, product)
        if product > most:
            best, most = ids[pair], product
    across = dot(sums[0], sums[1]) / math.sqrt(len(ids) / 2)
    return max(within, across) > _SIGNIFICANT * deviation, best
