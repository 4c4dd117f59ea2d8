"""Density methods against their peers. The cost is one over the ARI with the true labels."""

from functools import partial

import numpy as np
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from scripts.benchmarks.contest import Contest
from scripts.benchmarks.costs import disagreement
from scripts.benchmarks.inputs import public_rows
from scripts.benchmarks.peers.kmeans import BETULA
from scripts.benchmarks.peers.methods import (
    by_betula_hdbscan,
    by_fast_hdbscan,
    by_optics,
    by_parallel_dbscan,
)
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import scaled
from streamclust import Birch

CHAMELEON = {"chameleon_t4_8k": (10, 20), "chameleon_t7_10k": (12, 20)}  # eps, min_samples
BUDGET, JITTER = 16_384, 0.1
FAST_DBSCAN = ("the dbscan package", by_parallel_dbscan)


def six_blobs(n_rows, spacing):
    """Of unit variance, on a rough grid."""
    rng, n_rows = np.random.default_rng(21), scaled(n_rows)
    centers = spacing * np.transpose(np.divmod(np.arange(6), 3)) + rng.normal(0, 0.3, (6, 2))
    groups = rng.integers(6, size=n_rows)
    return centers[groups] + rng.normal(size=(n_rows, 2)), groups


def hierarchical(spacing):
    rows, groups = six_blobs(1_000_000, spacing)
    sizes = {"min_cluster_size": len(rows) // 200, "min_samples": 10}
    peers = {
        "fast-hdbscan": partial(by_fast_hdbscan, **sizes),
        BETULA: partial(by_betula_hdbscan, **sizes),
    }
    by_fast_hdbscan(rows[:1000])  # which compiles it
    contest = Contest(rows, peers, disagreement(groups))
    yield from contest.timings(method="hdbscan", **sizes)
    yield from contest.standings()
    agreement = adjusted_rand_score(groups, Birch(method="hdbscan").fit_predict(rows))
    yield Check(f"our ARI is {1 / contest.birch.cost:.3f}, and {agreement:.3f} with no option")


def with_radius(method, n_rows, peer_name, peer):
    rows, groups = six_blobs(n_rows, 5.5)
    options = {"eps": 0.5, "min_samples": len(rows) // 200}
    contest = Contest(rows, {peer_name: partial(peer, **options)}, disagreement(groups))
    return contest.timings(method=method, **options)


def blown_up(name, eps, min_samples):
    originals, rng = public_rows(name), np.random.default_rng(0)
    copies = scaled(2_000_000) // len(originals)
    sources = rng.permutation(np.repeat(np.arange(len(originals)), copies))
    rows = originals[sources] + rng.normal(0, JITTER, (len(sources), 2))
    birch = Birch(method="dbscan", eps=eps, min_samples=min_samples * copies, max_entries=BUDGET)
    expected = DBSCAN(eps, min_samples=min_samples).fit_predict(originals)[sources]
    agreement = adjusted_rand_score(expected, birch.fit_predict(rows))
    yield Check(f"ARI {agreement:.3f} with DBSCAN on the originals", agreement > 0.99)


ROWS = [
    *(
        Row("`hdbscan`", f"1,000,000 x 2, six groups {spacing} apart", hierarchical, spacing)
        for spacing in (5.5, 4.5)
    ),
    Row("`dbscan`", "1,000,000 x 2, six groups", with_radius, "dbscan", 1_000_000, *FAST_DBSCAN),
    Row("`optics`", "4,000 x 2, six groups", with_radius, "optics", 4000, "OPTICS", by_optics),
    *(
        Row(f"`dbscan` with {BUDGET:,} entries", f"{name} at 2M rows", blown_up, name, *settings)
        for name, settings in CHAMELEON.items()
    ),
]
