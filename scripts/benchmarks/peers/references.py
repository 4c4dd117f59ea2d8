"""Each method in memory, set up for accuracy rather than speed.

A function clusters `rows`, and returns the labels of `queries`. Where a method has no rule for a
new row, a query takes the label of its nearest row. No library has a well-kept k-medians or DIANA,
and the kmodes package is slow and often misses groups, so those follow their textbooks.
"""

import numpy as np

from scripts.benchmarks.peers.methods import CATEGORY_WEIGHT, by_fastcluster

WARD_ROWS = 2000
N_STEPS = 3  # of an iteration that starts from the result of k-means


def kmeans(rows, queries, n_clusters):
    return _lloyd(rows, n_clusters).predict(queries)


def kmedians(rows, queries, n_clusters):
    labels = _lloyd(rows, n_clusters).labels_
    for _ in range(N_STEPS):
        medians = np.array([np.median(rows[labels == own], axis=0) for own in np.unique(labels)])
        labels = _nearest(rows, medians, "manhattan")
    return _nearest(queries, medians, "manhattan")


def fasterpam(rows, queries, n_clusters):
    import kmedoids
    from sklearn.metrics import pairwise_distances

    found = kmedoids.fasterpam(pairwise_distances(rows), n_clusters, random_state=0, n_cpu=1)
    return _nearest(queries, rows[found.medoids])


def agglomerative(rows, queries, n_clusters, linkage):
    from sklearn.metrics import pairwise_distances

    condensed = pairwise_distances(rows)[np.triu(np.ones((len(rows),) * 2, bool), 1)]
    return by_fastcluster(condensed, n_clusters, linkage).labels[_nearest(queries, rows)]


def diana(rows, queries, n_clusters):
    from sklearn.metrics import pairwise_distances

    distances, labels = pairwise_distances(rows), np.zeros(len(rows), int)
    diameters = {0: distances.max()}
    for new in range(1, n_clusters):
        widest = max(diameters, key=diameters.get)
        members = np.flatnonzero(labels == widest)
        labels[members[_splinter_group(distances[np.ix_(members, members)])]] = new
        for own in (widest, new):
            diameters[own] = distances[np.ix_(labels == own, labels == own)].max()
    return labels[_nearest(queries, rows)]


def gaussian_mixture(rows, queries, n_clusters, covariance):
    from sklearn.mixture import GaussianMixture

    kind = {"diagonal": "diag"}.get(covariance, covariance)
    means = _lloyd(rows, n_clusters).cluster_centers_
    model = GaussianMixture(n_clusters, covariance_type=kind, means_init=means, random_state=0)
    return model.fit(rows).predict(queries)


def dbscan(rows, queries, **options):
    from sklearn.cluster import DBSCAN

    return DBSCAN(**options).fit_predict(rows)[_nearest(queries, rows)]


def hdbscan(rows, queries, **options):
    from sklearn.cluster import HDBSCAN
    from sklearn.metrics import pairwise_distances

    model = HDBSCAN(metric="precomputed", copy=False, **options)
    distances = pairwise_distances(rows.astype(np.float64))  # in float32 they are not symmetric
    return model.fit_predict(distances)[_nearest(queries, rows)]


def optics(rows, queries, **options):
    from sklearn.cluster import OPTICS
    from sklearn.metrics import pairwise_distances

    with np.errstate(divide="ignore"):  # by the distance between copies
        labels = OPTICS(metric="precomputed", **options).fit_predict(pairwise_distances(rows))
    return labels[_nearest(queries, rows)]


def kprototypes(rows, queries, n_clusters, n_numbers):
    """Huang's iteration, from k-means on indicators. The codes of categories follow the numbers."""
    n_values = int(max(own[:, n_numbers:].max() for own in (rows, queries))) + 1
    # A mismatch changes two indicators.
    indicators = np.eye(n_values, dtype=rows.dtype) * (CATEGORY_WEIGHT / 2) ** 0.5

    def points(own):
        codes = own[:, n_numbers:].astype(int)
        return np.hstack([own[:, :n_numbers], indicators[codes].reshape(len(own), -1)])

    def prototype(own):
        modes = [np.bincount(codes).argmax() for codes in own[:, n_numbers:].T.astype(int)]
        return np.append(own[:, :n_numbers].mean(axis=0), modes).astype(rows.dtype)

    labels = _lloyd(encoded := points(rows), n_clusters).labels_
    for _ in range(N_STEPS):
        centers = points(np.array([prototype(rows[labels == own]) for own in np.unique(labels)]))
        labels = _nearest(encoded, centers)
    return _nearest(points(queries), centers)


def _lloyd(rows, k):
    """The better of two starts, since k-means++ alone often leaves two groups with one centre."""
    from sklearn.cluster import KMeans

    few = rows[:WARD_ROWS]
    labels = agglomerative(few, few, k, "ward")
    means = np.array([few[labels == own].mean(axis=0) for own in np.unique(labels)])
    fits = [
        KMeans(k, init=init, n_init=1, random_state=0).fit(rows) for init in (means, "k-means++")
    ]
    return min(fits, key=lambda fit: fit.inertia_)


def _nearest(queries, rows, metric="euclidean"):
    from sklearn.metrics import pairwise_distances_argmin

    return pairwise_distances_argmin(queries, rows, metric=metric)


def _splinter_group(distances):
    has_left = np.zeros(len(distances), bool)
    to_rest, to_group = distances.sum(axis=1), np.zeros(len(distances))
    for n_left in range(len(distances) - 1):
        gains = to_rest / (len(distances) - n_left - 1) - to_group / max(n_left, 1)
        gains[has_left] = -np.inf
        if gains[leaving := gains.argmax()] <= 0:
            break
        has_left[leaving] = True
        to_rest -= distances[leaving]
        to_group += distances[leaving]
    return has_left
