"""Exact DBSCAN by blocks of distances, where scikit-learn's lists of neighbours would not fit."""

import numpy as np


def dbscan(rows, queries, eps, min_samples):
    """The label of each query's nearest core, or -1 if that is farther than `eps`."""
    rows, copies = np.unique(rows, axis=0, return_counts=True)

    def squared_distances(some, others):
        """A block of `some` at a time, each by one matrix product."""
        right = np.column_stack([-2 * others, np.ones_like(others[:, 0]), (others**2).sum(axis=1)])
        left = np.column_stack([some, (some**2).sum(axis=1), np.ones_like(some[:, 0])])
        return (left[start : start + 256] @ right.T for start in range(0, len(left), 256))

    counts = [copies[own <= eps**2].sum() for b in squared_distances(rows, rows) for own in b]
    cores = rows[np.array(counts) >= min_samples]
    if not len(cores):
        return np.full(len(queries), -1)

    labels = np.full(len(cores), -1)
    while len(reached := np.flatnonzero(labels < 0)[:1]):
        labels[reached] = label = labels.max() + 1
        while len(reached):
            waiting = np.flatnonzero(labels < 0)
            blocks = squared_distances(cores[reached], cores[waiting])
            reached = waiting[np.any([(block <= eps**2).any(axis=0) for block in blocks], axis=0)]
            labels[reached] = label

    return np.concatenate(
        [
            np.where(block.min(axis=1) <= eps**2, labels[block.argmin(axis=1)], -1)
            for block in squared_distances(queries, cores)
        ]
    )
