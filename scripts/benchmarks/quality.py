"""One scan's squared error against in-memory k-means, and whether every true centre is found."""

import csv

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from scipy.spatial.distance import cdist
from scipy.stats import gmean
from sklearn.cluster import KMeans

from scripts.benchmarks.common import best_seconds, betula, squared_error
from streamclust import Birch

LABELLED = ["birch1", "birch2", "s1", "s2", "s3", "s4", "a3", "unbalance"]


def read_rows(path, scale="none"):
    table = pq.read_table(path)
    if vectors := [column for column in table.columns if pa.types.is_nested(column.type)]:
        return np.stack(vectors[0].to_numpy())
    names = [
        f.name for f in table.schema if pa.types.is_integer(f.type) or pa.types.is_floating(f.type)
    ]
    names = ["latitude", "longitude"] if "latitude" in names else [n for n in names if n != "label"]
    rows = np.column_stack(table.select(names).drop_null().columns).astype(np.float64)
    if scale == "zscore":
        rows = rows[:, rows.std(axis=0) > 0]
        rows = (rows - rows.mean(axis=0)) / rows.std(axis=0)
    return np.ascontiguousarray(rows)


def compare_with_reference(rows, case):
    """Our error over the reference's, and the peers' times for a whole fit over ours."""
    k, birch = int(case["k"]), Birch(int(case["k"]))
    ours, peer = best_seconds(lambda: birch.fit(rows), lambda: betula(k).fit(rows).predict(rows))
    (in_memory,) = best_seconds(
        lambda: KMeans(k, n_init=1, max_iter=100, random_state=0).fit(rows), rounds=1
    )
    error = squared_error(rows, birch.cluster_centers_) / float(case["kmeans_sse"])
    print(
        f"{case['dataset']:16} k={k:<3} error {error:.3f} in {ours * 1e3:4.0f} ms: "
        f"{peer / ours:4.1f}x betula-cluster, {in_memory / ours:4.1f}x KMeans"
    )
    return k, error, peer / ours, in_memory / ours


def find_true_centres(path):
    rows, labels = read_rows(path), pq.read_table(path)["label"].to_numpy()
    means = np.array([rows[labels == label].mean(axis=0) for label in np.unique(labels)])
    truth = KMeans(len(means), init=means, n_init=1).fit(rows)
    found = [Birch(len(means), random_state=seed).fit(rows).cluster_centers_ for seed in range(5)]
    complete = sum(
        len(set(cdist(centers, means).argmin(axis=1))) == len(means) for centers in found
    )
    worst = max(squared_error(rows, centers) for centers in found) / truth.inertia_
    print(
        f"{path.stem:16} every centre on {complete} seeds of 5; "
        f"worst error {worst:.4f} of the truth's"
    )


def main(data_folder):
    if data_folder is None:
        print("needs --data")
        return
    with (data_folder / "kmeans-reference.csv").open() as file:
        results = [
            compare_with_reference(
                read_rows(data_folder / f"{case['dataset']}.parquet", case["scale"]), case
            )
            for case in csv.DictReader(file)
        ]
    k, errors, over_betula, over_kmeans = np.array(results).T
    print(f"error: geometric mean {gmean(errors):.3f}, worst {errors.max():.3f}")
    print(
        f"whole fit: {gmean(over_betula):.1f}x betula-cluster; at k=100, "
        f"{gmean(over_betula[k == 100]):.1f}x betula-cluster "
        f"and {gmean(over_kmeans[k == 100]):.1f}x KMeans"
    )
    for name in LABELLED:
        find_true_centres(data_folder / f"sipu_{name}.parquet")
