import re
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import silhouette_score

import streamclust
from streamclust import InputError, OptionError
from streamclust.explain.tally import Tally
from tests.support import as_table, blobs

CENTERS = np.array([[0.0, 0, 0], [12, 0, 0], [0, -12, 0]])


@pytest.fixture(scope="module")
def table():
    rows, groups = blobs(70_000, CENTERS)  # more than one batch
    rows = rows * [1, 100, 1] + 1e9
    rows[::50, 2] = np.nan
    rng = np.random.default_rng(0)
    kinds = np.array(list("wxyz"))[groups + (rng.random(len(rows)) < 0.3)]
    names = [f"r{row}" for row in range(len(rows))]
    return as_table(rows, w=rng.integers(1, 4, len(rows)), kind=kinds, name=names)


@pytest.fixture(scope="module")
def model(table):
    return streamclust.fit(table, 3, columns="a,b,c", weight="w", max_entries=300)


def test_the_figures_equal_numpy_s_and_the_summary_s_are_close(table, model):
    exact, quick = model.describe(table, keep="kind,name"), model.describe()
    labelled = model.assign(table).table.to_pandas()
    frame = table.to_pandas()
    for index, id_ in enumerate(model.ids):
        own = frame[labelled.cluster == id_]
        rows = (own[["a", "b", "c"]].to_numpy() - 1e9).repeat(own.w, axis=0)
        assert exact.weights[index] == len(rows)
        np.testing.assert_allclose(exact.means[index] - 1e9, rows.mean(axis=0), atol=1e-6)
        np.testing.assert_allclose(exact.spreads[index], rows.std(axis=0))
        nearest = labelled[labelled.cluster == id_].nsmallest(3, "distance").row.tolist()
        assert [(e.row, e.keep["name"]) for e in exact.examples[index]] == [
            (row, f"r{row}") for row in nearest
        ]
        counted = [(common.value, common.rows) for common in exact.commonest["kind"][index]]
        assert counted == Counter(own.kind).most_common()
    assert (exact.is_exact, quick.is_exact, exact.rows_described) == (True, False, 68_600)
    assert exact.undercounted == ("name",)
    assert not any(exact.commonest["name"])
    np.testing.assert_allclose(quick.spreads, exact.spreads, rtol=0.01)


def test_traits_and_separations(model):
    described = model.describe()
    traits = dict(zip(map(tuple, described.contrasts.round()), described.traits, strict=True))
    assert traits[1, 1, 0][0] == "a high"
    assert traits[-1, -1, 0][0] == "b low"
    np.testing.assert_allclose(described.separations, [32 / 33, 32 / 33, 0], atol=0.002)


def test_the_arrow_table_and_a_cluster_without_rows(table, model):
    few = model.describe(table.slice(1, 1), keep="kind")
    found = few.table.flatten()
    assert found["cluster"].to_pylist() == [0, 1, 2]
    assert found["mean.b"].drop_null().to_pylist() == [table["b"][1].as_py()]
    assert [cluster["mean"] for cluster in few.to_dict()["clusters"]].count(None) == 2


def test_a_cluster_may_span_the_date_line():
    rows = blobs(6000, np.array([[60.0, 180], [0, 20]]))[0]
    rows[:, 1] = (rows[:, 1] + 180) % 360 - 180
    model = streamclust.fit(rows, 2, metric="haversine", max_entries=500)
    for described in (model.describe(), model.describe(rows)):
        np.testing.assert_allclose(np.sort(np.abs(described.means[:, 1])), [20, 180], atol=0.1)
        np.testing.assert_allclose(described.spreads, 1, atol=0.05)


def test_a_common_value_that_comes_late_among_endless_others_is_found():
    tally, indices = Tally(4096), np.arange(1000)
    for batch in range(30):
        values = [f"early{row % 40}" if batch < 3 else f"{batch}.{row}" for row in indices]
        if batch >= 10:
            values[::4] = [None] * 250
        tally.add(pa.chunked_array([values]), indices, 0 * indices)
    assert tally.commonest(1)[0] == [(None, 5000, 1 / 6)]
    assert len(tally._values) <= 16


def test_bad_requests(table, model):
    with pytest.raises(OptionError, match="Give the data too"):
        model.describe(keep="kind")
    with pytest.raises(InputError, match="Did you mean 'kind'"):
        model.describe(table, keep="kinds")
    with pytest.raises(OptionError, match="at most 10,000"):
        model.outliers(table, 10**9)


def test_a_categorical_profile_has_the_modes_and_goodman_and_kruskal_s_tau(table):
    model = streamclust.fit(table, 3, columns="a,b,kind", method="kprototypes")
    labels = model.assign(table).table["cluster"].to_numpy()
    counts = pd.crosstab(labels, table["kind"].to_numpy()).loc[model.ids]
    shares, overall = counts.div(counts.sum(axis=1), axis=0), counts.sum() / len(table)
    within = np.average(1 - (shares**2).sum(axis=1), weights=counts.sum(axis=1))
    *_, kind = model.describe(table).profiles(3)
    assert (kind.name, kind.modes) == ("kind", counts.idxmax(axis=1).tolist())
    np.testing.assert_allclose(kind.means, shares.max(axis=1))
    assert kind.separation == pytest.approx(1 - within / (1 - (overall**2).sum()))


def test_the_silhouette_of_kmodes_is_that_of_the_hamming_distance():
    rng = np.random.default_rng(0)
    codes = np.where(rng.random((300, 6)) < 0.2, 3, rng.integers(3, size=(300, 1)))
    model = streamclust.fit(codes, 3, method="kmodes")
    labels = model.state.clustering.entry_labels.repeat(model.summary.weights.astype(int))
    rows = codes[model.summary.row_numbers].repeat(model.summary.weights.astype(int), axis=0)
    expected = silhouette_score(rows, labels, metric="hamming")
    assert model.scores().silhouette == pytest.approx(expected)


@pytest.mark.filterwarnings("ignore:.*almost alone")
def test_traits_are_judged_after_the_transform():
    """In its own units, the spend of the middle group is as far under the mean as the lowest's."""
    rng, groups = np.random.default_rng(0), np.arange(900) % 3
    hours = np.where(groups == 1, rng.uniform(0, 24, 900), rng.normal(9, 0.5, 900))
    frame = pd.DataFrame({"spend": rng.lognormal(2 + 8 * groups, 0.2), "hour": hours})
    model = streamclust.fit(frame, 3, transform="spend=log,hour=hour", column_weights={"hour": 0.3})
    for described in (model.describe(), model.describe(frame)):
        low, middle, high = (described.traits[id_] for id_ in model.predict(frame[:3]))
        assert (low[0], high[0]) == ("spend low", "spend high")
        assert middle == []  # and it is not "around" any hour


def test_made_names_skip_a_column_that_repeats_another_and_else_give_figures():
    corners = np.array([[0.0, 0, 0], [0, 0, 10], [30, 30, 0], [30, 30, 10]])
    model = streamclust.fit(as_table(blobs(800, corners)[0]), 4)
    model.rename(auto=True)
    assert all(re.fullmatch(r"\w (low|high), \w (low|high)", name) for name in model.names)
    assert all("c " in name for name in model.names)
    line = streamclust.fit(as_table(np.arange(100.0, 900, 100).repeat(50)[:, None]), 8)
    line.rename(auto=True)
    assert {"a around 400", "a around 500"} <= set(line.names)
