"""CLARA's samples, and its runs on dask's schedulers. Everything listens on loopback."""

import socket
import subprocess
import sys

import dask
import numpy as np
import pytest
from distributed import Client, LocalCluster, get_task_stream

from streamclust.core.space import Space
from streamclust.core.summary import Summary
from streamclust.errors import OptionError
from streamclust.kernels.threads import using_threads
from streamclust.machine import scheduling
from streamclust.methods.medoids import clara, pam
from streamclust.methods.medoids.sampling import sample_entries
from streamclust.options import Options

SPACE = Space(np.ones(3))
SUMMARY = Summary.of_rows(np.random.default_rng(0).normal(size=(2000, 3)), np.arange(2000) % 7 + 1)
LOOPBACK = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}


def medoids(**options):
    chosen = Options(n_clusters=12, sample_size=100, n_init=6, **options)
    return clara.cluster(SUMMARY, SPACE, chosen).medoid_rows.tolist()


def test_a_sample_accounts_for_all_rows():
    ids, sample = sample_entries(SUMMARY, SPACE, 150, np.random.default_rng(0))
    assert len(set(ids)) == sample.size == 150
    assert (sample.exemplars == SUMMARY.exemplars[sample.row_numbers]).all()
    assert sample.weights.sum() == SUMMARY.weights.sum()
    assert sample.square_sums.sum() == pytest.approx(SUMMARY.square_sums.sum())


def test_the_defaults_come_close_to_pam():
    options = Options(n_clusters=25, n_init=2)
    best = pam.cluster(SUMMARY, SPACE, options).cost
    assert clara.cluster(SUMMARY, SPACE, options).cost < 1.01 * best


def test_small_samples_of_a_large_summary_come_close_to_pam():
    summary = Summary.of_rows(np.random.default_rng(2).normal(size=(4200, 8)))
    space = Space(np.ones(8))
    best = pam.cluster(summary, space, Options(n_clusters=20)).cost
    found = clara.cluster(summary, space, Options(n_clusters=20, sample_size=300))
    assert found.cost < 1.015 * best


def test_a_summary_that_fits_one_sample_gets_pam():
    summary, options = SUMMARY.take(slice(900)), Options(n_clusters=12)
    expected = pam.cluster(summary, SPACE, options).medoid_rows
    assert (clara.cluster(summary, SPACE, options).medoid_rows == expected).all()


def test_a_sample_must_hold_the_medoids():
    with pytest.raises(OptionError, match="cannot hold 12 medoids"):
        clara.check_options(Options(n_clusters=12, sample_size=11))
    assert clara.cluster(SUMMARY, SPACE, Options(n_clusters=12, sample_size=12)).n_clusters == 12


def test_local_schedulers_agree():
    expected = medoids(scheduler="synchronous")
    assert medoids(random_state=1) != expected
    with using_threads(2):
        assert medoids() == medoids(scheduler="threads") == expected
        assert medoids(scheduler="processes") == expected


def test_dask_s_configured_scheduler_is_the_default():
    graphs = []

    def scheduler(graph, keys, **settings):
        graphs.append(graph)
        return dask.get(graph, keys)

    with dask.config.set(scheduler=scheduler):
        assert medoids() == medoids(scheduler="sync")
    assert len(graphs) == 1


def test_a_cluster_of_processes_agrees_and_gets_the_summary_once():
    expected = medoids()
    with LocalCluster(n_workers=2, processes=True, **LOOPBACK) as cluster:
        with Client(cluster) as client, get_task_stream(client) as stream:
            assert medoids() == expected
        assert len(stream.data) == 6
        assert len({task["worker"] for task in stream.data}) == 2
        with Client(cluster, set_as_default=False) as client:
            fetched = client.run(lambda dask_worker: dask_worker.transfer_incoming_log)
            assert not any(fetched.values())
            assert medoids(scheduler=client) == expected
            client.retire_workers(list(fetched)[:1])
        assert medoids(scheduler=cluster.scheduler_address) == expected
        with pytest.raises(OptionError, match="client is closed"):
            medoids(scheduler=client)


def test_schedulers_that_cannot_run_tasks_are_refused(monkeypatch):
    monkeypatch.setattr(scheduling, "_TIMEOUT", 0.5)
    for scheduler, message in [
        ("thredz", "not a dask scheduler"),
        (7, "not a dask scheduler"),
        ("distributed", "No dask client is active"),
        ("nonsense://127.0.0.1:1", "cannot be reached"),
    ]:
        with pytest.raises(OptionError, match=message):
            clara.check_options(Options(scheduler=scheduler))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises(OptionError, match="cannot be reached"):
            clara.check_options(Options(scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}"))
    with LocalCluster(n_workers=0, **LOOPBACK) as idle, pytest.raises(OptionError, match="no work"):
        clara.check_options(Options(scheduler=idle))


def test_dask_is_loaded_late_and_threads_need_no_distributed():
    script = (
        "import sys; from streamclust.methods.medoids import clara, clarans, pam\n"
        "assert 'dask' not in sys.modules\n"
        "from streamclust.methods.medoids.scheduling import map_tasks\n"
        "assert list(map_tasks(abs, [-1, -2], None, 2)) == [1, 2]\n"
        "assert 'distributed' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
