import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.metrics.pairwise import haversine_distances

import streamclust
from streamclust import InputError
from tests.support import CORNERS, blobs


@given(st.integers(0, 99), st.integers(8, 300), st.integers(1, 20), st.integers(2, 7))
def test_they_equal_scikit_learn_s_and_weights_count_as_copies(seed, n_rows, width, count):
    rng = np.random.default_rng(seed)
    rows, labels = rng.normal(size=(n_rows, width)), np.arange(n_rows) % count
    weights = rng.integers(1, 2 + 2 * (seed % 2), n_rows)
    found = streamclust.scores(rows, labels, weights)
    rows, labels = rows.repeat(weights, axis=0), labels.repeat(weights)
    assert found.estimated == ()
    assert found.silhouette == pytest.approx(metrics.silhouette_score(rows, labels), abs=1e-7)
    assert found.calinski_harabasz == pytest.approx(metrics.calinski_harabasz_score(rows, labels))
    assert found.davies_bouldin == pytest.approx(metrics.davies_bouldin_score(rows, labels))


def test_the_eight_point_example():
    rows = np.array([(1, 3), (3, 3), (4, 3), (5, 3), (1, 2), (4, 2), (1, 1), (2, 1)])
    found = streamclust.fit(rows, 2, init="1,1;2,1").scores()
    assert (found.sse, found.smallest_share) == (6.25, 0.5)
    assert (round(found.bcv, 3), round(found.bcv_wcv, 3)) == (2.926, 0.468)
    assert found.rmsstd == pytest.approx(np.sqrt(6.25 / (2 * 6)))
    assert found.r_squared == pytest.approx(1 - 6.25 / (8 * rows.var(axis=0).sum()))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine", "haversine"])
def test_the_silhouette_is_in_the_metric_and_survives_compression(metric):
    rows = blobs(3000, CORNERS * 0.4 + 3)[0]
    model = streamclust.fit(rows, 4, method="pam", metric=metric, max_entries=250)
    labels = model.assign(rows).table["cluster"].to_numpy()
    on_sphere = (haversine_distances(np.radians(rows)), "precomputed")
    data, name = on_sphere if metric == "haversine" else (rows, metric)
    exact = metrics.silhouette_score(data, labels, metric=name)
    assert streamclust.scores(rows, labels, metric=metric).silhouette == pytest.approx(exact)
    assert model.scores().silhouette == pytest.approx(exact, abs=0.02)
    assert model.scores().estimated == ("silhouette", "davies_bouldin")


def test_the_spread_of_wide_entries_counts():
    rows = blobs(4000, 5 * np.eye(4, 24))[0]
    model = streamclust.fit(rows, 4, max_entries=100)
    labels = model.assign(rows).table["cluster"].to_numpy()
    exact = metrics.silhouette_score(rows, labels)
    assert model.scores().silhouette == pytest.approx(exact, abs=0.03)
    assert (
        streamclust.scores(model.summary.means, model.state.clustering.entry_labels).silhouette
        > 0.45
    )


@pytest.mark.parametrize(("factor", "origin"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_unit_and_origin_play_no_part(factor, origin):
    rows, groups = blobs(300)
    plain, moved = (streamclust.scores(x, groups) for x in (rows, rows * factor + origin))
    for name in ("silhouette", "calinski_harabasz", "davies_bouldin", "r_squared"):
        assert getattr(moved, name) == pytest.approx(getattr(plain, name))


def test_noise_is_left_out_and_what_is_undefined_is_none():
    rows, groups = blobs(200)
    noisy = streamclust.scores(rows, np.where(groups == 3, -1, groups))
    assert noisy == streamclust.scores(rows[groups < 3], groups[groups < 3])
    one = streamclust.scores(rows, ["a"] * 200)
    assert (one.k, one.silhouette, one.calinski_harabasz, one.bcv) == (1, None, None, None)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([[1, 2], [3, np.nan]], [0, 1]), "row 1"),
        (([[1, 2], [3, 4]], [0]), "shape"),
        (([[1, 2], [3, 4]], [-1, -1]), "No row is in a cluster"),
        (([[1, 2], [3, 4]], [0, 1], [1, -1]), "negative"),
        (([["a", "b"]], [0]), "only numbers"),
    ],
)
def test_bad_input_is_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        streamclust.scores(*arguments)
