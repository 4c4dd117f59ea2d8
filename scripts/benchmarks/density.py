"""DBSCAN on the Chameleon sets blown up to 2M rows, and HDBSCAN against fast-hdbscan on 1M."""

import time

import numpy as np
import pyarrow.parquet as pq
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score

from scripts.benchmarks.common import best_seconds
from streamclust import Birch

CHAMELEON = {"chameleon_t4_8k": (10, 20), "chameleon_t7_10k": (12, 20)}  # eps, min_samples
BUDGET, JITTER = 16_384, 0.1


def blown_up(path, eps, min_samples):
    originals = np.column_stack(pq.read_table(path).drop_columns("label").columns).astype(float)
    rng, copies = np.random.default_rng(0), 2_000_000 // len(originals)
    sources = rng.permutation(np.repeat(np.arange(len(originals)), copies))
    rows = originals[sources] + rng.normal(0, JITTER, (len(sources), 2))
    birch = Birch(method="dbscan", eps=eps, min_samples=min_samples * copies, max_entries=BUDGET)
    [seconds] = best_seconds(lambda: birch.fit(rows), rounds=2)
    expected = DBSCAN(eps, min_samples=min_samples).fit_predict(originals)[sources]
    print(
        f"{path.stem}, eps {eps}, {BUDGET:,} entries: {seconds:.2f} s, "
        f"ARI {adjusted_rand_score(expected, birch.labels_):.3f} with DBSCAN on the originals"
    )


def overlapping(spacing, seed=21, n_rows=1_000_000):
    """Six unit-variance blobs on a rough grid."""
    import fast_hdbscan

    rng = np.random.default_rng(seed)
    centers = spacing * np.transpose(np.divmod(np.arange(6), 3)) + rng.normal(0, 0.3, (6, 2))
    groups = rng.integers(6, size=n_rows)
    rows = centers[groups] + rng.normal(size=(n_rows, 2))
    sizes = {"min_cluster_size": n_rows // 200, "min_samples": 10}
    fast_hdbscan.HDBSCAN().fit(rows[:1000])  # which compiles it
    started = time.perf_counter()
    labels = fast_hdbscan.HDBSCAN(**sizes).fit_predict(rows)
    theirs = time.perf_counter() - started
    agreement = adjusted_rand_score(groups, labels)
    print(f"blobs {spacing} apart: fast-hdbscan {theirs:.1f} s, ARI {agreement:.3f}")
    for name, options in {"the same sizes": sizes, "no option": {}}.items():
        birch = Birch(method="hdbscan", **options)
        [seconds] = best_seconds(lambda birch=birch: birch.fit(rows))
        print(
            f"  {name}: {seconds:.2f} s ({theirs / seconds:.0f}x), "
            f"ARI {adjusted_rand_score(groups, birch.labels_):.3f}"
        )


def main(data_folder):
    for name, settings in CHAMELEON.items() if data_folder else ():
        blown_up(data_folder / f"{name}.parquet", *settings)
    for spacing in (5.5, 4.5):
        overlapping(spacing)
