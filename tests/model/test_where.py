"""A model with a condition is that of the rows that meet it, and keeps to it later."""

import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from pyarrow import csv

import streamclust
from streamclust.cli import main
from streamclust.errors import InputError, OptionError, StreamclustWarning
from streamclust.io.choosing.numeric import choose_columns
from streamclust.io.opening.sources import open_source
from streamclust.model import records
from streamclust.options import Options
from tests.support import as_table, blobs

WHERE = "kind = 'shop'"


def shops(n_rows=3000, seed=0):
    """A third of the rows are shops. The others are far off, and some lack values."""
    rows, groups = blobs(n_rows, seed=seed)
    is_shop = (np.arange(n_rows) // 100 % 3) == 1
    rows[~is_shop] += 500
    rows[~is_shop & (groups == 0), 0] = np.nan
    colours = np.where(is_shop, np.array(["red", "blue"])[groups % 2], "grey")
    kinds = np.where(is_shop, "shop", "depot")
    return as_table(rows, kind=kinds, colour=colours, id=np.arange(n_rows)), is_shop


def saved(path, table):
    path.parent.mkdir(exist_ok=True, parents=True)
    pq.write_table(table, path, row_group_size=100)
    return path


@pytest.mark.filterwarnings("ignore:.*skipped for missing values")
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"missing": "mean"},
        {"transform": "a=rank,b=log"},
        {"method": "kprototypes", "columns": "a,b,colour"},
        {"method": "pam", "max_entries": 100},
        {"metric": "cosine", "refine": 1},
        {"weight": "id"},
    ],
    ids=str,
)
def test_it_is_the_model_of_the_selected_rows(tmp_path, options):
    table, is_shop = shops()
    table = table.set_column(
        1, "b", pa.array(table["b"].to_numpy(), mask=np.arange(3000) % 50 == 0)
    )
    path = saved(tmp_path / "t.parquet", table)
    expected = streamclust.fit(table.filter(is_shop), 4, **options)
    labels = np.full(len(table), -1)
    labels[is_shop] = expected.predict(table.filter(is_shop))
    for data in (path, table):
        model = streamclust.fit(data, 4, where=WHERE, **options)
        assert model.weights.tolist() == pytest.approx(expected.weights.tolist())
        assert model.centers[:, :2].astype(float) == pytest.approx(
            expected.centers[:, :2].astype(float)
        )
        assert model.state.counts.missing == expected.state.counts.missing
        assert (model.predict(data) == labels).all()


def test_categories_alone_are_left_out_too(tmp_path):
    table, is_shop = shops()
    model = streamclust.fit(
        saved(tmp_path / "t.parquet", table), 2, method="kmodes", columns="colour", where=WHERE
    )
    assert sorted(model.centers[:, 0]) == ["blue", "red"]
    assert ((model.predict(table) >= 0) == is_shop).all()
    assert model.partial_fit(table).weights.sum() == 2000


def test_other_rows_are_null_and_counted_apart(tmp_path):
    table, is_shop = shops()
    path, model, labels = (
        saved(tmp_path / "t.parquet", table),
        tmp_path / "m",
        tmp_path / "l.parquet",
    )

    def run(*arguments):
        result = CliRunner().invoke(main, [*map(str, arguments), "--json"], catch_exceptions=False)
        return json.loads(result.stdout)

    fitted = run("fit", path, "-k", 4, "--where", WHERE, "-m", model, "--missing", "error")
    assert (fitted["where"], fitted["warnings"]) == (WHERE, [])
    assert any(note.startswith("1,000 of 3,000 rows meet") for note in fitted["notes"])
    for found in (fitted, run("assign", model, path, "-o", labels, "--keep", "id,kind")):
        counts = [found[f"rows_{what}"] for what in ("read", "used", "skipped", "filtered")]
        assert (counts, found["missing"]) == ([3000, 1000, 0, 2000], {})
    written = pq.read_table(labels)
    assert written["row"].equals(table["id"])
    assert written.select(["id", "kind"]).equals(table.select(["id", "kind"]))
    assert written["cluster"].is_valid().to_pylist() == is_shop.tolist()
    assert streamclust.load(model).state.counts.rows_filtered == 2000


def test_bad_values_in_other_rows_stop_nothing(tmp_path):
    table, is_shop = shops()
    bad = {"a": "12 kg", "b": "1e300", "w": "-1", "seen": "31/31/2024"}
    good = {name: table[name].to_numpy().astype(str) for name in "ab"}
    good |= {"w": "1", "seen": np.array(["2024-01-01 03:00", "2024-01-01 15:00"] * 1500)}
    columns = {name: np.where(is_shop, good[name], bad[name]) for name in bad}
    csv.write_csv(pa.table({**columns, "kind": table["kind"]}), tmp_path / "t.csv")
    options = {"weight": "w", "transform": "seen=hour", "missing": "error"}
    model = streamclust.fit(tmp_path / "t.csv", 4, where=WHERE, **options)
    assert (model.columns, model.weights.sum()) == (["a", "b", "seen"], 1000)


def test_columns_are_judged_by_selected_rows_however_late(tmp_path):
    rows = blobs(20_000)[0]
    rows[:19_000, 1] = np.nan
    table = as_table(rows, id=np.arange(20_000))
    csv.write_csv(table, tmp_path / "t.csv")
    parquet = saved(tmp_path / "t.parquet", table)
    for data in (parquet, tmp_path / "t.csv", iter(table.to_batches(5000))):
        assert streamclust.fit(data, 4, where="id >= 19000").columns == ["a", "b"]


def test_a_stream_is_not_held_while_nothing_is_selected():
    table, n_pulled = as_table(blobs(40_000)[0], day=np.zeros(40_000)), []

    def batches():
        for day in range(8):
            n_pulled.append(day)
            yield table.set_column(2, "day", pa.array(np.full(40_000, day)))

    assert streamclust.inspect(batches(), where="day = 7", columns="a,b").rows == 40_000
    n_pulled.clear()
    choose_columns(open_source(batches(), Options(where="day = 7")))
    assert len(n_pulled) < 6


def test_selecting_nothing_is_said(tmp_path):
    table = shops()[0]
    path = saved(tmp_path / "t.parquet", table)
    for data, where in ((path, "id < 0"), (table, "id < 0"), (blobs()[0], "x0 > 99")):
        with pytest.raises(InputError, match=r"No row of .* meets the condition"):
            streamclust.fit(data, 4, where=where, missing="mean")
    model = streamclust.fit(path, 4, where=WHERE)
    with pytest.warns(StreamclustWarning, match="No row meets"):
        assert model.assign(path, where="id < 0").table["cluster"].null_count == 3000


def test_labelling_may_take_another_condition():
    table, is_shop = shops()
    model = streamclust.fit(table, 4, where=WHERE)
    assert model.describe(table).rows_described == 1000
    assert model.describe(table, where="id between 100 and 149").rows_described == 50
    assert is_shop[model.outliers(table).table["row"].to_numpy()].all()
    lacking = table.filter(is_shop).drop_columns("kind")
    for call in (model.assign, model.predict, model.ingest):
        with pytest.raises(InputError, match=r"no column 'kind'.*where=\"true\""):
            call(lacking)
    assert model.assign(lacking, where="true").counts.rows_used == 1000


def test_arrays_meet_the_condition_by_position():
    rows = blobs()[0]
    for data, where in ((rows, "x1 > 5"), (as_table(rows), "b > 5")):
        model = streamclust.fit(data, 2, where=where, missing="error")
        assert ((model.predict(rows) >= 0) == (rows[:, 1] > 5)).all()
        model.partial_fit(rows[:10]).partial_fit(rows[10:20])
        assert model.weights.sum() == (rows[:, 1] > 5).sum() + (rows[:20, 1] > 5).sum()
        assert model.state.counts.rows_skipped == 0


def test_ingest_and_merge_keep_to_the_condition(tmp_path):
    first, second = (saved(tmp_path / f"{seed}.parquet", shops(seed=seed)[0]) for seed in range(2))
    streamclust.ingest(tmp_path / "m", first, 4, where=WHERE)
    model = streamclust.ingest(tmp_path / "m", [first, second], labels=tmp_path / "l.parquet")
    assert (model.weights.sum(), [record.rows for record in model.ledger]) == (2000, [3000] * 2)
    assert pq.read_table(tmp_path / "l.parquet")["cluster"].null_count == 4000
    assert model.ingest(shops(seed=2)[0]).weights.sum() == 3000
    assert [note[:14] for note in model.notes if "meet" in note] == ["3,000 of 9,000"]
    model.ingest(first, where="(kind='shop')")
    with pytest.raises(OptionError, match="start a new model"):
        model.ingest(first, where="kind = 'depot'")

    own = streamclust.fit(first, 4, where=WHERE)
    merged = streamclust.merge([own, streamclust.fit(second, 4, where="kind='shop'")])
    assert (merged.options.where, merged.state.counts.rows_filtered) == (WHERE, 4000)
    with pytest.raises(InputError, match="Build both alike"):
        streamclust.merge([own, streamclust.fit(second, 4, where=f"{WHERE} and id > 0")])


def test_equal_files_differ_if_the_condition_uses_their_partition(tmp_path):
    table = as_table(blobs(300)[0])
    for day in (1, 2, 3):
        saved(tmp_path / "t" / f"day={day}" / "0.parquet", table)
    model = streamclust.ingest(tmp_path / "m", tmp_path / "t", 4, where="day > 1")
    assert model.weights.sum() == 600
    assert len(streamclust.ingest(tmp_path / "m", tmp_path / "t").last_ingest.skipped) == 3
    saved(tmp_path / "t" / "day=4" / "0.parquet", table)
    assert streamclust.ingest(tmp_path / "m", tmp_path / "t" / "day=4").weights.sum() == 900


def test_fit_does_not_hash_a_large_file_that_it_mostly_skips(tmp_path, monkeypatch):
    monkeypatch.setattr(records, "_SMALL_OBJECT_BYTES", 0)
    path = saved(tmp_path / "t.parquet", shops(9000)[0])
    copy = shutil.copy(path, tmp_path / "copy.parquet")
    model = streamclust.fit(path, 4, where=WHERE)
    assert model.ingest(path).last_ingest.skipped
    with pytest.raises(InputError, match="no hash of all"):
        model.ingest(copy)
    assert streamclust.ingest(tmp_path / "m", path, 4, where=WHERE).ingest(copy).last_ingest.skipped


def test_a_lakehouse_table_is_filtered_by_keys_and_columns(tmp_path):
    deltalake = pytest.importorskip("deltalake")
    deltalake.write_deltalake(tmp_path / "t", shops()[0], partition_by=["kind"])
    model = streamclust.fit(tmp_path / "t", 4, where=f"{WHERE} and id < 1500")
    labels = model.assign(tmp_path / "t", keep="id").table.drop_null()
    assert sorted(labels["id"].to_pylist()) == np.flatnonzero(shops()[1][:1500]).tolist()


def test_dask_selects_the_same_rows(tmp_path, monkeypatch):
    import dask.dataframe as dd

    monkeypatch.setattr("streamclust.io.shards._ONE_SHARD_BYTES", 5000)
    table, is_shop = shops()
    path = saved(tmp_path / "t.parquet", table)
    for data in (path, dd.from_pandas(table.to_pandas(), npartitions=7)):
        model = streamclust.fit(data, 4, where=WHERE, scheduler="synchronous")
        assert (model.columns, model.weights.sum()) == (["a", "b"], 1000)
        labels = model.assign(data, scheduler="synchronous").table
        assert labels["cluster"].is_valid().to_pylist() == is_shop.tolist()
        found = model.assign(data, where="id between 150 and 159", scheduler="synchronous")
        assert found.counts.rows_used == 10
