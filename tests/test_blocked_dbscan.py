"""The accuracy benchmark's exact DBSCAN, against scikit-learn's."""

import numpy as np
import pytest
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from scripts.benchmarks.peers.blocked_dbscan import dbscan


@pytest.mark.parametrize(("width", "eps"), [(2, 0.15), (16, 3.0)])
def test_cores_and_noise_are_scikit_learns(width, eps):
    rows = np.random.default_rng(width).normal(size=(900, width))
    rows[:450] += 3
    rows = np.vstack([rows, rows[:200]])
    expected = DBSCAN(eps=eps, min_samples=6).fit(rows)
    labels, cores = dbscan(rows, rows, eps, 6), expected.core_sample_indices_
    assert np.array_equal(labels < 0, expected.labels_ < 0)
    assert adjusted_rand_score(labels[cores], expected.labels_[cores]) == 1
