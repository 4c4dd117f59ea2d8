import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sklearn.cluster
from scipy.spatial.distance import cdist
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from streamclust import Birch, StreamclustWarning
from streamclust.options import STORED_OPTIONS, option_names
from streamclust.options.engine import RunOptions
from tests.support import blobs, same_partition


@parametrize_with_checks([Birch()])
@pytest.mark.filterwarnings("ignore:Found .* not 3")
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_it_takes_every_option_and_all_that_scikit_learn_s_birch_takes():
    theirs = inspect.signature(sklearn.cluster.Birch).parameters.keys() - {"copy"}
    assert Birch().get_params().keys() == {*STORED_OPTIONS, *option_names(RunOptions), *theirs} - {
        "transform",
        "where",
    }


@pytest.mark.parametrize(
    "n_clusters",
    [
        4,
        sklearn.cluster.AgglomerativeClustering(4),
        sklearn.cluster.KMeans(4, n_init=5, random_state=0),
    ],
)
def test_changing_the_import_gives_the_same_partition(n_clusters):
    rows = blobs()[0]
    ours, theirs = (
        kind(threshold=0.7, branching_factor=20, n_clusters=n_clusters).fit(rows)
        for kind in (Birch, sklearn.cluster.Birch)
    )
    assert same_partition(ours.labels_, theirs.labels_)
    assert ours.summary_.radii().max() <= ours.threshold_ == 0.7
    assert len(ours.subcluster_centers_) < 3 * len(theirs.subcluster_centers_)
    np.testing.assert_allclose(ours.transform(rows), cdist(rows, ours.subcluster_centers_))


def test_without_n_clusters_each_entry_is_a_cluster_and_they_can_be_grouped_later():
    rows, groups = blobs()
    birch = Birch(n_clusters=None, threshold=1.0).fit(rows)
    assert birch.subcluster_labels_.tolist() == list(range(len(birch.subcluster_centers_)))
    assert (birch.labels_ == cdist(rows, birch.subcluster_centers_).argmin(axis=1)).all()
    birch.set_params(n_clusters=4).partial_fit()
    assert same_partition(birch.predict(rows), groups)


def test_a_threshold_that_the_budget_forces_up_is_reported():
    with pytest.warns(StreamclustWarning, match="threshold rose from 0.01"):
        birch = Birch(4, threshold=0.01, max_entries=100).fit(blobs()[0])
    assert 0.01 < birch.summary_.radii().max() <= birch.threshold_


def test_pipeline_and_grid_search():
    rows, groups = blobs(900)
    grid = {"birch__n_clusters": [2, 4, 7]}
    search = GridSearchCV(
        make_pipeline(StandardScaler(), Birch()), grid, scoring="adjusted_rand_score", cv=3
    )
    assert search.fit(rows, groups).best_params_ == {"birch__n_clusters": 4}
    assert same_partition(pickle.loads(pickle.dumps(search)).predict(rows), groups)


def test_sparse_rows_and_data_frame_output():
    rows = blobs(300)[0].clip(0)
    birch = Birch(4).fit(scipy.sparse.csr_matrix(rows))
    assert (birch.labels_ == Birch(4).fit(rows).labels_).all()
    distances = birch.set_output(transform="pandas").transform(rows)
    assert isinstance(distances, pd.DataFrame)
    assert distances.columns[1] == "birch1"


def test_labels_can_be_turned_off():
    birch = Birch(4, compute_labels=False).fit(blobs(100)[0])
    assert not hasattr(birch, "labels_")
