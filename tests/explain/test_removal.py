import numpy as np
import pyarrow as pa
import pytest
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

import streamclust
from datasets.generate import make_centers, make_groups
from streamclust import Birch, OptionError
from streamclust.arrays import as_rows
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.phase_two import cluster_summary
from streamclust.options import Options
from tests.support import CORNERS, blobs, same_partition, write


def scattered(n_rows=3000, n_far=30):
    """Blobs, followed by rows that are scattered far off to one side."""
    rows, groups = blobs(n_rows)
    return np.concatenate([rows, np.random.default_rng(1).uniform(50, 900, (n_far, 2))]), groups


def test_the_noisy_grid():
    centers = make_centers("grid", 100, 2)
    rows, truth = next(make_groups(centers, 60_000, seed=5, noise=0.1))
    model = streamclust.fit(rows, 100, remove_outliers=True)
    removed = model.assign(rows).table["cluster"].to_numpy() == -1
    assert cdist(centers, model.centers).min(axis=1).max() < 0.3
    assert removed[cdist(rows, centers).min(axis=1) > 3].mean() > 0.7
    assert removed[truth >= 0].mean() < 0.04
    assert model.noise_weight == pytest.approx(removed.sum(), rel=0.1)


@pytest.mark.parametrize(
    "options",
    [
        {"method": "kmeans", "refine": 2},
        {"method": "kmedians", "refine": 1},
        {"method": "clara", "refine": 2},
        {"method": "gmm", "refine": 1},
        {"method": "agglomerative", "linkage": "single"},
        {"method": "diana"},
        {"method": "kmeans", "n_clusters": "2..8"},
    ],
)
def test_noise_moves_no_centre_and_is_counted(tmp_path, options):
    rows, groups = scattered()
    data, path = write(tmp_path / "data.parquet", rows), tmp_path / "model"
    fixed = {"scale": "none", "max_entries": 300, "remove_outliers": True, "n_clusters": 4}
    streamclust.fit(data, model=path, labels=tmp_path / "labels.csv", **fixed | options)
    model = streamclust.load(path)
    labels = model.assign(data).table["cluster"].to_numpy()
    assert (labels[3000:] == -1).all()
    assert adjusted_rand_score(labels[:3000][labels[:3000] >= 0], groups[labels[:3000] >= 0]) > 0.99
    assert cdist(CORNERS, model.centers).min(axis=1).max() < 0.3
    assert model.to_dict()["noise"]["weight"] == (labels == -1).sum() < 330
    assert model.weights.tolist() == np.bincount(labels[labels >= 0]).tolist()


def removed(rows, count, weights=None, **options):
    birch = Birch(count, remove_outliers=True, **options)
    return birch.fit(rows, sample_weight=weights).labels_ < 0


@pytest.mark.parametrize(
    ("n_rows", "width"), [(100, 2), (2000, 1), (2000, 2), (100_000, 2), (2000, 5), (1500, 100)]
)
@pytest.mark.filterwarnings("ignore:.*almost alone")
@pytest.mark.parametrize("is_slanted", [False, True])
def test_clean_clusters_keep_their_rims(n_rows, width, is_slanted):
    rng = np.random.default_rng(width)
    rows = rng.normal(size=(n_rows, width))
    if is_slanted:
        rows = rows / np.arange(1, width + 1) @ np.linalg.qr(rng.normal(size=(width, width)))[0]
    rows[:, 0] += 25 * rng.integers(4, size=n_rows)
    assert removed(rows, 4, max_entries=1000).mean() < 0.002


def test_many_small_clusters_keep_their_rims():
    assert removed(blobs(1500, 3 * make_centers("grid", 64, 2))[0], 64).mean() < 0.002


@pytest.mark.parametrize("width", [2, 20])
@pytest.mark.parametrize(("n_thin", "spread"), [(100, 1), (300, 3)])
def test_a_small_or_wide_group_is_no_background(width, n_thin, spread):
    rng = np.random.default_rng(0)
    groups = np.repeat([0, 1, 2], [1400, 1400, n_thin])
    rows = rng.normal(size=(len(groups), width)) * np.where(groups == 2, spread, 1)[:, None]
    rows[:, :2] += 30 * np.eye(3, 2)[groups]
    labels = Birch(3, remove_outliers=True).fit_predict(rows)
    assert labels.min() == 0
    assert same_partition(labels, groups)


@pytest.mark.parametrize("width", [2, 12])
@pytest.mark.parametrize("is_even", [True, False])
@pytest.mark.parametrize("count", [3, 5])
def test_a_background_is_removed_even_with_clusters_to_spare(width, is_even, count):
    rng = np.random.default_rng(0)
    rows, shape = blobs(2000, 15 * np.eye(3, width))[0], (200, width)
    background = rng.uniform(-30, 40, shape) if is_even else rng.normal(5, 30, shape)
    noise = removed(np.vstack([background, rows]), count)
    assert noise[:200].mean() > 0.9
    assert noise[200:].mean() < 0.01


@pytest.mark.filterwarnings("ignore:.*removed as outliers")
def test_a_background_that_takes_most_entries_does_not_set_the_standard():
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.uniform(-20, 120, (6000, 2)), blobs(14_000, 10 * CORNERS)[0]])
    noise = removed(rng.permutation(rows), 4, max_entries=1000)
    assert noise.mean() == pytest.approx(0.3, abs=0.02)


@pytest.mark.parametrize("unit", [1e-4, 250])
def test_the_unit_of_weights_removes_no_other_rows(unit):
    rng = np.random.default_rng(0)
    rows = np.vstack([blobs(1500)[0], rng.uniform(-10, 20, (100, 2))])
    weights = rng.lognormal(0, 1, 1600)
    noise = removed(rows, 4, weights)
    assert (removed(rows, 4, unit * weights) == noise).all()
    assert noise[:1500].mean() < 0.02 < 0.5 < noise[1500:].mean()


def test_recluster_turns_it_on_and_off_and_ingest_keeps_the_ids():
    rows = scattered()[0]
    model = streamclust.fit(rows, 4, scale="none", remove_outliers=True, outlier_factor=12)
    before = model.assign(CORNERS).table["cluster"]
    assert model.ingest(blobs(500, seed=3)[0]).assign(CORNERS).table["cluster"] == before
    assert model.recluster(3).noise_weight == 30
    assert model.recluster(1, remove_outliers=False).noise_weight == 0
    assert not model.recluster(method="hdbscan").options.remove_outliers


def test_birch_labels_noise_and_far_new_rows():
    rows = scattered()[0]
    birch = Birch(4, remove_outliers=True, outlier_factor=4).partial_fit(rows)
    assert (birch.labels_[3000:] == -1).all()
    birch.partial_fit(rows[-5:] + 1000)
    assert birch.predict([[-40, -40], [0, 0]])[0] == -1
    assert cdist(CORNERS, birch.cluster_centers_).min(axis=1).max() < 0.2
    assert set(birch.subcluster_labels_) == {-1, 0, 1, 2, 3}


def test_another_estimator_s_noise_is_no_cluster():
    birch = Birch(DBSCAN(1.0, min_samples=10)).fit(scattered()[0])
    assert birch.cluster_ids_.tolist() == [0, 1, 2, 3]
    assert (birch.labels_[3000:] == -1).all()


@pytest.mark.filterwarnings("ignore:One cluster holds")
def test_copies_of_a_row_are_dense_and_do_not_make_the_rest_sparse():
    rows = np.concatenate([blobs(1000)[0], np.full((9000, 2), 30.0)])
    labels = Birch(5, remove_outliers=True, outlier_factor=4).fit_predict(rows)
    assert (labels == -1).mean() < 0.005
    assert (Birch(1, remove_outliers=True).fit_predict(np.ones((5, 2))) == 0).all()


def test_pointless_options_are_refused():
    with pytest.raises(OptionError, match="finds noise itself"):
        streamclust.fit(CORNERS, method="hdbscan", remove_outliers=True)
    with pytest.raises(OptionError, match="needs remove_outliers=True"):
        streamclust.fit(CORNERS, 2, outlier_factor=3)


def test_only_a_mixture_gives_probabilities():
    rows = blobs(400, CORNERS * 0.4)[0]
    birch = Birch(4, method="gmm").fit(rows)
    probabilities = birch.predict_proba(rows)
    np.testing.assert_allclose(probabilities.sum(axis=1), 1)
    assert (birch.cluster_ids_[probabilities.argmax(axis=1)] == birch.labels_).all()
    assert not hasattr(Birch(4), "predict_proba")


def survey(n_rows, groups, n_rare, with_number, seed=0):
    """Each group has its own answers, with one slip in some rows. The first rows are at random."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(groups, n_rows, p=np.array([0.6, 0.37, 0.03]))
    codes = np.tile(truth[:, None], 6)
    slips = np.flatnonzero(rng.random(n_rows) < 0.3)
    codes[slips, rng.integers(6, size=len(slips))] = rng.choice(groups, len(slips))
    codes[:n_rare] = rng.integers(10, 40, (n_rare, 6))
    columns = {f"q{column}": [f"v{code}" for code in codes[:, column]] for column in range(6)}
    number = {"age": 8.0 * truth + rng.normal(size=n_rows)} if with_number else {}
    return pa.table(columns | number), truth


def assert_only_rare_rows_are_noise(model, table, truth, n_rare):
    labels = model.assign(table).table["cluster"].to_numpy()
    assert (labels[:n_rare] == -1).all()
    assert (labels[n_rare:] >= 0).all()
    assert same_partition(labels[n_rare:], truth[n_rare:])


@pytest.mark.parametrize("n_rows", [2000, 30_000])
@pytest.mark.parametrize("method", ["kmodes", "kprototypes"])
def test_rare_combinations_of_categories_are_noise(method, n_rows, tmp_path):
    table, truth = survey(n_rows, [0, 1, 2], 12, method == "kprototypes")
    model = streamclust.fit(table, 3, method=method, remove_outliers=True)
    assert_only_rare_rows_are_noise(model, table, truth, 12)
    reclustered = streamclust.fit(table, 3, method=method).recluster(remove_outliers=True)
    assert_only_rare_rows_are_noise(reclustered, table, truth, 12)

    # One group is new, and so are its values and most of the rare ones.
    later, later_truth = survey(n_rows, [3, 1, 0], 12, method == "kprototypes", seed=1)
    model.save(tmp_path / "m.model")
    streamclust.ingest(tmp_path / "m.model", later)
    grown = streamclust.load(tmp_path / "m.model").recluster(4)
    assert grown.summary.width > model.summary.width
    assert_only_rare_rows_are_noise(grown, table, truth, 12)
    assert_only_rare_rows_are_noise(grown, later, later_truth, 12)


def test_widened_clusters_label_as_before():
    rows = as_rows(np.vstack([blobs(500)[0], [[90.0, 90]]]))
    options = Options(n_clusters=4, method="agglomerative", remove_outliers=True)
    narrow = cluster_summary(Summary.of_rows(rows), Space(np.ones(2)), options, 10**9)
    labels = narrow.widened(5).label(as_rows(np.pad(rows, ((0, 0), (0, 3)))), Space(np.ones(5)))
    assert labels[-1] == -1
    assert np.array_equal(labels, narrow.label(rows, Space(np.ones(2))))


def test_new_rows_of_a_wide_cluster_are_not_noise():
    rng = np.random.default_rng(0)
    tight, wide = rng.normal(size=(1000, 8)), rng.normal(100, 2, (750, 8))
    model = streamclust.fit(np.vstack([tight, wide[:250]]), 2, scale="none", remove_outliers=True)
    assert (model.assign(wide[250:]).table["cluster"].to_numpy() == -1).mean() < 0.1
