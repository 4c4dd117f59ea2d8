"""k-means on many kinds of input, through each interface."""

from typing import NamedTuple

import numpy as np

from scripts.benchmarks.contest import Contest
from scripts.benchmarks.costs import partition_error
from scripts.benchmarks.inputs import as_table, shaped
from scripts.benchmarks.peers.kmeans import BETULA, kmeans_peers, unit_rows
from scripts.benchmarks.records import COMMAND, FUNCTION, INTERFACES, Row

MOST_LLOYD_WORK = 1e9  # rows x columns x k; beyond it KMeans is the slowest peer by far
# Beyond either of these, betula-cluster takes several times as long as an equal peer.
MOST_BETULA_ROWS, MOST_BETULA_K = 50_000_000, 1000


class Case(NamedTuple):
    rows: int
    columns: int
    k: int
    shape: str = "groups"
    dtype: str = "float64"
    twist: str = ""  # "weights", "nulls" or "cosine"

    def __str__(self):
        size = f"{self.rows:,} x {self.columns:,} {self.dtype}"
        return ", ".join(filter(None, [size, self.shape, self.twist, f"k={self.k:,}"]))


CASES = [
    Case(1_000, 3, 2),
    Case(1_000, 40, 20, "heavy tails"),
    Case(10_000, 7, 30),
    Case(100_000, 3, 12, "sorted"),
    Case(5_000_000, 1, 16, "heavy tails"),
    Case(3_000_000, 3, 64, "drifting", "float32"),
    Case(3_000_000, 3, 256, "duplicates", "int32"),
    Case(100_000_000, 3, 5, "groups", "float32"),
    Case(2_000_000, 7, 2, "structureless"),
    Case(2_000_000, 7, 100, "sorted"),
    Case(1_000_000, 7, 4096, "groups", "float32"),
    Case(1_000_000, 7, 25, twist="weights"),
    Case(1_000_000, 7, 25, twist="nulls"),
    Case(500_000, 40, 30, "heavy tails", "float32"),
    Case(500_000, 40, 200, "structureless", "float32"),
    Case(500_000, 40, 1000, "drifting", "float32"),
    Case(200_000, 300, 40, "sorted", "float32"),
    Case(200_000, 300, 60, "groups", "float32", "cosine"),
    Case(100_000, 300, 10, "duplicates", "uint8"),
    Case(50_000, 1536, 80, "groups", "float32"),
]


def cluster(case):
    rows, rng = shaped(*case[:5]), np.random.default_rng(1)
    weights = rng.lognormal(0, 1, len(rows)) if case.twist == "weights" else None
    is_cosine, table, interfaces = case.twist == "cosine", None, INTERFACES
    if case.twist == "nulls":  # in 1% of the values. Birch refuses them.
        is_null = rng.random(rows.shape) < 0.01
        table = as_table(np.ma.masked_array(rows, is_null))
        rows, interfaces = rows[~is_null.any(axis=1)], (COMMAND, FUNCTION)
    with_lloyd = case.rows * case.columns * case.k < MOST_LLOYD_WORK
    peers = kmeans_peers(case.k, is_cosine, weights is not None, with_lloyd)
    if case.rows > MOST_BETULA_ROWS or case.k > MOST_BETULA_K:
        del peers[BETULA]
    cost = partition_error(unit_rows(rows) if is_cosine else rows, weights)
    yield from Contest(rows, peers, cost, weights, table).timings(
        interfaces=interfaces, n_clusters=case.k, metric="cosine" if is_cosine else "euclidean"
    )


ROWS = [Row("`kmeans`", str(case), cluster, case) for case in CASES]
