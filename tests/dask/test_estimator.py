"""`Birch` on dask collections."""

import pickle

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist

from streamclust import Birch, InputError
from tests.support import blobs, same_partition

ROWS, GROUPS = blobs(9000)
FRAME = pd.DataFrame(ROWS, columns=["id", "b"], index=np.arange(len(ROWS)) * 2)


def birch(**options):
    return Birch(4, max_entries=256, **options)


def test_an_array_of_unknown_length_is_fitted_on_a_cluster_and_labelled_lazily(client):
    array = da.from_array(ROWS, chunks=(2000, 1))[da.arange(9000, chunks=2000) >= 2000]
    fitted = birch(scheduler=client, refine=1).fit(array)
    expected = birch(refine=1).fit(ROWS[2000:])
    assert fitted.cluster_centers_ == pytest.approx(expected.cluster_centers_)
    labels = fitted.predict(array)
    assert isinstance(labels, da.Array)
    assert isinstance(fitted.labels_, da.Array)
    fitted.fit(ROWS[:100] + 50)  # the labels are those of the model as it was
    assert (labels.compute(scheduler=client) == expected.labels_).all()


def test_frames_match_by_name_and_keep_their_index():
    first, second = dd.from_pandas(FRAME[:4000], 2), dd.from_pandas(FRAME[4000:8000], 3)
    fitted = birch().partial_fit(first).partial_fit(FRAME[8000:]).partial_fit(second[["b", "id"]])
    rows = np.concatenate([ROWS[:4000], ROWS[8000:], ROWS[4000:8000]])
    assert (rows[fitted.summary_.row_numbers] == fitted.summary_.exemplars).all()
    assert fitted.subcluster_weights_.sum() == len(ROWS)
    labels = fitted.labels_.compute()
    assert (labels.index == FRAME.index[4000:8000]).all()
    assert same_partition(labels.to_numpy(), GROUPS[4000:8000])
    assert (pickle.loads(pickle.dumps(fitted)).predict(FRAME[4000:8000]) == labels).all()


def test_lazy_labels_are_positions_after_a_cluster_has_been_replaced():
    rows = np.concatenate([ROWS, ROWS[:500] + 300])
    fitted = birch().fit(ROWS).partial_fit(da.from_array(rows, chunks=(5000, 2)))
    assert fitted.cluster_ids_.max() >= 4
    nearest = cdist(rows, fitted.cluster_centers_).argmin(axis=1)
    assert (fitted.labels_.compute() == nearest).all()
    assert (fitted.predict(dd.from_pandas(pd.DataFrame(rows), 2)).compute() == nearest).all()


def test_weights_come_in_step_with_the_rows():
    weights, array = np.arange(len(ROWS)) % 3, da.from_array(ROWS, chunks=(2500, 2))
    frame = dd.from_pandas(FRAME.assign(w=weights), 3)
    for fitted in (
        birch().fit(array, sample_weight=weights),
        birch().fit(array, sample_weight=da.from_array(weights, chunks=1000)),
        birch().fit(frame[["id", "b"]], sample_weight=frame.w),
        birch(columns=["id", "b"], weight="w").fit(frame),
    ):
        assert fitted.n_features_in_ == 2
        assert fitted.summary_.linear_sums.sum(axis=0) == pytest.approx(weights @ ROWS)
    assert birch().fit(array, sample_weight=2).subcluster_weights_.sum() == 2 * len(ROWS)
    with pytest.raises(InputError, match=r"expected \(9000"):
        birch().fit(array, sample_weight=weights[1:])


def test_a_missing_value_is_an_error_that_changes_nothing_unless_it_is_filled():
    rows = ROWS.copy()
    rows[7000, 1] = np.nan
    array, fitted = da.from_array(rows, chunks=(3000, 2)), birch().fit(ROWS)
    with pytest.raises(InputError, match="Partition 2, row 1,000"):
        fitted.partial_fit(array)
    assert fitted.subcluster_weights_.sum() == len(ROWS)
    filled = birch(missing="mean").fit(array)
    assert filled.subcluster_weights_.sum() == len(filled.labels_.compute()) == len(ROWS)
