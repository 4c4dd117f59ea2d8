"""What the density methods find by default, judged by the groups that made the data."""

import re

import numpy as np
import pytest
from sklearn.cluster import DBSCAN, HDBSCAN
from sklearn.metrics import adjusted_rand_score

import streamclust
from streamclust import Birch, StreamclustWarning
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.density.units import cluster_in_rows
from streamclust.methods.registry import method_named
from streamclust.options import Options
from tests.support import CORNERS, blobs, peak_bytes, same_partition

pytestmark = pytest.mark.filterwarnings("ignore:.*nearly empty|.*almost alone|One cluster holds")

FORMS = [{"method": "hdbscan"}, {"method": "dbscan", "eps": 0.7}, {"method": "optics", "eps": 0.7}]


def found(rows, weights=None, method="hdbscan", **options):
    return Birch(method=method, **options).fit(rows, sample_weight=weights).labels_


def with_group(rows, groups, center, spread, count):
    """The rows with `count` of them, at random places, made into a group of its own."""
    rng = np.random.default_rng(1)
    chosen = rng.permutation(len(rows))[:count]
    rows[chosen] = rng.normal(center, spread, (count, rows.shape[1]))
    groups[chosen] = groups.max() + 1
    return rows, groups


@pytest.mark.parametrize("method", ["hdbscan", "optics"])
def test_hotspots_of_one_entry_each_are_found_in_a_background(method):
    rng = np.random.default_rng(0)
    rows, groups = blobs(40_000, 150.0 * np.indices((8, 8)).reshape(2, -1).T)
    is_background = rng.random(len(rows)) < 0.3
    rows[is_background] = rng.uniform(-75, 1125, (is_background.sum(), 2))
    labels = found(rows, method=method, max_entries=1500)
    assert adjusted_rand_score(groups[~is_background], labels[~is_background]) > 0.99
    assert (labels[is_background] < 0).mean() > 0.4


@pytest.mark.parametrize(
    ("center", "spread"), [((-9, -9), 0.1), ((-20, -20), 1), ((-3, -2.5), 0.02)], ids=str
)
def test_a_small_group_is_found_among_many_rows(center, spread):
    rows, groups = with_group(*blobs(150_000), center, spread, 100)
    labels = found(rows)
    assert labels.max() == 4
    assert (labels[groups == 4] == 4).mean() > 0.9
    assert adjusted_rand_score(groups, labels) > 0.99


def test_a_small_tight_group_is_found_at_the_edge_of_a_wide_one():
    rows, groups = with_group(*blobs(6000, 30 * np.eye(2, 40)), np.eye(40)[0] * 40, 0.1, 12)
    assert same_partition(found(rows, max_entries=1000), groups)


def test_a_small_far_group_does_not_join_touching_ones():
    rows, groups = with_group(*blobs(50_000, CORNERS / 2), (90, 90), 0.1, 200)
    labels = found(rows)
    assert labels.max() == 4
    assert adjusted_rand_score(groups, labels) > 0.75


def test_groups_may_outnumber_what_the_default_size_allows():
    rows, groups = blobs(50_000, 30.0 * np.indices((30, 30)).reshape(2, -1).T)
    assert adjusted_rand_score(groups, found(rows)) > 0.99


def test_clean_wide_groups_have_no_noise():
    rows, groups = blobs(8000, np.random.default_rng(0).normal(0, 5, (50, 100)))
    labels = found(rows, max_entries=1000)
    assert labels.min() == 0
    assert same_partition(labels, groups)


@pytest.mark.parametrize("n_rows", [5000, 60_000])
def test_chance_gaps_do_not_part_a_line(n_rows):
    rng = np.random.default_rng(0)
    groups = rng.integers(3, size=n_rows)
    assert same_partition(found((rng.random(n_rows) + 1.2 * groups)[:, None]), groups)


def test_chance_clumps_are_no_clusters_just_past_the_budget():
    rows, groups = blobs(5000, CORNERS / 2)
    labels = found(rows)
    assert labels.max() == 3
    assert adjusted_rand_score(groups, labels) > 0.75


def test_columns_may_be_rounded_to_different_steps():
    rows, groups = blobs(30_000)
    assert adjusted_rand_score(groups, found(np.round(rows) * [1, 0.4])) > 0.95


@pytest.mark.parametrize("options", [*FORMS, {"method": "optics", "min_cluster_size": 0.1}])
@pytest.mark.parametrize("unit", [1e-3, 70])
def test_rows_of_one_weight_are_plain_rows(options, unit):
    rows = blobs(800)[0]
    plain, birch = Birch(**options).fit(rows), Birch(**options)
    birch.fit(rows, sample_weight=np.full(800, unit))
    assert (birch.labels_ == plain.labels_).all()
    np.testing.assert_allclose(birch.model_.weights, unit * plain.model_.weights)
    assert birch.model_.cost == pytest.approx(unit * plain.model_.cost)


@pytest.mark.parametrize(("n_rows", "width"), [(200, 2), (2000, 2), (20_000, 2), (1500, 20)])
@pytest.mark.parametrize("unevenness", [0.5, 2])
def test_heavy_rows_are_no_clusters_in_any_unit(n_rows, width, unevenness):
    rows, groups = blobs(n_rows, 15 * np.eye(3, width))
    weights = np.random.default_rng(0).lognormal(0, unevenness, n_rows)
    labels = found(rows, weights)
    assert adjusted_rand_score(groups, labels) > 0.97
    assert adjusted_rand_score(found(rows, weights * 1e4), labels) > 0.999


def test_counts_on_a_grid_show_where_it_is_dense():
    rng = np.random.default_rng(0)
    rows = np.vstack([blobs(20_000, 3 * CORNERS)[0] / 3, rng.uniform(-5, 15, (20_000, 2))])
    cells, counts = np.unique(np.round(rows), axis=0, return_counts=True)
    birch = Birch(method="hdbscan").fit(cells, sample_weight=counts)
    assert sorted(birch.predict(CORNERS)) == [0, 1, 2, 3] == list(range(birch.labels_.max() + 1))


@pytest.mark.parametrize("options", FORMS)
def test_rows_of_weight_zero_are_not_counted(options):
    rows, is_used = blobs(2000)[0], np.arange(2000) % 3 == 0
    assert same_partition(
        found(rows, 9.0 * is_used, **options)[is_used], found(rows[is_used], **options)
    )


def test_faded_rows_are_not_counted():
    rows = blobs(3000)[0]
    weights = np.exp2((np.arange(3000) - 2999) / 1000)
    expected = DBSCAN(0.6, min_samples=5).fit(rows, sample_weight=weights)
    assert (
        (found(rows, method="dbscan", eps=0.6, half_life=1000) < 0) == (expected.labels_ < 0)
    ).all()


def test_given_sizes_are_weights():
    rows = blobs(600)[0]
    expected = HDBSCAN(30, min_samples=8, copy=True).fit_predict(rows)
    labels = found(rows, np.full(600, 50.0), min_cluster_size=1500, min_samples=400)
    assert adjusted_rand_score(expected, labels) > 0.99


@pytest.mark.parametrize("options", [FORMS[0], FORMS[2], {"method": "optics"}])
def test_a_size_below_one_is_a_share(options):
    rows = with_group(*blobs(1000), (-8, -8), 0.2, 30)[0]
    for share in (0.02, 0.1):
        labels = found(rows, min_cluster_size=share, min_samples=15, **options)
        assert (
            labels == found(rows, min_cluster_size=1000 * share, min_samples=15, **options)
        ).all()
        assert np.bincount(labels[labels >= 0]).min() >= 1000 * share


@pytest.mark.parametrize("method", ["dbscan", "optics"])
def test_mostly_noise_names_a_radius_that_will_do(method):
    rows = blobs(1000)[0]
    with pytest.warns(StreamclustWarning, match="% of the rows are noise"):
        model = streamclust.fit(rows, method=method, eps=0.15)
    eps = float(re.search(r"eps=([\d.]+)", str(model.warnings))[1])
    assert len(DBSCAN(eps).fit(rows).core_sample_indices_) == pytest.approx(750, abs=60)
    assert "noise" not in str(model.recluster(eps=eps).warnings)


@pytest.mark.parametrize("method", ["hdbscan", "optics"])
def test_mostly_noise_says_what_to_try(method):
    rows = np.random.default_rng(0).normal(size=(600, 6))
    with pytest.warns(StreamclustWarning, match="rows are noise.*min_cluster_size"):
        streamclust.fit(rows, method=method, min_samples=3)


def test_amounts_on_a_grid_are_not_taken_for_counts():
    rows, groups = blobs(3000)
    weights = np.random.default_rng(0).lognormal(0, 1.5, 3000)
    assert adjusted_rand_score(groups, found(np.round(5 * rows), weights)) > 0.97


def test_a_few_heavy_rows_do_not_shatter_a_summary_with_a_given_size():
    rows, groups = blobs(30_000)
    weights = np.where(np.arange(30_000) % 50 == 0, 100.0, 1)
    assert adjusted_rand_score(groups, found(rows, weights, min_samples=60)) > 0.95


def test_optics_finds_groups_of_unevenly_weighted_rows():
    rows, groups = blobs(1000)
    weights = np.random.default_rng(0).integers(1, 9, 1000)
    labels = found(rows, weights, method="optics", min_samples=100)
    assert adjusted_rand_score(groups, labels) > 0.95


@pytest.mark.parametrize("options", [{}, {"min_cluster_size": 0.02, "min_samples": 300}])
def test_touching_groups_are_told_apart_though_another_is_far(options):
    rows, groups = blobs(40_000, np.array([[0, 0], [4.8, 0], [0, 40]]))
    labels = found(rows, max_entries=1000, **options)
    assert labels.max() == 2
    assert adjusted_rand_score(groups, labels) > 0.8


def test_a_heavy_row_is_no_cluster_in_a_summary_of_many_columns():
    rows, groups = blobs(4000, 12 * np.eye(4, 200))
    labels = found(rows, np.random.default_rng(0).lognormal(0, 1.2, 4000), max_entries=800)
    assert same_partition(labels, groups)


@pytest.mark.parametrize("width", [2, 40])
def test_memory_is_as_promised_for_weighted_rows(width):
    rows, method = blobs(1500, 30 * np.eye(2, width))[0], method_named("hdbscan")
    summary = Summary.of_rows(rows, np.random.default_rng(0).lognormal(3, 1, 1500))
    options, space = Options(method="hdbscan"), Space(np.ones(width))
    peak = peak_bytes(lambda: cluster_in_rows(method, summary, space, options, 30.0))
    assert peak <= method.bytes_needed(1500, width, options)


@pytest.mark.parametrize("width", [10, 100])
def test_copies_of_wide_rows_stay_in_their_groups(width):
    rows, groups = blobs(1000, 12 * np.eye(3, width))
    chosen = np.repeat(np.arange(1000), np.where(np.arange(1000) % 20, 1, 12))
    assert same_partition(found(rows[chosen]), groups[chosen])


def test_near_copies_all_over_a_group_are_no_clusters():
    rows, groups = blobs(6000, 12 * np.eye(3, 30))
    chosen = np.repeat(np.arange(6000), np.where(np.arange(6000) % 30, 1, 15))
    jitter = np.random.default_rng(1).normal(0, 0.01, (len(chosen), 30))
    assert adjusted_rand_score(groups[chosen], found(rows[chosen] + jitter)) > 0.9


def test_a_small_loose_group_on_the_fringe_of_a_large_one():
    rows, groups = with_group(*blobs(150_000, 5 * CORNERS), (-7, 0), 0.5, 120)
    assert (found(rows)[groups == 4] == 4).mean() > 0.9


@pytest.mark.parametrize("seed", range(3))
def test_one_large_group_stays_whole_beside_a_small_one(seed):
    rows, groups = with_group(*blobs(60_000, np.zeros((1, 2)), seed=seed), (15, 15), 0.1, 40)
    assert same_partition(found(rows), groups)


def test_close_pairs_among_many_small_groups_are_told_apart():
    rows, groups = blobs(80_000, np.random.default_rng(0).uniform(0, 9000, (1000, 2)))
    assert adjusted_rand_score(groups, found(rows)) > 0.98


def test_seams_between_entries_are_no_gaps():
    rows, groups = blobs(100_000, np.array([[0.0], [12], [24]]))
    assert adjusted_rand_score(groups, found(rows, min_samples=25, max_entries=1000)) > 0.95


@pytest.mark.parametrize("seed", range(3))
def test_chance_valleys_do_not_part_rings(seed):
    rng = np.random.default_rng(seed)
    rings, turns = rng.integers(3, size=5000), rng.uniform(0, 2 * np.pi, 5000)
    rows = np.column_stack([np.cos(turns), np.sin(turns)]) * (1 + rings[:, None])
    assert adjusted_rand_score(rings, found(rows + rng.normal(0, 0.08, rows.shape))) > 0.98
