import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.cluster import hierarchy as scipy_hierarchy
from scipy.spatial.distance import pdist, squareform
from sklearn.metrics.pairwise import haversine_distances

from streamclust.arrays import as_rows
from streamclust.core.space import EARTH_RADIUS_KM, Space, to_points
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.methods.hierarchy import scans
from streamclust.methods.hierarchy.agglomerative import agnes, hierarchy
from streamclust.options import Options
from streamclust.options.engine import LINKAGES

OF_DISTANCES = ["single", "complete", "average", "weighted"]
each_linkage = pytest.mark.parametrize("linkage", LINKAGES)
quickly = settings(derandomize=True, deadline=None, max_examples=30)
seeds, widths = st.integers(0, 10**6), st.sampled_from([1, 2, 9, 40])  # 40 takes the matrix


def build(rows, linkage, weights=None, space=None):
    space = space or Space(np.ones(rows.shape[1]))
    return hierarchy(Summary.of_rows(rows, weights), space, Options(linkage=linkage))


@each_linkage
@quickly
@given(seeds, st.integers(2, 150), widths)
def test_equals_scipy(linkage, seed, count, width):
    rng = np.random.default_rng(seed)
    rows, scale = rng.normal(size=(count, width)), rng.uniform(0.1, 3, width)
    expected = scipy_hierarchy.linkage(rows * scale, linkage)
    np.testing.assert_allclose(build(rows, linkage, space=Space(scale)), expected, 1e-8)
    np.testing.assert_allclose(agnes(squareform(pdist(rows * scale)), linkage), expected, 1e-8)


@each_linkage
@quickly
@given(seeds, st.integers(2, 40), widths)
def test_a_weight_equals_copies(linkage, seed, count, width):
    rng = np.random.default_rng(seed)
    rows, weights = rng.normal(size=(count, width)), rng.integers(1, 6, count)
    of_copies = scipy_hierarchy.linkage(np.repeat(rows, weights, axis=0), linkage)
    firsts = np.cumsum(weights) - weights
    expected = squareform(scipy_hierarchy.cophenet(of_copies))[np.ix_(firsts, firsts)]
    found = squareform(scipy_hierarchy.cophenet(build(rows, linkage, weights)))
    np.testing.assert_allclose(found, expected, 1e-8)


@each_linkage
@quickly
@given(seeds, st.integers(2, 60), widths)
def test_with_ties_each_merge_is_of_a_closest_pair(linkage, seed, count, width):
    rows = np.random.default_rng(seed).integers(0, 3, (count, width)) / 10
    distances = squareform(pdist(rows))
    for tree in (build(rows, linkage), agnes(distances, linkage)):
        assert scipy_hierarchy.is_valid_linkage(tree)
        replay(tree, distances, linkage)


def replay(tree, distances, linkage):
    """Follow the tree's merges with the formulas of Lance and Williams, checking each height."""
    count, power = len(distances), 1 if linkage in OF_DISTANCES else 2
    table, sizes = np.full((2 * count, 2 * count), np.inf), np.ones(2 * count)
    table[:count, :count] = distances**power
    np.fill_diagonal(table, np.inf)
    for node, (a, b, height, size) in enumerate(tree, count):
        a, b = int(a), int(b)
        assert [height**power] * 2 == pytest.approx([table[a, b], table.min()])
        x, y, gap, m, n = table[a], table[b], table[a, b], sizes[a], sizes[b]
        merged = {
            "single": np.minimum(x, y),
            "complete": np.maximum(x, y),
            "average": (m * x + n * y) / size,
            "weighted": (x + y) / 2,
            "ward": ((m + sizes) * x + (n + sizes) * y - sizes * gap) / (size + sizes),
            "centroid": (m * x + n * y - m * n * gap / size) / size,
            "median": (x + y) / 2 - gap / 4,
        }[linkage]
        table[node], table[:, node], sizes[node] = merged, merged, m + n
        table[[a, b]] = np.inf
        table[:, [a, b]] = np.inf


@pytest.mark.parametrize("linkage", ["complete", "weighted"])
def test_ties_are_settled_as_scipy_settles_them(linkage):
    condensed = np.random.default_rng(0).integers(1, 6, 90 * 89 // 2).astype(float)
    assert (
        agnes(squareform(condensed), linkage) == scipy_hierarchy.linkage(condensed, linkage)
    ).all()


def test_the_textbook_example_of_single_linkage():
    rows = np.array([2, 5, 9, 15, 16, 18, 25, 33, 33, 45])[:, None]
    assert agnes(abs(rows - rows.T), "single")[:, 2].tolist() == [0, 1, 2, 3, 4, 6, 7, 8, 12]
    assert build(np.unique(rows, axis=0), "single")[:, 2].tolist() == [1, 2, 3, 4, 6, 7, 8, 12]


@pytest.mark.parametrize("linkage", OF_DISTANCES)
@pytest.mark.parametrize("metric", ["manhattan", "minkowski", "cosine", "haversine"])
def test_other_metrics(linkage, metric):
    rows = np.random.default_rng(1).uniform(-90, 90, (70, 2))
    p = {"manhattan": 1.0, "minkowski": 3.0}.get(metric, 2.0)
    condensed = {
        "cosine": pdist(rows, "cosine"),
        "haversine": EARTH_RADIUS_KM
        * squareform(haversine_distances(np.radians(rows)), checks=False),
    }.get(metric, pdist(rows, "minkowski", p=p))
    points = to_points(metric, as_rows(rows))
    found = build(points, linkage, space=Space(np.ones(points.shape[1]), metric, p))
    np.testing.assert_allclose(found, scipy_hierarchy.linkage(condensed, linkage), 1e-6)


@pytest.mark.parametrize("linkage", ["ward", "centroid", "median"])
def test_two_rows_on_the_sphere_merge_at_their_distance(linkage):
    for metric, rows, distance in [
        ("haversine", [[0, 10], [0, 11]], 111.195),
        ("cosine", [[1, 0, 0], [0, 5, 0]], 1),
    ]:
        found = build(to_points(metric, as_rows(rows)), linkage, space=Space(np.ones(3), metric))
        assert found[0, 2] == pytest.approx(distance, rel=1e-4)


@each_linkage
@pytest.mark.parametrize("width", [3, 40])
@pytest.mark.parametrize(
    ("factor", "offset", "weight"), [(1e-100, 0, 1e-150), (1e140, 0, 1e150), (1, 1e9, 1)]
)
def test_units_and_origin_change_nothing(linkage, width, factor, offset, weight):
    rows = np.random.default_rng(2).integers(0, 2**26, (80, width)) / 2**22
    found = build(rows * factor + offset, linkage, np.full(80, weight))
    found[:, 2] /= factor * (weight**0.5 if linkage == "ward" else 1)
    np.testing.assert_allclose(found, build(rows, linkage), 1e-9)


@each_linkage
def test_a_matrix_is_left_as_it_was_and_may_be_tiny_or_float32(linkage):
    distances = squareform(pdist(np.random.default_rng(3).normal(size=(30, 2)))).astype(np.float32)
    wide = distances.astype(np.float64)
    expected = agnes(wide, linkage)
    assert (wide == distances).all()
    assert (agnes(distances, linkage) == expected).all()
    np.testing.assert_allclose(agnes(wide * 1e-200, linkage), expected * [1, 1, 1e-200, 1], 1e-9)
    assert agnes([[0]], linkage).shape == (0, 4)


@each_linkage
@pytest.mark.parametrize("width", [3, 40])
def test_work_can_pause_after_any_step(linkage, width, monkeypatch):
    rows = np.random.default_rng(4).normal(size=(90, width))
    expected = build(rows, linkage)
    monkeypatch.setattr(scans, "_WORK_PER_CALL", 1)
    assert (build(rows, linkage) == expected).all()


def test_an_unknown_linkage():
    with pytest.raises(OptionError, match="ward"):
        agnes(np.zeros((2, 2)), "wart")
