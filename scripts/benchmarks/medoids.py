"""Medoids against kmedoids and onebatch, against published answers, and on dask workers."""

import csv
import time
from pathlib import Path

import kmedoids
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from distributed import Client
from onebatch import OneBatchPAM
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin_min

from streamclust import fit, pam

METHODS = ("pam", "clara", "clarans")
# R's cluster package, with rows counted from 1.
R_MEDOIDS = [
    ("ruspini", [17, 32, 52]),
    ("ruspini", [10, 32, 52, 70]),
    ("ruspini", [10, 32, 47, 52, 70]),
    ("xclara", [78, 1411, 2535]),
]


def main(data_folder: Path | None) -> None:
    compare_on_matrix("normal 4000 x 16", np.random.default_rng(0).normal(size=(4000, 16)))
    compare_workers()
    if data_folder:
        compare_with_r(data_folder)
        compare_with_optima(data_folder / "pmed")
        flights = read(data_folder / "flights.parquet", zscore=True)
        compare_on_matrix(
            "flights, 4000 rows", np.random.default_rng(0).permutation(flights)[:4000]
        )
        compare_on_rows("flights", flights, 20)
        compare_on_rows("birch1", read(data_folder / "sipu_birch1.parquet"), 100)
        serve_cities(data_folder / "geonames_cities.parquet")


def compare_on_matrix(name, rows, n_seeds=10):
    matrix = cdist(rows, rows)
    for k in (10, 100):
        ours = [timed(pam, matrix, k, random_state=seed, n_init=1) for seed in range(n_seeds)]
        peer = [timed(kmedoids.fasterpam, matrix, k, random_state=seed) for seed in range(n_seeds)]
        own_time, peer_time = (np.median([seconds for _, seconds in runs]) for runs in (ours, peer))
        cost = sum(found.cost for found, _ in ours) / sum(found.loss for found, _ in peer)
        print(
            f"{name}, k={k}: {own_time * 1000:.0f} ms against fasterpam's {peer_time * 1000:.0f} "
            f"({peer_time / own_time:.1f}x), at {cost:.5f} of its mean cost"
        )


def compare_on_rows(name, rows, k):
    """Mean distance on all rows, as a share of the better peer's."""

    def mean_distance(centers):
        return pairwise_distances_argmin_min(rows, centers)[1].mean()

    def one_batch():
        return rows[OneBatchPAM(n_medoids=k, random_state=0).fit(rows).medoid_indices_]

    def sampled_fasterpam():
        sample = np.random.default_rng(0).permutation(rows)[:10_000]
        return sample[kmedoids.fasterpam(pairwise_distances(sample), k, random_state=0).medoids]

    centers, peer_times = zip(timed(one_batch), timed(sampled_fasterpam), strict=True)
    costs = [mean_distance(each) for each in centers]
    print(
        f"{name}, k={k}: OneBatchPAM {costs[0]:.5g} in {peer_times[0]:.1f} s, "
        f"FasterPAM on 10,000 rows {costs[1]:.5g} in {peer_times[1]:.1f} s"
    )
    for method in METHODS:
        refined = fit(rows, k, method=method, refine=2)
        model, seconds = timed(fit, rows, k, method=method)
        print(
            f"  {method:8} one scan {mean_distance(model.centers) / min(costs):.4f} in "
            f"{seconds:.2f} s ({min(peer_times) / seconds:.0f}x the faster peer), "
            f"refine=2 {mean_distance(refined.centers) / min(costs):.4f}"
        )


def compare_workers():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(500_000, 16)) + 3 * rng.normal(size=(100, 16)).repeat(5000, axis=0)
    model, seconds = fit(rng.permutation(rows), 50, max_entries=60_000), []
    for n_workers in (1, 2):
        local = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
        with Client(n_workers=n_workers, **local):
            seconds.append(min(timed(model.recluster, method="clara")[1] for _ in range(3)))
    print(
        f"clara on {model.summary.size:,} entries: {seconds[0]:.2f} s on one worker, "
        f"{seconds[1]:.2f} s on two ({seconds[0] / seconds[1]:.2f}x)"
    )


def compare_with_r(folder):
    for name, expected in R_MEDOIDS:
        rows, k = read(folder / f"{name}.parquet"), len(expected)
        result = pam(cdist(rows, rows), k)
        found = {method: fit(rows, k, method=method).medoid_rows for method in METHODS}
        found["matrix"] = result.medoids
        same = [way for way, medoids in found.items() if sorted(medoids + 1) == expected]
        print(f"{name}, k={k}: objective {result.cost / len(rows):.5f}; R's medoids from {same}")


def compare_with_optima(folder, n_seeds=10):
    for row in csv.DictReader((folder / "optima.csv").read_text().splitlines()):
        matrix, optimum = read(folder / f"{row['instance']}.parquet"), float(row["optimal_cost"])
        costs = [pam(matrix, int(row["k"]), random_state=seed).cost for seed in range(n_seeds)]
        print(
            f"{row['instance']}: optimal for {costs.count(optimum)} of {n_seeds} seeds, "
            f"at worst {max(costs) / optimum - 1:.2%} above"
        )


def serve_cities(path):
    options = {"columns": "latitude,longitude", "metric": "haversine", "weight": "population"}
    model, seconds = timed(fit, path, 50, method="clara", keep="name", refine=2, **options)
    distances = model.assign(path).table["distance"].to_numpy()
    people = pq.read_table(path)["population"].to_numpy()
    print(f"50 cities: {np.average(distances, weights=people):.1f} km a person, in {seconds:.2f} s")


def read(path, zscore=False):
    """The numeric columns, without the rows that have a null."""
    table = pq.read_table(path)
    numeric = (pa.types.is_integer, pa.types.is_floating)
    names = [f.name for f in table.schema if f.name != "label" and any(n(f.type) for n in numeric)]
    rows = np.column_stack(table.select(names).drop_null().columns).astype(np.float64)
    if zscore:
        rows = rows[:, rows.std(axis=0) > 0]
        return (rows - rows.mean(axis=0)) / rows.std(axis=0)
    return rows


def timed(function, *args, **keywords):
    start = time.perf_counter()
    return function(*args, **keywords), time.perf_counter() - start
