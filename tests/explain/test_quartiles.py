import pickle
from functools import reduce

import numpy as np
import pandas as pd
import pytest

import streamclust
from streamclust.core.space import Space
from streamclust.explain.distributions import Distributions
from streamclust.explain.grids import profile_grid, quartile_grid
from streamclust.explain.row_sample import draws_for
from streamclust.explain.variables import Variable
from tests.support import as_table, blobs

RANKS = np.array([0.25, 0.5, 0.75])


def rank_error(found, values, weights):
    """How far the ranks of three quartiles are from where they should be."""
    below, up_to = (
        np.average(test(values[:, None], found), axis=0, weights=weights)
        for test in (np.less, np.less_equal)
    )
    return np.maximum(below - RANKS, RANKS - up_to).max()


@pytest.mark.parametrize("n_shards", [1, 150])
@pytest.mark.parametrize("is_weighted", [False, True])
def test_ranks_hold_in_any_order_and_memory_is_bounded(n_shards, is_weighted):
    rng, n = np.random.default_rng(0), 400_000
    rising = np.sort(rng.lognormal(0, 3, n))
    rows = np.column_stack([rising, -rising, rng.normal(size=n), rng.poisson(3, n)])
    labels = rng.choice([-1, 0, 1, 2], n, p=[0.05, 0.9, 0.048, 0.002])
    weights = rng.lognormal(0, 1.5, n) if is_weighted else np.ones(n)

    def shard(own):
        found = Distributions(np.zeros((4, 4)), Space(np.ones(4)), range(4))
        draws = draws_for(own - own[0], rising[own])
        found.add(rows[own], weights[own], labels[own], found.totals, draws)
        found.flush()
        return found

    def merged(first, later):
        first.merge(later)
        return first

    found = reduce(merged, map(shard, np.array_split(np.arange(n), n_shards)))
    quartiles = found.quartiles([Variable("", [at]) for at in range(4)], 4)
    for cluster, column in np.ndindex(3, 4):
        own = labels == cluster
        assert rank_error(quartiles[cluster, column], rows[own, column], weights[own]) < 0.007
    assert np.isnan(quartiles[3]).all()
    assert len(pickle.dumps(found)) < 12 * 17_000


def test_small_clusters_get_numpy_s_medians_and_histograms():
    rows = blobs(900)[0]
    rows[:, 1] = rows[:, 1].round()
    model = streamclust.fit(as_table(rows), 4)
    described, labels = model.describe(as_table(rows)), model.predict(as_table(rows))
    for cluster, found in enumerate(described.to_dict()["clusters"]):
        own = rows[labels == found["id"]]
        expected = np.quantile(own, RANKS, axis=0, method="averaged_inverted_cdf")
        np.testing.assert_allclose([found["q1"], found["median"], found["q3"]], expected)
        for column in range(2):
            edges, shares = described.distribution(column)
            counts = np.histogram(own[:, column].clip(edges[0], edges[-1]), edges)[0]
            np.testing.assert_allclose(shares[cluster], counts / len(own))
        example = described.examples[cluster][0]
        assert list(example.values.values()) == rows[example.row].tolist()
    assert set(described.distribution(1)[0] % 1) == {0.5}
    assert described.table.flatten()["median.a"].to_pylist() == list(described.quartiles[:, 0, 1])
    assert model.describe().quartiles is model.describe().distribution(0) is None


@pytest.fixture(scope="module")
def visits():
    """Small purchases round midnight, and large ones round noon."""
    rng, is_day = np.random.default_rng(0), np.arange(3000) % 2
    minutes = (720 * is_day + rng.uniform(-120, 120, 3000)).round()
    days = pd.to_timedelta(rng.integers(60, size=3000) + 200 * is_day, "D")
    at = pd.Timestamp("2024-01-01") + days + pd.to_timedelta(minutes, "min")
    return pd.DataFrame({"spend": rng.lognormal(1 + 6 * is_day, 0.7), "at": at})


def test_transformed_columns_are_shown_in_their_own_units(visits):
    model = streamclust.fit(visits, 2, transform={"spend": "log", "at": ["hour", "days"]})
    described, night = model.describe(visits), model.predict(visits)[0]
    assert described.quartiles[night, 0, 1] == pytest.approx(visits.spend[::2].median(), 0.01)
    assert described.quartiles[night, 1, ::2] == pytest.approx([23, 1], abs=0.15)
    edges, shares = described.distribution(1)
    assert edges.tolist() == list(range(25))
    assert shares[night, [22, 23, 0, 1]] == pytest.approx([0.25] * 4, abs=0.03)
    widths = np.diff(described.distribution(0)[0])
    assert widths[-1] > 100 * widths[0]
    example = described.examples[night][0]
    when = visits["at"][example.row]
    assert example.values["at[hour]"] == f"{when:%H:%M}"
    assert example.values["at[days]"] == f"{when:%Y-%m-%d}"
    for grid in (profile_grid, quartile_grid):
        text = grid(described, np.array([1 - night]), 200).as_text()
        assert "2024-08-" in text
        assert " 11:5" in text or " 12:0" in text
    assert sorted(described.traits[night]) == [
        "at[days] early",
        "at[hour] around 00:00",
        "spend low",
    ]

    visits = visits.copy()
    visits.loc[7, "at"] = pd.Timestamp("2024-08-15 15:45")
    assert model.outliers(visits, 1).rows[0].reason.startswith("at[hour] 15:45, typical 1")


def test_wide_data_get_quartiles_and_rules_in_the_columns_that_tell():
    rows = np.random.default_rng(0).normal(size=(3000, 100))
    rows[-9:, 99] += 25  # a small cluster, whose column separates less than forty others
    rows[:1500, :40] += 6
    model = streamclust.fit(rows, 3, scale="none")
    described = model.describe(rows)
    measured = np.isfinite(described.quartiles).all(axis=(0, 2))
    assert (measured.sum(), measured[99], measured[40:99].any()) == (32, True, False)
    assert described.distribution(50) is None
    assert described.rules.fidelity == 1
    assert "the 32 that were measured" in quartile_grid(described, np.arange(3), 80).as_text()
