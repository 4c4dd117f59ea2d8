"""Labels are positions that last, and a hierarchy's leaves are the rows."""

import pickle

import numpy as np
import pytest
from scipy.cluster.hierarchy import cophenet, fcluster, linkage
from scipy.spatial.distance import cdist, pdist, squareform
from sklearn.cluster import AgglomerativeClustering

import streamclust
from streamclust import Birch
from tests.support import blobs, same_partition

PLACES = 40.0 * np.array([[0, 0], [1, 0], [0, 1.2], [1.5, 1.4], [3, 0], [0, 3.5], [4, 4]])


def rows_at(places, seed=0):
    return blobs(150 * len(places), PLACES[places], seed=seed)[0]


@pytest.mark.parametrize(
    "options",
    [
        {"n_clusters": 4},
        {"n_clusters": 4, "method": "clara"},
        {"n_clusters": 4, "method": "gmm"},
        {"n_clusters": 4, "method": "agglomerative"},
        {"n_clusters": AgglomerativeClustering(4)},
    ],
)
@pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")
def test_a_new_cluster_takes_the_position_of_the_one_that_it_replaces(options):
    birch, places, seen = Birch(half_life=200, max_entries=200, **options), [0, 1, 2, 3], []
    for step, (slot, place) in enumerate([(0, 0), (1, 4), (3, 5), (0, 6)]):
        places[slot] = place
        seen += [rows_at(places, step + seed) for seed in range(0, 80, 10)]
        for batch in seen[-8:]:
            birch.partial_fit(batch)
        birch = pickle.loads(pickle.dumps(birch))
        if step == 0:
            first = birch.predict(PLACES[places])
        assert (birch.predict(PLACES[places]) == first).all()
        assert (birch.labels_ == cdist(batch, birch.cluster_centers_).argmin(axis=1)).all()
        assert (birch.cluster_ids_[birch.labels_] == birch.model_.predict(batch)).all()
        assert birch.cluster_ids_[first[slot]] == (3 + step if step else first[slot])
        assert (birch.subcluster_labels_ == birch.predict(birch.subcluster_centers_)).all()
    if hasattr(birch, "predict_proba"):
        assert (birch.predict_proba(batch).argmax(axis=1) == birch.labels_).all()
    if hasattr(birch, "medoid_indices_"):
        assert (np.concatenate(seen)[birch.medoid_indices_] == birch.cluster_centers_).all()


@pytest.mark.parametrize("seed", range(3))
def test_positions_last_when_k_is_changed(seed):
    birch = Birch(7).fit(rows_at(range(7), seed))
    for k, method in [(6, "kmeans"), (5, "agglomerative"), (6, "kmeans"), (7, "clara")]:
        centers = birch.cluster_centers_
        birch.set_params(n_clusters=k, method=method)
        distances = cdist(centers[:k], birch.cluster_centers_)
        old, new = np.nonzero(distances < 2)
        assert len(old) >= 3
        assert (old == new).all()
        assert (birch.cluster_ids_[birch.predict(PLACES)] == birch.model_.predict(PLACES)).all()
    birch.set_params(n_clusters=None, method="kmeans")
    assert (birch.predict(PLACES) == birch.transform(PLACES).argmin(axis=1)).all()


@pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")
def test_positions_last_while_density_clusters_come_and_go():
    birch, before = Birch(method="dbscan", eps=3, min_samples=10, half_life=150), {}
    for step, places in enumerate([[0, 1, 2], [0, 1, 2, 3, 4], [1, 3, 4], [4, 1, 5, 6]]):
        for seed in range(4):
            birch.partial_fit(rows_at(places, 4 * step + seed))
        now = dict(zip(places, birch.predict(PLACES[places]), strict=True))
        assert sorted(now.values()) == list(range(len(places)))
        assert all(now[at] == old for at, old in before.items() if at in now and old < len(now))
        np.testing.assert_allclose(birch.cluster_centers_[[*now.values()]], PLACES[places], atol=1)
        assert birch.predict([[-500, -500]]) == -1
        before = now


def test_labels_are_never_those_of_earlier_clusters():
    rows = rows_at(range(4))
    assert Birch(4).partial_fit(rows).set_params(n_clusters=2).labels_.max() == 1
    large = np.tile(rows, (1 + 100_000 // len(rows), 1))
    birch = Birch(4).fit(large)
    assert birch.set_params(n_clusters=2).labels_.max() == 1
    del large  # which frees it, since the estimator does not keep it
    with pytest.raises(AttributeError, match="Use predict"):
        _ = birch.set_params(n_clusters=3).labels_


@pytest.mark.parametrize("rule", ["ward", "average", "single", "diana"])
def test_the_leaves_of_an_exact_hierarchy_are_the_rows(rule):
    rows = rows_at(range(4))
    if rule == "diana":
        birch, expected = Birch(4, method="diana"), streamclust.diana(squareform(pdist(rows)))
    else:
        birch, expected = Birch(4, method="agglomerative", linkage=rule), linkage(rows, rule)
    for batch in np.array_split(rows, 7):
        birch.partial_fit(batch)
    np.testing.assert_allclose(cophenet(birch.linkage_matrix_), cophenet(expected))
    assert (birch.subcluster_centers_ == rows).all()
    assert (birch.subcluster_labels_ == birch.predict(rows)).all()
    assert (birch.transform(rows).argmin(axis=1) == np.arange(len(rows))).all()


@pytest.mark.parametrize("options", [{"max_entries": 100}, {"remove_outliers": True}, {}])
def test_otherwise_the_leaves_are_the_clustered_entries(options):
    rows = rows_at(range(4))
    rows = np.concatenate([rows[:50], [[20, 20]], rows])
    birch = Birch(4, method="agglomerative", **options).fit(rows)
    labels = birch.subcluster_labels_
    assert same_partition(fcluster(birch.linkage_matrix_, 4, "maxclust"), labels[labels >= 0])
