"""What only real workers show: identical results, deaths, limits, and faults of the set-up."""

import importlib
import os
import socket
import sys
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import pytest
from distributed import Client, WorkerPlugin, get_task_stream

import streamclust
from streamclust import InputError, OptionError
from streamclust.machine import scheduling
from tests.support import blobs, identical, write

ROWS = blobs(60_000)[0]


@pytest.fixture
def path(tmp_path):
    return write(tmp_path / "t.parquet", ROWS, 2000)


def fit(source, scheduler, **options):
    return streamclust.fit(source, 4, max_entries=256, scheduler=scheduler, **options)


def test_every_scheduler_gives_the_same_bits(cluster, path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # which is not the workers' folder
    expected = fit("t.parquet", "synchronous", refine=1, labels="here")
    for scheduler in ("threads", cluster.scheduler_address):
        model = fit("t.parquet", scheduler, refine=1, labels="there")
        assert identical(model.summary, expected.summary)
        assert (model.centers == expected.centers).all()
        assert model.cost == expected.cost
        assert pq.read_table("there") == pq.read_table("here")


def test_an_active_client_is_used_and_left_with_no_tasks(cluster, path, tmp_path):
    with Client(cluster) as client:
        with get_task_stream(client) as stream:
            model = streamclust.ingest(tmp_path / "m", path, 4, labels=tmp_path / "l.parquet")
        assert streamclust.fit(ROWS, 4).summary.weights.sum() == len(ROWS)
        assert not client.futures
    scans = [task for task in stream.data if task["key"][0].startswith("ingest")]
    assert len({task["worker"] for task in scans}) == 2
    assert model.summary.weights.sum() == len(pq.read_table(tmp_path / "l.parquet")) == len(ROWS)


def test_a_worker_s_death_changes_nothing(client, path, tmp_path):
    mark = tmp_path / "died"

    class Death(WorkerPlugin):
        """The first worker to begin its third scan dies, with the trees that it holds."""

        begun = 0

        def transition(self, key, start, finish, **_):
            self.begun += finish == "executing" and key[0].startswith("scan")
            if self.begun == 3 and not mark.exists():
                mark.touch()
                os._exit(1)

    client.register_plugin(Death(), name="death")
    model = fit(path, client)
    client.wait_for_workers(2)
    client.unregister_worker_plugin("death")
    assert mark.exists()
    assert model.summary.weights.sum() == len(ROWS)
    assert identical(model.summary, fit(path, "synchronous").summary)


def test_an_unreachable_scheduler_is_refused(path, monkeypatch):
    monkeypatch.setattr(scheduling, "_TIMEOUT", 0.3)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{deaf.getsockname()[1]}"
    with pytest.raises(OptionError, match="cannot be reached"):
        fit(path, address)
    with pytest.raises(OptionError, match="not a dask scheduler"):
        fit(path, "thredz")


def test_a_worker_with_another_version_is_named(client, path, monkeypatch):
    monkeypatch.setattr(streamclust, "__version__", "99")
    with pytest.raises(OptionError, match=r"worker at tcp://127.* but this machine has 99"):
        fit(path, client)


def test_a_worker_without_the_package_is_explained(client, path):
    def hide():
        importlib.import_module("streamclust.api")  # which waits for any import that is under way
        importlib.import_module("streamclust.passes.executors.dask.executor")
        names = [name for name in sys.modules if name.startswith("streamclust")]
        sys.hidden_modules = {name: sys.modules.pop(name) for name in names}
        sys.modules["streamclust"] = None

    def restore():
        del sys.modules["streamclust"]
        sys.modules.update(sys.hidden_modules)

    client.run(hide)
    try:
        with pytest.raises(OptionError, match="cannot import streamclust"):
            fit(path, client)
    finally:
        client.run(restore)


@pytest.mark.skipif(not Path("/proc/self/cwd").exists(), reason="needs a path of one process")
def test_a_path_that_workers_cannot_see_is_named(client, path, monkeypatch):
    monkeypatch.chdir(Path(path).parent)
    with pytest.raises(InputError, match=r"worker at .* cannot see /proc/self/cwd/t\.parquet"):
        fit("/proc/self/cwd/t.parquet", client)


def test_a_worker_with_too_little_memory_says_how_much_it_needs(client, path):
    def set_limit(limit, dask_worker):
        manager = dask_worker.memory_manager
        before, manager.memory_limit = manager.memory_limit, limit
        return before

    usual = max(client.run(set_limit, 10**9).values())
    try:
        np.save(path + ".npy", np.ones((10, 512)))
        with pytest.raises(OptionError, match=r"may use 1,000MB.* at least --memory-limit"):
            streamclust.fit(path + ".npy", 1, max_entries=30_000, memory="9GB", scheduler=client)
    finally:
        client.run(set_limit, usual)


def test_a_task_that_fits_files_of_its_own_does_not_wait_for_the_cluster(cluster, path):
    def fit_inside():
        return streamclust.fit(path, 4, max_entries=256).summary.weights.sum()

    with Client(cluster) as client:
        tasks = [client.submit(fit_inside, pure=False) for _ in range(2)]
        assert client.gather(tasks) == [len(ROWS)] * 2
