import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import DBSCAN, HDBSCAN, OPTICS
from sklearn.datasets import make_moons
from sklearn.metrics import adjusted_rand_score

import streamclust
from streamclust import Birch, OptionError
from streamclust.arrays import as_rows
from streamclust.core.space import EARTH_RADIUS_KM, Space
from streamclust.core.summary import Summary
from streamclust.kernels.filtering import nearest_of_many
from streamclust.kernels.nearest import nearest_centers
from streamclust.methods.density.bubbles import Bubbles
from streamclust.methods.hierarchy.spanning_tree import Reach, span_reach
from streamclust.methods.registry import method_named
from streamclust.options import Options
from tests.support import blobs, grow, peak_bytes, same_partition, write

methods = pytest.mark.parametrize("method", ["dbscan", "optics", "hdbscan"])

pytestmark = pytest.mark.filterwarnings("ignore:.*nearly empty|.*almost alone")


def shapes(n_rows, width=2, seed=0):
    """Two moons, two blobs and a tenth of noise."""
    rng = np.random.default_rng(seed)
    rows = rng.normal(0, 0.02, (n_rows, width))
    rows[:, :2] = make_moons(n_rows, noise=0.05, random_state=seed)[0]
    rows[::3, :2] = rng.normal(0, 0.15, (len(rows[::3]), 2)) + np.array([3, 2])
    rows[::6, 0] -= 4
    rows[1::10, :2] = rng.uniform(-2, 4, (len(rows[1::10]), 2))
    return rows


def agreement(first, second):
    return adjusted_rand_score(first, second)


def needs(method, eps):
    """OPTICS's valleys are too many in few rows, unless it is given a radius."""
    return {"method": method} if method == "hdbscan" else {"method": method, "eps": eps}


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([2, 3, 20]), st.sampled_from([300, 4000]), st.booleans())
def test_dbscan_equals_scikit_learn_s_up_to_border_ties(seed, width, n_rows, is_manhattan):
    n_rows = n_rows if width < 20 else 300
    rows, weights = shapes(n_rows, width, seed), np.random.default_rng(seed).integers(1, 4, n_rows)
    options = {
        "eps": (3 / n_rows**0.5 + 0.005 * width) * (width**0.5 if is_manhattan else 1),
        "min_samples": 3 + seed % 12,
        "metric": "manhattan" if is_manhattan else "euclidean",
    }
    other = DBSCAN(**options).fit(rows, sample_weight=weights)
    birch = Birch(method="dbscan", max_entries=n_rows, **options).fit(rows, sample_weight=weights)
    cores = other.core_sample_indices_
    assert same_partition(birch.labels_[cores], other.labels_[cores])
    assert ((birch.labels_ < 0) == (other.labels_ < 0)).all()
    assert (birch.subcluster_labels_ == birch.predict(birch.subcluster_centers_)).all()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize(("width", "size", "min_samples"), [(3, 5, None), (3, 30, 4), (20, 12, 20)])
def test_hdbscan_agrees_with_scikit_learn(metric, width, size, min_samples):
    rows = shapes(1200, width) + np.eye(width)[2] * 5
    options = {"min_cluster_size": size, "min_samples": min_samples, "metric": metric}
    expected = HDBSCAN(**options, copy=True).fit_predict(rows)
    assert agreement(Birch(method="hdbscan", **options).fit_predict(rows), expected) >= 0.99


@pytest.mark.parametrize(("min_samples", "size"), [(3, None), (5, None), (10, 40), (25, None)])
def test_optics_has_scikit_learn_s_plot_and_clusters(min_samples, size):
    rows, space = shapes(500, seed=min_samples), Space(np.ones(2))
    options = {"min_samples": min_samples, "min_cluster_size": size}
    other = OPTICS(**options).fit(rows)
    found = method_named("optics").cluster(Summary.of_rows(rows), space, Options(**options))
    assert (found.ordering == other.ordering_).all()
    np.testing.assert_allclose(found.reachability, other.reachability_)
    assert same_partition(found.label(as_rows(rows), space), other.labels_)
    cut = OPTICS(min_samples=min_samples, eps=0.25, cluster_method="dbscan").fit_predict(rows)
    birch = Birch(method="optics", min_samples=min_samples, eps=0.25)
    assert same_partition(birch.fit_predict(rows), cut)


def test_hdbscan_counts_weights_as_rows():
    rows, weights = shapes(500), np.random.default_rng(0).integers(1, 4, 500)
    expected = HDBSCAN(20, copy=True).fit_predict(np.repeat(rows, weights, axis=0))
    birch = Birch(method="hdbscan", min_cluster_size=20).fit(rows, sample_weight=weights)
    assert agreement(np.repeat(birch.labels_, weights), expected) >= 0.99


@pytest.mark.parametrize("method", ["dbscan", "optics"])
def test_eps_is_in_kilometres_for_haversine(method):
    places = shapes(800) * [2, 4] + [60, 176]  # across the date line
    expected = DBSCAN(45 / EARTH_RADIUS_KM, metric="haversine").fit_predict(np.radians(places))
    found = Birch(method=method, metric="haversine", eps=45).fit_predict(places)
    assert agreement(found, expected) > 0.98


@pytest.mark.parametrize("method", ["optics", "hdbscan"])
@pytest.mark.parametrize("options", [{}, {"min_cluster_size": 200, "min_samples": 10}])
def test_overlapping_blobs_are_told_apart_in_a_summary(method, options):
    rows, groups = blobs(200_000, np.array([[0, 0], [5, 0], [0, 5], [5, 5.0]]))
    labels = Birch(method=method, **options).fit_predict(rows)
    assert labels.max() == 3
    assert agreement(labels, groups) > 0.75


@methods
def test_a_summary_keeps_shapes_and_far_rows_are_noise(method):
    rng = np.random.default_rng(0)
    rings, turns = rng.integers(3, size=100_000), rng.uniform(0, 2 * np.pi, 100_000)
    rows = np.column_stack([np.cos(turns), np.sin(turns)]) * (1 + rings[:, None])
    birch = Birch(**needs(method, 0.2), max_entries=1000).fit(rows)
    assert same_partition(birch.labels_, rings)
    assert birch.predict([[0, 0], [1.5, 0], [1e6, 0], [1e140, 0]]).tolist() == [-1] * 4


@methods
@pytest.mark.parametrize("n_rows", [2000, 50_000])
def test_hard_inputs(method, n_rows):
    rows, groups = blobs(n_rows)
    rows[0] = 1e12
    plain = Birch(**needs(method, 1.2), max_entries=2000).fit_predict(rows)
    assert plain[0] == -1
    assert same_partition(plain[plain >= 0], groups[plain >= 0])
    assert (plain < 0).mean() < 0.01
    for unit, origin in [(1e-100, 0), (1e100, 0), (1, 1e9)]:
        moved = np.column_stack([rows * unit + origin, np.full(n_rows, 7.0)])
        birch = Birch(**needs(method, 1.2 * unit), max_entries=2000)
        assert agreement(birch.fit_predict(moved), plain) > 0.995


@pytest.mark.parametrize(
    "options", [{"method": "dbscan", "eps": 0.1}, {"method": "optics"}, {"method": "hdbscan"}]
)
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("n_distinct", [1, 3])
def test_each_of_a_few_distinct_rows_is_a_cluster(options, metric, n_distinct):
    groups = np.arange(3000) % n_distinct
    rows = np.array([[0.3, 0.1], [-0.7, 0.9], [0.1, -1.3]])[groups]
    labels = Birch(**options, metric=metric).fit_predict(rows)
    assert same_partition(labels, groups)
    assert labels.min() == 0


@methods
@pytest.mark.parametrize("n_rows", [5000, 200_000])
@pytest.mark.parametrize("seed", range(2))
def test_two_tight_groups_stay_whole_amid_scatter(method, n_rows, seed):
    rng = np.random.default_rng(seed)
    groups, scattered = rng.integers(2, size=n_rows), rng.random(n_rows) < 0.01
    rows = rng.normal(0, 0.1, (n_rows, 2)) + groups[:, None] * [10, 0]
    rows[scattered] = rng.uniform(-30, 40, (scattered.sum(), 2))
    labels = Birch(**needs(method, 1), max_entries=1000).fit_predict(rows)
    assert agreement(labels[~scattered], groups[~scattered]) > 0.9999


@pytest.mark.parametrize("method", ["optics", "hdbscan"])
@pytest.mark.parametrize("steps", [1, 4])
def test_rounded_values_are_not_clusters_by_default(method, steps):
    rows, groups = blobs(100_000)
    labels = Birch(method=method).fit_predict(np.round(rows * steps))
    assert labels.max() == 3
    assert agreement(labels, groups) > 0.97


@pytest.mark.parametrize(
    ("width", "eps", "options"),
    [
        (2, 0.02, {}),
        (2, 0.02, {"method": "optics"}),
        (2, 0.05, {"threshold": 0.2}),
        (5, 0.05, {}),
    ],
)
def test_a_coarse_summary_is_refused_and_the_budget_named_will_do(width, eps, options):
    rows, method = shapes(12_000, width), options.get("method", "dbscan")
    with pytest.raises(OptionError, match="too coarse") as raised:
        Birch(**{"method": method, **options}, eps=eps, max_entries=300).fit(rows)
    assert ("no `threshold`" in str(raised.value)) == ("threshold" in options)
    budget = int(re.search(r"max_entries=(\d+)", str(raised.value))[1])
    found = Birch(method=method, eps=eps, max_entries=budget).fit_predict(rows)
    assert agreement(found, DBSCAN(eps).fit_predict(rows)) > 0.95


@pytest.mark.filterwarnings("ignore:.*condensed")
def test_the_memory_named_will_do_after_condensing():
    rows = shapes(20_000)
    model = streamclust.fit(rows, method="dbscan", eps=0.02, max_entries=20_000)
    for megabytes in range(1, 100):  # the least with which phase 2 starts
        with pytest.raises(OptionError) as raised:
            model.recluster(memory=f"{megabytes}MB")
        if "too little" not in str(raised.value):
            break
    budget, memory = re.search(r'entries=(\d+) and memory="(\w+)"', str(raised.value)).groups()
    again = streamclust.fit(rows, method="dbscan", eps=0.02, max_entries=budget, memory=memory)
    assert not any("condensed" in warning for warning in again.warnings)
    assert again.weights.tolist() == model.weights.tolist()


@pytest.mark.parametrize("gap", [0.02, 0.035, 0.045, 0.055, 0.065, 0.1])
def test_a_gap_near_eps_is_never_missed_quietly(gap, recwarn):
    rng = np.random.default_rng(0)
    sides = rng.integers(2, size=100_000)
    rows = rng.random((100_000, 2)) + sides[:, None] * [1 + gap, 0]
    for budget in (500, 2000, 8000):
        recwarn.clear()
        try:
            birch = Birch(method="dbscan", eps=0.05, max_entries=budget).fit(rows)
        except OptionError:
            assert budget < 8000
        else:
            assert len(birch.cluster_ids_) == 1 + (gap > 0.05) or "only just" in str(recwarn.pop())


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"method": "dbscan"}, "needs `eps`"),
        ({"method": "dbscan", "eps": 0}, "more than 0"),
        ({"method": "dbscan", "eps": 1e-6}, "Found no cluster.*Raise `eps`"),
        ({"method": "dbscan", "eps": 1, "min_samples": 1e9}, "Found no cluster"),
        ({"method": "hdbscan", "n_clusters": 4}, "finds the number"),
        ({"method": "hdbscan", "eps": 1}, "no use for `eps`"),
        ({"method": "hdbscan", "min_samples": 501}, "weigh only 500"),
        ({"method": "hdbscan", "min_cluster_size": 300}, "Lower `min_cluster_size`"),
        ({"method": "optics", "min_cluster_size": 501}, "Lower `min_cluster_size`"),
    ],
)
def test_errors_say_what_to_change(options, advice):
    with pytest.raises(OptionError, match=advice):
        streamclust.fit(blobs(500)[0], **options)


@methods
@pytest.mark.parametrize(("width", "budget"), [(2, 100), (2, 3000), (40, 1500)])
def test_memory_is_as_promised(method, width, budget):
    rows = as_rows(blobs(4 * budget, 30 * np.eye(2, width))[0])
    summary, module = grow(rows, max_entries=budget).flushed().entries, method_named(method)
    options = Options(**needs(method, 15), min_samples=budget / 4)
    peak = peak_bytes(lambda: module.cluster(summary, Space(np.ones(width)), options))
    assert peak <= module.bytes_needed(summary.size, width, options)


@methods
def test_every_verb_keeps_the_noise(method, tmp_path):
    rows, groups = blobs(10_000)
    rows[::1000], groups[::1000] = np.random.default_rng(0).uniform(50, 900, (10, 2)), -1
    files = [write(tmp_path / f"{i}.parquet", part) for i, part in enumerate(np.split(rows, 2))]
    for path in files:
        streamclust.ingest(tmp_path / "m", path, scale="none", **needs(method, 1.2))
    model = streamclust.load(tmp_path / "m")
    labels = model.assign(files).table["cluster"].to_numpy()
    assert agreement(labels, groups) > 0.999
    assert model.ids.tolist() == [0, 1, 2, 3]
    assert (labels[::1000] == -1).all()
    again = model.recluster(method="hdbscan", min_samples=50).recluster(
        min_samples=5, **needs(method, 1.2)
    )
    assert sorted(again.weights) == sorted(model.weights)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.integers(1, 4), st.sampled_from([0, 1e9]), st.booleans())
def test_the_search_among_many_anchors_is_exact(seed, width, origin, on_grid):
    rng = np.random.default_rng(seed)
    values = rng.standard_t(2, (6000, width)) * 20 + origin
    rows, anchors = np.split(np.round(values) if on_grid else values, [5000])
    rows[:3, 0], scale = [np.nan, np.inf, 1e12], rng.integers(1, 3, width) * 1.0
    found = nearest_of_many(as_rows(rows), anchors, scale)
    assert (found == nearest_centers(as_rows(rows), anchors, scale)).all()


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 99), st.sampled_from([1, 2, 6]), st.booleans(), st.booleans())
def test_the_walk_through_cells_is_prim_s_even_where_lengths_tie(seed, width, squaring, is_mutual):
    rng, count = np.random.default_rng(seed), 1500
    points = np.round(rng.standard_t(2, (count, width)) * 8)
    pads, cores = rng.integers(0, 2, count) / 2, rng.integers(0, 4, count) * 1.0
    members = rng.permutation(count)[:1300]
    lengths = cdist(points, points, "euclidean" if squaring else "cityblock")
    lengths = np.maximum(lengths - (pads + pads[:, None]), cores[:, None])
    lengths = (np.maximum(lengths, cores) if is_mutual else lengths)[np.ix_(members, members)]
    gaps, sources, is_outside = np.full(1300, np.inf), np.zeros(1300, int), np.ones(1300, bool)
    joined, expected = 0, []
    for _ in range(1299):
        is_outside[joined] = False
        sources[lengths[joined] < gaps] = joined
        gaps = np.minimum(gaps, lengths[joined])
        joined = np.where(is_outside, gaps, np.inf).argmin()
        expected.append([members[sources[joined]], members[joined], gaps[joined]])
    edges = span_reach(points, squaring, members, Reach(pads, cores, is_mutual))
    assert np.column_stack(edges).tolist() == expected


@pytest.mark.parametrize(("n_rows", "width"), [(500, 3), (500, 12), (1500, 12)])
@pytest.mark.parametrize("min_samples", [1, 6, 500])
def test_core_distances_are_those_of_the_sorted_matrix(n_rows, width, min_samples):
    rows = np.round(np.random.default_rng(0).normal(size=(n_rows, width)) * 3)
    cores = Bubbles.of(Summary.of_rows(rows), Space(np.ones(width))).core_distances(min_samples)
    assert cores.tolist() == np.sort(cdist(rows, rows))[:, min_samples - 1].tolist()


@pytest.mark.parametrize("method", ["hdbscan", "optics"])
@pytest.mark.parametrize(("width", "spread"), [(40, 2), (300, 1)])
def test_groups_are_found_in_a_summary_of_many_columns(method, width, spread):
    rows, groups = blobs(5000, np.random.default_rng(0).normal(0, spread, (5, width)))
    labels = Birch(method=method, max_entries=1000).fit_predict(rows)
    assert adjusted_rand_score(groups, labels) > 0.99


def test_the_default_budget_holds_ten_thousand_rows_for_a_radius():
    rows = blobs(10_000, np.random.default_rng(0).normal(0, 6, (20, 7)))[0]
    labels = Birch(method="dbscan", eps=2.5).fit_predict(rows)
    assert adjusted_rand_score(DBSCAN(2.5).fit_predict(rows), labels) > 0.999


@pytest.mark.parametrize("method", ["dbscan", "optics"])
@pytest.mark.parametrize(("width", "gap"), [(12, 12), (60, 12)])
def test_a_radius_works_on_a_summary_of_many_columns_with_a_background(method, width, gap):
    rows, groups = blobs(4000, gap * np.eye(4, width))
    rows[::20], groups[::20] = np.random.default_rng(0).uniform(-5, gap + 5, (200, width)), -1
    eps = np.quantile(np.sort(cdist(rows[1:400:2], rows))[:, 40], 0.95)
    labels = Birch(method=method, eps=eps, min_samples=40, max_entries=1000).fit_predict(rows)
    assert agreement(labels, DBSCAN(eps, min_samples=40).fit_predict(rows)) > 0.97
