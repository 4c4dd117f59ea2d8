import json

import numpy as np
import pandas as pd
import pytest

import streamclust
from streamclust import StreamclustWarning
from streamclust.arrays import as_rows
from streamclust.core.summary import Summary
from streamclust.explain.shapes import shapes_of
from tests.support import as_table, blobs


def test_the_score_of_numbers_is_the_mahalanobis_distance():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(3000, 11)) @ rng.normal(size=(11, 11))
    shapes = shapes_of(
        Summary.of_rows(rows), np.zeros(3000, np.int64), np.ones(3000), np.ones(11), 11
    )
    gaps, variances = rows - rows.mean(axis=0), rows.var(axis=0)
    covariance = np.cov(rows.T, ddof=0) + np.diag(0.01 * variances.mean() + variances / 1000)
    expected = (gaps * np.linalg.solve(covariance, gaps.T).T).sum(axis=1)
    found = shapes.squared_distances(as_rows(rows), np.zeros(3000, np.int64))
    np.testing.assert_allclose(found, expected)
    floor = np.median(expected)
    hasty = shapes.squared_distances(as_rows(rows), np.zeros(3000, np.int64), floor)
    assert np.array_equal(np.maximum(hasty, floor), np.maximum(found, floor))
    parts, _, deviations = shapes.contributions(rows[0], 0)
    assert parts.sum() == pytest.approx(expected[0])
    np.testing.assert_allclose(deviations, gaps[0] / np.sqrt(np.diag(covariance)))


def test_a_row_is_judged_by_its_own_cluster_s_shape():
    rng = np.random.default_rng(0)
    slanted = rng.normal(size=(70_000, 1)) * 10 + rng.normal(size=(70_000, 2))
    rows = np.concatenate([slanted, rng.normal(size=(9000, 2)) * 0.5 + [200, 0]])
    rows[7], rows[8], rows[75_000] = [12, -12], [40, 40], [200, 12]  # row 8 is only far out
    table = as_table(rows, name=[f"r{row}" for row in range(len(rows))])
    model = streamclust.fit(table, 2, scale="none")
    found = model.outliers(table.to_reader(5000), 2, keep="name")
    by_row = {outlier.row: outlier for outlier in found.rows}
    assert by_row.keys() == {7, 75_000}
    assert by_row[75_000].reason == "b 12.0, typical 0.0"
    assert by_row[75_000].keep == {"name": "r75000"}
    assert "its other columns suggest" in by_row[7].reason
    assert found.table["row"].to_pylist() == list(by_row)


@pytest.mark.parametrize(("n_rows", "n_far"), [(200, 3), (10_000, 10)])
def test_the_rows_of_a_tiny_cluster_are_judged_by_another(n_rows, n_far):
    rows = np.random.default_rng(0).normal(size=(n_rows, 2))
    rows[:n_far] += 100
    with pytest.warns(StreamclustWarning, match="One cluster holds"):
        model = streamclust.fit(rows, 2, scale="none")
    found = model.outliers(rows, n_far).rows
    assert {outlier.row for outlier in found} == set(range(n_far))
    assert all(outlier.judged_by != outlier.cluster for outlier in found)


def test_a_row_with_a_cluster_to_itself_is_still_strange():
    rows = np.concatenate([[[1e12, 3]], blobs(2000)[0]])
    with pytest.warns(StreamclustWarning, match="decides the clusters"):
        model = streamclust.fit(rows, 5, scale="none")
    first, second = model.outliers(rows, 2).rows
    assert (first.row, first.cluster) == (0, 4)
    assert first.judged_by != 4
    assert second.score < 5


def test_a_change_in_a_constant_column_and_a_wide_row():
    rows = blobs(3000, 20 * np.eye(3, 16))[0]
    rows[:, 15] = 2
    model = streamclust.fit(as_table(rows), 3, max_entries=200)
    rows[11, 15] = 5
    assert model.outliers(as_table(rows), 1).rows[0].reason == "p 5, typical 2"

    rows = blobs(3000, 20 * np.eye(3, 300))[0]
    rows[12, 250] += 25
    first = streamclust.fit(rows, 3, max_entries=200, scale="none").outliers(rows).rows[0]
    assert (first.row, len(first.columns), first.columns[0].value) == (12, 1, rows[12, 250])


@pytest.mark.parametrize("metric", ["cosine", "haversine"])
def test_on_the_sphere(metric):
    rows = blobs(2000, np.array([[50.0, 10], [10, 50]]))[0]
    rows[5] = [50, -10]
    first = streamclust.fit(as_table(rows), 2, metric=metric).outliers(as_table(rows)).rows[0]
    assert (first.row, first.columns[0].column) == (5, "b")


def shop(n_rows=6000):
    """Two groups, each with its own price and its own usual colour and shape."""
    rng = np.random.default_rng(0)
    groups = np.arange(n_rows) % 2
    usual = groups ^ (rng.random((2, n_rows)) < 0.1)
    return pd.DataFrame(
        {
            "price": 100 * groups + rng.normal(size=n_rows).clip(-3, 3),
            "colour": np.array(["red", "green"])[usual[0]],
            "shape": np.array(["round", "flat"])[usual[1]],
        }
    )


@pytest.mark.filterwarnings("ignore:.*decides the clusters")
def test_rare_values_and_odd_numbers_are_ranked_together():
    frame = shop()
    frame.loc[[0, 2, 4, 6, 8, 10], "colour"] = "blue"
    model = streamclust.fit(frame, 2, method="kprototypes", scale="none")
    frame.loc[20, "colour"], frame.loc[22, "price"], frame.loc[24, "price"] = "rde", -9, np.nan
    found = model.outliers(frame, 8)
    assert [outlier.row for outlier in found.rows[:2]] == [20, 22]
    assert {outlier.row for outlier in found.rows[2:]} == {0, 2, 4, 6, 8, 10}
    assert found.rows[0].reason == "colour rde, typical red (none in the cluster)"
    assert found.rows[1].reason.startswith("price -9.00, typical ")
    assert found.rows[2].reason.startswith("colour blue, typical red (0.2% of the cluster)")
    assert json.loads(json.dumps(found.to_dict()))["outliers"][2]["columns"][0]["value"] == "blue"


def test_the_score_of_categories_follows_from_their_counts():
    frame = shop()[["colour", "shape"]]
    model = streamclust.fit(frame, 1, method="kmodes")
    counts = {name: frame[name].map(frame[name].value_counts()) for name in frame}
    expected = sum(8 * ((own.max() / own) ** 0.25 - 1) for own in counts.values())
    found = model.outliers(frame, len(frame)).rows
    rows, scores = zip(*((outlier.row, outlier.score) for outlier in found), strict=True)
    np.testing.assert_allclose(np.square(scores), expected[list(rows)], rtol=1e-3, atol=1e-9)
    assert found[-1].reason == ""


def test_a_misspelling_outranks_a_small_group_with_many_rare_values():
    frame = pd.DataFrame(dict.fromkeys("abcdef", ["rare"] * 20 + ["usual"] * 3000))
    model = streamclust.fit(frame, 1, method="kmodes")
    frame.loc[99, "c"] = "usaul"
    assert model.outliers(frame, 1).rows[0].row == 99


@pytest.mark.filterwarnings("ignore:.*more values than there is room")
@pytest.mark.filterwarnings("ignore:.*decides the clusters")
def test_a_pooled_value_is_named_and_a_column_without_weight_is_not():
    frame = shop()
    frame.loc[range(0, 60, 2), "colour"] = [f"tint{index}" for index in range(30)]
    frame.loc[100, "shape"] = "star"
    options = {"max_categories": 2, "column_weights": {"shape": 0}, "scale": "none"}
    found = streamclust.fit(frame, 2, method="kprototypes", **options).outliers(frame, 30).rows
    assert {outlier.row for outlier in found} == set(range(0, 60, 2))
    reason = f"colour tint{found[0].row // 2}, typical red (rare values are 1.0% of the cluster)"
    assert found[0].reason.startswith(reason)
