import pickle

import numpy as np
import pytest
from sklearn.cluster import KMeans

from streamclust import Birch, InputError, OptionError
from streamclust.tree.cftree import CFTree
from tests.support import CORNERS, as_table, blobs, identical, same_partition, squared_error


@pytest.mark.parametrize("scale", ["none", "zscore"])
def test_looking_on_the_way_does_not_change_the_tree(scale):
    rows, rng = blobs(150_000)[0], np.random.default_rng(0)
    birch, start = Birch(4, scale=scale, max_entries=500), 0
    while start < len(rows):
        size = rng.choice([9, 1, 1, 300, 5000, 40_000]) if start else 50
        birch.partial_fit(rows[start : start + size])
        start += size
        if rng.random() < 0.4:
            birch.predict(rows[:5])
        if rng.random() < 0.4:
            birch = pickle.loads(pickle.dumps(birch))
    assert identical(birch.summary_, Birch(4, scale=scale, max_entries=500).fit(rows).summary_)


def test_a_reused_buffer_is_safe():
    rows, birch, buffer = blobs(600)[0], Birch(4), np.empty((1, 2))
    for row in rows:
        buffer[:] = row
        birch.partial_fit(buffer)
    buffer[:] = 0
    assert identical(birch.summary_, Birch(4).fit(rows).summary_)
    assert birch.labels_ == birch.predict(rows[-1:])


@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int64, np.uint8])
def test_tiny_batches_of_any_type_and_layout_give_the_same_tree(dtype):
    rows, birch = (50 + 10 * blobs(70_000)[0]).astype(dtype), Birch(4, max_entries=300)
    for batch in np.array_split(np.asfortranarray(rows), 5000):
        birch.partial_fit(batch)
    assert identical(birch.summary_, Birch(4, max_entries=300).fit(rows).summary_)
    assert (birch.labels_ == birch.predict(batch)).all()


@pytest.mark.parametrize("bad", [[[1.0, np.nan]], [[0.0, 0.0], [1e200, 0.0]], [[1.0, 2.0, 3.0]]])
def test_a_bad_tiny_batch_changes_nothing(bad):
    rows = blobs(100)[0]
    birch = Birch(4).partial_fit(rows[:90]).partial_fit(rows[90:])
    with pytest.raises(InputError):
        birch.partial_fit(np.array(bad))
    assert (birch.labels_ == birch.predict(rows[90:])).all()
    assert identical(birch.summary_, Birch(4).fit(rows).summary_)


def test_learning_after_a_fit_leaves_its_summary_alone():
    rows = blobs(200_000)[0]
    birch = Birch(4).fit(rows)
    summary = birch.summary_
    birch.partial_fit(rows)
    assert summary.weights.sum() == len(rows)
    assert identical(birch.summary_, Birch(4).partial_fit(rows).partial_fit(rows).summary_)


def test_labels_are_those_of_the_last_batch_or_an_error():
    rows, groups = blobs(200_000)
    birch = Birch(4).partial_fit(rows[:100]).partial_fit(rows)
    assert same_partition(birch.labels_, groups)
    birch.partial_fit(rows)
    rows[123_456] += 10
    with pytest.raises(AttributeError, match="last batch has changed"):
        _ = birch.labels_


def test_phase_two_runs_only_when_a_result_is_asked_for():
    class Counting(KMeans):
        runs = 0

        def fit_predict(self, X, y=None, sample_weight=None):
            Counting.runs += 1
            return super().fit_predict(X, sample_weight=sample_weight)

    rows, birch = blobs()[0], Birch(Counting(4))
    for part in np.split(rows, 10):
        birch.partial_fit(part)
    assert (Counting.runs, birch.subcluster_weights_.sum()) == (0, 5000)
    assert len(birch.predict(rows)) + len(birch.labels_) == 5500
    assert Counting.runs == 1


def test_ids_last_through_a_loop_of_learning_and_predicting():
    rows, birch = blobs(60_000)[0], Birch(4)
    seen = {tuple(birch.partial_fit(part).predict(CORNERS)) for part in np.split(rows, 120)}
    assert len(seen) == 1
    best = squared_error(rows, Birch(4).fit(rows).cluster_centers_)
    assert squared_error(rows, birch.cluster_centers_) < 1.0001 * best
    assert (birch.subcluster_labels_ == birch.predict(birch.subcluster_centers_)).all()


def test_a_new_group_gets_a_cluster_at_once_and_an_id_that_is_new():
    birch = Birch(4).partial_fit(blobs(20_000)[0])
    before = birch.predict(CORNERS)
    birch.partial_fit(blobs(500, np.array([[300.0, 300.0]]))[0])
    [position] = birch.predict([[300, 300]])
    assert birch.cluster_ids_[position] == 4
    assert (birch.predict(CORNERS) == before).sum() == 3
    np.testing.assert_allclose(birch.cluster_centers_[position], [300, 300], atol=0.2)


def test_with_a_half_life_the_centres_follow_a_drift():
    forgetful, faithful = Birch(4, half_life=2000), Birch(4)
    for step in range(100):
        rows = blobs(1000, 10 * CORNERS + [0.3 * step, 0], seed=step)[0]
        ids = forgetful.partial_fit(rows).predict(rows)
        faithful.partial_fit(rows)
    assert set(ids) == {0, 1, 2, 3}
    assert squared_error(10 * CORNERS + [29, 0], forgetful.cluster_centers_) < 1
    assert squared_error(10 * CORNERS + [15, 0], faithful.cluster_centers_) < 1


def test_a_batch_that_was_broken_off_is_not_built_on(monkeypatch):
    rows, birch = blobs(70_000)[0], Birch(4).partial_fit(blobs()[0])
    with monkeypatch.context() as patch:
        patch.setattr(CFTree, "_extend", lambda *_: (_ for _ in ()).throw(KeyboardInterrupt))
        with pytest.raises(KeyboardInterrupt):
            birch.partial_fit(rows)
    with pytest.raises(InputError, match="broken off"):
        birch.predict(rows)


def test_options_that_choose_columns_and_handle_missing_values():
    rows, groups = blobs()
    table = as_table(rows, w=np.full(5000, 2.0), noise=np.arange(5000.0))
    birch = Birch(4, exclude=["noise"], weight="w").fit(table)
    assert birch.subcluster_weights_.sum() == 10_000
    assert same_partition(birch.predict(table.select(["b", "a"])), groups)
    rows[3, 0] = np.nan
    assert Birch(4, missing="skip").fit_predict(rows)[3] == -1
    filled = Birch(1, missing="mean").fit(rows)
    np.testing.assert_allclose(filled.cluster_centers_[0], np.nanmean(rows, axis=0))
    with pytest.raises(OptionError, match="second pass"):
        Birch(refine=1).partial_fit(rows)
