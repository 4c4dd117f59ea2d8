import numpy as np
import pytest
from scipy.cluster.hierarchy import dendrogram, fcluster, is_monotonic
from scipy.spatial.distance import cdist
from sklearn.metrics import adjusted_rand_score

from streamclust.arrays import Block, as_rows
from streamclust.core.space import Space, to_points
from streamclust.core.summary import Summary
from streamclust.methods.registry import method_named
from streamclust.options import Options
from streamclust.options.engine import LINKAGES
from streamclust.tree.cftree import CFTree, TreeSettings
from tests.support import peak_bytes

each_hierarchy = pytest.mark.parametrize("name", [*LINKAGES, "diana"])
PLANE = Space(np.ones(2))


def options_for(name, **more):
    chosen = {"method": name} if name == "diana" else {"method": "agglomerative", "linkage": name}
    return Options(**chosen, **more)


def cluster(name, summary, space=PLANE, **more):
    options = options_for(name, **more)
    return method_named(options.method).cluster(summary, space, options)


def summarise(rows, budget=600):
    tree = CFTree(TreeSettings(rows.shape[1], budget))
    tree.add(Block(as_rows(rows), np.ones(len(rows)), np.arange(len(rows))))
    tree.flush()
    return tree.entries


def agrees(truth, clustering, rows):
    return adjusted_rand_score(truth, clustering.label(as_rows(rows), PLANE)) == 1


@each_hierarchy
def test_exactly_k_nested_clusters_despite_ties(name):
    grid = Summary.of_rows(np.indices((5, 5)).reshape(2, -1).T)
    coarser = np.zeros(25, int)
    for k in range(1, 26):
        labels = cluster(name, grid, n_clusters=k).entry_labels
        assert set(labels) == set(range(k))
        assert len(set(zip(labels, coarser, strict=True))) == k
        coarser = labels


@each_hierarchy
def test_a_threshold_cuts_as_fcluster_does(name):
    summary = Summary.of_rows(np.random.default_rng(0).normal(size=(70, 5)))
    space = Space(np.ones(5))
    tree = cluster(name, summary, space, n_clusters=1).linkage
    assert is_monotonic(tree) == (name not in ("centroid", "median"))
    assert len(dendrogram(tree, no_plot=True)["leaves"]) == 70
    for height in [0, *tree[::2, 2], 1e9]:
        labels = cluster(name, summary, space, distance_threshold=height).entry_labels
        assert adjusted_rand_score(labels, fcluster(tree, height, "distance")) == 1


@each_hierarchy
@pytest.mark.parametrize("cut", [{"n_clusters": 1}, {"distance_threshold": 1.0}])
def test_one_entry(name, cut):
    found = cluster(name, Summary.of_rows([[1, 2]], [9]), **cut)
    assert (found.centers.tolist(), found.weights.tolist(), found.cost) == ([[1, 2]], [9], 0)


def test_centres_and_cost_are_those_of_the_rows():
    rows = np.random.default_rng(1).normal(size=(300, 2))
    entry_of_row = np.arange(300) % 50
    found = cluster("ward", Summary.of_rows(rows).merged(entry_of_row, PLANE.scale), n_clusters=4)
    labels = found.entry_labels[entry_of_row]
    np.testing.assert_allclose(found.centers, [rows[labels == c].mean(axis=0) for c in range(4)])
    assert found.cost == pytest.approx(((rows - found.centers[labels]) ** 2).sum())
    assert found.weights.tolist() == np.bincount(labels).tolist()

    found = cluster(
        "average", Summary.of_rows(rows), Space(PLANE.scale, "manhattan", 1), n_clusters=4
    )
    assert found.cost == pytest.approx(abs(rows - found.centers[found.entry_labels]).sum())
    assert (found.cost_power, found.cost_is_estimate) == (1, False)


@each_hierarchy
def test_a_cluster_can_span_the_date_line(name):
    places = np.random.default_rng(2).normal(size=(4000, 2)) + np.tile(
        [[0, 180], [50, 0]], (2000, 1)
    )
    places[:, 1] = (places[:, 1] + 180) % 360 - 180
    points, space = to_points("haversine", as_rows(places)), Space(np.ones(3), "haversine")
    found = cluster(name, summarise(points, 200), space, n_clusters=2)
    assert adjusted_rand_score(np.arange(4000) % 2, found.label(points, space)) == 1
    np.testing.assert_allclose(np.linalg.norm([*found.centers, *found.anchors], axis=1), 1)


def test_rings_survive_the_summary_and_the_labelling():
    rng = np.random.default_rng(3)
    ring, angle = rng.integers(0, 3, 50_000), rng.uniform(0, 2 * np.pi, 50_000)
    radius = 1 + ring + rng.uniform(-0.1, 0.1, 50_000)
    rows = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    assert agrees(ring, cluster("single", summarise(rows), n_clusters=3), rows)


def test_a_small_cluster_inside_a_ring_is_kept():
    rng = np.random.default_rng(4)
    angle = rng.uniform(0, 2 * np.pi, 20_000)
    inside = np.arange(20_000) < 50
    rows = np.column_stack([np.cos(angle), np.sin(angle)]) * ~inside[:, None]
    rows += rng.uniform(-0.05, 0.05, rows.shape)
    assert agrees(inside, cluster("single", summarise(rows), n_clusters=2), rows)


@each_hierarchy
@pytest.mark.parametrize("seed", range(3))
def test_two_tight_groups_amid_wide_scatter(name, seed):
    rng = np.random.default_rng(seed)
    group = rng.integers(0, 2, 10_000)
    rows = rng.normal(0, 0.3, (10_000, 2)) + np.outer(group, [10, 0])
    summary = summarise(np.vstack([rows, rng.uniform(-50, 50, (100, 2))]))
    found = cluster(name, summary, n_clusters=2)
    assert agrees(group, found, rows)
    is_plain_cut = (
        adjusted_rand_score(found.entry_labels, fcluster(found.linkage, 2, "maxclust")) == 1
    )
    assert is_plain_cut != bool(found.warnings)


@each_hierarchy
def test_passing_over_strays_still_gives_k_clusters(name):
    rng = np.random.default_rng(5)
    rows = rng.normal(0, 0.3, (6000, 2)) + rng.integers(0, 3, (6000, 2)) * 10
    summary = summarise(np.vstack([rows, rng.uniform(-50, 70, (200, 2))]), 400)
    for k in range(1, 14):
        assert cluster(name, summary, n_clusters=k).n_clusters == k


@each_hierarchy
def test_an_outlier_that_lowers_the_cost_gets_its_cluster(name):
    rng = np.random.default_rng(6)
    group = rng.integers(0, 4, 5000)
    rows = rng.normal(0, 0.5, (5000, 2)) + np.array([[0, 0], [10, 0], [30, 0], [40, 0]])[group]
    rows[0], group[0] = 1e12, 4
    assert agrees(group, cluster(name, summarise(rows), n_clusters=5), rows)


@each_hierarchy
@pytest.mark.parametrize(("count", "width"), [(1000, 2), (600, 300)])
def test_bytes_needed_is_an_upper_bound(name, count, width):
    summary = Summary.of_rows(np.random.default_rng(7).normal(size=(count, width)))
    space, options = Space(np.full(width, 0.5), "cosine"), options_for(name, n_clusters=count)
    method = method_named(options.method)
    peak = peak_bytes(lambda: method.cluster(summary, space, options))
    assert peak <= method.bytes_needed(count, width, options) <= 5 * peak + 20e6


@pytest.mark.parametrize("name", ["single", "ward", "centroid", "median"])
def test_some_linkages_need_no_matrix(name):
    assert method_named("agglomerative").bytes_needed(100_000, 64, options_for(name)) < 300e6


def test_a_cut_can_start_kmeans():
    group = np.arange(400) % 4
    rows = np.random.default_rng(8).normal(size=(400, 2)) + np.outer(group, [20, 0])
    options = Options(n_clusters=4, init="hierarchy", local_search=False)
    assert agrees(
        group, method_named("kmeans").cluster(Summary.of_rows(rows), PLANE, options), rows
    )


@pytest.mark.parametrize("name", ["complete", "average", "weighted", "diana"])
def test_strays_are_passed_over_where_noise_makes_all_heights_alike(name):
    rng, space = np.random.default_rng(9), Space(np.ones(200))
    group = np.arange(1600) % 4
    rows = 0.6 * rng.normal(size=(4, 200))[group] + rng.normal(size=(1600, 200))
    rows = np.vstack([rows, 2 * rng.normal(size=(4, 200))])
    # Only the first two rows of a group share an entry, so the others keep all their noise.
    summary = Summary.of_rows(rows).merged(np.append(range(4), range(1600)), space.scale)
    found = cluster(name, summary, space, n_clusters=4)
    assert adjusted_rand_score(group, found.label(as_rows(rows[:1600]), space)) > 0.95
    assert [warning.kind for warning in found.warnings] == ["stray-rows"]


@each_hierarchy
def test_a_small_far_group_is_not_given_up_to_split_a_large_one(name):
    rng = np.random.default_rng(10)
    group = np.append(np.arange(9000) % 3, [3] * 30)
    rows = rng.uniform(-1, 1, (9030, 2)) + np.array([[0, 0], [6, 0], [0, 6], [6, 6]])[group]
    found = cluster(name, summarise(rows), n_clusters=4)
    assert not found.warnings
    assert name == "ward" or agrees(group, found, rows)


@pytest.mark.parametrize("name", ["complete", "weighted"])
def test_groups_of_heavy_entries_stay_apart_beside_groups_of_light_ones(name):
    rng, space = np.random.default_rng(11), Space(np.ones(200))
    group = np.repeat(range(4), 200)
    rows = 0.8 * rng.normal(size=(4, 200))[group] + rng.normal(size=(800, 200))
    entry_of_row = np.append(range(400), 400 + np.arange(400) // 20)
    found = cluster(
        name, Summary.of_rows(rows).merged(entry_of_row, space.scale), space, n_clusters=4
    )
    assert adjusted_rand_score(group, found.entry_labels[entry_of_row]) == 1


@pytest.mark.parametrize("name", ["complete", "weighted"])
@pytest.mark.parametrize(("metric", "power"), [("euclidean", 2), ("cosine", 1)])
def test_two_entries_merge_at_the_distance_between_their_rows(name, metric, power):
    rows = to_points(metric, as_rows(np.random.default_rng(12).normal(size=(12, 5))))
    space = Space(np.ones(5), metric)
    summary = Summary.of_rows(rows).merged(np.repeat([0, 1], [4, 8]), space.scale)
    height = cluster(name, summary, space, n_clusters=1).linkage[0, 2]
    assert height**power == pytest.approx((cdist(rows[:4], rows[4:], metric) ** power).mean())
