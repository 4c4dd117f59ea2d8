"""Sharded passes against the local ones. A scheduler in this process runs the same tasks."""

import json
import subprocess
import sys
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamclust
from streamclust import InputError, OutputError, StreamclustWarning
from streamclust.feedback import Listener, listening
from streamclust.io import shards
from streamclust.io.opening.sources import open_source
from streamclust.options import Options
from streamclust.passes.executors.dask.executor import DaskExecutor
from tests.support import blobs, identical, squared_error, write

SHARDED = {"scheduler": "synchronous"}
ROWS = blobs(30_000)[0] * [1, 1000] + [0, 1e9]


def fit(source, n_clusters=4, **options):
    return streamclust.fit(source, n_clusters, **{"max_entries": 256, **options})


def n_shards(source):
    options = Options(**SHARDED)
    return len(DaskExecutor(open_source(source, options), options)._shards)


@pytest.fixture
def folder(tmp_path):
    """A file to split, small ones to pack, and an empty one."""
    (data := tmp_path / "data").mkdir()
    cuts = [0, 20_000, 20_000, *range(21_000, 30_001, 1000)]
    for place, (start, stop) in enumerate(pairwise(cuts)):
        ids = np.arange(start, stop)
        write(data / f"{place}.parquet", ROWS[start:stop], 1500, id=ids)
    return data


def test_weights_scale_row_numbers_and_ledger_are_those_of_one_scan(folder):
    model, local = fit(folder, **SHARDED), fit(folder)
    assert 5 < n_shards(folder) < 12
    summary = model.summary
    assert summary.weights.sum() == len(ROWS)
    assert (ROWS[summary.row_numbers] == summary.exemplars).all()
    assert model.state.space.scale == pytest.approx(1 / ROWS.std(axis=0), rel=1e-9)
    assert model.ledger == local.ledger
    assert model.cost == pytest.approx(local.cost, rel=1e-3)
    model.state.learned.tree.check()


@pytest.mark.parametrize("is_sorted", [False, True])
def test_the_error_is_within_a_hundredth_of_the_local_scan_s(tmp_path, is_sorted):
    rng = np.random.default_rng(1)
    rows = blobs(40_000, rng.uniform(0, 30, (25, 3)))[0]
    rows = rows[rows[:, 0].argsort()] if is_sorted else rows
    path = write(tmp_path / "t.parquet", rows, 1000)
    ours, local = (
        squared_error(rows, fit(path, 25, scale="none", max_entries=1024, **how).centers)
        for how in (SHARDED, {})
    )
    assert ours < 1.01 * local


@pytest.mark.parametrize(
    "options",
    [
        {"refine": 2},
        {"refine": 2, "metric": "cosine"},
        {"refine": 1, "remove_outliers": True},
        {"refine": 2, "method": "pam", "keep": ["id"]},
        {"half_life": 3000},
        {"missing": "mean", "weight": "w"},
        {"scale": "minmax", "threshold": 0.05},
    ],
    ids=str,
)
def test_options_mean_what_they_do_locally(tmp_path, options):
    rows = blobs(20_000)[0] - 5
    rows[::50, 1] = np.nan
    weights = {"w": np.arange(len(rows)) % 3} if "weight" in options else {}
    path = write(tmp_path / "t.parquet", rows, 1000, id=np.arange(len(rows)), **weights)
    model, local = fit(path, **options, **SHARDED), fit(path, **options)
    assert model.state.learned.counts == local.state.learned.counts
    assert model.summary.weights.sum() == pytest.approx(local.summary.weights.sum(), rel=1e-5)
    assert model.cost == pytest.approx(
        local.cost, rel=0.1 if "remove_outliers" in options else 0.01
    )
    if "refine" in options and len(options) - ("metric" in options) == 1:
        assert model.centers == pytest.approx(local.centers, abs=1e-9)
        assert model.cost == pytest.approx(local.cost, rel=1e-9)
    if "missing" in options:
        assert model.state.fill == pytest.approx(local.state.fill, abs=1e-12)
    if "threshold" in options:
        tree = model.state.learned.tree
        assert tree.extents().max() <= tree.threshold == 0.05
    if "keep" in options:
        assert (rows[model.medoid_rows] == model.centers).all()
        assert model.state.medoid_values == {row: {"id": row} for row in model.medoid_rows}


def test_a_column_that_starts_empty_is_judged_by_all_shards(tmp_path):
    late, sparse = np.arange(30_000.0) % 977, np.full(30_000, np.nan)
    late[:9000], sparse[-100:] = np.nan, 1
    path = write(tmp_path / "t.parquet", ROWS, 1000, late=late, sparse=sparse)
    assert fit(path, missing="mean", **SHARDED).columns == ["a", "b", "late"]


def as_text(kind, rows):
    pairs = list(enumerate(rows.tolist()))
    if kind == "jsonl":
        return "".join(json.dumps({"a": a, "b": b, "id": i}) + "\n" for i, (a, b) in pairs)
    note = {"breaks": '"\n1,2,3,x\n1,2,3,"', "quotes": '"x, ""y"""'}.get(kind, "x")
    lines = ["a,b,id,note", *(f"{a!r},{b!r},{i},{note}" for i, (a, b) in pairs)]
    return "\ufeff" + "\r\n".join(lines) if kind == "windows" else "\n".join(lines) + "\n"


@pytest.mark.parametrize("kind", ["plain", "windows", "quotes", "breaks", "jsonl"])
def test_text_is_cut_between_rows_or_not_at_all(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(shards, "MOST_BYTES", 9001)
    path = tmp_path / ("t.jsonl" if kind == "jsonl" else "t.csv")
    path.write_bytes(as_text(kind, ROWS[:2000]).encode())
    assert (n_shards(path) == 1) == (kind == "breaks")
    model = fit(path, **SHARDED)
    assert (ROWS[model.summary.row_numbers] == model.summary.exemplars).all()
    model.assign(path, tmp_path / "labels", keep="id", **SHARDED)
    labels = pq.read_table(tmp_path / "labels")
    assert labels["row"].to_pylist() == list(map(int, labels["id"].to_pylist())) == [*range(2000)]
    assert labels == model.assign(path, keep="id").table


def test_filler_and_words_in_text_are_told_of_once(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "MOST_BYTES", 9001)
    lines = as_text("plain", ROWS[:2000]).splitlines()
    lines[500::500] = [",,,", "broken,1e9,1,x", "broken,1e9,1,x", "Total,1,1,x"]
    (path := tmp_path / "t.csv").write_text("\n".join(lines))
    with pytest.warns(StreamclustWarning):
        model, local = fit(path, **SHARDED), fit(path)
    assert len(model.warnings) == len(local.warnings) == 2
    assert model.state.learned.counts == local.state.learned.counts


def test_errors_say_where_in_the_file(tmp_path):
    rows = ROWS.copy()
    rows[25_000], rows[26_000, 1] = 0, np.nan
    path = write(tmp_path / "t.parquet", rows, 5000)
    with pytest.raises(InputError, match="row 26,000, column 'b'"):
        fit(path, missing="error", **SHARDED)
    rows[26_000] = 1
    write(path, rows, 5000)
    with pytest.raises(InputError, match=r"Row 0 is all zeros.* from row 25,000 of"):
        fit(path, metric="cosine", missing="error", **SHARDED)


def test_labels_are_a_folder_that_is_whole_or_absent(folder, tmp_path):
    out = tmp_path / "labels.parquet"
    model = fit(folder, labels=out, keep="id", **SHARDED)
    expected = model.assign(folder, keep="id")
    assert len(list(out.iterdir())) == n_shards(folder)
    assert pq.read_table(out) == expected.table == model.assign(folder, keep="id", **SHARDED).table
    assert model.cost == pytest.approx(expected.cost, rel=1e-12)

    pq.write_table(pa.table({"a": [1.0], "b": [1e200], "id": [0]}), folder / "99.parquet")
    for destination in (out, tmp_path / "new.parquet"):
        with pytest.raises(InputError, match="too large"):
            model.assign(folder, destination, **SHARDED)
    assert sorted(tmp_path.iterdir()) == [folder, out]
    assert pq.read_table(out) == expected.table

    for how, is_folder in [(SHARDED, True), ({}, False), (SHARDED, True)]:
        model.assign(folder / "2.parquet", out, **how)
        assert (out.is_dir(), len(pq.read_table(out))) == (is_folder, 1000)
    model.assign(folder / "2.parquet", tmp_path / "labels.csv", **SHARDED)
    assert len((tmp_path / "labels.csv").read_text().splitlines()) == 1001


def test_labels_never_replace_a_folder_of_other_files_or_their_own_input(folder, tmp_path):
    model, out = fit(folder, labels=tmp_path / "out", keep="a,b", **SHARDED), tmp_path / "out"
    with pytest.raises(OutputError, match="is a folder"):
        model.assign(out, folder, **SHARDED)
    for source in (out, out / "labels-000001.parquet", f"{out}/*.parquet"):
        with pytest.raises(OutputError, match="input"):
            model.assign(source, out, **SHARDED)


@pytest.mark.parametrize("verb", [streamclust.fit, streamclust.ingest])
def test_a_model_inside_the_folder_of_labels_is_refused_before_the_scan(folder, tmp_path, verb):
    (out := tmp_path / "out").mkdir()
    with pytest.raises(OutputError, match="model cannot go into it"):
        verb(source=folder, n_clusters=4, model=out / "m", labels=out, **SHARDED)
    assert not any(out.iterdir())


def test_ingest_counts_each_file_once_and_resumes_after_a_bad_one(folder, tmp_path):
    def ingest(name):
        return streamclust.ingest(tmp_path / name, folder, 4, max_entries=256, **SHARDED)

    (folder / "copy.parquet").write_bytes((folder / "3.parquet").read_bytes())
    whole = ingest("whole")
    assert whole.summary.weights.sum() == len(ROWS)
    assert (ROWS[whole.summary.row_numbers] == whole.summary.exemplars).all()
    assert whole.ledger == streamclust.ingest(tmp_path / "local", folder, 4).ledger
    assert ingest("whole").last_ingest.added == []

    good = (folder / "6.parquet").read_bytes()
    (folder / "6.parquet").write_bytes(good[:-100])
    with pytest.raises(InputError, match=r"6\.parquet"):
        ingest("broken")
    (folder / "6.parquet").write_bytes(good)
    resumed = ingest("broken")
    assert len(resumed.last_ingest.added) == 6
    assert identical(resumed.summary, whole.summary)


def test_ingest_reports_what_is_new(folder, tmp_path):
    streamclust.ingest(tmp_path / "m", folder, 4)
    rows = ROWS[:20_000].copy()
    rows[15_000:15_300, 0] += 100
    path = write(tmp_path / "new.parquet", rows, 2000)
    model = streamclust.load(tmp_path / "m").ingest(path, **SHARDED)
    novelty = model.last_ingest.novelty
    assert (novelty.rows_scored, novelty.rows_far) == (20_000, 300)
    assert all(45_000 <= event.example_row < 45_300 for event in novelty.events)


def test_progress_runs_to_the_end(folder):
    heard = []

    class Progress(Listener):
        def advance(self, stage, rows=None, share=None):
            heard.extend([(rows, share)] if stage == "Scanning" and rows else [])

    with listening(Progress()):
        fit(folder, **SHARDED)
    assert heard == sorted(heard)
    assert (len(heard), heard[-1]) == (n_shards(folder), (len(ROWS), 1.0))


def test_a_local_fit_does_not_import_dask(folder, tmp_path):
    script = (
        "import sys, streamclust\n"
        "streamclust.fit(sys.argv[1], 4, refine=1, labels=sys.argv[2])\n"
        "assert not {'dask', 'distributed'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, folder, tmp_path / "l.parquet"], check=True)
