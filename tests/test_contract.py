"""Every method in the table works with every verb, on both executors, with weights."""

from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import adjusted_rand_score

import streamclust
from streamclust.io import shards
from streamclust.methods.registry import method_named
from streamclust.options.method_table import METHOD_MODULES
from tests.support import CORNERS, blobs

NEW_METHOD = {"farthest": "tests.methods.example_method"}  # one file, and this line of the table
N_ROWS = 3000

pytestmark = pytest.mark.filterwarnings("ignore::streamclust.StreamclustWarning")


def table(seed):
    rows, groups = blobs(N_ROWS, 3 * CORNERS, seed)
    columns = {
        "a": rows[:, 0],
        "b": rows[:, 1],
        "side": np.array(["left", "right"])[groups % 2],
        "end": np.array(["low", "high"])[groups // 2],
        "w": np.random.default_rng(seed).integers(1, 4, N_ROWS),
        "group": groups,
    }
    return pa.table(columns)


FIRST, LATER = table(0), table(1)


@pytest.fixture(params=[*METHOD_MODULES, *NEW_METHOD])
def method(request, monkeypatch):
    for name, module in NEW_METHOD.items():
        monkeypatch.setitem(METHOD_MODULES, name, module)
    return method_named(request.param)


@pytest.fixture(params=[None, "synchronous"], ids=["local", "dask"])
def on(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(shards, "MOST_BYTES", 25_000)  # three shards
    pq.write_table(FIRST, "first.parquet", row_group_size=500)
    pq.write_table(LATER, "later.parquet", row_group_size=500)
    return {"scheduler": request.param}


def options_of(method):
    columns = {"numbers": "a,b", "mixed": "a,b,side,end", "categories": "side,end"}[method.columns]
    options = {"method": method.name, "columns": columns, "weight": "w", "max_entries": 200}
    return options | ({} if method.finds_k else {"n_clusters": 4}) | dict(method.example_options)


def assert_finds_the_groups(labels, rows):
    labels = np.asarray(labels)
    assert (labels >= 0).mean() > 0.95
    assert adjusted_rand_score(labels[labels >= 0], rows["group"].to_numpy()[labels >= 0]) == 1


def test_a_method_works_with_every_verb(method, on):
    options, weights = options_of(method), FIRST["w"].to_numpy()
    refine = {"refine": 2} if method.refine else {}
    fitted = streamclust.fit(
        "first.parquet", model="model", labels="labels.parquet", **options, **refine, **on
    )
    written = pq.read_table("labels.parquet")
    labels = written["cluster"].to_numpy()
    assert written["row"].to_pylist() == list(range(N_ROWS))
    assert_finds_the_groups(labels, FIRST)
    assert fitted.weights.tolist() == [weights[labels == id_].sum() for id_ in fitted.ids]
    if method.has_medoids:
        assert (fitted.centers[:, 0] == FIRST["a"].to_numpy()[fitted.medoid_rows]).all()

    model = streamclust.load("model")
    assert model.to_dict() == fitted.to_dict() | {"scans": 0}
    assert model.assign("first.parquet", **on).table == written
    assert (model.predict(FIRST) == labels).all()
    assert_finds_the_groups(model.recluster(random_state=1).predict("later.parquet"), LATER)

    described, here = model.describe("first.parquet", keep="group", **on), model.describe(FIRST)
    assert described.weights.tolist() == model.weights.tolist()
    np.testing.assert_allclose(described.means, here.means, atol=1e-9)
    assert [[row.row for row in own] for own in described.examples] == [
        [row.row for row in own] for own in here.examples
    ]
    strangest = [row.row for row in model.outliers("later.parquet", 5, **on).rows]
    assert strangest == [row.row for row in model.outliers(LATER, 5).rows]
    model.report("report.html", "first.parquet", **on)
    assert "<svg" in Path("report.html").read_text(encoding="utf-8")

    total = weights.sum() + LATER["w"].to_numpy().sum()
    merged = streamclust.merge([model, streamclust.fit("later.parquet", **options, **on)])
    ingested = streamclust.ingest("model", ["first.parquet", "later.parquet"], **on)
    for grown in (merged, ingested, model.partial_fit(LATER)):
        assert grown.summary.weights.sum() == total
        assert grown.ids.tolist() == fitted.ids.tolist()
        assert_finds_the_groups(grown.predict(LATER), LATER)


def test_a_method_works_in_the_estimator(method):
    birch = streamclust.Birch(**options_of(method), scale="zscore").fit(FIRST)
    assert_finds_the_groups(birch.labels_, FIRST)
    fitted = streamclust.fit(FIRST, **options_of(method))
    assert birch.cluster_centers_.tolist() == fitted.centers.tolist()
    assert birch.model_.warnings == fitted.warnings
