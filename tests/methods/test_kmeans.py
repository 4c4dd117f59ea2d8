import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from streamclust import Birch
from streamclust.core.principal import principal_components
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.centroids import kmeans
from streamclust.options import Options
from tests.support import blobs, peak_bytes, same_partition, squared_error

EIGHT_POINTS = [(1, 3), (3, 3), (4, 3), (5, 3), (1, 2), (4, 2), (1, 1), (2, 1)]


def cluster(rows, weights=None, **options):
    summary = Summary.of_rows(rows, weights)
    return kmeans.cluster(summary, Space(np.ones(summary.width)), Options(**options))


def test_the_eight_points():
    birch = Birch(2, init=[(1, 1), (2, 1)]).fit(EIGHT_POINTS)
    np.testing.assert_allclose(birch.cluster_centers_, [(1.25, 1.75), (4, 2.75)])
    assert birch.score(EIGHT_POINTS) == pytest.approx(-6.25)


def test_the_nine_numbers():
    numbers = np.array([2, 4, 10, 12, 3, 20, 30, 11, 25])[:, None]
    np.testing.assert_allclose(Birch(2, init=[[3], [4]]).fit(numbers).cluster_centers_, [[7], [25]])


@given(st.integers(0, 10**6), st.integers(1, 12), st.sampled_from([1, 3, 40]))
def test_lloyd_ends_where_scikit_learn_does(seed, k, width):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(300, width)), rng.uniform(0.5, 3, 300)
    reference = KMeans(k, init=rows[:k], n_init=1, tol=0).fit(rows, sample_weight=weights)
    found = cluster(rows, weights, n_clusters=k, init=rows[:k])
    np.testing.assert_allclose(found.centers, reference.cluster_centers_, atol=1e-9)
    assert found.cost == pytest.approx(reference.inertia_)


@given(
    st.integers(0, 10**6),
    st.integers(1, 30),
    st.sampled_from(["k-means++", "farthest", "random"]),
    st.booleans(),
)
def test_k_clusters_at_a_fixed_point(seed, k, init, local_search):
    rng = np.random.default_rng(seed)
    rows, weights = rng.standard_cauchy((k + rng.integers(40), 2)), None
    found = cluster(
        rows, weights, n_clusters=k, init=init, local_search=local_search, random_state=seed
    )
    means = [rows[found.entry_labels == label].mean(axis=0) for label in range(k)]
    np.testing.assert_allclose(found.centers, means, atol=1e-9)
    assert found.cost == pytest.approx(squared_error(rows, found.centers))


def test_starts_that_attract_nothing_still_give_k_clusters():
    found = cluster(blobs(400)[0], n_clusters=4, init=[(5, 5), (5, 5), (1e6, 0), (2e6, 0)])
    assert found.n_clusters == 4


@pytest.mark.parametrize("seed", range(5))
def test_the_local_search_finds_every_centre_of_a_grid(seed):
    grid = 9.0 * np.array(np.divmod(np.arange(100), 10)).T
    rows, groups = blobs(30_000, grid, seed)
    assert same_partition(Birch(100, random_state=seed, init="random").fit_predict(rows), groups)
    assert not same_partition(
        Birch(100, init="random", local_search=False).fit_predict(rows), groups
    )


def test_refining_is_lloyd_on_the_real_rows():
    rows = np.random.default_rng(0).random((20_000, 3))
    start = Birch(7, max_entries=40).fit(rows).cluster_centers_
    reference = KMeans(7, init=start, n_init=1, max_iter=3, tol=0).fit(rows)
    refined = Birch(7, max_entries=40, refine=3).fit(rows)
    np.testing.assert_allclose(refined.cluster_centers_, reference.cluster_centers_)


def test_cosine_ignores_length():
    rows, groups = blobs(9000, 30 * np.eye(3))
    lengths = np.random.default_rng(0).lognormal(0, 5, (9000, 1))
    birch = Birch(3, metric="cosine").fit(rows * lengths)
    assert same_partition(birch.labels_, groups)
    cosines = (rows * birch.cluster_centers_[birch.labels_]).sum(axis=1) / np.linalg.norm(
        rows, axis=1
    )
    assert birch.score(rows) == pytest.approx(-(1 - cosines).sum())


def test_haversine_reaches_across_the_date_line():
    places = np.array([[0, 179.0], [0, -179.0], [50, 1.0], [50, -1.0]])
    birch = Birch(2, metric="haversine").fit(places)
    assert same_partition(birch.labels_, [0, 0, 1, 1])
    np.testing.assert_allclose(
        np.abs(birch.cluster_centers_[birch.labels_[0]]), [0, 180], atol=1e-9
    )
    assert np.sort(birch.transform(places)[0])[1] == pytest.approx(2 * 111.195, rel=1e-5)


@pytest.mark.parametrize("n_clusters", [2, 3])
def test_a_few_clusters_among_many_groups_match_many_restarts(n_clusters):
    rows = blobs(1000, np.random.default_rng(1).uniform(0, 100, (30, 2)))[0]
    best = KMeans(n_clusters, n_init=50, random_state=0).fit(rows).inertia_
    errors = [-Birch(n_clusters, random_state=seed).fit(rows).score(rows) for seed in range(30)]
    assert np.mean(errors) < 1.005 * best


def faint_groups(seed):
    """Five unequal groups, whose centres are far nearer each other than any two rows are."""
    rng, groups = np.random.default_rng(seed), np.repeat(range(5), [50, 70, 100, 150, 230])
    return 0.19 * rng.normal(size=(5, 600))[groups] + rng.normal(size=(600, 600)), groups


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_faint_groups_in_many_columns_are_found(metric):
    for seed in range(8):
        rows, groups = faint_groups(seed)
        assert adjusted_rand_score(groups, Birch(5, metric=metric).fit_predict(rows)) > 0.9


@pytest.mark.parametrize(("unit", "origin"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_wide_rows_in_any_unit(unit, origin):
    rows, groups = faint_groups(0)
    found = cluster(rows * unit + origin, n_clusters=5)
    assert adjusted_rand_score(groups, found.entry_labels) > 0.9


@pytest.mark.parametrize("distance", [1e2, 1e5, 1e12])
def test_wide_groups_stay_apart_beside_a_far_row(distance):
    rows, groups = blobs(600, np.random.default_rng(0).normal(size=(6, 200)))
    rows[0], groups[0] = distance, 6
    assert same_partition(cluster(rows, n_clusters=7).entry_labels, groups)


def test_principal_components_hold_the_variance_that_an_svd_finds():
    rng = np.random.default_rng(0)
    rows, weights = rng.normal(size=(200, 60)) + 5, rng.integers(1, 30, 200) ** 2 // 30 + 1
    scale = rng.permutation(np.geomspace(0.01, 10, 60))
    found = principal_components(weights.astype(float), rows, scale, 5, rng)
    copies = np.repeat(rows * scale, weights, axis=0)
    best = (np.linalg.svd(copies - copies.mean(axis=0), compute_uv=False)[:5] ** 2).sum()
    variance = np.repeat(found, weights, axis=0).var(axis=0).sum() * len(copies)
    assert 0.98 * best < variance < 1.0001 * best


@pytest.mark.parametrize(("count", "width", "k"), [(1500, 400, 3), (1500, 260, 60), (60, 2000, 2)])
def test_bytes_needed_is_an_upper_bound_in_many_columns(count, width, k):
    summary = Summary.of_rows(np.random.default_rng(0).normal(size=(count, width)))
    space, options = Space(np.ones(width)), Options(n_clusters=k)
    peak = peak_bytes(lambda: kmeans.cluster(summary, space, options))
    assert peak <= kmeans.bytes_needed(count, width, options)
