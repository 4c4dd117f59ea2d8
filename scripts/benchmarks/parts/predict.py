"""`Birch.predict` against KMeans and faiss, all with the same centres."""

import numpy as np
from scipy.spatial.distance import cdist

from scripts.benchmarks.inputs import blobs
from scripts.benchmarks.measuring import race
from scripts.benchmarks.peers.kmeans import lloyd_with, nearest_by_faiss
from scripts.benchmarks.records import BIRCH, Check, Row
from streamclust import Birch

SHAPES = [
    (4_000_000, 2, "float64"),
    (2_000_000, 16, "float64"),
    (2_000_000, 16, "float32"),
    (400_000, 128, "float32"),
    (100_000, 768, "float32"),
]
CLUSTER_COUNTS = (8, 100)


def against_peers(rows, k):
    birch = Birch(k).fit(rows[:100_000])
    centers = birch.cluster_centers_.astype(rows.dtype)
    kmeans, narrow = lloyd_with(centers), rows.astype(np.float32)
    peers = {
        "KMeans": lambda: kmeans.predict(rows),
        "faiss": lambda: nearest_by_faiss(narrow, centers),
    }
    return race(BIRCH, lambda: birch.predict(rows), peers, variant=f"k={k}")


def speed(shape):
    rows = blobs(*shape)
    return (against_peers(rows, k) for k in CLUSTER_COUNTS)


def exactness():
    wrong = 0
    for _, n_columns, dtype in SHAPES:
        learned, new = np.array_split(blobs(40_000, n_columns, dtype), 2)
        for birch in (Birch(k).fit(learned) for k in CLUSTER_COUNTS):
            wrong += (birch.predict(new) != cdist(new, birch.cluster_centers_).argmin(axis=1)).sum()
    yield Check(f"{wrong} differ", wrong == 0)


ROWS = [
    *(Row("`predict`", "{:,} x {} {}, k=8 and 100".format(*own), speed, own) for own in SHAPES),
    Row("`predict` against float64 distances", "20,000 rows of each timed case", exactness),
]
