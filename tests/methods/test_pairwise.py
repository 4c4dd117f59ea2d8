import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from streamclust.arrays import as_rows
from streamclust.core.space import EARTH_RADIUS_KM, Space, to_points
from streamclust.kernels.threads import using_threads
from streamclust.methods.pairwise import pairwise_distances

POWERS = [("euclidean", 2.0), ("manhattan", 1.0), ("minkowski", 3.5)]


@pytest.mark.parametrize(("metric", "p"), POWERS)
@pytest.mark.parametrize(("n", "m", "width"), [(1, 1, 1), (7, 33, 3), (130, 5, 17), (3, 70, 1100)])
def test_equals_scipy(metric, p, n, m, width):
    rng = np.random.default_rng(0)
    points, others = rng.normal(size=(n, width)).astype(np.float32), rng.normal(size=(m, width))
    space = Space(rng.uniform(0.1, 9, width), metric, p)
    expected = cdist(points * space.scale, others * space.scale, "minkowski", p=p)
    np.testing.assert_allclose(pairwise_distances(points, others, space), expected, 1e-11)
    narrow = pairwise_distances(points, others, space, np.float32)
    assert narrow.dtype == np.float32
    np.testing.assert_allclose(narrow, expected, 1e-7)


@pytest.mark.parametrize(("metric", "p"), POWERS)
@pytest.mark.parametrize("width", [2, 50])
def test_among_points_is_symmetric_and_the_same_on_any_threads(metric, p, width):
    points = np.random.default_rng(1).normal(size=(803, width))
    points[700] = points[3]
    space = Space(np.full(width, 0.3), metric, p)
    with using_threads(3):
        distances = pairwise_distances(points, None, space)
    with using_threads(1):
        assert (distances == pairwise_distances(points, points, space)).all()
    assert (distances == distances.T).all()
    assert (distances == 0).sum() == len(points) + 2


@pytest.mark.parametrize(("metric", "p"), [*POWERS, ("minkowski", 100.0)])
@pytest.mark.parametrize(("factor", "offset"), [(1e-100, 0), (1e100, 0), (1, 1e9)])
def test_units_and_origin_cost_no_precision(metric, p, factor, offset):
    points = np.random.default_rng(2).integers(0, 999, (40, 3)) / 64
    space = Space(np.array([0.3, 1, 7]), metric, p)
    moved = pairwise_distances(points * factor + offset, None, space)
    np.testing.assert_allclose(moved / factor, pairwise_distances(points, None, space), 1e-12)


def test_on_the_sphere():
    rows = np.random.default_rng(3).uniform([-90, -180], [90, 180], (600, 2))
    for metric, expected in [
        ("cosine", cdist(rows, rows, "cosine")),
        ("haversine", EARTH_RADIUS_KM * haversine_distances(np.radians(rows))),
    ]:
        points = to_points(metric, as_rows(rows))
        distances = pairwise_distances(points, None, Space(np.ones(points.shape[1]), metric))
        np.testing.assert_allclose(distances, expected, 1e-9, 1e-14)


def test_no_points():
    assert pairwise_distances(np.empty((0, 2)), np.ones((3, 2)), Space(np.ones(2))).shape == (0, 3)
