"""A medoid's kept columns are those of its own row, whatever happens to the model or the source."""

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamclust
from streamclust.feedback import listening
from tests.model.test_ingest import Interrupter
from tests.support import as_table, blobs, write

ROWS = blobs(12_000)[0]
NAMES = np.array([f"row {row}" for row in range(len(ROWS))])
PAM = {"method": "pam", "max_entries": 100}


def check_names(model, rows=ROWS):
    clusters = model.to_dict()["clusters"]
    named = [int(cluster["keep"]["name"].split()[1]) for cluster in clusters]
    assert rows[named].tolist() == [cluster["center"] for cluster in clusters]


def named(path, part=slice(None)):
    return write(path, ROWS[part], 1000, name=NAMES[part])


@pytest.mark.parametrize("scheduler", [None, "synchronous"])
def test_names_come_from_the_first_scan_and_last(tmp_path, scheduler):
    source, path = named(tmp_path / "in.parquet"), tmp_path / "model"
    fitted = streamclust.fit(
        source, 4, keep="name", model=path, scheduler=scheduler, refine=0, **PAM
    )
    assert fitted.scans == 1
    check_names(fitted)
    check_names(streamclust.load(path).recluster(9))
    check_names(streamclust.load(path).recluster(5, method="kmeans").recluster(7, method="clara"))
    assert len(fitted.state.learned.kept) == fitted.summary.size


@pytest.mark.parametrize("scheduler", [None, "synchronous"])
@pytest.mark.parametrize("n_rows", [400, 12_000])
def test_a_refined_medoid_s_name_takes_no_further_scan(tmp_path, scheduler, n_rows):
    source = named(tmp_path / "in.parquet", slice(n_rows))
    fitted = streamclust.fit(source, 4, keep="name", scheduler=scheduler, **PAM)
    assert not np.isin(fitted.medoid_rows, fitted.summary.row_numbers).all()
    assert fitted.scans == 2
    check_names(fitted)
    check_names(fitted.recluster(4))


def test_a_stream_gives_names_too():
    batches = iter(as_table(ROWS, name=NAMES).to_batches(700))
    check_names(streamclust.fit(batches, 4, keep="name", **PAM))


def test_kmeans_stores_no_kept_value(tmp_path):
    path, labels = tmp_path / "model", tmp_path / "labels.parquet"
    streamclust.fit(named(tmp_path / "in.parquet"), 4, keep="name", model=path, labels=labels)
    assert b"row 1" not in path.read_bytes()


def test_names_last_through_ingest_and_merge(tmp_path):
    parts = [named(tmp_path / f"{at}.parquet", slice(at, at + 4000)) for at in (0, 4000, 8000)]
    streamclust.ingest(tmp_path / "model", parts[0], 4, keep="name", **PAM)
    both = streamclust.ingest(tmp_path / "model", parts[1])
    merged = streamclust.merge([both, streamclust.fit(parts[2], 4, keep="name", **PAM)], 30)
    assert set(merged.medoid_rows // 4000) == {0, 1, 2}
    check_names(merged)


@pytest.mark.filterwarnings("ignore:14% of the rows")
def test_a_resumed_ingest_keeps_the_names_of_waiting_rows(tmp_path):
    rows = blobs(150_000)[0]
    rows[::7, 0] = np.nan  # so that a batch leaves rows waiting for their block
    source = write(tmp_path / "in.parquet", rows, 50_000, name=[f"row {n}" for n in range(150_000)])
    streamclust.ingest(tmp_path / "whole", source, 4, keep="name", **PAM)
    with pytest.raises(KeyboardInterrupt), listening(Interrupter(2)):
        streamclust.ingest(tmp_path / "broken", source, 4, keep="name", checkpoint_every=0, **PAM)
    check_names(streamclust.ingest(tmp_path / "broken", source, 4, keep="name", **PAM), rows)
    assert (tmp_path / "whole").read_bytes() == (tmp_path / "broken").read_bytes()


def test_long_texts_are_fetched_for_the_medoids_alone():
    table = as_table(ROWS[:500], name=[f"{name} {'x' * 2000}" for name in NAMES[:500]])
    model = streamclust.fit(table, 4, keep="name", **PAM)
    check_names(model)
    assert not model.state.learned.kept


@pytest.mark.parametrize(
    ("refine", "labels"), [(0, None), (2, None), (0, "out.parquet"), (2, "out.parquet")]
)
def test_a_source_whose_order_changes_gives_no_wrong_name(tmp_path, refine, labels):
    table = as_table(ROWS, name=NAMES)
    database = duckdb.connect(config={"threads": 1})
    database.execute("select setseed(0.5)").fetchall()
    query = database.from_arrow(table).order("random()")
    assert query.fetchall() != query.fetchall()
    labels = labels and tmp_path / labels
    model = streamclust.fit(query, 4, keep="name", refine=refine, labels=labels, **PAM)
    check_names(model)
    check_names(model.recluster(6))
    if labels:
        written = pq.read_table(labels).take(pa.array(model.medoid_rows))
        assert written["distance"].to_pylist() == [0] * 4
        assert written["cluster"].to_pylist() == model.ids.tolist()


def test_a_kept_date_that_python_cannot_hold_is_null():
    ends = pa.array(np.full(50, 2**31 - 1, np.int32)).view(pa.date32())
    model = streamclust.fit(as_table(ROWS[:50], ends=ends), 2, keep="ends", **PAM)
    assert [cluster["keep"] for cluster in model.to_dict()["clusters"]] == [{"ends": None}] * 2
