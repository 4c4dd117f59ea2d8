"""The other methods, by other libraries. Each function clusters rows, and labels all of them."""

import numpy as np

from scripts.benchmarks.peers.files import Found
from scripts.benchmarks.peers.kmeans import betula, nearest_by_faiss

CATEGORY_WEIGHT = 0.5  # streamclust's default, and the peers' on z-scores


def by_one_batch(rows, k):
    from onebatch import OneBatchPAM

    model = OneBatchPAM(n_medoids=k, random_state=0).fit(rows)
    return Found(model.labels_, model.cluster_centers_)


def by_sampled_fasterpam(rows, k):
    import kmedoids
    from sklearn.metrics import pairwise_distances

    sample = rows[np.random.default_rng(0).choice(len(rows), 10_000, replace=False)]
    medoids = sample[kmedoids.fasterpam(pairwise_distances(sample), k, random_state=0).medoids]
    return Found(nearest_by_faiss(rows, medoids), medoids)


def by_betula_medoids(rows, k):
    """Its centres are not rows, so each moves to the nearest row."""
    centers = betula(k, "kmedoids").fit(rows).cluster_centers_
    medoids = rows[nearest_by_faiss(centers, rows)]
    return Found(nearest_by_faiss(rows, medoids), medoids)


def by_fastcluster(rows, k, linkage, routine="linkage"):
    import fastcluster
    from scipy.cluster.hierarchy import fcluster

    merges = getattr(fastcluster, routine)(rows, linkage)
    merges[:, 2] = np.arange(len(merges))  # so that the cut takes back the last k - 1 merges
    return Found(fcluster(merges, k, "maxclust"))


def by_gaussian_mixture(rows, k):
    from sklearn.mixture import GaussianMixture

    return Found(GaussianMixture(k, random_state=0).fit_predict(rows))


def by_betula_hdbscan(rows, **sizes):
    return Found(betula(1, "hdbscan", **sizes).fit_predict(rows))


def by_fast_hdbscan(rows, **sizes):
    from fast_hdbscan import HDBSCAN

    return Found(HDBSCAN(**sizes).fit_predict(rows))


def by_parallel_dbscan(rows, eps, min_samples):
    from dbscan import DBSCAN

    return Found(DBSCAN(rows, eps, min_samples)[0])


def by_optics(rows, eps, min_samples):
    from sklearn.cluster import OPTICS

    model = OPTICS(min_samples=min_samples, max_eps=eps, cluster_method="dbscan")
    return Found(model.fit_predict(rows))


def encoded(table):
    """A table's numbers as z-scores, and its categories as codes. A missing value is a category."""
    import pyarrow as pa

    numbers, codes = [], []
    for column in (column.combine_chunks() for column in table.columns):
        if pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            values = np.from_dlpack(column)
            numbers.append((values - values.mean()) / values.std())
        else:
            text = column.cast(pa.string())
            codes.append(np.from_dlpack(text.dictionary_encode("encode").indices))
    return np.reshape(numbers, (len(numbers), len(table))).T, np.column_stack(codes)


def by_kmodes(table, k, **options):
    from kmodes.kmodes import KModes

    return Found(KModes(k, random_state=0, **options).fit(encoded(table)[1]).labels_)


def by_kprototypes(table, k):
    """With one start, not its default ten, so that it runs faster."""
    from kmodes.kprototypes import KPrototypes

    rows, categorical = _mixed_rows(table)
    model = KPrototypes(k, n_init=1, gamma=CATEGORY_WEIGHT, random_state=0)
    return Found(model.fit(rows, categorical=categorical).labels_)


def by_betula_prototypes(table, k):
    from betula_cluster import KPrototypes

    rows, categorical = _mixed_rows(table)
    return Found(KPrototypes(k, categorical, gamma=CATEGORY_WEIGHT).fit_predict(rows))


def _mixed_rows(table):
    numbers, codes = encoded(table)
    rows = np.ascontiguousarray(np.hstack([numbers, codes]), np.float64)
    return rows, list(range(numbers.shape[1], rows.shape[1]))
