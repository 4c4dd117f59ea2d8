"""With the defaults, medoids and medians are as good as those found on all rows in memory."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

import streamclust
from streamclust import Birch
from tests.support import as_table, blobs

RNG = np.random.default_rng(4)
ROWS, GROUPS = blobs(4000, RNG.normal(0, 8, (4, 6)))


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "cosine"])
@pytest.mark.parametrize("method", ["pam", "clara", "clarans"])
def test_medoids_are_within_one_percent_of_each_group_s_best_row(method, metric):
    def cost(medoids):
        assert len(medoids) == 4
        return cdist(ROWS, ROWS[medoids], name).min(axis=1).sum()

    name = metric.replace("manhattan", "cityblock")
    groups = [ROWS[group == GROUPS] for group in range(4)]
    least = sum(cdist(rows, rows, name).sum(axis=1).min() for rows in groups)
    options = {"method": method, "metric": metric, "max_entries": 100}
    model = streamclust.fit(ROWS, 4, **options)
    assert model.scans == 2
    assert cost(model.medoid_rows) < 1.01 * least
    assert cost(Birch(4, **options).fit(ROWS).medoid_indices_) < 1.01 * least
    assert cost(streamclust.fit(ROWS, 4, refine=0, **options).medoid_rows) > 1.01 * least


def test_medians_of_skewed_columns_are_within_one_percent():
    rows = np.random.default_rng(0).lognormal(size=(4000, 30))
    [center] = streamclust.fit(rows, 1, method="kmedians", max_entries=100).centers
    assert abs(rows - center).sum() < 1.01 * abs(rows - np.median(rows, axis=0)).sum()


def test_no_second_scan_is_made_of_a_stream_of_fading_rows_or_of_an_exact_summary():
    options = {"method": "clarans", "max_entries": 100}
    batches = iter(as_table(ROWS[:, :2]).to_batches(1000))
    assert streamclust.fit(batches, 4, **options).scans == 1
    assert streamclust.fit(ROWS, 4, half_life=1000, **options).scans == 1
    assert streamclust.fit(ROWS[:100], 4, **options).scans == 1
    assert len(Birch(4, **options).partial_fit(ROWS).medoid_indices_) == 4
