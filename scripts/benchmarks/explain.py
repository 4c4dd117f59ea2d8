"""Choosing k, the scores' accuracy, and outliers."""

import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_chunked

import streamclust
from datasets.generate import make_centers, make_groups, write_parquet
from scripts.benchmarks.common import best_runs, cli

TRUE_K = {
    "sipu_s1": 15,
    "sipu_s2": 15,
    "sipu_s3": 15,
    "sipu_s4": 15,
    "sipu_a3": 50,
    "sipu_unbalance": 8,
    "fcps_hepta": 7,
    "sipu_birch1": 100,
    "sipu_birch2": 100,
}
FLIGHT_COLUMNS = ["dep_delay", "arr_delay", "air_time", "distance"]
PROBED_ROWS = 3000


def main(data_folder):
    remove_noise()
    choose_generated()
    time_a_range()
    if data_folder is not None:
        choose_public(data_folder)
        compare_silhouettes(data_folder)
        strange_flights(data_folder / "flights.parquet")


def read_rows(path, columns=None):
    table = pq.read_table(path, columns=columns).drop_null()
    return np.column_stack([table[name] for name in table.column_names if name != "label"]) * 1.0


def choose_public(folder):
    for name, expected in TRUE_K.items():
        rows, started = read_rows(folder / f"{name}.parquet"), time.perf_counter()
        choice = streamclust.fit(rows, "auto").k_choice
        print(
            f"-k auto on {name}: {choice.picked} (true {expected}), after trying "
            f"{len(choice.scores)} in {time.perf_counter() - started:.1f} s"
        )


def choose_generated():
    cases = [("random", 23, 5), ("random", 37, 64), ("random", 300, 8), ("grid", 729, 2)]
    for pattern, count, width in cases:
        rows = next(make_groups(make_centers(pattern, count, width, 7), 200_000, 7))[0]
        picked = streamclust.fit(rows, "auto").k_choice.picked
        print(f"-k auto on {count} {pattern} clusters in {width} columns: {picked}")


def true_silhouette(rows, labels):
    """Of a sample of rows against all rows; its standard error is about 0.003."""
    probes = np.random.default_rng(0).permutation(len(rows))[:PROBED_ROWS]
    sizes, order = np.bincount(labels), np.argsort(labels, kind="stable")

    def add_up(distances, _):
        return np.add.reduceat(distances, np.cumsum(sizes) - sizes, axis=1)

    chunks = pairwise_distances_chunked(
        rows[probes], rows[order], reduce_func=add_up, working_memory=64
    )
    sums, own = np.concatenate(list(chunks)), (np.arange(len(probes)), labels[probes])
    inside, sums[own] = sums[own] / np.maximum(sizes[labels[probes]] - 1, 1), np.inf
    outside = (sums / sizes).min(axis=1)
    return ((outside - inside) / np.maximum(inside, outside)).mean()


def compare_silhouettes(folder):
    cases = [(name, None, count) for name, count in TRUE_K.items() if name.startswith("sipu")]
    numeric = [
        "month",
        "day",
        "dep_time",
        "sched_dep_time",
        "arr_time",
        "sched_arr_time",
        "hour",
        "minute",
    ]
    cases += [("flights", FLIGHT_COLUMNS, 5), ("flights", FLIGHT_COLUMNS + numeric, 20)]
    for name, columns, count in cases:
        rows = read_rows(folder / f"{name}.parquet", columns)
        rows = rows / rows.std(axis=0) if columns else rows
        model = streamclust.fit(rows, count, max_entries=min(4096, len(rows) // 8))
        exact = true_silhouette(rows, model.assign(rows).table["cluster"].to_numpy())
        print(
            f"silhouette of {name} x {rows.shape[1]} at k={count}: "
            f"{model.scores().silhouette:.3f} from {model.summary.size:,} entries, "
            f"{exact:.3f} from the rows"
        )


def time_a_range():
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "big.parquet")
        write_parquet(path, make_groups(make_centers("random", 50, 16), 20_000_000))
        one, many = best_runs(cli("fit", path, "-k", 8), cli("fit", path, "-k", "2..30"))
    print(
        f"20M x 16: -k 8 takes {one.seconds:.2f} s and -k 2..30 {many.seconds:.2f} s: "
        f"{many.seconds / one.seconds:.2f}x"
    )


def remove_noise():
    centers = make_centers("grid", 100, 2)
    for n_rows in (20_000, 100_000, 1_000_000):
        rows, truth = next(make_groups(centers, n_rows, seed=n_rows, noise=0.1))
        model = streamclust.fit(rows, 100, remove_outliers=True)
        removed = model.assign(rows).table["cluster"].to_numpy() < 0
        outside = cdist(rows[truth < 0], centers).min(axis=1) > 3
        found = (cdist(centers, model.centers).min(axis=1) < 0.5).sum()
        print(
            f"grid of {n_rows:,} rows with 10% noise: {found} centres found; -1 for "
            f"{removed[truth < 0][outside].mean():.0%} of the noise over 3 standard deviations "
            f"from every centre, and for {removed[truth >= 0].mean():.1%} of the clusters' rows"
        )


def strange_flights(path):
    table = pq.read_table(path, columns=FLIGHT_COLUMNS)
    longest = np.argsort(-np.nan_to_num(table["arr_delay"].to_numpy() * 1.0))[:20]
    for columns in (FLIGHT_COLUMNS, None):
        model = streamclust.fit(path, 5, columns=columns)
        found = [outlier.row for outlier in model.outliers(path).rows]
        print(
            f"flights x {len(model.columns)}: {np.isin(found, longest).sum()} of the 20 strangest "
            "rows are among the 20 longest delays"
        )
