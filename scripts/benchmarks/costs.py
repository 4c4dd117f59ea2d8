"""What a clustering costs, by other libraries, so that streamclust does not mark its own work.

Lower is better. Most functions take the data, and return a function that scores a `Found`.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import logsumexp
from scipy.stats import multivariate_normal
from sklearn.metrics import (
    adjusted_rand_score,
    pairwise_distances_argmin,
    pairwise_distances_argmin_min,
)

PARTITION_ROWS, MIXTURE_ROWS = 5_000_000, 200_000  # the most that are scored


def squared_error(rows, centers):
    rows, centers = np.asarray(rows, np.float64), np.asarray(centers, np.float64)
    return float(((rows - centers[pairwise_distances_argmin(rows, centers)]) ** 2).sum())


def partition_error(rows, weights=None):
    """The squared distances to the clusters' means."""
    scored = evenly(rows, PARTITION_ROWS)
    rows = rows[scored] - rows[scored].mean(axis=0, dtype=np.float64)
    weights = np.ones(len(rows)) if weights is None else weights[scored]
    total = weights @ np.einsum("ij,ij->i", rows, rows)

    def cost(found):
        members = csr_array((weights, found.labels[scored], np.arange(len(rows) + 1))).T
        sizes = np.maximum(members.sum(axis=1), 1e-300)
        return total - ((members @ rows) ** 2).sum(axis=1) @ (1 / sizes)

    return cost


def mean_distance(rows, metric="euclidean"):
    """To the nearest centre."""

    def cost(found):
        centers = np.asarray(found.centers, np.float64)
        return pairwise_distances_argmin_min(rows, centers, metric=metric)[1].mean()

    return cost


def mixture_loss(rows):
    """Minus the mean log-likelihood, under a Gaussian for each cluster."""
    scored = evenly(rows, MIXTURE_ROWS)
    rows = rows[scored]

    def cost(found):
        labels = found.labels[scored]
        parts = [rows[labels == label] for label in np.unique(labels)]
        scores = [
            multivariate_normal(own.mean(axis=0), np.cov(own.T), allow_singular=True).logpdf(rows)
            + np.log(len(own) / len(rows))
            for own in parts
            if len(own) > rows.shape[1]
        ]
        return -logsumexp(scores, axis=0).mean()

    return cost


def disagreement(truth):
    """One over the adjusted Rand index with the true labels."""
    return lambda found: 1 / max(adjusted_rand_score(truth, found.labels), 1e-3)


def mismatches(numbers, codes, category_weight):
    """The squared distances to the clusters' means, and the weighted mismatches with the modes."""
    numeric_cost = partition_error(numbers)

    def cost(found):
        parts = [codes[found.labels == label] for label in np.unique(found.labels)]
        matches = sum(np.bincount(column).max() for own in parts for column in own.T)
        return numeric_cost(found) + category_weight * (codes.size - matches)

    return cost


def evenly(rows, most):
    return slice(None, None, -(-len(rows) // most))
