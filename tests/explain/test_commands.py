import json
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

import streamclust
from streamclust.cli import main
from streamclust.messages.notation import Grid, column_of
from tests.support import blobs, write

FLIGHTS = Path(__file__).parents[2] / "datasets" / "flights.parquet"


def run(*arguments, status=0):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == status, result.stderr
    assert all(line == line.rstrip() for line in result.stdout.splitlines())
    return result.stderr if status else result.stdout


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("flights") / "model"
    columns = "dep_delay,arr_delay,air_time,distance"
    shown = run("fit", FLIGHTS, "-k", "2..6", "-c", columns, "-m", path)
    assert all(text in shown for text in ("silhouette*", "BCV/WCV", "> 3", "Picked k = 3: the"))
    return path


def test_describe(model):
    shown = run("describe", model, FLIGHTS, "--keep", "carrier,dest,time_hour")
    assert all(text in shown for text in ("dep_delay very high", "LAX (", "Picked k = 3"))
    found = json.loads(run("describe", model, FLIGHTS, "--keep", "dest", "-n", 2, "--json"))
    assert sum(cluster["weight"] for cluster in found["clusters"]) == found["rows_used"]
    assert {"center", "mean", "spread", "traits", "commonest"} <= found["clusters"][0].keys()
    assert len(found["clusters"][0]["examples"]) == 2
    assert (found["k_choice"]["picked"], found["ledger"][0]["rows"]) == (3, found["rows_read"])
    assert "very high" not in run("describe", model, "--clusters", "0,1")
    assert "no cluster 9" in run("describe", model, "--clusters", 9, status=2)


def test_outliers_are_not_just_the_longest_delays(model):
    found = json.loads(run("outliers", model, FLIGHTS, "--keep", "dest", "--json"))["outliers"]
    delays = pq.read_table(FLIGHTS)["arr_delay"].fill_null(0).to_numpy()
    assert len(found) == 20
    assert np.isin([outlier["row"] for outlier in found], np.argsort(-delays)[:20]).sum() < 12
    assert found[0]["reason"] in run("outliers", model, FLIGHTS, "-n", 1)


def test_report(model, tmp_path):
    run("report", model, FLIGHTS, "--axes", "distance,dep_delay", "-o", tmp_path / "r.html")
    assert "strangest" in (tmp_path / "r.html").read_text("utf-8")
    assert "is an input" in run("report", model, "-o", model, status=2)
    assert "Did you mean" in run("report", model, "--axes", "distanse,a", "-o", "r.html", status=2)


def test_noise_is_in_the_tables(tmp_path):
    data = write(tmp_path / "d.parquet", np.concatenate([blobs(999)[0], [[99, 99]]]))
    model, options = tmp_path / "m", ["--remove-outliers", "--outlier-factor", 9, "--scale", "none"]
    assert run("fit", data, "-k", 4, *options, "-m", model).split()[-4:] == [
        "-1",
        "1",
        "0.1%",
        "noise",
    ]
    assert "0.1%  noise" in run("describe", model)
    assert "(1 as noise)" in run("assign", model, data, "-o", tmp_path / "labels.csv")


def test_many_clusters_and_columns_stay_readable(tmp_path):
    rows = np.random.default_rng(0).normal(size=(1200, 200))
    pq.write_table(
        pa.table({f"\x1b[31m{i}": c for i, c in enumerate(rows.T)}), tmp_path / "d.parquet"
    )
    run("fit", tmp_path / "d.parquet", "-k", 1000, "--local-search", "no", "-m", tmp_path / "m")
    shown = run("describe", tmp_path / "m")
    assert len(shown.splitlines()) < 120
    assert "\x1b" not in shown


def test_what_the_commands_import(model, tmp_path):
    code = """
import sys
from streamclust.cli import main
data, model, page = sys.argv[1:]
main(["fit", data, "-k", "3"], standalone_mode=False)
assert "streamclust.explain" not in sys.modules
main(["recluster", model, "-k", "2..4", "--remove-outliers"], standalone_mode=False)
main(["report", model, data, "--keep", "dest", "-o", page], standalone_mode=False)
assert not {"sklearn", "matplotlib", "pandas"} & sys.modules.keys()
"""
    subprocess.run([sys.executable, "-c", code, FLIGHTS, model, tmp_path / "r.html"], check=True)


@given(st.lists(st.floats(-1e140, 1e140), min_size=1, max_size=6))
def test_a_column_has_one_number_of_decimals_and_stays_true(values):
    texts = column_of(values)
    assert len({len(text.partition(".")[2].partition("e")[0]) for text in texts}) == 1
    for text, value in zip(texts, values, strict=True):
        assert abs(float(text.replace(",", "")) - value) <= 1e-3 * max(map(abs, values))


def test_plain_tables_line_up_wide_letters_and_escapes():
    grid = Grid(["name", "n"], [["\u4e2d\u6587", "1"], ["\x07", "22"]], left=[0])
    assert grid.lines() == ["name   n", "\u4e2d\u6587   1", "\\x07  22"]


def test_column_names_are_checked_in_every_verb(model, tmp_path):
    loaded = streamclust.load(model)
    for verb in (
        partial(streamclust.fit, FLIGHTS, 2),
        partial(streamclust.ingest, tmp_path / "model", FLIGHTS, 2),
        partial(loaded.assign, FLIGHTS),
        partial(loaded.describe, FLIGHTS),
        partial(loaded.outliers, FLIGHTS),
        partial(loaded.report, tmp_path / "r.html", FLIGHTS),
    ):
        with pytest.raises(streamclust.OptionError, match=r"`keep` .* expected column names"):
            verb(keep=[0])
    assert len(loaded.outliers(FLIGHTS, 1, keep=None).rows) == 1


def test_a_column_tells_close_values_apart():
    assert column_of([1e9 + 0.25, 1e9 + 0.5]) == ["1,000,000,000.25", "1,000,000,000.50"]
    assert column_of([-0.001, 2.5, 130.04, None]) == ["0.0", "2.5", "130.0", "-"]
