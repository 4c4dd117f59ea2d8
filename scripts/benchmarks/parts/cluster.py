"""dask workers on this machine: what a second one gains, and what a shard costs."""

from collections import Counter
from functools import partial

import numpy as np
from distributed import Client, get_task_stream

import streamclust
from scripts.benchmarks.inputs import blobs_file
from scripts.benchmarks.measuring import best_call, run_call
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import scaled, scratch

N_ROWS, K = 20_000_000, 50
KINDS = ("scanning", "refining", "labelling")  # of task


def workers(count, is_default=False):
    """A client of that many new processes, which it stops when it closes."""
    return Client(
        n_workers=count,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        memory_limit="2GB",
        silence_logs=50,
        set_as_default=is_default,
    )


def fit(source, client, **options):
    return streamclust.fit(source, K, scale="none", scheduler=client, **options)


def gain(size, alone, paired, aim=1.7):
    speed_up = alone / paired
    return Check(f"{size} in {paired:.2f} s, {speed_up:.2f}x one worker", speed_up >= aim)


def scans():
    path = blobs_file(N_ROWS)
    with workers(1) as one, workers(2) as two:
        for client in (one, two):
            fit(blobs_file(N_ROWS // 10), client)  # which loads the kernels
        for copies in (1, 3):
            scan = partial(fit, [path] * copies)
            rounds = [[run_call(partial(scan, on)).seconds for on in (one, two)] for _ in range(2)]
            yield gain(f"{copies * N_ROWS:,} rows", *np.min(rounds, axis=0))
        yield from rates(path, one)


def rates(path, client):
    with get_task_stream(client) as stream:
        model = fit(path, client, refine=1, labels=scratch("labels.parquet"))
    seconds, counts = Counter(), Counter()
    for task in stream.data:
        kind = task["key"][0].partition("-")[0]
        seconds[kind] += sum(span["stop"] - span["start"] for span in task["startstops"])
        counts[kind] += 1
    size = path.stat().st_size / 1e9
    speeds = [f"{kind} {size / seconds[kind]:.1f}" for kind in KINDS]
    yield Check(f"GB/s on a core: {', '.join(speeds)}")
    yield Check(
        f"a summary is {sum(array.nbytes for array in model.summary) / 1e6:.1f} MB, "
        f"and takes {1000 * seconds['merge'] / counts['scanning']:.0f} ms to merge"
    )


def clara():
    rng = np.random.default_rng(0)
    rows = 3 * rng.normal(size=(100, 16)).repeat(scaled(500_000) // 100, axis=0)
    model = streamclust.fit(rng.permutation(rng.normal(rows)), K, max_entries=60_000)
    seconds = []
    for count in (1, 2):
        with workers(count, is_default=True):
            seconds.append(best_call(partial(model.recluster, method="clara")).seconds)
    yield gain(f"{model.summary.size:,} entries", *seconds, aim=1)


ROWS = [
    Row("a scan by two dask workers", "Parquet of 16 columns", scans),
    Row("`clara` by two dask workers", "a summary of 500,000 x 16", clara),
]
