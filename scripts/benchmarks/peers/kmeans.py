"""k-means by other libraries. Each function clusters rows, and labels all of them."""

from functools import partial

import numpy as np

from scripts.benchmarks.peers.files import Found

BETULA = "betula-cluster"


def kmeans_peers(k, is_cosine=False, has_weights=False, with_lloyd=True):
    peers = {"faiss": partial(by_faiss, is_cosine=is_cosine), "MiniBatchKMeans": by_mini_batches}
    if not has_weights:
        peers[BETULA] = by_betula
    if with_lloyd:
        peers["KMeans"] = by_lloyd
    if is_cosine:
        peers = {name: partial(on_unit_rows, peer) for name, peer in peers.items()}
    return {name: partial(peer, k=k) for name, peer in peers.items()}


def betula(k, method="kmeans", feature="spherical", **options):
    from betula_cluster import Betula

    return Betula(k, method=method, feature=feature, max_leaves=max(2000, 4 * k), **options)


def by_betula(rows, k, **options):
    model = betula(k, **options)
    return Found(model.fit_predict(as_floats(rows)), model.cluster_centers_)


def by_faiss(rows, k, weights=None, is_cosine=False):
    import faiss

    rows = np.asarray(rows, np.float32)
    model = faiss.Kmeans(rows.shape[1], k, spherical=is_cosine, min_points_per_centroid=1)
    model.train(rows, weights=None if weights is None else weights.astype(np.float32))
    return Found(model.assign(rows)[1], model.centroids)


def by_lloyd(rows, k, weights=None):
    from sklearn.cluster import KMeans

    model = KMeans(k, max_iter=100, random_state=0).fit(as_floats(rows), sample_weight=weights)
    return Found(model.labels_, model.cluster_centers_)


def by_mini_batches(rows, k, weights=None):
    """On 100 random batches: its own `fit` spends minutes on millions of rows, drawing them."""
    from sklearn.cluster import MiniBatchKMeans

    rows, model = as_floats(rows), MiniBatchKMeans(k, random_state=0, compute_labels=False)
    for batch in np.random.default_rng(0).integers(len(rows), size=(100, max(1024, 3 * k))):
        model.partial_fit(rows[batch], sample_weight=None if weights is None else weights[batch])
    return Found(model.predict(rows), model.cluster_centers_)


def on_unit_rows(peer, rows, **options):
    return peer(unit_rows(rows), **options)


def unit_rows(rows):
    return rows / np.sqrt(np.einsum("ij,ij->i", rows, rows))[:, None]


def as_floats(rows):
    return np.asarray(rows, np.float32 if rows.itemsize < 8 else np.float64)


def nearest_by_faiss(rows, centers):
    import faiss

    return faiss.knn(np.asarray(rows, np.float32), np.asarray(centers, np.float32), 1)[1][:, 0]


def lloyd_with(centers):
    """A `KMeans` that predicts by these centres."""
    from sklearn.cluster import KMeans

    return KMeans(len(centers), init=centers, n_init=1, max_iter=1).fit(centers)


def nearest_by_lloyd(rows, centers):
    return lloyd_with(centers).predict(rows)
