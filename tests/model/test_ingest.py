import os
import shutil
from pathlib import Path

import numpy as np
import pyarrow.csv
import pytest

import streamclust
from streamclust import InputError, ModelFileError, OptionError, StreamclustWarning
from streamclust.feedback import Listener, listening
from streamclust.io.formats.parquet import ParquetInput
from tests.support import CORNERS, as_table, blobs, identical, write


class Interrupter(Listener):
    """Presses Ctrl-C after some batches."""

    def __init__(self, batches):
        self.batches, self.notes = batches, []

    def note(self, text):
        self.notes.append(str(text))

    def advance(self, stage, rows=None, share=None):
        self.batches -= bool(rows) or stage == "Clustering"
        if self.batches == 0:
            raise KeyboardInterrupt


def rows_read(model):
    return model.to_dict()["rows_read"]


def ids_at(model, places):
    return model.assign(as_table(np.array(places, float))).table["cluster"].to_pylist()


def test_each_file_counts_once_whatever_its_name(tmp_path, days, monkeypatch):
    path = tmp_path / "model"
    streamclust.fit(days[0], 4, model=path)
    assert streamclust.ingest(path, days).last_ingest.added == days[1:]
    before = path.read_bytes()
    shutil.copy(days[0], tmp_path / "landing" / "copy of day 0.parquet")
    os.utime(days[1])
    monkeypatch.setattr(ParquetInput, "_stored_chunks", None)  # so that decoding would fail
    again = streamclust.ingest(path, tmp_path / "landing", 4)
    assert (rows_read(again), len(again.last_ingest.skipped)) == (90_000, 4)
    assert path.read_bytes() == before
    assert [(Path(record.name).name, record.rows) for record in again.ledger] == [
        (f"day{d}.parquet", 30_000) for d in range(3)
    ]


def test_text_on_the_web_is_fitted_and_known_again(tmp_path, web):
    pyarrow.csv.write_csv(as_table(blobs()[0]), tmp_path / "day.csv")
    model = streamclust.fit(f"{web}/day.csv", 4)
    model.ingest([f"{web}/day.csv", tmp_path / "day.csv"])
    assert (rows_read(model), len(model.last_ingest.skipped)) == (5000, 2)


def test_a_partitioned_file_is_known_however_it_is_reached(tmp_path):
    def add(store, seed):
        (tmp_path / "table" / f"store={store}").mkdir(parents=True)
        write(tmp_path / "table" / f"store={store}" / "part.parquet", blobs(seed=seed)[0])

    add(1, 0)
    model = streamclust.fit(tmp_path / "table", 4, columns="a,b")
    add("web", 1)
    moved = (tmp_path / "table").rename(tmp_path / "archive")
    assert rows_read(model.ingest(moved).ingest(moved / "store=1")) == 10_000


def test_a_first_ingest_keeps_the_files_before_a_corrupt_one(tmp_path):
    good, bad = write(tmp_path / "a.parquet", blobs(500)[0]), tmp_path / "b.parquet"
    bad.write_bytes(b"PAR1" * 50_000)
    with pytest.raises(InputError, match=r"b\.parquet"):
        streamclust.ingest(tmp_path / "model", [good, bad], 4)
    assert streamclust.ingest(tmp_path / "model", good).last_ingest.skipped == [good]


def test_a_first_ingest_of_one_file_equals_a_fit(tmp_path, days):
    ingested, fitted = (
        streamclust.ingest(tmp_path / "model", days[0], 6),
        streamclust.fit(days[0], 6),
    )
    assert identical(ingested.summary, fitted.summary)
    assert np.array_equal(ingested.centers, fitted.centers)


def test_a_changed_file_is_an_error_even_with_its_size_and_time_kept(tmp_path):
    path = tmp_path / "day.csv"
    pyarrow.csv.write_csv(as_table(blobs()[0]), path)
    model, times = streamclust.ingest(tmp_path / "model", path, 4), path.stat()
    path.write_text(path.read_text().replace("17", "18", 1))
    os.utime(path, ns=(times.st_atime_ns, times.st_mtime_ns))
    with pytest.raises(InputError, match=r"has changed.*new name"):
        model.ingest(path)
    assert rows_read(model) == 5000


@pytest.mark.parametrize(
    "option", [{"n_clusters": 5}, {"scale": "none"}, {"columns": "a"}, {"half_life": 9}]
)
def test_an_option_that_contradicts_the_model_is_refused(tmp_path, days, option):
    streamclust.ingest(tmp_path / "model", days[0], 4)
    with pytest.raises(OptionError, match="the model was built with"):
        streamclust.ingest(tmp_path / "model", days, **option)
    agreeing = {"n_clusters": 4, "scale": "zscore", "columns": "a,b", "max_entries": 4096}
    assert rows_read(streamclust.ingest(tmp_path / "model", days, **agreeing)) == 90_000


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
@pytest.mark.parametrize("extends", [False, True])
def test_a_run_that_is_broken_off_again_and_again_ends_as_an_unbroken_one(
    tmp_path, days, suffix, extends
):
    rows, large = blobs(300_000, seed=1)[0], tmp_path / f"large.{suffix}"
    write(large, rows, 50_000) if suffix == "parquet" else pyarrow.csv.write_csv(
        as_table(rows), large
    )
    paths, sources = [tmp_path / "unbroken", tmp_path / "broken"], [days[1], large, days[2]]
    for path in paths * extends:
        streamclust.ingest(path, days[0], 5)
    streamclust.ingest(paths[0], sources, 5)
    progress, notes = [], []
    while not progress or streamclust.load(paths[1]).stored.ingesting:
        try:
            with listening(interrupter := Interrupter(2)):
                streamclust.ingest(paths[1], sources, 5, checkpoint_every=0)
        except KeyboardInterrupt:
            with pytest.warns(StreamclustWarning, match="did not finish"):
                progress.append(rows_read(streamclust.load(paths[1])))
        notes += interrupter.notes
    assert len(set(progress)) >= 3
    assert any("Resuming" in note for note in notes)
    assert paths[0].read_bytes() == paths[1].read_bytes()


def test_a_bad_file_loses_nothing_before_it_and_leaves_nothing_of_itself(tmp_path, days):
    rows = blobs(200_000, seed=1)[0]
    bad = write(tmp_path / "bad.parquet", np.vstack([rows + 500, [[1e200, 0]]]))
    with pytest.raises(InputError, match="row 200,000"):
        streamclust.ingest(tmp_path / "model", [*days, bad], 4, checkpoint_every=0)
    with pytest.raises(ModelFileError, match="unfinished ingest"):
        streamclust.load(tmp_path / "model").recluster(3)
    write(bad, rows)
    mended = streamclust.ingest(tmp_path / "model", [*days, bad], 4)
    assert mended.last_ingest.added == [bad]
    assert identical(
        mended.summary, streamclust.ingest(tmp_path / "clean", [*days, bad], 4).summary
    )


def test_ids_are_kept_born_and_retired(days):
    model = streamclust.fit(days[0], 4)
    first = ids_at(model, CORNERS)
    assert model.ingest(days).last_ingest.ids == ([0, 1, 2, 3], [], [])
    assert ids_at(model, CORNERS) == ids_at(model.recluster(method="pam"), CORNERS) == first

    model.ingest(as_table(blobs(2000, np.array([[80.0, 80.0]]))[0]))
    kept, born, (retired,) = model.last_ingest.ids
    assert born == ids_at(model, [[80, 80]]) == [4]
    assert all(
        now == then or then == retired
        for now, then in zip(ids_at(model, CORNERS), first, strict=True)
    )
    assert model.ids.tolist() == [*kept, 4]
    assert model.recluster(6).ids.tolist() == list(range(6))


def test_the_scale_stays_until_it_is_renewed(days):
    model = streamclust.fit(days[0], 4)
    scale = model.state.space.scale
    with pytest.warns(StreamclustWarning) as warned:
        model.ingest(as_table(blobs(30_000)[0] * [1, 50]))
    assert any("spread of 'b'" in str(warning.message) for warning in warned)
    assert np.array_equal(model.state.space.scale, scale)
    assert model.recluster(rescale=True).state.space.scale[1] < scale[1] / 30


@pytest.mark.filterwarnings("ignore:The spread of")
def test_what_is_new_comes_as_a_few_events_with_their_columns():
    def table(n_rows, seed, shift):
        rows = blobs(n_rows, np.pad(CORNERS, [(0, 0), (0, 2)]), seed)[0] * [1, 1, 1, 0]
        return rows + shift

    model = streamclust.fit(as_table(table(20_000, 0, 0)), 8)
    assert model.ingest(as_table(table(20_000, 1, 0))).last_ingest.novelty.rows_far == 0
    later = np.vstack(
        [table(9000, 2, 0), table(700, 3, [0, 0, 30, 0]), table(300, 4, [0, 0, 0, 0.001])]
    )
    novelty = model.ingest(as_table(later)).last_ingest.novelty
    assert novelty.share == 0.1
    assert [(event.weight, event.columns[0].column) for event in novelty.events] == [
        (700, "c"),
        (300, "d"),
    ]
    assert novelty.events[0].columns[0].value == pytest.approx(30, abs=0.2)


def test_a_half_life_forgets_old_files(tmp_path):
    old, new = (
        write(tmp_path / f"{at}.parquet", blobs(60_000, CORNERS + at)[0]) for at in (0, 100)
    )
    model = streamclust.fit(old, 4, half_life=2000, scale="none").ingest(new)
    assert model.summary.means.min() > 90
    assert model.weights.sum() == pytest.approx(2000 / np.log(2), rel=1e-3)
    assert model.last_ingest.ids == ([], [4, 5, 6, 7], [0, 1, 2, 3])


def test_recluster_without_a_change_keeps_the_clusters_and_says_so():
    rows = np.random.default_rng(0).random((40_000, 6))
    model = streamclust.fit(rows[:20_000], 20).ingest(rows[20_000:])
    again = model.recluster(20)
    assert again.to_dict()["ids"] == {"kept": list(range(20)), "born": [], "retired": []}
    np.testing.assert_allclose(again.centers, model.centers)


@pytest.mark.parametrize("method", ["kmedians", "pam", "clara", "clarans"])
def test_more_of_the_same_rows_leave_other_centres_alone_too(method):
    rows = np.random.default_rng(0).random((1200, 2))
    model = streamclust.fit(rows[:1000], 9, method=method)
    centers = model.centers
    assert np.array_equal(model.ingest(rows[1000:]).centers, centers)


def test_a_new_group_takes_one_centre_and_leaves_the_others_in_place():
    rows = np.random.default_rng(0).random((40_000, 6))
    model = streamclust.fit(rows, 20)
    before = model.assign(rows).table["cluster"].to_numpy()
    model.ingest(np.random.default_rng(1).normal(3, 0.01, (200, 6)))
    assert model.id_changes.born == [20]
    assert np.mean(model.assign(rows).table["cluster"].to_numpy() == before) > 0.7


def test_what_was_said_of_the_first_files_holds_for_later_ones(tmp_path):
    for name in ("first", "later"):
        (tmp_path / f"{name}.tsv").write_text(f"{name[0]}\ta\n" + "x\t1.100\nx\t9.900\n" * 5)
    streamclust.fit(tmp_path / "first.tsv", 2, decimal=",", model=tmp_path / "model")
    model = streamclust.ingest(tmp_path / "model", tmp_path / "later.tsv")
    assert model.centers.tolist() == [[1100], [9900]]
    assert model.assign(tmp_path / "later.tsv").cost == 0
