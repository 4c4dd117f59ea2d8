"""What an export accepts and writes, and that users' text stays text."""

import importlib.util
import json
import stat
from pathlib import Path

import duckdb
import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
import sqlglot
from click.testing import CliRunner
from sqlglot import exp

import streamclust
from streamclust.cli import main
from streamclust.errors import OptionError, OutputError, StreamclustWarning
from streamclust.export.dialects import DIALECTS
from tests.export.engines import ENGINES, assigned, exported, quoted, sqlite_with
from tests.export.examples import HOSTILE, example
from tests.support import as_table, blobs, write

FIXTURES = Path(__file__).parents[1] / "fixtures"
ROWS = blobs(300)[0]
AWKWARD = [HOSTILE, "b`); drop table t; --", "c'); drop table t; /* */", "two\nlines", "é {x} ?"]


@pytest.fixture(scope="module")
def model():
    return streamclust.fit(as_table(ROWS), 4).rename({0: "it's */ 1; /* --", 2: "b\\"})


@pytest.fixture(scope="module")
def awkward():
    texts = [[*AWKWARD, "\\", "\\'"][row % 7] for row in range(len(ROWS))]
    table = pa.table([*ROWS.T, *[texts] * 3], AWKWARD)
    where = f"{quoted(AWKWARD[2])} <> 'x''; drop table t; --'"
    fitted = streamclust.fit(table, 7, method="kprototypes", category_weight=50, where=where)
    return fitted.rename({0: "*/ drop table t; /*", 1: "'; drop table t; --"}), table


@pytest.mark.parametrize("dialect", DIALECTS)
def test_names_and_values_stay_text(dialect, awkward, tmp_path):
    options = {"dialect": dialect, "table": HOSTILE, "column": AWKWARD[1], "add": "name"}
    options["column"] += "!"
    [query] = sqlglot.parse(exported(awkward[0], tmp_path, "sql", **options).read_text(), dialect)
    assert isinstance(query, exp.Select)
    assert query.named_selects == ["*", options["column"], options["column"] + "_name"]
    assert {column.name for column in query.find_all(exp.Column) if column.table} == set(AWKWARD)
    assert HOSTILE in {table.name for table in query.find_all(exp.Table)}
    literals = {literal.this for literal in query.find_all(exp.Literal)}
    assert {*AWKWARD, "\\", "\\'", "'; drop table t; --"} <= literals


@pytest.mark.parametrize("engine", ["duckdb", "sqlite"])
def test_engines_read_awkward_names(engine, awkward, tmp_path):
    assert ENGINES[engine](*awkward, tmp_path) == assigned(*awkward, engine)


@pytest.mark.parametrize(("name", "dialect"), [("a\0b", "postgres"), ("${env:HOME}", "spark")])
def test_a_name_that_a_dialect_cannot_hold_is_refused(name, dialect, tmp_path):
    fitted = streamclust.fit(pa.table([*ROWS.T], [name, "b"]), 4)
    with pytest.raises(OptionError, match="cannot be written"):
        exported(fitted, tmp_path, "sql", dialect=dialect)


def test_names_are_added_on_request(model, tmp_path):
    table = as_table(np.vstack([ROWS, [np.nan, 0]]))
    labels = model.assign(table, add="name").table
    expected = list(zip(labels["cluster"].to_pylist(), labels["name"].to_pylist(), strict=True))
    query = exported(model, tmp_path, "sql", add="name", table="table").read_text()
    with duckdb.connect() as connection:
        connection.register("table", table)
        assert [row[2:] for row in connection.sql(query).fetchall()] == expected
    query = exported(model, tmp_path, "sql", add="name", dialect="sqlite", table='main."a.b"')
    with sqlite_with(table, "a.b") as connection:
        assert [row[2:] for row in connection.execute(query.read_text())] == expected
    session = onnxruntime.InferenceSession(exported(model, tmp_path, "onnx", add="name"))
    [names] = session.run(["cluster_name"], {name: table[name].to_numpy() for name in "ab"})
    assert names.tolist() == [name or "" for _, name in expected]
    recipe = json.loads(exported(model, tmp_path, "json").read_text())
    assert [cluster["name"] for cluster in recipe["clusters"]] == model.names


def test_a_column_named_cluster_is_kept(tmp_path):
    table = pa.table([*ROWS.T], ["cluster", "b"])
    fitted = streamclust.fit(table, 4, columns="cluster,b")
    with duckdb.connect() as connection:
        connection.register("input", table)
        found = connection.sql(exported(fitted, tmp_path, "sql").read_text()).to_arrow_table()
    assert found["input_cluster"].equals(table["cluster"])
    assert found["cluster"].to_pylist() == fitted.predict(table).tolist()
    with pytest.warns(StreamclustWarning, match="two columns named 'cluster'"):
        exported(fitted, tmp_path, "sql", dialect="sqlite")
    with pytest.raises(OptionError, match="`column`"):
        exported(fitted, tmp_path, "onnx")
    graph = onnx.load(exported(fitted, tmp_path, "onnx", column="segment")).graph
    assert [each.name for each in (*graph.input, *graph.output)] == ["cluster", "b", "segment"]


@pytest.mark.parametrize("engine", ["duckdb", "sqlite"])
@pytest.mark.filterwarnings("ignore:.*skipped for missing values")
def test_numbers_may_be_text(engine, model, tmp_path):
    table = pa.table({"a": ["10", " 1e1", "", "NA", None, "true", "-0.5"], "b": ["9.5"] * 7})
    expected = assigned(model, table, engine)
    assert ENGINES[engine](model, table, tmp_path) == expected


@pytest.mark.parametrize("engine", ["duckdb", "sqlite"])
def test_what_assign_refuses_has_no_label(engine, tmp_path):
    places = pa.table({"latitude": [100.0, 1e200, 10], "longitude": [0.0] * 3})
    assert ENGINES[engine](example("haversine")[0], places, tmp_path)[:2] == [None, None]
    vectors = pa.table({"v": [[1.0] * 4, [1.0] * 6]})
    assert ENGINES[engine](example("cosine")[0], vectors, tmp_path) == [None, None]


def test_sqlite_takes_more_parameters_than_a_table_has_columns(tmp_path):
    rows = np.random.default_rng(0).normal(size=(800, 64))
    table = pa.table([*rows.T], [f"c{index}" for index in range(64)])
    fitted = streamclust.fit(table, 2, method="gmm", covariance="full", max_entries=400, n_init=1)
    assert ENGINES["sqlite"](fitted, table[:50], tmp_path) == assigned(fitted, table[:50], "sqlite")


@pytest.mark.parametrize("suffix", ["onnx", "json"])
def test_a_condition_is_never_dropped_silently(suffix, tmp_path):
    fitted = streamclust.fit(as_table(ROWS), 2, where="a > 5")
    with pytest.warns(StreamclustWarning, match="filter them first"):
        assert b"a > 5" in exported(fitted, tmp_path, suffix).read_bytes()


@pytest.mark.parametrize("name", ["", "-gmm", "-pam", "-kprototypes"])
def test_a_model_of_format_1_is_exported(name, tmp_path):
    old, rng = streamclust.load(FIXTURES / f"format-1{name}.model"), np.random.default_rng(0)
    columns = {}
    for column, values in zip(old.columns, old.centers.T, strict=True):
        drawn = rng.choice(values, 200)
        is_category = column in old.state.layout.categorical
        columns[column] = drawn.tolist() if is_category else rng.normal(drawn.astype(float), 3)
    for engine in ("sqlite", "onnx"):
        table = pa.table(columns)
        assert ENGINES[engine](old, table, tmp_path) == assigned(old, table, engine)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("agglomerative", "nearest centre"), ("optics", "nearest centre"), ("outliers", "outliers")],
)
def test_other_rules_are_refused(name, cause, tmp_path):
    with pytest.raises(OptionError, match=cause):
        exported(streamclust.load(FIXTURES / f"format-1-{name}.model"), tmp_path, "json")
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("suffix", "options", "problem"),
    [
        ("txt", {}, "End an export's name"),
        ("sql", {"dialect": "oracle"}, "expected duckdb, sqlite"),
        ("sql", {"table": "a..b"}, "expected a name such as"),
        ("sql", {"table": 3}, "expected a name"),
        ("sql", {"add": "entry"}, "expected name"),
        ("onnx", {"table": "orders"}, "does not apply"),
        ("json", {"dialect": "spark"}, "does not apply"),
    ],
)
def test_bad_options_are_refused(suffix, options, problem, model, tmp_path):
    with pytest.raises((OptionError, OutputError), match=problem):
        exported(model, tmp_path, suffix, **options)


def test_a_missing_library_is_named(model, tmp_path, monkeypatch):
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: None)
    with pytest.raises(OutputError, match=r"streamclust\[onnx\]"):
        exported(model, tmp_path, "onnx")


def test_an_export_replaces_no_input_model_or_data(model, tmp_path):
    data, saved = tmp_path / "rows.json", tmp_path / "model.sql"
    data.write_text("".join(json.dumps({"a": a, "b": b}) + "\n" for a, b in ROWS.tolist()))
    fitted = streamclust.fit(data, 4, model=saved)
    before = data.read_bytes(), saved.read_bytes()
    with pytest.raises(OutputError, match="is an input"):
        fitted.export(data, overwrite=True)
    with pytest.raises(OutputError, match="may hold data"):
        model.export(data)
    with pytest.raises(OutputError, match="is a model"):
        model.export(saved)
    result = CliRunner().invoke(main, ["export", str(saved), "-o", str(saved), "--overwrite"])
    assert result.exit_code == 2
    assert (data.read_bytes(), saved.read_bytes()) == before
    model.export(data, overwrite=True)
    fitted.export(data.rename(tmp_path / "earlier.json"))


def test_the_command_writes_a_file_as_private_as_the_model(tmp_path):
    saved, query = tmp_path / "model", tmp_path / "segments.sql"
    streamclust.fit(write(tmp_path / "rows.parquet", ROWS), 4, model=saved)
    saved.chmod(0o600)
    arguments = ["export", str(saved), "-o", str(query), "--dialect", "spark", "--json"]
    result = CliRunner().invoke(main, [*arguments, "--table", "sales.orders"])
    assert json.loads(result.stdout)["export"] == str(query)
    assert "`sales`.`orders`" in query.read_text()
    assert stat.S_IMODE(query.stat().st_mode) == 0o600
