"""Names of clusters, and the further columns of the labels."""

import json

import numpy as np
import pyarrow.csv
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner
from scipy.spatial.distance import cdist

import streamclust
from streamclust import OptionError, StreamclustWarning
from streamclust.cli import main
from tests.support import CORNERS, as_table, blobs, write

ROWS = blobs(3000)[0]


def id_at(model, corner):
    return int(model.predict(as_table(CORNERS))[corner])


def test_a_name_lasts_as_long_as_its_id(tmp_path):
    model = streamclust.fit(as_table(ROWS), 4)
    model.rename({id_at(model, 1): "East", id_at(model, 2): " North "}).save(tmp_path / "m")
    grown = streamclust.ingest(tmp_path / "m", as_table(blobs(seed=1)[0]))
    merged = streamclust.merge([grown, streamclust.fit(as_table(blobs(seed=2)[0]), 4)])
    for later in (grown, merged, merged.recluster(4, method="pam"), model.partial_fit(ROWS[:9])):
        names = dict(zip(later.ids, later.names, strict=True))
        assert [names[id_at(later, corner)] for corner in range(4)] == [None, "East", "North", None]
    assert grown.recluster(3).names == [None] * 3
    assert grown.rename({id_at(grown, 1): None}).names.count(None) == 3


def test_auto_tells_what_sets_a_cluster_apart_and_keeps_given_names():
    model = streamclust.fit(as_table(ROWS), 4)
    model.rename({id_at(model, 0): "Origin"}).rename(auto=True)
    names = [model.names[id_at(model, corner)] for corner in range(4)]
    assert names[0] == "Origin"
    assert [sorted(name.split(", ")) for name in names[1:3]] == [
        ["a high", "b low"],
        ["a low", "b high"],
    ]
    assert len(set(model.recluster(40).rename(auto=True).names)) == 40


@pytest.mark.parametrize("names", [{9: "x"}, {"0": "x"}, {0: 5}, {0: "two\nlines"}, {0: "x" * 201}])
def test_a_bad_name_changes_nothing(names):
    model = streamclust.fit(as_table(ROWS), 4)
    with pytest.raises(OptionError):
        model.rename({1: "fine"} | names)
    assert model.names == [None] * 4


@pytest.mark.parametrize("scheduler", [None, "synchronous"])
def test_labels_gain_names_entries_and_all_columns(tmp_path, scheduler):
    rows = ROWS.copy()
    rows[7, 0] = np.nan
    source = write(tmp_path / "in.parquet", rows, 500, name=np.arange(3000).astype(str))
    model = streamclust.fit(source, 4, max_entries=64, scale="none").rename({0: "Zero", 2: "Two"})
    model.assign(source, tmp_path / "out.parquet", keep="*", add="name,entry", scheduler=scheduler)
    labels = pq.read_table(tmp_path / "out.parquet")
    assert labels.column_names == [
        "row",
        "a",
        "b",
        "input_name",
        "cluster",
        "distance",
        "name",
        "entry",
    ]
    expected = [{0: "Zero", 2: "Two"}.get(id_) for id_ in labels["cluster"].to_pylist()]
    assert labels["name"].to_pylist() == expected
    entries = labels["entry"].to_pylist()
    assert entries.pop(7) is None
    assert entries == cdist(np.delete(rows, 7, 0), model.summary.means).argmin(axis=1).tolist()
    with pytest.raises(OptionError, match="labels"):
        streamclust.fit(source, 4, add="name")


def test_the_command_names_in_place_and_a_name_stays_text(tmp_path, monkeypatch):
    def run(*words, status=0):
        result = CliRunner().invoke(main, words, catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result.stdout

    monkeypatch.chdir(tmp_path)
    run("fit", write("in.parquet", ROWS), "-k", "4", "-m", "m")
    assert "=SUM(A1) <b>" in run("name", "m", "0==SUM(A1) <b>", "--auto")
    assert "=SUM(A1) <b>" in run("recluster", "m", "-k", "4")
    clusters = json.loads(run("describe", "m", "--json"))["clusters"]
    assert all(cluster["name"] for cluster in clusters)
    run("name", "m", "Regulars", status=2)
    model = streamclust.load("m")
    with pytest.warns(StreamclustWarning, match="formula"):
        model.assign("in.parquet", "out.csv", add="name")
    assert "'=SUM(A1) <b>" in pyarrow.csv.read_csv("out.csv")["name"].to_pylist()
    model.report("report.html")
    assert "=SUM(A1) &lt;b&gt;" in (tmp_path / "report.html").read_text()
