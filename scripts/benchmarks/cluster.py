"""Worker processes on loopback: speed-up, sameness, a death, dask-ml, and 10,000 shards."""

import os
import signal
import tempfile
import threading
import time
from collections import Counter
from functools import partial
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pyarrow.parquet as pq
from distributed import Client, LocalCluster, get_task_stream

import streamclust
from datasets.generate import make_centers, make_groups, write_parquet
from scripts.benchmarks.common import best_seconds, run_python, squared_error

K, COLUMNS = 50, [f"x{column}" for column in range(16)]
# One small file, named many times over, with a shard for each.
MANY_SHARDS = """
import os, sys, streamclust, streamclust.io.shards as shards
address, path, count = sys.argv[1:]
shards.MOST_BYTES = os.path.getsize(path)
model = streamclust.fit([path] * int(count), 8, max_entries=256, scheduler=address)
assert model.summary.weights.sum() == 1000 * int(count)
"""


def main(data_folder):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        big = generate(folder / "big.parquet", 20_000_000)
        scaling(big)
        sameness(big)
        quality(folder)
        against_dask_ml(folder)
        many_shards(folder)


def generate(path, n_rows, spread=1.0, **how):
    write_parquet(path, make_groups(spread * make_centers("random", K, 16), n_rows, **how))
    return path


def cluster_of(n_workers):
    return LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        memory_limit="2GB",
        silence_logs=50,
    )


def connect(cluster):
    return Client(cluster, set_as_default=False)


def fit(path, client, **options):
    return streamclust.fit(path, K, scale="none", scheduler=client, **options)


def scaling(path):
    with cluster_of(1) as one, cluster_of(2) as two, connect(one) as alone, connect(two) as pair:
        fit(path, alone), fit(path, pair)
        for copies in (1, 3):
            slow, fast = best_seconds(*(partial(fit, [path] * copies, on) for on in (alone, pair)))
            print(
                f"fit of {20 * copies}M x 16: 1 worker {slow:.2f} s, 2 workers {fast:.2f} s: "
                f"{slow / fast:.2f}x"
            )
        with get_task_stream(alone) as stream:
            model = fit(path, alone, refine=1, labels=path.with_name("labels.parquet"))
    seconds, counts = Counter(), Counter()
    for task in stream.data:
        kind = task["key"][0].partition("-")[0]
        seconds[kind] += sum(span["stop"] - span["start"] for span in task["startstops"])
        counts[kind] += 1
    for kind in ("scan", "refine", "label"):
        rate = path.stat().st_size / 1e6 / seconds[kind]
        print(f"{kind}: {20 / seconds[kind]:.1f}M rows/s and {rate:.0f} MB/s on a core")
    size = sum(array.nbytes for array in model.summary) / 1e6
    print(
        f"{counts['scan']} shards; a summary is {size:.1f} MB; merging takes "
        f"{1e3 * seconds['merge'] / counts['scan']:.1f} ms for each shard"
    )


def sameness(path):
    def contents(model):
        return b"".join(array.tobytes() for array in (*model.summary, model.centers))

    found = set()
    for n_workers in (1, 4, 2):
        with cluster_of(n_workers) as cluster, connect(cluster) as client:
            found.add(contents(fit(path, client)))
            if n_workers == 2:
                before = set(client.run(os.getpid).values())
                threading.Timer(0.6, os.kill, [min(before), signal.SIGKILL]).start()
                survivor = fit(path, client)
                assert min(before) not in client.run(os.getpid).values()
    print(f"identical with 1, 2 and 4 workers: {len(found) == 1}")
    print(
        f"with a worker killed: weight {survivor.summary.weights.sum():,.0f}; "
        f"identical: {contents(survivor) in found}"
    )


def rows_of(path):
    return np.column_stack(pq.read_table(path, columns=COLUMNS).columns)


def quality(folder):
    with cluster_of(2) as cluster, connect(cluster) as client:
        for spread, kind in ((1.0, "separate"), (0.07, "overlapping")):
            for order in ("shuffled", "sorted"):
                path = generate(folder / "q.parquet", 2_000_000, spread, ordered=order == "sorted")
                pq.write_table(pq.read_table(path), path, row_group_size=50_000)
                rows = rows_of(path)
                ours, local = (squared_error(rows, fit(path, on).centers) for on in (client, None))
                print(f"SSE over the local scan's, {kind} groups, {order}: {ours / local:.4f}")


def against_dask_ml(folder, n_rows=2_000_000):
    from dask_ml.cluster import KMeans

    path = generate(folder / "ml.parquet", n_rows)
    pq.write_table(pq.read_table(path), path, row_group_size=n_rows // 8)
    with cluster_of(2) as cluster, Client(cluster) as client:
        centers = fit(path, client).centers
        [ours] = best_seconds(lambda: fit(path, client))
        started = time.perf_counter()
        frame = dd.read_parquet(path, columns=COLUMNS, split_row_groups=True)
        # Held in the workers' memory, which spares dask-ml all reads but the first.
        held = frame.persist().to_dask_array(lengths=True)
        peer = KMeans(K, random_state=0).fit(held)
        theirs = time.perf_counter() - started
    rows = rows_of(path)
    ratio = squared_error(rows, centers) / squared_error(rows, peer.cluster_centers_)
    print(
        f"{n_rows:,} x 16 from Parquet to centres: {ours:.2f} s; dask-ml {theirs:.1f} s: "
        f"{theirs / ours:.0f}x, at {ratio:.3f} of its SSE"
    )


def many_shards(folder, counts=(100, 1000, 10_000)):
    path = folder / "small.parquet"
    write_parquet(path, make_groups(make_centers("random", 8, 2), 1000))
    with cluster_of(2) as cluster:
        run_python("-c", MANY_SHARDS, cluster.scheduler_address, path, 10)
        for count in counts:
            scheduling = time.process_time()  # this process runs the scheduler and nothing else
            run = run_python("-c", MANY_SHARDS, cluster.scheduler_address, path, count)
            print(
                f"{count:,} tiny shards: {run.seconds:.1f} s; the client peaks at "
                f"{run.peak_mb:.0f} MB; the scheduler works "
                f"{1e3 * (time.process_time() - scheduling) / count:.1f} ms for each"
            )
