"""Methods that label noise or count categories, through the verbs that follow a fit."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from click.testing import CliRunner

import streamclust
from streamclust import OptionError
from streamclust.cli import main
from tests.support import CORNERS, blobs, write


def run(*arguments):
    result = CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_a_method_s_note_lasts_only_as_long_as_its_clusters():
    def sizes(model):
        return [note for note in model.notes if "min_cluster_size" in note]

    model = streamclust.fit(blobs(3000)[0], method="hdbscan", max_entries=200)
    assert len(sizes(model)) == 1
    assert not sizes(model.recluster(min_cluster_size=100))
    assert model.recluster(4, method="kmeans").notes == model.notes[:-1]
    assert len(sizes(model.ingest(blobs(3000, seed=1)[0]))) == 1


@pytest.mark.parametrize("scheduler", [(), ("--scheduler", "synchronous")])
def test_assign_reports_the_weight_of_noise(tmp_path, scheduler):
    rows = np.vstack([blobs(400)[0], [[500, 500], [-500, 90]]])
    data, model = tmp_path / "data.parquet", tmp_path / "model"
    pq.write_table(pa.table({"x": rows[:, 0], "y": rows[:, 1], "w": [1.0] * 400 + [0.5, 2]}), data)
    streamclust.fit(data, model=model, method="dbscan", eps=3, scale="none", weight="w")
    shown = run("assign", model, data, "-o", tmp_path / "labels.parquet", "--json", *scheduler)
    assert json.loads(shown)["noise"] == {"weight": 2.5}
    assert "a weight of 2.5 as noise" in run("assign", model, data, "-o", tmp_path / "labels.csv")


@pytest.mark.parametrize("method", ["kmodes", "kprototypes"])
@pytest.mark.parametrize("options", [{}, {"columns": "colour,x"}, {"exclude": "age"}])
def test_inspect_names_the_columns_that_a_fit_of_categories_uses(method, options):
    numbers = np.arange(60)
    colours = ["red", "blue", None] * 20
    table = pa.table({"id": numbers, "colour": colours, "age": numbers % 13, "x": numbers % 7 / 2})
    found = streamclust.inspect(table, method=method, **options)
    model = streamclust.fit(table, 2, method=method, **options)
    assert {column.name for column in found.columns if column.used} == set(model.columns)
    assert all(column.used != bool(column.reason) for column in found.columns)
    assert found.columns[1].nulls == 20
    assert found.notes == model.notes


def test_a_refused_fit_says_that_it_saved_nothing(tmp_path):
    for verb in (
        lambda **options: streamclust.fit(blobs(200)[0], model=tmp_path / "model", **options),
        lambda **options: streamclust.ingest(tmp_path / "model", blobs(200)[0], **options),
    ):
        with pytest.raises(OptionError, match=r"Found no cluster.*Nothing was saved"):
            verb(method="dbscan", eps=1e-6)
        assert not (tmp_path / "model").exists()


def test_a_refused_ingest_leaves_the_model_as_it_was(tmp_path):
    path, options = tmp_path / "model", {"method": "dbscan", "eps": 0.5, "max_entries": 500}
    streamclust.fit(
        write(tmp_path / "first.parquet", blobs(400)[0]), model=path, scale="none", **options
    )
    before = path.read_bytes()
    wide = write(tmp_path / "wide.parquet", np.random.default_rng(0).uniform(0, 900, (20_000, 2)))
    with pytest.raises(OptionError, match=r"too coarse.*as it was"):
        streamclust.ingest(path, wide, checkpoint_every=0)
    assert path.read_bytes() == before


def test_a_refused_first_ingest_is_finished_by_recluster(tmp_path):
    path, data = tmp_path / "model", write(tmp_path / "data.parquet", blobs(400)[0])
    with pytest.raises(OptionError, match="`recluster` with other options"):
        streamclust.ingest(path, data, method="dbscan", eps=1e-6, checkpoint_every=0)
    finished = streamclust.load(path).recluster(eps=0.3)
    assert (
        finished.weights.tolist()
        == streamclust.fit(data, method="dbscan", eps=0.3).weights.tolist()
    )
    assert finished.ingest(data).last_ingest.added == []


def test_new_rows_of_a_wide_cluster_are_no_more_often_noise_than_its_own():
    def sample(seed):
        rng = np.random.default_rng(seed)
        spreads = np.repeat([1, 1, 1, 2.5], 500)[:, None]
        return np.repeat(CORNERS * 5, 500, axis=0) @ np.eye(2, 4) + spreads * rng.normal(
            size=(2000, 4)
        )

    model = streamclust.fit(sample(0), 4, remove_outliers=True)
    own, new = (model.assign(sample(seed)).noise_weight for seed in (0, 1))
    assert new < own + 80


def test_the_note_on_missing_values_counts_all_rows():
    first, second = (np.vstack([blobs(99, seed=seed)[0], [[0, np.nan]]]) for seed in (0, 1))
    merged = streamclust.merge([streamclust.fit(first, 4), streamclust.fit(second, 4)])
    for model in (merged, streamclust.fit(first, 4).ingest(second)):
        [note] = [note for note in model.notes if "missing values" in note]
        assert note.startswith("Skipped 2 of 200 rows")


def test_noise_has_no_probability_under_a_mixture():
    model = streamclust.fit(blobs(400)[0], 4, method="gmm", remove_outliers=True)
    labels = model.assign(np.array([[0.0, 0], [-90, -90]])).table
    assert labels["cluster"][1].as_py() == -1
    assert labels["probability"].to_pylist() == pytest.approx([1, 0])
