"""`Model.predict`, `Model.partial_fit`, and the `Model` behind a `Birch`."""

import copy
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.cluster import AgglomerativeClustering

import streamclust
from streamclust import Birch, InputError, StreamclustWarning
from tests.support import CORNERS, as_table, blobs, identical, same_partition, write

ROWS, GROUPS = blobs(3000)


def test_predict_gives_the_labels_of_assign_for_any_source(tmp_path):
    model = streamclust.fit(as_table(ROWS, w=np.ones(3000)), 4, weight="w")
    with pytest.warns(StreamclustWarning, match="spread"):
        model.ingest(as_table(blobs(400, np.array([[80.0, 80.0]]))[0], w=np.ones(400)))
    rows = np.vstack([ROWS, [[80, 80], [np.nan, 0]]])
    expected = model.assign(as_table(rows)).table["cluster"].fill_null(-1).to_numpy()
    assert expected[-2:].tolist() == [4, -1]
    frame = pd.DataFrame({"note": "x", "b": rows[:, 1], "a": rows[:, 0]})
    path = write(tmp_path / "rows.parquet", rows)
    for data in (rows, frame, as_table(rows), scipy.sparse.csr_array(rows), path, rows.tolist()):
        labels = model.predict(data)
        assert (labels.dtype, labels.tolist()) == (np.int64, expected.tolist())
    assert model.predict(rows[:0]).shape == model.predict(frame[:0]).shape == (0,)
    with pytest.raises(InputError, match="expected 2"):
        model.predict(np.ones((3, 5)))
    with pytest.raises(InputError, match="no column 'a'"):
        model.predict(frame[["b"]])


def test_columns_that_were_chosen_from_an_array_keep_their_order():
    rows = ROWS * [1, 3]
    model = streamclust.fit(rows, 4, columns=["x1", "x0"])
    assert (model.predict(rows) == model.assign(rows).table["cluster"].to_numpy()).all()
    assert model.partial_fit(rows[:5]).partial_fit(rows[:5]).centers[:, 0].max() > 25


@pytest.mark.parametrize("size", [1, 50, 3000])
def test_partial_fit_extends_a_fitted_model_and_leaves_its_copies_alone(tmp_path, size):
    model = streamclust.fit(as_table(ROWS), 4, model=tmp_path / "model")
    earlier, before, later = model.recluster(), model.predict(CORNERS), blobs(3000, seed=1)[0]
    for start in range(0, 3000, size):
        model.partial_fit(later[start : start + size])
    model.save(tmp_path / "model")
    saved = streamclust.load(tmp_path / "model")
    assert identical(saved.summary, earlier.recluster().partial_fit(as_table(later)).summary)
    assert (saved.predict(CORNERS) == before).all()
    assert [record.rows for record in saved.ledger] == [3000, 3000]
    assert earlier.summary.weights.sum() == 3000


def test_partial_fit_refuses_a_file(tmp_path):
    with pytest.raises(InputError, match="ingest"):
        streamclust.fit(ROWS, 4).partial_fit(write(tmp_path / "rows.parquet", ROWS))


@pytest.mark.parametrize("n_clusters", [4, "auto", None, AgglomerativeClustering(4)])
def test_the_model_of_a_birch_is_saved_described_and_extended(tmp_path, n_clusters):
    frame = as_table(ROWS).to_pandas()
    birch = Birch(n_clusters, scale="zscore", max_entries=100).fit(frame)
    birch.model_.save(tmp_path / "model")
    model = streamclust.load(tmp_path / "model")
    assert (model.columns, model.ids.tolist()) == (["a", "b"], birch.cluster_ids_.tolist())
    assert (model.predict(write(tmp_path / "rows.parquet", ROWS)) == birch.labels_).all()
    assert model.describe(frame).weights.sum() == 3000
    assert model.ingest(tmp_path / "rows.parquet").summary.weights.sum() == 6000
    assert same_partition(model.recluster(4).predict(frame), GROUPS)


def test_the_model_of_a_stream_agrees_with_its_moving_centres(tmp_path):
    birch = Birch(4, scale="zscore")
    for part in np.split(ROWS, 30):
        birch.partial_fit(part).predict(part)
        birch.model_.save(tmp_path / "model")
    model = streamclust.load(tmp_path / "model")
    assert (model.centers == birch.cluster_centers_).all()
    assert (model.predict(ROWS) == pickle.loads(pickle.dumps(birch)).predict(ROWS)).all()
    assert model.cost == pytest.approx(model.assign(ROWS).cost)
    assert birch.set_params(n_clusters=2).model_.ids.tolist() == [0, 1]


def test_birch_warns_where_fit_does():
    rows = np.vstack([ROWS, [[1e6, 0]], np.full((600, 2), np.nan)])
    options = {"n_clusters": 2, "scale": "zscore", "missing": "skip"}
    with pytest.warns(StreamclustWarning) as by_fit:
        model = streamclust.fit(rows, **options)
    with pytest.warns(StreamclustWarning) as by_birch:
        birch = Birch(**options).fit(rows)
    kinds = [[w.message.message.kind for w in caught] for caught in (by_fit, by_birch)]
    assert kinds == [["many-skipped", "wild-value"]] * 2
    assert birch.model_.warnings == model.warnings
    assert birch.model_.to_dict()["missing"] == {"x0": 600, "x1": 600}


def test_birch_warns_of_a_table_s_columns_as_fit_does():
    table = as_table(
        ROWS, twin=2 * ROWS[:, 0], zip=np.random.default_rng(0).integers(99, size=3000)
    )
    for fit in (lambda: streamclust.fit(table, 4), lambda: Birch(4, scale="zscore").fit(table)):
        with pytest.warns(StreamclustWarning) as caught:
            fit()
        assert ["'a' with 'twin'" in str(caught[0].message), "'zip'" in str(caught[1].message)] == [
            True
        ] * 2


def test_a_stream_gives_each_kind_of_warning_once():
    rows, birch = ROWS.copy(), Birch(4, method="gmm", missing="skip")
    rows[::3, 0] = np.nan
    with pytest.warns(StreamclustWarning) as caught:
        labels = [birch.partial_fit(part).labels_ for part in np.split(rows, 5)]
    assert [warning.message.message.kind for warning in caught] == ["many-skipped"]
    assert np.mean(np.concatenate(labels) == -1) == 1 / 3
    assert "1,000" in birch.model_.warnings[0]


def test_a_birch_and_its_model_and_a_copy_of_that_learn_apart():
    birch = Birch(4).fit(ROWS)
    model = birch.model_.partial_fit(ROWS[:5])
    twin = copy.copy(model).partial_fit(ROWS[:2])
    birch.partial_fit(ROWS[:1])
    totals = [own.summary.weights.sum() for own in (birch.model_, model, twin)]
    assert totals == [3001, 3005, 3007]


def test_threads_that_ask_at_once_all_see_every_row():
    birch = Birch(4)
    with ThreadPoolExecutor(4) as pool:
        for done, part in enumerate(np.split(ROWS, 60), 1):
            birch.partial_fit(part)
            asked = [pool.submit(lambda: birch.model_.summary.weights.sum()) for _ in range(4)]
            assert {future.result() for future in asked} == {50 * done}
