"""`Birch.predict` against scikit-learn's KMeans and faiss, all with the same centres."""

import faiss
import numpy as np
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans

from scripts.benchmarks.common import best_seconds, blobs
from streamclust import Birch

SHAPES = [
    (4_000_000, 2, "float64"),
    (2_000_000, 16, "float64"),
    (2_000_000, 16, "float32"),
    (400_000, 128, "float32"),
    (100_000, 768, "float32"),
]


def compare(rows, k):
    birch = Birch(k).fit(rows[:100_000])
    centers = birch.cluster_centers_.astype(rows.dtype)
    kmeans = KMeans(k, init=centers, n_init=1, max_iter=1).fit(centers)
    index, narrow = faiss.IndexFlatL2(rows.shape[1]), rows.astype(np.float32)
    index.add(centers)
    # Peers' threads spin for a while after a call, so each contender has its rounds to itself.
    contenders = (
        lambda: birch.predict(rows),
        lambda: kmeans.predict(rows),
        lambda: index.search(narrow, 1),
    )
    ours, *peers = (best_seconds(contender, rounds=5)[0] for contender in contenders)
    sample = rows[-20_000:]
    wrong = (birch.predict(sample) != cdist(sample, birch.cluster_centers_).argmin(axis=1)).sum()
    print(
        f"{rows.shape[1]:>3} columns {rows.dtype}, k={k:<4} {len(rows) / ours / 1e6:6.1f}M rows/s: "
        f"{peers[0] / ours:4.1f}x scikit-learn, {peers[1] / ours:4.1f}x faiss; "
        f"{wrong} of 20,000 wrong"
    )


def main(data_folder):
    for shape in SHAPES:
        rows = blobs(*shape)
        for k in (8, 100):
            compare(rows, k)
