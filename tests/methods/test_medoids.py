"""What PAM, CLARA, CLARANS and k-medians all promise, on summaries and in refinement."""

from functools import reduce
from itertools import combinations, islice

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from streamclust.arrays import Block, as_rows
from streamclust.core.space import EARTH_RADIUS_KM, Space, to_points
from streamclust.core.summary import Summary
from streamclust.kernels.threads import using_threads
from streamclust.methods.medoids.bounds import Bounds
from streamclust.methods.medoids.histograms import Binning
from streamclust.methods.medoids.medians import describe_centers
from streamclust.methods.registry import method_named
from streamclust.options import Options
from tests.methods.scans import scan_of
from tests.support import peak_bytes

MEDOID_METHODS = ["pam", "clara", "clarans"]
METHODS = [*MEDOID_METHODS, "kmedians"]
METRICS = [
    ("euclidean", 2.0),
    ("manhattan", 1.0),
    ("minkowski", 1.3),
    ("minkowski", 3.0),
    ("cosine", 2.0),
    ("haversine", 2.0),
]


class Data:
    """Weighted rows in some metric, with distances from SciPy and scikit-learn."""

    def __init__(self, n, metric="euclidean", p=2.0, seed=0):
        rng = np.random.default_rng(seed)
        self.rows, scale = rng.normal(size=(n, 4)) + rng.integers(3, size=(n, 1)), np.ones(4)
        if metric == "haversine":
            self.rows, scale = rng.uniform([-60, -180], [80, 100], (n, 2)), np.ones(3)
        elif metric != "cosine":
            scale = rng.uniform(0.5, 2, 4)
        self.points, self.space = to_points(metric, as_rows(self.rows)), Space(scale, metric, p)
        self.weights = rng.uniform(0.2, 3, n)

    def distances(self, ids):
        rows, space = self.rows, self.space
        if space.metric == "haversine":
            return EARTH_RADIUS_KM * haversine_distances(np.radians(rows[ids]), np.radians(rows))
        if space.metric == "cosine":
            return cdist(rows[ids], rows, "cosine")
        return cdist(rows[ids] * space.scale, rows * space.scale, "minkowski", p=space.p)

    def cost(self, ids):
        return self.distances(list(ids)).min(axis=0) @ self.weights

    def summary(self, size=None):
        return summarise(self.points, self.weights, self.space, size)


def summarise(points, weights, space, size=None):
    """Each row joins the nearest of the first `size` rows."""
    exact = Summary.of_rows(points, weights)
    if size is None:
        return exact
    return exact.merged(space.nearest(as_rows(points), exact.means[:size]), space.scale)


def blocks(points, weights, step=1000):
    for start in range(0, len(points), step):
        numbers = np.arange(start, min(start + step, len(points)))
        yield Block(as_rows(points[numbers]), weights[numbers], numbers)


def run(method, summary, k, space=None, **options):
    plain = ("manhattan", 1.0) if method == "kmedians" else ("euclidean", 2.0)
    space = space or Space(np.ones(summary.width), *plain)
    return method_named(method).cluster(summary, space, Options(n_clusters=k, **options)), space


def steps(method, found, summary, space, rows, most):
    """The result after each refining pass."""
    refinement = method_named(method).refine(found, summary, space, scan_of(list(rows)))
    return list(islice(refinement, most))


def blobs(n=2000):
    groups = np.arange(n) % 4
    corners = 10 * np.array([[0, 0], [0, 1], [1, 0], [1, 1]])
    return corners[groups] + np.random.default_rng(0).normal(size=(n, 2)), groups


def same_partition(first, second):
    return len(set(zip(first, second, strict=True))) == len(set(first)) == len(set(second))


@pytest.mark.parametrize(("metric", "p"), METRICS)
@pytest.mark.parametrize("method", MEDOID_METHODS)
def test_exact_summaries_give_the_optimum(method, metric, p):
    for seed, k in enumerate([1, 2, 3, 13]):
        data = Data(13, metric, p, seed)
        found, _ = run(method, data.summary(), k, data.space, n_init=6)
        matrix = data.distances(range(13))
        optimum = min(matrix[list(ids)].min(0) @ data.weights for ids in combinations(range(13), k))
        assert found.cost == pytest.approx(optimum, abs=1e-9)
        assert (found.centers == data.points[found.medoid_rows]).all()
        assert (found.entry_labels == matrix[found.medoid_rows].argmin(axis=0)).all()
        assert found.weights == pytest.approx(np.bincount(found.entry_labels, data.weights))
        assert (found.cost_power, found.cost_is_estimate) == (1, False)


@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_a_summary_gives_real_rows_and_a_fair_estimate(metric, p):
    data = Data(1000, metric, p)
    best, _ = run("pam", data.summary(), 4, data.space, n_init=1)
    for method, options in [("pam", {}), ("clara", {"sample_size": 100}), ("clarans", {})]:
        found, _ = run(method, data.summary(400), 4, data.space, n_init=3, **options)
        assert (found.centers == data.points[found.medoid_rows]).all()
        assert found.cost_is_estimate
        assert found.cost == pytest.approx(data.cost(found.medoid_rows), rel=0.05)
        assert data.cost(found.medoid_rows) < 1.04 * best.cost


@pytest.mark.parametrize("method", METHODS)
def test_units_offsets_order_and_threads_change_nothing(method):
    rows, groups = blobs()
    base = summarise(rows, None, Space(np.ones(2)), 300)
    options = {"sample_size": 60} if method == "clara" else {}

    def labelled(unit=1.0, offset=0.0, order=slice(None)):
        values = rows * unit + offset
        summary = base._replace(
            means=base.means * unit + offset,
            squared_deviations=base.squared_deviations * unit**2,
            exemplars=values[base.row_numbers],
        ).take(order)
        found, space = run(method, summary, 7, n_init=2, **options)
        found = steps(method, found, summary, space, blocks(values, np.ones(2000)), 2)[-1]
        return found.label(as_rows(values), space)

    expected = labelled()
    assert len(set(zip(expected, groups, strict=True))) == 7
    for moved in [(1e-100, 0), (1e100, 0), (1, 1e9)]:
        assert same_partition(labelled(*moved), expected)
    with using_threads(5):
        assert same_partition(labelled(order=np.arange(300)[::-1]), expected)


@pytest.mark.parametrize("method", METHODS)
def test_one_far_row_gets_a_cluster_and_spoils_no_other(method):
    rows, groups = blobs(3000)
    rows[0], groups[0] = 1e12, 4
    options = {"sample_size": 50} if method == "clara" else {}
    for size in (None, 500):
        summary = summarise(rows, None, Space(np.ones(2)), size)
        found, space = run(method, summary, 5, n_init=1, **options)
        found = [found, *steps(method, found, summary, space, blocks(rows, np.ones(3000)), 1)][-1]
        assert same_partition(found.label(as_rows(rows), space), groups)


@pytest.mark.parametrize("method", METHODS)
def test_heavy_entries_outweigh_a_wide_scatter(method):
    rows = np.concatenate([[[0, 0], [10, 0]], np.random.default_rng(0).uniform(-99, 99, (1500, 2))])
    found, _ = run(method, Summary.of_rows(rows, np.r_[75_000, 75_000, np.ones(1500)]), 2)
    assert sorted(found.centers.tolist()) == [[0, 0], [10, 0]]


@pytest.mark.parametrize("method", METHODS)
def test_no_cluster_is_empty_when_k_is_the_number_of_entries(method):
    data = Data(400, "manhattan", 1.0)
    summary = data.summary().merged(np.arange(400) % 12, data.space.scale)  # they all overlap
    found, _ = run(method, summary, 12, data.space)
    assert sorted(found.entry_labels) == list(range(12))
    [found] = steps(method, found, summary, data.space, blocks(data.points, data.weights), 1)
    assert sorted(found.entry_labels) == list(range(12))


@pytest.mark.parametrize("method", METHODS)
def test_a_column_of_no_weight_may_leave_fewer_clusters(method):
    rows = np.column_stack([np.arange(30) % 3, np.arange(30)])
    found, _ = run(method, Summary.of_rows(rows), 5, Space(np.array([1.0, 0]), "manhattan", 1.0))
    assert sorted(found.centers[:, 0]) == [0, 1, 2]
    assert found.weights.tolist() == [10, 10, 10]


@pytest.mark.parametrize(("width", "k"), [(2, 60), (100, 5)])
@pytest.mark.parametrize("method", METHODS)
def test_bytes_needed_is_an_upper_bound(method, width, k):
    rows = np.random.default_rng(0).normal(size=(3000, width))
    summary = summarise(rows, None, Space(np.ones(width)), 1800)
    peak = peak_bytes(lambda: run(method, summary, k, n_init=2))
    assert peak <= method_named(method).bytes_needed(1800, width, Options(n_clusters=k, n_init=2))


@pytest.mark.parametrize(("metric", "p"), METRICS[:2])
def test_bytes_needed_covers_a_refining_scan_that_holds_the_rows(metric, p):
    rows, space = np.random.default_rng(0).normal(size=(1500, 300)), Space(np.ones(300), metric, p)
    summary, batches = summarise(rows, None, space, 300), list(blocks(rows, np.ones(1500)))
    found, _ = run("clarans", summary, 4, space, n_init=1)

    def scan(job):
        return job.finish(reduce(job.update, batches, job.start(None)))

    method, options = method_named("clarans"), Options(n_clusters=4, metric=metric, refine=1)
    peak = peak_bytes(lambda: next(method.refine(found, summary, space, scan)))
    assert peak <= method.bytes_needed(300, 300, options)


def test_clarans_searches_longer_with_more_neighbours():
    data = Data(1500)
    hasty, patient = (
        sum(
            run("clarans", data.summary(), 20, n_init=1, max_neighbors=n, random_state=seed)[0].cost
            for seed in range(3)
        )
        for n in (1, 1500)
    )
    assert patient < 0.995 * hasty


@pytest.mark.parametrize(("metric", "p"), [*METRICS, ("minkowski", 60.0)])
def test_bounds_lie_just_above_the_true_cost(metric, p):
    data, labels = Data(800, metric, p), np.zeros(800, np.int64)
    costs = data.distances(range(800)) @ data.weights
    best, present = np.argsort(costs)[[0, 5]]
    medians = np.array(data.points[[best]])
    binning = None if p == 2 else Binning.around(medians, data.summary(), data.space, labels)
    bounds = Bounds(data.space, np.array(data.points[[present]]), medians, binning)
    to_median = data.space.distances_to(data.points, medians, labels)
    bounds.add(data.points, data.weights, labels, to_median)
    found = np.concatenate([bounds.of(np.array(data.points[[row]])) for row in range(800)])
    assert not (found < costs * (1 - 1e-12)).any()
    assert p > 10 or found[best] < 1.01 * costs[best]


@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_refining_only_improves_and_nears_pam_on_all_rows(metric, p):
    data = Data(1500, metric, p)
    summary = data.summary(120)
    start, _ = run("pam", summary, 4, data.space)
    costs = [data.cost(start.medoid_rows)]
    for found in steps("pam", start, summary, data.space, blocks(data.points, data.weights), 10):
        costs.append(data.cost(found.medoid_rows))
        assert costs[-1] <= found.cost * (1 + 1e-12) <= costs[-2] * (1 + 2e-12)
        assert (found.centers == data.points[found.medoid_rows]).all()
        assert (found.entry_labels == found.label(as_rows(summary.means), data.space)).all()
    assert not found.cost_is_estimate
    assert found.cost == pytest.approx(costs[-1])
    assert costs[-1] < costs[0]
    assert costs[-1] < 1.02 * run("pam", data.summary(), 4, data.space, n_init=1)[0].cost


@pytest.mark.parametrize(
    ("method", "metric", "p"), [("kmedians", "manhattan", 1.0), *(("pam", *m) for m in METRICS)]
)
def test_refining_ignores_how_blocks_are_cut(method, metric, p):
    data = Data(3000, metric, p)
    summary, results = data.summary(80), []
    for step, n_threads in [(3000, 4), (97, 1)]:
        found, _ = run(method, summary, 3, data.space, n_init=1)
        with using_threads(n_threads):
            rows = blocks(data.points, data.weights, step)
            found = steps(method, found, summary, data.space, rows, 2)[-1]
        results.append((found.centers.tolist(), found.cost))
    assert results[0] == results[1]


@pytest.mark.parametrize(("metric", "p"), METRICS)
def test_few_rows_are_held_in_one_scan_and_swapped_until_none_pays(metric, p):
    data = Data(400, metric, p)
    summary = data.summary(100)
    start, _ = run("clarans", summary, 12, data.space, n_init=1)
    shards = [blocks(data.points[a:b], data.weights[a:b], 70) for a, b in [(0, 150), (150, 400)]]
    scan = scan_of(*shards, lengths=[150, 250])  # a second scan would find the blocks used up
    *_, found = method_named("clarans").refine(start, summary, data.space, scan)
    assert (found.centers == data.points[found.medoid_rows]).all()
    assert found.cost == pytest.approx(data.cost(found.medoid_rows))
    distances = data.distances(np.arange(400))
    for dropped in range(12):
        rest = distances[np.delete(found.medoid_rows, dropped)].min(axis=0)
        assert (np.minimum(distances, rest) @ data.weights).min() > found.cost * (1 - 1e-7)


@pytest.mark.parametrize("method", METHODS)
def test_an_exact_summary_is_refined_without_a_scan(method):
    summary = Data(300).summary()
    start, space = run(method, summary, 5, n_init=1)
    results = [start, *method_named(method).refine(start, summary, space, None)]
    assert results[-1].cost <= start.cost * (1 + 1e-12)


def test_refining_names_the_first_of_equal_rows():
    rows, space = np.tile(np.arange(9.0), 500)[:, None], Space(np.ones(1))
    summary = Summary.of_rows(rows).merged(np.zeros(4500, np.int64), space.scale)
    start = describe_centers(summary, space, rows[[1]], np.array([1]))
    [found] = steps("pam", start, summary, space, blocks(rows, np.ones(4500)), 1)
    assert found.medoid_rows.tolist() == [4]
