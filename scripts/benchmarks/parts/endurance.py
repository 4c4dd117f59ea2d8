"""The long checks: kills, a billion drifting rows, dask-ml, and faults and shards on dask."""

import json
import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from itertools import product

import dask.dataframe as dd
import numpy as np
import psutil
import pyarrow.parquet as pq

import streamclust
from datasets.generate import make_centers, make_groups
from scripts.benchmarks.costs import squared_error
from scripts.benchmarks.inputs import as_table, blobs, blobs_file
from scripts.benchmarks.measuring import cli, race, run_call, run_python
from scripts.benchmarks.parts.cluster import N_ROWS, K, fit, workers
from scripts.benchmarks.records import FUNCTION, Check, Row
from scripts.benchmarks.workspace import scaled, scratch

# One small file, named many times over, with a shard for each.
MANY_SHARDS = """
import os, sys, streamclust, streamclust.io.shards as shards
address, path, count = sys.argv[1:]
shards.MOST_BYTES = os.path.getsize(path)
model = streamclust.fit([path] * int(count), 8, max_entries=256, scheduler=address)
assert model.summary.weights.sum() == 1000 * int(count)
"""


def ends_within(command, seconds):
    """Otherwise it is killed."""
    arguments = [sys.executable, *map(str, command)]
    try:
        subprocess.run(arguments, stdout=subprocess.DEVNULL, timeout=seconds, check=True)
    except subprocess.TimeoutExpired:
        return False
    return True


def kill_often():
    files = [blobs_file(1_000_000, 4, seed) for seed in range(3)]
    model, labels = scratch("killed.model"), scratch("labels.arrow")
    command = cli("ingest", model, *files, "-k", 20, "-o", labels, "--checkpoint-every", 0)
    run_python(*command)  # which compiles
    model.unlink()
    unbroken, rng = run_python(*command), np.random.default_rng(0)
    expected = (model.read_bytes(), labels.read_bytes())
    kills, unfinished, is_equal = 0, 0, []
    while kills < scaled(200, least=5):
        model.unlink()
        labels.unlink()
        while not ends_within(command, rng.uniform(0.2, 1.1) * unbroken.seconds):
            kills += 1
            if model.exists():  # an error here means that the model does not open
                unfinished += "did not finish" in json.dumps(streamclust.load(model).to_dict())
        is_equal.append((model.read_bytes(), labels.read_bytes()) == expected)
    yield Check(f"the model opens after all {kills} kills, {unfinished} of them in mid-ingest")
    yield Check(
        f"{sum(is_equal)} of {len(is_equal)} finished results equal the unbroken run's",
        all(is_equal),
    )


def drift(half_life):
    chunk, centers = 1 << 16, make_centers("random", 20, 4) * 5
    noise = np.random.default_rng(0).normal(size=(64 * chunk, 4))
    pool = np.split(noise + centers[np.arange(len(noise)) % 20], 64)
    birch, n_chunks = streamclust.Birch(20, half_life=half_life), scaled(10**9) // chunk // 10

    def learn(model, tenth):
        for step in range(tenth * n_chunks, (tenth + 1) * n_chunks):
            model.partial_fit(pool[step % 64] + 20 * step / n_chunks)

    def seconds_again(tenth):
        return run_call(partial(learn, pickle.loads(starts[tenth]), tenth)).seconds

    starts, memory = [], []
    for tenth in range(10):
        starts.append(pickle.dumps(birch) if tenth in (1, 9) else None)
        learn(birch, tenth)
        memory.append(psutil.Process().memory_info().rss)
    # The two tenths are timed again in turns, since the machine's own pace drifts too.
    second, last = np.min([(seconds_again(1), seconds_again(9)) for _ in range(3)], axis=0)
    lag = np.sqrt(squared_error(centers + 200, birch.cluster_centers_) / 20)
    yield Check(f"{second / last:.2f} of the pace", second / last >= 0.9)
    yield Check(f"{memory[9] / memory[1]:.2f} of the memory")
    yield Check(f"the centres lag by {lag:.1f} of 400")


def against_dask_ml():
    from dask_ml.cluster import KMeans

    rows, path = blobs(2_000_000, 16), scratch("rows.parquet")
    pq.write_table(as_table(rows), path, row_group_size=len(rows) // 8)

    def by_dask_ml():
        # Held in the workers' memory, which spares it all reads but the first.
        held = dd.read_parquet(path, split_row_groups=True).persist().to_dask_array(lengths=True)
        return KMeans(K, random_state=0).fit(held).cluster_centers_

    with workers(2, is_default=True) as client:
        peers, cost = {"dask-ml": by_dask_ml}, partial(squared_error, rows)
        yield race(FUNCTION, lambda: fit(path, client).centers, peers, cost)


def sameness():
    def contents(client):
        model = fit(blobs_file(N_ROWS), client)
        return b"".join(array.tobytes() for array in (*model.summary, model.centers))

    found = set()
    for count in (1, 4):
        with workers(count) as client:
            found.add(contents(client))
    with workers(2) as client:
        found.add(contents(client))
        yield Check(f"{len(found)} result on 1, 2 and 4 workers", len(found) == 1)
        victim = min(client.run(os.getpid).values())
        killer = threading.Timer(0.6, os.kill, [victim, signal.SIGKILL])
        killer.start()
        is_same = contents(client) in found
        killer.join()
    yield Check(f"{'the same' if is_same else 'another'} when a worker is killed", is_same)


def sharded_error():
    path, ratios = scratch("rows.parquet"), []
    with workers(2) as client:
        for spread, is_sorted in product((1.0, 0.07), (False, True)):
            centers = spread * make_centers("random", K, 16)
            groups = make_groups(centers, scaled(2_000_000), ordered=is_sorted)
            rows = np.concatenate([rows for rows, _ in groups])
            pq.write_table(as_table(rows), path, row_group_size=50_000)
            ours, local = (squared_error(rows, fit(path, on).centers) for on in (client, None))
            ratios.append(ours / local)
    yield Check(f"{min(ratios):.3f} to {max(ratios):.3f} of a local scan's")


def many_shards():
    path = blobs_file(1000, 2)
    with workers(2) as client:
        scan = partial(run_python, "-c", MANY_SHARDS, client.scheduler.address, path)
        scan(10)  # which loads the kernels
        for count in (100, scaled(10_000, least=200)):
            started = time.process_time()  # this process runs the scheduler and nothing else
            peak_mb = scan(count).peak_mb
            milliseconds = 1000 * (time.process_time() - started) / count
            yield Check(f"{peak_mb:.0f} MB at {count:,}")
    yield Check(f"the scheduler works {milliseconds:.1f} ms for each")


DRIFT = "the last tenth of a stream against the second"
ROWS = [
    Row("kills at random moments of an `ingest`", "three files of 1,000,000 x 4", kill_often),
    Row(DRIFT, "a billion drifting rows", drift, None),
    Row(DRIFT, "a billion drifting rows, with a half-life", drift, 1_000_000),
    Row("`fit` on two dask workers, without labels", "2,000,000 x 16, k=50", against_dask_ml),
    Row("the result on dask", "20M x 16", sameness),
    Row("the squared error on dask", "2M x 16, apart or overlapping, sorted or not", sharded_error),
    Row("the dask client's peak memory", "tiny shards", many_shards),
]
