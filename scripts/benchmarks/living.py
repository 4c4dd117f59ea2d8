"""Models that live long: nightly ingests, kills, merges and a billion drifting rows."""

import json
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pyarrow as pa
import pyarrow.parquet as pq

import streamclust
from datasets.generate import make_centers, make_groups, write_parquet
from scripts.benchmarks.common import best_seconds, blobs, cli, run_python, squared_error
from scripts.benchmarks.quality import read_rows


def ten_nights(path, folder):
    table, model = pq.read_table(path), folder / "nights.model"
    days = [folder / f"day{day}.parquet" for day in range(1, 11)]
    for day, rows in zip(days, np.array_split(np.arange(len(table)), 10), strict=True):
        pq.write_table(table.take(rows), day)
    ids = None
    for day in days:
        report = streamclust.ingest(model, day, 8).last_ingest
        again = streamclust.ingest(model, day, 8)
        before, ids = ids, again.assign(days[0]).table["cluster"].to_numpy()
        if report.novelty:
            events = [
                f"{e.weight:.0f} by {e.columns[0].column} {e.columns[0].value:.3g}"
                for e in report.novelty.events[:3]
            ]
            print(
                f"{day.stem}: {np.mean(before == ids):.1%} of day 1 keep their id; "
                f"born {report.ids.born}; "
                f"{report.novelty.share:.1%} new: {', '.join(events)}"
            )
    print(f"{again.to_dict()['rows_read']:,} rows counted")


def merge_eighths(name, rows, k):
    rows = rows[np.argsort(rows[:, 0], kind="stable")]
    table = pa.table({f"x{place}": column for place, column in enumerate(rows.T)})
    parts = np.array_split(np.arange(len(rows)), 8)
    merged, whole = (
        streamclust.merge(streamclust.fit(table.take(part), k) for part in parts),
        streamclust.fit(table, k),
    )
    scale = whole.state.space.scale
    errors = [squared_error(rows * scale, model.centers * scale) for model in (merged, whole)]
    lost = len(rows) - merged.summary.weights.sum()
    print(
        f"eighths of sorted {name}, k={k}: error {errors[0] / errors[1]:.4f} of one scan's; "
        f"weight off by {lost:g}"
    )


def kill_often(folder, n_kills):
    files = [folder / f"part{part}.parquet" for part in range(3)]
    for seed, path in enumerate(files):
        write_parquet(path, make_groups(make_centers("random", 20, 4), 1_000_000, seed))
    model, labels = folder / "killed.model", folder / "labels.arrow"
    command = cli("ingest", model, *files, "-k", 20, "-o", labels, "--checkpoint-every", 0)
    run_python(*command)
    model.unlink()
    unbroken = run_python(*command)
    expected, rng = (model.read_bytes(), labels.read_bytes()), np.random.default_rng(0)
    kills = unfinished = finished = equal = 0
    while kills < n_kills:
        model.unlink()
        labels.unlink()
        while True:
            process = subprocess.Popen(
                [sys.executable, *map(str, command)], stdout=subprocess.DEVNULL
            )
            try:
                process.wait(rng.uniform(0.2, 0.9) * unbroken.seconds)
                break
            except subprocess.TimeoutExpired:
                process.kill()
                process.wait()
                kills += 1
                if model.exists():  # an error here means that the model does not open
                    unfinished += "did not finish" in json.dumps(streamclust.load(model).to_dict())
        finished += 1
        equal += (model.read_bytes(), labels.read_bytes()) == expected
    print(
        f"{kills} kills, {unfinished} in mid-ingest: "
        f"{equal} of {finished} results equal the unbroken run's"
    )


def drift(n_rows, half_life):
    chunk, centers = 1 << 16, make_centers("random", 20, 4) * 5
    noise = blobs(64 * chunk, 4, n_clusters=1) - make_centers("random", 1, 4)
    pool = np.split(noise + centers[np.arange(len(noise)) % 20], 64)
    birch, n_chunks = streamclust.Birch(20, half_life=half_life), n_rows // chunk // 10

    def learn(model, tenth):
        for step in range(tenth * n_chunks, (tenth + 1) * n_chunks):
            model.partial_fit(pool[step % 64] + 20 * step / n_chunks)

    starts, memory = [], []
    for tenth in range(10):
        starts.append(pickle.dumps(birch) if tenth in (1, 9) else None)
        learn(birch, tenth)
        memory.append(psutil.Process().memory_info().rss)
    # The two tenths are timed again in turns, since the machine's own pace drifts too.
    second, last = best_seconds(
        *(lambda tenth=tenth: learn(pickle.loads(starts[tenth]), tenth) for tenth in (1, 9))
    )
    lag = np.sqrt(squared_error(centers + 200, birch.cluster_centers_) / 20)
    print(
        f"{n_rows:,} drifting rows, half-life {half_life}: {n_rows / last / 1e7:.0f}M rows/s; "
        f"last tenth over second: pace {second / last:.2f}, memory {memory[9] / memory[1]:.2f}; "
        f"centres {lag:.2f} from the truth, which moved 400"
    )


def main(data_folder):
    with tempfile.TemporaryDirectory() as folder:
        if data_folder:
            ten_nights(data_folder / "kdd99_10pct.parquet", Path(folder))
            merge_eighths("flights", read_rows(data_folder / "flights.parquet"), 20)
            merge_eighths("birch1", read_rows(data_folder / "sipu_birch1.parquet"), 100)
        merge_eighths("2M x 16", blobs(2_000_000, 16), 50)
        kill_often(Path(folder), 200)
    for half_life in (None, 1_000_000):
        drift(10**9, half_life)
