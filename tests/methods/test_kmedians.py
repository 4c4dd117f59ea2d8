"""k-medians, against NumPy's medians."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from streamclust.arrays import Block, as_rows
from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.methods.medoids import kmedians
from streamclust.options import Options
from tests.methods.scans import scan_of


def manhattan(width):
    return Space(np.ones(width), "manhattan", 1.0)


def cost_of(rows, centers):
    return cdist(rows, centers, "cityblock").min(axis=1).sum()


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.integers(0, 2**32), st.integers(1, 5), st.booleans())
def test_centres_are_the_medians_of_their_copies(seed, k, discrete):
    rng = np.random.default_rng(seed)
    rows = np.unique(rng.normal(size=(30, 3)).round(0 if discrete else 9), axis=0)
    weights = rng.integers(1, 4, len(rows))
    found = kmedians.cluster(Summary.of_rows(rows, weights), manhattan(3), Options(n_clusters=k))
    copies, labels = rows.repeat(weights, axis=0), found.entry_labels.repeat(weights)
    medians = [np.median(copies[labels == label], axis=0) for label in range(k)]
    assert found.centers == pytest.approx(np.array(medians))
    assert found.cost == pytest.approx(cost_of(copies, found.centers))
    assert (found.cost_power, found.cost_is_estimate, found.medoid_rows) == (1, False, None)


def test_given_centres_keep_their_places_unless_the_search_moves_them():
    summary = Summary.of_rows(np.array([0, 1, 2, 3, 50, 51, 52, 90, 91, 92])[:, None])
    start = {"n_clusters": 3, "init": [[3], [0], [70]]}
    stuck = kmedians.cluster(summary, manhattan(1), Options(**start))
    assert stuck.centers.ravel().tolist() == [2.5, 0.5, 71]
    freed = kmedians.cluster(summary, manhattan(1), Options(**start, local_search=True))
    assert sorted(freed.centers.ravel()) == [1.5, 51, 91]


def test_finds_every_group_of_a_grid():
    grid = 10.0 * np.indices((7, 7)).reshape(2, -1).T
    rows = grid.repeat(30, axis=0) + np.random.default_rng(0).normal(size=(49 * 30, 2))
    found = kmedians.cluster(Summary.of_rows(rows), manhattan(2), Options(n_clusters=49, n_init=1))
    assert cdist(grid, found.centers).min(axis=1).max() < 1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_refining_comes_to_rest_at_the_medians_of_the_real_rows(dtype):
    rng = np.random.default_rng(0)
    groups, numbers = np.arange(30_003) % 3, np.arange(30_003)
    columns = [rng.exponential(size=30_003) + 100 * groups, rng.poisson(0.5, 30_003), 0 * groups]
    rows, space = as_rows(np.column_stack(columns).astype(dtype)), manhattan(3)
    summary = Summary.of_rows(rows).merged(numbers % 12, space.scale)
    found = kmedians.cluster(summary, space, Options(n_clusters=3))
    for _ in range(6):
        before = cost_of(rows, found.centers)
        found = kmedians.median_step(
            found, summary, space, scan_of([Block(rows, np.ones(30_003), numbers)])
        )
        assert found.cost == pytest.approx(cost_of(rows, found.centers), rel=1e-12)
        assert found.cost <= before * (1 + 1e-12)
    assert not found.cost_is_estimate
    medians = [np.median(rows[groups == group], axis=0).tolist() for group in range(3)]
    assert sorted(found.centers.tolist()) == medians
