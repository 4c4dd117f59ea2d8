"""Shards meet different categories, and their trees merge by value."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import streamclust
from tests.support import identical, same_partition

SHARDED = {"scheduler": "synchronous"}


@pytest.fixture
def people(tmp_path):
    """Three groups, one after another, so that no shard and not the first rows have all values."""
    rng, groups = np.random.default_rng(0), np.repeat([0, 1, 2], 12_000)
    columns = {
        name: [f"{name}{code}" for code in 2 * groups + (rng.random(len(groups)) < 0.1)]
        for name in ("colour", "size")
    }
    columns["shape"] = [f"shape{group}" for group in groups]
    table = pa.table(columns | {"height": 10.0 * groups + rng.normal(size=len(groups))})
    pq.write_table(table, tmp_path / "people.parquet", row_group_size=3000)
    return tmp_path / "people.parquet", table, groups


@pytest.mark.parametrize("method", ["kmodes", "kprototypes"])
def test_every_value_is_counted_exactly(people, client, method):
    path, table, groups = people
    model = streamclust.fit(path, 3, method=method, max_entries=256, **SHARDED)
    shares = np.average(model.summary.means, axis=0, weights=model.summary.weights)
    counted = dict(zip(model.describe().columns, shares * len(table), strict=True))
    for found in table["colour"].value_counts().to_pylist():
        assert counted[f"colour={found['values']}"] == pytest.approx(found["counts"])
    assert same_partition(model.assign(path, **SHARDED).table["cluster"].to_numpy(), groups)
    on_cluster = streamclust.fit(path, 3, method=method, max_entries=256, scheduler=client)
    assert identical(model.summary, on_cluster.summary)


def test_an_ingest_finds_the_new_values(people):
    path, table, groups = people
    model = streamclust.fit(table[:12_000], 3, method="kmodes", columns="colour,size,shape")
    model.ingest(path, **SHARDED)
    assert model.last_ingest.novelty.rows_far == 24_000
    assert same_partition(model.predict(table), groups)


def test_a_collection_is_fitted_and_labelled(people):
    frames = pytest.importorskip("dask.dataframe")
    path, _, groups = people
    frame = frames.read_parquet(path, split_row_groups=True)
    birch = streamclust.Birch(3, method="kprototypes", scale="zscore", **SHARDED).fit(frame)
    assert same_partition(birch.labels_.compute().to_numpy(), groups)
