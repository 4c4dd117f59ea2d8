"""Small inputs that break other tools, each with few rows and with enough to force rebuilds."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.metrics import adjusted_rand_score

from streamclust import Birch, InputError, StreamclustWarning
from streamclust.options.method_table import METHOD_MODULES
from tests.support import as_table, blobs, identical, same_partition, squared_error

sizes = pytest.mark.parametrize("n_rows", [5000, 200_000])
CHANGES = {
    "+1e9": lambda rows: rows + 1e9,
    "float32 +1e6": lambda rows: (rows + 1e6).astype(np.float32),
    "x0.001": lambda rows: rows * 0.001,
    "x1e-100": lambda rows: rows * 1e-100,
    "x1e100": lambda rows: rows * 1e100,
}


@sizes
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("scale", ["none", "zscore"])
def test_origin_and_unit_do_not_matter(n_rows, change, scale):
    rows, groups = blobs(n_rows)
    birch = Birch(4, scale=scale).fit(CHANGES[change](rows))
    assert same_partition(birch.labels_, groups)
    assert same_partition(birch.predict(CHANGES[change](rows)), groups)


@pytest.mark.parametrize(
    ("value", "cause"), [(np.nan, "NaN"), (-np.inf, "infinity"), (1e200, "too large")]
)
@pytest.mark.parametrize("n_rows", [10, 200_000])
def test_a_bad_value_is_named_and_changes_nothing(value, cause, n_rows):
    good, bad = blobs()[0], blobs(n_rows)[0]
    bad[n_rows - 3, 1] = value
    birch = Birch(4).partial_fit(good)
    for call in (birch.fit, birch.partial_fit, birch.predict, birch.transform, birch.score):
        with pytest.raises(InputError, match=f"row {n_rows - 3}, column 1") as raised:
            call(bad)
        assert cause in str(raised.value)
    assert identical(birch.summary_, Birch(4).fit(good).summary_)


@sizes
@pytest.mark.parametrize("scale", ["none", "zscore"])
def test_a_far_first_row(n_rows, scale):
    rows, groups = blobs(n_rows)
    rows[0], groups[0] = 1e12, 4
    assert same_partition(Birch(5, scale=scale).fit_predict(rows), groups)


@sizes
def test_sorted_rows_are_as_good_as_shuffled(n_rows):
    rows, groups = blobs(n_rows)
    shuffled = squared_error(rows, Birch(12).fit(rows).cluster_centers_)
    for order in (np.argsort(groups), np.argsort(rows[:, 0])):
        assert same_partition(Birch(4).fit_predict(rows[order]), groups[order])
        assert squared_error(rows, Birch(12).fit(rows[order]).cluster_centers_) < 1.015 * shuffled


@sizes
@pytest.mark.parametrize("method", METHOD_MODULES)
@pytest.mark.filterwarnings("ignore:The top of the hierarchy|.*nearly empty|.*almost alone")
def test_scatter_does_not_outweigh_two_tight_groups(n_rows, method):
    rng = np.random.default_rng(0)
    groups = rng.integers(2, size=n_rows)
    rows = rng.normal(0, 0.1, (n_rows, 2)) + groups[:, None] * [10, 0]
    scattered = rng.random(n_rows) < 0.01
    rows[scattered] = rng.uniform(-30, 40, (scattered.sum(), 2))
    options = {"dbscan": {"eps": 1}, "optics": {}, "hdbscan": {}}.get(method, {"n_clusters": 2})
    if method in ("kmodes", "kprototypes"):  # cells of a grid, and for kprototypes the rows too
        cells = np.round(rows / 2)
        rows = cells if method == "kmodes" else np.column_stack([rows, cells])
        options["categorical"] = ["x0", "x1"] if method == "kmodes" else ["x2", "x3"]
    labels = Birch(method=method, max_entries=1000, **options).fit_predict(rows)
    # A mixture may give a group's farthest row to the component that holds the scatter.
    assert adjusted_rand_score(labels[~scattered], groups[~scattered]) > 0.9999


def test_far_rows_get_a_cluster_when_that_lowers_the_cost():
    rows, groups = blobs(2_000_000)
    rows[::100_000], groups[::100_000] = rows[::100_000] + 1000, 4
    assert same_partition(Birch(5).fit_predict(rows), groups)


@sizes
@pytest.mark.parametrize("n_distinct", [1, 3])
@pytest.mark.filterwarnings("ignore:.*almost alone")
def test_fewer_distinct_rows_than_clusters(n_rows, n_distinct):
    groups = np.arange(n_rows) % n_distinct
    with pytest.warns(StreamclustWarning, match=f"only {n_distinct} distinct row"):
        birch = Birch(8).fit(groups[:, None] * [0.1, 0.7] + 0.3)
    assert len(birch.cluster_centers_) == n_distinct
    assert same_partition(birch.labels_, groups)


def test_a_weight_acts_as_copies():
    rng = np.random.default_rng(0)
    rows, weights = rng.random((3000, 2)), rng.integers(0, 60, 3000)
    copies = Birch(9).fit(rng.permutation(np.repeat(rows, weights, axis=0)))
    weighted = Birch(9).fit(rows, sample_weight=weights)
    np.testing.assert_allclose(weighted.cluster_centers_, copies.cluster_centers_)
    assert (weighted.labels_ == copies.predict(rows)).all()


@sizes
def test_a_zero_weight_has_no_influence_and_a_negative_one_is_an_error(n_rows):
    rows, weights = blobs(n_rows)[0], np.ones(n_rows)
    rows[::7], weights[::7] = 1e6, 0
    birch = Birch(4).fit(rows, sample_weight=weights)
    assert np.array_equal(birch.cluster_centers_, Birch(4).fit(rows[weights > 0]).cluster_centers_)
    assert len(birch.labels_) == n_rows
    weights[11] = -1
    with pytest.raises(InputError, match=r"row 11.*negative"):
        birch.partial_fit(rows, sample_weight=weights)


def test_empty_batches_are_ignored():
    rows = blobs()[0]
    birch = Birch(4).partial_fit(rows[:0]).partial_fit(rows).partial_fit(rows[:0])
    assert identical(birch.summary_, Birch(4).fit(rows).summary_)
    assert birch.predict(rows[:0]).shape == (0,)
    with pytest.raises(InputError, match="0 rows"):
        Birch().fit(rows[:0])


@sizes
def test_any_array_gives_the_plain_array_s_result(n_rows, tmp_path):
    rows = np.round(blobs(n_rows)[0] * 300)
    np.save(tmp_path / "rows.npy", rows)
    plain = Birch(4).fit(rows)
    for other in (
        np.asfortranarray(rows),
        np.repeat(rows, 2, axis=1)[:, ::2],
        np.broadcast_to(rows, rows.shape),
        np.load(tmp_path / "rows.npy", mmap_mode="r"),
        *(rows.astype(kind) for kind in ("i8", "i2", "f4", ">f8")),
    ):
        birch = Birch(4).fit(other)
        assert identical(birch.summary_, plain.summary_)
        assert (birch.labels_ == plain.labels_).all()


@pytest.mark.parametrize("kind", [pa.table, pd.DataFrame, pl.DataFrame, pa.record_batch])
def test_columns_match_by_name(kind):
    rows = blobs()[0] * [1, 3]
    first, later = (as_table(part).to_pydict() for part in np.split(rows, 2))
    birch = Birch(4).partial_fit(kind(first))
    with pytest.raises(InputError, match="no column 'b'"):
        birch.partial_fit(kind({"a": later["a"]}))
    swapped = kind({"b": later["b"], "a": later["a"]})
    assert identical(birch.partial_fit(swapped).summary_, Birch(4).fit(rows).summary_)
    assert (birch.predict(swapped) == birch.predict(rows[2500:])).all()
    assert birch.feature_names_in_.tolist() == ["a", "b"]


def test_a_masked_value_is_missing():
    rows = np.ma.masked_greater(blobs(50)[0], 11)
    with pytest.raises(InputError, match="NaN"):
        Birch().fit(rows)
