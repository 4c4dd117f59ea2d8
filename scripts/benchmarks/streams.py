"""`Birch.partial_fit` against betula-cluster and MiniBatchKMeans."""

import numpy as np
from sklearn.cluster import MiniBatchKMeans

from scripts.benchmarks.common import best_seconds, betula, blobs
from streamclust import Birch

SHAPES = [
    (10_000_000, 2, "float64"),
    (5_000_000, 16, "float64"),
    (1_000_000, 128, "float32"),
    (250_000, 768, "float32"),
]


def feed(model, rows, chunk):
    for start in range(0, len(rows), chunk):
        model.partial_fit(rows[start : start + chunk])
    return model


def learn_and_predict(model, rows):
    for part in np.split(rows, len(rows) // 1000):
        model.partial_fit(part).predict(part)


def compare_chunks(n_rows, n_columns, dtype):
    rows = blobs(n_rows, n_columns, dtype)
    # Reading the weights makes streamclust insert the rows that still wait for a full block.
    ours, peer = best_seconds(
        lambda: feed(Birch(50), rows, 65_536).subcluster_weights_,
        lambda: feed(betula(50), rows, 65_536),
    )
    print(
        f"{n_rows:>10,} x {n_columns:<3} {dtype}: {n_rows / ours / 1e6:5.2f}M rows/s, "
        f"betula-cluster {n_rows / peer / 1e6:5.2f}M: {peer / ours:.1f}x"
    )


def compare_single_rows(n_columns):
    rows = blobs(100_000, n_columns)
    ours, peer = best_seconds(lambda: feed(Birch(50), rows, 1), lambda: feed(betula(50), rows, 1))
    print(
        f"one row of {n_columns}: {ours * 10:.1f} us, "
        f"betula-cluster {peer * 10:.1f} us: {peer / ours:.2f}x"
    )


def compare_loops(n_batches, n_columns, k):
    rows = blobs(1000 * n_batches, n_columns, n_clusters=k)
    ours, peer = best_seconds(
        lambda: learn_and_predict(Birch(k), rows),
        lambda: learn_and_predict(MiniBatchKMeans(k, random_state=0), rows),
    )
    print(
        f"{n_batches} x (partial_fit, predict) of 1,000 x {n_columns}, k={k}: {ours:.3f} s, "
        f"MiniBatchKMeans {peer:.3f} s: {peer / ours:.2f}x"
    )


def main(data_folder):
    for shape in SHAPES:
        compare_chunks(*shape)
    for n_columns in (2, 16):
        compare_single_rows(n_columns)
    for case in [(100, 16, 8), (1000, 16, 8), (1000, 2, 50), (300, 128, 20)]:
        compare_loops(*case)
