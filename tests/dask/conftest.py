"""One cluster for these tests, on loopback. It is closed after them, as its threads never rest."""

import pytest
from distributed import Client, LocalCluster

from streamclust.io import shards
from streamclust.passes.executors.dask import graph


@pytest.fixture(scope="package")
def cluster():
    with LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    ) as running:
        yield running


@pytest.fixture(scope="package")
def client(cluster):
    with Client(cluster, set_as_default=False) as connected:
        yield connected


@pytest.fixture(autouse=True)
def small_shards(monkeypatch):
    monkeypatch.setattr(shards, "MOST_BYTES", 100_000)
    monkeypatch.setattr(graph, "_TREE_SHARDS", 7)
