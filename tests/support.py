"""Data and comparisons that many tests share."""

import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from streamclust.arrays import Block, as_rows
from streamclust.tree.cftree import CFTree
from streamclust.tree.settings import TreeSettings

CORNERS = np.array([[0.0, 0.0], [10, 0], [0, 10], [10, 10]])


def blobs(n_rows=5000, centers=CORNERS, seed=0):
    """Unit-variance groups, without the few rows that stray halfway to another."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(len(centers), size=n_rows)
    return centers[groups] + rng.normal(size=(n_rows, centers.shape[1])).clip(-4, 4), groups


def same_partition(first, second):
    pairs = np.unique(np.column_stack([first, second]), axis=0)
    return len(pairs) == len(np.unique(first)) == len(np.unique(second))


def peak_bytes(call):
    """The most memory that a call holds at once.

    Other threads are traced too. They can only add, so the least of two runs counts.
    """
    call()  # compiling allocates too
    peaks = []
    for _ in range(2):
        tracemalloc.start()
        try:
            call()
            peaks.append(tracemalloc.get_traced_memory()[1])
        finally:
            tracemalloc.stop()
    return min(peaks)


def squared_error(rows, centers):
    return sum(
        ((part[:, None] - centers) ** 2).sum(axis=2).min(axis=1).sum()
        for part in np.array_split(np.asarray(rows, float), 1 + len(rows) // 5000)
    )


def grow(rows, weights=None, chunk=None, **settings):
    """A tree that has been given the rows, and is not flushed."""
    rows = as_rows(rows)
    tree = CFTree(TreeSettings(rows.shape[1], **{"max_entries": 256, **settings}))
    weights = np.ones(len(rows)) if weights is None else weights
    for start in range(0, len(rows), chunk or len(rows)):
        part = slice(start, start + (chunk or len(rows)))
        tree.add(Block(rows[part], weights[part], np.arange(len(rows))[part]))
    return tree


def identical(first, second):
    """Whether two summaries are equal to the last bit."""
    return all(np.array_equal(a, b) for a, b in zip(first, second, strict=True))


def as_table(rows, **more):
    return pa.table({**{"abcdefghijklmnop"[i]: rows[:, i] for i in range(rows.shape[1])}, **more})


def write(path, rows, row_group_size=None, **more):
    pq.write_table(as_table(rows, **more), path, row_group_size=row_group_size)
    return str(path)
