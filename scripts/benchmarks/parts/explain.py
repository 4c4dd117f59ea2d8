"""Choosing k, the silhouette's accuracy, and outliers."""

from functools import partial

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics import pairwise_distances_chunked

import streamclust
from datasets.generate import make_centers, make_groups
from scripts.benchmarks.contest import Contest
from scripts.benchmarks.costs import partition_error
from scripts.benchmarks.inputs import public_rows, public_table, shaped
from scripts.benchmarks.peers.kmeans import BETULA, by_betula
from scripts.benchmarks.records import Check, Row
from scripts.benchmarks.workspace import scaled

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
GENERATED = [("random", 23, 5), ("random", 37, 64), ("random", 300, 8), ("grid", 729, 2)]
DELAYS = ["dep_delay", "arr_delay", "air_time", "distance"]
PROBED_ROWS = 3000


def picks_of_k(cases):
    """Each case is a name, rows and the true k."""
    picks = [(name, streamclust.fit(rows, "auto").k_choice.picked, k) for name, rows, k in cases]
    misses = [f"{picked} for {k} on {name}" for name, picked, k in picks if picked != k]
    yield Check(f"the true k on {len(picks) - len(misses)} of {len(picks)}")
    yield from (Check(miss, is_met=False) for miss in misses)


def choose_public():
    return picks_of_k((name, public_rows(name), k) for name, k in TRUE_K.items())


def choose_generated():
    def case(pattern, k, width):
        rows, _ = next(make_groups(make_centers(pattern, k, width, 7), scaled(200_000), 7))
        return f"{pattern} in {width} columns", rows, k

    return picks_of_k(case(*own) for own in GENERATED)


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
    inside = sums[own] / np.maximum(sizes[labels[probes]] - 1, 1)
    sums[own] = np.inf
    outside = (sums / sizes).min(axis=1)
    return ((outside - inside) / np.maximum(inside, outside)).mean()


def silhouettes():
    cases = [(public_rows(name), k) for name, k in TRUE_K.items() if name.startswith("sipu")]
    cases += [(public_rows("flights", "zscore", DELAYS), 5), (public_rows("flights", "zscore"), 20)]
    errors = []
    for rows, k in cases:
        model = streamclust.fit(rows, k, max_entries=min(4096, len(rows) // 8))
        labels = model.assign(rows).table["cluster"].to_numpy()
        errors.append(abs(model.scores().silhouette - true_silhouette(rows, labels)))
    yield Check(f"within {max(errors):.3f} of that from the rows")


def remove_noise(n_rows):
    centers = make_centers("grid", 100, 2)
    rows, truth = next(make_groups(centers, scaled(n_rows), seed=n_rows, noise=0.1))
    model = streamclust.fit(rows, 100, remove_outliers=True)
    is_removed = model.assign(rows).table["cluster"].to_numpy() < 0
    is_far = cdist(rows[truth < 0], centers).min(axis=1) > 3  # standard deviations
    found = (cdist(centers, model.centers).min(axis=1) < 0.5).sum()
    yield Check(f"{found} of 100 centres", found == 100)
    yield Check(
        f"it removes {is_removed[truth < 0][is_far].mean():.0%} of the far noise, "
        f"and {is_removed[truth >= 0].mean():.1%} of the groups' rows"
    )


def strange_flights():
    table = public_table("flights")
    longest = np.argsort(-np.nan_to_num(table["arr_delay"].to_numpy()))[:20]
    for columns in (DELAYS, None):
        model = streamclust.fit(table, 5, columns=columns)
        found = [outlier.row for outlier in model.outliers(table).rows]
        yield Check(f"{np.isin(found, longest).sum()} by {len(model.columns)} columns")


def choose_quickly(k=12):
    rows = shaped(1_000_000, 7, k)
    peers = {BETULA: partial(by_betula, k=0)}  # which makes it choose, by the BIC
    return Contest(rows, peers, partition_error(rows)).timings(n_clusters="auto")


ROWS = [
    Row("`kmeans`, `-k auto`", "1,000,000 x 7, 12 groups", choose_quickly),
    Row("`-k auto`", "s1 to s4, a3, unbalance, hepta, birch1, birch2", choose_public),
    Row("`-k auto`", "200,000 rows in 23 to 729 groups", choose_generated),
    Row("the silhouette from a compressed summary", "eight sipu sets, flights", silhouettes),
    *(
        Row("`--remove-outliers`", f"a grid of {count:,} rows, 10% noise", remove_noise, count)
        for count in (20_000, 100_000, 1_000_000)
    ),
    Row("the 20 longest delays among the 20 `outliers`", "flights", strange_flights),
]
