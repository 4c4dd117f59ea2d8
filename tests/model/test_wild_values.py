"""Wild values, through each verb. The reference is the table with nulls in their place."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest

import streamclust
from streamclust import Birch, InputError, OptionError, StreamclustWarning
from streamclust.feedback import listening
from tests.model.test_ingest import Interrupter
from tests.support import as_table, blobs, same_partition, write

pytestmark = pytest.mark.filterwarnings("ignore:(Taking|Found) :streamclust.StreamclustWarning")

TYPO = 1234


def dirty(n_rows=4000, seed=0):
    """Every fortieth row has a code in `a`, and one has a typo in `b`."""
    rows, groups = blobs(n_rows, seed=seed)
    rows[::40, 0], rows[TYPO, 1] = -999, 3e8
    return rows, groups


def labels_of(model, source, **options):
    return model.assign(source, **options).table["cluster"].fill_null(-2).to_numpy()


def check_labels(labels, groups):
    assert (labels == -2).tolist() == [row % 40 == 0 for row in range(len(labels))]
    assert np.flatnonzero(labels == -1).tolist() == [TYPO]
    assert same_partition(labels[labels >= 0], groups[labels >= 0])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"refine": 2},
        {"method": "gmm", "refine": 1},
        {"method": "clara", "refine": 1},
        {"method": "agglomerative"},
        {"method": "kprototypes", "categorical": "c"},
    ],
    ids=str,
)
def test_a_code_is_missing_and_a_stray_is_noise(options, tmp_path):
    rows, groups = dirty()
    table = as_table(rows, **({"c": groups % 2} if "categorical" in options else {}))
    streamclust.fit(table, 4, model=tmp_path / "m", max_entries=256, **options)
    model = streamclust.load(tmp_path / "m")
    check_labels(labels := labels_of(model, table), groups)
    assert (model.predict(table) == labels.clip(-1)).all()
    assert np.abs(model.centers[:, :2].astype(float) - 5).max() < 6
    assert model.noise_weight == pytest.approx(1)
    assert model.describe(table).noise_weight == 1


def test_it_says_which_columns_values_and_rows():
    with pytest.warns(StreamclustWarning) as said:
        model = streamclust.fit(as_table(dirty()[0]), 4)
    code, stray = (str(warning.message) for warning in said)
    assert "-999 in 'a'" in code
    assert "row 1,234 has 3e+08 in 'b'" in stray
    found = model.to_dict()
    assert (found["rows_skipped"], found["missing"]) == (100, {"a": 100})
    assert found["wild_values"] == [
        {"column": "a", "codes": [-999], "strays": 0},
        {"column": "b", "codes": [], "strays": 1},
    ]


@pytest.mark.parametrize("missing", ["skip", "mean"])
def test_the_centres_are_those_of_the_table_with_nulls(missing):
    rows = dirty(2000)[0]
    rows[1::40, 1] = np.nan
    cleaned = np.delete(np.where(rows == -999, np.nan, rows), TYPO, axis=0)
    found = streamclust.fit(as_table(rows), 4, missing=missing)
    expected = streamclust.fit(as_table(cleaned), 4, missing=missing, scale="zscore")
    assert np.sort(found.centers, axis=0) == pytest.approx(np.sort(expected.centers, 0), abs=1e-3)
    assert found.to_dict()["missing"] == expected.to_dict()["missing"]


@pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")
@pytest.mark.parametrize("scale", ["zscore", "minmax", "none"])
def test_a_named_scale_takes_every_value_as_it_is(scale):
    table = as_table(dirty()[0])
    model = streamclust.fit(table, 4, scale=scale)
    assert labels_of(model, table).min() == 0
    assert model.centers.max() == 3e8


def test_outliers_lists_strays_first(tmp_path):
    rng = np.random.default_rng(0)
    rows = np.vstack([rng.normal(0, 0.1, (2000, 2)), rng.normal(10, 1, (2000, 2))])
    rows[3000, 0] = 100
    model = streamclust.fit(as_table(rows), 2)
    rows[5] = -40  # within the fences, but far more deviations from its cluster
    table = as_table(rows)
    listed = model.outliers(table, n=3).rows
    assert [(each.row, each.cluster < 0) for each in listed[:2]] == [(3000, True), (5, False)]
    assert listed[0].score < listed[1].score
    model.report(tmp_path / "report.html", table)
    assert "a 100, typical 10" in (tmp_path / "report.html").read_text()


def test_a_bare_array_and_a_birch_are_screened_too():
    rows, groups = dirty()
    check_labels(labels_of(streamclust.fit(rows, 4), rows), groups)
    birch = Birch(4, scale="auto")
    for part in np.array_split(rows, 20):
        birch.partial_fit(part).predict(part)
    labels = birch.predict(rows)
    check_labels(np.where(rows[:, 0] == -999, labels - 1, labels), groups)


def test_shards_and_merged_models_agree(tmp_path):
    rows, groups = dirty(8000)
    paths = [write(tmp_path / f"{at}.parquet", rows[at : at + 2000]) for at in range(0, 8000, 2000)]
    check_labels(labels_of(streamclust.fit(paths, 4, scheduler="synchronous"), paths), groups)
    swapped = pa.table({"b": rows[:2000, 1], "a": rows[:2000, 0]})
    parts = [streamclust.fit(paths[1:], 4), streamclust.fit(swapped, 4)]
    check_labels(labels_of(streamclust.merge(parts), paths), groups)


def test_a_model_of_the_last_release_merges_with_a_screened_one():
    old = streamclust.load(Path(__file__).parents[1] / "fixtures" / "format-1.model")
    rows = old.summary.exemplars[np.arange(400) % old.summary.size].copy()
    rows += np.random.default_rng(0).normal(size=rows.shape)
    rows[7, 0] = 1e9
    table = pa.table(dict(zip(old.columns, rows.T, strict=True)))
    assert labels_of(old, table).min() == 0
    merged = streamclust.merge([old, streamclust.fit(table, 2)])
    assert np.flatnonzero(labels_of(merged, table) < 0).tolist() == [7]


def test_an_ingest_tells_only_of_what_is_new(tmp_path):
    nights = [dirty(seed=seed)[0] for seed in range(3)]
    nights[1][TYPO, 1], nights[2][TYPO, 1] = 0, 7e9
    said = []
    for night, rows in enumerate(nights):
        model = streamclust.ingest(tmp_path / "m", write(tmp_path / f"{night}.parquet", rows), 4)
        said.append([text[:6] for text in model.warnings])
    assert said == [["Taking", "Found "], [], ["Found "]]
    assert "row 9,234 has 7e+09" in model.warnings[0]
    assert model.last_ingest.novelty.rows_far == 1


def test_a_resumed_ingest_gives_the_same_bytes(tmp_path):
    source = write(tmp_path / "large.parquet", dirty(200_000)[0], 50_000)
    streamclust.ingest(tmp_path / "whole", source, 4)
    with pytest.raises(KeyboardInterrupt), listening(Interrupter(2)):
        streamclust.ingest(tmp_path / "broken", source, 4, checkpoint_every=0)
    streamclust.ingest(tmp_path / "broken", source, 4)
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "broken").read_bytes()


@pytest.mark.parametrize(
    ("given", "n_skipped"),
    [(4.1, 2), ("4.1", 2), ("a=4.1", 1), ({"b": [4.1, 6]}, 2), ("a=4.1,6", 2), ([4.1, 6], 3)],
)
@pytest.mark.parametrize("kind", [np.float32, np.float64])
def test_a_named_code_is_missing_wherever_it_lies(given, n_skipped, kind, tmp_path):
    rows = blobs(500)[0].astype(kind)
    rows[3, 0], rows[4, 1], rows[5, 1] = 4.1, 4.1, 6
    streamclust.fit(as_table(rows), 4, missing_value=given, model=tmp_path / "m")
    model = streamclust.load(tmp_path / "m")
    assert (model.to_dict()["rows_skipped"], model.to_dict()["wild_values"]) == (n_skipped, [])
    assert (labels_of(model, as_table(rows)) == -2).sum() == n_skipped
    assert (model.predict(as_table(rows)) == -1).sum() == n_skipped


def test_a_named_code_follows_the_missing_option():
    rows = blobs(500)[0]
    rows[3, 1] = 0
    with pytest.raises(InputError, match="Row 3 has 0 in 'b'"):
        streamclust.fit(as_table(rows), 4, missing_value=0, missing="error")
    birch = Birch(4, missing_value=0).partial_fit(rows[4:])
    with pytest.raises(InputError, match="Row 3 has 0 in 'x1'"):
        birch.partial_fit(rows[:4])
    assert birch.subcluster_weights_.sum() == 496
    filled = Birch(None, missing_value=0, missing="mean").fit(rows).subcluster_centers_
    assert filled[filled[:, 0] == rows[3, 0], 1] == pytest.approx(rows[:, 1].sum() / 499)


@pytest.mark.parametrize(("given", "text"), [("z=0", "'z' is no such"), ("a=none", "a number")])
def test_a_bad_code_is_refused(given, text):
    with pytest.raises(OptionError, match=text):
        streamclust.fit(as_table(blobs(50)[0]), 2, missing_value=given)


def test_a_note_tells_of_far_values_that_pass_for_a_group():
    rows = blobs()[0]
    rows[:30, 0] += 273
    assert "30 from 27" in str(streamclust.fit(as_table(rows), 5).notes)
